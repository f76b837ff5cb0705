"""How best-first search grows its tree and picks its move."""

import math

import numpy as np
import pytest
from shortcuts import limit_nodes
from support import (
    WHITE_PASSES_4X4,
    Clueless,
    best_margin,
    lead_of,
    pairs_of,
    playable,
    shipped_network,
    untrained,
)

import reversi_rl as rl
from reversi_rl import Board, load_agent, play_match


def agent_for(network, expansions):
    return load_agent(f"bestfirst:{expansions}", network.trained())


def tree_for(network, boards):
    return rl.SEARCHES["bestfirst"](network, rl.positions_of(boards))


@pytest.mark.parametrize(("size", "empties"), [(4, 8), (5, 6), (8, 6), (9, 5)])
@pytest.mark.parametrize("together", [True, False], ids=["batched", "single"])
def test_with_enough_expansions_it_agrees_with_the_solver(size, empties, together):
    boards, agent = playable(size, empties, 8), agent_for(Clueless(size), 5000)
    opinions = agent.opinions(boards) if together else [agent.opinions([b])[0] for b in boards]
    for board, (square, discs, exact, line, *_) in zip(boards, opinions, strict=True):
        assert (discs, exact, line[0]) == (best_margin(board), True, square)
        mover = board.turn
        for planned in line:
            board.pass_if_forced()
            board.play(planned)
        assert board.is_over()
        assert lead_of(mover, board) == discs


@pytest.mark.parametrize("algo", rl.LEARNERS)
@pytest.mark.parametrize("trunk", rl.TRUNKS)
def test_it_finds_the_best_move_across_passes_with_any_network(tmp_path, algo, trunk):
    network = untrained(tmp_path / "n.pt", board_size=4, width=8, algo=algo, network=trunk)
    agent = load_agent("bestfirst:50", network)
    board = Board.from_transcript(WHITE_PASSES_4X4, 4)
    (opinion,) = agent.opinions([board])
    assert (board.name_of(opinion.square), opinion.discs, opinion.exact) == ("pass", -10, True)
    assert agent.choose(board.after("pass")) == "c1"


@pytest.mark.parametrize("expansions", [1, 7, 100])
def test_every_tree_gets_its_expansions(expansions):
    tree = tree_for(Clueless(6), playable(6, 25, 3))
    tree.grow(expansions)
    assert tree.expansions.tolist() == [expansions] * 3
    assert not tree.summary().exact.any()


class Hopeful(Clueless):
    """Sure that whoever is to move stands better, so that each ply turns the verdict round."""

    def heads(self, positions, policies):
        logits, values = super().heads(positions, policies)
        return logits, values + 0.3


def test_a_nodes_own_guess_has_one_vote_against_one_for_each_expansion():
    tree = tree_for(Hopeful(8), [Board()])
    guess = tree.value[1]
    assert guess < -4

    tree.expand(np.array([1]))
    tree.backup()
    assert tree.value[1] == pytest.approx((guess - guess) / 2)

    replies = np.flatnonzero(tree.parent == 1)
    tree.expand(replies)  # three of them, which are then worth 0
    tree.backup()
    assert tree.value[1] == pytest.approx(guess / 5)


@pytest.mark.parametrize(("empties", "stage"), [(54, 0), (12, 1)], ids=["opening", "endgame"])
def test_a_leafs_cost_is_how_unlikely_a_softmax_player_is_to_reach_it(empties, stage):
    tree = tree_for(Hopeful(8), playable(8, empties, 1))
    tree.grow(12)
    weights = np.exp(tree.value / tree.TEMPERATURES[stage])
    chances = np.ones(len(weights))
    for node, parent in list(enumerate(tree.parent))[1:]:
        share = weights[node] / weights[1:][tree.parent[1:] == parent].sum()
        chances[node] = chances[parent] * share * np.exp(-tree.PLY_COST)
    assert tree.costs() == pytest.approx(-np.log(chances), abs=1e-4)
    likeliest = np.sort(chances[tree.is_leaf])[-3:]
    assert np.sort(chances[tree.select(np.array([3]))]) == pytest.approx(likeliest)


@pytest.mark.parametrize("counts_margin", [True, False])
def test_wrong_guesses_leave_no_trace_in_a_solved_position(counts_margin):
    network, boards = Hopeful(5), playable(5, 6, 12)
    network.counts_margin = counts_margin
    found = [opinion[1:3] for opinion in agent_for(network, 5000).opinions(boards)]
    assert found == [(best_margin(board), True) for board in boards]


def test_it_stops_at_its_limits_of_memory_and_time(monkeypatch):
    limit_nodes(monkeypatch, "bestfirst", 2000)
    for deadline, sizes in (math.inf, range(2000, 3000)), (-math.inf, range(5, 30)):
        tree = tree_for(Clueless(8), [Board()])
        tree.grow(10**6, deadline)
        assert len(tree.value) in sizes


def test_good_moves_are_searched_more_than_bad_ones():
    network = shipped_network(6).network
    tree = tree_for(network, playable(6, 22, 1))
    tree.grow(300)
    first_move = np.arange(len(tree.value))
    for wave in tree.waves[1:]:
        first_move[wave.children] = first_move[tree.parent[wave.children]]
    moves = tree.waves[0].children
    sizes, values = np.bincount(first_move)[moves], tree.value[moves]
    assert sizes[values.argmax()] > 10 * sizes[values.argmin()]


@pytest.mark.slow
def test_search_beats_the_same_network_one_move_ahead():
    deep, shallow = (load_agent(f"bestfirst:{n}", shipped_network(6)) for n in (60, 1))
    assert play_match(deep, shallow, 40).mean_margin > 2


def test_a_tree_that_advances_keeps_its_subtree_and_its_values():
    board, network = playable(6, 20, 1)[0], shipped_network(6).network
    tree = tree_for(network, [board])
    tree.grow(200)
    (before,) = tree.summary().opinions(tree.roots, "")
    for square in before.line[:2]:
        board.play(square)
    (node,) = np.flatnonzero([pair == board.position for pair in pairs_of(tree.positions)])
    expected = tree.best[node]

    assert not tree.advance(*Board(6).position)
    assert tree.advance(*board.position)
    (after,) = tree.summary().opinions(tree.roots, "")
    assert (tree.best[0], after.line) == (pytest.approx(expected), before.line[2:])
    assert 1 < tree.expansions[0] == len(set(tree.parent[1:])) < 200
    tree.grow(300)
    assert tree.expansions[0] == 300
