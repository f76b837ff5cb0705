"""Every command and function that takes a seed takes the same ones."""

import os

import pytest
from support import TINY, TINY_FLAGS

from reversi_rl import ReversiError, load_agent, play_match, train

LARGEST = 2**32 - 1
RANGE = f"from 0 to {LARGEST}"

COMMANDS = {
    "train": f"train {TINY} --episodes 1",
    "eval": "eval --agent random --opponent random --board-size 4 --games 1",
    "rate": "rate random greedy --board-size 4 --games 1",
    "play": "play --agent random --opponent random --board-size 4",
    "gui": "gui --agent random --board-size 4",
}

FUNCTIONS = {
    "train": lambda seed: train(**TINY_FLAGS, episodes=1, seed=seed),
    "load_agent": lambda seed: load_agent("random", seed=seed),
    "play_match": lambda seed: play_match(load_agent("random"), load_agent("greedy"), 1, 4, seed),
}


def test_no_other_command_takes_a_seed(cli):
    for name in "analyze", "solve", "plot", "gtp", "serve", "bot":
        assert "seed" not in cli.flags(name)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_refuses_a_seed_beyond_32_bits(cli, name):
    error = cli.error(f"{COMMANDS[name]} --seed {LARGEST + 1}")
    assert "--seed" in error
    assert RANGE in error.replace(",", "")
    assert os.listdir() == []


@pytest.mark.parametrize("name", ["train", "eval", "rate", "play"])
def test_a_command_takes_the_largest_seed(cli, name):
    """Although a second agent's seed is the next one."""
    assert cli(f"{COMMANDS[name]} --seed {LARGEST}") != ""


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_takes_the_largest_seed_and_refuses_the_next(name):
    FUNCTIONS[name](LARGEST)
    with pytest.raises(ReversiError, match="seed") as refusal:
        FUNCTIONS[name](LARGEST + 1)
    assert RANGE in str(refusal.value).replace(",", "")
