"""The review of a game: what each move lost, and which were the mistakes."""

import itertools
import re
from pathlib import Path

import pytest
from screen import at_rest, window_game
from support import (
    ROOT,
    WHITE_PASSES_4X4,
    need_module,
    outside_data,
    random_game,
    untrained,
    write_games,
)

import reversi_rl as rl
from reversi_rl import Board


@pytest.fixture
def reviewed(cli, monkeypatch):
    """What `analyze` makes of a game, with one judge at the first look and one at the second."""
    opinions = rl.Agent.opinions

    def review(game, first_look, second_look):
        def judged(_, boards, limit):
            return opinions(second_look if limit.effort > 1 else first_look, boards)

        monkeypatch.setattr(rl.Agent, "opinions", judged)
        flags = f"--board-size {game.size} --agent alphabeta:1 --exact-empties 0"
        return cli.json(f"analyze {game.transcript()} {flags}")[0]

    return review


def first_square(board):
    return board.square_of(board.legal_moves()[0])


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
    rows = [row for row in text.splitlines() if re.match(r" +\d+  [BW]", row)]
    assert ["~" in row for row in rows] == [True] * 26 + [False] * 6
    assert "." not in "".join(rows)
    named = re.findall(r"(\d+)\. \w+ \(lost", text)
    assert list(map(int, named)) == review["worst"] != []
    assert text.count("Better: ") == text.count("a b c d e f") == len(named)


@pytest.mark.parametrize("flags", ["--mcts-sims 5", "--agent policy", "--agent mcts:4"])
@pytest.mark.slow
def test_losses_and_the_swing_agree_and_lines_are_legal(cli, flags):
    game = random_game(6, 5, empties=4)
    (review,) = cli.json(f"analyze {game.transcript()} --board-size 6 --exact-empties 6 {flags}")
    for before, move in itertools.pairwise(review["moves"]):
        side = 1 if move["color"] == "black" else -1
        assert before["black_lead"] - move["black_lead"] == side * move["loss"]
    for color, total in review["total_loss"].items():
        assert total == sum(move["loss"] for move in review["moves"] if move["color"] == color) > 0

    boards = (board for board in game.history() if board.moves)
    for board, move in zip(boards, review["moves"], strict=False):
        assert move["line"][0] == move["best"]
        assert (move["best"] == move["move"]) == (move["loss"] == 0)
        for step in move["line"]:
            board.push(step)
        assert board.is_over() or not move["exact"]
    assert sum(entry["policy"] for entry in review["ranking"]) == pytest.approx(1)


def test_only_a_second_look_names_a_move_among_the_worst(reviewed):
    class Indifferent(rl.Agent):
        def consider(self, boards, limit):
            return [rl.Opinion(first_square(board), 0) for board in boards]

    game, first_look = random_game(6, 3, empties=10), rl.load_agent("alphabeta:1")
    assert reviewed(game, first_look, second_look=first_look)["worst"] != []
    assert reviewed(game, first_look, second_look=Indifferent())["worst"] == []


def test_a_move_is_not_charged_a_loss_that_the_rest_of_the_game_disproves(reviewed):
    feared = Board.from_transcript("f5").position

    class Fearful(rl.Agent):
        def consider(self, boards, limit):
            leads = [10 if board.position == feared else 0 for board in boards]
            return list(map(rl.Opinion, map(first_square, boards), leads))

    for game in "f5", "f5d6c3":
        review = reviewed(Board.from_transcript(game), Fearful(), Fearful())
        assert review["moves"][0]["loss"] == 0


def test_a_ranking_agrees_with_the_charge_and_no_move_stands_above_the_best():
    """Only the window shows every position's ranking. On 5x5 no network judges, which is quick."""
    review = at_rest(window_game(random_game(5, 3, empties=10), None, move=1)).study.review
    assert len(review.moves()) == 11
    for at, move in review.moves().items():
        scores = {entry.move: entry.score for entry in review.ranking(at)}
        assert scores[move.move] == (move.black_lead if move.color == "black" else -move.black_lead)
        assert max(scores.values()) <= scores[move.move] + move.loss


def first_drawing(out):
    """Of a 4x4 board in the terminal."""
    return re.search(r"a  b  c  d\n(.*\n){4}", out)[0]


