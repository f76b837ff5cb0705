"""Every rule, trunk and board size learns. Each run gets one core at most."""

import functools
import itertools
from concurrent.futures import ThreadPoolExecutor

from common import command, main, match, report, rl, train


def rules_with(trunk):
    """The rules train at the same time, so each may get less than a core."""
    flags = f"--threads 1 --board-size 6 --minutes 3 --network {trunk} --algo "
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda algo: train(algo, flags + algo), rl.LEARNERS))
    for algo, run in zip(rl.LEARNERS, runs, strict=True):
        report(
            f"6x6 {algo} {trunk} ({run}) against random",
            match(f"{algo}.pt", "policy", "random", 1000),
        )


def alphazero():
    run = train("alphazero", "--threads 1 --board-size 6 --minutes 3 --algo alphazero")
    report(f"6x6 alphazero ({run}) against random", match("alphazero.pt", "policy", "random", 1000))


def pattern_rules():
    rules_with("pattern")


def conv_rules():
    rules_with("conv")


def every_game(white, board):
    """Black's margin in every game that Black can choose, which covers random and perfect play."""
    if board.is_over():
        return [board.margin()]
    moves = board.legal_moves() if board.turn == "black" else [white.choose(board)]
    return [margin for move in moves for margin in every_game(white, board.after(move))]


def tiny_board():
    run = train("tiny", "--threads 1 --board-size 4 --minutes 0.5")
    margins = every_game(rl.load_agent("policy", "tiny.pt"), rl.Board(4))
    won = f"wins {sum(margin < 0 for margin in margins)} of {len(margins)} possible games"
    report(f"4x4 ({run}), policy as White", f"{won}, by at least {-max(margins)}")


def largest_boards():
    for size, trunk in itertools.product((15, 16), rl.TRUNKS):
        run = train("large", f"--threads 1 --board-size {size} --network {trunk} --minutes 0.3")
        agent = "--agent mcts:8 --exact-empties 6"
        evaluating = command(f"eval --checkpoint large.pt {agent} --opponent random --games 4")[1]
        playing = command("play --checkpoint large.pt")[1]
        report(f"{size}x{size} {trunk}", f"train {run}; eval {evaluating} MB; play {playing} MB")


def warm_start():
    for trunk in rl.TRUNKS:
        start = functools.partial("--threads 1 --network {} {}".format, trunk)
        train("six", start("--board-size 6 --minutes 1"))
        train("warm", start("--minutes 0.5 --init-checkpoint six.pt"))
        train("cold", start("--minutes 0.5"))
        result = match("warm.pt", "policy", "policy", 600, "--opponent-checkpoint cold.pt")
        report(f"Warm against cold, {trunk}", result)


main(
    __doc__,
    alphazero,
    pattern_rules,
    conv_rules,
    tiny_board,
    largest_boards,
    warm_start,
)
