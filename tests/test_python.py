"""The Python interface, used as the manual says."""

import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from support import (
    BLACK_PASSES,
    ROOT,
    TINY,
    TINY_FLAGS,
    WIPE_OUT,
    metrics_of,
    need_module,
    same_weights,
)

import reversi_rl as rl
from reversi_rl import Board, Games, ReversiError, load_agent, load_network, play_match, train


def test_train_writes_no_file_and_hands_over_its_metrics():
    lines = []
    network = train(**TINY_FLAGS, episodes=100, eval_every=50, on_metrics=lines.append)
    assert os.listdir() == []
    assert [line["episodes"] // 50 for line in lines] == [0, 1, 2]
    assert (network.size, network.episodes) == (4, lines[-1]["episodes"])


def test_train_is_what_the_command_does_on_any_thread(cli):
    cli(f"train {TINY} --episodes 100 --seed 3 --checkpoint command.pt")
    lines = []
    flags = {"episodes": 100, "seed": 3, "checkpoint": "python.pt", "on_metrics": lines.append}
    with ThreadPoolExecutor() as pool:
        pool.submit(train, **TINY_FLAGS, **flags).result()
    assert same_weights("command.pt", "python.pt")
    assert lines == metrics_of("python.pt")


def test_a_network_goes_wherever_a_checkpoint_does(tiny):
    network = load_network(tiny)
    value = network.value(Board(4))
    assert play_match(load_agent("mcts:5", network), load_agent("mcts:5", tiny), 4).score == 0.5
    assert train(checkpoint=network, episodes=50, eval_games=2).episodes >= network.episodes + 50
    assert train(init_checkpoint=network, **TINY_FLAGS | {"board_size": 5}, episodes=1).size == 5
    assert load_network(network).value(Board(4)) == value


def test_policy_and_value_also_at_a_pass_and_at_the_end():
    network = load_network(board_size=8)
    policy = network.policy(board := Board.from_transcript("f5d6"))
    assert (list(policy), sum(policy.values())) == (board.legal_moves(), pytest.approx(1))
    assert max(policy, key=policy.get) == load_agent("policy").choose(board)

    passing, over = Board.from_transcript(BLACK_PASSES), Board.from_transcript(WIPE_OUT)
    assert network.policy(passing) == network.policy(over) == {}
    assert network.value(passing) == -network.value(passing.after("pass")) != 0
    assert -1 <= network.value(over) < -0.9


def test_no_call_changes_the_callers_settings(monkeypatch):
    def settings():
        handlers = [signal.getsignal(kind) for kind in rl.stop_signals()]
        denormals = (torch.tensor(1e-38) / 100).item()
        return torch.get_num_threads(), denormals, handlers, torch.get_rng_state().tolist()

    threads_seen, heads = set(), rl.PatternNetwork.heads
    monkeypatch.setattr(
        rl.PatternNetwork,
        "heads",
        lambda *a: threads_seen.add(torch.get_num_threads()) or heads(*a),
    )
    with rl.torch_threads(3), torch.no_grad():
        before = settings()
        network = train(**TINY_FLAGS, episodes=20, checkpoint="run.pt")
        load_network("run.pt").policy(Board(4))
        for spec in ("policy", "mcts:3", "bestfirst:3"):
            load_agent(spec, network).choose(Board(4))
        assert settings() == before
    assert threads_seen == {1}


@pytest.mark.parametrize("size", [4, 5, 9])
def test_games_follow_boards(size):
    games, rng = Games(12, size), np.random.default_rng(0)
    boards, signs = [Board(size) for _ in range(12)], set()
    for kind in [list, np.array, torch.tensor] * (size * size // 2):
        planes = games.observation()
        assert (planes.dtype, planes.shape) == (np.uint8, (12, 3, size, size))
        assert (planes[:, 2].reshape(12, -1) == games.legal()).all()
        assert [games.board(game) for game in range(12)] == boards
        own = np.array([mark == "XO"[boards[0].turn == "white"] for mark in boards[0].to_string()])
        assert (planes[0, 0].ravel() == own[:-2]).all()

        squares = (rng.random(games.legal().shape) * games.legal()).argmax(1).tolist()
        step = games.step(kind(squares))
        for game, board in enumerate(boards):
            mover = board.turn
            board.play(squares[game])
            board.pass_if_forced()
            assert step.over[game] == board.is_over()
            assert step.margin[game] == (rl.margin_for(mover, board) if board.is_over() else 0)
            assert step.sign[game] == (1 if board.turn == mover else -1)
            boards[game] = Board(size) if board.is_over() else board
        signs.update(step.sign)
    assert signs == {-1, 1} or size == 9


@pytest.mark.parametrize("square", [0, -27, 64 + 19, 27])
def test_an_illegal_square_names_the_game_and_changes_nothing(square):
    games = Games(3)
    with pytest.raises(ReversiError, match="game 2"):
        games.step([19, 26, square])
    assert games.board(0) == Board()


@pytest.mark.parametrize(
    "call",
    [
        "play_match(load_agent('random'), load_agent('random'), games=10.0)",
        "play_match(load_agent('random'), load_agent('random'), seed='1')",
        "play_match(load_agent('random'), 'random')",
        "load_agent('random', seed=1.5)",
        "load_agent(5)",
        "load_agent('mcts', 5)",
        "load_agent('mcts', move_time='1')",
        "load_agent('mcts', exact_empties=None)",
        "load_agent('alphabeta', evaluator=[])",
        "load_agent('random').choose('f5')",
        "load_network('missing.pt')",
        "load_network(board_size=5)",
        "load_network().policy(Board(6))",
        "load_network().value(None)",
        "rl.read_games(None)",
        "Board.from_transcript(None)",
        "Board.from_string(5)",
        "Games(0)",
        "Games(2.0)",
        "Games(2, 3)",
        "Games(2).board(2)",
        "Games(2).step([19])",
        "Games(2).step([19.0, 19.0])",
        "Games(2).step([19, [19]])",
        "train(minuets=1)",
        "train(minutes='1')",
        "train(width=True)",
        "train(algo='sarsa')",
        "train(algo=[])",
        "train(epsilon=0.5)",
        "train(device='tpu')",
        "train(snapshots=2)",
        "train(checkpoint=5)",
        "train(on_metrics=5)",
    ],
)
def test_every_bad_argument_is_a_reversi_error(call):
    with pytest.raises(ReversiError):
        eval(call)


def test_a_board_draws_itself():
    picture = ElementTree.fromstring(Board.from_transcript("f5")._repr_svg_())
    discs = [shape.get("fill") for shape in picture if shape.get("r") == "0.4"]
    assert sorted(discs) == ["black"] * 4 + ["white"]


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
    reach = rl.half_width(difference.tolist())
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
