"""A signal or a death on one rank stops them all, and the run is kept."""

import contextlib
import os
import signal
import sys
import threading
import time
from pathlib import Path

import pytest
from ranks import SMALL, TRAIN, running_ranks, saves, two_ranks
from support import (
    ON_WINDOWS,
    TINY_FLAGS,
    before_calls,
    episodes_of,
    finish,
    has_metrics,
    needs_posix,
    send_ctrl_c,
    wait_until,
)

import reversi_rl as rl


@needs_posix("SIGTERM")
@pytest.mark.slow
@pytest.mark.parametrize("rank", [0, 1])
def test_sigterm_to_any_rank_saves_once_and_ends_all(cli, monkeypatch, helpers, rank):
    def terminate(*_):
        os.kill(helpers[0].pid if rank else os.getpid(), signal.SIGTERM)

    saved_at = []
    monkeypatch.setattr(rl, "SAVE_SECONDS", 1000)
    before_calls(monkeypatch, rl.Run, "learn", terminate, only=3)
    before_calls(
        monkeypatch,
        rl.RunFiles,
        "save",
        lambda _, run, *kept: saved_at.append(run.progress.episodes),
    )
    cli.main(f"{SMALL} --ranks 2 --episodes 100000", status=130)
    assert saved_at == [0, episodes_of("run.pt")] != [0, 0]
    assert cli.err.count("Saved run.pt") == 1


@pytest.mark.slow
@pytest.mark.windows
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
    def press_ctrl_c(*_, **__):
        signal.raise_signal(signal.SIGINT)

    before_calls(monkeypatch, rl, "piped_process", press_ctrl_c, only=2)
    with pytest.raises(KeyboardInterrupt):
        rl.train(**TINY_FLAGS, ranks=3, episodes=100)
    assert len(helpers) == 1


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [0, 2], ids=["at once", "once it has sent its weights"])
def test_a_helpers_death_is_noticed_in_the_middle_of_a_round(cli, monkeypatch, helpers, seconds):
    def kill(*_):
        time.sleep(seconds)
        assert helpers[0].poll() is None
        helpers[0].kill()
        helpers[0].wait()

    def move_slowly(*_, **__):
        time.sleep(0.2)  # for the thread that reads the pipe

    learned = []
    before_calls(monkeypatch, rl.Run, "play", kill, only=1)
    before_calls(monkeypatch, rl.LEARNERS["lookahead"], "pick", move_slowly)
    before_calls(monkeypatch, rl.Run, "learn", lambda *args: learned.append(args))
    assert "a rank has ended" in cli.error(f"{SMALL} --ranks 2 --episodes 1000", status=1)
    assert learned == []


@contextlib.contextmanager
def on_a_terminal():
    """A real run on two ranks, once it is under way: its terminal and its process."""
    import fcntl
    import termios

    ours, theirs = os.openpty()
    os.set_blocking(ours, False)
    options = dict.fromkeys(("stdin", "stdout", "stderr"), theirs) | {
        "start_new_session": True,
        "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    }
    with (
        open(ours, "r+b", buffering=0) as terminal,
        two_ranks(meanwhile=lambda: terminal.read(4096), **options) as process,
    ):
        os.close(theirs)
        yield terminal, process


@needs_posix("a pseudo-terminal")
@pytest.mark.slow
@pytest.mark.parametrize("ending", ["ctrl-c", "closed"])
def test_the_terminal_stops_all_ranks_with_one_save(ending):
    with on_a_terminal() as (terminal, process):
        if ending == "closed":
            terminal.close()
        else:
            terminal.write(b"\x03")
        assert process.wait(120) == 130
    assert saves() == 2  # the first is at the start
    assert episodes_of("run.pt") >= 100


@pytest.mark.slow
@pytest.mark.windows
def test_killing_the_first_rank_leaves_no_other(cli):
    with two_ranks() as process:
        process.kill()
        process.wait()
    cli(f"{TRAIN} --episodes 20")
    assert "Finishing an unfinished run" in cli.err


@pytest.mark.skipif(not ON_WINDOWS, reason="needs a Windows console")
@pytest.mark.slow
@pytest.mark.windows
def test_ctrl_c_in_the_console_stops_all_ranks_with_one_save():
    with two_ranks() as process:
        send_ctrl_c(process)
        assert finish(process).returncode == 130
    assert saves() == 2
    assert episodes_of("run.pt") >= 100


@needs_posix("SIGSTOP")
@pytest.mark.slow
@pytest.mark.parametrize(
    ("signals", "patience"),
    [(["SIGTERM"], 2), (["SIGINT", "SIGINT"], 60)],
    ids=["SIGTERM", "a second Ctrl-C"],
)
def test_a_run_whose_helper_has_stalled_still_ends_and_the_wait_is_no_training(
    cli, monkeypatch, helpers, signals, patience
):
    """A second Ctrl-C does not wait until the first rank's patience runs out."""
    began = []

    def send_signals():
        for name in signals:
            time.sleep(0.5)  # by then the first rank waits
            os.kill(os.getpid(), getattr(signal, name))

    def stall(*_):
        os.kill(helpers[0].pid, signal.SIGSTOP)
        began.append(time.monotonic())
        threading.Thread(target=send_signals).start()

    monkeypatch.setattr(rl.Ranks, "PATIENCE", patience)
    before_calls(monkeypatch, rl.Run, "learn", lambda *_: began.append(time.monotonic()), only=1)
    before_calls(monkeypatch, rl.Ranks, "average", stall, only=3)
    cli.main(f"{SMALL} --ranks 2 --minutes 2", status=130)
    first_round, stalled = began
    assert time.monotonic() - stalled < 30
    saved = rl.load_network("run.pt")
    assert saved.episodes > 0
    assert saved.seconds < stalled - first_round + 0.5
    assert sorted(os.listdir()) == ["run.jsonl", "run.pt"]


@needs_posix("SIGTERM")
@pytest.mark.slow
def test_a_stop_does_not_wait_for_a_helper_in_the_middle_of_its_round(cli, monkeypatch, helpers):
    """Its round alone would take minutes."""
    asked_at = []

    def terminate(*_):
        asked_at.append(time.monotonic())
        signal.raise_signal(signal.SIGTERM)

    before_calls(monkeypatch, rl.Run, "play", terminate)
    slow = "--board-size 8 --width 8 --algo alphazero --train-sims 1600 --eval-games 0"
    cli.main(f"train {slow} --ranks 2 --episodes 10000", status=130)
    assert time.monotonic() - asked_at[0] < 10
    assert "Saved" in cli.err


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's gloo")
@pytest.mark.slow
@pytest.mark.parametrize(("fault", "status"), [("SIGKILL", 1), ("SIGSTOP", 130)])
def test_a_run_on_torch_distributed_also_ends_without_its_other_rank(fault, status):
    with running_ranks(f"{TRAIN} --minutes 10", 2) as (first, second):
        wait_until(lambda: has_metrics("run.jsonl"))
        second.send_signal(getattr(signal, fault))
        if fault == "SIGSTOP":
            first.terminate()
        result = finish(first)
    assert result.returncode == status, result.stderr
    assert ("the last save stands" if status == 1 else "Saved run.pt") in result.stderr
