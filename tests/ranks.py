"""Starts ranks as torchrun does, but with a file store, which opens no port to the outside."""

import contextlib
import tempfile

from support import patched, running


@contextlib.contextmanager
def running_ranks(line, count, statements="pass"):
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
