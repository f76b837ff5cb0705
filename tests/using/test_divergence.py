"""A run that diverges, or whose rule has a bug, stops with the cause and keeps its good weights."""

import itertools
import math
from pathlib import Path

import numpy as np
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
    assert "`losses` gave nan" in cli.error(f"{TRAIN} --episodes 500", status=1)
    assert same_weights("run.pt", tiny)


def without_a_mask(self, games, scores, rng):
    return rng.integers(16, size=len(games))


def zero_by_zero(self, actor, games, rng):
    return np.full((len(games), 16), np.nan, np.float32)


def summed(self, positions, batch):
    logits, _ = self.forward(positions)
    legal = self.tensor(positions.legal())
    return {"policy_loss": -logits.log_softmax(1)[legal].sum()}


def with_a_root_of_zero(self, positions, batch):
    """The loss is finite, but its gradient is not."""
    _, values = self.forward(positions)
    return {"value_loss": (values - values.detach()).square().mean().sqrt()}


@pytest.mark.parametrize(
    ("method", "bug", "named"),
    [
        ("pick", without_a_mask, "`pick` chose an illegal move"),
        ("score", zero_by_zero, "`score` gave NaN"),
        ("losses", summed, "limit of 100 on a loss"),
        ("losses", with_a_root_of_zero, "gradient of the rule's `losses`"),
    ],
)
def test_a_rules_own_bug_is_not_blamed_on_the_learning_rate(cli, monkeypatch, method, bug, named):
    monkeypatch.setattr(rl.LEARNERS["pg"], method, bug)
    error = cli.error(f"{TRAIN} --algo pg --batch-size 64 --episodes 500", status=1)
    assert named in error
    assert "diverged" not in error
    assert "learning-rate" not in error
