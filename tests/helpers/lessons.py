"""A known 4x4 game, a network that solves it, and the samples that a rule draws from it."""

import functools

import numpy as np
import torch
from support import WHITE_PASSES_4X4, best_margin, pairs_of

import reversi_rl as rl
from reversi_rl import Board

GAME = Board.from_transcript(WHITE_PASSES_4X4 + "c1d1", 4)
TURNS = [board for board in GAME.history() if board.moves]
WON_BY_10 = 0.2 + 0.8 * np.tanh(2 * 10 / 16)  # Black's reward for that game


@functools.cache
def solved_4x4(own, opp):
    return best_margin(Board.at(GAME.rules, own, opp, True))


class Perfect(rl.Network):
    """Rates positions and moves by solving them."""

    def __init__(self):
        super().__init__(GAME.rules)
        self.unused = torch.nn.Parameter(torch.zeros(1))

    def heads(self, positions, policies):
        margins = np.array([solved_4x4(*pair) for pair in pairs_of(positions)])
        logits = np.where(positions.legal(), 0, rl.ILLEGAL).astype(np.float32)
        return torch.from_numpy(logits[:policies]), torch.from_numpy(self.final_values(margins))


def learner_for(model=None, **settings):
    start = rl.untrained({"board_size": 4, "width": 8, **settings})
    rule = rl.LEARNERS[start.settings.algo]
    return rule(start.settings, model or start.network, np.random.default_rng(0))


def lesson_of(game, network=None, **settings):
    learner = learner_for(network, **settings)
    squares = iter(game.played())
    rollout = rl.roll_out(
        rl.positions_of([game.origin()]),
        len(game.played()),
        lambda games: learner.score(learner.network, games, learner.rng),
        lambda games, scores: np.array([next(squares)]),
    )
    return learner, learner.samples(learner.network, rollout)
