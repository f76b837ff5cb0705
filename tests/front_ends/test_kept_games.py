"""A game that was played in the terminal is never lost, and reads back as it was."""

import random
import re
import sys
from pathlib import Path

import pytest
from printed_games import games_in
from support import WHITE_PASSES_4X4, WIPE_OUT, files_here, random_game

import reversi_rl as rl
from reversi_rl import Board, read_games

PLAY = "play --agent alphabeta:1 --human-first"
CUP = f'[Event "Cup"]\n[Date "1999"]\n[Black "Ann"]\n[White "Bob"]\n{WIPE_OUT}\n'


class Keyboard:
    """Standard input as a terminal, at which `play` stays after the end of a game."""

    def __init__(self, lines):
        self.lines = iter(lines)

    def isatty(self):
        return True

    def readline(self, limit):
        return next(self.lines, "quit") + "\n"


def moves_of(game):
    return game.origin().to_string(), game.transcript()


def read_back(out, label):
    """Each line with that label, read with no word on the board size."""
    lines = re.findall(rf"{label}: .*", out)
    return [moves_of(*games_in(line)) for line in lines]


def test_a_save_after_an_undo_still_holds_the_game(cli):
    out = cli(PLAY, "f5\nsave g.txt\nundo\nsave g.txt\n")
    assert re.fullmatch(r"f5\w\d\n", files_here().pop("g.txt").decode())
    assert list(files_here()) == ["g.txt"]
    assert out.endswith(f"Transcript: {Path('g.txt').read_text()}")


def test_a_file_is_kept_unless_its_game_only_grew(cli):
    cli("play --agent greedy --opponent greedy", "\nsave g.txt\n\nsave g.txt\n")
    assert list(files_here()) == ["g.txt"]
    cli(PLAY, "f5\nsave h.txt\nundo\nd3\nsave h.txt\n")
    assert [read_games(name)[0].transcript()[:2] for name in ("h.txt.old", "h.txt")] == ["f5", "d3"]
    assert "h.txt.old" in cli.err


def test_a_new_game_does_not_replace_the_file_of_the_last(cli):
    assert "exists already" in cli(PLAY, "f5\nsave game.txt\nnew\nsave game.txt\n")
    assert read_games("game.txt")[0].transcript().startswith("f5")


