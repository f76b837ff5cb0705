"""How the levels choose their moves."""

import pytest
from support import Clueless, playable, shipped_network

import reversi_rl as rl
from reversi_rl import Board, load_agent


@pytest.mark.slow
@pytest.mark.parametrize("level", [1, 6, 8])
def test_a_levels_games_vary_and_a_seed_repeats_them(level):
    def game(seed):
        agent, board = load_agent(f"level:{level}", shipped_network(6), seed=seed), Board(6)
        while len(board.plies) < 12:
            board.push(agent.choose(board))
        return board.transcript()

    assert game(0) == game(0)
    assert len({game(seed) for seed in range(4)}) > 2


def test_a_low_level_prefers_good_moves_without_always_playing_them():
    board = playable(8, 40, 1)[0]
    judge, level = (
        load_agent("bestfirst:1", shipped_network(8)),
        load_agent("level:3", shipped_network(8), seed=0),
    )

    def opponents_lead(move):
        return judge.opinions([board.after(move)])[0].discs

    order = [board.square_of(move) for move in sorted(board.legal_moves(), key=opponents_lead)]
    squares = [opinion.square for opinion in level.opinions([board] * 300)]
    assert 3 * squares.count(order[-1]) < squares.count(order[0]) < 250


def test_a_level_that_sees_the_end_gives_the_margin_of_the_move_it_chose():
    boards = playable(8, 3, 12)
    level = load_agent("level:7", Clueless(8).trained(), seed=0)
    for board, opinion in zip(boards, level.opinions(boards), strict=True):
        assert opinion.discs == -rl.Search(board.after(board.name_of(opinion.square))).run().score
