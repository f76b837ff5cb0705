"""The same two games in each format, and ways to read and write a file of games."""

import re
import struct
from pathlib import Path

from support import BLACK_PASSES, ROOT, WIPE_OUT, write_games

from reversi_rl import Board, read_games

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
SGF = (
    "(;GM[2]FF[4]PB[Zoé]C[a8 \\] (;B[aa\\])];B[dc];W[cc];B[bc];W[bb];B[fe];W[ac];B[aa];"
    "W[ca];W[ec])\n"
    "(;FF[4]GM[2];B[e6];W[f4](;B[e3];W[f6];B[g5];W[d6];B[e7];W[f5];B[c5])(;B[g3]))\n"
)
CSV = f'id,black,moves,note\nb2c3,Zoé,{GAMES[0]},"one,\ntwo"\n,,,\n7,a1,{GAMES[1]},h8\n'
SUFFIXES = ".txt", ".pgn", ".ggf", ".sgf"
INPUTS = ROOT / "tests/inputs"


def read(data, size=8):
    """The name says nothing about the format."""
    Path("games.dat").write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_games("games.dat", size)


def transcripts(data):
    return [game.transcript() for game in read(data)]


def written(game, suffix):
    write_games(path := Path("written" + suffix), [game])
    return path.read_text(encoding="utf-8")


def written_and_read(games, suffix):
    """Twice, since what is read must be written again."""
    for name in "first", "second":
        write_games(path := Path(name + suffix), games)
        games = read_games(path)
    return games


def wthor(games, black_score=32):
    data = struct.pack("<4BIHH4B", 20, 24, 1, 1, len(games), 0, 2024, 8, 0, 22, 0)
    for game in games:
        codes = [10 * int(row) + ord(col) - 96 for col, row in re.findall(r"(\w)(\d)", game)]
        data += struct.pack("<3H2B60s", 0, 0, 0, black_score, 32, bytes(codes))
    return data
