"""The shipped networks: their strength, the levels and the review.

The part `ntest` needs NTest, and `endgames` and `review` the outside data.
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
    release_file,
    release_module,
    report,
    rl,
    timed_match,
    versus,
)

NETWORK = rl.shipped_checkpoint(8)


def endgames():
    report("bestfirst at 0.2 s, disc loss", disc_loss(NETWORK, "bestfirst", move_time=0.2))
    report("policy, disc loss", disc_loss(NETWORK, "policy"))


def ntest():
    report("1 s a move against NTest at depth 12", against_ntest(NETWORK, 1, 12, 100))


def against_the_release():
    for size in (8, 6):
        theirs = release_file(f"checkpoints/pretrained_{size}x{size}.pt")
        for agent in ("mcts:30", "policy"):
            result = versus(rl.shipped_checkpoint(size), theirs, agent)
            report(f"{size}x{size} against the release's, {agent}", result)
    report("policy against greedy", match(NETWORK, "policy", "greedy", 1000))


def searches():
    """Both search with the release's network."""
    release, network = release_module(), release_file("checkpoints/pretrained_8x8.pt")

    class Release:
        def __init__(self, **options):
            self.mcts = release.load_agent("mcts", network, **options)

        def choose(self, board):
            return self.mcts.choose(release.Board.from_string(board.to_string()))

    for seconds, games in (0.02, 120), (0.1, 200):
        options = {"move_time": seconds, "exact_empties": 0}
        best_first = rl.load_agent("bestfirst", network, **options)
        result = timed_match(best_first, Release(**options), games)
        report(f"bestfirst against the release's mcts at {seconds} s", result)


def levels():
    """The higher levels are slow, and play fewer games."""
    for level, games in enumerate([600] * 6 + [300, 200, 60, 20], 1):
        below = f"level:{level - 1}" if level > 1 else "greedy"
        began = time.perf_counter()
        out, _ = command(f"rate {below} level:{level} --games {games} --json")
        player = json.loads(out)["players"][1]
        elo = f"{player['elo']:+.0f} Elo ({rl.span(player['elo_ci'], '+.0f')})"
        took = f"{games} games, {time.perf_counter() - began:.0f} s"
        report(f"level:{level} against {below}", f"{player['score']:.0%}, {elo}, {took}")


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
    reviewer = rl.build_reviewer("bestfirst", rl.AgentOptions(rl.NetworkChoice(NETWORK), 8))
    review("--agent", f"bestfirst:{reviewer.late.first.count}")


def review_time():
    path = data("games/tournament-1977.pgn")
    for game in (1, 2, 3):
        began = time.perf_counter()
        command(["analyze", path, "--game", game, "--checkpoint", NETWORK])
        report(f"Reviewing game {game}, with start-up", f"{time.perf_counter() - began:.1f} s")


main(
    __doc__, endgames, ntest, against_the_release, searches, levels, review, first_look, review_time
)
