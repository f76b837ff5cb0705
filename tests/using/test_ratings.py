"""The ratings that a tournament gives, and their intervals."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from support import TINY, before_calls, need_module

import reversi_rl as rl


def test_two_players_get_the_elo_of_their_score():
    first, second = rl.ratings_from("ab", {(0, 1): [[-2, -2], [2, -2]] * 50})
    assert first == ("a", 0, (0, 0), 0.25, 200)
    assert second.elo == pytest.approx(190.8, abs=0.5)
    assert second.elo_ci == pytest.approx((136, 248), abs=2)


def test_two_games_that_always_go_alike_count_as_one():
    def interval(pairs):
        return rl.ratings_from("ab", {(0, 1): pairs})[1].elo_ci

    alike = interval([[2, 2]] * 25 + [[-2, -2]] * 75)
    assert alike == pytest.approx(interval([[2]] * 25 + [[-2]] * 75), abs=0.5)
    assert alike == pytest.approx((115, 273), abs=2)


def test_a_clean_sweep_is_finite_and_clearly_above_zero():
    _, winner = rl.ratings_from("ab", {(0, 1): [[-2, -2]] * 10})
    assert 200 < winner.elo_ci[0] < winner.elo < winner.elo_ci[1] < 6000


@pytest.mark.slow
@pytest.mark.parametrize("alike", [0, 0.7], ids=["independent games", "openings that decide"])
def test_the_intervals_cover_the_truth_about_95_times_in_100(alike):
    rng, truth, covered = np.random.default_rng(0), np.array([0, 100, 350, 800]), []
    for _ in range(150):
        results = {}
        for i, j in itertools.combinations(range(len(truth)), 2):
            wins = rng.random((20, 2)) < 1 / (1 + 10 ** ((truth[j] - truth[i]) / 400))
            wins[:, 1] = np.where(rng.random(20) < alike, wins[:, 0], wins[:, 1])
            results[i, j] = np.where(wins, 2, -2).tolist()
        for rating, elo in zip(rl.ratings_from("abcd", results)[1:], truth[1:], strict=True):
            covered.append(rating.elo_ci[0] <= elo <= rating.elo_ci[1])
    assert 0.92 < np.mean(covered) < 0.98


@pytest.mark.slow
def test_snapshots_and_baselines_are_rated_in_the_order_given(cli):
    need_module("matplotlib")
    cli(f"train {TINY} --episodes 100 --snapshots 2 --checkpoint run.pt")
    (rated,) = cli.json("rate random run.snapshots alphabeta:6 --games 6 --plot ratings.svg")
    names = ["random", *sorted(map(str, Path("run.snapshots").iterdir())), "alphabeta:6"]
    assert [player["name"] for player in rated["players"]] == names
    assert [player["games"] for player in rated["players"]] == [24] * 5
    assert rated["players"][0]["elo"] == 0 < rated["players"][-1]["elo"]
    assert "Games trained" in Path("ratings.svg").read_text()
    assert "95% interval" in cli("rate random run.pt --games 2")


@pytest.fixture
def figures(monkeypatch):
    """Those that a command saves."""
    need_module("matplotlib")
    from matplotlib.figure import Figure

    saved = []
    before_calls(monkeypatch, Figure, "savefig", lambda figure, *_, **__: saved.append(figure))
    return saved


@pytest.mark.slow
@pytest.mark.parametrize("players", ["policy mcts:1 mcts:2 mcts:4", "a.pt b.pt c.pt"])
def test_the_picture_has_a_row_for_each_player_with_its_interval(cli, tiny, figures, players):
    for name in "a.pt", "b.pt", "c.pt":
        Path(name).write_bytes(tiny.read_bytes())
    (rated,) = cli.json(f"rate {players} --checkpoint {tiny} --games 4 --plot p.png")

    ((axes,),) = (figure.axes for figure in figures)
    ((dots, _, (bars,)),) = axes.containers
    assert [label.get_text() for label in axes.get_yticklabels()] == players.split()
    for row, (player, bar) in enumerate(zip(rated["players"], bars.get_segments(), strict=True)):
        assert dots.get_xydata()[row].tolist() == [player["elo"], row]
        assert bar[:, 0] == pytest.approx(player["elo_ci"])


@pytest.mark.slow
def test_the_names_of_many_players_do_not_overlap(cli, figures):
    cli(f"rate {'random ' * 25} --board-size 4 --games 1 --plot p.png")
    (figure,) = figures
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_yticklabels()]
    assert len(boxes) == 25
    assert not any(one.overlaps(other) for one, other in itertools.pairwise(boxes))


def test_a_pair_plays_the_match_that_eval_does(cli):
    flags = "--board-size 6 --games 10 --seed 2"
    (match,) = cli.json(f"eval --agent greedy --opponent random {flags}")
    assert cli.json(f"rate greedy random {flags}")[0]["players"][0]["score"] == match["score"]
