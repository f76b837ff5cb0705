"""Each command's --help: its groups, their order, and that it is true for that command."""

import re
import shlex

import pytest

import reversi_rl as rl

every_command = pytest.mark.parametrize("command", rl.COMMANDS)


@pytest.fixture
def help_of(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(rl.sys, "argv", ["reversi_rl.py"])

    def printed(command):
        with pytest.raises(SystemExit):
            rl.run_command([command, "--help"])
        return capsys.readouterr().out

    return printed


def groups_in(text):
    """The flags under each heading."""
    groups = [re.findall(r"(?m)^  (--[a-z-]+)", paragraph) for paragraph in text.split("\n\n")]
    return [flags for flags in groups if flags]


def entry_for(flag, text):
    """What the help says of a flag, as one line."""
    lines = re.search(rf"(?m)^  {flag}\s.*(\n   .*)*", text)[0]
    return " ".join(lines.split())


@every_command
def test_it_shows_defaults_and_an_example_that_parses(help_of, command):
    text = help_of(command)
    assert "(default:" in text
    example = re.search(rf"example: .*? ({command}\b.*)", text)[1]
    function, _ = rl.COMMANDS[command]
    assert rl.parsed(shlex.split(example)).command == function


@every_command
def test_its_groups_are_short_and_its_lines_fit_80_columns(help_of, command):
    text = help_of(command)
    assert max(map(len, groups_in(text))) <= 10

    prose = [line for line in text.splitlines() if not line.startswith("example:")]
    assert [line for line in prose if len(line) > 80] == []


@pytest.mark.parametrize(
    ("command", "common"),
    [
        ("train", {"--minutes", "--episodes", "--board-size", "--checkpoint"}),
        ("eval", {"--agent", "--opponent", "--checkpoint"}),
        ("play", {"--human-first", "--level", "--agent"}),
        ("gui", {"--human-first", "--level", "--agent"}),
        ("serve", {"--port", "--color"}),
        ("bot", {"--color", "--url", "--learn"}),
    ],
)
def test_the_common_flags_come_first(help_of, command, common):
    first, *_, last = groups_in(help_of(command))
    assert common <= set(first)
    assert not {"--gtp-timeout", "--device", "--threads"} & set(first)
    assert "--device" in last


@pytest.mark.parametrize(
    ("command", "flag", "words"),
    [
        ("eval", "--checkpoint", "(default: yours"),
        ("analyze", "--checkpoint", "(default: the shipped one"),
        ("play", "--checkpoint", "a level prefers the shipped one"),
        ("analyze", "--move-time", "for each position"),
        ("analyze", "--agent", "(default: bestfirst)"),
        ("rate", "--agent", "(default: policy)"),
        ("bot", "--board-size", "the server's"),
        ("eval", "--opponent-checkpoint", "the opponent's network"),
        ("eval", "--agent", "puct[:N]"),
        ("eval", "--c-puct", "1.5 for puct"),
        ("train", "--eval-games", "0 turns them off"),
        ("train", "--eval-games", "the last: 400"),
    ],
)
def test_it_says_what_is_true_for_that_command(help_of, command, flag, words):
    assert words in entry_for(flag, help_of(command))


def test_rate_offers_for_a_checkpoint_only_agents_that_use_one(help_of):
    assert "random" not in entry_for("--agent", help_of("rate"))
