"""A game that ended by resignation, time or forfeit keeps its winner."""

import pytest
from game_files import SUFFIXES, read, written, written_and_read, wthor
from support import BLACK_PASSES, WIPE_OUT, random_game

from reversi_rl import Board

LOSSES = "resigned", "lost on time", "forfeited", "lost early"


def lost_by(board, loser, loss="resigned"):
    (game,) = read(f"{board.origin().to_string()} {board.transcript()} ({loser} {loss})")
    return game


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("loser", "winner"), [("Black", "white"), ("White", "black")])
def test_the_winner_survives_each_format(suffix, loss, loser, winner):
    must_pass = Board.from_transcript(BLACK_PASSES)
    set_up = Board.from_string(must_pass.to_string())
    boards = Board(), must_pass, random_game(6, 0, 9), set_up, Board.from_transcript("f5d6c3")
    games = [lost_by(board, loser, loss) for board in boards]
    games.insert(3, Board.from_transcript("f5"))

    back = written_and_read(games, suffix)
    assert back == games
    assert [game.winner for game in back] == [winner, winner, winner, None, winner, winner]

    has_no_mark = (suffix, loss) == (".ggf", "forfeited")
    assert f"({loser} {'lost early' if has_no_mark else loss})" in written(back[0], ".txt")


@pytest.mark.parametrize(
    ("suffix", "loss", "by_black", "by_white"),
    [
        (".txt", "resigned", "f5 (Black resigned)", "f5 (White resigned)"),
        (".pgn", "resigned", '[Result "0-64"]', '[Result "64-0"]'),
        (".ggf", "resigned", "RE[-64:r]", "RE[+64:r]"),
        (".ggf", "lost on time", "RE[-64:t]", "RE[+64:t]"),
        (".sgf", "resigned", "RE[W+R]", "RE[B+R]"),
        (".sgf", "lost on time", "RE[W+T]", "RE[B+T]"),
        (".sgf", "forfeited", "RE[W+F]", "RE[B+F]"),
    ],
)
def test_each_format_writes_an_early_end_in_its_own_way(suffix, loss, by_black, by_white):
    board = Board.from_transcript("f5")
    assert by_black in written(lost_by(board, "Black", loss), suffix)
    assert by_white in written(lost_by(board, "White", loss), suffix)


def pgn(ending, result="*", black="Ann", white="Bo"):
    tags = {"Black": black, "White": white, "Result": result, "Termination": ending}
    return "".join(f'[{tag} "{value}"]\n' for tag, value in tags.items()) + f"1. f5 {result}"


@pytest.mark.parametrize(
    ("data", "winner"),
    [
        ("f5d6 Black resigns", "white"),
        ("f5d6 Black wins on time", "black"),
        ("f5d6 # Black resigned in the other game", None),
        (f"{WIPE_OUT} Black resigned", "black"),  # a finished game has its own result
        (pgn("Cy won by resignation", "0-1"), "white"),
        (pgn("Bo won by resignation", "1-0"), "white"),  # whichever side the result puts first
        (pgn("Ann won by resignation", "0-1", white="Ann"), "white"),
        (pgn("Jo White resigned", "0-1", black="White, Jo"), "white"),
        (pgn("time forfeit", "20-44"), "white"),
        (pgn("", "1-0"), "black"),
        (pgn("resignation"), None),
        (pgn("unterminated", "4-1"), None),
        (pgn("agreement", "1/2-1/2"), None),
        ('[Result "*"]\n1. f5 d6 0:03', None),
        ('[Event "x"]\n1. f5 d6 * 0:03', None),
        ("(;GM[Othello]RE[-64.00:r]B[f5];)", "white"),
        ("(;GM[Othello]RE[-64.00:t]B[f5];)", "white"),
        ("(;GM[Othello]RE[+12.00:r]B[f5]W[PA];)", "black"),
        ("(;GM[Othello]RE[?]B[f5];)", None),
        ("(;GM[2]RE[B+Resign];B[fe];W[df])", "black"),
        ("(;GM[2]RE[B+R];B[fe];W[resign])", "black"),
        ("(;GM[2]RE[Void];B[fe])", None),
        (wthor(["f5"], black_score=20), "white"),
        (wthor(["f5"], black_score=64), "black"),
        (wthor(["f5"], black_score=32), None),
        (wthor(["f5"], black_score=225), None),  # no score that a game can have
    ],
    ids=lambda value: str(value)[-40:],
)
def test_an_early_end_as_others_write_it(data, winner):
    assert [game.winner for game in read(data)] == [winner]


def test_whoever_plays_on_has_another_game():
    (game,) = read("f5d6 (Black resigned)")
    assert game.after("c3").winner is None
    assert game.winner == game.copy().winner == "white"
    game.undo()
    assert game.winner is None
