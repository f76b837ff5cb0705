"""A run that diverges stops with one line and keeps its good weights."""

import itertools
import math
from pathlib import Path

import pytest
from support import TRAIN, same_weights

import reversi_rl as rl


def test_a_diverged_run_stops_and_the_good_weights_stay(cli, tiny):
    Path("run.pt").write_bytes(tiny.read_bytes())
    assert "diverged" in cli.error(f"{TRAIN} --episodes 2000 --learning-rate 1", status=1)
    assert Path("run.pt").read_bytes() == tiny.read_bytes()


@pytest.mark.parametrize("algo", rl.LEARNERS)
@pytest.mark.slow
def test_every_rule_diverges_with_one_line(cli, algo):
    flags = f"--algo {algo} --learning-rate 1 --batch-size 32 --episodes 2000 --eval-games 1"
    assert "diverged" in cli.error(f"train --board-size 5 {flags}", status=1)


def test_a_loss_that_is_not_finite_keeps_the_good_weights(cli, tiny, monkeypatch):
    Path("run.pt").write_bytes(tiny.read_bytes())
    losses, calls = rl.LEARNERS["lookahead"].losses, itertools.count()

    def spoiled(*args):
        factor = math.nan if next(calls) > 5 else 1
        return {name: loss * factor for name, loss in losses(*args).items()}

    monkeypatch.setattr(rl.LEARNERS["lookahead"], "losses", spoiled)
    assert "diverged" in cli.error(f"{TRAIN} --episodes 500", status=1)
    assert same_weights("run.pt", tiny)
