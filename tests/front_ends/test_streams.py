"""Real processes cope with closed pipes, ended input and odd encodings."""

import subprocess
from pathlib import Path

import pytest
from support import busy_commands, finish, run, running


@pytest.mark.slow
def test_a_closed_pipe_is_quiet(tiny):
    for command, typed in busy_commands(tiny).items():
        with running(command) as process:
            process.stdin.write(typed)
            process.stdin.close()
            process.stdout.readline()
            process.stdout.close()
            assert process.wait(120) == 0
            assert "rror" not in process.stderr.read()


@pytest.mark.slow
def test_a_cp1252_terminal_and_bytes_that_are_not_text():
    options = {"env": {"PYTHONIOENCODING": "cp1252"}, "text": False}
    with running("play --agent greedy --human-first", **options) as process:
        result = finish(process, b"\x81\xff\n\xef\xbd\x86\nf5\n")
    assert b"Transcript: f5" in result.stdout
    Path("game.pgn").write_text('[Black "為則"]\n[Size "4"]\n1. a2 a3', encoding="utf-8")
    with running("analyze game.pgn", **options) as process:
        assert b"?? (Black)" in finish(process).stdout


@pytest.mark.slow
def test_end_of_input():
    for command, status in (("play --agent random", 0), ("gtp --agent random", 0), ("solve -", 2)):
        assert run(command, stdin=subprocess.DEVNULL).returncode == status
