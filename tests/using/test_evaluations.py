"""How many evaluations a run has, and how large they are. No timing has a say in either."""

import os

import numpy as np
import pytest
from shortcuts import before_turns, make_rounds_quick
from support import TRAIN_FEW, metrics_of

import reversi_rl as rl

pytestmark = pytest.mark.usefixtures("quick")


@pytest.fixture
def quick(monkeypatch):
    make_rounds_quick(monkeypatch)


@pytest.fixture
def sizes(monkeypatch):
    """The games that each match is asked for. To save time, all are copies of the first."""
    asked, moves = [], rl.Match.moves

    def play_one(match, games):
        asked.append(games)
        yield from moves(match, 1)
        match.games *= games

    monkeypatch.setattr(rl.Match, "moves", play_one)
    return asked


def lines_of(**flags):
    lines = []
    rl.train(**{"board_size": 4, "width": 8, **flags}, on_metrics=lines.append)
    return lines


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seconds", "a_game", "parts"),
    [(5, 0.001, 1), (20, 0.02, 2), (30, 0.002, 4), (60, 0.03, 8), (60, 0, 8), (3600, 0.2, 8)],
)
def test_a_budget_of_time_has_up_to_eight_even_parts_however_slow_a_match(
    cli, costs, seconds, a_game, parts
):
    costs(move=seconds / 100, game=a_game)
    cli(f"{TRAIN_FEW} --minutes {seconds / 60}")
    lines = metrics_of("run.pt")
    assert lines[0]["episodes"] == 0
    times = [line["seconds"] / seconds for line in lines]
    assert times == pytest.approx(np.linspace(0, 1, parts + 1), abs=0.03)

    games = [line["games"] for line in lines]
    assert games == [100] * parts + [400]
    assert [line["eval_seconds"] for line in lines] == [round(n * a_game, 2) for n in games]

    for line in lines:
        low, high = line["score_ci"]
        assert low <= line["score"] <= high
        assert high - low > 2 / line["games"]  # also at a score of 0 or 1


@pytest.mark.slow
def test_a_further_budget_has_its_own_eight_parts(cli, costs, sizes):
    cli(f"{TRAIN_FEW} --episodes 1")
    sizes.clear()
    costs(move=0.6)
    cli(f"{TRAIN_FEW} --minutes 1")
    assert sizes == [100] * 7 + [400]


@pytest.mark.slow
@pytest.mark.parametrize("a_move", [0, 100], ids=["fast", "slow"])
@pytest.mark.parametrize(("episodes", "parts"), [(40, 1), (2000, 2), (12_000, 8)])
def test_a_budget_of_few_games_has_fewer_parts_on_any_machine(
    costs, sizes, a_move, episodes, parts
):
    costs(move=a_move)
    ages = [line["episodes"] for line in lines_of(episodes=episodes)]
    assert ages == pytest.approx(np.linspace(0, episodes, parts + 1), abs=200)
    assert sizes == [100] * parts + [400]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("size", "trunk"), [(8, "pattern"), (8, "conv"), (10, "pattern"), (13, "conv")]
)
def test_the_size_depends_on_the_board_and_the_trunk_and_is_never_under_40(sizes, size, trunk):
    lines_of(board_size=size, network=trunk, episodes=1, batch_size=64)
    first, last = sizes
    assert first == 100 if (size, trunk) == (8, "pattern") else 40 <= first < 100
    assert last == 4 * first


def test_eval_games_sets_the_size_of_every_match(sizes):
    lines_of(episodes=100, batch_size=16, eval_every=50, eval_games=6)
    assert sizes == [6, 6, 6]


def test_eval_games_0_turns_off_the_matches_and_the_metrics(cli, monkeypatch):
    before_turns(monkeypatch, "", lambda *_: pytest.fail("a match was played"))
    out = cli(f"{TRAIN_FEW} --episodes 20 --eval-every 5 --eval-games 0")
    assert os.listdir() == ["run.pt"]
    for word in "score", "minimax", "evaluation", ".jsonl":
        assert word not in out + cli.err
    assert "Saved run.pt." in out
    assert lines_of(episodes=20, eval_games=0) == []


def test_rounds_that_are_longer_than_eval_every_get_one_notice(capsys):
    lines = lines_of(episodes=200, eval_every=5, eval_games=1)
    assert len(lines) < 200 / 5
    assert capsys.readouterr().err.count("A round is longer than --eval-every") == 1

    lines = lines_of(episodes=60, eval_every=20, eval_games=1, batch_size=16)
    assert len(lines) == 1 + 60 / 20
    assert "longer" not in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(("size", "notices"), [(5, 1), (6, 0)])
def test_a_run_says_once_if_the_games_of_its_matches_repeat(capsys, size, notices):
    lines_of(board_size=size, episodes=1)
    assert capsys.readouterr().err.count("games repeat") == notices
