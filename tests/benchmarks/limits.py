"""Runs survive kills, parsers survive fuzzing, and cost grows no faster than the job."""

import tempfile
import time
from pathlib import Path

from common import command, faults, fuzzing, main, report, rl, support


def kills():
    with tempfile.TemporaryDirectory() as folder:
        report(
            "20 kills",
            f"the run went on each time; {faults.kill_repeatedly(folder, 20)} fell in a save",
        )


def fuzz():
    for parser in fuzzing.PARSERS:
        report(f"30,000 mutations, {parser.__name__}", f"{parser(30_000):,} accepted, no crash")


def cost(line, **options):
    began = time.perf_counter()
    _, memory = command(line, **options)
    return f"{time.perf_counter() - began:.1f} s, {memory} MB"


def readers():
    """CPU time for an input, and for ten times as much."""
    game = rl.transcript_text(support.random_game(8, 0))
    for name, before, unit, count, after in (
        ("Games", "", game, 500, ""),
        ("Labelled games", "", f"Game one: {game}", 500, ""),
        ("Rows of a CSV", "name,moves\n", f"Ann,{game}", 500, ""),
        ("A line of dashes", "", "-", 100_000, "\nf5"),
        ("A title with dots", "Title ", ".", 100_000, "\nf5"),
        ("A PGN comment of blank lines", '[Event "x"]\n1. f5 {', "\n", 100_000, "} d6"),
    ):
        seconds = []
        for size in count, 10 * count:
            Path("games.txt").write_text(before + unit * size + after)
            began = time.process_time()
            rl.read_games("games.txt")
            seconds.append(time.process_time() - began)
        report(f"{name}, {count:,}", f"{seconds[0]:.3f} s; ten times as many, {seconds[1]:.3f} s")


def ten_times():
    report("Starting and doing nothing", cost("solve start --depth 1"))
    for count in (1000, 10_000):
        report(
            f"A match of {count:,} games",
            cost(f"eval --agent policy --opponent random --games {count}"),
        )
    for count in (20_000, 200_000):
        for search in rl.SEARCHES:
            report(f"A move of {search}:{count}", cost(f"play --agent {search}:{count}"))
    for count in (2000, 20_000):
        line = (
            f"train --overwrite --threads 1 --episodes {count} --eval-every {count} --eval-games 2"
        )
        report(f"Training on {count:,} games", cost(line))


main(__doc__, kills, fuzz, readers, ten_times)
