"""The manual's rule trains in a copy of the script, and its network plays without the rule."""

import re
import sys

import pytest
from support import ROOT, TINY, metrics_of, run, same_weights, words

from reversi_rl import Board, load_network

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs" / "learning.md").read_text(encoding="utf-8")
RULE = re.search(r"```python\n(class MonteCarloLearner.*?)```", PAGE, re.DOTALL)[1]
EPISODES = 1000


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The checkpoint from the manual's command, on a smaller board. Do not change it."""
    folder = tmp_path_factory.mktemp("own_rule")
    script = (ROOT / "reversi_rl.py").read_text(encoding="utf-8")
    table = re.search(r"\nLEARNERS\b.*?\n}\n", script, re.DOTALL)[0]
    (folder / "my_rl.py").write_text(script.replace(table, table + RULE), encoding="utf-8")

    command = re.search(r"(?m)^python (my_rl.py train .*)", PAGE)[1]
    smaller = f"{TINY} --batch-size 64 --episodes {EPISODES} --eval-games 20"
    result = run(f"{command} {smaller}", program=[sys.executable], cwd=folder)
    assert result.returncode == 0, result.stderr
    return folder / "mc.pt"


def test_the_rule_gets_its_flag_and_learns(trained):
    first, *_, last = metrics_of(trained)
    assert (last["settings"]["algo"], last["settings"]["explore"]) == ("montecarlo", 0.2)
    assert last["mean_margin"] > first["mean_margin"] + 4


def test_the_unchanged_script_plays_its_network(cli, trained):
    command = re.search(r"(?m)^python reversi_rl.py (eval --checkpoint mc.pt .*)", PAGE)[1]
    (result,) = cli.json([*words(command), "--checkpoint", trained, "--games", 4])
    assert result["games"] == 4
    assert "White plays" in cli(["play", "--checkpoint", trained, "--human-first"], typed="b1\n")


def test_saving_it_keeps_its_rule(trained):
    network = load_network(trained)
    network.save("copy.pt")
    assert load_network("copy.pt").settings == network.settings
    assert load_network("copy.pt").value(Board(4)) == network.value(Board(4))


def test_only_training_it_on_needs_the_rule(cli, trained):
    load_network(trained).save("copy.pt")
    error = cli.error("train --episodes 1 --checkpoint copy.pt")
    assert "lacks the rule 'montecarlo'" in error
    assert same_weights("copy.pt", trained)

    assert "--init-checkpoint" in error
    cli(f"train {TINY} --episodes 1 --init-checkpoint copy.pt --checkpoint warm.pt")
    assert "montecarlo" in cli.err
    assert metrics_of("warm.pt")[-1]["settings"]["algo"] == "lookahead"
