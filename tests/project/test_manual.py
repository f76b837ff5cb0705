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
    assert (ROOT / ".ci/run").read_text().splitlines()[-1] in PAGES[ROOT / "README.md"].splitlines()
