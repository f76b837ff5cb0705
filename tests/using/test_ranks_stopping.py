"""A signal or a death on one rank stops them all, and the run is kept."""

import contextlib
import fcntl
import os
import signal
import sys
import termios
import time
from pathlib import Path

import pytest
from ranks import SMALL, TRAIN
from support import TINY_FLAGS, before_calls, episodes_of, is_running, patched, running, wait_until

import reversi_rl as rl

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.mark.slow
@pytest.mark.parametrize("rank", [0, 1])
def test_sigterm_to_any_rank_saves_once_and_ends_all(cli, monkeypatch, helpers, rank):
    def terminate(*_):
        os.kill(helpers[0].pid if rank else os.getpid(), signal.SIGTERM)

    saves = []
    monkeypatch.setattr(rl, "SAVE_SECONDS", 1000)
    before_calls(monkeypatch, rl.Run, "learn", terminate, only=3)
    before_calls(
        monkeypatch, rl.RunFiles, "save", lambda _, run, *kept: saves.append(run.progress.episodes)
    )
    cli.main(f"{SMALL} --ranks 2 --episodes 100000", status=130)
    assert saves == [0, episodes_of("run.pt")] != [0, 0]
    assert cli.err.count("Saved run.pt") == 1


@pytest.mark.slow
def test_a_killed_helper_ends_the_run_and_the_last_save_stands(cli, monkeypatch, helpers):
    def kill(*_):
        saved.append(Path("run.pt").read_bytes())
        helpers[0].kill()

    saved = []
    with monkeypatch.context() as patch:
        patch.setattr(rl, "SAVE_SECONDS", 0)
        before_calls(patch, rl.Ranks, "average", kill, only=3)
        error = cli.error(f"{TRAIN} --ranks 2 --episodes 200", status=1)
    assert "the last save stands" in error
    assert [Path("run.pt").read_bytes()] == saved
    assert episodes_of("run.pt") > 0
    cli(TRAIN)
    assert "Finishing an unfinished run" in cli.err


@pytest.mark.slow
def test_ctrl_c_while_ranks_start_ends_them(monkeypatch, helpers):
    before_calls(monkeypatch, rl, "piped_process", lambda *_: signal.raise_signal(signal.SIGINT), 2)
    with pytest.raises(KeyboardInterrupt):
        rl.train(**TINY_FLAGS, ranks=3)
    assert len(helpers) == 1


@contextlib.contextmanager
def on_a_terminal():
    """A real run on two ranks, once it is under way: its terminal, its process and its helper."""
    ours, theirs = os.openpty()
    noting = patched(
        "rl.RANK_BYTES = 1; rl.SAVE_SECONDS = 1000; "
        "save, start = rl.RunFiles.save, rl.piped_process; "
        "rl.RunFiles.save = lambda *args: (print(file=open('saves', 'a')), save(*args)); "
        "rl.piped_process = lambda *args: "
        "(helper := start(*args), rl.Path('helper').write_text(str(helper.pid)))[0]"
    )
    os.mkdir("scratch")
    options = dict.fromkeys(("stdin", "stdout", "stderr"), theirs) | {
        "env": {"TMPDIR": os.path.abspath("scratch")},
        "start_new_session": True,
        "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    }
    with (
        open(ours, "r+b", buffering=0) as terminal,
        running(f"{TRAIN} --ranks 2 --minutes 10", program=noting, **options) as process,
    ):
        os.close(theirs)
        while not (Path("run.jsonl").exists() and Path("run.jsonl").read_text().count("\n") > 1):
            terminal.read(4096)
        yield terminal, process
        assert process.poll() is not None
    wait_until(lambda: not is_running(Path("helper").read_text()), 10)
    assert list(Path("scratch").glob("tmp*")) == []


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["ctrl-c", "closed"])
def test_the_terminal_stops_all_ranks_with_one_save(ending):
    with on_a_terminal() as (terminal, process):
        if ending == "closed":
            terminal.close()
        else:
            terminal.write(b"\x03")
        assert process.wait(120) == 130
    assert Path("saves").read_text() == "\n" * 2  # the first is at the start
    assert episodes_of("run.pt") >= 100


@pytest.mark.slow
def test_killing_the_first_rank_leaves_no_other(cli):
    with on_a_terminal() as (_, process):
        process.kill()
        process.wait()
    cli(f"{TRAIN} --episodes 20")
    assert "Finishing an unfinished run" in cli.err


@pytest.mark.slow
def test_a_second_ctrl_c_ends_a_run_whose_helper_has_stalled():
    with on_a_terminal() as (terminal, process):
        os.kill(int(Path("helper").read_text()), signal.SIGSTOP)
        for _ in range(2):
            time.sleep(1)  # signals that come together count as one
            terminal.write(b"\x03")
        assert process.wait(30) == 130


@pytest.mark.slow
def test_a_stop_reaches_a_helper_in_the_middle_of_its_round(cli, monkeypatch, helpers):
    """Its round alone would outlast the timeout, which is an error."""
    monkeypatch.setattr(rl.Ranks, "TALKING", rl.timedelta(seconds=10))
    before_calls(monkeypatch, rl.Run, "play", lambda *_: signal.raise_signal(signal.SIGTERM))
    slow = "--board-size 8 --width 8 --algo alphazero --train-sims 1600 --eval-games 1"
    cli.main(f"train {slow} --ranks 2 --episodes 10000", status=130)
