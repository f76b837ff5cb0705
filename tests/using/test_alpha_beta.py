"""Alpha-beta search, its evaluators and the endgame solver."""

import math
import re
from pathlib import Path

import pytest
import reference
from support import (
    BLACK_PASSES,
    ROOT,
    WHITE_PASSES_4X4,
    WIPE_OUT,
    lead_of,
    outside_data,
    playable,
    random_game,
)

import reversi_rl as rl
from reversi_rl import Board, ReversiError, Search, load_agent

WIN = 10**6  # more than any guess
MODES = [{"prune": False}, {"shortcuts": False}, {}]


def minimax(board, depth, rate):
    """Written on the public Board alone. A pass costs no depth, and a result outranks a guess."""
    if board.is_over():
        margin = lead_of(board.turn, board)
        return margin + math.copysign(WIN, margin) if margin else 0
    moves = board.legal_moves()
    if moves == ["pass"]:
        return -minimax(board.after("pass"), depth, rate)
    if depth == 0:
        return rate(board.rules, *board.position, board.black_to_move)
    return max(-minimax(board.after(move), depth - 1, rate) for move in moves)


def in_discs(value):
    """What `minimax` gives, without its bonus for a result."""
    return value - math.copysign(WIN, value) if abs(value) > WIN else value


@pytest.mark.parametrize("evaluator", rl.EVALUATORS)
@pytest.mark.parametrize(
    ("size", "depth", "empties"), [(4, 5, 9), (5, 4, 7), (8, 3, 9), (9, 2, 50)]
)
def test_pruning_and_the_table_never_change_a_value(size, depth, empties, evaluator):
    rate = rl.EVALUATORS[evaluator]
    for seed in range(6):
        board = random_game(size, seed, empties)
        expected = in_discs(minimax(board, depth, rate))
        for mode in MODES:
            square, score, _ = Search(board, depth, rate, **mode).run()
            assert score == expected
            if square != rl.PASS:
                child = board.after(board.name_of(square))
                assert in_discs(-minimax(child, depth - 1, rate)) == expected


@pytest.mark.parametrize("size", [4, 5, 6, 8, 10])
def test_the_solver_agrees_with_the_reference(size):
    for seed in range(4):
        board = random_game(size, seed, 5)
        expected = reference.solve(reference.cells_of(board), board.turn, size)
        assert {Search(board, **mode).run()[1:] for mode in MODES} == {(expected, True)}


