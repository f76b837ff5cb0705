"""Generated files of games, laid out as people and programs do, and slips in them."""

import functools
import re
import textwrap

from support import random_game

import reversi_rl as rl

OPENINGS = "f5d6c3d3c4f4", "f5f6e6f4e3", "c4c3d3c5b4", "e6f4c3c4d3d6"
LABELS = (
    *("", "", "", "Game {}: ", "Game #{}: ", "{}) ", "{}. ", "• ", "第{}局: "),
    *("Ann - Bob ", "Zoé: ", "Table B2: ", "2024-05-11,"),
)
REMARKS = (
    *("", "", "", " (Tiger)", "  Heron", " 33-31", " *", " White resigned", ", Player 1"),
    *(" # 1 of 3", " # not a8", " #2", " (55 %)"),
)
TITLES = (
    *("", "", "", "\n", "Round 2\n", "Group A1\n", "11 May 2024\n", "--------\n", "××××\n"),
    *("# f5d6 was best\n", "% b2 +4\n", "%f5d6\n", "**************** Winners\n"),
    *("Round 1 .................... Bob\n", "Bo ................. 3 points\n"),
)
SLIPS = (
    *("\n", "\n", "\n\n", " ", ",", ";", ":", "(", ")", '"', "=", "*", "#1 ", "7. ", " 1-0 "),
    *(" oops ", " (Tiger) ", "B", "W", " pass ", "\nRound 2\n", " # good\n", "\n# good\n"),
    *(" a1 ", " f5 ", " d3 ", "h8", " c4 e3 ", "\nd6\n", "\nf5f6\n"),
    *(" % ", "%", " (55 %) ", " 0:03\n", "\nBlack "),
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


def fields_of(game):
    """B[f5], W[d6] and so on. Squares go by name, as in GGF and in Edax's SGF."""
    board = rl.Board.from_transcript(game)
    return [f"{color[0].upper()}[{board.name_of(at)}]" for color, at in board.colored_plies()]


def ggf(chance, games):
    root = f"GM[Othello]TY[8]BO[8 {rl.Board().to_string().replace('X', '*')}]"
    return titled(chance, (f"(;{root}{''.join(fields_of(game))};)\n" for game in games))


def sgf(chance, games):
    root = "FF[4]GM[2]C[not a8]"
    return titled(chance, (f"(;{root};{';'.join(fields_of(game))})\n" for game in games))


TYPED_LAYOUTS = a_game_a_line, wrapped, numbered, after_a_board
LAYOUTS = *TYPED_LAYOUTS, csv, pgn, ggf, sgf


def paragraphs(chance, games):
    """Each game on several lines, perhaps below a comment."""
    heading = chance.choice(["", "# The next game\n"])
    words_of = chance.choice([moves_of, rounds_of])
    texts = (textwrap.fill(" ".join(words_of(game)), chance.randint(8, 14)) for game in games)
    return [f"{heading}{text}\n" for text in texts]


def cut_in_two(chance):
    """A game, and its text on two lines. The second line could often open a game of its own."""
    moves = moves_of(played(chance.randrange(40), 40))
    could_open = [at for at, move in enumerate(moves[:-2]) if move in rl.Board().legal_moves()]
    cut = chance.choice(could_open)
    first, second = moves[:cut], moves[cut : cut + chance.randint(1, 2)]

    start = rl.Board.from_transcript("".join(first)).to_string()
    one, two = " ".join(first), " ".join(second)
    forms = [(first + second, f"{one}\n{two}\n"), (second, f"{start}\n{two}\n")]
    if first:  # with a clock's time after each line
        forms.append((first + second, f"{one} 0:03\n{two} 0:10\n"))
        forms.append((first + second, f"1. {one} 0:03\n{cut + 1}. {two} 0:10\n"))
    game, text = chance.choice(forms)
    return "".join(game), text


def with_last_move_apart(chance):
    """A game, and a text in which its last move stands apart. That move often follows a pass."""
    boards = list(random_game(8, chance.randrange(40)).history())
    after_a_pass = [boards[at + 2] for at, board in enumerate(boards) if board.must_pass()]
    game = chance.choice([*after_a_pass, chance.choice(boards[2:])]).transcript()
    form = chance.choice(["{}\nthen {}\n", "{}\nA pass, and {}\n", "moves,note\n{},{}\n"])
    return game, form.format(game[:-2], game[-2:])


# In each of these encodings, the second byte of the letter is that of a backslash.
ENDS_IN_A_BACKSLASH = {"Shift_JIS": "表", "Big5": "功", "GBK": "乗"}


def encoded_sgf(chance, game, is_declared):
    encoding, letter = chance.choice(list(ENDS_IN_A_BACKSLASH.items()))
    comments = "", "", f"C[{letter}]", f"C[{letter}!]", f"C[{letter}\\] x]"
    nodes = "".join(f";{field}{chance.choice(comments)}" for field in fields_of(game))
    declaration = f"CA[{encoding}]" if is_declared else ""
    return f"(;GM[2]{declaration}{nodes})".encode(encoding)


def ended_early(chance, game, winner):
    """The game as some program records that `winner` won it, whoever is to move."""
    loser = "white" if winner == "black" else "black"
    lead = chance.choice([2, 24, 64]) * (1 if winner == "black" else -1)
    score = f"{32 + lead // 2}-{32 - lead // 2}"
    reason = chance.choice(["resignation", "time", "forfeit"])
    tag = chance.choice([reason[0].upper(), reason.title()])

    fields = fields_of(game)
    if chance.random() < 0.5:  # some programs close such a game with a pass
        fields.append("W[pass]" if fields[-1][0] == "B" else "B[pass]")
    forms = (
        f"{game} ({winner} wins by {reason})",
        f"{game} {loser} resigned",
        f'[Result "{score}"]\n[Termination "{reason}"]\n{game} {score}',
        f'[{winner.title()} "Ann"]\n[Termination "Ann won by {reason}"]\n{game}',
        f"(;GM[2]RE[{winner[0].upper()}+{tag}];{';'.join(fields)})",
        f"(;GM[Othello]RE[{lead:+.2f}:{chance.choice('rt')}]{''.join(fields)};)",
    )
    return chance.choice(forms)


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
