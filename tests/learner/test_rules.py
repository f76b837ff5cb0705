"""The rules of Reversi, for one position and for batches, on every board size."""

import itertools
import random

import numpy as np
import pytest
import reference
from support import lead_of, new_run, pairs_of, random_game, squares_in

import reversi_rl as rl

SIZES = range(4, 17)
PERFT = {
    4: [4, 12, 44, 128, 424, 1256, 3624, 9116, 20044, 36540],
    6: [4, 12, 56, 244, 1364, 7604, 47740, 308716, 2114912],
    8: [4, 12, 56, 244, 1396, 8200, 55092, 390216, 3005288],
    10: [4, 12, 56, 244, 1396, 8200, 55180, 392268],
}


def perft(size, depth):
    """Leaves at each depth, where a pass is a ply and a finished game stays a leaf."""
    rules, finished = rl.Board(size).rules, 0
    level = rl.Positions.start(rules, 1)
    for ply in range(depth):
        stuck = level[rules.count(level.moves) == 0]
        passing = stuck[rules.count(stuck.replies()) > 0]
        finished += len(stuck) - len(passing)
        rows, squares = level.move_list()
        yield finished + len(passing) + len(rows)
        if ply < depth - 1:
            own, opp = rules.play(level.own[rows], level.opp[rows], rules.bit[squares])
            passed = rl.Positions(rules, passing.opp, passing.own)
            level = rl.Positions(rules, own, opp).joined(passed)


@pytest.mark.parametrize("size", PERFT)
def test_perft(size):
    assert list(perft(size, len(PERFT[size]))) == PERFT[size]


def test_4x4_has_60060_games():
    assert list(perft(4, 20))[-1] == 60060


@pytest.mark.parametrize("size", SIZES)
def test_a_game_follows_the_reference(size):
    chance, board, cells = random.Random(size), rl.Board(size), reference.start(size)
    while not board.is_over():
        legal = reference.moves(cells, board.turn, size)
        assert board.legal_moves() == (list(map(reference.name, legal)) or ["pass"])
        if not legal:
            board.push("pass")
            continue
        cell = chance.choice(legal)
        flips = reference.flips(cells, board.turn, cell)
        assert board.flips(reference.name(cell)) == list(map(reference.name, flips))
        cells = reference.play(cells, board.turn, cell)
        board.push(reference.name(cell))
    assert reference.cells_of(board) == cells
    assert not reference.moves(cells, "black", size) + reference.moves(cells, "white", size)
    assert board.margin() == reference.margin(cells, "black", size)


@pytest.mark.parametrize("size", SIZES)
def test_a_batch_of_scattered_discs_follows_the_reference(size):
    """Mostly opposing discs make the long runs that real games rarely reach."""
    chance, rules = random.Random(size), rl.Board(size).rules
    texts = ["".join(chance.choices("XO-", (1, 8, 1), k=size * size)) for _ in range(20)]
    boards = [rl.Board.from_string(text + " X") for text in texts]
    batch = rl.positions_of(boards)
    rows, squares = batch.move_list()
    expected = []
    for row, board in enumerate(boards):
        cells = reference.cells_of(board)
        for cell in reference.moves(cells, "black", size):
            flips = rules.mask(reference.flips(cells, "black", cell))
            expected.append((row, cell[0] * size + cell[1], flips))
    flipped = rules.flips(batch.own[rows], batch.opp[rows], rules.bit[squares])
    assert list(zip(rows, squares, flipped.tolist(), strict=True)) == expected


