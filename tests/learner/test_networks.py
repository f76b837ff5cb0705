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
@pytest.mark.slow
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


def digits_of(boards):
    network = network_for(boards[0].size)
    return network.index.digits(network.features.planes(rl.positions_of(boards)))


def test_the_drawn_patterns_have_the_numbers_that_their_comments_give():
    index = network_for(8).index
    board = rl.Board.from_string("XO------" + "-O------" + "--X-----" + "-" * 40 + "X")
    row = index.discs.patterns["block 3x3"].rows.ravel()[11_098]
    assert row in index.discs.rows(digits_of([board])[0])[0]

    board = rl.Board.from_string("--OX----" + "--------" + "-OX-----" + "-X-O----" + "-" * 32 + "X")
    row = index.access.patterns["block at 0 1"].rows.ravel()[2_394]
    assert row in index.access.rows(digits_of([board])[1])[0]


def moves_of(cells, color, size):
    return set(reference.moves(cells, color, size))


def empty_of(cells, size):
    return set(itertools.product(range(size), repeat=2)) - cells.keys()


def discs_of(cells, color):
    return {at for at in cells if cells[at] == color}


def touching(these, those):
    return {a for a in these if any(0 < math.dist(a, b) < 2 for b in those)}


def slow_access(cells, size):
    """The access digit of each square, with Black to move."""
    ours, theirs = moves_of(cells, "black", size), moves_of(cells, "white", size)
    holes = (ours | theirs) - touching(ours | theirs, empty_of(cells, size))

    def digit(at):
        if at in cells:
            return {"black": 1, "white": 2}[cells[at]]
        who = {(False, False): 0, (True, False): 3, (False, True): 4, (True, True): 5}
        return who[at in ours, at in theirs] + 3 * (at in holes)

    return list(map(digit, itertools.product(range(size), repeat=2)))


def black_to_move(size, empties):
    games = (random_game(size, seed, empties + seed % 4) for seed in range(16))
    return [board for board in games if board.turn == "black" and board.moves]


@pytest.mark.parametrize("size", [5, 8, 9])
def test_the_access_digits_follow_the_reference(size):
    boards = black_to_move(size, size * size // 3) + black_to_move(size, size)
    expected = [slow_access(reference.cells_of(board), size) for board in boards]
    assert digits_of(boards)[1].tolist() == expected
    assert set(np.ravel(expected)) == set(range(9))


@pytest.mark.parametrize("size", [4, 6, 8, 10])
def test_the_value_reads_who_can_play_where(size):
    network, positions = network_for(size), positions_for(size)
    before = network.values(positions)
    network.access_table.weight.add_(0.1)
    assert (network.values(positions) != before).all()


def slow_effects(cells, cell, size):
    """What Black's move changes and leaves, in the order of `Features.effects`."""

    def beside(board, color):
        return touching(empty_of(board, size), discs_of(board, color))

    def quarter(at):
        return [np.sign(2 * line + 1 - size) for line in at]

    after, flips = reference.play(cells, "black", cell), reference.flips(cells, "black", cell)
    empty, corners = empty_of(after, size), set(itertools.product((0, size - 1), repeat=2))
    had, faced = moves_of(cells, "black", size), moves_of(cells, "white", size)
    ours, theirs = moves_of(after, "black", size), moves_of(after, "white", size)

    changes = [flips, touching(flips, empty), beside(after, "black") - beside(cells, "black")]
    changes += [ours - had, had - ours, theirs - faced, faced - theirs, theirs & corners]
    in_quarter = sum(quarter(at) == quarter(cell) for at in empty_of(cells, size))
    facts = [cell in faced, cell in beside(cells, "black"), all(quarter(cell)) and in_quarter % 2]

    risky = touching({*after, *empty}, corners & empty)
    holes = empty - touching(empty, empty)
    inner_flips = {at for at in flips if not {0, size - 1} & set(at)}
    left = [ours & corners, inner_flips & risky, ours - theirs - risky, theirs - ours - risky]
    left += [(ours - theirs) & holes, (theirs - ours) & holes, ours & theirs & holes]
    large = [0.4 * len(theirs - risky), 0.4 * len(beside(after, "white"))]

    replied = (reference.play(after, "white", reply) for reply in theirs)
    is_wiped_out = any(not discs_of(board, "black") for board in replied)
    return [*map(len, changes), *facts, *map(len, left), *large, 8 * is_wiped_out]


def effects_both_ways(boards):
    size = boards[0].size
    features, positions = network_for(size).features, rl.positions_of(boards)
    rows, squares = positions.move_list()
    expected = [
        slow_effects(reference.cells_of(boards[row]), divmod(int(square), size), size)
        for row, square in zip(rows, squares, strict=True)
    ]
    return features.effects(features.planes(positions), *positions.every_move).numpy(), np.array(
        expected
    )


@pytest.mark.parametrize("size", [4, 5, 8, 9])
def test_the_effects_of_moves_follow_the_reference(size):
    found, expected = effects_both_ways(black_to_move(size, size * size // 3))
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("size", [8, 10])
def test_a_move_that_allows_a_wipe_out_is_marked(size):
    """After d1 Black has three discs in a row, and e1 takes them all. After b3 it is safe."""
    rows = "OXO".ljust(size, "-") + "-O".ljust(size, "-")
    boards = [rl.Board.from_string(rows.ljust(size * size, "-") + "X")]
    found, expected = effects_both_ways(boards)
    assert found == pytest.approx(expected)
    assert set(found[:, -1]) == {0, 8}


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
