import itertools
import math
import os
from pathlib import Path

import pytest
from support import (
    TINY,
    TINY_FLAGS,
    before_calls,
    episodes_of,
    metrics_of,
    new_run,
    pairs_of,
    play_round,
    same_weights,
    train_until,
    untrained,
)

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


def test_the_batch_starts_small_and_grows_to_the_batch_size():
    run, sizes = new_run(batch_size=2048), []
    for run.progress.episodes in (0, 10**3, 10**4, 50_000, 10**7):
        sizes.append(run.batch_size())
    assert sizes == sorted(sizes)
    assert run.SMALLEST_BATCH == sizes[0] < sizes[3] < sizes[-1] == 2048
    assert new_run(batch_size=2048, warm_games=50_000).batch_size() == sizes[3]
    assert new_run(batch_size=2048, warm_games=200_000).batch_size(ranks=4) == sizes[3]
    assert new_run(batch_size=5).batch_size() == 5


def test_a_run_plays_as_many_games_at_once_as_its_batch_has_grown_to(monkeypatch):
    counts = []
    monkeypatch.setattr(rl.Run, "SMALLEST_BATCH", 4)
    before_calls(monkeypatch, rl.Run, "learn", lambda _, rollout: counts.append(len(rollout.last)))
    rl.train(**{**TINY_FLAGS, "batch_size": 32}, episodes=300)
    assert counts == sorted(counts)
    assert (counts[0], counts[-1]) == (4, 32)
    assert len(set(counts)) > 2


def test_games_beyond_the_batch_rest_and_keep_their_places():
    run = new_run(batch_size=8)
    before = pairs_of(run.games)
    play_round(run, 3)
    rested = [old == new for old, new in zip(before, pairs_of(run.games), strict=True)]
    assert rested == [False] * 3 + [True] * 5


def test_a_loss_that_is_not_finite_keeps_the_good_weights(cli, tiny, monkeypatch):
    Path("run.pt").write_bytes(tiny.read_bytes())
    losses, calls = rl.LookaheadLearner.losses, itertools.count()

    def spoiled(*args):
        factor = math.nan if next(calls) > 5 else 1
        return {name: loss * factor for name, loss in losses(*args).items()}

    monkeypatch.setattr(rl.LookaheadLearner, "losses", spoiled)
    assert "diverged" in cli.error(f"{TRAIN} --episodes 500", status=1)
    assert same_weights("run.pt", tiny)


def test_metrics_beyond_the_last_save_are_dropped_and_written_again(cli):
    """A kill leaves such lines, and perhaps a torn one."""
    train_until(40, checkpoint="run.pt", episodes=200)
    saved = metrics_of("run.pt")
    train_until(100, rl.RunError, checkpoint="run.pt")
    assert metrics_of("run.pt")[-1]["episodes"] >= 100 > episodes_of("run.pt")
    with open("run.jsonl", "a") as metrics:
        metrics.write('{"episodes": 1')

    cli(f"{TRAIN} --eval-every 1000")
    *earlier, last = metrics_of("run.pt")
    assert earlier == saved
    assert last["episodes"] == episodes_of("run.pt") >= 200
    assert sorted(os.listdir()) == ["run.jsonl", "run.pt"]


def test_metrics_beyond_a_finished_run_are_set_aside(cli):
    cli(f"{TRAIN} --episodes 20")
    with open("run.jsonl", "a") as metrics:
        metrics.write('{"episodes": 150, "seconds": 1}\n{"episodes": 1')
    found = Path("run.jsonl").read_text()
    cli(f"{TRAIN} --episodes 20")
    assert all("score" in line for line in metrics_of("run.pt"))
    assert Path("run.jsonl.old").read_text() == found


def test_a_run_killed_before_its_second_save_goes_on_and_leaves_no_extra_file(cli):
    train_until(40, rl.RunError, checkpoint="run.pt", episodes=100)
    assert episodes_of("run.pt") == 0
    out = cli(f"{TRAIN} --episodes 100 --eval-every 1000")
    assert "Finishing an unfinished run" in cli.err
    assert "from before" not in out
    assert sorted(os.listdir()) == ["run.jsonl", "run.pt"]
    assert [line["episodes"] for line in metrics_of("run.pt")] == [0, episodes_of("run.pt")]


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
