"""The help, the messages and the usage errors of the command line."""

import itertools
import re

import pytest
import tqdm.std
from support import TINY


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "COMMAND"),
        ("dance", "dance"),
        ("train --min 1", "--min"),
        ("train --minutes nan", "--minutes"),
        ("train --minutes -1", "--minutes"),
        ("train --episodes 1.5", "whole number"),
        ("train --batch-size 0", "--batch-size"),
        ("train --board-size 17", "4 to 16"),
        ("train --shaping inf", "--shaping"),
        ("train --epsilon 0.2", "--algo dqn"),
        ("eval --games 0", "--games"),
        ("eval --agent mcts:0", "simulations"),
        ("eval --agent mcts:many", "not an agent"),
        ("eval --agent random:3", "not an agent"),
        ("eval --agent minimax:30", "lower depth"),
        ("eval --agent random --opponent ''", "not empty"),
        ("eval --agent random --checkpoint ''", "not empty"),
        ("eval --agent random --openings ''", "not empty"),
        ("eval --agent random --save-games .", "cannot write"),
        ("eval --positions x.obf --opponent random", "drop --opponent"),
        ("play --human-first --agent-first", "not allowed"),
        ("play --move-time 0", "--move-time"),
        ("play game.pgn", "play --help"),
        ("play --level 11", "1 to 10"),
        ("play --level 3 --agent random", "drop it"),
        ("play --opponent random --human-first", "you only watch"),
        ("play --agent random --opponent nobody", "not an agent"),
        ("play --game 2", "--start"),
        ("play --move 2", "--start"),
        ("play --agent random --start f5d6 --move 3", "no move 3: the game has 2 moves"),
        ("solve f5d6 --move 3", "no move 3: the game has 2 moves"),
        ("solve f5d6 --move 0", "--move"),
        ("eval --agent level", "not an agent"),
        ("eval --agent puct:0", "simulations"),
        ("eval --agent puct --c-puct -1", "--c-puct"),
        ("eval --agent puct --c-puct nan", "--c-puct"),
        ("play --c-puct much", "--c-puct"),
        ("eval --agent level:11", "1 to 10"),
        ("train --episodes 1 --eval-games -1", "--eval-games"),
        ("rate random", "two players"),
        ("rate random nothing.pt", "nothing.pt"),
        ("train --train-sims 8", "--algo alphazero"),
        ("solve start --tree --json", "without --json"),
        ("serve --agent random --port 0", "--color"),
    ],
)
def test_bad_usage_gets_one_line(cli, line, message):
    assert message in cli.error(line)
    assert cli.err.count("\n") == 1


def test_text_from_a_file_cannot_steer_the_terminal(cli, tmp_path):
    (tmp_path / "game.pgn").write_text('[Black "\x1b[2Jx"]\n[Size "4"]\n1. a2')
    assert "\x1b" not in cli("analyze game.pgn")
    assert "\x1b" not in cli.error(["solve", "f5\x1b[2J"])


@pytest.mark.parametrize("text", [".....OX..XO....OX", "----/-OX-/-XO-/---O/X"])
def test_a_board_string_is_taken_for_neither_a_file_nor_a_flag(cli, text):
    assert cli.json(["solve", text]) == cli.json(["solve", "-----OX--XO----O X"])
    assert "4 and 8" in cli.error(["solve", text, "--board-size", "8"])
    assert "not an agent" in cli.error(["analyze", text, "--agent", "nonsense"])


def test_empty_input_is_not_the_start_position(cli):
    assert "no game found" in cli.error(["solve", "", "--depth", "1"])


def test_the_script_alone_names_the_three_commands_to_start_with(cli):
    assert re.search("train'.*eval --agent mcts'.*play --human-first'", cli.error(""))


def test_a_files_name_stays_one_line_of_text_in_every_message(cli):
    name = "a\x1b[2J\nb"
    for line in (
        [*f"train {TINY} --episodes 1".split(), "--checkpoint", name],
        ["eval", "--checkpoint", name, "--games", 2, "--save-games", f"{name}.sgf"],
    ):
        shown = cli(line) + cli.err
        assert "a [2J b" in shown
        assert "\x1b" not in shown
        assert "\nb" not in shown
    assert "as SGF" in cli.err


def test_a_log_gets_a_line_of_progress_now_and_then(cli, monkeypatch):
    line = "eval --agent random --opponent random --board-size 4 --games 2"
    cli(line)
    assert cli.err == ""
    monkeypatch.setattr(tqdm.std, "time", itertools.count(0, 3).__next__)
    cli(line)
    assert 1 < len(re.findall(r"(?m)^\d+%.*games", cli.err)) < 12
    assert "\r" not in cli.err
