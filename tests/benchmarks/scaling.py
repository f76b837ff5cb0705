"""What more ranks bring. Run all but `worth` on an idle machine, with a core for each rank."""

import time

from common import command, main, ranks, report, rl, support, train, versus

QUIET = "--eval-every 1000000000 --eval-games 1"
GAMES_EACH = 35_000  # which four ranks play in about 400 rounds
AT_HALF_SPEED = """
def slowed(method):
    def run(*args):
        began, result = rl.time.monotonic(), method(*args)
        rl.time.sleep(rl.time.monotonic() - began)
        return result
    return run
if rl.os.environ["RANK"] == "1":
    rl.Run.play, rl.Run.learn = slowed(rl.Run.play), slowed(rl.Run.learn)
"""
IN_LOCK_STEP = """
rl.Trainer.begin_round = lambda self, begin_round=rl.Trainer.begin_round: (
    self._paces.fill(1) or begin_round(self)
)
"""


def games_of_two(patch):
    line = f"train --overwrite --checkpoint two.pt --minutes 0.4 {QUIET}"
    with ranks.running_ranks(line, 2, f"exec({patch!r})") as processes:
        assert all(process.wait() == 0 for process in processes)
    return support.episodes_of("two.pt")


def slow_rank():
    """One rank of two at half speed leaves 75% of the computing power."""
    for batch in rl.Run.SMALLEST_BATCH, 2048:
        fixed = f"rl.Run.SMALLEST_BATCH = {batch}"
        whole = games_of_two(fixed)
        for name, patch in ("paced", ""), ("in lock step", IN_LOCK_STEP):
            share = games_of_two(fixed + AT_HALF_SPEED + patch) / whole
            report(f"Games with one slow rank, batch {batch}, {name}", f"{share:.0%}")


def start_up():
    for count in 1, 2:
        began = time.perf_counter()
        command(f"train --overwrite --checkpoint brief.pt --episodes 1 --ranks {count} {QUIET}")
        report(f"A run of one game on {count}", f"{time.perf_counter() - began:.1f} s")


def worth():
    """A simulation of four cores: it counts games and rounds, and not the clock."""
    train("four", f"--ranks 4 --episodes {4 * GAMES_EACH} {QUIET}")
    report("Rounds of each rank", rl.load_checkpoint("four.pt").training["progress"]["rounds"])
    train("one", f"--episodes {3 * GAMES_EACH} {QUIET}")
    result = versus("four.pt", "one.pt", "bestfirst:1", 3000)
    report("Four ranks against one with three times a rank's games", result)


main(__doc__, slow_rank, start_up, worth)
