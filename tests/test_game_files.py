import re
import struct
from pathlib import Path

import pytest
from support import BLACK_PASSES, WIPE_OUT, outside_data, random_game

import reversi_rl as rl
from reversi_rl import Board, ReversiError, read_games

GAMES = [BLACK_PASSES + "e3", WIPE_OUT]
START = Board().to_string().replace("X", "*")
TYPED = "\n".join(GAMES) + "\n"
PGN = """\
[Event "Club night, room a1"]
[Black "Zoé"]
[Result "*"]

1. D3 C3 {a8 was not possible} 2. B3 B2
3. F5 A3 4. A1 C1 5. E3 *

[Event "Club night"]
[Result "64-0"]
1. e6 f4 3. e3 (3. g3 h3) f6 5. g5 d6 7. e7 f5 9. c5 64-0
"""
GGF = (
    f"1 (;GM[Othello]PB[Zoé]TY[8]BO[8 {START}]B[d3//1]W[C3/0.5]B[b3]W[b2]B[f5]W[a3]B[a1]W[c1]"
    "B[PA]W[e3];)\n"
    "(;GM[Othello]TY[8]B[e6]W[f4]B[e3]W[f6]B[g5]W[d6]B[e7]W[f5]B[c5];)\n"
)
SAVED_AS = {
    "clean": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a bom": lambda text: text.encode("utf-16-le"),
    "latin-1": lambda text: text.encode("latin-1"),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "title": lambda text: ("Games of the spring tournament, 2024\n" + text).encode(),
    "no last line end": lambda text: text.rstrip().encode(),
}


def read(data, size=8):
    """The name says nothing about the format."""
    Path("games.dat").write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_games("games.dat", size)


def transcripts(data):
    return [game.transcript() for game in read(data)]


def wthor(games):
    data = struct.pack("<4BIHH4B", 20, 24, 1, 1, len(games), 0, 2024, 8, 0, 22, 0)
    for game in games:
        codes = [10 * int(row) + ord(col) - 96 for col, row in re.findall(r"(\w)(\d)", game)]
        data += struct.pack("<3H2B60s", 0, 0, 0, 32, 32, bytes(codes))
    return data


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize("text", [TYPED, PGN, GGF], ids=["typed", "pgn", "ggf"])
def test_a_file_reads_the_same_however_it_was_saved(text, saved):
    assert transcripts(SAVED_AS[saved](text)) == GAMES


def test_wthor():
    assert transcripts(wthor(GAMES)) == GAMES


@pytest.mark.parametrize(
    "text",
    [
        "1. f5 d6\n2. c3 d3\n3. c4 f4\n",
        "f5 d6 c3\nd3 c4 f4\n",
        "Game one: f5d6c3d3c4f4  # the tiger\n",
        '"f5d6c3d3c4f4"\n',
        "Bob Brown vs Alice\nBobby - Ann\n**** Final ****\nf5d6c3d3c4f4\n",
        '# see [Event "x"]\nf5d6c3d3c4f4\n',
    ],
)
def test_one_game_as_people_lay_it_out(text):
    assert transcripts(text) == ["f5d6c3d3c4f4"]


def test_a_line_that_starts_with_a_pass_is_no_title():
    assert transcripts(f"{BLACK_PASSES}\nPAe3\n") == [GAMES[0]]


def test_a_zero_ends_a_wthor_game():
    assert transcripts(wthor(["f5d6"])[:-1] + bytes([33])) == ["f5d6"]


