"""A match: its openings, its statistics and its saved games."""

import dataclasses
import errno
import json
import math
import os
import re
import statistics
from pathlib import Path

import numpy as np
import pytest
from shortcuts import before_turns
from support import QUICK_EVAL, WHITE_PASSES_4X4, random_game, write_games

import reversi_rl as rl
from reversi_rl import Board, ReversiError, load_agent, play_match, read_games


def result_of(margins):
    return rl.MatchResult.of(
        list(zip(margins[::2], margins[1::2], strict=True)), len(margins), 0, 8
    )


@pytest.mark.parametrize("wins", [7, 10, 0])
def test_ten_games_give_a_wide_interval(wins):
    result = result_of([2] * wins + [-2] * (10 - wins))
    low, high = result.score_ci
    assert 0 <= low <= wins / 10 <= high <= 1
    assert high - low > 0.4
    assert math.isfinite(result.elo)


def test_a_clean_sweep_gives_only_the_bound_that_it_shows():
    won, lost = result_of([2] * 10), result_of([-2] * 10)
    assert f"Elo          {won.elo_ci[0]:+.0f} or more (95% interval; " in str(won)
    assert f"Elo          {lost.elo_ci[1]:+.0f} or less (95% interval; " in str(lost)


def test_the_statistics_of_a_known_match():
    result = result_of([10] * 70 + [0] * 10 + [-5] * 20)
    assert (result.wins, result.draws, result.losses, result.mean_margin) == (70, 10, 20, 6)
    assert result.score == 0.75
    assert result.score_ci == pytest.approx((0.6151, 0.8492), abs=1e-4)  # Wilson, 50 pairs
    assert result.elo == pytest.approx(190.8, abs=0.1)
    assert result.elo_ci == pytest.approx((81.4, 300.2), abs=0.2)
    assert result.margin_ci == pytest.approx((4.20, 7.80), abs=0.01)  # Student's t, 50 pairs


@pytest.mark.parametrize(("values", "t"), [([0, 2], 12.71), ([-1, 0, 1], 4.30), (range(5), 2.78)])
def test_few_values_get_students_t(values, t):
    error = statistics.stdev(values) / math.sqrt(len(values))
    result = result_of([value for value in values for _ in range(2)])  # a pair of games for each
    low, high = result.margin_ci
    assert (high - low) / 2 == pytest.approx(t * error, rel=0.02)


def test_each_opening_is_played_from_both_colours(cli):
    (result,) = cli.json(f"{QUICK_EVAL} --games 40 --save-games games.pgn")
    games, sides = read_games("games.pgn"), {}
    for game in games:
        sides.setdefault(game.transcript()[:8], []).append(game.players[0])
    assert [sorted(blacks) for blacks in sides.values()] == [["alphabeta:1", "alphabeta:2"]] * 20
    assert result["distinct_games"] == len({game.transcript() for game in games}) == 40
    margins = [g.margin() * (1 if g.players[0] == "alphabeta:1" else -1) for g in games]
    assert result["mean_margin"] == sum(margins) / 40
    assert result["wins"] == sum(margin > 0 for margin in margins)


def test_an_agent_draws_with_itself():
    agent = load_agent("alphabeta:1")
    result = play_match(agent, agent, games=10, board_size=6)
    assert (result.score, result.mean_margin, result.distinct_games) == (0.5, 0, 5)


def test_the_seed_decides_the_match(cli):
    line = "eval --agent greedy --opponent random --board-size 6 --games 10 --seed"
    assert cli(f"{line} 1") == cli(f"{line} 1") != cli(f"{line} 2").replace("seed 2", "seed 1")


def test_openings_have_six_plies_on_8x8(monkeypatch):
    """The first to be asked has Black in one game of each opening."""
    openings = []

    def note_and_stop(agent, boards):
        openings.extend(boards)
        raise KeyboardInterrupt

    before_turns(monkeypatch, "random", note_and_stop)
    with pytest.raises(KeyboardInterrupt):
        play_match(load_agent("random"), load_agent("random"), games=100)
    assert {len(board.transcript()) for board in openings} == {12}
    assert len({board.to_string() for board in openings}) == 50


def test_openings_from_a_file(cli):
    Path("openings.txt").write_text("c2b2\nb3d2\n")
    cli(f"{QUICK_EVAL} --games 4 --openings openings.txt --save-games out.txt")
    starts = sorted(game.transcript()[:4] for game in read_games("out.txt"))
    assert starts == ["b3d2", "b3d2", "c2b2", "c2b2"]


def test_an_archive_gives_its_first_moves_as_openings(cli):
    write_games(Path("archive.ggf"), [game := random_game(6, 0)])
    cli(f"{QUICK_EVAL} --games 2 --openings archive.ggf --save-games out.txt")
    assert {played.transcript()[:8] for played in read_games("out.txt")} == {game.transcript()[:8]}


