"""What the built-in agents have in common, and how the simple ones choose."""

import pytest
from support import BLACK_PASSES, WIPE_OUT, playable, random_game, shipped_network, untrained

import reversi_rl as rl
from reversi_rl import Board, ReversiError, load_agent


def test_greedy_flips_the_most():
    board = random_game(8, 0, 30)
    most = max(len(board.flips(move)) for move in board.legal_moves())
    assert len(board.flips(load_agent("greedy").choose(board))) == most


def test_every_agent_passes_and_none_moves_after_the_end(tmp_path):
    network = rl.load_network(untrained(tmp_path / "net.pt", width=8))
    for spec in (
        "random",
        "greedy",
        "minimax:2",
        "alphabeta",
        "policy",
        "bestfirst:5",
        "level:2",
        "puct:5",
        "mcts:5",
    ):
        agent = load_agent(spec, network)
        assert agent.choose(Board.from_transcript(BLACK_PASSES)) == "pass"
        with pytest.raises(ReversiError, match="over"):
            agent.choose(Board.from_transcript(WIPE_OUT))
    with pytest.raises(ReversiError, match="8x8, not on 6x6"):
        agent.choose(Board(6))


@pytest.mark.parametrize("spec", ["policy", "mcts:8", "bestfirst:8", "alphabeta:2"])
def test_a_limit_holds_for_one_question_and_leaves_the_agent_as_it_was(spec):
    agent, boards = load_agent(spec, shipped_network(6)), playable(6, 20, 2)
    name, usual = agent.name, agent.opinions(boards)

    assert agent.opinions(boards, rl.Limit(effort=3)) != usual
    assert (agent.name, agent.opinions(boards)) == (name, usual)


@pytest.mark.parametrize("word", rl.SEARCHES)
def test_a_limit_of_time_does_not_cut_the_next_search_short(word):
    agent, boards = load_agent(f"{word}:30", shipped_network(6)), playable(6, 20, 2)
    usual = agent.opinions(boards)

    assert agent.opinions(boards, rl.Limit(seconds=0)) != usual
    assert agent.opinions(boards) == usual
