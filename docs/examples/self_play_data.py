"""Self-play data in AlphaZero's form: planes, the search's visit shares, and the outcome.

Paste it into a cell, or run from the repository's folder: python -m docs.examples.self_play_data
"""

import numpy as np

from reversi_rl import Board, load_agent

GAMES = 20
SIMULATIONS = 100  # for each move
SIZE = 6
SQUARES = [f"{column}{row + 1}" for row in range(SIZE) for column in "abcdef"]

agent, rng = load_agent(f"mcts:{SIMULATIONS}", board_size=SIZE), np.random.default_rng(0)


def visit_shares(rows):
    """[squares]. A search that ends in a proof has no use for visits: its move gets them all."""
    shares = np.zeros(len(SQUARES), np.float32)
    if sum(row.visits for row in rows) < SIMULATIONS:
        shares[SQUARES.index(rows[0].move)] = 1
    else:
        shares[[SQUARES.index(row.move) for row in rows]] = [row.visits for row in rows]
    return shares / shares.sum()


def one_game():
    board, turns = Board(SIZE), []
    while not board.is_over():
        if not (rows := agent.search(board)):
            board.push("pass")
            continue
        shares = visit_shares(rows)
        turns.append((board.observation(), shares, 1 if board.turn == "black" else -1))
        is_opening = len(turns) <= SIZE  # where drawing the moves makes the games differ
        board.push(rng.choice(SQUARES, p=shares) if is_opening else rows[0].move)
    return [(planes, shares, side * np.sign(board.margin())) for planes, shares, side in turns]


samples = [sample for _ in range(GAMES) for sample in one_game()]
planes, policy, outcome = map(np.array, zip(*samples, strict=True))
np.savez_compressed("self_play.npz", planes=planes, policy=policy, outcome=outcome)
print(f"Saved self_play.npz: planes {planes.shape}, policy {policy.shape}, outcome {outcome.shape}")