@pytest.mark.parametrize("prune", [True, False], ids=["alphabeta", "minimax"])
@pytest.mark.parametrize(("size", "depth"), [(4, 3), (6, 3), (8, 3), (10, 3), (6, 1), (6, 2)])
def test_the_batched_minimax_plays_the_very_moves_of_the_plain_one(size, depth, prune):
    stages = [size * size - 4, size * size - 7, 9, 6, 4, 3, 2, 1]
    boards = [
        board for empties in stages for board in playable(size, empties, 8 if size < 8 else 2)
    ]
    boards += playable(size, size * size // 2, 1)
    agent = load_agent(f"{'alphabeta' if prune else 'minimax'}:{depth}", board_size=size)
    plain, batched = agent.opinions(boards), agent.opinions(boards, rl.Limit(only_moves=True))
    assert [one.square for one in batched] == [one.square for one in plain]
    assert {one.discs for one in batched} == {None}  # so they did come from the batch


@pytest.mark.slow
def test_the_main_line_ends_on_the_score_even_with_a_full_table(monkeypatch):
    monkeypatch.setattr(rl, "MAX_TABLE_ENTRIES", 5)
    passes = 0
    for seed in range(20):
        board = random_game(6, seed, 9)
        search, mover = Search(board), board.turn
        solution = search.run()
        assert solution.score == Search(board, shortcuts=False).run().score
        for square in search.main_line(solution):
            passes += square == rl.PASS
            board.play(square)
        assert board.is_over()
        assert lead_of(mover, board) == solution.score
    assert passes


def test_4x4_is_lost_by_ten(cli):
    (found,) = cli.json("solve start --board-size 4")
    assert (found["score"], found["exact"]) == (-10, True)


def test_scores_keep_their_sign_across_passes():
    board = Board.from_transcript(WHITE_PASSES_4X4 + " pass", 4)
    assert [-Search(board.after(move)).run().score for move in ("c1", "d1")] == [10, -4]
    assert load_agent("alphabeta:4", board_size=4).choose(board) == "c1"


@pytest.mark.parametrize("mode", MODES)
def test_an_evaluator_is_told_who_is_to_move_also_after_a_pass(mode):
    def blacks_lead(rules, own, opp, black):  # tells the colours apart, as disc_lead does not
        return rl.EVALUATORS["discs"](rules, own, opp, black) + (100 if black else -100)

    board = Board.from_transcript(BLACK_PASSES)
    assert Search(board, 2, blacks_lead, **mode).run().score == minimax(board, 2, blacks_lead)


def test_a_win_outranks_the_wildest_guess():
    board = Board.from_transcript(WIPE_OUT[:-2])
    agent = load_agent("alphabeta:1", evaluator=lambda board: -math.inf)
    assert agent.choose(board) == WIPE_OUT[-2:]


def test_the_usual_evaluator_likes_a_corner_and_not_the_square_beside_an_empty_one():
    rules, (own, opp) = Board().rules, Board().position
    gains = [
        rl.EVALUATORS["mobility"](rules, own | 1 << Board().square_of(square), opp)
        for square in ("a1", "b2")
    ]
    assert gains == [9 - 0.5 * 3, -3 - 0.5 * 8]  # less a half for each empty square it opens


def test_zero_is_a_value():
    def rate(board):  # for White, after Black's move
        return 0 if board.disc("f5") else 1

    assert load_agent("alphabeta:1", evaluator=rate).choose(Board()) == "f5"


@pytest.mark.parametrize("value", [None, "3", math.nan])
def test_an_evaluator_must_return_a_number(value):
    with pytest.raises(ReversiError, match="must return a number"):
        load_agent("alphabeta:1", evaluator=lambda board: value).choose(Board())


def test_a_finished_game_and_a_pass(cli):
    (over,) = cli.json(f"solve {WIPE_OUT}")
    assert (over["move"], over["score"], over["nodes"]) == (None, -64, 1)
    assert cli.json(f"solve {BLACK_PASSES} --depth 2")[0]["move"] == "pass"


def test_the_network_as_evaluator(cli, tiny):
    line = f"solve start --depth 3 --evaluator network --checkpoint {tiny}"
    (pruned,), (whole,) = cli.json(line), cli.json(line + " --no-prune")
    assert (pruned["score"], pruned["exact"]) == (whole["score"], False)


def test_one_ply_on_the_network_is_the_best_of_its_afterstates(tiny):
    board, network = random_game(4, 0, 9), rl.load_network(tiny)
    values = {move: -network.value(board.after(move)) for move in board.legal_moves()}
    (opinion,) = load_agent("alphabeta:1", tiny, evaluator="network").opinions([board])
    assert board.name_of(opinion.square) == max(values, key=values.get)
    (reply,) = load_agent("policy", network).opinions([board.after(max(values, key=values.get))])
    assert opinion.discs == pytest.approx(-reply.discs, abs=0.01)


def test_the_tree_marks_the_path_and_what_was_pruned(cli):
    pruned, whole = (cli(f"solve f5d6 --depth 3 --tree {flag}") for flag in ("", "--no-prune"))
    assert "(pruned)" in pruned
    assert "(pruned)" not in whole
    assert "with pruning, which saves" in whole
    for drawing in (pruned, whole):
        path = [line.split("-- * ")[1].split() for line in drawing.splitlines() if "-- * " in line]
        assert [side for side, *_ in path] == ["Black", "White", "Black"]
        assert len({value for *_, value in path}) == 1
        assert f"Main line  {' '.join(move for _, move, *_ in path)}\n" in drawing


@pytest.mark.parametrize(
    "job", ["start", "f5d6c3", "start --depth 9 --tree --no-prune", "start --depth 14 --no-prune"]
)
def test_a_job_too_big_is_refused_with_a_way_out(cli, job):
    assert "--depth" in cli.error(f"solve {job}")


def test_solve_takes_a_board_string_and_a_file(cli):
    board = Board.from_transcript(WHITE_PASSES_4X4 + " pass", 4)
    Path("two.obf").write_text(f"{board.to_string()}; C1:+10;\n{Board(4).to_string()};\n")
    assert cli.json(["solve", board.to_string()])[0]["move"] == "c1"
    assert cli.json(["solve", Board(4).to_string().replace(" ", "")])[0]["score"] == -10
    assert [found["score"] for found in cli.json("solve two.obf")] == [10, -10]


@pytest.mark.slow
def test_the_first_ffo_problems():
    for line in outside_data("positions/ffo-1-19.obf").read_text().splitlines()[:7]:
        position, _, listed = line.lower().partition(";")
        scores = {move: int(score) for move, score in re.findall(r"(\w\d):([-+]?\d+)", listed)}
        board = Board.from_string(position)
        square, score, _ = Search(board).run()
        assert score == scores[board.name_of(square)] == max(scores.values())


@pytest.mark.slow
def test_the_estimate_of_a_solve_is_within_a_factor_of_ten():
    (twenty,) = rl.read_games(ROOT / "tests/inputs/twenty-empties.obf")
    assert 390_000 < rl.estimated_nodes(twenty, None, True) < 39_000_000  # it takes 3.9 million
    for seed, (empties, depth) in enumerate([(12, None), (13, None), (40, 5), (55, 6)]):
        (search := Search(board := random_game(8, seed, empties), depth)).run()
        assert 0.1 < rl.estimated_nodes(board, depth, True) / search.nodes < 10