def test_a_start_position_is_honoured():
    start = Board.from_transcript("f5d6")
    for text in (
        f'[FEN "{start.to_string()}"]\n1. c3\n',
        f"(;GM[Othello]TY[8]BO[8 {start.to_string().replace('X', '*')}]B[c3];)",
        f"{start.to_string()} c3",
        f"{start.to_string()}; c3",
    ):
        assert read(text) == [start.after("c3")]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("f5d6\nf5d6c3a1\n", "games.dat: line 2, game 2, move 4: a1"),
        (PGN.replace("g5 d6", "g5 a1"), "line 10, game 2, move 6: a1"),
        (GGF.replace("W[f6]", "W[a1]"), "line 2, game 2, move 4: a1"),
        (GGF.replace("W[f6]", "B[f6]"), "move 4: f6 is out of turn"),
        ("f5d6c3d3c4f4\nf6f3e6a1", "line 2, game 1, move 10: a1"),
        ("1. f5 d6\n2. s3", "move 3: 's3'"),
        ("1. f5 d6\n2. pass", "move 3: Black has a move"),
        ("Game 1\nf5d6\nGame 2\nF 5 F 6", "line 4"),
        ('[Event "x"]\n1. f5 d6 *\n\n1. c4 *', "comes after the result"),
        (wthor(["f5", "f5d6c3a1"]), "game 2, move 4: a1"),
        (wthor(GAMES)[:-1], "promises 2 games"),
        (GGF[:-20], "cut short"),
        (GGF.replace("TY[8]", "TY[8a]"), "not supported"),
        (PGN.replace("}", ""), "not closed"),
        ('[SetUp "1"]\n1. f5', "start position"),
        ("", "no game found"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0", "neither text nor WTHOR"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_cannot_be_read_is_named(data, message):
    with pytest.raises(ReversiError, match=message):
        read(data)


@pytest.mark.parametrize("suffix", [".txt", ".pgn", ".ggf"])
@pytest.mark.parametrize("size", [4, 8, 11])
def test_written_games_read_back(suffix, size):
    games = [random_game(size, seed, empties) for seed, empties in enumerate([0, 0, 0, 5])]
    games.append(Board.from_string(games[-1].to_string()))
    games[-1].push(games[-1].legal_moves()[0])
    games[0]._players = 'gtp:engine "x" [1] \\', "(; {"
    rl.write_games(path := Path("out" + suffix), games)
    back = read_games(path)
    assert back == games
    assert [game.transcript() for game in back] == [game.transcript() for game in games]


def test_the_limits_are_checked_before_any_game(monkeypatch):
    with Path("huge").open("wb") as file:
        file.truncate(rl.MAX_FILE_BYTES + 1)
    with pytest.raises(ReversiError, match="256 MB"):
        read_games("huge")
    monkeypatch.setattr(rl, "MAX_FILE_GAMES", 3)
    for data in (
        "a1\n" * 4,
        '[Event "x"]\na1\n' * 4,
        "(;GM[Othello]B[a1];)" * 4,
        wthor(["a1"] * 4),
    ):
        with pytest.raises(ReversiError, match="limit of 3 games"):
            read(data)


@pytest.mark.parametrize(("name", "count"), [("1977", 12), ("2021", 320)])
def test_real_pgn_ends_on_its_results(name, count):
    path = outside_data(f"games/tournament-{name}.pgn")
    results = re.findall(r'Result "(\d+)-(\d+)"', path.read_text())
    games = read_games(path)
    assert len(games) == count
    assert all(game.is_over() for game in games)
    assert [game.margin() for game in games] == [int(b) - int(w) for b, w in results]


def test_real_ggf_ends_on_its_results():
    path = outside_data("games/server-games.ggf")
    results = list(map(float, re.findall(r"RE\[([-+.\d]+)", path.read_text())))
    assert [game.margin() for game in read_games(path)] == results
    assert len(results) == 8


def test_real_wthor_ends_on_its_results():
    path = outside_data("games/tournament-1985.wtb")
    scored = zip(read_games(path), path.read_bytes()[16 + 6 :: 68], strict=True)
    finished = [(game.margin(), 2 * black - 64) for game, black in scored if game.is_over()]
    assert len(finished) == 954 - 8
    assert all(ours == recorded for ours, recorded in finished)


@pytest.mark.parametrize("word", ["pass", "pa", "ps", "--"])
def test_a_line_with_only_a_pass_is_no_title(word):
    assert not rl.is_title(word)
