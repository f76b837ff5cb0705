"""Every square in a file is played, or stands in a comment, a tag or a title, or is in an error."""

import random
import re
from pathlib import Path

import pytest
import typed_files
from typed_files import LAYOUTS, TYPED_LAYOUTS, some_games

import reversi_rl as rl

SQUARE = "[a-h][1-8]"
LONE_SQUARE = rf"(?:(?!{SQUARE}).)*?[a-z](?!\d)(?:(?!{SQUARE}).)*{SQUARE}(?:(?!{SQUARE}).)*"
COMMENT = r"^%.*|#(?!\d).*"
TITLE = rf"b2:|^{LONE_SQUARE}(?=#|$)"

# Where a square may stand unplayed. This is the manual's rule, and uses none of the readers' code.
EXCUSES = {
    **dict.fromkeys(TYPED_LAYOUTS, f"{COMMENT}|{TITLE}"),
    typed_files.csv: rf"{COMMENT}|^[^,;\t\n]*(?=[,;\t])|^[^,;\t\n\"]*$",
    typed_files.pgn: rf'{COMMENT}|;.*|\[event.*"\]|\{{[^}}]*\}}|\([^)]*\)|^[^\d\n]*a1.*"\]',
    typed_files.ggf: f"{COMMENT}|^group.*|/[^]]*",
    typed_files.sgf: rf"{COMMENT}|^group.*|c\[[^]]*\]",
}


def transcripts(text):
    Path("file").write_bytes(text.encode())
    return [game.transcript() for game in rl.read_games("file")]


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
def test_an_ordinary_file_gives_its_games(layout):
    chance = random.Random(0)
    for _ in range(60):
        text = layout(chance, games := some_games(chance))
        assert transcripts(text) == games, text


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_file_with_slips_loses_no_square_or_is_refused_with_its_line(layout, files=300):
    chance, refused = random.Random(0), 0
    for _ in range(files):
        text = typed_files.with_slips(chance, layout(chance, some_games(chance)))
        try:
            assert holds_every_square(transcripts(text), text, EXCUSES[layout]), text
        except rl.ReversiError as error:
            if "no game found" in str(error):  # right only if a slip made it all a comment
                assert holds_every_square([], text, EXCUSES[layout]), text
            else:
                assert re.match(r"file: line \d+\b", str(error)), text
            refused += 1
    assert files / 20 < refused < files


@pytest.mark.slow
def test_layouts_that_are_mixed_lose_no_square(files=200):
    chance, refused = random.Random(0), 0
    for _ in range(files):
        layouts = chance.choices(TYPED_LAYOUTS, k=3)
        text = "".join(layout(chance, some_games(chance)[:1]) for layout in layouts)
        try:
            assert holds_every_square(transcripts(text), text, EXCUSES[layouts[0]]), text
        except rl.ReversiError:
            refused += 1
    assert refused < files / 2


@pytest.mark.slow
def test_a_mistyped_move_is_refused_with_its_line():
    chance = random.Random(0)
    for _ in range(300):
        games = some_games(chance)
        lines = [typed_files.one_line(chance, game, at) for at, game in enumerate(games, 1)]
        at = chance.randrange(len(lines))
        lines[at] = typed_files.mistyped(chance, lines[at], games[at])
        with pytest.raises(rl.ReversiError, match=rf"^file: line {at + 1}\b"):
            transcripts("".join(lines))
