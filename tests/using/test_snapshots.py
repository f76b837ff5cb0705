"""The snapshots that a run takes along the way. Watching a run never changes it."""

import copy
from pathlib import Path

import pytest
import torch
from own_modules import Mine
from support import TINY_FLAGS, TRAIN, episodes_of, train_until

import reversi_rl as rl
from reversi_rl import Board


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


WAYS_TO_WATCH = [
    {"eval_games": 0, "snapshots": 8},
    {"eval_games": 0, "snapshots": 12},
    {"eval_games": 2, "eval_every": 7},
    {"eval_games": 6},
]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["new", "pg", "warm start", "module"])
def test_snapshots_and_evaluations_leave_the_weights_as_they_are(kind, tiny):
    settings = {
        "new": {},
        "pg": {"algo": "pg"},  # whose moves wait for the end of their game
        "warm start": {"init_checkpoint": tiny},  # whose snapshots are running averages
        "module": {"network": Mine()},  # with dropout and BatchNorm
    }[kind]

    def weights(**watching):
        flags = {**TINY_FLAGS, **copy.deepcopy(settings), **watching}
        return rl.train(**flags, episodes=100).network.state_dict()

    unwatched = weights(eval_games=0)
    for number, watching in enumerate(WAYS_TO_WATCH):
        watched = weights(checkpoint=f"run{number}.pt", **watching)
        assert all(torch.equal(watched[name], unwatched[name]) for name in unwatched), watching


def test_no_evaluation_games_means_no_metrics():
    lines = []
    flags = {**TINY_FLAGS, "eval_games": 0, "eval_every": 5}
    rl.train(**flags, episodes=20, checkpoint="run.pt", on_metrics=lines.append)
    assert episodes_of("run.pt") >= 20
    assert lines == []
    assert not Path("run.jsonl").exists()
