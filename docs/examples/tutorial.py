"""Train a network, and draw what it learned. docs/tutorial.md goes through it.

Paste it into a cell, or run from the repository's folder: python -m docs.examples.tutorial
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from reversi_rl import Board, Games, load_agent, load_network, play_match, train

EPISODES = 10_000  # games of self-play
GAMES = 200  # in each match between two snapshots


def learn():
    lines = []
    train(
        episodes=EPISODES,
        eval_games=GAMES // 2,
        snapshots=12,
        checkpoint="tutorial.pt",
        overwrite=True,
        on_metrics=lines.append,
    )
    paths = sorted(Path("tutorial.snapshots").glob("*.pt"))
    ages = sorted({0, 1, len(paths) // 5, len(paths) // 2, len(paths) - 1})
    return lines, [load_network(paths[age]) for age in ages]


def draw_curve(lines):
    games = [line["episodes"] for line in lines]
    low, high = np.array([line["margin_ci"] for line in lines]).T
    figure, axes = plt.subplots(figsize=(7, 3.5), layout="tight")
    axes.plot(games, [line["mean_margin"] for line in lines], "o-")
    axes.fill_between(games, low, high, alpha=0.2)
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set(xlabel="Games trained", ylabel=f"Mean margin against {lines[0]['opponent']}")
    figure.savefig("curve.png")


def draw_ratings(networks):
    """Each snapshot plays the one before it, and the differences add up."""
    agents = [load_agent("policy", network) for network in networks]
    gains = [play_match(*pair, games=GAMES).elo for pair in zip(agents[1:], agents, strict=False)]
    figure, axes = plt.subplots(figsize=(7, 3.5), layout="tight")
    axes.plot([network.episodes for network in networks], np.cumsum([0, *gains]), "o-")
    axes.set(xlabel="Games trained", ylabel="Elo above the untrained network")
    figure.savefig("ratings.png")


def favourite_openings(network, plies=3, count=3):
    """The likeliest lines after f5. The other three first moves are its mirror images."""
    lines = [(1.0, Board.from_transcript("f5"))]
    for _ in range(plies):
        longer = [
            (chance * next_chance, board.after(move))
            for chance, board in lines
            for move, next_chance in network.policy(board).items()
        ]
        lines = sorted(longer, key=lambda line: -line[0])[:20]
    return lines[:count]


def middle_games(count=600):
    """Positions from random play, so that every square is now and then a legal move."""
    games, rng, boards = Games(count // 30), np.random.default_rng(0), []
    for ply in range(45):
        games.step((rng.random((len(games), 64)) * games.legal()).argmax(1))
        if ply >= 15:
            boards += map(games.board, range(len(games)))
    return boards


def liking(network, boards):
    """[8, 8]: how often the policy plays a square when it can, over how often chance would."""
    played, by_chance = np.zeros((2, 8, 8))
    for board in boards:
        policy = network.policy(board)
        for move, probability in policy.items():
            cell = int(move[1]) - 1, "abcdefgh".index(move[0])
            played[cell] += probability
            by_chance[cell] += 1 / len(policy)
    by_chance = np.ma.masked_equal(over_all_views(by_chance), 0)  # the centre is never free
    return over_all_views(played) / by_chance


def over_all_views(grid):
    """The board's eight symmetries make eight samples of each."""
    return sum(np.rot90(side, turns) for side in (grid, grid.T) for turns in range(4))


def draw_heat_maps(networks):
    boards = middle_games()
    figure, row = plt.subplots(1, len(networks), figsize=(11, 2.5), layout="constrained")
    for axes, network in zip(row, networks, strict=True):
        doublings = np.ma.log2(liking(network, boards).clip(min=1e-3))
        image = axes.imshow(doublings, cmap="RdBu", vmin=-3, vmax=3)
        axes.set_facecolor("grey")
        axes.set_title(f"{network.episodes:,} games", fontsize=10)
        axes.set_xticks(range(8), "abcdefgh", fontsize=8)
        axes.set_yticks(range(8), range(1, 9), fontsize=8)
    scale = figure.colorbar(image, ax=row, shrink=0.8, label="Played, against chance")
    scale.set_ticks([-3, 0, 3], labels=["1/8", "1", "8"])
    figure.savefig("heat_maps.png")


lines, networks = learn()
draw_curve(lines)
draw_ratings(networks)
for chance, board in favourite_openings(networks[-1]):
    print(f"{chance:4.0%} {board.transcript()}")
draw_heat_maps(networks)
