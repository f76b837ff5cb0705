"""A game that was played in the terminal or the window is never lost, and reads back as it was."""

import random
import re
import sys
from pathlib import Path

import pytest
from printed_games import games_in
from screen import PLAY_BLACK, PLAY_WHITE, RESIGN, WAY_BACK, Disk, Window
from support import (
    WHITE_PASSES_4X4,
    WIPE_OUT,
    before_calls,
    files_here,
    random_game,
    words,
    write_games,
)

import reversi_rl as rl
from reversi_rl import Board, read_games

PLAY = "play --agent alphabeta:1 --human-first"
SMALL = "--agent greedy --board-size 4"
FINISHED_4X4 = f"{WHITE_PASSES_4X4}d1c1a3"
CUP = f'[Event "Cup"]\n[Date "1999"]\n[Black "Ann"]\n[White "Bob"]\n{WIPE_OUT}\n'


class Keyboard:
    """Standard input as a terminal, at which `play` stays after the end of a game."""

    def __init__(self, lines):
        self.lines = iter(lines)

    def isatty(self):
        return True

    def readline(self):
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
    assert out.endswith(f"Transcript: {Path('g.txt').read_text(encoding='utf-8')}")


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
    assert all(mark in Path(name).read_text(encoding="utf-8") for mark in marks)
    assert "Black resigns. White wins" in cli(f"analyze {name} --agent alphabeta:1")
    assert "Game over" in cli(f"play --agent random --start {name}")


@pytest.mark.parametrize("suffix", ["pgn", "sgf", "ggf"])
@pytest.mark.parametrize(
    ("move", "typed", "players"), [(3, "g3", ("Human", "greedy")), (2, "d6", ("greedy", "Human"))]
)
def test_a_variation_is_saved_as_one_and_under_who_played_it(cli, suffix, move, typed, players):
    Path("cup.pgn").write_text(CUP, encoding="utf-8")
    cli(f"play --agent greedy --start cup.pgn --move {move}", f"{typed}\nsave tried.{suffix}\n")
    (tried,) = read_games(f"tried.{suffix}")
    assert (tried.players, tried.event) == (players, f"Variation from move {move}")
    assert "1999" not in tried.date


def test_a_move_of_a_game_is_tried_again_and_the_game_is_still_there(cli):
    Path("cup.pgn").write_text(CUP, encoding="utf-8")
    typed = "g3\nsave cup.pgn\nsave tried.txt\nback\nsave same.sgf\ng3\n"
    out = cli("play --agent alphabeta:1 --start cup.pgn --move 3", typed)
    assert "You are Black" in out
    assert "Variation. Your move" in out
    assert "cup.pgn exists already" in out
    assert Path("cup.pgn").read_text(encoding="utf-8") == CUP
    assert re.search(rf"Variation: e6f4g3\w\d\nTranscript: {WIPE_OUT}\n$", out)

    assert (
        Path("tried.txt").read_text(encoding="utf-8").startswith("# Variation from move 3\ne6f4g3")
    )
    (same,) = read_games("same.sgf")
    assert same.transcript() == WIPE_OUT
    assert (same.players, same.event, same.date) == (("Ann", "Bob"), "Cup", "1999")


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


@pytest.fixture
def window(cli, monkeypatch):
    return Window(cli, monkeypatch)


@pytest.fixture
def disk(monkeypatch):
    return Disk(monkeypatch)


def only_file():
    """Its games."""
    (name,) = files_here()
    return read_games(name)


def first_legal_move(window):
    yield window.game.study.board.legal_moves()[0]
    yield from window.wait()


@pytest.mark.parametrize("keys", [[], ["u"], ["s"], ["r"], ["s", "r", "r"], ["home", "return"]])
def test_leaving_the_window_keeps_a_played_game_once(cli, window, keys):
    def person():
        yield from first_legal_move(window)
        yield from (*keys, "escape")

    out = window.run("--agent greedy --human-first", person())
    (kept,) = only_file()
    assert (len(kept.plies), kept.players) == (2, ("Human", "greedy"))
    assert f"Transcript: {kept.transcript()}\n" in out
    assert "Saved reversi-" in cli.err


