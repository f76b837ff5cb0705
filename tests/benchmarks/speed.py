"""The speed of the engine, the search and training. Run it on an idle machine.

The part `peers` needs: pip install pgx open-spiel rust-reversi
"""

import collections
import random
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from common import main, mean_and_interval, report, rl, score, support, train

GAMES, REPEATS = 4096, 5


def rate(work):
    """What `work` returns, for each CPU-second."""
    began, done = time.process_time(), 0
    while time.process_time() - began < 1:
        done += work()
    return done / (time.process_time() - began)


def compare(measures):
    """Interleaved, so that a drift in the machine's speed hits all alike."""
    for work in measures.values():
        work()
    rates = np.array([list(map(rate, measures.values())) for _ in range(REPEATS)])
    for name, column in zip(measures, rates.T, strict=True):
        report(name, f"{mean_and_interval(column, 0)} a CPU-second")
    return rates


def our_random_play():
    games, rng = rl.Positions.start(rl.rules_for(8), GAMES), np.random.default_rng(0)

    def work():
        nonlocal games
        for _ in range(60):
            step = games.play(games.random_moves(rng))
            games = step.after.restarted(step.over)
        return 60 * GAMES

    return work


def pgx_random_play():
    import jax
    import pgx
    from pgx.experimental import act_randomly, auto_reset

    env, key = pgx.make("othello"), jax.random.PRNGKey(0)
    advance = jax.vmap(auto_reset(env.step, env.init))
    state = jax.vmap(env.init)(jax.random.split(key, GAMES))

    @jax.jit
    def step(state, key):
        key, choice, deal = jax.random.split(key, 3)
        moves = act_randomly(choice, state.legal_action_mask)
        return advance(state, moves, jax.random.split(deal, GAMES)), key

    def work():
        nonlocal state, key
        for _ in range(20):
            state, key = step(state, key)
        jax.block_until_ready(state)
        return 20 * GAMES

    return work


def open_spiel_random_play():
    import pyspiel

    game = pyspiel.load_game("othello")

    def work():
        state = game.new_initial_state()
        while not state.is_terminal():
            state.apply_action(random.choice(state.legal_actions()))
        return state.move_number()

    return work


def rust_random_play():
    from rust_reversi import Board

    def work():
        board, moves = Board(), 0
        while not board.is_game_over():
            board.do_pass() if board.is_pass() else board.do_move(board.get_random_move())
            moves += 1
        return moves

    return work


def peers():
    others = {
        "pgx": pgx_random_play,
        "open-spiel": open_spiel_random_play,
        "rust-reversi": rust_random_play,
    }
    engines = {"reversi_rl": our_random_play, **others}
    rates = compare({f"Random moves, {name}": build() for name, build in engines.items()})
    for name, column in zip(others, rates.T[1:], strict=True):
        report(f"Times {name}", mean_and_interval(rates[:, 0] / column, 1))


def shipped_network():
    return rl.load_checkpoint(rl.shipped_checkpoint(8)).network


def search():
    network = shipped_network()
    games = rl.staggered_games(network.rules, 1024, np.random.default_rng(0))
    middle = games[np.flatnonzero(games.empties() > 20)[:4]]

    def simulate(roots, simulations, leaves):
        rl.Forest(network, roots).grow(simulations, leaves)
        return len(roots) * simulations

    def one_by_one(leaves):
        return sum(simulate(middle[i : i + 1], 800, leaves) for i in range(len(middle)))

    rates = compare(
        {
            "Network, batches of 1,024": lambda: len(network.predict(games)[1]),
            "MCTS, 1,024 games, 120 simulations": lambda: simulate(games, 120, 1),
            "MCTS, one game, 800 simulations": lambda: one_by_one(rl.MctsAgent.LEAVES_PER_CALL),
            "The same with one leaf a call": lambda: one_by_one(1),
        }
    )
    report("MCTS as a share of the network", mean_and_interval(rates[:, 1] / rates[:, 0]))
    report("Many leaves against one", mean_and_interval(rates[:, 2] / rates[:, 3], 1))


def search_strength():
    """The single-game search against one that takes one leaf a call, as large batches do."""
    network = shipped_network()

    class Single(rl.Agent):
        """An agent for each game, so that each keeps its tree as the batch does."""

        _side_by_side = 64

        def __init__(self, *budget):
            self.agents = collections.defaultdict(lambda: rl.MctsAgent(network, 8, *budget))

        def _consider(self, boards):
            return [self.agents[id(board)]._consider([board])[0] for board in boards]

    class OneLeaf(rl.MctsAgent):
        LEAVES_PER_CALL = 1

    for name, budget, games in (("120 simulations", (120,), 120), ("80 ms", (0, 0.08), 50)):
        result = rl.play_match(Single(*budget), OneLeaf(network, 8, *budget), games)
        report(f"Many leaves against one at {name}, {games} games", score(vars(result)))


def games_a_second(threads, name="speed"):
    train(name, f"--threads {threads} --minutes 0.3 --eval-every 1000000000 --eval-games 1")
    last = support.metrics_of(name)[-1]
    return last["episodes"] / last["seconds"]


def two_separate_runs():
    """The most that two cores can give on this machine, whose cores may share hardware."""
    with ThreadPoolExecutor() as pool:
        return sum(pool.map(games_a_second, (1, 1), ("first", "second")))


def cores():
    rates = np.array(
        [[games_a_second(1), games_a_second(2), two_separate_runs()] for _ in range(3)]
    )
    report("Training games a second, one core", mean_and_interval(rates[:, 0], 0))
    report("Two cores against one", mean_and_interval(rates[:, 1] / rates[:, 0]))
    report("Two separate runs against one", mean_and_interval(rates[:, 2] / rates[:, 0]))


main(__doc__, peers, search, search_strength, cores)
