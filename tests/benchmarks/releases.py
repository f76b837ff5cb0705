"""The released scripts, taken from git, to compare today's behaviour with."""

import functools
import importlib.util
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import Timed, support, timed_match

RELEASE = "cbf51a1"  # the last one


@functools.cache
def folder():
    return tempfile.TemporaryDirectory()


@functools.cache
def released_file(commit, name="reversi_rl.py"):
    """Raises CalledProcessError in a copy that lacks the history."""
    path = Path(folder().name) / f"{commit}_{Path(name).name}"
    show = ["git", "-C", support.ROOT, "show", f"{commit}:{name}"]
    path.write_bytes(subprocess.run(show, check=True, capture_output=True).stdout)
    return path


@functools.cache
def released_module(commit):
    spec = importlib.util.spec_from_file_location(f"release_{commit}", released_file(commit))
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class InAnotherScript:
    """A script's agent takes only that script's boards."""

    def __init__(self, script, agent):
        self.script, self.agent = script, agent

    def choose(self, board):
        theirs = self.script.Board.from_transcript(board.transcript(), board.size)
        return self.agent.choose(theirs if theirs.turn == board.turn else theirs.after("pass"))


class GivenTheSameTime(InAnotherScript):
    """The release's searches overrun their time, so this sets it by what both sides have taken."""

    def __init__(self, script, agent, other):
        super().__init__(script, agent)
        self.other, self.asked, self.taken = other, [], []

    def choose(self, board):
        if self.taken and self.other.times:
            overrun = sum(self.taken) / sum(self.asked)
            self.agent.seconds = statistics.fmean(self.other.times) / overrun
        began, move = time.perf_counter(), super().choose(board)
        self.taken.append(time.perf_counter() - began)
        self.asked.append(self.agent.seconds)
        return move


def mcts_at_equal_time(script, checkpoint, released_checkpoint, seconds, games):
    """Each script plays its own network, at the speed that it has for it."""
    release = released_module(RELEASE)
    now = Timed(InAnotherScript(script, script.load_agent("mcts", checkpoint, move_time=seconds)))
    then = release.load_agent("mcts", released_checkpoint, move_time=seconds)
    return timed_match(now, GivenTheSameTime(release, then, now), games)
