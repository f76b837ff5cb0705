import contextlib
import csv
import json
import random
import re
import struct
import subprocess
from pathlib import Path

import pytest
from releases import RELEASES, released_module
from support import BLACK_PASSES, ROOT, WIPE_OUT, outside_data, random_game, write_games
from typed_files import generated_file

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
SGF = (
    "(;GM[2]FF[4]PB[Zoé]C[a8 \\] (;B[aa\\])];B[dc];W[cc];B[bc];W[bb];B[fe];W[ac];B[aa];"
    "W[ca];W[ec])\n"
    "(;FF[4]GM[2];B[e6];W[f4](;B[e3];W[f6];B[g5];W[d6];B[e7];W[f5];B[c5])(;B[g3]))\n"
)
CSV = f'id,black,moves,note\nb2c3,Zoé,{GAMES[0]},"one,\ntwo"\n,,,\n7,a1,{GAMES[1]},h8\n'
INPUTS = ROOT / "tests/inputs"
ANSWERS = json.loads((INPUTS / "answers.json").read_text())
REFUSED = {
    "edax-fen.pgn": "FEN as in chess",
    "quest.json": "JSON",
    "dashed-squares.txt": "line 2.*'c-4'",
    "shift-jis-moves.txt": "line 2.*UTF-8",
    "unclosed-comment.pgn": "line 5.*not closed",
    "look-alike-letter.pgn": "line 4.*'\u04414'",
}
LABELS = [
    "",
    "",
    "",
    "Game #{}: ",
    "{}) ",
    "第{}局: ",
    "• ",
    "Ann - Bob ",
    "Table B2: ",
    "2024-05-11,",
]
REMARKS = [
    "",
    "",
    "",
    " (game one)",
    " White resigned",
    " 33-31",
    ",Player 1",
    " # not a8",
    "  Heron",
]
TITLES = ["", "", "", "\n", "Round 2\n", "Group A1\n", "----------\n", "% b2 +4\n", "11 May 2024\n"]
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
@pytest.mark.parametrize(
    "text", [TYPED, PGN, GGF, SGF, CSV], ids=["typed", "pgn", "ggf", "sgf", "csv"]
)
def test_a_file_reads_the_same_however_it_was_saved(text, saved):
    assert transcripts(SAVED_AS[saved](text)) == GAMES


@pytest.mark.parametrize("name", ANSWERS)
def test_files_that_programs_and_people_wrote(name):
    expected = [(game["transcript"], tuple(game["count"])) for game in ANSWERS[name]["games"]]
    if name not in REFUSED:
        assert [(game.transcript(), game.count()) for game in read_games(INPUTS / name)] == expected
        return
    assert ANSWERS[name]["must"] == "read or refuse"
    with pytest.raises(ReversiError, match=REFUSED[name]):
        read_games(INPUTS / name)


def dressed(chance, game, number):
    """A game on one line, as someone might type it."""
    moves = re.findall(r"\w\d", game)
    if chance.random() < 0.2:
        moves = [f"{at // 2 + 1}. {move}" if at % 2 == 0 else move for at, move in enumerate(moves)]
        text = " ".join(moves)
    else:
        text = chance.choice(["", "", " ", ",", ", ", "-", ";", "\t"]).join(moves)
    label = chance.choice(LABELS).format(number)
    return label + chance.choice([text, text.upper()]) + chance.choice(REMARKS)


def damaged(chance, line, game):
    """The line with one of its game's moves spoilt, in a way that leaves no other legal game."""
    move = chance.choice([game[:2], game[-2:], game[10:12]])
    at = line.lower().rindex(move) if move != "b2" else -1
    letter, digit = move
    spoilt = [letter, f"{letter}{letter}", f"{letter}-{digit}", f"\u0441{digit}", f"z{digit}"]
    spoilt += [f"{letter}0", f"{move} oops {move}", f"{digit}{letter}", f"{letter} {digit}"]
    return line[:at] + chance.choice(spoilt) + line[at + 2 :] if at >= 0 else line


@pytest.mark.parametrize("damage", [False, True])
def test_dressed_games_read_right_and_damaged_ones_right_or_not_at_all(damage):
    chance = random.Random(0)
    real = [game["transcript"] for answer in ANSWERS.values() for game in answer["games"]]
    real = [game for game in real if len(game) > 100]
    for _ in range(300):
        games = [game[: chance.choice([14, 40, 120])] for game in chance.sample(real, 3)]
        lines = [dressed(chance, game, number) for number, game in enumerate(games, 1)]
        if damage:
            which = chance.randrange(len(lines))
            lines[which] = damaged(chance, lines[which], games[which])
        text = "".join(f"{chance.choice(TITLES)}{line}\n" for line in lines)
        try:
            assert transcripts(text) == games, text
        except ReversiError as error:
            assert damage, f"{error}\n{text}"