def test_each_mistake_comes_with_the_command_that_tries_it_again(cli):
    game = random_game(4, 3)
    write_games(Path("my games.pgn"), [random_game(4, 0), game])
    for source in "'my games.pgn' --game 2", game.transcript():
        out = cli(f"analyze {source} --board-size 4")
        commands = re.findall(r"Try it again: .*?(play .* --move (\d+))", out)
        assert len(commands) == out.count("Better: ") > 0
        for command, move in commands:
            out = cli(command)
            moves_before = game.turns()[int(move) - 1].transcript() or "start"
            expected = cli(f"play --start {moves_before} --board-size 4 --agent random")
            assert first_drawing(out) == first_drawing(expected)
            assert out.endswith(f" {game.transcript()}\n")


@pytest.mark.slow
def test_a_perfect_move_of_a_real_game_is_not_blamed(cli):
    (review,) = cli.json(["analyze", outside_data("games/tournament-1977.pgn"), "--game", 1])
    assert review["moves"][45]["move"] == "h8"
    assert 46 not in review["worst"]


@pytest.mark.slow
def test_the_moves_that_xot_imposes_are_nobodys_mistakes(cli):
    tags, _ = (ROOT / "tests/inputs/playok-xot.pgn").read_text().split("\n\n")
    moves = "\n\n1. f5 f6 2. e6 d6 3. c6 e3 4. f3 f4 5. g5 b7 6. c5 g3"
    Path("xot.pgn").write_text(tags + moves)
    Path("free.pgn").write_text(tags.replace("xot", "") + moves)
    xot, free = (cli.json(f"analyze {name}.pgn --agent bestfirst:1")[0] for name in ("xot", "free"))
    assert any(move["loss"] for move in free["moves"][:8])
    assert min(xot["worst"]) > 8
    assert [move["loss"] for move in xot["moves"][:8]] == [0] * 8
    assert [move["move"] for move in xot["moves"]] == [move["move"] for move in free["moves"]]


@pytest.mark.slow
def test_the_clock_is_for_a_position_not_for_each_of_its_moves(cli, monkeypatch):
    deadlines, grow = set(), rl.SEARCHES["bestfirst"].grow

    def noting(tree, count, deadline):
        deadlines.add(deadline)
        return grow(tree, count, deadline)

    monkeypatch.setattr(rl.SEARCHES["bestfirst"], "grow", noting)
    (review,) = cli.json(["analyze", random_game(8, 0, 40).to_string(), "--move-time", 0.02])
    assert len(review["ranking"]) > len(deadlines) == 1


def test_a_network_that_learned_only_who_wins_is_not_said_to_count_discs(cli, tmp_path):
    untrained(tmp_path / "pg.pt", algo="pg", board_size=6)
    line = "analyze c2 --agent policy --checkpoint pg.pt"
    assert "They are not discs" in cli(line)
    assert cli.json(line)[0]["unit"] == "points"


def test_a_position_gets_all_its_moves_ranked(cli):
    position = Board.from_transcript(WHITE_PASSES_4X4 + " pass", 4).to_string()
    (review,) = cli.json(["analyze", position])
    assert [(entry["move"], entry["score"]) for entry in review["ranking"]] == [
        ("c1", 10),
        ("d1", -4),
    ]


def test_a_file_of_games_with_a_network(cli, tiny):
    write_games(Path("games.pgn"), games := [random_game(4, seed) for seed in range(3)])
    reviews = cli.json(f"analyze games.pgn --checkpoint {tiny} --exact-empties 3 --mcts-sims 5")
    assert [review["transcript"] for review in reviews] == [game.transcript() for game in games]


@pytest.mark.parametrize(
    ("line", "message"),
    [("f5d6c3a1", "move 4: a1"), ("missing.pgn", "cannot read"), ("f5 --agent random", "rates no")],
)
def test_what_cannot_be_reviewed(cli, line, message):
    assert message in cli.error(f"analyze {line}")


@pytest.mark.slow
def test_the_swing_is_drawn(cli):
    need_module("matplotlib")
    cli(f"analyze {WHITE_PASSES_4X4} --board-size 4 --plot swing.png")
    assert Path("swing.png").read_bytes().startswith(b"\x89PNG")
    assert "swing.png" in cli.err


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "unit"), [("pg", "points"), ("lookahead", "discs")])
def test_the_swings_axis_has_the_unit_of_the_text(cli, monkeypatch, algo, unit):
    need_module("matplotlib")
    from matplotlib.figure import Figure

    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    untrained(Path("run.pt"), algo=algo, board_size=4, width=8)
    line = "analyze a2a3 --agent policy --checkpoint run.pt --exact-empties 0 --plot swing.png"
    assert cli.json(line)[0]["unit"] == unit
    assert re.findall("points|discs", figures[0].axes[0].get_ylabel()) == [unit]
