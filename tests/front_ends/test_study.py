"""The model that the terminal and the window share."""

import random

import pytest
from printed_games import games_in
from support import BLACK_PASSES, random_game

import reversi_rl as rl
from reversi_rl import Board, ReversiError


def play(study, *moves):
    for move in moves:
        study.play(study.board.square_of(move), ("Ann", "Bob"))


def test_a_place_is_a_move_number_also_after_a_pass():
    study = rl.Study(Board.from_transcript(BLACK_PASSES + "e3"), 9)
    assert (study.board.transcript(), study.board.turn) == (BLACK_PASSES, "white")
    with pytest.raises(ReversiError, match="no move 10"):
        rl.Study(study.record, 10)


def test_after_an_undo_another_move_replaces_the_end_of_an_open_game():
    play(study := rl.Study(Board()), "f5", "d6", "c3", "d3")
    study.undo(["black"])
    play(study, "c4")
    assert (study.fork, study.game[-1].transcript()) == (None, "f5d6c4")


def test_after_a_step_back_a_move_is_a_variation_even_in_an_open_game():
    play(study := rl.Study(Board()), "f5", "d6", "c3", "d3")
    study.go_to(2)
    play(study, "c4")
    assert (study.fork, study.game[-1].transcript()) == (2, "f5d6c3d3")


def test_a_variation_that_is_changed_further_back_returns_to_there():
    study = rl.Study(Board.from_transcript("f5d6c3d3"), 4)
    play(study, "f4")
    study.go_to(1)
    play(study, "f6")
    study.back()
    assert (study.place, study.board.transcript(), study.fork) == (1, "f5", None)


@pytest.mark.parametrize("size", [4, 6, 8, 10])
@pytest.mark.parametrize("from_a_position", [False, True])
def test_no_walk_changes_a_finished_game(size, from_a_position):
    chance, record = random.Random(size), random_game(size, 1)
    if from_a_position:
        start = record.turns()[3]
        rest = record.transcript().removeprefix(start.transcript())
        (record,) = games_in(f"{start.to_string()} {rest}", size)
    study = rl.Study(record)
    for _ in range(30):
        study.back()
        study.go_to(place := chance.randrange(len(study.game) - 1))
        for _ in range(chance.randint(1, 5)):
            if not study.board.is_over():
                play(study, chance.choice(study.board.legal_moves()))
        assert study.fork == place
        assert study.line[: place + 1] == study.game[: place + 1]
        study.back()
        assert study.board is study.game[place]
    assert study.game == [*record.turns(), record]


def test_a_resignation_is_a_step_of_its_own_and_closes_the_game():
    play(study := rl.Study(Board()), "f5", "d6")
    assert study.play(None, ("Ann", "Bob")) == "Black resigns. White wins."
    for one in study, rl.Study(study.game[-1]):
        assert [board.resigned for board in one.game] == ["", "", "", "black"]
        one.go_to(2)
        play(one, "c3")
        assert (one.fork, one.board.resigned, one.game[-1].resigned) == (2, "", "black")


def test_a_variation_that_was_left_is_still_printed(cli):
    out = cli("play --start f5d6c3d3 --move 3 --agent greedy", "c5\nback\nquit\n")
    assert out.splitlines()[-2].startswith("Variation: f5d6c5")


def test_a_resignation_before_any_move_can_be_taken_back(cli):
    assert "Variation: f5" in cli("play --human-first --agent greedy", "resign\nundo\nf5\n")


def test_a_resignation_after_an_unwritten_pass_leaves_a_move_to_play():
    (game,) = games_in("d3c3b3b2f5a3a1c1 (White resigned)")
    assert all(board.moves for board in rl.Study(game).game[:-1])


@pytest.mark.parametrize(("move", "imposed"), [(9, 8), (8, 0)])
def test_a_game_stays_xot_as_long_as_its_opening_does(move, imposed):
    game = rl.Board.from_transcript("f5f6e6d6c6e3f3f4g5b7")
    game.imposed = 8
    study = rl.Study(game, move)
    play(study, study.board.legal_moves()[0])
    assert study.board.imposed == imposed
