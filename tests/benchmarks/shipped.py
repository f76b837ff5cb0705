"""The shipped networks: their strength, the levels and the review.

The part `ntest` needs NTest, and `endgames`, `six_by_six` and `review` the outside data.
"""

import json
import time

from common import (
    against_ntest,
    command,
    data,
    disc_loss,
    main,
    match,
    mean_and_interval,
    report,
    rl,
    score,
    timed_match,
    versus,
)
from releases import RELEASE, InAnotherScript, mcts_at_equal_time, released_file, released_module

NETWORK = rl.shipped_checkpoint(8)


def endgames():
    for agent in "policy", "bestfirst:200":
        report(f"8x8, {agent}, disc loss", disc_loss(NETWORK, agent))
    report("policy against greedy", match(NETWORK, "policy", "greedy", 1000))


def six_by_six():
    for agent in "policy", "bestfirst:200":
        report(f"6x6, {agent}, disc loss", disc_loss(rl.shipped_checkpoint(6), agent, "exact-6x6"))


def replaced(size):
    """The network of that size in the last release."""
    return released_file(RELEASE, f"checkpoints/pretrained_{size}x{size}.pt")


def against_the_release():
    for size in 6, 8, 10:
        for agent in "bestfirst:1", "policy":
            result = versus(rl.shipped_checkpoint(size), replaced(size), agent, 3000)
            report(f"{size}x{size}, {agent}, against the network of {RELEASE}", result)


def mcts_against_the_release():
    result = mcts_at_equal_time(rl, NETWORK, replaced(8), 0.05, 400)
    report(f"mcts at 0.05 s, against that of {RELEASE}", result)


def levels_against_the_release(size=8):
    """A level should mean what it meant."""
    script = released_module(RELEASE)
    for level in range(1, 8):
        now = rl.load_agent(f"level:{level}", "shipped", size, seed=0)
        then = InAnotherScript(script, script.load_agent(f"level:{level}", replaced(size), seed=1))
        result = rl.play_match(now, then, 400)
        report(f"{size}x{size}, level:{level} against that of {RELEASE}", score(vars(result)))


def other_levels_against_the_release():
    for size in 6, 10:
        levels_against_the_release(size)


def ntest():
    report("0.1 s a move against NTest at depth 10", against_ntest(NETWORK, 0.1, 10, 100))


def ntest_at_equal_time():
    """At this depth, NTest takes about as long for a move."""
    report("0.1 s a move against NTest at depth 17", against_ntest(NETWORK, 0.1, 17, 100))


def searches():
    agents = (rl.load_agent(word, NETWORK, move_time=0.02) for word in ("bestfirst", "mcts"))
    report("bestfirst against mcts at 0.02 s", timed_match(*agents, 100))


def levels_on(size, counts):
    """The higher levels are slow, and play fewer games."""
    for level, games in enumerate(counts, 1):
        below = f"level:{level - 1}" if level > 1 else "greedy"
        players = (
            rl.load_agent(word, "shipped", size, seed=level + at)
            for at, word in enumerate((f"level:{level}", below))
        )
        result = rl.play_match(*players, games)
        report(
            f"{size}x{size}, level:{level} against {below}",
            f"{score(vars(result))} in {games} games",
        )


def levels():
    levels_on(8, [200] * 7 + [60, 20, 6])


def top_level_time():
    players = (rl.load_agent(f"level:{level}", "shipped", seed=0) for level in (10, 9))
    report("level:10 against level:9", timed_match(*players, 2))


def levels_10x10():
    levels_on(10, [200] * 7 + [60, 20, 6])


def ladder(sizes=(8,)):
    """Each level should find itself."""
    for size in sizes:
        lines = (f"eval --json --agent level:{level} --board-size {size}" for level in range(2, 8))
        found = [json.loads(command(line)[0])["level"] for line in lines]
        report(f"{size}x{size}, levels 2 to 7 play like", found)


def other_ladders():
    ladder((6, 10))


def review(*flags):
    path = data("positions/endgames-18.obf")
    out, _ = command(["analyze", path, "--json", "--checkpoint", NETWORK, *flags])
    reviews = map(json.loads, out.splitlines())
    errors, charges = [], []
    for (board, best, scores), reviewed in zip(
        rl.read_solved_positions(path), reviews, strict=True
    ):
        ranking = {entry["move"]: entry["score"] for entry in reviewed["ranking"]}
        top = max(ranking.values())
        errors.append(abs(top - best))
        perfect = [board.name_of(square) for square in scores if scores[square] == best]
        charges += [top - ranking[move] for move in perfect]
    report("A position's score is off by", mean_and_interval(errors))
    blamed = sum(charge >= 4 for charge in charges)
    report("Perfect moves charged 4 or more", f"{blamed} of {len(charges)}")


def first_look():
    """With a named effort there is no second look. This is the default one late in a game."""
    review("--agent", f"bestfirst:{rl.DEFAULT_SIMULATIONS * rl.TUNED_EFFORTS[1][0]}")


def review_time():
    path = data("games/tournament-1977.pgn")
    for game in (1, 2, 3):
        began = time.perf_counter()
        command(["analyze", path, "--game", game, "--checkpoint", NETWORK])
        report(f"Reviewing game {game}, with start-up", f"{time.perf_counter() - began:.1f} s")


main(
    __doc__,
    endgames,
    six_by_six,
    against_the_release,
    mcts_against_the_release,
    levels_against_the_release,
    other_levels_against_the_release,
    ntest,
    ntest_at_equal_time,
    searches,
    levels,
    top_level_time,
    levels_10x10,
    ladder,
    other_ladders,
    review,
    first_look,
    review_time,
)
