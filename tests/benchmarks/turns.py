"""Timed runs that take turns on the cores, so that a drift in the host's speed hits all alike.

A run that waits is stopped, and its clock with it. Linux only.
"""

import contextlib
import os
import signal
import struct
import subprocess
import tempfile
import time
from pathlib import Path

from common import support

TURN_SECONDS = 10
STOPPED_CLOCK = """
import mmap, os, struct, time
waited = mmap.mmap(os.open(os.path.dirname(__file__) + "/waited", os.O_RDWR), 8)
time.monotonic = lambda real=time.monotonic: real() - struct.unpack("d", waited)[0]
"""


class TurnTaker:
    def __init__(self, line, program):
        self.folder = tempfile.TemporaryDirectory()
        self.waited = Path(self.folder.name, "waited")
        self.waited.write_bytes(bytes(8))
        Path(self.folder.name, "sitecustomize.py").write_text(STOPPED_CLOCK)

        silent = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        self.process = support.spawn(line, program, env={"PYTHONPATH": self.folder.name}, **silent)
        self.seconds_waited = 0.0
        self.stop()

    def send(self, number):
        pid = self.process.pid
        helpers = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        for each in pid, *map(int, helpers):
            with contextlib.suppress(ProcessLookupError):  # a helper has just ended
                os.kill(each, number)

    def stop(self):
        self.send(signal.SIGSTOP)
        self.stopped_at = time.monotonic()

    def take_turn(self):
        """Returns whether it needs another."""
        self.seconds_waited += time.monotonic() - self.stopped_at
        with self.waited.open("r+b") as file:
            file.write(struct.pack("d", self.seconds_waited))
        self.send(signal.SIGCONT)

        with contextlib.suppress(subprocess.TimeoutExpired):
            assert self.process.wait(TURN_SECONDS) == 0, self.process.args
            return False
        self.stop()
        return True


def train_in_turns(programs, flags):
    """A new run in NAME.pt for each program, by its name."""
    runs = [
        TurnTaker(f"train --overwrite --checkpoint {name}.pt {flags}", program)
        for name, program in programs.items()
    ]
    try:
        waiting = runs
        while waiting:
            waiting = [run for run in waiting if run.take_turn()]
    finally:
        for run in runs:
            if run.process.poll() is None:
                run.send(signal.SIGKILL)
