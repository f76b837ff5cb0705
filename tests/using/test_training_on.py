"""Training a run on keeps its settings and the network from before."""

import os
from pathlib import Path

import pytest
from support import TINY, TRAIN, episodes_of, files_here, metrics_of, train_until

import reversi_rl as rl

UNNAMED = f"train {TINY} --episodes 1"  # so it trains in the file below
DEFAULT_FILE = Path("checkpoints", "reversi_4x4.pt")


@pytest.mark.slow
def test_the_last_finished_network_can_be_had_back(cli):
    cli(f"{TRAIN} --episodes 100")
    for _ in range(2):
        finished = Path("run.pt").read_bytes()
        train_until(episodes_of("run.pt") + 1, checkpoint="run.pt", episodes=100)
        assert "run.previous.pt" in cli(TRAIN)
        assert Path("run.previous.pt").read_bytes() == finished
    assert sorted(os.listdir()) == ["run.jsonl", "run.previous.pt", "run.pt"]


@pytest.mark.slow
def test_after_a_bot_the_network_from_before_is_the_bots(cli, tiny, learning_bot):
    Path("run.pt").write_bytes(tiny.read_bytes())
    cli(f"{learning_bot} --checkpoint run.pt --games 3")
    assert Path("run.previous.pt").read_bytes() == tiny.read_bytes()
    bots = Path("run.pt").read_bytes()

    assert "from before is kept as run.previous.pt" in cli(f"{TRAIN} --episodes 20")
    assert Path("run.previous.pt").read_bytes() == bots
    assert episodes_of("run.previous.pt") == episodes_of(tiny) + 3
    assert Path("run.previous.pt.old").read_bytes() == tiny.read_bytes()


@pytest.mark.slow
def test_a_bot_that_learns_nothing_changes_nothing(cli, learning_bot):
    for _ in range(2):
        cli(f"{TRAIN} --episodes 20")
    before = files_here()
    cli.error(f"{learning_bot} --checkpoint run.pt --agent mcts:0")
    assert files_here() == before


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


@pytest.mark.parametrize(
    ("rule", "flag", "old", "new"),
    [("lookahead", "--learning-rate", 0.01, 0.0001), ("pg", "--entropy", 0.2, 0.1)],
)
@pytest.mark.slow
def test_a_second_experiment_does_not_train_the_first_one_on(cli, rule, flag, old, new):
    cli(f"{UNNAMED} --algo {rule} {flag} {old}")
    before, second = files_here(), f"{UNNAMED} --algo {rule} {flag} {new}"
    error = cli.error(second)
    assert f"{flag} {old}, not {new}" in error
    assert "another --checkpoint for a new run" in error
    assert f"--checkpoint {DEFAULT_FILE}" in error
    assert files_here() == before

    cli(f"{second} --checkpoint {DEFAULT_FILE.as_posix()}")
    assert f"{flag} {old}, and goes on with {new}" in cli.err
    assert metrics_of(DEFAULT_FILE)[-1]["settings"][flag[2:].replace("-", "_")] == new


def test_what_is_no_learning_setting_may_change_in_a_finished_run(cli):
    cli(f"{UNNAMED} --learning-rate 0.01")
    age = episodes_of(DEFAULT_FILE)
    others = "--episodes 2 --batch-size 8 --ranks 1 --eval-every 50 --eval-games 4"
    cli(f"{UNNAMED} --learning-rate 0.01 {others}")
    assert episodes_of(DEFAULT_FILE) > age
    assert "The run has" not in cli.err


def test_overwrite_starts_a_second_experiment_in_the_same_file(cli):
    cli(f"{UNNAMED} --learning-rate 0.01")
    cli(f"{UNNAMED} --learning-rate 0.0001 --overwrite")
    assert metrics_of(DEFAULT_FILE)[0]["settings"]["learning_rate"] == 0.0001


def test_an_unfinished_run_takes_a_changed_setting_with_a_notice(cli):
    train_until(20, checkpoint=DEFAULT_FILE, episodes=40, td_lambda=0.9)
    cli(f"train {TINY} --td-lambda 0.3")
    assert "--td-lambda 0.9, and goes on with 0.3" in cli.err


def test_a_network_that_python_trains_on_gets_that_notice_too(capsys, tiny):
    rl.train(checkpoint=rl.load_network(tiny), episodes=1, eval_games=0, learning_rate=0.01)
    assert "--learning-rate 0.002, and goes on with 0.01" in capsys.readouterr().err


@pytest.mark.parametrize(
    "setting", ["--learning-rate 0.01", "--td-lambda 0.9", "--shaping 0.5", "--seed 1234567"]
)
@pytest.mark.slow
def test_a_setting_that_is_left_out_is_not_kept_in_silence(cli, setting):
    cli(f"{UNNAMED} {setting}")
    cli(UNNAMED)
    assert f"{setting}, and keeps that" in cli.err
    assert cli.err.count("keeps that") == 1


def test_a_large_board_has_defaults_of_its_own_which_need_no_notice(capsys):
    flags = {"board_size": 9, "width": 8, "batch_size": 8, "episodes": 1, "eval_games": 0}
    settings = rl.train(**flags, checkpoint="run.pt").settings
    assert (settings.learning_rate, settings.options["td_lambda"]) == (0.003, 0.8)
    rl.train(**flags, checkpoint="run.pt")
    assert "keeps that" not in capsys.readouterr().err


def test_a_snapshot_is_not_trained_in_place(cli):
    cli(f"{TRAIN} --episodes 1 --snapshots 1")
    before, snapshot = files_here(), max(Path("run.snapshots").iterdir()).as_posix()
    assert "--init-checkpoint" in cli.error(f"{UNNAMED} --checkpoint {snapshot}")
    assert files_here() == before

    cli(f"{UNNAMED} --init-checkpoint {snapshot}")
    assert Path(snapshot).read_bytes() == before[snapshot]
