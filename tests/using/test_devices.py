"""Training and play give the CPU's numbers on a device that refuses what a GPU refuses."""

import atexit
import multiprocessing
import os
import sys
import types
from concurrent.futures import ProcessPoolExecutor

import pretend_device
import pytest
import torch
from support import play_round, playable, reopened, train_until, untrained

import reversi_rl as rl

SMALL = {"board_size": 4, "width": 12, "depth": 1, "batch_size": 2}  # wide enough for Muon


def prepare():
    torch.set_num_threads(1)
    pretend_device.install()
    rl.DEVICES = (*rl.DEVICES, pretend_device.NAME)

    # Half of this process's time would go to its exit, and to importing torch's compiler.
    atexit.register(os._exit, 0)
    torch._dynamo = sys.modules["torch._dynamo"] = types.SimpleNamespace(
        disable=lambda function, *args, **kwargs: function, graph_break=lambda: None
    )


@pytest.fixture(scope="module")
def on():
    """Calls `work(device, ...)` in the one process that has the device."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), prepare) as process:
        yield lambda device, work, *args: process.submit(work, device, *args).result(timeout=240)


def require_on(device, network):
    assert {weights.device.type for weights in network.state_dict().values()} == {device}


def make_mistake(device, mistake):
    tensor = torch.ones(2).to(device)
    match mistake:
        case "two devices":
            return (tensor + torch.ones(2)).tolist()
        case "array":
            return tensor.numpy().tolist()
        case "float64":
            return torch.ones(2, dtype=torch.float64).to(device).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("mistake", ["two devices", "array", "float64"])
def test_the_pretend_device_is_strict(on, mistake):
    with pytest.raises((TypeError, RuntimeError), match=mistake):
        on(pretend_device.NAME, make_mistake, mistake)
    assert not hasattr(torch, pretend_device.NAME)  # in this process


def loss_on_endings(run):
    """Of a short round, since every operation on the pretend device is slow."""
    run.learner.STEPS, run.games, run.waiting = 2, rl.positions_of(playable(4, 2, 6)), {}
    return sum(play_round(run, len(run.games)).values())


def losses_around_a_stop(device, settings):
    run = rl.restored_run(rl.untrained(settings), device)
    first = loss_on_endings(run)
    run = reopened(run, device)
    require_on(device, run.network)
    return [first, loss_on_endings(run), loss_on_endings(run)]


@pytest.mark.slow
@pytest.mark.parametrize("trunk", rl.TRUNKS)
@pytest.mark.parametrize("algo", rl.LEARNERS)
def test_a_rule_plays_learns_and_resumes_as_on_the_cpu(on, algo, trunk):
    settings = {**SMALL, "algo": algo, "network": trunk, "shaping": 0.1}
    settings |= {"alphazero": {"train_sims": 2}, "dqn": {"target_every": 2}}.get(algo, {})
    found = on(pretend_device.NAME, losses_around_a_stop, settings)
    assert found == pytest.approx(losses_around_a_stop("cpu", settings), rel=1e-3)
    assert len(set(found)) == 3


def opinions_of(device, spec, path):
    network = rl.Networks(path, device=device).find()
    agent = rl.load_agent(spec, network, evaluator="network", seed=0)
    require_on(device, agent.trained.network)
    opinions = agent.opinions(playable(4, 8, 2))
    return [number for opinion in opinions for number in (opinion.square, opinion.discs)]


@pytest.mark.slow
@pytest.mark.parametrize("trunk", rl.TRUNKS)
@pytest.mark.parametrize("spec", ["policy", "mcts:4", "bestfirst:2", "level:1", "alphabeta:1"])
def test_an_agent_plays_as_on_the_cpu(on, tmp_path, spec, trunk):
    path = untrained(tmp_path / "net.pt", **SMALL, network=trunk)
    found = on(pretend_device.NAME, opinions_of, spec, path)
    assert found == pytest.approx(opinions_of("cpu", spec, path), abs=1e-3)


def values_after_two_budgets(device, folder):
    """With matches, snapshots, and a stop in the second budget, which saves an average."""
    flags = {**SMALL, "eval_games": 1, "threads": 2, "device": device}
    flags["checkpoint"] = folder / f"{device}.pt"
    first = rl.train(**flags, episodes=2, snapshots=1)
    train_until(first.episodes + 1, **flags, episodes=6, eval_every=2)
    network = rl.train(**flags).network
    require_on(device, network)
    return network.values(rl.positions_of(playable(4, 8, 4)))


@pytest.mark.slow
def test_a_whole_run_ends_as_on_the_cpu(on, tmp_path):
    found = on(pretend_device.NAME, values_after_two_budgets, tmp_path)
    assert found == pytest.approx(values_after_two_budgets("cpu", tmp_path), abs=1e-3)


def test_each_rank_takes_its_own_gpu(monkeypatch, tiny):
    monkeypatch.setenv("LOCAL_RANK", "3")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(rl.Network, "to", lambda network, device: network)
    assert str(rl.Networks(tiny, device="cuda").find().network.device) == "cuda:3"


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_a_device_trains_or_is_a_clear_error(cli, device):
    line = f"train --board-size 4 --episodes 50 --batch-size 16 --device {device}"
    if getattr(torch, device).is_available():
        cli(line)
        assert cli.json("eval --agent policy --board-size 4 --device cpu")[0]["games"] == 100
    else:
        assert f"no {device} device" in cli.error(line)
