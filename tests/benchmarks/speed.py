"""The speed of the engine, the search and training. Run it on an idle machine.

The part `games` needs: pip install pgx
"""

import torch
from common import (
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


main(__doc__, games, search, own_module)
