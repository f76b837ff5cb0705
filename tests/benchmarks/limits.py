"""Runs survive kills, parsers survive fuzzing, and cost grows no faster than the job."""

import contextlib
import tempfile
import textwrap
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


def seconds_to_read(text, is_good=True):
    """CPU time."""
    Path("games.txt").write_text(text, encoding="utf-8")
    began, was_read = time.process_time(), False
    with contextlib.suppress(rl.ReversiError):
        was_read = bool(rl.read_games("games.txt"))
    assert was_read == is_good, text[:80]
    return time.process_time() - began


def readers():
    """Ten times the input takes ten times as long, and a fault takes no longer than no fault."""
    record = rl.Record.of(support.random_game(8, 0))
    game = rl.transcript_text(record)
    for name, before, unit, count, after in (
        ("Games", "", game, 500, ""),
        ("Labelled games", "", f"Game one: {game}", 500, ""),
        ("Rows of a CSV", "name,moves\n", f"Ann,{game}", 500, ""),
        ("A line of dashes", "", "-", 100_000, "\nf5"),
        ("A title with dots", "Title ", ".", 100_000, "\nf5"),
        ("A PGN comment of blank lines", '[Event "x"]\n1. f5 {', "\n", 100_000, "} d6"),
    ):
        short, long = (
            seconds_to_read(before + unit * (times * count) + after) for times in (1, 10)
        )
        report(f"{name}, {count:,}", f"{short:.3f} s; ten times as many, {long:.3f} s")

    # `faulty` is a game that is illegal at move 3, and has a gap for more moves after that.
    for name, header, good, faulty, move in (
        ("Typed lines", "", game, "f5d6a1{}", "c3"),
        ("Wrapped lines", "", textwrap.fill(game, 20) + "\n\n", "f5 d6 a1 {}", "c3 "),
        ("CSV", "name,moves\n", f"Ann,{game}", "Ann,f5d6a1{}", "c3"),
        ("PGN", "", rl.pgn_text(record), '[Event "x"]\nf5 d6 a1 {}', "c3 "),
        ("GGF", "", rl.ggf_text(record), "(;GM[Othello]B[f5]W[d6]B[a1]{};)", "W[c3]"),
        ("SGF", "", rl.sgf_text(record), "(;GM[2];B[fe];W[df];B[aa]{})", ";W[cc]"),
    ):
        games = header + good * 1000
        read = seconds_to_read(games)
        refused = seconds_to_read(games + faulty.format(""), is_good=False)
        report(f"{name}, 1,000 games", f"{read:.2f} s; with a fault at the end, {refused:.2f} s")

        long_line = header + faulty.format(move * (20_000_000 // len(move)))
        refused = seconds_to_read(long_line, is_good=False)
        report(f"{name}, a line of 20 MB with a fault at move 3", f"{refused:.2f} s")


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
