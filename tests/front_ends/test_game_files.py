"""Games are read from and written to files in each format."""

import csv
import json
import re
import struct
from pathlib import Path

import pytest
from support import BLACK_PASSES, ROOT, WIPE_OUT, outside_data, random_game, write_games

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
SUFFIXES = ".txt", ".pgn", ".ggf", ".sgf"
INPUTS = ROOT / "tests/inputs"
ANSWERS = json.loads((INPUTS / "answers.json").read_text())
REFUSED = {
    "edax-fen.pgn": "FEN as in chess",
    "quest.json": "JSON",
    "dashed-squares.txt": "line 2: 'c-4 ",
    "board-then-label.txt": "line 1.*moves: f5.* is not a move",
    "stray-line.txt": "line 5.*d6 flips nothing",
    "hash-numbers.txt": "line 1.*'#2 d6",
    "colour-letters.txt": "line 2: 'f5' may be a move",
    "moves-over-cells.csv": "line 2.*'e6f4' is outside the column",
    "title-like-a-header.txt": "line 2.*'c3 d3' is outside the column",
    "shift-jis-moves.txt": "line 2.*UTF-8",
    "unclosed-comment.pgn": "line 5.*not closed",
    "look-alike-letter.pgn": "line 4.*'\u04414'",
    "charset.sgf": "save it as UTF-8",
    "across-a-result.txt": "line 6, game 2, move 1: c3",
}
SAVED_AS = {
    "clean": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a bom": lambda text: text.encode("utf-16-le"),
    "utf-32": lambda text: text.encode("utf-32"),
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


def written(game, suffix):
    write_games(path := Path("written" + suffix), [game])
    return path.read_text(encoding="utf-8")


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
    if name in REFUSED:
        assert ANSWERS[name]["must"] in ("read or refuse", "refuse")
        with pytest.raises(ReversiError, match=REFUSED[name]):
            read_games(INPUTS / name)
    else:
        expected = [(game["transcript"], tuple(game["count"])) for game in ANSWERS[name]["games"]]
        assert [(game.transcript(), game.count()) for game in read_games(INPUTS / name)] == expected


FROM_THE_MANUAL = [
    "f5d6c3",
    "F5 D6 C3",
    "f5,d6,c3",
    "1. f5 d6 2. c3",
    "ｆ５ｄ６ｃ３",
    "F5d6C3",
    f"{Board().to_string()} f5d6c3",
    f"{Board().to_string().translate(str.maketrans('XO-', 'BW.'))} f5d6c3",
    f"{START} f5d6c3",
    *(
        f"id{between}{column}{between}opening\n1{between}f5d6c3{between}Tiger"
        for column in ("moves", "game_moves", "transcript")
        for between in ",;\t"
    ),
    "7,Ann,f5d6c3,Tiger",
    "id,moves\n# 1,f5f6\n2,f5d6c3",
    '[Event "?"]\n1. f5 {or c4} d6 (1... f6 2. e6) 2. c3 ; d3 is next\n*',
    f"(;GM[Othello]BO[8 {START}]B[f5]W[d6]B[c3];)",
    "(;GM[2];B[fe];W[df](;B[cc])(;B[ce]))",
    "(;GM[othello_8x8];B[37];W[43];B[18])",
    "Game #1: f5d6c3 (Tiger)",
    "Group A1\nf5d6c3",
    "# f5d6 was better\nf5d6c3",
    "% f5d6 was better\nf5d6c3",
    "f5d6c3 # d3 is next",
    "f5d6c3 #d3 is next",
    "#\nf5d6c3",
    "#1. f5 d6 c3",
    "C# club: f5d6c3",
]


@pytest.mark.parametrize("text", FROM_THE_MANUAL)
def test_the_forms_in_the_manual(text):
    assert transcripts(text) == ["f5d6c3"]


@pytest.mark.parametrize("scores", ["; A2:-10; b1:-10;", "; -10;", "; -10"])
def test_the_scores_of_obf_are_no_moves(scores):
    (game,) = read(text := Board(4).to_string() + scores)
    assert (game, game.transcript()) == (Board(4), "")
    Path("one.obf").write_text(text)
    ((board, best, by_square),) = rl.read_solved_positions("one.obf")
    assert (board, best, by_square) == (game, -10, {4: -10, 1: -10} if ":" in scores else {})


def test_the_size_is_the_files_own_or_else_the_one_given():
    assert read('[Size "6"]\n1. c2 b2')[0].size == 6
    assert read("c2b2", 6)[0].size == 6
    assert read("(;GM[Othello]TY[8]B[f5];)", 6)[0].size == 8


@pytest.mark.parametrize("encoding", ["shift_jis", "euc_jp", "gbk", "big5"])
def test_moves_in_another_encoding_get_the_way_out(capsys, encoding):
    with pytest.raises(ReversiError, match=r"line 2\b.* UTF-8"):
        read(f"f5\n{'ｆ５ｄ６' * 30}\nf5f6\n".encode(encoding))
    assert transcripts("第1局\nf5d6\n".encode(encoding)) == ["f5d6"]
    assert "save it as UTF-8" in capsys.readouterr().err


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
        ("1. f5 d6\n2. s3", "line 2: '2. s3'"),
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
        ("f5 d6 oops c3", "move 3: 'oops"),
        ("f-5 d-6", "line 1: 'f-5"),
        ("f5d6 (55%) c3d3", r"move 3: '\(55%"),
        ('[Event "x"]\n1. f5 ( {{{', "line 2.*not closed"),
        ("f5d6\nAnn: c4 - Bob: c3", "line 2, game 2, move 2: '.*bob"),
        ('{"moves": "f5d6"}', "JSON"),
        (f"{GGF}f5d6\n", "line 3: 'f5d6' is not part of a game"),
        ('f5d6\n[Event "x"]\n1. c4', "line 1: 'f5d6' is not part of a game"),
        ("f5d6\nid,moves\n1,c4", "line 1: 'f5d6' is not part of a game"),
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
        ("f5 d6\nc3 d3\nthen c4", "line 3: 'c4' may be a move"),
        ("f5 d6\nc3 d3\nf5 f6\n", "line 3, game 1, move 5: f5 is taken"),
        ('[Event "x"]\n1. f5 (1. c4\nd6', "line 2: .*never closed"),
        ("f5d6 1-0\nc3d3", "line 2, game 2, move 1: c3"),
        ("f5d6c3 Ann#2: f5f6e6", "'ann#2:"),
        ("f5d6\nGame two: c3d3", "line 2, game 2, move 1: c3"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0", "neither text nor WTHOR"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_cannot_be_read_is_named(data, message):
    with pytest.raises(ReversiError, match=message):
        read(data)


@pytest.mark.parametrize("suffix", SUFFIXES)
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


def written_and_read(games, suffix):
    """Twice, since what is read must be written again."""
    for name in "first", "second":
        write_games(path := Path(name + suffix), games)
        games = read_games(path)
    return games


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("color", ["black", "white"])
def test_a_resignation_survives_each_format(suffix, color):
    games = [Board(), Board.from_transcript(BLACK_PASSES), random_game(6, 0, 9), Board()]
    games += [Board.from_string(games[1].to_string()), Board.from_transcript("f5d6c3")]
    for game in games:
        game.resigned = color
    games.insert(3, Board.from_transcript("f5"))
    back = written_and_read(games, suffix)
    assert back == games
    assert [game.resigned for game in back] == [game.resigned for game in games]


@pytest.mark.parametrize(
    ("suffix", "black_resigned", "white_resigned"),
    [
        (".txt", "f5 (Black resigned)", "f5 (White resigned)"),
        (".pgn", '[Result "0-64"]', '[Result "64-0"]'),
        (".ggf", "RE[-64:r]", "RE[+64:r]"),
        (".sgf", "RE[W+R]", "RE[B+R]"),
    ],
)
def test_each_format_writes_a_resignation_in_its_own_way(suffix, black_resigned, white_resigned):
    game = Board.from_transcript("f5")
    for game.resigned, mark in ("black", black_resigned), ("white", white_resigned):
        assert mark in written(game, suffix)


@pytest.mark.parametrize(
    ("text", "resigned"),
    [
        ("f5d6 Black resigns", "black"),
        ("f5d6 # Black resigned in the other game", ""),
        ('[Result "0-1"]\n[Termination "Ann won by resignation"]\n1. f5 0-1', "black"),
        ('[Result "1-0"]\n1. f5 1-0', ""),
        ("(;GM[Othello]RE[-64.00:r]B[f5];)", "black"),
        ("(;GM[Othello]RE[-64.00:t]B[f5];)", ""),
        ("(;GM[2]RE[B+Resign];B[fe];W[df])", "white"),
        (f"{WIPE_OUT} White resigned", ""),
    ],
)
def test_a_resignation_as_others_write_it(text, resigned):
    assert [game.resigned for game in read(text)] == [resigned]


@pytest.mark.parametrize("suffix", SUFFIXES[1:])
def test_a_variation_stays_marked_as_one_in_each_format(cli, suffix):
    out = cli(f"play --agent greedy --start {WIPE_OUT} --move 3", f"g3\nsave tried{suffix}\n")
    moves = re.search(r"Variation: (e6f4g3\w\d)\n", out)[1]
    games = [*read_games(f"tried{suffix}"), Board.from_transcript("f5")]
    variation, other = written_and_read(games, suffix)
    assert (variation.transcript(), variation.occasion[0]) == (moves, "Variation from move 3")
    assert "Variation" not in other.occasion[0]
    assert written(variation, ".txt") == f"# Variation from move 3\n{moves}\n"


def test_the_imposed_moves_of_xot_survive_in_pgn():
    games = [*read_games(INPUTS / "playok-xot.pgn"), random_game(8, 0)]
    assert [game.imposed for game in games] == [8, 0]
    assert [game.imposed for game in written_and_read(games, ".pgn")] == [8, 0]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    "words", ["Final: f5d6 revisited", "Black resigned", "GM[2] (;B[f5]", "1", "id,moves", "a\\"]
)
def test_no_event_or_name_changes_the_games_that_are_read_back(suffix, words):
    games = [Board.from_transcript("f5"), Board.from_transcript("c4c3")]
    for game in games:
        game.players, game.occasion = (words, words), (words, "")
    back = written_and_read(games, suffix)
    assert [(game.transcript(), game.resigned) for game in back] == [("f5", ""), ("c4c3", "")]


def test_typed_text_counts_each_line_with_moves_for_the_limit(monkeypatch):
    monkeypatch.setattr(rl, "MAX_FILE_GAMES", 3)
    assert transcripts("Round one\n# f5d6 was best\n\nf5\nd6\nc3\n") == ["f5d6c3"]
    with pytest.raises(ReversiError, match="limit of 3 games"):
        read("f5\nd6\nc3\nd3\n")


def test_the_limits_are_checked_before_any_game(monkeypatch):
    with Path("huge").open("wb") as file:
        file.truncate(256 * 2**20 + 1)
    with pytest.raises(ReversiError, match="256 MB"):
        read_games("huge")
    monkeypatch.setattr(rl, "MAX_FILE_GAMES", 3)
    for data in (
        "a1\n" * 4,
        "Game one: a1\n" * 4,
        "7) a1b1c1\n" * 4,
        "ａ１\n" * 4,
        f"{Board(4).to_string()} a1\n" * 4,
        "name,moves\n" + "Ann,a1b1\n" * 4,
        '[Event "x"]\na1\n' * 4,
        "(;GM[Othello]B[a1];)" * 4,
        wthor(["a1"] * 4),
    ):
        with pytest.raises(ReversiError, match="limit of 3 games"):
            read(data)


@pytest.mark.parametrize(
    ("name", "count"), [("1977", 12), pytest.param("2021", 320, marks=pytest.mark.slow)]
)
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
        ("f5 d6\n# good\nc3 d3\n\n# next\nc4 c3\n", "f5d6c3d3 c4c3"),
        ("f5 d6\nc3 d3\n\nc4 c3\n", "f5d6c3d3 c4c3"),
        (f"{WIPE_OUT[:8]}\n{WIPE_OUT[8:]}\nf5\n", f"{WIPE_OUT} f5"),
        ("#1. f5 d6\n", "f5d6"),
        ("Game # 1 f5d6c3\nGame 2 f5f6", "f5d6c3 f5f6"),
        ("1. f5d6\n2. f5f6\n3. f5f4\n", "f5d6 f5f6 f5f4"),
        ("id,moves,transcript\n1,3,f5d6c3", "f5d6c3"),
        ("Table # A: f5d6c3\nB: f5f6\n", "f5d6c3 f5f6"),
        ("name,moves\n#one,f5\nA # B,c4\n", "f5 c4"),
        ("Round 2 # f5d6 was best\nc4\n", "c4"),
        ("name,moves\n# Ann,f5d6\n#2,c4c3\n", "c4c3"),
    ],
)
def test_where_a_game_goes_on_and_where_one_begins(text, games):
    assert transcripts(text) == games.split()


