"""The strength of the shipped networks. Needs gtp-rhino and the outside data."""

import json
from concurrent.futures import ThreadPoolExecutor

from common import command, disc_loss, level, main, match, report, rl, score

NETWORK = rl.shipped_checkpoint(8)


def endgames():
    for agent in ("policy", "mcts:120"):
        report(f"{agent}, mean disc loss", disc_loss(NETWORK, agent))


def policy():
    report("policy against greedy", match(NETWORK, "policy", "greedy", 1000))
    report("policy against level 3", match(NETWORK, "policy", level(3), 200))


def ladder():
    for agent in ("greedy", "alphabeta:1", "alphabeta:3", "policy", "mcts:10", "mcts"):
        report(f"{agent} against level 2", match(NETWORK, agent, level(2), 40, flags=""))


def small_board():
    for agent in ("policy", "mcts:120"):
        report(
            f"6x6, {agent} against alphabeta:4",
            match(rl.shipped_checkpoint(6), agent, "alphabeta:4", 100),
        )


def full_strength():
    """Two matches of 20 games, on a core each."""
    line = f"eval --json --checkpoint {NETWORK} --move-time 1 --opponent {level(4)} --games 20"
    with ThreadPoolExecutor() as pool:
        outputs = list(pool.map(command, (f"{line} --seed {seed}" for seed in (0, 1))))
    halves = [json.loads(out) for out, _ in outputs]
    whole = {key: (halves[0][key] + halves[1][key]) / 2 for key in ("score", "mean_margin")}
    whole["score_ci"] = rl.wilson_interval(whole["score"], 20)
    report("1 s a move against level 4", f"{score(whole)} in 40 games")


main(__doc__, endgames, policy, ladder, small_board, full_strength)
