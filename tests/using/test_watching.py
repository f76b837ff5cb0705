"""What `train` shows and measures while it runs, on a made-up clock."""

import csv
import io
import itertools
import re

import numpy as np
import pytest
import torch
from shortcuts import before_turns
from support import (
    TINY,
    TINY_FLAGS,
    TRAIN_FEW,
    before_calls,
    metrics_of,
    train_until,
)

import reversi_rl as rl


@pytest.fixture
def quick(monkeypatch):
    """Rounds of one move that learn nothing, where only the schedule matters."""
    monkeypatch.setattr(rl.Learner, "update", lambda *_: {})
    monkeypatch.setattr(rl.LEARNERS["lookahead"], "STEPS", 1)
    monkeypatch.setattr(rl, "SAVE_SECONDS", np.inf)


@pytest.mark.slow
@pytest.mark.usefixtures("quick")
@pytest.mark.parametrize(
    ("seconds", "a_game", "share"),
    [(20, 0.02, 0.1), (30, 0.002, 0.1), (60, 0.03, 0.1), (300, 0.05, 0.05), (3600, 0.2, 0.05)],
)
def test_a_run_has_eight_even_points_at_a_small_share_of_its_time(
    cli, costs, seconds, a_game, share
):
    costs(move=seconds / 100, game=a_game)
    cli(f"{TRAIN_FEW} --minutes {seconds / 60}")
    lines = metrics_of("run.pt")
    assert lines[0]["episodes"] == 0
    times = [line["seconds"] / seconds for line in lines]
    if seconds > 80:  # a long run has an early one too
        assert times.pop(1) < 1 / 16
    assert times == pytest.approx(np.arange(9) / 8, abs=0.03)
    assert sum(line["games"] for line in lines) * a_game <= share * seconds
    assert [line["eval_seconds"] for line in lines] == [
        round(n["games"] * a_game, 2) for n in lines
    ]

    for line in lines:
        low, high = line["score_ci"]
        assert low <= line["score"] <= high
        assert high - low > 2 / line["games"]  # also at a score of 0 or 1


@pytest.mark.slow
@pytest.mark.usefixtures("quick")
def test_a_further_budget_has_eight_points_too_and_cheap_matches_are_whole(cli, costs):
    cli(f"{TRAIN_FEW} --episodes 1")
    costs(move=0.5)
    cli(f"{TRAIN_FEW} --minutes 0.5")
    assert [line["games"] for line in metrics_of("run.pt")[2:]][1:] == [100] * 7


@pytest.mark.slow
@pytest.mark.usefixtures("quick")
def test_a_budget_of_games_has_eight_points_if_it_takes_long_enough(cli, costs):
    costs(move=0.2)
    cli(f"{TRAIN_FEW} --episodes 40 --eval-games 2")
    assert [line["episodes"] // 5 for line in metrics_of("run.pt")] == list(range(9))


@pytest.mark.slow
@pytest.mark.parametrize("budget", ["--minutes 1", "--episodes 15"])
def test_a_log_gets_a_line_every_ten_seconds(cli, monkeypatch, costs, made_up_time, budget):
    times = []
    costs(move=0.9)
    before_turns(monkeypatch, "policy", lambda *_: costs_a_turn())
    before_calls(monkeypatch, rl.tqdm, "write", lambda *_, **__: times.append(made_up_time.now))

    def costs_a_turn():
        made_up_time.now += 0.9 if made_up_time.now else 0

    cli(f"{TRAIN_FEW} {budget} --eval-every 1000 --eval-games 2")
    assert 30 < times[-1] == made_up_time.now
    assert max(later - earlier for earlier, later in itertools.pairwise(times)) <= 10
    assert len(times) < 5 + times[-1] / 9
    assert "\r" not in cli.err


@pytest.mark.slow
@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_score_is_shown_once_when_it_is_measured(cli, monkeypatch, costs, is_terminal):
    costs(move=1)
    monkeypatch.setattr(rl.sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(rl.tqdm, "monitor_interval", 0)
    cli(f"{TRAIN_FEW} --minutes 1 --eval-games 6")
    measured = [f"{line['score']:.0%} vs minimax:3" for line in metrics_of("run.pt")]
    assert re.findall(r"\d+% vs \S*", cli.err) == measured
    assert len(measured) == 9
    assert re.search(r"games/s, loss: value [\d.]+ policy [\d.]+", cli.err)


@pytest.mark.slow
@pytest.mark.parametrize("algo", rl.LEARNERS)
def test_every_line_of_metrics_has_the_same_keys(cli, algo):
    """Through a stop, a further budget, and the untrained network's line."""
    train_until(20, checkpoint="run.pt", algo=algo, episodes=40)
    cli(f"train {TINY} --checkpoint run.pt")
    cli(f"train {TINY} --checkpoint run.pt --episodes 1")
    first, *later = lines = metrics_of("run.pt")
    assert [list(line) for line in later] == [list(first)] * len(later)
    csv.DictWriter(io.StringIO(), first).writerows(lines)

    assert (first["value_loss"], first["policy_loss"], first["entropy_loss"]) == (None,) * 3
    assert all(line["value_loss"] > 0 and line["ranks"] == 1 for line in later)
    peak = 0.002 if algo == "lookahead" else 0.003
    assert (first["learning_rate"], later[-1]["learning_rate"]) == pytest.approx((peak, peak / 100))


@pytest.mark.parametrize(
    ("algo", "own"),
    [("lookahead", {"temperature", "td_lambda", "random_moves"}), ("pg", {"entropy"})],
)
def test_the_metrics_hold_only_the_runs_own_settings(algo, own):
    lines = []
    rl.train(**TINY_FLAGS, algo=algo, episodes=1, on_metrics=lines.append)
    of_any_rule = {name for learner in rl.LEARNERS.values() for name in learner.OPTIONS}
    assert lines[0]["settings"].keys() & of_any_rule == own
    assert lines[0]["settings"]["budget"] == [None, 1]


def test_the_entropy_is_the_policys_mean(tiny):
    """Over the games that the run has in play."""
    network = rl.load_checkpoint(tiny)
    policy, _ = network.predict(rl.restored_run(network, "cpu").games.planes())
    entropies = torch.special.entr(torch.tensor(policy)).sum(1)
    assert metrics_of(tiny)[-1]["entropy"] == pytest.approx(entropies.mean().item(), abs=1e-4)


def test_a_runs_match_is_the_one_that_its_policy_plays_against_minimax():
    lines = []
    network = rl.train(**TINY_FLAGS | {"eval_games": 20}, episodes=1, on_metrics=lines.append)
    minimax = rl.load_agent("minimax:3", board_size=4)
    match = rl.play_match(rl.load_agent("policy", network), minimax, games=20)
    assert (lines[-1]["score"], lines[-1]["mean_margin"]) == (match.score, match.mean_margin)
