"""Games are read from files in each format, or refused with the cause and the way out."""

import csv
import json
import re
from pathlib import Path

import pytest
from game_files import (
    GAMES,
    GGF,
    INPUTS,
    PGN,
    SGF,
    START,
    read,
    transcripts,
    wthor,
)
from support import BLACK_PASSES, WIPE_OUT, outside_data

import reversi_rl as rl
from reversi_rl import Board, ReversiError, read_games

ANSWERS = json.loads((INPUTS / "answers.json").read_text(encoding="utf-8"))
TWO_READINGS = "legal both as more of the game above and as a new game"
REFUSED = {
    "edax-fen.pgn": "FEN as in chess",
    "quest.json": "JSON",
    "dashed-squares.txt": "line 2: 'c-4 ",
    "board-then-label.txt": "line 1.*moves: f5.* is not a move",
    "stray-line.txt": "line 5.*d6 flips nothing",
    "hash-numbers.txt": "line 1.*'#2 d6",
    "colour-letters.txt": "line 2: '1.bf5 .* is neither a title nor moves such as f5",
    "moves-over-cells.csv": "line 2.*'e6f4' is outside the column",
    "title-like-a-header.txt": "line 2.*'c3 d3' is outside the column",
    "shift-jis-moves.txt": "line 2.*UTF-8",
    "unclosed-comment.pgn": "line 5.*not closed",
    "look-alike-letter.pgn": "line 4.*'\u04414'",
    "across-a-result.txt": "line 6, game 2, move 1: c3",
    "spaced-percent.txt": r"line 1.*move 3: '\(55 %\) c3 d3' is not a move",
    "lone-square-after-pass.txt": "line 2: 'f1' may be a move.*no word before a move",
    "clock-times.txt": f"line 2 is {TWO_READINGS}; remove '0:03'.*or put an empty line",
    "board-then-moves.txt": f"line 2 is {TWO_READINGS}; join the lines, or put an empty line",
    "one-game-or-two.txt": f"line 2 is {TWO_READINGS}; join the lines, or put an empty line",
    "hash-headings.txt": "line 5.*if a new game begins here, put an empty line before it",
    "numbered-wrapped.txt": "line 3.*if a new game begins here, put an empty line before it",
    "moves-is-a-count.csv": "line 2.*outside the column 'moves'.*name its column 'transcript'",
}
# What a user does on reading that error: the text to replace, and what replaces it.
REPAIRS = {
    "spaced-percent.txt": ("(55 %)", ""),
    "lone-square-after-pass.txt": ("White passes, Black", ""),
    "clock-times.txt": ("0:03", ""),
    "board-then-moves.txt": ("X\n", "X "),
    "hash-headings.txt": ("f5 f6", "\nf5 f6"),
    "numbered-wrapped.txt": ("1. f5 f6", "\n1. f5 f6"),
    "moves-is-a-count.csv": ("game", "transcript"),
}


def require_answers(name, games):
    expected = [(game["transcript"], tuple(game["count"])) for game in ANSWERS[name]["games"]]
    assert [(game.transcript(), game.count()) for game in games] == expected
    for game in games:
        assert game.is_over() or game.winner == ANSWERS[name].get("winner")


@pytest.mark.parametrize("name", ANSWERS)
def test_files_that_programs_and_people_wrote(name):
    if name in REFUSED:
        assert ANSWERS[name]["must"] in ("read or refuse", "refuse")
        with pytest.raises(ReversiError, match=REFUSED[name]):
            read_games(INPUTS / name)
    else:
        require_answers(name, read_games(INPUTS / name))


@pytest.mark.parametrize("name", REPAIRS)
def test_the_way_out_that_an_error_names_gives_the_games(name):
    text = (INPUTS / name).read_text(encoding="utf-8")
    require_answers(name, read(text.replace(*REPAIRS[name])))


def test_each_of_two_readings_has_its_way_out():
    first, second = (INPUTS / "one-game-or-two.txt").read_text(encoding="utf-8").split()
    assert transcripts(f"{first} {second}") == [first + second]
    assert transcripts(f"{first}\n\n{second}") == [first, second]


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


@pytest.mark.parametrize("scores", ["; A2:-10; b1:-10;", "; -10;", "; -10", "; -10; % a2 b1"])
def test_the_scores_of_obf_are_no_moves(scores):
    (game,) = read(text := Board(4).to_string() + scores)
    assert (game, game.transcript()) == (Board(4), "")
    Path("one.obf").write_text(text)
    ((board, best, by_square),) = rl.read_solved_positions("one.obf")
    assert (board, best, by_square) == (game, -10, {4: -10, 1: -10} if ":" in scores else {})


@pytest.mark.parametrize("cells", ["XO" + "-" * 62, "-" * 14 + "OX", "-" * 63 + "X"])
def test_a_board_with_discs_at_one_end_alone_is_no_ruled_line(cells):
    assert [game.to_string() for game in read(f"{cells} O")] == [f"{cells} O"]


def test_the_size_is_the_files_own_or_else_the_one_given():
    assert read('[Size "6"]\n1. c2 b2')[0].size == 6
    assert read("c2b2", 6)[0].size == 6
    assert read("(;GM[Othello]TY[8]B[f5];)", 6)[0].size == 8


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
        ("c2b2b3\n" * 1000, "legal on 6x6, so try --board-size 6"),
        ('[Event "x"]\n1. f5' + "\n; note" * 1000 + "\na1", "a1 flips nothing for White$"),
        ("1. f5d6c3\n2. d3c5\n", f"line 2 is {TWO_READINGS}"),
        ("f5 d6\nc3: d3\n", "line 2: 'c3' may be a move or a label"),
        ("5ff6e6f4", "line 1.*'5ff6' may be a label or mistyped moves"),
        ("f5d6 % c3", "move 3: '% c3'"),
        ("(;GM[2];B[fe]" + ";W[df]" * 2000 + ")", "move 3: d6 is out of turn"),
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
    results = re.findall(r'Result "(\d+)-(\d+)"', path.read_text(encoding="utf-8"))
    games = read_games(path)
    assert len(games) == count
    assert all(game.is_over() for game in games)
    assert [game.margin() for game in games] == [int(b) - int(w) for b, w in results]


def test_real_ggf_ends_on_its_results():
    path = outside_data("games/server-games.ggf")
    results = list(map(float, re.findall(r"RE\[([-+.\d]+)", path.read_text(encoding="utf-8"))))
    assert [game.margin() for game in read_games(path)] == results
    assert len(results) == 8


@pytest.mark.slow
def test_real_wthor_ends_on_its_results():
    path = outside_data("games/tournament-1985.wtb")
    scored = list(zip(read_games(path), path.read_bytes()[16 + 6 :: 68], strict=True))
    assert all((game.winner == "black") == (black > 32) for game, black in scored)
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
        ("1. f5d6c3\n2. d3c3\n", "f5d6c3 d3c3"),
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
