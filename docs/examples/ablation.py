"""An ablation: does TD(λ) learn more from the same games than TD(0)? Two settings, three seeds.

From the repository's folder: PYTHONPATH=. python docs/examples/ablation.py [EPISODES] [GAMES]
"""

import sys

import numpy as np

from reversi_rl import load_agent, play_match, train

EPISODES = int(sys.argv[1]) if len(sys.argv) > 1 else 5000
GAMES = int(sys.argv[2]) if len(sys.argv) > 2 else 400
SEEDS = 0, 1, 2
STUDENTS_T = 4.30  # for a 95% interval from three values


def strength(seed, **settings):
    """The mean margin in discs against a fixed opponent."""
    network = train(board_size=6, episodes=EPISODES, seed=seed, eval_games=2, **settings)
    opponent = load_agent("level:4", board_size=6, seed=seed)
    return play_match(load_agent("bestfirst:1", network), opponent, GAMES, seed=seed).mean_margin


rows = {
    f"lambda {value}": [strength(seed, td_lambda=value) for seed in SEEDS] for value in (0, 0.6)
}
without, with_trace = np.array(list(rows.values()))
rows["Difference"] = differences = with_trace - without

print(f"{'Seed':12}" + "".join(f"{seed:8}" for seed in SEEDS) + f"{'Mean':>8}")
for name, margins in rows.items():
    print(f"{name:12}" + "".join(f"{margin:+8.1f}" for margin in (*margins, np.mean(margins))))

# The seed is the unit: more games against the opponent would not average out a run's luck.
mean, reach = differences.mean(), STUDENTS_T * differences.std(ddof=1) / len(SEEDS) ** 0.5
print(f"95% interval for the difference: {mean - reach:+.1f} to {mean + reach:+.1f} discs")
