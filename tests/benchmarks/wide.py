"""Boards above 8x8. Run `speed` and `five_minutes` on an idle machine."""

from common import compare, main, report, rl, train, training_rounds, versus


def speed():
    networks = (rl.untrained({"board_size": size}) for size in (8, 9, 10, 12, 16))
    compare({f"Moves of training on {one.size}": training_rounds(one) for one in networks}, 2)


def five_minutes():
    report("Default train, 10x10", train("ten", "--board-size 10"))
    report("The shipped network against it", versus("shipped", "ten.pt", "bestfirst:1", 600))


def largest():
    report("Default train, 16x16", train("sixteen", "--board-size 16 --threads 1"))


def warm_start():
    flags = "--board-size 10 --threads 1"
    warm = train("warm", f"{flags} --minutes 1 --init-checkpoint {rl.shipped_checkpoint(8)}")
    report("One minute from the shipped 8x8 network", warm)
    report("Two minutes from nothing", train("cold", f"{flags} --minutes 2"))
    report("Warm against cold", versus("warm.pt", "cold.pt", "bestfirst:1", 600))


main(__doc__, speed, five_minutes, largest, warm_start)
