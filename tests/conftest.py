import contextlib
import ctypes
import io
import itertools
import json
import os
import re
import signal
import sys
import tempfile
import time
import types
from pathlib import Path
from unittest import mock

import pytest
import torch
import tqdm
from support import ON_WINDOWS, TINY, before_calls, is_running, random_game, wait_until, words

import reversi_rl as rl

torch.set_num_threads(1)
# A background job ignores Ctrl-C, and nohup a hang-up. The processes under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
if hasattr(signal, "SIGHUP"):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
else:  # Windows passes it on by a flag of the process
    ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config):
    """With the optional pytest-xdist, a run of the whole folder takes up to four cores."""
    is_whole = config.args_source is config.ArgsSource.TESTPATHS
    is_worker = hasattr(config, "workerinput")
    if is_whole and not is_worker and getattr(config.option, "numprocesses", 0) is None:
        config.option.numprocesses = cores if (cores := rl.allowed_cores(4)) > 1 else 0
        config.option.dist = "worksteal"


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class CommandLine:
    """Runs commands inside the test's process, which saves importing torch each time."""

    def __init__(self, capsys, monkeypatch):
        self._capsys, self._monkeypatch = capsys, monkeypatch
        self.err = ""

    def __call__(self, line, typed="", status=0):
        self._monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        actual = rl.run_command(words(line))
        out, self.err = self._capsys.readouterr()
        assert actual == status, self.err
        return out

    def main(self, line, status=0):
        """Through `main`, so that signals are handled as in a real process."""
        actual = 0
        with mock.patch.object(sys, "argv", ["rl", *words(line)]):
            try:
                rl.main()
            except SystemExit as leaving:
                actual = leaving.code
            except KeyboardInterrupt:  # which would end pytest
                pytest.fail("a traceback for Ctrl-C")
        out, self.err = self._capsys.readouterr()
        assert actual == status, self.err
        return out

    def flags(self, command):
        """Those that the command's help lists, without their dashes."""
        with pytest.raises(SystemExit):
            rl.run_command([command, "--help"])
        return re.findall(r"(?m)^  --([a-z-]+)", self._capsys.readouterr().out)

    def json(self, line):
        return [json.loads(row) for row in self([*words(line), "--json"]).splitlines()]

    def error(self, line, status=2):
        """The one line with which a command fails."""
        assert self(line, status=status) == ""
        *notices, error = self.err.splitlines()
        assert error.startswith("error: ")
        assert not any("error" in notice for notice in notices)
        return error


@pytest.fixture
def cli(capsys, monkeypatch):
    return CommandLine(capsys, monkeypatch)


@pytest.fixture
def made_up_time(monkeypatch):
    """All clocks stand still, except when the test adds to `now`."""
    clock = types.SimpleNamespace(now=0.0)
    for module, name in (time, "monotonic"), (time, "process_time"), (tqdm.std, "time"):
        monkeypatch.setattr(module, name, lambda: clock.now)
    return clock


@pytest.fixture
def learning_bot(monkeypatch):
    """The command for a bot that is handed random 4x4 games, with no server."""
    client, seeds = mock.Mock(), itertools.count()
    client.state().board = rl.Board(4)
    monkeypatch.setattr(rl, "TableClient", lambda url: client)
    monkeypatch.setattr(rl, "bot_games", lambda *_: (random_game(4, seed) for seed in seeds))
    return "bot --color black --learn"


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A barely trained 4x4 checkpoint. Do not change it."""
    path = tmp_path_factory.mktemp("tiny") / "tiny.pt"
    assert rl.run_command(words(f"train {TINY} --episodes 100 --checkpoint {path}")) == 0
    return path


@pytest.fixture
def helpers(monkeypatch, tmp_path_factory):
    """The processes that a run in this one starts. They must end, and leave no temporary file."""
    started, start = [], rl.piped_process

    def start_and_note(*args, **options):
        started.append(start(*args, **options))
        return started[-1]

    scratch = tmp_path_factory.mktemp("José")  # on Windows, its path holds the user's name
    for name in "TMPDIR", "TEMP", "TMP":
        monkeypatch.setenv(name, str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr(rl, "piped_process", start_and_note)
    monkeypatch.setattr(rl, "RANK_BYTES", 1)
    yield started
    assert [helper.pid for helper in started if is_running(helper.pid)] == []
    assert list(scratch.glob("*")) == []


@pytest.fixture
def stalled_engine():
    """Nothing of fake_engine.py may be left, except under Wine, whose taskkill has no /t."""
    noted = Path("misbehaving").absolute()
    yield
    pids = list(map(int, noted.read_bytes().split()))
    try:
        if "WINEPREFIX" not in os.environ or not ON_WINDOWS:
            wait_until(lambda: not any(map(is_running, pids)), 10)
    finally:
        for pid in filter(is_running, pids):
            with contextlib.suppress(OSError):  # it has ended meanwhile
                os.kill(pid, signal.SIGTERM)


@pytest.fixture
def costs(monkeypatch, made_up_time):
    """Sets the seconds that a move of self-play takes, and a game of a match."""

    def spend(seconds):
        made_up_time.now += seconds

    def set_costs(move, game=0.0):
        for learner in rl.LEARNERS.values():
            before_calls(monkeypatch, learner, "pick", lambda *_, **__: spend(move))
        before_calls(monkeypatch, rl.Match, "moves", lambda match, games: spend(game * games))

    return set_costs
