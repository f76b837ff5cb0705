#!/usr/bin/env python3
# /// script
# requires-python = ">=3.11"
# dependencies = ["torch>=2.10", "numpy>=2.0", "tqdm>=4.66"]
# ///
"""Teach a network Reversi by self-play, measure how strong it became, and play against it.

    python reversi_rl.py train
    python reversi_rl.py eval --agent mcts
    python reversi_rl.py play --human-first

The script reads top to bottom, and each section uses only sections above it.

    Basics          the error type, messages, safe files
    Rules           bit kernels, symmetries, batches of positions
    Board           one checked game, and how people write moves
    Game files      transcripts, PGN, GGF, WTHOR, OBF
    Agents          the two interfaces, evaluators, baselines
    Alpha-beta      minimax, pruning, the exact solver, the drawn tree
    MCTS            PUCT over any evaluation function
    Networks        two trunks behind one policy/value interface
    Checkpoints     a run's settings; save, verify, load, warm start
    GTP client      an outside engine as a player
    Agent factory   from "mcts:200" to a player
    Matches         referee and statistics
    Review          what each move of a game lost
    Learners        one rollout, three learning rules
    Runs            a run's budget, state and files
    Ranks           several processes on one run
    Trainer         rounds of play and learning, with evaluations
    GTP engine, HTTP server, HTTP bot, Terminal, Window, Plots
                    front ends, which are handed a player and never see each other
    Reports         what the commands print, as text or JSON
    Command line    flags and wiring

One convention for signs holds throughout: a position is (own, opp), the discs of the side to
move and of its opponent, and every value belongs to the side to move.
"""

from __future__ import annotations

import argparse
import codecs
import contextlib
import copy
import dataclasses
import functools
import http.client
import http.server
import importlib
import inspect
import io
import ipaddress
import itertools
import json
import math
import os
import queue
import re
import shlex
import shutil
import signal
import socket
import socketserver
import struct
import subprocess
import sys
import tempfile
import threading
import time
import unicodedata
import urllib.parse
import warnings
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import IO, Any, ClassVar, NamedTuple, NoReturn, Protocol, TypeAlias

try:
    import numpy as np
    import numpy.typing as npt
    import torch
    import torch.distributed as dist
    from torch import Tensor, nn
    from torch.nn import functional
    from tqdm import tqdm
except (KeyboardInterrupt, ModuleNotFoundError) as failure:
    # Importing torch takes seconds, and a command must not answer with a traceback meanwhile.
    if __name__ != "__main__":
        raise
    if isinstance(failure, KeyboardInterrupt):
        sys.exit(130)
    sys.exit(f"error: {failure}; run: pip install torch numpy tqdm")

__all__ = ["Board", "ReversiError", "load_agent", "play_match", "read_games"]
__version__ = "0.1.0"

# ==================================================================================================
# Basics
# ==================================================================================================

Array: TypeAlias = npt.NDArray[Any]
Rng: TypeAlias = np.random.Generator


class ReversiError(Exception):
    """Bad input. The message is one line, with the cause and the way out."""


class RunError(ReversiError):
    """A failure while running, such as a full disk or an engine that died."""


def printable(text: str, limit: int = 2000) -> str:
    """Text from outside as one line that cannot steer a terminal."""
    line = "".join(char if char.isprintable() else " " for char in text[:limit])
    return line + "..." * (len(text) > limit)


def quoted(text: str) -> str:
    return f"'{printable(text, 40)}'"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def notice(text: str) -> None:
    tqdm.write(text, file=sys.stderr)


def progress_bar(total: float | None, unit: str, show: bool = True, **options: Any) -> tqdm[Any]:
    """A bar on stderr, drawn only on a terminal."""
    hidden = None if show else True
    return tqdm(total=total, unit=unit, disable=hidden, leave=False, dynamic_ncols=True, **options)


def require_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise ReversiError(f"{name} must be from {low:,} to {high:,}, not {value}")


