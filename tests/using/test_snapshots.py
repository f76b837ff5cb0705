"""The snapshots that a run takes along the way."""

from pathlib import Path

import pytest
from support import TRAIN, episodes_of, train_until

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