def test_a_game_that_is_finished_after_two_steps_back_is_reviewed_and_saved(window):
    def person():
        study = window.game.study
        for _ in range(3):
            yield from first_legal_move(window)
        lines.append(study.board.transcript())
        yield from ("left", "left")
        yield study.board.legal_moves()[-1]
        yield from window.wait()
        while not study.board.is_over():
            yield from first_legal_move(window)
        lines.insert(0, study.board.transcript())
        assert "".join(move.move for move in study.review.moves().values()) == lines[0]
        yield "escape"

    lines = []
    window.run(f"{SMALL} --human-first", person())
    assert [game.transcript() for game in only_file()] == lines
    assert [game.event.strip("?") for game in only_file()] == ["", "Variation from move 5"]


@pytest.mark.parametrize("action", ["r", "escape", "close"])
def test_a_game_stays_in_the_window_until_it_is_saved(window, disk, action):
    def person():
        disk.is_full = True
        yield from ("a2", action, action)
        assert window.game.study.board.transcript().startswith("a2")
        disk.is_full = False
        yield "close"

    window.run(f"{SMALL} --human-first", person())
    assert only_file()[0].transcript().startswith("a2")


def test_q_quits_only_after_a_failed_save_and_the_moves_are_still_printed(window, disk):
    disk.is_full = True
    out = window.run(f"{SMALL} --human-first", ["a2", "q", "escape", "q"])
    assert read_back(out, "Transcript")[0][1].startswith("a2")
    assert files_here() == {}


@pytest.mark.parametrize(
    ("flags", "actions"),
    [
        ("--agent-first", []),
        ("--agent-first", ["r"]),
        ("--agent-first", [RESIGN]),
        ("--human-first", ["s"]),
        (f"--start {FINISHED_4X4}", ["left", "n", "return"]),
    ],
)
def test_a_game_with_no_move_of_the_persons_leaves_no_file(window, flags, actions):
    def person():
        yield from window.wait()
        yield from (*actions, "escape")

    window.run(f"{SMALL} {flags}", person())
    assert files_here() == {}


def test_a_save_in_the_middle_of_a_review_holds_the_whole_game(window):
    window.run(f"{SMALL} --start {FINISHED_4X4} --move 4", ["return", "s", "escape"])
    assert [game.transcript() for game in only_file()] == [FINISHED_4X4]


@pytest.mark.parametrize(
    ("number", "move", "players"), [(3, "a3", ("Human", "greedy")), (2, "d2", ("greedy", "Human"))]
)
def test_the_window_saves_a_variation_under_who_played_it(window, number, move, players):
    record = rl.Record.of(Board.from_transcript(FINISHED_4X4, 4), ("Ann", "Bob"), "Cup")
    write_games(Path("cup.pgn"), [record])
    window.run(f"--agent greedy --start cup.pgn --move {number}", [move, "escape"])
    game, tried = read_games(*Path().glob("reversi-*"))
    assert (game.players, game.event, game.transcript()) == (("Ann", "Bob"), "Cup", FINISHED_4X4)
    assert (tried.players, tried.event) == (players, f"Variation from move {number}")


def test_a_game_has_one_file_and_the_next_game_another(window):
    window.run(f"{SMALL} --human-first", ["a2", "s", "s", "home", "b1", "s", "r", "c4", "escape"])
    files = [[game.transcript()[:2] for game in read_games(name)] for name in files_here()]
    assert sorted(files) == [["b1", "a2"], ["c4"]]


def summary(game):
    return (*moves_of(game), game.winner)


def holds(later, earlier):
    if earlier.winner:
        return summary(later) == summary(earlier)
    same_start = later.origin() == earlier.origin()
    return same_start and later.transcript().startswith(earlier.transcript())


