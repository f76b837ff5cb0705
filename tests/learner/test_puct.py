"""The agent `puct`, which is the textbook search of training, and the setting --c-puct."""

import numpy as np
import pytest
from support import Clueless, playable, shipped_network

import reversi_rl as rl
from reversi_rl import Board, ReversiError, load_agent

BOARDS = [*playable(6, 22, 1), *playable(6, 4, 2)]  # the search reaches the ends of the late ones


def textbook_rows(board, simulations, c_puct):
    """For each move its prior, visits and mean, from the class that `alphazero` trains with."""
    search = rl.Mcts(shipped_network(6).network, rl.positions_of([board]), c_puct)
    for _ in range(simulations):
        search.simulate(np.ones(1, int))

    nodes, rows = search.nodes, {}
    for child in nodes.first_child[0] + np.arange(nodes.children[0]):
        visits = nodes.visits[child]
        mean = nodes.total[child] / visits if visits else None
        rows[board.name_of(nodes.square[child])] = nodes.prior[child], visits, mean
    return rows


@pytest.mark.parametrize(
    ("simulations", "given", "c_puct"), [(1, None, 1.5), (20, None, 1.5), (8, 0, 0), (8, 6, 6)]
)
@pytest.mark.slow
def test_its_rows_are_those_of_the_textbook_search(simulations, given, c_puct):
    agent = load_agent(f"puct:{simulations}", shipped_network(6), c_puct=given)
    for board in BOARDS:
        rows, expected = agent.search(board), textbook_rows(board, simulations, c_puct)
        assert sorted(row.move for row in rows) == sorted(expected)
        for move, prior, visits, value, _ in rows:
            assert (prior, visits, value) == pytest.approx(expected[move], abs=1e-5)

        visits = [row.visits for row in rows]
        assert visits == sorted(visits, reverse=True)  # and the first row is the move played
        assert sum(visits) == simulations


def test_in_a_match_each_tree_still_gets_one_simulation_at_a_time():
    network, boards = Clueless(6), playable(6, 24, 3)
    agent = load_agent("puct:12", network.trained())
    together = agent.opinions(boards)
    assert network.batches == [3] * (1 + 12)  # the roots, and then a leaf of each tree
    assert together == [agent.opinions([board])[0] for board in boards]


@pytest.mark.parametrize("word", ["mcts", "puct"])
def test_a_higher_c_puct_spreads_the_visits(word):
    def most_visits(c_puct):
        agent = load_agent(f"{word}:12", Clueless(6).trained(), c_puct=c_puct)
        return max(row.visits for row in agent.search(Board(6)))

    assert most_visits(0) == 12
    assert most_visits(50) <= 1 + 12 / 4  # as the priors of the four first moves are equal


def test_the_name_says_c_puct_only_if_it_was_given_and_is_used(tiny):
    assert load_agent("puct", tiny).name == "puct:200"
    assert load_agent("puct:5", tiny, c_puct=1.5).name == "puct:5 with c_puct 1.5"
    assert load_agent("mcts:5", tiny, c_puct=0).name == "mcts:5 with c_puct 0"
    assert load_agent("bestfirst:5", tiny, c_puct=2).name == "bestfirst:5"


@pytest.mark.slow
def test_the_flag_gives_the_agent_that_the_keyword_does(cli):
    line = "eval --board-size 6 --agent puct:6 --opponent alphabeta:1 --games 2"
    (result,) = cli.json(f"{line} --c-puct 0.1 --save-games games.txt")
    assert result["agent"] == "puct:6 with c_puct 0.1"

    agent = load_agent("puct:6", shipped_network(6), c_puct=0.1)
    games = rl.play_match(agent, load_agent("alphabeta:1"), games=2).boards
    assert [game.transcript() for game in rl.read_games("games.txt")] == [
        game.transcript() for game in games
    ]


@pytest.mark.parametrize("c_puct", [-1, float("nan"), float("inf"), "1.5"])
def test_a_bad_c_puct_is_refused(tiny, c_puct):
    with pytest.raises(ReversiError, match="c_puct must be"):
        load_agent("puct", tiny, c_puct=c_puct).choose(Board(4))
