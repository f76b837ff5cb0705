"""Boards above 8x8. Run `speed` and `five_minutes` on an idle machine.

The baseline is the last commit whose wide boards were arrays of Python ints, taken from git.
"""

import sys

from common import (
    compare,
    main,
    mean_and_interval,
    recorded_moves,
    releases,
    report,
    rl,
    train,
    training_rounds,
    versus,
)

BASELINE = "454439f"
GAMES = 4096


def ratio(name, work_for, **options):
    modules = {name: rl, f"At {BASELINE}": releases.released_module(BASELINE)}
    rates = compare({label: work_for(module) for label, module in modules.items()}, **options)
    report("The ratio", mean_and_interval(rates[:, 0] / rates[:, 1]))


def speed():
    for size in 8, 9, 10, 12, 16:

        def rounds(module, size=size):
            return training_rounds(module, module.new_run_network({"board_size": size}, None))

        ratio(f"Moves of training, {size}x{size}", rounds, seconds=2)

    moves = recorded_moves(GAMES, 10)

    def steps(module):
        def work():
            games = module.Games(GAMES, 10)
            for squares in moves:
                games.step(squares)
            return len(moves) * GAMES

        return work

    ratio("Moves of Games.step, 10x10", steps, repeats=3)


def five_minutes():
    report("Default train, 10x10", train("ten", "--board-size 10"))
    report("The shipped network against it", versus("shipped", "ten.pt", "bestfirst:1", 600))


def baseline():
    """After `five_minutes`."""
    program = [sys.executable, releases.released_file(BASELINE)]
    report(f"The same at {BASELINE}", train("old", "--board-size 10", program=program))
    report("Today's against it", versus("ten.pt", "old.pt", "bestfirst:1", 600))


def largest():
    report("Default train, 16x16", train("sixteen", "--board-size 16"))


def warm_start():
    flags = "--board-size 10 --threads 1"
    warm = train("warm", f"{flags} --minutes 1 --init-checkpoint {rl.shipped_checkpoint(8)}")
    report("One minute from the shipped 8x8 network", warm)
    report("Two minutes from nothing", train("cold", f"{flags} --minutes 2"))
    report("Warm against cold", versus("warm.pt", "cold.pt", "bestfirst:1", 600))


main(__doc__, speed, five_minutes, largest, warm_start, optional=[baseline])
