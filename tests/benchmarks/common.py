"""What the benchmarks share. Each one prints its figures as it gets them."""

import argparse
import contextlib
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.extend(str(Path(__file__).resolve().parents[2] / name) for name in ("tests/helpers", "."))

import faults
import fuzzing
import numpy as np
import ranks
import support
import torch
from ntest import NTest

import reversi_rl as rl

__all__ = ["faults", "fuzzing", "ranks", "rl", "support"]


def main(description, *parts, optional=()):
    """Run the parts that the command line names, or else all that are not optional."""
    named = {part.__name__: part for part in (*parts, *optional)}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(named))
    parser.add_argument("--keep", metavar="FOLDER", help="work there, and leave the files")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(named):
        parser.error(f"no such part: {', '.join(unknown)}")
    torch.set_num_threads(1)
    print(hardware())
    with tempfile.TemporaryDirectory() as scratch:
        os.makedirs(args.keep or scratch, exist_ok=True)
        os.chdir(args.keep or scratch)
        for part in [named[name] for name in args.parts] or parts:
            part()


def hardware():
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cpu = f"{model[1] if model else platform.processor()}, {os.cpu_count()} cores"
    versions = f"Python {platform.python_version()}, torch {torch.__version__}"
    return f"{cpu}, load {os.getloadavg()[0]:.1f}; {versions}"


def report(measure, figure):
    print(f"{measure}: {figure}", flush=True)


def data(name):
    if "REVERSI_TEST_DATA" not in os.environ:
        sys.exit(f"set REVERSI_TEST_DATA to the folder that holds {name}; see docs/benchmarks.md")
    return support.outside_data(name)


def command(line, **options):
    """Run the product. Returns its output and its peak memory in MB."""
    with tempfile.TemporaryFile("w+") as errors:
        process = support.spawn(line, stdin=subprocess.DEVNULL, stderr=errors, **options)
        out = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            sys.exit(f"{line} failed: {errors.read()}")
    return out, usage.ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10)


def train(name, flags, **options):
    """A new run in NAME.pt. Returns a summary, with the memory of its largest process."""
    _, memory = command(f"train --overwrite --checkpoint {name}.pt {flags}", **options)
    return f"{support.metrics_of(name)[-1]['episodes']:,} games, peak {memory} MB"


def score(result):
    low, high = result["score_ci"]
    interval = f"({100 * low:.0f} to {100 * high:.0f})"
    margin = f"{result['mean_margin']:+.1f} discs ({rl.span(result['margin_ci'], '+.1f')})"
    return f"{result['score']:.1%} {interval}, {margin}"


def match(checkpoint, agent, opponent, games, flags=""):
    line = f"eval --json --checkpoint {checkpoint} --agent {agent} --opponent {opponent}"
    result = json.loads(command(f"{line} --games {games} {flags}")[0])
    return f"{score(result)} in {games} games"


def mean_and_interval(values, digits=2):
    spread = rl.half_width(values)
    return f"{statistics.mean(values):,.{digits}f} ± {spread:,.{digits}f}"


def versus(first, second, agent, games=1000):
    flags = f"--opponent-checkpoint {second}"
    if rl.load_network(second).size == 6:
        flags += f" --openings {longer_openings(6, games // 2)}"
    return match(first, agent, agent, games, flags)


def longer_openings(size, count):
    """6x6 has so few of the usual openings that a long match would repeat the same few games."""
    games = (support.random_game(size, seed, empties=size**2 - 11) for seed in range(count))
    Path("openings.txt").write_text("".join(f"{game.transcript()}\n" for game in games))
    return "openings.txt"


class Timed:
    """An agent that notes how long each of its moves took."""

    def __init__(self, agent):
        self.agent, self.times = agent, []

    def choose(self, board):
        began = time.perf_counter()
        move = self.agent.choose(board)
        self.times.append(time.perf_counter() - began)
        return move


def timed_match(agent, opponent, games, seed=0):
    """One game at a time, so that each move has the clock to itself."""
    timed = [Timed(agent), Timed(opponent)]
    players = list(map(rl.UserAgent, timed))
    for player in players:
        player.side_by_side = 1
    result = rl.play_match(*players, games, seed=seed)
    ours, theirs = (1000 * statistics.mean(player.times) for player in timed)
    return f"{score(vars(result))} in {games} games, at {ours:.0f} against {theirs:.0f} ms a move"


def against_ntest(checkpoint, seconds, depth, games, seed=0):
    agent = rl.load_agent("bestfirst", checkpoint, move_time=seconds, exact_empties=12)
    with contextlib.closing(NTest(depth)) as ntest:
        return timed_match(agent, ntest, games, seed)


def rate(work, seconds):
    """What `work` returns, for each CPU-second."""
    began, done = time.process_time(), 0
    while time.process_time() - began < seconds:
        done += work()
    return done / (time.process_time() - began)


def compare(measures, seconds=1, repeats=5):
    """Interleaved, so that a drift in the machine's speed hits all alike. Rates [repeats, n]."""
    for work in measures.values():
        work()
    rates = np.array([[rate(work, seconds) for work in measures.values()] for _ in range(repeats)])
    for name, column in zip(measures, rates.T, strict=True):
        report(name, f"{mean_and_interval(column, 0)} a CPU-second")
    return rates


def training_rounds(network, script=rl):
    """A function that plays and learns for one round of the largest batch. It returns its moves."""
    run = script.restored_run(network, "cpu")
    torch.set_flush_denormal(True)

    def work():
        run.learn(rollout := run.play(run.settings.batch_size, lambda games_ended: False))
        return rollout.over.size

    return work


def recorded_moves(games, size):
    """Random legal squares for a game's length, so that nobody pays for choosing them."""
    batch, rng, moves = rl.Games(games, size), np.random.default_rng(0), []
    for _ in range(size * size - 4):
        moves.append((rng.random((games, size * size)) * batch.legal()).argmax(1))
        batch.step(moves[-1])
    return moves


def disc_loss(checkpoint, agent, positions="endgames-18", **options):
    solved = rl.read_solved_positions(data(f"positions/{positions}.obf"))
    player = rl.load_agent(agent, checkpoint, **options)
    return mean_and_interval(list(rl.disc_losses(player, solved)))
