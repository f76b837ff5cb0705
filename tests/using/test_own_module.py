"""The user's own torch module plays and trains as a built-in network does."""

import copy
import math
import os
import sys
from pathlib import Path

import pytest
import torch
from own_modules import Mine, same, train
from ranks import running_ranks
from support import HELPERS, files_here, playable
from torch import nn

import reversi_rl as rl
from reversi_rl import Board, ReversiError, load_agent, load_network


class Plain(nn.Module):
    """Simple enough for `torch.jit.script`."""

    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(nn.Flatten(), nn.Linear(48, 8), nn.BatchNorm1d(8), nn.Dropout())
        self.policy, self.value = nn.Linear(8, 16), nn.Linear(8, 1)

    def forward(self, planes):
        hidden = self.trunk(planes)
        return self.policy(hidden), self.value(hidden)[:, 0].tanh()


def spoilt(spoil):
    return type("Spoilt", (Mine,), {"spoil": staticmethod(spoil)})()


def modes_of(module):
    return [part.training for part in module.modules()]


@pytest.mark.parametrize("spec", ["policy", "mcts:8", "bestfirst:8", "level:6", "alphabeta:2"])
def test_every_agent_plays_a_module_in_evaluation_mode_and_leaves_it_as_it_was(spec):
    module = Mine(6)
    module.trunk[1].eval()
    before, module.calls = copy.deepcopy(module), []
    evaluator = "network" if spec == "alphabeta:2" else None
    agent = load_agent(spec, module, board_size=6, evaluator=evaluator)
    assert agent.choose(Board(6)) in Board(6).legal_moves()
    assert set(module.calls) == {(False, False)}
    assert same(module, before)
    assert modes_of(module) == modes_of(before)


def test_a_module_that_wraps_a_network_searches_as_that_network(tiny):
    network, boards = load_network(tiny), playable(4, 9, 6)

    class Wrapped(nn.Module):
        def forward(self, planes):
            own, opp = (
                network.network.rules.pack(planes[:, side].flatten(1).numpy() > 0)
                for side in (0, 1)
            )
            return network.network(rl.Positions(network.network.rules, own, opp))

    for spec in "mcts:20", "bestfirst:10":
        agents = (load_agent(spec, one, 4, exact_empties=0) for one in (network, Wrapped()))
        ours, theirs = (agent.opinions(boards) for agent in agents)
        assert ours == theirs


@pytest.mark.slow
@pytest.mark.parametrize("algo", rl.LEARNERS)
def test_every_rule_trains_a_module_in_place_and_a_file_brings_it_back(algo):
    module = Mine().eval()
    before, module.calls = copy.deepcopy(module), []
    random_state = torch.get_rng_state()
    network = train(module, algo=algo, checkpoint="mine.pt", snapshots=1)

    assert torch.equal(torch.get_rng_state(), random_state)
    assert set(module.calls) == {(False, False), (True, True)}
    assert not module.training
    assert same(module.frozen, before.frozen)
    assert not same(module.trunk[2], before.trunk[2])
    assert module.trunk[0].num_batches_tracked > 0
    for path in "mine.pt", max(Path("mine.snapshots").iterdir()):
        opened = load_network(path, network=(fresh := Mine()))
        assert same(fresh, module)
        assert opened.policy(Board(4)) == network.policy(Board(4))
    assert b"Mine" not in Path("mine.pt").read_bytes()


def test_a_trained_module_goes_where_a_checkpoint_does():
    network = train(module := Mine())
    before = copy.deepcopy(module)
    assert train(None, checkpoint=network).episodes > network.episodes
    assert same(module, before)
    train(warm := Mine(), init_checkpoint=network)
    assert same(warm.frozen, module.frozen)


FAULTS = {
    r"logits \[1, 16\] and values \[1\], not \[\[1, 16\], \[1, 1\]\]": lambda: spoilt(
        lambda logits, values: (logits, values[:, None])
    ),
    r"logits \[1, 16\] and values \[1\], not \[\[1, 16\]\]": lambda: spoilt(
        lambda logits, _: logits
    ),
    r"finite logits \[1, 16\].*NaN": lambda: spoilt(lambda x, values: (x, values * math.nan)),
    "module fails on 4x4 .*another size": lambda: Mine(6),
}


@pytest.mark.slow
@pytest.mark.parametrize("message", FAULTS, ids=["values", "one output", "nan", "size"])
def test_a_faulty_module_is_named_and_no_file_changes(message):
    train(Mine(), checkpoint="mine.pt")
    before, module = files_here(), FAULTS[message]()
    for call in (
        lambda: load_agent("mcts:2", module, 4),
        lambda: load_network("mine.pt", network=module),
        lambda: train(module, checkpoint="new.pt"),
        lambda: train(module, checkpoint="mine.pt"),
        lambda: train(module, checkpoint="mine.pt", overwrite=True),
    ):
        with pytest.raises(ReversiError, match=message):
            call()
    assert files_here() == before


