"""A virtual X display, with real clicks and keys."""

import contextlib
import os
import subprocess

from support import need_program, wait_until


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
