"""Today's script against the last release, which is taken from git. Run it on an idle machine.

Set REVERSI_NOW to a commit, to measure that in place of today's script.
Set REVERSI_SEEDS to the seeds of the long runs, if they are not to be "0 1".
"""

import contextlib
import functools
import io
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import (
    compare,
    main,
    mean_and_interval,
    report,
    rl,
    support,
    training_rounds,
    versus,
)
from releases import RELEASE, mcts_at_equal_time, released_file, released_module
from turns import train_in_turns

THEN = [sys.executable, released_file(RELEASE)]
COMMIT = os.environ.get("REVERSI_NOW")
NOW = [sys.executable, released_file(COMMIT)] if COMMIT else support.SCRIPT

SEEDS = os.environ.get("REVERSI_SEEDS", "0 1").split()
SEEDED_AGENTS = "policy", "mcts:40", "bestfirst:40", "level:2", "level:7", "alphabeta:2", "greedy"


def both_scripts():
    return released_module(COMMIT) if COMMIT else rl, released_module(RELEASE)


def released_network():
    """The release's own 8x8 network, which both scripts can open."""
    return released_file(RELEASE, "checkpoints/pretrained_8x8.pt")


def both_train(name, flags):
    train_in_turns({"now": NOW, "then": THEN}, flags)
    now, then = map(support.episodes_of, ("now.pt", "then.pt"))
    report(name, f"{now:,} games now, {then:,} then")
    for agent in "bestfirst:1", "policy":
        report(f"Now against then, {agent}", versus("now.pt", "then.pt", agent, 3000))


def two_ranks():
    """With the evaluations that each version makes by default. Mind that its network may differ."""
    for seed in SEEDS:
        train_in_turns({"now": NOW, "then": THEN}, f"--ranks 2 --minutes 1 --seed {seed}")
        lines = [support.metrics_of(name)[-1] for name in ("now", "then")]
        assert [line["ranks"] for line in lines] == [2, 2]
        now, then = (line["episodes"] for line in lines)
        figures = f"{now:,} now, {then:,} then: {now / then - 1:+.1%}"
        report(f"Games in a minute on two ranks, seed {seed}", figures)


def half_a_minute():
    for seed in range(3):
        both_train(f"30 s on one core, seed {seed}", f"--minutes 0.5 --threads 1 --seed {seed}")


def five_minutes():
    for seed in SEEDS:
        both_train(f"The default run on two cores, seed {seed}", f"--threads 2 --seed {seed}")


def five_minutes_by_mcts():
    """After `five_minutes`, whose last networks play. Each has its own script's search."""
    report("mcts at 0.05 s, now against then", mcts_match(["now.pt", "then.pt"], 0.05, 400))


def other_sizes():
    for size, seed in itertools.product((10, 6), SEEDS):
        flags = f"--minutes 1 --threads 1 --board-size {size} --seed {seed}"
        both_train(f"A minute on {size}x{size}, seed {seed}", flags)


def mcts_match(checkpoints, seconds, games):
    return mcts_at_equal_time(both_scripts()[0], *checkpoints, seconds, games)


def mcts():
    report("mcts at 0.02 s, now against then", mcts_match([released_network()] * 2, 0.02, 300))


def eval_time():
    """Both run at once on one core, so that a drift in the host's speed hits them alike."""

    def cpu_seconds(program):
        os.sched_setaffinity(0, {0})  # of this thread, and so of its child
        # The levels play by the shipped network, which each script looks for beside itself.
        with beside_the_released_network(program) as copy:
            silent = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
            process = support.spawn("eval --agent mcts", copy, **silent)
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        return usage.ru_utime + usage.ru_stime

    released_network()  # written once, before the threads copy it
    with ThreadPoolExecutor() as pool:
        now, then = pool.map(cpu_seconds, (NOW, THEN))
    report("CPU time of eval", f"{now:.1f} s now, {then:.1f} s then")


@contextlib.contextmanager
def beside_the_released_network(program):
    python, script = program
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "checkpoints").mkdir()
        shutil.copy(released_network(), Path(folder, "checkpoints", "pretrained_8x8.pt"))
        yield [python, shutil.copy(script, Path(folder, "reversi_rl.py"))]


def weights_after_training(script, algo, trunk):
    flags = {"board_size": 6, "width": 16, "batch_size": 32, "episodes": 100, "seed": 1}
    with contextlib.redirect_stderr(io.StringIO()):
        trained = script.train(algo=algo, network=trunk, eval_games=2, **flags)
    return trained.network.state_dict()


def games_of_a_match(script, spec):
    with contextlib.redirect_stderr(io.StringIO()):  # not every agent needs the seed
        agent = script.load_agent(spec, released_network(), seed=1)
    result = script.play_match(agent, script.load_agent("greedy", seed=2), games=6, seed=3)
    return [board.transcript() for board in result.boards]


def same_results():
    """For a change that is meant to keep what the script does. It exits with 1 if one differs."""
    scripts, alike = both_scripts(), []
    for algo, trunk in itertools.product(scripts[1].LEARNERS, scripts[1].TRUNKS):
        now, then = (weights_after_training(script, algo, trunk) for script in scripts)
        alike.append(now.keys() == then.keys() and all(now[key].equal(then[key]) for key in now))
        report(f"Weights of {algo} with the {trunk} trunk", "the same" if alike[-1] else "DIFFER")

    for spec in SEEDED_AGENTS:
        now, then = (games_of_a_match(script, spec) for script in scripts)
        alike.append(now == then)
        report(f"Games of {spec}", "the same" if alike[-1] else "DIFFER")
    if not all(alike):
        sys.exit(1)


def rounds_of(script):
    return training_rounds(script.load_network(released_network()), script)


def single_moves(script, spec):
    agent = script.load_agent(spec, released_network())
    games = (support.random_game(8, seed, empties=50 - 8 * seed) for seed in range(4))
    boards = [script.Board.from_transcript(game.transcript()) for game in games]
    return lambda: len([agent.choose(board) for board in boards])


def games_side_by_side(script, spec):
    agent = script.load_agent(spec, released_network())

    def work():
        result = script.play_match(agent, script.load_agent("greedy", seed=0), games=6)
        return sum(len(board.plies) for board in result.boards) / 2

    return work


def speed():
    """Both scripts work on the same network. A ratio above 1 means that today's is faster."""
    jobs = {"Moves of training": rounds_of}
    for spec in "mcts:200", "bestfirst:200":
        jobs[f"Single moves of {spec}"] = functools.partial(single_moves, spec=spec)
        jobs[f"Moves of {spec} in a match"] = functools.partial(games_side_by_side, spec=spec)

    for name, work_for in jobs.items():
        now, then = map(work_for, both_scripts())
        rates = compare({f"{name}, now": now, f"{name}, then": then}, seconds=0.7, repeats=5)
        report("Now over then", mean_and_interval(rates[:, 0] / rates[:, 1]))


main(
    __doc__,
    *(half_a_minute, five_minutes, five_minutes_by_mcts, other_sizes),
    *(two_ranks, mcts, eval_time, speed),
    optional=[same_results],
)
