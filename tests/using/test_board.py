"""`Board`: moves, passes, results, transcripts and board strings."""

import copy
import doctest

import pytest
from support import BLACK_PASSES, DRAW_4X4, WIPE_OUT, random_game

import reversi_rl as rl
from reversi_rl import Board, ReversiError


def test_the_start():
    board = Board()
    assert (board.turn, board.legal_moves()) == ("black", ["d3", "c4", "f5", "e6"])
    assert (board.disc("d5"), board.disc("d4"), board.disc("a1")) == ("black", "white", None)
    assert board.flips("d3") == ["d4"]
    assert board.after("d3").count() == (4, 1)
    assert board.count() == (2, 2)


def test_a_forced_pass_is_a_ply():
    board = Board.from_transcript(BLACK_PASSES)
    assert (board.count(), board.legal_moves(), board.is_over()) == ((8, 4), ["pass"], False)
    board.push("pass")
    assert (board.turn, board.legal_moves()) == ("white", ["e3", "f6"])
    board.undo()
    assert board.turn == "black"


def test_empty_squares_count_for_the_winner():
    board = Board.from_transcript(WIPE_OUT)
    assert (board.is_over(), board.count(), board.margin()) == (True, (13, 0), 64)
    assert (board.legal_moves(), board.winner) == ([], "black")


def test_only_a_finished_game_has_a_winner():
    assert Board.from_transcript("f5").winner is None
    assert Board.from_string("O" * 9 + "X" * 7 + " X").winner == "white"


def test_a_draw_has_no_winner(cli):
    board = Board.from_transcript(DRAW_4X4, 4)
    assert (board.margin(), board.winner) == (0, None)
    assert "Draw, 8-8" in cli(f"play --start {DRAW_4X4} --board-size 4")


@pytest.mark.parametrize("move", ["a1", "d4", "pass", "i9", "", "f5d6", None, 37])
def test_an_illegal_move_changes_nothing(move):
    board = Board()
    with pytest.raises(ReversiError):
        board.push(move)
    assert (board, board.transcript()) == (Board(), "")


@pytest.mark.parametrize("size", [3, 17, 0, -8, 8.0, "8", None, [8]])
def test_a_wrong_size_is_refused(size):
    Board(8)  # the rules are cached, and 8.0 == 8
    with pytest.raises(ReversiError, match="4 to 16"):
        Board(size)


@pytest.mark.parametrize(
    "text",
    [
        "f5d6c3d3c4f4",
        "F5 D6 C3 D3 C4 F4",
        "f5,d6,c3,d3,c4,f4",
        "1. f5 d6 2. c3 d3 3. c4 f4",
        "1. f5 d6 3. c3 d3 5. c4 f4 *",
        "Ｆ５ｄ６ｃ３ｄ３ｃ４ｆ４",
        "\ufefff5-d6\r\nc3-d3\r\nc4-f4\r\n",
    ],
)
def test_spellings_of_one_game(text):
    board = Board.from_transcript(text)
    assert (board.transcript(), board.count(), board.turn) == ("f5d6c3d3c4f4", (5, 5), "black")


@pytest.mark.parametrize("rest", ["e3", "PAe3", " ps e3", " pass e3", " -- e3"])
def test_spellings_of_a_pass(rest):
    board = Board.from_transcript(BLACK_PASSES + rest)
    assert (board.count(), board.turn) == ((6, 7), "black")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("f5pa", "move 2: White has a move"),
        ("f5d6c3a1", "move 4: a1"),
        ("f5d6zz", "move 3: 'zz'"),
        ("f5 d6 c", "move 3: 'c'"),
        (WIPE_OUT + "a1", "after the end"),
    ],
)
def test_a_wrong_transcript_names_the_move(text, message):
    with pytest.raises(ReversiError, match=message):
        Board.from_transcript(text)


@pytest.mark.parametrize("size", [4, 7, 8, 10, 16])
def test_a_game_reads_back_and_undoes_to_the_start(size):
    board = random_game(size, size)
    assert Board.from_transcript(board.transcript(), size) == board
    assert Board.from_string(board.to_string()) == board
    twin = copy.deepcopy(board)
    while board.transcript():
        board.undo()
    assert board == Board(size) != twin
    with pytest.raises(ReversiError):
        board.undo()


@pytest.mark.parametrize(
    "text", ["-----ox--xo----- x", ".... .WB. .BW. .... b", "-----O*--*O-----*"]
)
def test_spellings_of_a_board_string(text):
    assert Board.from_string(text) == Board(4)


@pytest.mark.parametrize("text", ["", "-" * 64, "-" * 63 + " X", "-" * 64 + " ?", "-" * 289 + "X"])
def test_a_wrong_board_string_is_refused(text):
    with pytest.raises(ReversiError):
        Board.from_string(text)


def test_the_docstring_examples():
    results = doctest.testmod(rl)
    assert results.attempted
    assert not results.failed