@pytest.mark.parametrize("size", [4, 5, 8, 9, pytest.param(12, marks=pytest.mark.slow)])
def test_batched_games_settle_passes_as_boards_do(size):
    rng, games, passes = np.random.default_rng(0), rl.Games(40, size), 0
    boards = {game: rl.Board(size) for game in range(len(games))}  # each until it ends
    while boards:
        squares = (games.legal() * rng.random((len(games), size * size))).argmax(1)
        step = games.step(squares)
        for game, board in list(boards.items()):
            mover = board.turn
            board.play(int(squares[game]))
            passes += board.pass_if_forced()
            assert step.over[game] == board.is_over()
            if board.is_over():
                assert step.margin[game] == lead_of(mover, board)
                del boards[game]
            else:
                assert step.margin[game] == 0
                assert step.sign[game] == (1 if board.turn == mover else -1)
                assert games.board(game).position == board.position
    assert passes


def random_choices(board, count):
    agent = rl.load_agent("random", board_size=board.size, seed=0)
    return [opinion.square for opinion in agent.opinions([board] * count)]


@pytest.mark.parametrize("size", [4, 7, 8, 9, 16])
def test_random_moves_reach_every_legal_square(size):
    board = random_game(size, 1, size * size // 2)
    assert set(random_choices(board, 1000)) == set(squares_in(board.moves))


def test_random_moves_are_equally_likely():
    found, counts = np.unique(random_choices(rl.Board(), 8000), return_counts=True)
    assert found.tolist() == [19, 26, 37, 44]
    assert all(1850 < count < 2150 for count in counts)


@pytest.mark.parametrize("size", [4, 5, 8, 11, 16])
def test_the_eight_views_differ_and_keep_the_rules(size):
    games = rl.positions_of([random_game(size, 1, size * size // 2)])
    views = [games.turned(view) for view in games.rules.views]
    assert len({pairs_of(view)[0] for view in views}) == 8
    for view in views:
        assert view.moves.tolist() == games.rules.moves(view.own, view.opp).tolist()


def runs_across_words(size):
    """Boards with one run each, in every direction and of every length, that lies in two words."""
    directions = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right]
    for row, col, (down, right) in itertools.product(range(size), range(size), directions):
        ray = [(row + i * down, col + i * right) for i in range(size)]
        ray = [r * size + c for r, c in ray if 0 <= r < size and 0 <= c < size]
        for end in range(2, len(ray)):
            if ray[0] // 64 != ray[end] // 64:
                yield ray[0], sum(1 << square for square in ray[1:end]), 1 << ray[end]


@pytest.mark.parametrize("size", range(9, 17))
def test_every_run_that_straddles_two_words_flips(size):
    rules = rl.Board(size).rules
    squares, runs, ends = zip(*runs_across_words(size), strict=True)
    batch = rl.Positions(rules, rules.batch(ends), rules.batch(runs))
    assert batch.moves.tolist() == [1 << square for square in squares]
    assert batch.flips(np.array(squares)).tolist() == list(runs)


@pytest.mark.parametrize("size", SIZES)
def test_batched_bit_operations_agree_with_plain_ints(size):
    chance, rules = random.Random(size), rl.Board(size).rules
    boards = [chance.getrandbits(size * size) & chance.getrandbits(size * size) for _ in range(30)]
    batch = rules.batch(boards)
    assert rules.beside(batch).tolist() == list(map(rules.beside, boards))
    assert rules.count(batch).tolist() == [board.bit_count() for board in boards]
    cells = rules.unpack(batch)
    assert [np.flatnonzero(row).tolist() for row in cells] == list(map(squares_in, boards))
    assert rules.pack(cells).tolist() == boards


@pytest.mark.parametrize("size", [4, 9, pytest.param(16, marks=pytest.mark.slow)])
def test_self_play_and_the_searches_hold_machine_words_only(size):
    run = new_run(board_size=size, batch_size=4)
    samples = run.play(4, lambda games_ended: True).samples()
    nodes = rl.Mcts(run.network, run.games).nodes
    tree = rl.SEARCHES["bestfirst"](run.network, run.games)
    for bits in samples["own"], run.games.opp, nodes.own, tree.positions.moves:
        words = [bits] if size <= 8 else bits.words
        assert {word.dtype for word in words} == {np.dtype("uint64")}
