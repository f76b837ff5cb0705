"""Generated files of typed games, laid out and saved as people do."""

import re
import textwrap

from support import random_game

from reversi_rl import Board

OPENINGS = "f5f6e6f4", "f5d6c3d3c4", "d3c5e6", "c4c3d3c5", "f5f6e6d6", "e6f4"
LABELS = "", "", "", "Game {}: ", "Game #{}: ", "{}) ", "{}. ", "• ", "Ann - Bob ", "Zoé: "
REMARKS = "", "", "", " (Tiger)", " 33-31", " # 1 of 3", " # not a8", " #2", ", Player 1", " *"
TITLES = "", "", "", "\n", "Round 2\n", "Group A1\n", "--------\n", "××××\n", "# f5d6 was best\n"
ENCODINGS = "utf-8", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"


def some_moves(chance):
    if chance.random() < 0.3:
        return re.findall(r"\w\d", chance.choice(OPENINGS))
    game = random_game(8, chance.randrange(12), chance.choice([0, 0, 30, 55]))
    return re.findall(r"\w\d", game.transcript())


def rounds_of(moves):
    return [f"{at // 2 + 1}. {' '.join(moves[at : at + 2])}" for at in range(0, len(moves), 2)]


def on_one_line(chance, moves, number):
    text = chance.choice(["", "", " ", ",", "-"]).join(moves)
    text = chance.choice([text, text, text.upper(), " ".join(rounds_of(moves))])
    return chance.choice(LABELS).format(number) + text + chance.choice(REMARKS) + "\n"


def wrapped(chance, moves, number):
    each = chance.choice([1, 2, 2, 3, 4, 10])
    lines = [" ".join(moves[at : at + each]) for at in range(0, len(moves), each)]
    return chance.choice(["", f"Game {number}\n"]) + "\n".join(lines) + "\n\n"


def numbered(chance, moves, number):
    by_move = [f"{at}. {move}" for at, move in enumerate(moves, 1)]
    filled = textwrap.wrap(" ".join(rounds_of(moves)), 40)
    return "\n".join(chance.choice([rounds_of(moves), by_move, filled])) + "\n\n"


def from_a_position(chance, moves, number):
    cells, side = Board.from_transcript("".join(moves[:2])).to_string().split()
    rows = "\n".join(
        chance.choice(["", " "]).join(row)
        for row in textwrap.wrap(cells, 8, break_on_hyphens=False)
    )
    start = chance.choice([f"{cells} {side} ", f"{rows}\n{side}\n", f"{rows} {side}\n"])
    return start + "".join(moves[2:6]) + "\n\n"


def generated_file(chance):
    """Its bytes. Most files keep to one layout."""
    layouts = on_one_line, on_one_line, wrapped, numbered, from_a_position
    usual, text = chance.choice(layouts), ""
    for number in range(1, chance.randint(2, 5)):
        layout = usual if chance.random() < 0.85 else chance.choice(layouts)
        text += chance.choice(TITLES) + layout(chance, some_moves(chance), number)
    return text.replace("\n", chance.choice(["\n", "\r\n"])).encode(chance.choice(ENCODINGS))
