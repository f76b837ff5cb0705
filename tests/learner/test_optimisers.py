"""How the optimisers move dense weights and table rows."""

import copy

import pytest
import torch
from lessons import learner_for
from support import Clueless


def layer_with(optimiser):
    """A dense layer, and the optimiser of that name as a learner sets it up for the layer."""
    network = Clueless(4)
    network.layer = torch.nn.Linear(16, 16)
    return network.layer, learner_for(network).optimizers[optimiser]


def test_muon_steps_against_the_gradient_equally_in_all_directions():
    layer, muon = layer_with("muon")
    before = layer.weight.detach().clone()
    layer.weight.grad = torch.diag(torch.linspace(0.1, 1, 16))
    muon.step(0.01)
    steps = (before - layer.weight.detach()).diag()
    assert 0 < steps.max() < 2 * steps.min()


def test_muon_remembers_earlier_gradients():
    layer, muon = layer_with("muon")
    for gradient in (1.0, -0.4), (-0.3, 0.3):  # look-ahead momentum: 0.081 old + 0.19 new
        before = layer.weight.detach().clone()
        layer.weight.grad = torch.diag(torch.tensor(gradient).repeat(8))
        muon.step(0.01)
    steps = (before - layer.weight.detach()).diag()
    assert steps.numpy() == pytest.approx(0.01 * muon.RATE_FACTOR * 4, rel=0.35)


@pytest.mark.parametrize(("name", "moved"), [("muon", ["weight"]), ("adam", ["bias"])])
def test_muon_moves_the_matrices_and_adam_only_the_rest(name, moved):
    layer, optimiser = layer_with(name)
    before = copy.deepcopy(layer.state_dict())
    layer(torch.ones(16)).sum().backward()
    optimiser.step(0.01)
    after = layer.state_dict()
    assert [key for key in after if not after[key].equal(before[key])] == moved


@pytest.mark.slow  # torch's own optimisers take seconds to import
def test_adam_moves_as_torchs_does():
    layer, ours = layer_with("adam")
    twin = layer.bias.detach().clone().requires_grad_()
    theirs = torch.optim.Adam([twin], lr=0.01, betas=(0.9, 0.99))
    for scale in 1.0, -3.0, 0.5:
        layer.bias.grad = scale * torch.linspace(-1, 2, 16)
        twin.grad = layer.bias.grad.clone()
        ours.step(0.01)
        theirs.step()
        torch.testing.assert_close(layer.bias, twin)


@pytest.mark.slow
def test_a_table_row_moves_as_under_adam_without_momentum():
    learner = learner_for()
    table, ours = learner.network.board_table, learner.optimizers["tables"]
    ours.DECAY = 0.5  # fast enough to show in three steps
    twin = torch.zeros_like(table.weight, requires_grad=True)
    theirs = torch.optim.Adam([twin], lr=table.rate_factor * 0.01, betas=(0.0, 0.5))
    for rows, scale in ([0, 1, 1], 1.0), ([1, 2, 2], -3.0), ([0, 1, 2], 0.5):
        (scale * table(torch.tensor([rows]))).sum().backward()
        ours.step(0.01)
        theirs.zero_grad()
        (scale * twin[rows]).sum().backward()
        theirs.step()
        torch.testing.assert_close(table.weight, twin.detach())
