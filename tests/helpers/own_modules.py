"""A torch module such as a user writes, and a tiny run of it."""

import math

import torch
from support import TINY_FLAGS
from torch import nn

import reversi_rl as rl


class Mine(nn.Module):
    """With all that tends to go wrong: BatchNorm, dropout, buffers and a frozen layer."""

    calls = ()  # a list, to note each call's mode and whether it has gradients

    def __init__(self, size=4, width=16):
        super().__init__()
        self.frozen = nn.Linear(3 * size * size, width).requires_grad_(False)
        self.trunk = nn.Sequential(nn.BatchNorm1d(width), nn.Dropout(0.1), nn.Linear(width, width))
        self.policy, self.value = nn.Linear(width, size * size), nn.Linear(width, 1)
        self.register_buffer("mask", torch.tensor([0.123456, -math.inf]))

    def forward(self, planes):
        if isinstance(self.calls, list):
            self.calls.append((self.trunk[0].training, torch.is_grad_enabled()))
        hidden = self.trunk(self.frozen(planes.flatten(1))).relu()
        return self.spoil(self.policy(hidden), self.value(hidden)[:, 0].tanh())

    def spoil(self, logits, values):
        return logits, values


def train(module, **flags):
    return rl.train(**{**TINY_FLAGS, "episodes": 20, "network": module, **flags})


def same(first, second):
    ours, theirs = first.state_dict(), second.state_dict()
    return all(torch.equal(ours[name], theirs[name]) for name in ours)
