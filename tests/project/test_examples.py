"""The programs in docs/examples run and show what they say."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from examples import EXAMPLES, shrunk
from support import ROOT, need_module


def text_of(name, **sizes):
    return shrunk((EXAMPLES / name).read_text(encoding="utf-8"), **sizes)


@pytest.fixture
def pasted(capsys, monkeypatch):
    """Runs an example as a cell does, with no file and a kernel's arguments. Gives its output."""
    monkeypatch.setattr(sys, "argv", ["ipykernel_launcher.py", "-f", "kernel.json"])

    def paste(name, **sizes):
        with torch.random.fork_rng([]):
            exec(text_of(name, **sizes), {"__name__": "__main__"})
        return capsys.readouterr().out

    return paste


@pytest.fixture
def pyplot():
    """With no window."""
    need_module("matplotlib")
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    yield plt
    plt.close("all")


@pytest.mark.slow
def test_the_ppo_example_learns_and_gains_from_a_search(pasted):
    lines = pasted("ppo.py", UPDATES=30).splitlines()
    (policy, policy_loss), (_, search_loss) = (
        map(float, re.findall(r"(\d+)% .* loss (\S+)", line)[0]) for line in lines
    )
    assert policy > 65
    assert search_loss < policy_loss


@pytest.mark.slow
def test_the_transformer_example_reports_a_match_with_its_interval(pasted):
    out = pasted("transformer.py", MINUTES=0.02)
    assert re.search(r"transformer [1-9].*Games +200 .*95% interval", out, re.DOTALL)


@pytest.mark.slow
def test_the_tutorial_draws_its_pictures(pasted, pyplot):
    assert "f5" in pasted("tutorial.py", EPISODES=100, GAMES=4)
    assert sorted(name for name in os.listdir() if name.endswith(".png")) == [
        "curve.png",
        "heat_maps.png",
        "ratings.png",
    ]


@pytest.mark.slow
def test_the_lab_varies_simulations_and_c_puct_beside_the_actor_and_mcts(pasted, pyplot):
    sizes = {"EPISODES": 50, "GAMES": 4, "SIMULATIONS": (2, 8), "C_PUCTS": (0.5, 3)}
    rows = pasted("lab.py", **sizes).splitlines()
    assert [re.split(r" +\d+%", row)[0] for row in rows] == [
        "policy",
        "puct:2 with c_puct 0.5",
        "puct:8 with c_puct 0.5",
        "puct:2 with c_puct 3",
        "puct:8 with c_puct 3",
        "mcts:2",
        "mcts:8",
    ]
    assert all(re.search(r"\d+% \(\d+% to \d+%\)", row) for row in rows)
    assert os.path.getsize("lab.png") > 5000


def check_self_play_data():
    with np.load("self_play.npz") as data:
        planes, policy, outcome = data["planes"], data["policy"], data["outcome"]
    assert policy.sum(1) == pytest.approx(1)
    assert not policy[planes[:, 2].reshape(policy.shape) == 0].any()
    assert outcome[0] == -outcome[1]
    assert set(outcome) in ({-1, 1}, {0})  # the game may be drawn


@pytest.mark.slow
def test_the_self_play_data_has_shares_on_legal_squares_and_the_movers_outcome(pasted):
    pasted("self_play_data.py", GAMES=1, SIMULATIONS=8)
    check_self_play_data()


@pytest.mark.slow
def test_an_example_runs_from_a_shell_by_the_command_that_it_gives():
    Path("docs/examples").mkdir(parents=True)
    Path("checkpoints").mkdir()
    for name in "reversi_rl.py", "checkpoints/pretrained_6x6.pt":
        shutil.copy(ROOT / name, name)
    text = text_of("self_play_data.py", GAMES=1, SIMULATIONS=8)
    Path("docs/examples/self_play_data.py").write_text(text, encoding="utf-8")

    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    arguments = re.search(r"folder: python (.*)", text)[1].split()
    subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
    check_self_play_data()


def test_every_example_gives_its_own_command():
    paths = list(EXAMPLES.glob("*.py"))
    assert paths
    for path in paths:
        assert f"folder: python -m docs.examples.{path.stem}\n" in text_of(path.name)
