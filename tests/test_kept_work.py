"""Over random sequences of commands, whatever is replaced is kept and whatever is saved opens."""

import functools
import io
import json
import os
import random
import shutil
from pathlib import Path

import pytest
from support import TINY_FLAGS, files_here

import reversi_rl as rl

NAMES = "run.pt", "run.pt", "run.pt", "run.pt", "run", "run.v2", "run.previous.pt"
NOTE = b"the user's own file"


@functools.cache
def opened(data):
    """A checkpoint's run, age and progress. It must open, and be fit to train on."""
    trained = rl.checkpoint_from(io.BytesIO(data))
    return trained.run, trained.episodes, rl.restored_run(trained, "cpu").progress


def is_checkpoint(data):
    return data.startswith(b"PK")


def train(chance, name):
    """To its end, or until it is interrupted, or until it dies with no save."""
    failure, lines = chance.choice([None, None, KeyboardInterrupt, rl.RunError]), []

    def watch(line):
        lines.append(line)
        if failure and len(lines) == 2:
            raise failure

    flags = {"overwrite": chance.random() < 0.25, "snapshots": chance.choice([None, None, 1])}
    flags |= {"episodes": chance.choice([8, 16]), "eval_every": 4, "eval_games": 1}
    try:
        rl.train(**TINY_FLAGS | flags, checkpoint=name, on_metrics=watch)
    except (KeyboardInterrupt, rl.RunError) as error:
        assert not error.args
    except rl.ReversiError:
        return 2
    return 0


def meddle(chance):
    """What a user does between commands."""
    files = files_here()
    if chance.random() < 0.2:
        path = Path(chance.choice(["run.jsonl", "run.previous.pt", "run.pt.old"]))
        path.unlink(missing_ok=True)
        path.write_bytes(NOTE + chance.randbytes(4).hex().encode())
    elif sources := sorted(name for name in files if is_checkpoint(files[name])):
        source, target = chance.choice(sources), chance.choice(NAMES)
        if os.path.realpath(source) != os.path.realpath(target):
            Path(target).unlink(missing_ok=True)
            is_link = target == "run.previous.pt" and source not in NAMES
            (os.symlink if is_link else shutil.copy)(source, target)


def may_give_way(name, data, trained, by_bot):
    """Only a run's working copy, and the start of its last budget, are not kept as they were."""
    _, episodes, progress = opened(data)
    if name == trained:
        bot_goes_on = by_bot and progress.rounds and episodes > progress.evaluated_at
        return not progress.finished or bot_goes_on
    return name == trained.removesuffix(".pt") + ".previous.pt"


def require_kept(before, after, trained, by_bot):
    now = [opened(data)[:2] for data in after.values() if is_checkpoint(data)]
    for name, data in before.items():
        if any(kept.startswith(data) for kept in after.values()):
            continue
        if is_checkpoint(data):
            run, episodes, _ = opened(data)
            assert may_give_way(name, data, trained, by_bot), name
            assert any(other == run and age >= episodes for other, age in now), name
        else:  # only lines from beyond an unfinished run's last save may go
            run, episodes, progress = opened(before[trained])
            for line in data.splitlines():
                if not any(line in kept for kept in after.values()):
                    assert not progress.finished, name
                    assert json.loads(line)["run"] == run, name
                    assert json.loads(line)["episodes"] > progress.evaluated_at, name


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_no_sequence_of_commands_loses_work(learning_bot, tiny, seed):
    chance, done = random.Random(seed), 0
    shutil.copy(tiny, "run.pt")
    for _ in range(14):
        if chance.random() < 0.3:
            meddle(chance)
        name, before = chance.choice(NAMES), files_here()
        if by_bot := chance.random() < 0.3 and name in before:
            status = rl.run_command(f"{learning_bot} --games 2 --checkpoint {name}".split())
        else:
            status = train(chance, name)

        after = files_here()
        assert status == 0 or (status == 2 and after == before)
        require_kept(before, after, name, by_bot)
        for path, data in after.items():
            assert is_checkpoint(data) or data.startswith(NOTE) or ".jsonl" in path
            assert not data.startswith(b"{") or all(map(json.loads, data.splitlines()))
        done += status == 0
    assert done >= 5