def test_a_finished_game_is_printed_whole_after_an_undo(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", Keyboard(["c5", "undo", "quit"]))
    assert rl.run_command(["play", "--agent", "greedy", "--start", WIPE_OUT[:-2]]) == 0
    assert capsys.readouterr().out.endswith(f"Transcript: {WIPE_OUT}\n")


@pytest.mark.parametrize(
    ("name", "marks"),
    [
        ("g.pgn", ['[Result "0-64"]', '[Termination "resignation"]']),
        ("g.sgf", ["RE[W+R]"]),
        ("g.ggf", ["RE[-64:r]"]),
        ("g.txt", ["Black resigned"]),
    ],
)
def test_every_format_writes_a_resignation(cli, name, marks):
    cli(PLAY, f"f5\nresign\nsave {name}\n")
    assert all(mark in Path(name).read_text() for mark in marks)
    assert "Black resigns. White wins" in cli(f"analyze {name} --agent alphabeta:1")
    assert "Game over" in cli(f"play --agent random --start {name}")


@pytest.mark.parametrize("suffix", ["pgn", "sgf", "ggf"])
@pytest.mark.parametrize(
    ("move", "typed", "players"), [(3, "g3", ("Human", "greedy")), (2, "d6", ("greedy", "Human"))]
)
def test_a_variation_is_saved_as_one_and_under_who_played_it(cli, suffix, move, typed, players):
    Path("cup.pgn").write_text(CUP)
    cli(f"play --agent greedy --start cup.pgn --move {move}", f"{typed}\nsave tried.{suffix}\n")
    (tried,) = read_games(f"tried.{suffix}")
    assert (tried.players, tried.occasion[0]) == (players, f"Variation from move {move}")
    assert "1999" not in tried.occasion[1]


def test_a_move_of_a_game_is_tried_again_and_the_game_is_still_there(cli):
    Path("cup.pgn").write_text(CUP)
    typed = "g3\nsave cup.pgn\nsave tried.txt\nback\nsave same.sgf\ng3\n"
    out = cli("play --agent alphabeta:1 --start cup.pgn --move 3", typed)
    assert "You are Black" in out
    assert "Variation. Your move" in out
    assert "cup.pgn exists already" in out
    assert Path("cup.pgn").read_text() == CUP
    assert re.search(rf"Variation: e6f4g3\w\d\nTranscript: {WIPE_OUT}\n$", out)

    assert Path("tried.txt").read_text().startswith("# Variation from move 3\ne6f4g3")
    (same,) = read_games("same.sgf")
    assert same.transcript() == WIPE_OUT
    assert (same.players, same.occasion) == (("Ann", "Bob"), ("Cup", "1999"))


@pytest.mark.parametrize("size", [4, 7, 8, 10])
def test_what_is_printed_is_solved_on_the_board_that_it_was_played_on(cli, size):
    first, *_ = Board(size).legal_moves()
    out = cli(f"play --agent greedy --human-first --board-size {size}", f"{first}\n")
    answer = re.search(r"White plays (\w+)", out)[1]
    printed = out.split("Transcript: ")[1].strip()
    assert str(Board.from_transcript(first + answer, size)) in cli(["solve", printed, "--depth", 1])


def test_a_game_from_a_position_prints_a_transcript_that_reads_back(cli):
    start = Board.from_transcript("f5d6c3")
    out = cli(["play", "--agent", "greedy", "--start", start.to_string()], "d3\n")
    ((origin, moves),) = read_back(out, "Transcript")
    assert (origin, moves[:2], len(moves)) == (start.to_string(), "d3", 4)


class Visitor:
    """Types at random, and checks after each line that nothing was lost or changed in writing."""

    WORDS = "undo", "undo", "redo", "back", "why", "moves", "resign", "new", ""
    FILES = "a.txt", "a.pgn", "a.sgf", "a.ggf", "theirs.txt"

    def __init__(self, terminal, seed, capsys):
        self.terminal, self.chance, self.capsys = terminal, random.Random(seed), capsys
        self.saved, self.left = [], []

    def lines(self, count):
        for _ in range(count):
            study, kind = (
                self.terminal.study,
                self.chance.choice(["move"] * 3 + ["save", "word"] * 2),
            )
            game, shown, is_variation = study.game[-1], study.line[-1], study.fork is not None
            may_replace = kind == "move" and study.is_live() and study.board is not game
            choices = {
                "move": study.board.legal_moves() or [""],
                "save": [f"save {name}" for name in self.FILES],
                "word": self.WORDS,
            }
            yield (line := self.chance.choice(choices[kind]))

            out = self.capsys.readouterr().out
            if line in ("back", "new") and is_variation:
                self.left.append(moves_of(shown))
            if line == "new":
                assert read_back(out, "Transcript") == [moves_of(game)]
                assert read_back(out, "Variation") == self.left
                self.left = []
            elif game.is_over() or game.resigned or is_variation or kind == "save":
                assert study.game[-1] is game
            elif not may_replace and line not in ("", "resign"):
                assert study.game[-1].transcript().startswith(game.transcript())
            if "Saved" in out:
                self.check_file(Path(line.split()[1]), shown, is_variation)

    def check_file(self, path, game, is_variation):
        (read,) = read_games(path)
        assert (moves_of(read), read.resigned) == (moves_of(game), game.resigned)
        assert ("Variation" in path.read_text()) == is_variation
        if path.suffix != ".txt":
            assert [name.strip("?") for name in read.players] == list(game.players)
            assert not (is_variation and "Ann" in read.players)
        self.saved.append(read)


def holds(later, earlier):
    if earlier.resigned:
        return (moves_of(later), later.resigned) == (moves_of(earlier), earlier.resigned)
    return later.origin() == earlier.origin() and later.transcript().startswith(
        earlier.transcript()
    )


SLOW_SEEDS = [pytest.param(seed, marks=pytest.mark.slow) for seed in range(10, 24)]


@pytest.mark.parametrize("seed", [*range(10), *SLOW_SEEDS])
def test_no_commands_lose_a_game_or_write_one_that_reads_differently(monkeypatch, capsys, seed):
    chance, finished = random.Random(seed), random_game(4, seed)
    finished.players = "Ann", "Bob"
    position = Board.from_string(Board.from_transcript(WHITE_PASSES_4X4, 4).to_string())
    starts = [(Board(4), None), (Board(5), None), (Board(), None), (position, None), (finished, 3)]
    study = rl.Study(*starts[seed % len(starts)])
    colors = chance.choice([["black"], ["white"], ["white"], ["black", "white"]])
    size = study.board.size
    agents = {color: rl.load_agent("random", board_size=size, seed=seed) for color in colors}
    terminal = rl.TerminalGame(study, agents, None)

    Path("theirs.txt").write_text("f5d6\n")
    visitor = Visitor(terminal, seed, capsys)
    monkeypatch.setattr(sys, "stdin", Keyboard(visitor.lines(60)))
    terminal.play()
    assert visitor.saved
    assert Path("theirs.txt").read_text() == "f5d6\n"
    in_files = [game for name in files_here() for game in read_games(name)]
    assert all(any(holds(game, saved) for game in in_files) for saved in visitor.saved)