def test_a_cell_may_be_of_any_length():
    limit = csv.field_size_limit()
    assert transcripts(f"note,moves\n{'word ' * 40_000},f5d6\n") == ["f5d6"]
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_a_name_in_unicode_arrives_with_no_notice(capsys, encoding):
    assert read(PGN.encode(encoding))[0].players[0] == "Zoé"
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("text", [PGN, GGF, SGF], ids=["pgn", "ggf", "sgf"])
def test_a_name_in_another_encoding_loses_its_accents_with_a_notice(capsys, text):
    assert read(text.encode("latin-1"))[0].players[0] == "Zo\ufffd"
    (notice,) = capsys.readouterr().err.splitlines()
    assert re.match("games.dat: .*as UTF-8", notice)


def test_written_sgf_is_standard():
    game = Board.from_transcript(BLACK_PASSES + "e3")
    game.players, game.occasion = ("A]\\", "Zoé"), ("Cup", "2024.05.??")
    assert written(game, ".sgf") == (
        "(;FF[4]GM[2]CA[UTF-8]SZ[8]PB[A\\]\\\\]PW[Zoé]EV[Cup]DT[2024-05]AB[ed][de]AW[dd][ee]PL[B]\n"
        ";B[dc] ;W[cc] ;B[bc] ;W[bb] ;B[fe] ;W[ac] ;B[aa] ;W[ca] ;W[ec])\n"
    )
    assert "RE[B+64]" in written(Board.from_transcript(WIPE_OUT), ".sgf")


def test_players_event_and_date_survive_each_format_that_has_a_place_for_them():
    tags = '[Event "Cup \\"A\\" [1]"]\n[Date "2024.05.11"]\n[Black "Zoé"]\n[White "B\\\\"]\n'
    games = read(tags + "1. f5")
    for name in "a.sgf", "b.pgn", "c.ggf":
        write_games(Path(name), games)
        games = read_games(name)
        assert games[0].players == ("Zoé", "B\\")
        assert games[0].occasion[0] == ('Cup "A" (1)' if name == "c.ggf" else 'Cup "A" [1]')
        assert games[0].occasion[1] == ("2024-05-11" if name == "a.sgf" else "2024.05.11")
    assert '[Date "????.??.??"]' in written(read("f5")[0], ".pgn")
