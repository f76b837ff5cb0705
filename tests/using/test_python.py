"""The Python interface, used as the manual says."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from support import (
    BLACK_PASSES,
    DRAW_4X4,
    TINY,
    TINY_FLAGS,
    WIPE_OUT,
    lead_of,
    metrics_of,
    random_game,
    same_weights,
    shipped_network,
)

import reversi_rl as rl
from reversi_rl import Board, Games, ReversiError, load_agent, load_network, play_match, train


def test_train_writes_no_file_and_hands_over_its_metrics():
    lines = []
    network = train(**TINY_FLAGS, episodes=100, eval_every=50, on_metrics=lines.append)
    assert os.listdir() == []
    assert [line["episodes"] // 50 for line in lines] == [0, 1, 2]
    assert (network.size, network.episodes) == (4, lines[-1]["episodes"])


@pytest.mark.slow
def test_train_is_what_the_command_does_on_any_thread(cli):
    cli(f"train {TINY} --episodes 100 --seed 3 --checkpoint command.pt")
    lines = []
    flags = {"episodes": 100, "seed": 3, "checkpoint": "python.pt", "on_metrics": lines.append}
    with ThreadPoolExecutor() as pool:
        pool.submit(train, **TINY_FLAGS, **flags).result()
    assert same_weights("command.pt", "python.pt")
    assert lines == metrics_of("python.pt")


@pytest.mark.slow
def test_a_network_goes_wherever_a_checkpoint_does(tiny):
    network = load_network(tiny)
    value = network.value(Board(4))
    assert play_match(load_agent("mcts:5", network), load_agent("mcts:5", tiny), 4).score == 0.5
    assert train(checkpoint=network, episodes=50, eval_games=2).episodes >= network.episodes + 50
    assert train(init_checkpoint=network, **TINY_FLAGS | {"board_size": 5}, episodes=1).size == 5
    assert load_network(network).value(Board(4)) == value


def test_policy_and_value_also_at_a_pass_and_at_the_end():
    network = shipped_network(8)
    policy = network.policy(board := Board.from_transcript("f5d6"))
    assert (list(policy), sum(policy.values())) == (board.legal_moves(), pytest.approx(1))
    assert max(policy, key=policy.get) == load_agent("policy", network).choose(board)

    passing, over = Board.from_transcript(BLACK_PASSES), Board.from_transcript(WIPE_OUT)
    assert network.policy(passing) == network.policy(over) == {}
    assert network.value(passing) == -network.value(passing.after("pass")) != 0
    assert -1 <= network.value(over) < -0.9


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
            assert step.margin[game] == (lead_of(mover, board) if board.is_over() else 0)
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
        "load_agent('puct', c_puct='1')",
        "load_agent('puct', c_puct=-1)",
        "load_agent('puct', c_puct=math.nan)",
        "load_agent('random').choose('f5')",
        "load_network('missing.pt')",
        "load_network(board_size=5)",
        "shipped_network(8).policy(Board(6))",
        "shipped_network(8).value(None)",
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


def test_a_game_names_its_winner_also_if_it_ended_early():
    Path("games.txt").write_text(f"{WIPE_OUT}\n\nf5d6\n", encoding="utf-8")
    assert [game.winner for game in rl.read_games("games.txt")] == ["black", None]
    assert Board.from_transcript(DRAW_4X4, 4).winner is None

    for winner in "black", "white":
        Path("resigned.sgf").write_text(
            f"(;GM[2]SZ[8]RE[{winner[0].upper()}+Resign];B[fe])", encoding="utf-8"
        )
        assert [game.winner for game in rl.read_games("resigned.sgf")] == [winner]

    result = play_match(load_agent("alphabeta:2"), load_agent("random", seed=0), 6, board_size=4)
    colours = ["black", "white"] * 3
    won = [game.winner == colour for game, colour in zip(result.boards, colours, strict=True)]
    assert sum(won) == result.wins > 0


def test_a_board_draws_itself():
    picture = ElementTree.fromstring(Board.from_transcript("f5")._repr_svg_())
    discs = [shape.get("fill") for shape in picture if shape.get("r") == "0.4"]
    assert sorted(discs) == ["black"] * 4 + ["white"]


@pytest.mark.parametrize("size", [4, 9])
def test_a_boards_observation_is_that_of_games(size):
    games = rl.Games(2, size)
    for _ in range(9):
        games.step(games.legal().argmax(1))
        assert games.board(1).observation().dtype == np.uint8
        assert (games.board(1).observation() == games.observation()[1]).all()


def test_predict_rates_a_pass_by_the_other_side_and_the_end_by_its_result():
    network, stuck = shipped_network(8), Board.from_transcript(BLACK_PASSES)
    boards = [stuck, stuck.after("pass"), Board.from_transcript(WIPE_OUT), random_game(8, 0, 30)]
    planes = np.stack([board.observation() for board in boards])
    planes[:, 2] = 1  # the legal moves are worked out anew
    policy, values = network.predict(torch.tensor(planes).float())

    assert (policy.dtype, values.dtype, policy.shape) == (np.float32, np.float32, (4, 64))
    assert policy.sum(1) == pytest.approx([0, 1, 0, 1], abs=1e-5)
    assert values[0] == pytest.approx(-values[1]) != 0
    assert values[2] == pytest.approx(-0.2 - 0.8 * math.tanh(2))
    logits, raw = network.network.predict(rl.positions_of(boards[3:]))
    assert policy[3] == pytest.approx(torch.tensor(logits[0]).softmax(0).numpy(), abs=1e-5)
    assert values[3] == pytest.approx(raw[0], abs=1e-5)
    assert values == pytest.approx([network.value(board) for board in boards], abs=1e-5)
    assert [part.shape for part in network.predict(planes[:0])] == [(0, 64), (0,)]


@pytest.mark.parametrize(
    "planes",
    [np.zeros((3, 4, 4)), np.zeros((1, 3, 6, 6)), "f5", np.ones((1, 3, 4, 4)), [[1], [1, 2]]],
)
def test_predict_refuses_what_is_no_batch_of_positions(tiny, planes):
    with pytest.raises(ReversiError, match="planes must"):
        load_network(tiny).predict(planes)
