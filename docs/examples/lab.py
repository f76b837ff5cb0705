"""A lab: what does search add to a policy? docs/tutorial.md goes through it.

From the repository's folder: PYTHONPATH=. python docs/examples/lab.py [MINUTES] [GAMES]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from reversi_rl import load_agent, play_match, train

MINUTES = float(sys.argv[1]) if len(sys.argv) > 1 else 1
GAMES = int(sys.argv[2]) if len(sys.argv) > 2 else 200
SIMULATIONS = 0, 2, 8, 32, 128

network = train(algo="pg", board_size=6, minutes=MINUTES)  # the textbook actor-critic
opponent = load_agent("level:5", board_size=6, seed=0)

results = []
for count in SIMULATIONS:
    agent = load_agent(f"mcts:{count}" if count else "policy", network)
    results.append(result := play_match(agent, opponent, GAMES))
    low, high = result.score_ci
    print(f"{agent.name:9} {result.score:4.0%} ({low:.0%} to {high:.0%})")

scores = np.array([result.score for result in results])
errors = abs(np.array([result.score_ci for result in results]).T - scores)
figure, axes = plt.subplots(figsize=(7, 3.5), layout="tight")
axes.errorbar(list(map(str, SIMULATIONS)), 100 * scores, 100 * errors, marker="o", capsize=3)
axes.set(xlabel="Simulations a move", ylabel=f"Score against {opponent.name}, in %", ylim=(0, 100))
figure.savefig("lab.png")
