"""Today's script against the last release, which is taken from git. Run it on an idle machine."""

import resource
import sys

from common import command, main, report, rl, support, timed_match, versus
from releases import released_file, released_module
from turns import train_in_turns

RELEASE = "cbf51a1"
THEN = [sys.executable, released_file(RELEASE)]


def both_train(name, flags):
    train_in_turns({"now": support.SCRIPT, "then": THEN}, flags)
    now, then = map(support.episodes_of, ("now.pt", "then.pt"))
    report(name, f"{now:,} games now, {then:,} then")
    report("Now against then", versus("now.pt", "then.pt", "bestfirst:1", 3000))


def half_a_minute():
    for seed in range(3):
        both_train(f"30 s on one core, seed {seed}", f"--minutes 0.5 --threads 1 --seed {seed}")


def five_minutes():
    both_train("The default run on two cores", "--threads 2")


def other_sizes():
    for size in 6, 10:
        both_train(f"A minute on {size}x{size}", f"--minutes 1 --threads 1 --board-size {size}")


class ReleasedMcts:
    """The release's agent takes only the release's boards."""

    def __init__(self, **options):
        self.script = released_module(RELEASE)
        self.agent = self.script.load_agent("mcts", rl.shipped_checkpoint(8), **options)

    def choose(self, board):
        theirs = self.script.Board.from_transcript(board.transcript())
        return self.agent.choose(theirs if theirs.turn == board.turn else theirs.after("pass"))


def mcts():
    now = rl.load_agent("mcts", "shipped", move_time=0.02)
    then = ReleasedMcts(move_time=0.02, exact_empties=0)
    report("mcts at 0.02 s, now against then", timed_match(now, then, 300))


def eval_time():
    for name, options in ("now", {}), ("then", {"program": THEN}):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command(f"eval --agent mcts --checkpoint {rl.shipped_checkpoint(8)}", **options)
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        report(f"CPU time of eval, {name}", f"{seconds:.1f} s")


main(__doc__, half_a_minute, five_minutes, other_sizes, mcts, eval_time)