@pytest.mark.parametrize("encoding", ["shift_jis", "euc_jp", "gbk", "big5"])
def test_moves_in_another_encoding_get_the_way_out(encoding):
    for moves in ("ｆ５ｄ６", "ｆ５ ｄ６ ｃ３ ｄ３ ｃ４ (Tiger)"):
        with pytest.raises(ReversiError, match=r"line 2 .* UTF-8"):
            read(f"f5\n{moves}\nf5f6\n".encode(encoding))
    assert transcripts("第1局\nf5d6\n".encode(encoding)) == ["f5d6"]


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


def test_wthor():
    assert transcripts(wthor(GAMES)[:-51] + bytes([92] * 51)) == GAMES  # as Edax pads them
    assert transcripts(wthor(GAMES)) == GAMES


@pytest.mark.parametrize(
    "text",
    [
        "1. f5 d6\n2. c3 d3\n3. c4 f4\n",
        "Game 2: 1. f5 d6\n2. c3 d3\n3. c4 f4\n",
        "f5 d6 c3\nd3 c4 f4\n",
        "Game one: f5d6c3d3c4f4  # the tiger\n",
        '"f5d6c3d3c4f4"\n',
        "Bob Brown vs Alice\nBobby - Ann\n**** Final ****\nf5d6c3d3c4f4\n",
        "Game #A: f5 d6 c3\nd3 c4 f4 Tiger\n",
        "f5\nd6\nc3\nd3\nc4\nf4\n",
        "Opening;Moves\nTiger;f5 d6 c3 d3 c4 f4\n",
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
        "(;GM[2]AB[de][ee:fe]AW[dd]AW[de][df]AB[ed]PL[B];B[cc])",
        f"Problem 1: {start.to_string()} c3 Black wins",
        "\n".join(re.findall(".{8}", start.to_string())) + "\nX\nc3",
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
        ("c2b2b3", "legal on 6x6, so try --board-size 6"),
        ("f5 d6 oops c3", "move 3: 'oops'"),
        ("Diagonal f5\nf5d6", "'f5' may be a move"),
        ("f5d6\n56 64 33 34 43 46 66 36 57", "line 2"),
        ("(;GM[1]FF[4];B[aa])", "not Othello"),
        (SGF[:-9], "cut short"),
        ("<?xml version='1.0'?><game>f5d6</game>", "XML"),
        (b"PK\x03\x04 f5d6", "ZIP"),
        ("", "no game found"),
        (Board().to_string()[:64], "side to move is missing"),
        (str(Board()), "diagram is not read"),
        ('name,moves\n"Ann,f5d6\nBob,f5f6\n', "quote in the CSV is not closed"),
        ("f5 d6\nc3 d3\nthen b3", "line 3, game 1, move 5: 'then'"),
        ("f5d6 1-0\nc3d3", "line 2, game 2, move 1: c3"),
        ("f5d6c3 Ann#2: f5f6e6", "'ann#2:'"),
        ("f5d6\nGame two: c3d3", "line 2, game 2, move 1: c3"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0", "neither text nor WTHOR"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_cannot_be_read_is_named(data, message):
    with pytest.raises(ReversiError, match=message):
        read(data)


@pytest.mark.parametrize("suffix", [".txt", ".pgn", ".ggf", ".sgf"])
@pytest.mark.parametrize("size", [4, 8, 11])
def test_written_games_read_back(suffix, size):
    games = [random_game(size, seed, empties) for seed, empties in enumerate([0, 0, 0, 5])]
    games.append(Board.from_string(games[-1].to_string()))
    games[-1].push(games[-1].legal_moves()[0])
    games[0].players = 'gtp:engine "x" [1] \\', "a (;B[f5] {GM[2"
    write_games(path := Path("out" + suffix), games)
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
        "Game one: a1\n" * 4,
        "7) a1b1c1\n" * 4,
        "name,moves\n" + "Ann,a1b1\n" * 4,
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


@pytest.mark.slow
def test_real_wthor_ends_on_its_results():
    path = outside_data("games/tournament-1985.wtb")
    scored = zip(read_games(path), path.read_bytes()[16 + 6 :: 68], strict=True)
    finished = [(game.margin(), 2 * black - 64) for game, black in scored if game.is_over()]
    assert len(finished) == 954 - 8
    assert all(ours == recorded for ours, recorded in finished)


@pytest.mark.parametrize("word", ["pass", "pa", "ps", "--"])
def test_a_line_with_only_a_pass_is_no_title(word):
    assert read(f"{BLACK_PASSES}\n{word}\n")[0].turn == "white"


@pytest.mark.parametrize(
    ("text", "games"),
    [
        ("f5d6\nc4c3\n", "f5d6 c4c3"),
        ("f5 f6\ne6 f4\ne3 c5\n", "f5f6e6f4e3c5"),
        ("1. f5 f6\n2. e6 f4\n", "f5f6e6f4"),
        ("1. f5d6c3\n2. d3c5\n", "f5d6c3 d3c5"),
        ("f5 d6\nc3 d3\nf5 f6\n", "f5d6c3d3 f5f6"),
        ("f5 d6\nc3 d3\n\nc4 c3\n", "f5d6c3d3 c4c3"),
        (f"{WIPE_OUT[:8]}\n{WIPE_OUT[8:]}\nf5\n", f"{WIPE_OUT} f5"),
        ("#1. f5 d6\n", "f5d6"),
        ("1. f5 d6\n2. c3 d3\n\n3. c4 e3 f4 c5\n", "f5d6c3d3 c4e3f4c5"),
        ("Table # A: f5d6c3\nB: f5f6\n", "f5d6c3 f5f6"),
        ("name,moves\n#one,f5\nA # B,c4\n", "f5 c4"),
        ("Round 2 # f5d6 was best\nc4\n", "c4"),
        ("name,moves\n# Ann,f5d6\n#2,c4c3\n", "c4c3"),
    ],
)
def test_where_a_game_goes_on_and_where_one_begins(text, games):
    assert transcripts(text) == games.split()


@pytest.mark.slow
def test_what_a_release_read_reads_the_same():
    """The second release comes first, since the first dropped games after a #."""
    try:
        releases = [released_module(commit) for commit in reversed(RELEASES)]
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs the git history")

    def readings(data):
        Path("games.txt").write_bytes(data)
        for release in releases[:1] if b"Game #" in data.replace(b"\0", b"") else releases:
            with contextlib.suppress(release.ReversiError):
                yield [game.transcript() for game in release.read_games("games.txt")]

    chance, compared = random.Random(0), 0
    for data in (generated_file(chance) for _ in range(400)):
        if released := next(readings(data), None):
            assert transcripts(data) == released, data
            compared += 1
    assert compared > 300


def test_a_path_may_be_bytes():
    Path("games.txt").write_text("f5d6")
    assert read_games(b"games.txt") == [Board.from_transcript("f5d6")]


def test_a_cell_may_be_of_any_length():
    limit = csv.field_size_limit()
    assert transcripts(f"note,moves\n{'word ' * 40_000},f5d6\n") == ["f5d6"]
    assert csv.field_size_limit() == limit


def test_names_arrive_in_the_encoding_that_the_file_has_or_states():
    assert read(PGN.encode("latin-1"))[0].players[0] == "Zoé"
    assert read_games(INPUTS / "charset.sgf")[0].players[0] == "能"


def test_written_sgf_is_standard():
    game = Board.from_transcript(BLACK_PASSES + "e3")
    game.players, game.occasion = ("A]\\", "Zoé"), ("Cup", "2024.05.??")
    assert rl.sgf_text(game) == (
        "(;FF[4]GM[2]CA[UTF-8]SZ[8]PB[A\\]\\\\]PW[Zoé]EV[Cup]DT[2024-05]AB[ed][de]AW[dd][ee]PL[B]\n"
        ";B[dc] ;W[cc] ;B[bc] ;W[bb] ;B[fe] ;W[ac] ;B[aa] ;W[ca] ;W[ec])\n"
    )
    assert "RE[B+64]" in rl.sgf_text(Board.from_transcript(WIPE_OUT))


def test_players_event_and_date_survive_each_format_that_has_a_place_for_them():
    tags = '[Event "Cup \\"A\\" [1]"]\n[Date "2024.05.11"]\n[Black "Zoé"]\n[White "B\\\\"]\n'
    games = read(tags + "1. f5")
    for name in "a.sgf", "b.pgn", "c.ggf":
        write_games(Path(name), games)
        games = read_games(name)
        assert games[0].players == ("Zoé", "B\\")
        assert games[0].occasion[0] == ("" if name == "c.ggf" else 'Cup "A" [1]')
        assert rl.date_parts(games[0]) == ["2024", "05", "11"]
    assert '[Date "????.??.??"]' in rl.pgn_text(read("f5")[0])
