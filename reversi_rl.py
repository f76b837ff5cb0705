#!/usr/bin/env python3
# /// script
# requires-python = ">=3.11"
# dependencies = ["torch>=2.10", "numpy>=2.0", "tqdm>=4.66"]
# ///
"""Teach a network Reversi by self-play, measure how strong it became, and play against it.

    python reversi_rl.py train
    python reversi_rl.py eval --agent mcts
    python reversi_rl.py play --human-first

The network is an actor-critic, and plays by Monte Carlo tree search (MCTS).

The script has three parts, and you can stop after any. A section uses only sections above it.

1. The learner
    Basics            errors and type names
    Wide bitboards    only for boards above 8x8
    Rules             bitboards, and batches of positions
    Networks          the actor and the critic, on convolutions or on an n-tuple network
    Tree search       Monte Carlo tree search with PUCT, and best-first minimax
    Self-play         rollouts, exploration, the replay buffer
    Learning rules    TD(λ) on afterstates, REINFORCE, DQN, AlphaZero
    Training loop     play, learn, average, report
2. Using it
    Messages and files, Machine, Board, Records, Settings, Building a network, Older formats,
    Checkpoints, Finding a network, Warm starts, Runs, Run files, Ranks, Alpha-beta, Agents,
    Searches for play, Network agents, GTP client, Agent factory, Matches, Ratings, Review,
    Supervision, Python interface
3. Front ends
    Typed games, Game files, Study, Reports, GTP engine, HTTP server, HTTP bot, Terminal,
    Window, Plots, Flags, Commands, Main

One convention for signs holds throughout: a position is (own, opp), the discs of the side to
move and of its opponent, and a value belongs to the side to move, unless it is "for who moved".

The papers that comments name are listed in docs/learning.md.
"""

from __future__ import annotations

import sys

if sys.version_info < (3, 11):  # noqa: UP036 - an older Python would fail further down, obscurely
    sys.exit("error: reversi_rl needs Python 3.11 or later; get it from python.org")

import argparse
import atexit
import concurrent.futures
import contextlib
import copy
import csv
import ctypes
import errno
import filecmp
import functools
import gc
import glob
import http.client
import http.server
import importlib
import inspect
import io
import ipaddress
import itertools
import json
import marshal
import math
import numbers
import operator
import os
import pickle
import queue
import re
import shlex
import shutil
import signal
import socket
import socketserver
import struct
import subprocess
import tempfile
import textwrap
import threading
import time
import unicodedata
import urllib.parse
import warnings
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import asdict, dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import IO, Any, ClassVar, Literal, NamedTuple, NoReturn, Protocol, Self, TypeAlias, cast

try:
    import numpy as np
    import torch
    import torch.distributed as dist
    from torch import Tensor, nn
    from torch.nn import functional
    from torch.optim.adam import adam
    from tqdm import tqdm
except (KeyboardInterrupt, ModuleNotFoundError) as failure:
    # Importing torch takes seconds, and a command must not answer with a traceback meanwhile.
    if __name__ != "__main__":
        raise
    if isinstance(failure, KeyboardInterrupt):
        sys.exit(130)
    sys.exit(f"error: {failure}; run: pip install torch numpy tqdm")

__all__ = [
    "Board",
    "Games",
    "ReversiError",
    "load_agent",
    "load_network",
    "play_match",
    "read_games",
    "train",
]
__version__ = "0.4.0"

# ==================================================================================================
# Basics
# ==================================================================================================

Array: TypeAlias = np.typing.NDArray[Any]
Rng: TypeAlias = np.random.Generator
Found: TypeAlias = re.Match[str]


class ReversiError(Exception):
    """Bad input. The message is one line, with the cause and the way out."""


class RunError(ReversiError):
    """A failure while running, such as a full disk or an engine that died."""


def diverged(symptom: str) -> RunError:
    return RunError(f"training diverged ({symptom}); go on with a lower --learning-rate")


# ==================================================================================================
# Wide bitboards
# ==================================================================================================

# Up to 8x8 a board fits in one 64-bit word. If that is all you care for, skip to "Rules".


class Wide:
    """Stands in for an array of uint64 where a board takes several words, one array for each.

    Every operation is done word by word, and a shift carries bits from one word to the next.
    """

    def __init__(self, words: Iterable[Array]) -> None:
        self.words = list(words)  # the lowest first
        self.shape = self.words[0].shape

    @staticmethod
    def _word_by_word(operation: Callable[[Any, Any], Array]) -> Callable[[Wide, Any], Wide]:
        def method(self: Wide, other: Wide | int) -> Wide:
            if isinstance(other, Wide):
                return Wide(map(operation, self.words, other.words))
            return Wide(operation(word, word_of(other, at)) for at, word in enumerate(self.words))

        return method

    __and__ = __rand__ = _word_by_word(operator.and_)
    __or__ = __ror__ = _word_by_word(operator.or_)
    __xor__ = __rxor__ = _word_by_word(operator.xor)
    __ior__ = _word_by_word(operator.ior)

    def __invert__(self) -> Wide:
        return Wide(~word for word in self.words)

    def __mul__(self, kept: Array) -> Wide:
        return Wide(word * kept for word in self.words)

    def __lshift__(self, step: Array | int) -> Wide:
        shifted = [word << step for word in self.words]
        for higher, word in zip(shifted[1:], self.words, strict=False):
            higher |= word >> 64 - step
        return Wide(shifted)

    def __rshift__(self, step: Array | int) -> Wide:
        shifted = [word >> step for word in self.words]
        for lower, word in zip(shifted, self.words[1:], strict=False):
            lower |= word << 64 - step
        return Wide(shifted)

    def astype(self, kind: type[bool]) -> Array:
        """Which boards are not empty."""
        return np.asarray(functools.reduce(operator.or_, self.words), kind)

    def tolist(self) -> list[int]:
        boards = zip(*(word.tolist() for word in self.words), strict=True)
        return [sum(word << 64 * at for at, word in enumerate(board)) for board in boards]

    def __len__(self) -> int:
        return len(self.words[0])

    def __getitem__(self, rows: Any) -> Wide:
        return Wide(word[rows] for word in self.words)

    def __setitem__(self, rows: Any, boards: Wide) -> None:
        for word, new in zip(self.words, boards.words, strict=True):
            word[rows] = new

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Wide:
        """NumPy calls this for np.copy, np.stack and their like, which only move boards about."""
        boards, *rest = args  # one batch, or a list of them
        is_one = isinstance(boards, Wide)
        words = boards.words if is_one else zip(*(batch.words for batch in boards), strict=True)
        return Wide(function(word, *rest, **options) for word in words)


def word_of(board: int, at: int) -> int:
    return board >> 64 * at & 2**64 - 1


# ==================================================================================================
# Rules
# ==================================================================================================

# A bitboard is a set of squares, with bit `row * size + column` for each. It is a Python int for
# one position. For a batch it is an array of uint64, or `Wide` on boards above 8x8.
Bits: TypeAlias = Any
Cell: TypeAlias = tuple[int, int]  # row and column


def block_of(top: int, left: int, height: int, width: int) -> list[Cell]:
    return list(itertools.product(range(top, top + height), range(left, left + width)))


def words_of(bits: Bits) -> list[Array]:
    return bits.words if isinstance(bits, Wide) else [bits]


def occupied(bits: Bits) -> Array:
    """Which bitboards of a batch are not empty."""
    return np.asarray(bits.astype(bool))


def union(bits: Bits) -> Bits:
    """From bitboards [4, n], the squares [n] that are in any of the four."""
    return bits[0] | bits[1] | bits[2] | bits[3]


class Rules:
    """The rules on one board size. The same code serves one position and a whole batch.

    A shift moves every disc one square at once. On 8x8, `<< 1` is east, `<< 8` south, and
    `<< 7` and `<< 9` are the diagonals between. Those go "up", to higher bits, and `>>` "down".
    A shift binds tighter than `&`: `discs & own << step` are the discs one step up from `own`.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self.squares = size * size
        self.full = (1 << self.squares) - 1
        self.word_count = math.ceil(self.squares / 64)
        self.bit = self.batch([1 << square for square in range(self.squares)])

        centre = (size - 1) // 2
        black = self.mask([(centre, centre + 1), (centre + 1, centre)])
        white = self.mask([(centre, centre), (centre + 1, centre + 1)])
        self.start = black, white
        self.corners = self.mask(itertools.product((0, size - 1), (0, size - 1)))
        self.inside = self.mask(block_of(1, 1, size - 2, size - 2))  # all but the edges

        half = size // 2  # an odd board's middle lines are in no quarter
        top_lefts = itertools.product((0, size - half), repeat=2)
        self.quarters = [self.mask(block_of(top, left, half, half)) for top, left in top_lefts]

        # Under each of the eight symmetries, square q shows what stood on square views[:, q].
        grid = np.arange(self.squares).reshape(size, size)
        views = [np.rot90(side, turns) for side in (grid, grid.T) for turns in range(4)]
        self.views: Array = np.array([view.ravel() for view in views])

        # A disc on a side column flips only vertically; leaving it out stops runs from wrapping.
        self._west = self.mask(block_of(0, 0, size, size - 1))
        self._east = self.mask(block_of(0, 1, size, size - 1))
        inner = self._west & self._east
        steps, flippable = [1, size - 1, size, size + 1], [inner, inner, self.full, inner]
        self._axes = [(step, 2 * step, at) for step, at in zip(steps, flippable, strict=True)]

        # A batch takes all four axes in one pass: fewer, larger operations suit NumPy.
        column = np.array(steps, np.uint64)[:, None]  # [4 axes, 1]
        self._stacked_axes = [(column, 2 * column, self.batch(flippable)[:, None])]
        self._leaps = range((size - 3) // 2)  # a run grows by 1, by 1, then by 2 for each leap

    def __deepcopy__(self, memo: object) -> Rules:
        return self

    def mask(self, cells: Iterable[Cell]) -> int:
        return sum(1 << row * self.size + col for row, col in cells)

    def batch(self, boards: Sequence[int]) -> Bits:
        if self.word_count == 1:
            return np.array(boards, np.uint64)
        words = ([word_of(board, at) for board in boards] for at in range(self.word_count))
        return Wide(np.array(word, np.uint64) for word in words)

    def empty_boards(self, count: int) -> Bits:
        words = [np.zeros(count, np.uint64) for _ in range(self.word_count)]
        return words[0] if self.word_count == 1 else Wide(words)

    def moves(self, own: Bits, opp: Bits) -> Bits:
        """The squares where `own` can play: empty, and behind a run of opposing discs."""
        batch = type(own) is not int
        moves = 0
        for step, leap, flippable in self._stacked_axes if batch else self._axes:
            discs = opp & flippable
            up = discs & own << step
            down = discs & own >> step
            up |= discs & up << step
            down |= discs & down >> step

            pairs_up = discs & discs << step
            pairs_down = pairs_up >> step
            for _ in self._leaps:
                up |= pairs_up & up << leap
                down |= pairs_down & down >> leap
            moves |= up << step | down >> step

        empty = self.full ^ (own | opp)
        return empty & (union(moves) if batch else moves)

    def flips(self, own: Bits, opp: Bits, move: Bits) -> Bits:
        """The discs that flip when `own` plays on the empty square `move`, a single bit."""
        batch = type(move) is not int  # one position can skip the directions that have no run
        one_if_any: Callable[[Bits], Any] = occupied if batch else bool
        flips = 0
        for step, leap, flippable in self._stacked_axes if batch else self._axes:
            discs = opp & flippable

            # A run grows from the move, and flips if it ends at one of the mover's discs.
            up = discs & move << step
            if batch or up:
                up |= discs & up << step
                pairs = discs & discs << step
                for _ in self._leaps:
                    up |= pairs & up << leap
                flips |= up * one_if_any(own & up << step)

            down = discs & move >> step
            if batch or down:
                down |= discs & down >> step
                pairs = discs & discs >> step
                for _ in self._leaps:
                    down |= pairs & down >> leap
                flips |= down * one_if_any(own & down >> step)
        return union(flips) if batch else flips

    def play(self, own: Bits, opp: Bits, move: Bits) -> tuple[Bits, Bits]:
        """The position after a legal move, as the other side sees it."""
        flips = self.flips(own, opp, move)
        return opp ^ flips, own | flips | move

    def beside(self, bits: Bits) -> Bits:
        """The squares that have a neighbour in `bits`."""
        sideways = (bits & self._west) << 1 | (bits & self._east) >> 1
        wide = bits | sideways
        return (sideways | wide << self.size | wide >> self.size) & self.full

    def count(self, bits: Bits) -> Any:
        if type(bits) is int:
            return bits.bit_count()
        first, *others = map(np.bitwise_count, words_of(bits))
        return sum(others, first.astype(np.int64))  # uint8 would wrap when subtracted

    def margin(self, own: Bits, opp: Bits) -> Any:
        """The final score for `own`, with the empty squares going to the winner."""
        mine, theirs = self.count(own), self.count(opp)
        empty = self.squares - mine - theirs
        return mine - theirs + empty * (mine > theirs) - empty * (mine < theirs)

    def unpack(self, bits: Bits) -> Array:
        """Bitboards [...] as zeros and ones [..., squares]."""
        words = np.stack(words_of(bits), -1, dtype="<u8")  # [..., words]
        cells = np.unpackbits(words.ravel().view(np.uint8), bitorder="little")
        return cells.reshape(*bits.shape, 64 * self.word_count)[..., : self.squares]

    def pack(self, cells: Array) -> Bits:
        """Zeros and ones [..., squares] as bitboards [...]."""
        octets = np.zeros((*cells.shape[:-1], 8 * self.word_count), np.uint8)
        octets[..., : math.ceil(self.squares / 8)] = np.packbits(cells, -1, bitorder="little")
        words = np.moveaxis(octets.view("<u8"), -1, 0).copy()  # [words, ...]
        return words[0] if self.word_count == 1 else Wide(words)


rules_for = functools.cache(Rules)


class Positions:
    """A batch of positions with their legal moves: three bitboards [n]."""

    FEW = 6  # for each word. Below this, the rules are faster on plain ints than on arrays

    MANY = 10_000  # words. Above this, the arrays outgrow the processor's cache

    def __init__(self, rules: Rules, own: Bits, opp: Bits, moves: Bits | None = None) -> None:
        self.rules = rules
        self.own = own
        self.opp = opp
        self.moves = self._apply(rules.moves, own, opp) if moves is None else moves

    @classmethod
    def start(cls, rules: Rules, count: int) -> Positions:
        own, opp = (rules.batch([discs]) for discs in rules.start)
        return cls(rules, own, opp)[np.zeros(count, int)]

    def __len__(self) -> int:
        return len(self.own)

    def __getitem__(self, rows: Array | slice) -> Positions:
        if isinstance(rows, slice) and range(len(self))[rows] == range(len(self)):
            return self  # and so `every_move` is worked out only once
        return Positions(self.rules, self.own[rows], self.opp[rows], self.moves[rows])

    def _apply(self, rule: Callable[..., Bits], *boards: Bits) -> Bits:
        """`rule(*boards)`, in whichever way is fastest for that many."""
        count, most = len(boards[0]), self.MANY // self.rules.word_count
        if count < self.FEW * self.rules.word_count:
            plain_ints = (bits.tolist() for bits in boards)
            return self.rules.batch(list(map(rule, *plain_ints)))

        with np.errstate():  # which restores the buffer size
            np.setbufsize(256)  # NumPy copies a broadcast operand whose rows fit in its buffer
            if count <= most:
                return rule(*boards)
            parts = [slice(first, first + most) for first in range(0, count, most)]
            return np.concatenate([rule(*(bits[part] for bits in boards)) for part in parts])

    def empties(self) -> Array:
        return np.asarray(self.rules.squares - self.rules.count(self.own | self.opp))

    def replies(self) -> Bits:
        """Where the opponent could play, were it to move."""
        return self._apply(self.rules.moves, self.opp, self.own)

    def legal(self) -> Array:
        """The legal moves as booleans [n, squares]."""
        return self.rules.unpack(self.moves).view(bool)

    def allows(self, squares: Array) -> Array:
        """Whether each position's square is a legal move."""
        return occupied(self.moves & self.rules.bit[squares])

    def move_list(self) -> tuple[Array, Array]:
        """The row in the batch and the square of every legal move, in order of rows."""
        return np.divmod(np.flatnonzero(self.legal()), self.rules.squares)

    def flips(self, squares: Array) -> Bits:
        return self._apply(self.rules.flips, self.own, self.opp, self.rules.bit[squares])

    def play(self, squares: Array) -> Step:
        """Play one legal square in each position. This is the one place that handles passes."""
        flips = self.flips(squares)
        own = self.opp ^ flips
        opp = self.own | flips | self.rules.bit[squares]
        moves = self._apply(self.rules.moves, own, opp)
        sign = np.full(len(self), -1, np.float32)

        # A side with no move hands the turn back. If neither has one, the game is over.
        stuck = np.flatnonzero(~occupied(moves))
        own[stuck], opp[stuck] = opp[stuck], own[stuck]
        moves[stuck] = self._apply(self.rules.moves, own[stuck], opp[stuck])
        sign[stuck] = 1

        over = ~occupied(moves)
        margin = np.zeros(len(self), np.int64)
        margin[over] = self.rules.margin(own[over], opp[over])
        return Step(Positions(self.rules, own, opp, moves), sign, over, margin)

    @functools.cached_property
    def every_move(self) -> tuple[Array, Array, Step]:
        """The rows and squares of `move_list`, and where each of those moves leads."""
        rows, squares = self.move_list()
        return rows, squares, self[rows].play(squares)

    def restarted(self, over: Array) -> Positions:
        """With new games where `over`."""
        with_new_game = self.joined(Positions.start(self.rules, 1))
        return with_new_game[np.where(over, len(self), np.arange(len(self)))]

    def joined(self, other: Positions) -> Positions:
        pairs = (self.own, other.own), (self.opp, other.opp), (self.moves, other.moves)
        return Positions(self.rules, *map(np.concatenate, pairs))

    def planes(self) -> Array:
        """Zeros and ones [n, 3, size, size]: the mover's discs, the other's, the legal moves."""
        cells = self.rules.unpack(np.stack([self.own, self.opp, self.moves], 1))
        return np.ascontiguousarray(cells).reshape(-1, 3, self.rules.size, self.rules.size)

    def turned(self, view: Array) -> Positions:
        """The positions under one of `Rules.views`."""
        boards = self.own, self.opp, self.moves
        cells = (self.rules.unpack(bits).take(view, axis=1) for bits in boards)
        return Positions(self.rules, *map(self.rules.pack, cells))


class Step(NamedTuple):
    """Where a batch of moves led. Arrays are [n]."""

    after: Positions  # each has a legal move, unless it is over
    sign: Array  # times a value of `after` gives the value for who moved: -1, or +1 after a pass
    over: Array
    margin: Array  # where `over`, the final margin for who moved; else 0


@functools.cache
def square_weights(size: int) -> list[tuple[int, int]]:
    """The classic advice as (weight, bitboard): take corners and edges, not what is beside them."""
    by_distance = {(0, 0): 10, (0, 1): -2, (1, 1): -4} | {(0, far): 1 for far in range(2, 8)}
    cells: dict[int, list[Cell]] = {}
    for cell in block_of(0, 0, size, size):
        near, far = sorted(min(line, size - 1 - line) for line in cell)  # to the two edges
        cells.setdefault(by_distance.get((near, far), 0), []).append(cell)
    return [(weight, rules_for(size).mask(group)) for weight, group in cells.items() if weight]


def weighted_squares(rules: Rules, own: Bits, opp: Bits) -> Any:
    groups = square_weights(rules.size)
    return sum(weight * (rules.count(own & at) - rules.count(opp & at)) for weight, at in groups)


# ==================================================================================================
# Networks
# ==================================================================================================

ILLEGAL = -1e9  # the logit of an illegal move: finite, so that 0 * log p is 0


def reward(result: Array, margin_share: Array) -> Array:
    """From the result, -1 to 1, and the margin as a share of the board.

    The margin tells the network far more than the result alone, and the step at zero keeps a
    narrow win well above a draw.
    """
    return np.asarray(0.2 * result + 0.8 * np.tanh(2 * margin_share))


def outcome_value(margins: Array, squares: int) -> Array:
    """The reward for finished games, from -1 to 1."""
    return np.asarray(reward(np.sign(margins), margins / squares), np.float32)


SHARES = np.linspace(-1, 1, 129)  # of the board, as a margin
SMOOTH_VALUES = reward(np.tanh(8 * SHARES), SHARES)


def value_in_discs(values: Array, squares: int) -> Array:
    """Roughly undoes `outcome_value`, with the step smoothed, since the result is uncertain."""
    return np.asarray(np.interp(values, SMOOTH_VALUES, squares * SHARES), np.float32)


def softmax(scores: Array, temperature: float = 1) -> Array:
    return torch.softmax(torch.from_numpy(scores) / temperature, dim=-1).numpy()


@contextlib.contextmanager
def full_precision() -> Iterator[None]:
    """A caller may have asked torch for rounded matrix products, but ours compute table rows."""
    products = cast(Any, torch.backends.mkldnn).matmul
    if (asked := products.fp32_precision) not in ("none", "ieee"):
        products.fp32_precision = "ieee"
    try:
        with contextlib.ExitStack() as stack:
            for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
                stack.enter_context(torch.autocast(device, enabled=False))
            yield
    finally:
        if asked not in ("none", "ieee"):
            products.fp32_precision = "none"  # which inherits torch's general setting
            if products.fp32_precision != asked:
                products.fp32_precision = asked


class Network(nn.Module, ABC):
    """An actor-critic for either colour: the policy head acts, and the value head criticises."""

    CHUNK = 10_000  # positions in one pass outside training, if each is one word
    GAINS_FROM_GPU = False
    WITHOUT_GRADIENTS: Callable[[], Any] = torch.inference_mode

    def __init__(self, rules: Rules, *shape: int) -> None:
        super().__init__()
        self.rules = rules
        self.policy_share = 1.0  # of the samples on which it pays to train the policy as well
        self.policy_pull = 1.0  # less where the policy's gradient would disturb the value
        self.shaping = 0.0  # the weight of `potential`
        self.counts_margin = True  # whether the reward is `outcome_value`, or only win and loss
        self.device = torch.device("cpu")

    @abstractmethod
    def heads(self, positions: Positions, with_policy: int) -> tuple[Tensor, Tensor]:
        """Logits [k, squares] for the first k = `with_policy` positions, and values [n] for all."""

    def forward(
        self, positions: Positions, with_policy: int | None = None
    ) -> tuple[Tensor, Tensor]:
        """Logits [n, squares] and values [n] to learn from. An illegal move's logit is ILLEGAL."""
        with_policy = len(positions) if with_policy is None else with_policy
        with full_precision():
            logits, values = self.heads(positions, with_policy)
        if self.shaping:
            # Rewarding each change of a potential turns a value V into V - potential. The head
            # learns that, and adding the potential back gives every caller the unbiased V.
            values = values + self.tensor(self.potential(positions))
        return logits, values

    def predict(self, positions: Positions, policy: bool = True) -> tuple[Array, Array]:
        """Logits [n, squares] and values [n] to play by."""
        logits = np.empty((len(positions) if policy else 0, self.rules.squares), np.float32)
        values = np.empty(len(positions), np.float32)
        most = self.CHUNK // self.rules.word_count
        with self.WITHOUT_GRADIENTS():
            for first in range(0, len(positions), most):
                chunk = slice(first, first + most)
                outputs = self(positions[chunk], None if policy else 0)
                logits[chunk], values[chunk] = (output.cpu().numpy() for output in outputs)
        return logits, values

    def values(self, positions: Positions) -> Array:
        """Values alone, which cost far less."""
        return self.predict(positions, policy=False)[1]

    def final_values(self, margins: Array) -> Array:
        """The reward for finished games, on the scale of this network's values."""
        if self.counts_margin:
            return outcome_value(margins, self.rules.squares)
        return np.asarray(np.sign(margins), np.float32)

    def afterstate_values(self, step: Step) -> Array:
        """What each move was worth [n] to who made it, judged by the position that it led to."""
        values: Array = step.sign * self.values(step.after)
        values[step.over] = self.final_values(step.margin[step.over])
        return values

    def potential(self, positions: Positions) -> Array:
        """For reward shaping: a hand-made guess at the value, from the lead in good squares."""
        weights = square_weights(self.rules.size)
        best_lead = sum(weight * at.bit_count() for weight, at in weights if weight > 0)
        lead = weighted_squares(self.rules, positions.own, positions.opp)
        return np.asarray(lead * (self.shaping / best_lead), np.float32)

    def seeded(self, seed: Any) -> contextlib.AbstractContextManager[object]:
        """For a network that draws random numbers while it learns. The built-in ones do not."""
        return contextlib.nullcontext()

    def tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.device)


class ConvNetwork(Network):
    """A residual convolutional network: the usual choice, and far slower on a CPU."""

    CHUNK = 256
    GAINS_FROM_GPU = True

    def __init__(self, rules: Rules, width: int, depth: int, layout: int = 0) -> None:
        super().__init__(rules)
        conv = functools.partial(nn.Conv2d, out_channels=width, kernel_size=3, padding=1)
        self.stem = conv(4)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.ReLU(), conv(width), nn.ReLU(), conv(width)) for _ in range(depth)
        )
        self.policy = nn.Linear(width, 1)
        self.value = nn.Sequential(nn.Linear(width, width), nn.SiLU(), nn.Linear(width, 1))

    def heads(self, positions: Positions, with_policy: int) -> tuple[Tensor, Tensor]:
        planes = self.tensor(positions.planes()).float()  # [n, 3, size, size]
        on_board = torch.ones_like(planes[:, :1])  # tells empty squares from the padding
        planes = torch.cat([planes, on_board], 1)

        hidden = self.stem(planes.contiguous(memory_format=torch.channels_last))
        for block in self.blocks:
            hidden = hidden + block(hidden)  # [n, width, size, size]
        hidden = hidden.permute(0, 2, 3, 1).flatten(1, 2).relu()  # [n, squares, width]

        illegal = planes[:, 2].flatten(1) == 0  # [n, squares]
        logits = self.policy(hidden)[..., 0].masked_fill(illegal, ILLEGAL)
        values = self.value(hidden.sum(1) / self.rules.size)[:, 0]  # [n]
        return logits[:with_policy], values


# The default trunk is an n-tuple network (Lucas 2008) with small dense layers on top. An n-tuple,
# or pattern, is a fixed list of squares. Their contents, read as a base-3 number with 0 for empty,
# 1 for own (X) and 2 for opposing (O), pick one row of a learned table. For "block 3x3":
#
#         a b c          digits
#       1 X O .          1 2 0
#       2 . O .    ->    0 2 0    ->    120020001 in base 3 = 11,098    ->    a row of 32 numbers
#       3 . . X          0 0 1
#
# Each pattern is read in every place that the board's symmetries give it, 70 in all on 8x8, and
# the rows are added up. A position thus touches few weights, which is why it is fast on a CPU.
#
# Those patterns see where the discs are, but not who can play where, which depends on discs far
# away. So a few access patterns, of four squares each, read that from the rules. They are read in
# base 9: an empty square is 0 only if nobody can play there. It is 3 if the mover can (x), 4 if the
# other side can (o) and 5 if both can (*). A hole, which has no empty neighbour, adds 3 more.
#
#         b c          digits
#       1 x O          3 2
#       2 * .    ->    5 0    ->    3250 in base 9 = 2,394    ->    a row of a second table


LAYOUT = 2  # of the patterns. A checkpoint records it, since its tables fit no other


def value_patterns(size: int, layout: int) -> dict[str, list[Cell]]:
    """The patterns behind the value, measured from a corner. None has over ten squares."""
    one_ended = layout == 1 and size > 8  # that layout cut long lines off, and learned more slowly

    def ends(line: list[Cell], each: int = 4) -> list[Cell]:
        """A line that is too long loses its middle, which matters least."""
        return line[:8] if one_ended else line[:each] + line[each:][-each:]

    half = (size + 1) // 2
    edge = block_of(0, 0, 1, size)
    patterns = {"row 0": ends(edge, 5)}
    for row in range(1, min(4, half)):
        patterns[f"row {row}"] = ends(block_of(row, 0, 1, size))
    for offset in range(min(5, size - 2)):
        patterns[f"diagonal {offset}"] = ends([(i, i + offset) for i in range(size - offset)])

    x_squares = [(1, 1)] if one_ended else [(1, 1), (1, size - 2)]
    patterns |= {
        "edge": ends(edge) + x_squares,
        "block 3x3": block_of(0, 0, 3, 3),
        "block 2x5": block_of(0, 0, 2, min(5, size)),
        "block inside": block_of(1, 1, 3, 3),
        "block triangle": [cell for cell in block_of(0, 0, 4, 4) if sum(cell) < 4],
    }
    for top in range(min(3, half - 1) if size > 5 else 0):
        left = 2 if one_ended else max(2, size // 2 - 2)
        patterns[f"block beside row {top}"] = block_of(top, left, 2, 4)

    centre = range(3, (size - 1) // 2, 2)  # only boards above 8x8 have one left to cover
    for top, left in itertools.combinations_with_replacement(centre, 2):
        patterns[f"block at {top} {left}"] = block_of(top, left, 3, 3)
    return patterns


def access_patterns(size: int) -> dict[str, list[Cell]]:
    """Along the edges, where it matters most who can play: a move there is seldom undone."""
    patterns = {
        "corner": [(0, 0), (0, 1), (0, 2), (1, 1)],
        "block on the edge": block_of(0, 1, 1, min(4, size - 1)),
    }
    for top in 0, 1:
        for left in range(1 + top, (size - 1) // 2):
            patterns[f"block at {top} {left}"] = block_of(top, left, 2, 2)
    return patterns


def move_patterns(size: int, row: int, col: int) -> list[list[Cell]]:
    """The ten patterns behind the logit of a move on (row, col), as offsets from the move."""
    directions = (0, 1), (1, 0), (1, 1), (1, -1)
    lines = [[(i * down, i * right) for i in range(-3, 8)] for down, right in directions]
    blocks = [block_of(top, left, 3, 3) for top, left in ((-1, -1), (0, 0), (0, -2), (-2, 0))]
    edges = [block_of(-row, -col, 1, 8), block_of(-row, -col, 8, 1)]

    board = set(block_of(-row, -col, size, size)) - {(0, 0)}
    clipped = [[cell for cell in cells if cell in board] for cells in lines + blocks + edges]
    return [sorted(cells, key=lambda cell: math.hypot(*cell))[:7] for cells in clipped]  # nearest


class Pattern(NamedTuple):
    cells: list[Cell]  # one for each digit
    rows: Array  # [base] * digits: the table row for each content


class PatternReader:
    """Reads patterns in all their places, and finds the table row for each. It learns nothing."""

    def __init__(self, rules: Rules, patterns: Mapping[str, list[Cell]], base: int) -> None:
        self.patterns: dict[str, Pattern] = {}
        columns, offsets, row_of_number = [], [], []
        numbers_used = rows_used = 0
        for name, cells in patterns.items():
            squares = [row * rules.size + col for row, col in cells]
            placements = rules.views[:, squares].tolist()  # [8, digits]
            by_squares = {frozenset(placement): placement for placement in placements}
            for placement in by_squares.values():  # no set of squares is read twice
                columns.append(torch.zeros(rules.squares))
                columns[-1][placement] = float(base) ** torch.arange(len(cells)).flip(0)  # 9, 3, 1
                offsets.append(numbers_used)

            # Where a pattern is its own mirror image, mirrored contents share one row.
            numbers = lowest = np.arange(base ** len(cells)).reshape([base] * len(cells))
            for placement in placements:
                if set(placement) == set(squares):
                    mirrored = numbers.transpose([squares.index(square) for square in placement])
                    lowest = np.minimum(lowest, mirrored)
            _, ranks = np.unique(lowest.ravel(), return_inverse=True)  # 0, 1, 2, ... with no gaps
            rows = rows_used + ranks

            self.patterns[name] = Pattern(cells, rows.reshape(numbers.shape))
            row_of_number.append(rows)
            numbers_used += numbers.size
            rows_used = rows.max() + 1

        self._digit_weights = torch.stack(columns, 1)  # [squares, placements]
        self._offsets = torch.tensor(offsets).int()  # [placements]
        self._row_of_number = torch.from_numpy(np.concatenate(row_of_number)).int()
        self._shares_rows = rows_used < numbers_used

    def rows(self, digits: Tensor) -> Tensor:
        """From [n, squares], [n, placements]. One matrix product gives every number."""
        numbers = (digits @ self._digit_weights).int().add_(self._offsets)
        if not self._shares_rows:
            return numbers
        return self._row_of_number.index_select(0, numbers.flatten()).view_as(numbers)


class PatternIndex:
    """Finds the table rows that a position reads. It learns nothing."""

    # A square's kind is its distance to the two nearest edges, up to 3: (0, 0) is a corner.
    KINDS = tuple(itertools.combinations_with_replacement(range(4), 2))

    def __init__(self, rules: Rules, layout: int) -> None:
        self.rules = rules
        self.discs = PatternReader(rules, value_patterns(rules.size, layout), base=3)
        self.access = PatternReader(rules, access_patterns(rules.size), base=9)

        # Symmetry gives each square a twin in the top left eighth of the board.
        self._twins = [divmod(int(square), rules.size) for square in rules.views.min(0)]
        self.kind = np.array([self.KINDS.index((min(r, 3), min(c, 3))) for r, c in self._twins])
        self._index_move_patterns()

    def __deepcopy__(self, memo: object) -> PatternIndex:
        return self

    def _index_move_patterns(self) -> None:
        self.move_patterns: dict[str, Pattern] = {}
        size = self.rules.size
        placements, offsets = [], []
        rows_used = 0
        for square, (row, col) in enumerate(self._twins):
            view = next(view for view in self.rules.views if view[row * size + col] == square)
            kind = self.KINDS[self.kind[square]]
            for number, cells in enumerate(move_patterns(size, *kind)):
                name = f"{kind} {number}"  # squares of one kind share their tables
                if name not in self.move_patterns:
                    rows = rows_used + np.arange(3 ** len(cells)).reshape([3] * len(cells))
                    self.move_patterns[name] = Pattern(cells, rows)
                    rows_used += rows.size
                placement = [view[(row + down) * size + col + right] for down, right in cells]
                placements.append([size * size] * (7 - len(cells)) + placement)  # leading zeros
                offsets.append(self.move_patterns[name].rows.min())

        self._move_squares = np.array(placements, np.int32).reshape(size * size, 10 * 7)
        self._move_powers = 3.0 ** torch.arange(7).flip(0)
        self._move_offsets = torch.tensor(offsets).int().view(size * size, 10)

    def digits(self, planes: Planes) -> tuple[Tensor, Tensor]:
        """Each [n, squares]: the digits of the disc patterns, and those of the access patterns."""
        is_open = planes.moves | planes.replies
        empty = self.rules.full ^ (planes.own | planes.opp)
        holes = is_open & ~self.rules.beside(empty)
        own, opp, mover, other, anyone, hole = self.rules.unpack(
            np.stack([planes.own, planes.opp, planes.moves, planes.replies, is_open, holes])
        )
        discs = own + opp + opp
        access = discs + mover + 2 * (other + anyone) + 3 * hole
        return torch.from_numpy(discs).float(), torch.from_numpy(access).float()

    def move_rows(self, digits: Tensor, rows: Array, squares: Array) -> Tensor:
        """[moves, 10], for the moves of `Positions.move_list`."""
        padded = functional.pad(digits, (0, 1))  # [n, squares + 1], with a last zero
        read = self._move_squares.take(squares, 0)  # [moves, 10 * 7]
        read += (rows[:, None] * padded.shape[1]).astype(np.int32)
        contents = padded.flatten().index_select(0, torch.from_numpy(read).flatten())
        numbers = (contents.view(-1, 7) @ self._move_powers).view(-1, 10)  # [moves, 10]
        return numbers.int() + self._move_offsets.index_select(0, torch.from_numpy(squares))


pattern_index = functools.cache(PatternIndex)


class PatternTable(nn.Module):
    """Many patterns' tables in one matrix, which `RowRmsProp` trains.

    As a parameter it would get a gradient as large as itself, nearly all zeros. So it is a buffer,
    and notes the gradients of its lookups itself.
    """

    weight: Tensor

    def __init__(self, patterns: Mapping[str, Pattern], width: int, rate_factor: float) -> None:
        super().__init__()
        self.patterns = patterns
        self.rate_factor = rate_factor  # multiplies the learning rate
        rows = 1 + max(int(pattern.rows.max()) for pattern in patterns.values())
        self.register_buffer("weight", torch.zeros(rows, width))
        self.moved = torch.zeros(rows, dtype=torch.bool)  # since the ranks last averaged
        self.lookups: list[tuple[Tensor, Tensor]] = []  # rows read, and the gradient of their sum

    def forward(self, rows: Tensor) -> Tensor:
        """The sum [n, width] of the table's `rows` [n, k]."""
        sums = functional.embedding_bag(rows.to(self.weight.device), self.weight, mode="sum")
        if torch.is_grad_enabled():
            leaf: Any = sums.requires_grad_()
            leaf.register_hook(lambda gradient: self.lookups.append((rows, gradient)))
        return sums

    def take_gradient(self) -> tuple[Tensor, Tensor]:
        """The rows [r] that backward passes have reached, and their gradients [r, width]."""
        read = torch.cat([rows for rows, _ in self.lookups]).numpy()  # [n, k]
        gradients = torch.cat([gradient for _, gradient in self.lookups])  # [n, width]
        self.lookups.clear()

        # A row's gradient is the sum over the samples that read it. With the reads sorted by row,
        # those sums are one more lookup, which is far faster than adding them one by one.
        # NumPy sorts short numbers fastest, so one number holds both the row and the sample.
        bits = len(read).bit_length()
        kind = np.min_scalar_type(len(self.weight) << bits)
        keys = read.astype(kind) << bits | np.arange(len(read), dtype=kind)[:, None]  # [n, k]
        keys = np.sort(keys.ravel())
        rows, samples = keys >> bits, keys & 2**bits - 1

        starts = np.flatnonzero(np.append(True, rows[1:] != rows[:-1]))
        sums = functional.embedding_bag(
            self._indices(samples), gradients, self._indices(starts), mode="sum"
        )
        return self._indices(rows[starts]), sums

    def _indices(self, numbers: Array) -> Tensor:
        return torch.from_numpy(numbers.astype(np.int64)).to(self.weight.device)


def by_name(named: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A network's tensors, by the names that they have with or without `torch.compile`."""
    return {name.replace("_orig_mod.", ""): tensor for name, tensor in named}


def weights_of(network: Network) -> dict[str, Tensor]:
    return by_name(network.state_dict().items())


def tables_of(network: Network) -> dict[str, PatternTable]:
    return {name: part for name, part in network.named_modules() if isinstance(part, PatternTable)}


def fill(tensors: Mapping[str, Any], source: Mapping[str, Any]) -> None:
    """Copy each tensor from its namesake in `source`, through any depth of dicts."""
    for name, tensor in tensors.items():
        (fill if isinstance(tensor, dict) else Tensor.copy_)(tensor, source[name])


# Three optimisers share the weights. Each keeps all that it remembers in `state`, under the names
# of its weights, so that a network can gain a layer and still go on from an older checkpoint.


class RowRmsProp:
    """RMSProp that moves only the table rows that were read, with one mean square for each row."""

    DECAY = 0.999

    def __init__(self, network: Network) -> None:
        self.tables = tables_of(network)
        self.state = {
            name: one.weight.new_zeros(len(one.weight)) for name, one in self.tables.items()
        }
        self.state["steps"] = torch.tensor(0)

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        self.state["steps"] += 1
        bias_correction = 1 - self.DECAY ** int(self.state["steps"])
        for name, table in self.tables.items():
            if not table.lookups:
                continue
            rows, gradient = table.take_gradient()

            squares = torch.linalg.vector_norm(gradient, dim=1).square() / gradient.shape[1]  # [r]
            means = (
                self.state[name].mul_(self.DECAY).index_add_(0, rows, squares, alpha=1 - self.DECAY)
            )
            typical = (means.index_select(0, rows) / bias_correction).sqrt() + 1e-9  # [r]

            step_sizes = learning_rate * table.rate_factor / typical
            updated = table.weight.index_select(0, rows).addcmul_(gradient, -step_sizes[:, None])
            table.weight.index_copy_(0, rows, updated)
            table.moved.index_fill_(0, rows.cpu(), True)


def is_matrix(weights: Tensor) -> bool:
    """One with only a few rows or columns, such as an output layer, is too thin to count."""
    return weights.ndim > 1 and min(weights.flatten(1).shape) > 8


class Muon:
    """Momentum for weight matrices, orthogonalised before each step (Jordan et al. 2024).

    A gradient is dominated by a few directions. Giving all of them the same length lets the rare
    ones learn too, which makes these small layers learn much sooner than Adam does.
    """

    MOMENTUM = 0.9
    RATE_FACTOR = 0.6

    def __init__(self, network: Network) -> None:
        self.weights = by_name(one for one in network.named_parameters() if is_matrix(one[1]))
        self.state = {name: torch.zeros_like(weights) for name, weights in self.weights.items()}

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        for name, weights in self.weights.items():
            if weights.grad is not None:
                momentum = self.state[name].lerp_(weights.grad, 1 - self.MOMENTUM)
                nesterov = weights.grad.lerp(momentum, self.MOMENTUM).flatten(1)
                step_size = learning_rate * self.RATE_FACTOR * math.sqrt(max(nesterov.shape))
                weights.sub_(step_size * orthogonalised(nesterov).reshape_as(weights))


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values near 1, by five Newton-Schulz iterations."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (torch.linalg.vector_norm(matrix) + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        factor = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)  # beta G + alpha G G
        matrix = torch.addmm(matrix, factor, matrix, beta=3.4445)  # beta M + factor M
    return matrix


class Adam:
    """PyTorch's Adam for the other weights. Its class would take seconds to import a compiler."""

    def __init__(self, network: Network) -> None:
        self.weights = by_name(one for one in network.named_parameters() if not is_matrix(one[1]))
        self.state = {
            name: {
                "exp_avg": torch.zeros_like(weights),
                "exp_avg_sq": torch.zeros_like(weights),
                "step": torch.zeros((), dtype=torch.float32, device=weights.device),
            }
            for name, weights in self.weights.items()
        }

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        names = [name for name, weights in self.weights.items() if weights.grad is not None]
        adam(
            params=[self.weights[name] for name in names],
            grads=[self.weights[name].grad for name in names],
            exp_avgs=[self.state[name]["exp_avg"] for name in names],
            exp_avg_sqs=[self.state[name]["exp_avg_sq"] for name in names],
            state_steps=[self.state[name]["step"] for name in names],
            max_exp_avg_sqs=[],
            lr=learning_rate,
            beta1=0.9,
            beta2=0.99,
            eps=1e-8,
            weight_decay=0,
            amsgrad=False,
            maximize=False,
            fused=True,
        )


class Planes(NamedTuple):
    """What no small pattern can show, as bitboards [n]."""

    own: Bits
    opp: Bits
    moves: Bits
    replies: Bits
    beside_own: Bits  # empty squares, where the other side may get moves later
    beside_opp: Bits
    odd_moves: Bits  # into a quarter with an odd number of empty squares, to have the last move
    odd_replies: Bits
    contested: Bits  # where both sides can play


class Features:
    """Counts that the rules give, for the pattern network. It learns nothing."""

    COUNTS = len(Planes._fields) * len(PatternIndex.KINDS) + 1
    EFFECTS = 21

    def __init__(self, rules: Rules, kind: Array) -> None:
        self.rules = rules
        members = np.arange(len(PatternIndex.KINDS))[:, None] == kind  # [kinds, squares]
        self._kinds = rules.pack(members)[:, None]  # [kinds, 1]
        scales = np.tile(1 / np.maximum(4, members.sum(1) // 2), len(Planes._fields))
        self._scales = torch.tensor([*scales, 1]).float()  # keep the counts near 1
        self._quarters = rules.batch(rules.quarters)[:, None]  # [4, 1]

    def planes(self, positions: Positions) -> Planes:
        own, opp, moves = positions.own, positions.opp, positions.moves
        replies = positions.replies()
        empty = self.rules.full ^ (own | opp)
        is_odd = (self.rules.count(empty & self._quarters) & 1).astype(bool)  # [4, n]
        odd = union(self._quarters * is_odd)
        return Planes(
            own,
            opp,
            moves,
            replies,
            beside_own=self.rules.beside(own) & empty,
            beside_opp=self.rules.beside(opp) & empty,
            odd_moves=moves & odd,
            odd_replies=replies & odd,
            contested=moves & replies,
        )

    def counts(self, planes: Planes) -> Tensor:
        """[n, COUNTS]: each plane's count on each kind of square, and the empty squares' parity."""
        counts = np.zeros((self.COUNTS, len(planes.own)), np.uint8)
        by_kind = np.stack(planes)[:, None] & self._kinds  # [planes, kinds, n]
        for word in words_of(by_kind):
            counts[:-1] += np.bitwise_count(word).reshape(self.COUNTS - 1, -1)
        counts[-1] = (self.rules.squares - self.rules.count(planes.own | planes.opp)) & 1
        return torch.from_numpy(counts).T.float().mul_(self._scales)

    def effects(self, planes: Planes, rows: Array, squares: Array, step: Step) -> Tensor:
        """[moves, EFFECTS]: counts of what each move changes, and of what it leaves."""
        rules = self.rules
        before = Planes(*(np.take(plane, rows) for plane in planes))
        move = rules.bit[squares]

        passes = step.sign > 0  # else the turn has changed sides
        theirs = step.after.opp * passes | step.after.own * ~passes
        flips, replies = before.opp ^ theirs, step.after.moves * ~passes
        after = Positions(rules, before.own | flips | move, theirs)  # the same side's

        empty = rules.full ^ (after.own | after.opp)
        frontier = rules.beside(empty)
        risky = rules.beside(rules.corners & empty)  # a disc there may give the corner away
        ours_alone, theirs_alone = after.moves & ~replies, replies & ~after.moves
        effects = {
            "discs flipped": flips,
            "frontier discs flipped": flips & frontier,
            "squares opened": rules.beside(after.own) & empty & ~before.beside_own,
            "moves gained": after.moves & ~before.moves,
            "moves lost": before.moves & ~after.moves,
            "replies given": replies & ~before.replies,
            "replies taken away": before.replies & ~replies,
            "corners offered": replies & rules.corners,
            "is contested": move & before.replies,
            "is beside own discs": move & before.beside_own,
            "is in an odd quarter": move & before.odd_moves,
            "corners within reach": after.moves & rules.corners,
            "risky discs flipped": flips & risky & rules.inside,
            "safe moves of ours alone": ours_alone & ~risky,
            "safe replies of theirs alone": theirs_alone & ~risky,
            "holes of ours alone": ours_alone & ~frontier,
            "holes of theirs alone": theirs_alone & ~frontier,
            "holes of both": after.moves & replies & ~frontier,
            "safe replies": replies & ~risky,
            "room for later moves": rules.beside(after.opp) & empty,
        }
        counts = rules.count(np.stack(list(effects.values()))).astype(np.float32)
        counts[-2:] *= 0.4  # the last two run higher than the others
        wipe_outs = 8 * self.allows_wipe_out(after, replies)  # rare, and so weighted up
        return torch.from_numpy(np.vstack([counts, wipe_outs], dtype=np.float32)).T

    def allows_wipe_out(self, after: Positions, replies: Bits) -> Array:
        """Whether a reply would take every disc of `own`. Only a few can go at once."""
        few = np.flatnonzero(self.rules.count(after.own) <= self.rules.size)
        allows = np.zeros(len(after), bool)
        if len(few):
            theirs = Positions(self.rules, after.opp[few], after.own[few], replies[few])
            rows, squares = theirs.move_list()
            is_left = occupied(theirs[rows].flips(squares) ^ theirs.opp[rows])
            allows[few[rows[~is_left]]] = True
        return allows


class PatternNetwork(Network):
    """Table lookups and counts into small dense layers. docs/learning.md has a diagram."""

    STAGES = 8  # of the game, each with a value output of its own
    WIDEST_ROW = 32  # past this, units in the dense layers pay better, and cost no memory

    def __init__(self, rules: Rules, width: int, depth: int, layout: int = LAYOUT) -> None:
        super().__init__(rules)
        # Its policy costs more than its value does, and more still with many moves to a position.
        self.policy_share = 0.5 if rules.size <= 8 else 0.35
        self.policy_pull = 0.4 if rules.size == 8 else 0.25  # less leaves the 8x8 policy weak
        self.index = pattern_index(rules, layout)
        self.features = Features(rules, self.index.kind)
        row_width = min(width // 2, self.WIDEST_ROW)
        move_width = min(width // 4, self.WIDEST_ROW)

        self.board_table = PatternTable(self.index.discs.patterns, row_width, rate_factor=1.3)
        self.access_table = PatternTable(self.index.access.patterns, row_width, rate_factor=3)
        self.gate = nn.Linear(Features.COUNTS, row_width)
        self.from_table = nn.Linear(row_width, width)
        self.from_counts = nn.Linear(Features.COUNTS, width, bias=False)
        self.value = nn.Sequential()
        for _ in range(depth - 1):
            self.value.append(nn.Linear(width, width)).append(nn.ReLU(inplace=True))
        self.value.append(nn.Linear(width, self.STAGES))

        self.move_table = PatternTable(self.index.move_patterns, move_width, rate_factor=3.5)
        self.context = nn.Linear(width, len(PatternIndex.KINDS) * move_width)
        self.from_effects = nn.Linear(Features.EFFECTS, move_width, bias=False)
        self.policy = nn.Sequential(
            nn.ReLU(inplace=True),
            nn.Linear(move_width, row_width),
            nn.ReLU(inplace=True),
            nn.Linear(row_width, 1),
        )

    def heads(self, positions: Positions, with_policy: int) -> tuple[Tensor, Tensor]:
        planes = self.features.planes(positions)
        digits, access = self.index.digits(planes)  # [n, squares]
        counts = self.features.counts(planes).to(self.device)  # [n, COUNTS]
        patterns = self.board_table(self.index.discs.rows(digits))  # [n, row_width]
        patterns = patterns + self.access_table(self.index.access.rows(access))

        # What a pattern is worth depends on the rest of the game, which the counts tell.
        gated = patterns * (1 + self.gate(counts))  # [n, row_width]
        hidden = functional.silu(self.from_table(gated) + self.from_counts(counts))  # [n, width]

        by_stage = self.value(hidden)  # [n, STAGES]
        stage = self.tensor(positions.empties() * self.STAGES // (self.rules.squares + 1))  # [n]
        values = by_stage.gather(1, stage[:, None])[:, 0]  # [n]
        values = values + 0.2 * patterns[:, 0]  # a plain n-tuple network, which learns soonest

        if not with_policy:
            return values.new_empty(0, self.rules.squares), values
        first = slice(with_policy)
        return self._logits(positions[first], planes, digits[first], hidden[first]), values

    def _logits(
        self, positions: Positions, planes: Planes, digits: Tensor, hidden: Tensor
    ) -> Tensor:
        """Each legal move reads the patterns around it, its effects, and the trunk as context."""
        rows, squares, step = positions.every_move  # [moves]
        moves = torch.from_numpy(rows * self.rules.squares + squares)
        patterns = self.move_table(self.index.move_rows(digits, rows, squares))  # [moves, width]
        effects = self.features.effects(planes, rows, squares, step)  # [moves, EFFECTS]

        by_kind = self.context(hidden).view(-1, patterns.shape[1])  # [n * kinds, move_width]
        kinds = self.tensor(rows * len(PatternIndex.KINDS) + self.index.kind[squares])  # [moves]
        context = by_kind.gather(0, kinds[:, None].expand_as(patterns))  # [moves, move_width]

        inputs = patterns + context + self.from_effects(0.5 * effects.to(self.device))
        scores = self.policy(inputs)[:, 0] + patterns[:, 0]  # [moves]
        logits: Tensor = scores.new_full([digits.numel()], ILLEGAL)
        return logits.scatter_(0, moves.to(self.device), scores).view_as(digits)  # [n, squares]


TRUNKS: dict[str, type[Network]] = {"pattern": PatternNetwork, "conv": ConvNetwork}


# ==================================================================================================
# Tree search
# ==================================================================================================


def most_nodes(rules: Rules, node_bytes: tuple[int, int]) -> int:
    """A search ends at about 250 MB."""
    for_node, for_word = node_bytes
    return 250 * 2**20 // (for_node + for_word * rules.word_count)


@dataclass
class Nodes:
    """The nodes of many search trees, as arrays [nodes]. A node's children lie side by side."""

    own: Bits  # the position
    opp: Bits
    moves: Bits
    sign: Array  # the `Step.sign` of the move into the node
    prior: Array  # the policy's probability for that move
    visits: Array
    total: Array  # of the values that came through, for who made that move
    low: Array  # proven bounds on that player's final margin; equal in a finished game
    high: Array
    square: Array
    parent: Array  # -1 for a root
    first_child: Array
    children: Array  # how many; 0 until the node is expanded

    @classmethod
    def blank(cls, rules: Rules, count: int) -> Nodes:
        boards = (rules.empty_boards(count) for _ in range(3))
        numbers = (np.zeros(count, kind) for kind in [np.float32] * 4 + [np.int32] * 6)
        return cls(*boards, *numbers)

    def make_room(self, rules: Rules, count: int) -> None:
        """A column at a time, so that the tree is never in memory twice."""
        for name, larger in vars(Nodes.blank(rules, count)).items():
            larger[: len(vars(self)[name])] = vars(self)[name]
            setattr(self, name, larger)


class Mcts:
    """Monte Carlo tree search with PUCT, as in AlphaZero, for many positions at once.

    A simulation selects a path down a tree by the actor's priors, expands the leaf at its end,
    and backs the critic's value up along the path. Nodes 0 to n-1 are the roots.
    """

    C_PUCT = 1.5  # how much the search explores, so that its visits can correct the priors
    FIRST_PLAY_PENALTY = 0.12  # an unvisited move counts as its parent's mean, less this
    SPREAD = 0.06  # of simulations that go together, a move this much worse gets e times fewer

    def __init__(self, network: Network, roots: Positions, c_puct: float | None = None) -> None:
        self.network = network
        self.c_puct = self.C_PUCT if c_puct is None else c_puct
        self.roots = np.arange(len(roots))
        self.size = 0
        self.nodes = Nodes.blank(roots.rules, 16 * len(roots))

        ones = np.ones(len(roots), int)
        self._add_nodes(Step(roots, ones, over=ones < 0, margin=ones), parents=-ones)
        self.backup(self.roots, self.expand(self.roots))

    def simulate(self, counts: Array) -> None:
        """Run up to `counts[i]` simulations in tree i, with one call of the network for all."""
        leaves = self.select(counts)
        self.backup(leaves, self.expand(leaves))

    def select(self, counts: Array) -> Array:
        """The leaves that the simulations reach. Those that meet in a leaf count as one."""
        nodes, counts, leaves = self.roots[counts > 0], counts[counts > 0], []
        while len(nodes):
            children, scores = self.puct(nodes)
            shares = self._shares(scores, counts)
            nodes, counts = children[shares > 0], shares[shares > 0]

            is_leaf = self.nodes.children.take(nodes) == 0
            leaves.append(nodes[is_leaf])
            nodes, counts = nodes[~is_leaf], counts[~is_leaf]
        return np.concatenate(leaves)

    def puct(self, parents: Array) -> tuple[Array, Array]:
        """Children [n, most children] and their scores: the mean, plus a bonus for few visits."""
        nodes = self.nodes
        children, padding = self.children_of(parents)
        visits, parent_visits = nodes.visits.take(children), nodes.visits.take(parents)
        parent_mean = nodes.sign.take(parents) * nodes.total.take(parents) / parent_visits

        unvisited = visits == 0
        mean = nodes.total.take(children) / (visits + unvisited)
        mean += unvisited * (parent_mean - self.FIRST_PLAY_PENALTY)[:, None]
        mean[padding] = -np.inf
        bonus = nodes.prior.take(children) * (self.c_puct * np.sqrt(parent_visits))[:, None]
        return children, mean + bonus / (1 + visits)

    def _shares(self, scores: Array, counts: Array) -> Array:
        """One simulation takes the best score. Of several, some go to the moves close behind."""
        best = np.arange(len(scores)), scores.argmax(1)
        weights = np.exp((scores - scores[best][:, None]) / self.SPREAD)
        shares = (weights * (counts / weights.sum(1))[:, None]).astype(int)
        shares[best] += counts - shares.sum(1)
        return np.asarray(shares)

    def expand(self, leaves: Array) -> Array:
        """Give each leaf a child for every move. Returns its value, for the side to move there."""
        values = self.nodes.sign[leaves] * self.network.final_values(self.nodes.low[leaves])
        is_open = occupied(self.nodes.moves[leaves])
        leaves, positions = leaves[is_open], self.positions(leaves[is_open])
        logits, values[is_open] = self.network.predict(positions)

        rows, squares, step = positions.every_move
        counts = np.bincount(rows)
        self.nodes.children[leaves] = counts
        self.nodes.first_child[leaves] = self.size + np.cumsum(counts) - counts
        new = self._add_nodes(step, leaves[rows])
        self.nodes.square[new] = squares
        self.nodes.prior[new] = self.priors(positions, logits)[rows, squares]
        return np.asarray(values)

    def priors(self, positions: Positions, logits: Array) -> Array:
        return softmax(logits)

    def backup(self, nodes: Array, values: Array) -> None:
        """Add each value to the nodes from its leaf up to the root, turning it at every move."""
        while len(nodes):
            values = self.bounded(nodes, values * self.nodes.sign.take(nodes))
            np.add.at(self.nodes.visits, nodes, np.float32(1))
            np.add.at(self.nodes.total, nodes, values)
            nodes = self.nodes.parent.take(nodes)
            nodes, values = nodes[nodes >= 0], values[nodes >= 0]

    def bounded(self, nodes: Array, values: Array) -> Array:
        return values

    def _add_nodes(self, step: Step, parents: Array) -> slice:
        new = slice(self.size, self.size + len(parents))
        if new.stop > len(self.nodes.own):
            self.nodes.make_room(self.network.rules, 1024 + 2 * new.stop)
        self.size, nodes, most = new.stop, self.nodes, self.network.rules.squares

        nodes.own[new], nodes.opp[new] = step.after.own, step.after.opp
        nodes.moves[new], nodes.sign[new], nodes.parent[new] = step.after.moves, step.sign, parents
        nodes.low[new] = np.where(step.over, step.margin, -most)
        nodes.high[new] = np.where(step.over, step.margin, most)
        return new

    def children_of(self, parents: Array) -> tuple[Array, Array]:
        """Child nodes [n, most children], and which of them only repeat the first as padding."""
        counts = self.nodes.children.take(parents)[:, None]
        slots = np.arange(counts.max())
        padding = slots >= counts
        return self.nodes.first_child.take(parents)[:, None] + slots * ~padding, padding

    def positions(self, nodes: Array) -> Positions:
        own, opp, moves = self.nodes.own[nodes], self.nodes.opp[nodes], self.nodes.moves[nodes]
        return Positions(self.network.rules, own, opp, moves)


class Wave(NamedTuple):
    """Leaves that were expanded together. Their children lie side by side."""

    parents: Array
    children: slice
    starts: Array  # [parents]: where each one's children begin, within the slice


class BestFirst:
    """Best-first minimax (Korf and Chickering 1994) on the value head, for many positions at once.

    Each leaf has a cost: how unlikely good players are to reach it. A step expands the cheapest
    leaves, backs values up by negamax and works out the costs anew. Nothing descends the tree, so
    nearly all the time goes to the network. Nodes 0 to n-1 are the roots.
    """

    # A move this many discs worse is e times less likely. Guesses are further off in the endgame.
    TEMPERATURES = 1.2, 2.4
    STAGES = 0.2, 0.7  # the shares of the board that are filled at those temperatures
    PLY_COST = 0.02
    GROWTH = 0.25  # a step expands this share of what was expanded before
    FEWEST, MOST = 24, 32_768  # leaves in a step, over all trees
    NODE_BYTES = 140, 30  # at the peak of a search: for each node, and for each word of its board

    def __init__(self, network: Network, roots: Positions) -> None:
        self.network = network
        self.roots = np.arange(len(roots))
        self.waves: list[Wave] = []
        self.expansions = np.zeros(len(roots), int)  # in each tree

        # Arrays [nodes]
        self.positions = roots
        self.root = self.parent = self.square = self.roots
        self.sign = np.ones(len(roots), np.float32)  # the `Step.sign` of the move into the node
        self.guess = np.zeros(len(roots), np.float32)  # in discs, for who made that move
        self.is_leaf = np.ones(len(roots), bool)  # and not a finished game

        self.expand(self.roots)
        self.backup()  # which works out two more arrays, `value` and `best`

    def select(self, counts: Array) -> Array:
        """The `counts[i]` cheapest leaves of tree i."""
        leaves = np.flatnonzero(self.is_leaf)
        tree = self.root[leaves]
        order = np.argsort(1e6 * tree + self.costs()[leaves])  # by tree, then by cost

        sizes = np.bincount(tree, minlength=len(self.roots))
        counts = np.minimum(counts, sizes)
        skipped = np.cumsum(sizes - counts) - (sizes - counts)  # dearer leaves of earlier trees
        return np.asarray(leaves[order[np.arange(counts.sum()) + np.repeat(skipped, counts)]])

    def costs(self) -> Array:
        """[nodes]: -log of the chance of each path, if moves are drawn from a softmax of values."""
        filled = 1 - self.positions[self.roots].empties() / self.network.rules.squares  # [roots]
        temperature = np.interp(filled, self.STAGES, self.TEMPERATURES)
        regret = (self.best.take(self.parent) - self.value) / temperature.take(self.root)
        weights = np.exp(-regret.clip(0, 50))
        weights[self.roots] = 0

        costs: Array = regret + np.log(np.bincount(self.parent, weights)[self.parent])
        costs += self.PLY_COST
        costs[self.roots] = 0
        for wave in self.waves:
            costs[wave.children] += costs.take(self.parent[wave.children])
        return costs

    def expand(self, leaves: Array) -> None:
        """Play every move of the leaves, and rate the afterstates with one call of the network."""
        rows, squares, step = self.positions[leaves].every_move
        parents = leaves[rows]
        values = value_in_discs(self.network.afterstate_values(step), self.network.rules.squares)
        values += 0.01 * step.margin  # a wider win is better, also where the reward does not say so

        self.expansions += np.bincount(self.root[leaves], minlength=len(self.roots))
        self.is_leaf[leaves] = False

        self.positions = self.positions.joined(step.after)
        self.root = np.append(self.root, self.root[parents])
        self.parent = np.append(self.parent, parents)
        self.square = np.append(self.square, squares)
        self.sign = np.append(self.sign, step.sign)
        self.guess = np.append(self.guess, values)
        self.is_leaf = np.append(self.is_leaf, ~step.over)
        self.waves.append(self.wave_of(slice(len(self.guess) - len(rows), len(self.guess))))

    def wave_of(self, children: slice) -> Wave:
        starts = np.flatnonzero(np.diff(self.parent[children], prepend=-1))
        return Wave(self.parent[children][starts], children, starts)

    def backup(self) -> None:
        """Negamax. A child is in a later wave than its parent, so one backward sweep is enough.

        The highest of a few guesses is noisy, so a node's own guess keeps one vote against one
        for each expansion below it. A finished game outvotes it, which keeps solved values exact.
        """
        self.value: Array = self.guess.copy()  # like `guess`, after the search below the node
        self.best: Array = np.zeros_like(self.guess)  # the highest value among the node's children
        votes = np.where(self.is_leaf, 0, np.inf)
        for parents, children, starts in reversed(self.waves):
            self.best[parents] = np.maximum.reduceat(self.value[children], starts)
            votes[parents] = 1 + np.add.reduceat(votes[children], starts)
            negamax = self.sign[parents] * self.best[parents]
            self.value[parents] = negamax + (self.guess[parents] - negamax) / (1 + votes[parents])

    def grow(self, expansions: int, deadline: float = math.inf) -> None:
        """Search until each tree has that many expansions, or memory or time runs out."""
        in_time: float = self.FEWEST  # leaves that fit before the deadline, once a wave is timed
        rules = self.network.rules
        most_leaves = self.MOST * 64 // rules.squares // rules.word_count  # each has more children
        while len(self.value) < most_nodes(rules, self.NODE_BYTES) and in_time >= self.FEWEST:
            began = time.monotonic()
            wanted = min(self.GROWTH * self.expansions.sum(), self.MOST, most_leaves, in_time)
            each = math.ceil(max(wanted, self.FEWEST) / len(self.roots))
            each = min(each, math.ceil(expansions / 4))  # a small search must still go deep
            leaves = self.select(np.minimum(each, expansions - self.expansions))
            if not len(leaves):
                return

            self.expand(leaves)
            self.backup()
            ended = time.monotonic()
            in_time = (
                0.8 * (deadline - ended) / (ended - began + 1e-9) * max(len(leaves), self.FEWEST)
            )


# ==================================================================================================
# Self-play
# ==================================================================================================

# Training data: named columns of any type, with one row for each move. "own" and "opp" hold the
# position and are always there; a learning rule adds what its loss needs, with floats as float32.
Samples: TypeAlias = dict[str, Array]
ENDED = -1  # in the column "game", for a move that no longer waits for its outcome


class Rollout(NamedTuple):
    """Consecutive moves of games played side by side. Arrays are [steps, games] unless noted."""

    own: Bits  # the position before the move
    opp: Bits
    scores: Array  # [steps, games, squares]: what the learning rule thought of each move
    square: Array  # the move that was played
    sign: Array  # turns a value at the next step into a value for who moved
    over: Array  # the move ended its game, and the next step belongs to a new one
    margin: Array  # where `over`, the final margin for who moved; else 0
    last: Positions  # where the games stand after the last step; they have no scores yet

    def later(self, steps: int) -> tuple[Bits, Bits]:
        """`own` and `opp` that many steps on, or else at the rollout's end."""
        times = np.minimum(np.arange(len(self.own)) + steps, len(self.own))
        own = np.vstack([self.own, self.last.own])
        opp = np.vstack([self.opp, self.last.opp])
        return own[times], opp[times]

    def at_played(self, by_square: Array) -> Array:
        """From [steps, games, squares], the entries of the moves that were played."""
        return np.take_along_axis(by_square, self.square[..., None], 2)[..., 0]

    def samples(self, **columns: Array) -> Samples:
        """The positions and `columns` [steps, games, ...], with one row for each move."""
        columns = {"own": self.own, "opp": self.opp, **columns}
        return {
            name: np.reshape(column, (-1, *column.shape[2:])) for name, column in columns.items()
        }

    def outcomes(self, network: Network) -> tuple[Array, Array]:
        """Whether each move's game has ended here, and if so its reward for who moved.

        If not, there stands the sign that turns a value of `last` into one for who moved.
        """
        returns, later = network.final_values(self.margin), np.float32(1)
        for t in reversed(range(len(returns))):
            returns[t] = later = np.where(self.over[t], returns[t], self.sign[t] * later)
        return np.logical_or.accumulate(self.over[::-1])[::-1], returns

    def outcome_samples(self, network: Network, **columns: Array) -> Samples:
        """Samples with the game's reward as "value". Those that wait for it note their "game"."""
        ended, returns = self.outcomes(network)
        game = np.where(ended, ENDED, np.arange(len(self.last)))
        return self.samples(value=returns, game=game, **columns)


def roll_out(
    games: Positions,
    steps: int,
    score: Callable[[Positions], Array],
    pick: Callable[[Positions, Array], Array],
    is_enough: Callable[[int], bool] = lambda games_ended: False,
) -> Rollout:
    """Play `steps` moves in every game, restarting the games that end."""
    history, games_ended = [], 0
    for _ in range(steps):
        scores = score(games)
        squares = pick(games, scores)
        if not games.allows(squares).all():
            if np.isnan(scores).any():
                raise RunError("the learning rule's `score` gave NaN; look for 0 / 0 there")
            raise RunError("the learning rule's `pick` chose an illegal move; mask them out there")

        step = games.play(squares)
        history.append((games.own, games.opp, scores, squares, step.sign, step.over, step.margin))
        games = step.after.restarted(step.over)

        games_ended += step.over.sum()
        if is_enough(games_ended):
            break
    return Rollout._make([*map(np.stack, zip(*history, strict=True)), games])


def rows_of(samples: Samples, rows: Array | slice) -> Samples:
    return {name: column[rows] for name, column in samples.items()}


def sample_squares(weights: Array, rng: Rng) -> Array:
    """One square for each row of `weights` [n, squares], with chances in their proportion."""
    running = torch.from_numpy(weights).cumsum(1).numpy()
    drawn = rng.random((len(running), 1)) * running[:, -1:]
    return np.asarray((running > drawn).argmax(1))


def random_squares(games: Positions, rng: Rng) -> Array:
    return sample_squares(games.legal().astype(np.float32), rng)


def sometimes_random(games: Positions, squares: Array, chance: Array | float, rng: Rng) -> Array:
    """ε-greedy: `squares`, except that each is a random move with the given chance."""
    exploring = rng.random(len(games)) < chance
    squares = squares.copy()
    squares[exploring] = random_squares(games[exploring], rng)
    return squares


def greediest_squares(games: Positions, rng: Rng) -> Array:
    """The moves that flip the most discs, with ties broken by chance."""
    rows, squares = games.move_list()
    gains = np.zeros((len(games), games.rules.squares))
    gains[rows, squares] = games.rules.count(games[rows].flips(squares)) + rng.random(len(rows))
    return np.asarray(gains.argmax(1))


def in_opening(games: Positions, length: Array | int) -> Array:
    moves_played = games.rules.squares - 4 - games.empties()
    return np.asarray(moves_played < length)


def staggered_games(rules: Rules, count: int, rng: Rng) -> Positions:
    """Games at random stages, so that every update sees openings, middles and ends."""
    games = Positions.start(rules, count)
    restart_at = rng.integers(rules.squares - 4, size=count)
    for ply in range(rules.squares - 4):
        step = games.play(random_squares(games, rng))
        games = step.after.restarted(step.over | (restart_at == ply))
    return games


def joined_rows(earlier: Samples, later: Samples) -> Samples:
    return {name: np.concatenate([earlier[name], later[name]]) for name in earlier} or later


# ==================================================================================================
# Learning rules
# ==================================================================================================


class Option(NamedTuple):
    """A number that the user can set with a flag: a whole one, unless given as a float."""

    default: Any
    low: float
    high: float
    help: str

    def is_whole(self) -> bool:
        return not isinstance(self.default, float) and not isinstance(self.low, float)


REPLAY_SIZE = Option(100_000, 1, 2_000_000, "moves in the replay buffer")


@dataclass(frozen=True)
class Settings:
    """All that decides how a run learns. Checkpoints and metrics record it."""

    algo: str  # a name in LEARNERS
    trunk: str  # a name in TRUNKS, unless it is the user's own module
    board_size: int
    seed: int
    shaping: float
    width: int
    depth: int
    batch_size: int  # the most games that are played side by side
    learning_rate: float
    warm_start: int  # the board size of the network that the run started from, or 0
    warm_games: int  # what that network had trained, where this run goes on in the same way
    warm_seconds: int
    layout: int  # see LAYOUT
    options: Mapping[str, Any]  # the value of each of the learning rule's own OPTIONS


class Learner(ABC):
    """A learning rule. To add one, write the four abstract methods and name it in LEARNERS.

    `score` and `pick` play with the network that they are handed, `samples` works out the
    targets, and `losses` says how far the network is from them.
    """

    # Each becomes a flag, and is in `self.options`. Rules may share a name, and differ in default.
    OPTIONS: ClassVar[dict[str, Option]] = {}
    BATCH_SIZE = 1024  # the most games that it plays side by side by default
    LEARNING_RATE = 0.003  # its default peak
    STEPS = 16  # moves in each game for each rollout
    MINIBATCHES = 8, 8  # the fewest and the most for a rollout, aiming at 1,024 samples in each
    LOSSES = "value_loss", "policy_loss", "entropy_loss"  # that every line of metrics has
    ON_POLICY = False  # if True, `bot --learn` leaves out the opponent's moves
    COUNTS_MARGIN = True  # see `Network.final_values`
    REPLAYS = 0  # samples replayed for each new one. Above 0, it needs an option "replay_size"

    LARGEST_LOSS = 100  # values lie between -1 and 1, so only a diverged run gets here

    def __init__(self, settings: Settings, network: Network, rng: Rng) -> None:
        self.settings = settings
        self.options = settings.options
        self.network = network
        self.tensor = network.tensor  # puts a column on the network's device
        self.rng = rng
        self.check_in: Callable[[], bool] = lambda: True  # the supervisor's, for a very slow move
        self.games_seen = 0  # by the network, as its run counts them
        self.replay: Samples = {}
        self.optimizers: dict[str, Muon | RowRmsProp | Adam] = {
            "muon": Muon(network),
            "tables": RowRmsProp(network),
            "adam": Adam(network),
        }

    @abstractmethod
    def score(self, actor: Network, games: Positions, rng: Rng) -> Array:
        """A float32 for each square [games, squares]. Only `pick` and `samples` read them."""

    @abstractmethod
    def pick(self, games: Positions, scores: Array, rng: Rng) -> Array:
        """The legal square to play in each game [games], exploration included."""

    @abstractmethod
    def samples(self, actor: Network, rollout: Rollout) -> Samples:
        """The targets: what there is to learn from a rollout."""

    @abstractmethod
    def losses(self, positions: Positions, batch: Samples) -> dict[str, Tensor]:
        """For a minibatch, terms named "..._loss" whose sum is minimised. Use `self.forward`."""

    def forward(
        self, positions: Positions, with_policy: int | None = None
    ) -> tuple[Tensor, Tensor]:
        """`Network.forward` through a random one of the eight symmetries.

        The logits are turned back, so no column of the samples ever has to be turned. Call it on
        any positions and as often as needed; for targets, under `torch.no_grad`.
        """
        view = self.rng.choice(positions.rules.views)
        logits, values = self.network.forward(positions.turned(view), with_policy)
        return logits.index_select(1, self.tensor(view.argsort())), values

    def update(self, samples: Samples, learning_rate: float) -> dict[str, float]:
        """Learn from new samples in minibatches, and return the mean losses."""
        count = len(samples["own"])
        if self.REPLAYS:
            newest = slice(-self.options["replay_size"], None)
            samples = self.replay = rows_of(joined_rows(self.replay, samples), newest)
            order = self.rng.integers(len(samples["own"]), size=self.REPLAYS * count)
        else:
            order = self.rng.permutation(count)

        steps = np.clip(count // 1024, *self.MINIBATCHES) * max(1, self.REPLAYS)
        minibatches = np.array_split(order, np.clip(len(order) // 64, 1, steps))
        means: dict[str, float] = {}
        for rows in minibatches:
            batch = rows_of(samples, rows)
            positions = Positions(self.network.rules, batch["own"], batch["opp"])
            losses = self.losses(positions, batch)
            total = torch.stack(list(losses.values())).sum()
            if not abs(total.item()) < self.LARGEST_LOSS:
                raise self._blame(total.item(), positions)
            self.descend(total, learning_rate)
            for name, loss in losses.items():
                means[name] = means.get(name, 0) + loss.item() / len(minibatches)
        return means

    def _blame(self, loss: float, positions: Positions) -> RunError:
        """If the network still gives sane answers, too large a loss is the rule's own fault."""
        logits, values = self.network.predict(positions)
        if not (abs(values).max() < 3 and abs(logits[positions.legal()]).max() < 30):
            return diverged(f"the loss reached {loss:.3g}")
        if not math.isfinite(loss):
            return RunError(
                f"the rule's `losses` gave {loss}, though the network's answers are sane"
            )
        limit = f"over the limit of {self.LARGEST_LOSS} on a loss"
        return RunError(f"the rule's `losses` gave {loss:.3g}, {limit}; take means, and not sums")

    def descend(self, loss: Tensor, learning_rate: float) -> None:
        """One gradient step: Muon for matrices, RMSProp for tables, and Adam for the rest."""

        self.network.zero_grad()
        torch.autograd.backward(loss)
        if nn.utils.clip_grad_norm_(self.network.parameters(), 1.0).isnan():
            raise RunError(
                "the gradient of the rule's `losses` is NaN; look for a root or log of 0"
            )
        for optimizer in self.optimizers.values():
            optimizer.step(learning_rate)

    def state(self) -> dict[str, Any]:
        """What else the rule needs to go on after a stop: numbers, arrays, tensors, dicts."""
        return {}

    def restore(self, state: Mapping[str, Any]) -> None:  # noqa: B027 - most rules keep nothing
        """Take back what `state` gave."""

    def state_dict(self) -> dict[str, Any]:
        states = {name: optimizer.state for name, optimizer in self.optimizers.items()}
        return {**states, "replay": self.replay, "rule": self.state()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        fill({name: optimizer.state for name, optimizer in self.optimizers.items()}, state)
        self.replay = state["replay"]
        self.restore(state["rule"])


class LookaheadLearner(Learner):
    """The default rule: TD(λ) on afterstates (Sutton and Barto).

    The value head rates the position after every legal move. The best of those ratings is a
    better estimate than the position's own value, being one move nearer the true result, so the
    value head learns from it. The policy head learns to name the best moves without looking.
    """

    OPTIONS: ClassVar = {
        "temperature": Option(0.02, 1e-4, 10, "the higher, the more often it tries a worse move"),
        "td_lambda": Option(0.6, 0, 1, "the lambda of TD(lambda); 0 looks one move ahead"),
        "random_moves": Option(0, 0, 250, "games open with up to this many random moves"),
    }
    BATCH_SIZE, LEARNING_RATE, STEPS = 2048, 0.002, 8
    MINIBATCHES = 4, 8  # each has a fixed cost, which is large beside a small batch
    POLICY_WEIGHT = 0.02  # small, so that the shared trunk serves the value first
    YOUNG_GAMES = 10_000  # until then the policy pulls in full, or a short run would leave it weak
    REGRET_WEIGHT = 10  # beside the cross-entropy, which cares little how bad a wrong move is
    TARGET_TEMPERATURE = 0.06  # one or two discs: closer moves share the policy's target
    GREEDY_EVERY = 16  # games

    def score(self, actor: Network, games: Positions, rng: Rng) -> Array:
        rows, squares, step = games.every_move
        scores = np.full((len(games), games.rules.squares), ILLEGAL, np.float32)
        scores[rows, squares] = actor.afterstate_values(step)
        return scores

    def pick(self, games: Positions, scores: Array, rng: Rng) -> Array:
        squares = sample_squares(softmax(scores, self.options["temperature"]), rng)
        greedy = self._plays_greedily(games)
        squares[greedy] = greediest_squares(games[greedy], rng)

        # Good play never reaches the lopsided positions that bad play does, and so misjudges them.
        # With "random_moves", each game has a random opening of its own length, from 0 to that.
        lengths = np.arange(len(games)) % (self.options["random_moves"] + 1)
        chance = np.where(in_opening(games, lengths), 1, 0.5 * in_opening(games, games.rules.size))
        return sometimes_random(games, squares, chance, rng)

    def _plays_greedily(self, games: Positions) -> Array:
        """Self-play learns to keep few discs, and alone never meets the danger in that: a wipe-out.

        So in a few games, one side grabs discs through the first half, as beginners do.
        """
        group, place = np.divmod(np.arange(1, len(games) + 1), self.GREEDY_EVERY)
        empties = games.empties()
        its_turn = (group + empties) % 2 == 0  # Black in one group, White in the next
        first_half = 2 * empties > games.rules.squares
        return np.asarray((place == 0) & its_turn & first_half)

    def samples(self, actor: Network, rollout: Rollout) -> Samples:
        best = rollout.scores.max(2)  # [steps, games]: the one-step target, TD(0)
        played = rollout.at_played(rollout.scores)

        # target[t] = best[t] + λ * (sign[t] * target[t + 1] - played[t])
        #
        # If the best move was played, that is the usual λ-return. After an exploring move, the
        # bracket still adds only how much better than its rating the move turned out, so the
        # values remain those of best play. The last step has no future, and keeps `best`.
        targets = best.copy()
        for t in reversed(range(len(targets) - 1)):
            surprise = rollout.sign[t] * targets[t + 1] - played[t]
            targets[t] += self.options["td_lambda"] * np.where(rollout.over[t], 0, surprise)
        return rollout.samples(value=targets, scores=rollout.scores)

    def losses(self, positions: Positions, batch: Samples) -> dict[str, Tensor]:
        with_policy = math.ceil(len(positions) * self.network.policy_share)  # rows are shuffled
        logits, values = self.forward(positions, with_policy)  # [with_policy, squares], [n]
        scores = self.tensor(batch["scores"][:with_policy])  # [with_policy, squares]

        target = torch.softmax(scores / self.TARGET_TEMPERATURE, 1)
        cross_entropy = functional.cross_entropy(logits, target)

        # Regret is what a move gives away against the best one. No two values differ by over 2.
        regrets = (scores.amax(1, keepdim=True) - scores).clamp(max=2)
        expected_regret = (logits.softmax(1) * regrets).sum(1).mean()

        policy_loss = cross_entropy + self.REGRET_WEIGHT * expected_regret
        youth = self.YOUNG_GAMES / max(self.games_seen, self.YOUNG_GAMES)  # 1, then down to 0
        pull = max(self.network.policy_pull, youth)
        return {
            "value_loss": functional.mse_loss(values, self.tensor(batch["value"])),
            "policy_loss": self.POLICY_WEIGHT * pull * policy_loss,
        }


class ReinforceLearner(Learner):
    """The textbook actor-critic: REINFORCE, with the critic as baseline (Sutton and Barto)."""

    OPTIONS: ClassVar = {"entropy": Option(0.03, 0, 10, "weight of the entropy bonus")}
    ON_POLICY = True
    COUNTS_MARGIN = False

    def score(self, actor: Network, games: Positions, rng: Rng) -> Array:
        logits, _ = actor.predict(games)
        return softmax(logits)

    def pick(self, games: Positions, scores: Array, rng: Rng) -> Array:
        return sample_squares(scores, rng)

    def samples(self, actor: Network, rollout: Rollout) -> Samples:
        chance = rollout.at_played(rollout.scores)
        return rollout.outcome_samples(actor, square=rollout.square, chance=chance)

    def losses(self, positions: Positions, batch: Samples) -> dict[str, Tensor]:
        logits, values = self.forward(positions)
        log_policy = logits.log_softmax(1)  # [n, squares]
        log_played = log_policy.gather(1, self.tensor(batch["square"])[:, None])[:, 0]  # [n]
        returns = self.tensor(batch["value"])
        advantage = returns - values.detach()

        # The moves are a few updates old. One that the policy has since dropped counts for less,
        # by a truncated importance ratio, or its logit would be pushed down without end.
        ratio = (log_played.detach().exp() / self.tensor(batch["chance"])).clamp(max=1)
        entropy = -(logits.softmax(1) * log_policy).sum(1).mean()
        return {
            "value_loss": functional.mse_loss(values, returns),
            "policy_loss": -(ratio * advantage * log_played).mean(),
            "entropy_loss": -self.options["entropy"] * entropy,
        }


class DqnLearner(Learner):
    """Double DQN (van Hasselt et al. 2015) with n-step targets.

    Q is read from the two heads in duelling form, as the position's value plus the move's
    advantage. The value head is then max Q and the policy head ranks moves as Q does, so the
    network plays and searches like any other.
    """

    OPTIONS: ClassVar = {
        "epsilon": Option(0.1, 0, 1, "share of random moves"),
        "discount": Option(0.99, 0, 1, "discount for each move"),
        "replay_size": REPLAY_SIZE,
        "target_every": Option(8, 1, 10**6, "steps between updates of the target network"),
        "target_steps": Option(6, 1, 16, "the n of n-step targets, in moves"),
    }
    REPLAYS = 1
    ADVANTAGE_SCALE = 0.25  # turns a difference of logits into one of Q

    def __init__(self, settings: Settings, network: Network, rng: Rng) -> None:
        super().__init__(settings, network, rng)
        self.target = copy.deepcopy(network)
        self.updates = 0

    def q_values(self, logits: Tensor, values: Tensor) -> Tensor:
        """[n, squares]. An illegal move's Q is hugely negative, so give it no weight at all."""
        advantages = logits - logits.amax(1, keepdim=True)
        return values[:, None] + self.ADVANTAGE_SCALE * advantages

    def score(self, actor: Network, games: Positions, rng: Rng) -> Array:
        logits, _ = actor.predict(games)
        return logits

    def pick(self, games: Positions, scores: Array, rng: Rng) -> Array:
        return sometimes_random(games, scores.argmax(1), self.options["epsilon"], rng)

    def samples(self, actor: Network, rollout: Rollout) -> Samples:
        """Each move with the reward of the next few, and the position that they lead to."""
        ending = actor.final_values(rollout.margin)  # [steps, games]; 0 while a game goes on
        onward = np.float32(self.options["discount"]) * rollout.sign * ~rollout.over
        reward = ending.copy()
        carry = onward.copy()  # what the later position's Q is multiplied by
        for ahead in range(1, self.options["target_steps"]):
            reward[:-ahead] += carry[:-ahead] * ending[ahead:]
            carry[:-ahead] *= onward[ahead:]

        next_own, next_opp = rollout.later(self.options["target_steps"])
        return rollout.samples(
            square=rollout.square, reward=reward, carry=carry, next_own=next_own, next_opp=next_opp
        )

    @torch.no_grad()
    def targets(self, batch: Samples) -> Tensor:
        """The network chooses the later move, and the target network rates it."""
        later = Positions(self.network.rules, batch["next_own"], batch["next_opp"])
        choice = self.q_values(*self.network(later)).argmax(1, keepdim=True)  # [n, 1]
        future = self.q_values(*self.target(later)).gather(1, choice)[:, 0]  # [n]
        return self.tensor(batch["reward"]) + self.tensor(batch["carry"]) * future

    def losses(self, positions: Positions, batch: Samples) -> dict[str, Tensor]:
        q = self.q_values(*self.forward(positions))  # [n, squares]
        played = q.gather(1, self.tensor(batch["square"])[:, None])[:, 0]  # [n]
        return {"value_loss": functional.mse_loss(played, self.targets(batch))}

    def descend(self, loss: Tensor, learning_rate: float) -> None:
        super().descend(loss, learning_rate)
        self.updates += 1
        if self.updates % self.options["target_every"] == 0:
            self.target.load_state_dict(self.network.state_dict())

    def state(self) -> dict[str, Any]:
        return {"target": weights_of(self.target), "updates": self.updates}

    def restore(self, state: Mapping[str, Any]) -> None:
        fill(weights_of(self.target), state["target"])
        self.updates = state["updates"]


class AlphaZeroLearner(Learner):
    """AlphaZero (Silver et al.): the policy learns a search's visits, the value the outcome."""

    OPTIONS: ClassVar = {
        "train_sims": Option(16, 1, 1600, "simulations for each move of self-play"),
        "replay_size": REPLAY_SIZE,
    }
    BATCH_SIZE = 256  # a move costs a whole search, and rounds must stay short
    REPLAYS = 2

    NOISE_SHARE = 0.25
    NOISE_ALPHA = 1.0  # of the Dirichlet distribution: about 10 over the number of legal moves
    LATE_TEMPERATURE = 0.25  # after the opening, where it is 1

    def score(self, actor: Network, games: Positions, rng: Rng) -> Array:
        """Each move's share of the search's visits."""
        search = Mcts(actor, games)
        rows, squares = games.move_list()
        children = len(games) + np.arange(len(rows))  # of the roots, in the same order

        # Noise at the root lets the search find moves that the policy has written off.
        noise = rng.gamma(self.NOISE_ALPHA, size=len(rows))
        noise /= np.bincount(rows, noise)[rows]
        search.nodes.prior[children] += self.NOISE_SHARE * (noise - search.nodes.prior[children])

        for _ in range(self.options["train_sims"]):
            search.simulate(np.ones(len(games), int))
            if not self.check_in():
                break
        shares = np.zeros((len(games), games.rules.squares), np.float32)
        shares[rows, squares] = search.nodes.visits[children] / (search.nodes.visits[rows] - 1)
        return shares

    def pick(self, games: Positions, scores: Array, rng: Rng) -> Array:
        temperature = np.where(in_opening(games, games.rules.size), 1, self.LATE_TEMPERATURE)
        return sample_squares(scores ** (1 / temperature[:, None]), rng)

    def samples(self, actor: Network, rollout: Rollout) -> Samples:
        return rollout.outcome_samples(actor, policy=rollout.scores)

    def losses(self, positions: Positions, batch: Samples) -> dict[str, Tensor]:
        logits, values = self.forward(positions)
        return {
            "value_loss": functional.mse_loss(values, self.tensor(batch["value"])),
            "policy_loss": functional.cross_entropy(logits, self.tensor(batch["policy"])),
        }


LEARNERS: dict[str, type[Learner]] = {  # by the name that --algo takes
    "lookahead": LookaheadLearner,
    "pg": ReinforceLearner,
    "dqn": DqnLearner,
    "alphazero": AlphaZeroLearner,
}


# ==================================================================================================
# Training loop
# ==================================================================================================


@dataclass
class Progress:
    """How far a run has come, and the budget of time or games that it is working through."""

    episodes: int = 0  # games played
    seconds: float = 0.0
    budget_minutes: float | None = None
    budget_episodes: int | None = None
    first_episode: int = 0  # where the budget began
    first_second: float = 0.0
    finished: bool = True
    evaluated_at: int = -1  # episodes at the latest evaluation
    snapshots: int = 0  # to keep in this budget
    snapshots_kept: int = 0
    rounds: int = 0
    is_bots: bool = False  # whether its latest games were a bot's, outside any budget

    def fraction(self) -> float:
        """How much of the budget is spent, from 0 to 1."""
        by_time = (self.seconds - self.first_second) / (60 * (self.budget_minutes or math.inf))
        by_games = (self.episodes - self.first_episode) / (self.budget_episodes or math.inf)
        return min(1.0, max(by_time, by_games))

    def rate_factor(self, warm_games: int = 0, warm_seconds: int = 0) -> float:
        """Of the peak learning rate: 1 for the first fifth of a run, then a line down to 0.01.

        A further budget, or a warm start, takes the end of the line that one long run would have
        had. The peak would shake up what the network knows, with too little time to settle.
        """
        by_time = (warm_seconds + self.first_second) / (60 * (self.budget_minutes or math.inf))
        by_games = (warm_games + self.first_episode) / (self.budget_episodes or math.inf)
        whole_run = 1 + max(by_time, by_games)  # with this budget as the unit
        share_left = (1 - self.fraction()) / whole_run
        return min(1.0, 0.01 + share_left / 0.8)


class Run:
    """All that a run needs to go on exactly where it stopped."""

    SMALLEST_BATCH = 384  # below this, the fixed cost of each call takes most of the time

    def __init__(self, settings: Settings, network: Network, progress: Progress, rank: int) -> None:
        self.settings = settings
        self.network = network
        self.progress = progress
        self.rank = rank
        self.learner = LEARNERS[settings.algo](settings, network, self._rng())
        self.games = staggered_games(network.rules, settings.batch_size, self.learner.rng)
        self.waiting: Samples = {}  # moves whose target is the outcome of a game still in play
        self.losses: dict[str, float] = {}  # the latest
        self.identity: str | None = None  # marks its files, if it has any

        self._average = copy.deepcopy(network) if self.games_seen() else None
        self._averaged_at = progress.episodes

    def _rng(self) -> Rng:
        """Each round has a seed of its own, so a checkpoint needs no random state."""
        return np.random.default_rng([self.settings.seed, self.rank, self.progress.rounds])

    def games_seen(self) -> int:
        return self.settings.warm_games + self.progress.episodes

    def batch_size(self, ranks: int = 1) -> float:
        """A young network changes fast, and gains more from fresh games than from many."""
        grown = 7 * math.sqrt(self.games_seen() / ranks)
        return min(max(grown, self.SMALLEST_BATCH), self.settings.batch_size)

    def learning_rate(self) -> float:
        factor = self.progress.rate_factor(self.settings.warm_games, self.settings.warm_seconds)
        return self.settings.learning_rate * factor

    def play(self, count: int, is_enough: Callable[[int], bool]) -> Rollout:
        """Self-play in the first `count` games. It changes nothing, so it may be thrown away."""
        self.learner.rng = rng = self._rng()
        score = functools.partial(self.learner.score, self.network, rng=rng)
        pick = functools.partial(self.learner.pick, rng=rng)
        return roll_out(self.games[:count], self.learner.STEPS, score, pick, is_enough)

    def learn(self, rollout: Rollout) -> None:
        self.learner.games_seen = self.games_seen()
        samples = self.learner.samples(self.network, rollout)
        if "game" in samples:
            samples = self._with_outcomes(samples, rollout)
        if len(samples["own"]):
            with self.network.seeded(self.learner.rng.integers(2**32)):
                self.losses = self.learner.update(samples, self.learning_rate())

        self.games = rollout.last.joined(self.games[len(rollout.last) :])
        self.progress.episodes += int(rollout.over.sum())
        self.progress.rounds += 1

    def _with_outcomes(self, samples: Samples, rollout: Rollout) -> Samples:
        """The moves, old and new, whose games have ended. The others wait on."""
        if self.waiting:
            ended, returns = rollout.outcomes(self.network)
            rows = np.flatnonzero(self.waiting["game"] < len(rollout.last))  # the rest are paused
            games = self.waiting["game"][rows]
            self.waiting["value"][rows] *= returns[0, games]
            self.waiting["game"][rows] = np.where(ended[0, games], ENDED, games)
        samples = joined_rows(self.waiting, samples)
        self.waiting = rows_of(samples, samples["game"] != ENDED)
        return rows_of(samples, samples.pop("game") == ENDED)

    def updated_average(self) -> Network:
        """What a checkpoint plays by: the network, or an average while a trained one trains on.

        The raised learning rate makes the weights noisy until the budget's end, and a run that
        stops before that must not be weaker than the network that it began with. So a running
        (Polyak) average starts at that network, and follows the weights from a distance.
        """
        progress, warm_games = self.progress, self.settings.warm_games
        if self._average is None or progress.finished or not warm_games + progress.first_episode:
            return self.network

        # Its memory is the latest third of the games.
        share = 3 * (progress.episodes - self._averaged_at) / self.games_seen()
        self._averaged_at = progress.episodes
        latest = weights_of(self.network)
        for name, mean in weights_of(self._average).items():
            is_weight = mean.is_floating_point() and not mean.equal(latest[name])  # not a mask
            mean.copy_(mean.lerp(latest[name], min(share, 1)) if is_weight else latest[name])
        return self._average


class Supervisor(Protocol):
    """What the loop needs from outside: the clock, other processes, files and the screen."""

    stop: threading.Event  # set by Ctrl-C

    def begin_round(self) -> int:
        """Returns how many games this process is to play side by side."""

    def check_in(self) -> bool:
        """Show the progress. Returns whether to go on: no stop is asked for, and time is left."""

    def is_enough(self, games_ended: int) -> bool:
        """Check in, and say whether a rollout should end early."""

    def end_round(self) -> None:
        """Average what the processes have learned, move the clock on, and evaluate or save."""


def training_loop(run: Run, supervisor: Supervisor) -> None:
    """The loop behind `train()`: play a few moves in many games, and learn from them at once."""
    run.learner.check_in = supervisor.check_in
    while run.progress.fraction() < 1:
        rollout = run.play(supervisor.begin_round(), supervisor.is_enough)
        if not supervisor.stop.is_set():  # else this round is played again when the run goes on
            run.learn(rollout)
        supervisor.end_round()


# ==================================================================================================
# Messages and files
# ==================================================================================================


def printable(text: str, limit: int = 2000) -> str:
    """Text from outside as one line that cannot steer a terminal."""
    line = "".join(char if char.isprintable() else " " for char in text[:limit])
    return line + "..." if len(text) > limit else line


def quoted(text: object) -> str:
    return f"'{printable(str(text), 40)}'"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def board_name(size: int) -> str:
    return f"{size}x{size}"


def flag_name(name: str) -> str:
    return "--" + name.replace("_", "-")


def say(text: str) -> None:
    """A line of the result. Whatever names it holds, it stays one line of text."""
    print(printable(text), flush=True)


class Bar(tqdm):  # type: ignore[type-arg]
    """tqdm's own monitor thread and its lock for processes would stay behind in a notebook."""

    monitor_interval = 0
    _lock = threading.RLock()


def notice(text: str) -> None:
    Bar.write(printable(text), file=sys.stderr)
    sys.stderr.flush()  # a notebook may otherwise show it after results that came later


class LogLines(io.StringIO):
    """Takes a progress bar's drawings, and makes a line of each."""

    def write(self, text: str) -> int:
        if text.strip():
            notice(text.strip())
        return len(text)


def progress_bar(total: float | None, unit: str, **options: Any) -> tqdm[Any]:
    """A bar on a terminal, and in a log a line at least every ten seconds."""
    if not sys.stderr.isatty():
        options |= {"file": LogLines(), "mininterval": 9, "delay": 9, "ncols": 80}
    options |= {"leave": False, "miniters": 0, "dynamic_ncols": sys.stderr.isatty()}
    return Bar(total=total, unit=unit, **options)


def require_type(name: str, value: object, kind: Any, description: str) -> None:
    if not isinstance(value, kind):
        raise ReversiError(f"{name} must be {description}, not {quoted(repr(value))}")


def checked_number(name: str, value: Any, option: Option) -> Any:
    """`value` as a plain int or float, if it is of the option's kind and in its range."""
    whole = option.is_whole()
    kind = numbers.Integral if whole else numbers.Real
    require_type(name, value, kind, "a whole number" if whole else "a number")
    if not option.low <= value <= option.high:
        low, high = (f"{limit:,.10g}" for limit in (option.low, option.high))
        raise ReversiError(f"{name} must be from {low} to {high}, not {value}")
    return int(value) if whole else float(value)


def checked_path(name: str, value: Any) -> Path:
    require_type(name, value, str | os.PathLike, "a file's path")
    if "\0" in (text := os.fsdecode(value)) or not text:
        raise ReversiError(f"{name} must be a file's path, not {quoted(text)}")
    return Path(text)


def is_out_of_memory(error: BaseException) -> bool:
    """On a CPU, torch reports it as a plain RuntimeError."""
    words = "allocate memory|enough memory|of memory|bad_alloc|start new thread|create a primitive"
    said_so = isinstance(error, RuntimeError | OSError) and re.search(words, str(error))
    return bool(said_so) or isinstance(error, MemoryError | torch.OutOfMemoryError)


def optional_module(module: str, package: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ReversiError(f"this needs {package}; run: pip install {package}") from None


def opened(path: str | Path) -> IO[bytes]:
    """A file to read, or standard input for "-"."""
    try:
        return open(0 if path == "-" else path, "rb", closefd=path != "-")
    except OSError as error:
        raise ReversiError(f"cannot read {path}: {error.strerror}") from None


def read_bytes(path: str | Path, limit: int) -> bytes:
    with opened(path) as file:
        if os.fstat(file.fileno()).st_size > limit or len(data := file.read(limit + 1)) > limit:
            raise ReversiError(f"{path} is larger than the limit of {limit >> 20} MB")
    return data


def new_identity() -> str:
    return os.urandom(6).hex()


def require_writable(path: Path) -> None:
    """Fail now, before the work whose result would go to `path`."""
    try:
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise ReversiError(f"cannot write {path}: it is a folder, a device or read-only")
        path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            path.stat()  # fails in another way for a name that the system does not allow
        trial = path.with_name(f"{path.name[-50:]}.{new_identity()}.tmp")

        trial.touch(exist_ok=False)
        trial.unlink()
    except OSError as error:
        cause = "its folder is a file" if isinstance(error, FileExistsError) else error.strerror
        raise ReversiError(f"cannot write {path}: {cause}; choose another path") from None


class BusyFileError(RunError):
    """On Windows, a file cannot be replaced or renamed while another program has it open."""


def rename(source: Path, target: Path, seconds: float = 2) -> None:
    """A virus scanner or a reader lets go soon, so this tries for that many `seconds`."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return os.replace(source, target)
        except PermissionError:
            if sys.platform != "win32":
                raise
        if time.monotonic() > deadline:
            busy = target if target.exists() else source
            raise BusyFileError(f"another program has {busy} open; close it there")
        time.sleep(0.1)


def write_atomically(
    path: Path,
    data: bytes,
    keep_as: Path | None = None,
    like: Path | None = None,
    run: str | None = None,
) -> None:
    """Whatever happens, `path` holds its old content or all of `data`. `keep_as` gets the old.

    The permissions stay, or are those of `like`. A run uses one scratch name for all its saves,
    so that kills leave no pile.
    """
    target = Path(os.path.realpath(path))
    scratch = target.with_name(f"{target.name[:50]}.{run or new_identity()}.tmp")
    try:
        with scratch.open("wb") as file:
            with contextlib.suppress(OSError):  # a new file, or a disk without permissions
                shutil.copymode(like or target, scratch)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if keep_as:
            write_atomically(keep_as, target.read_bytes(), like=target, run=run and f"{run}k")
        rename(scratch, target)
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror}; the file is unchanged") from None
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()


def old_suffix(*paths: Path) -> str:
    """One that gives each path a free name, for content that would otherwise be lost."""
    suffixes = (f".old{number or ''}" for number in itertools.count())
    return next(one for one in suffixes if not any(os.path.lexists(f"{p}{one}") for p in paths))


def set_aside(path: Path, suffix: str = "") -> Path:
    rename(path, kept := Path(f"{path}{suffix or old_suffix(path)}"))
    notice(f"The earlier {path} is kept as {kept}.")
    return kept


def write_keeping_old(path: Path, data: bytes, dispensable: bytes = b"") -> None:
    differs = path.exists() and path.read_bytes() not in (b"", data, dispensable)
    kept = Path(f"{path}{old_suffix(path)}") if differs else None
    write_atomically(path, data, keep_as=kept)
    if kept:
        notice(f"The earlier {path} is kept as {kept}.")


def read_line(limit: int) -> str | None:
    """A line of standard input, cut to `limit` characters, or None at its end."""
    line = rest = sys.stdin.readline(limit) if sys.stdin else ""
    while len(rest) == limit and not rest.endswith("\n"):
        rest = sys.stdin.readline(limit)
    return line or None


LOOPBACK, DEFAULT_PORT = "127.0.0.1", 2400  # where `serve` and `bot` meet
DEFAULT_URL = f"http://{LOOPBACK}:{DEFAULT_PORT}"


class Background(Future[Any]):
    """Work on a thread that nothing must wait for: a pipe to a stalled process blocks for ever."""

    def __init__(self, work: Callable[..., Any], *arguments: Any, at_once: bool = True) -> None:
        super().__init__()
        self._thread = threading.Thread(target=self._run, args=[work, *arguments], daemon=True)
        if at_once:
            self.start()

    def start(self) -> None:
        self._thread.start()

    def _run(self, work: Callable[..., Any], *arguments: Any) -> None:
        try:
            if self.set_running_or_notify_cancel():
                self.set_result(work(*arguments))
        except BaseException as error:
            if not self.done():
                self.set_exception(error)

    def end(self) -> None:
        """Interrupt Python code as Ctrl-C would. Leaving while a thread is in torch would crash."""
        if self.cancel():  # the work has not begun, and now never will
            return
        if not self.done():
            thread, kind = (
                ctypes.c_ulong(self._thread.ident or 0),
                ctypes.py_object(KeyboardInterrupt),
            )
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, kind)
        self._thread.join()

    @contextlib.contextmanager
    def beside_block(self, stop: Callable[[], object]) -> Iterator[None]:
        """Start with a `with` block. At its end, `stop` asks the work to return."""
        try:
            self.start()  # inside the `try`, since Ctrl-C may come while the thread starts
            yield
        finally:
            if not self.cancel():
                stop()
            if self._thread.is_alive():
                self._thread.join(1)


def piped_process(command: Sequence[str], **options: Any) -> Any:
    """A child away from the terminal: its Ctrl-C is for us, and we end the child."""
    return subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),  # the same on Windows
        pipesize=2**20,  # where that can be set, large messages need fewer turns
        **{"stderr": subprocess.DEVNULL, **options},
    )


def end_process(process: Any) -> None:
    """End a `piped_process`, and the children that it has started."""
    with contextlib.suppress(OSError):  # it has ended already
        if sys.platform == "win32":
            subprocess.run(f"taskkill /f /t /pid {process.pid}", capture_output=True)
        else:
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()
    closing = [Background(pipe.close) for pipe in (process.stdin, process.stdout)]
    concurrent.futures.wait(closing, 1)  # each waits for a thread that is still using its pipe


# ==================================================================================================
# Machine
# ==================================================================================================

DEVICES = ("auto", "cpu", "cuda", "mps")
THREADS = Option(None, 1, 1024, "the most cores to use (default: all)")
PHYSICAL_CORES = torch.get_num_threads()  # torch's default, which no command has changed yet
CGROUPS, OUR_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def require_device(name: str) -> None:
    if name not in DEVICES:
        raise ReversiError(f"--device must be one of {', '.join(DEVICES)}, not {quoted(name)}")
    if name in ("cuda", "mps") and not getattr(torch, name).is_available():
        raise ReversiError(f"PyTorch finds no {name} device here; use --device cpu")


def placed(network: Network, device: str) -> Network:
    """With "auto", a network that gains nothing from a GPU, or is the user's, stays where it is."""
    if device == "auto" and not (network.GAINS_FROM_GPU and torch.cuda.is_available()):
        return network
    if device in ("auto", "cuda"):  # each of torchrun's ranks takes its own
        device = f"cuda:{int(os.environ.get('LOCAL_RANK', '0')) % torch.cuda.device_count()}"
    network.device = torch.device(device)
    return network.to(network.device)


def numbers_in(path: Path, pattern: str = r"-?\d+") -> list[int]:
    """From one of Linux's files. None at all if it is missing, or says "max" for no limit."""
    with contextlib.suppress(OSError):
        return list(map(int, re.findall(pattern, path.read_text())))
    return []


def cgroup_folders() -> Iterator[Path]:
    """A container, SLURM or systemd may limit this process's cgroup, or any above it."""
    for line in OUR_CGROUPS.read_text().splitlines() if OUR_CGROUPS.exists() else ():
        _, controllers, name = line.split(":", 2)  # version 2 has one tree, with no controller
        ours = Path(name.lstrip("/"))
        yield from (CGROUPS / controllers / group for group in (ours, *ours.parents))


def allowed_cores(threads: int | None) -> int:
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [visible or 1, threads or math.inf]
    for folder in cgroup_folders():
        names = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
        found = [number for name in names for number in numbers_in(folder / name)]
        if len(found) == 2 and found[0] > 0:  # so much time in each period
            limits.append(math.ceil(found[0] / found[1]))
    return int(min(limits))


def free_memory() -> float:
    """In bytes, as far as the system tells."""
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # a MEMORYSTATUSEX, which begins with its size
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return int(status[2])

    free = [1024 * size for size in numbers_in(Path("/proc/meminfo"), r"MemAvailable: *(\d+)")]
    free = free or [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2]  # as on macOS
    names = ("memory.max", "memory.current"), ("memory.limit_in_bytes", "memory.usage_in_bytes")
    for folder, (limit, usage) in itertools.product(cgroup_folders(), names):
        cached = max(numbers_in(folder / "memory.stat", r"inactive_file (\d+)"), default=0)
        used = sum(numbers_in(folder / usage)) - cached  # the cache gives way
        free += [most - used for most in numbers_in(folder / limit)]
    return min(free)


@contextlib.contextmanager
def held_to_cores(count: int | None) -> Iterator[None]:
    """Keep this process and its new children to that many cores, where the system can."""
    with contextlib.ExitStack() as stack:
        if count and hasattr(os, "sched_setaffinity"):
            stack.callback(os.sched_setaffinity, 0, cores := os.sched_getaffinity(0))
            shuffled = np.random.default_rng().permutation(list(cores))  # or all take the first
            os.sched_setaffinity(0, shuffled[:count].tolist())
        yield


@contextlib.contextmanager
def borrowed(get: Callable[[], Any], put: Callable[[Any], object], value: object) -> Iterator[None]:
    """Change a library's setting, and give the caller's own back afterwards."""
    before = get()
    put(value)
    try:
        yield
    finally:
        if before != value:  # else it may be another thread's loan, which that one gives back
            put(before)


# On small arrays torch's threads mostly wait for each other, above all on a busy machine.
torch_threads = functools.partial(borrowed, torch.get_num_threads, torch.set_num_threads)
default_dtype = functools.partial(borrowed, torch.get_default_dtype, torch.set_default_dtype)


@contextlib.contextmanager
def plain_torch() -> Iterator[None]:
    """For building and training networks: float32 and gradients, whatever the caller has set."""
    with default_dtype(torch.float32), torch.inference_mode(False), full_precision():
        yield  # leaving inference mode also turns gradients on


@contextlib.contextmanager
def training_conditions() -> Iterator[None]:
    """Denormal numbers are off too, since fading optimiser moments would slow a CPU tenfold."""
    no_denormals = borrowed(lambda: sys.float_info.min / 2 == 0, torch.set_flush_denormal, True)
    try:
        with no_denormals, torch_threads(1), plain_torch():
            yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise RunError("out of memory; lower --batch-size, --width or --depth") from None


class Stopwatch:
    """Counts seconds, but not those in which the process was stopped or the laptop asleep."""

    LONGEST_WAIT = 1.5  # without computing, between two looks. Anything longer was sleep

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._wall, self._cpu = time.monotonic(), time.process_time()

    def seconds(self) -> float:
        wall, cpu = time.monotonic(), time.process_time()
        self._seconds += min(wall - self._wall, cpu - self._cpu + self.LONGEST_WAIT)
        self._wall, self._cpu = wall, cpu
        return self._seconds


def stop_signals() -> list[signal.Signals]:
    """Ctrl-C, kill, Ctrl-Break, a closed terminal and `interrupt`'s reminder, where they exist."""
    names = "SIGINT", "SIGTERM", "SIGBREAK", "SIGHUP", "SIGALRM"
    return [kind for kind in signal.Signals if kind.name in names]


def interrupt(kind: int, frame: object) -> None:
    """The commands' handler for those signals.

    Python drops an exception that lands in a finaliser, so an alarm repeats this one until it is
    being handled. What it leaves half built may fail in its own finaliser, which is no news.
    """
    sys.unraisablehook = lambda failure: None
    if hasattr(signal, "alarm"):
        signal.alarm(1)
    if kind == signal.SIGINT or not isinstance(sys.exception(), KeyboardInterrupt):
        raise KeyboardInterrupt


@contextlib.contextmanager
def stop_requests(flag: threading.Event | None = None) -> Iterator[threading.Event]:
    """Turn interrupts into a flag, so that work stops at a clean point. A second Ctrl-C raises."""
    stop = flag or threading.Event()

    def request_stop(kind: int, frame: object) -> None:
        if stop.is_set() and kind == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()

    with contextlib.ExitStack() as stack:
        for kind in stop_signals() if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(kind) in (interrupt, signal.default_int_handler):
                stack.callback(signal.signal, kind, signal.signal(kind, request_stop))
        yield stop


# ==================================================================================================
# Board
# ==================================================================================================

SMALLEST, LARGEST = 4, 16
BOARD_SIZE = Option(8, SMALLEST, LARGEST, "squares along a side")
BOARD_SIZES = range(SMALLEST, LARGEST + 1)
PASS, RESIGN = -1, -2  # stand for a square
COLORS = ("black", "white")
PASS_WORDS = ("pass", "pa", "ps", "--")
ANY_PASS = "|".join(PASS_WORDS)
BLACK_MARKS, WHITE_MARKS, EMPTY_MARKS = "x*b", "ow", "-."
SEPARATOR = r"""[\s,;.!?/|>"'、。→+-]"""
RESULT = r"1/2-1/2|1⁄2-1⁄2|\d{1,3}[-:]\d{1,3}(?![.\d])|\*"
BARE_NUMBER = r"\d{1,3}(?![\d.):])(?=\s*[a-z]\d)"  # before a move
FILLER = rf"\d{{1,3}}[.):]+|{SEPARATOR}"
MOVE_TOKEN = re.compile(
    rf"(?P<move>[a-z]\d+|{ANY_PASS})|(?P<result>{RESULT})|(?P<number>{BARE_NUMBER})"
    rf"|(?P<filler>{FILLER})|(?P<other>\S{{1,20}})"
)
DIAGRAM_ROW = re.compile(
    rf"(?m)^ *\d\d?[ |]++(?=.*[xo])(?:[-.xo*+][][ |]*){{{SMALLEST},{LARGEST}}}\d*$"
)


def checked_rules(size: Any) -> Rules:
    if not isinstance(size, numbers.Integral) or int(size) not in BOARD_SIZES:
        raise ReversiError(
            f"the board size must be from {SMALLEST} to {LARGEST}, not {quoted(repr(size))}"
        )
    return rules_for(int(size))


@functools.cache
def square_numbers(size: int) -> dict[str, int]:
    """{"a1": 0, "b1": 1, ...}"""
    cells = block_of(0, 0, size, size)
    return {f"{chr(ord('a') + col)}{row + 1}": square for square, (row, col) in enumerate(cells)}


@functools.cache
def square_names(size: int) -> list[str]:
    return list(square_numbers(size))


def squares_of(bits: int) -> list[int]:
    squares = []
    while bits:
        lowest = bits & -bits
        squares.append(lowest.bit_length() - 1)
        bits ^= lowest
    return squares


def plain(text: str) -> str:
    """Typed text in lower case, without full-width letters, long dashes or invisible marks."""
    if not text.isascii():
        text = re.sub("[\ufeff\u200b-\u200f]", "", unicodedata.normalize("NFKC", text))
        text = re.sub("[\u2010-\u2013\u2212]", "-", text).replace("\u2014", "--")
    return text.strip().lower()


def other_color(color: str) -> str:
    return "white" if color == "black" else "black"


# Why a game may end early, and what the loser then did. A file need not say why.
EARLY_ENDS = {
    "resignation": "resigned",
    "time": "lost on time",
    "forfeit": "forfeited",
    "": "lost early",
}


class Outcome(NamedTuple):
    """How a game ended before its last move."""

    winner: str
    reason: str  # one of EARLY_ENDS

    def __str__(self) -> str:
        return f"{other_color(self.winner).title()} {EARLY_ENDS[self.reason]}"


class Board:
    """One game, with its history. Every move is checked; a bad one raises ReversiError.

    >>> board = Board.from_transcript("a2a3", size=4)
    >>> print(board)
       a b c d
     1 . . . .
     2 X X X .
     3 O O O .
     4 . . . .
    >>> board.turn, board.count(), board.flips("b4")
    ('black', (3, 3), ['b3'])

    docs/python.md lists the members that are promised. The others serve the rest of the script,
    and take squares as numbers.
    """

    # Only a `Record` knows these.
    players = ("", "")  # Black and White
    outcome: Outcome | None = None

    def __init__(self, size: int = 8) -> None:
        self.rules = checked_rules(size)
        self.start = self.position = self.rules.start  # (own, opp)
        self.black_to_move = True
        self._moves: int | None = None
        self.plies: list[int] = []  # squares and passes
        self._past: list[tuple[int, int]] = []  # the latest positions; rebuilt when it runs out

    @classmethod
    def from_transcript(cls, text: str, size: int = 8) -> Board:
        """Replay moves such as "f5d6c3" or "1. F5 D6 2. C3". Passes may be left out."""
        require_type("a transcript", text, str, "text")
        board = cls(size)
        board.replay(text)
        board.compact()
        return board

    @classmethod
    def from_string(cls, text: str) -> Board:
        """A position: the cells from a1 row by row (X, O or -), then the side to move."""
        require_type("a board string", text, str, "text")
        if DIAGRAM_ROW.search(plain(text)):
            raise ReversiError("a diagram is not read; give the cells alone, then the side to move")
        marks = re.sub(r"[\s/]", "", plain(text).partition(";")[0])
        if stray := marks.lstrip(BLACK_MARKS + WHITE_MARKS + EMPTY_MARKS)[:1]:
            raise ReversiError(f"a board string holds only X, O and -, not {quoted(stray)}")
        size = math.isqrt(len(marks))
        if len(marks) == size * size and size in BOARD_SIZES:
            raise ReversiError("the side to move is missing; put X or O after the cells")
        if len(marks) != size * size + 1 or marks[-1] in EMPTY_MARKS:
            raise ReversiError(
                "a board string needs a square number of cells (64 on 8x8), then X or O for the "
                f"side to move; this one has {counted(len(marks), 'mark')}"
            )

        rules = checked_rules(size)
        black = sum(1 << square for square, mark in enumerate(marks[:-1]) if mark in BLACK_MARKS)
        white = sum(1 << square for square, mark in enumerate(marks[:-1]) if mark in WHITE_MARKS)
        own, opp = (black, white) if marks[-1] in BLACK_MARKS else (white, black)
        return cls.at(rules, own, opp, black_to_move=marks[-1] in BLACK_MARKS)

    @classmethod
    def at(cls, rules: Rules, own: int, opp: int, black_to_move: bool) -> Board:
        board = cls(rules.size)
        board.start = board.position = own, opp

        board.black_to_move = black_to_move
        return board

    @property
    def size(self) -> int:
        return self.rules.size

    @property
    def moves(self) -> int:
        """As a bitboard. Replaying a game seldom asks for it, and so takes half as long."""
        if self._moves is None:
            self._moves = self.rules.moves(*self.position)
        return self._moves

    @property
    def turn(self) -> str:
        """The side to move: "black" or "white"."""
        return "black" if self.black_to_move else "white"

    @property
    def winner(self) -> str | None:
        """The colour that has won; None for a draw or an unfinished game."""
        margin = self.margin_for("black") if self.has_ended() else 0
        return "black" if margin > 0 else "white" if margin else None

    def disc(self, square: str) -> str | None:
        """What stands on a square: "black", "white" or None."""
        bit = 1 << self.square_of(square)
        black, white = self._discs()
        return "black" if black & bit else "white" if white & bit else None

    def legal_moves(self) -> list[str]:
        """Square names row by row; ["pass"] when that is forced; [] when the game is over."""
        return ["pass"] if self.must_pass() else list(map(self.name_of, squares_of(self.moves)))

    def flips(self, move: str) -> list[str]:
        """The discs that a legal move would flip."""
        flipped = self.position[1] ^ self.after(move).position[0]
        return list(map(self.name_of, squares_of(flipped)))

    def is_over(self) -> bool:
        own, opp = self.position
        return not self.moves and not self.rules.moves(opp, own)

    def count(self) -> tuple[int, int]:
        """The discs of Black and of White."""
        black, white = self._discs()
        return black.bit_count(), white.bit_count()

    def margin(self) -> int:
        """Black's lead in discs. Once the game is over, empty squares count for the winner."""
        black, white = self.count()
        return int(self.rules.margin(*self._discs())) if self.is_over() else black - white

    def transcript(self) -> str:
        """The moves so far, such as "f5d6c3", without passes."""
        return "".join(map(self.name_of, self.played()))

    def to_string(self) -> str:
        """The position as `from_string` reads it."""
        black, white = self._discs()
        cells = [
            "X" if black >> square & 1 else "O" if white >> square & 1 else "-"
            for square in range(self.rules.squares)
        ]
        return "".join(cells) + (" X" if self.black_to_move else " O")

    def observation(self) -> Array:
        """uint8 [3, size, size]: the mover's discs, the other's, and the legal moves."""
        return np.asarray(positions_of([self]).planes()[0])

    def push(self, move: str) -> None:
        """Play a square or "pass". An illegal move raises ReversiError and changes nothing."""
        self.play(self.parse(move))

    def undo(self) -> None:
        """Take back one ply, which may be a pass."""
        if not self.plies:
            raise ReversiError("there is no move to take back")
        if not self._past:
            self._past = [board.position for board in self.history()][:-1]
        self.plies.pop()
        self._hand_over(self._past.pop())

    def after(self, move: str) -> Board:
        """A new board with the move played."""
        board = self.copy()
        board.push(move)
        return board

    def copy(self) -> Self:
        board = object.__new__(type(self))
        vars(board).update(vars(self))
        board.plies = self.plies.copy()
        board._past = self._past.copy()
        return board

    __copy__ = copy

    def __eq__(self, other: object) -> bool:
        """Boards are equal when they hold the same position, however it was reached."""
        return isinstance(other, Board) and self.to_string() == other.to_string()

    def __repr__(self) -> str:
        return f"Board.from_string({self.to_string()!r})"

    def __str__(self) -> str:
        cells = self.to_string().replace("-", ".")
        lines = ["   " + " ".join(name[0] for name in square_names(self.size)[: self.size])]
        for row in range(self.size):
            lines.append(f"{row + 1:2} {' '.join(cells[row * self.size :][: self.size])}")
        return "\n".join(lines)

    def _repr_svg_(self) -> str:
        """What a notebook shows. One unit is one square, and the labels take a row and a column."""
        edge = self.size + 1
        shapes = [f'<rect width="{edge + 0.3}" height="{edge + 0.3}" fill="#1d2329"/>']
        for line, name in enumerate(square_names(self.size)[: self.size], 1):
            shapes.append(f'<text x="{line + 0.5}" y="0.75">{name[0]}</text>')
            shapes.append(f'<text x="0.55" y="{line + 0.65}">{line}</text>')

        for square, name in enumerate(square_names(self.size)):
            y, x = (line + 1 for line in divmod(square, self.size))
            shapes.append(f'<rect x="{x}" y="{y}" width="0.96" height="0.96" fill="#217a4f"/>')
            circle = f'<circle cx="{x + 0.48}" cy="{y + 0.48}"'
            if color := self.disc(name):
                shapes.append(f'{circle} r="0.4" fill="{color}"/>')
            elif self.moves >> square & 1:
                shapes.append(f'{circle} r="0.1" fill="{self.turn}" opacity="0.5"/>')

        frame = f'width="{36 * edge}" height="{36 * edge}" viewBox="0 0 {edge + 0.3} {edge + 0.3}"'
        text = 'font-family="sans-serif" font-size="0.4" text-anchor="middle" fill="#97a3ae"'
        return f'<svg xmlns="http://www.w3.org/2000/svg" {frame} {text}>{"".join(shapes)}</svg>'

    def empties(self) -> int:
        own, opp = self.position
        return self.rules.squares - (own | opp).bit_count()

    def has_ended(self) -> bool:
        """By its last move, or early."""
        return bool(self.outcome) or self.is_over()

    def margin_for(self, color: str) -> int:
        """As clubs score it: whoever gives up loses by all the squares."""
        if self.outcome:
            return self.rules.squares * (1 if color == self.outcome.winner else -1)
        return self.margin() if color == "black" else -self.margin()

    def name_of(self, square: int) -> str:
        return {PASS: "pass", RESIGN: "resign"}.get(square) or square_names(self.size)[square]

    def square_of(self, name: str) -> int:
        square = square_numbers(self.size).get(plain(str(name)))
        if square is None:
            last = square_names(self.size)[-1]
            raise ReversiError(f"{quoted(name)} is not a square from a1 to {last}")
        return square

    def parse(self, move: str) -> int:
        return PASS if plain(str(move)) in PASS_WORDS else self.square_of(move)

    def play(self, square: int) -> None:
        if not self._played_if_legal(square):
            raise ReversiError(self._objection(square))

    def _played_if_legal(self, square: int) -> bool:
        own, opp = self.position
        if square == PASS:
            after, is_legal = (opp, own), self.must_pass()
        else:
            after = self.rules.play(own, opp, 1 << square)
            is_legal = after[0] != opp and not (own | opp) >> square & 1  # it flips, and was empty
        if is_legal:
            self._past.append(self.position)
            self.plies.append(square)
            self._hand_over(after)
        return is_legal

    def must_pass(self) -> bool:
        return not self.moves and not self.is_over()

    def pass_if_forced(self) -> bool:
        forced = self.must_pass()
        if forced:
            self.play(PASS)
        return forced

    def played(self) -> list[int]:
        """The squares so far. As in printed games, a pass is no move."""
        return [square for square in self.plies if square != PASS]

    def last_square(self) -> int | None:
        return next(reversed(self.played()), None)

    def move_number(self) -> int:
        """The number of the next move."""
        return len(self.played()) + 1

    def replay_move(self, move: str, color: str | None = None) -> None:
        """Play a move from a record, which may have left out the pass before it."""
        try:
            square = square_numbers(self.size).get(move) or self.parse(move)
            if color in (None, self.turn) and self._played_if_legal(square):
                return

            if square != PASS:
                self.pass_if_forced()
            elif self.is_over():
                return  # some programs close a game with passes
            if color not in (None, self.turn) and not self.is_over():
                raise ReversiError(f"{self.name_of(square)} is out of turn; {self.turn} is to move")
            self.play(square)
        except ReversiError as error:
            raise ReversiError(f"move {self.move_number()}: {error}") from None

    def replay(self, text: str, result: str = "") -> str:
        """Play the moves in `text`, and return the result that has ended the record, if any."""
        for token in MOVE_TOKEN.finditer(plain(text)):
            kind = token.lastgroup
            is_move_number = kind == "number" and int(token[0]) <= len(self.plies) + 1
            if kind == "move" and not result:
                self.replay_move(token[0])
            elif kind == "result":
                result = result or token[0]
            elif kind != "filler" and not is_move_number:
                problem = "comes after the result" if result else "is not a move such as f5"
                raise ReversiError(f"move {self.move_number()}: {quoted(token[0])} {problem}")
        return result

    def origin(self) -> Board:
        same_side = len(self.plies) % 2 == 0
        return Board.at(self.rules, *self.start, self.black_to_move == same_side)

    def history(self) -> Iterator[Board]:
        """The board before each ply, and after the last."""
        board = self.origin()
        for square in self.plies:
            yield board.copy()
            board.play(square)
        yield board

    def turns(self) -> list[Board]:
        """The board before each move. Move N is played on the Nth."""
        return [board for board in list(self.history())[:-1] if board.moves]

    def colored_plies(self) -> list[tuple[str, int]]:
        first = COLORS.index(self.origin().turn)
        return [(COLORS[(first + ply) % 2], square) for ply, square in enumerate(self.plies)]

    def colored_moves(self) -> list[tuple[str, int]]:
        return [(color, square) for color, square in self.colored_plies() if square != PASS]

    def compact(self) -> None:
        """Drop what `undo` can work out again, which keeps an archive of games small."""
        self._past.clear()

    def _discs(self) -> tuple[int, int]:
        own, opp = self.position
        return (own, opp) if self.black_to_move else (opp, own)

    def _hand_over(self, position: tuple[int, int]) -> None:
        self.position = position
        self.black_to_move = not self.black_to_move
        self._moves = None
        self.outcome = None  # whoever moves on, or back, has another game

    def _objection(self, square: int) -> str:
        name, side = self.name_of(square), self.turn.title()
        if self.is_over():
            return f"{name} comes after the end of the game"
        if square == PASS:
            return f"{side} has a move and cannot pass"
        if self.disc(name):
            return f"{name} is taken"
        return f"{name} flips nothing for {side}" + ("" if self.moves else ", who must pass")


def positions_of(boards: Sequence[Board]) -> Positions:
    rules = boards[0].rules
    columns = zip(*((*board.position, board.moves) for board in boards), strict=True)
    return Positions(rules, *map(rules.batch, columns))


def require_board(board: Board, size: int | None, user: str) -> None:
    require_type("the board", board, Board, "a Board")
    if size is not None and size != board.size:
        raise ReversiError(f"{user} plays on {board_name(size)}, not on {board_name(board.size)}")


# ==================================================================================================
# Records
# ==================================================================================================


class Record(Board):
    """A game as a file holds it: a board, who played it, and how it ended."""

    event = date = ""
    imposed = 0  # opening moves that nobody chose

    @classmethod
    def of(
        cls,
        board: Board,
        players: tuple[str, str] = ("", ""),
        event: str = "",
        date: str = "",
        outcome: Outcome | None = None,
        imposed: int = 0,
    ) -> Record:
        """A board that was played to its end has its own result, whatever `outcome` says."""
        record = cls.__new__(cls)
        vars(record).update(vars(board.copy()))
        record.players, record.event, record.date = players, event, date
        record.outcome = None if outcome and board.is_over() else outcome
        record.imposed = imposed
        record.compact()
        return record

    def play(self, square: int) -> None:
        """Resigning is a move too."""
        if square == RESIGN:
            self.resign(self.turn)
        else:
            super().play(square)

    def resign(self, color: str) -> None:
        self.outcome = Outcome(other_color(color), "resignation")


def today() -> str:
    return time.strftime("%Y.%m.%d")


def club_score(board: Board) -> tuple[int, int]:
    """Black's and White's score in a finished game, the empty squares going to the winner."""
    squares, margin = board.rules.squares, board.margin_for("black")
    return (squares + margin) // 2, (squares - margin) // 2


def result_text(board: Board) -> str:
    winner, (black, white) = (board.winner or "").title(), board.count()
    if board.outcome:
        return f"{board.outcome}. {winner} wins".replace("resigned", "resigns")
    if not winner:
        return f"Draw, {black}-{white}"
    text = f"{winner} wins {max(black, white)}-{min(black, white)}"
    if board.empties():
        text += f" ({max(club_score(board))}-{min(black, white)} with the empty squares)"
    return text


def margin_text(board: Board) -> str:
    """As in SGF and GTP: B+12, or W+R after a resignation."""
    if not board.winner:
        return "0"
    amount = board.outcome.reason[:1] if board.outcome else board.margin_for(board.winner)
    return f"{board.winner[0]}+{amount}".upper()


def side_to_move(board: Board) -> str:
    return "Black (X)" if board.black_to_move else "White (O)"


def play_and_announce(board: Board, square: int) -> str:
    """Play a square and any pass that it forces, and say so."""
    mover = board.turn.title()
    board.play(square)
    if square == RESIGN:
        return f"{result_text(board)}."
    passes = f" {other_color(board.turn).title()} must pass." if board.pass_if_forced() else ""
    return f"{mover} plays {board.name_of(square)}.{passes}"


def typed_text(board: Board) -> str:
    """The moves, after the start position unless that is the usual one on 8x8."""
    origin = board.origin()
    start = "" if origin == Board() and board.plies else origin.to_string()
    return f"{start} {board.transcript()}".strip()


# ==================================================================================================
# Settings
# ==================================================================================================

OUTSIDE = "module"  # stands for the trunk, in the settings of a run that trains the user's module
DEFAULT_ALGO, DEFAULT_TRUNK = next(iter(LEARNERS)), next(iter(TRUNKS))
DEFAULT_RULE = LEARNERS[DEFAULT_ALGO]
SEED = Option(0, 0, 2**32 - 1, "seed of the weights and the games")
COMMON_OPTIONS = {
    "board_size": BOARD_SIZE,
    "seed": SEED,
    "shaping": Option(0.0, 0.0, 10, "an extra reward for holding good squares, such as corners"),
    "width": Option(64, 8, 256, "units in a hidden layer; for conv, channels"),
    "depth": Option(2, 1, 16, "hidden layers; for conv, residual blocks"),
    "batch_size": Option(DEFAULT_RULE.BATCH_SIZE, 1, 8192, "the most games played side by side"),
    "learning_rate": Option(DEFAULT_RULE.LEARNING_RATE, 1e-7, 1, "peak learning rate"),
}
RECORDED = {"warm_start": 0, "warm_games": 0, "warm_seconds": 0, "layout": LAYOUT}  # with no flag
FIXED_FOR_A_RUN = ("board_size", "algo", "network", "shaping", "seed", "width", "depth")


def rule_options() -> dict[str, dict[str, Option]]:
    """For the name of each option of a learning rule, the rules that have it."""
    options: dict[str, dict[str, Option]] = {}
    for algo, learner in LEARNERS.items():
        for name, option in learner.OPTIONS.items():
            options.setdefault(name, {})[algo] = option
    return options


def setting_names() -> list[str]:
    return ["algo", "network", *COMMON_OPTIONS, *rule_options()]


def settings_from(values: Mapping[str, Any]) -> Settings:
    """Checked settings from the names that flags and files use. What is missing is the default."""
    algo, trunk = values.get("algo", DEFAULT_ALGO), values.get("network", DEFAULT_TRUNK)
    trunks = [*TRUNKS, OUTSIDE]
    for flag, value, choices in ("--algo", algo, LEARNERS), ("--network", trunk, trunks):
        if value not in list(choices):
            raise ReversiError(f"{flag} must be one of {', '.join(choices)}, not {quoted(value)}")

    def checked(options: Mapping[str, Option]) -> dict[str, Any]:
        return {
            name: checked_number(flag_name(name), values.get(name, option.default), option)
            for name, option in options.items()
        }

    return Settings(
        algo=algo,
        trunk=trunk,
        **checked(COMMON_OPTIONS),
        **{name: int(values.get(name, default)) for name, default in RECORDED.items()},
        options=checked(LEARNERS[algo].OPTIONS),
    )


def settings_by_name(settings: Settings) -> dict[str, Any]:
    """The reverse of `settings_from`."""
    values = asdict(settings)
    options, trunk = values.pop("options"), values.pop("trunk")
    return {**values, "network": trunk, **options}


def fresh_settings(given: Mapping[str, Any]) -> Settings:
    """The given values, and for the rest defaults that suit the rule, the trunk and the board."""
    asked = settings_from(given)
    rule = LEARNERS[asked.algo]
    suited = {"batch_size": rule.BATCH_SIZE, "learning_rate": rule.LEARNING_RATE}
    if asked.trunk != DEFAULT_TRUNK:  # dense layers over every square cost far more
        batch_size = 64 if asked.board_size <= 10 else 16
        suited = {"width": 32, "batch_size": batch_size, "learning_rate": Learner.LEARNING_RATE}
    elif asked.board_size > 8:
        suited["batch_size"] //= 2 if asked.board_size <= 12 else 4  # a move costs more there
        if asked.algo == DEFAULT_ALGO:  # in fewer rounds, a game's result has further to travel
            suited |= {"td_lambda": 0.8, "learning_rate": 0.003}
    return continued_settings(settings_from({**suited, **given}), given)


def continued_settings(settings: Settings, given: Mapping[str, Any]) -> Settings:
    """A run's settings with the changes that it allows."""
    old = settings_by_name(settings)
    changed = settings_from({**old, **given})
    for name, new in given.items():
        if name in FIXED_FOR_A_RUN and new != old[name]:
            raise ReversiError(
                f"this run has {flag_name(name)} {old[name]}, not {new}; drop the flag, "
                "name another --checkpoint, or start afresh with train --overwrite"
            )
        if name not in old:
            rules = " or ".join(rule_options()[name])
            raise ReversiError(f"{flag_name(name)} is for --algo {rules}, not {settings.algo}")
    return changed


# ==================================================================================================
# Building a network
# ==================================================================================================


class ModuleNetwork(Network):
    """Adapts the user's own module, from planes [n, 3, size, size] to logits and values."""

    CHUNK = 256
    WITHOUT_GRADIENTS = torch.no_grad  # what a module keeps from inference mode could never learn
    GENERATOR_LOCK = threading.RLock()  # all threads share torch's generator

    def __init__(self, rules: Rules, module: nn.Module) -> None:
        super().__init__(rules)
        self.module = module
        example = next(module.parameters(), torch.zeros(0))
        self.device, self.dtype = example.device, example.dtype

    @contextlib.contextmanager
    def seeded(self, seed: Any) -> Iterator[None]:
        """For dropout and its like. The caller's own random state comes back afterwards."""
        gpus = [self.device] if self.device.type == "cuda" else []
        with self.GENERATOR_LOCK, torch.random.fork_rng(gpus):
            torch.default_generator.manual_seed(int(seed))
            for gpu in gpus:
                torch.cuda.default_generators[gpu.index].manual_seed(int(seed))
            yield

    def heads(self, positions: Positions, with_policy: int) -> tuple[Tensor, Tensor]:
        planes = self.tensor(positions.planes()).to(self.dtype)  # [n, 3, size, size]
        illegal = planes[:, 2].flatten(1) == 0  # [n, squares]
        outputs = self.outputs(planes)

        parts = outputs if isinstance(outputs, tuple | list) else [outputs]
        shapes = [list(part.shape) if isinstance(part, Tensor) else type(part) for part in parts]
        wanted = f"logits {list(illegal.shape)} and values [{len(planes)}]"
        if shapes != [list(illegal.shape), [len(planes)]]:
            board = board_name(self.rules.size)
            raise RunError(f"on {board} the module must return {wanted}, not {shapes}")

        logits, values = outputs[0].float().masked_fill(illegal, ILLEGAL), outputs[1].float()
        if not math.isfinite(logits.detach().sum() + values.detach().sum()):
            raise RunError(f"the module must return finite {wanted}, but gave NaN or infinity")
        return logits[:with_policy], values

    def outputs(self, planes: Tensor) -> Any:
        """The module learns in training mode, plays in evaluation mode, and is left as it was."""
        modes = {part: part.training for part in self.module.modules()}
        try:
            if torch.is_grad_enabled():
                resting = [part for part in modes if self._is_held_back(part)]
                self.module.train()
                for part in resting:
                    part.eval()
            elif any(modes.values()):
                self.module.eval()
            with default_dtype(torch.promote_types(self.dtype, torch.float32)):
                return self.module(planes)
        finally:
            for part, mode in modes.items():  # a parent comes before its parts
                if part.training != mode:
                    part.train(mode)

    def _is_held_back(self, part: nn.Module) -> bool:
        """Whether the user has put this part in evaluation mode, and not just the whole module."""
        learns = [weights.requires_grad for weights in part.parameters()]
        is_frozen = bool(learns) and not any(learns)
        return not part.training and (is_frozen or self.module.training)


def adapted(module: nn.Module, size: int, seed: int) -> Network:
    """The module is tried first, so that a fault shows before any file is touched."""
    require_type("network", module, nn.Module, "a torch module")
    network = ModuleNetwork(rules_for(size), module)
    games = staggered_games(network.rules, 5, np.random.default_rng(0))
    try:
        with network.seeded(seed):  # a lazy module draws its weights now
            network.predict(games[:1])
        _, values = network.predict(games)
    except RuntimeError as error:  # as torch says that a layer has another size
        problem = f"the module fails on {board_name(size)} ({printable(str(error), 120)})"
        raise ReversiError(f"{problem}; if it is for another size, give board_size") from error

    with torch.no_grad():
        logits, _ = network.outputs(network.tensor(games.planes()).to(network.dtype))
    if logits.min() >= 0 and (logits.sum(1) - 1).abs().max() < 0.01:
        notice("The module seems to return probabilities. It should return logits.")
    if abs(values).max() > 2:
        notice(f"The module returns values as large as {abs(values).max():.3g}, not from -1 to 1.")
    return network


class OwnGenerator(torch.overrides.TorchFunctionMode):
    """New layers on this thread draw their weights from it, and leave torch's shared one alone."""

    def __init__(self, seed: int) -> None:
        self._generator = torch.Generator().manual_seed(seed)

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), options: Any = None
    ) -> Any:
        ours = {"generator": self._generator} if "generator" in (options or {}) else {}
        return function(*args, **(options or {}) | ours)


class Builder(NamedTuple):
    """Builds a network from its settings: on a built-in trunk, or around the user's module."""

    module: nn.Module | None = None

    def __call__(self, settings: Settings) -> Network:
        with plain_torch():
            network = self._trunk(settings)
        network.shaping = settings.shaping
        network.counts_margin = LEARNERS.get(settings.algo, Learner).COUNTS_MARGIN
        return network

    def _trunk(self, settings: Settings) -> Network:
        if self.module is not None and settings.trunk != OUTSIDE:
            way_out = "name another file, or leave out the argument `network`"
            raise ReversiError(f"it has the {settings.trunk} trunk, and not your module; {way_out}")
        if self.module is not None:
            return adapted(self.module, settings.board_size, settings.seed)
        if settings.trunk == OUTSIDE:
            way_in = "open it in Python with load_network(..., network=...)"
            raise ReversiError(f"it holds the weights of a module, and not its code; {way_in}")

        with torch.device("cpu"), OwnGenerator(settings.seed):
            return TRUNKS[settings.trunk](
                rules_for(settings.board_size), settings.width, settings.depth, settings.layout
            )

    @contextlib.contextmanager
    def undone_on_failure(self) -> Iterator[None]:
        """A call that is refused half way may already have put a file's weights into the module."""
        state = self.module.state_dict() if isinstance(self.module, nn.Module) else {}
        before = {
            name: one.clone()
            for name, one in state.items()
            if torch.is_tensor(one) and not nn.parameter.is_lazy(one)
        }
        try:
            yield
        except BaseException:
            fill({name: state[name] for name in before}, before)
            raise


BUILT_IN = Builder()


def load_weights(network: Network, weights: Mapping[str, Tensor]) -> None:
    """All of them or none; torch alone would load those that fit before it complains."""
    ours, theirs = weights_of(network), by_name(weights.items())
    for name in ours | theirs:
        has, needs = (list(one[name].shape) if name in one else "nothing" for one in (ours, theirs))
        if has != needs:
            raise ReversiError(f"the weights need {needs} as {name}, where the network has {has}")
    network.load_state_dict(dict(zip(network.state_dict(), map(theirs.get, ours), strict=True)))


# ==================================================================================================
# Older formats
# ==================================================================================================

# All that is known of what earlier releases stored. Skip it unless you change what a run stores.

CHECKPOINT_FORMAT = 5
ADOPTED = "old"  # begins the identity of a run that was stored without one


def upgraded(content: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint's content with today's keys. `upgraded_tensors` does the rest."""
    content = {"run": None, **content}
    if content["format"] == 1:
        content = from_format_1(content)
    if content["format"] <= 2:
        content = {**content, "settings": {**content["settings"], "layout": 1}}
    if content["format"] <= 4:
        rule = LEARNERS.get(content["settings"]["algo"], Learner)
        content = {**content, "counts_margin": rule.COUNTS_MARGIN}
    if content["format"] <= 3 and (old := content["training"]):  # it learned a round late
        content = {**content, "training": {**old, "unlearned": old["pending"], "waiting": {}}}
    return content


def from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    old = content["training"]
    if old is None:
        return {**content, "episodes": 0, "seconds": 0.0}

    def columns(tensors: Mapping[str, Tensor], oldest: int = 0) -> dict[str, Any]:
        bitboards = "own", "opp", "next_own", "next_opp"
        return {
            name: {"bitboards" if name in bitboards else "array": column.roll(-oldest, 0)}
            for name, column in tensors.items()
        }

    pending, learner = dict(old["pending"]), old["learner"]
    if "policy" in pending:  # it was a softmax of the scores
        pending["scores"] = (0.035 * pending.pop("policy").log()).clamp(min=ILLEGAL)
    training = {
        "progress": {**old["progress"], "snapshots": 0, "snapshots_kept": 0},
        "adam": learner["adam"],
        "muon": [],
        "tables": learner["tables"],
        "rule": {name: learner[name] for name in ("target", "updates") if name in learner},
        "replay": columns(learner.get("replay", {}), learner.get("oldest", 0)),
        "pending": columns(pending),
        "games": columns(old["games"]),
        "weights": None,
    }
    progress = {name: old["progress"][name] for name in ("episodes", "seconds")}
    return {**content, **progress, "training": training}


def upgraded_tensors(content: dict[str, Any], network: Network) -> dict[str, Any]:
    """Up to format 4 the optimisers stored lists, and only the network knows their names."""
    if content["format"] > 4:
        return content
    weights = functools.partial(with_new_weights, network)
    if not (old := content["training"]):
        return {**content, "weights": weights(content["weights"])}

    parameters, momenta = list(by_name(network.named_parameters())), Muon(network).state
    moments = {parameters[number]: state for number, state in old["adam"]["state"].items()}

    tables = [name for name in tables_of(network) if name != "access_table"]
    mean_squares = dict(zip(tables, old["tables"]["squares"], strict=True))
    named = {
        "adam": padded(Adam(network).state, moments),
        "muon": padded(momenta, dict(zip(momenta, old["muon"], strict=False))),  # none in format 1
        "tables": RowRmsProp(network).state
        | mean_squares
        | {"steps": torch.tensor(old["tables"]["steps"])},
        "weights": old["weights"] and weights(old["weights"]),
    }
    if target := old["rule"].get("target"):
        named["rule"] = {**old["rule"], "target": weights(target)}
    return {**content, "weights": weights(content["weights"]), "training": old | named}


def with_new_weights(network: Network, old: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Format 5 gave the pattern trunk a table and more effects. As zeros, they change no answer."""
    weights = by_name(old.items())
    if not isinstance(network, PatternNetwork):
        return weights
    new = {
        name: weights_of(network)[name] for name in ("access_table.weight", "from_effects.weight")
    }
    return weights | padded(new, weights)


def padded(like: Mapping[str, Any], old: Mapping[str, Any]) -> dict[str, Any]:
    """Tensors of the names and shapes of `like`: those of `old`, with zeros for what they lack."""
    grown: dict[str, Any] = {}
    for name, tensor in like.items():
        if isinstance(tensor, dict):
            grown[name] = padded(tensor, old.get(name, {}))
            continue
        grown[name] = torch.zeros_like(tensor)
        if name in old:
            grown[name][tuple(map(slice, old[name].shape))] = old[name]
    return grown


def learn_what_was_pending(run: Run, state: Mapping[str, Any]) -> None:
    if state.get("unlearned"):
        run.learner.update(state["unlearned"], run.learning_rate())


def is_signed_by(run: str | None, signed: str | None) -> bool:
    """Whether a file with that identity is the run's. In formats 1 and 2 no file had one."""
    return signed == run or (signed is None and str(run).startswith(ADOPTED))


def earlier_metrics(checkpoint: Path) -> Path | None:
    """Formats 1 and 2 gave the metrics of some runs another name than today's."""
    names = Path(f"{checkpoint}.jsonl"), checkpoint.with_suffix(".jsonl")
    return next((path for path in names if path.exists() and path.stat().st_size), None)


# ==================================================================================================
# Checkpoints
# ==================================================================================================


MOST_INFLATION = 2**30  # bytes that a checkpoint may hold beyond its size on disk


SCRIPT = Path(globals().get("__file__", "reversi_rl.py")).resolve()  # a notebook's cell has no file


def require_own_name(path: Path) -> None:
    """By name, since an installed copy may be run inside a clone."""
    real = os.path.realpath(path)
    if re.fullmatch(r"pretrained_\d+x\d+\.pt", os.path.basename(real)) or means_shipped(str(path)):
        raise ReversiError(f"{path} is for a shipped network; use it as --init-checkpoint")
    if re.search(r"\.snapshots[/\\]\d{9}\.pt$", real):
        raise ReversiError(f"{path} is for a snapshot; use it as --init-checkpoint")
    if path.suffix == ".jsonl":
        raise ReversiError(f"{path} is the name for metrics; end a checkpoint in .pt")
    require_writable(path)


def means_shipped(source: object) -> bool:
    return source == "shipped" and not os.path.isfile("shipped")


def shipped_checkpoint(size: int) -> Path:
    installed = SCRIPT.with_name("reversi_rl_networks")
    folder = installed if installed.is_dir() else installed.with_name("checkpoints")
    return folder / f"pretrained_{board_name(size)}.pt"


@dataclass(frozen=True, eq=False, repr=False)
class TrainedNetwork:
    """What a checkpoint holds, and what `train` and `load_network` return."""

    settings: Settings
    network: Network
    episodes: int = 0  # games trained on; 0 if a file does not say
    seconds: float = 0.0
    training: dict[str, Any] | None = None  # what a run needs to go on; None for weights alone
    run: str | None = None  # the identity of the run that wrote it, if it says
    path: Path | None = None  # the file that it was read from

    @property
    def size(self) -> int:
        return self.settings.board_size

    @property
    def is_shipped(self) -> bool:
        return bool(self.path and self.path.resolve() == shipped_checkpoint(self.size).resolve())

    def predict(self, planes: Array | Tensor) -> tuple[Array, Array]:
        """From planes [n, 3, size, size], the policy [n, squares] and values [n] for the mover."""
        positions = positions_in(planes, self.network.rules)
        sign = np.where(occupied(positions.moves), 1, -1)  # with no move, the other side is rated
        own, opp = positions.own, positions.opp
        own[sign < 0], opp[sign < 0] = opp[sign < 0], own[sign < 0]
        rated = Positions(self.network.rules, own, opp)
        over = ~occupied(rated.moves)

        with torch_threads(1):
            logits, values = self.network.predict(rated)
        values[over] = self.network.final_values(rated.rules.margin(own[over], opp[over]))
        return softmax(logits) * positions.legal(), (sign * values).clip(-1, 1).astype(np.float32)

    def policy(self, board: Board) -> dict[str, float]:
        """The probability of each legal square, such as {"d3": 0.41, ...}; {} if there is none."""
        require_board(board, self.size, "this network")
        (chances,), _ = self.predict(board.observation()[None])
        return {board.name_of(square): float(chances[square]) for square in squares_of(board.moves)}

    def value(self, board: Board) -> float:
        """How well the side to move stands, from -1 to 1."""
        require_board(board, self.size, "this network")
        return float(self.predict(board.observation()[None])[1][0])

    def save(self, path: str | Path) -> None:
        """Write a checkpoint of the weights. A file that it would replace is kept as NAME.old."""
        require_own_name(file := checked_path("the path", path))
        content = replace(self, training=None, run=self.run or new_identity())
        try:
            write_keeping_old(file, checkpoint_bytes(content))
        except OSError as error:
            raise RunError(f"cannot write {file}: {error.strerror}") from None

    def __repr__(self) -> str:
        games = counted(self.episodes, "game")
        return f"<network for {board_name(self.size)}, {self.settings.algo}, {games}>"


def array_from(given: object) -> Array:
    """A user's tensor, array or list. Anything else has no shape, and so fits none."""
    try:
        return np.asarray(given.detach().cpu() if isinstance(given, Tensor) else given)
    except (ValueError, TypeError):
        return np.array(None)


def positions_in(planes: object, rules: Rules) -> Positions:
    """The reverse of `Positions.planes`. The legal moves are worked out anew."""
    array, wanted = array_from(planes), (3, rules.size, rules.size)
    if array.shape[1:] != wanted or array.dtype.kind not in "biuf":
        raise ReversiError(f"planes must be [n, {str(wanted)[1:-1]}], not {list(array.shape)}")
    discs = array[:, :2].reshape(-1, 2, rules.squares)  # [n, 2, squares]
    if ((discs != 0) & (discs != 1)).any() or discs.all(1).any():
        raise ReversiError("planes must hold 0 or 1, with at most one disc on a square")
    return Positions(rules, rules.pack(discs[:, 0] == 1), rules.pack(discs[:, 1] == 1))


def has_finite_weights(network: Network) -> bool:
    """A module's own buffers are left out, since a mask may hold infinities."""
    learned = [*network.parameters(), *(table.weight for table in tables_of(network).values())]
    return all(weights.isfinite().all() for weights in learned)


def checkpoint_bytes(trained: TrainedNetwork, weights: Mapping[str, Tensor] | None = None) -> bytes:
    """Only tensors, numbers, strings, lists and dicts, so that loading runs no code."""
    weights = weights or weights_of(trained.network)
    if not has_finite_weights(trained.network):
        raise diverged("the weights are no longer finite")
    content = {
        "product": "reversi_rl",
        "format": CHECKPOINT_FORMAT,
        "run": trained.run,
        "settings": settings_by_name(trained.settings),
        "counts_margin": trained.network.counts_margin,
        "episodes": trained.episodes,
        "seconds": trained.seconds,
        "weights": {name: tensor.cpu() for name, tensor in weights.items()},
        "training": trained.training,
    }
    buffer = io.BytesIO()
    torch.save(content, buffer)
    return buffer.getvalue()


def small_checkpoint_bytes(trained: TrainedNetwork, levels: float = 16, effort: int = 1) -> bytes:
    """Weights alone, deflated. Tables are rounded to about a `levels`th of a typical entry."""
    weights = weights_of(trained.network)
    for name, table in trained.network.named_buffers() if tables_of(trained.network) else ():
        typical = float(table.abs().sum() / table.count_nonzero().clamp(min=1))
        step = max(typical, 1e-4) / levels
        weights[name] = (table / step).round_().mul_(step).add_(0.0).half()  # leaves no -0
    stored = checkpoint_bytes(replace(trained, training=None), weights)

    deflated = io.BytesIO()
    source = zipfile.ZipFile(io.BytesIO(stored))
    with zipfile.ZipFile(deflated, "w", zipfile.ZIP_DEFLATED, compresslevel=effort) as target:
        for name in source.namelist():
            target.writestr(name, source.read(name))
    return deflated.getvalue()


def bytes_in(content: object) -> int:
    if isinstance(content, dict | list | tuple):
        return sum(map(bytes_in, content.values() if isinstance(content, dict) else content))
    return content.nbytes if isinstance(content, Tensor) else 0


def checkpoint_content(file: IO[bytes]) -> dict[str, Any]:
    most_bytes = file.seek(0, os.SEEK_END) + MOST_INFLATION
    with zipfile.ZipFile(file) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > most_bytes:
            raise ReversiError("it claims an absurd size")
        if archive.testzip():  # torch itself would load a flipped bit silently
            raise ReversiError("it fails its checksum")
    file.seek(0)
    with warnings.catch_warnings(action="ignore"):
        content = torch.load(file, map_location="cpu", weights_only=True)

    if not isinstance(content, dict) or content.get("product") != "reversi_rl":
        raise ReversiError("another program wrote it")
    if content["format"] > CHECKPOINT_FORMAT:
        raise ReversiError(f"its format, {content['format']}, needs a newer reversi_rl")
    if bytes_in(content) > most_bytes:  # a tensor may repeat one stored number
        raise ReversiError("it claims an absurd size")
    return upgraded(content)


def stored_settings(stored: Mapping[str, Any]) -> Settings:
    """A network plays without its rule, which may be one that only another script has."""
    if stored["network"] not in (*TRUNKS, OUTSIDE):
        raise ReversiError(f"its network {quoted(stored['network'])} needs a newer reversi_rl")
    if stored["algo"] not in LEARNERS:
        common = {
            name: stored[name] for name in ("network", *COMMON_OPTIONS, *RECORDED) if name in stored
        }
        options = {name: stored[name] for name in stored.keys() - common.keys() - {"algo"}}
        return replace(settings_from(common), algo=printable(stored["algo"], 40), options=options)
    if unknown := stored.keys() - {*setting_names(), *RECORDED}:
        raise ReversiError(f"its setting {quoted(min(unknown))} needs a newer reversi_rl")
    return settings_from(stored)


def checkpoint_from(
    file: IO[bytes], build: Builder = BUILT_IN, name: object = "", way_out: str = ""
) -> TrainedNetwork:
    with reading_checkpoint(name, way_out):
        content = checkpoint_content(file)
        settings = stored_settings(content["settings"])
    with reading_checkpoint(name, "", damage=ReversiError):  # a module's own errors pass
        network = build(settings)

    with reading_checkpoint(name, way_out):
        content = upgraded_tensors(content, network)
        network.counts_margin = bool(content["counts_margin"])
        load_weights(network, content["weights"])
        if not has_finite_weights(network):
            raise ReversiError("its weights are not finite")
        outputs = network.predict(Positions.start(network.rules, 1))
        if not all(np.isfinite(output).all() for output in outputs):
            raise ReversiError("its weights are so large that its answers are not finite")
        return TrainedNetwork(
            settings,
            network,
            episodes=int(content["episodes"]),
            seconds=float(content["seconds"]),
            training=content["training"],
            run=content["run"],
        )


@contextlib.contextmanager
def reading_checkpoint(
    path: object, way_out: str, damage: type[Exception] = Exception
) -> Iterator[None]:
    try:
        yield
    except damage as error:  # a damaged file raises almost any type
        if is_out_of_memory(error):
            advice = "free some memory, or choose another --device"
            raise RunError(f"out of memory while loading {path}; {advice}") from None
        cause = error if isinstance(error, ReversiError) else "it is damaged or of another kind"
        message = f"cannot use the checkpoint {path}: {cause}; {way_out}"
        raise ReversiError(message.removesuffix("; ")) from None


def load_checkpoint(
    path: str | Path, build: Builder = BUILT_IN, way_out: str = "name another, or train one"
) -> TrainedNetwork:
    if not os.path.isfile(path):
        raise ReversiError(f"there is no checkpoint file {path}; {way_out}")
    with opened(path) as file, torch_threads(1):
        return replace(checkpoint_from(file, build, path, way_out), path=Path(path))


def copied(trained: TrainedNetwork, build: Builder) -> TrainedNetwork:
    """The same weights in another network. If the builder has a module, that takes them."""
    if build.module is None:
        return copy.deepcopy(trained)
    return checkpoint_from(io.BytesIO(checkpoint_bytes(trained)), build, trained)


# ==================================================================================================
# Finding a network
# ==================================================================================================

Source: TypeAlias = "str | os.PathLike[str] | TrainedNetwork"

Role: TypeAlias = Literal["player", "opponent", "judge"]  # the judge gives hints and reviews


def default_checkpoint(size: int) -> Path:
    return Path("checkpoints") / f"reversi_{board_name(size)}.pt"


def nearest_shipped_size(size: int) -> int:
    """Of two that are as near, the larger, which has met more kinds of square."""
    shipped = [other for other in BOARD_SIZES if shipped_checkpoint(other).exists()]
    return min(shipped, key=lambda other: (abs(other - size), -other), default=size)


def announce_network(label: str, trained: TrainedNetwork | None, advises: bool = True) -> None:
    """Says how much it has trained, since a trial run plays by the same command as a good one."""
    if trained is None:
        return
    known = trained.episodes or trained.run
    games = f"trained on {counted(trained.episodes, 'game')}" if known else "weights only"
    if trained.is_shipped:
        games = f"shipped, {games}"
    elif trained.settings.warm_start:
        games += " after a warm start"
    notice(f"{label}: {trained.path} ({board_name(trained.size)}, {games})")

    shipped = shipped_checkpoint(trained.size)
    if known and advises and not trained.is_shipped and shipped.exists():
        theirs = torch.load(shipped, map_location="meta", weights_only=True)["episodes"]
        if theirs > 20 * (trained.episodes + trained.settings.warm_games):
            notice(f"A shipped network has seen {theirs:,} games; try --checkpoint shipped")


@dataclass(frozen=True)
class Networks:
    """Finds the network that plays. This is the one place that decides, and it reads a file once.

    Who asks        Gets the first of these that there is
    the player      `checkpoint`, the user's own, the shipped one
    its opponent    `opponent_checkpoint`, then as the player
    the judge       `checkpoint`, the shipped one, the user's own

    A level must mean the same to everyone, so it prefers the shipped network as the judge does.
    As the opponent, it never takes `checkpoint`.
    """

    checkpoint: Source | None = None
    opponent_checkpoint: Source | None = None
    asked_size: int | None = None
    device: str = "cpu"
    build: Builder = BUILT_IN
    _read: dict[Path, TrainedNetwork] = field(default_factory=dict)

    def size(self) -> int:
        """The board size to play on: the one asked for, a named network's, or else 8."""
        size = self.asked_size
        for source in self.checkpoint, self.opponent_checkpoint:
            if source is not None and not means_shipped(source):
                size = self._opened(source, size).size
        return size or BOARD_SIZE.default

    def has_any(self) -> bool:
        return bool(self._sources(self.checkpoint, prefers_shipped=False))

    def find(self, role: Role = "player", is_level: bool = False) -> TrainedNetwork:
        named, size = self.checkpoint, self.size()
        if role == "opponent":
            named = self.opponent_checkpoint or (None if is_level else self.checkpoint)
        if sources := self._sources(named, prefers_shipped=is_level or role == "judge"):
            return self._opened(sources[0], size)

        if named:
            raise ReversiError(f"no network is shipped for {board_name(size)}; train one")
        command = "train" + (f" --board-size {size}" if size != BOARD_SIZE.default else "")
        other_way = "copy a network there" if is_level and role == "opponent" else "name a network"
        way_out = f"run '{command}' first, or {other_way}"
        raise ReversiError(f"there is no {default_checkpoint(size)} yet; {way_out}")

    def _sources(self, named: Source | None, prefers_shipped: bool) -> list[Source]:
        if named is not None and not means_shipped(named):
            return [named]
        own, shipped = default_checkpoint(self.size()), shipped_checkpoint(self.size())
        paths = [shipped] if named else [shipped, own] if prefers_shipped else [own, shipped]
        return [path for path in paths if path.exists()]

    def _opened(self, source: Source, size: int | None) -> TrainedNetwork:
        trained = source if isinstance(source, TrainedNetwork) else self._loaded(source)
        if size and size != trained.size:
            raise ReversiError(
                f"{source} is a network for {board_name(trained.size)}, not for {board_name(size)}"
            )
        return trained

    def _loaded(self, source: object) -> TrainedNetwork:
        path = checked_path("a checkpoint", source)
        if (key := path.resolve()) not in self._read:
            self._read[key] = replace(load_checkpoint(path, self.build), training=None)
            placed(self._read[key].network, self.device)
        return self._read[key]


# ==================================================================================================
# Warm starts
# ==================================================================================================


def square_labels(name: str, pattern: Pattern, size: int) -> list[Cell]:
    """What a pattern's digits stand for on any board. A line is counted from both of its ends."""
    if name.startswith(("row", "diagonal", "edge")):
        from_nearer_edge = [line if 2 * line < size else line - size for line in range(size)]
        return [(from_nearer_edge[row], from_nearer_edge[col]) for row, col in pattern.cells]
    top, left = pattern.cells[0] if name.startswith("block") else (0, 0)
    return [(row - top, col - left) for row, col in pattern.cells]


def copy_table(table: PatternTable, size: int, source: PatternTable, source_size: int) -> None:
    """Fill each pattern from its namesake, by the squares that both have."""
    for name in table.patterns.keys() & source.patterns.keys():
        ours = square_labels(name, table.patterns[name], size)
        theirs = square_labels(name, source.patterns[name], source_size)
        shared = [label for label in ours if label in theirs]

        # Average over the squares that only the source has. Rows that no game reached are zero.
        base = max(table.patterns[name].rows.shape, default=1)
        entries = source.weight.cpu().numpy()[source.patterns[name].rows]  # [base, ..., width]
        entries = np.moveaxis(entries, list(map(theirs.index, shared)), range(len(shared)))
        entries = entries.reshape(base ** len(shared), -1, entries.shape[-1])
        means = entries.sum(1) / np.maximum(entries.any(2, keepdims=True).sum(1), 1)

        spread = means.reshape([base if label in shared else 1 for label in ours] + [-1])
        table.weight.numpy()[table.patterns[name].rows] = spread


def warm_source(init: Source, size: int, build: Builder) -> TrainedNetwork:
    if isinstance(init, TrainedNetwork):
        return init
    if means_shipped(init):
        init = shipped_checkpoint(nearest_shipped_size(size))
    return load_checkpoint(checked_path("a checkpoint", init), build)


def warm_settings(given: Mapping[str, Any], source: TrainedNetwork) -> Settings:
    """The source sets the network's shape, and its shaping unless that is given."""
    theirs = settings_by_name(source.settings)
    inherited = {key: theirs[key] for key in ("network", "width", "depth")}
    for key, value in inherited.items():
        if given.get(key, value) != value:
            flag, name = flag_name(key), source.path or "a network"
            raise ReversiError(f"{name} has {flag} {value}, but this run has {flag} {given[key]}")
    inherited["shaping"] = 0 if source.settings.trunk == OUTSIDE else theirs["shaping"]

    settings = fresh_settings({**inherited, **given, "warm_start": source.size})
    if any(getattr(settings, key) != theirs[key] for key in ("board_size", "algo", "shaping")):
        return settings
    return replace(  # nothing is to be learned anew, so the source is trained on
        settings,
        warm_games=source.settings.warm_games + source.episodes,
        warm_seconds=source.settings.warm_seconds + round(source.seconds),
        layout=source.settings.layout,
    )


def warm_start(given: Mapping[str, Any], init: Source, build: Builder) -> TrainedNetwork:
    """A new network, for any board size, that takes over what fits from another."""
    source = warm_source(init, settings_from(given).board_size, build)
    settings = warm_settings(given, source)
    network = build(settings)

    tables = {f"{name}.weight": table.weight for name, table in tables_of(network).items()}
    load_weights(network, weights_of(source.network) | tables)  # they are filled next
    for name, table in tables_of(network).items():
        copy_table(table, settings.board_size, tables_of(source.network)[name], source.size)

    notice(f"Warm start from {source.path or 'a network'} ({board_name(source.size)}).")
    if settings.board_size != source.size:
        notice(f"On {board_name(settings.board_size)} it needs some training before it plays well.")
    if settings.algo != source.settings.algo:
        notice(f"It learned by --algo {source.settings.algo}, and goes on by {settings.algo}.")
    if settings.shaping != source.settings.shaping:
        notice(f"It had --shaping {source.settings.shaping:g}, so its values start out shifted.")
    return TrainedNetwork(settings, network)


# ==================================================================================================
# Runs
# ==================================================================================================

DEFAULT_MINUTES = 5.0


@dataclass(frozen=True)
class Request:
    """What the user asks of a run. The mappings hold only what was given, by the flags' names."""

    settings: Mapping[str, Any]  # how it learns
    run_options: Mapping[str, Any]  # its budget, evaluations, snapshots and cores
    device: str = "auto"
    build: Builder = BUILT_IN
    init_checkpoint: Source | None = None
    overwrite: bool = False
    names_its_file: bool = True  # else the run is whichever lies under the default name


def settings_to_go_on(saved: TrainedNetwork, request: Request) -> Settings:
    """Two commands that differ in how they learn are never one run in silence."""
    algo = saved.settings.algo
    if algo not in LEARNERS:
        way_out = "train it in the script that has it, or give it as --init-checkpoint"
        raise ReversiError(f"this script lacks the rule {quoted(algo)}; {way_out}")

    settings = continued_settings(saved.settings, request.settings)
    old, new = settings_by_name(saved.settings), settings_by_name(settings)
    kind = {name: new[name] for name in ("algo", "network", "board_size")}
    usual = settings_by_name(fresh_settings(kind))
    is_finished = not saved.training or saved.training["progress"]["finished"]
    for name in ("learning_rate", "shaping", "seed", *settings.options):
        has = f"has {flag_name(name)} {old[name]}"
        if new[name] != old[name] and is_finished and not request.names_its_file:
            raise ReversiError(
                f"the finished run in {saved.path} {has}, not {new[name]}; name another "
                f"--checkpoint for a new run, or add --checkpoint {saved.path} to train it further"
            )
        if new[name] != old[name]:
            notice(f"The run {has}, and goes on with {new[name]}.")
        elif new[name] != usual[name] and name not in request.settings:
            notice(f"The run {has}, and keeps that.")
    return settings


def untrained(given: Mapping[str, Any], build: Builder = BUILT_IN) -> TrainedNetwork:
    settings = fresh_settings(given)
    return TrainedNetwork(settings, build(settings))


def new_run(request: Request) -> Run:
    given, init, build = request.settings, request.init_checkpoint, request.build
    start = untrained(given, build) if init is None else warm_start(given, init, build)
    return restored_run(start, request.device)


def begin_budget(progress: Progress, minutes: float | None, episodes: int | None) -> str:
    """Take up the unfinished budget, or else a new one, and say which."""
    played = counted(progress.episodes, "game")
    state = "a finished run"
    changed = (minutes, episodes) != (progress.budget_minutes, progress.budget_episodes)
    if not progress.finished and (minutes or episodes) and changed:
        progress.budget_minutes, progress.budget_episodes = minutes, episodes
        progress.finished = progress.fraction() >= 1
        state = "a run that is past this budget"

    if progress.finished:
        more = f"Training {state} ({played}) for another"
        what = more if progress.episodes else "Starting a new run:"
        progress.budget_minutes = minutes or (None if episodes else DEFAULT_MINUTES)
        progress.budget_episodes = episodes
        progress.first_episode, progress.first_second = progress.episodes, progress.seconds
        progress.finished = progress.is_bots = False
        progress.snapshots = progress.snapshots_kept = 0
    else:
        what = f"Finishing an unfinished run ({played}, {progress.fraction():.0%} done) of"
    return f"{what} {budget_text(progress.budget_minutes, progress.budget_episodes)}"


def budget_text(minutes: float | None, episodes: int | None) -> str:
    limits = [f"{minutes:g} min"] if minutes else []
    limits += [counted(episodes, "game")] if episodes else []
    return " or ".join(limits)


def without_arrays(content: Any, rules: Rules) -> Any:
    """A checkpoint holds no NumPy array, and torch no integer that is wide enough for any board."""
    if isinstance(content, dict):
        return {key: without_arrays(value, rules) for key, value in content.items()}
    if isinstance(content, Wide):
        return {"bitboards": torch.tensor(np.packbits(rules.unpack(content), axis=-1))}
    if isinstance(content, np.ndarray):
        return {"array": torch.tensor(content)}
    return content.item() if isinstance(content, np.generic) else content


def with_arrays(content: Any, rules: Rules) -> Any:
    """The reverse of `without_arrays`."""
    if not isinstance(content, dict):
        return content
    if content.keys() == {"bitboards"}:
        cells = np.unpackbits(content["bitboards"].numpy(), axis=-1, count=rules.squares)
        return rules.pack(cells)
    if content.keys() == {"array"}:
        return content["array"].numpy()
    return {key: with_arrays(value, rules) for key, value in content.items()}


def network_of(run: Run) -> TrainedNetwork:
    return TrainedNetwork(
        run.settings, run.network, run.progress.episodes, run.progress.seconds, run=run.identity
    )


def stored_run(run: Run) -> TrainedNetwork:
    """The run as plain data. If it plays by an average, the weights that learn are stored too."""
    playing = run.updated_average()
    state = {
        "progress": asdict(run.progress),
        "games": {"own": run.games.own, "opp": run.games.opp},
        "waiting": run.waiting,
        "weights": None if playing is run.network else weights_of(run.network),
        **run.learner.state_dict(),
    }
    return replace(network_of(run), network=playing, training=without_arrays(state, playing.rules))


def restored_run(trained: TrainedNetwork, device: str, rank: int = 0) -> Run:
    """The reverse of `stored_run`. Other ranks get games of their own."""
    network = placed(trained.network, device)
    if trained.training is None:
        return Run(trained.settings, network, Progress(trained.episodes, trained.seconds), rank)

    state = with_arrays(trained.training, network.rules)
    run = Run(trained.settings, network, Progress(**state["progress"]), rank)
    if state["weights"]:  # the file played by an average, which the run has just copied
        load_weights(network, state["weights"])
    run.learner.load_state_dict(state)
    learn_what_was_pending(run, state)
    if rank == 0 and len(state["games"]["own"]) == len(run.games):  # else --batch-size was changed
        run.games = Positions(network.rules, **state["games"])
        run.waiting = state["waiting"]
    return run


# ==================================================================================================
# Run files
# ==================================================================================================

# A run draws an identity, and stores it in all that it writes. Two rules then keep runs apart:
#
#   Names    follow from the checkpoint's name alone; see `companion`.
#   Owners   A file under one of those names that is not this run's is set aside, as NAME.old.

SAVE_SECONDS = 30


def link_target(path: Path) -> Path:
    """Also with the file's own upper and lower case, where any spelling finds it."""
    real = Path(os.path.realpath(path))
    return real if path.is_symlink() else path.parent / real.name


def companion(checkpoint: Path, suffix: str) -> Path:
    """run.pt has run.jsonl, and run.v2 has run.v2.jsonl. A link has those of its target."""
    return Path(str(link_target(checkpoint)).removesuffix(".pt") + suffix)


def is_from(path: Path, run: str | None, episodes: int | None = None) -> bool:
    """Whether the run wrote that checkpoint, and if `episodes` are given, at that age."""
    with contextlib.suppress(Exception), opened(path) as file:  # what cannot be read is not ours
        content = checkpoint_content(file)
        return is_signed_by(run, content["run"]) and episodes in (content["episodes"], None)
    return False


def age_in(line: bytes, run: str) -> int | None:
    """The games trained, if this is a whole line of that run's metrics."""
    with contextlib.suppress(Exception):  # what cannot be read is not ours
        metrics = json.loads(line)
        if line.endswith(b"\n") and is_signed_by(run, metrics.get("run")):
            return int(metrics["episodes"])
    return None


def locked(path: Path, is_first: bool = False) -> IO[bytes]:
    """The file, open to append to, and held until it is closed or the process dies."""
    try:
        file = path.open("a+b", buffering=0)
    except OSError as error:
        raise ReversiError(f"cannot write {path}: {error.strerror}") from None
    try:
        if sys.platform == "win32":
            import msvcrt

            file.seek(2**30)  # a byte that nobody reads
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        file.close()
        raise ReversiError(f"another run is writing {path}; stop it first") from None
    except OSError as error:
        if is_first:  # of a run's locks, so that it is said once
            notice(f"Cannot lock {path} ({error.strerror}), so start no second trainer on it.")
    return file


class MetricsFile:
    """A run's lines of JSON. A lock on them keeps other trainers out."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = locked(path, is_first=True)

    def claim(self, run: str, progress: Progress, source: Path, suffix: str = "") -> bool:
        """Start from the run's lines in `source`, up to its latest evaluation. Were there any?"""
        self._file.seek(0)
        content = self._file.read()
        lines = (content if source == self.path else source.read_bytes()).splitlines(keepends=True)
        ends = (n for n, line in enumerate(lines, 1) if age_in(line, run) == progress.evaluated_at)
        kept = b"".join(lines[: max(ends, default=0)])

        # A kill leaves lines from beyond the last save, and a torn one. They are written again.
        *later, torn = content.removeprefix(kept).split(b"\n")
        come_again = all(run.encode() in line and not progress.finished for line in later)
        is_foreign = not come_again or (torn and not kept and not later)
        if content != kept or self.path.stat().st_nlink > 1:  # a hard link must not grow with it
            self._file.close()
            earlier = set_aside(self.path, suffix) if is_foreign else self.path
            write_atomically(self.path, kept, like=earlier)
            self._file = locked(self.path)
        return bool(kept)

    def append(self, metrics: Mapping[str, Any]) -> None:
        line = json.dumps(metrics, allow_nan=False).encode() + b"\n"
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError as error:
            raise RunError(f"cannot write {self.path}: {error.strerror}") from None

    def require_movable(self) -> None:
        self._file.close()
        rename(self.path, self.path)
        self._file = locked(self.path)

    def close(self) -> None:
        self._file.close()
        with contextlib.suppress(OSError):
            if not self.path.stat().st_size:
                self.path.unlink()


def require_run_name(checkpoint: Path) -> None:
    require_own_name(checkpoint)
    twin = companion(checkpoint, "" if os.path.realpath(checkpoint).endswith(".pt") else ".pt")
    if zipfile.is_zipfile(twin) and not twin.is_symlink():
        clash = f"{checkpoint} and {twin} would share their metrics and snapshots"
        raise ReversiError(f"{clash}; rename one, or name another --checkpoint")


class RunFiles:
    """A run's checkpoint, and beside it its metrics, its snapshots and its previous network."""

    def __init__(self, checkpoint: Path) -> None:
        require_run_name(checkpoint)
        self.checkpoint = checkpoint
        self.snapshots = companion(checkpoint, ".snapshots")
        self.previous = companion(checkpoint, ".previous.pt")
        self.metrics = MetricsFile(companion(checkpoint, ".jsonl"))
        self._lock = contextlib.ExitStack()

    def hold(self) -> None:
        """Against a trainer on a hard link. Windows could not replace a file that is held."""
        if self.checkpoint.exists() and sys.platform != "win32":
            self._lock.enter_context(locked(self.checkpoint))

    def save(self, run: Run, keep_as: Path | None = None) -> None:
        """`keep_as` gets the checkpoint that this replaces."""
        data = checkpoint_bytes(stored_run(run))
        self._lock.close()
        write_atomically(self.checkpoint, data, keep_as, run=run.identity)
        self.hold()

    def save_snapshot(self, run: Run) -> None:
        path = self.snapshots / f"{run.progress.episodes:09}.pt"
        if not path.exists():  # as where a further budget begins
            require_writable(path)
            data = small_checkpoint_bytes(network_of(run))
            write_atomically(path, data, like=self.checkpoint, run=run.identity)

    def take_over(self, run: Run) -> None:
        """Save a new run, and set aside all that an earlier one left under these names."""
        run.identity = new_identity()
        checkpoint = link_target(self.checkpoint)
        if sys.platform == "win32":  # find a busy file before anything has changed
            self.metrics.require_movable()
            for path in filter(os.path.lexists, (checkpoint, self.snapshots, self.previous)):
                rename(path, path)

        suffix = old_suffix(checkpoint, self.metrics.path, self.snapshots, self.previous)
        kept = Path(f"{checkpoint}{suffix}") if checkpoint.exists() else None
        self.save(run, kept)  # first, so that a save that fails leaves the earlier run whole
        if kept:
            notice(f"The earlier {self.checkpoint} is kept as {kept}.")

        self.metrics.claim(run.identity, run.progress, self.metrics.path, suffix)
        for path in filter(os.path.lexists, (self.snapshots, self.previous)):
            set_aside(path, suffix)

    def claim(self, run: Run, saved: Progress) -> None:
        """For a run that goes on: set aside what is not its own, or lies beyond its last save."""
        metrics = self.metrics.path
        if run.identity is None:
            run.identity = ADOPTED + new_identity()
            metrics = earlier_metrics(self.checkpoint) or metrics

        snapshots = sorted(self.snapshots.glob("[0-9]" * 9 + ".pt"))
        if snapshots and not is_from(snapshots[-1], run.identity):
            set_aside(self.snapshots)
        for path in snapshots:
            if path.exists() and int(path.stem) > saved.episodes:
                set_aside(path)

        # Files under an earlier name may be shared with another run, and so are copied.
        is_ours = self.metrics.claim(run.identity, saved, metrics)
        folder = metrics.with_suffix(".snapshots")
        if is_ours and folder.is_dir() and not self.snapshots.exists():
            shutil.copytree(folder, self.snapshots)

    def make_room_for_previous(self, run: Run, age: int) -> None:
        """This run's network of that age gives way, as does a copy. Anything else is set aside."""
        previous = self.previous
        is_copy = previous.is_file() and filecmp.cmp(previous, self.checkpoint, shallow=False)
        gives_way = not previous.is_symlink() and (is_copy or is_from(previous, run.identity, age))
        if os.path.lexists(previous) and not gives_way:
            set_aside(previous)

    def close(self) -> None:
        self._lock.close()
        self.metrics.close()


def open_run(files: RunFiles, request: Request) -> tuple[Run, Progress | None]:
    """The run on disk and how far it was saved, or else a new run and None. It writes nothing."""
    path, init = files.checkpoint, request.init_checkpoint
    if request.overwrite or not path.exists():
        files.hold()
        return new_run(request), None

    way_out = "name another --checkpoint, or replace it with train --overwrite"
    saved = load_checkpoint(path, request.build, way_out)
    files.hold()
    if init and not saved.settings.warm_start:
        raise ReversiError(f"{path} already holds a run; {way_out}")
    if init:
        notice(f"{path} has had its warm start, so {init} is not read.")
    if not saved.training:
        notice(f"{path} holds only weights; the run starts from them.")

    settings = settings_to_go_on(saved, request)
    with reading_checkpoint(path, way_out):
        run = restored_run(replace(saved, settings=settings), request.device)
    run.identity = saved.run
    return run, copy.copy(run.progress)


class Saver:
    """Decides when a run is saved. The first save keeps a finished network as the previous one."""

    def __init__(self, files: RunFiles, run: Run, saved: Progress | None) -> None:
        """It makes the files the run's own. `saved` is as `open_run` gave it."""
        self.files = files
        self.found = saved  # what the checkpoint held, until the first save replaces it
        self._run = run
        self._saved_at = time.monotonic()
        if saved:
            files.claim(run, saved)
        else:
            files.take_over(run)

    def save(self) -> None:
        """It waits a minute for a program that holds the checkpoint, as a backup tool may."""
        deadline = time.monotonic() + 60
        while not self.try_to_save():
            if time.monotonic() > deadline:
                raise BusyFileError(f"{self.files.checkpoint} stays busy; the last save stands")

    def try_to_save(self) -> bool:
        keep_as, self._saved_at = None, time.monotonic()
        try:
            if self.found and self.found.finished:
                self.files.make_room_for_previous(self._run, age=self.found.first_episode)
                keep_as = self.files.previous
            self.files.save(self._run, keep_as)
        except BusyFileError as error:
            notice(f"The save is put off, since {error}.")
            return False
        self.found = None
        return True

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved_at > SAVE_SECONDS:
            self.try_to_save()

    def record(self, metrics: Mapping[str, Any]) -> None:
        if self.found:  # else after a kill, the line would seem to be from another budget
            self.try_to_save()
        self.files.metrics.append(metrics)


# ==================================================================================================
# Ranks
# ==================================================================================================

# Several processes, called ranks, can train one run. Each plays its own games and learns from them,
# and after every round they average their steps. All that they need of each other is a sum.


class Ranks:
    """The processes that train one run. As it stands, this class is one process alone."""

    PATIENCE = 2.0  # seconds for which a rank that is asked to stop still waits for the others

    def __init__(self, rank: int = 0, count: int = 1) -> None:
        self.rank = rank
        self.count = count
        self.stop = threading.Event()  # the run's one stop flag

    def summed(self, tensor: Tensor) -> Tensor:
        """The sum of all ranks' tensors. It may overwrite `tensor`."""
        return tensor

    def check(self) -> None:
        """Raises RunError if another rank is known to be gone."""

    def close(self) -> None:
        """Part from the other ranks."""

    def wait_for(self, futures: Sequence[Future[Any]]) -> None:
        """In short naps, since on some systems a long wait is deaf to signals."""
        asked_at = math.inf
        while True:
            done, pending = concurrent.futures.wait(futures, 0.1, "FIRST_EXCEPTION")
            self.require_sound(done)
            if not pending:
                return
            if self.stop.is_set():
                asked_at = min(asked_at, time.monotonic())
            if time.monotonic() - asked_at > self.PATIENCE:
                raise KeyboardInterrupt

    def require_sound(self, done: Iterable[Future[Any]]) -> None:
        for error in filter(None, map(Future.exception, done)):
            if self.stop.is_set():  # the same signal has ended the other rank
                raise KeyboardInterrupt
            raise LostRankError(
                str(error) if isinstance(error, ReversiError) else "a rank has ended"
            )

    @torch.no_grad()
    def average(self, network: Network, agreed: Network, weight: float) -> None:
        """Move both networks on by the ranks' mean step. The weights add up to `count`."""
        dense, earlier_dense = (
            [weights for weights in each.parameters() if weights.requires_grad]
            for each in (network, agreed)
        )
        flat = torch.cat([weights.flatten() for weights in dense])
        means = self.summed(flat * (weight / self.count))
        parts = torch.split(means, [weights.numel() for weights in dense])
        stride = 2 - 1 / self.count  # a mean is less noisy than one rank's step, so it goes further
        for weights, before, mean in zip(dense, earlier_dense, parts, strict=True):
            weights.copy_(before.lerp_(mean.view_as(weights), stride))

        for name, table in tables_of(network).items():
            self._average_table(table, tables_of(agreed)[name].weight, weight)

    def _average_table(self, table: PatternTable, agreed: Tensor, weight: float) -> None:
        """Only rows that moved are sent, each averaged over the ranks that moved it."""
        movers = self.summed(table.moved.half().mul_(weight)).to(agreed.device)  # [rows]
        table.moved.zero_()
        rows = movers.nonzero()[:, 0]  # [r]

        start = agreed.index_select(0, rows)  # [r, width]
        share = weight / movers.index_select(0, rows).float()  # [r]
        step = table.weight.index_select(0, rows).sub_(start).mul_(share[:, None])
        start += self.summed(step.bfloat16())  # three digits are plenty, in half the bytes
        table.weight.index_copy_(0, rows, start)
        agreed.index_copy_(0, rows, start)

    def share(self, run: Run | None, device: str, build: Builder = BUILT_IN) -> Run:
        """Hand rank 0's run to the others, which need no files."""
        data = np.frombuffer(checkpoint_bytes(stored_run(run)) if run else b"", np.uint8)
        if not (length := int(self.summed(torch.tensor([len(data)])))):
            raise ReversiError("rank 0 has refused the run")
        ours = torch.tensor(data) if run else torch.zeros(length, dtype=torch.uint8)
        received = io.BytesIO(self.summed(ours).numpy().data)
        run = run or restored_run(checkpoint_from(received, build), device, self.rank)
        self.summed(torch.zeros(1))  # waits for all, so that the budget is not spent on start-up
        return run

    @contextlib.contextmanager
    def told_of_failure(self) -> Iterator[None]:
        """Until rank 0 has a run to `share`, the others would wait for it for ever."""
        try:
            yield
        except Exception:
            self.summed(torch.tensor([0]))
            raise


class LostRankError(RunError):
    def __str__(self) -> str:
        return f"{self.args[0]}; the last save stands"


class TorchRanks(Ranks):
    """The ranks that torchrun has started, or the caller's own process group."""

    def __init__(self) -> None:
        self._is_ours = not dist.is_initialized()
        if self._is_ours:
            try:
                dist.init_process_group("gloo", timeout=timedelta(days=7))  # a rank may be paused
            except (RuntimeError, ValueError) as error:
                raise RunError(f"cannot join the other ranks: {str(error)[:120]}") from None
        super().__init__(dist.get_rank(), dist.get_world_size())
        self._torchrun = os.getppid() if "TORCHELASTIC_RUN_ID" in os.environ else None

    @staticmethod
    def are_there() -> bool:
        is_started = "RANK" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"
        return is_started or (dist.is_available() and dist.is_initialized())

    def summed(self, tensor: Tensor) -> Tensor:
        total = tensor.cpu()
        is_ours, self._is_ours = self._is_ours, False  # `close` would wait for a cut-off sum
        self.wait_for([Background(dist.all_reduce, total)])
        self._is_ours = is_ours
        return total.to(tensor.device)

    def check(self) -> None:
        if self._torchrun not in (None, os.getppid()):  # a killed torchrun leaves its ranks running
            self.stop.set()

    def close(self) -> None:
        if self._is_ours and dist.is_initialized():
            dist.destroy_process_group()


class Pipe:
    """Carries messages to and from another process. A text is that process's last words.

    It reads ahead by one message, so that the other side's death shows without a wait.
    """

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming = incoming
        self._outgoing = outgoing
        self.next = Background(self._read)

    def take(self) -> Any:
        message = self.next.result()
        self.next = Background(self._read)
        return message

    def send(self, message: object) -> None:
        pickle.dump(message, self._outgoing, protocol=5)  # which does not copy an array
        self._outgoing.flush()

    def _read(self) -> Any:
        if isinstance(message := pickle.load(self._incoming), str):
            raise RunError(message)
        return message


class PipeRanks(Ranks):
    """Ranks on one machine. Rank 0 has a pipe to each helper, and adds up what they send."""

    def __init__(self, rank: int, count: int, pipes: list[Pipe]) -> None:
        super().__init__(rank, count)
        self.pipes = pipes
        self.helpers: list[subprocess.Popen[bytes]] = []

    def summed(self, tensor: Tensor) -> Tensor:
        total = tensor.cpu().contiguous()
        octets = total.view(torch.uint8).numpy()  # the same memory
        if self.rank:
            self.send(octets)
            (total,) = self._receive(total.dtype)
        else:
            for part in self._receive(total.dtype):
                total += part
            self.send(octets)
        return total.to(tensor.device)

    def send(self, message: object) -> None:
        self.wait_for([Background(pipe.send, message) for pipe in self.pipes])

    def _receive(self, dtype: torch.dtype) -> list[Tensor]:
        self.wait_for([pipe.next for pipe in self.pipes])
        return [torch.from_numpy(pipe.take()).view(dtype) for pipe in self.pipes]

    def check(self) -> None:
        # A pipe shows no death while its message waits to be taken, so the system is asked too.
        pairs = zip(self.pipes, self.helpers, strict=False)  # a helper has no helpers
        is_lost = any(pipe.next.done() and helper.poll() is not None for pipe, helper in pairs)
        self.require_sound(pipe.next for pipe in self.pipes if pipe.next.done())
        if is_lost and not self.stop.is_set():
            raise LostRankError("a rank has ended")

    def close(self) -> None:
        self.pipes.clear()
        while self.helpers:
            end_process(self.helpers.pop())


HELPER = "REVERSI_RL_HELPER"  # in the environment of a helper, whose rank it gives
SCRIPT_CODE = cast(Any, inspect.currentframe()).f_code  # as it was when this process read it
MOST_RANKS = 8  # by default
RANK_BYTES = 700 * 2**20  # the most memory that a rank takes, with default settings


def rank_count(run: Run, asked: int | None, cores: int) -> int:
    is_worth_it = (run.progress.budget_minutes or 0) >= 1 and run.network.device.type == "cpu"
    count = asked or (min(cores, PHYSICAL_CORES, MOST_RANKS) if is_worth_it else 1)
    replay = 4 * run.network.rules.squares * run.settings.options.get("replay_size", 0)  # bytes
    fitting = int(min(count, max(1, free_memory() / (RANK_BYTES + 2 * replay))))
    if fitting < count:
        notice(f"There is memory for only {counted(fitting, 'rank')}, not for {count}.")
    return fitting


def code_of(module: nn.Module | None) -> list[object]:
    """What a rank runs: this script, the user's classes, and the functions that those call."""
    parts = module.modules() if module is not None else ()
    classes = [kind for part in parts for kind in type(part).__mro__]
    own = [kind for kind in classes if kind.__module__.partition(".")[0] != "torch"]
    functions = [one for kind in own for one in vars(kind).values() if inspect.isfunction(one)]
    for function in functions:  # a list that grows meanwhile
        named = map(function.__globals__.get, function.__code__.co_names)
        functions += [one for one in named if inspect.isfunction(one) and one not in functions]
    return [SCRIPT_CODE, *(function.__code__ for function in functions)]


def with_helpers(run: Run, count: int, request: Request, at_exit: contextlib.ExitStack) -> Ranks:
    """Start helpers, with this process as rank 0. If that fails, it goes on alone."""
    ranks, module = PipeRanks(0, count, []), request.build.module
    at_exit.callback(ranks.close)
    try:
        if module is not None and "__main__" in (type(one).__module__ for one in module.modules()):
            raise ReversiError(
                "helpers must import the module's class; move it to a file of its own"
            )
        for rank in range(1, count):
            helper = piped_process(
                [sys.executable, "-P", str(SCRIPT)], env={**os.environ, HELPER: str(rank)}
            )
            ranks.helpers.append(helper)
            ranks.pipes.append(Pipe(helper.stdout, helper.stdin))

        code = marshal.dumps(cast(Any, code_of(module)))
        ranks.send((count, request.device, sys.path, pickle.dumps(module), code))
        ranks.share(run, request.device)
    except Exception as error:
        ranks.close()
        cause = error.args[0] if isinstance(error, LostRankError) else error
        notice(f"Cannot start {count} ranks ({printable(str(cause), 160)}); going on with one.")
        return Ranks()
    return ranks


# ==================================================================================================
# Alpha-beta
# ==================================================================================================

WIN = 1e12  # added to a won game's margin, so that no evaluator's guess outranks a result
MAX_SEARCH_NODES = 300_000_000
MAX_TREE_LINES = 50_000
MAX_TABLE_ENTRIES = 1_000_000

# Rates (own, opp) for the side to move, given whether that is Black. Built-in ones are scaled so
# that a point is very roughly a disc at the end of the game.
Evaluator: TypeAlias = Callable[[Rules, int, int, bool], float]


def mobility_lead(rules: Rules, own: Bits, opp: Bits, moves: Bits, replies: Bits) -> Any:
    """Moves, empty squares beside the opponent, corners, and discs that give a corner away."""
    count = int.bit_count if type(own) is int else rules.count
    empty = rules.full ^ (own | opp)
    risky = rules.beside(rules.corners & empty)

    def worth(ours: Bits, theirs: Bits) -> Any:
        room = count(rules.beside(theirs) & empty)
        return 0.5 * room + 9 * count(ours & rules.corners) - 3 * count(ours & risky)

    return count(moves) - count(replies) + worth(own, opp) - worth(opp, own)


def mobility_and_corners(rules: Rules, own: Bits, opp: Bits, black: bool = True) -> Any:
    return mobility_lead(rules, own, opp, rules.moves(own, opp), rules.moves(opp, own))


EVALUATORS: dict[str, Evaluator] = {
    "discs": lambda rules, own, opp, black: own.bit_count() - opp.bit_count(),
    "squares": lambda rules, own, opp, black: weighted_squares(rules, own, opp),
    "mobility": mobility_and_corners,
}


def minimax_scores(positions: Positions, depth: int) -> Array:
    """[n, squares]: each move's minimax value. With no pruning, a batch goes a level at a time."""
    rows, squares, step = positions.every_move
    if depth > 1:
        values = minimax_scores(step.after, depth - 1).max(1)
    else:
        leaves = step.after
        values = mobility_lead(leaves.rules, leaves.own, leaves.opp, leaves.moves, leaves.replies())

    scores = np.full((len(positions), positions.rules.squares), -np.inf)
    results = step.margin + WIN * np.sign(step.margin)
    scores[rows, squares] = np.where(step.over, results, step.sign * values)
    return scores


class Solution(NamedTuple):
    square: int
    score: float  # for the side to move
    exact: bool


# A move's rank, the lowest being searched first; the move; and the other side's own, opp and moves.
Child: TypeAlias = tuple[int, int, int, int, int]


def without_win(value: float) -> float:
    score = value - math.copysign(WIN, value) if abs(value) > WIN else value
    return int(score) if score == int(score) else round(score, 2)


class Search:
    """Negamax with fail-soft alpha-beta. Deep enough to reach the end, it is the exact solver.

    A pass costs no depth, so a position has the same depth left however it was reached, and the
    transposition table needs none. `shortcuts` (that table, null windows, a lean loop for the last
    squares) and `prune` change the work done, never the value.
    """

    LAST_SQUARES = 5

    def __init__(
        self,
        board: Board,
        depth: int | None = None,
        evaluator: Evaluator = mobility_and_corners,
        prune: bool = True,
        shortcuts: bool = True,
    ) -> None:
        self.board = board
        self.rules = board.rules
        self.evaluator = evaluator
        self.depth = board.empties() if depth is None else min(depth, board.empties())
        self.to_the_end = self.depth == board.empties()
        self.prune = prune
        self.shortcuts = prune and shortcuts
        self.table: dict[tuple[int, int, bool], tuple[float, float, int]] = {}
        self.nodes = 0
        self.guessed = False

    def run(self, on_progress: Callable[[int], object] = lambda nodes: None) -> Solution:
        board, self.on_progress = self.board, on_progress
        root = *board.position, board.moves, board.black_to_move, self.depth
        value, move = self._value(*root, -math.inf, math.inf)
        return Solution(move.bit_length() - 1, without_win(value), not self.guessed)

    def main_line(self, solution: Solution) -> list[int]:
        """Best play by both sides, found by searching on along it with the table still warm."""
        line: list[int] = []
        board, depth, square = self.board.copy(), self.depth, solution.square
        while depth and not board.is_over():
            line.append(square)
            board.play(square)
            depth -= square != PASS

            rest = Search(board, depth, self.evaluator)
            rest.table = self.table
            square = rest.run().square
        return line

    def _final(self, own: int, opp: int) -> float:
        margin: int = self.rules.margin(own, opp)
        return margin + math.copysign(WIN, margin) if margin else 0

    def _value(
        self, own: int, opp: int, moves: int, black: bool, depth: int, alpha: float, beta: float
    ) -> tuple[float, int]:
        """The value (a bound, if outside the window) and the best move as a bit, or 0."""
        self.nodes += 1
        if not moves:
            if replies := self.rules.moves(opp, own):
                return -self._value(opp, own, replies, not black, depth, -beta, -alpha)[0], 0
            return self._final(own, opp), 0
        if depth == 0:
            self.guessed = True
            return max(-WIN, min(WIN, self.evaluator(self.rules, own, opp, black))), 0
        if not self.shortcuts or depth == 1:
            children = self.children(own, opp, moves, depth, 0)
            return self._best_child(children, black, depth, alpha, beta)

        key = own, opp, black
        low, high, known = self.table.get(key, (-math.inf, math.inf, 0))
        if low >= beta or low == high:
            return low, known
        if high <= alpha:
            return high, known

        children = self.children(own, opp, moves, depth, known)
        value, move = self._best_child(children, black, depth, alpha, beta)
        if len(self.table) >= MAX_TABLE_ENTRIES:
            self.table.clear()
        if value > alpha:  # only then is the move known to reach the value
            low, known = value, move
        self.table[key] = low, value if value < beta else high, known
        self.on_progress(self.nodes)
        return value, move

    def _best_child(
        self, children: Iterable[Child], black: bool, depth: int, alpha: float, beta: float
    ) -> tuple[float, int]:
        best, best_move = -math.inf, 0
        for _, move, own, opp, moves in children:
            child = own, opp, moves, not black, depth - 1
            if self.shortcuts and self.to_the_end and depth <= self.LAST_SQUARES + 1:
                value = -self._finish(own, opp, self._by_parity(own | opp), -beta, -alpha)
            elif self.shortcuts and best_move and depth > 2:
                # The first move is usually best, and a null window proves that cheaply.
                value = -self._value(*child, -alpha - 0.001, -alpha)[0]
                if alpha < value < beta:
                    value = -self._value(*child, -beta, -alpha)[0]
            else:
                value = -self._value(*child, -beta, -alpha)[0]

            if value > best:
                best, best_move = value, move
            if self.prune:
                alpha = max(alpha, value)
                if alpha >= beta:
                    break
        if not self.shortcuts:
            self.on_progress(self.nodes)
        return best, best_move

    def children(self, own: int, opp: int, moves: int, depth: int, known: int) -> Iterator[Child]:
        """The likeliest cut-offs first, starting with the move `known` from the table."""
        rules = self.rules
        if known:
            theirs, ours = rules.play(own, opp, known)
            yield 0, known, theirs, ours, rules.moves(theirs, ours)

        children = []
        for square in squares_of(moves ^ known):
            move = 1 << square
            theirs, ours = rules.play(own, opp, move)
            replies = rules.moves(theirs, ours)
            if depth == 1 or not self.prune:
                yield 0, move, theirs, ours, replies
                continue
            # Leave the opponent few moves, no corner, and few empty squares beside our discs.
            rank = 4 * (replies.bit_count() + (replies & rules.corners).bit_count())
            rank += (rules.beside(ours) & ~(ours | theirs)).bit_count()
            rank -= 4 if move & rules.corners else 0
            children.append((rank, move, theirs, ours, replies))
        yield from sorted(children)

    def _by_parity(self, discs: int) -> list[int]:
        """The empty squares as bits; those in a quarter with an odd number come first."""
        odd = sum(part for part in self.rules.quarters if (part & ~discs).bit_count() & 1)
        even = self.rules.full ^ odd
        return [1 << square for square in squares_of(odd & ~discs) + squares_of(even & ~discs)]

    def _finish(
        self, own: int, opp: int, empty: list[int], alpha: float, beta: float, passed: bool = False
    ) -> float:
        """Most nodes lie here, where trying each empty square beats listing and sorting moves."""
        self.nodes += 1
        best = -math.inf
        for index, move in enumerate(empty):
            if flips := self.rules.flips(own, opp, move):
                if len(empty) == 1:
                    return self._final(own | flips | move, opp ^ flips)
                rest = empty[:index] + empty[index + 1 :]
                value = -self._finish(opp ^ flips, own | flips | move, rest, -beta, -alpha)
                if value >= beta:
                    return value
                if value > best:
                    best, alpha = value, max(alpha, value)

        if best > -math.inf:
            return best
        if passed:
            return self._final(own, opp)
        return -self._finish(opp, own, empty, -beta, -alpha, passed=True)


def solve_in_time(search: Search, seconds: float) -> Solution | None:
    deadline = time.monotonic() + seconds

    def look_at_the_clock(nodes: int) -> None:
        if time.monotonic() > deadline:
            raise TimeoutError

    with contextlib.suppress(TimeoutError):
        return search.run(look_at_the_clock)
    return None


def sampled_tree_size(root: Positions, depth: int, one_move: Sequence[bool]) -> float:
    """Nodes down to `depth`, from a sample of each level. Levels take turns at `one_move`."""
    rng = np.random.default_rng(0)
    level, width, nodes = root, 1.0, 1.0
    for only_one in itertools.islice(itertools.cycle(one_move), depth):
        rows, _, step = level.every_move
        children = np.arange(len(rows))
        if only_one:  # a move that leaves few replies, as `Search` tries first
            by_replies = np.lexsort((level.rules.count(step.after.moves), rows))
            children = by_replies[np.searchsorted(rows, np.arange(len(level)))]
        nodes += width * len(children) / len(level)

        going_on = children[~step.over[children]]
        width *= len(going_on) / len(level)
        if not len(going_on) or nodes > 1e30:
            break
        level = step.after[rng.permutation(going_on)[:300]]
    return nodes


def estimated_nodes(board: Board, depth: int | None, prune: bool) -> float:
    """Right to within a factor of ten or so."""
    depth = board.empties() if depth is None else min(depth, board.empties())
    root = positions_of([board.after("pass") if board.must_pass() else board])
    if not prune:
        return sampled_tree_size(root, depth, [False])
    # At best, alpha-beta tries all moves of one side against one move of the other, both ways
    # round. Its order of moves is not the best, which costs a little more at each level.
    least = sum(sampled_tree_size(root, depth, turns) for turns in ([True, False], [False, True]))
    return least * 1.15**depth


def require_feasible(board: Board, depth: int | None, prune: bool, limit: int, advice: str) -> None:
    """Refuse a search that a sample of its tree shows to be beyond `limit` nodes."""
    surely_small = (board.empties() + 1) ** min(depth or board.empties(), board.empties()) <= limit
    if not board.is_over() and not surely_small and estimated_nodes(board, depth, prune) > limit:
        raise ReversiError(f"this search would take more than {limit:,} nodes; {advice}")


@dataclass
class TreeNode:
    discs: int
    black: bool
    moves: int
    value: float = 0
    bound: str = "="  # how the true value compares with `value`
    best: int = 0
    children: list[TreeNode] = field(default_factory=list)


class DrawnSearch(Search):
    """The same search without shortcuts, keeping every node so that it can be drawn."""

    def __init__(self, board: Board, depth: int | None, evaluator: Evaluator, prune: bool) -> None:
        super().__init__(board, depth, evaluator, prune, shortcuts=False)
        self._path = [TreeNode(0, True, 0)]  # a holder for the root
        self._pruned = 0

    def _value(
        self, own: int, opp: int, moves: int, black: bool, depth: int, alpha: float, beta: float
    ) -> tuple[float, int]:
        if self.nodes + self._pruned >= MAX_TREE_LINES:
            raise ReversiError(f"this tree has over {MAX_TREE_LINES:,} lines; give a lower --depth")
        node = TreeNode(own | opp, black, moves if depth else 0)
        self._path[-1].children.append(node)
        self._path.append(node)
        node.value, node.best = super()._value(own, opp, moves, black, depth, alpha, beta)
        self._path.pop()

        self._pruned += max(0, node.moves.bit_count() - len(node.children))
        if node.children and depth:
            node.bound = "<=" if node.value <= alpha else ">=" if node.value >= beta else "="
        return node.value, node.best

    def drawing(self) -> Iterator[str]:
        """The tree as lines, with every value given for the side to move at the root."""
        (root,) = self._path[0].children
        side, other = self.board.turn.title(), other_color(self.board.turn).title()
        yield f"Values are {side}'s: {side} takes the highest and {other} the lowest."
        yield "* marks the chosen path; <= and >= mark values that pruning left as bounds."
        yield f"* {side} to move {self._label(root)}"
        yield from self._branches(root, "", chosen=True)

    def _label(self, node: TreeNode) -> str:
        value, bound = node.value, node.bound
        if node.black != self.board.black_to_move:
            value, bound = -value, bound.translate(str.maketrans("<>", "><"))
        label = f"{bound} {without_win(value):+}"
        return f"{label} (game decided)" if abs(value) > WIN and not self.to_the_end else label

    def _branches(self, node: TreeNode, indent: str, chosen: bool) -> Iterator[str]:
        searched = {child.discs ^ node.discs: child for child in node.children}
        pruned = [1 << square for square in squares_of(node.moves & ~sum(searched))]
        moves = [*searched, *pruned]
        for move in moves:
            fork, below = ("`--", "    ") if move == moves[-1] else ("|--", "|   ")
            side = "Black" if node.black else "White"
            played = f"{side} {self.board.name_of(move.bit_length() - 1)}"
            if move in searched:
                on_path = chosen and move == node.best
                mark = " *" if on_path else ""
                yield f"{indent}{fork}{mark} {played} {self._label(searched[move])}"
                yield from self._branches(searched[move], indent + below, on_path)
            else:
                yield f"{indent}{fork} {played} (pruned)"


# ==================================================================================================
# Agents
# ==================================================================================================


class Limit(NamedTuple):
    """How hard an agent is to think about one question."""

    effort: float = 1  # times its usual search. Above 1, an agent with no count just looks deeper
    seconds: float = math.inf  # at the most, as a game's clock may demand
    only_moves: bool = False  # a match needs no estimates


USUAL = Limit()


class Opinion(NamedTuple):
    """What an agent thinks of a move, as far as it can say. Figures are for the side to move."""

    square: int
    discs: float | None = None  # the final margin to expect
    exact: bool = False
    line: Sequence[int] = ()  # the squares that it expects, this one first
    visits: int = 0
    value: float | None = None  # from -1 to 1
    rivals: Sequence[Opinion] = ()  # the other moves, best first
    reason: str = ""  # why this one is played, should another have more visits


def expected_line(board: Board, opinion: Opinion) -> list[str]:
    """Its line as moves from `board`, with the passes that it forces."""
    after = board.copy()
    for square in opinion.line or [opinion.square]:
        if square != PASS:
            after.pass_if_forced()
            after.play(square)
    return list(map(board.name_of, after.plies[len(board.plies) :]))


class SearchRow(NamedTuple):
    """A row of `Agent.search`."""

    move: str
    prior: float
    visits: int
    value: float | None
    line: list[str]


class Player(Protocol):
    """All that a user's own agent needs."""

    def choose(self, board: Board) -> str: ...


class Agent(ABC):
    """Has opinions on many boards at once. Subclasses never see a pass or a finished game."""

    name = "agent"
    remark = ""  # the end of its name: what plays that its word does not say
    size: int | None = None  # the only board size it can play, if there is one
    asked_size: int | None = None  # the one that it was loaded for, if one was given
    side_by_side = 128  # how many games of a match it plays best at once
    trained: TrainedNetwork | None = None  # the network that it plays by
    threads = 1

    @abstractmethod
    def consider(self, boards: Sequence[Board], limit: Limit) -> list[Opinion]:
        """An opinion on each board; all have a square to play. They share the time of one move."""

    def opinions(self, boards: Sequence[Board], limit: Limit = USUAL) -> list[Opinion]:
        """An opinion on any boards. Where no square can be played, the move is PASS."""
        for board in boards:
            require_board(board, self.size, self.name)
        settled = [board.after("pass") if board.must_pass() else board for board in boards]
        playable = [board for board in settled if board.moves]
        with torch_threads(self.threads):
            considered = iter(self.consider(playable, limit) if playable else [])

        opinions = []
        for board, asked in zip(boards, settled, strict=True):
            if not asked.moves:
                opinions.append(Opinion(PASS, board.margin_for(board.turn), exact=True))
            elif asked is board:
                opinions.append(next(considered))
            else:
                _, discs, exact, line, *_ = next(considered)
                opinions.append(Opinion(PASS, None if discs is None else -discs, exact, line))
        return opinions

    def choose(self, board: Board) -> str:
        """A legal move: a square or "pass". Raises ReversiError if the game is over."""
        require_type("the board", board, Board, "a Board")
        if board.is_over():
            raise ReversiError("the game is over, so there is no move to choose")
        square = self.opinions([board])[0].square if board.moves else PASS
        if square == RESIGN:  # which only a match or a game at the screen can take
            raise RunError(f"{self.name} resigned")
        return board.name_of(square)

    def search(self, board: Board) -> list[SearchRow]:
        """What its search sees of each legal square. The first is the one that it plays."""
        raise ReversiError(f"{self.name} has no search to show; try mcts, puct or bestfirst")

    def unit(self) -> str:
        """Of its estimates. A network that learned only who wins cannot say by how many discs."""
        return "disc" if self.trained is None or self.trained.network.counts_margin else "point"

    def estimate_text(self, opinion: Opinion, color: str) -> str:
        """Its estimate in words, where `color` is the side to move."""
        if opinion.discs is None:
            return ""
        leader = (color if opinion.discs > 0 else other_color(color)).title()
        lead = round(abs(opinion.discs))
        if opinion.exact:
            return f"{leader} wins by {lead} with best play" if lead else "a draw with best play"
        amount = f" by about {counted(lead, 'disc')}" if self.unit() == "disc" else ""
        return f"{leader} ahead{amount}" if lead else "even"

    def close(self) -> None:  # noqa: B027 - most agents hold nothing
        """Release what the agent holds, such as an outside engine."""


class UserAgent(Agent):
    """Adapts any object with a `choose` method."""

    side_by_side = 32

    def __init__(self, player: Player) -> None:
        if not callable(getattr(player, "choose", None)):
            raise ReversiError("an agent needs a choose(board) method; load_agent makes one")
        self._player = player
        self.name = printable(str(getattr(player, "name", type(player).__name__)), 80)
        self.threads = torch.get_num_threads()  # the user's code runs as the user set it up

    def consider(self, boards: Sequence[Board], limit: Limit) -> list[Opinion]:
        moves = [self._player.choose(board.copy()) for board in boards]
        try:
            return [Opinion(after.plies[-1]) for after in map(Board.after, boards, moves)]
        except ReversiError as error:
            raise RunError(f"{self.name} chose an illegal move: {error}") from None


BEGINNERS = {"random": random_squares, "greedy": greediest_squares}


class BeginnerAgent(Agent):
    def __init__(self, name: str, seed: int | None) -> None:
        self.name = name
        self._pick = functools.partial(BEGINNERS[name], rng=np.random.default_rng(seed))

    def consider(self, boards: Sequence[Board], limit: Limit) -> list[Opinion]:
        return list(map(Opinion, self._pick(positions_of(boards)).tolist()))


class AlphaBetaAgent(Agent):
    DEEPEST_BATCH = 3  # any deeper, pruning saves more than arrays do
    SMALLEST_BATCH = 4

    def __init__(
        self, depth: int, prune: bool = True, evaluator: Evaluator = mobility_and_corners
    ) -> None:
        self._depth = depth
        self._evaluator = evaluator
        self._prune = prune
        self._takes_batches = depth <= self.DEEPEST_BATCH and evaluator is mobility_and_corners
        self.side_by_side = Agent.side_by_side if self._takes_batches else 32
        self.name = f"{'alphabeta' if prune else 'minimax'}:{depth}"

    def consider(self, boards: Sequence[Board], limit: Limit) -> list[Opinion]:
        if self._takes_batches and limit.only_moves and len(boards) >= self.SMALLEST_BATCH:
            return self._moves_at_once(boards)
        return [Opinion(*self._solution(board, limit)) for board in boards]

    def _solution(self, board: Board, limit: Limit) -> Solution:
        depth = self._depth + 1 if limit.effort > 1 else self._depth
        search = Search(board, depth, self._evaluator, self._prune)
        return solve_in_time(search, limit.seconds) or Search(board, 1, self._evaluator).run()

    def _moves_at_once(self, boards: Sequence[Board]) -> list[Opinion]:
        """The very moves that `Search` finds, about ten times as fast."""
        scores = minimax_scores(positions_of(boards), self._depth)
        for board, row in zip(boards, scores, strict=True) if self._prune else ():
            tried = Search(board).children(*board.position, board.moves, self._depth, 0)
            squares = [move.bit_length() - 1 for _, move, *_ in tried]
            row[max(squares, key=row.__getitem__)] = math.inf  # of equals, the first that it tries
        return list(map(Opinion, scores.argmax(1).tolist()))


# ==================================================================================================
# Searches for play
# ==================================================================================================

# Part 1 has the two searches. An agent needs more of them: `grow` by a count or the clock,
# `advance` to keep the tree for the next move, and a `summary` of what the search has seen.


class Summary(NamedTuple):
    """What a search has seen, as arrays [nodes]. Figures are for who moved into the node."""

    parent: Array
    square: Array
    merit: Array  # among a node's children, the one with the most is the best
    visits: Array
    value: Array  # NaN where the search has not looked
    discs: Array
    exact: Array  # whether `discs` is proven, and no other move could be better

    def are_best(self, merit: Array) -> Array:
        """Which nodes have the most merit among their siblings."""
        highest = np.full(len(merit) + 1, -np.inf, merit.dtype)  # the last is the roots' parent
        np.maximum.at(highest, self.parent, merit)
        return np.asarray(merit == highest[self.parent])

    def opinions(self, roots: Array, reason: str) -> Iterator[Opinion]:
        """For each root its best move, with the others as rivals."""
        bests = np.flatnonzero(self.are_best(self.merit))[::-1]  # so that the first of equals stays
        best_child = np.full(len(self.parent) + 1, -1, np.int32)
        best_child[self.parent[bests]] = np.where(np.isnan(self.value[bests]), -1, bests)

        moves = np.flatnonzero(np.isin(self.parent, roots))
        moves = moves[np.lexsort((-self.merit[moves], self.parent[moves]))]  # by root, best first

        def opinion_of(node: int) -> Opinion:
            line = [node]
            while (following := best_child[line[-1]]) >= 0:
                line.append(following)
            return Opinion(
                square=int(self.square[node]),
                discs=float(self.discs[node]),
                exact=bool(self.exact[node]),
                line=self.square[line].tolist(),
                visits=int(self.visits[node]),
                value=None if math.isnan(self.value[node]) else float(self.value[node]),
            )

        for of_one_root in np.split(moves, np.searchsorted(self.parent[moves], roots[1:])):
            best, *rivals = map(opinion_of, of_one_root.tolist())
            yield best._replace(rivals=rivals, reason="it is proven best" if best.exact else reason)


class Puct(Mcts):
    """The textbook search, just as part 1 has it, with one simulation at a time in each tree."""

    REASON = "it has the highest prior of those with the most visits"
    NODE_BYTES = 100, 24  # at the peak of a search: for each node, and for each word of its board

    def grow(self, count: int, deadline: float = math.inf) -> None:
        """Search until each tree has that many simulations, or memory or time runs out."""
        while self.size < most_nodes(self.network.rules, self.NODE_BYTES):
            began, counts = time.monotonic(), self._next_simulations(count)
            if not (counts > 0).any():
                return
            self.simulate(counts)
            if (ended := time.monotonic()) + 0.7 * (ended - began) > deadline:  # most of a step on
                return

    def _next_simulations(self, count: int) -> Array:
        done = self.nodes.visits[self.roots] - 1  # one visit is the root's own
        return np.asarray(done < count, int)

    def advance(self, own: int, opp: int) -> bool:
        """Make that position the root, if it was searched. The rest stays, until it is too much."""
        nodes, used = self.nodes, slice(self.size)
        found = ~occupied((nodes.own[used] ^ own) | (nodes.opp[used] ^ opp)) * nodes.visits[used]
        found[: self.roots[0]] = 0  # an earlier root has missed what was searched since
        self.roots = found.argmax(0, keepdims=True)
        nodes.parent[self.roots] = -1
        return (
            bool(found.any()) and self.size < most_nodes(self.network.rules, self.NODE_BYTES) // 4
        )

    def summary(self) -> Summary:
        """The most visited move is the best, and its value is the mean."""
        nodes, used = self.nodes, slice(self.size)
        visits = nodes.visits[used]
        means = nodes.total[used] / visits.clip(1)
        return Summary(
            parent=nodes.parent[used],
            square=nodes.square[used],
            merit=visits + 0.5 * nodes.prior[used].astype(float),
            visits=visits,
            value=np.where(visits > 0, means, np.nan),
            discs=value_in_discs(means, self.network.rules.squares),
            exact=np.zeros(self.size, bool),
        )


class PlayingMcts(Puct):
    """The tree search, tuned to find the best move rather than to make targets.

    It also proves what it can: a finished game bounds the margins of the nodes above it, and a
    move that cannot beat a proven one is searched no more. So a small tree is solved.
    """

    REASON = "it has the best value, less a penalty for few visits, or is a proven win"

    C_PUCT = 0.8
    PRIOR_POWER = 0.6  # flattens the policy, which is surer of itself than it should be
    TACTICAL_EMPTIES = 24  # from here on it errs more and more, and is flattened further
    CAUTION = 0.25  # the final choice goes by a lower bound: value - CAUTION / sqrt(visits)
    FEWEST, MOST = 48, 256  # simulations for each call of the network, over all trees
    GROWTH = 1 / 3  # between those, this share of the simulations so far
    _has_proofs = False

    def priors(self, positions: Positions, logits: Array) -> Array:
        powers = self.PRIOR_POWER * np.minimum(1, positions.empties() / self.TACTICAL_EMPTIES)
        return softmax(logits * powers[:, None])

    def puct(self, parents: Array) -> tuple[Array, Array]:
        children, scores = super().puct(parents)
        if self._has_proofs:
            sure = self.nodes.low.take(children).max(1, keepdims=True)
            scores[self.nodes.high.take(children) <= sure] = -np.inf
        return children, scores

    def expand(self, leaves: Array) -> Array:
        first = self.size
        values = super().expand(leaves)
        if not occupied(self.nodes.moves[first : self.size]).all():
            self._prove(leaves)
        return values

    def _prove(self, parents: Array) -> None:
        """Negamax on the bounds, upwards for as long as they change."""
        nodes, self._has_proofs = self.nodes, True
        while len(parents):
            children, _ = self.children_of(parents)
            ends = nodes.sign[parents] * [nodes.low[children].max(1), nodes.high[children].max(1)]
            low, high = ends.min(0), ends.max(0)
            above = nodes.parent[parents[high - low < nodes.high[parents] - nodes.low[parents]]]
            nodes.low[parents], nodes.high[parents] = low, high
            parents = np.unique(above[above >= 0])

    def bounded(self, nodes: Array, values: Array) -> Array:
        if not self._has_proofs:
            return values
        lowest = self._rewards.take(self.nodes.low.take(nodes))
        highest = self._rewards.take(self.nodes.high.take(nodes))
        return np.asarray(np.minimum(np.maximum(values, lowest), highest))

    @functools.cached_property
    def _rewards(self) -> Array:
        """By the final margin. A negative one counts from the end, as any index does."""
        most = self.network.rules.squares
        return self.network.final_values(np.r_[0 : most + 1, -most:0])

    def _rule_out_wipe_outs(self) -> None:
        """Even a move that no simulation reaches must be safe to play."""
        moves = np.unique(self.children_of(self.roots)[0])
        rows, _, replies = self.positions(moves).every_move
        wiped = moves[rows[replies.margin == self.network.rules.squares]]
        if len(wiped):
            self.nodes.low[wiped] = self.nodes.sign[wiped] * self.network.rules.squares
            self.nodes.high[wiped] = self.nodes.low[wiped]
            self._prove(self.roots)

    def grow(self, count: int, deadline: float = math.inf) -> None:
        self._rule_out_wipe_outs()
        super().grow(count, deadline)

    def _next_simulations(self, count: int) -> Array:
        """Many at once. But a small search must go deep, and a young tree changes with each."""
        fewest = max(1, min(self.FEWEST // len(self.roots), count // 8))
        most = max(4, self.MOST // len(self.roots))
        done = self.nodes.visits[self.roots].astype(int) - 1
        is_open = self.nodes.low[self.roots] < self.nodes.high[self.roots]
        counts = np.minimum(count - done, (self.GROWTH * done).clip(fewest, most)) * is_open
        return np.asarray(counts, int)

    def summary(self) -> Summary:
        """A proven win comes first, and last a move that cannot beat a proven one."""
        nodes, every = self.nodes, slice(self.size)
        parent, visits = nodes.parent[every], nodes.visits[every]
        low, high, values = nodes.low[every], nodes.high[every], self._minimax_values()
        worst = -self.network.rules.squares
        sure = np.full(self.size + 1, worst, low.dtype)  # the best that is proven for a child
        np.maximum.at(sure, parent, low)
        is_beaten = (high <= sure[parent]) & ((low < sure[parent]) | (high == worst))

        exact = low == high
        cautious = np.where(exact, values, values - self.CAUTION / np.sqrt(visits.clip(1)))
        merit = np.nan_to_num(cautious.astype(float), nan=-2) + 1e-6 * low  # the wider of two wins
        merit += 4 * (low > 0) - 8 * is_beaten  # more than any two values differ by
        discs = np.where(exact, low, value_in_discs(np.nan_to_num(values), -worst))
        return Summary(parent, nodes.square, merit, visits, values, discs, exact & exact[parent])

    def _minimax_values(self) -> Array:
        """Each node's mean, had all its later visits gone to its best child. NaN if it has none.

        Means steer the search well, but they also average in every poor move that was tried.
        """
        nodes, levels, parents = self.nodes, [], self.roots
        while len(parents):
            children, padding = self.children_of(parents)
            levels.append((parents, children, padding))
            below = children[~padding]
            parents = below[nodes.visits[below] > 1]

        used, values = slice(self.size), np.full(self.size, np.nan, np.float32)
        known = np.flatnonzero((nodes.visits[used] > 0) | (nodes.low[used] == nodes.high[used]))
        values[known] = self.bounded(known, nodes.total[known] / nodes.visits[known].clip(1))
        for parents, children, padding in reversed(levels):
            best = np.nan_to_num(np.fmax.reduce(values[children], 1))
            later_total = (nodes.total[children] * ~padding).sum(1)
            visits = nodes.visits[parents]
            change = nodes.sign[parents] * ((visits - 1) * best - later_total) / visits
            values[parents] = self.bounded(parents, values[parents] + change)
        return values


class PlayingBestFirst(BestFirst):
    REASON = "it has the best value; visits go where the best play is still in doubt"

    def advance(self, own: int, opp: int) -> bool:
        """Make that position the root, if it was searched. All that is not below it is dropped."""
        found = ~occupied((self.positions.own ^ own) | (self.positions.opp ^ opp)) & ~self.is_leaf
        if not found.any():
            return False
        kept = np.arange(len(found)) == found.argmax()
        for wave in self.waves:
            kept[wave.children] |= kept[self.parent[wave.children]]
        before = np.append(0, np.cumsum(kept))  # kept nodes before each, and so its new number

        self.positions, self.parent = self.positions[kept], before[self.parent[kept]]
        self.root, self.square = self.root[kept], self.square[kept]
        self.sign, self.guess, self.is_leaf = self.sign[kept], self.guess[kept], self.is_leaf[kept]
        bounds = ((before[wave.children.start], before[wave.children.stop]) for wave in self.waves)
        self.waves = [
            self.wave_of(slice(start, stop)) for start, stop in bounds if 0 < start < stop
        ]
        self.expansions[0] = sum(len(wave.parents) for wave in self.waves)
        self.backup()
        return True

    def summary(self) -> Summary:
        """Where a node's best line ends the game, its discs are that game's margin."""
        rules = self.network.rules
        visits, is_open = np.zeros(len(self.value), int), self.is_leaf.copy()
        margins = self.sign * rules.margin(self.positions.own, self.positions.opp)
        margins[self.is_leaf] = np.nan
        for parents, children, starts in reversed(self.waves):
            visits[parents] = 1 + np.add.reduceat(visits[children], starts)
            is_open[parents] = np.logical_or.reduceat(is_open[children], starts)
            is_best = self.value[children] == self.best[self.parent[children]]
            of_best = np.maximum.reduceat(np.where(is_best, margins[children], -np.inf), starts)
            margins[parents] = self.sign[parents] * of_best

        return Summary(
            parent=np.where(self.parent == np.arange(len(visits)), -1, self.parent),
            square=self.square,
            merit=self.value,
            visits=visits,
            value=np.interp(self.value, rules.squares * SHARES, SMOOTH_VALUES),
            discs=np.where(np.isnan(margins), self.value, margins),
            exact=~is_open[self.root],
        )


Tree: TypeAlias = Puct | PlayingBestFirst
SEARCHES: dict[str, type[Tree]] = {"mcts": PlayingMcts, "puct": Puct, "bestfirst": PlayingBestFirst}


# ==================================================================================================
# Network agents
# ==================================================================================================

DEFAULT_SIMULATIONS, MAX_SIMULATIONS = 200, 200_000


class NetworkAgent(Agent):
    trained: TrainedNetwork

    def __init__(self, trained: TrainedNetwork) -> None:
        self.trained = trained
        self.size = trained.size

    def search(self, board: Board) -> list[SearchRow]:
        require_board(board, self.size, self.name)
        return self.rows_for(board, self.opinions([board])[0]) if board.moves else []

    def rows_for(self, board: Board, chosen: Opinion) -> list[SearchRow]:
        """The search behind one of its opinions. Moves that it did not rate follow by prior."""
        priors = self.trained.policy(board)
        seen = {board.name_of(one.square): one for one in (chosen, *chosen.rivals)}
        for move in sorted(priors, key=lambda move: -priors[move]):
            seen.setdefault(move, Opinion(board.square_of(move)))
        return [
            SearchRow(move, priors[move], one.visits, one.value, expected_line(board, one))
            for move, one in seen.items()
        ]


class PolicyAgent(NetworkAgent):
    """The policy head's first choice. Only a review's second look makes it search."""

    name = "policy"

    def consider(self, boards: Sequence[Board], limit: Limit) -> list[Opinion]:
        if limit.effort > 1:
            return SearchingAgent("bestfirst", self.trained, DEFAULT_SIMULATIONS).opinions(boards)
        logits, values = self.trained.network.predict(positions_of(boards))
        discs = value_in_discs(values, logits.shape[1])
        return list(map(Opinion, logits.argmax(1).tolist(), discs.tolist()))


class SearchingAgent(NetworkAgent):
    """Plays by one of SEARCHES: `count` simulations or expansions a board, or `seconds` for all.

    From `exact_empties` on, the solver plays instead.
    """

    def __init__(
        self,
        word: str,
        trained: TrainedNetwork,
        count: int,
        seconds: float | None = None,
        exact_empties: int = 0,
        c_puct: float | None = None,
    ) -> None:
        super().__init__(trained)
        self.count = MAX_SIMULATIONS if seconds else count
        self.seconds = seconds
        self.exact_empties = exact_empties
        self.side_by_side = 1 if seconds else 128
        extras = [] if c_puct is None else [f"c_puct {c_puct:g}"]
        extras += [f"the solver from {exact_empties}"] if exact_empties else []
        self.remark = f" with {' and '.join(extras)}" if extras else ""
        self.name = word + (f" ({seconds:g} s a move)" if seconds else f":{count}") + self.remark
        self._tree_class = SEARCHES[word]
        self._tree_options = {} if c_puct is None else {"c_puct": c_puct}
        self._kept: Tree | None = None
        self._summing_up = 0.12  # the share of the latest timed move that came after its search

    def consider(self, boards: Sequence[Board], limit: Limit) -> list[Opinion]:
        """On a clock the solver gets half of the time, and then gives way to the search."""
        count = min(math.ceil(limit.effort * self.count), MAX_SIMULATIONS)
        seconds = min(limit.effort * (self.seconds or math.inf), limit.seconds)
        deadline = time.monotonic() + seconds * (1 - self._summing_up)
        solved = [self._solved(board, seconds / 2) for board in boards]
        rest = [board for board, opinion in zip(boards, solved, strict=True) if not opinion]

        fitting = most_nodes(self.trained.network.rules, self._tree_class.NODE_BYTES)
        nodes_each = (count + 1) * self.trained.size**2 // 4
        at_once = 1024 if self.seconds else np.clip(fitting // nodes_each, 1, 1024)
        parts = (rest[first : first + at_once] for first in range(0, len(rest), at_once))
        searched = (one for part in parts for one in self._searched(part, count, deadline))
        return [opinion or next(searched) for opinion in solved]

    def _solved(self, board: Board, seconds: float) -> Opinion | None:
        if board.empties() > self.exact_empties or not (opinion := solved_opinion(board, seconds)):
            return None
        value = float(self.trained.network.final_values(np.array(opinion.discs)))
        return opinion._replace(value=value, reason="the solver found it best, with no search")

    def _searched(self, boards: Sequence[Board], count: int, deadline: float) -> list[Opinion]:
        """On a clock, a move goes on from the last one's tree, if that looked ahead to here."""
        began, keeps = time.monotonic(), self.seconds and len(boards) == 1
        tree, self._kept = self._kept, None
        if not (keeps and tree and tree.advance(*boards[0].position)):
            tree = self._tree_class(
                self.trained.network, positions_of(boards), **self._tree_options
            )
        tree.grow(count, deadline)

        grown, opinions, ended = time.monotonic(), list(self._choices(tree)), time.monotonic()
        self._summing_up = min((ended - grown) / (ended - began + 1e-9), 0.5)
        self._kept = tree if keeps else None
        return opinions

    def _choices(self, tree: Tree) -> Iterator[Opinion]:
        return tree.summary().opinions(tree.roots, tree.REASON)


def solved_opinion(board: Board, seconds: float = math.inf) -> Opinion | None:
    solution = solve_in_time(search := Search(board), seconds)
    return solution and Opinion(*solution, search.main_line(solution))


class Level(NamedTuple):
    expansions: int
    temperature: float  # in discs: it plays a move this much worse e times less often
    exact_empties: int


LEVELS = {
    1: Level(1, 30.0, 0),
    2: Level(1, 10.0, 0),
    3: Level(1, 5.5, 0),
    4: Level(1, 3.45, 0),
    5: Level(1, 1.85, 0),
    6: Level(4, 1.25, 0),
    7: Level(16, 0.85, 0),
    8: Level(90, 0.4, 0),
    9: Level(1500, 0.25, 10),
    10: Level(20_000, 0.15, 12),
}


class LevelAgent(SearchingAgent):
    """A sparring partner. Like a person, it errs often by a little, and seldom by a lot."""

    REASON = "a level picks at random, and favours the better moves"

    def __init__(self, trained: TrainedNetwork, level: int, seed: int | None) -> None:
        expansions, self._temperature, exact_empties = LEVELS[level]
        super().__init__("bestfirst", trained, expansions, None, exact_empties)
        other = trained.path.name if trained.path else "another network"
        self.remark = "" if trained.is_shipped else printable(f" on {other}")
        self.name = f"level:{level}{self.remark}"
        self._rng = np.random.default_rng(seed)
        self._foretold: dict[str, Rng] = {}  # for the board of the latest `search`

    def search(self, board: Board) -> list[SearchRow]:
        """If `choose` is asked next, it draws the same move."""
        self._foretold = {repr(board): copy.deepcopy(self._rng)}
        return super().search(board)

    def choose(self, board: Board) -> str:
        self._rng = self._foretold.pop(repr(board), self._rng)
        return super().choose(board)

    def _choices(self, tree: Tree) -> Iterator[Opinion]:
        """The highest value plus Gumbel noise is a draw from the softmax of the values."""
        summary = tree.summary()
        noisy = summary.merit + self._temperature * self._rng.gumbel(size=len(summary.merit))
        is_drawn = summary.are_best(noisy) & (summary.parent[summary.parent] < 0)
        summary = summary._replace(
            merit=np.where(is_drawn, np.inf, summary.merit), exact=np.zeros_like(summary.exact)
        )
        return summary.opinions(tree.roots, self.REASON)


# ==================================================================================================
# GTP client
# ==================================================================================================

MAX_GTP_LINE = 4096
GTP_REPLY = re.compile(r"([=?])\d*(\s.*|$)")


def command_words(command: str) -> list[str]:
    words = shlex.shlex(command, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if sys.platform == "win32":  # a backslash and an apostrophe are part of a path there
        words.escape, words.quotes = "", '"'
    return list(words)


class EngineProcess:
    """A child process that answers GTP commands. No call waits longer than `timeout`."""

    def __init__(self, command: str, timeout: float) -> None:
        self.command, self.timeout = printable(command, 80), timeout
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - a pipe would fill up
        try:
            program, *arguments = command_words(command)
            found = shutil.which(program) or shutil.which(program, path="/usr/games")  # Debian's
            self._process = piped_process([found or program, *arguments], stderr=self._errors)
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else "give it as gtp:COMMAND"
            raise ReversiError(f"cannot start the engine {quoted(command)}: {cause}") from None

    def failure(self, problem: str) -> RunError:
        return RunError(f"the engine '{self.command}' {problem}")

    def ask(self, command: str) -> str:
        """The first line of the reply. Whatever else the engine prints is skipped."""
        answer, deadline = Background(self._reply_to, command), time.monotonic() + self.timeout
        while concurrent.futures.wait([answer], 0.1).not_done:  # naps, in which Ctrl-C is heard
            if time.monotonic() > deadline:
                end_process(self._process)
                late = f"did not answer '{command}' in {self.timeout:g} s (--gtp-timeout)"
                raise self.failure(late)

        if not (reply := answer.result()):
            self._errors.seek(max(0, self._errors.seek(0, os.SEEK_END) - 200))
            said = printable(self._errors.read().decode(errors="replace").strip())
            raise self.failure(f"quit at '{command}'" + (f", saying: {said}" if said else ""))
        if reply[1] == "?":
            raise self.failure(f"refused '{command}': {printable(reply[2].strip(), 80)}")
        return str(reply[2].strip())

    def _reply_to(self, command: str) -> Found | None:
        with contextlib.suppress(OSError, ValueError):  # the engine is dead, or was ended
            self._process.stdin.write(f"{command}\n".encode())
            self._process.stdin.flush()
            lines = iter(lambda: self._process.stdout.readline(MAX_GTP_LINE), b"")
            texts = (line.decode(errors="replace").strip() for line in lines)
            return next(filter(None, map(GTP_REPLY.match, texts)), None)
        return None

    def close(self) -> None:
        if not self._errors.closed:
            with self._errors, contextlib.suppress(subprocess.TimeoutExpired):
                try:
                    Background(self._reply_to, "quit")
                    self._process.wait(1)
                finally:  # also if a further Ctrl-C cuts the wait short
                    end_process(self._process)


class GtpAgent(Agent):
    """An outside engine. It is never sent a pass, and every move that it makes is checked."""

    side_by_side = 1

    def __init__(self, command: str, size: int, timeout: float) -> None:
        self._engine, self.size = EngineProcess(command, timeout), size
        self.name = f"gtp:{self._engine.command}"
        self._known: list[tuple[str, int]] = []  # the moves on the engine's board
        try:
            self._engine.ask(f"boardsize {size}")
            self._engine.ask("clear_board")
        except BaseException:
            self.close()
            raise

    def consider(self, boards: Sequence[Board], limit: Limit) -> list[Opinion]:
        return [Opinion(self._generate(board)) for board in boards]

    def _generate(self, board: Board) -> int:
        if board.origin() != Board(board.size):
            raise ReversiError("a GTP engine needs a game's moves; it cannot start from a position")
        moves = board.colored_moves()
        if moves[: len(self._known)] != self._known:
            self._engine.ask("clear_board")
            self._known = []
        for color, square in moves[len(self._known) :]:
            self._engine.ask(f"play {color} {board.name_of(square)}")
        self._known = [("", PASS)]  # no game starts so: unless it moves, its board is cleared next

        reply = self._engine.ask(f"genmove {board.turn}")
        if reply.lower() == "resign":
            return RESIGN
        try:
            square = board.after(reply).plies[-1]
        except ReversiError as error:
            game = board.transcript() or "the start"
            raise self._engine.failure(f"moved illegally after {game}: {error}") from None
        self._known = [*moves, (board.turn, square)]
        return square

    def close(self) -> None:
        self._engine.close()


# ==================================================================================================
# Agent factory
# ==================================================================================================

EVALUATOR_WORDS = (*EVALUATORS, "network")
DEFAULT_EVALUATOR, DEFAULT_DEPTH, DEFAULT_GTP_TIMEOUT = "mobility", 3, 60

DEPTH = Option(None, 1, 256, "moves to look ahead (default: to the end)")
LEVEL = Option(None, 1, len(LEVELS), f"an opponent from 1 (easy) to {len(LEVELS)} (full strength)")
AGENT_SEED = SEED._replace(default=None, help="repeats the agent's chance moves")
AGENT_OPTIONS = {
    "mcts_sims": Option(
        None,
        1,
        MAX_SIMULATIONS,
        f"simulations for each move; for bestfirst, expansions (default: {DEFAULT_SIMULATIONS})",
    ),
    "move_time": Option(None, 1e-3, 3600, "seconds a move, in place of --mcts-sims"),
    "c_puct": Option(
        None,
        0.0,
        1000,
        f"how much it explores (default: {PlayingMcts.C_PUCT} for mcts, {Puct.C_PUCT} for puct)",
    ),
    "exact_empties": Option(None, 0, 20, "let the solver play from this many empty squares on"),
    "gtp_timeout": Option(
        None,
        0.1,
        86_400,
        f"seconds that an outside engine may think (default: {DEFAULT_GTP_TIMEOUT})",
    ),
}


@dataclass(frozen=True)
class AgentOptions:
    """What the flags say about agents. None stands for a flag that was not given."""

    networks: Networks
    role: Role = "player"
    mcts_sims: int | None = None
    move_time: float | None = None
    c_puct: float | None = None
    exact_empties: int | None = None
    gtp_timeout: float | None = None
    evaluator: str | Callable[[Board], float] | None = None
    seed: int | None = None
    threads: int = 1
    used_elsewhere: tuple[str, ...] = ()  # options that the command itself takes
    at_exit: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)  # of a command

    @property
    def size(self) -> int:
        return self.networks.size()

    def on_board(self, size: int) -> AgentOptions:
        """For a board size that a game has set."""
        return replace(self, networks=replace(self.networks, asked_size=size))

    def for_opponent(self) -> AgentOptions:
        """With another seed, or two agents of one kind would draw the same moves."""
        return replace(self, role="opponent", seed=None if self.seed is None else self.seed + 1)


class AgentKind(NamedTuple):
    detail: str  # what follows its word
    takes: tuple[str, ...]  # of the AgentOptions
    description: str


A_CLASSIC_SEARCH = "a classic search that looks a fixed number of moves ahead"
A_SEARCH_TAKES = "mcts_sims", "move_time", "exact_empties"

AGENTS = {
    "random": AgentKind("", ("seed",), "plays by chance"),
    "greedy": AgentKind("", ("seed",), "flips as many discs as it can"),
    "minimax": AgentKind("[:N]", ("evaluator",), A_CLASSIC_SEARCH),
    "alphabeta": AgentKind("[:N]", ("evaluator",), A_CLASSIC_SEARCH),
    "policy": AgentKind("", (), "the network alone, with no search"),
    "mcts": AgentKind("[:N]", (*A_SEARCH_TAKES, "c_puct"), "the network with a tree search"),
    "puct": AgentKind("[:N]", (*A_SEARCH_TAKES, "c_puct"), "the network with the textbook search"),
    "bestfirst": AgentKind("[:N]", A_SEARCH_TAKES, "the network with a best-first search"),
    "level": AgentKind(":N", ("seed",), f"a sparring partner, from 1 (easy) to {len(LEVELS)}"),
    "gtp": AgentKind(":COMMAND", ("gtp_timeout",), "an outside engine"),
}
DETAILS = {"": "", ":N": ":-?[0-9]{1,9}", "[:N]": "(:-?[0-9]{1,9})?", ":COMMAND": "(?s):.*"}
AGENT_WORDS = ", ".join(word + kind.detail for word, kind in AGENTS.items())


def agent_kind(spec: str) -> str:
    """The kind in a word such as mcts:200, or "" if this is no agent's word."""
    kind, colon, detail = spec.lower().strip().partition(":")
    is_word = kind in AGENTS and re.fullmatch(DETAILS[AGENTS[kind].detail], colon + detail)
    return kind if is_word else ""


def agent_word(spec: str) -> str:
    if not agent_kind(spec):
        raise ReversiError(f"{quoted(spec)} is not an agent; choose from {AGENT_WORDS}")
    return spec


def options_taken(spec: str, options: AgentOptions) -> set[str]:
    """A number in the agent's word outranks --move-time, and that outranks --mcts-sims."""
    outranked = (
        ["mcts_sims", "move_time"] if ":" in spec else ["mcts_sims"] if options.move_time else []
    )
    return set(AGENTS[agent_kind(spec)].takes).difference(outranked)


def note_unused(options: AgentOptions, *specs: str) -> None:
    """The one place that tells of a flag which none of these agents takes."""
    taken = set(options.used_elsewhere).union(*(options_taken(spec, options) for spec in specs))
    for name in (*AGENT_OPTIONS, "evaluator", "seed"):
        if getattr(options, name) is not None and name not in taken:
            notice(f"{flag_name(name)} does nothing here, since no player uses it.")


def build_agent(spec: str, options: AgentOptions) -> Agent:
    kind, detail = agent_kind(agent_word(spec)), spec.partition(":")[2]
    size = options.size  # which refuses a named network of another size, whoever plays
    network = functools.partial(options.networks.find, options.role)

    agent: Agent
    if kind in SEARCHES:
        count = int(detail or options.mcts_sims or DEFAULT_SIMULATIONS)
        checked_number(f"the simulations of {kind}", count, AGENT_OPTIONS["mcts_sims"])
        seconds = None if detail else options.move_time
        c_puct = options.c_puct if "c_puct" in AGENTS[kind].takes else None
        agent = SearchingAgent(kind, network(), count, seconds, options.exact_empties or 0, c_puct)
    elif kind == "policy":
        agent = PolicyAgent(network())
    elif kind == "level":
        level = checked_number("the level", int(detail), LEVEL)
        agent = LevelAgent(network(is_level=True), level, options.seed)
    elif kind in BEGINNERS:
        agent = BeginnerAgent(kind, options.seed)
    elif kind == "gtp":
        agent = GtpAgent(detail, size, options.gtp_timeout or DEFAULT_GTP_TIMEOUT)
        options.at_exit.callback(agent.close)
    else:
        agent = depth_agent(kind, int(detail or DEFAULT_DEPTH), options)
    agent.threads = options.threads
    return agent


def depth_agent(kind: str, depth: int, options: AgentOptions) -> Agent:
    checked_number(f"the depth of {kind}", depth, DEPTH)
    prune = kind == "alphabeta"
    require_feasible(Board(options.size), depth, prune, 10**7, "give a lower depth")
    agent = AlphaBetaAgent(depth, prune, build_evaluator(options))
    if options.evaluator == "network":
        agent.trained, agent.size = options.networks.find(options.role), options.size
    return agent


def options_for_levels(first: Agent, options: AgentOptions) -> AgentOptions:
    """For a level that is chosen during a game, in place of the `first` opponent.

    --checkpoint is for the levels only if it came with one, or if no network is shipped.
    """
    is_for_levels = isinstance(first, LevelAgent) or not shipped_checkpoint(options.size).exists()
    return options if is_for_levels else options.for_opponent()


def build_evaluator(options: AgentOptions) -> Evaluator:
    if callable(options.evaluator):
        return functools.partial(rated_by_user, options.evaluator)
    if options.evaluator == "network":
        return functools.partial(rated_by_network, options.networks.find(options.role).network)
    return EVALUATORS[options.evaluator or DEFAULT_EVALUATOR]


def rated_by_user(
    rate: Callable[[Board], float], rules: Rules, own: int, opp: int, black: bool
) -> float:
    value = rate(Board.at(rules, own, opp, black))
    if not isinstance(value, int | float | np.number) or math.isnan(value):
        raise ReversiError(f"an evaluator must return a number, not {quoted(repr(value))}")
    return float(value)


def rated_by_network(network: Network, rules: Rules, own: int, opp: int, black: bool) -> float:
    position = Positions(rules, rules.batch([own]), rules.batch([opp]))
    return float(value_in_discs(network.values(position), rules.squares)[0])


# ==================================================================================================
# Matches
# ==================================================================================================

MATCH_GAMES = Option(100, 1, 100_000, "games to play, two for each opening")
MATCH_SEED = SEED._replace(help="seed of the openings and of chance moves")


def wilson_interval(score: float, trials: float) -> tuple[float, float]:
    """A 95% interval that keeps its width at 0% and 100%, where the normal one has none."""
    pull = 1.96**2 / trials
    centre = score + pull / 2
    spread = math.sqrt(pull * (score * (1 - score) + pull / 4))
    return max(0.0, (centre - spread) / (1 + pull)), min(1.0, (centre + spread) / (1 + pull))


def half_width(values: Sequence[float]) -> float:
    """Of the 95% interval for the mean, by Student's t. Infinite for a single value."""
    freedom = len(values) - 1
    if not freedom:
        return math.inf
    t = np.polyval([3.0, 2.56, 2.82, 2.37, 1.96], 1 / freedom)  # within 2% of the tables
    return float(t * np.std(values, ddof=1) / math.sqrt(len(values)))


def elo_difference(score: float, games: int) -> float:
    """A clean sweep counts as a quarter point short of one, which keeps the figure finite."""
    score = min(max(score, 0.25 / games), 1 - 0.25 / games)
    return 400 * math.log10(score / (1 - score))


@dataclass(frozen=True)
class MatchResult:
    """How the first agent did. The fields are the keys of `eval --json`."""

    games: int
    wins: int
    draws: int
    losses: int
    score: float
    score_ci: tuple[float, float]
    elo: float
    mean_margin: float
    distinct_games: int
    seed: int
    elo_ci: tuple[float, float]
    margin_ci: tuple[float, float]

    @functools.cached_property
    def boards(self) -> list[Record]:
        """Each game at its end. It is no field, so that `asdict` still gives plain numbers."""
        return []

    @classmethod
    def of(cls, pairs: Sequence[Sequence[int]], distinct: int, seed: int, size: int) -> MatchResult:
        """`pairs` holds the margins of each opening. Its two games count as one trial."""
        margins = [margin for pair in pairs for margin in pair]
        games, wins, draws = len(margins), sum(margin > 0 for margin in margins), margins.count(0)
        score = (wins + draws / 2) / games
        low, high = wilson_interval(score, games / 2)
        mean = sum(margins) / games
        spread = half_width([sum(pair) / len(pair) for pair in pairs])
        return cls(
            games=games,
            wins=wins,
            draws=draws,
            losses=games - wins - draws,
            score=score,
            score_ci=(low, high),
            elo=elo_difference(score, games),
            mean_margin=mean,
            distinct_games=distinct,
            seed=seed,
            elo_ci=(elo_difference(low, games), elo_difference(high, games)),
            margin_ci=(max(mean - spread, -(size**2)), min(mean + spread, size**2)),
        )

    def __str__(self) -> str:
        elo = f"{self.elo:+.0f} ({span(self.elo_ci, '+.0f')})"
        if self.score in (0, 1):  # a clean sweep shows only one end of the interval
            low, high = self.elo_ci
            end = f"{low:+.0f} or more" if self.score else f"{high:+.0f} or less"
            elo = f"{end} (95% interval; a clean sweep gives only a bound)"
        return "\n".join(
            [
                f"Games        {self.games} ({self.distinct_games} distinct), seed {self.seed}",
                f"Results      {self.wins} won, {self.draws} drawn, {self.losses} lost",
                f"Score        {self.score:.1%} (95% interval {span(self.score_ci, '.1%')})",
                f"Elo          {elo}",
                f"Mean margin  {self.mean_margin:+.1f} discs ({span(self.margin_ci, '+.1f')})",
            ]
        )


def span(interval: Sequence[float], style: str) -> str:
    return f"{interval[0]:{style}} to {interval[1]:{style}}"


def note_repeats(games: int, distinct: int) -> bool:
    if is_mostly_repeats := 2 * distinct < games:
        notice(
            f"Most games repeat another ({distinct} of {games} differ), so the score says little."
        )
    return is_mostly_repeats


def opening_plies(size: int) -> int:
    return min(size - 2, (size * size - 4) // 8)


def random_openings(size: int, seed: int) -> Iterator[Board]:
    """Endless seeded openings, which repeat only when new ones are hard to find."""
    rng = np.random.default_rng(seed)
    seen = set()
    while True:
        for _ in range(8):
            board = Board(size)
            while len(board.plies) < opening_plies(size) and board.moves:
                squares = squares_of(board.moves)
                board.play(squares[rng.integers(len(squares))])
            if board.position not in seen:
                break
        seen.add(board.position)
        yield board


def openings_from(games: Sequence[Board], seed: int) -> Iterator[Board]:
    """Endless openings in a seeded order. An archive of whole games gives their first moves."""
    if any(game.has_ended() for game in games):
        plies = opening_plies(games[0].size)
        games = [list(itertools.islice(game.history(), plies + 1))[-1] for game in games]
    distinct = list({game.to_string(): game for game in games if not game.is_over()}.values())
    if not distinct:
        raise ReversiError("none of the openings has a move left to play")
    order = np.random.default_rng(seed).permutation(len(distinct))
    return itertools.cycle([distinct[index] for index in order])


class MatchGame(NamedTuple):
    board: Record
    opening: int  # its number
    color: str  # the first agent's


class Match:
    """Plays each opening from both colours. If it is cut short, the finished games remain."""

    def __init__(self, agent: Agent, opponent: Agent, openings: Iterator[Board], seed: int) -> None:
        self.agents = agent, opponent
        self.seed = seed
        self.games: list[MatchGame] = []
        names = {"black": (agent.name, opponent.name), "white": (opponent.name, agent.name)}
        self._starts = (
            MatchGame(Record.of(board, names[color], date=today()), number, color)
            for number, board in enumerate(openings)
            for color in COLORS
        )

    def moves(self, games: int) -> Generator[float, None, None]:
        """Play up to that many games. After each turn, yields how many games that amounted to."""
        shown = float(len(self.games))
        at_once = min(agent.side_by_side for agent in self.agents)
        while (left := games - len(self.games)) > 0:
            # Games go in whole waves, so that a short match is not biased towards short games.
            wave = list(itertools.islice(self._starts, min(left, at_once)))
            try:
                while running := [game for game in wave if not game.board.has_ended()]:
                    self._take_turns(running)
                    filled = (1 - game.board.empties() / game.board.rules.squares for game in wave)
                    earlier, shown = shown, len(self.games) + sum(filled)
                    yield shown - earlier
            finally:
                self.games += [game for game in wave if game.board.has_ended()]

    def _take_turns(self, running: Sequence[MatchGame]) -> None:
        for agent, is_first in zip(self.agents, (True, False), strict=True):
            waiting = [
                board
                for board, _, color in running
                if board.moves and not board.outcome and (board.turn == color) == is_first
            ]
            opinions = agent.opinions(waiting, Limit(only_moves=True))
            for board, opinion in zip(waiting, opinions, strict=True):
                board.play(opinion.square)

        for game in running:
            game.board.pass_if_forced()
            game.board.compact()

    def pairs(self) -> list[list[int]]:
        """The first agent's margins on each opening."""
        by_opening = itertools.groupby(self.games, lambda game: game.opening)
        return [[game.board.margin_for(game.color) for game in games] for _, games in by_opening]

    def result(self) -> MatchResult:
        distinct = {(game.board.start, *game.board.plies) for game in self.games}
        result = MatchResult.of(self.pairs(), len(distinct), self.seed, self.games[0].board.size)
        result.boards.extend(game.board for game in self.games)
        return result


class Ladder:
    """Finds the level against which an agent's mean margin would be zero, by playing the levels."""

    STEP = 15  # discs between two levels, roughly. It serves only beyond those that were played
    SHARES: ClassVar = {8: 0.3, 9: 0.1, 10: 0.06}  # of --games: these are slow. Others get 0.4

    def __init__(self, lead: float) -> None:
        """`lead` is the agent's margin against alphabeta:3, which hints at where to begin."""
        self._first = round(np.clip(4 + lead / 12, 1, 8))
        self.results: dict[int, MatchResult] = {}

    def games_at(self, level: int, games: int) -> int:
        return 2 * max(3, round(self.SHARES.get(level, 0.4) * games / 2))

    def levels(self) -> Iterator[int]:
        """Up while the agent leads, or down while it trails. Note each result before the next."""
        yield (level := self._first)
        leads = self.results[level].mean_margin > 0
        while (level := level + (1 if leads else -1)) in LEVELS:
            yield level
            if leads != (self.results[level].mean_margin > 0):
                return

    def estimate(self) -> tuple[float, ...]:
        """The level and its interval: where the margin and the ends of its interval cross zero."""
        levels, results = zip(*sorted(self.results.items()), strict=True)
        margins = np.array([(result.mean_margin, *result.margin_ci) for result in results])
        beyond = self.STEP * len(LEVELS)
        margins = np.minimum.accumulate([margins[0] + beyond, *margins, margins[-1] - beyond])
        levels = levels[0] - len(LEVELS), *levels, levels[-1] + len(LEVELS)
        crossings = (np.interp(0, -column, levels) for column in margins.T)
        return tuple(round(float(np.clip(level, 0, len(LEVELS) + 1)), 1) for level in crossings)


class SolvedPosition(NamedTuple):
    board: Board
    score: int  # with best play, for the side to move
    scores: dict[int, int]  # after each square that is known


def disc_losses(agent: Agent, solved: Sequence[SolvedPosition]) -> Iterator[float]:
    """What the agent's move gives away in each solved position."""
    for first in range(0, len(solved), agent.side_by_side):
        wave = solved[first : first + agent.side_by_side]
        opinions = agent.opinions([position.board for position in wave])
        for (board, best, scores), opinion in zip(wave, opinions, strict=True):
            score: float | None = scores.get(opinion.square)
            if score is None:
                child = board.after(board.name_of(opinion.square))  # which refuses a resignation
                advice = f"list the score of every move in {board.to_string()}"
                require_feasible(child, None, True, MAX_SEARCH_NODES, advice)
                score = -Search(child).run().score
            yield max(0, best - score)


# ==================================================================================================
# Ratings
# ==================================================================================================

ELO_PER_LOGIT = 400 / math.log(10)

# For two players by their numbers: the first one's margins on each opening.
Results: TypeAlias = Mapping[tuple[int, int], Sequence[Sequence[int]]]


class BradleyTerry:
    """Ratings r such that i scores 1 / (1 + exp(r[j] - r[i])) against j, by maximum likelihood."""

    PRIOR_SPREAD = 1500 / ELO_PER_LOGIT  # too wide to matter, but it keeps a clean sweep finite

    def __init__(self, players: int, results: Results) -> None:
        self.points = np.zeros((players, players))  # that i took from j, a draw being a half
        for (i, j), pairs in results.items():
            signs = np.sign([margin for pair in pairs for margin in pair])
            self.points[i, j] += (1 + signs).sum() / 2
            self.points[j, i] += (1 - signs).sum() / 2
        self.games = self.points + self.points.T
        self._prior = (np.eye(players) - 1 / players) / self.PRIOR_SPREAD**2  # around their mean
        self.ratings = self._fitted(np.zeros(players), fixed=[0])

        # The two games on an opening may go alike, and then tell less than two others would.
        chances, surprise, variance = self._chances(self.ratings), 0.0, 1e-9
        for (i, j), pairs in results.items():
            for pair in pairs:
                surprise += ((1 + np.sign(pair)) / 2 - chances[i, j]).sum() ** 2
                variance += len(pair) * chances[i, j] * chances[j, i]
        self._dispersion = max(1.0, surprise / variance)

    def interval(self, player: int) -> tuple[float, float]:
        """The 95% profile-likelihood interval for the lead over player 0."""
        floor = self._log_likelihood(self.ratings) - self._dispersion * 1.96**2 / 2
        ends = []
        for reach in (-4 * self.PRIOR_SPREAD, 4 * self.PRIOR_SPREAD) if player else (0, 0):
            inside = self.ratings
            for halvings in range(1, 16):
                trial = inside.copy()
                trial[player] += reach / 2**halvings
                trial = self._fitted(trial, fixed=[0, player])
                if self._log_likelihood(trial) > floor:
                    inside = trial
            ends.append(float(inside[player]))
        return ends[0], ends[1]

    def _chances(self, ratings: Array) -> Array:
        return np.asarray(1 / (1 + np.exp(ratings[None, :] - ratings[:, None])))

    def _log_likelihood(self, ratings: Array) -> float:
        of_results = (self.points * np.log(self._chances(ratings))).sum()
        return float(of_results - ratings @ self._prior @ ratings / 2)

    def _fitted(self, ratings: Array, fixed: Sequence[int]) -> Array:
        """Newton's method on all ratings but the `fixed`, halving any step that overshoots."""
        free = np.setdiff1d(np.arange(len(ratings)), fixed)
        for _ in range(100):
            chances = self._chances(ratings)
            gradient = (self.points - self.games * chances).sum(1) - self._prior @ ratings
            weights = self.games * chances * chances.T
            curvature = np.diag(weights.sum(1)) - weights + self._prior

            step = np.zeros(len(ratings))
            step[free] = np.linalg.solve(curvature[np.ix_(free, free)], gradient[free]).clip(-3, 3)
            while self._log_likelihood(ratings + step) < self._log_likelihood(ratings):
                step /= 2
            ratings = ratings + step
            if abs(step).max() < 1e-5:
                break
        return ratings


class Rating(NamedTuple):
    """The fields are the keys of a player in `rate --json`."""

    name: str
    elo: float
    elo_ci: tuple[float, float]
    score: float | None  # None before its first game
    games: int


def ratings_from(names: Sequence[str], results: Results) -> list[Rating]:
    model = BradleyTerry(len(names), results)
    ratings = []
    for player, name in enumerate(names):
        logits = model.ratings[player], *model.interval(player)
        elo, low, high = (round(float(logit) * ELO_PER_LOGIT, 1) for logit in logits)
        games = round(model.games[player].sum())
        score = float(model.points[player].sum() / games) if games else None
        ratings.append(Rating(name, elo, (low, high), score, games))
    return ratings


# ==================================================================================================
# Review
# ==================================================================================================

# What multiplies the agent's effort at a first and a second look: early in a game, and late.
# Just before the solver takes over, games are decided and a search sees far.
TUNED_EFFORTS = (1, 15), (8, 150)
PLAIN_EFFORTS = (1, 3), (1, 3)  # for an agent or an effort that the user chose
LATE_EMPTIES = 22
REVIEW_EMPTIES = 12  # from here on, the solver judges


class RatedMove(NamedTuple):
    move: str
    score: int  # the final margin in discs, for the side that plays the move
    exact: bool
    line: list[str]  # best play from here, this move first


class ReviewedMove(NamedTuple):
    """The fields are the keys of a move in `analyze --json`."""

    number: int
    color: str
    move: str
    best: str
    loss: int  # in discs
    exact: bool
    black_lead: int  # the final margin to expect after the move
    line: list[str]  # best play instead


class Reviewer(NamedTuple):
    agent: Agent
    exact_empties: int = REVIEW_EMPTIES
    efforts: tuple[tuple[int, int], ...] = TUNED_EFFORTS

    def rated(self, board: Board, moves: Sequence[str], second: bool = False) -> list[RatedMove]:
        """The moves, best first, each by the position that it leads to."""
        children = [board.after(move) for move in moves]
        effort = self.efforts[board.empties() <= LATE_EMPTIES][second]
        is_solvable = board.empties() <= self.exact_empties
        solved = filter(None, map(solved_opinion, children))
        opinions = solved if is_solvable else self.agent.opinions(children, Limit(effort))

        limit, ratings = board.rules.squares, []
        for move, child, opinion in zip(moves, children, opinions, strict=True):
            if opinion.discs is None:
                raise ReversiError(
                    f"{self.agent.name} rates no positions; use bestfirst or alphabeta"
                )
            score = round(min(limit, max(-limit, -opinion.discs)))
            line = [move, *expected_line(child, opinion)]
            ratings.append(RatedMove(move, score, opinion.exact, line))
        return sorted(ratings, key=lambda entry: -entry.score)

    def scores(self, board: Board) -> list[RatedMove]:
        """For someone who waits: all moves, by the deepest look that takes a second or two."""
        return self.rated(board, board.legal_moves(), second=board.empties() > LATE_EMPTIES)


def default_reviewer(networks: Networks) -> Reviewer:
    """For hints and the window, whoever the opponent is: the best search there is for the size."""
    if not networks.has_any():
        return Reviewer(AlphaBetaAgent(DEFAULT_DEPTH), efforts=PLAIN_EFFORTS)
    return Reviewer(SearchingAgent("bestfirst", networks.find("judge"), DEFAULT_SIMULATIONS))


class Review:
    """What each move of a game lost. It fills in from the end of the game backwards."""

    WORST = 3  # moves named for each side
    LEAST_LOSS = 2  # a smaller estimate is within the error
    MOST_SECOND_LOOKS = 8
    RIVALS_WITHIN = 8  # discs of the best move: only those moves get the second look

    def __init__(self, game: Record, reviewer: Reviewer) -> None:
        self.game = game
        self.reviewer = reviewer
        self.played = list(map(game.name_of, game.played()))
        self.boards = [*game.turns(), game.copy()]
        self._ratings: dict[int, list[RatedMove]] = {}  # by position: its moves, the best first
        self._second_looks: set[int] = set()

    def next_position(self, wanted: int | None = None) -> int | None:
        """Each gets a look, the `wanted` one first. Then the likeliest mistakes get a second."""
        if unrated := [at for at in range(len(self.boards)) if at not in self._ratings]:
            return wanted if wanted in unrated else unrated[-1]
        if self.reviewer.efforts == TUNED_EFFORTS and not self._is_sure(len(self.played)):
            return len(self.played)  # all else is measured from there
        if len(self._second_looks - {len(self.played)}) >= self.MOST_SECOND_LOOKS:
            return None
        moves = self.moves()
        suspects = [at for at in self._largest_losses(moves) if not self._is_sure(at)]
        return max(suspects, key=lambda at: (moves[at].loss, at), default=None)

    def look_at(self, at: int) -> None:
        board = self.boards[at]
        if not (first := self._ratings.get(at)):
            self._ratings[at] = self.reviewer.rated(board, board.legal_moves())
            return
        rivals = [one.move for one in first if one.score >= first[0].score - self.RIVALS_WITHIN]
        rivals = list(dict.fromkeys(rivals + self.played[at : at + 1]))
        others = [one for one in first if one.move not in rivals]
        self._ratings[at] = self.reviewer.rated(board, rivals, second=True) + others
        self._second_looks.add(at)

    def moves(self) -> dict[int, ReviewedMove]:
        """By position, as far back as they are rated.

        Two searches judge a move: that of its own position, and all those further down the game,
        which know more. It is charged only what both show. The lead before a move is then the lead
        after it plus that loss, so the losses add up to the swing.
        """
        moves: dict[int, ReviewedMove] = {}
        end, last = self.boards[-1], self._ratings.get(len(self.played))
        lead = (1 if end.black_to_move else -1) * last[0].score if last else end.margin()
        for at, move in reversed(list(enumerate(self.played))):
            if last is None or at not in self._ratings:
                break
            board, ranking = self.boards[at], self._ratings[at]
            side = 1 if board.black_to_move else -1
            played = next(entry for entry in ranking if entry.move == move)
            loss = max(0, ranking[0].score - max(played.score, side * lead)) * (
                at >= self.game.imposed
            )

            best = ranking[0] if loss else played
            moves[at] = ReviewedMove(
                number=at + 1,
                color=board.turn,
                move=move,
                best=best.move,
                loss=loss,
                exact=all(entry.exact for entry in ranking),
                black_lead=lead,
                line=best.line,
            )
            lead += side * loss
        return dict(reversed(moves.items()))

    def ranking(self, at: int) -> list[RatedMove]:
        """A position's moves, best first. This is the one place where scores are adjusted: all
        shift so that the played move agrees with `moves`, and none stands above the best."""
        if not (ratings := self._ratings.get(at)):
            return []
        best, highest, shift = ratings[0].move, ratings[0].score, 0
        if reviewed := self.moves().get(at):
            played = reviewed.black_lead if reviewed.color == "black" else -reviewed.black_lead
            shift = played - next(one.score for one in ratings if one.move == reviewed.move)
            best, highest = reviewed.best, played + reviewed.loss

        lowest = -self.boards[at].rules.squares
        shifted = [
            one._replace(score=max(lowest, min(one.score + shift, highest))) for one in ratings
        ]
        return sorted(shifted, key=lambda one: (-one.score, one.move != best))

    def worst(self) -> list[int]:
        """The positions of each side's worst moves, of those that are sure."""
        sure = {at: move for at, move in self.moves().items() if self._is_sure(at)}
        return self._largest_losses(sure)

    def total_losses(self) -> dict[str, int]:
        moves = self.moves().values()
        return {color: sum(move.loss for move in moves if move.color == color) for color in COLORS}

    def _is_sure(self, at: int) -> bool:
        return at in self._second_looks or all(one.exact for one in self._ratings[at])

    def _largest_losses(self, moves: Mapping[int, ReviewedMove]) -> list[int]:
        largest = []
        for color in COLORS:
            losses = {
                at: move.loss
                for at, move in moves.items()
                if move.color == color and move.loss >= (1 if move.exact else self.LEAST_LOSS)
            }
            largest += sorted(losses, key=lambda at: -losses[at])[: self.WORST]
        return largest


def discs_text(discs: int, exact: bool, sign: str = "") -> str:
    return f"{'' if exact else '~'}{discs:{sign}}"


# ==================================================================================================
# Supervision
# ==================================================================================================

Metrics: TypeAlias = dict[str, Any]


class Examiner:
    """Plays the network alone against a fixed opponent. No timing decides when, or how long."""

    MOST_MATCHES = 8  # in a budget, after the untrained network's
    LAST_MATCH = 4  # times as many games, since that figure is the run's result

    def __init__(self, run: Run, every: int | None = None, games: int | None = None) -> None:
        self._run = run
        self._every = every
        self._asked_games = games
        self._latest = copy.copy(run.progress)  # at the latest match
        self._has_noted_repeats = self._has_noted_rounds = False

        # A larger board has more moves in each position, so the opponent looks less far.
        size = run.settings.board_size
        self.depth = DEFAULT_DEPTH if size <= 8 else 2 if size <= 12 else 1
        self.opponent = AlphaBetaAgent(self.depth, prune=False)

    def games(self, is_last: bool = False) -> int:
        if self._asked_games is not None:
            return self._asked_games
        size, is_fast = self._run.settings.board_size, self._run.settings.trunk == DEFAULT_TRUNK
        games = MATCH_GAMES.default if is_fast and size <= 8 else 60 if size <= 10 else 40
        return self.LAST_MATCH * games if is_last else games

    def matches_due(self, progress: Progress) -> int:
        """A short budget gets fewer: eight to a minute, or one to a thousand games."""
        if self._every:
            return progress.episodes // self._every
        by_time = self.MOST_MATCHES * (progress.budget_minutes or math.inf)
        by_games = (progress.budget_episodes or math.inf) / 1000
        return int(int(min(by_time, by_games, self.MOST_MATCHES)) * progress.fraction())

    def due(self) -> bool:
        progress = self._run.progress
        passed = self.matches_due(progress) - self.matches_due(self._latest)
        if self._every and passed > 1 and not self._has_noted_rounds:
            played = counted(progress.episodes - self._latest.episodes, "game")
            notice(f"A round is longer than --eval-every, so this evaluation comes after {played}.")
            self._has_noted_rounds = True
        return passed > 0

    def play(self, games: int, ranks: Ranks, goes_on: Callable[[], bool]) -> MatchResult | None:
        """Each rank plays its share of the openings. None if any gives the match up."""
        size = self._run.settings.board_size
        openings = itertools.islice(random_openings(size, 0), ranks.rank, None, ranks.count)
        ours = [game for game in range(games) if game // 2 % ranks.count == ranks.rank]
        match = Match(PolicyAgent(network_of(self._run)), self.opponent, openings, 0)

        sheet = np.zeros((games, 3), np.int64)
        if all(goes_on() for _ in match.moves(len(ours))):
            for row, (board, _, color) in zip(ours, match.games, strict=True):
                sheet[row] = True, board.margin_for(color), hash((board.start, *board.plies))
        played, margins, hashes = ranks.summed(torch.from_numpy(sheet)).T.tolist()
        pairs = [margins[first : first + 2] for first in range(0, games, 2)]
        return MatchResult.of(pairs, len(set(hashes)), 0, size) if all(played) else None

    def examine(self, games: int, ranks: Ranks, goes_on: Callable[[], bool]) -> Metrics:
        """Nothing, if the match is given up. It is then played when the run goes on."""
        run, began = self._run, time.monotonic()
        if not (result := self.play(games, ranks, goes_on)) or ranks.rank:
            return {}
        logits, _ = run.network.predict(run.games[:64])
        entropy = torch.special.entr(torch.from_numpy(softmax(logits))).sum(1).mean()

        self._latest = copy.copy(run.progress)
        self._has_noted_repeats = self._has_noted_repeats or note_repeats(
            result.games, result.distinct_games
        )
        return {
            "score": result.score,
            "score_ci": list(result.score_ci),
            "games": result.games,
            "mean_margin": result.mean_margin,
            "margin_ci": list(result.margin_ci),
            "opponent": self.opponent.name,
            "eval_seconds": round(time.monotonic() - began, 2),
            "entropy": round(entropy.item(), 5),
        }


class Trainer:
    """The training loop's `Supervisor`. Of several ranks, only rank 0 reports and saves."""

    BAR = "{percentage:3.0f}%|{bar}| {remaining} left, {desc}"
    LONGEST_ROLLOUT = 1.0  # seconds, where the budget is time
    FEWEST_ROUNDS = 8  # in a budget of games

    def __init__(
        self,
        run: Run,
        ranks: Ranks,
        saver: Saver | None,
        examiner: Examiner,
        on_metrics: Callable[[Metrics], object] | None = None,
    ) -> None:
        self.run = run
        self.stop = ranks.stop
        self._ranks = ranks

        self._saver = saver
        self._examiner = examiner
        self._on_metrics = on_metrics
        self._began = copy.copy(run.progress)
        self._episodes = run.progress.episodes  # as all ranks last agreed
        self._agreed = copy.deepcopy(run.network) if ranks.count > 1 else None
        self._paces = np.ones(ranks.count)  # each rank's speed, over their mean
        self._stopwatch = Stopwatch(run.progress.seconds)
        self._deadline = run.progress.first_second + 60 * (run.progress.budget_minutes or math.inf)

    def train(self) -> None:
        """Raises KeyboardInterrupt, after saving, if asked to stop before the budget is spent."""
        progress = self.run.progress
        shape = {
            "bar_format": self.BAR,
            "initial": progress.fraction(),
            "disable": self._ranks.rank,
        }
        with stop_requests(self.stop), progress_bar(1, "", **shape) as self._bar:
            with self._saving_if_cut_off():
                self._begin()
            self._stopwatch = Stopwatch(progress.seconds)
            training_loop(self.run, self)
            self._ranks.close()
            with self._saving_if_cut_off():
                self._finish()

    def begin_round(self) -> int:
        self._round_began = self._stopwatch.seconds()
        share = float(self._paces[self._ranks.rank] / self._paces.max())
        return math.ceil(share * self.run.batch_size(self._ranks.count))

    def check_in(self) -> bool:
        """All that must happen now and then during a long job happens here."""
        self._ranks.check()
        try:
            self._bar.set_description_str(self._status(), refresh=False)
            self._bar.update(self.run.progress.fraction() - self._bar.n)
        except OSError:  # a closed terminal counts as Ctrl-C
            self.stop.set()
        return self._stopwatch.seconds() <= self._deadline and not self.stop.is_set()

    def is_enough(self, games_ended: int) -> bool:
        """A round must not run past the budget. Evaluations and snapshots have no say in it."""
        progress = self.run.progress
        budget = progress.budget_episodes or math.inf
        left = progress.first_episode + budget - progress.episodes
        wanted = min(left, budget / self.FEWEST_ROUNDS) / self._ranks.count
        is_long = self._stopwatch.seconds() - self._round_began > self.LONGEST_ROLLOUT
        is_late = is_long and progress.budget_minutes is not None
        return not self.check_in() or games_ended >= wanted or is_late

    def end_round(self) -> None:
        with self._saving_if_cut_off():
            self._meet_the_other_ranks()
            if self.stop.is_set():
                raise KeyboardInterrupt
            if self.run.progress.fraction() < 1:
                self._do_what_is_due()

    def _meet_the_other_ranks(self) -> None:
        """All go by rank 0's clock, and stop if any of them is asked to."""
        ranks, progress, seconds = self._ranks, self.run.progress, self._stopwatch.seconds()
        if self._agreed:
            ranks.average(self.run.network, self._agreed, self._paces[ranks.rank])

        news = np.zeros((ranks.count, 4))
        played, worked = progress.episodes - self._episodes, seconds - self._round_began + 1e-6
        news[ranks.rank] = played, worked, seconds, self.stop.is_set()
        games, durations, clocks, stops = ranks.summed(torch.from_numpy(news)).numpy().T  # [ranks]
        progress.episodes = self._episodes = self._episodes + int(games.sum())
        progress.seconds = float(clocks[0])
        if stops.any():
            self.stop.set()

        if progress.budget_minutes:  # a slow rank plays fewer games, so that none waits for it
            self._paces = np.maximum(self._paces * (durations.mean() / durations) ** 0.3, 0.1)
            self._paces /= self._paces.mean()

    @contextlib.contextmanager
    def _saving_if_cut_off(self) -> Iterator[None]:
        """Except while it learns the run is whole, so whatever stops it, it can be saved."""
        try:
            yield
        except RunError:  # saving is what failed, or a rank is lost
            raise
        except BaseException:
            if self._saver:
                self._saver.save()
                way_on = "To finish the run, repeat the command (without any --overwrite)."
                with contextlib.suppress(OSError):  # a closed terminal may be the cause
                    notice(f"Saved {self._saver.files.checkpoint}. {way_on}")
            raise

    def _begin(self) -> None:
        progress = self.run.progress
        if self._saver and progress.snapshots and progress.episodes == progress.first_episode:
            self._saver.files.save_snapshot(self.run)
        if progress.evaluated_at < 0 and progress.episodes == progress.first_episode:
            self._examine(self._examiner.games(), Ranks())

    def _do_what_is_due(self) -> None:
        progress, saver = self.run.progress, self._saver
        if saver and progress.snapshots_kept < int(progress.snapshots * progress.fraction()):
            saver.files.save_snapshot(self.run)
            progress.snapshots_kept = int(progress.snapshots * progress.fraction())
        games = self._examiner.games()  # a helper has none of its own, and goes by rank 0
        is_due = games and self._examiner.due() and progress.evaluated_at != progress.episodes
        self._examine(int(self._ranks.summed(torch.tensor([games * is_due]))), self._ranks)
        if saver:
            saver.save_if_due()

    def _finish(self) -> None:
        if self._saver:
            self._saver.try_to_save()  # the last match may be a long one
            if self.run.progress.snapshots:
                self._saver.files.save_snapshot(self.run)
        if self.run.progress.evaluated_at != self.run.progress.episodes:
            self._examine(self._examiner.games(is_last=True), Ranks())
        if self.stop.is_set():
            raise KeyboardInterrupt
        self.run.progress.finished = True
        if self._saver:
            self._saver.save()

    def _examine(self, games: int, ranks: Ranks) -> None:
        run, progress = self.run, self.run.progress
        if not games or not (result := self._examiner.examine(games, ranks, self._goes_on)):
            return

        budget = [progress.budget_minutes, progress.budget_episodes]
        line = {
            "episodes": progress.episodes,
            "run": run.identity,
            "seconds": round(progress.seconds, 2),
            **result,
            **dict.fromkeys(run.learner.LOSSES),
            **{name: round(loss, 5) for name, loss in run.losses.items()},
            "learning_rate": run.learning_rate(),
            "ranks": self._ranks.count,
            "settings": {**settings_by_name(run.settings), "budget": budget},
        }
        if self._saver:
            self._saver.record(line)
        progress.evaluated_at = progress.episodes
        if self._on_metrics:
            self._on_metrics(line)
        age = f"{progress.fraction():4.0%} done, {progress.episodes:7,} games"
        score = f"score {result['score']:4.0%} vs {result['opponent']}"
        notice(f"{age}: {score}, margin {result['mean_margin']:+5.1f} discs")

    def _goes_on(self) -> bool:
        """A match is played out even when the time is up."""
        return self.check_in() or not self.stop.is_set()

    def _status(self) -> str:
        """The bar has no score, which would soon be out of date. Each gets a line above it."""
        now, began = self.run.progress, self._began
        seconds = now.seconds - began.seconds
        speed = (now.episodes - began.episodes) / seconds if seconds else 0
        losses = [f"{name.replace('_', ' ')} {loss:.3f}" for name, loss in self.run.losses.items()]
        return ", ".join([f"{speed:.0f} games/s", *losses[:2]])


class GameLearner(Agent):
    """Learns from games played elsewhere, one at a time. As an agent it explores as in training."""

    name = "the learner"

    def __init__(self, run: Run, saver: Saver, color: str) -> None:
        self.trained = network_of(run)
        self.is_whole = True  # false during an update, and after one that failed
        self._run = run
        self._saver = saver
        self._color = color
        self._score = functools.partial(run.learner.score, run.network, rng=run.learner.rng)

    def consider(self, boards: Sequence[Board], limit: Limit) -> list[Opinion]:
        games = positions_of(boards)
        squares = self._run.learner.pick(games, self._score(games), self._run.learner.rng)
        return list(map(Opinion, squares.tolist()))

    def learn(self, game: Board) -> None:
        run, learner = self._run, self._run.learner
        stopwatch = Stopwatch(run.progress.seconds)  # waiting for the opponent is not training
        samples = learner.samples(run.network, rollout_of(game, self._score))
        samples.pop("game", None)  # no move of a whole game waits for its outcome
        if learner.ON_POLICY:
            movers = np.array([color for color, _ in game.colored_moves()])
            samples = rows_of(samples, movers == self._color)

        # One game is a small, noisy batch, and must weigh less the more the network has seen.
        learner.games_seen = run.games_seen()
        rate_factor = 0.3 / (1 + learner.games_seen / 1000)
        self.is_whole = False
        learner.update(samples, rate_factor * run.settings.learning_rate)
        self.is_whole = True

        run.progress.episodes += 1
        run.progress.rounds += 1
        run.progress.is_bots = True
        run.progress.seconds = stopwatch.seconds()
        self._saver.save_if_due()


def rollout_of(game: Board, score: Callable[[Positions], Array]) -> Rollout:
    """A finished game as if it had been rolled out."""
    squares = game.played()
    moves = iter(np.array(squares)[:, None])
    start = game.origin()
    start.pass_if_forced()
    return roll_out(positions_of([start]), len(squares), score, lambda games, scores: next(moves))


# ==================================================================================================
# Python interface
# ==================================================================================================

RUN_OPTIONS = {
    "minutes": Option(
        None,
        1e-3,
        10**6,
        f"stop after this long (default: {DEFAULT_MINUTES:g}, without --episodes)",
    ),
    "episodes": Option(None, 1, 10**12, "stop after this many games"),
    "eval_every": Option(None, 1, 10**12, "games between evaluations (default: up to 8 in all)"),
    "eval_games": Option(
        None, 0, 100_000, "games in each evaluation; 0 turns them off (default: 100; the last: 400)"
    ),
    "snapshots": Option(None, 0, 1000, "keep the first network and this many more along the way"),
    "threads": THREADS,
    "ranks": Option(
        None, 1, 256, f"processes that train together (default: one a core, up to {MOST_RANKS})"
    ),
}


def train(
    *,
    checkpoint: Source | None = None,
    init_checkpoint: Source | None = None,
    overwrite: bool = False,
    device: str = "auto",
    on_metrics: Callable[[Metrics], object] | None = None,
    **flags: Any,
) -> TrainedNetwork:
    """Learn by self-play, and return the network. The keywords are the flags of `train`.

    `network` may be a torch module, which is then trained in place.
    Without `checkpoint`, no file is written. `on_metrics` gets each line of metrics as a dict.
    An interrupt saves the run, and raises a KeyboardInterrupt whose `network` is the one so far.
    """
    require_type("overwrite", overwrite, bool, "True or False")
    require_type("on_metrics", on_metrics, (Callable, type(None)), "a function")
    flags["ranks"] = 1 if flags.get("ranks") is None else flags["ranks"]  # unlike the command
    request = checked_request(flags, device, init_checkpoint, overwrite)
    return train_run(request, checkpoint, on_metrics)


def checked_request(
    flags: Mapping[str, Any], device: str, init_checkpoint: Source | None, overwrite: bool
) -> Request:
    """`flags` hold the run's settings, and the limits of this budget. None is "not given"."""
    given = {name: value for name, value in flags.items() if value is not None}
    for name, value in flags.items():
        if name not in (*RUN_OPTIONS, *setting_names()):
            raise ReversiError(f"train has no keyword {quoted(name)}; it takes the command's flags")
        if isinstance(value, bool):
            raise ReversiError(f"{flag_name(name)} cannot be {value}")
    require_device(device)

    build = BUILT_IN
    if isinstance(module := given.get("network"), nn.Module):
        require_trainable(module, given)
        build, given["network"] = Builder(module), OUTSIDE
    limits = {
        name: checked_number(flag_name(name), given.pop(name), option)
        for name, option in RUN_OPTIONS.items()
        if name in given
    }
    return Request(given, limits, device, build, init_checkpoint, overwrite)


def train_run(
    request: Request, checkpoint: Source | None, on_metrics: Callable[[Metrics], object] | None
) -> TrainedNetwork:
    """`begin_run` opens the run. Its ranks then start, and `Trainer` runs the training loop."""
    if HELPER in os.environ:
        way_out = 'put the call to train under `if __name__ == "__main__":`'
        raise ReversiError(f"importing the module's file starts a run; {way_out}")

    with training_conditions(), contextlib.ExitStack() as stack:
        ranks = TorchRanks() if TorchRanks.are_there() else Ranks()
        stack.callback(ranks.close)
        if ranks.rank:
            return follow(ranks, request.device, request.build)

        with request.build.undone_on_failure(), ranks.told_of_failure():
            run, saver = begin_run(request, checkpoint, stack)
        stack.enter_context(handed_over_on_interrupt(run, is_saved=bool(saver)))

        cores = allowed_cores(request.run_options.get("threads"))
        if ranks.count > 1:
            ranks.share(run, request.device)
        elif (count := rank_count(run, request.run_options.get("ranks"), cores)) > 1:
            stack.enter_context(held_to_cores(cores if count > cores else None))
            ranks = with_helpers(run, count, request, stack)
        examiner = Examiner(run, *map(request.run_options.get, ("eval_every", "eval_games")))
        announce_run(run, ranks.count, examiner)

        # Threads change the last bits of a sum, and a budget of games must give the same weights.
        spare = cores // ranks.count // 2 if run.progress.budget_minutes else 1
        with torch_threads(min(max(spare, 1), 4)):
            Trainer(run, ranks, saver, examiner, on_metrics).train()
    return network_of(run)


@contextlib.contextmanager
def handed_over_on_interrupt(run: Run, is_saved: bool) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interruption:
        cast(Any, interruption).network = network_of(run)
        if not is_saved:
            notice(f"Stopped after {counted(run.progress.episodes, 'game')}. To keep the network:")
            notice("  import sys; network = sys.last_value.network")
        raise


def follow(ranks: Ranks, device: str, build: Builder) -> TrainedNetwork:
    """The part of every rank but the first."""
    run = ranks.share(None, device, build)
    Trainer(run, ranks, None, Examiner(run, games=0)).train()
    return network_of(run)


def help_to_train() -> NoReturn:
    """The life of a helper. It tells rank 0 of a failure, and ends when rank 0 does."""
    pipe = Pipe(open(os.dup(0), "rb"), open(os.dup(1), "wb"))  # noqa: SIM115 - for all its life
    for stream in 0, 1:  # what the user's module prints must not get into the pipe
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    try:
        count, device, sys.path[:], pickled_module, code = pipe.take()
        module = pickle.loads(pickled_module)
        if code_of(module) != marshal.loads(code):
            raise ReversiError("the code on disk has changed since it was imported; import it anew")
        ranks = PipeRanks(int(os.environ[HELPER]), count, [pipe])
        ranks.PATIENCE = math.inf  # it is for rank 0 to give up
        with training_conditions():
            follow(ranks, device, Builder(module))
    except Exception as error:
        pipe.send(str(error) or repr(error))
    finally:
        os._exit(0)  # the interpreter's clean-up would wait for the thread that reads the pipe


def require_trainable(module: nn.Module, flags: Mapping[str, Any]) -> None:
    if flags.get("shaping"):
        raise ReversiError("a module takes no shaping, which needs a built-in trunk; drop it")

    if not any(weights.requires_grad for weights in module.parameters()):
        raise ReversiError("the module needs a parameter that is not frozen")
    if any(weights.is_inference() for weights in module.parameters()):
        raise ReversiError("the module was built in inference mode, and so cannot learn")
    if not all(isinstance(value, Tensor) for value in module.state_dict().values()):
        raise ReversiError("a checkpoint holds only tensors, so the module may have no extra state")


def begin_run(
    request: Request, checkpoint: Source | None, at_exit: contextlib.ExitStack
) -> tuple[Run, Saver | None]:
    """The run with its budget, and what saves it if `checkpoint` names a file."""
    if checkpoint is None or isinstance(checkpoint, TrainedNetwork):
        run = run_without_file(request, checkpoint)
        notice(f"{set_budget(run, request.run_options)}.")
        return run, None

    files = RunFiles(checked_path("checkpoint", checkpoint))
    at_exit.callback(files.close)
    run, saved = open_run(files, request)
    budget = set_budget(run, request.run_options)
    saver = Saver(files, run, saved)
    notice(f"{budget}, saving to {files.checkpoint}.")
    return run, saver


def run_without_file(request: Request, start: TrainedNetwork | None) -> Run:
    """A run with no file: a new one, or one that trains a copy of `start` on."""
    if request.run_options.get("snapshots"):
        raise ReversiError("snapshots are kept beside a checkpoint file; name one")
    if start is None:
        return new_run(request)
    if request.init_checkpoint is not None:
        raise ReversiError("give a network as checkpoint or as init_checkpoint, not both")
    start = replace(start, settings=settings_to_go_on(start, request))
    return restored_run(copied(start, request.build), request.device)


def set_budget(run: Run, limits: Mapping[str, Any]) -> str:
    """Give the run its budget and its snapshots, and say what it is about to do."""
    if run.settings.trunk == OUTSIDE:  # a fault of training mode must show before any save
        with run.network.seeded(0):
            copy.deepcopy(run.network)(Positions.start(run.network.rules, 5))

    progress = run.progress
    budget = begin_budget(progress, limits.get("minutes"), limits.get("episodes"))
    if limits.get("snapshots", progress.snapshots) != progress.snapshots:
        progress.snapshots = limits["snapshots"]
        progress.snapshots_kept = int(progress.snapshots * progress.fraction())
    return budget


def announce_run(run: Run, ranks: int, examiner: Examiner) -> None:
    settings, size = run.settings, board_name(run.settings.board_size)
    built_in = f"{settings.trunk}, width {settings.width}"
    trunk = "your module" if settings.trunk == OUTSIDE else built_in
    notice(f"Board: {size}. Learning rule: {settings.algo}. Network: {trunk}.")

    games = f"up to {counted(settings.batch_size, 'game')} at once"
    notice(f"It plays itself, {games}, on {counted(ranks, 'rank')} ({run.network.device}).")
    if examiner.games():
        ahead = f"which looks {counted(examiner.depth, 'move')} ahead"
        notice(f"Now and then it is tested against {examiner.opponent.name}, {ahead}.")


def load_network(
    checkpoint: Source | None = None,
    board_size: int | None = None,
    *,
    network: nn.Module | None = None,
) -> TrainedNetwork:
    """The network in a checkpoint file, or else the one that the commands would use.

    If `train` was given a module, give one of the same kind as `network`. It takes the weights.
    """
    size = None if board_size is None else checked_rules(board_size).size
    build = Builder(network)
    with build.undone_on_failure():
        if isinstance(checkpoint, TrainedNetwork) and network is not None:
            checkpoint = copied(checkpoint, build)
        device = "cpu" if network is None else "auto"  # which leaves a module where it is
        return Networks(checkpoint, asked_size=size, device=device, build=build).find()


def load_agent(
    spec: str,
    checkpoint: Source | nn.Module | None = None,
    board_size: int | None = None,
    *,
    evaluator: str | Callable[[Board], float] | None = None,
    exact_empties: int = 0,
    move_time: float | None = None,
    seed: int | None = None,
    c_puct: float | None = None,
) -> Agent:
    """An agent from the words that `--agent` takes, such as "mcts:200" or "alphabeta:4".

    `checkpoint` is a file, a network or a torch module. The board size is the network's own, or
    else 8. `evaluator` may be a function that rates a Board for the side to move.
    """
    require_type("the agent", spec, str, "a word such as 'mcts:200'")
    if not callable(evaluator) and evaluator not in (None, *EVALUATOR_WORDS):
        raise ReversiError(f"the evaluator must be one of {', '.join(EVALUATOR_WORDS)}")
    ranges = {**AGENT_OPTIONS, "seed": AGENT_SEED}
    given = {
        name: checked_number(name, value, ranges[name])
        for name, value in {"move_time": move_time, "seed": seed, "c_puct": c_puct}.items()
        if value is not None
    }
    given["exact_empties"] = (
        checked_number("exact_empties", exact_empties, ranges["exact_empties"]) or None
    )

    size = None if board_size is None else checked_rules(board_size).size
    if isinstance(checkpoint, nn.Module):
        settings = {"network": OUTSIDE, "board_size": size or BOARD_SIZE.default}
        checkpoint = untrained(settings, Builder(checkpoint))
    options = AgentOptions(Networks(checkpoint, asked_size=size), evaluator=evaluator, **given)
    agent = build_agent(spec, options)
    agent.asked_size = size if checkpoint is None else options.size
    note_unused(options, spec)
    return agent


def play_match(
    agent: Player, opponent: Player, games: int = 100, board_size: int | None = None, seed: int = 0
) -> MatchResult:
    """Play seeded random openings from both colours, and return how `agent` did.

    An agent is anything with a `choose(board)` method that returns a square. The board size is
    the one that the agents were loaded for, or else 8. An illegal move raises ReversiError.
    """
    games = checked_number("games", games, MATCH_GAMES)
    seed = checked_number("seed", seed, MATCH_SEED)
    first, second = (one if isinstance(one, Agent) else UserAgent(one) for one in (agent, opponent))
    sizes = first.size, second.size, first.asked_size, second.asked_size, BOARD_SIZE.default
    size = next(filter(None, sizes)) if board_size is None else board_size
    match = Match(first, second, random_openings(checked_rules(size).size, seed), seed)
    list(match.moves(games))
    return match.result()


class GamesStep(NamedTuple):
    """Arrays [count]."""

    over: Array  # those games have restarted
    margin: Array  # where `over`, the final margin for who moved; else 0
    sign: Array  # -1, or +1 where the same side moves again after a pass


class Games:
    """A batch of games for a learning loop of one's own. A square is `row * size + column`."""

    COUNT = Option(None, 1, 10**7, "games")

    def __init__(self, count: int, size: int = 8) -> None:
        self.count: int = checked_number("count", count, self.COUNT)
        self.size = checked_rules(size).size
        self._positions = Positions.start(rules_for(self.size), self.count)
        self._black_to_move = np.ones(self.count, bool)

    def __len__(self) -> int:
        return self.count

    def observation(self) -> Array:
        """uint8 [count, 3, size, size]: the mover's discs, the other's, and the legal moves."""
        return self._positions.planes()

    def legal(self) -> Array:
        """bool [count, size * size]. Passes are played for you, so every game has a move."""
        return np.ascontiguousarray(self._positions.legal())

    def step(self, squares: Array | Sequence[int] | Tensor) -> GamesStep:
        """Play one square in each game. An illegal one raises ReversiError and changes nothing."""
        step = self._positions.play(self._checked(squares))
        self._positions = step.after.restarted(step.over)
        self._black_to_move = (self._black_to_move ^ (step.sign < 0)) | step.over
        return GamesStep(step.over, step.margin, np.where(step.over, np.float32(-1), step.sign))

    def board(self, game: int) -> Board:
        """That game's position."""
        game = checked_number("game", game, Option(None, -self.count, self.count - 1, ""))
        position = self._positions[np.array([game])]
        (own,), (opp,) = position.own.tolist(), position.opp.tolist()
        return Board.at(position.rules, own, opp, bool(self._black_to_move[game]))

    def _checked(self, squares: Array | Sequence[int] | Tensor) -> Array:
        array = array_from(squares)
        if array.shape != (self.count,) or array.dtype.kind not in "iu":
            raise ReversiError(f"step needs {self.count:,} whole numbers, one square for each game")

        games, array = self._positions, array.astype(np.int64)
        on_board = (array >= 0) & (array < games.rules.squares)
        legal = on_board & games.allows(array * on_board)
        if not legal.all():
            game = legal.argmin()
            raise ReversiError(f"square {array[game]} is not a legal move in game {game}")
        return array


# ==================================================================================================
# Typed games
# ==================================================================================================

# Every square that is written in a file is played, or stands in a comment, a tag or a title, or is
# named in an error. A typed line is LABEL BOARD MOVES REMARK, and any part may be missing:
#
#     Game 3:  ---OX--- ... X  1. f5 d6 2. c3  (Tiger)  # a comment
#
# The patterns below read lines that `plain` has put in lower case.

MAX_FILE_BYTES = 256 * 2**20
MAX_FILE_GAMES = 500_000

LETTER = "[a-zß-\u052f]"  # of the Latin, Greek and Cyrillic alphabets
COLUMN = "[a-z\u0370-\u052f]"  # those that could be a column's, or pass for one
SQUARE = r"[a-p]\d{1,2}(?!\d)"  # f5, p16
ANY_SQUARE = re.compile(rf"(?<![a-z]{{2}}){SQUARE}")  # but not the d1 of "round1"
COMMENT_LINE = r"[ \t]*(?:%|\#(?!\d))"  # "% note" and "# note", but not the label "#1"

MARK = r"(?:[-.xo*bw][\s/]*+)"  # one cell of a board, and the gap after it
GAP = r"[-.\s/]{0,600}+"  # empty cells
HAS_DISCS = rf"""
    (?= [-.*\s/]{{0,600}}+ [xobw]++ (?![a-z]) )                 # unlike a ruled line: **** winners
    (?= {MARK}{{4}} {GAP} {MARK}{{5}}                           # inside, unlike: ....... bob
      | {GAP} [xo] {GAP} [xo] )                                 # or at an end: xo------ x
"""
CELLS = rf"""
    {HAS_DISCS} {MARK}{{{SMALLEST**2 - 1},{LARGEST**2}}}        # -----ox--xo-----
    [-.xo*bw] (?= [^a-z\d] | $ | {SQUARE} )                     # x, but not the b of b2 or black
"""
BOARD = re.compile(CELLS, re.VERBOSE)

# A board that is typed in rows counts as one line, together with the rest of its paragraph.
LINE = re.compile(
    rf"""(?=\S) (?:
        {HAS_DISCS} (?: [ \t]*+ (?:[-.xo*bw][ \t]*+){{{SMALLEST},{LARGEST}}} \n ){{3,}}+ (?:.+\n?)*+
      | .+
    )""",
    re.VERBOSE | re.IGNORECASE,
)

BETWEEN_MOVES = rf"(?:{ANY_PASS}|{RESULT}|{BARE_NUMBER}|{FILLER})*+"  # ", pass 12. "
GAME = re.compile(
    rf"""
    (?:                                                         # It begins with
        (?<![\w*.-]) (?P<cells> {CELLS} )                       # a board,
        (?P<scores> (?: \s*+;\s*+ (?:\w++\s*+:\s*+)? [-+]?\d++  # and in OBF "; g8:+18",
                        (?=\s*(?:[;%]|$)) )*+ )
      | (?<!{LETTER}) (?= {SQUARE} (?!:) )                      # or a square, but no label "b2:",
      | ^ (?!---) (?= (?:\d++[.):]*\s*)?                        # or a pass: "5. pass 6. e3".
                      (?: (?:{ANY_PASS}) [\s,;]*+ )++ (?:\d++\W*)? (?:{SQUARE}|$) )
    )
    (?P<moves> (?: {BETWEEN_MOVES} {SQUARE} ){{0,{LARGEST**2}}}+ (?: {BETWEEN_MOVES} $ )? )
    """,
    re.VERBOSE,
)

# Words after a game are a remark, unless they begin like one more move.
MISTYPED_MOVE = re.compile(
    rf"""
    (?: \W | \d+[.):] )*                                        # after separators and numbers:
    (?: {COLUMN}\W?\d{{1,2}}\w?                                 # c-4, z4, or a Cyrillic c and a 4
      | \d?{COLUMN}                                             # 4c, or c alone
      | [a-p][a-z]                                              # cc
      | (?<=\s)\d                                               # 4 alone
    ) (?![\w.:/-])
    """,
    re.VERBOSE,
)

# A line with no square is a title, unless it looks like moves in a notation that is not read.
OTHER_NOTATION = re.compile(
    rf"""
      ^[\W\d]*+ (?: (?:{ANY_PASS}|{COLUMN}\W?\d) [\W\d]*+ )++ $   # all of it: "2. s3"
    | ^\d++\.++ \s* {COLUMN}{{1,2}} $                             # a move with no row: "2. c"
    | (?<!{LETTER}) (?: (?: {COLUMN}\W?\d{{1,2}}+                 # three of: c-4 e-3 f-4
                          | \d{COLUMN}(?!{LETTER}) ) [\W_]*+ ){{3}}   # or of: 4c 3e 4f
    | (?:\d{COLUMN}){{3}}                                         # 4c3e4f
    | (?:[1-8]{{2}}[\W_]*+){{9}}                                  # 56 64 33 ..., as in WTHOR
    | (?:\ufffd[^\ufffd]?){{40}}                                  # wide letters, wrongly decoded
    """,
    re.VERBOSE,
)


@contextlib.contextmanager
def errors_at(place: str) -> Iterator[None]:
    try:
        yield
    except ReversiError as error:
        raise ReversiError(f"{place}{error}") from None


def with_lines(pattern: re.Pattern[str], text: str, line: int = 1) -> Iterator[tuple[int, Found]]:
    """Each match, and the line on which it starts."""
    seen = 0
    for match in pattern.finditer(text):
        line += text.count("\n", seen, match.start())
        seen = match.start()
        yield line, match


def first_squares(text: str) -> list[str]:
    """Two are enough to tell a title from a game."""
    return [found[0] for found in itertools.islice(ANY_SQUARE.finditer(text), 2)]


def game_in(line: str) -> Found | None:
    """None if there is no game, or only a lone square after a word, as in "Group A1"."""
    if not (game := GAME.search(line)):
        return None
    is_after_a_word = re.search(r"[^\W\d_][\w\s#.()\[-]*$", line[: game.start()][-40:])
    is_title = is_after_a_word and not game["cells"] and len(first_squares(line)) == 1
    return None if is_title else game


def without_comment(line: str) -> str:
    """The one place that decides what is a comment in typed text."""
    if re.match(COMMENT_LINE, line):
        return ""
    # A lone # starts one, unless it starts a label, as in "Game # 1" or "Table # A:".
    line = re.split(r"(?<=\s)#\s++(?!\d|\w++\s*:)", line, maxsplit=1)[0]
    if not (game := ("#" in line or "%" in line) and game_in(line)):
        return line
    if game["cells"] and (mark := re.compile(r"[\s;]*+%").match(line, game.start("moves"))):
        return line[: mark.start()]  # as Edax begins a remark on a position
    mark = re.compile(r"#(?!\d)").search(line, game.end())  # after a game, if it numbers nothing
    return line[: mark.start()] if mark and game_in(line[: mark.start()]) else line


def uncommented_lines(text: str, first: int = 1) -> Iterator[tuple[int, str]]:
    """With their numbers. A line that is all comment comes empty."""
    for number, match in with_lines(LINE, text, first):
        yield number, " ".join(map(without_comment, plain(match[0]).split("\n"))).strip()


def require_few_games(games: Iterable[object]) -> None:
    """Counting comes first, since playing that many would take minutes."""
    if any(itertools.islice(games, MAX_FILE_GAMES, None)):
        raise ReversiError(f"more than the limit of {MAX_FILE_GAMES:,} games; split the file")


def require_title(text: str, *boards: Board) -> None:
    """Words that are skipped may name one square, as "Group A1" does, if no board could play it."""
    squares = first_squares(text)
    if len(squares) == 1 and any(could_play(board, squares[0]) for board in boards):
        doubt = f"{quoted(squares[0])} may be a move or part of a title"
        raise ReversiError(f"{doubt}; put # before a title, and no word before a move")
    if DIAGRAM_ROW.match(text):
        Board.from_string(text)  # which refuses it as that
    if len(squares) > 1 or OTHER_NOTATION.search(text):
        raise ReversiError(f"{quoted(text)} is neither a title nor moves such as f5")


def could_play(board: Board, square: str) -> bool:
    """A record may leave out the pass that comes first."""
    return square in (board.after("pass") if board.must_pass() else board).legal_moves()


def require_titles(text: str, first: int = 1) -> None:
    """Between the games of a format there may be titles, and nothing else."""
    for number, line in uncommented_lines(text, first):
        with errors_at(f"line {number}: "):
            if "]" in line or "(;" in line or game_in(line):
                raise ReversiError(f"{quoted(line)} is not part of a game")
            require_title(line, Board())


def outcome_in(words: str) -> Outcome | None:
    """From "black resigned", "white wins on time" and their like."""
    if lost := re.search(
        r"(black|white) (resign(s|ed)|los(t|es) on time|forfeit|lost early)", words
    ):
        return Outcome(other_color(lost[1]), reason_in(lost[2]))
    won = re.search(r"(black|white) (?:wins|won) (?:by|on) (resignation|time|forfeit)", words)
    return won and Outcome(won[1], won[2])


def reason_in(words: str) -> str:
    stems = {"resign": "resignation", "time": "time", "forfeit": "forfeit"}
    return next((reason for stem, reason in stems.items() if stem in words), "")


def typed_game(game: Found, so_far: Board) -> Record:
    """`so_far` with a line's moves. Its label may hold no game, and its remark no move."""
    label, remark = game.string[: game.start()], game.string[game.end() :]
    if len(first_squares(label)) > 1:
        require_title(label)
    if re.search(rf"{SQUARE}$", label[-3:]):  # 5ff6 in 5ff6e6
        doubt = f"{quoted(label)} may be a label or mistyped moves"
        raise ReversiError(f"{doubt}; put a space after a label")
    board = Board.from_string(game["cells"]) if game["cells"] else so_far.copy()
    board.replay(game["moves"])

    is_glued = game["moves"] and re.match(LETTER, remark)  # f5d6x
    is_mistyped = MISTYPED_MOVE.match(remark) and not board.is_over()
    if is_glued or is_mistyped or ANY_SQUARE.search(remark):
        stray = quoted(remark.strip())
        raise ReversiError(f"move {board.move_number()}: {stray} is not a move such as f5")
    return Record.of(board, outcome=outcome_in(remark) if remark else None)


class Layout(NamedTuple):
    """One way in which the lines of a file may make games."""

    reach: float  # a game goes on in a line that is no further down than this
    by_number: bool = True  # and in any line that begins with the number of its next move


A_GAME_A_LINE, A_NUMBERED_LIST = Layout(0), Layout(0, by_number=False)
A_GAME_A_PARAGRAPH, A_GAME_A_TITLE = Layout(1), Layout(math.inf)


class TypedLine(NamedTuple):
    number: int
    gap: int  # 1 if it follows the last one directly. Comments neither join games nor part them
    text: str
    game: Found | None


class TypedGames:
    """Reads typed text under any layout. The layouts share each game that they agree on."""

    def __init__(self, text: str, size: int) -> None:
        self._start = Board(size)
        self._played: dict[tuple[int, int], Record] = {}  # by its first and last line
        self._faults: dict[tuple[int, int], str] = {}  # by the line, and the moves played in it
        self._lines, above = [], 0
        for number, line in uncommented_lines(text):
            if line:
                self._lines.append(TypedLine(number, number - above, line, game_in(line)))
            above = number if line else above + 1

    def read(self, prefers_lines: bool) -> list[Record]:
        by_line = self._games(A_GAME_A_LINE) or self._games(A_NUMBERED_LIST)
        is_settled = by_line and (prefers_lines or all(map(Record.has_ended, by_line.values())))
        joined = None if is_settled else self._games(A_GAME_A_PARAGRAPH)
        if by_line and joined and len(joined) < len(by_line):
            raise self._doubt(min(by_line.keys() - joined.keys()))

        games = by_line or joined or self._games(A_GAME_A_TITLE)
        if games is None:  # the fault of the layout that came furthest
            raise ReversiError(self._faults[max(self._faults)])
        return list(games.values())

    def _doubt(self, number: int) -> ReversiError:
        above = [line for line in self._lines if line.number < number][-1]
        result = result_in(above)
        return ReversiError(
            f"line {number} is legal both as more of the game above and as a new game; "
            + (f"remove {quoted(result)} if it is no result, " if result else "join the lines, ")
            + "or put an empty line between the games"
        )

    def _games(self, layout: Layout) -> dict[int, Record] | None:
        """By their first lines; None if that layout has a fault."""
        games: dict[int, Record] = {}
        first, above = 0, None
        for line in self._lines:
            last = games.get(first, self._start)
            is_more = above is not None and goes_on(last, above, line, layout)
            so_far = last if is_more else self._start
            try:
                self._require_clear(line, last, above)
                if line.game:
                    first = first if is_more else line.number
                    games[first] = self._game(first, line, so_far, len(games) + (not is_more))
            except ReversiError as error:
                fault = f"{error}{layout_advice(last, above, line, is_more)}"
                self._faults.setdefault((line.number, legal_plies(line, so_far)), fault)
                return None
            above = line if line.game else None
        return games

    def _require_clear(self, line: TypedLine, last: Board, above: TypedLine | None) -> None:
        """Neither a label nor a title may hide a move."""
        if above and line.gap == 1 and ":" in line.text:
            require_no_move_as_label(line, last)
        if not line.game:
            with errors_at(f"line {line.number}: "):
                require_title(line.text, self._start, last)

    def _game(self, first: int, line: TypedLine, so_far: Board, count: int) -> Record:
        if line.game and (first, line.number) not in self._played:
            with errors_at(f"line {line.number}, game {count}, "):
                self._played[first, line.number] = typed_game(line.game, so_far)
        return self._played[first, line.number]


def layout_advice(last: Board, above: TypedLine | None, line: TypedLine, is_more: bool) -> str:
    """A fault in `line` may only mean that its lines were joined or parted wrongly."""
    if is_more:
        return "; if a new game begins here, put an empty line before it"
    if above and goes_on(last, above, line, A_GAME_A_PARAGRAPH):
        return "; if games take several lines, put an empty line between them"
    return ""


def require_no_move_as_label(line: TypedLine, last: Board) -> None:
    if (label := re.match(rf"[\W\d]*+({SQUARE}):", line.text)) and could_play(last, label[1]):
        doubt = f"line {line.number}: {quoted(label[1])} may be a move or a label"
        raise ReversiError(f"{doubt}; remove its colon, or put an empty line before it")


def legal_plies(line: TypedLine, so_far: Board) -> int:
    """How much of the line can be played."""
    board = so_far.copy()
    with contextlib.suppress(ReversiError):
        board.replay(line.game["moves"] if line.game else "")
    return len(board.plies) - len(so_far.plies)


def result_in(line: TypedLine) -> str:
    tokens = MOVE_TOKEN.finditer(line.game["moves"] if line.game else "")
    return next((token["result"] for token in tokens if token["result"]), "")


def goes_on(game: Board, above: TypedLine, line: TypedLine, layout: Layout) -> bool:
    """A name, a board and the end of the last game each begin a new one."""
    if not line.game or line.game["cells"] or game.has_ended():
        return False
    if re.search(r"[^\W\d_]", line.text[: line.game.start()]):
        return False

    number = re.match(r"(\d{1,3})[.):\s]", line.text)  # of the move, or of the pair of moves
    is_next = bool(number and game.move_number() in (int(number[1]), 2 * int(number[1]) - 1))
    if line.gap > layout.reach:
        return is_next and layout.by_number and not result_in(above)
    return is_next or not (result := result_in(above)) or ":" in result  # 0:03 may be a time


def typed_games(text: str, size: int, prefers_lines: bool) -> list[Record]:
    has_game = rf"(?im)^(?!{COMMENT_LINE}).*?(?:[a-pａ-ｐ]\d|[-.xo*bw]{{{SMALLEST**2}}})"
    require_few_games(re.finditer(has_game, text))
    return TypedGames(text, size).read(prefers_lines)


# ==================================================================================================
# Game files
# ==================================================================================================

CSV_MOVES = r"(?:game[_ ]?)?(?:moves|move[_ ]?list|transcript)"
CSV_COMMENT = "[#%] "  # at the start of a row. Without the space, it may be a name or a heading
CSV_HEADER = re.compile(
    rf'(?im)^(?!{CSV_COMMENT})(?=.*?([,;\t]))(?:.*\1)?[ "]*{CSV_MOVES}[ "]*(?:\1|$)'
)
PGN_TAG = (
    r'\[[ \t]*(?P<tag>\w{1,40})[ \t]*["“]'
    r'(?P<value>(?:[^"\\\n]|\\.){0,1000}+(?="[ \t]*\])|[^\n]{0,1000}?)["”][ \t]*\]'
)
PGN_TOKEN = re.compile(
    rf"(?m){PGN_TAG}|(?P<comment>\{{[^}}]*\}})|(?:;|^{COMMENT_LINE}).*|\$\d+|(?P<bracket>[()])"
    r"|(?P<text>[^\s][^\n\[{();$]*)"
)
PGN_VARIANTS = ("", "othello", "reversi", "standard", "from position", "xot")
PGN_HEADING = "black", "white", "event", "date"
XOT_MOVES = 8  # that the variant imposes
START_TAGS = ("fen", "position", "startposition", "initialposition", "start", "setup")
GAME_TREE_START = re.compile(r"\(\s*+;\s*+[A-Z][A-Za-z]{0,20}\s*+\[")
GGF_VALUE, SGF_VALUE = r"\[([^\]]*+)\]", r"\[((?:[^\]\\]|\\[\s\S])*+)\]"  # which has escapes
SGF_MARK = re.compile(r"[];]\s*+(?:G[a-z]*M|F[a-z]*F)[a-z]*\s*+\[(?:\d+|othello_\w+)\]")
SGF_ENCODING = rb"[];]\s*+CA\s*+\[([\w.:-]+)\]"  # CA[Shift_JIS]
Fields: TypeAlias = list[tuple[str, str]]  # each tag with its value
MOVE_TAGS = {"B": "black", "W": "white"}
SGF_HEADING, GGF_HEADING = ("PB", "PW", "EV", "DT"), ("PB", "PW", "PC", "DT")
WTHOR_HEADER, WTHOR_GAME = struct.Struct("<4BIHH4B"), struct.Struct("<3H2B60s")
WTHOR_PADDING = bytes([92])  # Edax's, where the format has 0
OTHER_FORMATS = {
    "a ZIP archive or an office document": "PK\x03\x04",
    "PDF": "%PDF-",
    "RTF": r"\{\\rtf",
    "JSON": r'\s*[\[{][\s\[{]*"[^"\n]*"\s*[:,\]]',
    "XML or HTML": r"(?i)\s*<(?:\?xml|!doctype|html)",
}


def csv_games(text: str, header: Found, size: int) -> Iterator[Record]:
    """The column that the header names. The other named ones are tags, and may hold the start."""
    require_titles(text[: header.start()])
    require_few_games(re.finditer(r"(?m)^.*\w", text[header.end() :].partition("\n")[2]))
    above = text.count("\n", 0, header.start())
    table = re.sub(f'(?m)" ++(?={header[1]}|$)', '"', text[header.start() :])
    rows = csv.reader(io.StringIO(table), delimiter=header[1], strict=True)
    usual_limit = csv.field_size_limit(MAX_FILE_BYTES)
    try:
        names, count = list(map(plain, next(rows))), 0
        by_doubt = sorted(names, key=lambda name: name == "moves")  # which may be their number
        column = names.index(next(name for name in by_doubt if re.fullmatch(CSV_MOVES, name)))
        for row in (row for row in rows if row and not re.match(CSV_COMMENT, row[0])):
            with errors_at(f"line {above + rows.line_num}, game {count + 1}, "):
                if board := csv_game(row, names, column, size):
                    count += 1
                    yield board
    except (csv.Error, StopIteration):
        problem = "a quote in the CSV is not closed, or text follows it in the same cell"
        raise ReversiError(f"line {above + rows.line_num}: {problem}") from None
    finally:
        csv.field_size_limit(usual_limit)


def csv_game(row: list[str], names: list[str], column: int, size: int) -> Record | None:
    cells = [" ".join(line for _, line in uncommented_lines(cell)) for cell in row]
    moves, following, *_ = *cells[column:], "", ""
    start = next((cell for cell in cells if cell != moves and BOARD.fullmatch(cell)), "")
    if not (game := game_in(f"{start} {moves}".strip())):
        require_title(moves, Board(size))
        if others := [cell for cell in cells if len(first_squares(cell)) > 1]:
            problem = f"{quoted(others[0])} is outside the column {quoted(names[column])}"
            raise ReversiError(f"{problem}; if it is the game, name its column 'transcript'")
        require_title(" ".join(cells))
        return None
    record = typed_game(game, Board(size))

    unnamed = (cell for name, cell in itertools.zip_longest(names, cells) if cell and not name)
    strays = [cell for cell in unnamed if ANY_SQUARE.search(cell)]
    if (square := re.match(SQUARE, following)) and could_play(record, square[0]):
        strays.append(following)
    if strays:
        stray = quoted(strays[0])
        raise ReversiError(f"{stray} is outside the column of moves; put a game in one cell")
    return record


def headed(
    board: Board, tags: Mapping[str, str], heading: Sequence[str], outcome: Outcome | None
) -> Record:
    black, white, event, date = (printable(tags.get(tag, ""), 200) for tag in heading)
    imposed = XOT_MOVES if tags.get("variant", "").lower() == "xot" else 0
    return Record.of(board, (black, white), event, date, outcome, imposed)


def unescaped(value: str) -> str:
    return re.sub(r"\\(.)", r"\1", value).strip()


def pgn_game(tags: dict[str, str], moves: list[tuple[int, str]], size: int, number: int) -> Record:
    """`moves` are lines of text with their numbers, and begin with that of the first tag."""
    with errors_at(f"line {moves[0][0]}, game {number}, "):
        board, result = pgn_start(tags, size), ""
    for line, text in moves:
        with errors_at(f"line {line}, game {number}, "):
            result = board.replay(text, result)
    return headed(board, tags, PGN_HEADING, pgn_outcome(tags, result))


def pgn_outcome(tags: Mapping[str, str], result: str) -> Outcome | None:
    """The termination may name the winner. Else the result does, with Black's score first."""
    ending = plain(tags.get("termination", ""))
    names = {color: plain(tags.get(color, "")) for color in COLORS}
    named = [color for color, name in names.items() if name and ending.startswith(f"{name} ")]
    if len(named) == 1:  # as in "Ann won by resignation"
        ending = named[0] + ending.removeprefix(names[named[0]])
    if ending.startswith(COLORS) and (outcome := outcome_in(ending)):
        return outcome

    written = plain(tags.get("result", "")).strip("?-") or result
    scores = re.match(r"(\d{1,3}) ?[-:] ?(\d{1,3})", written)
    lead = int(scores[1]) - int(scores[2]) if scores and ending != "unterminated" else 0
    return Outcome("black" if lead > 0 else "white", reason_in(ending)) if lead else None


def pgn_start(tags: Mapping[str, str], size: int) -> Board:
    if (variant := tags.get("variant", "").lower()) not in PGN_VARIANTS:
        raise ReversiError(f"the variant {quoted(variant)} is not supported")
    starts = {
        value
        for tag, value in tags.items()
        if (tag in START_TAGS and value not in ("", "0", "1"))
        or (tag not in PGN_HEADING and BOARD.fullmatch(plain(value)))
    }
    if len(starts) > 1 or (tags.get("setup") == "1" and not starts):
        raise ReversiError("the start position is unclear; give one FEN tag")
    if any(re.match(r"([pP\d]+/)+[pP\d]+\s", start) for start in starts):
        raise ReversiError("a FEN as in chess is not read; give a board string")

    written = tags.get("size", tags.get("boardsize", str(size)))
    if not (number := re.fullmatch(r"(\d\d?)(x\1)?", written)):
        raise ReversiError(f"{quoted(written)} is not a board size")
    return Board.from_string(starts.pop()) if starts else Board(int(number[1]))


def pgn_games(text: str, size: int) -> Iterator[Record]:
    require_few_games(re.finditer(r'(?m)(?:^[ \t]*+\[\w+[ \t]*".*\n)++', text))
    tags: dict[str, str] = {}
    moves: list[tuple[int, str]] = []
    opened_at: list[int] = []  # the line of each open bracket
    number = 1
    for line, token in with_lines(PGN_TOKEN, text):
        if tag := (token["tag"] or "").lower():
            if opened_at:
                break
            # Some programs write a tag twice, so only these mark the game after one with no moves.
            if moves[1:] or (tag in tags and tag in (next(iter(tags)), "black", *START_TAGS)):
                yield pgn_game(tags, moves, size, number)
                tags, moves, number = {}, [], number + 1
            moves = moves or [(line, "")]
            tags.setdefault(tag, unescaped(token["value"]))
        elif comment := token["comment"]:
            has_swallowed_moves = "{" in comment[1:] and ANY_SQUARE.search(plain(comment))
            if has_swallowed_moves or re.search(rf"\n[ \t]*+{PGN_TAG}", comment):
                raise ReversiError(f"line {line}: the comment {quoted(comment)} is not closed")
        elif token["bracket"] == "(":  # a variation counts as a comment
            opened_at.append(line)
        elif token["bracket"]:
            del opened_at[-1:]
        elif token[0][0] == "{" or (token[0][0] == "[" and not opened_at):
            raise ReversiError(f"line {line}: {quoted(token[0])} is not closed as PGN asks")
        elif (words := plain(token["text"] or "")) and not opened_at:
            if tags and re.search(rf"{ANY_SQUARE.pattern}|^\d+\.|^(?:{ANY_PASS}|{RESULT})$", words):
                moves.append((line, words))
            else:
                require_titles(words, line)
    if opened_at:
        raise ReversiError(f"line {opened_at[0]}: game {number} has a '(' that is never closed")
    yield pgn_game(tags, moves or [(1, "")], size, number)


def tree_games(text: str) -> Iterator[Record]:
    """SGF and GGF, which differ in their values and in what the tags mean."""
    require_few_games(re.finditer(r"\bGM\s*\[", text))
    value, game_of = (SGF_VALUE, sgf_game) if SGF_MARK.search(text) else (GGF_VALUE, ggf_game)
    if value == SGF_VALUE and "\ufffd" in text:  # the second byte of a letter may be a backslash
        for line, _ in with_lines(re.compile(r"[^\x00-\x7f]\\\]"), text):
            raise ReversiError(f"line {line}: it is unclear where a name or a comment ends")

    end, line_of_end, numbers = 0, 1, itertools.count(1)
    for line, opening in with_lines(GAME_TREE_START, text):
        if opening.start() >= end:  # else it is a variation, or inside a comment
            require_titles(text[end : opening.start()], line_of_end)
            with errors_at(f"line {line}, game {next(numbers)}, "):
                fields, end = main_line_fields(text, opening.start(), value)
                yield game_of(fields)
            line_of_end = line + text.count("\n", opening.start(), end)
    require_titles(text[end:], line_of_end)


def main_line_fields(text: str, start: int, value: str) -> tuple[Fields, int]:
    """All that comes before the tree's first closing bracket, and where the tree ends."""
    pattern = re.compile(rf"\s*(?:(?P<mark>[();])|(?P<tag>[A-Za-z]\w*)(?P<values>(?:\s*{value})+))")
    fields: Fields = []
    end, nesting, in_main_line, plies = start, 0, True, 0
    while (nesting or end == start) and plies <= 4 * LARGEST**2:  # no legal game is that long
        if not (token := pattern.match(text, end)):
            raise ReversiError(f"the game is cut short at {quoted(text[end:])}")
        end = token.end()
        nesting += {"(": 1, ")": -1}.get(token["mark"], 0)
        in_main_line = in_main_line and token["mark"] != ")"
        if token["tag"] and in_main_line:
            tag = re.sub("[a-z]", "", token["tag"]) or token["tag"].upper()  # Black[] is B[]
            fields += [(tag, content) for content in re.findall(value, token["values"])]
            plies += tag in MOVE_TAGS
    return fields, end


def play_fields(
    board: Board, fields: Fields, move_in: Callable[[str], str], is_early: bool
) -> None:
    """Some programs write a resignation as a last move, or as a pass that is not forced."""
    moves = [(move_in(value), MOVE_TAGS[tag]) for tag, value in fields if tag in MOVE_TAGS]
    while is_early and moves and plain(moves[-1][0]) in (*PASS_WORDS, "resign"):
        moves.pop()
    for move, color in moves:
        board.replay_move(move, color)


def reason_for(letter: str) -> str:
    """SGF and GGF give the first letter."""
    return next((reason for reason in EARLY_ENDS if reason[:1] == letter), "")


def ggf_game(fields: Fields) -> Record:
    tags = dict(fields)
    kind = re.fullmatch(r"s?(\d{1,3})(?:[kbw]|r\d*)*", tags.get("TY", "8"))
    if tags.get("GM", "othello").lower() not in ("othello", "reversi") or not kind:
        described = f"{tags.get('GM', '')} {tags.get('TY', '')}".strip()
        raise ReversiError(f"the game type {quoted(described)} is not supported")

    cells = re.sub(r"^\s*\d+", "", tags.get("BO", ""))
    board = Board.from_string(cells) if cells else Board(int(kind[1]))
    won = re.match(r"([-+]?)[0.]*[1-9][\d.]*:?([a-z]?)", plain(tags.get("RE", "")))  # -64.00:r
    outcome = won and Outcome("white" if won[1] == "-" else "black", reason_for(won[2]))
    is_early = bool(won and won[2])
    play_fields(board, fields, lambda text: text.partition("/")[0], is_early)  # f5//time
    return headed(board, tags, GGF_HEADING, outcome)


def sgf_game(fields: Fields) -> Record:
    fields = [(tag, unescaped(value)) for tag, value in fields]
    tags = dict(fields)
    written = re.fullmatch(r"(?:2|othello_\w+) (\d\d?)", f"{tags.get('GM')} {tags.get('SZ', 8)}")
    if not written:
        raise ReversiError("this SGF is not Othello, GM[2], on a square board")
    in_play = itertools.dropwhile(lambda field: field[0] not in MOVE_TAGS, fields)
    if any(tag in ("AB", "AW", "AE") for tag, _ in in_play):
        raise ReversiError("this SGF sets discs up in the middle of the game")

    size = int(written[1])
    board = sgf_start(fields, size) if "AB" in tags or "AW" in tags else Board(size)
    won = re.match(r"([bw])\+([a-z]?)", plain(tags.get("RE", "")))  # B+12, or W+Resign
    outcome = won and Outcome(MOVE_TAGS[won[1].upper()], reason_for(won[2]))
    play_fields(board, fields, lambda text: sgf_move(text, size), bool(won and won[2]))
    return headed(board, tags, SGF_HEADING, outcome)


def sgf_move(value: str, size: int) -> str:
    """SGF writes c4 as "cd", Edax as "c4", and MiniZero as the square's number."""
    if value in ("", "tt", "PA", str(size * size)):
        return "pass"
    if re.fullmatch("[0-9]{1,3}", value) and int(value) < size * size:
        return square_names(size)[int(value)]
    return f"{value[0]}{ord(value[1]) - ord('a') + 1}" if re.fullmatch("[a-z]{2}", value) else value


def sgf_start(fields: Fields, size: int) -> Board:
    cells = np.full((size, size), "-")
    for tag, value in fields:
        if mark := {"AB": "X", "AW": "O", "AE": "-"}.get(tag):
            corners = [Board(size).square_of(sgf_move(point, size)) for point in value.split(":")]
            (top, left), (bottom, right) = divmod(corners[0], size), divmod(corners[-1], size)
            cells[top : bottom + 1, left : right + 1] = mark
    movers = (value if tag == "PL" else tag for tag, value in fields if tag in ("PL", "B", "W"))
    return Board.from_string("".join(cells.flat) + next(movers, "B"))


def is_wthor(data: bytes) -> bool:
    century, _, month, day, games, *_ = WTHOR_HEADER.unpack_from(data[:16].ljust(16, b"\xff"))
    dated = century in (19, 20, 21) and month <= 12 and day <= 31 and len(data) >= 16
    return bool(dated or len(data) == WTHOR_HEADER.size + games * WTHOR_GAME.size)


def wthor_games(data: bytes) -> Iterator[Record]:
    games, _, _, size = WTHOR_HEADER.unpack_from(data)[4:8]
    if size not in (0, 8):
        raise ReversiError(f"only 8x8 WTHOR files are supported, and this one is {size}x{size}")
    if len(data) != WTHOR_HEADER.size + games * WTHOR_GAME.size:
        raise ReversiError(f"the WTHOR header promises {games:,} games, but the length differs")
    require_few_games(range(games))

    names = [f"{'zabcdefghi'[code % 10]}{code // 10}" for code in range(256)]  # 10 * row + column
    entries = WTHOR_GAME.iter_unpack(data[WTHOR_HEADER.size :])
    for number, (*_, black_score, _, codes) in enumerate(entries, 1):
        has_winner = black_score != 32 and black_score <= 64
        outcome = Outcome("black" if black_score > 32 else "white", "") if has_winner else None
        moves = "".join(names[code] for code in codes.partition(b"\0")[0].rstrip(WTHOR_PADDING))
        with errors_at(f"game {number}, "):
            yield Record.of(Board.from_transcript(moves), outcome=outcome)


def decoded(data: bytes, encoding: str = "") -> str:
    """With any line ends. A byte that is no part of a character becomes U+FFFD."""
    try:
        file = io.TextIOWrapper(io.BytesIO(data), encoding or json.detect_encoding(data), "replace")
        return file.read().replace("\ufeff", "").rstrip("\x1a")
    except (LookupError, UnicodeError):
        raise ReversiError(
            f"CA[{encoding}] names no known encoding; correct or remove it"
        ) from None


def is_game_tree(text: str) -> bool:
    """SGF or GGF, unless a PGN tag comes first: a name in either may look like the other."""
    tree = re.search(rf"(?m)^(?!{COMMENT_LINE}).*?{GAME_TREE_START.pattern}", text)
    return bool(tree) and not (
        (tag := first_pgn_tag(text)) and tree and tag.start("tag") < tree.end()
    )


def first_pgn_tag(text: str) -> Found | None:
    return re.search(rf"(?m)^(?!{COMMENT_LINE})[^#\n\[]*+{PGN_TAG}", text)


def text_of_games(data: bytes) -> str:
    """An SGF names its own encoding."""
    text = decoded(data)
    declared = {name.decode().lower() for name in re.findall(SGF_ENCODING, data)}
    if not declared or not is_game_tree(text):
        return text
    if len({re.sub("[-_]", "", name) for name in declared}) > 1:
        raise ReversiError("its games name different encodings in CA; split the file")
    return decoded(data, min(declared))


def games_in(text: str, size: int, prefers_lines: bool = False) -> list[Record]:
    """The format is told by the content."""
    for name, start in OTHER_FORMATS.items():
        if re.match(start, text):
            raise ReversiError(f"this is {name}, which is not read; save the moves as text or CSV")
    if "\0" in text:
        raise ReversiError("this is neither text nor WTHOR; a compressed file must be unpacked")
    if is_game_tree(text):
        return list(tree_games(text))
    if first_pgn_tag(text):
        return list(pgn_games(text, size))
    header = CSV_HEADER.search(text[:2000])
    return list(csv_games(text, header, size)) if header else typed_games(text, size, prefers_lines)


def size_advice(text: str, given: int, error: ReversiError) -> str:
    """A transcript does not state its size. If its first game fails, name one that fits."""
    head = text if len(text) < 4000 else text[:4000].rpartition("\n")[0]  # enough to tell
    usual_first = sorted(BOARD_SIZES, key=lambda size: (size % 2, abs(size - BOARD_SIZE.default)))
    fitting = {}
    for size in usual_first if ", game 1, " in str(error) else ():
        with contextlib.suppress(ReversiError, IndexError):
            fitting[size] = games_in(head, size, prefers_lines=True)[0]
    if not fitting or given in fitting:
        return ""
    size = max(fitting.values(), key=Board.is_over).size
    return f"; it is legal on {board_name(size)}, so try --board-size {size}"


def parse_games(data: bytes, source: str, size: int, prefers_lines: bool = False) -> list[Record]:
    """The games in `data`; errors name `source`. With `prefers_lines`, a line may be a game."""
    size, text = checked_rules(size).size, ""
    tag = " with CA[UTF-8]" if b"CA[" in data else ""
    recoding = f"save it as UTF-8{tag}, since some of its letters are in another encoding"
    try:
        text = "" if is_wthor(data) else text_of_games(data)
        games = list(wthor_games(data)) if is_wthor(data) else games_in(text, size, prefers_lines)
        if not games:
            raise ReversiError("no game found; give moves, a board, PGN, GGF, SGF, CSV or WTHOR")
    except ReversiError as error:
        is_garbled = "\ufffd" in text and "\0" not in text
        advice = f"; {recoding}" if is_garbled else size_advice(text, size, error)
        raise ReversiError(f"{source}: {error}{advice}") from None
    if "\ufffd" in text:
        notice(f"{source}: {recoding}.")
    return games


def games_of_file(path: str | Path, size: int, prefers_lines: bool = False) -> list[Record]:
    file = checked_path("the path", path)
    data = read_bytes("-" if path == "-" else file, MAX_FILE_BYTES)
    return parse_games(data, "standard input" if path == "-" else str(file), size, prefers_lines)


def read_games(path: str | Path, size: int = 8) -> list[Record]:
    """Read typed games, board strings, PGN, GGF, SGF, CSV or WTHOR, each played to its last move.

    `size` applies where the file does not give one. Raises ReversiError, with the game and the
    move, for anything that is illegal or cannot be read.
    """
    return games_of_file(path, size)


def solved_position(parts: Found) -> SolvedPosition:
    """OBF: a board string, then "; G8:+18" for each move, or "; +18" for the position alone."""
    board = Board.from_string(parts["cells"] or parts.string)
    if rest := parts.string[parts.start("moves") :].strip("; \t"):
        raise ReversiError(f"{quoted(rest)} is not a pair such as G8:+18")
    if not (pairs := re.findall(r";\s*(?:(\w+)\s*:\s*)?([-+]?\d{1,3})", parts["scores"])):
        raise ReversiError("the position has no move:score pairs")
    scores = {board.after(move).plies[-1]: int(score) for move, score in pairs if move}
    return SolvedPosition(board, max(int(score) for _, score in pairs), scores)


def read_solved_positions(path: str) -> list[SolvedPosition]:
    solved = []
    for number, line in uncommented_lines(decoded(read_bytes(path, MAX_FILE_BYTES))):
        with errors_at(f"{path}: line {number}: "):
            if parts := game_in(line):
                solved.append(solved_position(parts))
            else:
                require_title(line)
    if not solved:
        raise ReversiError(f"{path}: no position found; give an OBF file")
    return solved


def date_parts(board: Record) -> list[str]:
    """The year, month and day, as far as they are known."""
    known = re.match(r"(\d{4})(?:[-./](\d\d)(?:[-./](\d\d))?)?(?!\d)", board.date)
    return list(filter(None, known.groups())) if known else []


def pgn_text(board: Record) -> str:
    """The seven standard tags. As in other Othello programs, the result is the discs."""
    black, white = board.players
    date = ".".join(parts) if len(parts := date_parts(board)) == 3 else board.date or "????.??.??"
    result = "{}-{}".format(*club_score(board)) if board.has_ended() else "*"
    is_set_up = board.origin() != Board()
    tags = {
        "Event": board.event or "?",
        "Site": "?",
        "Date": date,
        "Round": "?",
        "White": white or "?",
        "Black": black or "?",
        "Result": result,
        "SetUp": "1" if is_set_up else "",
        "FEN": board.origin().to_string() if is_set_up else "",
        "Variant": "xot" if board.imposed else "",
        "Termination": board.outcome.reason if board.outcome else "",
    }
    escaped = {tag: re.sub(r'(["\\])', r"\\\1", value) for tag, value in tags.items()}
    head = "".join(f'[{tag} "{value}"]\n' for tag, value in escaped.items() if value)

    moves = list(map(board.name_of, board.played()))
    rounds = [f"{at // 2 + 1}. {' '.join(moves[at : at + 2])}" for at in range(0, len(moves), 2)]
    return f"{head}\n{textwrap.fill(' '.join([*rounds, result]), 79, break_on_hyphens=False)}\n\n"


def ggf_text(board: Record) -> str:
    """GGF has only a place to stand for the event, and no way to write a bracket in a name."""
    values = *board.players, board.event, ".".join(date_parts(board))
    plain_values = (value.replace("[", "(").replace("]", ")") for value in values)
    reason = {"resignation": ":r", "time": ":t"}.get(board.outcome.reason if board.outcome else "")
    result = f"{board.margin_for('black'):+}{reason or ''}" if board.has_ended() else ""
    tags = dict(zip(GGF_HEADING, plain_values, strict=True), TY=str(board.size), RE=result)
    head = "GM[Othello]" + "".join(f"{tag}[{value}]" for tag, value in tags.items() if value)
    start = board.origin().to_string().replace("X", "*")
    moves = "".join(
        f"{color[0].upper()}[{board.name_of(square)}]" for color, square in board.colored_plies()
    )
    return f"(;{head}BO[{board.size} {start}]{moves};)\n"


def sgf_text(board: Record) -> str:
    """FF[4]. A point is two letters, column and row, and a forced pass is not written."""
    points = [f"[{chr(97 + col)}{chr(97 + row)}]" for row, col in block_of(0, 0, *[board.size] * 2)]
    start, result = board.origin(), margin_text(board)
    values = *board.players, board.event, "-".join(date_parts(board))
    tags = dict(zip(SGF_HEADING, values, strict=True), RE=result if board.has_ended() else "")
    escaped = {tag: re.sub(r"([]\\])", r"\\\1", value) for tag, value in tags.items()}
    head = "".join(f"{tag}[{value}]" for tag, value in escaped.items() if value.strip("?"))

    for tag, mark in ("AB", "X"), ("AW", "O"):
        discs = list(itertools.compress(points, (cell == mark for cell in start.to_string())))
        head += tag + "".join(discs) if discs else ""
    moves = " ".join(f";{color[0].upper()}{points[at]}" for color, at in board.colored_moves())
    root = f"FF[4]GM[2]CA[UTF-8]SZ[{board.size}]{head}PL[{start.turn[0].upper()}]"
    return f"(;{root}\n{textwrap.fill(moves, 79)})\n"


def transcript_text(board: Record) -> str:
    ending = f" ({board.outcome})" if board.outcome else ""
    event = f"# {board.event}\n" if board.event.strip("?") else ""
    return f"{event}{typed_text(board)}{ending}\n"


WRITERS = {"PGN": pgn_text, "GGF": ggf_text, "SGF": sgf_text}


def format_of(path: Path) -> str:
    return name if (name := path.suffix[1:].upper()) in WRITERS else "plain text"


def games_bytes(path: Path, games: Iterable[Record]) -> bytes:
    games, writer = list(games), WRITERS.get(format_of(path))
    # In plain text, the line after an unfinished game could pass for more of that game.
    between = "" if writer or all(game.has_ended() for game in games[:-1]) else "\n"
    return between.join(map(writer or transcript_text, games)).encode()


# ==================================================================================================
# Study
# ==================================================================================================

HUMAN = "Human"  # the person's name in a record


def before_move(game: Board, move: int) -> Board:
    if move > len(turns := game.turns()):
        raise ReversiError(f"there is no move {move}: the game has {counted(len(turns), 'move')}")
    return turns[move - 1]


class Explanation(NamedTuple):
    """The search by which an agent chose a move."""

    board: Board  # before the move
    title: str
    rows: list[SearchRow]  # empty if it has no search to show
    reason: str

    @classmethod
    def of(cls, agent: Agent, board: Board, opinion: Opinion) -> Explanation:
        title = f"{agent.name} played {board.name_of(opinion.square)} as {board.turn.title()}"
        if not isinstance(agent, NetworkAgent):
            return cls(board, f"{title}, and has no search to show.", [], "")
        rows = agent.rows_for(board, opinion)
        lead = rows[0].visits - max((row.visits for row in rows[1:]), default=-1)
        verdict = "is not the most visited, but" if lead < 0 else "was played because"
        why = opinion.reason or "the policy alone takes the highest prior"
        return cls(board, f"{title}:", rows, "" if lead > 0 else f"{rows[0].move} {verdict} {why}.")

    def figures(self) -> dict[str, list[str]]:
        """A column for each kind of figure that this search has, in the order of the rows."""
        columns = {"prior": [f"{row.prior:.1%}" for row in self.rows]}
        if any(row.visits for row in self.rows):
            columns["visits"] = [f"{row.visits:,}" for row in self.rows]
        if any(row.value is not None for row in self.rows):
            values = (row.value for row in self.rows)
            columns["value"] = ["-" if value is None else f"{value:+.2f}" for value in values]
        return columns


class Place:
    """A node in the tree of a game. Each move or resignation makes a child."""

    def __init__(self, game: Record, parent: Place | None, why: Explanation | None = None) -> None:
        self.game = game  # up to here, under the names of who played the latest move
        self.why = why  # if an agent played that move
        self.path: list[Place] = [*parent.path, self] if parent else [self]  # from the start
        self.children: list[Place] = []
        if parent:
            parent.children.append(self)

    def leaves(self) -> Iterator[Place]:
        if not self.children:
            yield self
        for child in self.children:
            yield from child.leaves()


class Study:
    """A game as a tree, and who plays it. The terminal and the window only draw it.

    Two pointers say all else: `end` is the game's last place, and `shown` is what the person sees.
    Any line that does not lead to `end` is a variation.
    """

    def __init__(
        self, record: Record, agents: Mapping[str, Agent], move: int | None = None
    ) -> None:
        self.record = record  # as it was read
        self.agents = dict(agents)  # by colour. The person has the others
        self.both_sides = False  # whether the person moves for the agents too
        self.review: Review | None = None
        self.has_own_move = False
        self._is_frozen = bool(move)
        self._files: dict[Path, list[Record]] = {}  # what it has saved

        last, place = record.copy(), None
        for board in [*record.turns(), *list(record.history())[-1:] * bool(record.outcome)]:
            place = Place(Record.of(board, record.players, imposed=record.imposed), place)
        if not record.outcome:
            last.pass_if_forced()
        elif place:
            place.game.pass_if_forced()
        self.end = self.shown = Place(last, place)
        if move:
            self.shown = self.end.path[before_move(record, move).move_number() - 1]

    @property
    def board(self) -> Record:
        return self.shown.game

    @property
    def place(self) -> int:
        """How many moves lead to the board that is shown."""
        return len(self.shown.path) - 1

    def is_closed(self) -> bool:
        """A game that has ended, or was opened at a move, never changes."""
        return self._is_frozen or self.end.game.has_ended()

    def fork(self, place: Place | None = None) -> int | None:
        """After how many moves the way to that place leaves the game. None if it does not."""
        pairs = enumerate(itertools.zip_longest((place or self.shown).path, self.end.path))
        return next((at - 1 for at, (ours, games) in pairs if ours and ours is not games), None)

    def line(self) -> list[Place]:
        """The whole game or variation in which the shown place lies."""
        place = self.end if self.fork() is None else self.shown
        while place is not self.end and place.children:
            place = place.children[-1]
        return place.path

    def own_colors(self) -> list[str]:
        return [color for color in COLORS if self.both_sides or color not in self.agents]

    def agent_to_move(self) -> Agent | None:
        """The agent that has the side to move on the shown board."""
        is_agents = self.board.turn not in self.own_colors() and not self.board.has_ended()
        return self.agents[self.board.turn] if is_agents else None

    def is_live(self) -> bool:
        """Whether play goes on from here by itself: at the end of an open game or a variation."""
        return not self.is_closed() if self.shown is self.end else self.shown is self.line()[-1]

    def players(self) -> tuple[str, str]:
        own = self.own_colors()
        black, white = (HUMAN if color in own else self.agents[color].name for color in COLORS)
        return black, white

    def replace_agents(self, agent: Agent) -> None:
        self.agents = dict.fromkeys(self.agents, agent)

    def play(self, square: int, why: Explanation | None = None) -> str:
        """Play a square or RESIGN, and say so. In an open game, this line becomes the game."""
        imposed = self.board.imposed if self.place >= self.board.imposed else 0

        game = Record.of(self.board, self.players(), date=today(), imposed=imposed)
        if square == RESIGN and not why and self.agent_to_move():  # while the agent thinks
            game.resign(other_color(game.turn))
        news = f"{result_text(game)}." if game.outcome else play_and_announce(game, square)
        self.has_own_move |= not why and square != RESIGN

        self.shown = Place(game, self.shown, why)
        if not self.is_closed():
            self.end = self.shown
        return news

    def go_to(self, place: int) -> None:
        line = self.line()
        self.shown = line[min(max(place, 0), len(line) - 1)]

    def back(self) -> None:
        """Return to the game, where the variation left it."""
        if (fork := self.fork()) is not None:
            self.shown = self.end.path[fork]

    def _stops(self, places: Sequence[Place]) -> list[Place]:
        """Those where the person is to move. One who only watches stops at every move."""
        return [place for place in places if place.game.turn in (self.own_colors() or COLORS)]

    def undo(self) -> None:
        if not (earlier := self._stops(self.shown.path[:-1])):
            raise ReversiError("there is no move of yours to take back")
        has_resigned = self.board.outcome and self.shown.path[-2] is earlier[-1]
        self.shown = earlier[-2:][0] if has_resigned else earlier[-1]  # a resignation is no move

    def redo(self) -> None:
        if not (later := self.line()[self.place + 1 :]):
            raise ReversiError("there is no move to redo")
        self.shown = [*self._stops(later), later[-1]][0]

    def why(self) -> Explanation:
        """Of an agent's latest move, up to the place that is shown."""
        if not (known := [place.why for place in self.shown.path if place.why]):
            raise ReversiError(
                "no agent has moved since you opened this game, so there is no search"
            )
        return known[-1]

    def record_of(self, place: Place) -> Record:
        """A variation is marked as one."""
        game = place.game.copy()
        if (fork := self.fork(place)) is not None:
            game.event = f"Variation from move {fork + 1}"
        return game

    def records(self) -> list[Record]:
        """The game, and then each variation that holds a move which no other line does."""
        leaves = [leaf for leaf in self.end.path[0].leaves() if leaf is not self.end]
        kept = [self.end]
        for leaf in sorted(leaves, key=lambda leaf: -len(leaf.path)):
            if not any(holds(other.game, leaf.game) for other in kept):
                kept.append(leaf)
        return [self.record_of(place) for place in (self.end, *leaves) if place in kept]

    def save(self, path: Path, games: list[Record]) -> str:
        """It replaces only a file of its own, and keeps that unless `games` hold all of it."""
        earlier = self._files.get(path, [])
        if os.path.lexists(path) and not earlier:
            raise ReversiError(f"{path} exists already; choose another name")
        require_writable(path)
        held = [one for one in earlier if any(holds(game, one) for game in games)]
        write_keeping_old(path, games_bytes(path, games), dispensable=games_bytes(path, held))
        self._files[path] = games
        return f"Saved {path} as {format_of(path)}."

    def is_saved(self, path: Path) -> bool:
        """Whether that file holds all that was played."""
        if path not in self._files or not path.is_file():
            return False
        return path.read_bytes() == games_bytes(path, self.records())

    def print_transcripts(self) -> None:
        """On leaving. Each reads back as the same game."""
        game, *variations = self.records()
        for variation in variations:
            print(f"Variation: {typed_text(variation)}")
        if game.played():
            print(f"Transcript: {typed_text(game)}", flush=True)


def holds(game: Record, other: Record) -> bool:
    """Whether `game` has all the moves of another from the same start, and its early end."""
    moves = other.played()
    if other.outcome:
        return (game.played(), game.outcome) == (moves, other.outcome)
    return game.played()[: len(moves)] == moves


# ==================================================================================================
# Reports
# ==================================================================================================


def shell_words(*words: object) -> str:
    quote = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return quote([str(word) for word in words])


def program() -> str:
    """What the user typed to start this."""
    script = Path(sys.argv[0])
    return shell_words("python", script) if script.suffix == ".py" else "reversi-rl"


def report(as_json: bool, content: Mapping[str, Any], lines: Iterable[str]) -> None:
    """Every result has two forms: JSON for programs, and lines for people."""
    if text := json.dumps(content, allow_nan=False) if as_json else "\n".join(lines):
        print(text, flush=True)


def report_training(trained: TrainedNetwork, metrics: Sequence[Metrics], path: Path) -> None:
    seconds = trained.seconds
    took = f"{seconds / 60:.1f} minutes" if seconds >= 60 else f"{seconds:.1f} seconds"
    print(f"Trained on {counted(trained.episodes, 'game')} in all, which took {took}.")
    for line in metrics[-1:]:
        match = f"{line['opponent']} in {counted(line['games'], 'game')}"
        print(f"The network alone, with no search, scored {line['score']:.1%} against {match}")
        margin = f"with a mean margin of {line['mean_margin']:+.1f} discs"
        print(f"(95% interval {span(line['score_ci'], '.1%')}), {margin}.")
    if is_from(previous := companion(path, ".previous.pt"), trained.run):
        say(f"The network from before is kept as {previous}.")

    flags: list[object] = ["--checkpoint", path]
    if path == default_checkpoint(trained.size):
        flags = [] if trained.size == BOARD_SIZE.default else ["--board-size", trained.size]
    say(f"Saved {path}" + (f" and {companion(path, '.jsonl')}." if metrics else "."))
    say("Next, eval adds the search, which makes it much stronger. Or play against it:")
    say(f"  {program()} {shell_words('eval', '--agent', 'mcts', *flags)}")
    say(f"  {program()} {shell_words('play', '--human-first', *flags)}")


def match_lines(match: Match) -> Iterator[str]:
    agent, opponent = match.agents
    yield f"{agent.name} against {opponent.name} on {board_name(match.games[0].board.size)}"
    networks = {player.trained for player in match.agents if player.trained}
    for label, player in ("Agent", agent), ("Opponent", opponent):
        file = f" ({player.trained.path})" if player.trained and len(networks) > 1 else ""
        description = AGENTS[re.split("[: ]", player.name)[0]].description
        yield printable(f"{label:13}{description}{file}")
    yield str(match.result())


def match_content(match: Match, level: Sequence[float]) -> dict[str, Any]:
    """`level` is the ladder's estimate and its interval, or empty."""
    return {
        **asdict(match.result()),
        "agent": match.agents[0].name,
        "opponent": match.agents[1].name,
        "level": level[0] if level else None,
        "level_ci": level[1:] or None,
    }


def level_text(level: float, *interval: float) -> str:
    figure = f"{level:.1f} ({span(interval, '.1f')})"
    if min(LEVELS) <= level <= max(LEVELS):
        return f"Plays like level {figure}"
    end = f"below level {min(LEVELS)}" if level < min(LEVELS) else f"above level {max(LEVELS)}"
    return f"Plays {end}, where the levels end: roughly {figure}"


def report_ratings(ratings: Sequence[Rating], as_json: bool) -> None:
    width = max(len("Player"), *(len(rating.name) for rating in ratings))
    lines = [f"{'Player':{width}}    Elo    95% interval  Score  Games"]
    for name, elo, interval, score, games in ratings:
        figures = f"{elo:+5.0f}  {span(interval, '+.0f'):>14}"
        lines.append(f"{name:{width}}  {figures}  {percent(score):>5}  {games:5}")
    report(as_json, {"players": [rating._asdict() for rating in ratings]}, lines)


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def report_losses(agent: Agent, losses: Sequence[float], as_json: bool) -> None:
    rate, mean = losses.count(0) / len(losses), sum(losses) / len(losses)
    content = {"positions": len(losses), "best_move_rate": rate, "mean_disc_loss": mean}
    title = f"{agent.name} on {counted(len(losses), 'position')}"
    report(as_json, content, [title, f"Best move       {rate:.1%}", f"Mean disc loss  {mean:.2f}"])


def look_at_all(review: Review, bar: tqdm[Any]) -> None:
    for step, at in enumerate(iter(review.next_position, None)):
        review.look_at(at)
        bar.update(step < review.game.move_number())  # the second looks come on top
    bar.clear()


def start_words(source: str, number: int | None, game: Board, checkpoint: object) -> list[object]:
    """The flags by which `play` opens a game that was reviewed. `source` may be its file."""
    is_file = os.path.isfile(source) and source.isprintable()
    start = os.path.join(os.curdir, source) if source[:1] == "-" else source
    flags = {
        "--start": start if is_file else typed_text(game),
        "--game": number if is_file else None,
        "--board-size": None if game.size == BOARD_SIZE.default else game.size,
        "--checkpoint": checkpoint,
    }
    return [word for flag, value in flags.items() if value for word in (flag, value)]


def review_header(reviewer: Reviewer) -> str:
    if reviewer.agent.unit() != "disc":
        return (
            "This network learned only who wins, so its estimates, marked ~, are\n"
            "points for how sure it is. They are not discs.\n"
            "The other figures are exact discs of final margin."
        )
    return (
        "Figures are discs of final margin. ~ marks an estimate; the others are exact.\n"
        "With the shipped network and default flags, estimates are typically off by\n"
        "1 to 3 discs at 18 empty squares. Earlier in the game, or with less search or\n"
        "training, expect more."
    )


def review_lines(review: Review, start: Sequence[object]) -> Iterator[str]:
    """`start` are the flags that name the game to `play`."""
    moves = review.moves()
    yield "  No.  Side   Move  Best   Loss  Black's lead"
    for number, color, move, best, loss, exact, lead, _ in moves.values():
        lost, ahead = discs_text(loss, exact), discs_text(lead, exact, "+")
        yield f"  {number:3}  {color.title()}  {move:4}  {best:4} {lost:>6}  {ahead:>12}"

    all_exact = all(move.exact for move in moves.values())
    totals = review.total_losses().items()
    yield "Total loss: " + ", ".join(f"{c.title()} {discs_text(n, all_exact)}" for c, n in totals)
    for color in COLORS:
        worst = [moves[at] for at in review.worst() if moves[at].color == color]
        named = (
            f"{m.number}. {m.move} (lost {discs_text(m.loss, m.exact)}, best {m.best})"
            for m in worst
        )
        yield f"{color.title()}'s worst moves: {', '.join(named) or 'none'}"

    for at in sorted(review.worst()):
        board, worst_move = review.boards[at], moves[at]
        yield f"\nMove {worst_move.number}, {side_to_move(board)} to play:\n{board}"
        lost = discs_text(worst_move.loss, worst_move.exact)
        yield f"Played {worst_move.move}, losing {lost}. Better: {' '.join(worst_move.line[:12])}"
        again = shell_words("play", *start, "--move", worst_move.number)
        yield printable(f"Try it again: {program()} {again}")


def ranking_lines(
    board: Board, ranking: Sequence[RatedMove], policy: Mapping[str, float]
) -> Iterator[str]:
    yield f"\n{board}\n{side_to_move(board)} to move, best first:"
    yield "  Move   Score    Loss  Policy"
    for move, score, exact, _ in ranking:
        loss = discs_text(ranking[0].score - score, exact and ranking[0].exact)
        lead = discs_text(score, exact, "+")
        yield f"  {move:4} {lead:>7} {loss:>7} {percent(policy.get(move)):>7}"
    yield f"Best line: {' '.join(ranking[0].line[:12])}"


def report_review(number: int, review: Review, as_json: bool, start: Sequence[object]) -> None:
    game, agent = review.game, review.reviewer.agent
    moves, ranking = review.moves(), review.ranking(len(review.played))
    policy = agent.trained.policy(game) if agent.trained else {}
    black, white = game.count()
    content = {
        "transcript": game.transcript(),
        "black": black,
        "white": white,
        "unit": f"{agent.unit()}s",
        "players": game.players,
        "moves": [move._asdict() for move in moves.values()],
        "ranking": [
            {"move": move, "score": score, "exact": exact, "policy": policy.get(move)}
            for move, score, exact, _ in ranking
        ],
        "total_loss": review.total_losses(),
        "worst": [moves[at].number for at in review.worst()],
    }

    result = result_text(game) if game.has_ended() else f"Unfinished, Black {black}, White {white}"
    names = [name or "?" for name in game.players]
    players = "" if names == ["?", "?"] else "{} (Black) against {}. ".format(*names)
    as_game = [f"\nGame {number}: {players}{result}.", *review_lines(review, start)]
    lines = as_game if moves else [f"\nPosition {number}: {result}."]
    report(as_json, content, [*lines, *(ranking_lines(game, ranking, policy) if ranking else ())])


def report_solution(
    search: Search, solution: Solution, pruned_nodes: int, title: str, args: argparse.Namespace
) -> None:
    """`pruned_nodes` is what a search without pruning would have taken with it, or else 0."""
    board = search.board
    line = [board.name_of(square) for square in search.main_line(solution)]
    move = None if board.is_over() else board.name_of(solution.square)
    content = {
        "move": move,
        "score": solution.score,
        "nodes": search.nodes,
        "exact": solution.exact,
        "line": line,
        **({"nodes_with_pruning": pruned_nodes} if pruned_nodes else {}),
    }

    estimated = f"estimated by {args.evaluator or DEFAULT_EVALUATOR}, depth {search.depth}"
    kind = "discs, exact" if solution.exact else estimated
    saving = f" ({pruned_nodes:,} with pruning, which saves {1 - pruned_nodes / search.nodes:.0%})"
    lines = [
        f"{title}: {side_to_move(board)} to move\n{board}",
        *(search.drawing() if isinstance(search, DrawnSearch) else ()),
        f"Best move  {move or 'none; the game is over'}",
        f"Score      {solution.score:+} for {board.turn.title()} ({kind})",
        f"Main line  {' '.join(line) or '-'}",
        f"Nodes      {search.nodes:,}{saving if pruned_nodes else ''}\n",
    ]
    report(args.json, content, lines)


# ==================================================================================================
# GTP engine
# ==================================================================================================


class GtpClock:
    """One side's clock: main time, then periods of so many seconds for so many moves."""

    RESERVE = 0.05  # seconds for each move, to reply and for a search's last step

    def __init__(self, main: float = math.inf, period: float = 0, stones: float = 0) -> None:
        self.is_unlimited = bool(period and not stones)  # as GTP 2 has it
        self.seconds = main if stones or (main and not period) else math.inf
        self.stones = 0.0  # to play in those seconds; 0 in the main time
        self._overtime = period / stones if stones else 0  # for each move

    def allowance(self, board: Board) -> float:
        moves = self.stones or board.empties() / 2 + 1
        seconds = self.seconds / moves + (0 if self.stones else self._overtime)
        return max(0.8 * seconds - self.RESERVE, 0)

    def spend(self, seconds: float) -> None:
        self.seconds = 0 if self.stones == 1 else max(self.seconds - seconds, 0)
        self.stones = max(self.stones - 1, 0)


class GtpEngine:
    """Speaks GTP version 2 for an agent. A command that fails changes nothing."""

    COLOR = "(?:b|w|black|white)"
    NUMBER = r"[-+]?(?:\d{1,18}\.?\d*|\.\d+)"

    def __init__(self, agent_for: Callable[[int], Agent], size: int) -> None:
        self.agent_for, self.agent = agent_for, agent_for(size)
        self.boards = [Board(size)]  # one for each play or genmove, to undo
        self.running = True
        self._set_clocks()
        # Each command's syntax, and what it does. Komi has no effect.
        self.commands: dict[str, tuple[str, Callable[..., str | None]]] = {
            "protocol_version": ("", lambda: "2"),
            "name": ("", lambda: "reversi_rl"),
            "version": ("", lambda: __version__),
            "known_command": (r"\S+", lambda name: str(name in self.commands).lower()),
            "list_commands": ("", lambda: "\n".join(self.commands)),
            "quit": ("", self._quit),
            "list_games": ("", lambda: "Othello"),
            "set_game": (r"\S+", self._set_game),
            "boardsize": ("[0-9]{1,9}", self._boardsize),
            "clear_board": ("", lambda: self._boardsize(self.boards[0].size)),
            "komi": (self.NUMBER, lambda _: None),
            "time_settings": (" ".join([self.NUMBER] * 3), self._set_clocks),
            "time_left": (f"{self.COLOR} {self.NUMBER} {self.NUMBER}", self._time_left),
            "play": (self.COLOR + " (?:[a-z][0-9]{1,2}|pass)", self._play),
            "genmove": (self.COLOR, self._genmove),
            "undo": ("", self._undo),
            "showboard": ("", lambda: f"{self.boards[-1].turn} to move\n{self.boards[-1]}"),
            "final_score": ("", self._final_score),
        }

    def reply(self, line: str) -> str:
        """The whole reply to a line; empty for a blank line or a comment."""
        words = re.sub(r"[\x00-\x08\x0a-\x1f\x7f\ufeff]", "", line).partition("#")[0].split()
        if not words:
            return ""
        label = words.pop(0) if re.fullmatch("[0-9]+", words[0]) else ""
        try:
            if not words or words[0] not in self.commands:
                raise ReversiError("unknown command")
            syntax, action = self.commands[words[0]]
            if not re.fullmatch(syntax, arguments := " ".join(words[1:]).lower()):
                raise ReversiError("syntax error")
            return f"={label} {action(*arguments.split()) or ''}\n\n"
        except ReversiError as error:
            return f"?{label} {printable(str(error))}\n\n"

    def serve(self) -> None:
        while self.running and (line := read_line(MAX_GTP_LINE)) is not None:
            reply = self.reply(line) if len(line) < MAX_GTP_LINE else "? line too long\n\n"
            print(reply, end="", flush=True)

    def _quit(self) -> None:
        self.running = False

    def _set_clocks(self, *settings: str) -> None:
        self._time_settings = settings
        self._clocks = {color[0]: GtpClock(*map(float, settings)) for color in COLORS}

    def _time_left(self, color: str, seconds: str, stones: str) -> None:
        if not (clock := self._clocks[color[0]]).is_unlimited:
            clock.seconds, clock.stones = float(seconds), float(stones)

    def _set_game(self, game: str) -> None:
        if game not in ("othello", "reversi"):
            raise ReversiError("unsupported game")

    def _boardsize(self, size: str | int) -> None:
        if int(size) != self.boards[0].size:
            try:
                replaced, self.agent = self.agent, self.agent_for(int(size))
            except ReversiError as error:
                notice(str(error))
                raise ReversiError("unacceptable size") from None
            replaced.close()
        self.boards = [Board(int(size))]
        self._set_clocks(*self._time_settings)

    def _turn_of(self, color: str) -> Board:
        """A copy of the game, past the other side's pass if that was left unwritten."""
        board = self.boards[-1].copy()
        if not board.turn.startswith(color):
            board.pass_if_forced()
        return board

    def _play(self, color: str, move: str) -> None:
        board = self._turn_of(color)
        if not (board.is_over() and move == "pass"):
            if not board.turn.startswith(color) or move not in board.legal_moves():
                raise ReversiError("illegal move")
            board.push(move)
        self.boards.append(board)

    def _genmove(self, color: str) -> str:
        board = self._turn_of(color)
        if not board.turn.startswith(color) and not board.is_over():
            raise ReversiError(f"it is {board.turn}'s turn")
        clock, began = self._clocks[color[0]], time.monotonic()
        limit = Limit(seconds=clock.allowance(board))
        move = board.name_of(self.agent.opinions([board], limit)[0].square if board.moves else PASS)
        clock.spend(time.monotonic() - began)
        if move != "resign":
            self._play(color, move)
        return move

    def _undo(self) -> None:
        if len(self.boards) == 1:
            raise ReversiError("cannot undo")
        self.boards.pop()

    def _final_score(self) -> str:
        if not self.boards[-1].is_over():
            raise ReversiError("cannot score")
        return margin_text(self.boards[-1])


# ==================================================================================================
# HTTP server
# ==================================================================================================

MAX_BODY_BYTES = 4096
MAX_CONNECTIONS = 512
MAX_UNPRINTED_TEXTS = 10_000
IDLE_SECONDS = 60
POLL_SECONDS = 5


class Table:
    """The one game on a server. Whoever calls a method holds `changed`, its one lock."""

    def __init__(self, size: int, seated: str | None, show: Callable[[str], object]) -> None:
        self.board, self.game = Board(size), 1
        self.seated = seated  # the colour of the built-in player
        self.last: dict[str, Any] | None = None  # the latest finished game
        self.changed = threading.Condition()
        self._show = show

    def _is_stale(self, game: int | None, ply: int | None) -> bool:
        return game not in (None, self.game) or ply not in (None, len(self.board.plies))

    def place(self, x: int, y: int, color: str | None, game: int | None, ply: int | None) -> str:
        board = self.board
        if self._is_stale(game, ply):
            return "Stale"
        if not board.is_over() and (color not in (None, board.turn) or board.turn == self.seated):
            return "Invalid color"
        on_board = 0 <= x < board.size and 0 <= y < board.size
        if not on_board or not board.moves >> (y * board.size + x) & 1:
            return "Failed"
        self._play(y * board.size + x)
        return "Success"

    def _play(self, square: int) -> None:
        news = f"Game {self.game}: {play_and_announce(self.board, square)}"
        if self.board.is_over():
            news += f" {result_text(self.board)}."
            self.last = self._game_state()
        self._show(f"{news}\n{self.drawing()}")
        self.changed.notify_all()

    def reset(self, game: int | None) -> str:
        if self._is_stale(game, None):
            return "Stale"
        self.board, self.game = Board(self.board.size), self.game + 1
        self.changed.notify_all()
        return "OK"

    def play_seat(self, agent: Agent) -> NoReturn:
        """Move for the seated colour for ever. It takes the lock itself, but not to think."""
        while True:
            with self.changed:
                while self.board.turn != self.seated or self.board.is_over():
                    self.changed.wait(1)
                board, game = self.board.copy(), self.game
            move = agent.choose(board)
            with self.changed:
                if not self._is_stale(game, len(board.plies)):
                    self._play(board.parse(move))

    def winner(self) -> str:
        result = f"{self.board.winner.upper()} WIN" if self.board.winner else "EVEN"
        return result if self.board.is_over() else ""

    def drawing(self) -> str:
        black, white = self.board.count()
        turn = f"Turn {self.board.move_number()}: {self.board.turn.upper()}"
        return f"{turn} (X Black {black}, O White {white})\n{self.board}\n"

    def bits(self, color: str) -> str:
        if color not in COLORS:
            return "Invalid color"
        marks = str.maketrans("XO-", "+- " if color == "black" else "-+ ")
        cells, size = self.board.to_string().translate(marks), self.board.size
        return "".join(cells[row * size :][:size] + "\n" for row in range(size))

    def _game_state(self) -> dict[str, Any]:
        black, white = self.board.count()
        return {
            "game": self.game,
            "moves": list(map(self.board.name_of, self.board.plies)),
            "black": black,
            "white": white,
            "winner": self.winner(),
        }

    def state(self, game: int | None, ply: int | None) -> dict[str, Any]:
        """Given the game and ply that a client knows, waits a while for something newer."""
        if game is not None and ply is not None:
            self.changed.wait_for(lambda: self._is_stale(game, ply), POLL_SECONDS)
        return {
            **self._game_state(),
            "size": self.board.size,
            "ply": len(self.board.plies),
            "turn": self.board.turn.upper(),
            "legal": self.board.legal_moves(),
            "last": self.last,
        }


# For each path: its method, and its answer from the table and the request's fields.
ROUTES: dict[str, tuple[str, Callable[..., str | dict[str, Any]]]] = {
    "/stone": ("PUT", lambda table, x, y, c, game, ply: table.place(x, y, c, game, ply)),
    "/reset": ("POST", lambda table, game, **_: table.reset(game)),
    "/now/color": ("GET", lambda table, **_: table.board.turn.upper()),
    "/board": ("GET", lambda table, **_: table.drawing()),
    "/board/bits": ("GET", lambda table, c, **_: table.bits(c or table.board.turn)),
    "/winner": ("GET", lambda table, **_: table.winner()),
    "/state": ("GET", lambda table, game, ply, **_: table.state(game, ply)),
}


@contextlib.contextmanager
def printer_that_never_waits() -> Iterator[Callable[[str], None]]:
    """The game outlives its audience: what a slow or absent reader cannot take is dropped."""
    texts: queue.SimpleQueue[str] = queue.SimpleQueue()  # Ctrl-C in `put` can jam a plain Queue

    def keep_printing() -> None:
        for text in iter(texts.get, ""):
            if sys.stdout is sys.__stdout__:  # past Python's buffer, whose lock it might never free
                os.write(1, f"{text}\n".encode())
            else:
                print(text, flush=True)

    def show(text: str) -> None:
        if texts.qsize() < MAX_UNPRINTED_TEXTS:
            texts.put(text)

    with Background(keep_printing, at_once=False).beside_block(stop=lambda: texts.put("")):
        yield show


def request_fields(text: str) -> dict[str, Any]:
    """The fields of JSON, a form or {c=BLACK,x=3,y=2}. Raises ValueError for anything else."""
    text = text.strip().strip("'")  # cmd.exe leaves the quotes on
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(text), dict):
            return fields
    if text.startswith("{") and text.endswith("}"):
        text = re.sub(r"[\s\"]", "", text[1:-1]).replace(",", "&").replace(":", "=")
    pairs = urllib.parse.parse_qsl(text, keep_blank_values=True, strict_parsing=True)
    if len(dict(pairs)) != len(pairs):
        raise ValueError("a field is repeated")
    return dict(pairs)


def whole_number(value: Any) -> int | None:
    if value is not None and not re.fullmatch("-?[0-9]{1,18}", str(value)):
        raise ValueError("not a whole number")
    return None if value is None else int(value)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class TableHandler(http.server.BaseHTTPRequestHandler):
    server: TableServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True  # or each reply on a kept-alive connection waits 40 ms
    timeout = IDLE_SECONDS

    def _refusal(self, path: str) -> tuple[int, str] | None:
        host, origin = self.headers.get("Host", "localhost"), self.headers.get("Origin")
        foreign_host = self.server.local and not is_loopback(re.sub(r":\d+$", "", host))
        length = ",".join(self.headers.get_all("Content-Length", ["0"]))
        size = int(length) if re.fullmatch("[0-9]{1,18}", length) else -1
        method = ROUTES[path][0] if path in ROUTES else None
        faults = {  # the first one counts
            (403, "Foreign Host or Origin"): foreign_host or origin not in (None, f"http://{host}"),
            (411, "Send a Content-Length, not chunks"): "Transfer-Encoding" in self.headers,
            (400, "Bad Content-Length"): size < 0,
            (413, f"The body is over {MAX_BODY_BYTES} bytes"): size > MAX_BODY_BYTES,
            (404, f"No such route; there are {', '.join(ROUTES)}"): method is None,
            (405, f"Use {method}"): method != self.command,
        }
        return next((reply for reply, applies in faults.items() if applies), None)

    def _answer(self, path: str, fields: Mapping[str, Any]) -> str | dict[str, Any]:
        numbers = {name: whole_number(fields.get(name)) for name in ("x", "y", "game", "ply")}
        color = None if fields.get("c") is None else str(fields["c"]).lower()
        if path == "/stone" and None in (numbers["x"], numbers["y"]):
            raise ValueError("a coordinate is missing")
        with self.server.table.changed:
            return ROUTES[path][1](self.server.table, c=color, **numbers)

    def _handle(self) -> None:
        if self.server.fileno() < 0:  # it has stopped; in a notebook, this thread outlives it
            self.close_connection = True
            return None

        path, _, query = self.path.partition("?")
        if refusal := self._refusal(path):
            self.close_connection = True  # the body was not read
            return self._reply(*refusal)
        length = int(self.headers.get("Content-Length", "0"))
        body = self.rfile.read(length)
        try:
            if len(body) < length:
                raise ValueError("the body was cut short")
            fields = dict(urllib.parse.parse_qsl(query)) | request_fields(body.decode("utf-8-sig"))
            answer = self._answer(path, fields)
        except (ValueError, RecursionError):
            answer = "Error, json syntax"
        return self._reply(200, answer)

    do_GET = do_PUT = do_POST = do_DELETE = do_PATCH = do_OPTIONS = _handle  # noqa: N815

    def _reply(self, status: int, answer: str | dict[str, Any]) -> None:
        is_text = isinstance(answer, str)
        body = str(answer if is_text else json.dumps(answer)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain" if is_text else "application/json")
        self.send_header("Content-Length", str(len(body)))
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        """The board is the log."""


class TableServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = sys.platform != "win32"  # there it would share a busy port
    request_queue_size = 128

    def __init__(self, table: Table, host: str, port: int) -> None:
        self.table = table
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), TableHandler)
        except (OSError, TypeError, UnicodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "not a host name"
            raise ReversiError(
                f"cannot listen on port {port} of {host}: {cause}; change --port or --host"
            ) from None
        self.local = is_loopback(str(self.server_address[0]))
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_address[1]}"

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return threading.active_count() < MAX_CONNECTIONS

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # a client that hung up is no news
            super().handle_error(request, client_address)


# ==================================================================================================
# HTTP bot
# ==================================================================================================


REPLY_SECONDS = 20  # well above the time for which a server may hold a question
MAX_REPLY_BYTES = 2**16


class ServerState(NamedTuple):
    game: int
    board: Board
    last_game: int  # the number of the latest finished game, or 0
    last_board: Board


class TableClient:
    def __init__(self, url: str) -> None:
        try:
            parts = urllib.parse.urlsplit(url if "://" in url else f"http://{url}")
            if parts.scheme != "http" or not parts.hostname:
                raise ValueError(url)
            self.connection = http.client.HTTPConnection(parts.hostname, parts.port, REPLY_SECONDS)
        except (ValueError, http.client.InvalidURL):
            raise ReversiError(f"{quoted(url)} is not a URL like {DEFAULT_URL}") from None
        self.url, self.prefix = url, parts.path.rstrip("/")

    def ask(self, method: str, route: str, **fields: int | str) -> str:
        """Requests name their game and ply, so it is safe to repeat one on a new connection."""
        query = urllib.parse.urlencode(fields)
        for _ in range(2):
            try:
                self.connection.request(method, f"{self.prefix}{route}?{query}")
                with self.connection.getresponse() as response:  # its finaliser would drop a Ctrl-C
                    body = response.read(MAX_REPLY_BYTES)
                # A server may die in mid-reply. Then `length` counts the bytes that never came.
                if response.length and len(body) < MAX_REPLY_BYTES:
                    raise http.client.IncompleteRead(body, response.length)
                return body.decode(errors="replace")
            except (OSError, ValueError, http.client.HTTPException):
                self.connection.close()
        raise RunError(f"the server at {self.url} is not there or went away; start 'serve'")

    def state(self, **known: int) -> ServerState:
        reply = self.ask("GET", "/state", **known)
        try:
            state = json.loads(reply)
            last = state["last"] or {"game": 0, "moves": []}
            return ServerState(
                game=int(state["game"]),
                board=Board.from_transcript(" ".join(state["moves"]), state["size"]),
                last_game=int(last["game"]),
                last_board=Board.from_transcript(" ".join(last["moves"]), state["size"]),
            )
        except (ValueError, LookupError, TypeError, RecursionError, ReversiError):
            raise RunError(f"{self.url} is not a game server: it said {quoted(reply)}") from None


def bot_games(client: TableClient, agent: Agent, color: str) -> Iterator[Board]:
    """Play one colour game after game, and yield each game of ours that ends."""
    state = client.state()
    joined = state.game, len(state.board.plies)
    ours: set[tuple[int, int]] = set()  # the game and ply of each move that we made
    taken = RunError(f"the {color} seat is taken by another player; choose the other --color")

    def require_our_moves(game: int, board: Board) -> None:
        for ply, (mover, square) in enumerate(board.colored_plies()):
            was_our_turn = mover == color and square != PASS and (game, ply) >= joined
            if was_our_turn and (game, ply) not in ours:
                raise taken

    reported = state.last_game
    while True:
        board, known = state.board, {}
        if state.last_game > reported:
            reported = state.last_game
            require_our_moves(reported, state.last_board)
            if any(game == reported for game, _ in ours):
                yield state.last_board
            ours = {(game, ply) for game, ply in ours if game >= reported}
        require_our_moves(state.game, board)

        if board.is_over():
            client.ask("POST", "/reset", game=state.game)
        elif board.turn == color:
            y, x = divmod(board.parse(agent.choose(board)), board.size)
            move = {"x": x, "y": y, "game": state.game, "ply": len(board.plies)}
            reply = client.ask("PUT", "/stone", c=color.upper(), **move)
            if reply == "Success":
                ours.add((state.game, len(board.plies)))
            elif reply != "Stale":
                raise taken
        else:
            known = {"game": state.game, "ply": len(board.plies)}
        state = client.state(**known)


# ==================================================================================================
# Terminal
# ==================================================================================================

TERMINAL_HELP = f"""\
  f5          play a square (+ marks the legal ones, and [ ] the last move)
  level N     play against level N, from 1 (easy) to {len(LEVELS)} (full strength)
  hint        score every legal move by a strong search
  why         show the search behind the agent's latest move
  review      find the mistakes in the game so far
  undo, redo  go back to your last move, or forward to your next
  back        leave a variation for the game as it was played
  board       draw the board again
  moves       list the moves so far
  save FILE   write the whole game; .pgn, .sgf or .ggf sets the format
  resign      give the game up
  new         start a new game
  quit        stop, and print the moves"""


def terminal_discs() -> dict[str | None, str]:
    """How to draw each kind of square: in colour on a terminal, and as plain text elsewhere."""
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return {"black": "X", "white": "O", None: "."}
    locale = next(filter(None, map(os.environ.get, ("LC_ALL", "LC_CTYPE", "LANG"))), "")
    # East Asian terminals draw the round disc twice as wide.
    rounded = "utf" in sys.stdout.encoding.lower() and not locale.startswith(("ja", "ko", "zh"))
    black, white = "●●" if rounded else "XO"
    return {"black": f"\x1b[38;5;16m{black}", "white": f"\x1b[38;5;231m{white}", None: "."}


def terminal_board(board: Board) -> str:
    discs, names = terminal_discs(), square_names(board.size)
    felt, reset = ("\x1b[48;5;28;38;5;226m", "\x1b[0m") if discs["black"] != "X" else ("", "")
    lines = ["    " + "  ".join(name[0] for name in names[: board.size])]
    for row in range(board.size):
        cells = ""
        for square in range(row * board.size, (row + 1) * board.size):
            mark = "+" if board.moves >> square & 1 else discs[board.disc(names[square])]
            left, right = "[]" if square == board.last_square() else "  "
            cells += f"{felt}{left}{mark}{felt}{right}"
        lines.append(f"{row + 1:2} {cells}{reset}".rstrip())

    for color, count in zip(COLORS, board.count(), strict=True):
        lines.append(f"   {felt} {discs[color]} {reset} {color.title()} {count}")
    return "\n".join(lines[:-1]) + lines[-1]


def explanation_lines(why: Explanation) -> Iterator[str]:
    yield why.title
    columns, has_lines = why.figures(), any(len(row.line) > 1 for row in why.rows)
    if why.rows:
        yield f"  Move{''.join(f'{name.title():>8}' for name in columns)}{'  Line' * has_lines}"
    for row, *figures in zip(why.rows, *columns.values(), strict=True):
        line = f"  {' '.join(row.line[:12])}" if has_lines else ""
        yield f"  {row.move:4}{''.join(f'{one:>8}' for one in figures)}{line}"
    yield from textwrap.wrap(why.reason, 79)


class TerminalGame:
    """Draws a study as text, and passes on what is typed."""

    def __init__(self, study: Study, options: AgentOptions) -> None:
        self.study = study
        self._options = options  # for hints, whose network is loaded only if one is asked for
        self._level_options = options_for_levels(next(iter(study.agents.values())), options)

    def play(self) -> None:
        study = self.study
        against = " against ".join(agent.name for agent in study.agents.values())
        who = f"{against}. Enter plays the next move"
        if study.own_colors():
            who = f"You are {study.own_colors()[0].title()} against {against}"
        say(f"{who}. Type help for the commands.")
        if study.own_colors() and self._options.networks.has_any():
            say(f"For an easier or harder opponent, type level N: from 1 (easy) to {len(LEVELS)}.")
        if study.record.must_pass() and study.is_live():
            print(f"{study.record.turn.title()} must pass.")

        # A program that plays through a pipe counts on the end of its game to end this too.
        stays = study.is_closed() or is_at_a_keyboard()
        if study.own_colors() and (agent := study.agent_to_move()):
            self._answer(agent)
        while self._show_and_ask(stays):
            pass

    def _show_and_ask(self, stays: bool) -> bool:
        """Up to the next change of the board. Returns False if the person has left."""
        study = self.study
        while study.own_colors() and study.is_live() and (agent := study.agent_to_move()):
            self._answer(agent)

        board = study.board
        print(f"\n{terminal_board(board)}")
        if board.is_over():
            print(f"{result_text(board)}.")
        agent_gave_up = board.outcome and other_color(board.outcome.winner) in study.agents
        if (board.is_over() or agent_gave_up) and not stays:
            return False

        while self.study.board is board:
            line = typed_line(f"{'' if study.fork() is None else 'Variation. '}{self._prompt()}: ")
            if line is None or plain(line) in ("quit", "exit", "q"):
                return False
            if not line.strip() and (agent := study.agent_to_move()):
                self._answer(agent)
                continue
            try:
                self._obey(line.strip())
            except ReversiError as error:  # even a full disk must not end the game
                say(f"{error}. Try again, or type help.")
        return True

    def _answer(self, agent: Agent) -> None:
        sys.stdout.flush()
        board = self.study.board
        (opinion,) = agent.opinions([board])
        news = self.study.play(opinion.square, Explanation.of(agent, board, opinion))
        is_level = isinstance(agent, LevelAgent)  # which keeps its estimate to itself
        estimate = "" if is_level else agent.estimate_text(opinion, board.turn)
        print(news + (estimate and f" Estimate: {estimate}."))

    def _prompt(self) -> str:
        board = self.study.board
        if board.has_ended():
            return "Game over (review, level N, new, undo, save FILE, quit)"
        if self.study.agent_to_move():
            return f"Enter plays {board.turn.title()}'s move"
        return f"Your move ({' '.join(board.legal_moves())})"

    def _obey(self, line: str) -> None:
        study, board = self.study, self.study.board
        word, *rest = line.split(maxsplit=1) or ["help"]
        commands: dict[str, Callable[[], object]] = {
            "help": lambda: print(TERMINAL_HELP),
            "?": lambda: print(TERMINAL_HELP),
            "undo": study.undo,
            "redo": study.redo,
            "back": self._back,
            "why": lambda: list(map(say, explanation_lines(study.why()))),
            "board": lambda: print(f"\n{terminal_board(board)}"),
            "moves": self._list_moves,
            "level": lambda: self._change_level("".join(rest)),
            "review": self._review,
            "save": lambda: self._save("".join(rest)),
            "new": self._new_game,
        }
        if plain(word) in commands:
            commands[plain(word)]()
        elif board.has_ended():
            raise ReversiError("the game is over")
        elif plain(word) == "hint":
            self._hint(board)
        elif study.agent_to_move():
            raise ReversiError(f"{board.turn.title()}'s move is the agent's; press Enter")
        elif plain(word) == "resign":
            print(study.play(RESIGN))
        else:
            print(study.play(board.parse("".join(line.split()))))

    def _back(self) -> None:
        study = self.study
        study.back()
        if study.own_colors() and study.agent_to_move() and study.shown is not study.end:
            study.redo()

    def _list_moves(self) -> None:
        moves = enumerate(map(self.study.board.name_of, self.study.board.played()), 1)
        print(textwrap.fill("  ".join(f"{number}.{move}" for number, move in moves) or "No moves."))

    def _change_level(self, typed: str) -> None:
        if not self.study.own_colors():
            raise ReversiError("you only watch, and so have no opponent to change")
        if agent_kind(spec := f"level:{plain(typed)}") != "level":
            raise ReversiError(f"level needs a number from 1 to {len(LEVELS)}, such as: level 3")
        self.study.replace_agents(agent := build_agent(spec, self._level_options))
        say(
            f"You now play against {agent.name}."
            + " Type new for a game." * self.study.board.has_ended()
        )

    def _review(self) -> None:
        game, networks = self.study.record_of(self.study.line()[-1]), self._options.networks
        if not game.played():
            raise ReversiError("there is no move to review yet")
        review = Review(game, default_reviewer(networks))
        with progress_bar(game.move_number(), "position") as bar:
            look_at_all(review, bar)
        print(review_header(review.reviewer))
        report_review(
            1, review, False, start_words(typed_text(game), None, game, networks.checkpoint)
        )

    def _save(self, typed: str) -> None:
        """The whole line that is shown."""
        if not (name := typed.strip("'\"")) or not name.isprintable():
            raise ReversiError("save needs a file name, such as: save game.pgn")
        game = self.study.record_of(self.study.line()[-1])
        say(self.study.save(Path(os.path.expanduser(name)), [game]))

    def _new_game(self) -> None:
        self.study.print_transcripts()
        self.study = Study(Record.of(Board(self.study.board.size)), self.study.agents)

    def _hint(self, board: Board) -> None:
        reviewer = default_reviewer(self._options.networks)
        best, *_ = ranking = reviewer.scores(board)
        estimate = reviewer.agent.estimate_text(Opinion(PASS, best.score, best.exact), board.turn)
        print(f"Hint: {best.move}. Estimate: {estimate}.")
        print("Your final margin after each move, where ~ marks an estimate:")
        if reviewer.agent.unit() != "disc":
            print("This network learned only who wins, so a figure with ~ is not in discs.")
        for move, score, exact, _ in ranking:
            print(f"  {move:4}{discs_text(score, exact, '+'):>5}")


def is_at_a_keyboard() -> bool:
    """A notebook has no terminal, but puts its own box in the place of `input`."""
    return not inspect.isbuiltin(input) or bool(sys.stdin and sys.stdin.isatty())


def typed_line(prompt: str) -> str | None:
    """None at the end of the input."""
    if not is_at_a_keyboard():
        print(prompt, end="", flush=True)
        line = read_line(1000)
        print()  # no terminal echoed a line end
        return line

    with contextlib.suppress(ImportError):
        importlib.import_module("readline")  # with which the arrow keys edit and recall
    try:
        return input(prompt)[:1000]
    except (EOFError, KeyboardInterrupt) as ending:
        print()
        if isinstance(ending, KeyboardInterrupt):
            raise
        return None


# ==================================================================================================
# Window
# ==================================================================================================

FLIP_SECONDS = 0.35


class WindowGame:
    """What the window shows of a study. One search runs at a time, and nothing waits for it."""

    def __init__(self, study: Study, agent: Agent, options: AgentOptions) -> None:
        self.study = study
        self.agent = agent
        self.switches = {"scores": False, "estimate": False, "why": False}
        self.before: Board = study.board  # what the animation starts from
        self.news = self.estimate = ""
        self.is_unsaved = False  # whether the latest try to save has failed

        self._options = options
        self._level_options = options_for_levels(agent, options)
        self._first_agents = list(study.agents)  # their colours. With none, the window asks
        self._file = Path()
        self._moved_at = -math.inf
        self._told_of = study.shown  # to which the news and the animation belong
        self._level: int | None = None  # chosen, but not yet loaded
        self._scores: dict[str, list[RatedMove]] = {}  # by position, outside the review
        self._answer: tuple[Explanation, Opinion] | None = None
        self.search = Background(int)  # the one that is running, or the latest

    def animation(self) -> float:
        """How far the latest flips have come, from 0 to 1."""
        return min(1.0, (time.monotonic() - self._moved_at) / FLIP_SECONDS)

    def choosing_color(self) -> bool:
        return not self.study.agents and not self.study.is_closed()

    def choose_color(self, color: str) -> None:
        self.study.agents = {other_color(color): self.agent}

    def agents_turn(self) -> bool:
        return self.study.is_live() and self.study.agent_to_move() is not None

    def scores(self) -> list[RatedMove]:
        """Those of the board that is shown, as far as they are known."""
        study = self.study
        if study.review and study.fork() is None:
            return study.review.ranking(study.place)
        return self._scores.get(study.board.to_string(), [])

    def why(self) -> Explanation | None:
        """While that is switched on, the search behind the agent's latest move."""
        try:
            if self.switches["why"] and not (why := self.study.why()).rows:
                raise ReversiError(why.title)
        except ReversiError as error:
            self.switches["why"], self.news = False, str(error)
        return why if self.switches["why"] else None

    def status(self) -> str:
        board = self.study.board
        if board.has_ended():
            return result_text(board).replace(". ", " (")
        if self.choosing_color():
            return "Choose your colour"
        if self.agents_turn():
            return "Thinking..."
        is_yours = self.study.is_live() and not self.study.both_sides
        return "Your move" if is_yours else f"Move {board.move_number()}, {board.turn.title()}"

    def click(self, square: int) -> None:
        """The person takes the side to move, and the agent the other."""
        board = self.study.board
        if board.moves >> square & 1 and not self.agents_turn() and not board.has_ended():
            if not self.study.both_sides or not self.study.agents:
                self.choose_color(board.turn)
            self._play(square)

    def can_resign(self) -> bool:
        return not self.study.is_closed() and not self.choosing_color()

    def resign(self) -> None:
        if self.can_resign():
            self.study.shown = self.study.end
            self._play(RESIGN)

    def play_on(self) -> None:
        """The person is to play on from here, as the side to move."""
        if not self.study.board.has_ended() and not self.agents_turn():
            self.news = f"Click a square to play on from here, as {self.study.board.turn.title()}."

    def switch(self, name: str) -> None:
        self.switches[name] ^= True

    def switch_sides(self) -> None:
        self.study.both_sides ^= True

    def close_overlays(self) -> bool:
        """Returns whether there was one."""
        was_open = self.switches["why"] or self.switches["scores"]
        self.switches["why" if self.switches["why"] else "scores"] = False
        return was_open

    def mistakes(self) -> list[int]:
        """The places of the worst moves: the person's own first, and then the other side's."""
        if not (review := self.study.review):
            return []
        names = dict(zip(COLORS, review.game.players, strict=True))
        return sorted(review.worst(), key=lambda at: (names[review.boards[at].turn] != HUMAN, at))

    def go_to_mistake(self, direction: int) -> None:
        """The next or the previous one. From any other place, the first or the last."""
        self.study.back()
        if mistakes := self.mistakes()[::direction]:
            here = mistakes.index(self.study.place) if self.study.place in mistakes else -1
            self.study.go_to(mistakes[(here + 1) % len(mistakes)])

    def undo(self) -> None:
        with contextlib.suppress(ReversiError):
            self.study.undo()

    def save(self) -> None:
        """The game and its variations. Each game has one file, which only grows."""
        self.switches["why"] = False  # which would hide the news
        games = self.study.records()
        if not any(game.played() for game in games):
            self.news = "There is no move to save yet."
            return

        stem = time.strftime("reversi-%Y%m%d-%H%M")
        names = (Path(f"{stem}-{n}.pgn" if n > 1 else f"{stem}.pgn") for n in itertools.count(1))
        free_names = (name for name in names if not os.path.lexists(name))
        path = self._file if self._file.name else next(free_names)
        try:
            self.news, self._file = self.study.save(path, games), path
        except (ReversiError, OSError) as error:
            self.news = f"{str(error).partition(';')[0]}."  # without the advice to name another
        self.is_unsaved = not self.study.is_saved(path)
        notice(self.news)

    def keep(self) -> bool:
        """Save all that the person has played. Returns False if that fails."""
        if self.study.has_own_move and not self.study.is_saved(self._file):
            self.save()
            return not self.is_unsaved
        return True

    def leave(self) -> None:
        """Also after Ctrl-C, or an engine that fails."""
        try:
            self.study.print_transcripts()
        finally:  # there may be no terminal left
            self.keep()

    def restart(self) -> None:
        if not self.keep():
            return
        self.study.print_transcripts()
        record = self.study.record
        record = Record.of(record.origin()) if record.has_ended() else record
        self.study = Study(record, dict.fromkeys(self._first_agents, self.agent))
        self._file, self.is_unsaved = Path(), False
        self._told_of, self._moved_at = self.study.shown, -math.inf  # so that the news stays

    def choose_level(self, level: int) -> None:
        if self._options.networks.has_any():
            self._level = level
        else:
            self.news = "The levels need a network; train one"

    def update(self) -> bool:
        """Use the latest search's answer, or start the most urgent one. False if all is at rest."""
        study, board, review = self.study, self.study.board, self.study.review
        if study.shown is not self._told_of:  # after a jump
            self._told_of, self._moved_at, self.news, self.estimate = study.shown, -math.inf, "", ""
        if not self.search.done():
            return True
        self.search.result()  # raises what went wrong there
        is_scored = not board.moves or (review and study.fork() is None) or self.scores()

        if self._level:
            level, self._level = self._level, None
            self._start_search(self._seat, level)
        elif self.agents_turn():
            if not self._answer or self._answer[0].board is not board:
                self._start_search(self._think, board)
            elif self.animation() == 1:
                why, opinion = self._answer
                self._play(opinion.square, why)
                self.estimate = self.agent.estimate_text(opinion, board.turn)
        elif study.is_closed() and not review:
            self._start_search(self._begin_review, study)
        elif self.switches["scores"] and not is_scored:
            self._start_search(self._score, board)
        elif review and (at := review.next_position(study.place)) is not None:
            self._start_search(review.look_at, at)
        else:
            return self.animation() < 1
        return True

    def _start_search(self, work: Callable[..., Any], *arguments: Any) -> None:
        """It is noted first, so that it gets ended even if Ctrl-C comes while its thread starts."""
        self.search = Background(work, *arguments, at_once=False)
        self.search.start()

    def _begin_review(self, study: Study) -> None:
        study.review = Review(study.end.game, default_reviewer(self._options.networks))

    def _seat(self, level: int) -> None:
        self.agent, self._answer = build_agent(f"level:{level}", self._level_options), None
        self.study.replace_agents(self.agent)

    def _think(self, board: Board) -> None:
        (opinion,) = self.agent.opinions([board])
        self._answer = Explanation.of(self.agent, board, opinion), opinion

    def _score(self, board: Board) -> None:
        self._scores[board.to_string()] = default_reviewer(self._options.networks).scores(board)

    def _play(self, square: int, why: Explanation | None = None) -> None:
        self.before, self._moved_at = self.study.board, time.monotonic()
        # The agent moves again at once after the person's pass, which must stay readable.
        passed = self.before.plies[-1:] == [PASS] and self.agents_turn()
        news = self.study.play(square, why)
        self.news = f"You passed. {news}" if passed else news
        if square == RESIGN:  # the status says it
            self.news = ""

        self._told_of, self._answer = self.study.shown, None


class Canvas:
    """Draws on a window of any size, in a layout of 90 by 62 units."""

    def __init__(self, pygame: Any, screen: Any) -> None:
        self.pygame = pygame
        self.screen = screen
        width, height = self.shape = screen.get_size()
        self._unit = min(width / 90, height / 62)
        self._origin = (width - 90 * self._unit) / 2, (height - 62 * self._unit) / 2
        self._font = functools.cache(lambda height: pygame.font.Font(None, max(8, height)))
        self._sprite = functools.cache(self._smooth_circle)

    def pixel(self, x: float, y: float) -> tuple[int, int]:
        return round(self._origin[0] + x * self._unit), round(self._origin[1] + y * self._unit)

    def point(self, pixel: tuple[int, int]) -> tuple[float, float]:
        return (pixel[0] - self._origin[0]) / self._unit, (pixel[1] - self._origin[1]) / self._unit

    def box(self, x: float, y: float, width: float, height: float) -> Any:
        (left, top), (right, bottom) = self.pixel(x, y), self.pixel(x + width, y + height)
        return self.pygame.Rect(left, top, right - left, bottom - top)

    def card(self, color: str, box: Any, outline: int = 0) -> None:
        self.pygame.draw.rect(self.screen, color, box, outline, round(0.7 * self._unit))

    def line(self, color: str, *points: tuple[float, float]) -> None:
        self.pygame.draw.lines(self.screen, color, False, [self.pixel(*at) for at in points], 2)

    def circle(self, color: str, x: float, y: float, radius: float, squeeze: float = 1) -> None:
        across = max(2, 2 * round(radius * self._unit))
        sprite = self._sprite(color, max(1, round(across * squeeze)), across)
        self.screen.blit(sprite, sprite.get_rect(center=self.pixel(x, y)))

    def text(self, text: str, x: float, y: float, height: float, color: str, at: str = "") -> float:
        """`at` names the text's point on (x, y); without it, the text wraps. Returns its foot."""
        wrap = 0 if at else max(25, round(26 * self._unit))

        image = self._font(round(height * self._unit)).render(text, True, color, None, wrap)
        place = self.screen.blit(image, image.get_rect(**{at or "topleft": self.pixel(x, y)}))
        return self.point(place.bottomleft)[1]

    def shortened(self, text: str, height: float, room: float) -> str:
        """With dots for what does not fit."""
        font, text = self._font(round(height * self._unit)), text[:80]
        tries = [text, *(f"{text[:end]}..." for end in reversed(range(len(text))))]
        return next((one for one in tries if font.size(one)[0] <= room * self._unit), "")

    def _smooth_circle(self, color: str, width: int, height: int) -> Any:

        large = self.pygame.Surface((4 * width, 4 * height), self.pygame.SRCALPHA)
        large.fill((*self.pygame.Color(color)[:3], 0))
        self.pygame.draw.ellipse(large, color, large.get_rect())
        return self.pygame.transform.smoothscale(large, (width, height))


class Painter:
    """Draws a game or its review, and knows what lies under the mouse."""

    BACKGROUND, CARD, FELT, GRID = "#1d2329", "#2e3842", "#217a4f", "#1d3a33"
    TEXT, FAINT = "#eef1f4", "#97a3ae"
    DISCS: ClassVar = {"black": "#14161a", "white": "#f4f2ec"}
    BEST, MISTAKE, VARIATION = "#ffc857", "#e4572e", "#2f6690"  # each means this and nothing else
    KEYS = "H scores", "U take back", "B both sides", "E estimate", "S save", "W why"
    WALKING = (
        "Arrows, Home, End: step      N, P: next, previous mistake      "
        "G: back to the game      R: restart      Esc: quit"
    )
    LETTERS: ClassVar = {"prior": "P", "visits": "N", "value": "Q"}
    GRAPH = 62, 36.5, 26, 10  # x, y, width and height

    def __init__(self, canvas: Canvas, size: int) -> None:
        self.canvas = canvas
        self.size = size
        self._cell = 55 / size
        self._colors = {one: canvas.box(62, 29 + 6.6 * i, 26, 6) for i, one in enumerate(COLORS)}

        self._levels = {level: canvas.box(59.4 + 2.6 * level, 49.5, 2.4, 3) for level in LEVELS}
        self._way_back = canvas.box(62, 32.5, 26, 3.4)
        self._resign = canvas.box(62, 43, 26, 3.4)  # clear of the colours, for a double click

    def centre(self, square: int) -> tuple[float, float]:
        row, col = divmod(square, self.size)
        return 4 + (col + 0.5) * self._cell, 4 + (row + 0.5) * self._cell

    def square_at(self, pixel: tuple[int, int]) -> int | None:
        col, row = ((along - 4) // self._cell for along in self.canvas.point(pixel))
        on_board = 0 <= row < self.size and 0 <= col < self.size
        return int(row * self.size + col) if on_board else None

    def click(self, game: WindowGame, pixel: tuple[int, int]) -> None:
        study = game.study
        if game.switches["why"]:  # an earlier position is shown, so this is no move
            game.switch("why")
        elif level := next((n for n, box in self._levels.items() if box.collidepoint(pixel)), 0):
            game.choose_level(level)
        elif (square := self.square_at(pixel)) is not None:
            game.click(square)
        elif game.choosing_color():
            for color in (one for one, box in self._colors.items() if box.collidepoint(pixel)):
                game.choose_color(color)
        elif game.can_resign() and self._resign.collidepoint(pixel):
            game.resign()
        elif self._way_back.collidepoint(pixel):
            study.back()

        elif study.review and self.canvas.box(*self.GRAPH).collidepoint(pixel):
            left, _, width, _ = self.GRAPH
            study.back()
            study.go_to(
                round((self.canvas.point(pixel)[0] - left) / width * len(study.review.played))
            )

    def draw(self, game: WindowGame) -> None:
        self.canvas.screen.fill(self.BACKGROUND)
        study, fork = game.study, game.study.fork()
        self._draw_grid(self.FELT if fork is None else self.VARIATION)
        if why := game.why():
            self._draw_discs(why.board, why.board, 1)
            self._draw_search(why)
            return

        self._draw_discs(study.board, game.before, game.animation())
        if not game.agents_turn() and not study.board.has_ended():
            self._draw_moves(game)
        if study.review:
            self._draw_swing(study.review, study.place if fork is None else fork)
        self._draw_players(game)
        self._draw_panel(game)
        self._draw_buttons(game)
        self._draw_controls(game)

    def _disc(self, color: str, x: float, y: float, radius: float, squeeze: float = 1) -> None:
        self.canvas.circle("#00000050", x + radius / 16, y + radius / 10, radius, squeeze)
        self.canvas.circle(self.DISCS[color], x, y, radius, squeeze)

    def _frame(self, color: str, square: int) -> None:
        """Marks the move that was played."""
        (x, y), half = self.centre(square), 0.475 * self._cell
        self.canvas.card(color, self.canvas.box(x - half, y - half, 2 * half, 2 * half), 3)

    def _draw_grid(self, felt: str) -> None:
        canvas = self.canvas
        canvas.card(felt, canvas.box(4, 4, 55, 55))
        for line, name in enumerate(square_names(self.size)[: self.size]):
            edge, middle = 4 + line * self._cell, 4 + (line + 0.5) * self._cell
            canvas.text(name[0], middle, 2.3, 2.4, self.FAINT, "center")
            canvas.text(str(line + 1), 2.2, middle, 2.4, self.FAINT, "center")
            if line:
                canvas.line(self.GRID, (edge, 4), (edge, 58.9))
                canvas.line(self.GRID, (4, edge), (58.9, edge))

    def _draw_discs(self, board: Board, before: Board, progress: float) -> None:
        for square, name in enumerate(square_names(self.size)):
            if color := board.disc(name):
                turning = progress < 1 and before.disc(name) == other_color(color)
                squeeze = abs(math.cos(math.pi * progress)) if turning else 1
                shown = other_color(color) if turning and progress < 0.5 else color
                self._disc(shown, *self.centre(square), 0.41 * self._cell, squeeze)
        if (last := board.last_square()) is not None:
            self.canvas.circle(self.FAINT, *self.centre(last), 0.09 * self._cell)

    def _draw_search(self, why: Explanation) -> None:
        """Each move's figures on its square, and its line beside the board."""
        canvas, cell, columns = self.canvas, self._cell, why.figures()
        meanings = {
            "prior": "how likely the network alone is to play the move",
            "visits": "how often the search tried it",
            "value": f"how good it is for {why.board.turn.title()}, from -1 to +1",
        }
        has_room = self.size <= 8  # for words. Smaller squares get the textbook's letters
        labels = {name: name for name in meanings} if has_room else self.LETTERS
        legend = [
            f"{name.title()}{'' if has_room else f' ({labels[name]})'}: {meanings[name]}."
            for name in columns
        ]
        top = canvas.text(why.title, 62, 4, 2.8, self.TEXT)
        for text in filter(None, [why.reason, *legend, "The played move has a frame."]):
            top = canvas.text(text, 62, top + 0.7, 2.1, self.FAINT)
        canvas.text("W, Esc or a click: back to the game", 4, 60.7, 2, self.FAINT, "midleft")

        if lines := [" ".join(row.line[:9]) for row in why.rows if len(row.line) > 1]:
            top = canvas.text("The lines that it expects:", 62, top + 1.4, 2.3, self.TEXT) + 0.6
            spacing = min(2.2, (59 - top) / len(lines))
            for number, line in enumerate(lines):
                fitting = canvas.shortened(line, spacing, 26)
                canvas.text(fitting, 62, top + number * spacing, spacing, self.TEXT, "topleft")

        self._frame(self.TEXT, why.board.square_of(why.rows[0].move))
        label_height, height = (0.19 * cell, 0.23 * cell) if has_room else (0.27 * cell,) * 2
        half = (0.41 if has_room else 0.38) * cell
        for number, row in enumerate(why.rows):
            x, y = self.centre(why.board.square_of(row.move))
            for at, (name, figures) in enumerate(columns.items()):
                level = y + 0.25 * cell * (at - (len(columns) - 1) / 2)
                canvas.text(labels[name], x - half, level, label_height, self.TEXT, "midleft")
                canvas.text(figures[number], x + half, level, height, self.TEXT, "midright")

    def _draw_moves(self, game: WindowGame) -> None:
        """A dot or a score on each legal move, and a frame on the line's own next move."""
        study, cell = game.study, self._cell
        scores = game.scores() if game.switches["scores"] else []
        for square in () if scores else squares_of(study.board.moves):
            self.canvas.circle("#ffffff55", *self.centre(square), 0.11 * cell)

        for move, score, exact, _ in scores:
            x, y = self.centre(study.board.square_of(move))
            color = self.BEST if score == scores[0].score else self.TEXT
            figure, label = f"{score:+}" if score else "0", "lead" if exact else "est. lead"
            self.canvas.text(figure, x, y - 0.08 * cell, 0.46 * cell, color, "center")
            self.canvas.text(label, x, y + 0.22 * cell, 0.26 * cell, color, "center")

        for following in study.line()[study.place + 1 :][:1]:
            is_mistake = study.fork() is None and study.place in game.mistakes()
            if not following.game.outcome:
                self._frame(self.MISTAKE if is_mistake else self.TEXT, following.game.played()[-1])

    def _reviewed_move(self, study: Study) -> ReviewedMove | None:
        is_on_game = study.review and study.fork() is None
        return study.review.moves().get(study.place) if study.review and is_on_game else None

    def _verdict(self, study: Study) -> str:
        if not (move := self._reviewed_move(study)):
            return ""
        played = f"{move.color.title()} played {move.move} (framed)"
        if not move.loss:
            return f"{played}, a best move."
        unit = "disc" if move.exact or not study.review else study.review.reviewer.agent.unit()
        lost = ("" if move.exact else "about ") + counted(move.loss, unit)
        return f"{played}, and lost {lost}.\nBetter: {' '.join(move.line[:7])}"

    def _estimate(self, game: WindowGame) -> str:
        """In a review it is the review's, and else that of the agent's latest move."""
        review, move = game.study.review, self._reviewed_move(game.study)
        if not review or not move:
            return f"Estimate: {game.estimate}" if game.estimate else "No estimate for this board"
        after = Opinion(PASS, move.black_lead, move.exact)
        return f"After {move.move}: {review.reviewer.agent.estimate_text(after, 'black')}"

    def _draw_swing(self, review: Review, place: int) -> None:
        """A move stands at the place where it is played, with the lead that it left."""
        canvas, (left, top, width, height) = self.canvas, self.GRAPH
        canvas.card(self.CARD, canvas.box(*self.GRAPH))
        leads = {at: move.black_lead for at, move in review.moves().items()}
        reach = max(8, *map(abs, leads.values()), 0)

        def point(at: int, lead: float) -> tuple[float, float]:
            across = min(1, at / max(1, len(review.played)))
            return left + width * across, top + height * (0.5 - 0.27 * lead / reach)

        for side, y in ("Black", top + 0.3), ("White", top + height - 1.4):
            canvas.text(f"{side} ahead (scale: {reach})", left + 0.6, y, 1.7, self.FAINT)

        canvas.line(self.BACKGROUND, point(0, 0), point(len(review.played), 0))
        canvas.line(self.FAINT, point(place, reach), point(place, -reach))
        if len(leads) > 1:
            canvas.line(self.TEXT, *itertools.starmap(point, leads.items()))
        for at in review.worst():  # a disc of who erred
            canvas.circle(self.MISTAKE, *point(at, leads.get(at, 0)), 0.75)
            canvas.circle(self.DISCS[review.boards[at].turn], *point(at, leads.get(at, 0)), 0.5)

    def _draw_players(self, game: WindowGame) -> None:
        canvas, study, board = self.canvas, game.study, game.study.board
        is_played = study.agents and (study.fork() is not None or not study.is_closed())
        names = study.players() if is_played else study.end.game.players
        losses = study.review.total_losses() if study.review and study.fork() is None else {}
        for index, (color, count) in enumerate(zip(COLORS, board.count(), strict=True)):
            top = 4 + 6.6 * index
            canvas.card(self.CARD, canvas.box(62, top, 26, 6))
            if board.turn == color and not board.has_ended():
                canvas.card(self.FAINT, canvas.box(62, top, 26, 6), 2)
            self._disc(color, 65.2, top + 3, 2.1)

            player = {HUMAN: "You"}.get(names[index], names[index].strip("?")) or color.title()
            height = 2.5 if len(player) <= 12 else 2.1
            player = canvas.shortened(printable(player), height, 14)
            canvas.text(player, 68.4, top + (2 if losses else 3), height, self.TEXT, "midleft")
            if losses and study.review:
                moves, loss = study.review.moves().values(), losses[color]
                label = "total loss" if len(moves) == len(study.review.played) else "loss so far"
                is_exact = all(move.exact for move in moves)
                amount = counted(loss, "disc") if is_exact else f"about {loss}"
                canvas.text(f"{label} {amount}", 68.4, top + 4.3, 1.9, self.FAINT, "midleft")

            canvas.text(str(count), 85, top + 2.4, 3.8, self.TEXT, "center")
            canvas.text("discs", 85, top + 4.6, 1.7, self.FAINT, "center")

    def _draw_panel(self, game: WindowGame) -> None:
        canvas, study = self.canvas, game.study
        headline, _, aside = game.status().removesuffix(")").partition(" (")
        if game.is_unsaved:
            aside = "Not saved. S tries again, and Q quits without saving."
        elif game.switches["estimate"] and not aside:
            aside = self._estimate(game)
        elif game.switches["scores"] and game.scores() and not aside:
            aside = f"{study.board.turn.title()}'s final lead after a move, in discs. Gold is best."
        canvas.text(headline, 62, 17.8, 3.4, self.TEXT)
        foot = canvas.text(aside, 62, 20.8, 2, self.TEXT if game.is_unsaved else self.FAINT)
        foot = canvas.text(game.news or self._verdict(study), 62, foot + 0.7, 2.2, self.TEXT)
        if study.shown is study.end and game.mistakes() and not game.is_unsaved:
            canvas.text("N goes to the worst moves.", 62, foot + 0.5, 2.2, self.TEXT)
        if not game.search.done() and not game.agents_turn():
            canvas.text("analysing...", 88, 48.2, 1.9, self.FAINT, "midright")

    def _draw_buttons(self, game: WindowGame) -> None:
        canvas, fork = self.canvas, game.study.fork()
        for color, box in self._colors.items() if game.choosing_color() else ():
            canvas.card(self.CARD, box)
            _, middle = canvas.point(box.center)
            self._disc(color, 65.2, middle, 2.1)
            order = "first" if color == game.study.board.turn else "second"
            canvas.text(f"Play {color.title()}, {order}", 68.4, middle, 2.6, self.TEXT, "midleft")

        if game.can_resign():
            self._button("Resign, and review", self.CARD, self._resign)
        if fork is not None:
            self._button(f"Variation at move {fork + 1}: go back", self.VARIATION, self._way_back)

    def _button(self, label: str, color: str, box: Any) -> None:
        self.canvas.card(color, box)
        self.canvas.text(label, *self.canvas.point(box.center), 2.3, self.TEXT, "center")

    def _draw_controls(self, game: WindowGame) -> None:
        canvas = self.canvas
        canvas.text("Level", 62, 47.5, 2.2, self.FAINT)
        for level, box in self._levels.items():
            chosen = game.agent.name == f"level:{level}{game.agent.remark}"
            canvas.card(self.TEXT if chosen else self.CARD, box)
            color = self.BACKGROUND if chosen else self.TEXT
            canvas.text(str(level), *canvas.point(box.center), 2.2, color, "center")

        switches = game.switches | {"both sides": game.study.both_sides}
        for index, (key, action) in enumerate(entry.split(maxsplit=1) for entry in self.KEYS):
            x, y = 62 + 13.5 * (index % 2), 53.4 + 2.1 * (index // 2)
            canvas.text(key, x, y, 2.2, self.TEXT)
            label, color = (
                (f"{action}: on", self.TEXT) if switches.get(action) else (action, self.FAINT)
            )
            canvas.text(label, x + 2.2, y, 2.2, color)
        canvas.text(self.WALKING, 4, 60.7, 2, self.FAINT, "midleft")


def open_display() -> Any:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    pygame = optional_module("pygame", "pygame-ce")
    if not getattr(pygame, "IS_CE", False):
        raise ReversiError("this needs pygame-ce; run: pip uninstall pygame; pip install pygame-ce")
    if sys.platform == "linux":  # left to choose, SDL silently draws to nowhere without a display
        drivers = "x11,wayland" if os.environ.get("WAYLAND_DISPLAY") else "x11"
        os.environ.setdefault("SDL_VIDEODRIVER", drivers)
    try:
        pygame.display.init()
    except pygame.error:
        raise ReversiError("there is no display for a window; use 'play' in the terminal") from None
    pygame.font.init()
    return pygame


def run_window(pygame: Any, game: WindowGame) -> None:
    pygame.display.set_caption("Reversi")
    screen = pygame.display.set_mode((900, 620), pygame.RESIZABLE)
    painter, clock = Painter(Canvas(pygame, screen), game.study.board.size), pygame.time.Clock()
    pygame.key.set_repeat(300, 80)
    pygame.event.set_blocked(pygame.MOUSEMOTION)
    held = None  # only the steps repeat
    steps = {pygame.K_LEFT: -1, pygame.K_RIGHT: 1, pygame.K_HOME: -999, pygame.K_END: 999}
    actions: dict[Any, Callable[[], None]] = {
        pygame.K_h: lambda: game.switch("scores"),
        pygame.K_e: lambda: game.switch("estimate"),
        pygame.K_w: lambda: game.switch("why"),
        pygame.K_b: game.switch_sides,
        pygame.K_n: lambda: game.go_to_mistake(1),
        pygame.K_p: lambda: game.go_to_mistake(-1),
        pygame.K_g: lambda: game.study.back(),
        pygame.K_u: game.undo,
        pygame.K_s: game.save,
        pygame.K_r: game.restart,
        pygame.K_RETURN: game.play_on,
    }

    is_busy = True
    while True:
        events = pygame.event.get()
        if not events and not is_busy:
            time.sleep(0.02)  # pygame's own wait polls far more often, and is deaf to Ctrl-C
            continue
        for event in events:
            key = event.key if event.type == pygame.KEYDOWN else None
            is_escape = key == pygame.K_ESCAPE and key != held and not game.close_overlays()
            if (event.type == pygame.QUIT or is_escape) and game.keep():
                return
            if key == pygame.K_q and game.is_unsaved:
                return
            if key in steps:
                game.study.go_to(game.study.place + steps[key])
            elif key in actions and key != held:
                actions[key]()
            elif event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT:
                painter.click(game, event.pos)
            held = None if event.type == pygame.KEYUP else key or held

        if (screen := pygame.display.get_surface()).get_size() != painter.canvas.shape:
            painter = Painter(Canvas(pygame, screen), game.study.board.size)
        is_busy = game.update()
        painter.draw(game)
        pygame.display.flip()
        clock.tick(60 if game.animation() < 1 else 20)


# ==================================================================================================
# Plots
# ==================================================================================================

PANELS = {  # the title for each key of the metrics
    "score": "Score against {}",
    "mean_margin": "Mean margin in discs against {}",
    "value_loss": "Value loss",
    "policy_loss": "Policy loss",
}


class Curve(NamedTuple):
    """One metrics file."""

    name: str
    settings: dict[str, Any]  # without the seed
    seed: str
    lines: list[dict[str, Any]]

    def by_opponent(self) -> Iterator[Curve]:
        """Scores against different opponents are never joined or averaged."""
        names = dict.fromkeys(line.get("opponent") for line in self.lines)
        for name in names:
            lines = [line for line in self.lines if line.get("opponent") == name]
            title = f"{self.name} against {name}" if len(names) > 1 else self.name
            yield Curve(title, {**self.settings, "opponent": name}, self.seed, lines)

    def along(self, marks: Array, across: str, key: str) -> Array:
        """The figure `key` at the given marks, or NaN if no line has it."""
        points = [(line[across], line[key]) for line in self.lines if key in line]
        xs, ys = np.array(points or [(0, math.nan)]).T
        return np.asarray(np.interp(marks, xs, ys))


def curve_point(line: Mapping[str, Any]) -> dict[str, Any]:
    known = "episodes", "seconds", "score", *(key for key in PANELS if line.get(key) is not None)
    point = {key: float(line[key]) for key in known}
    for key, interval in ("score", line["score_ci"]), ("mean_margin", line.get("margin_ci")):
        if key in point:
            point[f"{key} low"], point[f"{key} high"] = map(float, interval or [point[key]] * 2)
    if not all(map(math.isfinite, point.values())):
        raise ValueError(line)
    return {**point, "opponent": str(line.get("opponent", "an unnamed opponent"))}


def read_curve(path: str) -> Curve:
    data, points, number = read_bytes(path, MAX_FILE_BYTES), [], 0
    try:
        for number, row in enumerate(io.StringIO(decoded(data)), 1):  # noqa: B007 - for the error
            is_torn = not row.endswith("\n") and not row.rstrip().endswith("}")
            if row.strip() and not is_torn:
                line = json.loads(row)
                points.append(curve_point(line))
                settings = {**line.get("settings", {"file": path})}
                if "budget" in settings:
                    settings["budget"] = budget_text(*settings["budget"])
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError, ReversiError):
        fault = f"{path}: line {max(1, number)} is not a line of metrics"
        raise ReversiError(f"{fault}; give the .jsonl file beside the run's checkpoint") from None
    if not points:
        raise ReversiError(f"{path} holds no metrics yet; 'train' writes them")

    for name, rules in rule_options().items():  # another rule's options set no run apart
        if str(settings.get("algo")) in LEARNERS.keys() - rules.keys():
            settings.pop(name, None)
    return Curve(str(path), settings, str(settings.pop("seed", "")), points)


def curve_groups(curves: Sequence[Curve]) -> list[tuple[str, list[Curve]]]:
    """Runs that differ only in seed, with a label that names what sets each group apart."""
    groups: dict[tuple[str, int], list[Curve]] = {}
    for index, curve in enumerate(curves):
        repeats = sum((c.settings, c.seed) == (curve.settings, curve.seed) for c in curves[:index])
        groups.setdefault((json.dumps(curve.settings, sort_keys=True), repeats), []).append(curve)

    # Take settings in turn for as long as each tells more groups apart.
    firsts = [group[0].settings for group in groups.values()]
    telling: list[str] = []

    def kinds(keys: Sequence[str]) -> int:
        return len({tuple(str(settings.get(key)) for key in keys) for settings in firsts})

    for key in dict.fromkeys(["algo", "network", *itertools.chain(*firsts)]):
        if kinds([*telling, key]) > kinds(telling):
            telling.append(key)

    labels: list[str] = []
    for first, *others in groups.values():
        traits = [f"{key} {first.settings[key]}" for key in telling if key in first.settings]
        label = f"{', '.join(traits) or 'mean'} ({1 + len(others)} seeds)".replace("_", " ")
        labels.append(printable(label if others else first.name, 80))
    unique = (
        f"{label}, no. {labels[: at + 1].count(label)}" if labels.count(label) > 1 else label
        for at, label in enumerate(labels)
    )
    return list(zip(unique, groups.values(), strict=True))


def short_names(curves: Sequence[Curve]) -> list[Curve]:
    """A file's name without its ending, and with its folder only if that tells two apart."""
    stems = [Path(curve.name).stem for curve in curves]
    return [
        curve._replace(name=curve.name.removesuffix(".jsonl") if stems.count(stem) > 1 else stem)
        for curve, stem in zip(curves, stems, strict=True)
    ]


def band_of(group: Sequence[Curve], marks: Array, across: str, key: str) -> tuple[Array, ...]:
    """The mean and its 95% interval: over the seeds, or for one run over its match's games."""
    if len(group) == 1:
        return tuple(group[0].along(marks, across, key + end) for end in ("", " low", " high"))
    figures = np.array([curve.along(marks, across, key) for curve in group])  # [seeds, marks]
    mean, reach = figures.mean(0), np.array([half_width(column) for column in figures.T])
    return mean, mean - reach, mean + reach


def new_figure(path: Path, at_exit: contextlib.ExitStack) -> Any:
    """To be saved there later, so what would stop that fails now."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf", ".jpg", ".jpeg"):
        raise ReversiError(f"cannot draw to {path}; end the name in .png, .svg, .pdf or .jpg")
    # Without parse_math, names stay text.
    style = {"text.parse_math": False, "axes.titlesize": 10, "axes.grid": True, "grid.alpha": 0.3}
    at_exit.enter_context(optional_module("matplotlib", "matplotlib").rc_context(style))
    return optional_module("matplotlib.figure", "matplotlib").Figure((10, 4), 110, layout="tight")


def save_figure(figure: Any, path: Path) -> None:
    with warnings.catch_warnings(action="ignore"):  # of letters that the font lacks
        figure.savefig(picture := io.BytesIO(), format=path.suffix[1:].lower())
    write_keeping_old(path, picture.getvalue())
    notice(f"Saved {path}.")


def shared_marks(group: Sequence[Curve], across: str, key: str) -> Array:
    """Where all the runs have the figure `key`, or the latest start if they do not overlap."""
    each = [[line[across] for line in curve.lines if key in line] for curve in group]
    if not all(each):
        return np.zeros(0)
    start, end = max(map(min, each)), min(map(max, each))
    return np.unique(np.clip(np.concatenate(each), start, max(start, end)))


def draw_curves(figure: Any, curves: Sequence[Curve], against: str) -> None:
    figure.set_figheight(7)
    across, axis_name = ("seconds", "Seconds") if against == "time" else ("episodes", "Games")
    axes_for = dict(zip(PANELS, figure.subplots(2, 2).flat, strict=True))
    score, _, *losses = axes_for.values()
    stretches = [stretch for curve in short_names(curves) for stretch in curve.by_opponent()]
    opponents = " and ".join(dict.fromkeys(one.settings["opponent"] for one in stretches))
    figure.suptitle("Bands are 95% intervals: of each match, or of several runs' mean", size=9)
    for key, axes in axes_for.items():
        axes.set(title=PANELS[key].format(printable(opponents, 60)), xlabel=axis_name)
        axes.sharex(score)

    groups = curve_groups(stretches)
    for index, (_, group) in enumerate(groups):
        for key, axes in axes_for.items():
            marks = shared_marks(group, across, key)
            marker = "." if len(group) == 1 or len(marks) == 1 else ""
            mean, low, high = band_of(group, marks, across, key)
            axes.plot(marks, mean, color=f"C{index}", marker=marker)
            for curve, end in itertools.product(group, ("", " low", " high")):
                axes.update_datalim(np.c_[marks, curve.along(marks, across, key + end)])
            measured = axes.dataLim.frozen()  # the band of two seeds would flatten all the curves
            axes.fill_between(marks, low, high, facecolor=f"C{index}", alpha=0.15)
            axes.dataLim.set(measured)

    score.set_ylim(0, 1)
    score.yaxis.set_major_formatter(lambda share, _: f"{share:.0%}")
    score.legend(score.lines, [label for label, _ in groups], fontsize=9)
    if len({str(curve.settings.get("algo")) for curve in curves}) > 1:
        for axes in losses:  # the rules' losses differ a hundredfold, and some are negative
            axes.set_yscale("symlog", linthresh=0.01)
            axes.autoscale(axis="y")
            axes.yaxis.set_major_formatter("{x:g}")


def draw_swing(axes: Any, moves: Sequence[ReviewedMove], number: int, unit: str) -> None:
    exact = [move for move in moves if move.exact]
    for part, style, label in (moves, "--", None), (exact, ".-", f"Game {number}"):
        points = [move.number for move in part], [move.black_lead for move in part]
        axes.plot(*points, style, color=f"C{number - 1}", label=label)
    axes.axhline(0, color="black", linewidth=0.8)
    title = "The game's swing: estimated (dashed) and exact (solid)"
    axes.set(xlabel="Move", ylabel=f"Black's lead in {unit}s", title=title)
    if len(axes.lines) in range(4, 31):  # two to ten games
        axes.legend()


def draw_ratings(
    figure: Any, ratings: Sequence[Rating], networks: Sequence[TrainedNetwork | None]
) -> None:
    """A row for each player. Beside that, the snapshots of a run make a curve."""
    elos = np.array([rating.elo for rating in ratings])
    errors = abs(np.array([rating.elo_ci for rating in ratings]).T - elos)  # [2, players]
    ages = np.array([trained.episodes if trained else 0 for trained in networks])
    folders = np.array([os.path.dirname(rating.name) for rating in ratings])
    runs = [name for name in dict.fromkeys(folders) if name.endswith(".snapshots")]
    runs = [name for name in runs if np.ptp(ages[folders == name])]

    figure.set_figheight(max(3, 1.2 + 0.3 * len(ratings)))
    rows, *beside = figure.subplots(1, 2 if runs else 1, squeeze=False).flat
    scale = f"Elo above {ratings[0].name[-40:]}"
    rows.errorbar(elos, range(len(elos)), xerr=errors, fmt="o", color="black", capsize=3)
    rows.set_yticks(range(len(elos)), [rating.name[-40:] for rating in ratings])
    rows.set(xlabel=scale, ylim=(len(elos) - 0.5, -0.5), title="Ratings with 95% intervals")

    for axes, name in itertools.product(beside, runs):
        own = np.flatnonzero(folders == name)
        own = own[ages[own].argsort()]
        axes.errorbar(ages[own], elos[own], errors[:, own], marker="o", capsize=3)
        axes.set(xlabel="Games trained", ylabel=scale)
        axes.legend(axes.containers, runs)


# ==================================================================================================
# Flags
# ==================================================================================================

Arguments: TypeAlias = argparse.Namespace

Flag: TypeAlias = tuple[str, dict[str, Any]]  # its name, and the options for argparse


def word_flag(name: str, text: str, default: Any = None, **options: Any) -> Flag:
    def not_empty(given: str) -> str:  # an unset shell variable must not pass for "no flag"
        if not given:
            raise ReversiError(f"{name} needs a value that is not empty")
        return given

    shown = f" (default: {default})" if default is not None else ""
    return name, {"default": default, "help": text + shown, "type": not_empty, **options}


def switch_flag(name: str, text: str, **options: Any) -> Flag:
    return name, {"action": "store_true", "help": text, **options}


def number_flag(name: str, option: Option) -> Flag:
    def parse(given: str) -> Any:
        value: object = given
        with contextlib.suppress(ValueError):
            value = int(given) if option.is_whole() else float(given)
        return checked_number(flag_name(name), value, option)

    metavar = "N" if option.is_whole() else "X"
    return word_flag(flag_name(name), option.help, option.default, type=parse, metavar=metavar)


def file_flag(name: str, text: str, default: str | None = None) -> Flag:
    return word_flag(name, text, default, metavar="FILE")


class Joined(argparse.Action):
    """Takes several words as one text, so that a printed transcript can be pasted as it is."""

    def __call__(self, parser: object, args: Arguments, words: Any, flag: object = None) -> None:
        setattr(args, self.dest, " ".join(words))


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(
            allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **options
        )

    def error(self, message: str) -> NoReturn:
        raise ReversiError(f"{message}; see '{self.prog} --help'")

    def add_flags(self, flags: Iterable[Flag | str]) -> None:
        """A text is the heading of the flags after it. Those of one `dest` exclude each other."""
        group: Any = self
        exclusive = functools.cache(lambda dest: group.add_mutually_exclusive_group())
        for flag in flags:
            if isinstance(flag, str):
                group = self.add_argument_group(flag)
            else:
                name, options = flag
                (exclusive(options["dest"]) if "dest" in options else group).add_argument(
                    name, **options
                )


DEVICE_FLAG = word_flag("--device", "where the network runs", "auto", choices=DEVICES)
SIZE_FLAG = number_flag(
    "board_size",
    BOARD_SIZE._replace(default=None, help="squares a side (default: the network's, or 8)"),
)
EVALUATOR_FLAG = word_flag(
    "--evaluator",
    f"how a search of fixed depth rates a board (default: {DEFAULT_EVALUATOR})",
    choices=EVALUATOR_WORDS,
)
MACHINE_FLAGS = (
    "the machine",
    DEVICE_FLAG,
    number_flag("threads", THREADS._replace(help="the most cores to use (default: 1)")),
)
MATCH_FLAGS = (
    number_flag("games", MATCH_GAMES),
    number_flag("seed", MATCH_SEED),
    file_flag("--openings", "a file of games to start from (default: random)"),
    switch_flag("--json", "print the result as JSON"),
)
GAME_FLAG = number_flag("game", Option(None, 1, MAX_FILE_GAMES, "take only the Nth game"))
MOVE_FLAG = number_flag("move", Option(None, 1, 10**6, "start just before the Nth move"))
INPUT_OPTIONS: dict[str, Any] = {"metavar": "INPUT", "nargs": "+", "action": Joined}
INPUT_FLAGS = (
    ("input", {"help": "a file, - (stdin), moves, a board string or 'start'", **INPUT_OPTIONS}),
    GAME_FLAG,
    switch_flag("--json", "print one line of JSON for each game or position"),
)
OPPONENTS_NETWORK = file_flag(
    "--opponent-checkpoint",
    "the opponent's network (default: the agent's; for a level, the shipped one)",
)


def network_flags(
    default: str = "yours if you have trained one, else the shipped one",
) -> list[Flag]:
    return [
        file_flag("--checkpoint", f"a network's file, or 'shipped' (default: {default})"),
        SIZE_FLAG,
    ]


def agent_flag(default: str | None, shown: str = "") -> Flag:
    return word_flag("--agent", AGENT_WORDS + shown, default, type=agent_word)


def search_flags(**others: Option) -> list[Flag | str]:
    options = itertools.starmap(number_flag, (AGENT_OPTIONS | others).items())
    return ["how an agent searches", *options, EVALUATOR_FLAG, *MACHINE_FLAGS]


def setting_flag(name: str, options: Mapping[str, Option]) -> Flag:
    """It has no default of its own, since a run that goes on keeps its settings."""
    texts = (f"{algo}: {one.help} (default: {one.default})" for algo, one in options.items())
    option = next(iter(options.values()))
    low = type(option.default)(option.low)  # its type tells whether the flag is whole
    return number_flag(name, Option(None, low, option.high, "; ".join(texts).removeprefix(": ")))


def agent_options(args: Arguments, *used_elsewhere: str) -> AgentOptions:
    """Once for each command. Every agent that it builds then shares the networks."""
    require_device(args.device)
    opponents = getattr(args, "opponent_checkpoint", None)
    networks = Networks(args.checkpoint, opponents, args.board_size, args.device)
    names = (*AGENT_OPTIONS, "evaluator", "seed", "at_exit")
    given = {name: getattr(args, name) for name in names if name in args}
    threads = allowed_cores(args.threads or 1)
    return AgentOptions(networks, threads=threads, used_elsewhere=used_elsewhere, **given)


def announced_agent(spec: str, options: AgentOptions, *others: str) -> Agent:
    """`others` are the words of the command's other players."""
    agent = build_agent(spec, options)
    announce_network("Network", agent.trained)
    note_unused(options, spec, *map(agent_word, others))
    return agent


def opposing_agent(args: Arguments, agent: Agent, options: AgentOptions) -> Agent:
    """By --opponent and --opponent-checkpoint. With the latter alone, it is like the agent."""
    other = build_agent(args.opponent or args.agent or "mcts", options.for_opponent())
    if args.opponent_checkpoint and not other.trained:
        raise ReversiError(f"{other.name} would not use --opponent-checkpoint; try mcts or policy")
    if other.trained is not agent.trained:
        announce_network("Opponent's network", other.trained, advises=False)
    return other


def one_size(args: Arguments, games: Sequence[Board]) -> int:
    sizes = sorted({game.size for game in games} | {args.board_size or games[0].size})
    if len(sizes) > 1:
        mixed = f"board sizes {sizes[0]} and {sizes[1]} are mixed here"
        raise ReversiError(f"{mixed}; use one at a time")
    return sizes[0]


def input_games(text: str, size: int, pick: int | None) -> list[Record]:
    """INPUT is a file, - for standard input, or the text itself. `size` is for transcripts."""
    if text == "-" or os.path.exists(text):
        games = read_games(text, size)
    elif plain(text) == "start":
        games = [Record.of(Board(size))]
    elif re.search(r"\w\.[a-zA-Z]{2,4}$|\w{3}/\w+$", text) and not BOARD.search(plain(text)):
        raise ReversiError(f"cannot read {text}: no such file was found")
    else:
        games = parse_games(os.fsencode(text), quoted(text.strip()), size)

    if pick and pick > len(games):
        has = counted(len(games), "game")
        raise ReversiError(f"there is no game {pick}: {quoted(text)} has {has}")
    return [games[pick - 1]] if pick else games


def output_path(name: str, *inputs: str | None) -> Path:
    if any(other and os.path.realpath(other) == os.path.realpath(name) for other in inputs):
        raise ReversiError(f"{name} is also an input; name another file to write")
    require_writable(Path(name))
    if zipfile.is_zipfile(name):
        raise ReversiError(f"{name} holds a checkpoint or an archive; name another file to write")
    return Path(name)


# ==================================================================================================
# Commands
# ==================================================================================================


Command: TypeAlias = Callable[[Arguments], None]  # its docstring is its help
COMMANDS: dict[str, tuple[Command, Sequence[Flag | str]]] = {}


def command(name: str, *flags: Flag | str) -> Callable[[Command], Command]:
    """Registers the function below it as a command."""
    return lambda run: COMMANDS.setdefault(name, (run, flags))[0]


def run_flags(*names: str) -> Iterator[Flag]:
    for name in names:
        is_setting = name in COMMON_OPTIONS
        yield (
            setting_flag(name, {"": COMMON_OPTIONS[name]})
            if is_setting
            else number_flag(name, RUN_OPTIONS[name])
        )


@command(
    "train",
    *run_flags("minutes", "episodes", "board_size"),
    file_flag("--checkpoint", "the run's file (default: checkpoints/reversi_NxN.pt)"),
    switch_flag("--overwrite", "start afresh; the earlier run is kept as NAME.old"),
    "watching it learn",
    *run_flags("eval_every", "eval_games", "snapshots"),
    "how it learns",
    word_flag("--algo", f"the learning rule (default: {DEFAULT_ALGO})", choices=list(LEARNERS)),
    *run_flags("seed", "learning_rate", "batch_size", "shaping"),
    "the network",
    word_flag(
        "--network",
        f"the trunk, which the actor and the critic share (default: {DEFAULT_TRUNK})",
        choices=list(TRUNKS),
    ),
    *run_flags("width", "depth"),
    file_flag("--init-checkpoint", "start from these weights, of any board size, or 'shipped'"),
    "settings of one learning rule",
    *itertools.starmap(setting_flag, rule_options().items()),
    "the machine",
    *run_flags("ranks", "threads"),
    DEVICE_FLAG,
)
def train_command(args: Arguments) -> None:
    """Learn by self-play, or go on with a run.

    example: train --board-size 6 --minutes 1
    The defaults of --width, --batch-size, --learning-rate, --td-lambda and
    --eval-games differ for the conv trunk, large boards and other rules;
    see docs/commands.md.
    """
    path = Path(args.checkpoint or default_checkpoint(args.board_size or BOARD_SIZE.default))
    flags = {name: getattr(args, name, None) for name in (*RUN_OPTIONS, *setting_names())}
    request = checked_request(flags, args.device, args.init_checkpoint, args.overwrite)
    metrics: list[Metrics] = []
    trained = train_run(
        replace(request, names_its_file=bool(args.checkpoint)), path, metrics.append
    )
    if trained.run:  # under torchrun, only rank 0 has written files
        report_training(trained, metrics, path)


Openings: TypeAlias = Callable[[], Iterator[Board]]  # the same endless openings for every match


def match_openings(args: Arguments, options: AgentOptions) -> tuple[Openings, AgentOptions]:
    """A file of openings may set the board size."""
    if not args.openings:
        return functools.partial(random_openings, options.size, args.seed), options
    games = games_of_file(args.openings, options.size, prefers_lines=True)
    openings = functools.partial(openings_from, games, args.seed)
    return openings, options.on_board(one_size(args, games))


def play_matches(matches: Sequence[Match], games: int, title: str = "") -> None:
    total = len(matches) * games
    shape = title + "{percentage:3.0f}%|{bar}| {n:.0f}/{total} games, {elapsed}<{remaining}"
    with progress_bar(total, "game", bar_format=shape, smoothing=0) as bar:
        for match in matches:
            with contextlib.closing(match.moves(games)) as moves:
                list(map(bar.update, moves))


def warn_about_sample(matches: Sequence[Match], games: int) -> None:
    results = [match.result() for match in matches if match.games]
    if (done := sum(result.games for result in results)) < len(matches) * games:
        kind = "match" if len(matches) == 1 else "tournament"
        notice(f"The {kind} stopped after {done} of {len(matches) * games} games.")
    note_repeats(done, sum(result.distinct_games for result in results))


@command(
    "eval",
    agent_flag("mcts"),
    word_flag("--opponent", "an agent (default: alphabeta:3, and then the levels)"),
    *network_flags(),
    "the match",
    *MATCH_FLAGS,
    OPPONENTS_NETWORK,
    file_flag("--save-games", "write the games: .pgn, .sgf, .ggf, or else transcripts"),
    file_flag("--positions", "play no match, and test it on these solved positions (OBF)"),
    *search_flags(),
)
def eval_command(args: Arguments) -> None:
    """Measure an agent in a match, or on solved positions.

    example: eval --agent mcts:120 --opponent level:5 --games 100
    With --opponent-checkpoint alone, the opponent is --agent on that network.
    """
    if args.positions:
        return score_positions(args)
    openings, options = match_openings(args, agent_options(args, "seed"))
    inputs = args.openings, args.checkpoint, args.opponent_checkpoint
    archive = output_path(args.save_games, *inputs) if args.save_games else None

    is_named = args.opponent or args.opponent_checkpoint
    agent = announced_agent(
        args.agent, options, args.opponent or (args.agent if is_named else "alphabeta")
    )
    other = opposing_agent(args, agent, options) if is_named else build_agent("alphabeta", options)
    match = Match(agent, other, openings(), args.seed)

    level: Sequence[float] = ()
    try:
        play_and_report(match, archive, args)
        if not is_named and shipped_checkpoint(options.size).exists():
            level = climb_ladder(match, options, openings, args.games)
    finally:
        if match.games:
            report(args.json, match_content(match, level), [level_text(*level)] if level else [])


def save_and_report(match: Match, archive: Path | None, as_json: bool) -> None:
    """The JSON waits for the level."""
    try:
        if archive:
            with stop_requests():  # a second Ctrl-C must not cost the games
                write_keeping_old(archive, games_bytes(archive, match.result().boards))
            notice(f"Saved {archive} as {format_of(archive)}.")
    finally:
        if not as_json:
            print("\n".join(match_lines(match)), flush=True)


def play_and_report(match: Match, archive: Path | None, args: Arguments) -> None:
    try:
        play_matches([match], args.games)
    finally:  # the games so far count, also after Ctrl-C or a failed engine
        if match.games:
            save_and_report(match, archive, args.json)
        warn_about_sample([match], args.games)


def climb_ladder(
    first: Match, options: AgentOptions, openings: Openings, games: int
) -> tuple[float, ...]:
    notice("Next it plays the levels. To skip them: Ctrl-C, or --opponent alphabeta:3")
    ladder = Ladder(first.result().mean_margin)
    try:
        for level in ladder.levels():
            opponent = build_agent(f"level:{level}", options.for_opponent())
            match = Match(first.agents[0], opponent, openings(), first.seed)
            play_matches([match], ladder.games_at(level, games), f"Against level {level}: ")
            ladder.results[level] = match.result()
    except KeyboardInterrupt:
        notice("The levels were stopped, so there is no level to report.")
        raise
    return ladder.estimate()


def score_positions(args: Arguments) -> None:
    solved, losses = read_solved_positions(args.positions), []
    size = one_size(args, [position.board for position in solved])
    agent = announced_agent(args.agent, agent_options(args, "seed").on_board(size))
    try:
        with progress_bar(len(solved), "position") as bar:
            for loss in disc_losses(agent, solved):
                losses.append(loss)
                bar.update()
    finally:
        if losses:
            report_losses(agent, losses, args.json)


def entrants_for(words: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Each player's name, and whether that names a network and not an agent."""
    for name in words:
        if (is_network := os.path.isfile(name) or name == "shipped") or agent_kind(name):
            yield name, is_network
        elif os.path.isdir(name) and (files := sorted(Path(name).glob("*.pt"))):
            yield from ((str(path), True) for path in files)
        else:
            raise ReversiError(f"{name} is no checkpoint, folder of them, or agent ({AGENT_WORDS})")


def rated_agents(
    entrants: Sequence[tuple[str, bool]], args: Arguments, options: AgentOptions
) -> list[Agent]:
    """A network plays by --agent. A word plays as it would as an opponent in `eval`."""
    agents: list[Agent] = []
    for seed, (name, is_network) in enumerate(entrants, args.seed):
        if is_network:
            networks = replace(options.networks, checkpoint=name)
            agent = build_agent(args.agent, replace(options, networks=networks, seed=seed))
            if not agent.trained:
                raise ReversiError(f"--agent {agent.name} would not use {name}; try policy or mcts")
        else:
            agent = build_agent(name, replace(options.for_opponent(), seed=seed))
            if agent.trained not in [one.trained for one in agents]:
                announce_network("Network", agent.trained)
        agents.append(agent)
    return agents


@command(
    "rate",
    word_flag("players", f"checkpoints, their folders, 'shipped', or {AGENT_WORDS}", nargs="+"),
    *MATCH_FLAGS,
    file_flag("--plot", "draw the ratings (needs matplotlib)"),
    "the players",
    word_flag("--agent", "how a checkpoint plays, such as mcts:50", "policy", type=agent_word),
    *network_flags("for an agent's word, yours or else the shipped one"),
    *search_flags(),
)
def rate_command(args: Arguments) -> None:
    """Play a round-robin, and fit Elo ratings. --games is for each pair.

    example: rate random checkpoints/reversi_8x8.snapshots alphabeta:2 --plot ratings.png
    """
    entrants = list(entrants_for(args.players))
    if len(entrants) < 2:
        raise ReversiError("rate needs two players or more")
    options = agent_options(args, "seed")
    files = (name for name, is_network in entrants if is_network and not means_shipped(name))
    size = replace(options.networks, checkpoint=next(files, args.checkpoint)).size()
    openings, options = match_openings(args, options.on_board(size))
    figure = new_figure(output_path(args.plot), args.at_exit) if args.plot else None

    agents = rated_agents(entrants, args, options)
    note_unused(options, *(args.agent if is_network else name for name, is_network in entrants))
    names = [printable(name + one.remark) for (name, _), one in zip(entrants, agents, strict=True)]

    # Neighbours first, so that a tournament that is cut short still links them all.
    pairs = sorted(itertools.combinations(range(len(agents)), 2), key=lambda p: p[1] - p[0])
    matches = {(i, j): Match(agents[i], agents[j], openings(), args.seed) for i, j in pairs}
    try:
        play_matches(list(matches.values()), args.games)
    finally:  # the games so far count, also after Ctrl-C or a failed engine
        if results := {pair: match.pairs() for pair, match in matches.items() if match.games}:
            ratings = ratings_from(names, results)
            report_ratings(ratings, args.json)
            if figure:
                draw_ratings(figure, ratings, [agent.trained for agent in agents])
                save_figure(figure, Path(args.plot))
        warn_about_sample(list(matches.values()), args.games)


GAME_FLAGS: Sequence[Flag | str] = (
    switch_flag(
        "--human-first",
        "you play Black, and move first",
        action="store_const",
        dest="human",
        const="black",
    ),
    switch_flag(
        "--agent-first", "you play White", action="store_const", dest="human", const="white"
    ),
    number_flag("level", LEVEL),
    agent_flag(None, " (default: mcts)"),
    *network_flags("yours, or else the shipped one; a level prefers the shipped one"),
    number_flag("seed", AGENT_SEED),
    "going on from a game",
    word_flag("--start", "a game or position, as analyze reads them", **INPUT_OPTIONS),
    GAME_FLAG,
    MOVE_FLAG,
)


def game_to_play(args: Arguments) -> tuple[Study, Agent, AgentOptions]:
    """The agent has no colour yet."""
    options = agent_options(args)
    new_game = [Record.of(Board(options.size))]
    record, *others = input_games(args.start, options.size, args.game) if args.start else new_game
    if others:
        notice(f"This is the first of {1 + len(others):,} games; add --game N for another.")

    options = options.on_board(one_size(args, [record]))
    study = Study(record, {}, args.move)
    needs_none = study.is_closed() and not options.networks.has_any()  # it can still be studied
    args.agent = f"level:{args.level}" if args.level else args.agent
    spec = args.agent or ("alphabeta" if needs_none else "mcts")
    return study, announced_agent(spec, options, getattr(args, "opponent", None) or spec), options


@command(
    "play",
    *GAME_FLAGS,
    "watching two agents",
    word_flag("--opponent", "this agent has White, and --agent has Black"),
    OPPONENTS_NETWORK,
    *search_flags(),
)
def play_command(args: Arguments) -> None:
    """Play in the terminal.

    example: play --human-first --level 3
    With no flag for your colour, you play White, or with --start the side to move.
    """
    if (watches := args.opponent or args.opponent_checkpoint) and args.human:
        raise ReversiError("with an opponent you only watch; drop --human-first or --agent-first")
    study, agent, options = game_to_play(args)
    human = args.human or (study.board.turn if args.start else "white")
    study.agents = {other_color(human): agent}
    if watches:
        study.agents = {"black": agent, "white": opposing_agent(args, agent, options)}

    game = TerminalGame(study, options)
    args.at_exit.callback(lambda: game.study.print_transcripts())
    game.play()


@command("gui", *GAME_FLAGS, *search_flags())
def gui_command(args: Arguments) -> None:
    """Play in a window, and review the game (needs pygame-ce).

    example: gui --level 5
    Unless a flag gives your colour, the window asks for it.
    A finished game as --start, or any with --move, opens with its review.
    """
    pygame = open_display()
    study, agent, options = game_to_play(args)
    study.agents = {other_color(args.human): agent} if args.human else {}
    game = WindowGame(study, agent, options)
    args.at_exit.callback(lambda: game.search.end())
    args.at_exit.callback(game.leave)
    args.at_exit.callback(pygame.quit)
    run_window(pygame, game)


@command(
    "analyze",
    *INPUT_FLAGS,
    file_flag("--plot", "draw Black's lead after each move (needs matplotlib)"),
    "who judges",
    agent_flag("bestfirst"),
    *network_flags("the shipped one, or else yours"),
    *search_flags(
        mcts_sims=AGENT_OPTIONS["mcts_sims"]._replace(
            help="simulations or expansions for each legal move"
        ),
        move_time=AGENT_OPTIONS["move_time"]._replace(help="seconds for each position"),
        exact_empties=AGENT_OPTIONS["exact_empties"]._replace(
            default=REVIEW_EMPTIES, help="solve exactly from this many empty squares on"
        ),
    ),
)
def analyze_command(args: Arguments) -> None:
    """Review games move by move, and rank the moves of a position.

    example: analyze f5d6c3d3c4f4 --plot swing.png
    """
    options = agent_options(args)
    games = input_games(args.input, options.size, args.game)
    options = options.on_board(one_size(args, games))
    if args.plot and not any(game.plies for game in games):
        raise ReversiError("--plot needs a game's moves, not only a position")
    figure = new_figure(output_path(args.plot, args.input), args.at_exit) if args.plot else None
    axes = figure and figure.subplots()

    all_solvable = all(game.origin().empties() <= args.exact_empties for game in games)
    needs_no_agent = all_solvable and args.agent in SEARCHES and not options.networks.has_any()
    spec = "alphabeta:1" if needs_no_agent else args.agent
    agent = announced_agent(spec, replace(options, role="judge", exact_empties=None))
    is_default = args.agent == "bestfirst" and not (args.mcts_sims or args.move_time)
    reviewer = Reviewer(agent, args.exact_empties, TUNED_EFFORTS if is_default else PLAIN_EFFORTS)

    positions = sum(game.move_number() for game in games)
    with progress_bar(positions, "position") as bar:
        for number, game in enumerate(games, args.game or 1):
            look_at_all(review := Review(game, reviewer), bar)
            if game is games[0] and not args.json:
                print(review_header(reviewer))
            which = number if len(games) > 1 else args.game
            start = start_words(args.input, which, game, args.checkpoint)
            report_review(number, review, args.json, start)
            if axes:
                draw_swing(axes, list(review.moves().values()), number, agent.unit())
    if figure:
        save_figure(figure, Path(args.plot))


@command(
    "solve",
    *INPUT_FLAGS,
    MOVE_FLAG,
    number_flag("depth", DEPTH),
    switch_flag("--no-prune", "plain minimax, and what pruning would have saved"),
    switch_flag("--tree", "draw the game tree"),
    "rating a board, with --depth",
    EVALUATOR_FLAG,
    *network_flags("for --evaluator network, yours or else the shipped one"),
    *MACHINE_FLAGS,
)
def solve_command(args: Arguments) -> None:
    """Find the best move, exactly or to a depth.

    example: solve f5d6 --depth 2 --tree
    """
    options = agent_options(args)
    games = input_games(args.input, options.size, args.game)
    boards = [before_move(game, args.move) if args.move else game for game in games]
    if args.board_size or args.evaluator == "network":
        options = options.on_board(one_size(args, boards))
    announce_network("Network", options.networks.find() if args.evaluator == "network" else None)
    note_unused(options, *(["alphabeta"] if args.depth else []))  # an exact solve rates no board
    evaluator, prune = build_evaluator(options), not args.no_prune

    limit = MAX_TREE_LINES if args.tree else MAX_SEARCH_NODES
    advice = "give a lower --depth" if args.depth else "give a --depth, or a later position"
    for number, board in enumerate(boards, 1):
        which = f"position {number} is the cause; " if len(boards) > 1 else ""
        require_feasible(board, args.depth, prune, limit, which + advice)

    for number, board in enumerate(boards, 1):
        title = f"Position {args.game}" if args.game else f"Position {number} of {len(boards)}"
        search = (DrawnSearch if args.tree else Search)(board, args.depth, evaluator, prune)
        with torch_threads(options.threads):
            with progress_bar(None, " nodes", desc=title, unit_scale=True, delay=1) as bar:
                solution = search.run(lambda nodes: bar.update(nodes - bar.n))
            pruned = Search(board, args.depth, evaluator, shortcuts=not args.tree)
            if args.no_prune:
                pruned.run()
            report_solution(search, solution, pruned.nodes, title, args)


@command(
    "plot",
    word_flag("metrics", "the .jsonl files of runs", nargs="+", metavar="METRICS"),
    file_flag("--out", "the picture to write", "learning_curve.png"),
    word_flag("--against", "what runs along the x axis", "games", choices=("games", "time")),
)
def plot_command(args: Arguments) -> None:
    """Draw learning curves (needs matplotlib).

    example: plot checkpoints/reversi_8x8.jsonl --against time --out curve.png
    """
    curves = [read_curve(path) for path in args.metrics]
    figure = new_figure(path := output_path(args.out, *args.metrics), args.at_exit)
    draw_curves(figure, curves, args.against)
    save_figure(figure, path)


@command("gtp", agent_flag("mcts"), *network_flags(), *search_flags())
def gtp_command(args: Arguments) -> None:
    """Be a GTP version 2 engine on standard input and output.

    example: gtp --agent bestfirst --move-time 1
    """
    options = agent_options(args)

    def agent_for(size: int) -> Agent:
        return announced_agent(args.agent, options.on_board(checked_rules(size).size))

    GtpEngine(agent_for, options.size).serve()


@command(
    "serve",
    word_flag("--host", "the address to listen on", LOOPBACK),
    number_flag("port", Option(DEFAULT_PORT, 0, 65535, "the port; 0 picks a free one")),
    word_flag("--color", "seat --agent (or mcts) as this colour", choices=COLORS, type=str.lower),
    switch_flag("--quiet", "do not print the board after each move"),
    SIZE_FLAG,
    "the seated agent",
    agent_flag(None, " (default: mcts)"),
    network_flags()[0],
    *search_flags(),
)
def serve_command(args: Arguments) -> None:
    """Host a game over HTTP, for bots and for people with curl.

    example: serve --agent mcts --color white
    """
    options = agent_options(args)
    show = (
        (lambda text: None)
        if args.quiet
        else args.at_exit.enter_context(printer_that_never_waits())
    )
    table = Table(options.size, args.color, show)

    server = args.at_exit.enter_context(TableServer(table, args.host, args.port))
    agent = announced_agent(args.agent or "mcts", options) if args.color else None
    if not agent:
        note_unused(options)
    notice(f"Serving {board_name(options.size)} Reversi at {server.url} (Ctrl-C stops it)")
    show(table.drawing())
    if agent:
        with Background(server.serve_forever, at_once=False).beside_block(stop=server.shutdown):
            table.play_seat(agent)
    server.serve_forever()


@command(
    "bot",
    word_flag("--color", "the colour to play", choices=COLORS, type=str.lower, required=True),
    word_flag("--url", "the server", DEFAULT_URL),
    number_flag("games", Option(None, 1, 10**12, "stop after this many games (default: never)")),
    switch_flag("--learn", "learn from each game, in checkpoints/bot_COLOR_NxN.pt or --checkpoint"),
    word_flag("--algo", f"the rule for --learn (default: {DEFAULT_ALGO})", choices=list(LEARNERS)),
    "the agent",
    agent_flag(None, " (default: mcts, or with --learn the learner as it explores)"),
    network_flags()[0],
    number_flag("board_size", BOARD_SIZE._replace(default=None, help="must be the server's")),
    *search_flags(),
)
def bot_command(args: Arguments) -> None:
    """Play one colour on a server. With --learn, it explores and learns as it plays.

    example: bot --color black --learn
    """
    client = TableClient(args.url)
    args.at_exit.callback(client.connection.close)
    size = client.state().board.size
    if args.board_size not in (None, size):
        raise ReversiError(f"the server's board size is {size}, not {args.board_size}")

    options = agent_options(args)
    learner = args.at_exit.enter_context(bot_learner(args, size)) if args.learn else None
    agent = learner or announced_agent(args.agent or "mcts", options.on_board(size))
    if learner and args.agent:
        agent = build_agent(args.agent, replace(options, networks=Networks(learner.trained)))
    if learner:
        note_unused(options, *filter(None, [args.agent]))

    games, points = bot_games(client, agent, args.color), 0.0
    openers: list[str] = []  # the first ten games, which show whether they repeat
    for number, game in enumerate(itertools.islice(games, args.games), 1):
        points += (np.sign(game.margin_for(args.color)) + 1) / 2
        with stop_requests() as stop:  # never save half an update
            if learner:
                learner.learn(game)
            score = f"Score {points / number:.0%}"
            print(f"Game {number}: {result_text(game)}. {score}.", flush=True)
        if stop.is_set():
            raise KeyboardInterrupt
        if number <= 10:
            openers.append(game.transcript())
        if number == min(10, args.games or 10):
            note_repeats(number, len(set(openers)))


@contextlib.contextmanager
def bot_learner(args: Arguments, size: int) -> Iterator[GameLearner]:
    path = Path(args.checkpoint or f"checkpoints/bot_{args.color}_{board_name(size)}.pt")
    given: dict[str, Any] = {"algo": args.algo} if args.algo else {}
    given["board_size"] = size
    if not path.exists():  # the seed keeps two new bots from being twins
        given["seed"] = COLORS.index(args.color)

    with contextlib.closing(RunFiles(path)) as files:
        run, saved = open_run(files, Request(given, {}, args.device))
        saver = Saver(files, run, saved)
        if saved and saved.is_bots and files.previous.exists():
            saver.found = None  # or each start would push out the network that it began with
        learner, age = GameLearner(run, saver, args.color), run.progress.episodes
        try:
            notice(f"Learning in {path}, which has seen {counted(run.progress.episodes, 'game')}.")
            yield learner
        finally:
            if learner.is_whole and run.progress.episodes > age:
                with stop_requests():
                    saver.save()
                with contextlib.suppress(OSError):  # a closed terminal may be the cause
                    notice(f"Saved {path} after {counted(run.progress.episodes, 'game')}.")


# ==================================================================================================
# Main
# ==================================================================================================

# Pairs of flags, for the commands that have both: the first needs the second, or rules it out.
NEEDS = ("game", "start"), ("move", "start"), ("agent", "color"), ("algo", "learn")
OF_A_MATCH = "opponent", "opponent_checkpoint", "openings", "save_games"
RULES_OUT = ("level", "agent"), ("tree", "json"), *(("positions", name) for name in OF_A_MATCH)


def parsed(argv: Sequence[str]) -> Arguments:
    summary = "Teach a network Reversi by self-play, measure it, and play against it."
    parser = Parser(prog=program(), description=summary, epilog=f"example: {program()} train")
    parser.add_argument("--version", action="version", version=f"reversi_rl {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True, prog=program())
    for name, (run, flags) in COMMANDS.items():
        summary, _, example = (run.__doc__ or "").partition("\n\n")
        example = textwrap.dedent(example).replace("example:", f"example: {program()}")
        inputs = [
            flag[0].upper() for flag in flags if flag[0][0] != "-" and isinstance(flag, tuple)
        ]
        usage = " ".join(["%(prog)s", *inputs, "[flags]"])
        subparser = commands.add_parser(
            name, help=summary, description=summary, epilog=example, usage=usage
        )
        subparser.set_defaults(command=run, parser=subparser)
        subparser.add_flags(flags)

    if not argv:
        three = "train", "eval --agent mcts", "play --human-first"
        starts = ", then ".join(f"'{program()} {words}'" for words in three)
        parser.error(f"give a COMMAND; start with {starts}")

    # A board string may start with dashes; a space in front keeps it from being read as a flag.
    words = [f" {word}" if re.match(r"-[-.xXoO*bBwW/]{15}", word) else word for word in argv]
    args, unknown = parser.parse_known_args(words)
    if unknown:
        args.parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    for pair in (*NEEDS, *RULES_OUT):
        first, second = map(flag_name, pair)
        given = [bool(getattr(args, name)) for name in pair if name in args]
        clash = f"works only without {second}; drop it, or drop {second}"
        if given == [True, pair in RULES_OUT]:
            raise ReversiError(f"{first} needs {second}" if pair in NEEDS else f"{first} {clash}")
    return args


CLOSED_PIPE = errno.EPIPE, errno.EINVAL if sys.platform == "win32" else errno.EPIPE


def run_command(argv: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    terminals = list(filter(os.isatty, range(3)))
    try:
        args = parsed(argv)
        with torch_threads(1), contextlib.ExitStack() as args.at_exit:
            args.command(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        has_hung_up = isinstance(error, OSError) and not all(map(os.isatty, terminals))
        if has_hung_up or getattr(error, "errno", None) in CLOSED_PIPE:  # work stops as for Ctrl-C
            return 130 if argv[0] in ("train", "eval", "rate", "bot") else 0
        if not isinstance(error, ReversiError | OSError) and not is_out_of_memory(error):
            raise
        message = str(error) if isinstance(error, ReversiError | OSError) else "out of memory"
        with contextlib.suppress(OSError):
            notice(f"error: {message}")
        return 1 if isinstance(error, RunError) or not isinstance(error, ReversiError) else 2
    return 0


def shell_expanded(words: Iterable[str]) -> list[str]:
    """Windows' shells leave ~ and patterns such as *.pt to the program. A bracket is no pattern."""
    paths = map(os.path.expanduser, words)
    return [one for path in paths for one in sorted(glob.glob(path.replace("[", "[[]"))) or [path]]


@contextlib.contextmanager
def as_a_command() -> Iterator[None]:
    """Take over signals and streams, and give them back: this may be a guest in another Python."""
    with contextlib.ExitStack() as stack:
        # Windows would give files and pipes a code page of 256 letters.
        is_utf8 = sys.platform == "win32" and "PYTHONIOENCODING" not in os.environ
        for stream in sys.stdin, sys.stdout, sys.stderr:
            if isinstance(stream, io.TextIOWrapper):
                stack.callback(recode, stream, stream.encoding, stream.errors)
                recode(stream, "utf-8" if is_utf8 else stream.encoding, "replace")

        for kind in stop_signals() if threading.current_thread() is threading.main_thread() else ():
            if kind.name != "SIGHUP" or signal.getsignal(kind) is not signal.SIG_IGN:  # by nohup
                stack.callback(signal.signal, kind, signal.signal(kind, interrupt))

        hook = sys.unraisablehook
        try:
            yield
        finally:
            if sys.unraisablehook is not hook and hasattr(signal, "alarm"):
                signal.alarm(0)  # `interrupt` has set both
            sys.unraisablehook = hook


def recode(stream: io.TextIOWrapper, encoding: str, errors: str | None) -> None:
    with contextlib.suppress(OSError):  # once it has been read from, it stays as it is
        stream.reconfigure(encoding=encoding, errors=errors)


def flush_or_drop(stream: IO[str]) -> None:
    """If the reader is gone or has stalled, Python's own last flush would complain or hang."""
    try:
        stream.flush()
    except (OSError, KeyboardInterrupt):
        with contextlib.suppress(OSError), open(os.devnull, "w") as nowhere:
            real = os.dup(stream.fileno())
            os.dup2(nowhere.fileno(), stream.fileno())
            stream.flush()
            os.dup2(real, stream.fileno())
            os.close(real)


def main() -> None:
    argv = shell_expanded(sys.argv[1:]) if sys.platform == "win32" else sys.argv[1:]
    with as_a_command():
        if HELPER in os.environ and not argv:
            help_to_train()
        try:
            status = run_command(argv)
        except SystemExit:  # after --help or --version
            status = 0
        except KeyboardInterrupt:  # while an error was being reported
            status = 130

        flush_or_drop(sys.stdout)
        flush_or_drop(sys.stderr)

    atexit.register(gc.freeze)  # or the exit spends half a second on collecting torch's objects
    if status == 130:  # one more Ctrl-C would land in the interpreter's clean-up
        atexit.register(signal.signal, signal.SIGINT, signal.SIG_IGN)
    if status:
        sys.exit(status)


if __name__ == "__main__" and "__file__" in globals():  # pasted into a cell, it only defines names
    main()
