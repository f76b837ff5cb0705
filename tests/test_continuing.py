"""More training never costs the user their network, nor another run its files."""

import os
from pathlib import Path

import pytest
from support import (
    TINY,
    TINY_FLAGS,
    before_calls,
    episodes_of,
    files_here,
    metrics_of,
    same_weights,
    train_until,
)

import reversi_rl as rl
from reversi_rl import Board

TRAIN = f"train {TINY} --checkpoint run.pt"


def distance(first, second):
    return sum((first[name] - second[name]).square().sum() for name in first).sqrt()


def test_a_further_budget_takes_the_end_of_one_long_schedule():
    def rates(earlier, budget):
        limits = {"budget_episodes": budget, "first_episode": earlier}
        return [rl.Progress(at, **limits).rate_factor() for at in (earlier, earlier + budget)]

    assert rates(0, 1000) == [1, 0.01]
    assert rates(1000, 1000) == [pytest.approx(0.635), 0.01]
    assert rates(1000, 20)[0] < 0.04
    by_time = rl.Progress(seconds=300, first_second=300, budget_minutes=0.2)
    assert by_time.rate_factor() < 0.06


@pytest.mark.slow
def test_the_last_finished_network_can_be_had_back(cli):
    cli(f"{TRAIN} --episodes 100")
    for _ in range(2):
        finished = Path("run.pt").read_bytes()
        train_until(episodes_of("run.pt") + 1, checkpoint="run.pt", episodes=100)
        assert "run.previous.pt" in cli(TRAIN)
        assert Path("run.previous.pt").read_bytes() == finished
    assert sorted(os.listdir()) == ["run.jsonl", "run.previous.pt", "run.pt"]


def test_another_file_of_that_name_is_kept(cli):
    cli(f"{TRAIN} --episodes 20")
    Path("run.previous.pt").write_text("mine")
    cli(f"{TRAIN} --episodes 20")
    assert Path("run.previous.pt.old").read_text() == "mine"


@pytest.mark.slow
def test_an_interrupted_further_budget_plays_near_the_old_network_and_resumes_exactly(cli):
    cli(f"{TRAIN} --episodes 600")
    Path("whole.pt").write_bytes(Path("run.pt").read_bytes())
    before = rl.load_network("run.pt").network.state_dict()
    train_until(episodes_of("run.pt") + 30, checkpoint="run.pt", episodes=300)
    saved = rl.load_checkpoint("run.pt")
    moved = distance(saved.training["weights"], before)
    assert 0 < distance(saved.network.state_dict(), before) < moved / 3

    cli(TRAIN)
    cli(f"train {TINY} --checkpoint whole.pt --episodes 300")
    assert same_weights("run.pt", "whole.pt")


def test_a_diverged_run_stops_and_the_good_weights_stay(cli, tiny):
    Path("run.pt").write_bytes(tiny.read_bytes())
    assert "diverged" in cli.error(f"{TRAIN} --episodes 2000 --learning-rate 1", status=1)
    assert Path("run.pt").read_bytes() == tiny.read_bytes()


@pytest.mark.parametrize("algo", rl.LEARNERS)
@pytest.mark.slow
def test_every_rule_diverges_with_one_line(cli, algo):
    flags = f"--algo {algo} --learning-rate 1 --batch-size 32 --episodes 2000 --eval-games 1"
    assert "diverged" in cli.error(f"train --board-size 5 {flags}", status=1)


@pytest.mark.slow
def test_no_run_deletes_anothers_metrics():
    written = []
    for name, episodes in ("run.v1", 20), ("run.v2", 100), ("run.v1", 20):
        rl.train(**TINY_FLAGS, checkpoint=name, episodes=episodes, on_metrics=written.append)
    kept = "".join(path.read_text() for path in Path().glob("*.jsonl*"))
    assert all(rl.json.dumps(line) in kept for line in written)


@pytest.mark.slow
def test_going_back_to_an_earlier_copy_keeps_the_later_metrics(cli):
    cli(f"{TRAIN} --episodes 20")
    cli(f"{TRAIN} --episodes 100")
    later = Path("run.jsonl").read_text()
    os.replace("run.previous.pt", "run.pt")
    cli(f"{TRAIN} --episodes 20")
    assert Path("run.jsonl.old").read_text() == later
    assert len(metrics_of("run.pt")) == 3


