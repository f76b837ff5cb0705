"""A run is never lost, and nothing spills a traceback. All with real processes."""

import itertools
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from faults import kill_repeatedly
from support import (
    TINY,
    episodes_of,
    finish,
    metrics_of,
    patched,
    run,
    running,
    served,
    wait_until,
)

import reversi_rl as rl

pytestmark = pytest.mark.slow


def has_metrics(name):
    """How many lines it has after the untrained network's."""
    return Path(name).exists() and max(0, Path(name).read_text().count("\n") - 1)


def test_a_killed_run_continues(tmp_path):
    kill_repeatedly(tmp_path, 2)


def test_a_file_size_limit_keeps_the_previous_checkpoint(tiny):
    Path("run.pt").write_bytes(tiny.read_bytes())
    result = run(
        f"train {TINY} --episodes 50 --checkpoint run.pt",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)),
    )
    assert result.returncode == 1
    assert "run.pt: File too large" in result.stderr
    assert Path("run.pt").read_bytes() == tiny.read_bytes()
    assert os.listdir() == ["run.pt"]


def test_a_second_trainer_is_refused(cli):
    with running(f"train {TINY} --eval-every 50 --checkpoint run.pt"):
        wait_until(lambda: has_metrics("run.jsonl"))
        for flags in ("", "--overwrite"):
            assert "another run" in cli.error(f"train {TINY} --checkpoint run.pt {flags}")


def test_a_closed_pipe_stops_a_run_like_ctrl_c():
    with running(f"train {TINY} --eval-every 100 --checkpoint run.pt") as process:
        wait_until(lambda: has_metrics("run.jsonl"))
        process.stderr.close()
        assert process.wait(120) == 130
    assert episodes_of("run.pt") == metrics_of("run.pt")[-1]["episodes"] > 0
    assert not rl.load_checkpoint("run.pt").training["progress"]["finished"]


def test_time_asleep_is_not_training_time():
    with running(f"train {TINY} --eval-every 50 --checkpoint run.pt") as process:
        wait_until(lambda: has_metrics("run.jsonl"))
        process.send_signal(signal.SIGSTOP)
        time.sleep(3)
        lines = has_metrics("run.jsonl")
        process.send_signal(signal.SIGCONT)
        wait_until(lambda: has_metrics("run.jsonl") > lines + 1)
    seconds = [line["seconds"] for line in metrics_of("run.pt")]
    assert max(later - earlier for earlier, later in itertools.pairwise(seconds)) < 3


def test_a_second_ctrl_c_ends_a_round_that_takes_for_ever():
    stuck = patched("rl.Run.play = lambda *_: (open('stuck', 'w').close(), rl.time.sleep(999))")
    with running(f"train {TINY} --checkpoint run.pt", program=stuck) as process:
        wait_until(Path("stuck").exists)
        wait_until(lambda: process.send_signal(signal.SIGINT) or process.poll())
        assert finish(process).returncode == 130
    assert episodes_of("run.pt") == 0


def test_lack_of_memory_is_one_line_with_the_flags_to_lower():
    cap = 2 * 2**30
    result = run(
        "train --board-size 6 --network conv --width 256 --depth 16 --batch-size 8192 --threads 1 "
        "--eval-games 1",
        program=patched("rl.Run.play = lambda *_: rl.torch.ones(2**31)"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap)),
    )
    assert result.returncode == 1
    assert result.stderr.endswith("error: out of memory; lower --batch-size, --width or --depth\n")


@pytest.mark.parametrize("kind", [signal.SIGINT, signal.SIGHUP])
def test_eval_saves_its_games_although_nobody_is_left_to_read(kind):
    engine = Path(__file__).with_name("fake_engine.py")
    line = ["eval", "--agent", "random", "--board-size", 4, "--games", 6, "--save-games", "so.pgn"]
    with running([*line, "--opponent", f"gtp:{sys.executable} {engine} stall"]) as process:
        wait_until(Path("misbehaving").exists)
        process.stdout.close()
        process.stderr.close()
        process.send_signal(kind)
        assert process.wait(120) == 130
    assert len(rl.read_games("so.pgn")) == 2


def test_ctrl_c_in_eval_reports_the_games_so_far():
    engine = Path(__file__).with_name("fake_engine.py")
    line = ["eval", "--agent", "random", "--board-size", 4, "--games", 6, "--save-games", "so.txt"]
    with running([*line, "--opponent", f"gtp:{sys.executable} {engine} stall"]) as process:
        wait_until(Path("misbehaving").exists)
        process.send_signal(signal.SIGINT)
        result = finish(process)
    assert result.returncode == 130
    assert "Games        2 " in result.stdout
    assert len(rl.read_games("so.txt")) == 2


def busy_commands(tiny):
    """Commands that go on printing or waiting, each with its input."""
    Path("many.txt").write_text("a2a3a4c1\n" * 3000)
    return {
        f"analyze many.txt --checkpoint {tiny}": "",
        "solve many.txt --board-size 4": "",
        "play --agent random": "help\n" * 2000,
        "gtp --agent random": "showboard\n" * 2000,
    }


def test_a_closed_pipe_is_quiet(tiny):
    for command, typed in busy_commands(tiny).items():
        with running(command) as process:
            process.stdin.write(typed)
            process.stdin.close()
            process.stdout.readline()
            process.stdout.close()
            assert process.wait(120) == 0
            assert "rror" not in process.stderr.read()


def test_ctrl_c_is_quiet(tiny):
    for command, typed in busy_commands(tiny).items():
        with running(command) as process:
            process.stdin.write(typed[:50])
            process.stdin.flush()
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            process.stdout.read()
            assert process.wait(120) == 130
            assert "rror" not in process.stderr.read()


def test_ctrl_c_stops_a_server_and_a_waiting_bot():
    with (
        served("--board-size 4") as (server, url),
        running(f"bot --color white --learn --url {url}") as bot,
    ):
        assert "Learning in" in bot.stderr.readline()
        for process in (bot, server):
            process.send_signal(signal.SIGINT)
            assert finish(process).returncode == 130


def test_a_cp1252_terminal_and_bytes_that_are_not_text():
    options = {"env": {"PYTHONIOENCODING": "cp1252"}, "text": False}
    with running("play --agent greedy --human-first", **options) as process:
        result = finish(process, b"\x81\xff\n\xef\xbd\x86\nf5\n")
    assert b"Transcript: f5" in result.stdout
    Path("game.pgn").write_text('[Black "為則"]\n[Size "4"]\n1. a2 a3')
    with running("analyze game.pgn", **options) as process:
        assert b"?? (Black)" in finish(process).stdout


def test_end_of_input():
    for command, status in (("play --agent random", 0), ("gtp --agent random", 0), ("solve -", 2)):
        assert run(command, stdin=subprocess.DEVNULL).returncode == status


def test_endless_input_is_refused_under_a_cap_on_memory():
    cap = 3 * 2**30
    result = run(
        "solve /dev/zero", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    )
    assert result.returncode == 2
    assert "limit of 256 MB" in result.stderr
