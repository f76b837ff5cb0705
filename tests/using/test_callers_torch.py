"""Our networks give the same answers whatever the caller has set in torch, and leave it set."""

import contextlib
import signal

import numpy as np
import pytest
import torch
from support import TINY_FLAGS, before_calls, playable, untrained

import reversi_rl as rl
from reversi_rl import Board, load_agent, load_network, train


@contextlib.contextmanager
def setting(get, put, value):
    before = get()
    put(value)
    try:
        yield
    finally:
        put(before)


def default_dtype(dtype):
    return setting(torch.get_default_dtype, torch.set_default_dtype, dtype)


@contextlib.contextmanager
def rounded_products():
    """Setting the precision back would leave torch's newer switches at other values."""
    with contextlib.ExitStack() as stack:
        for products in torch.backends.mkldnn.matmul, torch.backends.cuda.matmul:
            stack.callback(setattr, products, "fp32_precision", products.fp32_precision)
        stack.callback(torch.set_float32_matmul_precision, "highest")
        torch.set_float32_matmul_precision("medium")
        yield


STATES = {
    "autocast": lambda: torch.autocast("cpu", torch.bfloat16),
    "autocast to half": lambda: torch.autocast("cpu", torch.float16),
    "float64": lambda: default_dtype(torch.float64),
    "bfloat16": lambda: default_dtype(torch.bfloat16),
    "inference mode": torch.inference_mode,
    "no gradients": torch.no_grad,
    "rounded products": rounded_products,
}


def torch_state():
    return (
        torch.is_autocast_enabled("cpu"),
        torch.get_default_dtype(),
        torch.is_inference_mode_enabled(),
        torch.is_grad_enabled(),
        torch.get_float32_matmul_precision(),
        torch.backends.mkldnn.matmul.fp32_precision,
        torch.get_rng_state().tolist(),
    )


def forget():
    """What is cached must be built under the caller's settings too."""
    rl.pattern_index.cache_clear()


def outcomes(state, work):
    """Of `work` as usual, in that state, and after it with whatever it has cached."""
    usual = work()
    forget()
    try:
        with STATES[state]():
            before = torch_state()
            inside = work()
            assert torch_state() == before
        return usual, inside, work()
    finally:
        forget()


def answers_of(network):
    boards = playable(network.size, network.size**2 // 2, 40)
    policy, values = network.predict(np.stack([board.observation() for board in boards]))
    searches = [
        rl.load_agent(spec, network).search(boards[0]) for spec in ("mcts:8", "bestfirst:4")
    ]
    return policy.dtype, policy.tolist(), values.tolist(), searches


@pytest.mark.slow
@pytest.mark.parametrize("state", STATES)
def test_the_shipped_network_loads_and_gives_the_same_answers(state):
    usual, inside, after = outcomes(state, lambda: answers_of(rl.load_network("shipped", 6)))
    assert usual == inside == after


@pytest.mark.parametrize("state", STATES)
@pytest.mark.slow
def test_a_conv_network_loads_and_gives_the_same_answers(state, tmp_path):
    path = untrained(tmp_path / "conv.pt", board_size=4, network="conv", width=8, depth=1)
    usual, inside, after = outcomes(state, lambda: answers_of(rl.load_network(path)))
    assert usual == inside == after


@pytest.mark.slow
@pytest.mark.parametrize("state", STATES)
def test_a_run_starts_and_goes_on_to_the_same_weights(state, tmp_path):
    def work():
        flags = {**TINY_FLAGS, "episodes": 4, "eval_every": 4, "checkpoint": "run.pt", "seed": 0}
        rl.train(**flags, overwrite=True)
        weights = rl.train(**flags).network.state_dict().values()
        return [(one.dtype, one.is_inference(), one.numpy().tobytes()) for one in weights]

    usual, inside, after = outcomes(state, work)
    assert usual == inside == after


def test_table_rows_are_never_computed_by_rounded_products(monkeypatch):
    """Only some processors round them, so the answers alone would not show it."""
    seen = set()

    def note(*_, **__):
        seen.add(torch.backends.mkldnn.matmul.fp32_precision)

    before_calls(monkeypatch, torch.Tensor, "__matmul__", note)  # which gives the rows' numbers
    with rounded_products():
        answers_of(rl.train(**TINY_FLAGS, episodes=2))
    assert seen == {"ieee"}


@pytest.mark.parametrize("state", STATES)
def test_a_refused_call_leaves_the_callers_settings(state, tiny):
    with STATES[state]():
        before = torch_state()
        with pytest.raises(rl.ReversiError, match="--width"):
            rl.train(checkpoint=rl.load_network(tiny), width=12)
        assert torch_state() == before


def test_no_call_changes_the_callers_settings(monkeypatch):
    def settings():
        handlers = [signal.getsignal(kind) for kind in signal.valid_signals()]
        denormals = (torch.tensor(1e-38) / 100).item()
        return torch.get_num_threads(), denormals, handlers, torch.get_rng_state().tolist()

    def note_threads(*_):
        threads_seen.add(torch.get_num_threads())

    threads_seen = set()
    before_calls(monkeypatch, rl.TRUNKS["pattern"], "heads", note_threads)
    with setting(torch.get_num_threads, torch.set_num_threads, 3), torch.no_grad():
        before = settings()
        network = train(**TINY_FLAGS, episodes=20, checkpoint="run.pt")
        load_network("run.pt").policy(Board(4))
        for spec in ("policy", "mcts:3", "bestfirst:3"):
            load_agent(spec, network).choose(Board(4))
        assert settings() == before
    assert threads_seen == {1}
