"""Every square in a file is played, or stands in a comment, a tag or a title, or is in an error."""

import os
import random
import re

import pytest
import typed_files
from game_files import read, transcripts
from typed_files import LAYOUTS, TYPED_LAYOUTS, some_games

import reversi_rl as rl

# For a wider search, set REVERSI_TEST_SEEDS to a number such as 30.
SEEDS = range(int(os.environ.get("REVERSI_TEST_SEEDS", "1")))

SQUARE = "[a-h][1-8]"
LONE_SQUARE = rf"(?:(?!{SQUARE}).)*?[a-z](?!\d)(?:(?!{SQUARE}).)*{SQUARE}(?:(?!{SQUARE}).)*"
COMMENT = r"^ *%.*|#(?!\d).*"
AFTER_A_BOARD = r"(?:(?<=- x)|(?<=-\nx))[\s;]*%.*"
BROKEN_TAG = r'^[^\d\n]*a1.*"\]|^\[event "group a1'  # which reads as a title
BESIDE_A_TREE = r"(?:group|round|black)(?:(?!\(;).)*"  # a title, which a slip may give a square
CSV_TAGS = r'\Aid.*|^[^,;\t\n]*(?=[,;\t])|^[^,;\t\n"]*$'  # the headings, and the first column
CSV_COMMENT = r'(?<=[,;\t"]) *%.*'  # a cell is read as a typed line
TITLE = rf"b2:|group a1|^{LONE_SQUARE}(?=#|$)"

# Where a square may stand unplayed. This is the manual's rule, and uses none of the readers' code.
EXCUSES = {
    **dict.fromkeys(TYPED_LAYOUTS, f"{COMMENT}|{AFTER_A_BOARD}|{TITLE}"),
    typed_files.csv: rf"{COMMENT}|{CSV_COMMENT}|{CSV_TAGS}",
    typed_files.pgn: rf'{COMMENT}|;.*|\[event.*"\]|\{{[^}}]*\}}|\([^)]*\)|{BROKEN_TAG}',
    typed_files.ggf: f"{COMMENT}|{BESIDE_A_TREE}|/[^]]*",
    typed_files.sgf: rf"{COMMENT}|{BESIDE_A_TREE}|c\[[^]]*\]",
}


@pytest.fixture(params=SEEDS)
def chance(request):
    return random.Random(request.param)


def games_or_error(data):
    try:
        return transcripts(data)
    except rl.ReversiError as error:
        return str(error)


def holds_every_square(played, text, excuses):
    """Whether the squares in the text, without some that have an excuse, are those played."""
    pattern = ""
    for found in re.finditer(f"(?m)(?P<excused>{excuses})|{SQUARE}", text.lower()):
        squares = re.findall(SQUARE, found[0])
        pattern += "".join(f"(?:{one})?" if found["excused"] else one for one in squares)
    return bool(re.fullmatch(pattern, "".join(played)))


def test_the_check_notices_a_square_that_is_lost_or_made_up():
    text, excuses = "Group A1\nf5 d6 # or f6\nc3 (Tiger)\n", EXCUSES[typed_files.wrapped]
    assert holds_every_square(["f5d6c3"], text, excuses)
    for played in "f5d6", "f5c3", "f5c3d6", "f5d6c3d3":
        assert not holds_every_square([played], text, excuses)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_ordinary_file_gives_its_games(chance, layout):
    for _ in range(60):
        text = layout(chance, games := some_games(chance))
        assert transcripts(text) == games, text


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_file_with_slips_loses_no_square_or_is_refused_with_its_line(chance, layout):
    files, refused = 300, 0
    for _ in range(files):
        text = typed_files.with_slips(chance, layout(chance, some_games(chance)))
        try:
            assert holds_every_square(transcripts(text), text, EXCUSES[layout]), text
        except rl.ReversiError as error:
            if "no game found" in str(error):  # right only if a slip made it all a comment
                assert holds_every_square([], text, EXCUSES[layout]), text
            else:
                assert re.match(r"games.dat: line \d+\b", str(error)), text
            refused += 1
    assert files / 20 < refused < files


@pytest.mark.slow
def test_layouts_that_are_mixed_lose_no_square(chance):
    files, refused = 200, 0
    for _ in range(files):
        layouts = chance.choices(TYPED_LAYOUTS, k=3)
        text = "".join(layout(chance, some_games(chance)[:1]) for layout in layouts)
        try:
            assert holds_every_square(transcripts(text), text, EXCUSES[layouts[0]]), text
        except rl.ReversiError:
            refused += 1
    assert refused < files / 2


@pytest.mark.slow
def test_a_mistyped_move_is_refused_with_its_line(chance):
    for _ in range(300):
        games = some_games(chance)
        lines = [typed_files.one_line(chance, game, at) for at, game in enumerate(games, 1)]
        at = chance.randrange(len(lines))
        lines[at] = typed_files.mistyped(chance, lines[at], games[at])
        answer = games_or_error("".join(lines))
        assert re.match(rf"games.dat: line {at + 1}\b", str(answer)), lines


def test_a_game_on_two_lines_is_never_read_as_two_games(chance):
    refused = 0
    for _ in range(60):
        game, text = typed_files.cut_in_two(chance)
        if (answer := games_or_error(text)) != [game]:
            assert "line 2 is legal both as more of the game above and as a new game" in answer
            refused += 1
    assert refused > 10


def test_a_last_move_that_stands_apart_is_named(chance):
    for _ in range(30):
        game, text = typed_files.with_last_move_apart(chance)
        with pytest.raises(rl.ReversiError, match=f"line 2.*'{game[-2:]}'"):
            read(text)


def test_games_that_nothing_parts_are_read_once_the_advice_is_followed(chance):
    refused = 0
    for _ in range(30):
        games = [typed_files.played(seed, 45) for seed in chance.sample(range(6), 2)]
        texts = typed_files.paragraphs(chance, games)
        assert transcripts("\n".join(texts)) == games, texts
        if (answer := games_or_error("".join(texts))) != games:
            assert "put an empty line" in answer, texts
            refused += 1
    assert refused > 10


def test_a_csv_that_counts_its_moves_is_read_once_the_advice_is_followed(chance):
    for name in "game", "record", "kifu":
        games = some_games(chance)
        rows = "".join(f"Ann,{len(game) // 2},{game}\n" for game in games)
        with pytest.raises(rl.ReversiError, match=r"line 2.*name its column 'transcript'"):
            read(f"black,moves,{name}\n{rows}")
        assert transcripts(f"black,moves,transcript\n{rows}") == games


@pytest.mark.parametrize("is_declared", [True, False])
def test_no_letter_in_an_sgf_hides_a_move(chance, is_declared):
    for _ in range(30):
        game = chance.choice(typed_files.OPENINGS)
        data = typed_files.encoded_sgf(chance, game, is_declared)
        if (answer := games_or_error(data)) != [game]:
            assert not is_declared, data
            assert "save it as UTF-8" in answer, data


def test_a_game_that_ended_early_has_the_winner_that_its_file_names(chance):
    for _ in range(100):
        game = chance.choice(typed_files.OPENINGS)[: chance.choice([8, 10])]
        winner = chance.choice(["black", "white"])
        (found,) = read(text := typed_files.ended_early(chance, game, winner))
        assert (found.transcript(), found.winner) == (game, winner), text
