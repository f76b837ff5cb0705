import numpy as np
import pytest
from support import BLACK_PASSES, WHITE_PASSES_4X4, WIPE_OUT, random_game, untrained

import reversi_rl as rl
from reversi_rl import Board, ReversiError, load_agent


class Clueless:
    """Knows only finished games, so that all skill is the search's."""

    def __init__(self):
        self.batches = []

    def predict(self, positions):
        assert (positions.moves != 0).all()
        self.batches.append(len(positions))
        logits = np.where(positions.legal(), 0, rl.ILLEGAL).astype(np.float32)
        return logits, np.zeros(len(positions), np.float32)

    def final_values(self, margins):
        return rl.outcome_value(margins, 16)


def playable(size, empties, count):
    return [b for seed in range(count) if (b := random_game(size, seed, empties))._moves()]


def require_consistent(forest):
    """Each node adds up its children, as a clueless leaf is worth 0, and leads to them."""
    for node in np.flatnonzero(forest.children):
        children = forest.first_child[node] + np.arange(forest.children[node])
        assert forest.visits[node] == 1 + forest.visits[children].sum()
        total = forest.sign[node] * forest.total[node]
        assert total == pytest.approx(forest.total[children].sum(), abs=1e-3)
        assert forest.square[children].tolist() == rl.squares_of(int(forest.moves[node]))


def test_values_keep_their_sign_across_passes():
    board = Board.from_transcript(WHITE_PASSES_4X4 + " pass", 4)
    (opinion,) = rl.MctsAgent(Clueless(), 4, 50)._opinions([board])
    assert board._name(opinion.square) == "c1"
    assert opinion.discs > 0


@pytest.mark.parametrize("together", [True, False], ids=["batched", "single"])
def test_search_alone_finds_won_endgames(together):
    won = [board for board in playable(4, 5, 40) if rl.Search(board).run().score > 0]
    agent = rl.MctsAgent(Clueless(), 4, 300)
    opinions = agent._opinions(won) if together else [agent._opinions([b])[0] for b in won]
    assert len(won) > 10
    for board, opinion in zip(won, opinions, strict=True):
        assert rl.Search(board.after(board._name(opinion.square))).run().score < 0


def test_the_final_values_are_nearer_the_truth_than_the_means():
    boards = playable(4, 4, 20)
    exact = rl.outcome_value(np.array([rl.Search(board).run().score for board in boards]), 16)
    forest = rl.Forest(Clueless(), rl.positions_of(boards))
    forest.grow(400, 1)
    means = forest.total[forest.roots] / forest.visits[forest.roots]
    assert np.median(abs(forest.best_moves()[1] - exact)) < np.median(abs(means - exact)) / 3


@pytest.mark.parametrize("leaves", [1, 7, 64])
def test_every_simulation_is_counted_once(leaves):
    oracle, boards = Clueless(), playable(6, 20, 5) + playable(6, 3, 5)
    forest = rl.Forest(oracle, rl.positions_of(boards))
    forest.grow(100, leaves)
    assert (forest.visits[forest.roots] == 101).all()
    require_consistent(forest)
    assert (max(oracle.batches) > len(boards)) == (leaves > 1)


def test_a_search_goes_on_from_the_subtree_of_the_move_played():
    roots = rl.positions_of(playable(4, 6, 40))
    old = rl.Forest(Clueless(), roots)
    old.grow(60, 1)
    children, _ = old._children_of(old.roots)
    played = children[old.roots, old.visits[children].argmax(1)]
    played = played[old.children[played] > 0]
    assert set(old.sign[played]) == {-1, 1}

    forest = rl.Forest(Clueless(), old._positions(played))
    forest.inherit(old)
    assert forest.visits[forest.roots].tolist() == old.visits[played].tolist()
    require_consistent(forest)
    forest.grow(30, 4)
    assert forest.visits[forest.roots].tolist() == (old.visits[played] + 30).tolist()
    require_consistent(forest)


def test_an_agent_keeps_its_tree_only_for_later_positions():
    agent, board = rl.MctsAgent(Clueless(), 6, 50), Board(6)

    def visits_at(position):
        agent.choose(position)
        return agent._last_search.visits[0]

    assert [visits_at(board), visits_at(board)] == [51, 51]
    assert visits_at(board.after("c2")) > 55
    assert visits_at(board) == 51


def test_a_large_search_is_split_to_fit_memory(monkeypatch):
    oracle, boards = Clueless(), playable(6, 20, 12)
    monkeypatch.setattr(rl, "MAX_FOREST_NODES", 2000)
    opinions = rl.MctsAgent(oracle, 6, 50)._opinions(boards)
    assert oracle.batches[0] == 4
    assert all(b._moves() >> o.square & 1 for b, o in zip(boards, opinions, strict=True))


@pytest.mark.parametrize("options", [{"spec": "mcts:1"}, {"spec": "mcts", "move_time": 0.001}])
def test_the_least_search_gives_a_legal_move(tiny, options):
    agent = load_agent(checkpoint=tiny, exact_empties=0, **options)
    assert all(agent.choose(board) in board.legal_moves() for board in playable(4, 8, 10))


def test_mcts_hands_over_to_the_solver(tiny):
    agent = load_agent("mcts:2", tiny, exact_empties=8)
    assert not any(opinion.exact for opinion in agent._opinions(playable(4, 9, 5)))
    late = playable(4, 8, 5)
    assert [o[1:] for o in agent._opinions(late)] == [rl.Search(b).run()[1:] for b in late]


def test_every_agent_passes_and_none_moves_after_the_end(tmp_path):
    network = untrained(tmp_path / "net.pt", width=8)
    for spec in ("random", "greedy", "minimax:2", "alphabeta", "policy", "mcts:5"):
        agent = load_agent(spec, network)
        assert agent.choose(Board.from_transcript(BLACK_PASSES)) == "pass"
        with pytest.raises(ReversiError, match="over"):
            agent.choose(Board.from_transcript(WIPE_OUT))
    with pytest.raises(ReversiError, match="8x8, not on 6x6"):
        agent.choose(Board(6))
