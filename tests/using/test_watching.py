"""What `train` shows and measures while it runs, on a made-up clock."""

import csv
import io
import itertools
import re
from pathlib import Path

import pytest
import torch
from shortcuts import aged, before_turns
from support import (
    TINY,
    TINY_FLAGS,
    TRAIN_FEW,
    before_calls,
    metrics_of,
    train_until,
)

import reversi_rl as rl

PROGRESS = r"(\d+)% done, +([\d,]+) games: score +(\d+)% vs minimax:3, margin +([-+][\d.]+) discs"


def figures_in(texts):
    return tuple(float(text.replace(",", "")) for text in texts)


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
    while_training = [time for time in times if 0 < time < times[-1]]
    assert len(while_training) <= times[-1] / 9
    assert "\r" not in cli.err


@pytest.mark.slow
@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_score_is_shown_once_when_it_is_measured(cli, monkeypatch, costs, is_terminal):
    costs(move=1)
    monkeypatch.setattr(rl.sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(rl.tqdm, "monitor_interval", 0)
    cli(f"{TRAIN_FEW} --minutes 1 --eval-games 6")
    shown = [figures_in(line) for line in re.findall(PROGRESS, cli.err)]
    measured = [
        (line["episodes"], round(100 * line["score"]), round(line["mean_margin"], 1))
        for line in metrics_of("run.pt")
    ]
    assert [figures[1:] for figures in shown] == measured
    assert [figures[0] for figures in shown] == pytest.approx([12.5 * n for n in range(9)], abs=3)
    assert cli.err.count("% vs") == 9
    assert re.search(r"games/s, value loss [\d.]+, policy loss [\d.]+", cli.err)


@pytest.mark.slow
def test_every_line_fits_80_columns_also_after_millions_of_games(cli, costs, tiny):
    costs(move=3)  # so that the bar is drawn too
    aged(Path("run.pt"), tiny, episodes=12_345_678)
    out = cli(f"{TRAIN_FEW} --episodes 4 --eval-games 100")
    assert len(re.findall(PROGRESS, cli.err)) == 2
    assert "games/s" in cli.err

    _, _, since_it_began = cli.err.partition("Board: 4x4")  # the lines before it name files
    commands_to_paste = re.compile(r"(?m)^  .*")
    lines = (since_it_began + commands_to_paste.sub("", out)).splitlines()
    assert [line for line in lines if len(line) > 80] == []


def test_the_opponent_is_explained_before_the_first_score(cli):
    cli(f"{TRAIN_FEW} --episodes 1 --eval-games 2")
    before_the_scores = re.split(PROGRESS, cli.err)[0]
    assert "minimax:3, which looks 3 moves ahead" in before_the_scores


@pytest.mark.slow
def test_train_and_eval_each_say_who_played(cli):
    out = cli(f"{TRAIN_FEW} --episodes 1 --eval-games 2")
    last = metrics_of("run.pt")[-1]
    assert f"network alone, with no search, scored {last['score']:.1%} against minimax:3" in out
    assert f"margin of {last['mean_margin']:+.1f} discs" in out
    assert "eval adds the search" in out

    evaluate = "eval --checkpoint run.pt --games 2 --agent"
    assert "network alone" in cli(f"{evaluate} policy")
    for word in rl.SEARCHES:
        assert re.search("Agent +the network with .* search", cli(f"{evaluate} {word}:2"))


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
