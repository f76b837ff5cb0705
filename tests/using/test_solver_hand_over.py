"""When an agent hands its move over to the solver."""

import pytest
from support import before_calls, playable, shipped_network

import reversi_rl as rl
from reversi_rl import load_agent


@pytest.mark.parametrize("word", rl.SEARCHES)
@pytest.mark.slow
def test_no_solver_plays_unless_it_is_asked_for_and_named(cli, tiny, monkeypatch, word):
    solved = []
    before_calls(monkeypatch, rl.Search, "run", lambda search, *_: solved.append(search))
    line = f"eval --agent {word}:1 --checkpoint {tiny} --opponent random --games 2"
    assert cli.json(line)[0]["agent"] == load_agent(f"{word}:1", tiny).name == f"{word}:1"
    load_agent(f"{word}:1", tiny).opinions(playable(4, 3, 5))
    assert not solved

    name = f"{word}:1 with the solver from 6"
    assert cli.json(f"{line} --exact-empties 6 --save-games games.pgn")[0]["agent"] == name
    assert solved
    assert rl.read_games("games.pgn")[0].players == (name, "random")
    (rated,) = cli.json(f"rate random {word}:1 --checkpoint {tiny} --games 2 --exact-empties 6")
    assert [player["name"] for player in rated["players"]] == ["random", name]


@pytest.mark.parametrize("word", rl.SEARCHES)
def test_the_solver_takes_over_at_the_number_given(tiny, word):
    agent = load_agent(f"{word}:2", tiny, exact_empties=8)
    assert not any(opinion.exact for opinion in agent.opinions(playable(4, 9, 5)))
    late = playable(4, 8, 5)
    assert [o[1:3] for o in agent.opinions(late)] == [rl.Search(b).run()[1:] for b in late]


@pytest.mark.slow
def test_a_level_keeps_its_own_solver(cli):
    line = "eval --agent level:1 --opponent greedy --board-size 6 --games 4"
    assert cli.json(f"{line} --exact-empties 8") == cli.json(line)
    assert load_agent("level:10", shipped_network(6)).exact_empties == 12
