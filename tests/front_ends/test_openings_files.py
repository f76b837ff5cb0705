"""`--openings` reads a file of games in a way of its own."""

from pathlib import Path

import pytest
from game_files import INPUTS, SUFFIXES, read
from support import random_game, write_games

from reversi_rl import read_games


def games_from(cli, openings, count):
    match = f"eval --agent greedy --opponent greedy --games {count}"
    cli(f"{match} --openings {openings} --save-games out.txt")
    return sorted(game.transcript() for game in read_games("out.txt"))


def test_lines_that_could_be_one_game_are_an_opening_each(cli):
    Path("openings.txt").write_bytes((INPUTS / "one-game-or-two.txt").read_bytes())
    games = games_from(cli, "openings.txt", 4)
    assert all(game.startswith("d3c3e6d6c5b4c6d7e8f7") for game in games[:2])
    assert [game[:4] for game in games[2:]] == ["f5f4", "f5f4"]


def test_lines_that_are_legal_only_as_one_game_are_one_opening(cli):
    Path("openings.txt").write_text("f5 d6\nc3 d3\n", encoding="utf-8")
    assert [game[:8] for game in games_from(cli, "openings.txt", 2)] == ["f5d6c3d3"] * 2


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_resigned_game_gives_only_its_first_moves(cli, suffix):
    moves = random_game(8, 0, empties=20).transcript()
    write_games(Path("resigned" + suffix), read(f"{moves} (Black resigned)"))
    games = games_from(cli, "resigned" + suffix, 2)
    assert [game[:12] for game in games] == [moves[:12]] * 2
    assert not any(game.startswith(moves) for game in games)
