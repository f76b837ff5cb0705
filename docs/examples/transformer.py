"""A network of one's own: a small transformer over the squares, against the default one on 6x6.

Paste it into a cell, or run from the repository's folder: python -m docs.examples.transformer
"""

import torch
from torch import nn

from reversi_rl import load_agent, play_match, train

SIZE, WIDTH = 6, 32
MINUTES = 2  # of training, for each of the two networks


class Transformer(nn.Module):
    """Each square is a token."""

    def __init__(self):
        super().__init__()
        self.content = nn.Linear(3, WIDTH)
        self.place = nn.Parameter(torch.randn(SIZE * SIZE, WIDTH))
        layer = nn.TransformerEncoderLayer(WIDTH, 2, 2 * WIDTH, dropout=0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, num_layers=2)
        self.policy = nn.Linear(WIDTH, 1)
        self.value = nn.Linear(WIDTH, 1)

    def forward(self, planes):  # [n, 3, size, size]
        squares = planes.flatten(2).transpose(1, 2)  # [n, squares, 3]
        tokens = self.encoder(self.content(squares) + self.place)  # [n, squares, WIDTH]
        logits = self.policy(tokens)[..., 0]  # [n, squares]
        values = self.value(tokens.mean(1))[:, 0].tanh()  # [n]
        return logits, values


torch.manual_seed(0)
budget = {"board_size": SIZE, "minutes": MINUTES, "eval_games": 20}
transformer = train(network=Transformer(), **budget)
default = train(**budget)
print(f"Games trained: transformer {transformer.episodes:,}, default {default.episodes:,}")

# bestfirst:1 looks one move ahead, and so compares what the networks' values have learned.
agents = (load_agent("bestfirst:1", network) for network in (transformer, default))
print(play_match(*agents, games=200))
