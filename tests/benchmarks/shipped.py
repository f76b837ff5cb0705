"""The strength of the shipped networks. Needs gtp-rhino and the outside data."""

from common import disc_loss, level, main, match, report, rl

NETWORK = rl.shipped_checkpoint(8)


def endgames():
    for agent in ("policy", "mcts:120"):
        report(f"{agent}, mean disc loss", disc_loss(NETWORK, agent))


def policy():
    report("policy against greedy", match(NETWORK, "policy", "greedy", 1000))
    report("policy against level 3", match(NETWORK, "policy", level(3), 200))


def ladder():
    for agent in ("greedy", "alphabeta:2", "alphabeta:4", "policy", "mcts:10", "mcts"):
        report(f"{agent} against level 2", match(NETWORK, agent, level(2), 60, flags=""))


def small_board():
    for agent in ("policy", "mcts:120"):
        report(
            f"6x6, {agent} against alphabeta:5",
            match(rl.shipped_checkpoint(6), agent, "alphabeta:5", 100),
        )


def full_strength():
    report("1 s a move against level 4", match(NETWORK, "mcts", level(4), 40, "--move-time 1"))


main(__doc__, endgames, policy, ladder, small_board, full_strength)
