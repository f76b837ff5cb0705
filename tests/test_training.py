import itertools
import math
import os
import re
from pathlib import Path

import pytest
from support import TINY, episodes_of, metrics_of, playable, same_weights, untrained

import reversi_rl as rl

TRAIN = f"train {TINY} --checkpoint run.pt"


def test_a_run_leaves_a_checkpoint_and_metrics_and_says_what_next(cli):
    out = cli(f"train {TINY} --episodes 300 --eval-every 100")
    assert sorted(os.listdir("checkpoints")) == ["reversi_4x4.jsonl", "reversi_4x4.pt"]
    lines = metrics_of("checkpoints/reversi_4x4.pt")
    assert [line["episodes"] // 100 for line in lines] == [0, 1, 2, 3]
    assert all(line["score_ci"][0] <= line["score"] <= line["score_ci"][1] for line in lines)
    assert "scored" in out
    assert "eval --agent mcts --board-size 4" in out
    cli("eval --agent mcts --board-size 4 --games 2")
    assert "checkpoints/reversi_4x4.pt" in cli.err


@pytest.mark.slow
def test_small_settings(cli):
    flags = "--episodes 1000 --batch-size 32 --eval-every 300 --eval-games 40"
    cli(f"train --board-size 5 {flags} --checkpoint small.pt")
    assert [line["games"] for line in metrics_of("small.pt")] == [40] * 5


def test_a_finished_run_gets_one_more_budget(cli):
    cli(f"{TRAIN} --episodes 100")
    cli(f"{TRAIN} --episodes 100 --batch-size 8")
    assert "one more budget" in cli.err
    assert 200 <= episodes_of("run.pt") < 232
    cli(f"{TRAIN} --episodes 50 --overwrite")
    assert metrics_of("run.pt")[-1]["episodes"] == episodes_of("run.pt") < 100


def test_the_first_limit_ends_the_run(cli):
    cli(f"{TRAIN} --minutes 0.002 --episodes 1000000000")
    cli(f"{TRAIN} --minutes 1000 --episodes 20")
    assert rl.load_checkpoint("run.pt").training["progress"]["finished"]
    assert rl.begin_budget(rl.Progress(), None, None).endswith(": 5 min")


@pytest.mark.parametrize(
    ("flag", "old", "new"),
    [
        ("--board-size", "4", "6"),
        ("--algo", "lookahead", "pg"),
        ("--network", "pattern", "conv"),
        ("--shaping", "0.0", "0.5"),
        ("--seed", "0", "7"),
    ],
)
def test_a_contradicting_flag_is_refused(cli, tiny, flag, old, new):
    Path("run.pt").write_bytes(tiny.read_bytes())
    assert f"{flag} {old}, not {new}" in cli.error(f"train --checkpoint run.pt {flag} {new}")
    assert Path("run.pt").read_bytes() == tiny.read_bytes()


@pytest.mark.slow
def test_the_seed_decides_the_weights_on_one_core_or_two(cli):
    for name, flags in (("a", "--threads 1"), ("b", "--threads 2"), ("c", "--seed 1")):
        cli(f"train {TINY} --episodes 200 {flags} --checkpoint {name}.pt")
    assert same_weights("a.pt", "b.pt")
    assert not same_weights("a.pt", "c.pt")


@pytest.mark.parametrize(
    ("match_seconds", "points"), [([1], 11), ([1.4, 1.9], 8), ([4], 3), ([60], 2)]
)
@pytest.mark.slow
def test_evaluation_keeps_to_a_twentieth_of_the_time(cli, monkeypatch, match_seconds, points):
    """On a made-up clock, where a round takes two seconds."""
    now, match = [0.0], rl.Match.play
    durations = itertools.cycle(match_seconds)

    def taking(seconds, result):
        now[0] += seconds
        return result

    monkeypatch.setattr(rl.time, "monotonic", lambda: now[0])
    monkeypatch.setattr(rl.Stopwatch, "LONGEST_GAP", math.inf)
    monkeypatch.setattr(rl.Run, "play", lambda *args: taking(2, ({}, 1)))
    monkeypatch.setattr(rl.Match, "play", lambda *args: taking(next(durations), match(*args)))
    monkeypatch.setattr(rl, "SAVE_SECONDS", math.inf)
    cli("train --board-size 4 --width 8 --batch-size 2 --threads 1 --checkpoint r.pt")
    lines = metrics_of("r.pt")
    assert [line["games"] for line in lines] == [100] * points
    assert lines[0]["episodes"] == 0
    assert points == 2 or sum(line["eval_seconds"] for line in lines) <= 300 / 20
    gaps = [later["seconds"] - line["seconds"] for line, later in itertools.pairwise(lines)]
    assert max(gaps) < 2 * min(gaps)


def test_the_examiners_opponent_plays_as_minimax_does():
    boards = playable(6, 20, 6) + playable(6, 4, 30)
    one_by_one = rl.load_agent("minimax:3", board_size=6).opinions(boards)
    together = rl.BatchMinimaxAgent(3).opinions(boards)
    assert [opinion.square for opinion in together] == [opinion.square for opinion in one_by_one]


def test_progress_names_its_losses_and_its_opponent(cli):
    cli(f"{TRAIN} --episodes 100")
    assert re.search(r"loss: value [\d.]+ policy [\d.]+, \d+% vs minimax:3", cli.err)


def test_a_loss_that_is_not_finite_keeps_the_good_weights(cli, tiny, monkeypatch):
    Path("run.pt").write_bytes(tiny.read_bytes())
    losses, calls = rl.LookaheadLearner.losses, itertools.count()

    def spoiled(*args):
        factor = math.nan if next(calls) > 5 else 1
        return {name: loss * factor for name, loss in losses(*args).items()}

    monkeypatch.setattr(rl.LookaheadLearner, "losses", spoiled)
    assert "diverged" in cli.error(f"{TRAIN} --episodes 500", status=1)
    assert same_weights("run.pt", tiny)


def test_metrics_beyond_the_checkpoint_are_dropped(cli):
    cli(f"{TRAIN} --episodes 100")
    with open("run.jsonl", "a") as metrics:
        metrics.write('{"episodes": 150, "seconds": 1}\n{"episodes": 1')
    cli(f"{TRAIN} --episodes 100 --eval-every 1000")
    assert all("score" in line for line in metrics_of("run.pt"))


@pytest.mark.parametrize("step", ["Examiner.examine", "RunFiles.save"])
def test_a_run_cut_off_at_its_very_end_gets_no_second_budget(cli, monkeypatch, step):
    """During the closing match, and between its line of metrics and the last save."""
    line = f"train {TINY} --episodes 50 --eval-every 1000 --checkpoint"
    cli(f"{line} whole.pt")
    kind, name = step.split(".")
    method, calls = getattr(getattr(rl, kind), name), itertools.count()

    def cut_off(self, *args):
        is_last = next(calls) if kind == "Examiner" else args[0].progress.finished
        if is_last:
            raise KeyboardInterrupt
        return method(self, *args)

    with monkeypatch.context() as patch:
        patch.setattr(getattr(rl, kind), name, cut_off)
        cli(f"{line} run.pt", status=130)
    cli(f"{line} run.pt")
    assert same_weights("run.pt", "whole.pt")
    assert [line["episodes"] for line in metrics_of("run.pt")] == [0, episodes_of("whole.pt")]


def test_the_metrics_of_earlier_runs_are_kept(cli):
    Path("run.jsonl").write_text("an earlier run\n")
    cli(f"{TRAIN} --episodes 20")
    second = Path("run.jsonl").read_text()
    untrained(Path("run.pt"), board_size=4, width=8)
    cli(f"{TRAIN} --episodes 20")
    assert Path("run.jsonl.old").read_text() == "an earlier run\n"
    assert Path("run.jsonl.old1").read_text() == second


def test_digits_after_a_dot_are_no_suffix(cli):
    cli(f"train {TINY} --episodes 1 --checkpoint lr0.01")
    assert sorted(os.listdir()) == ["lr0.01", "lr0.01.jsonl"]


def test_a_warm_start_that_is_not_repeated_says_so(cli, tiny):
    cli(f"{TRAIN} --episodes 1 --init-checkpoint {tiny}")
    cli(f"{TRAIN} --episodes 1 --init-checkpoint other.pt")
    assert "other.pt is not read" in cli.err


@pytest.mark.parametrize("path", ["file/run.pt", "folder", "run.jsonl", "x" * 300 + ".pt"], ids=len)
def test_an_unwritable_path_is_refused(cli, path):
    Path("file").touch()
    Path("folder").mkdir()
    assert path in cli.error(f"train {TINY} --checkpoint {path}")


def test_a_shipped_network_is_never_overwritten(cli):
    for path in (rl.shipped_checkpoint(7), "another_clone/checkpoints/pretrained_8x8.pt"):
        error = cli.error(f"train --overwrite --episodes 1 --checkpoint {path}")
        assert "--init-checkpoint" in error


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    ["15 --algo dqn", "16 --algo lookahead", "9 --algo pg --network conv --shaping 0.2"],
)
def test_large_boards_train_continue_evaluate_and_play(cli, flags):
    for _ in range(2):
        cli(f"{TRAIN} --batch-size 4 --episodes 2 --eval-games 1 --board-size {flags}")
    agent = "--agent mcts:2 --exact-empties 4 --checkpoint run.pt"
    assert cli.json(f"eval {agent} --opponent random --games 2")[0]["games"] == 2
    assert "Black plays" in cli(f"play {agent}")