def optional_module(module: str, package: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ReversiError(f"this needs {package}; run: pip install {package}") from None


def read_bytes(path: str | Path, limit: int) -> bytes:
    """A file's content, or standard input's for "-"."""
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            too_large = os.fstat(file.fileno()).st_size > limit
            chunks = iter(lambda: file.read(2**20), b"")
            data = b"" if too_large else b"".join(itertools.islice(chunks, (limit >> 20) + 1))
    except OSError as error:
        raise ReversiError(f"cannot read {path}: {error.strerror}") from None
    if too_large or len(data) > limit:
        raise ReversiError(f"{path} is larger than the limit of {limit >> 20} MB")
    return data


def scratch_path(path: Path) -> Path:
    # One fixed name, so that kills cannot leave a pile of them.
    return path.with_name(path.name + ".tmp")


def require_writable(path: Path) -> None:
    """Fail now, before the work whose result would go to `path`."""
    try:
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise ReversiError(f"cannot write {path}: it is a folder, a device or read-only")
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        cause = "its folder is a file" if isinstance(error, FileExistsError) else error.strerror
        raise ReversiError(f"cannot write {path}: {cause}; choose another path") from None


def write_atomically(path: Path, data: bytes) -> None:
    """Whatever happens, `path` holds either its old content or all of `data`."""
    target = Path(os.path.realpath(path))
    try:
        with scratch_path(target).open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        scratch_path(target).replace(target)
    except OSError as error:
        with contextlib.suppress(OSError):
            scratch_path(target).unlink()
        raise RunError(f"cannot write {path}: {error.strerror}; the file is unchanged") from None


def lock_file(file: IO[bytes]) -> None:
    """Hold a file until it is closed or the process dies. Raises OSError if another holds it."""
    if sys.platform == "win32":
        import msvcrt

        file.seek(2**30)  # a byte that nobody reads
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def read_line(limit: int) -> str | None:
    """A line of standard input, cut to `limit` characters, or None at its end."""
    line = rest = sys.stdin.readline(limit) if sys.stdin else ""
    while len(rest) == limit and not rest.endswith("\n"):
        rest = sys.stdin.readline(limit)
    return line or None


# ==================================================================================================
# Rules
# ==================================================================================================

# A set of squares, bit `row * size + column` for each: a Python int for one position, and for a
# batch an array of uint64 (to 8x8) or of Python ints (larger boards).
Bits: TypeAlias = Any

MIN_SIZE, MAX_SIZE = 4, 16
PASS = -1
SYMMETRIES = 8


def squares_of(bits: int) -> list[int]:
    squares = []
    while bits:
        lowest = bits & -bits
        squares.append(lowest.bit_length() - 1)
        bits ^= lowest
    return squares


NTH_BIT = np.array([(squares_of(byte) + [0] * 8)[:8] for byte in range(256)])  # [byte, n]


class Rules:
    """The rules on one board size. The kernels take one position or a whole batch alike."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.squares = size * size
        self.full = (1 << self.squares) - 1
        self.dtype = np.dtype(np.uint64 if self.squares <= 64 else object)
        self.bit = np.array([1 << square for square in range(self.squares)], self.dtype)
        self.names = [f"{chr(97 + col)}{row + 1}" for row in range(size) for col in range(size)]
        self.numbers = {name: square for square, name in enumerate(self.names)}

        lines, rim, centre = range(size), (0, size - 1), (size - 1) // 2
        black = self.mask([(centre, centre + 1), (centre + 1, centre)])
        self.start = black, self.mask([(centre, centre), (centre + 1, centre + 1)])
        self.corners = self.mask(itertools.product(rim, rim))
        halves = lines[: size // 2], lines[size // 2 :]
        self.quadrants = [self.mask(itertools.product(a, b)) for a in halves for b in halves]
        self._west = self.mask(itertools.product(lines, lines[:-1]))
        self._east = self.mask(itertools.product(lines, lines[1:]))

        # A disc on a side column flips only vertically; leaving it out stops runs from wrapping.
        inner = self._west & self._east
        axes = (1, inner), (size - 1, inner), (size, self.full), (size + 1, inner)
        self._axes = [
            (step, 2 * step, flippable, sum(1 << step * far for far in lines[1:]))
            for step, flippable in axes
        ]
        # A batch takes all four axes in one pass: fewer, larger operations suit NumPy and threads.
        self._stacked_axes = [tuple(np.array(self._axes, self.dtype).T[..., None])]
        self._leaps = range((size - 3) // 2)  # a run grows by 1, by 1, then by 2 for each leap

        grid = np.arange(self.squares).reshape(size, size)
        views = [np.rot90(side, turns) for side in (grid, grid.T) for turns in range(4)]
        # Under symmetry s, square q shows what stood on square views[s, q].
        self.views: Array = np.array([view.ravel() for view in views])

    def __deepcopy__(self, memo: object) -> Rules:
        return self

    def mask(self, cells: Iterable[tuple[int, int]]) -> int:
        return sum(1 << row * self.size + col for row, col in cells)

    def moves(self, own: Bits, opp: Bits) -> Bits:
        """The squares where `own` can play."""
        moves, batch = 0, type(own) is not int
        for step, leap, flippable, _ in self._stacked_axes if batch else self._axes:
            discs = opp & flippable
            up, down = discs & own << step, discs & own >> step
            up |= discs & up << step
            down |= discs & down >> step
            pairs_up = discs & discs << step
            pairs_down = pairs_up >> step
            for _ in self._leaps:
                up |= pairs_up & up << leap
                down |= pairs_down & down >> leap
            moves |= up << step | down >> step
        return (np.bitwise_or.reduce(moves) if batch else moves) & (self.full ^ (own | opp))

    def flips(self, own: Bits, opp: Bits, move: Bits) -> Bits:
        """The discs that flip when `own` plays on the empty square `move`, a single bit."""
        flips, batch = 0, type(move) is not int  # one position can skip directions with no run
        one_if_any: Callable[[Bits], Bits] = np.sign if batch else bool
        for step, leap, flippable, ray_from_a1 in self._stacked_axes if batch else self._axes:
            discs = opp & flippable
            if batch or discs & move << step:
                # Upwards, the square that ends the run is a lowest bit, which arithmetic finds.
                ray = ray_from_a1 * move
                stops = ray & ~discs
                anchor = stops & -stops & own
                flips |= ray & (anchor - one_if_any(anchor))
            run = discs & move >> step
            if batch or run:
                run |= discs & run >> step
                pairs = discs & discs >> step
                for _ in self._leaps:
                    run |= pairs & run >> leap
                flips |= run * one_if_any(own & run >> step)
        return np.bitwise_or.reduce(flips) if batch else flips

    def play(self, own: Bits, opp: Bits, move: Bits) -> tuple[Bits, Bits]:
        """The position after a legal move, or after a pass for 0, as the other side sees it."""
        flips = self.flips(own, opp, move)
        return opp ^ flips, own | flips | move

    def around(self, bits: Bits) -> Bits:
        """`bits` and all their neighbours."""
        wide = bits | (bits & self._west) << 1 | (bits & self._east) >> 1
        return (wide | wide << self.size | wide >> self.size) & self.full

    def count(self, bits: Bits) -> Any:
        if type(bits) is int:
            return bits.bit_count()
        return np.bitwise_count(bits).astype(np.int64)  # uint8 would wrap when subtracted

    def margin(self, own: Bits, opp: Bits) -> Any:
        """The final score for `own`, with the empty squares going to the winner."""
        mine, theirs = self.count(own), self.count(opp)
        empty = self.squares - mine - theirs
        return mine - theirs + empty * (mine > theirs) - empty * (mine < theirs)

    def words(self, bits: Array) -> Array:
        """Bitboards [...] as 64-bit words [..., words], lowest first."""
        if self.squares <= 64:
            return np.ascontiguousarray(bits, "<u8")[..., None]
        count = (self.squares + 63) // 64
        joined = b"".join([board.to_bytes(8 * count, "little") for board in bits.flat])
        return np.frombuffer(joined, "<u8").reshape(*bits.shape, count)

    def unpack(self, bits: Array) -> Array:
        """Bitboards [...] as zeros and ones [..., squares]."""
        words = self.words(bits)
        cells = np.unpackbits(words.view(np.uint8), bitorder="little")
        return cells.reshape(*bits.shape, 64 * words.shape[-1])[..., : self.squares]

    def pack(self, cells: Array) -> Array:
        """Zeros and ones [n, squares] as bitboards [n]."""
        octets = np.packbits(cells, axis=1, bitorder="little")
        if self.squares > 64:
            return np.array([int.from_bytes(row.tobytes(), "little") for row in octets], object)
        words = np.zeros((len(cells), 8), np.uint8)
        words[:, : octets.shape[1]] = octets
        return words.view("<u8")[:, 0]


shared_rules = functools.cache(Rules)


def rules_for(size: int) -> Rules:
    if not isinstance(size, int | np.integer) or not MIN_SIZE <= size <= MAX_SIZE:
        raise ReversiError(f"the board size must be from {MIN_SIZE} to {MAX_SIZE}, not {size!r}")
    return shared_rules(int(size))


class Positions:
    """A batch of positions, with each one's legal moves; all arrays are bitboards [n]."""

    FEW = 6  # below this, the kernels are faster on plain ints than on arrays

    def __init__(self, rules: Rules, own: Array, opp: Array, moves: Array | None = None) -> None:
        self.rules, self.own, self.opp = rules, own, opp
        self.moves = self._run(rules.moves, own, opp) if moves is None else moves

    @classmethod
    def of(cls, rules: Rules, pairs: Sequence[tuple[int, int]]) -> Positions:
        own, opp = np.array(pairs, rules.dtype).reshape(-1, 2).T.copy()
        return cls(rules, own, opp)

    @classmethod
    def start(cls, rules: Rules, count: int) -> Positions:
        return cls.of(rules, [rules.start])[np.zeros(count, int)]

    def __len__(self) -> int:
        return len(self.own)

    def __getitem__(self, rows: Array | slice) -> Positions:
        return Positions(self.rules, self.own[rows], self.opp[rows], self.moves[rows])

    def _run(self, kernel: Callable[..., Bits], *boards: Array) -> Array:
        if len(boards[0]) < self.FEW:
            plain_ints = (bits.tolist() for bits in boards)
            return np.array(list(map(kernel, *plain_ints)), self.rules.dtype)
        with np.errstate():  # which restores the buffer size
            np.setbufsize(256)  # NumPy copies a broadcast operand whose rows fit in its buffer
            result: Array = kernel(*boards)
        return result

    def pairs(self) -> list[tuple[int, int]]:
        return list(zip(self.own.tolist(), self.opp.tolist(), strict=True))

    def empties(self) -> Array:
        empties: Array = self.rules.squares - self.rules.count(self.own | self.opp)
        return empties

    def replies(self) -> Array:
        """Where the opponent could play, were it to move."""
        return self._run(self.rules.moves, self.opp, self.own)

    def legal(self) -> Array:
        """The legal moves as booleans [n, squares]."""
        return self.rules.unpack(self.moves).view(bool)

    def move_list(self) -> tuple[Array, Array]:
        """The row and the square of every legal move, in order of rows."""
        rows, squares = np.divmod(np.flatnonzero(self.legal()), self.rules.squares)
        return rows, squares

    def random_moves(self, rng: Rng) -> Array:
        """One legal square for each position, all equally likely. Each must have one."""
        octets = self.rules.words(self.moves).view(np.uint8)  # [n, bytes]
        running = np.bitwise_count(octets.T.copy())
        for earlier, later in itertools.pairwise(running):  # far faster than cumsum
            later += earlier
        # Find the byte that holds the chosen move, and then its place in that byte.
        chosen = (rng.random(len(self)) * running[-1]).astype(np.uint8)
        passed = (running <= chosen).view(np.uint8)
        byte = passed.sum(0, dtype=np.uint8).astype(int)
        bits = octets.take(np.arange(0, octets.size, len(running)) + byte).astype(int)
        squares: Array = 8 * byte + NTH_BIT.take(8 * bits + (chosen - (running * passed).max(0)))
        return squares

    def play(self, squares: Array) -> Step:
        """Play one legal square in each position, and any pass that this forces."""
        move = self.rules.bit[squares]
        flips = self._run(self.rules.flips, self.own, self.opp, move)
        return Positions(self.rules, self.opp ^ flips, self.own | flips | move).handed_over()

    def handed_over(self) -> Step:
        """Settle, in place, positions just handed to the other side: it passes if it must."""
        stuck = np.flatnonzero(self.moves == 0)
        self.own[stuck], self.opp[stuck] = self.opp[stuck], self.own[stuck]
        self.moves[stuck] = self._run(self.rules.moves, self.own[stuck], self.opp[stuck])
        sign = np.full(len(self), -1, np.float32)
        sign[stuck] = 1
        return Step(self, sign, self.moves == 0)

    def restarted(self, rows: Array) -> Positions:
        """A copy with new games in `rows`."""
        fresh = Positions(self.rules, self.own.copy(), self.opp.copy(), self.moves.copy())
        fresh.own[rows], fresh.opp[rows] = self.rules.start
        fresh.moves[rows] = self.rules.moves(*self.rules.start)
        return fresh


class Step(NamedTuple):
    """Where a batch of moves led. Batched code meets passes only as this `sign`."""

    after: Positions  # each has a legal move, unless it is over
    sign: Array  # times a value of `after` gives the value for who moved: -1, or +1 after a pass
    over: Array

    def final_margins(self) -> Array:
        """The margin of each finished game, for the side to move in `after`."""
        finished = self.after[self.over]
        margins: Array = finished.rules.margin(finished.own, finished.opp)
        return margins


# ==================================================================================================
# Board
# ==================================================================================================

COLORS = ("black", "white")
PASS_WORDS = ("pass", "pa", "ps", "--")
ANY_PASS = "|".join(PASS_WORDS)
BLACK_MARKS, WHITE_MARKS, EMPTY_MARKS = "x*b", "ow", "-."
MOVE_TOKEN = re.compile(
    rf"(?P<move>[a-z]\d+ | {ANY_PASS})"
    r"""| (?P<result>1/2-1/2 | 1⁄2-1⁄2 | \d{1,3}[-:]\d{1,3}(?![.\d]) | \*)
      | (?P<number>\d{1,3}(?![\d.):])(?=\s*[a-z]\d))
      | (?P<filler>\d{1,3}[.):]+ | [\s,;.!?/|>"'、。→-])
      | (?P<other>\S{1,20})""",
    re.VERBOSE,
)


def plain(text: str) -> str:
    """Typed text in lower case, without full-width letters, long dashes or invisible marks."""
    if not text.isascii():
        text = re.sub("[\ufeff\u200b-\u200f]", "", unicodedata.normalize("NFKC", text))
        text = re.sub("[\u2010-\u2013\u2212]", "-", text).replace("\u2014", "--")
    return text.strip().lower()


class Board:
    """One game, with its history. Every move is checked; a bad one raises ReversiError.

    >>> board = Board.from_transcript("f5d6")
    >>> board.turn, board.count(), board.flips("c3")
    ('black', (3, 3), ['d4'])
    """

    __slots__ = ("_black", "_past", "_players", "_plies", "_position", "_rules", "_start")

    def __init__(self, size: int = 8) -> None:
        self._rules = rules_for(size)
        self._position = self._start = self._rules.start  # (own, opp)
        self._black = True  # whether Black is to move
        self._plies: list[int] = []  # squares and passes
        self._past: list[tuple[int, int]] = []  # the latest positions; rebuilt when it runs out
        self._players = ("", "")

    @classmethod
    def from_transcript(cls, text: str, size: int = 8) -> Board:
        """Replay moves such as "f5d6c3" or "1. F5 D6 2. C3". Passes may be left out."""
        board = cls(size)
        board._replay(text)
        return board

    @classmethod
    def from_string(cls, text: str) -> Board:
        """A position: the cells from a1 row by row (X, O or -), then the side to move."""
        marks = re.sub(r"[\s/]", "", plain(text).partition(";")[0])
        if stray := marks.lstrip(BLACK_MARKS + WHITE_MARKS + EMPTY_MARKS)[:1]:
            raise ReversiError(f"a board string holds only X, O and -, not {quoted(stray)}")
        size = math.isqrt(len(marks))
        if len(marks) != size * size + 1 or marks[-1] in EMPTY_MARKS:
            raise ReversiError(
                "a board string needs a square number of cells (64 on 8x8), then X or O for the "
                f"side to move; this one has {counted(len(marks), 'mark')}"
            )
        rules = rules_for(size)
        black = sum(1 << square for square, mark in enumerate(marks[:-1]) if mark in BLACK_MARKS)
        white = sum(1 << square for square, mark in enumerate(marks[:-1]) if mark in WHITE_MARKS)
        if marks[-1] in BLACK_MARKS:
            return cls._at(rules, black, white, black=True)
        return cls._at(rules, white, black, black=False)

    @classmethod
    def _at(cls, rules: Rules, own: int, opp: int, black: bool) -> Board:
        board = cls(rules.size)
        board._position = board._start = own, opp
        board._black = black
        return board

    @property
    def size(self) -> int:
        return self._rules.size

    @property
    def turn(self) -> str:
        """The side to move: "black" or "white"."""
        return COLORS[not self._black]

    def disc(self, square: str) -> str | None:
        """What stands on a square: "black", "white" or None."""
        bit, (black, white) = 1 << self._square(square), self._discs()
        return "black" if black & bit else "white" if white & bit else None

    def legal_moves(self) -> list[str]:
        """Square names row by row; ["pass"] when that is forced; [] when the game is over."""
        names = [self._rules.names[square] for square in squares_of(self._moves())]
        return names or ([] if self.is_over() else ["pass"])

    def flips(self, move: str) -> list[str]:
        """The discs that a legal move would flip."""
        before, after = self._position[1], self.after(move)._position[0]
        return [self._rules.names[square] for square in squares_of(before ^ after)]

    def is_over(self) -> bool:
        return not self._moves() and not self._rules.moves(*self._position[::-1])

    def count(self) -> tuple[int, int]:
        """The discs of Black and of White."""
        black, white = self._discs()
        return black.bit_count(), white.bit_count()

    def margin(self) -> int:
        """Black's lead in discs. Once the game is over, empty squares count for the winner."""
        black, white = self.count()
        return int(self._rules.margin(*self._discs())) if self.is_over() else black - white

    def transcript(self) -> str:
        """The moves so far, such as "f5d6c3", without passes."""
        return "".join(self._rules.names[square] for square in self._plies if square != PASS)

    def to_string(self) -> str:
        """The position as `from_string` reads it."""
        black, white = self._discs()
        cells = ("-XO"[(black >> q & 1) + 2 * (white >> q & 1)] for q in range(self._rules.squares))
        return f"{''.join(cells)} {'OX'[self._black]}"

    def push(self, move: str) -> None:
        """Play a square or "pass". An illegal move raises ReversiError and changes nothing."""
        self._push(self._parse(move))

    def undo(self) -> None:
        """Take back one ply, which may be a pass."""
        if not self._plies:
            raise ReversiError("there is no move to take back")
        if not self._past:
            self._past = [board._position for board in self._history()][:-1]
        self._position = self._past.pop()
        self._plies.pop()
        self._black = not self._black

    def after(self, move: str) -> Board:
        """A new board with the move played."""
        board = self.copy()
        board.push(move)
        return board

    def copy(self) -> Board:
        board = Board._at(self._rules, *self._position, self._black)
        board._start, board._players = self._start, self._players
        board._plies, board._past = self._plies.copy(), self._past.copy()
        return board

    __copy__ = copy

    def __eq__(self, other: object) -> bool:
        """Boards are equal when they hold the same position, however it was reached."""
        return isinstance(other, Board) and self.to_string() == other.to_string()

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return f"Board.from_string({self.to_string()!r})"

    def __str__(self) -> str:
        cells = self.to_string().replace("-", ".")
        rows = [cells[row * self.size :][: self.size] for row in range(self.size)]
        head = "   " + " ".join(name[0] for name in self._rules.names[: self.size])
        return "\n".join([head, *(f"{n:2} {' '.join(row)}" for n, row in enumerate(rows, 1))])

    # The methods below serve the rest of the script and are not public.

    def _discs(self) -> tuple[int, int]:
        own, opp = self._position
        return (own, opp) if self._black else (opp, own)

    def _moves(self) -> int:
        moves: int = self._rules.moves(*self._position)
        return moves

    def _empties(self) -> int:
        return self._rules.squares - sum(self.count())

    def _name(self, square: int) -> str:
        return "pass" if square == PASS else self._rules.names[square]

    def _square(self, name: str) -> int:
        square = self._rules.numbers.get(plain(str(name)))
        if square is None:
            last = self._rules.names[-1]
            raise ReversiError(f"{quoted(str(name))} is not a square from a1 to {last}")
        return square

    def _parse(self, move: str) -> int:
        return PASS if plain(str(move)) in PASS_WORDS else self._square(move)

    def _push(self, square: int) -> None:
        own, opp = self._position
        if square == PASS:
            move = flips = 0
            legal = self._must_pass()
        else:
            move = 1 << square
            flips = 0 if move & (own | opp) else self._rules.flips(own, opp, move)
            legal = flips != 0
        if not legal:
            raise ReversiError(self._objection(square))
        self._past.append(self._position)
        self._plies.append(square)
        self._position = opp ^ flips, own | flips | move
        self._black = not self._black

    def _objection(self, square: int) -> str:
        name, side = self._name(square), self.turn.title()
        if self.is_over():
            return f"{name} comes after the end of the game"
        if square == PASS:
            return f"{side} has a move and cannot pass"
        if self.disc(name):
            return f"{name} is taken"
        return f"{name} flips nothing for {side}" + ("" if self._moves() else ", who must pass")

    def _must_pass(self) -> bool:
        return not self._moves() and not self.is_over()

    def _pass_if_forced(self) -> bool:
        forced = self._must_pass()
        if forced:
            self._push(PASS)
        return forced

    def _last_square(self) -> int | None:
        return next((square for square in reversed(self._plies) if square != PASS), None)

    def _move_number(self) -> int:
        """The number of the next move; as in printed games, passes have none."""
        return len(self._plies) - self._plies.count(PASS) + 1

    def _record(self, move: str, color: str | None = None) -> None:
        """Play a move from a record, which may have left out the pass before it."""
        try:
            square = self._rules.numbers.get(move) or self._parse(move)
            if square != PASS:
                self._pass_if_forced()
            elif self.is_over():
                return  # some programs close a game with passes
            if color not in (None, self.turn) and not self.is_over():
                raise ReversiError(f"{self._name(square)} is out of turn; {self.turn} is to move")
            self._push(square)
        except ReversiError as error:
            raise ReversiError(f"move {self._move_number()}: {error}") from None

    def _replay(self, text: str, ended: bool = False) -> bool:
        """Play the moves in `text`, and return whether a result has ended the record."""
        for token in MOVE_TOKEN.finditer(plain(text)):
            kind = token.lastgroup
            if kind == "move" and not ended:
                self._record(token[0])
            elif kind == "result":
                ended = True
            elif kind != "filler" and (kind != "number" or int(token[0]) > len(self._plies) + 1):
                problem = "comes after the result" if ended else "is not a move such as f5"
                raise ReversiError(f"move {self._move_number()}: {quoted(token[0])} {problem}")
        return ended

    def _origin(self) -> Board:
        return Board._at(self._rules, *self._start, self._black ^ (len(self._plies) % 2 == 1))

    def _history(self) -> Iterator[Board]:
        """The board before each ply, and after the last."""
        board = self._origin()
        for square in self._plies:
            yield board.copy()
            board._push(square)
        yield board

    def _played(self) -> list[tuple[str, int]]:
        """The colour and square of every ply."""
        first = COLORS.index(self._origin().turn)
        return [(COLORS[(first + ply) % 2], square) for ply, square in enumerate(self._plies)]


def other_color(color: str) -> str:
    return COLORS[color == "black"]


def margin_for(color: str, board: Board) -> int:
    return board.margin() if color == "black" else -board.margin()


def result_text(board: Board) -> str:
    black, white = board.count()
    if black == white:
        return f"Draw, {black}-{white}"
    return f"{'Black' if black > white else 'White'} wins {max(black, white)}-{min(black, white)}"


def take_back(board: Board, color: str) -> None:
    """Undo the latest move that `color` chose, and all that followed it."""
    chosen = [
        ply for ply, (c, square) in enumerate(board._played()) if c == color and square != PASS
    ]
    if not chosen:
        raise ReversiError("there is no move of yours to take back")
    while len(board._plies) > chosen[-1]:
        board.undo()


def positions_of(boards: Sequence[Board]) -> Positions:
    return Positions.of(boards[0]._rules, [board._position for board in boards])


# ==================================================================================================
# Game files
# ==================================================================================================

MAX_FILE_BYTES = 256 * 2**20
MAX_FILE_GAMES = 500_000
WTHOR_HEADER, WTHOR_GAME = struct.Struct("<4BIHH4B"), struct.Struct("<3H2B60s")
GGF_START = re.compile(r"\(;\s*[A-Z]{1,4}\[")
GGF_TOKEN = re.compile(r"\s*(?:([A-Z][A-Z0-9]{0,3})\[([^\]]*)\]|;\s*\))")
PGN_TAG = r'\[[ \t]*(?P<tag>\w{1,40})[ \t]*["“](?P<value>[^\n]{0,1000}?)["”][ \t]*\]'
PGN_TOKEN = re.compile(
    PGN_TAG + r"|\{[^}]*\}|[;%#][^\n]*|\$\d+|(?P<bracket>[()])|(?P<text>[^\s][^\n\[{();$]*)"
)
START_TAGS = ("fen", "position", "startposition", "initialposition", "start", "setup")
BOARD_STRING = re.compile(r"(?:[-.xo*bw](?!\d)|[\s/])*+")
SQUARE_LIKE = re.compile(r"(?<![a-z]{2})[a-p]\d{1,2}(?!\d)|[a-p]\d{1,2}[a-p]\d")
MOVES_LIKE = re.compile(rf"[\W\d]*+(?:(?:{ANY_PASS}|[a-z] ?\d)[\W\d]*+)++")  # typos included


class ReplayError(ReversiError):
    """A bad move, and how far the reading had come: the line, and the plies played on it."""

    def __init__(self, message: str, reached: tuple[int, int]) -> None:
        super().__init__(message)
        self.reached = reached


@dataclass
class Record:
    """One game cut out of a file, not yet checked."""

    line: int  # 0 in a binary file
    size: int
    start: str | None = None  # a board string
    moves: list[tuple[int, str, str | None]] = field(default_factory=list)  # line, text, colour
    players: tuple[str, str] = ("", "")

    def replayed(self, number: int) -> Board:
        line, board, earlier, ended = self.line, None, 0, False
        try:
            board = Board(self.size) if self.start is None else Board.from_string(self.start)
            for line, text, color in self.moves:  # noqa: B007 - the error below names the line
                earlier = len(board._plies)
                if color:
                    board._record(text, color)
                else:
                    ended = board._replay(text, ended)
        except ReversiError as error:
            where = f"line {line}, " * (line > 0) + f"game {number}"
            plies = len(board._plies) - earlier if board else 0
            raise ReplayError(f"{where}, {error}", (line, plies)) from None
        board._players = printable(self.players[0], 80), printable(self.players[1], 80)
        board._past.clear()  # keeps a large archive small
        return board


def decoded(data: bytes) -> str:
    """Text in any of the encodings and line ends that editors save."""
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif b"\0" in data[:2]:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    else:
        encoding = "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.removeprefix(codecs.BOM_UTF8).decode("cp1252", "replace")
    if "\0" in text:
        raise ReversiError("this is neither text nor WTHOR")
    return text.replace("\ufeff", "").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def with_lines(pattern: re.Pattern[str], text: str) -> Iterator[tuple[int, re.Match[str]]]:
    """Each match, and the line on which it starts."""
    line, seen = 1, 0
    for match in pattern.finditer(text):
        line += text.count("\n", seen, match.start())
        seen = match.start()
        yield line, match


def text_lines(text: str) -> Iterator[tuple[int, str]]:
    """The numbered lines that hold more than a # comment, a title or a rule."""
    for number, match in with_lines(re.compile(r"\S[^\n]*"), text):
        line = plain(match[0].partition("#")[0])
        if not is_title(line):
            yield number, line


def leading_cells(line: str) -> str:
    """The board string, or the row of one, with which a line starts."""
    cells = BOARD_STRING.match(line)
    marks = "".join(cells[0].split()) if cells else ""
    if not cells or (len(marks) < MIN_SIZE**2 and re.search("[a-z]", line[cells.end() :])):
        return ""  # words such as "Bobby" start like a row
    return cells[0] if len(marks) >= MIN_SIZE and marks.strip("-.") else ""


def is_title(line: str) -> bool:
    """Whether a line can hold no part of a game, so that skipping it loses nothing."""
    if SQUARE_LIKE.search(line) or MOVES_LIKE.fullmatch(line) or line in (*PASS_WORDS, *"xobw*"):
        return False
    mostly_cells = sum(map(line.count, "xo-.")) > max(12, 0.8 * len(line)) and "o" in line
    return not mostly_cells and (not leading_cells(line) or not line.strip("*-. "))


def require_few_games(count: int) -> None:
    if count > MAX_FILE_GAMES:
        raise ReversiError(f"more than the limit of {MAX_FILE_GAMES:,} games; split the file")


def typed_record(number: int, line: str, size: int) -> Record:
    """A line of moves, which may start with a label and a board string."""
    label, colon, rest = line.partition(":")
    if colon and re.search("[a-z]{2}", label) and is_title(label):
        line = rest
    if cells := leading_cells(line):
        moves, _, rest = line[len(cells) :].partition(";")
        if ":" not in rest and MOVES_LIKE.fullmatch(rest):  # else OBF's scores, or a remark
            moves += f" {rest}"
        return Record(number, size, cells, [(number, moves, None)])
    return Record(number, size, None, [(number, line, None)])


def line_records(text: str, size: int) -> Iterator[Record]:
    """One game a line; a line that starts with a later move number goes on with the game."""
    game: Record | None = None
    expected: tuple[int, ...] = ()
    for number, line in text_lines(text):
        numbered = re.match(r"(\d{1,3})[.):\s]", line)
        if game and numbered and int(numbered[1]) in expected:
            game.moves.append((number, line, None))
        else:
            if game:
                yield game
            game = typed_record(number, re.sub(r"^\d+[.):]?\s+", "", line), size)
        expected = following_move_numbers(line) if numbered else ()
    if game:
        yield game


def following_move_numbers(line: str) -> tuple[int, ...]:
    """The numbers that could go on from this line, if it numbers moves rather than games."""
    *_, number, moves = re.split(r"(?<![a-z\d])(\d{1,3})[.):\s]", line)
    few = len(re.findall(r"[a-p]\d", moves)) <= 2
    return (int(number) + 1, int(number) + 2) if few else ()


def paragraph_records(text: str, size: int) -> Iterator[Record]:
    """Games or boards wrapped over several lines, with blank lines between them."""
    for first, match in with_lines(re.compile(r"(?:[^\S\n]*+\S[^\n]*+\n?)++"), text):
        if leading_cells(whole := plain(match[0])):
            yield typed_record(first, whole, size)
        elif lines := [(first + n - 1, line, None) for n, line in text_lines(match[0])]:
            yield Record(first, size, None, list(lines))


def tagged_record(line: int, tags: Mapping[str, str], size: int) -> Record:
    variant = tags.get("variant", "").lower()
    if variant not in ("", "othello", "reversi", "standard", "from position"):
        raise ReversiError(f"line {line}: the variant {quoted(variant)} is not supported")
    starts = [
        value
        for tag, value in tags.items()
        if (tag in START_TAGS and value not in ("", "0", "1"))
        or len(leading_cells(plain(value))) > 16
    ]
    if len(set(starts)) > 1 or (tags.get("setup") == "1" and not starts):
        raise ReversiError(f"line {line}: the start position is unclear; give one FEN tag")
    written = tags.get("size", tags.get("boardsize", str(size)))
    if not (number := re.fullmatch(r"(\d\d?)(x\1)?", written)):
        raise ReversiError(f"line {line}: {quoted(written)} is not a board size")
    players = tags.get("black", ""), tags.get("white", "")
    return Record(line, int(number[1]), starts[0] if starts else None, [], players)


def pgn_records(text: str, size: int) -> Iterator[Record]:
    tags: dict[str, str] = {}
    moves: list[tuple[int, str, str | None]] = []
    first = nesting = 0
    for line, token in with_lines(PGN_TOKEN, text):
        if tag := (token["tag"] or "").lower():
            if nesting:
                break
            if moves or tag in tags:
                yield dataclasses.replace(tagged_record(first, tags, size), moves=moves)
                tags, moves = {}, []
            first = first if tags else line
            tags[tag] = re.sub(r"\\(.)", r"\1", token["value"]).strip()
        elif token["bracket"]:  # variations are not the game
            nesting = max(0, nesting + (1 if token[0] == "(" else -1))
        elif token["text"] and not nesting:
            if token[0][0] in "[{":
                raise ReversiError(f"line {line}: {quoted(token[0])} is not closed as PGN asks")
            if not is_title(plain(token[0])):
                moves.append((line, token[0], None))
    if nesting:
        raise ReversiError(f"line {first}: the game has a '(' that is never closed")
    yield dataclasses.replace(tagged_record(first, tags, size), moves=moves)


def ggf_record(line: int, fields: Sequence[tuple[str, str]]) -> Record:
    tags = dict(fields)
    kind = re.fullmatch(r"s?(\d+)(?:[kbw]|r\d*)*", tags.get("TY", "8"))
    if tags.get("GM", "othello").lower() not in ("othello", "reversi") or not kind:
        described = f"{tags.get('GM', '')} {tags.get('TY', '')}".strip()
        raise ReversiError(f"line {line}: the game type {quoted(described)} is not supported")
    start = re.sub(r"^\s*\d+", "", tags["BO"]) if "BO" in tags else None
    record = Record(line, int(kind[1][:3]), start, [], (tags.get("PB", ""), tags.get("PW", "")))
    for tag, value in fields:
        if tag in ("B", "W"):
            record.moves.append((line, value.partition("/")[0], COLORS[tag == "W"]))
    return record


def ggf_records(text: str) -> Iterator[Record]:
    def require_no_game(line: int, between: str) -> None:
        if "]" in between or "(;" in between or any(text_lines(between)):
            raise ReversiError(f"near line {line}: {quoted(between.strip())} is not a GGF game")

    end = line = 0
    for line, opening in with_lines(GGF_START, text):
        if opening.start() < end:
            continue  # inside a comment
        require_no_game(line, text[end : opening.start()])
        fields, end = [], opening.start() + 2
        while (token := GGF_TOKEN.match(text, end)) and token[1]:
            fields.append((token[1], token[2]))
            end = token.end()
        if not token:
            raise ReversiError(f"line {line}: the game is cut short at {quoted(text[end:][:50])}")
        end = token.end()
        yield ggf_record(line, fields)
    require_no_game(line, text[end:])


def is_wthor(data: bytes) -> bool:
    if len(data) < WTHOR_HEADER.size:
        return False
    century, _, month, day, games, *_ = WTHOR_HEADER.unpack_from(data)
    dated = century in (19, 20, 21) and month <= 12 and day <= 31
    return bool(dated or len(data) == WTHOR_HEADER.size + games * WTHOR_GAME.size)


def wthor_records(data: bytes) -> Iterator[Record]:
    games, _, _, size = WTHOR_HEADER.unpack_from(data)[4:8]
    if size not in (0, 8):
        raise ReversiError(f"only 8x8 WTHOR files are supported, and this one is {size}x{size}")
    if len(data) != WTHOR_HEADER.size + games * WTHOR_GAME.size:
        raise ReversiError(f"the WTHOR header promises {games:,} games, but the length differs")
    require_few_games(games)
    names = [f"{chr(96 + (code % 10 or 26))}{code // 10}" for code in range(256)]
    for *_, codes in WTHOR_GAME.iter_unpack(data[WTHOR_HEADER.size :]):
        moves = "".join(names[code] for code in codes.partition(b"\0")[0])
        yield Record(0, 8, None, [(0, moves, None)])


def replayed(records: Iterable[Record]) -> list[Board]:
    games = []
    for number, record in enumerate(records, 1):
        require_few_games(number)
        games.append(record.replayed(number))
    return games


def text_games(text: str, size: int) -> list[Board]:
    if GGF_START.search(text):
        require_few_games(text.count("(;"))
        return replayed(ggf_records(text))
    if tag := re.search(r"(?m)^[^#\n\[]*+" + PGN_TAG, text):
        require_few_games(text.count(f"[{tag['tag']} "))
        return replayed(pgn_records(text, size))
    starts = re.finditer(r"(?im)^(?:1\. ?)?[a-p]\d", text)
    require_few_games(sum(1 for _ in itertools.islice(starts, MAX_FILE_GAMES + 1)))
    try:
        return replayed(line_records(text, size))
    except ReplayError as by_lines:
        try:
            return replayed(paragraph_records(text, size))
        except ReplayError as by_paragraphs:
            raise max(by_lines, by_paragraphs, key=lambda error: error.reached) from None


def parse_games(data: bytes, source: str, size: int) -> list[Board]:
    """The games in `data`, whose format is told by its content; errors name `source`."""
    rules_for(size)
    try:
        games = replayed(wthor_records(data)) if is_wthor(data) else text_games(decoded(data), size)
    except ReversiError as error:
        raise ReversiError(f"{source}: {error}") from None
    if not games:
        raise ReversiError(
            f"{source}: no game found; give moves, a board string, PGN, GGF or WTHOR"
        )
    return games


def read_games(path: str | Path, size: int = 8) -> list[Board]:
    """Read typed transcripts, board strings, PGN, GGF or WTHOR, each game played to its last move.

    `size` applies where the file does not give one. Raises ReversiError, with the game and the
    move, for anything that is illegal or cannot be read.
    """
    source = "standard input" if path == "-" else str(path)
    return parse_games(read_bytes(path, MAX_FILE_BYTES), source, size)


def read_solved_positions(path: str) -> list[tuple[Board, dict[int, int]]]:
    """The positions of an OBF file, each with the exact score of the squares that it lists."""
    solved = []
    data, where = read_bytes(path, MAX_FILE_BYTES), path
    try:
        for number, line in text_lines(decoded(data)):
            where = f"{path}: line {number}"
            board, scores = Board.from_string(line), {}
            for entry in filter(str.strip, line.split(";")[1:]):
                if not (pair := re.fullmatch(r"\s*(\w+)\s*:\s*([-+]?\d{1,3})\s*", entry)):
                    raise ReversiError(f"{quoted(entry.strip())} is not a pair such as G8:+18")
                scores[board.after(pair[1])._plies[-1]] = int(pair[2])
            if not scores:
                raise ReversiError("the position has no move:score pairs")
            solved.append((board, scores))
    except ReversiError as error:
        raise ReversiError(f"{where}: {error}") from None
    if not solved:
        raise ReversiError(f"{path}: no position found; give an OBF file")
    return solved


def typed_text(board: Board) -> str:
    origin = board._origin()
    usual = origin == Board() and board._plies
    return f"{'' if usual else origin.to_string()} {board.transcript()}".strip() + "\n"


def pgn_text(board: Board) -> str:
    black = (board._rules.squares + board.margin()) // 2
    white = (board._rules.squares - board.margin()) // 2
    tags = dict(zip(("Black", "White"), board._players, strict=True))
    tags["Result"] = f"{black}-{white}" if board.is_over() else "*"
    if board._origin() != Board():
        tags["FEN"] = board._origin().to_string()
    escaped = {tag: re.sub(r'(["\\\]])', r"\\\1", value) for tag, value in tags.items()}
    moves = [board._name(square) for square in board._plies if square != PASS]
    rounds = [f"{i // 2 + 1}. {' '.join(moves[i : i + 2])}" for i in range(0, len(moves), 2)]
    return "\n".join([*(f'[{tag} "{value}"]' for tag, value in escaped.items()), *rounds, "\n"])


def ggf_text(board: Board) -> str:
    black, white = (name.replace("]", ")") for name in board._players)
    start = board._origin().to_string().replace("X", "*")
    result = f"RE[{board.margin():+}]" if board.is_over() else ""
    head = f"GM[Othello]PB[{black}]PW[{white}]TY[{board.size}]{result}BO[{board.size} {start}]"
    moves = "".join(f"{color[0].upper()}[{board._name(q)}]" for color, q in board._played())
    return f"(;{head}{moves};)\n"


def write_games(path: Path, games: Iterable[Board]) -> None:
    """Write PGN or GGF if the suffix says so, and otherwise one transcript a line."""
    as_text = {".pgn": pgn_text, ".ggf": ggf_text}.get(path.suffix.lower(), typed_text)
    write_atomically(path, "".join(map(as_text, games)).encode())


# ==================================================================================================
# Agents
# ==================================================================================================

# Rates (own, opp) for the side to move, given whether that is Black. Built-in ones are scaled so
# that a point is very roughly a disc at the end of the game.
Evaluator: TypeAlias = Callable[[Rules, int, int, bool], float]


class Opinion(NamedTuple):
    """An agent's move and, if it has one, its estimate of the final margin for the side to move."""

    square: int
    discs: float | None = None
    exact: bool = False

    def estimate(self, color: str) -> str:
        """The estimate in words, where `color` is the side to move."""
        if self.discs is None:
            return ""
        leader, lead = (color if self.discs > 0 else other_color(color)).title(), abs(self.discs)
        if self.exact:
            return (f"{leader} wins by {lead:.0f}" if lead else "a draw") + " with best play"
        return f"{leader} ahead by about {counted(round(lead), 'disc')}" if lead > 0.5 else "even"


class Player(Protocol):
    """All that a user's own agent needs."""

    def choose(self, board: Board) -> str: ...


class Agent(ABC):
    """Has opinions on many boards at once. Subclasses never see a pass or a finished game."""

    name = "agent"
    _size: int | None = None  # the only board size it can play, if there is one
    _side_by_side = 32  # how many games of a match it plays best at once

    @abstractmethod
    def _consider(self, boards: Sequence[Board]) -> list[Opinion]:
        """An opinion on each board; all have a square to play."""

    def _opinions(self, boards: Sequence[Board]) -> list[Opinion]:
        """An opinion on any boards. Where no square can be played, the move is PASS."""
        for board in boards:
            if self._size not in (None, board.size):
                sizes = f"{self._size}x{self._size}, not on {board.size}x{board.size}"
                raise ReversiError(f"{self.name} plays on {sizes}")
        settled = [board.after("pass") if board._must_pass() else board for board in boards]
        playable = [board for board in settled if board._moves()]
        considered = iter(self._consider(playable) if playable else [])
        opinions = []
        for board, asked in zip(boards, settled, strict=True):
            if not asked._moves():
                opinions.append(Opinion(PASS, margin_for(board.turn, board), exact=True))
            elif asked is board:
                opinions.append(next(considered))
            else:
                _, discs, exact = next(considered)
                opinions.append(Opinion(PASS, None if discs is None else -discs, exact))
        return opinions

    def choose(self, board: Board) -> str:
        """A legal move: a square or "pass". Raises ReversiError if the game is over."""
        if board.is_over():
            raise ReversiError("the game is over, so there is no move to choose")
        return board._name(self._opinions([board])[0].square) if board._moves() else "pass"

    def close(self) -> None:  # noqa: B027 - most agents hold nothing
        """Release what the agent holds, such as an outside engine."""


class UserAgent(Agent):
    """Adapts any object with a `choose` method."""

    def __init__(self, player: Player) -> None:
        if not callable(getattr(player, "choose", None)):
            raise ReversiError("an agent needs a choose(board) method; load_agent makes one")
        self._player = player
        self.name = printable(str(getattr(player, "name", type(player).__name__)), 80)

    def _consider(self, boards: Sequence[Board]) -> list[Opinion]:
        moves = [self._player.choose(board.copy()) for board in boards]
        try:
            return [
                Opinion(b.after(move)._plies[-1]) for b, move in zip(boards, moves, strict=True)
            ]
        except ReversiError as error:
            raise RunError(f"{self.name} chose an illegal move: {error}") from None


class RandomAgent(Agent):
    name = "random"

    def __init__(self, seed: int | None) -> None:
        self._rng = np.random.default_rng(seed)

    def _candidates(self, board: Board) -> list[int]:
        return squares_of(board._moves())

    def _consider(self, boards: Sequence[Board]) -> list[Opinion]:
        choices = map(self._candidates, boards)
        return [Opinion(squares[self._rng.integers(len(squares))]) for squares in choices]


class GreedyAgent(RandomAgent):
    """Flips as many discs as it can, and breaks ties by chance."""

    name = "greedy"

    def _candidates(self, board: Board) -> list[int]:
        flips = functools.partial(board._rules.flips, *board._position)
        gains = {square: flips(1 << square).bit_count() for square in squares_of(board._moves())}
        most = max(gains.values())
        return [square for square, gain in gains.items() if gain == most]


@functools.cache
def square_weights(size: int) -> list[tuple[int, int]]:
    """(weight, squares): corners high, their neighbours low, edges above the middle."""
    rules, depth = rules_for(size), [min(line, size - 1 - line) for line in range(size)]
    by_depth = {(0, 0): 10, (0, 1): -2, (1, 1): -4} | {(0, far): 1 for far in range(2, 8)}
    cells: dict[int, list[tuple[int, int]]] = {}
    for row, col in itertools.product(range(size), repeat=2):
        near, far = sorted((depth[row], depth[col]))
        cells.setdefault(by_depth.get((near, far), 0), []).append((row, col))
    return [(weight, rules.mask(group)) for weight, group in cells.items() if weight]


def disc_lead(rules: Rules, own: int, opp: int, black: bool) -> float:
    return own.bit_count() - opp.bit_count()


def weighted_squares(rules: Rules, own: Bits, opp: Bits, black: bool = True) -> Any:
    groups = square_weights(rules.size)
    return sum(weight * (rules.count(own & at) - rules.count(opp & at)) for weight, at in groups)


def mobility_and_corners(rules: Rules, own: int, opp: int, black: bool) -> float:
    """Moves, empty squares beside the opponent, corners, and discs that give a corner away."""
    empty = rules.full ^ (own | opp)
    risky = rules.around(rules.corners & empty)

    def worth(ours: int, theirs: int) -> float:
        moves: int = rules.moves(ours, theirs).bit_count()
        room: int = (rules.around(theirs) & empty).bit_count()
        corners: int = 3 * (ours & rules.corners).bit_count() - (ours & risky).bit_count()
        return moves + 0.5 * room + 3 * corners

    return worth(own, opp) - worth(opp, own)


EVALUATORS: dict[str, Evaluator] = {
    "discs": disc_lead,
    "squares": weighted_squares,
    "mobility": mobility_and_corners,
}


def user_evaluator(function: Callable[[Board], float]) -> Evaluator:
    def evaluate(rules: Rules, own: int, opp: int, black: bool) -> float:
        value = function(Board._at(rules, own, opp, black))
        if not isinstance(value, int | float | np.number) or math.isnan(value):
            raise ReversiError(f"an evaluator must return a number, not {quoted(repr(value))}")
        return float(value)

    return evaluate


def outcome_value(margins: Array, squares: int) -> Array:
    """The worth of finished games, from -1 to 1: a fifth for the result, the rest the margin."""
    return np.asarray(0.2 * np.sign(margins) + 0.8 * np.tanh(margins / (squares / 2)), np.float32)


def value_in_discs(values: Array, squares: int) -> Array:
    """Roughly undoes `outcome_value` for a game whose result is still uncertain."""
    shares = np.linspace(-1, 1, 129)
    worth = 0.2 * np.tanh(8 * shares) + 0.8 * np.tanh(2 * shares)
    return np.asarray(squares * np.interp(values, worth, shares))


# ==================================================================================================
# Alpha-beta
# ==================================================================================================

WIN = 1e12  # added to a won game's margin, so that no evaluator's guess outranks a result
MAX_SEARCH_NODES = 300_000_000
MAX_TREE_LINES = 50_000
MAX_TABLE_ENTRIES = 1_000_000


class Solution(NamedTuple):
    square: int
    score: float  # for the side to move
    exact: bool


def without_win(value: float) -> float:
    score = value - math.copysign(WIN, value) if abs(value) > WIN else value
    return int(score) if score == int(score) else round(score, 2)


class Search:
    """Negamax with fail-soft alpha-beta. Deep enough to reach the end, it is the exact solver.

    A pass costs no depth, so a position has the same depth left however it was reached, and the
    table needs none. `shortcuts` (the table, null windows, a lean loop for the last squares) and
    `prune` change the work done, never the value.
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
        self.board, self.rules, self.evaluator = board, board._rules, evaluator
        self.to_the_end = depth is None or depth >= board._empties()
        self.depth = board._empties() if depth is None else min(depth, board._empties())
        self.prune, self.shortcuts = prune, prune and shortcuts
        self.table: dict[tuple[int, int, bool], tuple[float, float, int]] = {}
        self.nodes = 0
        self.guessed = False
        self.on_progress: Callable[[], object] = lambda: None

    def run(self) -> Solution:
        own, opp = self.board._position
        root = own, opp, self.board._moves(), self.board._black, self.depth
        value, move = self._value(*root, -math.inf, math.inf)
        return Solution(move.bit_length() - 1, without_win(value), not self.guessed)

    def main_line(self, solution: Solution) -> list[int]:
        """Best play by both sides, found by searching on along it with the table still warm."""
        line, board, depth, square = [], self.board.copy(), self.depth, solution.square
        while depth and not board.is_over():
            line.append(square)
            board._push(square)
            depth -= square != PASS
            rest = Search(board, depth, self.evaluator)
            rest.table = self.table
            square = rest.run().square
        return line

    def _final(self, own: int, opp: int) -> float:
        margin: int = self.rules.margin(own, opp)
        return margin + WIN if margin > 0 else margin - WIN if margin else 0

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
            return self._best_child(own, opp, moves, black, depth, alpha, beta, 0)

        key = own, opp, black
        low, high, known = self.table.get(key, (-math.inf, math.inf, 0))
        if low >= beta or low == high:
            return low, known
        if high <= alpha:
            return high, known
        value, move = self._best_child(own, opp, moves, black, depth, alpha, beta, known)
        if len(self.table) >= MAX_TABLE_ENTRIES:
            self.table.clear()
        if value > alpha:  # only then is the move known to reach the value
            low, known = value, move
        self.table[key] = low, value if value < beta else high, known
        self.on_progress()
        return value, move

    def _best_child(
        self,
        own: int,
        opp: int,
        moves: int,
        black: bool,
        depth: int,
        alpha: float,
        beta: float,
        known: int,
    ) -> tuple[float, int]:
        best, best_move = -math.inf, 0
        for _, move, theirs, ours, replies in self._children(own, opp, moves, depth, known):
            child = theirs, ours, replies, not black, depth - 1
            if self.shortcuts and self.to_the_end and depth <= self.LAST_SQUARES + 1:
                value = -self._finish(theirs, ours, self._by_parity(theirs | ours), -beta, -alpha)
            elif self.shortcuts and best_move and depth > 2:
                # The first move is usually best, and a null window proves that cheaply.
                value = -self._value(*child, -alpha - 0.001, -alpha)[0]
                if alpha < value < beta:
                    value = -self._value(*child, -beta, -alpha)[0]
            else:
                value = -self._value(*child, -beta, -alpha)[0]
            if value > best:
                best, best_move = value, move
                if self.prune and (alpha := max(alpha, value)) >= beta:
                    break
        if not self.shortcuts:
            self.on_progress()
        return best, best_move

    def _children(
        self, own: int, opp: int, moves: int, depth: int, known: int
    ) -> Iterator[tuple[int, int, int, int, int]]:
        """(rank, move, their discs, our discs, their moves), the likeliest cut-offs first."""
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
            rank += (rules.around(ours) & ~(ours | theirs)).bit_count()
            children.append((rank - 4 * bool(move & rules.corners), move, theirs, ours, replies))
        yield from sorted(children)

    def _by_parity(self, discs: int) -> list[int]:
        """The empty squares as bits; those in a quadrant with an odd number come first."""
        odd = sum(part for part in self.rules.quadrants if (part & ~discs).bit_count() & 1)
        even = self.rules.full ^ odd
        return [1 << square for square in squares_of(odd & ~discs) + squares_of(even & ~discs)]

    def _finish(
        self, own: int, opp: int, empty: list[int], alpha: float, beta: float, passed: bool = False
    ) -> float:
        """Most nodes lie here, where trying each empty square beats listing and sorting moves."""
        self.nodes += 1
        best, flips_of = -math.inf, self.rules.flips
        for index, move in enumerate(empty):
            if flips := flips_of(own, opp, move):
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


def require_feasible(board: Board, depth: int | None, prune: bool, limit: int, advice: str) -> None:
    """Refuse a search that a sample of its tree shows to be far beyond `limit` nodes."""
    depth = board._empties() if depth is None else min(depth, board._empties())
    if board.is_over() or (board._empties() + 1) ** depth <= limit:
        return
    rng, level, width, nodes = np.random.default_rng(0), positions_of([board]), 1.0, 1.0
    level = level.handed_over().after
    for _ in range(depth):
        rows, squares = level.move_list()
        width *= len(rows) / len(level)
        nodes += width
        # Well-ordered alpha-beta visits little more than the square root of the tree.
        if (nodes**0.6 if prune else nodes) > limit:
            raise ReversiError(f"this search would take more than {limit:,} nodes; {advice}")
        sample = rng.permutation(len(rows))[:200]
        step = level[rows[sample]].play(squares[sample])
        if not len(level := step.after[~step.over]):
            return
        width *= len(level) / len(sample)


@dataclass
class TreeNode:
    discs: int
    black: bool
    moves: int
    value: float = 0
    bound: str = "="  # how the true value compares with `value`
    best: int = 0
    children: list[TreeNode] = field(default_factory=list)


class TreeSearch(Search):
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
        if node.black != self.board._black:
            value, bound = -value, bound.translate(str.maketrans("<>", "><"))
        decided = " (game decided)" * (abs(value) > WIN and not self.to_the_end)
        return f"{bound} {without_win(value):+}{decided}"

    def _branches(self, node: TreeNode, indent: str, chosen: bool) -> Iterator[str]:
        searched = {child.discs ^ node.discs: child for child in node.children}
        pruned = [1 << square for square in squares_of(node.moves & ~sum(searched))]
        moves = [*searched, *pruned]
        for move in moves:
            fork, below = ("`--", "    ") if move == moves[-1] else ("|--", "|   ")
            played = f"{COLORS[not node.black].title()} {self.board._name(move.bit_length() - 1)}"
            if move in searched:
                on_path = chosen and move == node.best
                yield f"{indent}{fork}{' *' * on_path} {played} {self._label(searched[move])}"
                yield from self._branches(searched[move], indent + below, on_path)
            else:
                yield f"{indent}{fork} {played} (pruned)"


class SearchAgent(Agent):
    def __init__(self, depth: int, evaluator: Evaluator, prune: bool = True) -> None:
        self._depth, self._evaluator, self._prune = depth, evaluator, prune
        self.name = f"{'alphabeta' if prune else 'minimax'}:{depth}"

    def _consider(self, boards: Sequence[Board]) -> list[Opinion]:
        return [
            Opinion(*Search(b, self._depth, self._evaluator, self._prune).run()) for b in boards
        ]


class EndgameAgent(Agent):
    """Plays as another agent until few squares are empty, and perfectly from there."""

    def __init__(self, agent: Agent, empties: int) -> None:
        self._agent, self._empties = agent, empties
        self.name, self._size, self._side_by_side = agent.name, agent._size, agent._side_by_side

    def _consider(self, boards: Sequence[Board]) -> list[Opinion]:
        early = iter(self._agent._opinions([b for b in boards if b._empties() > self._empties]))
        return [
            next(early) if board._empties() > self._empties else Opinion(*Search(board).run())
            for board in boards
        ]

    def close(self) -> None:
        self._agent.close()


# ==================================================================================================
# MCTS
# ==================================================================================================

MAX_SIMULATIONS = 200_000
MAX_FOREST_NODES = 4_000_000  # about 250 MB; larger jobs are split, and a timed search stops here


class Oracle(Protocol):
    """What MCTS needs to know about positions."""

    def predict(self, positions: Positions) -> tuple[Array, Array]:
        """Move logits [n, squares] and values [n], for positions that have a move."""

    def final_values(self, margins: Array) -> Array:
        """The worth of finished games, on the scale of those values."""


class Forest:
    """PUCT trees for many positions at once, as arrays over nodes. Nodes 0 to n-1 are the roots.

    A node's children are neighbours in the arrays, and get a position on their first visit.
    `total` sums the values that came through a node, for the player who moved into it.
    """

    EXPLORATION = 0.7
    PATIENCE = 0.08  # how far below the best score a queued walker will still go
    DOUBT = 0.25  # taken off a move's value, over the root of its visits, for the final choice
    PRIOR_POWER = 0.6  # flattens the policy, which is surer of itself than it should be
    TACTICAL_EMPTIES = 24  # from here on it errs more and more, and is flattened further
    UNVISITED_PENALTY = 0.12
    COLUMNS = "own opp moves square first_child children sign prior visits total"

    def __init__(self, oracle: Oracle, roots: Positions) -> None:
        self.oracle, self.rules, self.roots = oracle, roots.rules, np.arange(len(roots))
        self.size = len(roots)
        self.own, self.opp, self.moves = roots.own.copy(), roots.opp.copy(), roots.moves.copy()
        self.square, self.first_child, self.children = np.zeros((3, self.size), np.int32)
        self.sign, self.prior, self.visits, self.total = np.ones((4, self.size), np.float32)
        values = self._expand(self.roots, roots)
        self.total[self.roots] = values

    def _add_children(self, parents: Array, counts: Array) -> slice:
        count = int(counts.sum())
        self.children[parents] = counts
        self.first_child[parents] = self.size + np.cumsum(counts) - counts
        if self.size + count > len(self.own):
            room = max(count, len(self.own) // 2, 1024)
            for name in self.COLUMNS.split():
                column = getattr(self, name)
                setattr(self, name, np.concatenate([column, np.zeros(room, column.dtype)]))
        self.size += count
        return slice(self.size - count, self.size)

    def inherit(self, old: Forest) -> None:
        """Go on from the subtrees in which `old`, some moves ago, looked ahead to these roots."""
        nodes = np.flatnonzero(old.children)[len(old.roots) :]
        nodes = nodes[old.visits[nodes].argsort(kind="stable")]  # of transpositions, the last wins
        known = dict(zip(old._positions(nodes).pairs(), nodes.tolist(), strict=True))
        found = np.array([known.get(pair, -1) for pair in self._positions(self.roots).pairs()])
        ours, theirs = self.roots[found >= 0], found[found >= 0]
        self.visits[ours] = old.visits[theirs]
        self.total[ours] = old.sign[theirs] * old.total[theirs]
        while len(ours):
            children, padding = old._children_of(theirs)
            theirs, new = children[~padding], self._add_children(ours, old.children[theirs])
            for name in self.COLUMNS.split():
                getattr(self, name)[new] = getattr(old, name)[theirs]
            expanded = np.flatnonzero(old.children[theirs])
            ours, theirs = new.start + expanded, theirs[expanded]

    def _positions(self, nodes: Array) -> Positions:
        return Positions(self.rules, self.own[nodes], self.opp[nodes], self.moves[nodes])

    def _expand(self, nodes: Array, positions: Positions) -> Array:
        """Give new nodes their children, and return their values."""
        logits, values = self.oracle.predict(positions)
        rows, squares = positions.move_list()
        power = self.PRIOR_POWER * np.minimum(1, positions.empties() / self.TACTICAL_EMPTIES)
        weights = np.exp(power[rows] * (logits[rows, squares] - logits.max(1)[rows]))
        new = self._add_children(nodes, np.bincount(rows))
        self.square[new] = squares
        self.prior[new] = weights / np.bincount(rows, weights)[rows]
        return values

    def _children_of(self, nodes: Array) -> tuple[Array, Array]:
        """Child nodes [n, most children], and which entries are only padding."""
        counts = self.children.take(nodes)[:, None]
        slots = np.arange(counts.max())
        padding = slots >= counts
        return self.first_child.take(nodes)[:, None] + slots * ~padding, padding

    def _puct_terms(self, nodes: Array) -> tuple[Array, Array, Array, Array]:
        """Children, visits, mean and urge, each [n, most children].

        A child's score is mean + urge / (1 + visits).
        """
        children, padding = self._children_of(nodes)
        visits, parent_visits = self.visits.take(children), self.visits.take(nodes)
        guess = self.sign.take(nodes) * self.total.take(nodes) / parent_visits
        unvisited = visits == 0
        mean = self.total.take(children) / (visits + unvisited)
        mean += unvisited * (guess - self.UNVISITED_PENALTY)[:, None]
        mean[padding] = -np.inf
        urge = self.prior.take(children) * (self.EXPLORATION * np.sqrt(parent_visits))[:, None]
        return children, visits, mean, urge

    def _select(self, nodes: Array, places: Array) -> tuple[Array, Array]:
        """The child for each walker, and its place in the queue there; -1 if it has to give up.

        Walkers at one node queue up. Each visit to a child lowers that child's next score, and the
        walker in place k takes the k-th best score, as if those before it had already counted.
        Forcing it onto a clearly worse move would drag the node's mean down, so it gives up.
        """
        if not places.any():
            children, visits, mean, urge = self._puct_terms(nodes)
            return children[np.arange(len(nodes)), (mean + urge / (1 + visits)).argmax(1)], places
        nodes, queues = np.unique(nodes, return_inverse=True)
        children, visits, mean, urge = self._puct_terms(nodes)
        ahead = np.arange(1, places.max() + 2, dtype=np.float32)
        scores = mean[..., None] + urge[..., None] / (visits[..., None] + ahead)
        scores[visits == 0, 1:] = -np.inf  # a new leaf is evaluated once
        scores = scores.reshape(len(nodes), -1)
        picks = np.argsort(-scores, axis=1, kind="stable")[queues, places]
        worthwhile = scores[queues, picks] > scores.max(1)[queues] - self.PATIENCE
        slots, places = np.divmod(picks, len(ahead))
        return children[queues, slots], np.where(worthwhile, places, -1)

    def simulate(self, leaves: Array) -> None:
        """Send up to `leaves[i]` walkers down tree i, and evaluate all their leaves in one call."""
        nodes = np.repeat(self.roots, leaves)
        walkers = np.arange(len(nodes))
        places = walkers - np.repeat(np.cumsum(leaves) - leaves, leaves)
        parents, ends = nodes.copy(), nodes.copy()
        path = [(walkers, nodes)]
        while len(walkers):
            parents[walkers] = nodes
            nodes, places = self._select(nodes, places)
            ends[walkers] = np.where(places < 0, -1, nodes)
            path.append((walkers, nodes))
            going_on = (self.children.take(nodes) > 0) & (places >= 0)
            walkers, nodes, places = walkers[going_on], nodes[going_on], places[going_on]

        arrived = ends >= 0
        values = np.zeros(len(ends), np.float32)
        values[arrived] = self._leaf_values(parents[arrived], ends[arrived])
        counts = arrived.astype(np.float32)
        for walkers, nodes in reversed(path):
            values[walkers] *= self.sign.take(nodes)
            np.add.at(self.visits, nodes, counts[walkers])
            np.add.at(self.total, nodes, values[walkers])

    def _leaf_values(self, parents: Array, leaves: Array) -> Array:
        """Values for the side to move at leaves, which are either new or finished games."""
        step = self._positions(parents).play(self.square[leaves])
        self.own[leaves], self.opp[leaves] = step.after.own, step.after.opp
        self.moves[leaves], self.sign[leaves] = step.after.moves, step.sign
        values = np.zeros(len(leaves), np.float32)
        if step.over.any():
            values[step.over] = self.oracle.final_values(step.final_margins())
        if not step.over.all():
            values[~step.over] = self._expand(leaves[~step.over], step.after[~step.over])
        return values

    def grow(self, simulations: int, most_leaves: int, deadline: float = math.inf) -> None:
        goal = self.visits[self.roots].astype(int) + simulations
        while (left := goal - self.visits[self.roots].astype(int)).any():
            # A young tree changes with every visit, so only an older one can take many at once.
            allowed = np.clip((goal - left) // 3, min(4, most_leaves), most_leaves)
            self.simulate(np.minimum(left, allowed))
            if time.monotonic() > deadline or self.size > MAX_FOREST_NODES:
                break

    def _minimax_values(self) -> Array:
        """Each node's mean, had all its later visits gone to its best child.

        Means steer the search well, but they also average in every poor move that was tried.
        """
        values, levels, nodes = self.total / np.maximum(self.visits, 1), [], self.roots
        while len(nodes):
            children, padding = self._children_of(nodes)
            tried = ~padding & (self.visits[children] > 0)
            levels.append((nodes, children, tried))
            below = children[tried]
            nodes = below[(self.children[below] > 0) & (self.visits[below] > 1)]
        for nodes, children, tried in reversed(levels):
            best = np.where(tried, values[children], -np.inf).max(1)
            later, visits = (self.total[children] * tried).sum(1), self.visits[nodes]
            values[nodes] += self.sign[nodes] * ((visits - 1) * best - later) / visits
        return values

    def best_moves(self) -> tuple[Array, Array]:
        """The square of each root that is surest to be good, and its value."""
        children, _ = self._children_of(self.roots)
        values = self._minimax_values()[children]
        slots = (values - self.DOUBT / np.sqrt(self.visits[children] + 1e-9)).argmax(1)
        return self.square[children[self.roots, slots]], values[self.roots, slots]


def opinions_from(rules: Rules, squares: Array, values: Array) -> list[Opinion]:
    return list(map(Opinion, squares.tolist(), value_in_discs(values, rules.squares).tolist()))


class PolicyAgent(Agent):
    """The policy head's first choice, with no search."""

    name = "policy"
    _side_by_side = 128

    def __init__(self, oracle: Oracle, size: int) -> None:
        self._oracle, self._size = oracle, size

    def _consider(self, boards: Sequence[Board]) -> list[Opinion]:
        logits, values = self._oracle.predict(positions_of(boards))
        return opinions_from(boards[0]._rules, logits.argmax(1), values)


class MctsAgent(Agent):
    LEAVES_PER_CALL = 128  # shared among the games of a batch

    def __init__(self, oracle: Oracle, size: int, sims: int, seconds: float | None = None) -> None:
        self._oracle, self._size, self._seconds = oracle, size, seconds
        self._simulations = MAX_SIMULATIONS if seconds else sims
        self._side_by_side = 1 if seconds else 64
        self._last_search: Forest | None = None
        self.name = f"mcts ({seconds:g} s a move)" if seconds else f"mcts:{sims}"

    def _consider(self, boards: Sequence[Board]) -> list[Opinion]:
        rules, opinions = boards[0]._rules, []
        nodes_each = (self._simulations + 1) * rules.squares // 4
        at_once = 1 if self._seconds else min(1024, max(1, MAX_FOREST_NODES // nodes_each))
        for first in range(0, len(boards), at_once):
            deadline = time.monotonic() + (self._seconds or math.inf)
            roots = positions_of(boards[first : first + at_once])
            forest = Forest(self._oracle, roots)
            if last := self._last_search:
                forest.inherit(last)
            forest.grow(self._simulations, max(1, self.LEAVES_PER_CALL // len(roots)), deadline)
            self._last_search = forest if forest.size < MAX_FOREST_NODES // 8 else None  # memory
            opinions += opinions_from(rules, *forest.best_moves())
        return opinions


# ==================================================================================================
# Networks
# ==================================================================================================

ILLEGAL = -1e9  # the logit of an illegal move: finite, so that 0 * log p is 0
DEVICES = ("auto", "cpu", "cuda", "mps")
Cell: TypeAlias = tuple[int, int]  # row and column


def choose_device(name: str) -> str:
    if name in ("cuda", "mps") and not getattr(torch, name).is_available():
        raise ReversiError(f"PyTorch finds no {name} device here; use --device cpu")
    return name


class Network(nn.Module, ABC):
    """A policy head and a value head on one trunk, for either colour."""

    CHUNK = 16384  # positions in one pass outside training, which bounds memory
    GAINS_FROM_GPU = False

    def __init__(self, rules: Rules, width: int, depth: int) -> None:
        super().__init__()
        self.rules = rules
        self.shaping = 0.0
        self.counts_margin = True  # whether values reward the margin beside the result
        self.device = torch.device("cpu")

    @abstractmethod
    def heads(self, positions: Positions, policy: bool) -> tuple[Tensor, Tensor]:
        """Logits [n, squares] with ILLEGAL off the legal moves (if `policy`), and values [n]."""

    def place(self, device: str) -> Network:
        if device == "auto":
            device = "cuda" if self.GAINS_FROM_GPU and torch.cuda.is_available() else "cpu"
        self.device = torch.device(device)
        return self.to(self.device)

    def tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def potential(self, positions: Positions) -> Array:
        best = sum(w * at.bit_count() for w, at in square_weights(self.rules.size) if w > 0)
        lead = weighted_squares(self.rules, positions.own, positions.opp)
        return np.asarray(lead * (self.shaping / best), np.float32)

    def forward(self, positions: Positions, policy: bool = True) -> tuple[Tensor, Tensor]:
        """Shaping lives here. Rewarding each change of a potential turns a value V into
        V - potential, and nothing else. So the head learns that shaped value, and adding the
        potential back gives every caller, learner or search, the unbiased V.
        """
        logits, values = self.heads(positions, policy)
        return logits, values + self.tensor(self.potential(positions)) if self.shaping else values

    @torch.inference_mode()
    def _infer(self, positions: Positions, policy: bool) -> tuple[Array, Array]:
        parts = [
            self.forward(positions[first : first + self.CHUNK], policy)
            for first in range(0, len(positions), self.CHUNK)
        ]
        logits, values = parts[0] if len(parts) == 1 else map(torch.cat, zip(*parts, strict=True))
        return logits.cpu().numpy(), values.cpu().numpy()

    def predict(self, positions: Positions) -> tuple[Array, Array]:
        return self._infer(positions, policy=True)

    def estimate(self, positions: Positions) -> Array:
        """Values alone, which cost less."""
        return self._infer(positions, policy=False)[1]

    def final_values(self, margins: Array) -> Array:
        squares = self.rules.squares
        return outcome_value(margins, squares) if self.counts_margin else np.sign(margins)

    def take_over(self, other: Network) -> int:
        """Copy from the same trunk on any board size; returns the number of weights set."""
        self.load_state_dict(dict(other.named_parameters()), strict=False)
        return sum(weights.numel() for weights in self.parameters())


class ConvNetwork(Network):
    """A fully convolutional residual trunk, whose weights fit every board size."""

    GAINS_FROM_GPU = True
    CHUNK = 256

    def __init__(self, rules: Rules, width: int, depth: int) -> None:
        super().__init__(rules, width, depth)
        conv = functools.partial(nn.Conv2d, out_channels=width, kernel_size=3, padding=1)
        self.stem = conv(4)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.ReLU(), conv(width), nn.ReLU(), conv(width)) for _ in range(depth)
        )
        self.policy = nn.Linear(width, 1)
        self.value = nn.Sequential(nn.Linear(width, width), nn.SiLU(), nn.Linear(width, 1))

    def heads(self, positions: Positions, policy: bool) -> tuple[Tensor, Tensor]:
        rules = self.rules
        board = np.full(len(positions), rules.full, rules.dtype)  # tells empty from off the board
        cells = rules.unpack(np.stack([positions.own, positions.opp, positions.moves, board], 1))
        planes = self.tensor(cells).float().reshape(-1, 4, rules.size, rules.size)
        hidden = self.stem(planes.contiguous(memory_format=torch.channels_last))
        for block in self.blocks:
            hidden = hidden + block(hidden)
        hidden = hidden.permute(0, 2, 3, 1).flatten(1, 2).relu()  # [n, squares, width]
        logits = self.policy(hidden)[..., 0].masked_fill(planes[:, 2].flatten(1) == 0, ILLEGAL)
        return logits, self.value(hidden.sum(1) / rules.size)[:, 0]


class Pattern(NamedTuple):
    """One table: the contents of some squares, read as a base-3 number, pick a row."""

    labels: list[Cell]  # what each digit stands for, in terms that hold on every board size
    rows: Array  # [3] * digits; mirror images share a row


class PatternTable(nn.Module):
    """Many tables in one matrix. A batch reads few rows, and RowRmsProp updates only those."""

    weight: Tensor

    def __init__(self, patterns: Mapping[str, Pattern], width: int, pace: float) -> None:
        super().__init__()
        self.patterns, self.pace = patterns, pace  # pace multiplies the learning rate
        rows = 1 + max(int(pattern.rows.max()) for pattern in patterns.values())
        self.register_buffer("weight", torch.zeros(rows, width))
        self.last_lookup: tuple[Tensor, Tensor] | None = None

    def forward(self, rows: Tensor) -> Tensor:
        """The sum [n, width] of the table's `rows` [n, k]."""
        sums = functional.embedding_bag(rows.to(self.weight.device), self.weight, mode="sum")
        if torch.is_grad_enabled():
            self.last_lookup = rows, sums.requires_grad_()
        return sums

    def gradient(self) -> tuple[Tensor, Tensor]:
        """The distinct rows of the last lookup, and their gradients."""
        assert self.last_lookup
        (rows, sums), self.last_lookup = self.last_lookup, None
        assert sums.grad is not None
        # Sorted by row, the sum of each row's gradients is one more lookup, which is fast.
        # Keys this short get a radix sort; NumPy's usual one is 4 times slower on some processors.
        read = rows.numpy().ravel()
        order = np.lexsort((read.astype(np.uint16), (read >> 16).astype(np.uint8)))
        read = read.take(order)
        starts = np.flatnonzero(np.concatenate([[True], read[1:] != read[:-1]]))
        distinct, readers, offsets = (
            torch.from_numpy(part).to(sums.device)
            for part in (read[starts].astype(np.int64), order // rows.shape[1], starts)
        )
        return distinct, functional.embedding_bag(readers, sums.grad, offsets, mode="sum")

    def take_over(self, other: PatternTable) -> int:
        """Fill each table from its namesake, by the squares that both have."""
        filled = 0
        for name in self.patterns.keys() & other.patterns.keys():
            ours, theirs = self.patterns[name], other.patterns[name]
            shared = [label for label in ours.labels if label in theirs.labels]
            kept = [theirs.labels.index(label) for label in shared]
            entries = np.moveaxis(other.weight.numpy()[theirs.rows], kept, range(len(kept)))
            entries = entries.reshape(3 ** len(kept), -1, entries.shape[-1])
            seen = entries.any(2, keepdims=True).sum(1)  # rows that no game reached are still zero
            means = entries.sum(1) / np.maximum(seen, 1)
            spread = means.reshape([3 if label in shared else 1 for label in ours.labels] + [-1])
            self.weight.numpy()[ours.rows] = spread
            filled += len(np.unique(ours.rows)) * self.weight.shape[1]
        return filled


class RowRmsProp:
    """RMSProp for pattern tables, with one running square for each row."""

    DECAY = 0.999

    def __init__(self, network: Network) -> None:
        self.tables = [module for module in network.modules() if isinstance(module, PatternTable)]
        self.squares = [table.weight.new_zeros(len(table.weight)) for table in self.tables]
        self.steps = 0

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        self.steps += 1
        for table, squares in zip(self.tables, self.squares, strict=True):
            rows, gradient = table.gradient()
            fresh = torch.linalg.vector_norm(gradient, dim=1).square() / gradient.shape[1]
            squares.mul_(self.DECAY).index_add_(0, rows, fresh, alpha=1 - self.DECAY)
            typical = (squares.index_select(0, rows) / (1 - self.DECAY**self.steps)).sqrt() + 1e-9
            gradient *= (-learning_rate * table.pace / typical)[:, None]
            table.weight.index_copy_(0, rows, gradient.add_(table.weight.index_select(0, rows)))

    def state(self) -> dict[str, Any]:
        return {"squares": self.squares, "steps": self.steps}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.steps = int(state["steps"])
        for ours, saved in zip(self.squares, state["squares"], strict=True):
            ours.copy_(saved)


def block_of(top: int, left: int, height: int, width: int) -> list[Cell]:
    return list(itertools.product(range(top, top + height), range(left, left + width)))


def board_shapes(size: int) -> dict[str, list[Cell]]:
    """The shapes behind the value, measured from a corner and clipped to at most ten squares."""
    span, half = min(size, 8), (size + 1) // 2
    shapes = {f"row {row}": block_of(row, 0, 1, span) for row in range(min(4, half))}
    for offset in range(min(5, size - 2)):
        shapes[f"diagonal {offset}"] = [(i, i + offset) for i in range(min(8, size - offset))]
    shapes["edge"] = [*block_of(0, 0, 1, span), (1, 1), *[(1, size - 2)] * (size <= 8)]
    shapes["block 3x3"] = block_of(0, 0, 3, 3)
    shapes["block 2x5"] = block_of(0, 0, 2, min(5, size))
    shapes["block inside"] = block_of(1, 1, 3, 3)
    shapes["block triangle"] = [cell for cell in block_of(0, 0, 4, 4) if sum(cell) < 4]
    for top in range(min(3, half - 1) if size > 5 else 0):
        shapes[f"block beside row {top}"] = block_of(top, 2, 2, 4)
    centre = range(3, (size - 1) // 2, 2)
    for top, left in itertools.combinations_with_replacement(centre, 2):
        shapes[f"block at {top} {left}"] = block_of(top, left, 3, 3)
    return shapes


def move_shapes(size: int, row: int, col: int) -> list[list[Cell]]:
    """The shapes behind the logit of a move in the top left eighth, as offsets from the move."""
    directions = (0, 1), (1, 0), (1, 1), (1, -1)
    shapes = [[(i * down, i * right) for i in range(-3, 8)] for down, right in directions]
    shapes += [block_of(top, left, 3, 3) for top, left in ((-1, -1), (0, 0), (0, -2), (-2, 0))]
    shapes += [block_of(-row, -col, 1, 8), block_of(-row, -col, 8, 1)]
    board = set(block_of(-row, -col, size, size)) - {(0, 0)}
    nearest_first = functools.partial(sorted, key=lambda cell: math.hypot(*cell))
    return [nearest_first(cell for cell in shape if cell in board)[:7] for shape in shapes]


class PatternLayout:
    """Which table rows a position reads. It learns nothing, and one serves a whole board size."""

    RINGS = tuple(itertools.combinations_with_replacement(range(4), 2))
    PLANES, EFFECTS = 9, 11

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        # Each square's twin in the top left eighth, and its kind: the distances to the two edges.
        self.twin = [divmod(int(square), rules.size) for square in rules.views.min(0)]
        self.kind = np.array([self.RINGS.index((min(r, 3), min(c, 3))) for r, c in self.twin])
        members = np.arange(len(self.RINGS))[:, None] == self.kind
        self.kind_words = rules.words(rules.pack(members)).T[..., None]  # [words, kinds, 1]
        self.kind_scale = np.float32(1) / np.maximum(4, members.sum(1) // 2).astype(np.float32)
        # Unlike the solver's quadrants, these leave out an odd board's middle, to stay symmetric.
        half = rules.size // 2
        starts = itertools.product((0, rules.size - half), repeat=2)
        quarters = [[rules.mask(block_of(top, left, half, half))] for top, left in starts]
        self._quarters = np.array(quarters, rules.dtype)
        self._lay_out_board()
        self._lay_out_moves()

    def __deepcopy__(self, memo: object) -> PatternLayout:
        return self

    def _digits(self, squares: Sequence[int]) -> Array:
        """The column that turns a position's cells into the base-3 number of `squares`."""
        column = np.zeros(self.rules.squares, np.float32)
        column[list(squares)] = 3 ** np.arange(len(squares))[::-1]
        return column

    def _lay_out_board(self) -> None:
        size, columns, offsets, row_maps = self.rules.size, [], [], []
        self.board_patterns: dict[str, Pattern] = {}
        entries = rows = 0
        for name, cells in board_shapes(size).items():
            squares = [row * size + col for row, col in cells]
            places = self.rules.views[:, squares].tolist()
            numbers = lowest = np.arange(3 ** len(cells)).reshape([3] * len(cells))
            for place in places:
                if set(place) == set(squares):
                    mirrored = numbers.transpose([squares.index(square) for square in place])
                    lowest = np.minimum(lowest, mirrored)
            for place in {frozenset(place): place for place in places}.values():
                columns.append(self._digits(place))
                offsets.append(entries)
            row_maps.append(rows + np.unique(lowest.ravel(), return_inverse=True)[1])
            if not name.startswith("block"):  # a line keeps both of its ends on another board
                cells = [(r - size * (2 * r >= size), c - size * (2 * c >= size)) for r, c in cells]
            self.board_patterns[name] = Pattern(cells, row_maps[-1].reshape(numbers.shape))
            entries, rows = entries + numbers.size, row_maps[-1].max() + 1
        self._board_digits = torch.from_numpy(np.stack(columns, 1))
        self._board_offsets = torch.tensor(offsets, dtype=torch.float32)
        self._board_rows = torch.from_numpy(np.concatenate(row_maps)).int()

    def _lay_out_moves(self) -> None:
        size, columns, offsets, rows = self.rules.size, [], [], 0
        self.move_patterns: dict[str, Pattern] = {}
        for square, (row, col) in enumerate(self.twin):
            view = next(view for view in self.rules.views if view[row * size + col] == square)
            kind = self.RINGS[self.kind[square]]
            for index, cells in enumerate(move_shapes(size, *kind)):
                if (name := f"{kind} {index}") not in self.move_patterns:
                    numbers = np.arange(3 ** len(cells)).reshape([3] * len(cells))
                    self.move_patterns[name] = Pattern(cells, rows + numbers)
                    rows += numbers.size
                columns.append(self._digits([view[(row + r) * size + col + c] for r, c in cells]))
                offsets.append(self.move_patterns[name].rows.min())
        self._move_digits = torch.from_numpy(np.stack(columns, 1))
        self._move_offsets = torch.tensor(offsets, dtype=torch.float32)

    def planes(self, positions: Positions) -> Array:
        """Bitboards [PLANES, n]. For each side: its discs, its moves, the empty squares beside it,
        and its moves into a quarter with an odd number of empty squares. Last, the moves of both.
        """
        rules, discs = self.rules, np.array([positions.own, positions.opp])
        moves = np.array([positions.moves, positions.replies()])
        empty = rules.full ^ (positions.own | positions.opp)
        odd = (self._quarters * (np.bitwise_count(empty & self._quarters) & 1)).sum(0)
        both = moves[:1] & moves[1:]
        return np.concatenate([discs, moves, rules.around(discs) & empty, moves & odd, both])

    def effects(self, planes: Array, rows: Array, squares: Array) -> Array:
        """Counts [EFFECTS, moves] of what each move changes, which no nearby shape can show."""
        rules, move = self.rules, self.rules.bit[squares]
        own, opp, moves, replies, beside_own, _, odd_moves = planes[:7].take(rows, 1)
        theirs, ours = rules.play(own, opp, move)
        next_moves, next_replies = rules.moves(ours, theirs), rules.moves(theirs, ours)
        flips, empty = opp ^ theirs, rules.full ^ (ours | theirs)
        changes = [
            *(flips, flips & rules.around(empty), rules.around(ours) & empty & ~beside_own),
            *(next_moves & ~moves, moves & ~next_moves),
            *(next_replies & ~replies, replies & ~next_replies, next_replies & rules.corners),
            *(move & plane for plane in (replies, beside_own, odd_moves)),
        ]
        return np.asarray(np.bitwise_count(np.array(changes)), np.float32)

    def counts(self, planes: Array) -> Array:
        """[PLANES * kinds + 1, n]: each plane's count on each kind of square, and the parity."""
        words = np.moveaxis(self.rules.words(planes), 2, 0)  # [words, PLANES, n]
        counts = np.zeros((len(planes) * len(self.RINGS) + 1, planes.shape[1]), np.uint8)
        by_kind = counts[:-1].reshape(len(planes), len(self.RINGS), -1)
        for word, kinds in zip(words, self.kind_words, strict=True):
            for plane, total in zip(word, by_kind, strict=True):
                total += np.bitwise_count(plane & kinds)
        counts[-1] = (self.rules.squares - self.rules.count(planes[0] | planes[1])) & 1
        return counts

    def cells(self, planes: Array) -> Tensor:
        """[n, squares]: 0 for empty, 1 for own and 2 for opposing."""
        own, opp = self.rules.unpack(planes[:2])
        return torch.from_numpy(own + opp + opp).float()

    def board_rows(self, cells: Tensor) -> Tensor:
        """[n, placed shapes]. One matrix product gives every base-3 number."""
        numbers = torch.addmm(self._board_offsets, cells, self._board_digits).int()
        return self._board_rows.index_select(0, numbers.view(-1)).view(len(cells), -1)

    def move_rows(self, cells: Tensor, moves: Tensor) -> Tensor:
        """[moves, shapes], for `moves` that index a flattened [n, squares]."""
        numbers = torch.addmm(self._move_offsets, cells, self._move_digits)
        return numbers.view(cells.numel(), -1).index_select(0, moves).int()


@functools.cache
def pattern_layout(size: int) -> PatternLayout:
    return PatternLayout(rules_for(size))


class PatternNetwork(Network):
    """Table lookups into small dense layers, none of which depends on the board size.

    The value reads shapes all over the board. Each legal move reads the shapes around it, counts
    of what it changes, and the trunk's hidden layer as context.
    """

    STAGES = 8
    WIDEST_ENTRY = 32  # past this, units in the dense layers pay better, and cost no memory

    def __init__(self, rules: Rules, width: int, depth: int) -> None:
        super().__init__(rules, width, depth)
        self.layout, kinds = pattern_layout(rules.size), len(PatternLayout.RINGS)
        scales = np.tile(self.layout.kind_scale, PatternLayout.PLANES)
        self._count_scale, counts = np.append(scales, np.float32(1)), len(scales) + 1
        entry, move_entry = (min(width // part, self.WIDEST_ENTRY) for part in (2, 4))

        self.board_table = PatternTable(self.layout.board_patterns, entry, pace=1.3)
        self.gate = nn.Linear(counts, entry)
        self.from_table = nn.Linear(entry, width)
        self.from_counts = nn.Linear(counts, width, bias=False)
        deeper = [
            part for _ in range(depth - 1) for part in (nn.Linear(width, width), nn.ReLU(True))
        ]
        self.value = nn.Sequential(*deeper, nn.Linear(width, self.STAGES))

        self.move_table = PatternTable(self.layout.move_patterns, move_entry, pace=5)
        self.context = nn.Linear(width, kinds * move_entry)
        self.from_effects = nn.Linear(PatternLayout.EFFECTS, move_entry, bias=False)
        self.policy = nn.Sequential(
            nn.ReLU(True), nn.Linear(move_entry, entry), nn.ReLU(True), nn.Linear(entry, 1)
        )

    def heads(self, positions: Positions, policy: bool) -> tuple[Tensor, Tensor]:
        planes, scale = self.layout.planes(positions), self.tensor(self._count_scale)
        cells = self.layout.cells(planes)
        counts = self.tensor(self.layout.counts(planes)).float().T
        shapes = self.board_table(self.layout.board_rows(cells))
        # What a shape is worth depends on the stage of the game, which the counts tell.
        gate = torch.addmm(self.gate.bias + 1, counts, (self.gate.weight * scale).T)
        hidden = self.from_table(shapes * gate).addmm_(counts, (self.from_counts.weight * scale).T)
        hidden = functional.silu(hidden)
        stages = self.tensor(positions.empties() * self.STAGES // (self.rules.squares + 1))
        # The first number of each table goes straight to the output, as in a linear evaluator.
        values = self.value(hidden).gather(1, stages[:, None])[:, 0] + 0.2 * shapes[:, 0]
        return self._logits(positions, planes, cells, hidden) if policy else values[:0], values

    def _logits(self, positions: Positions, planes: Array, cells: Tensor, hidden: Tensor) -> Tensor:
        rows, squares = positions.move_list()
        moves = torch.from_numpy(rows * self.rules.squares + squares)
        shapes = self.move_table(self.layout.move_rows(cells, moves))
        kinds = self.tensor(rows * len(PatternLayout.RINGS) + self.layout.kind[squares])
        by_kind = self.context(hidden).view(-1, shapes.shape[1])
        context = by_kind.gather(0, kinds[:, None].expand_as(shapes))
        effects = self.tensor(self.layout.effects(planes, rows, squares)).T
        inputs = (shapes + context).addmm_(effects, self.from_effects.weight.T, alpha=0.5)
        scores = self.policy(inputs)[:, 0] + shapes[:, 0]
        logits: Tensor = scores.new_full((cells.numel(),), ILLEGAL)
        return logits.scatter_(0, moves.to(self.device), scores).view_as(cells)

    def take_over(self, other: Network) -> int:
        assert isinstance(other, PatternNetwork)
        filled = self.board_table.take_over(other.board_table)
        return filled + self.move_table.take_over(other.move_table) + super().take_over(other)


TRUNKS: dict[str, type[Network]] = {"pattern": PatternNetwork, "conv": ConvNetwork}


# ==================================================================================================
# Checkpoints
# ==================================================================================================

CHECKPOINT_FORMAT = 1
MAX_CHECKPOINT_BYTES = 1024 * 2**20
ALGORITHMS = ("lookahead", "pg", "dqn")


def setting(default: Any, low: float, high: float, text: str, algo: str = "") -> Any:
    """A number that is a flag of `train`, with its range, its help and the rule it belongs to."""
    return field(default=default, metadata={"range": (low, high), "help": text, "algo": algo})


def flag_name(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Settings:
    """All that decides how a run learns. Checkpoints and metrics record it."""

    FIXED: ClassVar = ("board_size", "algo", "network", "shaping", "seed", "width", "depth")

    algo: str = "lookahead"
    network: str = "pattern"
    board_size: int = setting(8, MIN_SIZE, MAX_SIZE, "squares along a side")
    seed: int = setting(0, 0, 2**32 - 1, "seed of the weights and the games")
    shaping: float = setting(0.0, 0, 10, "weight of the dense reward from weighted squares")
    width: int = setting(64, 8, 256, "units in a hidden layer, or channels")
    depth: int = setting(2, 1, 16, "hidden layers, or residual blocks")
    batch_size: int = setting(1024, 1, 8192, "games played side by side")
    learning_rate: float = setting(0.003, 1e-7, 1, "peak learning rate")
    temperature: float = setting(0.02, 1e-4, 10, "of the softmax over moves", "lookahead")
    td_lambda: float = setting(0.6, 0, 1, "how far value targets look down the game", "lookahead")
    entropy: float = setting(0.03, 0, 10, "weight of the entropy bonus", "pg")
    epsilon: float = setting(0.1, 0, 1, "share of random moves", "dqn")
    discount: float = setting(0.99, 0, 1, "discount for each move", "dqn")
    replay_size: int = setting(100_000, 1, 2_000_000, "moves in the replay buffer", "dqn")
    target_every: int = setting(8, 1, 10**6, "updates between target network copies", "dqn")
    target_steps: int = setting(6, 1, 16, "moves of the game that a target follows", "dqn")
    warm_start: int = 0  # the board size of the network that the run started from, if any

    def __post_init__(self) -> None:
        if self.algo not in ALGORITHMS or self.network not in TRUNKS:
            raise ReversiError(f"unknown rule or trunk {quoted(f'{self.algo} {self.network}')}")
        for item in dataclasses.fields(self):
            value = getattr(self, item.name)
            if type(value) not in (type(item.default), int):
                raise ReversiError(f"{flag_name(item.name)} cannot be {quoted(repr(value))}")
            if item.metadata:
                require_range(flag_name(item.name), value, *item.metadata["range"])

    @classmethod
    def fresh(cls, given: Mapping[str, Any]) -> Settings:
        """The given values, and for the rest defaults that suit the trunk and the board."""
        asked = cls(**given)
        suited: dict[str, Any] = {}
        if asked.network == "conv":
            suited = {"width": 32, "batch_size": 64 if asked.board_size <= 10 else 16}
        elif asked.board_size > 8:
            suited = {"batch_size": 128 if asked.board_size <= 12 else 64}
        return cls(**{**suited, **given}).continued(given)

    def continued(self, given: Mapping[str, Any]) -> Settings:
        """These settings with the changes that a run allows."""
        for item in dataclasses.fields(self):
            if item.name not in given:
                continue
            flag, old, new = flag_name(item.name), getattr(self, item.name), given[item.name]
            if item.name in self.FIXED and new != old:
                raise ReversiError(
                    f"this run has {flag} {old}, not {new}; drop the flag, "
                    "name another --checkpoint, or start afresh with train --overwrite"
                )
            if item.metadata.get("algo") not in (None, "", self.algo):
                raise ReversiError(f"{flag} is for --algo {item.metadata['algo']}, not {self.algo}")
        return dataclasses.replace(self, **given)

    def summary(self) -> str:
        size, trunk = self.board_size, f"{self.network} trunk of width {self.width}"
        return f"{size}x{size}, {self.algo}, {trunk}, {counted(self.batch_size, 'game')} at once"

    def new_network(self) -> Network:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.seed)
            network = TRUNKS[self.network](rules_for(self.board_size), self.width, self.depth)
        network.shaping, network.counts_margin = self.shaping, self.algo != "pg"
        return network


def bytes_in(content: object) -> int:
    if isinstance(content, dict | list | tuple):
        return sum(map(bytes_in, content.values() if isinstance(content, dict) else content))
    return content.nbytes if isinstance(content, Tensor) else 0


class Checkpoint(NamedTuple):
    settings: Settings
    network: Network
    training: dict[str, Any] | None  # what a run needs to go on; None in a weights-only file

    def to_bytes(self) -> bytes:
        """Only tensors, numbers, strings, lists and dicts, so that loading runs no code."""
        weights = {name: tensor.cpu() for name, tensor in self.network.state_dict().items()}
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise RunError("the weights are no longer finite; go on with a lower --learning-rate")
        content = {"product": "reversi_rl", "format": CHECKPOINT_FORMAT, "weights": weights}
        content |= {"settings": dataclasses.asdict(self.settings), "training": self.training}
        buffer = io.BytesIO()
        torch.save(content, buffer)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Checkpoint:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_CHECKPOINT_BYTES:
                raise ReversiError("it claims an absurd size")
            if archive.testzip():  # torch itself would load a flipped bit silently
                raise ReversiError("it fails its checksum")
        with warnings.catch_warnings(action="ignore"):
            content = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
        if not isinstance(content, dict) or content.get("product") != "reversi_rl":
            raise ReversiError("another program wrote it")
        if content["format"] > CHECKPOINT_FORMAT:
            raise ReversiError(f"its format, {content['format']}, needs a newer reversi_rl")
        if bytes_in(content) > MAX_CHECKPOINT_BYTES:  # a tensor may repeat one stored number
            raise ReversiError("it claims an absurd size")
        settings = Settings(**content["settings"])
        network = settings.new_network()
        network.load_state_dict(content["weights"])
        if not all(tensor.isfinite().all() for tensor in network.state_dict().values()):
            raise ReversiError("its weights are not finite")
        outputs = network.predict(Positions.start(network.rules, 1))
        if not all(np.isfinite(output).all() for output in outputs):
            raise ReversiError("its weights are so large that its answers are not finite")
        return cls(settings, network, content["training"])


@contextlib.contextmanager
def reading_checkpoint(path: str | Path, way_out: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a damaged file raises almost any type
        cause = error if isinstance(error, ReversiError) else "it is damaged or of another kind"
        raise ReversiError(f"cannot use the checkpoint {path}: {cause}; {way_out}") from None


def load_checkpoint(path: str | Path, way_out: str = "name another, or train one") -> Checkpoint:
    if not os.path.isfile(path):
        raise ReversiError(f"there is no checkpoint file {path}; {way_out}")
    with reading_checkpoint(path, way_out):
        return Checkpoint.from_bytes(read_bytes(Path(path), MAX_CHECKPOINT_BYTES))


def require_network_size(path: str | Path, network: Network, size: int) -> None:
    if (found := network.rules.size) != size:
        raise ReversiError(f"{path} is a network for {found}x{found}, not for {size}x{size}")


def default_checkpoint(size: int) -> Path:
    return Path("checkpoints") / f"reversi_{size}x{size}.pt"


def shipped_checkpoint(size: int) -> Path:
    installed = Path(__file__).resolve().with_name("reversi_rl_networks")
    folder = installed if installed.is_dir() else installed.with_name("checkpoints")
    return folder / f"pretrained_{size}x{size}.pt"


def warm_start(network: Network, settings: Settings, path: str, source: Checkpoint) -> str:
    """Copy what fits from another network, and say how much that was."""
    for name in ("network", "width", "depth"):
        theirs, ours = getattr(source.settings, name), getattr(settings, name)
        if theirs != ours:
            flag = flag_name(name)
            raise ReversiError(f"{path} has {flag} {theirs}, but this run has {flag} {ours}")
    carried, size = network.take_over(source.network), source.settings.board_size
    total = sum(tensor.numel() for tensor in network.state_dict().values())
    amount = f"{carried:,} of {total:,} weights ({carried / total:.0%})"
    return f"Warm start from {path} ({size}x{size}): {amount} carried over."


# ==================================================================================================
# GTP client
# ==================================================================================================

MAX_GTP_LINE = 4096


class EngineProcess:
    """A child process that answers GTP commands. No call waits longer than `timeout`."""

    def __init__(self, command: str, timeout: float) -> None:
        self.command, self.timeout = printable(command, 80), timeout
        try:
            program, *arguments = shlex.split(command, posix=os.name == "posix")
            found = shutil.which(program) or shutil.which(program, path="/usr/games")  # Debian's
            pipe = subprocess.PIPE
            # A session of its own lets close() end the engine's children too.
            self.process = subprocess.Popen(
                [found or program, *arguments],
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                bufsize=0,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else "give it as gtp:COMMAND"
            raise ReversiError(f"cannot start the engine {quoted(command)}: {cause}") from None
        self.lines: queue.Queue[bytes] = queue.Queue(maxsize=1000)
        self.last_words = b""
        self.drain = threading.Thread(target=self._drain, args=[self.process.stderr], daemon=True)
        self.drain.start()
        threading.Thread(target=self._read, args=[self.process.stdout], daemon=True).start()

    def _read(self, stream: io.RawIOBase) -> None:
        with io.BufferedReader(stream) as reader, contextlib.suppress(queue.Full):
            while line := reader.readline(MAX_GTP_LINE):
                self.lines.put(line, timeout=self.timeout)
            self.lines.put(b"", timeout=self.timeout)

    def _drain(self, stream: IO[bytes]) -> None:
        with stream:
            while chunk := stream.read(2**16):
                self.last_words = (self.last_words + chunk)[-200:]

    def failure(self, problem: str) -> RunError:
        return RunError(f"the engine '{self.command}' {problem}")

    def _next_line(self, command: str, deadline: float) -> str:
        try:
            line = self.lines.get(timeout=deadline - time.monotonic())
        except (queue.Empty, ValueError):  # ValueError: the deadline has already passed
            waited = f"{self.timeout:g} s (--gtp-timeout)"
            raise self.failure(f"did not answer '{command}' within {waited}") from None
        if not line:
            self.drain.join(0.5)
            said = printable(self.last_words.decode(errors="replace").strip())
            raise self.failure(f"quit at '{command}'" + f", saying: {said}" * bool(said))
        return line.decode(errors="replace").strip()

    def ask(self, command: str) -> str:
        """The first line of the reply. Whatever else the engine prints is skipped."""
        assert self.process.stdin
        with contextlib.suppress(OSError):  # a dead engine shows below, with its last words
            self.process.stdin.write(f"{command}\n".encode())
        deadline = time.monotonic() + self.timeout
        while not (reply := re.match(r"([=?])\d*(\s.*|$)", self._next_line(command, deadline))):
            pass
        if reply[1] == "?":
            raise self.failure(f"refused '{command}': {printable(reply[2].strip(), 80)}")
        return reply[2].strip()

    def close(self) -> None:
        assert self.process.stdin
        if self.process.stdin.closed:
            return
        with contextlib.suppress(OSError, subprocess.TimeoutExpired), self.process.stdin:
            self.process.stdin.write(b"quit\n")
            self.process.wait(1)
        with contextlib.suppress(OSError):
            if sys.platform != "win32":
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()
        self.process.wait()


class GtpAgent(Agent):
    """An outside engine. It is never sent a pass, and every move that it makes is checked."""

    _side_by_side = 1

    def __init__(self, command: str, size: int, timeout: float) -> None:
        self._engine, self._size = EngineProcess(command, timeout), size
        self.name = f"gtp:{self._engine.command}"
        self._known: list[tuple[str, int]] = []  # the moves on the engine's board
        try:
            self._engine.ask(f"boardsize {size}")
            self._engine.ask("clear_board")
        except BaseException:
            self.close()
            raise

    def _consider(self, boards: Sequence[Board]) -> list[Opinion]:
        return [Opinion(self._generate(board)) for board in boards]

    def _generate(self, board: Board) -> int:
        if board._origin() != Board(board.size):
            raise ReversiError(
                "a GTP engine needs a game's moves, and cannot start from a position"
            )
        moves = [(color, square) for color, square in board._played() if square != PASS]
        if moves[: len(self._known)] != self._known:
            self._engine.ask("clear_board")
            self._known = []
        for color, square in moves[len(self._known) :]:
            self._engine.ask(f"play {color} {board._name(square)}")
        reply = self._engine.ask(f"genmove {board.turn}")
        try:
            square = board.after(reply)._plies[-1]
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

AGENT_WORDS = "random, greedy, minimax[:DEPTH], alphabeta[:DEPTH], policy, mcts[:SIMS], gtp:COMMAND"
EVALUATOR_WORDS = (*EVALUATORS, "network")
DEFAULT_DEPTH = 3


@dataclass(frozen=True)
class AgentOptions:
    mcts_sims: int = 200
    move_time: float | None = None
    exact_empties: int = 12
    evaluator: str | Callable[[Board], float] = "mobility"
    gtp_timeout: float = 60
    seed: int | None = None

    def __post_init__(self) -> None:
        require_range("--mcts-sims", self.mcts_sims, 1, MAX_SIMULATIONS)
        require_range("--exact-empties", self.exact_empties, 0, 20)
        require_range("--gtp-timeout", self.gtp_timeout, 0.1, 86_400)
        require_range("--seed", self.seed or 0, 0, 2**32)
        if self.move_time is not None:
            require_range("--move-time", self.move_time, 0.001, 3600)
        if not callable(self.evaluator) and self.evaluator not in EVALUATOR_WORDS:
            raise ReversiError(f"the evaluator must be one of {', '.join(EVALUATOR_WORDS)}")


class NetworkSource:
    """Settles the board size, and loads the default network only if an agent asks for it."""

    def __init__(
        self,
        checkpoint: str | Path | None,
        size: int | None,
        device: str = "cpu",
        announce: Callable[[str], object] = notice,
    ) -> None:
        self._device, self._announce = choose_device(device), announce
        self.size = rules_for(8 if size is None else size).size
        self.network: Network | None = None
        self.used, self._checkpoint = False, checkpoint
        if checkpoint is not None:
            self._load(checkpoint, size)

    def _load(self, path: str | Path, size: int | None) -> Network:
        self.network = load_checkpoint(path).network.place(self._device)
        self.size = size or self.network.rules.size
        require_network_size(path, self.network, self.size)
        self._announce(f"Network: {path} ({self.size}x{self.size})")
        return self.network

    def settle_size(self, size: int) -> None:
        """Take the size that a file of games turned out to have."""
        if self._checkpoint and self.network:
            require_network_size(self._checkpoint, self.network, size)
        self.size = size

    def get(self) -> Network:
        self.used = True
        if self.network is not None:
            return self.network
        for path in (default_checkpoint(self.size), shipped_checkpoint(self.size)):
            if path.exists():
                return self._load(path, self.size)
        command = "train" + f" --board-size {self.size}" * (self.size != 8)
        missing = default_checkpoint(self.size)
        raise ReversiError(
            f"there is no {missing} yet; run '{command}' first, or give --checkpoint"
        )


def build_evaluator(evaluator: str | Callable[[Board], float], source: NetworkSource) -> Evaluator:
    if callable(evaluator):
        return user_evaluator(evaluator)
    if evaluator != "network":
        return EVALUATORS[evaluator]
    network = source.get()

    def network_value(rules: Rules, own: int, opp: int, black: bool) -> float:
        values = network.estimate(Positions.of(rules, [(own, opp)]))
        return float(value_in_discs(values, rules.squares)[0])

    return network_value


def build_agent(spec: str, source: NetworkSource, options: AgentOptions) -> Agent:
    kind, colon, detail = spec.partition(":")
    kind = kind.strip().lower()
    if kind == "gtp":
        return GtpAgent(detail, source.size, options.gtp_timeout)
    numbered = kind in ("minimax", "alphabeta", "mcts") and re.fullmatch(r"-?[0-9]{1,9}", detail)
    if colon and not numbered:
        kind = "unknown"
    match kind:
        case "random":
            return RandomAgent(options.seed)
        case "greedy":
            return GreedyAgent(options.seed)
        case "minimax" | "alphabeta":
            depth, prune = int(detail or DEFAULT_DEPTH), kind == "alphabeta"
            require_range(f"the depth of {kind}", depth, 1, MAX_SIZE**2)
            require_feasible(Board(source.size), depth, prune, 10**7, "give a lower depth")
            agent: Agent = SearchAgent(depth, build_evaluator(options.evaluator, source), prune)
            agent._size = source.size if options.evaluator == "network" else None
            return agent
        case "policy":
            return PolicyAgent(source.get(), source.size)
        case "mcts":
            simulations = int(detail or options.mcts_sims)
            require_range("the simulations of mcts", simulations, 1, MAX_SIMULATIONS)
            seconds = None if detail else options.move_time
            agent = MctsAgent(source.get(), source.size, simulations, seconds)
            return EndgameAgent(agent, options.exact_empties)
    raise ReversiError(f"{quoted(spec)} is not an agent; choose from {AGENT_WORDS}")


def load_agent(
    spec: str,
    checkpoint: str | Path | None = None,
    board_size: int | None = None,
    *,
    evaluator: str | Callable[[Board], float] = AgentOptions.evaluator,
    exact_empties: int = AgentOptions.exact_empties,
    move_time: float | None = None,
    seed: int | None = None,
) -> Agent:
    """An agent from the words that `--agent` takes, such as "mcts:200" or "alphabeta:4".

    The board size is the checkpoint's, or else 8. `evaluator` may be a function that rates a Board
    for the side to move. Raises ReversiError for a bad word, number or checkpoint.
    """
    options = AgentOptions(
        move_time=move_time, exact_empties=exact_empties, evaluator=evaluator, seed=seed
    )
    return build_agent(spec, NetworkSource(checkpoint, board_size, announce=lambda _: 0), options)


# ==================================================================================================
# Matches
# ==================================================================================================

MAX_MATCH_GAMES = 100_000


def wilson_interval(score: float, trials: float) -> tuple[float, float]:
    """A 95% interval that keeps its width at 0% and 100%, where the normal one has none."""
    pull = 1.96**2 / trials
    centre, spread = score + pull / 2, math.sqrt(pull * (score * (1 - score) + pull / 4))
    return max(0.0, (centre - spread) / (1 + pull)), min(1.0, (centre + spread) / (1 + pull))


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

    @classmethod
    def of(cls, margins: Sequence[int], distinct_games: int, seed: int) -> MatchResult:
        games, wins, draws = len(margins), sum(m > 0 for m in margins), margins.count(0)
        score = (wins + draws / 2) / games
        # The two games on one opening are not independent, so a pair counts as one trial.
        interval, elo = wilson_interval(score, games / 2), elo_difference(score, games)
        tally = games, wins, draws, games - wins - draws
        return cls(*tally, score, interval, elo, sum(margins) / games, distinct_games, seed)

    def _score_text(self) -> str:
        low, high = self.score_ci
        return f"{self.score:.1%} (95% interval {low:.1%} to {high:.1%})"

    def __str__(self) -> str:
        sweep = " or beyond" * (self.score in (0, 1))
        return (
            f"Games        {self.games} ({self.distinct_games} distinct), seed {self.seed}\n"
            f"Results      {self.wins} won, {self.draws} drawn, {self.losses} lost\n"
            f"Score        {self._score_text()}\n"
            f"Elo          {self.elo:+.0f}{sweep}\n"
            f"Mean margin  {self.mean_margin:+.1f} discs"
        )


def opening_plies(size: int) -> int:
    return min(size - 2, (size * size - 4) // 8)


def random_openings(size: int, seed: int) -> Iterator[Board]:
    """Endless seeded openings, which repeat only when new ones are hard to find."""
    chance, seen = RandomAgent(seed), set()
    while True:
        for _ in range(8):
            board = Board(size)
            while len(board._plies) < opening_plies(size) and not board.is_over():
                board.push(chance.choose(board))
            if board._position not in seen:
                break
        seen.add(board._position)
        yield board


def openings_from(games: Sequence[Board], seed: int) -> Iterator[Board]:
    """Endless openings in a seeded order. An archive of whole games gives their first moves."""
    if any(game.is_over() for game in games):
        plies = opening_plies(games[0].size)
        games = [list(itertools.islice(game._history(), plies + 1))[-1] for game in games]
    distinct = list({game.to_string(): game for game in games if not game.is_over()}.values())
    if not distinct:
        raise ReversiError("none of the openings has a move left to play")
    order = np.random.default_rng(seed).permutation(len(distinct))
    return itertools.cycle([distinct[index] for index in order])


class Match:
    """Plays each opening from both colours. If it is cut short, the finished games remain."""

    def __init__(self, agent: Agent, opponent: Agent, openings: Iterator[Board], seed: int) -> None:
        self.agents, self.seed = (agent, opponent), seed
        self._starts = ((board.copy(), color) for board in openings for color in COLORS)
        self.games: list[Board] = []
        self.margins: list[int] = []  # the first agent's

    def play(self, games: int, on_move: Callable[[float], object] = lambda _: None) -> MatchResult:
        """`on_move` gets the number of games played so far, with fractions for running ones."""
        at_once = min(agent._side_by_side for agent in self.agents)
        while (left := games - len(self.games)) > 0:
            wave = list(itertools.islice(self._starts, min(left, at_once)))
            try:
                self._play_together(wave, on_move)
            finally:
                self._record([(board, color) for board, color in wave if board.is_over()])
        return self.result()

    def _play_together(
        self, running: list[tuple[Board, str]], on_move: Callable[[float], object]
    ) -> None:
        """Games go in whole waves, so that a short match is not biased towards short games."""
        while not all(board.is_over() for board, _ in running):
            for agent, first in zip(self.agents, (True, False), strict=True):
                waiting = [b for b, color in running if (b.turn == color) == first and b._moves()]
                for board, opinion in zip(waiting, agent._opinions(waiting), strict=True):
                    board._push(opinion.square)
            for board, _ in running:
                board._pass_if_forced()
            filled = sum(1 - board._empties() / board._rules.squares for board, _ in running)
            on_move(len(self.games) + filled)

    def _record(self, finished: list[tuple[Board, str]]) -> None:
        names = [agent.name for agent in self.agents]
        for board, color in finished:
            board._players = names[color != "black"], names[color == "black"]
            board._past.clear()
            self.games.append(board)
            self.margins.append(margin_for(color, board))

    def result(self) -> MatchResult:
        distinct = {(game._start, game.transcript()) for game in self.games}
        return MatchResult.of(self.margins, len(distinct), self.seed)


def play_match(
    agent: Player, opponent: Player, games: int = 100, board_size: int | None = None, seed: int = 0
) -> MatchResult:
    """Play seeded random openings from both colours, and return how `agent` did.

    An agent is anything with a `choose(board)` method that returns a square. The board size is
    that of the agents' networks, or else 8. An illegal move raises ReversiError.
    """
    require_range("games", games, 1, MAX_MATCH_GAMES)
    require_range("seed", seed, 0, 2**32 - 1)
    first, second = (a if isinstance(a, Agent) else UserAgent(a) for a in (agent, opponent))
    size = (first._size or second._size or 8) if board_size is None else board_size
    return Match(first, second, random_openings(size, seed), seed).play(games)


def disc_losses(agent: Agent, solved: Sequence[tuple[Board, dict[int, int]]]) -> Iterator[float]:
    """What the agent's move gives away in each solved position."""
    for first in range(0, len(solved), agent._side_by_side):
        wave = solved[first : first + agent._side_by_side]
        opinions = agent._opinions([board for board, _ in wave])
        for (board, scores), opinion in zip(wave, opinions, strict=True):
            score: float | None = scores.get(opinion.square)
            if score is None:
                child = board.after(board._name(opinion.square))
                advice = f"list the score of every move in {board.to_string()}"
                require_feasible(child, None, True, MAX_SEARCH_NODES, advice)
                score = -Search(child).run().score
            yield max(0, max(scores.values()) - score)


# ==================================================================================================
# Review
# ==================================================================================================


class RatedMove(NamedTuple):
    move: str
    score: float  # the final margin in discs, for the side that plays the move
    exact: bool


class ReviewedMove(NamedTuple):
    """The fields are the keys of a move in `analyze --json`."""

    number: int
    color: str
    move: str
    best: str
    loss: float  # in discs
    exact: bool
    black_lead: float  # the final margin to expect after the move


def rank_moves(agent: Agent, boards: Sequence[Board]) -> list[list[RatedMove]]:
    """Every legal move of each board, best first, each rated by the position that it leads to."""
    moves = [board.legal_moves() for board in boards]
    children = [b.after(move) for b, legal in zip(boards, moves, strict=True) for move in legal]
    opinions, rankings = iter(agent._opinions(children)), []
    for legal in moves:
        rated = []
        for move, (_, discs, exact) in zip(legal, opinions, strict=False):
            if discs is None:
                raise ReversiError(
                    f"{agent.name} rates no positions; use mcts, policy or alphabeta"
                )
            rated.append(RatedMove(move, 0 - round(discs, 1), exact))
        rankings.append(sorted(rated, key=lambda entry: -entry.score))
    return rankings


def review_game(agent: Agent, game: Board) -> Iterator[ReviewedMove]:
    turns = [
        (board, board._name(square))
        for board, square in zip(game._history(), game._plies, strict=False)
        if square != PASS
    ]
    for first in range(0, len(turns), 10):  # enough for a full batch, few enough to show progress
        chunk = turns[first : first + 10]
        rankings = rank_moves(agent, [board for board, _ in chunk])
        for (board, move), ranking in zip(chunk, rankings, strict=True):
            played = next(entry for entry in ranking if entry.move == move)
            loss = round(ranking[0].score - played.score, 1)
            best, exact = ranking[0].move if loss else move, all(e.exact for e in ranking)
            lead = played.score if board._black else 0 - played.score
            yield ReviewedMove(board._move_number(), board.turn, move, best, loss, exact, lead)


def discs_text(discs: float, exact: bool, sign: str = "") -> str:
    return f"{discs:{sign}.0f}" if exact else f"~{discs:{sign}.1f}"


def review_lines(moves: Sequence[ReviewedMove]) -> Iterator[str]:
    yield "  No.  Side   Move  Best   Loss  Black's lead"
    for number, color, move, best, loss, exact, lead in moves:
        lost, ahead = discs_text(loss, exact), discs_text(lead, exact, "+")
        yield f"  {number:3}  {color.title()}  {move:4}  {best:4} {lost:>6}  {ahead:>12}"
    for color in COLORS:
        mistakes = [move for move in moves if move.color == color and move.loss > 0]
        worst = [
            f"{m.number}. {m.move} (lost {discs_text(m.loss, m.exact)}, best {m.best})"
            for m in sorted(mistakes, key=lambda move: -move.loss)[:3]
        ]
        yield f"{color.title()}'s worst moves: {', '.join(worst) or 'none'}"


def ranking_lines(board: Board, ranking: Sequence[RatedMove]) -> Iterator[str]:
    yield str(board)
    yield f"{board.turn.title()} ({'OX'[board._black]}) to move, best first:"
    yield "  Move   Score    Loss"
    for move, score, exact in ranking:
        loss = discs_text(ranking[0].score - score, exact and ranking[0].exact)
        yield f"  {move:4} {discs_text(score, exact, '+'):>7} {loss:>7}"


# ==================================================================================================
# Learners
# ==================================================================================================

# Columns with one row a move. "own" and "opp" are always there; they, "square" and "policy" turn
# with the board under a symmetry.
Samples: TypeAlias = dict[str, Array]


class Stretch(NamedTuple):
    """Consecutive moves of games played side by side. Arrays are [steps, games] unless noted."""

    own: Array
    opp: Array
    scores: Array  # [steps, games, squares]: what the learner thought of each move
    square: Array
    sign: Array  # turns the value of the next position into a value for who moved
    over: Array  # the move ended its game; the next step belongs to a new one
    margin: Array  # where `over`, the final margin for who moved
    last: Positions  # where the games stand after the last step

    def at_played(self, by_square: Array) -> Array:
        """From [steps, games, squares], the entries of the moves that were played."""
        return np.take_along_axis(by_square, self.square[..., None], 2)[..., 0]


def roll_out(
    games: Positions,
    steps: int,
    score: Callable[[Positions], Array],
    pick: Callable[[Positions, Array], Array],
    enough_games: float = math.inf,
) -> Stretch:
    """Play `steps` moves in every game, restarting finished games in place."""
    history = []
    for _ in range(steps):
        scores = score(games)
        squares = pick(games, scores)
        step = games.play(squares)
        margins = np.zeros(len(games), np.float32)
        margins[step.over] = step.sign[step.over] * step.final_margins()
        history.append((games.own, games.opp, scores, squares, step.sign, step.over, margins))
        games = step.after.restarted(step.over)
        if (enough_games := enough_games - step.over.sum()) <= 0:
            break
    return Stretch._make([*map(np.stack, zip(*history, strict=True)), games])


def staggered_games(rules: Rules, count: int, rng: Rng) -> Positions:
    """Games at random stages, so that every update sees openings, middles and ends."""
    games, restart_at = Positions.start(rules, count), rng.integers(rules.squares - 4, size=count)
    for ply in range(rules.squares - 4):
        step = games.play(games.random_moves(rng))
        games = step.after.restarted(step.over | (restart_at == ply))
    return games


def softmax(scores: Array, temperature: float = 1) -> Array:
    return torch.softmax(torch.from_numpy(scores) / temperature, dim=-1).numpy()


def sample_squares(probabilities: Array, rng: Rng) -> Array:
    running = torch.from_numpy(probabilities).cumsum(1).numpy()
    drawn = rng.random((len(running), 1)) * running[:, -1:]
    squares: Array = (running > drawn).argmax(1)
    return squares


def sometimes_random(games: Positions, squares: Array, chance: Array | float, rng: Rng) -> Array:
    return np.where(rng.random(len(games)) < chance, games.random_moves(rng), squares)


def greediest_squares(games: Positions, rng: Rng) -> Array:
    rules, (rows, squares) = games.rules, games.move_list()
    flips = rules.flips(games.own[rows], games.opp[rows], rules.bit[squares])
    gains = np.zeros((len(games), rules.squares))
    gains[rows, squares] = rules.count(flips) + rng.random(len(rows))
    greediest: Array = gains.argmax(1)
    return greediest


def taken(samples: Samples, rows: Array | slice) -> Samples:
    return {name: column[rows] for name, column in samples.items()}


def flattened(**columns: Array) -> Samples:
    return {name: column.reshape(-1, *column.shape[2:]) for name, column in columns.items()}


def with_random_symmetries(rules: Rules, samples: Samples, rng: Rng) -> Samples:
    turned = {name: column.copy() for name, column in samples.items()}
    symmetries = rng.integers(SYMMETRIES, size=len(samples["own"]))
    for symmetry, view in enumerate(rules.views):
        rows = np.flatnonzero(symmetries == symmetry)
        for name in ("own", "opp"):
            turned[name][rows] = rules.pack(rules.unpack(samples[name][rows]).take(view, axis=1))
        if "policy" in samples:
            turned["policy"][rows] = samples["policy"][rows].take(view, axis=1)
        if "square" in samples:
            turned["square"][rows] = np.argsort(view)[samples["square"][rows]]
    return turned


def samples_to_tensors(rules: Rules, samples: Samples) -> dict[str, Tensor]:
    """Checkpoints hold no ndarrays, and torch no wide integers: bitboards become bytes."""
    return {
        name: torch.tensor(
            np.packbits(rules.unpack(column), axis=1) if name.endswith(("own", "opp")) else column
        )
        for name, column in samples.items()
    }


def samples_from_tensors(rules: Rules, tensors: Mapping[str, Tensor]) -> Samples:
    return {
        name: rules.pack(np.unpackbits(tensor.numpy(), axis=1, count=rules.squares))
        if name.endswith(("own", "opp"))
        else tensor.numpy()
        for name, tensor in tensors.items()
    }


class Learner(ABC):
    """A learning rule: how to score and pick moves, what to make of a stretch, and the loss.

    `score`, `pick` and `samples` run beside `update`, on a copy of the network, and change nothing.
    """

    STEPS = 16  # moves in each game between rounds of updates
    ON_POLICY = False  # needs whole games, and only moves that it chose itself

    def __init__(self, settings: Settings, network: Network) -> None:
        self.settings, self.network, self.rules = settings, network, network.rules
        self.optimizer = torch.optim.Adam(network.parameters(), betas=(0.9, 0.99), fused=True)
        self.tensor = network.tensor
        self.table_optimizer = RowRmsProp(network)

    @abstractmethod
    def score(self, network: Network, games: Positions) -> Array:
        """A number for each move [games, squares], and ILLEGAL for the other squares."""

    @abstractmethod
    def pick(self, games: Positions, scores: Array, rng: Rng) -> Array:
        """The square to play in each game, exploration included."""

    @abstractmethod
    def samples(self, network: Network, stretch: Stretch) -> Samples:
        """What there is to learn from a stretch."""

    @abstractmethod
    def losses(self, positions: Positions, batch: Samples) -> dict[str, Tensor]:
        """Named terms, whose sum is minimised."""

    def lessons(self, samples: Samples, rng: Rng) -> Samples:
        """The rows to train on, given new ones: by default each once, shuffled."""
        return taken(samples, rng.permutation(len(samples["own"])))

    def update(self, samples: Samples, rate: float, rng: Rng) -> dict[str, float]:
        """Learn from new samples at `rate` times the learning rate, and return the mean losses."""
        lessons = with_random_symmetries(self.rules, self.lessons(samples, rng), rng)
        positions = Positions(self.rules, lessons["own"], lessons["opp"])
        size = max(64, 2 * self.settings.batch_size)
        parts = np.array_split(np.arange(len(positions)), max(1, round(len(positions) / size)))
        means: dict[str, float] = {}
        for rows in parts:
            losses = self.losses(positions[rows], taken(lessons, rows))
            self.descend(torch.stack(list(losses.values())).sum(), rate)
            for name, loss in losses.items():
                means[name] = means.get(name, 0) + loss.item() / len(parts)
        return means

    def descend(self, loss: Tensor, rate: float) -> None:
        if not loss.isfinite():
            raise RunError("the loss is no longer finite; go on with a lower --learning-rate")
        self.optimizer.param_groups[0]["lr"] = rate * self.settings.learning_rate
        self.optimizer.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        self.optimizer.step()
        self.table_optimizer.step(rate * self.settings.learning_rate)

    def state(self) -> dict[str, Any]:
        return {"adam": self.optimizer.state_dict(), "tables": self.table_optimizer.state()}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.optimizer.load_state_dict(state["adam"])
        self.table_optimizer.restore(state["tables"])


class LookaheadLearner(Learner):
    """The value head scores the position after each move; both heads learn from those scores."""

    POLICY_WEIGHT = 0.08
    TARGET_TEMPERATURE = 0.035
    GREEDY_EVERY = 16  # games

    def score(self, network: Network, games: Positions) -> Array:
        rows, squares = games.move_list()
        step = games[rows].play(squares)
        values = network.estimate(step.after)
        values[step.over] = network.final_values(step.final_margins())
        scores = np.full((len(games), self.rules.squares), ILLEGAL, np.float32)
        scores[rows, squares] = step.sign * values
        return scores

    def pick(self, games: Positions, scores: Array, rng: Rng) -> Array:
        squares = sample_squares(softmax(scores, self.settings.temperature), rng)
        if (greedy := self._plays_greedily(games)).any():
            squares[greedy] = greediest_squares(games[greedy], rng)
        opening = self.rules.squares - 4 - games.empties() < self.rules.size
        return sometimes_random(games, squares, 0.5 * opening, rng)

    def _plays_greedily(self, games: Positions) -> Array:
        """Self-play learns to keep few discs, and alone never meets the danger in that: a wipe-out.

        So in a few games, one side grabs discs through the first half, as beginners do.
        """
        empties = games.empties()
        group, place = np.divmod(np.arange(1, len(games) + 1), self.GREEDY_EVERY)
        its_turn = (group + empties) % 2 == 0
        greedy: Array = (place == 0) & its_turn & (2 * empties > self.rules.squares)
        return greedy

    def samples(self, network: Network, stretch: Stretch) -> Samples:
        best, played = stretch.scores.max(2), stretch.at_played(stretch.scores)
        targets, following = np.empty_like(best), self.score(network, stretch.last).max(1)
        for t in reversed(range(len(best))):
            # An exploring move costs the target only its surprise, not its known loss.
            surprise = np.where(stretch.over[t], 0, stretch.sign[t] * following - played[t])
            following = targets[t] = best[t] + self.settings.td_lambda * surprise
        policy = softmax(stretch.scores, self.TARGET_TEMPERATURE)
        return flattened(own=stretch.own, opp=stretch.opp, value=targets, policy=policy)

    def losses(self, positions: Positions, batch: Samples) -> dict[str, Tensor]:
        logits, values = self.network(positions)
        policy_loss = functional.cross_entropy(logits, self.tensor(batch["policy"]))
        value_loss = functional.mse_loss(values, self.tensor(batch["value"]))
        return {"value_loss": value_loss, "policy_loss": self.POLICY_WEIGHT * policy_loss}


class PolicyGradientLearner(Learner):
    """REINFORCE on the game's result, with the value head as baseline and an entropy bonus."""

    ON_POLICY = True

    def score(self, network: Network, games: Positions) -> Array:
        return network.predict(games)[0]

    def pick(self, games: Positions, scores: Array, rng: Rng) -> Array:
        return sample_squares(softmax(scores), rng)

    def samples(self, network: Network, stretch: Stretch) -> Samples:
        returns = np.sign(stretch.margin)
        for t in reversed(range(len(returns) - 1)):
            returns[t] = np.where(stretch.over[t], returns[t], stretch.sign[t] * returns[t + 1])
        finished = np.logical_or.accumulate(stretch.over[::-1])[::-1]
        chance = stretch.at_played(softmax(stretch.scores))
        moves = flattened(
            own=stretch.own, opp=stretch.opp, square=stretch.square, value=returns, chance=chance
        )
        return taken(moves, finished.ravel())

    def losses(self, positions: Positions, batch: Samples) -> dict[str, Tensor]:
        logits, values = self.network(positions)
        returns, log_policy = self.tensor(batch["value"]), logits.log_softmax(1)
        log_played = log_policy.gather(1, self.tensor(batch["square"])[:, None])[:, 0]
        # The moves are a few updates old. One that the policy has since dropped counts for less,
        # or its logit would be pushed down without end.
        relevance = (log_played.detach().exp() / self.tensor(batch["chance"])).clamp(max=1)
        entropy = -(logits.softmax(1) * log_policy).sum(1).mean()
        return {
            "value_loss": functional.mse_loss(values, returns),
            "policy_loss": -(relevance * (returns - values.detach()) * log_played).mean(),
            "entropy_loss": -self.settings.entropy * entropy,
        }


class QLearner(Learner):
    """Deep Q-learning with a replay buffer, a target network and double-Q targets.

    Q is read from the two heads in duelling form. The value head is then max Q and the policy head
    a softmax over Q, so the checkpoint plays and searches like any other.
    """

    ADVANTAGE_SCALE = 0.25  # Q for each logit

    def __init__(self, settings: Settings, network: Network) -> None:
        super().__init__(settings, network)
        self.target = copy.deepcopy(network)
        self.replay: Samples = {}
        self.oldest = 0  # the row to replace next, once the buffer is full
        self.updates = 0

    def q_values(self, network: Network, positions: Positions) -> Tensor:
        logits, values = network.forward(positions)
        return values[:, None] + self.ADVANTAGE_SCALE * (logits - logits.amax(1, keepdim=True))

    def score(self, network: Network, games: Positions) -> Array:
        return network.predict(games)[0]  # in the same order as Q

    def pick(self, games: Positions, scores: Array, rng: Rng) -> Array:
        return sometimes_random(games, scores.argmax(1), self.settings.epsilon, rng)

    def samples(self, network: Network, stretch: Stretch) -> Samples:
        """Each move with the reward of the next few, and the position that they lead to."""
        span, ending = self.settings.target_steps, network.final_values(stretch.margin)
        onward = np.float32(self.settings.discount) * stretch.sign * ~stretch.over
        reward, carry = ending.copy(), onward.copy()  # carry is that position's weight
        for ahead in range(1, span):
            reward[:-ahead] += carry[:-ahead] * ending[ahead:]
            carry[:-ahead] *= onward[ahead:]
        later = np.minimum(np.arange(len(reward)) + span, len(reward))
        return flattened(
            own=stretch.own,
            opp=stretch.opp,
            square=stretch.square,
            reward=reward,
            carry=carry,
            next_own=np.vstack([stretch.own, stretch.last.own])[later],
            next_opp=np.vstack([stretch.opp, stretch.last.opp])[later],
        )

    def lessons(self, samples: Samples, rng: Rng) -> Samples:
        """Store the new moves in place of the oldest, and draw as many from the whole buffer."""
        capacity, stored = self.settings.replay_size, len(self.replay.get("own", ()))
        if stored == capacity:
            rows = (self.oldest + np.arange(len(samples["own"]))) % capacity
            self.oldest = int(rows[-1] + 1) % capacity
            for name, column in samples.items():
                self.replay[name][rows] = column
        else:
            for name, column in samples.items():
                grown = np.concatenate([self.replay.get(name, column[:0]), column])
                self.replay[name] = grown[-capacity:]
        return taken(self.replay, rng.integers(len(self.replay["own"]), size=len(samples["own"])))

    @torch.no_grad()
    def targets(self, batch: Samples) -> Tensor:
        following = Positions(self.rules, batch["next_own"], batch["next_opp"])
        choice = self.q_values(self.network, following).argmax(1, keepdim=True)
        future = self.q_values(self.target, following).gather(1, choice)[:, 0]
        return self.tensor(batch["reward"]) + self.tensor(batch["carry"]) * future

    def losses(self, positions: Positions, batch: Samples) -> dict[str, Tensor]:
        q = self.q_values(self.network, positions).gather(1, self.tensor(batch["square"])[:, None])
        return {"value_loss": functional.mse_loss(q[:, 0], self.targets(batch))}

    def descend(self, loss: Tensor, rate: float) -> None:
        super().descend(loss, rate)
        self.updates += 1
        if self.updates % self.settings.target_every == 0:
            self.target.load_state_dict(self.network.state_dict())

    def state(self) -> dict[str, Any]:
        replay, target = samples_to_tensors(self.rules, self.replay), dict(self.target.state_dict())
        counts = {"oldest": self.oldest, "updates": self.updates}
        return {**super().state(), "replay": replay, "target": target, **counts}

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        self.target.load_state_dict(state["target"])
        self.replay = samples_from_tensors(self.rules, state["replay"])
        self.oldest, self.updates = state["oldest"], state["updates"]


LEARNERS: dict[str, type[Learner]] = {
    "lookahead": LookaheadLearner,
    "pg": PolicyGradientLearner,
    "dqn": QLearner,
}


def stretch_of(game: Board, score: Callable[[Positions], Array]) -> Stretch:
    """A finished game as if it had been rolled out."""
    squares = [square for square in game._plies if square != PASS]
    moves = iter(np.array(squares)[:, None])
    start = positions_of([game._origin()]).handed_over().after
    return roll_out(start, len(squares), score, lambda games, scores: next(moves))


# ==================================================================================================
# Runs
# ==================================================================================================

DEFAULT_MINUTES = 5.0
SAVE_SECONDS = 30


@dataclass
class Progress:
    """How far a run has come, and the budget that it is working through."""

    episodes: int = 0
    seconds: float = 0.0
    budget_minutes: float | None = None
    budget_episodes: int | None = None
    first_episode: int = 0  # where the budget began
    first_second: float = 0.0
    finished: bool = True
    evaluated_at: int = 0  # episodes at the latest evaluation

    def budget(self) -> tuple[float | None, int | None]:
        return self.budget_minutes, self.budget_episodes

    def fraction(self) -> float:
        by_time = (self.seconds - self.first_second) / (60 * (self.budget_minutes or math.inf))
        by_games = (self.episodes - self.first_episode) / (self.budget_episodes or math.inf)
        return min(1.0, max(by_time, by_games))

    def episodes_left(self) -> float:
        return self.first_episode + (self.budget_episodes or math.inf) - self.episodes

    def begin(self, minutes: float | None, episodes: int | None) -> str:
        """Take up the unfinished budget, or else a new one, and say which."""
        played, state = counted(self.episodes, "game"), "a finished run"
        changed = (minutes, episodes) not in ((None, None), self.budget())
        if changed and not self.finished:
            self.budget_minutes, self.budget_episodes = minutes, episodes
            self.finished, state = self.fraction() >= 1, "a run that is past this budget"
        if not self.finished:
            what = f"Finishing an unfinished run ({played}, {self.fraction():.0%} done)"
        else:
            what = f"Training {state} ({played}) for one more budget"
            what = what if self.episodes else "Starting a new run"
            self.budget_minutes = minutes or (None if episodes else DEFAULT_MINUTES)
            self.budget_episodes, self.finished = episodes, False
            self.first_episode, self.first_second = self.episodes, self.seconds
        limits = [f"{self.budget_minutes:g} min"] if self.budget_minutes else []
        limits += [counted(self.budget_episodes, "game")] if self.budget_episodes else []
        return f"{what}: {' or '.join(limits)}"


class Run:
    """All that a run needs to go on exactly where it stopped."""

    def __init__(self, checkpoint: Checkpoint, device: str) -> None:
        self.settings, self.network = checkpoint.settings, checkpoint.network.place(device)
        self.learner = LEARNERS[self.settings.algo](self.settings, self.network)
        self.progress = Progress()
        self.pending: Samples = {}  # played, but not yet learned from
        self.reseed(rank=0)
        if checkpoint.training:
            self._restore(checkpoint.training)

    def reseed(self, rank: int) -> None:
        """Start games of this rank's own."""
        seeds = [self.settings.seed, rank, self.progress.episodes]
        self.play_rng, self.learn_rng = np.random.default_rng(seeds).spawn(2)
        self.games = staggered_games(self.network.rules, self.settings.batch_size, self.play_rng)

    def _restore(self, training: Mapping[str, Any]) -> None:
        rules = self.network.rules
        self.progress = Progress(**training["progress"])
        self.learner.restore(training["learner"])
        self.pending = samples_from_tensors(rules, training["pending"])
        self.play_rng.bit_generator.state, self.learn_rng.bit_generator.state = training["random"]
        games = Positions(rules, **samples_from_tensors(rules, training["games"]))
        if len(games) == len(self.games):  # else the batch size was changed
            self.games = games

    def to_bytes(self) -> bytes:
        rules = self.network.rules
        training = {
            "progress": dataclasses.asdict(self.progress),
            "learner": self.learner.state(),
            "pending": samples_to_tensors(rules, self.pending),
            "random": [rng.bit_generator.state for rng in (self.play_rng, self.learn_rng)],
            "games": samples_to_tensors(rules, {"own": self.games.own, "opp": self.games.opp}),
        }
        return Checkpoint(self.settings, self.network, training).to_bytes()

    def play(self, network: Network, enough_games: float) -> tuple[Samples, int]:
        """One stretch of self-play: its samples, and how many games ended."""
        learner, games, steps = self.learner, self.games, self.learner.STEPS
        if learner.ON_POLICY:
            games = Positions.start(network.rules, math.ceil(min(len(games), enough_games)))
            steps = network.rules.squares - 4
        score = functools.partial(learner.score, network)
        pick = functools.partial(learner.pick, rng=self.play_rng)
        stretch = roll_out(games, steps, score, pick, enough_games)
        if not learner.ON_POLICY:
            self.games = stretch.last
        return learner.samples(network, stretch), int(stretch.over.sum())


class RunFiles:
    """A checkpoint and the metrics beside it. A lock on the metrics keeps other trainers out."""

    def __init__(self, checkpoint: Path) -> None:
        # By name, since an installed copy may be run inside a clone.
        if re.fullmatch(r"pretrained_\d+x\d+\.pt", checkpoint.resolve().name):
            raise ReversiError(
                f"{checkpoint} is for a shipped network; use it as --init-checkpoint"
            )
        if checkpoint.suffix == ".jsonl":
            raise ReversiError(f"{checkpoint} is the name for metrics; end a checkpoint in .pt")
        require_writable(checkpoint)
        # In a name like lr0.01, the digits are no suffix.
        stem = checkpoint.stem if checkpoint.suffix[1:2].isalpha() else checkpoint.name
        self.checkpoint, self.metrics = checkpoint, checkpoint.with_name(f"{stem}.jsonl")
        self._saved_at = time.monotonic()
        try:
            self._file = self.metrics.open("a+b", buffering=0)
        except OSError as error:
            raise ReversiError(f"cannot write {self.metrics}: {error.strerror}") from None
        try:
            lock_file(self._file)
        except OSError:
            self._file.close()
            raise ReversiError(f"another run is writing {checkpoint}; stop it first") from None

    def open_run(
        self, given: Mapping[str, Any], device: str, overwrite: bool, init: str | None = None
    ) -> Run:
        """The run on disk with the `given` settings, or a new one. A new one is saved at once."""
        if self.checkpoint.exists() and not overwrite:
            way_out = "name another --checkpoint, or replace it with train --overwrite"
            saved = load_checkpoint(self.checkpoint, way_out)
            if init and not saved.settings.warm_start:
                raise ReversiError(f"{self.checkpoint} already holds a run; {way_out}")
            if init:
                notice(f"{self.checkpoint} has had its warm start, so {init} is not read.")
            saved = saved._replace(settings=saved.settings.continued(given))
            with reading_checkpoint(self.checkpoint, way_out):
                run = Run(saved, device)
            if not saved.training:
                notice(f"{self.checkpoint} holds only weights; the run starts from them.")
                self._set_metrics_aside()
        else:
            run = Run(new_checkpoint(given, init), device)
            if not overwrite:
                self._set_metrics_aside()
            self.save(run)
        self._drop_metrics_after(run.progress.evaluated_at)
        return run

    def _set_metrics_aside(self) -> None:
        self._file.seek(0)
        if metrics := self._file.read():
            names = (Path(f"{self.metrics}.old{number or ''}") for number in itertools.count())
            write_atomically(kept := next(name for name in names if not name.exists()), metrics)
            notice(f"The metrics of an earlier run were moved to {kept}.")

    def _drop_metrics_after(self, episodes: int) -> None:
        """A kill can leave a torn line, or lines from beyond the last save."""
        self._file.seek(0)
        lines = self._file.read().splitlines(keepends=True)
        while lines:
            written = re.match(rb'{"episodes": (\d{1,18})', lines[-1])
            beyond = not episodes or (written and int(written[1]) > episodes)
            if lines[-1].endswith(b"\n") and not beyond:
                break
            lines.pop()
        self._file.truncate(sum(map(len, lines)))

    def append(self, metrics: Mapping[str, Any]) -> None:
        line = json.dumps(metrics, allow_nan=False).encode() + b"\n"
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError as error:
            raise RunError(f"cannot write {self.metrics}: {error.strerror}") from None

    def save_if_due(self, run: Run) -> None:
        if time.monotonic() - self._saved_at > SAVE_SECONDS:
            self.save(run)

    def save(self, run: Run) -> None:
        self._saved_at = time.monotonic()
        write_atomically(self.checkpoint, run.to_bytes())

    def close(self) -> None:
        unused = not os.fstat(self._file.fileno()).st_size
        with self._file, contextlib.suppress(OSError):
            if unused:
                self.metrics.unlink()


def new_checkpoint(given: Mapping[str, Any], init: str | None) -> Checkpoint:
    if init is None:
        settings = Settings.fresh(given)
        return Checkpoint(settings, settings.new_network(), None)
    source = load_checkpoint(init)
    inherited = {name: getattr(source.settings, name) for name in ("network", "width", "depth")}
    settings = Settings.fresh({**inherited, **given, "warm_start": source.settings.board_size})
    network = settings.new_network()
    notice(warm_start(network, settings, init, source))
    return Checkpoint(settings, network, None)


# ==================================================================================================
# Ranks
# ==================================================================================================


class Team:
    """The ranks that torchrun started, or this process alone."""

    def __init__(self) -> None:
        self.size = int(os.environ.get("WORLD_SIZE", "1")) if "RANK" in os.environ else 1
        self.rank = int(os.environ["RANK"]) if self.size > 1 else 0
        self._launcher = os.getppid()
        if self.size > 1:
            with self._talking():
                dist.init_process_group("gloo", timeout=timedelta(minutes=10))

    @contextlib.contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, ValueError) as error:
            problem = f"rank {self.rank} lost the others; the last save stands"
            raise RunError(f"{problem}: {printable(str(error), 120)}") from None

    def orphaned(self) -> bool:
        """A killed launcher leaves its ranks running."""
        return self.size > 1 and os.getppid() != self._launcher

    def total(self, *numbers: float) -> list[float]:
        """Each number summed over the ranks."""
        totals = torch.tensor(numbers, dtype=torch.float64)
        if self.size > 1:
            with self._talking():
                dist.all_reduce(totals)
        return totals.tolist()

    def average(self, network: Network) -> None:
        for weights in network.state_dict().values() if self.size > 1 else ():
            shared = weights.cpu()
            with self._talking():
                dist.all_reduce(shared)
            weights.copy_(shared.div_(self.size))

    def share(self, run: Run | None, device: str) -> Run:
        """Hand rank 0's run to the others, which need no files, and give them their own games."""
        data = np.frombuffer(run.to_bytes() if run and self.size > 1 else b"", np.uint8)
        (length,) = self.total(len(data))
        if self.size > 1:
            buffer = torch.tensor(data) if run else torch.empty(int(length), dtype=torch.uint8)
            with self._talking():
                dist.broadcast(buffer, 0)
        if run is None:
            run = Run(Checkpoint.from_bytes(buffer.numpy().tobytes()), device)
            run.reseed(self.rank)
            run.pending = {}
        return run

    def close(self) -> None:
        if self.size > 1:
            dist.destroy_process_group()


# ==================================================================================================
# Trainer
# ==================================================================================================


class Examiner:
    """Plays the policy against a fixed opponent as training goes on, within a share of the time."""

    # A match that overruns must neither pass a tenth nor starve the closing one.
    TIME_SHARE, CLOSING_SHARE = 0.07, 0.09
    FEWEST_GAMES, MOST_GAMES = 20, 100

    def __init__(self, run: Run, every: int | None, games: int | None) -> None:
        self.run, self.every, self.games = run, every, games
        depth = DEFAULT_DEPTH - (run.settings.board_size > 10)  # too slow on the largest boards
        self.opponent = SearchAgent(depth, mobility_and_corners)
        self.latest: MatchResult | None = None
        self._game_seconds = 0.08 * (run.network.rules.squares / 64) ** 3  # until measured
        self._began, self._spent = run.progress.seconds, 0.0
        self._tenths = int(10 * run.progress.fraction())

    def _affordable(self) -> int:
        share = self.TIME_SHARE if self.run.progress.fraction() < 1 else self.CLOSING_SHARE
        seconds = share * (self.run.progress.seconds - self._began) - self._spent
        return 2 * int(seconds / self._game_seconds / 2)

    def due(self) -> bool:
        progress = self.run.progress
        if self.every:
            return progress.episodes // self.every > progress.evaluated_at // self.every
        done, games = progress.fraction(), self.games or self.FEWEST_GAMES
        if int(10 * done) <= self._tenths or progress.episodes == progress.evaluated_at:
            return False
        seconds_left = (progress.seconds - progress.first_second) * (1 - done) / done
        for_the_last_match = self.TIME_SHARE * seconds_left / self._game_seconds
        return min(self._affordable(), for_the_last_match) >= games

    def examine(self, on_move: Callable[[float], object]) -> dict[str, Any]:
        """Play a match, and return its part of a line of metrics."""
        run, size, began = self.run, self.run.settings.board_size, time.monotonic()
        fewest = self.FEWEST_GAMES if self.every else 2
        games = self.games or min(self.MOST_GAMES, max(fewest, self._affordable()))
        match = Match(PolicyAgent(run.network, size), self.opponent, random_openings(size, 0), 0)
        self.latest = match.play(games, on_move)
        took = time.monotonic() - began
        self._spent, self._game_seconds = self._spent + took, took / games
        self._tenths = int(10 * run.progress.fraction())
        run.progress.evaluated_at = run.progress.episodes
        result = dataclasses.asdict(self.latest)
        kept = {key: result[key] for key in ("score", "score_ci", "games", "mean_margin")}
        return {**kept, "opponent": self.opponent.name, "eval_seconds": round(took, 2)}


@contextlib.contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Turn Ctrl-C and SIGTERM into a flag, so that work can stop at a clean point."""
    stop, kinds = threading.Event(), (signal.SIGINT, signal.SIGTERM)
    previous = [signal.signal(kind, lambda *_: stop.set()) for kind in kinds]
    try:
        yield stop
    finally:
        for kind, handler in zip(kinds, previous, strict=True):
            signal.signal(kind, handler)


class Trainer:
    """Works through a run's budget in rounds.

    In a round, a frozen copy of the network plays one stretch while the network learns from the
    stretch before. With two cores or more those happen at once; the result is the same either way.
    Ranks then average their weights. Only rank 0 has `files`.
    """

    def __init__(
        self, run: Run, team: Team, files: RunFiles | None, examiner: Examiner, overlap: bool
    ) -> None:
        self.run, self.team, self.files, self.examiner = run, team, files, examiner
        self.overlap = overlap
        self.actor = copy.deepcopy(run.network)
        self.losses: dict[str, float] = {}
        self._clock_zero = time.monotonic() - run.progress.seconds
        self._first = copy.copy(run.progress)

    def train(self) -> None:
        """Raises KeyboardInterrupt, after saving, if asked to stop before the budget is spent."""
        progress = self.run.progress
        shape = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining} {desc}"
        bar = progress_bar(1, "", bool(self.files), bar_format=shape, initial=progress.fraction())
        with stop_requests() as stop, ThreadPoolExecutor(1) as pool, bar:
            self._save()
            while progress.fraction() < 1 and not self._round(pool, stop):
                bar.set_description_str(self._status(), refresh=False)
                bar.update(progress.fraction() - bar.n)
            if progress.fraction() >= 1:
                self._finish(stop)
            self._save()
        if not progress.finished:
            raise KeyboardInterrupt

    def _round(self, pool: ThreadPoolExecutor, stop: threading.Event) -> bool:
        """Play, learn, and do what is due. Returns whether any rank was asked to stop."""
        run, progress = self.run, self.run.progress
        self.actor.load_state_dict(run.network.state_dict())
        play = functools.partial(run.play, self.actor, progress.episodes_left() / self.team.size)
        played = pool.submit(play).result if self.overlap else play
        self._learn()
        run.pending, ended = played()

        # All ranks go by rank 0's clock, so that they stop together.
        now = time.monotonic() - self._clock_zero if self.files else 0
        asked = stop.is_set() or self.team.orphaned()
        episodes, progress.seconds, stopping = self.team.total(ended, now, asked)
        progress.episodes += int(episodes)
        if self.files:
            self.files.save_if_due(run)
        if not stopping and progress.fraction() < 1 and self.examiner.due():
            self._examine(stop)
        return bool(stopping)

    def _learn(self) -> None:
        run = self.run
        if run.pending:
            rate = min(1.0, 0.01 + 1.25 * (1 - run.progress.fraction()))
            self.losses = run.learner.update(run.pending, rate, run.learn_rng)
            run.pending = {}
        self.team.average(run.network)

    def _finish(self, stop: threading.Event) -> None:
        progress = self.run.progress
        self._learn()
        self._save()  # the last match may be a long one
        self._examine(stop)
        progress.finished = not self.files or progress.evaluated_at == progress.episodes

    def _examine(self, stop: threading.Event) -> None:
        progress, files = self.run.progress, self.files
        if not files or progress.evaluated_at == progress.episodes > 0:
            return

        def heed_stop(_: float) -> None:
            if stop.is_set():
                raise KeyboardInterrupt
            files.save_if_due(self.run)

        with contextlib.suppress(KeyboardInterrupt):  # the match is played again on continuing
            line = {"episodes": progress.episodes, "seconds": round(progress.seconds, 2)}
            line |= self.examiner.examine(heed_stop)
            line |= {name: round(loss, 5) for name, loss in self.losses.items()}
            settings = {**dataclasses.asdict(self.run.settings), "budget": progress.budget()}
            files.append({**line, "settings": settings})
            if not sys.stderr.isatty():
                notice(f"{progress.fraction():4.0%} {self._status()}")

    def _save(self) -> None:
        if self.files:
            self.files.save(self.run)

    def _status(self) -> str:
        now, latest = self.run.progress, self.examiner.latest
        speed = (now.episodes - self._first.episodes) / max(now.seconds - self._first.seconds, 1e-9)
        losses = "/".join(f"{loss:.3f}" for loss in self.losses.values()) or "-"
        score = f"{latest.score:.0%}" if latest else "-"
        return f"{speed:.0f} games/s, loss {losses}, score {score}"


class GameLearner(Agent):
    """Learns from games played elsewhere, one at a time. As an agent it explores as in training."""

    name = "the learner"

    def __init__(self, run: Run, files: RunFiles, color: str) -> None:
        self.run, self.files, self.color = run, files, color
        self._clock_zero = time.monotonic() - run.progress.seconds

    def _consider(self, boards: Sequence[Board]) -> list[Opinion]:
        games, learner = positions_of(boards), self.run.learner
        squares = learner.pick(games, learner.score(self.run.network, games), self.run.play_rng)
        return list(map(Opinion, squares.tolist()))

    def learn(self, game: Board) -> None:
        run, learner = self.run, self.run.learner
        stretch = stretch_of(game, functools.partial(learner.score, run.network))
        samples = learner.samples(run.network, stretch)
        if learner.ON_POLICY:
            movers = np.array([color for color, square in game._played() if square != PASS])
            samples = taken(samples, movers == self.color)
        with stop_requests() as stop:  # never save half an update
            learner.update(samples, 0.3, run.learn_rng)  # one game is a small, noisy batch
            run.progress.episodes += 1
            run.progress.seconds = time.monotonic() - self._clock_zero
        if stop.is_set():
            raise KeyboardInterrupt
        self.files.save_if_due(run)


# ==================================================================================================
# GTP engine
# ==================================================================================================


class GtpEngine:
    """Speaks GTP version 2 for an agent. A command that fails changes nothing."""

    def __init__(self, agent_for: Callable[[int], Agent], size: int) -> None:
        self.agent_for, self.agent = agent_for, agent_for(size)
        self.boards = [Board(size)]  # one for each play or genmove, to undo
        self.running = True
        # Each command's number of arguments, and what it does. Clocks and komi have no effect.
        self.commands: dict[str, tuple[int, Callable[..., str | None]]] = {
            "protocol_version": (0, lambda: "2"),
            "name": (0, lambda: "reversi_rl"),
            "version": (0, lambda: __version__),
            "known_command": (1, lambda name: str(name in self.commands).lower()),
            "list_commands": (0, lambda: "\n".join(self.commands)),
            "quit": (0, self._quit),
            "list_games": (0, lambda: "Othello"),
            "set_game": (1, self._set_game),
            "boardsize": (1, self._boardsize),
            "clear_board": (0, lambda: self._boardsize(str(self.boards[0].size))),
            "komi": (1, self._numbers),
            "time_settings": (3, self._numbers),
            "time_left": (3, lambda color, *clock: self._numbers(*clock)),
            "play": (2, self._play),
            "genmove": (1, self._genmove),
            "undo": (0, self._undo),
            "showboard": (0, lambda: f"{self.boards[-1].turn} to move\n{self.boards[-1]}"),
            "final_score": (0, self._final_score),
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
            arguments, action = self.commands[words[0]]
            if len(words) != 1 + arguments:
                raise ReversiError("syntax error")
            return f"={label} {action(*words[1:]) or ''}\n\n"
        except ReversiError as error:
            return f"?{label} {printable(str(error))}\n\n"

    def serve(self) -> None:
        with contextlib.ExitStack() as stack:
            stack.callback(lambda: self.agent.close())  # boardsize may have replaced it
            while self.running and (line := read_line(MAX_GTP_LINE)) is not None:
                reply = self.reply(line) if len(line) < MAX_GTP_LINE else "? line too long\n\n"
                print(reply, end="", flush=True)

    def _quit(self) -> None:
        self.running = False

    def _set_game(self, game: str) -> None:
        if game.lower() not in ("othello", "reversi"):
            raise ReversiError("unsupported game")

    def _numbers(self, *words: str) -> None:
        if not all(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)", word) for word in words):
            raise ReversiError("syntax error")

    def _color(self, word: str) -> str:
        if word.lower() not in ("b", "w", *COLORS):
            raise ReversiError("syntax error")
        return COLORS[word[0] in "wW"]

    def _boardsize(self, word: str) -> None:
        if not re.fullmatch("[0-9]{1,9}", word):
            raise ReversiError("syntax error")
        if int(word) != self.boards[0].size:
            try:
                replaced, self.agent = self.agent, self.agent_for(int(word))
            except ReversiError as error:
                notice(str(error))
                raise ReversiError("unacceptable size") from None
            replaced.close()
        self.boards = [Board(int(word))]

    def _turn_of(self, color: str) -> Board:
        """A copy of the game, past the other side's pass if that was left unwritten."""
        board = self.boards[-1].copy()
        if board.turn != color:
            board._pass_if_forced()
        return board

    def _play(self, word: str, move: str) -> None:
        color = self._color(word)
        board = self._turn_of(color)
        if not (board.is_over() and move.lower() == "pass"):
            if board.turn != color or move.lower() not in board.legal_moves():
                raise ReversiError("illegal move")
            board.push(move)
        self.boards.append(board)

    def _genmove(self, word: str) -> str:
        color = self._color(word)
        board = self._turn_of(color)
        if board.turn != color and not board.is_over():
            raise ReversiError(f"it is {board.turn}'s turn")
        move = "pass" if board.is_over() else self.agent.choose(board)
        self._play(color, move)
        return move

    def _undo(self) -> None:
        if len(self.boards) == 1:
            raise ReversiError("cannot undo")
        self.boards.pop()

    def _final_score(self) -> str:
        if not self.boards[-1].is_over():
            raise ReversiError("cannot score")
        margin = self.boards[-1].margin()
        return f"{'BW'[margin < 0]}+{abs(margin)}" if margin else "0"


# ==================================================================================================
# HTTP server
# ==================================================================================================

MAX_BODY_BYTES = 4096
MAX_CONNECTIONS = 512
IDLE_SECONDS = 60
POLL_SECONDS = 5


class Table:
    """The one game on a server. Any thread may call any method."""

    def __init__(self, size: int, seated: str | None, show: Callable[[str], object]) -> None:
        self.board, self.game = Board(size), 1
        self.seated = seated  # the colour of the built-in player
        self.last: dict[str, Any] | None = None  # the latest finished game
        self.changed = threading.Condition()
        self._show = show

    def _is_stale(self, game: int | None, ply: int | None) -> bool:
        return game not in (None, self.game) or ply not in (None, len(self.board._plies))

    def place(self, x: int, y: int, color: str | None, game: int | None, ply: int | None) -> str:
        with self.changed:
            board = self.board
            if self._is_stale(game, ply):
                return "Stale"
            if board.is_over():
                return "Failed"
            if color not in (None, board.turn) or board.turn == self.seated:
                return "Invalid color"
            on_board = 0 <= x < board.size and 0 <= y < board.size
            if not on_board or not board._moves() >> (y * board.size + x) & 1:
                return "Failed"
            self._play(y * board.size + x)
            return "Success"

    def _play(self, square: int) -> None:
        board = self.board
        news = f"Game {self.game}: {board.turn.title()} plays {board._name(square)}."
        board._push(square)
        if board._pass_if_forced():
            news += f" {other_color(board.turn).title()} must pass."
        if board.is_over():
            news += f" {result_text(board)}."
            self.last = self._game_state()
        self.changed.notify_all()
        self._show(f"{news}\n{self.drawing()}")

    def reset(self, game: int | None) -> str:
        with self.changed:
            if self._is_stale(game, None):
                return "Stale"
            self.board, self.game = Board(self.board.size), self.game + 1
            self.changed.notify_all()
            return "OK"

    def play_seat(self, agent: Agent) -> NoReturn:
        """Move for the seated colour for ever. The table stays open while the agent thinks."""
        while True:
            with self.changed:
                while self.board.turn != self.seated or self.board.is_over():
                    self.changed.wait(1)
                board, game = self.board.copy(), self.game
            move = agent.choose(board)
            with self.changed:
                if not self._is_stale(game, len(board._plies)):
                    self._play(board._parse(move))

    def color(self) -> str:
        with self.changed:
            return self.board.turn.upper()

    def winner(self) -> str:
        with self.changed:
            margin = self.board.margin()
            result = "BLACK WIN" if margin > 0 else "WHITE WIN" if margin else "EVEN"
            return result if self.board.is_over() else ""

    def drawing(self) -> str:
        with self.changed:
            black, white = self.board.count()
            turn = f"Turn {self.board._move_number()}: {self.color()}"
            return f"{turn} (X Black {black}, O White {white})\n{self.board}\n"

    def bits(self, color: str | None) -> str:
        with self.changed:
            color, size, cells = color or self.board.turn, self.board.size, self.board.to_string()
        if color not in COLORS:
            return "Invalid color"
        cells = cells.translate(str.maketrans("XO-", "+- " if color == "black" else "-+ "))
        return "".join(cells[row * size :][:size] + "\n" for row in range(size))

    def _game_state(self) -> dict[str, Any]:
        board = self.board
        black, white = board.count()
        moves = [board._name(square) for square in board._plies]
        result = {"black": black, "white": white, "winner": self.winner()}
        return {"game": self.game, "moves": moves, **result}

    def state(self, game: int | None, ply: int | None) -> dict[str, Any]:
        """Given the game and ply that a client knows, waits a while for something newer."""
        with self.changed:
            if game is not None and ply is not None:
                self.changed.wait_for(lambda: self._is_stale(game, ply), POLL_SECONDS)
            board = self.board
            now = {"size": board.size, "ply": len(board._plies), "turn": self.color()}
            return {**self._game_state(), **now, "legal": board.legal_moves(), "last": self.last}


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
    wbufsize = -1
    ROUTES: ClassVar = {"/stone": "PUT", "/reset": "POST"} | dict.fromkeys(
        ("/now/color", "/board", "/board/bits", "/winner", "/state"), "GET"
    )

    def _refusal(self, path: str) -> tuple[int, str] | None:
        host, origin = self.headers.get("Host", "localhost"), self.headers.get("Origin")
        foreign_host = self.server.local and not is_loopback(re.sub(r":\d+$", "", host))
        if foreign_host or origin not in (None, f"http://{host}"):
            return 403, "Foreign Host or Origin"
        length = ",".join(self.headers.get_all("Content-Length", ["0"]))
        if "Transfer-Encoding" in self.headers:
            return 411, "Send a Content-Length, not chunks"
        if not re.fullmatch("[0-9]{1,18}", length):
            return 400, "Bad Content-Length"
        if int(length) > MAX_BODY_BYTES:
            return 413, f"The body is over {MAX_BODY_BYTES} bytes"
        if path not in self.ROUTES:
            return 404, f"No such route; there are {', '.join(self.ROUTES)}"
        return (405, f"Use {self.ROUTES[path]}") if self.ROUTES[path] != self.command else None

    def _answer(self, path: str, fields: Mapping[str, Any]) -> str | dict[str, Any]:
        table = self.server.table
        x, y, game, ply = (whole_number(fields.get(name)) for name in ("x", "y", "game", "ply"))
        color = None if fields.get("c") is None else str(fields["c"]).lower()
        if path == "/stone":
            if x is None or y is None:
                raise ValueError("a coordinate is missing")
            return table.place(x, y, color, game, ply)
        routes: dict[str, Callable[[], str | dict[str, Any]]] = {
            "/reset": lambda: table.reset(game),
            "/state": lambda: table.state(game, ply),
            "/board/bits": lambda: table.bits(color),
            "/board": table.drawing,
            "/now/color": table.color,
            "/winner": table.winner,
        }
        return routes[path]()

    def _handle(self) -> None:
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
        body = (answer if isinstance(answer, str) else json.dumps(answer)).encode()
        self.send_response(status)
        self.send_header(
            "Content-Type", "text/plain" if isinstance(answer, str) else "application/json"
        )
        self.send_header("Content-Length", str(len(body)))
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def handle_expect_100(self) -> bool:
        accepted = super().handle_expect_100()
        self.wfile.flush()
        return accepted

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
            where = f"port {port} of {host}"
            raise ReversiError(
                f"cannot listen on {where}: {cause}; change --port or --host"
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
            raise ReversiError(f"{quoted(url)} is not a URL like http://localhost:2400") from None
        self.url, self.prefix = url, parts.path.rstrip("/")

    def ask(self, method: str, route: str, **fields: int | str) -> str:
        """Requests name their game and ply, so it is safe to repeat one on a new connection."""
        query = urllib.parse.urlencode(fields)
        for _ in range(2):
            try:
                self.connection.request(method, f"{self.prefix}{route}?{query}")
                return self.connection.getresponse().read(2**16).decode(errors="replace")
            except (OSError, ValueError, http.client.HTTPException):
                self.connection.close()
        raise RunError(f"the server at {self.url} is not there or went away; start 'serve'")

    def state(self, **known: int) -> ServerState:
        reply = self.ask("GET", "/state", **known)
        try:
            state = json.loads(reply)
            last = state["last"] or {"game": 0, "moves": []}
            boards = [
                Board.from_transcript(" ".join(g["moves"]), state["size"]) for g in (state, last)
            ]
            return ServerState(int(state["game"]), boards[0], int(last["game"]), boards[1])
        except (ValueError, LookupError, TypeError, RecursionError, ReversiError):
            raise RunError(f"{self.url} is not a game server: it said {quoted(reply)}") from None


def bot_games(client: TableClient, agent: Agent, color: str) -> Iterator[Board]:
    """Play one colour game after game, and yield each game that ends."""
    state = client.state()
    reported = state.last_game
    while True:
        board, known = state.board, {}
        if state.last_game > reported:
            reported = state.last_game
            yield state.last_board
        if board.is_over():
            client.ask("POST", "/reset", game=state.game)
        elif board.turn == color:
            y, x = divmod(board._parse(agent.choose(board)), board.size)
            move = {"x": x, "y": y, "game": state.game, "ply": len(board._plies)}
            reply = client.ask("PUT", "/stone", c=color.upper(), **move)
            if reply not in ("Success", "Stale"):
                raise RunError(f"the server said {quoted(reply)}; is the {color} seat taken?")
        else:
            known = {"game": state.game, "ply": len(board._plies)}
        state = client.state(**known)


# ==================================================================================================
# Terminal
# ==================================================================================================

TERMINAL_HELP = """\
  f5         play a square: column, then row (+ marks the legal ones, [ ] the last move)
  undo       take back your last move
  hint       ask what the agent would play
  save FILE  write the game; a name that ends in .pgn or .ggf picks that format
  quit       stop, and print the moves"""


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
    discs, legal, last = terminal_discs(), board.legal_moves(), board._last_square()
    felt, reset = ("\x1b[48;5;28;38;5;226m", "\x1b[0m") if discs["black"] != "X" else ("", "")
    names = board._rules.names
    lines = ["    " + "  ".join(name[0] for name in names[: board.size])]
    for row in range(board.size):
        cells = ""
        for square in range(row * board.size, (row + 1) * board.size):
            mark = "+" if names[square] in legal else discs[board.disc(names[square])]
            left, right = "[]" if square == last else "  "
            cells += f"{felt}{left}{mark}{felt}{right}"
        lines.append(f"{row + 1:2} {cells}{reset}".rstrip())
    counts = zip(COLORS, board.count(), strict=True)
    lines.append(
        "   " + "   ".join(f"{felt} {discs[c]} {reset} {c.title()} {n}" for c, n in counts)
    )
    return "\n".join(lines)


class TerminalGame:
    def __init__(self, agent: Agent, size: int, human: str) -> None:
        self.agent, self.board, self.human = agent, Board(size), human
        self.saved: set[Path] = set()
        self.board._players = ("Human", agent.name) if human == "black" else (agent.name, "Human")

    def play(self) -> None:
        print(
            f"You are {self.human.title()} against {self.agent.name}. Type help for the commands."
        )
        try:
            while not self.board.is_over() and self._turn():
                pass
            if self.board.is_over():
                print(f"\n{terminal_board(self.board)}\n{result_text(self.board)}.")
        finally:
            print(f"Transcript: {self.board.transcript() or '(no moves)'}")

    def _turn(self) -> bool:
        """One ply. Returns False if the person has left."""
        board, side = self.board, self.board.turn
        if board._pass_if_forced():
            print(f"{side.title()}{' (you)' * (side == self.human)} has no move and passes.")
        elif side != self.human:
            sys.stdout.flush()
            (opinion,) = self.agent._opinions([board])
            board._push(opinion.square)
            print(f"{side.title()} plays {board._name(opinion.square)}.{self._view(opinion, side)}")
        else:
            print(f"\n{terminal_board(board)}")
            return self._ask()
        return True

    def _view(self, opinion: Opinion, side: str) -> str:
        return "" if opinion.discs is None else f" Estimate: {opinion.estimate(side)}."

    def _ask(self) -> bool:
        """Prompt until the board changes."""
        before = len(self.board._plies)
        while len(self.board._plies) == before:
            print(f"Your move ({' '.join(self.board.legal_moves())}): ", end="", flush=True)
            line = None
            try:
                line = read_line(1000)
            finally:
                if line is None or not sys.stdin.isatty():
                    print()  # no terminal echoed a line end
            if line is None or plain(line) in ("quit", "exit", "q"):
                return False
            try:
                self._obey(line.strip())
            except RunError:
                raise
            except ReversiError as error:
                print(f"{error}. Try again, or type help.")
        return True

    def _obey(self, line: str) -> None:
        word, *rest = line.split(maxsplit=1) or ["help"]
        match plain(word):
            case "help" | "?":
                print(TERMINAL_HELP)
            case "undo":
                take_back(self.board, self.human)
            case "hint":
                (opinion,) = self.agent._opinions([self.board])
                print(f"Hint: {self.board._name(opinion.square)}.{self._view(opinion, self.human)}")
            case "save":
                self._save("".join(rest).strip("'\""))
            case _:
                self.board.push("".join(line.split()))

    def _save(self, name: str) -> None:
        if not name or not name.isprintable():
            raise ReversiError("save needs a file name, such as: save game.pgn")
        path = Path(os.path.expanduser(name))
        if os.path.exists(path) and path not in self.saved:
            raise ReversiError(f"{path} exists already; choose another name")
        try:
            require_writable(path)
            write_games(path, [self.board])
        except RunError as error:  # a full disk must not end the game
            raise ReversiError(str(error)) from None
        self.saved.add(path)
        print(f"Saved {path}.")


# ==================================================================================================
# Window
# ==================================================================================================

FLIP_SECONDS = 0.35


class WindowGame:
    """The game behind the window. The agent thinks in a thread, so that nothing here waits."""

    def __init__(self, agent: Agent, size: int, human: str | None) -> None:
        self.agent, self.board, self.human = agent, Board(size), human
        self._asks_color = human is None
        self.before = Board(size)  # what the animation starts from
        self.moved_at = -math.inf
        self.news = self.estimate = ""
        self.hint: int | None = None
        self.wants_hint = False
        self._version = 0  # changes with the board, which makes earlier answers stale
        self._question: tuple[int, Future[Opinion]] | None = None

    def animation(self) -> float:
        """How far the latest flips have come, from 0 to 1."""
        return min(1.0, (time.monotonic() - self.moved_at) / FLIP_SECONDS)

    def humans_turn(self) -> bool:
        return self.board.turn == self.human and not self.board.is_over()

    def status(self) -> str:
        if self.human is None:
            return "Choose your colour"
        if self.board.is_over():
            return result_text(self.board)
        return "Your move" if self.humans_turn() and not self.wants_hint else "Thinking..."

    def click(self, square: int) -> None:
        if self.humans_turn() and self.board._moves() >> square & 1:
            self._play(square)

    def undo(self) -> None:
        if self.human:
            with contextlib.suppress(ReversiError):
                take_back(self.board, self.human)
                self._changed("Move taken back")
                self.moved_at, self.estimate = -math.inf, ""

    def restart(self) -> None:
        self.board, self.human = Board(self.board.size), None if self._asks_color else self.human
        self._changed("")
        self.moved_at, self.estimate = -math.inf, ""

    def ask_hint(self) -> None:
        self.wants_hint = self.humans_turn()

    def _changed(self, news: str) -> None:
        self._version += 1
        self.news, self.hint, self.wants_hint = news, None, False

    def _play(self, square: int) -> None:
        board, self.before, self.moved_at = self.board, self.board.copy(), time.monotonic()
        news = f"{board.turn.title()} played {board._name(square)}"
        # The agent moves again at once after the person's pass, which must stay readable.
        passed = board._plies[-1:] == [PASS] and board.turn != self.human
        board._push(square)
        if board._pass_if_forced():
            news += f"; {other_color(board.turn).title()} must pass"
        self._changed(f"You passed; {news}" if passed else news)

    def update(self) -> None:
        """Use the agent's answer if it has come and still fits, or ask the next question."""
        if self._question is None:
            playing = self.human and not self.board.is_over()
            if playing and (self.wants_hint or not self.humans_turn()):
                self._question = self._version, Future()
                arguments = self.board.copy(), self._question[1]
                threading.Thread(target=self._think, args=arguments, daemon=True).start()
        elif self._question[1].done() and self.animation() == 1:
            (version, answer), self._question = self._question, None
            opinion = answer.result()
            if version == self._version:
                self.estimate = opinion.estimate(self.board.turn)
                if self.wants_hint:
                    self.hint, self.wants_hint = opinion.square, False
                    self.news = f"Hint: {self.board._name(opinion.square)}"
                else:
                    self._play(opinion.square)

    def _think(self, board: Board, answer: Future[Opinion]) -> None:
        try:
            answer.set_result(self.agent._opinions([board])[0])
        except Exception as error:  # raised again in the window's thread
            answer.set_exception(error)


class Painter:
    """Draws a game at any window size, and knows what lies under the mouse."""

    BACKGROUND, CARD, FELT, GRID = "#1d2329", "#2e3842", "#217a4f", "#175c3a"
    TEXT, FAINT, ACCENT, MARK = "#eef1f4", "#97a3ae", "#ffc857", "#e4572e"
    DISCS: ClassVar = {"black": "#14161a", "white": "#f4f2ec"}
    KEYS = (("Click", "play"), ("H", "hint"), ("U", "take back"), ("R", "restart"), ("Esc", "quit"))

    def __init__(self, pygame: Any, screen: Any, size: int) -> None:
        self.pygame, self.screen, self.size = pygame, screen, size
        width, height = self.shape = screen.get_size()
        self.unit = min(width / 90, height / 62)  # the layout is 90 by 62 units, centred
        self.origin = (width - 90 * self.unit) / 2, (height - 62 * self.unit) / 2
        self.cell = 55 / size
        self.buttons = {color: self._box(9 + 24 * i, 25, 21, 13) for i, color in enumerate(COLORS)}
        self._font = functools.cache(lambda height: pygame.font.Font(None, max(8, height)))
        self._sprite = functools.cache(self._smooth_circle)

    def _point(self, x: float, y: float) -> tuple[int, int]:
        return round(self.origin[0] + x * self.unit), round(self.origin[1] + y * self.unit)

    def _box(self, x: float, y: float, width: float, height: float) -> Any:
        (left, top), (right, bottom) = self._point(x, y), self._point(x + width, y + height)
        return self.pygame.Rect(left, top, right - left, bottom - top)

    def centre(self, square: int) -> tuple[float, float]:
        row, col = divmod(square, self.size)
        return 4 + (col + 0.5) * self.cell, 4 + (row + 0.5) * self.cell

    def square_at(self, pixel: tuple[int, int]) -> int | None:
        col, row = (((pixel[i] - self.origin[i]) / self.unit - 4) // self.cell for i in (0, 1))
        on_board = 0 <= row < self.size and 0 <= col < self.size
        return int(row * self.size + col) if on_board else None

    def _smooth_circle(self, color: str, width: int, height: int) -> Any:
        large = self.pygame.Surface((4 * width, 4 * height), self.pygame.SRCALPHA)
        large.fill((*self.pygame.Color(color)[:3], 0))
        self.pygame.draw.ellipse(large, color, large.get_rect())
        return self.pygame.transform.smoothscale(large, (width, height))

    def _circle(self, color: str, x: float, y: float, radius: float, squeeze: float = 1) -> None:
        across = max(2, 2 * round(radius * self.unit))
        sprite = self._sprite(color, max(1, round(across * squeeze)), across)
        self.screen.blit(sprite, sprite.get_rect(center=self._point(x, y)))

    def _disc(self, color: str, x: float, y: float, radius: float, squeeze: float = 1) -> None:
        self._circle("#00000050", x + radius / 16, y + radius / 10, radius, squeeze)
        self._circle(self.DISCS[color], x, y, radius, squeeze)

    def _text(self, text: str, x: float, y: float, height: float, color: str, at: str = "") -> None:
        font, wrap = self._font(round(height * self.unit)), 0 if at else round(25 * self.unit) + 30
        image = font.render(text, True, color, None, wrap)
        self.screen.blit(image, image.get_rect(**{at or "topleft": self._point(x, y)}))

    def _card(self, color: str, box: Any, outline: int = 0) -> None:
        self.pygame.draw.rect(self.screen, color, box, outline, round(self.unit))

    def draw(self, game: WindowGame) -> None:
        self.screen.fill(self.BACKGROUND)
        self._draw_grid()
        if game.human is None:
            self._draw_choice()
        else:
            self._draw_discs(game)
        self._draw_panel(game)

    def _draw_grid(self) -> None:
        self._card(self.FELT, self._box(4, 4, 55, 55))
        for line in range(self.size):
            edge, middle = 4 + line * self.cell, 4 + (line + 0.5) * self.cell
            self._text(chr(97 + line), middle, 2.3, 2.4, self.FAINT, "center")
            self._text(str(line + 1), 2.2, middle, 2.4, self.FAINT, "center")
            for ends in (((edge, 4), (edge, 58.9)), ((4, edge), (58.9, edge))) if line else ():
                self.pygame.draw.line(
                    self.screen, self.GRID, *(self._point(*end) for end in ends), 2
                )

    def _draw_choice(self) -> None:
        for index, (color, box) in enumerate(self.buttons.items()):
            self._card(self.CARD, box)
            self._disc(color, 19.5 + 24 * index, 29.8, 3)
            label = f"{color.title()} moves {('first', 'second')[index]}"
            self._text(label, 19.5 + 24 * index, 35.2, 2.6, self.TEXT, "center")

    def _draw_discs(self, game: WindowGame) -> None:
        board, progress = game.board, game.animation()
        for square, name in enumerate(board._rules.names):
            if color := board.disc(name):
                turning = progress < 1 and game.before.disc(name) == other_color(color)
                squeeze = abs(math.cos(math.pi * progress)) if turning else 1
                shown = other_color(color) if turning and progress < 0.5 else color
                self._disc(shown, *self.centre(square), 0.41 * self.cell, squeeze)
        for square in squares_of(board._moves()) if game.humans_turn() else ():
            hinted = square == game.hint
            color, radius = (self.ACCENT, 0.22) if hinted else ("#ffffff55", 0.11)
            self._circle(color, *self.centre(square), radius * self.cell)
        if (last := board._last_square()) is not None:
            self._circle(self.MARK, *self.centre(last), 0.09 * self.cell)

    def _draw_panel(self, game: WindowGame) -> None:
        board = game.board
        for index, (color, count) in enumerate(zip(COLORS, board.count(), strict=True)):
            top = 4 + 9 * index
            self._card(self.CARD, self._box(62, top, 26, 8))
            if game.human and board.turn == color and not board.is_over():
                self._card(self.ACCENT, self._box(62, top, 26, 8), 2)
            self._disc(color, 66, top + 4, 2.4)
            player = "You" if color == game.human else game.agent.name[:12]
            self._text(
                player if game.human else color.title(), 70, top + 4, 2.6, self.TEXT, "midleft"
            )
            self._text(str(count), 86.5, top + 4.2, 4.4, self.TEXT, "midright")
        self._text(game.status(), 62, 24, 3.6, self.ACCENT)
        self._text(game.news, 62, 28.5, 2.6, self.TEXT)
        if game.estimate and not board.is_over():
            self._text(f"Estimate: {game.estimate}", 62, 35.5, 2.6, self.FAINT)
        for index, (key, action) in enumerate(self.KEYS):
            self._text(key, 62, 45 + 3 * index, 2.6, self.TEXT)
            self._text(action, 69, 45 + 3 * index, 2.6, self.FAINT)


def open_display() -> Any:
    """pygame, ready to draw."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    pygame = optional_module("pygame", "pygame-ce")
    if not getattr(pygame, "IS_CE", False):
        raise ReversiError(
            "this needs pygame-ce; run: pip uninstall pygame && pip install pygame-ce"
        )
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
    painter, clock = Painter(pygame, screen, game.board.size), pygame.time.Clock()
    keys = {pygame.K_r: game.restart, pygame.K_u: game.undo, pygame.K_h: game.ask_hint}
    while True:
        for event in pygame.event.get():
            key = event.key if event.type == pygame.KEYDOWN else None
            if event.type == pygame.QUIT or key == pygame.K_ESCAPE:
                return
            if key in keys:
                keys[key]()
            elif event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT:
                if game.human is None:
                    hit = (c for c, box in painter.buttons.items() if box.collidepoint(event.pos))
                    game.human = next(hit, None)
                elif (square := painter.square_at(event.pos)) is not None:
                    game.click(square)
        game.update()
        if (screen := pygame.display.get_surface()).get_size() != painter.shape:
            painter = Painter(pygame, screen, game.board.size)
        painter.draw(game)
        pygame.display.flip()
        clock.tick(60 if game.animation() < 1 else 20)


# ==================================================================================================
# Plots
# ==================================================================================================

LOSS_STYLES = {"value_loss": "-", "policy_loss": "--"}


class Curve(NamedTuple):
    """One metrics file."""

    name: str
    settings: dict[str, Any]  # without the seed
    seed: str
    lines: list[dict[str, Any]]

    def column(self, key: str) -> Array:
        return np.array([line.get(key, math.nan) for line in self.lines], float)


def read_curve(path: str) -> Curve:
    data, lines, number = read_bytes(path, MAX_FILE_BYTES), [], 0
    try:
        text = decoded(data)
        for number, row in enumerate(io.StringIO(text), 1):  # noqa: B007 - named in the error
            if row.strip() and (row.endswith("\n") or row.rstrip().endswith("}")):  # else torn
                line = json.loads(row)
                low, high = line["score_ci"]
                numbers = {key: float(line[key]) for key in ("episodes", "seconds", "score")}
                numbers |= {key: float(line[key]) for key in LOSS_STYLES if key in line}
                lines.append({**numbers, "low": float(low), "high": float(high)})
                if not all(map(math.isfinite, lines[-1].values())):
                    raise ValueError(row)
                settings = {**line.get("settings", {"file": path})}
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError, ReversiError):
        raise ReversiError(f"{path}: line {max(1, number)} is not a line of metrics") from None
    if not lines:
        raise ReversiError(f"{path} holds no metrics yet; 'train' writes them")
    return Curve(Path(path).stem, settings, str(settings.pop("seed", "")), lines)


def curve_groups(curves: Sequence[Curve]) -> list[tuple[str, list[Curve]]]:
    """Runs that differ only in seed, with a label that names what sets each group apart."""
    groups: dict[tuple[str, int], list[Curve]] = {}
    for index, curve in enumerate(curves):
        repeats = sum((c.settings, c.seed) == (curve.settings, curve.seed) for c in curves[:index])
        groups.setdefault((json.dumps(curve.settings, sort_keys=True), repeats), []).append(curve)
    keys = dict.fromkeys(key for curve in curves for key in curve.settings)
    differing = [key for key in keys if len({str(c.settings.get(key)) for c in curves}) > 1]
    labelled = []
    for group in groups.values():
        traits = ", ".join(f"{key} {group[0].settings.get(key)}" for key in differing[:3])
        label = group[0].name if len(group) == 1 else f"{traits or 'mean'} ({len(group)} seeds)"
        labelled.append((printable(label, 80), group))
    return labelled


@contextlib.contextmanager
def figure_for(path: Path, panels: int) -> Iterator[Any]:
    """Axes side by side, saved to `path` at the end. A bad path fails before the block runs."""
    matplotlib = optional_module("matplotlib", "matplotlib")
    figure = optional_module("matplotlib.figure", "matplotlib").Figure((10, 4), 110, layout="tight")
    kind = path.suffix.lower().lstrip(".")
    if kind not in ("png", "svg", "pdf", "jpg", "jpeg"):
        raise ReversiError(f"cannot draw to {path}; end the name in .png, .svg, .pdf or .jpg")
    require_writable(path)
    style = {"text.parse_math": False, "axes.grid": True, "grid.alpha": 0.3}  # names stay text
    with matplotlib.rc_context(style), warnings.catch_warnings(action="ignore"):
        yield figure.subplots(1, panels)
        figure.savefig(buffer := io.BytesIO(), format=kind)
    write_atomically(path, buffer.getvalue())


def draw_curves(scores: Any, losses: Any, curves: Sequence[Curve], against: str) -> None:
    across, axis_name = ("seconds", "Seconds") if against == "time" else ("episodes", "Games")
    groups, handles = curve_groups(curves), []
    for index, (_, group) in enumerate(groups):
        marks = [curve.column(across) for curve in group]
        # The stretch that all runs cover, or the earliest end if they do not overlap.
        first, last = max(xs.min() for xs in marks), min(xs.max() for xs in marks)
        xs, color = np.unique(np.clip(np.concatenate(marks), first, last)), f"C{index}"
        runs = {
            key: np.array([np.interp(xs, c.column(across), c.column(key)) for c in group])
            for key in ("score", "low", "high", *LOSS_STYLES)
        }
        band = (runs["low"], runs["high"]) if len(group) == 1 else (runs["score"],) * 2
        scores.fill_between(xs, 100 * band[0].min(0), 100 * band[1].max(0), fc=color, alpha=0.18)
        handles += scores.plot(xs, 100 * runs["score"].mean(0), ".-", color=color)
        for key, style in LOSS_STYLES.items():
            losses.plot(xs, runs[key].mean(0), style, color=color)
    title = "Score (band: one run's 95% interval, or the seeds' range)"
    scores.set(xlabel=axis_name, ylabel="Score in evaluation (%)", ylim=(0, 100))
    scores.set_title(title, fontsize=10)
    scores.legend(handles, [label for label, _ in groups], fontsize=9)
    losses.set(xlabel=axis_name, ylabel="Loss")
    losses.set_title("Value loss (solid) and policy loss (dashed)", fontsize=10)


def draw_swing(axes: Any, moves: Sequence[ReviewedMove], number: int) -> None:
    color, exact = f"C{number - 1}", [move for move in moves if move.exact]
    for part, style in ((moves, "--"), (exact, ".-")):
        label = f"Game {number}" if style == ".-" else None
        points = [move.number for move in part], [move.black_lead for move in part]
        axes.plot(*points, style, color=color, label=label)
    axes.axhline(0, color="black", linewidth=0.8)
    title = "The game's swing: estimated (dashed) and exact (solid)"
    axes.set(xlabel="Move", ylabel="Black's lead in discs", title=title)
    if 1 < number <= 10:
        axes.legend()


# ==================================================================================================
# Reports
# ==================================================================================================


def program() -> str:
    """What the user typed to start this."""
    script = Path(sys.argv[0])
    return f"python {shlex.quote(str(script))}" if script.suffix == ".py" else "reversi-rl"


def print_json(content: Mapping[str, Any]) -> None:
    print(json.dumps(content, allow_nan=False), flush=True)


def report_training(run: Run, examiner: Examiner, files: RunFiles) -> None:
    progress, size = run.progress, run.settings.board_size
    print(
        f"Trained on {counted(progress.episodes, 'game')} in {progress.seconds / 60:.1f} minutes."
    )
    if result := examiner.latest:
        match = f"{examiner.opponent.name} in {counted(result.games, 'game')}"
        print(f"The policy alone scored {result._score_text()} against {match}.")
    print(f"Saved {files.checkpoint} and {files.metrics}. Next:")
    flags = f" --board-size {size}" * (size != 8)
    if files.checkpoint != default_checkpoint(size):
        flags = f" --checkpoint {shlex.quote(str(files.checkpoint))}"
    print(f"  {program()} eval --agent mcts{flags}\n  {program()} play --human-first{flags}")


def report_match(match: Match, games: int, as_json: bool) -> None:
    """How a match of `games` went, as far as it came."""
    if len(match.games) < games:
        notice(f"The match stopped after {len(match.games)} of {games} games.")
    if not match.games:
        return
    agent, opponent = (player.name for player in match.agents)
    result, size = match.result(), match.games[0].size
    if 2 * result.distinct_games < result.games:
        notice("Most games repeat another, so the interval says less than it seems to.")
    if as_json:
        print_json({**dataclasses.asdict(result), "agent": agent, "opponent": opponent})
    else:
        print(f"{agent} against {opponent} on {size}x{size}\n{result}")


def report_losses(agent: Agent, losses: Sequence[float], as_json: bool) -> None:
    rate, mean = losses.count(0) / len(losses), sum(losses) / len(losses)
    if as_json:
        print_json({"positions": len(losses), "best_move_rate": rate, "mean_disc_loss": mean})
    else:
        print(f"{agent.name} on {counted(len(losses), 'position')}")
        print(f"Best move       {rate:.1%}\nMean disc loss  {mean:.2f}")


def report_review(
    number: int, game: Board, moves: list[ReviewedMove], ranking: list[RatedMove], as_json: bool
) -> None:
    (black, white), names = game.count(), game._players
    if as_json:
        about = {"transcript": game.transcript(), "black": black, "white": white, "unit": "discs"}
        about |= {"players": names, "moves": [move._asdict() for move in moves]}
        print_json({**about, "ranking": [entry._asdict() for entry in ranking]})
        return
    if number == 1:
        print("Figures are discs of final margin. ~ marks an estimate; the others are exact.")
    players = f"{names[0] or '?'} (Black) against {names[1] or '?'}. " * any(names)
    result = result_text(game) if game.is_over() else f"Unfinished, {black}-{white}"
    print(f"\nGame {number}: {players}{result}." if moves else f"\nPosition {number}: {result}.")
    print(*review_lines(moves) if moves else (), sep="\n", flush=True)
    if ranking:
        print(*ranking_lines(game, ranking), sep="\n", flush=True)


def report_solution(search: Search, title: str, evaluator: str, as_json: bool) -> None:
    board, nodes = search.board, {}
    with progress_bar(None, " nodes", desc=title, unit_scale=True, delay=1) as bar:
        search.on_progress = lambda: bar.update(search.nodes - bar.n)
        solution = search.run()
    line = [board._name(square) for square in search.main_line(solution)]
    if not search.prune:
        shortcuts = not isinstance(search, TreeSearch)
        pruned = Search(board, search.depth, search.evaluator, shortcuts=shortcuts)
        pruned.run()
        nodes = {"nodes_with_pruning": pruned.nodes}
    move = None if board.is_over() else board._name(solution.square)
    if as_json:
        found = {"move": move, "score": solution.score, "nodes": search.nodes}
        print_json({**found, "exact": solution.exact, "line": line, **nodes})
        return
    print(f"{title}: {board.turn.title()} ({'OX'[board._black]}) to move\n{board}")
    if isinstance(search, TreeSearch):
        print(*search.drawing(), sep="\n")
    estimated = f"estimated by {evaluator}, depth {search.depth}"
    kind = "discs, exact" if solution.exact else estimated
    saved = [
        f" ({n:,} with pruning, which saves {1 - n / search.nodes:.0%})" for n in nodes.values()
    ]
    print(f"Best move  {move or 'none; the game is over'}")
    print(f"Score      {solution.score:+} for {board.turn.title()} ({kind})")
    print(f"Main line  {' '.join(line) or '-'}")
    print(f"Nodes      {search.nodes:,}{''.join(saved)}\n", flush=True)


# ==================================================================================================
# Command line
# ==================================================================================================

Arguments: TypeAlias = argparse.Namespace
Command: TypeAlias = Callable[[Arguments], None]


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        layout = argparse.RawDescriptionHelpFormatter
        super().__init__(allow_abbrev=False, formatter_class=layout, **options)

    def error(self, message: str) -> NoReturn:
        raise ReversiError(f"{message}; see '{self.prog} --help'")

    def flag(self, name: str, text: str, default: Any = None, **options: Any) -> None:
        def not_empty(word: str) -> str:  # an unset shell variable must not pass for "no flag"
            if not word:
                raise ReversiError(f"{name} needs a value that is not empty")
            return word

        options.setdefault("type", not_empty)
        shown = f" (default: {default})" if default is not None else ""
        self.add_argument(name, default=default, help=text + shown, **options)

    def switch(self, name: str, text: str) -> None:
        self.add_argument(name, action="store_true", help=text)

    def number(self, name: str, text: str, default: float | None, low: float, high: float) -> None:
        """A flag whose value must lie in a range; it is whole if the range's ends are."""

        def parse(word: str) -> float:
            try:
                value = type(low)(word)
            except ValueError:
                kind = "a whole number" if isinstance(low, int) else "a number"
                raise ReversiError(f"{name} must be {kind}, not {quoted(word)}") from None
            require_range(name, value, low, high)
            return value

        self.flag(name, text, default, type=parse, metavar="N" if isinstance(low, int) else "X")


def add_network_flags(parser: Parser) -> None:
    where = "checkpoints/reversi_NxN.pt"
    parser.flag("--checkpoint", f"the network (default: {where})", metavar="FILE")
    size = "squares along a side (default: the checkpoint's, or 8)"
    parser.number("--board-size", size, None, MIN_SIZE, MAX_SIZE)
    add_machine_flags(parser)


def add_machine_flags(parser: Parser) -> None:
    parser.flag("--device", "where the network runs", "auto", choices=DEVICES)
    parser.number("--threads", "most cores (default: all for train, else 1)", None, 1, 1024)


def add_agent_flags(parser: Parser, default: str | None = "mcts") -> None:
    usual = AgentOptions()
    parser.flag("--agent", AGENT_WORDS, default)
    parser.number("--mcts-sims", "simulations a move", usual.mcts_sims, 1, MAX_SIMULATIONS)
    parser.number(
        "--move-time", "seconds a move for mcts, in place of --mcts-sims", None, 1e-3, 3600
    )
    exact = "mcts solves exactly from this many empty squares on; 0 for never"
    parser.number("--exact-empties", exact, usual.exact_empties, 0, 20)
    parser.flag(
        "--evaluator", "for minimax and alphabeta", usual.evaluator, choices=EVALUATOR_WORDS
    )
    parser.number(
        "--gtp-timeout", "seconds that an engine may think", usual.gtp_timeout, 0.1, 86_400
    )
    add_network_flags(parser)


def agent_options(args: Arguments, seed: int | None = None) -> AgentOptions:
    names = [item.name for item in dataclasses.fields(AgentOptions) if item.name != "seed"]
    return AgentOptions(**{name: getattr(args, name) for name in names}, seed=seed)


def network_source(args: Arguments, size: int | None = None) -> NetworkSource:
    return NetworkSource(args.checkpoint, size or args.board_size, args.device)


def allowed_cores(args: Arguments) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    share = (cores or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))  # torchrun's ranks
    return max(1, min(share, args.threads or share))


def require_one_size(args: Arguments, games: Sequence[Board]) -> int:
    sizes = sorted({game.size for game in games} | {args.board_size or games[0].size})
    if len(sizes) > 1:
        raise ReversiError(
            f"board sizes {sizes[0]} and {sizes[1]} are mixed here; use one at a time"
        )
    return sizes[0]


def input_games(text: str, size: int) -> list[Board]:
    """INPUT is a file, - for standard input, or the text itself. `size` is for transcripts."""
    if text == "-" or os.path.exists(text):
        return read_games(text, size)
    if plain(text) == "start":
        return [Board(size)]
    try:
        return parse_games(os.fsencode(text), quoted(text.strip()), size)
    except ReversiError:
        if re.search(r"\.[a-zA-Z]{2,4}$|\w{3}/\w+$", text):  # it was meant as a file's name
            raise ReversiError(f"cannot read {text}: no such file was found") from None
        raise


def output_path(name: str, *inputs: str | None) -> Path:
    if any(other and os.path.realpath(other) == os.path.realpath(name) for other in inputs):
        raise ReversiError(f"{name} is also an input; name another file to write")
    require_writable(Path(name))
    if zipfile.is_zipfile(name):
        raise ReversiError(f"{name} holds a checkpoint or an archive; name another file to write")
    return Path(name)


def train_flags(parser: Parser) -> None:
    minutes = f"stop after this long (default: {DEFAULT_MINUTES:g}, without --episodes)"
    parser.number("--minutes", minutes, None, 1e-3, 10**6)
    parser.number("--episodes", "stop after this many games", None, 1, 10**12)
    every = "games between evaluations (default: up to ten a budget, as time allows)"
    parser.number("--eval-every", every, None, 1, 10**12)
    games = "games in an evaluation (default: up to 100, as time allows)"
    parser.number("--eval-games", games, None, 1, MAX_MATCH_GAMES)
    where = "the run's file (default: checkpoints/reversi_NxN.pt)"
    parser.flag("--checkpoint", where, metavar="FILE")
    parser.flag("--init-checkpoint", "start from these weights, of any board size", metavar="FILE")
    parser.switch("--overwrite", "start afresh, replacing the checkpoint and its metrics")
    parser.flag("--algo", "the learning rule (default: lookahead)", choices=ALGORITHMS)
    parser.flag("--network", "the trunk (default: pattern)", choices=list(TRUNKS))
    for item in dataclasses.fields(Settings):
        if about := item.metadata:
            text = f"{about['algo']}: " * bool(about["algo"]) + about["help"]
            low, high = map(float if isinstance(item.default, float) else int, about["range"])
            parser.number(
                flag_name(item.name), f"{text} (default: {item.default})", None, low, high
            )
    add_machine_flags(parser)


def given_settings(args: Arguments) -> dict[str, Any]:
    values = {item.name: getattr(args, item.name, None) for item in dataclasses.fields(Settings)}
    return {name: value for name, value in values.items() if value is not None}


def train_command(args: Arguments) -> None:
    """Learn by self-play, or go on with a run.

    example: train --board-size 6 --minutes 1
    The conv trunk and large boards lower the defaults of --width and --batch-size.
    """
    device, cores = choose_device(args.device), allowed_cores(args)
    torch.set_num_threads(max(1, cores // 2))  # half of the cores play, and half learn
    path = Path(args.checkpoint or default_checkpoint(args.board_size or 8))
    with contextlib.ExitStack() as stack:
        torch.set_flush_denormal(True)  # fading optimiser moments would slow a CPU tenfold
        stack.callback(torch.set_flush_denormal, False)
        team, files, opened = stack.enter_context(contextlib.closing(Team())), None, None
        if team.rank == 0:
            files = stack.enter_context(contextlib.closing(RunFiles(path)))
            given = given_settings(args)
            opened = files.open_run(given, device, args.overwrite, args.init_checkpoint)
            notice(f"{opened.progress.begin(args.minutes, args.episodes)}, saving to {path}.")
            machine = counted(cores, "core") + f" x {team.size} ranks" * (team.size > 1)
            notice(f"{opened.settings.summary()}, on {machine} ({opened.network.device}).")
        run = team.share(opened, device)
        examiner = Examiner(run, args.eval_every, args.eval_games)
        try:
            Trainer(run, team, files, examiner, overlap=cores > 1).train()
        except KeyboardInterrupt:
            if files:
                notice(f"Saved {path}. The same command, without --overwrite, finishes the run.")
            raise
    if files:
        report_training(run, examiner, files)


def eval_flags(parser: Parser) -> None:
    add_agent_flags(parser)
    opponent = "as --agent (default: alphabeta:3; with --opponent-checkpoint, the same as --agent)"
    parser.flag("--opponent", opponent)
    theirs = "the opponent's network (default: the agent's)"
    parser.flag("--opponent-checkpoint", theirs, metavar="FILE")
    parser.number("--games", "games to play, two for each opening", 100, 1, MAX_MATCH_GAMES)
    parser.number("--seed", "seed of the openings and of chance moves", 0, 0, 2**32 - 1)
    parser.flag("--openings", "a file of games to start from (default: random)", metavar="FILE")
    parser.flag("--save-games", "write the games: .pgn, .ggf, or else transcripts", metavar="FILE")
    parser.flag("--positions", "score the agent on an OBF file, with no match", metavar="FILE")
    parser.switch("--json", "print the result as JSON")


def eval_command(args: Arguments) -> None:
    """Measure an agent in a match, or on solved positions.

    example: eval --agent mcts:120 --opponent "gtp:gtp-rhino -b 0 -l 3" --games 100
    """
    if args.positions:
        return score_positions(args)
    ours = theirs = network_source(args)
    games = read_games(args.openings, ours.size) if args.openings else []
    if games:
        ours.settle_size(require_one_size(args, games))
    inputs = args.openings, args.checkpoint, args.opponent_checkpoint
    archive = output_path(args.save_games, *inputs) if args.save_games else None
    if args.opponent_checkpoint:
        size = ours.size if games or args.checkpoint else args.board_size
        theirs = NetworkSource(args.opponent_checkpoint, size, args.device, lambda _: None)
        notice(f"Opponent's network: {args.opponent_checkpoint}")
        ours.settle_size(theirs.size)
    spec = args.opponent or (args.agent if args.opponent_checkpoint else "alphabeta:3")
    with (
        contextlib.closing(build_agent(args.agent, ours, agent_options(args, args.seed))) as agent,
        contextlib.closing(build_agent(spec, theirs, agent_options(args, args.seed + 1))) as other,
    ):
        if args.opponent_checkpoint and not theirs.used:
            raise ReversiError(
                f"{other.name} would not use --opponent-checkpoint; try mcts or policy"
            )
        starts = openings_from(games, args.seed) if games else random_openings(ours.size, args.seed)
        return run_match(args, Match(agent, other, starts, args.seed), archive)


def run_match(args: Arguments, match: Match, archive: Path | None) -> None:
    shape = "{percentage:3.0f}%|{bar}| {n:.0f}/{total} games, {elapsed}<{remaining}"
    try:
        with progress_bar(args.games, "game", bar_format=shape, smoothing=0) as bar:
            match.play(args.games, lambda played: bar.update(played - bar.n))
    finally:  # also after Ctrl-C or a failed engine
        report_match(match, args.games, args.json)
        if archive and match.games:
            write_games(archive, match.games)


def score_positions(args: Arguments) -> None:
    for name in ("opponent", "opponent_checkpoint", "openings", "save_games"):
        if getattr(args, name):
            raise ReversiError(f"--positions plays no match; drop {flag_name(name)}")
    solved, losses = read_solved_positions(args.positions), []
    source = network_source(args, require_one_size(args, [board for board, _ in solved]))
    agent = build_agent(args.agent, source, agent_options(args, args.seed))
    with contextlib.closing(agent), progress_bar(len(solved), "position") as bar:
        for loss in disc_losses(agent, solved):
            losses.append(loss)
            bar.update()
    report_losses(agent, losses, args.json)


def play_flags(parser: Parser) -> None:
    add_agent_flags(parser)
    order = parser.add_mutually_exclusive_group()
    for name, color in (("--human-first", "black"), ("--agent-first", "white")):
        text = f"you play {color.title()}"
        order.add_argument(name, dest="human", action="store_const", const=color, help=text)


def play_command(args: Arguments) -> None:
    """Play in the terminal. The agent moves first unless you say otherwise.

    example: play --human-first --agent mcts:50
    """
    source = network_source(args)
    with contextlib.closing(build_agent(args.agent, source, agent_options(args))) as agent:
        TerminalGame(agent, source.size, args.human or "white").play()


def gui_command(args: Arguments) -> None:
    """Play in a window (needs pygame-ce). It asks for your colour unless a flag gives it.

    example: gui --move-time 1
    """
    pygame, source = open_display(), network_source(args)
    with contextlib.closing(build_agent(args.agent, source, agent_options(args))) as agent:
        game = WindowGame(agent, source.size, args.human)
        try:
            run_window(pygame, game)
        finally:
            pygame.quit()
            print(f"Transcript: {game.board.transcript() or '(no moves)'}")


def add_input_flags(parser: Parser) -> None:
    text = "a file, - for standard input, a transcript, a board string, or 'start'"
    parser.add_argument("input", metavar="INPUT", help=text)
    parser.switch("--json", "print one line of JSON for each game or position")


def analyze_flags(parser: Parser) -> None:
    add_input_flags(parser)
    parser.flag("--plot", "draw the game's swing (needs matplotlib)", metavar="FILE")
    add_agent_flags(parser)


def analyze_command(args: Arguments) -> None:
    """Review games move by move, and rank the moves of a position.

    example: analyze f5d6c3d3c4f4 --plot swing.png
    """
    source = network_source(args)
    games = input_games(args.input, source.size)
    source.settle_size(require_one_size(args, games))
    if args.plot and not any(game._plies for game in games):
        raise ReversiError("--plot needs a game's moves, not only a position")
    with contextlib.ExitStack() as stack:
        plot = output_path(args.plot, args.input) if args.plot else None
        axes = stack.enter_context(figure_for(plot, 1)) if plot else None
        agent = stack.enter_context(contextlib.closing(reviewer(args, source, games)))
        bar = stack.enter_context(progress_bar(sum(g._move_number() - 1 for g in games), "move"))
        for number, game in enumerate(games, 1):
            moves = []
            for move in review_game(agent, game):
                moves.append(move)
                bar.update()
            (ranking,) = rank_moves(agent, [game])
            bar.clear()
            report_review(number, game, moves, ranking, args.json)
            if axes is not None:
                draw_swing(axes, moves, number)


def reviewer(args: Arguments, source: NetworkSource, games: Sequence[Board]) -> Agent:
    """It rates the positions after each move, which have one empty square fewer."""
    empties = args.exact_empties
    if args.agent == "mcts" and all(game._origin()._empties() <= empties for game in games):
        return SearchAgent(MAX_SIZE**2, mobility_and_corners)  # needs no network
    options = dataclasses.replace(agent_options(args), exact_empties=0)
    return EndgameAgent(build_agent(args.agent, source, options), empties - 1)


def solve_flags(parser: Parser) -> None:
    add_input_flags(parser)
    parser.number("--depth", "moves to look ahead (default: to the end)", None, 1, MAX_SIZE**2)
    evaluator = "rates positions at that depth"
    parser.flag("--evaluator", evaluator, AgentOptions.evaluator, choices=EVALUATOR_WORDS)
    parser.switch("--no-prune", "plain minimax, and what pruning would have saved")
    parser.switch("--tree", "draw the game tree")
    add_network_flags(parser)


def solve_command(args: Arguments) -> None:
    """Find the best move, exactly or to a depth.

    example: solve f5d6 --depth 2 --tree
    """
    if args.tree and args.json:
        raise ReversiError("--tree draws text; use it without --json")
    source = network_source(args)
    boards = input_games(args.input, source.size)
    if args.board_size or args.evaluator == "network":
        source.settle_size(require_one_size(args, boards))
    evaluator = build_evaluator(args.evaluator, source)
    prune, limit = not args.no_prune, MAX_TREE_LINES if args.tree else MAX_SEARCH_NODES
    advice = "give a lower --depth" if args.depth else "give a --depth, or a later position"
    for number, board in enumerate(boards, 1):
        which = f"position {number} is the cause; " * (len(boards) > 1)
        require_feasible(board, args.depth, prune, limit, which + advice)
    for number, board in enumerate(boards, 1):
        search = (TreeSearch if args.tree else Search)(board, args.depth, evaluator, prune)
        report_solution(search, f"Position {number} of {len(boards)}", args.evaluator, args.json)


def plot_flags(parser: Parser) -> None:
    parser.add_argument("metrics", nargs="+", metavar="METRICS", help="the .jsonl files of runs")
    parser.flag("--out", "the picture to write", "learning_curve.png", metavar="FILE")
    parser.flag("--against", "what runs along the x axis", "games", choices=("games", "time"))


def plot_command(args: Arguments) -> None:
    """Draw learning curves (needs matplotlib).

    example: plot checkpoints/reversi_8x8.jsonl --against time --out curve.png
    """
    curves = [read_curve(path) for path in args.metrics]
    with figure_for(output_path(args.out, *args.metrics), 2) as (scores, losses):
        draw_curves(scores, losses, curves, args.against)
    print(f"Saved {args.out}.")


def gtp_command(args: Arguments) -> None:
    """Be a GTP version 2 engine on standard input and output.

    example: gtp --agent mcts --move-time 1
    """
    first = network_source(args)

    def agent_for(size: int) -> Agent:
        source = first if size == first.size else network_source(args, size)
        return build_agent(args.agent, source, agent_options(args))

    GtpEngine(agent_for, first.size).serve()


def serve_flags(parser: Parser) -> None:
    parser.flag("--host", "the address to listen on", "127.0.0.1")
    parser.number("--port", "the port; 0 picks a free one", 2400, 0, 65535)
    parser.flag("--color", "seat --agent (or mcts) as this colour", choices=COLORS, type=str.lower)
    parser.switch("--quiet", "do not print the board after each move")
    add_agent_flags(parser, default=None)


def serve_command(args: Arguments) -> None:
    """Host a game over HTTP, for bots and for people with curl.

    example: serve --agent mcts --color white
    """

    def show(text: str) -> None:
        with contextlib.suppress(OSError):  # the game outlives its audience
            if not args.quiet:
                print(text, flush=True)

    if args.agent and not args.color:
        raise ReversiError("--agent needs a seat; add --color black or --color white")
    source = network_source(args)
    table = Table(source.size, args.color, show)
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(TableServer(table, args.host, args.port))
        agent = None
        if args.color:
            agent = build_agent(args.agent or "mcts", source, agent_options(args))
        notice(f"Serving {source.size}x{source.size} Reversi at {server.url} (Ctrl-C stops it)")
        show(table.drawing())
        if agent:
            stack.callback(agent.close)
            threading.Thread(target=server.serve_forever, daemon=True).start()
            stack.callback(server.shutdown)
            table.play_seat(agent)
        server.serve_forever()


def bot_flags(parser: Parser) -> None:
    parser.flag("--color", "the colour to play", choices=COLORS, type=str.lower, required=True)
    parser.flag("--url", "the server", "http://127.0.0.1:2400")
    parser.number("--games", "stop after this many games (default: never)", None, 1, 10**12)
    parser.switch(
        "--learn", "learn from each game, in checkpoints/bot_COLOR_NxN.pt or --checkpoint"
    )
    parser.flag("--algo", "the rule for --learn (default: lookahead)", choices=ALGORITHMS)
    add_agent_flags(parser, default=None)


def bot_command(args: Arguments) -> None:
    """Play one colour on a server. The agent is mcts, or with --learn the exploring learner.

    example: bot --color black --learn
    """
    if args.algo and not args.learn:
        raise ReversiError("--algo is for --learn")
    with contextlib.ExitStack() as stack:
        client = TableClient(args.url)
        stack.callback(client.connection.close)
        size = client.state().board.size
        if args.board_size not in (None, size):
            raise ReversiError(f"the server's board size is {size}, not {args.board_size}")
        if args.learn:
            learner = stack.enter_context(bot_learner(args, size))
            source = NetworkSource(None, size)
            source.network = learner.run.network
        else:
            learner, source = None, network_source(args, size)
        agent: Agent | None = None if args.agent else learner
        agent = agent or build_agent(args.agent or "mcts", source, agent_options(args))
        stack.callback(agent.close)
        games, points = bot_games(client, agent, args.color), 0.0
        for number, game in enumerate(itertools.islice(games, args.games), 1):
            points += (np.sign(margin_for(args.color, game)) + 1) / 2
            print(f"Game {number}: {result_text(game)}. Score {points / number:.0%}.", flush=True)
            if learner:
                learner.learn(game)


@contextlib.contextmanager
def bot_learner(args: Arguments, size: int) -> Iterator[GameLearner]:
    path = Path(args.checkpoint or f"checkpoints/bot_{args.color}_{size}x{size}.pt")
    given: dict[str, Any] = {"algo": args.algo} if args.algo else {}
    if not path.exists():  # the seed keeps two new bots from being twins
        given |= {"board_size": size, "seed": COLORS.index(args.color)}
    with contextlib.closing(RunFiles(path)) as files:
        run = files.open_run(given, choose_device(args.device), overwrite=False)
        require_network_size(path, run.network, size)
        notice(f"Learning in {path}, which has seen {counted(run.progress.episodes, 'game')}.")
        try:
            yield GameLearner(run, files, args.color)
        finally:
            files.save(run)
            notice(f"Saved {path} after {counted(run.progress.episodes, 'game')}.")


COMMANDS: dict[str, tuple[Callable[[Parser], None], Command]] = {
    "train": (train_flags, train_command),
    "eval": (eval_flags, eval_command),
    "play": (play_flags, play_command),
    "gui": (play_flags, gui_command),
    "analyze": (analyze_flags, analyze_command),
    "solve": (solve_flags, solve_command),
    "plot": (plot_flags, plot_command),
    "gtp": (add_agent_flags, gtp_command),
    "serve": (serve_flags, serve_command),
    "bot": (bot_flags, bot_command),
}


def build_parser() -> Parser:
    summary = "Teach a network Reversi by self-play, measure it, and play against it."
    parser = Parser(prog=program(), description=summary, epilog=f"example: {program()} train")
    parser.add_argument("--version", action="version", version=f"reversi_rl {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True, prog=program())
    for name, (add_flags, command) in COMMANDS.items():
        summary, _, example = inspect.cleandoc(command.__doc__ or "").partition("\n\n")
        example = example.replace("example:", f"example: {program()}")
        subparser = commands.add_parser(name, help=summary, description=summary, epilog=example)
        subparser.set_defaults(command=command)
        add_flags(subparser)
    return parser


def run_command(argv: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    # A board string may start with dashes; a space in front keeps it from being read as a flag.
    words = [" " + w if re.match(r"-[-.xXoO*bBwW/]{15}", w) else w for w in argv]
    try:
        args = build_parser().parse_args(words)
        if "threads" in args:
            torch.set_num_threads(allowed_cores(args) if args.threads else 1)
        args.command(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader has seen enough
        return 0
    except (ReversiError, OSError, MemoryError) as error:
        notice(f"error: {printable(str(error)) or 'out of memory'}")
        return 2 if type(error) is ReversiError else 1
    return 0


def main() -> NoReturn:
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # whatever the terminal's encoding
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status = run_command(sys.argv[1:])
    except SystemExit:  # after --help or --version
        status = 0
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    # Leave without the interpreter's clean-up, which aborts if a thread is still inside torch and
    # complains about a closed pipe. Every file has been closed by now.
    os._exit(status)


if __name__ == "__main__":
    main()
