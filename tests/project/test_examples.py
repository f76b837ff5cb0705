"""The programs in docs/examples run and show what they say."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT, need_module


def example(name, *arguments):
    command = [sys.executable, ROOT / "docs/examples" / name, *arguments]
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
    return subprocess.run(command, env=environment, check=True, capture_output=True, text=True)


@pytest.mark.slow
def test_the_ppo_example_learns_and_gains_from_a_search():
    lines = example("ppo.py", "30").stdout.splitlines()
    (policy, policy_loss), (_, search_loss) = (
        map(float, re.findall(r"(\d+)% .* loss (\S+)", line)[0]) for line in lines
    )
    assert policy > 65
    assert search_loss < policy_loss


@pytest.mark.slow
def test_the_transformer_example_reports_a_match_with_its_interval():
    out = example("transformer.py", "0.02").stdout
    assert re.search(r"transformer [1-9].*Games +200 .*95% interval", out, re.DOTALL)


@pytest.mark.slow
def test_the_tutorial_draws_its_pictures():
    need_module("matplotlib")
    assert "f5" in example("tutorial.py", "0.05").stdout
    assert sorted(name for name in os.listdir() if name.endswith(".png")) == [
        "curve.png",
        "heat_maps.png",
        "ratings.png",
    ]


@pytest.mark.slow
def test_the_lab_plots_strength_from_no_search_up():
    need_module("matplotlib")
    rows = example("lab.py", "0.01", "4").stdout.splitlines()
    assert [row.split()[0] for row in rows] == ["policy", "mcts:2", "mcts:8", "mcts:32", "mcts:128"]
    assert all(re.search(r"\d+% \(\d+% to \d+%\)", row) for row in rows)
    assert os.path.getsize("lab.png") > 5000


@pytest.mark.slow
def test_the_ablation_gives_students_interval_for_the_difference():
    *table, interval = example("ablation.py", "30", "4").stdout.splitlines()
    first, second, difference = (np.array(row.split()[-4:-1], float) for row in table[1:])
    assert difference == pytest.approx(second - first, abs=0.11)
    reach = 4.303 * difference.std(ddof=1) / 3**0.5  # Student's t for three values
    ends = list(map(float, re.findall(r"[-+][\d.]+", interval)))
    assert ends == pytest.approx([difference.mean() - reach, difference.mean() + reach], abs=1)


@pytest.mark.slow
def test_the_self_play_data_has_shares_on_legal_squares_and_the_movers_outcome():
    example("self_play_data.py", "1", "8")
    with np.load("self_play.npz") as data:
        planes, policy, outcome = data["planes"], data["policy"], data["outcome"]
    assert policy.sum(1) == pytest.approx(1)
    assert not policy[planes[:, 2].reshape(policy.shape) == 0].any()
    assert outcome[0] == -outcome[1] != 0
