"""How Monte Carlo tree search spends its simulations and picks its move."""

import numpy as np
import pytest
import torch
from shortcuts import limit_nodes
from support import (
    WHITE_PASSES_4X4,
    WIPE_OUT,
    Clueless,
    best_margin,
    playable,
    shipped_network,
    squares_in,
)

import reversi_rl as rl
from reversi_rl import Board, load_agent


def mcts(network, simulations):
    return load_agent(f"mcts:{simulations}", network.trained())


def tree_for_play(network, boards):
    return rl.SEARCHES["mcts"](network, rl.positions_of(boards))


def require_consistent(search):
    """Each node adds up its children, as a clueless leaf is worth 0, and leads to them."""
    nodes = search.nodes
    for node in np.flatnonzero(nodes.children):
        children = nodes.first_child[node] + np.arange(nodes.children[node])
        assert nodes.visits[node] == 1 + nodes.visits[children].sum()
        total = nodes.sign[node] * nodes.total[node]
        assert total == pytest.approx(nodes.total[children].sum(), abs=1e-3)
        assert nodes.square[children].tolist() == squares_in(int(nodes.moves[node]))


class Biased(Clueless):
    """Adds to the logits of the four first moves."""

    def __init__(self, biases):
        super().__init__(8)
        self.biases = torch.tensor(biases).float()

    def heads(self, positions, policies):
        logits, values = super().heads(positions, policies)
        logits[:, squares_in(Board().moves)] += self.biases
        return logits, values


@pytest.mark.parametrize("favourite", Board().legal_moves())
def test_visits_follow_the_priors(favourite):
    network = Biased([3 * (move == favourite) for move in Board().legal_moves()])
    assert mcts(network, 30).choose(Board()) == favourite


class Fond(Clueless):
    """Thinks that whoever holds one square is ahead by `worth`."""

    def __init__(self, square, worth):
        super().__init__(8)
        self.bit, self.worth = np.uint64(1 << square), worth

    def heads(self, positions, policies):
        logits, values = super().heads(positions, policies)
        values[(positions.own & self.bit) > 0] = self.worth
        values[(positions.opp & self.bit) > 0] = -self.worth
        return logits, values


@pytest.mark.parametrize("favourite", Board().legal_moves())
def test_the_choice_and_its_estimate_follow_the_value_head(favourite):
    square = Board().square_of(favourite)
    (opinion,) = mcts(Fond(square, 0.5), 30).opinions([Board()])
    assert opinion.square == square
    assert opinion.discs == pytest.approx(13.28, abs=0.01)  # the margin whose reward is 0.5


def test_each_simulation_takes_the_move_with_the_highest_puct():
    board = Board.from_transcript("f5d6c3")
    network = Fond(board.square_of("f4"), 0.2)
    search = rl.Mcts(network, rl.positions_of([board]), c_puct=1.5)
    for _ in range(25):
        search.simulate(np.ones(1, int))
        nodes = search.nodes
        (taken,) = search.select(np.ones(1, int))
        while (parent := nodes.parent[taken]) >= 0:
            children = nodes.first_child[parent] + np.arange(nodes.children[parent])
            visits, ours = nodes.visits[children], nodes.sign[parent] * nodes.total[parent]
            untried = ours / nodes.visits[parent] - search.FIRST_PLAY_PENALTY
            means = np.where(visits, nodes.total[children] / visits.clip(1), untried)
            puct = means + 1.5 * nodes.prior[children] * nodes.visits[parent] ** 0.5 / (1 + visits)
            assert puct[taken - children[0]] == pytest.approx(puct.max(), abs=1e-6)
            taken = parent


def test_simulations_that_queue_give_up_rather_than_take_a_poor_move():
    search = rl.Mcts(Biased(np.log([0.46, 0.44, 0.05, 0.05])), rl.positions_of([Board()]))
    search.simulate(np.array([4]))
    assert search.nodes.visits[:5].tolist() == [3, 1, 1, 0, 0]


