"""Games are written as each format asks, and read back the same."""

import re
from pathlib import Path

import pytest
from game_files import INPUTS, SUFFIXES, read, written, written_and_read
from support import BLACK_PASSES, WIPE_OUT, random_game, write_games

import reversi_rl as rl
from reversi_rl import Board, read_games


def test_written_pgn_is_standard():
    write_games(Path("out.pgn"), [Board.from_transcript(WIPE_OUT), Board()])
    tags, moves, _, no_moves, _ = Path("out.pgn").read_text().split("\n\n")
    assert re.findall(r"\[(\w+) ", tags) == [
        "Event",
        "Site",
        "Date",
        "Round",
        "White",
        "Black",
        "Result",
    ]
    assert (moves, no_moves) == ("1. e6 f4 2. e3 f6 3. g5 d6 4. e7 f5 5. c5 64-0", "*")
    assert [game.transcript() for game in read_games("out.pgn")] == [WIPE_OUT, ""]


def test_written_sgf_is_standard():
    board = Board.from_transcript(BLACK_PASSES + "e3")
    game = rl.Record.of(board, players=("A]\\", "Zoé"), event="Cup", date="2024.05.??")
    assert written(game, ".sgf") == (
        "(;FF[4]GM[2]CA[UTF-8]SZ[8]PB[A\\]\\\\]PW[Zoé]EV[Cup]DT[2024-05]AB[ed][de]AW[dd][ee]PL[B]\n"
        ";B[dc] ;W[cc] ;B[bc] ;W[bb] ;B[fe] ;W[ac] ;B[aa] ;W[ca] ;W[ec])\n"
    )
    assert "RE[B+64]" in written(Board.from_transcript(WIPE_OUT), ".sgf")


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("size", [4, 8, 11])
def test_written_games_read_back(suffix, size):
    games = [random_game(size, seed, empties) for seed, empties in enumerate([0, 0, 0, 5])]
    games.append(Board.from_string(games[-1].to_string()))
    games[-1].push(games[-1].legal_moves()[0])
    games[0] = rl.Record.of(games[0], players=('gtp:engine "x" [1] \\', "a (;B[f5] {GM[2"))
    write_games(path := Path("out" + suffix), games)
    back = read_games(path)
    assert back == games
    assert [game.transcript() for game in back] == [game.transcript() for game in games]


@pytest.mark.parametrize("suffix", SUFFIXES[1:])
def test_a_variation_stays_marked_as_one_in_each_format(cli, suffix):
    out = cli(f"play --agent greedy --start {WIPE_OUT} --move 3", f"g3\nsave tried{suffix}\n")
    moves = re.search(r"Variation: (e6f4g3\w\d)\n", out)[1]
    games = [*read_games(f"tried{suffix}"), Board.from_transcript("f5")]
    variation, other = written_and_read(games, suffix)
    assert (variation.transcript(), variation.event) == (moves, "Variation from move 3")
    assert "Variation" not in other.event
    assert written(variation, ".txt") == f"# Variation from move 3\n{moves}\n"


def test_the_imposed_moves_of_xot_survive_in_pgn():
    games = [*read_games(INPUTS / "playok-xot.pgn"), *read(WIPE_OUT)]
    assert [game.imposed for game in games] == [8, 0]
    assert [game.imposed for game in written_and_read(games, ".pgn")] == [8, 0]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    "words", ["Final: f5d6 revisited", "Black resigned", "GM[2] (;B[f5]", "1", "id,moves", "a\\"]
)
def test_no_event_or_name_changes_the_games_that_are_read_back(suffix, words):
    boards = Board.from_transcript("f5"), Board.from_transcript("c4c3")
    games = [rl.Record.of(board, players=(words, words), event=words) for board in boards]
    back = written_and_read(games, suffix)
    assert [(game.transcript(), game.winner) for game in back] == [("f5", None), ("c4c3", None)]


def test_players_event_and_date_survive_each_format_that_has_a_place_for_them():
    tags = '[Event "Cup \\"A\\" [1]"]\n[Date "2024.05.11"]\n[Black "Zoé"]\n[White "B\\\\"]\n'
    games = read(tags + "1. f5")
    for name in "a.sgf", "b.pgn", "c.ggf":
        write_games(Path(name), games)
        games = read_games(name)
        assert games[0].players == ("Zoé", "B\\")
        assert games[0].event == ('Cup "A" (1)' if name == "c.ggf" else 'Cup "A" [1]')
        assert games[0].date == ("2024-05-11" if name == "a.sgf" else "2024.05.11")
    assert '[Date "????.??.??"]' in written(read("f5")[0], ".pgn")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_games_that_could_pass_for_one_read_back_as_several(suffix):
    for moves in ["f5f6", "e6f4"], ["", "f5"]:
        games = [Board.from_transcript(game) for game in moves]
        assert [game.transcript() for game in written_and_read(games, suffix)] == moves
