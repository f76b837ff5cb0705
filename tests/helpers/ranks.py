"""Starts ranks. It does without torchrun, whose store would open a port to the outside."""

import contextlib
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import has_metrics, is_running, patched, running, wait_until

import reversi_rl as rl

SMALL = "train --board-size 4 --width 8 --batch-size 16 --eval-games 2 --checkpoint run.pt"
TRAIN = f"{SMALL} --eval-every 100"


@contextlib.contextmanager
def running_ranks(line, count, statements="pass"):
    """Processes with torchrun's environment, which meet in a file store."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        processes = []
        for rank in range(count):
            program = patched(
                "rl.dist.init_process_group = rl.functools.partial(rl.dist.init_process_group, "
                f"init_method='file://{folder}/store', rank={rank}, world_size={count}); "
                + statements
            )
            place = {"RANK": rank, "WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count}
            env = {name: str(value) for name, value in place.items()} | {"GLOO_SOCKET_IFNAME": "lo"}
            processes.append(stack.enter_context(running(line, program=program, env=env)))
        yield processes


def on_ranks(count, work):
    """What `work(ranks)` returns on each rank. They are threads, which start at once."""
    pipes, outgoing = [[] for _ in range(count)], [[] for _ in range(count)]
    for helper in range(1, count):
        down, up = os.pipe(), os.pipe()
        for rank, reading, writing in (0, up[0], down[1]), (helper, down[0], up[1]):
            outgoing[rank].append(os.fdopen(writing, "wb"))
            pipes[rank].append(rl.Pipe(os.fdopen(reading, "rb"), outgoing[rank][-1]))

    def live(rank):
        with contextlib.ExitStack() as stack:
            for file in outgoing[rank]:  # as when a process ends, so that a fault does not hang
                stack.enter_context(file)
            return work(rl.PipeRanks(rank, count, pipes[rank]))

    # `training_conditions` puts back what the threads leave set.
    with rl.training_conditions(), ThreadPoolExecutor(count) as threads:
        return list(threads.map(live, range(count)))


# The product, which notes its helper's process id, and adds a line to a file for each save.
NOTING = patched(
    "rl.RANK_BYTES = 1; rl.SAVE_SECONDS = 1000; "
    "save, start = rl.RunFiles.save, rl.piped_process; "
    "rl.RunFiles.save = lambda *args: (print(file=open('saves', 'a')), save(*args)); "
    "rl.piped_process = lambda *args, **options: "
    "(helper := start(*args, **options), rl.Path('helper').write_text(str(helper.pid)))[0]"
)


def helper_pid():
    return int(Path("helper").read_bytes())


def saves():
    return Path("saves").read_bytes().count(b"\n")


@contextlib.contextmanager
def two_ranks(meanwhile=lambda: None, **options):
    """A real run, once it is under way. The test must end it, and nothing of it may be left."""
    os.mkdir("scratch")
    env = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), os.path.abspath("scratch"))
    with running(f"{TRAIN} --ranks 2 --minutes 10", program=NOTING, env=env, **options) as process:
        while not has_metrics("run.jsonl"):
            assert process.poll() is None
            meanwhile()
            time.sleep(0.02)
        assert is_running(helper_pid())
        yield process
        assert process.poll() is not None
    wait_until(lambda: not is_running(helper_pid()), 60)
    assert sorted(os.listdir()) == ["helper", "run.jsonl", "run.pt", "saves", "scratch"]
    assert os.listdir("scratch") == []
