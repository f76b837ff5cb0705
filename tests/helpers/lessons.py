"""A known 4x4 game, a network that solves it, and the samples that a rule draws from it."""

import numpy as np
import torch
from support import WHITE_PASSES_4X4, pairs_of

import reversi_rl as rl
from reversi_rl import Board

GAME = Board.from_transcript(WHITE_PASSES_4X4 + "c1d1", 4)
TURNS = [board for board in GAME.history() if board.moves]


class Perfect(rl.Network):
    """Rates positions and moves by solving them."""

    def __init__(self):
        super().__init__(rl.rules_for(4))
        self.unused = torch.nn.Parameter(torch.zeros(1))

    def heads(self, positions, policies):
        boards = [Board.at(self.rules, *pair, True) for pair in pairs_of(positions)]
        margins = np.array([rl.Search(board).run().score for board in boards])
        logits = np.where(positions.legal(), 0, rl.ILLEGAL).astype(np.float32)
        return torch.from_numpy(logits[:policies]), torch.from_numpy(self.final_values(margins))


def learner_for(model=None, **settings):
    settings = rl.settings_from({"board_size": 4, "width": 8, **settings})
    network = model or rl.BUILT_IN(settings)
    return rl.LEARNERS[settings.algo](settings, network, np.random.default_rng(0))


def lesson_of(game, network=None, **settings):
    learner = learner_for(network, **settings)
    rollout = rl.rollout_of(game, lambda games: learner.score(learner.network, games, learner.rng))
    return learner, learner.samples(learner.network, rollout)
