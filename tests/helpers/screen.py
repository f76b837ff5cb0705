"""The window's game without a display, and a virtual X display with real clicks and keys."""

import contextlib
import os
import subprocess
import threading

from support import need_program, squares_in, wait_until

import reversi_rl as rl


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


class Screen:
    def __init__(self, number):
        self.env = {"DISPLAY": f":{number}", "SDL_VIDEODRIVER": "x11"}

    def xdotool(self, *words):
        command = [need_program("xdotool"), *map(str, words)]
        done = subprocess.run(command, env=os.environ | self.env, capture_output=True, text=True)
        return done.stdout.strip()

    def window(self, process):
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
