"""A flag that no player uses gets a notice, in every command and in `load_agent`."""

import re
from unittest import mock

import pytest

import reversi_rl as rl

KEYWORDS = {"move_time": 0.001, "c_puct": 1, "exact_empties": 2, "evaluator": "discs", "seed": 0}


def unused_in(text):
    return re.findall(r"(--[a-z-]+) does nothing here", text)


@pytest.mark.parametrize(
    ("spec", "used"),
    [
        ("random", ["seed"]),
        ("greedy", ["seed"]),
        ("level:1", ["seed"]),
        ("minimax:1", ["evaluator"]),
        ("alphabeta", ["evaluator"]),
        ("policy", []),
        ("mcts", ["move_time", "c_puct", "exact_empties"]),
        ("puct", ["move_time", "c_puct", "exact_empties"]),
        ("bestfirst", ["move_time", "exact_empties"]),
        ("mcts:5", ["c_puct", "exact_empties"]),
    ],
)
def test_load_agent_names_each_keyword_that_its_agent_does_not_use(capsys, tiny, spec, used):
    network = rl.load_network(tiny)
    rl.load_agent(spec, network)
    assert capsys.readouterr().err == ""

    rl.load_agent(spec, network, **KEYWORDS)
    unused = ["--" + name.replace("_", "-") for name in KEYWORDS if name not in used]
    assert unused_in(capsys.readouterr().err) == unused


@pytest.mark.parametrize(
    ("flags", "unused"),
    [
        ("--agent policy --exact-empties 12 --move-time 3", ["--move-time", "--exact-empties"]),
        ("--agent mcts:5 --mcts-sims 400", ["--mcts-sims"]),
        ("--agent mcts --mcts-sims 400 --move-time 0.001", ["--mcts-sims"]),
        ("--agent mcts --mcts-sims 2 --gtp-timeout 5", ["--gtp-timeout"]),
        ("--agent policy --evaluator discs --seed 3", []),  # for alphabeta:3, and the openings
        ("--agent policy --opponent greedy --evaluator discs", ["--evaluator"]),
        ("--agent policy --opponent puct --mcts-sims 2 --c-puct 1", []),
        ("--agent policy --opponent-checkpoint TINY --evaluator discs", ["--evaluator"]),
    ],
)
@pytest.mark.slow
def test_in_a_match_one_player_that_uses_a_flag_is_enough(cli, tiny, flags, unused):
    cli(f"eval --games 1 --checkpoint TINY {flags}".replace("TINY", tiny.as_posix()))
    assert unused_in(cli.err) == unused


@pytest.fixture
def no_server(monkeypatch, learning_bot):
    """`serve` then ends at once, and `bot` is handed its games."""
    monkeypatch.setattr(rl, "TableServer", mock.MagicMock())
    monkeypatch.setattr(rl.Table, "play_seat", lambda *_: None)


@pytest.mark.usefixtures("no_server")
@pytest.mark.parametrize(
    "line",
    [
        "eval --positions solved.obf --agent WORD",
        "rate random WORD --games 1",
        "rate random run.pt --games 1 --agent WORD",
        "play --human-first --agent WORD",
        "play --agent random --opponent WORD",
        "analyze a2 --exact-empties 0 --agent WORD",
        "gtp --agent WORD",
        "serve --quiet --color white --agent WORD",
        "bot --color black --games 1 --agent WORD",
        "bot --color black --games 1 --learn --agent WORD",
    ],
)
@pytest.mark.slow
def test_every_command_tells_of_it_once(cli, tmp_path, tiny, line):
    (tmp_path / "run.pt").write_bytes(tiny.read_bytes())
    (tmp_path / "solved.obf").write_text(f"{rl.Board(4).to_string()}; a2:-10", encoding="utf-8")
    for word, unused in ("puct:1", []), ("bestfirst:1", ["--c-puct"]):
        cli(f"{line.replace('WORD', word)} --checkpoint run.pt --c-puct 2")
        assert unused_in(cli.err) == unused


@pytest.mark.usefixtures("no_server")
@pytest.mark.parametrize("line", ["serve --quiet", "bot --color black --games 1 --learn"])
def test_a_command_with_no_agent_uses_none_of_them(cli, line):
    cli(f"{line} --board-size 4 --move-time 1")
    assert unused_in(cli.err) == ["--move-time"]


def test_an_exact_solve_uses_no_evaluator(cli):
    cli("solve a2a3a4c1 --board-size 4 --evaluator discs")
    assert unused_in(cli.err) == ["--evaluator"]
    cli("solve a2a3a4c1 --board-size 4 --evaluator discs --depth 1")
    assert unused_in(cli.err) == []