class Witness:
    """Keeps its own account of one game, and compares the study with it after every input."""

    def __init__(self, study, is_fixed=False):
        self.study, self.game = study, study.end.game
        self.is_fixed = is_fixed or self.game.has_ended()
        self.own_moves = []  # the game up to each of them
        self.lines = [self.game]  # every line that was the game, or was shown

    def saw_move(self, before, move):
        played = Board.from_string(before.origin().to_string())
        played.replay(before.transcript() + move)
        self.own_moves.append(played)
        assert holds(self.study.board, played)
        if not self.is_fixed:
            assert self.study.end is self.study.shown

    def check(self, may_go_back=False):
        """Only a move can cut an open game short, and nothing changes any other."""
        game, *variations = self.study.records()
        if self.is_fixed:
            assert (summary(game), game.players) == (summary(self.game), self.game.players)
        elif not may_go_back:
            assert holds(game, self.game)
        assert all(line.event.startswith("Variation") for line in variations)
        self.game, self.is_fixed = game, self.is_fixed or game.has_ended()
        self.lines += [game, self.study.board]

    def check_kept(self, games):
        """The game comes first, and no move of any line is missing."""
        assert moves_of(games[0]) == moves_of(self.game)
        for origin, moves in map(moves_of, self.own_moves + self.lines):
            assert any(
                start == origin and kept.startswith(moves) for start, kept in map(moves_of, games)
            )


def random_start(seed):
    """The flags for a new game, a position, an open game, one at a move, or a finished one."""
    finished = rl.Record.of(random_game(4, seed), ("Ann", "Bob"))
    write_games(Path("theirs.pgn"), [finished])
    starts = [
        "--board-size 4",
        "--start theirs.pgn --move 3",
        f"--start '{finished.turns()[2].to_string()}'",
        "--start theirs.pgn",
        f"--board-size 4 --start {finished.transcript()[:8]}",
        f"--board-size 4 --start {finished.transcript()[:8]} --move 2",
    ]
    return f"--agent random --seed {seed} {starts[seed % len(starts)]}"


class WindowVisitor:
    """Presses keys and clicks at random, while the disk is full now and then."""

    KEYS = "left", "left", "right", "home", "end", "return", *"ubgnphewsq"
    POINTS = PLAY_BLACK, PLAY_WHITE, RESIGN, WAY_BACK, (66, 40), (70, 51), "a1", "d3"
    WAYS_OUT = "r", "r", "r", "escape", "close"

    def __init__(self, window, disk, seed):
        self.window, self.disk, self.chance = window, disk, random.Random(seed)

    def actions(self, is_fixed, count):
        self.begin(is_fixed)
        for _ in range(count):
            self.disk.is_full = self.chance.random() < 0.4
            yield from self.act(self.choose())
            if not self.window.is_open:
                return
        self.disk.is_full = False
        yield from self.act("close")

    def begin(self, is_fixed=False):
        self.witness = Witness(self.window.game.study, is_fixed)
        self.earlier_files, self.asked_to_save, self.has_failed = files_here(), False, False

    def choose(self):
        squares = self.window.game.study.board.legal_moves() or ["home"]
        kinds = squares, [None], self.KEYS, self.POINTS, self.WAYS_OUT
        return self.chance.choice(*self.chance.choices(kinds, [8, 6, 8, 2, 1]))

    def act(self, action):
        game, witness = self.window.game, self.witness
        board = game.study.board
        is_move = action in board.legal_moves() and not board.has_ended() and not game.agents_turn()
        self.asked_to_save |= action == "s"
        self.has_failed |= self.disk.is_full and action in ("s", *self.WAYS_OUT)
        yield action

        if is_move:
            witness.saw_move(board, action)
        witness.check(may_go_back=is_move)
        has_left = not self.window.is_open or game.study is not witness.study
        if action in ("r", "close") and not self.disk.is_full:
            assert has_left
        if has_left and action == "q":  # the one way to give a game up
            assert self.has_failed
        elif has_left:
            self.check_files()
            self.begin()

    def check_files(self):
        files = files_here()
        assert self.earlier_files.items() <= files.items()
        new_files = files.keys() - self.earlier_files.keys()
        if self.witness.own_moves:
            (name,) = new_files
            self.witness.check_kept(games := read_games(name))
            assert games[0].winner == self.witness.game.winner
        elif not self.asked_to_save:
            assert not new_files


def seeds(quick, in_all):
    slow = [pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick, in_all)]
    return [*range(quick), *slow]


