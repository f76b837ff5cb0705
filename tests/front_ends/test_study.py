"""The model that the terminal and the window share."""

import random

import pytest
from printed_games import games_in
from support import BLACK_PASSES, random_game

import reversi_rl as rl
from reversi_rl import Board, ReversiError


def study_of(game, move=None):
    """The person has Black."""
    record = game if isinstance(game, rl.Record) else rl.Record.of(game)
    return rl.Study(record, {"white": rl.load_agent("greedy")}, move)


def play(study, *moves):
    for move in moves:
        study.play(study.board.square_of(move))


def lines_of(study):
    return [game.transcript() for game in study.records()]


def test_a_place_is_a_move_number_also_after_a_pass():
    study = study_of(Board.from_transcript(BLACK_PASSES + "e3"), 9)
    assert (study.board.transcript(), study.board.turn) == (BLACK_PASSES, "white")
    with pytest.raises(ReversiError, match="no move 10"):
        study_of(study.record, 10)


@pytest.mark.parametrize("go_back", [rl.Study.undo, lambda study: study.go_to(2)])
def test_the_line_that_is_played_on_becomes_the_open_game_and_the_old_one_is_kept(go_back):
    play(study := study_of(Board()), "f5", "d6", "c3", "d3")
    go_back(study)
    assert lines_of(study) == ["f5d6c3d3"]
    play(study, "c4")
    assert (study.fork(), lines_of(study)) == (None, ["f5d6c4", "f5d6c3d3"])
    assert [game.event for game in study.records()] == ["", "Variation from move 3"]


def test_a_line_that_is_played_again_is_kept_once():
    play(study := study_of(Board()), "f5", "d6")
    study.go_to(0)
    play(study, "f5")
    assert lines_of(study) == ["f5", "f5d6"]
    play(study, "d6")
    assert lines_of(study) == ["f5d6"]


def test_a_game_that_was_opened_at_a_move_does_not_even_grow():
    study = study_of(Board.from_transcript("f5d6"), 1)
    study.go_to(2)
    play(study, "c3")
    assert (study.fork(), lines_of(study)) == (2, ["f5d6", "f5d6c3"])


def test_a_variation_that_is_changed_further_back_returns_to_there():
    study = study_of(Board.from_transcript("f5d6c3d3"), 4)
    play(study, "f4")
    study.go_to(1)
    play(study, "f6")
    study.back()
    assert (study.place, study.board.transcript(), study.fork()) == (1, "f5", None)


@pytest.mark.parametrize("size", [4, 6, 8, 10])
@pytest.mark.parametrize("from_a_position", [False, True])
def test_no_walk_changes_a_finished_game(size, from_a_position):
    chance, record = random.Random(size), random_game(size, 1)
    if from_a_position:
        start = record.turns()[3]
        rest = record.transcript().removeprefix(start.transcript())
        (record,) = games_in(f"{start.to_string()} {rest}", size)
    study = study_of(record)
    game = list(study.end.path)
    for _ in range(30):
        study.back()
        study.go_to(place := chance.randrange(len(game) - 1))
        for _ in range(chance.randint(1, 5)):
            if not study.board.is_over():
                play(study, chance.choice(study.board.legal_moves()))
        assert study.fork() == place
        assert study.line()[: place + 1] == game[: place + 1]
        study.back()
        assert study.shown is game[place]
    assert [place.game for place in study.end.path] == [*record.turns(), record]


def test_a_resignation_is_a_step_of_its_own_and_closes_the_game():
    play(study := study_of(Board()), "f5", "d6")
    assert study.play(rl.RESIGN) == "Black resigns. White wins."
    for one in study, study_of(study.end.game):
        assert [place.game.winner for place in one.end.path] == [None, None, None, "white"]
        one.go_to(2)
        play(one, "c3")
        assert (one.fork(), one.board.winner, one.end.game.winner) == (2, None, "white")


def test_a_variation_that_was_left_is_still_printed(cli):
    out = cli("play --start f5d6c3d3 --move 3 --agent greedy", "c5\nback\nquit\n")
    assert out.splitlines()[-2].startswith("Variation: f5d6c5")


def test_a_resignation_before_any_move_can_be_taken_back(cli):
    assert "Variation: f5" in cli("play --human-first --agent greedy", "resign\nundo\nf5\n")


def test_a_resignation_after_an_unwritten_pass_leaves_a_move_to_play():
    (game,) = games_in("d3c3b3b2f5a3a1c1 (White resigned)")
    assert all(place.game.moves for place in study_of(game).end.path[:-1])


@pytest.mark.parametrize(("move", "imposed"), [(9, 8), (8, 0), (6, 0)])
def test_a_game_stays_xot_as_long_as_its_opening_does(move, imposed):
    game = rl.Record.of(Board.from_transcript("f5f6e6d6c6e3f3f4g5b7"), imposed=8)
    study = study_of(game, move)
    for _ in range(5):
        play(study, study.board.legal_moves()[0])
        assert study.board.imposed == imposed
