"""Runs on several threads give the weights that they give alone, and leave the caller as it was."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from own_modules import Mine
from support import TINY_FLAGS

from reversi_rl import train

SEEDS = range(4)


@pytest.mark.slow
@pytest.mark.parametrize("trunk", ["pattern", "conv", "module"])
def test_four_seeds_at_once_give_the_weights_that_they_give_alone(trunk):
    network = Mine() if trunk == "module" else trunk  # whose dropout draws random numbers

    def weights(seed):
        trained = train(**TINY_FLAGS, network=copy.deepcopy(network), episodes=30, seed=seed)
        return [tensor.numpy().tobytes() for tensor in trained.network.state_dict().values()]

    random_state = torch.get_rng_state()
    with ThreadPoolExecutor(len(SEEDS)) as pool:
        together = list(pool.map(weights, SEEDS))
    assert torch.equal(torch.get_rng_state(), random_state)
    assert together == [weights(seed) for seed in SEEDS]
    assert together[0] != together[1]


def test_a_run_that_outlasts_an_earlier_one_leaves_the_callers_dtype():
    is_paused, may_end = threading.Event(), threading.Event()
    later = []

    def start_the_later_run(_):
        if not later:
            later.append(pool.submit(train, **TINY_FLAGS, episodes=1, on_metrics=pause_at_the_end))
            assert is_paused.wait(60)

    def pause_at_the_end(line):
        if line["episodes"]:
            is_paused.set()
            assert may_end.wait(60)

    torch.set_default_dtype(torch.float64)
    try:
        with ThreadPoolExecutor() as pool:
            train(**TINY_FLAGS, episodes=1, on_metrics=start_the_later_run)
            may_end.set()
        assert later[0].result().episodes > 0
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
