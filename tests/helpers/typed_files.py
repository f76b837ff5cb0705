"""Generated files of games, laid out as people and programs do, and slips in them."""

import functools
import re
import textwrap
from pathlib import Path

from support import random_game

import reversi_rl as rl

OPENINGS = "f5d6c3d3c4", "f5f6e6f4e3", "c4c3d3c5b4", "e6f4c3c4d3"
LABELS = (
    *("", "", "", "Game {}: ", "Game #{}: ", "{}) ", "{}. ", "• ", "第{}局: "),
    *("Ann - Bob ", "Zoé: ", "Table B2: ", "2024-05-11,"),
)
REMARKS = (
    *("", "", "", " (Tiger)", "  Heron", " 33-31", " *", " White resigned", ", Player 1"),
    *(" # 1 of 3", " # not a8", " #2"),
)
TITLES = (
    *("", "", "", "\n", "Round 2\n", "Group A1\n", "11 May 2024\n", "--------\n", "××××\n"),
    *("# f5d6 was best\n", "% b2 +4\n"),
)
SLIPS = (
    *("\n", "\n", "\n\n", " ", ",", ";", ":", "(", ")", '"', "=", "*", "#1 ", "7. ", " 1-0 "),
    *(" oops ", " (Tiger) ", "B", "W", " pass ", "\nRound 2\n", " # good\n", "\n# good\n"),
    *(" a1 ", " f5 ", " d3 ", "h8", " c4 e3 ", "\nd6\n", "\nf5f6\n"),
)


@functools.cache
def played(seed, empties):
    return random_game(8, seed, empties).transcript()


def some_games(chance):
    """No game is so short that its lines could be games of their own."""
    games = [*OPENINGS, *(played(seed, empties) for seed in range(6) for empties in (0, 45, 52))]
    return chance.sample(games, chance.randint(1, 3))


def moves_of(game):
    return re.findall(r"\w\d", game)


def rounds_of(game):
    moves = moves_of(game)
    return [f"{at // 2 + 1}. {' '.join(moves[at : at + 2])}" for at in range(0, len(moves), 2)]


def titled(chance, texts):
    return "".join(chance.choice(TITLES) + text for text in texts)


def one_line(chance, game, number):
    text = chance.choice(["", "", " ", ",", ", ", "-", ";", "\t"]).join(moves_of(game))
    text = chance.choice([text, text, text.upper(), " ".join(rounds_of(game))])
    return chance.choice(LABELS).format(number) + text + chance.choice(REMARKS) + "\n"


def a_game_a_line(chance, games):
    return titled(chance, (one_line(chance, game, at) for at, game in enumerate(games, 1)))


def wrapped(chance, games):
    width = 3 * chance.choice([1, 2, 2, 3, 4, 10])
    texts = (textwrap.fill(" ".join(moves_of(game)), width) + "\n\n" for game in games)
    return titled(chance, texts)


def numbered(chance, games):
    def lines_of(game):
        by_move = [f"{at}. {move}" for at, move in enumerate(moves_of(game), 1)]
        filled = textwrap.wrap(" ".join(rounds_of(game)), 40)
        return chance.choice([rounds_of(game), by_move, filled])

    return titled(chance, ("\n".join(lines_of(game)) + "\n\n" for game in games))


def after_a_board(chance, games):
    cells, side = rl.Board().to_string().split()
    between = chance.choice(["", " "])
    rows = "\n".join(between.join(row) for row in re.findall(".{8}", cells))
    start = chance.choice([f"{cells} {side} ", f"{rows}\n{side}\n", f"{rows} {side}\n"])
    titles = [title for title in TITLES if "--" not in title]  # which would be a row of the board
    return "".join(f"{chance.choice(titles)}{start}{game}\n\n" for game in games)


def csv(chance, games):
    between = chance.choice(",;\t")
    cells = (chance.choice([game, f'"{" ".join(rounds_of(game))}"']) for game in games)
    rows = (f"{number}{between}{cell}\n" for number, cell in enumerate(cells, 1))
    return f"id{between}moves\n" + "".join(rows)


def pgn(chance, games):
    def text_of(game):
        rounds = (one + chance.choice(["", "", "", " {not a8}", " $1"]) for one in rounds_of(game))
        return chance.choice(" \n").join(rounds)

    return "".join(f'[Event "Group A1"]\n\n{text_of(game)} *\n\n' for game in games)


def ggf(chance, games):
    def text_of(game):
        return rl.games_bytes(Path("game.ggf"), [rl.Board.from_transcript(game)]).decode()

    return titled(chance, map(text_of, games))


def sgf(chance, games):
    """With squares by name, as Edax writes them."""

    def text_of(game):
        board = rl.Board.from_transcript(game)
        plies = board.colored_plies()
        return "".join(f";{color[0].upper()}[{board.name_of(at)}]" for color, at in plies)

    return titled(chance, (f"(;FF[4]GM[2]C[not a8]{text_of(game)})\n" for game in games))


TYPED_LAYOUTS = a_game_a_line, wrapped, numbered, after_a_board
LAYOUTS = *TYPED_LAYOUTS, csv, pgn, ggf, sgf


def with_slips(chance, text):
    """Something is put in, or left out, before or after a square or a line."""
    for _ in range(chance.randint(1, 3)):
        found = chance.choice(list(re.finditer(r"(?i)[a-h][1-8]|\n|\Z", text)))
        start, end = chance.choice([found.span(), [found.start()] * 2, [found.end()] * 2])
        text = text[:start] + chance.choice(["", *SLIPS]) + text[end:]
    return text


def mistyped(chance, line, game):
    """The line with one of its game's moves spoilt, in a way that leaves no other legal game."""
    move = chance.choice([move for move in (game[:2], game[-2:], game[6:8]) if move != "a8"])
    at, (letter, digit) = line.lower().rindex(move), move
    spoilt = [letter, f"{letter}{letter}", f"{letter}-{digit}", f"\u0441{digit}", f"z{digit}"]
    spoilt += [f"{letter}0", f"{move} oops {move}", f"{digit}{letter}", f"{letter} {digit}"]
    return line[:at] + chance.choice(spoilt) + line[at + 2 :]
