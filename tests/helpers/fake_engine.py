"""A GTP engine for 4x4 that plays two games properly, then misbehaves as its argument says."""

import os
import subprocess
import sys
import time
from pathlib import Path

import reference


def misbehave(how):
    if how == "resign":
        return "= resign"
    sleeper = [sys.executable, "-c", "import time; time.sleep(600)"]
    child = subprocess.Popen(sleeper, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    Path("pids").write_text(f"{os.getpid()} {child.pid}", encoding="utf-8")
    os.replace("pids", "misbehaving")  # so that no test finds it half written
    if how == "crash":
        sys.exit("out of cheese")
    while how in ("flood", "chatter"):
        print("noise " * 100, file=sys.stderr if how == "flood" else sys.stdout)
    if how == "stall":
        time.sleep(600)
    return {"illegal": "= b2", "refuse": "? no"}[how]


def main():
    games = 0
    for line in sys.stdin:
        command, *arguments = line.split()
        reply = "="
        if command == "clear_board":
            cells, games = reference.start(4), games + 1
        elif command == "play":
            color, (col, row) = arguments
            cells = reference.play(cells, color, (int(row) - 1, ord(col) - 97))
        elif command == "genmove" and games > 2:
            reply = misbehave(sys.argv[1])
        elif command == "genmove":
            cell = reference.moves(cells, arguments[0], 4)[0]
            cells = reference.play(cells, arguments[0], cell)
            reply = f"=1 {reference.name(cell).upper()}\r"
        print(reply + "\n", flush=True)


main()
