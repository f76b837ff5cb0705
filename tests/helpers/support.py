"""Known games, and helpers that start the product."""

import contextlib
import dataclasses
import functools
import importlib.util
import itertools
import json
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
import torch

import reversi_rl as rl

HELPERS = Path(__file__).resolve().parent
ROOT = HELPERS.parent.parent
SCRIPT = [sys.executable, str(ROOT / "reversi_rl.py")]
ON_WINDOWS = sys.platform == "win32"

BLACK_PASSES = "d3c3b3b2f5a3a1c1"
WIPE_OUT = "e6f4e3f6g5d6e7f5c5"
DRAW_4X4 = "a2a3a4c1d1a1d3d4c4d2b1b4"
WHITE_PASSES_4X4 = "c4b4a2d4b1a4d2d3a1"  # then c1 is +10, with another pass, and d1 is -4

# Trains in a fraction of a second.
TINY = "--board-size 4 --width 8 --batch-size 16 --eval-games 2 --threads 1"
TINY_FLAGS = {"board_size": 4, "width": 8, "batch_size": 16, "eval_games": 2, "threads": 1}

TRAIN = f"train {TINY} --checkpoint run.pt"
EVAL_6X6 = "eval --board-size 6 --games 6 --agent"
QUICK_EVAL = "eval --agent alphabeta:1 --opponent alphabeta:2 --board-size 6"
TRAIN_FEW = "train --board-size 4 --width 8 --batch-size 4 --threads 1 --checkpoint run.pt"


def needs_posix(what):
    """A mark for a test that cannot run on Windows."""
    return pytest.mark.skipif(ON_WINDOWS, reason=f"needs POSIX: {what}")


def missing(what):
    (pytest.fail if os.environ.get("REVERSI_NO_SKIPS") else pytest.skip)(f"needs {what}")


def need_module(name):
    if importlib.util.find_spec(name) is None:
        missing(name)


def need_program(name):
    return shutil.which(name) or shutil.which(name, path="/usr/games") or missing(name)


def outside_data(name):
    folder = os.environ.get("REVERSI_TEST_DATA") or pytest.skip("needs REVERSI_TEST_DATA")
    return ROOT / folder / name


def random_game(size, seed, empties=0):
    """Random moves until the game is over or only `empties` squares are left."""
    chance, board = random.Random(seed), rl.Board(size)
    while not board.is_over() and size * size - sum(board.count()) > empties:
        board.push(chance.choice(board.legal_moves()))
    return board


def words(line):
    if not isinstance(line, str):
        return list(map(str, line))
    splitter = shlex.shlex(line, posix=True)
    splitter.whitespace_split, splitter.commenters = True, ""
    if ON_WINDOWS:  # where a backslash is part of a path
        splitter.escape = ""
    return list(splitter)


def patched(statements):
    """The command that starts the product after changing something in it."""
    load = f"import sys; sys.path.insert(0, {str(ROOT)!r}); import reversi_rl as rl"
    return [sys.executable, "-c", f"{load}; {statements}; rl.main()"]


def spawn(line, program=SCRIPT, **options):
    """The product as a real process, with buffered output as users have it."""
    environment = {**os.environ, **options.pop("env", {})}
    environment.pop("PYTHONUNBUFFERED", None)
    defaults = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    if options.get("text", True):
        defaults["encoding"] = "utf-8"
    if ON_WINDOWS:  # a console of its own, so that its Ctrl-C is not ours
        defaults["creationflags"] = subprocess.CREATE_NO_WINDOW
    return subprocess.Popen([*program, *words(line)], env=environment, **defaults | options)


# On Windows, Ctrl-C goes to all in a console. So a further process joins that console to send it.
CTRL_C_IN_A_CONSOLE = """
import ctypes, signal, sys
kernel = ctypes.windll.kernel32
kernel.FreeConsole()
assert kernel.AttachConsole(int(sys.argv[1]))
kernel.SetConsoleCtrlHandler(None, True)  # it is not meant for this process
assert kernel.GenerateConsoleCtrlEvent(signal.CTRL_C_EVENT, 0)
"""


def send_ctrl_c(process):
    if not ON_WINDOWS:
        process.send_signal(signal.SIGINT)
        return
    sender = [sys.executable, "-c", CTRL_C_IN_A_CONSOLE, str(process.pid)]
    sent = subprocess.run(sender, capture_output=True)
    assert sent.returncode == 0 or process.poll() is not None, sent.stderr


@contextlib.contextmanager
def running(line, **options):
    with spawn(line, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process, text=None):
    out, err = process.communicate(text, timeout=240)
    assert "Traceback" not in str(err), err
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def run(line, text=None, **options):
    with running(line, **options) as process:
        return finish(process, text)


@contextlib.contextmanager
def served(flags):
    """A real `serve` on a free port: its process and its URL."""
    with running(f"serve --port 0 --quiet {flags}") as server:
        found = (re.search(r"http://\S+", line) for line in server.stderr)
        yield server, next(filter(None, found))[0]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


