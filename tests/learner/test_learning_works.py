"""Training makes a network stronger and its values truer."""

import numpy as np
import pytest
from lessons import Perfect
from support import positions_for, untrained

import reversi_rl as rl
from reversi_rl import Board, load_agent, play_match


def wins_as_white(agent, black):
    board = Board(4)
    while not board.is_over():
        board.push((black if board.turn == "black" else agent).choose(board))
    return board.margin() < 0


@pytest.mark.slow
def test_a_short_run_learns_to_beat_perfect_play_as_white(cli, tmp_path):
    before = untrained(tmp_path / "before.pt", board_size=4)
    cli("train --board-size 4 --episodes 8000 --batch-size 256 --checkpoint after.pt")
    assert play_match(load_agent("policy", "after.pt"), load_agent("policy", before)).score > 0.7
    perfect = load_agent("alphabeta:12", board_size=4)
    assert wins_as_white(load_agent("mcts:4", "after.pt"), perfect)
    assert not wins_as_white(load_agent("mcts:4", before), perfect)


@pytest.mark.slow
@pytest.mark.parametrize("trunk", rl.TRUNKS)
@pytest.mark.parametrize("algo", rl.LEARNERS)
def test_each_rule_learns(cli, algo, trunk):
    flags = f"--algo {algo} --network {trunk} --width 16 --batch-size 128 --eval-games 2"
    episodes = (800 if algo == "alphazero" else 2000) * (2 if trunk == "conv" else 1)
    cli(f"train --board-size 4 --episodes {episodes} {flags}")
    (result,) = cli.json("eval --board-size 4 --agent policy --opponent random --games 400")
    assert result["score"] > 0.65  # chance is 0.5 ± 0.03


@pytest.mark.slow
def test_the_default_rule_reaches_a_floor_on_6x6():
    """It scores about 40% here, and under 15% if its tables do not learn."""
    network = rl.train(board_size=6, episodes=6000, batch_size=512, eval_games=2)
    opponent = load_agent("alphabeta:3", board_size=6)
    assert play_match(load_agent("policy", network), opponent, 400).score > 0.28


@pytest.mark.slow
def test_shaping_leaves_the_values_unbiased():
    """Their error against perfect play must not follow the potential."""
    network = rl.train(
        board_size=4, episodes=20_000, batch_size=512, shaping=1, eval_games=2
    ).network
    games = positions_for(4, 400)
    error = network.values(games) - Perfect().values(games)
    assert abs(np.polyfit(network.potential(games), error, 1)[0]) < 0.2
