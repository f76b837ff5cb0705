"""The speed of the engine, the search and training. Run it on an idle machine.

The part `games` needs: pip install pgx
The part `search_memory` needs Linux.
"""

import multiprocessing
import re
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import torch
from common import (
    Timed,
    compare,
    main,
    mean_and_interval,
    recorded_moves,
    report,
    rl,
    support,
    training_rounds,
)
from torch import nn

GAMES = 4096
MOVES_BY_SECONDS, GTP_MOVES = {0.02: 200, 0.1: 100, 1: 23, 10: 6}, 12
LONG_SEARCHES = {"mcts": 200_000, "bestfirst": 200_000, "puct": 20_000}  # puct is far slower


def our_steps():
    moves = recorded_moves(GAMES, 8)

    def work():
        games = rl.Games(GAMES)
        for squares in moves:
            games.observation()
            games.step(squares)
        return len(moves) * GAMES

    return work


def pgx_steps():
    """Its step makes the observation too."""
    import jax
    import pgx
    from pgx.experimental import act_randomly, auto_reset

    env, keys = pgx.make("othello"), jax.random.split(jax.random.PRNGKey(0), GAMES)
    step = jax.jit(jax.vmap(auto_reset(env.step, env.init)))
    state = start = jax.vmap(env.init)(keys)
    moves = []
    for key in keys[:60]:
        moves.append(act_randomly(key, state.legal_action_mask))
        state = step(state, moves[-1], keys)

    def work():
        state = start
        for squares in moves:
            state = step(state, squares, keys)
        jax.block_until_ready(state)
        return len(moves) * GAMES

    return work


def games():
    rates = compare({"Games, observation and step": our_steps(), "pgx": pgx_steps()})
    report("Times pgx", mean_and_interval(rates[:, 0] / rates[:, 1], 1))


def one_move(network, spec):
    agent, board = rl.load_agent(spec, network), support.random_game(8, 0, empties=40)
    return lambda: agent.choose(board) and int(spec.partition(":")[2])


def search():
    compare({spec: one_move("shipped", spec) for spec in ("mcts:200", "bestfirst:200")})


class SameLayers(nn.Module):
    """The conv trunk, as a user would write it."""

    def __init__(self, built_in):
        super().__init__()
        self.stem, self.blocks = built_in.stem, built_in.blocks
        self.policy, self.value = built_in.policy, built_in.value

    def forward(self, planes):
        planes = torch.cat([planes, torch.ones_like(planes[:, :1])], 1)
        hidden = self.stem(planes.contiguous(memory_format=torch.channels_last))
        for block in self.blocks:
            hidden = hidden + block(hidden)
        hidden = hidden.permute(0, 2, 3, 1).flatten(1, 2).relu()
        return self.policy(hidden)[..., 0], self.value(hidden.sum(1) / 8)[:, 0]


def own_module():
    """The searches come first, while both networks have the same weights."""
    built_in, twin = (rl.untrained({"network": "conv"}) for _ in range(2))
    adapted = rl.untrained({"network": rl.OUTSIDE}, rl.Builder(SameLayers(twin.network)))
    for name, work_for in {
        "mcts:200": lambda network: one_move(network, "mcts:200"),
        "bestfirst:200": lambda network: one_move(network, "bestfirst:200"),
        "Moves of training": training_rounds,
    }.items():
        measures = {f"{name}, built in": work_for(built_in), "As a module": work_for(adapted)}
        rates = compare(measures, repeats=8)
        report("The module's share of the speed", mean_and_interval(rates[:, 1] / rates[:, 0]))


def play_as_black(player, moves):
    """That many moves, in games against a level. Their ends are left out, as they get solved."""
    opponent = rl.load_agent("level:7", "shipped", seed=0)
    while len(player.times) < moves:
        board = rl.Board()
        while board.empties() > 14 and board.moves and len(player.times) < moves:
            board.push((player if board.turn == "black" else opponent).choose(board))
            board.pass_if_forced()


def report_times(name, times, asked):
    median, largest = statistics.median(times) / asked, max(times) / asked
    report(name, f"median {median:.2f} and at most {largest:.2f} of it, in {len(times)} moves")


def times_through_gtp(word, moves):
    """The engine plays both sides, with two seconds for each move."""
    times = []
    with support.running(f"gtp --agent {word} --checkpoint shipped --move-time 10") as engine:

        def ask(line):
            print(line, file=engine.stdin, flush=True)
            reply, _ = engine.stdout.readline(), engine.stdout.readline()
            assert reply.startswith("="), reply

        ask("time_settings 0 2 1")
        for move in range(moves):
            began = time.perf_counter()
            ask(f"genmove {'bw'[move % 2]}")
            times.append(time.perf_counter() - began)
    return times


def move_time():
    """A search that reaches its limit of memory, or solves the game, ends early."""
    allowed = rl.GtpClock(0, 2, 1).allowance(rl.Board())
    for word in rl.SEARCHES:
        for seconds, moves in MOVES_BY_SECONDS.items():
            player = Timed(rl.load_agent(word, "shipped", move_time=seconds))
            play_as_black(player, moves)
            report_times(f"{word} at {seconds:g} s", player.times, seconds)
        times = times_through_gtp(word, GTP_MOVES)
        report_times(f"{word} through GTP, allowed {allowed:.2f} s of 2", times, allowed)


def megabytes(field):
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 1024


def growth_of_memory(word, size, count):
    """In the middle of a game, where a position has the most moves. In MB."""
    torch.set_num_threads(1)
    network = support.network_for(size)
    trained = replace(rl.untrained({"board_size": size, "width": 8}), network=network)
    board = support.random_game(size, 0, empties=max(12, 2 * size**2 // 3))
    rl.load_agent(f"{word}:50", trained).choose(board)  # torch sets itself up at its first call

    before = megabytes("VmRSS")
    rl.load_agent(f"{word}:{count}", trained).choose(board)
    return megabytes("VmHWM") - before


def search_memory():
    """The manual says that a search ends at about 250 MB."""
    for word, count in LONG_SEARCHES.items():
        for size in 4, 8, 10, 16:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
                growth = fresh_process.submit(growth_of_memory, word, size, count).result()
            report(f"{word}:{count} on {size}x{size}", f"{growth:.0f} MB more")


if __name__ == "__main__":  # the processes of `search_memory` import this file
    main(__doc__, games, search, own_module, move_time, search_memory)
