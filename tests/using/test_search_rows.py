"""`agent.search`, which shows what a search saw of each move."""

import pytest
from shortcuts import value_of_a_win
from support import BLACK_PASSES, WHITE_PASSES_4X4, WIPE_OUT, lead_of, playable, shipped_network

import reversi_rl as rl
from reversi_rl import Board, ReversiError, load_agent

WITH_A_SEARCH = ["policy", "level:1", "level:7"]
WITH_A_SEARCH += [f"{word}:{count}" for word in rl.SEARCHES for count in (1, 20)]


def on_6x6(spec, **options):
    return load_agent(spec, shipped_network(6), seed=0, **options)


@pytest.mark.parametrize("spec", WITH_A_SEARCH)
@pytest.mark.slow
def test_each_legal_square_has_a_row_and_the_first_is_the_one_played(spec):
    searching, choosing = on_6x6(spec), on_6x6(spec)
    for board in [Board(6), *playable(6, 18, 2), *playable(6, 4, 3)]:
        before, rows = board.transcript(), searching.search(board)
        assert board.transcript() == before
        assert rows[0].move == choosing.choose(board)
        assert sorted(row.move for row in rows) == sorted(board.legal_moves())
        assert {row.move: row.prior for row in rows} == searching.trained.policy(board)
        for move, _, visits, value, line in rows:
            assert type(visits) is int
            assert (value is None and not visits) or (type(value) is float and -1 <= value <= 1)
            assert line[0] == move
            Board.from_transcript(" ".join([before, *line]), 6)


@pytest.mark.parametrize("count", [1, 2, 7, 50, 200])
@pytest.mark.slow
def test_the_visits_add_up_to_the_effort(count):
    for board in playable(6, 24, 2):
        assert sum(row.visits for row in on_6x6(f"mcts:{count}").search(board)) == count
        below_the_root = sum(row.visits for row in on_6x6(f"bestfirst:{count}").search(board))
        assert below_the_root == count - 1


def test_a_move_that_was_not_looked_at_has_no_value():
    rows = on_6x6("policy").search(Board(6).after("c2"))
    assert [(row.visits, row.value, row.line) for row in rows] == [
        (0, None, [row.move]) for row in rows
    ]
    assert [row.prior for row in rows] == sorted((row.prior for row in rows), reverse=True)


@pytest.mark.parametrize("spec", ["mcts:500", "bestfirst:500"])
def test_values_are_the_movers_and_lines_spell_out_passes(tiny, spec):
    board = Board.from_transcript(WHITE_PASSES_4X4 + " pass", 4)
    winning, losing = load_agent(spec, tiny).search(board)
    assert (winning.move, losing.move) == ("c1", "d1")
    assert winning.value == pytest.approx(value_of_a_win(10, 16), abs=0.02)
    assert losing.value is None or losing.value < 0
    assert winning.visits + losing.visits < 10
    assert winning.line[:2] == ["c1", "pass"]


@pytest.mark.parametrize("word", ["mcts", "bestfirst"])  # puct proves nothing
def test_the_line_is_what_the_search_expects_of_both_sides(word):
    for board in playable(6, 5, 4):
        mover, score = board.turn, rl.Search(board).run().score
        for move in on_6x6(f"{word}:3000").search(board)[0].line:
            board.push(move)
        assert board.is_over()
        assert lead_of(mover, board) == score


def test_a_move_of_the_solver_has_its_value_and_line_and_no_visits(tiny):
    board = Board.from_transcript(WHITE_PASSES_4X4 + " pass", 4)
    solved, other = load_agent("mcts", tiny, exact_empties=4).search(board)
    assert (solved.move, solved.visits, solved.line[:2]) == ("c1", 0, ["c1", "pass"])
    assert solved.value == pytest.approx(value_of_a_win(10, 16))
    assert (other.move, other.value) == ("d1", None)


@pytest.mark.parametrize("spec", ["policy", *rl.SEARCHES, "level:3"])
def test_a_board_with_no_square_to_play_has_no_rows_and_a_wrong_one_is_refused(spec):
    agent = load_agent(spec, shipped_network(8))
    assert agent.search(Board.from_transcript(BLACK_PASSES)) == []
    assert agent.search(Board.from_transcript(WIPE_OUT)) == []
    for wrong, message in (Board(6), "not on 6x6"), ("f5", "a Board"):
        with pytest.raises(ReversiError, match=message):
            agent.search(wrong)


@pytest.mark.parametrize("spec", ["random", "greedy", "minimax:1", "alphabeta"])
def test_other_agents_have_no_search_to_show(spec):
    with pytest.raises(ReversiError, match=f"{spec}.* has no search"):
        load_agent(spec).search(Board())


def test_a_level_plays_the_move_that_its_search_has_just_shown():
    agent, board = (
        rl.load_agent("level:1", shipped_network(8), seed=0),
        rl.Board.from_transcript("f5d6"),
    )
    firsts = set()
    for _ in range(12):
        first, *others = agent.search(board)
        assert agent.choose(board) == first.move
        assert others == sorted(others, key=lambda row: -row.value)
        firsts.add(first.move)
    assert len(firsts) > 2
