"""Starts ranks without torchrun, whose store would open a port to the outside."""

import contextlib
import tempfile
from concurrent.futures import ThreadPoolExecutor

from support import patched, running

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

    def live(rank):
        ranks = rl.Ranks()
        ranks.TALKING = rl.timedelta(minutes=1)  # so that a fault fails, and does not hang
        ranks.join_here(folder, rank, count)
        stack.callback(ranks.close)
        return work(ranks)

    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(rl.training_conditions())  # puts back what the threads leave set
        with ThreadPoolExecutor(count) as threads:
            return list(threads.map(live, range(count)))
