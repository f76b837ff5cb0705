"""A run trains from its flags and its seed to a network that plays."""

import os

import pytest
from support import TINY, TRAIN, metrics_of, same_weights


@pytest.mark.slow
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


@pytest.mark.slow
def test_the_seed_decides_the_weights_on_one_core_or_two(cli):
    for name, flags in (("a", "--threads 1"), ("b", "--threads 2"), ("c", "--seed 1")):
        cli(f"train {TINY} --episodes 200 {flags} --checkpoint {name}.pt")
    assert same_weights("a.pt", "b.pt")
    assert not same_weights("a.pt", "c.pt")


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