def test_a_nan_that_comes_only_in_learning_leaves_the_checkpoint():
    train(Mine(), checkpoint="mine.pt")
    before = files_here()
    module = spoilt(lambda x, values: (x, values * (math.nan if values.requires_grad else 1)))
    for overwrite in False, True:
        with pytest.raises(ReversiError, match="NaN"):
            train(module, checkpoint="mine.pt", episodes=100, overwrite=overwrite)
        assert files_here() == before


def test_a_lazy_module_that_keeps_an_activation_plays_and_still_learns():
    class Lazy(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.LazyLinear(17)

        def forward(self, planes):
            self.last = self.layer(planes.flatten(1))
            return self.last[:, :16], self.last[:, 16]

    module = Lazy()
    for _ in range(2):
        load_agent("policy", module, 4).choose(Board(4))
        module(torch.ones(2, 3, 4, 4))[1].sum().backward()
    assert module.layer.weight.grad.any()


def test_weights_that_do_not_fit_leave_the_module_as_it_was(tiny):
    train(Mine(), checkpoint="mine.pt")
    before = copy.deepcopy(wide := Mine(width=20))
    with pytest.raises(ReversiError, match=r"need \[16, 48\] as .*frozen.weight.*has \[20, 48\]"):
        load_network("mine.pt", network=wide)
    with pytest.raises(ReversiError, match="pattern trunk"):
        load_network(tiny, network=wide)
    assert same(wide, before)


def refused_calls(module):
    yield lambda: train(module, checkpoint="mine.pt", seed=5)
    yield lambda: train(module, checkpoint="mine.pt", algo="pg")
    yield lambda: train(module, checkpoint="mine.pt", board_size=6)
    yield lambda: train(module, checkpoint="mine.pt", init_checkpoint="mine.pt")
    yield lambda: train(module, init_checkpoint="mine.pt", checkpoint="mine.pt/new.pt")
    yield lambda: load_network("mine.pt", 6, network=module)
    yield lambda: load_network(load_network("mine.pt", network=Mine()), 6, network=module)


def test_a_refused_call_leaves_the_module_as_it_was():
    train(Mine(), checkpoint="mine.pt", seed=1)
    before = copy.deepcopy(module := Mine())
    for call in refused_calls(module):
        with pytest.raises(ReversiError):
            call()
        assert same(module, before)
        assert modes_of(module) == modes_of(before)


def test_each_load_gives_the_module_the_files_weights_anew():
    train(trained := Mine(), checkpoint="mine.pt")
    load_network("mine.pt", network=(module := Mine()))
    nn.init.zeros_(module.policy.weight)
    load_network("mine.pt", network=module)
    assert same(module, trained)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripted_module_plays_in_evaluation_mode_and_learns_in_training_mode():
    module = torch.jit.script(Plain())
    before = copy.deepcopy(module)
    agent = load_agent("policy", module, 4)
    assert agent.search(Board(4)) == agent.search(Board(4))
    assert same(module, before)
    assert all(modes_of(module))

    train(module.eval())
    assert module.trunk.state_dict()["2.num_batches_tracked"] > 0
    assert not any(modes_of(module))


def test_a_module_is_put_in_evaluation_mode_by_its_own_method():
    class Noisy(Plain):
        noise = 1.0

        def train(self, mode=True):
            self.noise = float(mode)
            return super().train(mode)

        def forward(self, planes):
            return super().forward(planes + self.noise * torch.randn_like(planes))

    agent = load_agent("policy", module := Noisy(), 4)
    assert agent.search(Board(4)) == agent.search(Board(4))
    assert module.noise == 1


@pytest.mark.parametrize("rest_learns_now", [True, False])
def test_a_frozen_trunk_keeps_its_statistics(rest_learns_now):
    module = Plain().train(rest_learns_now)
    module.trunk.requires_grad_(False).eval()
    before = copy.deepcopy(module)
    train(module)
    assert same(module.trunk, before.trunk)
    assert not same(module.policy, before.policy)
    assert modes_of(module) == modes_of(before)
    assert not any(weights.requires_grad for weights in module.trunk.parameters())


def test_shaping_is_refused_since_the_module_alone_would_lack_it():
    with pytest.raises(ReversiError, match="no shaping"):
        train(Mine(), shaping=0.5, checkpoint="mine.pt")
    assert not files_here()

    network = train(module := Mine(), shaping=0)
    (board,) = playable(4, 7, 1)
    assert load_agent("policy", module, 4).trained.value(board) == network.value(board)


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (lambda logits, values: (logits.softmax(1), values), "probabilities"),
        (lambda logits, values: (logits, 4 + 4 * values), "not from -1 to 1"),
    ],
    ids=["probabilities", "discs"],
)
def test_outputs_of_the_wrong_kind_get_a_notice(capsys, spoil, named):
    for call in train, lambda module: load_agent("policy", module, 4):
        call(spoilt(spoil))
        assert capsys.readouterr().err.count(named) == 1


