"""What the networks compute from a position."""

import itertools
import math

import numpy as np
import pytest
import reference
import torch
from lessons import learner_for
from support import network_for, positions_for, random_game

import reversi_rl as rl

# The patterns of a large board take long to index.
SIZES = [*range(4, 12), *(pytest.param(size, marks=pytest.mark.slow) for size in range(12, 17))]


@pytest.mark.parametrize("trunk", rl.TRUNKS)
@pytest.mark.parametrize("size", SIZES)
def test_only_legal_moves_get_probability(size, trunk):
    network, positions = network_for(size, trunk), positions_for(size, 4)
    logits, values = network.predict(positions)
    assert ((rl.softmax(logits) > 0) == positions.legal()).all()
    assert values == pytest.approx(network.values(positions), abs=1e-5)
    assert values[:1] == pytest.approx(network.values(positions[:1]), abs=1e-5)
    assert network.predict(positions[:0])[0].shape == (0, size * size)


@pytest.mark.parametrize("trunk", rl.TRUNKS)
def test_very_low_legal_logits_and_a_tiny_temperature_stay_finite(trunk):
    network, positions = network_for(6, trunk), positions_for(6)
    head = network.policy if trunk == "conv" else network.policy[-1]
    head.bias.data.fill_(-1000)
    for temperature in (1, 0.001):
        policy = rl.softmax(network.predict(positions)[0], temperature)
        assert (policy * positions.legal()).sum(1) == pytest.approx(1)
        squares = learner_for(algo="pg").pick(positions, policy, np.random.default_rng(0))
        assert positions.legal()[np.arange(len(positions)), squares].all()


@pytest.mark.parametrize("size", [4, 5, 8, 11])
def test_the_pattern_value_is_the_same_in_every_view(size):
    games, network = rl.positions_of([random_game(size, 1, size * size // 2)]), network_for(size)
    assert np.ptp([network.values(games.turned(view)) for view in games.rules.views]) < 1e-5


def test_the_drawn_pattern_has_the_number_that_its_comment_gives():
    board = rl.Board.from_string("XO------" + "-O------" + "--X-----" + "-" * 40 + "X")
    index = network_for(8).index
    row = index.value_patterns["block 3x3"].rows.ravel()[11_098]
    assert row in index.value_rows(index.digits(rl.positions_of([board])))[0]


def slow_effects(cells, cell, size):
    """What Black's move changes, in the order of `Features.effects`."""

    def moves(board, color):
        return set(reference.moves(board, color, size))

    def empty(board):
        return set(itertools.product(range(size), repeat=2)) - board.keys()

    def touching(these, those):
        return {a for a in these if any(math.dist(a, b) < 2 for b in those)}

    def beside_black(board):
        return touching(empty(board), [at for at in board if board[at] == "black"])

    def quarter(at):
        return [np.sign(2 * line + 1 - size) for line in at]

    after, flips = reference.play(cells, "black", cell), reference.flips(cells, "black", cell)
    changes = [flips, touching(flips, empty(after)), beside_black(after) - beside_black(cells)]
    for color in ("black", "white"):
        old, new = moves(cells, color), moves(after, color)
        changes += [new - old, old - new]
    changes.append(new & set(itertools.product((0, size - 1), repeat=2)))
    odd = all(quarter(cell)) and sum(quarter(at) == quarter(cell) for at in empty(cells)) % 2
    return [*map(len, changes), cell in old, cell in beside_black(cells), odd]


@pytest.mark.parametrize("size", [4, 5, 8, 9])
def test_the_effects_of_moves_follow_the_reference(size):
    games = (random_game(size, seed, size * size // 3 + seed % 4) for seed in range(12))
    boards = [board for board in games if board.turn == "black" and board.moves]
    features, positions = network_for(size).features, rl.positions_of(boards)
    rows, squares = positions.move_list()
    expected = [
        slow_effects(reference.cells_of(boards[row]), divmod(int(square), size), size)
        for row, square in zip(rows, squares, strict=True)
    ]
    assert features.effects(features.planes(positions), rows, squares).tolist() == expected


@pytest.mark.parametrize("stride", [1, 2**13], ids=["near rows", "rows equal in their low bits"])
def test_the_tables_gradient_is_autograds_over_several_passes(stride):
    table = network_for(8).board_table
    rows = stride * torch.randint(20, (50, 6), generator=torch.Generator().manual_seed(0))
    table(rows[:5])  # a pass that no loss uses
    (table(rows[:20]).square().sum() + table(rows[20:]).square().sum()).backward()
    distinct, gradient = table.take_gradient()
    weight = table.weight.clone().requires_grad_()
    weight[rows].sum(1).square().sum().backward()
    assert torch.allclose(weight.grad[distinct], gradient, atol=1e-5)
    assert distinct.tolist() == rows.unique().tolist()


def test_shaping_moves_the_heads_target_by_the_potential_alone():
    positions, shaped = positions_for(8), network_for(8, shaping=0.5)
    potential = shaped.potential(positions)
    assert potential.any()
    assert shaped.values(positions) == pytest.approx(
        network_for(8).values(positions) + potential, abs=1e-6
    )
    swapped = rl.Positions(positions.rules, positions.opp, positions.own)
    assert (shaped.potential(swapped) == -potential).all()


def with_one_disc(name):
    cells = ["-"] * 64
    cells[rl.Board().square_of(name)] = "X"
    return rl.Board.from_string("".join(cells) + " X")


def test_the_weights_of_squares():
    corner, edge, middle, beside, diagonal = network_for(8, shaping=1).potential(
        rl.positions_of([with_one_disc(name) for name in ("a1", "d1", "d4", "b1", "b2")])
    )
    assert corner > edge > middle > beside > diagonal
