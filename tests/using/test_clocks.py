"""Searches and the GTP engine on a made-up clock, which only their work moves."""

import itertools
import time
from types import SimpleNamespace

import pytest
from support import Clueless, before_calls, random_game

import reversi_rl as rl
from reversi_rl import Board, load_agent

searches = pytest.mark.parametrize("word", rl.SEARCHES)


class Costly(Clueless):
    """A network whose every call takes time on its own clock."""

    def __init__(self, size):
        super().__init__(size)
        self.now = self.stall = 0.0

    def heads(self, positions, policies):
        self.now += 0.005 + 0.00005 * len(positions) + self.stall * (len(self.batches) == 2)
        return super().heads(positions, policies)


@pytest.fixture
def network(monkeypatch):
    network = Costly(6)
    monkeypatch.setattr(rl, "time", SimpleNamespace(**vars(time)))
    rl.time.monotonic = lambda: network.now

    def simulate(*_):  # one that ends the game does not ask the network, and takes time too
        network.now += 0.001

    before_calls(monkeypatch, rl.Mcts, "simulate", simulate)
    return network


def on_a_clock(word, network, seconds):
    return load_agent(word, network.trained(), move_time=seconds)


def practised(agent):
    """After a move in another game, which has shown it how long its summing-up takes."""
    agent.opinions([random_game(6, 0, 20)], rl.Limit(seconds=0.02))
    return agent


def seconds_of(network, action, *arguments):
    began = network.now
    action(*arguments)
    return network.now - began


@searches
def test_a_move_takes_about_its_time_also_after_a_long_stop(network, word):
    agent, board, network.stall = on_a_clock(word, network, 0.1), Board(6), 5
    seconds = [seconds_of(network, lambda: board.push(agent.choose(board))) for _ in range(6)]
    assert seconds[0] > 5
    assert all(0.05 < each < 0.13 for each in seconds[1:])


def make_summing_up_slow(monkeypatch, network, word):
    """It then takes a third as long as the search before it, since both grow with the tree."""
    search, began = rl.SEARCHES[word], []

    def sum_up(tree):
        network.now += (network.now - began[-1]) / 3

    before_calls(monkeypatch, search, "grow", lambda *_: began.append(network.now))
    before_calls(monkeypatch, search, "summary", sum_up)


@searches
def test_the_time_of_a_move_covers_the_summing_up(monkeypatch, network, word):
    make_summing_up_slow(monkeypatch, network, word)
    agent, board = on_a_clock(word, network, 0.2), Board(6)
    seconds = [seconds_of(network, lambda: board.push(agent.choose(board))) for _ in range(4)]
    assert seconds[0] < 1.2 * 0.2  # before it has ever timed a summing-up
    assert all(0.9 * 0.2 < each < 1.05 * 0.2 for each in seconds[1:])


@searches
@pytest.mark.parametrize("seconds", [0.1, None])
def test_only_on_a_clock_does_a_move_go_on_from_the_last_tree(network, word, seconds):
    def visits(agent, board):
        return sum(row.visits for row in agent.search(board))

    spec = word if seconds else f"{word}:50"
    agent, fresh = (load_agent(spec, network.trained(), move_time=seconds) for _ in range(2))
    board = Board(6).after(agent.choose(Board(6)))
    assert (visits(agent, board) > visits(fresh, board)) == bool(seconds)


@searches
def test_a_new_game_starts_with_no_tree(network, word):
    def visits_at_the_start(*lines):
        engine = engine_with(practised(on_a_clock(word, network, 0.1)))
        assert all(engine.reply(line).startswith("=") for line in lines)
        return [row.visits for row in engine.agent.search(Board(6))]

    assert visits_at_the_start("genmove b", "genmove w", "clear_board") == visits_at_the_start()


@pytest.mark.parametrize("spec", rl.SEARCHES)
def test_a_solve_that_does_not_fit_the_clock_gives_way_to_the_search(network, spec):
    def tick():
        network.now += 0.001
        return network.now

    rl.time.monotonic = tick
    agent = load_agent(spec, network.trained(), move_time=0.1, exact_empties=20)
    assert not agent.opinions([random_game(6, 0, 20)])[0].exact
    assert 0.05 < network.now < 0.15
    assert "solver" in agent.opinions([random_game(6, 0, 6)])[0].reason


def engine_with(agent, *lines):
    engine = rl.GtpEngine(lambda size: agent, 6)
    assert [engine.reply(line) for line in lines] == ["= \n\n"] * len(lines)
    return engine


def blacks_moves(network, engine):
    """Yields the seconds of each, in a game against the first legal move."""
    while not (board := engine.boards[-1]).is_over():
        if board.turn == "white":
            engine.reply(f"play w {board.legal_moves()[0]}")
        else:
            yield seconds_of(network, engine.reply, "genmove b")


@searches
def test_time_left_outranks_move_time_for_its_colour_alone(network, word):
    engine = engine_with(on_a_clock(word, network, 0.4), "time_left b 0.2 0")
    assert seconds_of(network, engine.reply, "genmove b") < 0.05
    assert seconds_of(network, engine.reply, "genmove w") == pytest.approx(0.4, abs=0.1)


@searches
@pytest.mark.slow
def test_a_whole_game_fits_the_main_time_and_the_next_has_it_again(network, word):
    engine = engine_with(practised(on_a_clock(word, network, 2)), "time_settings 2 0 0")
    seconds = list(blacks_moves(network, engine))
    assert 0.6 < sum(seconds) < 2
    engine.reply("clear_board")
    assert next(blacks_moves(network, engine)) == pytest.approx(seconds[0])


@searches
@pytest.mark.parametrize("lines", [["time_settings 0 0.6 3"], ["time_left b 0.6 3"]])
def test_the_moves_of_a_period_share_it(network, word, lines):
    agent = load_agent(f"{word}:100000", network.trained())
    moves = blacks_moves(network, engine_with(agent, *lines))
    assert 0.2 < next(moves) + next(moves) + next(moves) < 0.6


@searches
def test_a_moves_share_of_the_clock_covers_the_summing_up_too(monkeypatch, network, word):
    make_summing_up_slow(monkeypatch, network, word)
    engine = engine_with(on_a_clock(word, network, 10), "time_settings 0 0.5 1")
    first, *later = itertools.islice(blacks_moves(network, engine), 3)
    share = 0.8 * 0.5 - 0.05  # the rest is kept in reserve
    assert first < 0.5
    assert all(0.9 * share < each < 1.05 * share for each in later)


@pytest.mark.parametrize(
    "lines",
    [
        ["time_settings 0 1 0"],
        ["time_settings 0 1 0", "time_left b 0 0"],
        ["time_settings 3600 0 0"],
    ],
    ids=["no limit", "no limit, so no time is reported", "ample"],
)
def test_a_clock_never_lengthens_a_move_and_only_a_short_one_cuts_it(network, lines):
    engine = engine_with(on_a_clock("bestfirst", network, 0.2), *lines)
    assert seconds_of(network, engine.reply, "genmove b") == pytest.approx(0.2, abs=0.05)


def test_a_deep_alphabeta_keeps_to_the_clock_too(network):
    def rate(board):
        network.now += 0.001
        return board.margin()

    agent = load_agent("alphabeta:8", board_size=6, evaluator=rate)
    engine = engine_with(agent, "time_left b 0.2 1")
    assert engine.reply("genmove b")[2:4] in Board(6).legal_moves()
    assert network.now < 0.2