def is_running(pid):
    try:
        if ON_WINDOWS:  # where signal 0 is Ctrl-C
            import _winapi

            handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, int(pid))
            state = _winapi.WaitForSingleObject(handle, 0)
            _winapi.CloseHandle(handle)
            return state == _winapi.WAIT_TIMEOUT
        os.kill(int(pid), 0)
        return sys.platform != "linux" or ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def metrics_of(checkpoint):
    lines = Path(checkpoint).with_suffix(".jsonl").read_text(encoding="utf-8").splitlines()
    return list(map(json.loads, lines))


def episodes_of(checkpoint):
    if not Path(checkpoint).exists():
        return 0
    return rl.load_network(checkpoint).episodes


def same_weights(first, second):
    ours, theirs = (rl.load_network(path).network.state_dict() for path in (first, second))
    return all(torch.equal(ours[name], theirs[name]) for name in ours)


@functools.cache
def shipped_network(size=8):
    """Loaded once for all tests. Do not change it."""
    return rl.load_network("shipped", size)


def untrained(path, **settings):
    path.write_bytes(rl.checkpoint_bytes(rl.untrained(settings)))
    return path


def new_run(**settings):
    return rl.restored_run(rl.untrained({"board_size": 4, "width": 8, **settings}), "cpu")


def reopened(run, device="cpu"):
    """The run as it comes back from a checkpoint."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.pt")
        path.write_bytes(rl.checkpoint_bytes(rl.stored_run(run)))
        return rl.restored_run(rl.load_checkpoint(path), device)


def play_round(run, games=None):
    """Play and learn once, and return the losses."""
    run.learn(run.play(games or run.settings.batch_size, lambda games_ended: False))
    return run.losses


def train_until(age, failure=KeyboardInterrupt, **flags):
    """A tiny run that stops at its first match after `age` games.

    A RunError stops it with no save, as a kill does.
    """

    def stop(line):
        if line["episodes"] >= age:
            raise failure

    with pytest.raises(failure):
        rl.train(**{**TINY_FLAGS, "eval_every": 20, "on_metrics": stop, **flags})


def before_calls(monkeypatch, owner, name, action, only=None):
    """Do `action` with the same arguments before each call, or `only` the one of that number."""
    function, calls = getattr(owner, name), itertools.count(1)

    def preceded(*args, **options):
        if only in (next(calls), None):
            action(*args, **options)
        return function(*args, **options)

    monkeypatch.setattr(owner, name, preceded)


def network_with(**settings):
    return rl.untrained({"width": 8, **settings}).network


def write_games(path, games):
    records = [game if isinstance(game, rl.Record) else rl.Record.of(game) for game in games]
    path.write_bytes(rl.games_bytes(path, records))


def pairs_of(positions):
    return list(zip(positions.own.tolist(), positions.opp.tolist(), strict=True))


def squares_in(bits):
    return [square for square in range(bits.bit_length()) if bits >> square & 1]


def lead_of(color, board):
    return board.margin() if color == "black" else -board.margin()


def best_margin(board):
    """With perfect play, for the side to move."""
    return rl.Search(board).run().score


def playable(size, empties, count):
    return [board for seed in range(count) if (board := random_game(size, seed, empties)).moves]


class Clueless(rl.Network):
    """Knows only finished games, so that all skill is the search's."""

    def __init__(self, size):
        super().__init__(rl.Board(size).rules)
        self.unused = torch.nn.Parameter(torch.zeros(1))
        self.batches = []

    def heads(self, positions, policies):
        self.batches.append(len(positions))
        logits = torch.where(torch.from_numpy(positions.legal()), 0.0, rl.ILLEGAL)
        return logits[:policies], torch.zeros(len(positions))

    def trained(self):
        """In the form that `load_agent` takes."""
        cheapest = {"board_size": self.rules.size, "network": "conv", "width": 8, "depth": 1}
        return dataclasses.replace(rl.untrained(cheapest), network=self)


def files_here():
    return {path.as_posix(): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def network_for(size, trunk="pattern", **settings):
    """With noise in the tables, which start at zero."""
    network = network_with(board_size=size, network=trunk, **settings)
    for table in network.buffers():
        table.normal_(0, 0.1, generator=torch.Generator().manual_seed(0))
    return network


def positions_for(size, count=16):
    """From random games at all stages. Each has a square to play."""
    chance = random.Random(0)
    games = (random_game(size, seed, chance.randint(1, size**2 - 4)) for seed in itertools.count())
    with_a_move = (board for board in games if board.moves)
    return rl.positions_of(list(itertools.islice(with_a_move, count)))


def has_metrics(name):
    """How many lines it has after the untrained network's."""
    return Path(name).exists() and max(0, Path(name).read_bytes().count(b"\n") - 1)


def busy_commands(tiny):
    """Commands that go on printing or waiting, each with its input."""
    Path("many.txt").write_text("a2a3a4c1\n" * 3000, encoding="utf-8")
    return {
        f"analyze many.txt --checkpoint {tiny}": "",
        "solve many.txt --board-size 4": "",
        "play --agent random": "help\n" * 2000,
        "gtp --agent random": "showboard\n" * 2000,
    }
