"""How the optimisers move dense weights and table rows."""

import numpy as np
import pytest
import torch

import reversi_rl as rl


def test_muon_steps_against_the_gradient_equally_in_all_directions():
    layer = torch.nn.Linear(16, 16)
    before = layer.weight.detach().clone()
    layer.weight.grad = torch.diag(torch.linspace(0.1, 1, 16))
    rl.Muon(layer).step(0.01)
    steps = (before - layer.weight.detach()).diag()
    assert 0 < steps.max() < 2 * steps.min()


def test_muon_remembers_earlier_gradients_and_leaves_adam_only_the_rest():
    layer = torch.nn.Linear(16, 16)
    muon, layer.bias.grad = rl.Muon(layer), torch.ones(16)
    for gradient in (1.0, -0.4), (-0.3, 0.3):  # look-ahead momentum: 0.081 old + 0.19 new
        before = layer.weight.detach().clone()
        layer.weight.grad = torch.diag(torch.tensor(gradient).repeat(8))
        muon.step(0.01)
    steps = (before - layer.weight.detach()).diag()
    assert steps.numpy() == pytest.approx(0.01 * muon.RATE_FACTOR * 4, rel=0.35)
    assert layer.weight.grad is None
    assert layer.bias.grad.all()


def test_a_table_row_moves_as_under_adam_without_momentum():
    table = rl.PatternTable({"one": rl.Pattern([(0, 0)], np.arange(4))}, 1, rate_factor=2)
    twin = torch.zeros(4, 1, requires_grad=True)
    ours = rl.RowRmsProp(table)
    ours.DECAY = 0.5  # fast enough to show in three steps
    theirs = torch.optim.Adam([twin], lr=2 * 0.01, betas=(0.0, 0.5))
    for rows, scale in ([0, 1, 1], 1.0), ([1, 2, 2], -3.0), ([0, 1, 2], 0.5):
        (scale * table(torch.tensor([rows]))).sum().backward()
        ours.step(0.01)
        theirs.zero_grad()
        (scale * twin[rows]).sum().backward()
        theirs.step()
        torch.testing.assert_close(table.weight, twin.detach())