def test_another_checkpoint_as_opponent(cli, tiny):
    (result,) = cli.json(f"eval --agent policy --checkpoint {tiny} --opponent-checkpoint {tiny}")
    assert (result["opponent"], result["games"], result["score"]) == ("policy", 100, 0.5)


def test_a_users_agent_cannot_cheat():
    class Meddler:
        def choose(self, board):
            board.push(move := board.legal_moves()[0])
            return move

    class Cheat:
        def choose(self, board):
            return "a1"

    assert play_match(Meddler(), load_agent("random"), games=2).games == 2
    with pytest.raises(ReversiError, match="Cheat chose an illegal move"):
        play_match(Cheat(), Meddler(), games=2)


@pytest.mark.parametrize("listed", ["C1:+10; D1:-4;", "c1:10", "+10; % by Edax"])
def test_scores_on_solved_positions(cli, monkeypatch, listed):
    board = Board.from_transcript(WHITE_PASSES_4X4 + " pass", 4)
    Path("solved.obf").write_text(f"% c1 +10\n{board.to_string()}; {listed}\n")
    (best,) = cli.json("eval --agent alphabeta:4 --positions solved.obf")
    assert best == {"positions": 1, "best_move_rate": 1, "mean_disc_loss": 0}
    monkeypatch.setattr(rl.Agent, "opinions", lambda *_: [rl.Opinion(board.square_of("d1"))])
    (worst,) = cli.json("eval --agent random --positions solved.obf")
    assert worst == {"positions": 1, "best_move_rate": 0, "mean_disc_loss": 14}


def test_saved_games_never_replace_a_network(cli, tiny):
    Path("network").write_bytes(tiny.read_bytes())
    assert "holds a checkpoint" in cli.error(f"{QUICK_EVAL} --save-games network")
    assert Path("network").read_bytes() == tiny.read_bytes()


def test_saved_games_keep_what_the_file_held(cli):
    for content, kept in ("the club's games", "club.pgn.old"), ("others", "club.pgn.old1"):
        Path("club.pgn").write_text(content)
        cli(f"{QUICK_EVAL} --games 2 --save-games club.pgn")
        assert Path(kept).read_text() == content
        assert kept in cli.err
    assert len(read_games("club.pgn")) == 2


def test_repeated_games_get_a_notice(cli):
    cli(f"{QUICK_EVAL} --games 8")
    assert "repeat" not in cli.err
    cli(f"{QUICK_EVAL} --games 40 --board-size 4")
    assert "repeat" in cli.err


@pytest.mark.parametrize("failing", [(os, "fsync"), (Path, "read_bytes")], ids=["write", "read"])
def test_a_failing_disk_is_an_error_and_the_result_is_still_printed(cli, monkeypatch, failing):
    def fail(*arguments):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    Path("club.pgn").write_text("the club's games")
    monkeypatch.setattr(*failing, fail)
    assert "Games        2 " in cli(f"{QUICK_EVAL} --games 2 --save-games club.pgn", status=1)
    assert re.fullmatch(f"error: .*{os.strerror(errno.EIO)}.*\n", cli.err)
    assert [path.read_text() for path in Path().iterdir()] == ["the club's games"]


def test_the_usual_opponent_takes_the_evaluator_too(cli):
    line = "eval --agent greedy --board-size 5 --games 4"
    usual = cli.json(f"{line} --evaluator discs")
    assert usual == cli.json(f"{line} --evaluator discs --opponent alphabeta:3") != cli.json(line)


def test_a_match_gives_its_boards_and_stays_plain_data():
    result = rl.play_match(load_agent("greedy", seed=0), load_agent("random", seed=0), 6, 4)
    assert [board.players[0] for board in result.boards] == ["greedy", "random"] * 3
    margins = [(-1) ** game * board.margin() for game, board in enumerate(result.boards)]
    assert np.mean(margins) == result.mean_margin
    assert all(Board.from_transcript(board.transcript(), 4).is_over() for board in result.boards)
    assert "boards" not in json.dumps(dataclasses.asdict(result))


@pytest.mark.parametrize("spec", ["random", "greedy", "minimax:1", "alphabeta:1"])
def test_a_match_is_on_the_board_that_an_agent_was_loaded_for(spec):
    def size_of(*agents, **options):
        return play_match(*agents, games=1, **options).boards[0].size

    for_4x4, for_any = load_agent(spec, board_size=4), load_agent("random")
    assert size_of(for_4x4, for_4x4) == size_of(for_4x4, for_any) == size_of(for_any, for_4x4) == 4
    assert size_of(for_4x4, for_4x4, board_size=5) == 5
    assert size_of(for_any, for_any) == 8


def test_an_agent_remembers_the_size_of_a_network_that_it_does_not_play_by(tiny):
    result = play_match(load_agent("greedy", tiny), load_agent("random"), games=1)
    assert result.boards[0].size == 4