def test_play_flattens_the_priors_that_training_takes_as_they_are():
    chances, start = np.array([0.1, 0.2, 0.3, 0.4]), rl.positions_of([Board()])
    assert rl.Mcts(Biased(np.log(chances)), start).nodes.prior[1:5] == pytest.approx(chances)
    search = tree_for_play(Biased(np.log(chances)), [Board()])
    flat, priors = chances**search.PRIOR_POWER, search.nodes.prior[1:5]
    assert priors == pytest.approx(flat / flat.sum())


def test_values_keep_their_sign_across_passes():
    board = Board.from_transcript(WHITE_PASSES_4X4 + " pass", 4)
    (opinion,) = mcts(Clueless(4), 50).opinions([board])
    assert board.name_of(opinion.square) == "c1"
    assert opinion.discs > 0


@pytest.mark.parametrize("together", [True, False], ids=["batched", "single"])
def test_search_alone_finds_won_endgames(together):
    won = [board for board in playable(4, 5, 40) if best_margin(board) > 0]
    agent = mcts(Clueless(4), 300)
    opinions = agent.opinions(won) if together else [agent.opinions([b])[0] for b in won]
    assert len(won) > 10
    for board, opinion in zip(won, opinions, strict=True):
        assert best_margin(board.after(board.name_of(opinion.square))) < 0


@pytest.mark.parametrize("size", [4, 6])
def test_a_small_tree_is_solved_with_no_solver(size):
    boards = playable(size, 5, 30)
    for board, opinion in zip(boards, mcts(Clueless(size), 400).opinions(boards), strict=True):
        best = best_margin(board)
        assert (opinion.discs, opinion.exact) == (best, True)
        assert best_margin(board.after(board.name_of(opinion.square))) == -best


@pytest.mark.parametrize("simulations", [1, 200])
@pytest.mark.parametrize(
    ("game", "move"),
    [("c4c3c2b4a4c5b6d3f5f4g4b3d2b5", "b2"), ("f5f4f3f6f7g5h5d6c7d7c4b3d8", "g4")],
    ids=["it wins 64-0", "it avoids a wipe-out"],
)
def test_a_game_that_ends_at_once_is_never_overlooked(game, move, simulations):
    agent = load_agent(f"mcts:{simulations}", shipped_network())
    assert agent.choose(Board.from_transcript(game)) == move


def test_a_proven_win_outranks_any_guess():
    board = Board.from_transcript(WIPE_OUT[:-2])
    for lure in set(board.legal_moves()) - {WIPE_OUT[-2:]}:
        agent = mcts(Fond(board.square_of(lure), 5.0), 20)
        assert board.after(agent.choose(board)).margin() == 64


@pytest.mark.parametrize("trees", [1, 5])
def test_every_simulation_is_counted_once(trees):
    network, boards = Clueless(6), playable(6, 24, trees)
    search = tree_for_play(network, boards)
    search.grow(100)
    assert (search.nodes.visits[search.roots] == 101).all()
    require_consistent(search)
    assert len(network.batches) < 30


def test_a_kept_tree_is_not_used_after_a_take_back():
    search = tree_for_play(Clueless(6), [board := Board(6)])
    search.grow(100)
    assert search.advance(*board.after("c2").position)
    assert not search.advance(*board.position)


def test_a_large_search_is_split_to_fit_memory(monkeypatch):
    network, boards = Clueless(6), playable(6, 20, 12)
    limit_nodes(monkeypatch, "mcts", 2000)
    opinions = mcts(network, 50).opinions(boards)
    assert network.batches[0] == 4
    assert all(b.moves >> o.square & 1 for b, o in zip(boards, opinions, strict=True))


@pytest.mark.parametrize("options", [{"spec": "mcts:1"}, {"spec": "mcts", "move_time": 0.001}])
def test_the_least_search_gives_a_legal_move(tiny, options):
    agent = load_agent(checkpoint=tiny, exact_empties=0, **options)
    assert all(agent.choose(board) in board.legal_moves() for board in playable(4, 8, 10))
