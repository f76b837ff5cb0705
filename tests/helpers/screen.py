"""The window without a display, and a virtual X display with real clicks and keys."""

import contextlib
import errno
import os
import re
import subprocess
import threading
from pathlib import Path
from unittest import mock

from support import before_calls, need_module, need_program, patched, squares_in, wait_until

import reversi_rl as rl

# Points of the layout, which is 90 units wide and 62 high.
PLAY_BLACK, PLAY_WHITE, RESIGN, WAY_BACK = (75, 32), (75, 38), (75, 44.5), (75, 34)


class Slow(rl.Agent):
    """Answers only when it is let go."""

    def __init__(self):
        self.go = threading.Event()

    def consider(self, boards, limit):
        self.go.wait(60)
        return [rl.Opinion(squares_in(board.moves)[0], 3) for board in boards]


def window_game(board, human="black", move=None, agent=None, checkpoint=None):
    """The window as `gui` opens it. With no colour for the human, it asks for one."""
    options = rl.AgentOptions(rl.Networks(checkpoint, asked_size=board.size))
    record = board if isinstance(board, rl.Record) else rl.Record.of(board)
    agent = agent or Slow()
    agents = {"white" if human == "black" else "black": agent} if human else {}
    return rl.WindowGame(rl.Study(record, agents, move), agent, options)


def at_rest(game):
    """Until nothing is left to search or to play."""
    if isinstance(game.agent, Slow):
        game.agent.go.set()
    while game.update():
        game.search.result(60)
    return game


def events_of(pygame, action, size):
    """For "close", a square, another key by its name, or a point of the layout. None waits."""
    if action is None:
        return [pygame.Event(pygame.WINDOWEXPOSED)]
    if action == "close":
        return [pygame.Event(pygame.QUIT)]
    if isinstance(action, str) and re.fullmatch(r"[a-z]\d+", action):
        row, column = divmod(rl.Board(size).square_of(action), size)
        action = 4 + 55 * (column + 0.5) / size, 4 + 55 * (row + 0.5) / size
    if isinstance(action, str):
        key = pygame.key.key_code(action)
        return [pygame.Event(kind, key=key) for kind in (pygame.KEYDOWN, pygame.KEYUP)]
    pixel = round(10 * action[0]), round(10 * action[1])
    return [pygame.Event(pygame.MOUSEBUTTONDOWN, button=1, pos=pixel)]


class Window:
    """The command `gui` with its own event loop, which gets one action for each frame."""

    def __init__(self, cli, monkeypatch):
        need_module("pygame")
        monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
        monkeypatch.setattr(rl, "FLIP_SECONDS", 1e-6)
        self.pygame, self._cli = rl.open_display(), cli
        self.game, self.is_open = None, False
        monkeypatch.setattr(self.pygame.time, "Clock", mock.Mock())  # no pause between frames
        monkeypatch.setattr(self.pygame.event, "get", self._next_events)
        before_calls(monkeypatch, rl, "run_window", self._opened)

    def run(self, flags, actions):
        """Returns what was printed. The last action must close the window, and no earlier one."""
        self._actions = iter(actions)
        out = self._cli(f"gui {flags}")
        self.is_open = False
        assert list(self._actions) == [], "the window closed too soon"
        return out

    def wait(self):
        """The actions of a person who waits until nothing is left to search or to play."""
        at_rest(self.game)
        yield None

    def _opened(self, pygame, game):
        self.game, self.is_open = game, True

    def _next_events(self):
        self.game.search.result(60)  # so that each frame gets equally far in every run
        for action in self._actions:
            return events_of(self.pygame, action, self.game.study.board.size)
        raise AssertionError("the window is still open")


class Disk:
    """While it is full, no file gets its place."""

    def __init__(self, monkeypatch):
        self.is_full = False
        before_calls(monkeypatch, os, "replace", self._check)

    def _check(self, *paths):
        if self.is_full:
            raise OSError(errno.ENOSPC, "No space left on device")


class Screen:
    def __init__(self, number):
        self.env = {"DISPLAY": f":{number}", "SDL_VIDEODRIVER": "x11"}

    def xdotool(self, *words):
        command = [need_program("xdotool"), *map(str, words)]
        done = subprocess.run(command, env=os.environ | self.env, capture_output=True, text=True)
        return done.stdout.strip()

    def options(self, statements):
        """For starting a patched product on this screen."""
        noting = (
            "draw = rl.Painter.draw; "
            "rl.Painter.draw = lambda *args: (draw(*args), rl.Path('drawn').touch())"
        )
        return {"program": patched(f"{noting}; {statements}"), "env": self.env}

    def window(self, process):
        """Before it draws, SDL shows a first window for a moment, and then replaces it."""
        wait_until(Path("drawn").exists)
        found = wait_until(lambda: self.xdotool("search", "--onlyvisible", "--pid", process.pid))
        self.xdotool("windowfocus", window := found.split()[-1])
        return window

    def click(self, window, x, y):
        self.xdotool("mousemove", "--window", window, round(x), round(y), "click", 1)


@contextlib.contextmanager
def virtual_screen():
    command = [need_program("Xvfb"), "-displayfd", "1", "-screen", "0", "1280x900x24", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            yield Screen(int(server.stdout.readline()))
        finally:
            server.terminate()
