from pathlib import Path

import pytest
from support import WHITE_PASSES_4X4, need_module, random_game

import reversi_rl as rl
from reversi_rl import Board


def test_exact_losses_add_up_to_the_result(cli):
    (review,) = cli.json(f"analyze {WHITE_PASSES_4X4}d1c1 --board-size 4")
    moves = review["moves"]
    assert all(move["exact"] for move in moves)
    blunder = next(move for move in moves if move["move"] == "d1")
    assert (blunder["color"], blunder["best"], blunder["loss"]) == ("black", "c1", 14)
    swing = sum(move["loss"] * (1 if move["color"] == "white" else -1) for move in moves)
    assert -10 + swing == moves[-1]["black_lead"] == -4


def test_estimates_come_before_exact_figures_and_are_marked(cli):
    game = random_game(6, 3)
    line = f"analyze {game.transcript()} --board-size 6 --agent alphabeta:1 --exact-empties 6"
    (review,) = cli.json(line)
    assert [move["exact"] for move in review["moves"]] == [False] * 26 + [True] * 6
    assert (review["black"], review["white"]) == game.count()
    assert all(move["loss"] >= 0 for move in review["moves"])
    text = cli(line)
    rows = [row for row in text.splitlines() if row.startswith("  ")][1:]
    assert ["~" in row for row in rows] == [True] * 26 + [False] * 6
    worst = max(review["moves"], key=lambda move: move["loss"])
    assert f"{worst['color'].title()}'s worst moves: {worst['number']}. {worst['move']}" in text


def test_a_position_gets_all_its_moves_ranked(cli):
    position = Board.from_transcript(WHITE_PASSES_4X4 + " pass", 4).to_string()
    (review,) = cli.json(["analyze", position])
    assert [(entry["move"], entry["score"]) for entry in review["ranking"]] == [
        ("c1", 10),
        ("d1", -4),
    ]


def test_a_file_of_games_with_a_network(cli, tiny):
    rl.write_games(Path("games.pgn"), games := [random_game(4, seed) for seed in range(3)])
    reviews = cli.json(f"analyze games.pgn --checkpoint {tiny} --exact-empties 3 --mcts-sims 5")
    assert [review["transcript"] for review in reviews] == [game.transcript() for game in games]


@pytest.mark.parametrize(
    ("line", "message"),
    [("f5d6c3a1", "move 4: a1"), ("missing.pgn", "cannot read"), ("f5 --agent random", "rates no")],
)
def test_what_cannot_be_reviewed(cli, line, message):
    assert message in cli.error(f"analyze {line}")


def test_the_swing_is_drawn(cli):
    need_module("matplotlib")
    cli(f"analyze {WHITE_PASSES_4X4} --board-size 4 --plot swing.png")
    assert Path("swing.png").read_bytes().startswith(b"\x89PNG")
