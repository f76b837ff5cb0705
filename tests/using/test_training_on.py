"""Training a run on keeps its settings and the network from before."""

import os
from pathlib import Path

import pytest
from support import TRAIN, episodes_of, files_here, train_until


@pytest.mark.slow
def test_the_last_finished_network_can_be_had_back(cli):
    cli(f"{TRAIN} --episodes 100")
    for _ in range(2):
        finished = Path("run.pt").read_bytes()
        train_until(episodes_of("run.pt") + 1, checkpoint="run.pt", episodes=100)
        assert "run.previous.pt" in cli(TRAIN)
        assert Path("run.previous.pt").read_bytes() == finished
    assert sorted(os.listdir()) == ["run.jsonl", "run.previous.pt", "run.pt"]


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