@pytest.mark.slow
def test_snapshots_are_small_even_and_playable_across_an_interruption(cli):
    train_until(150, checkpoint="run.pt", episodes=400, snapshots=4)
    cli(TRAIN)
    paths = sorted(Path("run.snapshots").iterdir())
    assert [int(path.stem) // 100 for path in paths] == [0, 1, 2, 3, 4]
    assert [episodes_of(path) for path in paths] == [int(path.stem) for path in paths]
    assert paths[-1].stat().st_size < Path("run.pt").stat().st_size / 3

    last, final = rl.load_checkpoint(paths[-1]), rl.load_network("run.pt")
    assert last.training is None
    assert last.value(Board(4)) == pytest.approx(final.value(Board(4)), abs=0.01)
    assert last.policy(Board(4)) == pytest.approx(final.policy(Board(4)), abs=0.02)
    cli(f"play --checkpoint {paths[0]}")
    assert "trained on 0 games" in cli.err


def test_a_new_run_sets_old_snapshots_aside(cli):
    for _ in range(2):
        cli(f"{TRAIN} --episodes 20 --snapshots 1 --overwrite")
    assert os.listdir("run.snapshots") == os.listdir("run.snapshots.old") != []


def test_after_a_bot_the_network_from_before_is_the_bots(cli, tiny, learning_bot):
    Path("run.pt").write_bytes(tiny.read_bytes())
    cli(f"{learning_bot} --checkpoint run.pt --games 3")
    assert Path("run.previous.pt").read_bytes() == tiny.read_bytes()
    bots = Path("run.pt").read_bytes()

    assert "from before is kept as run.previous.pt" in cli(f"{TRAIN} --episodes 20")
    assert Path("run.previous.pt").read_bytes() == bots
    assert episodes_of("run.previous.pt") == episodes_of(tiny) + 3
    assert Path("run.previous.pt.old").read_bytes() == tiny.read_bytes()


def test_a_bots_waiting_is_not_training_time(cli, monkeypatch, learning_bot, made_up_time):
    def taking(seconds):
        return lambda *_: setattr(made_up_time, "now", made_up_time.now + seconds)

    before_calls(monkeypatch, rl.GameLearner, "learn", taking(3600))
    before_calls(monkeypatch, rl.Learner, "update", taking(1))
    cli(f"{learning_bot} --checkpoint run.pt --games 3")
    assert rl.load_checkpoint("run.pt").seconds == 3

    rates = []
    before_calls(monkeypatch, rl.Learner, "update", lambda *args: rates.append(args[2]))
    cli("train --checkpoint run.pt --minutes 0.1 --batch-size 16 --eval-games 2")
    assert rates[0] > 0.002 * 0.8


@pytest.mark.slow
def test_a_short_warm_start_is_no_weaker_than_its_source():
    warm = rl.train(board_size=6, init_checkpoint="shipped", episodes=8000, eval_games=2)
    agents = (rl.load_agent("bestfirst:1", network, 6) for network in (warm, "shipped"))
    assert rl.play_match(*agents, 2000).mean_margin > -0.5  # by chance, ±0.4


@pytest.mark.parametrize(
    ("change", "trains_on"),
    [({}, True), ({"board_size": 5}, False), ({"algo": "pg"}, False), ({"shaping": 1}, False)],
)
def test_a_warm_start_with_nothing_to_learn_anew_trains_its_source_on(tiny, change, trains_on):
    source = rl.replace(rl.load_checkpoint(tiny), episodes=10**6, seconds=3000.0)
    run = rl.restored_run(rl.new_run_network({"board_size": 4, **change}, source), "cpu")
    for budget in (None, 8000), (0.2, None):
        rl.begin_budget(run.progress, *budget)
        share_of_peak = run.learning_rate() / run.settings.learning_rate
        assert share_of_peak < 1 / 40 if trains_on else share_of_peak == 1
    assert (run.batch_size() == run.settings.batch_size) == trains_on


def test_an_interrupted_warm_start_plays_near_its_source(tiny):
    source = rl.replace(rl.load_checkpoint(tiny), episodes=10_000)
    train_until(40, checkpoint="run.pt", init_checkpoint=source, episodes=10_000)
    saved, before = rl.load_checkpoint("run.pt"), source.network.state_dict()
    moved = distance(saved.training["weights"], before)
    assert 0 < distance(saved.network.state_dict(), before) < moved / 10


def test_a_bot_that_learns_nothing_changes_nothing(cli, learning_bot):
    for _ in range(2):
        cli(f"{TRAIN} --episodes 20")
    before = files_here()
    cli.error(f"{learning_bot} --checkpoint run.pt --agent mcts:0")
    assert files_here() == before
