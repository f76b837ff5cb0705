"""A lab: what does search add to a policy? docs/tutorial.md goes through it.

Paste it into a cell, or run from the repository's folder: python -m docs.examples.lab
"""

import matplotlib.pyplot as plt
import numpy as np

from reversi_rl import load_agent, play_match, train

EPISODES = 20_000  # games of self-play
GAMES = 200  # in each match
SIMULATIONS = 2, 8, 32, 128  # for each move
C_PUCTS = 0.1, 1.5, 20  # the larger, the more the search goes by the actor and not by the critic

network = train(algo="pg", board_size=6, episodes=EPISODES, eval_games=0)  # the actor-critic


def measured(agent):
    """Every agent gets the same openings, and an opponent with the same seed."""
    opponent = load_agent("level:5", board_size=6, seed=0)
    result = play_match(agent, opponent, GAMES)
    low, high = result.score_ci
    score = f"{result.score:4.0%} ({low:.0%} to {high:.0%})"
    print(f"{agent.name:26} {score}, margin {result.mean_margin:+.1f}")
    return result


def draw(axes, label, word, c_puct=None):
    """One curve: the score of a search, with more and more simulations."""
    agents = [load_agent(f"{word}:{count}", network, c_puct=c_puct) for count in SIMULATIONS]
    results = [measured(agent) for agent in agents]
    scores = 100 * np.array([result.score for result in results])
    intervals = 100 * np.array([result.score_ci for result in results])
    axes.errorbar(SIMULATIONS, scores, abs(intervals.T - scores), fmt="o-", capsize=3, label=label)


figure, axes = plt.subplots(figsize=(7, 4), layout="tight")
alone = measured(load_agent("policy", network))
axes.axhline(100 * alone.score, color="black", linestyle="--", label="the actor alone")
for c_puct in C_PUCTS:
    draw(axes, f"puct, c_puct {c_puct}", "puct", c_puct)
draw(axes, "mcts", "mcts")

axes.set(xlabel="Simulations a move", ylabel="Score against level:5, in %", ylim=(0, 100))
axes.set_xscale("log")
axes.set_xticks(SIMULATIONS, map(str, SIMULATIONS))
axes.minorticks_off()
axes.legend()
figure.savefig("lab.png")