def test_outputs_of_the_right_kind_get_none(capsys):
    for spoil in (
        lambda logits, values: (logits, values),
        lambda logits, values: (logits.log_softmax(1), values.sign()),
        lambda logits, values: (logits.relu(), values),
        lambda logits, values: (0 * logits, 0 * values),
    ):
        load_agent("policy", spoilt(spoil), 4)
    assert capsys.readouterr().err == ""


@pytest.mark.slow
def test_a_compiled_module_and_the_plain_one_open_each_others_checkpoints():
    def compiled(module):
        return torch.compile(module, backend=lambda graph, inputs: graph)

    with torch.compiler.set_stance("force_eager"):  # it is the names that differ
        train(compiled(first := Plain()), checkpoint="compiled.pt")
        load_network("compiled.pt", network=(second := Plain()))
        assert same(first, second)

        train(second, checkpoint="compiled.pt")
        load_network("compiled.pt", network=compiled(third := Plain()))
        assert same(second, third)
        assert not same(first, third)


def test_a_module_stays_on_its_device_where_there_is_a_gpu(monkeypatch):
    def moved(*_):
        raise AssertionError("the module was moved")

    train(Mine(), checkpoint="mine.pt")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(Mine, "_apply", moved)
    network = load_network("mine.pt", network=Mine()).network
    assert network.device == torch.device("cpu")
    assert load_agent("policy", Mine(), 4).trained.network.device == torch.device("cpu")
    assert train(Mine(), device="auto").network.device == torch.device("cpu")
    with pytest.raises(AssertionError, match="moved"):
        train(Mine(), device="cuda")


def test_the_seed_reaches_dropout_and_the_callers_does_not():
    first = Plain()
    second = copy.deepcopy(first)
    for callers_seed, module in enumerate([first, second]):
        torch.manual_seed(callers_seed)
        train(module, seed=3)
    assert same(first, second)


def test_the_seed_reaches_the_modules_own_gpu_alone(monkeypatch):
    """Generators on the CPU stand in for those of two GPUs."""
    gpus = [torch.Generator().manual_seed(7) for _ in range(2)]
    monkeypatch.setattr(torch.cuda, "default_generators", gpus)
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda gpu: gpus[gpu.index].get_state())
    monkeypatch.setattr(
        torch.cuda, "set_rng_state", lambda state, gpu: gpus[gpu.index].set_state(state)
    )
    network = load_agent("policy", Mine(), 4).trained.network
    network.device = torch.device("cuda:1")
    with network.seeded(3):
        assert [gpu.initial_seed() for gpu in gpus] == [7, 3]
    assert [gpu.initial_seed() for gpu in gpus] == [7, 7]


def test_a_modules_own_exception_passes_through():
    train(Mine(), checkpoint="mine.pt")
    module = spoilt(lambda *_: 1 / 0)
    for call in load_agent, lambda _, module, size: load_network("mine.pt", network=module):
        with pytest.raises(ZeroDivisionError):
            call("policy", module, 4)


def test_a_file_of_a_modules_weights_says_how_to_open_it(cli):
    train(Mine(), checkpoint="mine.pt")
    for command in "eval", "play", "train":
        assert "load_network(..., network=...)" in cli.error(f"{command} --checkpoint mine.pt")
    assert sorted(os.listdir()) == ["mine.jsonl", "mine.pt"]
    with pytest.raises(ReversiError, match="not frozen"):
        train(Mine().requires_grad_(False))


@pytest.mark.slow
def test_ranks_train_a_module_to_the_same_weights():
    patch = (
        f"sys.path.insert(0, {str(HELPERS)!r}); import own_modules as own; "
        "rl.main = lambda: (own.train(m := own.Mine(), checkpoint='mine.pt', episodes=100), "
        "rl.torch.save(dict(m.named_parameters()), rl.os.environ['RANK']))"
    )
    with running_ranks("", 2, patch) as processes:
        assert [process.wait(120) for process in processes] == [0, 0]
    ours, theirs = (torch.load(rank, weights_only=True) for rank in "01")
    assert all(torch.equal(ours[name], theirs[name]) for name in ours)
    assert load_network("mine.pt", network=Mine()).episodes >= 100


class Awkward(nn.Module):
    """It prints more than a pipe holds, and its weights are not laid out row by row."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 2, 3, padding=1).to(memory_format=torch.channels_last)

    def forward(self, planes):
        for stream in sys.stdout, sys.stderr:
            print("." * 10_000, file=stream, flush=True)
        logits, values = self.conv(planes).flatten(2).unbind(1)
        return logits, (values @ torch.ones(16) / 16).tanh()


@pytest.mark.slow
def test_helpers_train_an_awkward_module():
    lines = []
    train(Awkward(), ranks=2, threads=2, on_metrics=lines.append)
    assert lines[-1]["ranks"] == 2


def test_a_module_keeps_the_callers_float64():
    torch.set_default_dtype(torch.float64)
    try:
        assert train(Awkward()).episodes >= 20
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_module_from_inference_mode_is_refused():
    with torch.inference_mode(), pytest.raises(ReversiError, match="inference mode"):
        train(Plain())