@pytest.mark.parametrize("seed", seeds(3, 24))
def test_no_keys_or_clicks_lose_a_move_or_change_a_finished_game(cli, window, disk, seed):
    flags = random_start(seed) + ["", " --human-first", " --agent-first", ""][seed // 6 % 4]
    visitor = WindowVisitor(window, disk, seed)
    window.run(flags, visitor.actions("--move" in flags, 70))

    for name in files_here():
        games = read_games(name)
        window.run(f"--agent greedy --start {name}", ["close"])
        assert summary(window.game.study.end.game) == summary(games[0])
        for number, game in enumerate(games, 1):
            out = cli(f"play --agent greedy --start {name} --game {number}")
            assert read_back(out, "Transcript") == [moves_of(game)] * bool(game.transcript())


class TerminalVisitor:
    """Types at random, while the disk is full now and then."""

    WORDS = "undo", "undo", "redo", "back", "why", "moves", "resign", "new", "", "board", "level 2"
    FILES = "a.txt", "a.pgn", "a.sgf", "a.ggf", "theirs.pgn"

    def __init__(self, disk, capsys, seed):
        self.disk, self.capsys, self.chance = disk, capsys, random.Random(seed)
        self.terminal, self.saved = None, []

    def lines(self, is_fixed, count):
        witness = Witness(self.terminal.study, is_fixed)
        for line in (*(None,) * count, "new"):
            study = self.terminal.study
            board, shown = study.board, study.line()[-1].game
            is_variation, is_agents = study.fork() is not None, study.agent_to_move()
            self.disk.is_full = self.chance.random() < 0.2
            yield (line := line or self.choose(board))

            out = self.capsys.readouterr().out
            is_move = line in board.legal_moves() and not board.has_ended() and not is_agents
            if is_move:
                witness.saw_move(board, line)
            witness.check(may_go_back=is_move or line in ("", "resign"))
            if line == "new":
                self.check_printed(out, witness)
                witness = Witness(self.terminal.study)
            elif "Saved" in out:
                assert not self.disk.is_full
                self.check_file(Path(line.split()[1]), shown, is_variation)

    def choose(self, board):
        kinds = board.legal_moves() or [""], [f"save {name}" for name in self.FILES], self.WORDS
        return self.chance.choice(*self.chance.choices(kinds, [3, 2, 2]))

    def check_printed(self, out, witness):
        games = [games_in(line)[0] for line in re.findall(r"Transcript: .*", out)]
        assert len(games) == bool(witness.game.transcript())
        variations = [games_in(line)[0] for line in re.findall(r"Variation: .*", out)]
        witness.check_kept((games or [witness.game]) + variations)

    def check_file(self, path, game, is_variation):
        (read,) = read_games(path)
        assert summary(read) == summary(game)
        assert ("Variation" in path.read_text(encoding="utf-8")) == is_variation
        if path.suffix != ".txt":
            assert [name.strip("?") for name in read.players] == list(game.players)
            assert not (is_variation and "Ann" in read.players)
        self.saved.append(read)


@pytest.mark.parametrize("seed", seeds(8, 24))
def test_no_commands_lose_a_game_or_write_one_that_reads_differently(
    cli, disk, monkeypatch, capsys, seed
):
    def opened(terminal):
        visitor.terminal = terminal

    flags = random_start(seed) if seed % 7 else f"--agent random --board-size {5 + seed // 7}"
    sides = ["", "--human-first", "--agent-first", "--opponent greedy", ""][seed % 5]
    theirs = Path("theirs.pgn")
    theirs.touch()
    before = theirs.read_bytes()

    visitor = TerminalVisitor(disk, capsys, seed)
    before_calls(monkeypatch, rl.TerminalGame, "play", opened)
    monkeypatch.setattr(sys, "stdin", Keyboard(visitor.lines("--move" in flags, 60)))
    assert rl.run_command(words(f"play {flags} {sides} --seed {seed}")) == 0

    assert visitor.saved
    assert theirs.read_bytes() == before
    in_files = [game for name in files_here().keys() - {theirs.name} for game in read_games(name)]
    assert all(any(holds(game, saved) for game in in_files) for saved in visitor.saved)
