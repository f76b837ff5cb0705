import contextlib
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
from unittest import mock

import pytest
import torch
import tqdm
from support import TINY, before_calls, is_running, random_game, words

import reversi_rl as rl

HANDLED = "SIGINT", "SIGTERM", "SIGHUP", "SIGALRM"  # by the commands, where the system has them

torch.set_num_threads(1)
# A background job ignores Ctrl-C, and nohup a hang-up. The processes under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
if hasattr(signal, "SIGHUP"):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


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
        with contextlib.ExitStack() as stack:
            for kind in (kind for kind in signal.Signals if kind.name in HANDLED):
                stack.callback(signal.signal, kind, signal.getsignal(kind))
            stack.callback(signal.alarm, 0)
            leave = stack.enter_context(mock.patch.object(os, "_exit"))
            system = {"argv": ["rl", *words(line)], "unraisablehook": sys.__unraisablehook__}
            stack.enter_context(mock.patch.multiple(sys, **system))
            try:
                rl.main()
            except KeyboardInterrupt:  # which would end pytest
                pytest.fail("a traceback for Ctrl-C")
        out, self.err = self._capsys.readouterr()
        assert leave.call_args.args == (status,), self.err
        return out

    def flags(self, command):
        """Those that the command's help lists in its usage, without their dashes."""
        with pytest.raises(SystemExit):
            rl.run_command([command, "--help"])
        usage, _, _ = self._capsys.readouterr().out.partition("\n\n")
        return re.findall(r"--([a-z-]+)", usage)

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
    """The processes that a run in this one starts. Nothing of them may be left at the end."""
    started, start, scratch = [], rl.piped_process, tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(
        rl, "piped_process", lambda *args: started.append(start(*args)) or started[-1]
    )
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr(rl, "RANK_BYTES", 1)
    yield started
    assert [helper.pid for helper in started if is_running(helper.pid)] == []
    assert list(scratch.glob("tmp*")) == []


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
