"""The released scripts, taken from git, to compare today's behaviour with."""

import functools
import importlib.util
import subprocess
import sys
import tempfile
from pathlib import Path

from common import support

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
