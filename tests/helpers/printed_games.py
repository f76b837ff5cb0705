"""Games that a command printed, read as a user would: pasted into a file."""

import tempfile
from pathlib import Path

from reversi_rl import read_games


def games_in(text, size=8):
    with tempfile.TemporaryDirectory() as folder:  # since some tests count the files in their own
        path = Path(folder, "pasted.txt")
        path.write_text(text, encoding="utf-8")
        return read_games(path, size)
