"""The manual's code, commands, flags and links are true."""

import re
import shlex

import pytest
from support import ROOT

import reversi_rl as rl

PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in [
        ROOT / "README.md",
        *sorted(ROOT.glob("docs/*.md")),
        ROOT / "checkpoints/README.md",
    ]
}


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
@pytest.mark.slow
def test_the_python_examples_run_and_print_what_they_say(page, capsys):
    examples = re.findall(r"```python\n(.*?)```", PAGES[ROOT / page], re.DOTALL)
    promised = re.findall(r"^print\(.*\)  # (.*)", "".join(examples), re.MULTILINE)
    exec("\n".join(examples), {})
    assert promised
    assert set(promised) <= set(capsys.readouterr().out.splitlines())


def test_every_command_in_the_manual_parses():
    lines = re.findall(
        r"^\S.*reversi_rl\.py ([a-z][^#`\n]*)$", "".join(PAGES.values()), re.MULTILINE
    )
    for line in lines:
        rl.parsed(shlex.split(line))
    assert {line.split()[0] for line in lines} == set(rl.COMMANDS)


def commands_on(page):
    """The lines of its shell blocks, and the commands that stand inside its sentences."""
    blocks = re.findall(r"```(?:sh|bash|bat)\n(.*?)```", page, re.DOTALL)
    lines = [line.strip() for block in blocks for line in block.splitlines()]
    prose = re.sub(r"```.*?```", "", page, flags=re.DOTALL)
    spans = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose)]
    starts_a_program = r"(\w+=\S* )*(python3?|pip3?|curl|torchrun|reversi-rl) "
    return lines + [span for span in spans if re.match(starts_a_program, span)]


def works_in_cmd_and_sh(command):
    unquoted = re.sub(r'"[^"]*"', "", command)
    faults = [
        re.search(r"\bpython3\b|\.venv", command),  # each system has its own
        re.match(r"\w+=|export |set ", command),  # and its own way to set a variable
        re.search(r"[$%`]", command),  # one shell expands these, even inside quotes
        re.search(r"['#;&\\^]", unquoted),  # these mean something to only one shell
    ]
    return not any(faults)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.relative_to(ROOT).as_posix())
def test_every_command_can_be_typed_in_cmd_and_in_sh(page):
    commands = commands_on(PAGES[page])
    if page == ROOT / "README.md":  # which has a set-up for each system
        commands = [command for command in commands if ".venv" not in command]
    assert [command for command in commands if not works_in_cmd_and_sh(command)] == []


@pytest.mark.parametrize(
    "page",
    [
        "```sh\npython3 reversi_rl.py train\n```",
        "```sh\npython reversi_rl.py train  # five minutes\n```",
        "```sh\ncurl -d '{x=3}' localhost\n```",
        "```sh\npython reversi_rl.py train && python reversi_rl.py eval\n```",
        "Run `this`, and then `PYTHONPATH=. python\ndocs/examples/lab.py`.",
    ],
)
def test_a_command_for_only_one_shell_is_found(page):
    (command,) = commands_on(page)
    assert not works_in_cmd_and_sh(command)


def test_the_readme_shows_the_three_commands_first():
    assert commands_on(PAGES[ROOT / "README.md"])[:3] == [
        "python reversi_rl.py train",
        "python reversi_rl.py eval --agent mcts",
        "python reversi_rl.py play --human-first",
    ]


@pytest.mark.parametrize("command", rl.COMMANDS)
def test_every_flag_is_in_the_manual(cli, command):
    flags = cli.flags(command)
    assert flags
    for flag in flags:
        assert re.search(f"`--{flag}[ `]", PAGES[ROOT / "docs/commands.md"]), flag


def test_every_link_leads_somewhere():
    for path, text in PAGES.items():
        for name, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", text):
            target = (path.parent / name).resolve() if name else path
            assert target.exists(), name
            headings = PAGES.get(target, "").lower().replace("'", "")
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in headings, anchor


def test_ci_runs_the_readmes_test_command():
    last_line = (ROOT / ".ci/run").read_text(encoding="utf-8").splitlines()[-1]
    assert last_line in PAGES[ROOT / "README.md"].splitlines()
