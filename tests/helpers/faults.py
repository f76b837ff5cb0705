"""Kills a real training run again and again. A test does a few rounds, a benchmark twenty."""

import os
import random
import time
from pathlib import Path

from support import TINY, episodes_of, metrics_of, patched, run, running, wait_until

# Saving after every round makes kills land inside saves, too.
SAVING_OFTEN = patched("rl.SAVE_SECONDS = 0")


def kill_repeatedly(folder, rounds):
    """Returns how many of the kills fell inside a save."""
    path, chance, inside = Path(folder) / "run.pt", random.Random(0), 0
    train = f"train {TINY} --width 32 --eval-every 40 --checkpoint {path}"
    for _ in range(rounds):
        before = episodes_of(path)
        with running(f"{train} --episodes 1000000", program=SAVING_OFTEN):
            wait_until(lambda before=before: episodes_of(path) > before)
            time.sleep(chance.uniform(0, 0.3))
        scratch = len(list(Path(folder).glob("run.pt.*.tmp")))
        assert len(os.listdir(folder)) == 2 + scratch <= 3
        inside += scratch
    last = run(f"{train} --episodes {episodes_of(path) + 100}")
    assert last.returncode == 0
    assert "Finishing an unfinished run" in last.stderr
    assert sorted(os.listdir(folder)) == ["run.jsonl", "run.pt"]
    marks = [line["episodes"] for line in metrics_of(path)]
    assert marks == sorted(set(marks))
    assert marks[-1] == episodes_of(path)
    return inside
