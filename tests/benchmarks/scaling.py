"""What more ranks and a GPU bring. Run all but `worth` and `exchange` on an idle machine."""

import itertools
import json
import os
import statistics
import sys
import time
from pathlib import Path

from common import command, main, report, rl, support, versus

QUIET = "--eval-games 0"
GAMES_EACH = 35_000  # which four ranks play in about 400 rounds
WARM_UP_ROUNDS, TIMED_ROUNDS = 3, 10

AT_HALF_SPEED = """
def slowed(method):
    def run(*args):
        began, result = time.monotonic(), method(*args)
        time.sleep(time.monotonic() - began)
        return result
    return run
if HELPER in os.environ:
    Run.play, Run.learn = slowed(Run.play), slowed(Run.learn)
"""
IN_LOCK_STEP = """
Trainer.begin_round = lambda self, begin_round=Trainer.begin_round: (
    self._paces.fill(1) or begin_round(self)
)
"""

# Other threads read and write the pipes, also during a round. So all the CPU time of the process,
# but for what its main thread spends on playing and learning, counts as the exchange.
TIMING_EACH_ROUND = """
def training_loop(run, supervisor):
    for _ in range(ROUNDS):
        supervisor.begin_round()
        process_began, thread_began = time.process_time(), time.thread_time()
        run.learn(run.play(run.settings.batch_size, lambda games_ended: False))
        worked = time.thread_time() - thread_began
        supervisor.end_round()
        exchanged = time.process_time() - process_began - worked
        print(json.dumps([supervisor._ranks.count, worked, exchanged]), flush=True)
    os._exit(0)  # the budget is not spent, and nothing is to be saved
"""


def script_with(patch):
    """An edited copy, since helpers run the script from its file."""
    source, start = Path(rl.__file__).read_text(encoding="utf-8"), '\nif __name__ == "__main__"'
    assert source.count(start) == 1
    Path("edited.py").write_text(source.replace(start, f"\n{patch}\n{start}"), encoding="utf-8")
    return [sys.executable, "edited.py"]


def exchange():
    """It counts CPU time, so the ranks may share cores."""
    program = script_with(f"ROUNDS = {WARM_UP_ROUNDS + TIMED_ROUNDS}{TIMING_EACH_ROUND}")
    for count in 2, 4, 8:
        flags = f"--ranks {count} --episodes 1000000000 {QUIET}"
        out, _ = command(f"train --overwrite --checkpoint timed.pt {flags}", program=program)
        rounds = list(map(json.loads, out.splitlines()))[WARM_UP_ROUNDS:]
        started, worked, exchanged = map(statistics.mean, zip(*rounds, strict=True))
        assert started == count
        times = f"{1000 * exchanged:.0f} ms, beside {1000 * worked:.0f} ms for a full-size round"
        report(
            f"The first rank's exchange with {count} ranks", f"{times}: {exchanged / worked:.0%}"
        )


def games_of_two(patch):
    line = f"train --overwrite --checkpoint two.pt --ranks 2 --minutes 0.4 {QUIET}"
    command(line, program=script_with(patch))
    return support.episodes_of("two.pt")


def slow_rank():
    """One rank of two at half speed leaves 75% of the computing power."""
    for batch in rl.Run.SMALLEST_BATCH, 2048:
        fixed = f"Run.SMALLEST_BATCH = {batch}"
        whole = games_of_two(fixed)
        for name, patch in ("paced", ""), ("in lock step", IN_LOCK_STEP):
            share = games_of_two(fixed + AT_HALF_SPEED + patch) / whole
            report(f"Games with one slow rank, batch {batch}, {name}", f"{share:.0%}")


def start_up():
    for count in 1, 2:
        began = time.perf_counter()
        command(f"train --overwrite --checkpoint brief.pt --episodes 1 --ranks {count} {QUIET}")
        report(f"A run of one game on {count}", f"{time.perf_counter() - began:.1f} s")


def games_in(seconds, name, flags):
    command(f"train --overwrite --checkpoint {name}.pt --minutes {seconds / 60} {QUIET} {flags}")
    return f"{support.episodes_of(f'{name}.pt'):,} games"


def cores():
    """As many ranks as have a core each. Games are not all: a rank learns less from each."""
    counts = [count for count in (1, 2, 4, 8, 16) if count <= os.cpu_count()]
    for seconds, count in itertools.product((20, 120), counts):
        report(f"{seconds} s on {count}", games_in(seconds, f"on{count}", f"--ranks {count}"))
        if count > 1:
            report("Against one rank", versus(f"on{count}.pt", "on1.pt", "bestfirst:1", 1000))


def gpu():
    for trunk, device in itertools.product(rl.TRUNKS, ("cpu", "cuda")):
        games = games_in(20, device, f"--network {trunk} --device {device}")
        report(f"20 s of one rank, {trunk} on {device}", games)


def worth():
    """A simulation of four cores: it counts games and rounds, and not the clock."""
    line = f"train --overwrite {QUIET} --checkpoint"
    command(f"{line} four.pt --ranks 4 --episodes {4 * GAMES_EACH}")
    report("Rounds of each rank", rl.load_checkpoint("four.pt").training["progress"]["rounds"])
    command(f"{line} one.pt --episodes {3 * GAMES_EACH}")
    result = versus("four.pt", "one.pt", "bestfirst:1", 3000)
    report("Four ranks against one with three times a rank's games", result)


main(__doc__, exchange, slow_rank, start_up, cores, worth, optional=[gpu])
