"""How ranks start, with a launcher or without one."""

import contextlib
import errno
import importlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import pytest
from ranks import TRAIN, on_ranks, running_ranks
from support import (
    SCRIPT,
    TINY,
    TINY_FLAGS,
    before_calls,
    episodes_of,
    finish,
    metrics_of,
    missing,
    need_program,
    needs_posix,
    new_run,
    patched,
    run,
    running,
    same_weights,
    wait_until,
)

import reversi_rl as rl

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc or its gloo")


def test_no_rank_begins_before_all_are_ready(monkeypatch):
    first, has_begun, was_early = new_run(batch_size=2), threading.Event(), []
    before_calls(monkeypatch, rl, "restored_run", lambda *_: was_early.append(has_begun.wait(0.1)))
    on_ranks(2, lambda ranks: (ranks.share(None if ranks.rank else first, "cpu"), has_begun.set()))
    assert was_early == [False]


def sockets_of(pid):
    """Of any kind. Only Linux lists them."""
    held = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):  # it was closed meanwhile
            held.add(os.readlink(descriptor))
    return {name for name in held if name.startswith("socket:")}


@needs_linux
@pytest.mark.slow
def test_a_run_goes_on_with_any_number_of_ranks_which_need_no_socket_and_no_temporary_file(
    cli, monkeypatch, helpers
):
    sockets = []

    def look(*_):
        pids = os.getpid(), *(helper.pid for helper in helpers)
        sockets.extend(sockets_of(pid) - held_before for pid in pids)

    cli(f"{TRAIN} --episodes 100")
    held_before = sockets_of(os.getpid())
    os.utime(tempfile.gettempdir(), (0, 0))  # a file that comes and goes would change this
    with monkeypatch.context() as patch:
        before_calls(patch, rl.Run, "learn", look, only=2)
        assert "Trained on" in cli(f"{TRAIN} --episodes 200 --ranks 3")
    assert "on 3 ranks" in cli.err
    assert sockets == [set()] * 3
    assert os.path.getmtime(tempfile.gettempdir()) == 0

    cli(f"{TRAIN} --episodes 100")
    marks = [(line["episodes"] // 100, line["ranks"]) for line in metrics_of("run.pt")]
    assert list(dict.fromkeys(marks)) == [(0, 1), (1, 1), (2, 3), (3, 3), (4, 1)]


@pytest.mark.slow
@pytest.mark.windows
@pytest.mark.usefixtures("helpers")
def test_a_temporary_folder_with_an_accent_that_is_cleaned_away_does_no_harm():
    counts, folder = [], tempfile.gettempdir()

    def clean(line):
        counts.append(line["ranks"])
        shutil.rmtree(folder, ignore_errors=True)

    assert not folder.isascii()
    assert rl.train(**TINY_FLAGS, ranks=2, episodes=100, on_metrics=clean).episodes >= 100
    assert counts == [2, 2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("no Python", ".+"),
        ("one helper too many", ".*Too many processes"),
        pytest.param("the script is gone", "a rank has ended", marks=pytest.mark.windows),
        ("the script was edited", "the code on disk has changed.*"),
    ],
)
def test_ranks_that_cannot_start_leave_the_run_to_one_process(
    cli, monkeypatch, helpers, tiny, fault, cause
):
    def refuse(*_, **__):
        raise OSError(errno.EAGAIN, "Too many processes")

    if fault == "no Python":
        monkeypatch.setattr(sys, "executable", os.path.abspath("missing"))
    elif fault == "one helper too many":
        before_calls(monkeypatch, rl, "piped_process", refuse, only=2)
    else:
        monkeypatch.setattr(rl, "SCRIPT", Path("reversi_rl.py").absolute())
    if fault == "the script was edited":
        source = Path(SCRIPT[1]).read_bytes()
        rl.SCRIPT.write_bytes(source.replace(b"SAVE_SECONDS = ", b"SAVE_SECONDS = 1"))

    count = 3 if fault == "one helper too many" else 2
    cli(f"train {TINY} --episodes 100 --ranks {count} --checkpoint run.pt")
    assert re.search(rf"Cannot start {count} ranks \({cause}\); going on with one", cli.err)
    assert {line["ranks"] for line in metrics_of("run.pt")} == {1}
    assert same_weights("run.pt", tiny)


EXPERIMENT = """
import torch


def squashed(values):
    return values.tanh()


class Base(torch.nn.Module):
    def forward(self, planes):
        outputs = self.layer(planes.flatten(1))
        return outputs[:, :16], squashed(outputs[:, 16])


class Net(Base):
    def __init__(self, width=17):
        super().__init__()
        self.layer = torch.nn.Linear(48, width)
"""

TRAINS_ON_IMPORT = """
import os
import reversi_rl

os.mkdir(f"imported by {os.getpid()}")
if len(os.listdir()) < 6:  # so that a fault does not fill the machine with processes
    trained = reversi_rl.train(board_size=4, network=Net(), episodes=20, eval_games=0, ranks=2)
"""


@pytest.fixture
def imported(monkeypatch):
    """Writes the user's file exp.py, and imports it."""

    def write_and_import(source):
        Path("exp.py").write_text(source, encoding="utf-8")
        monkeypatch.syspath_prepend(os.getcwd())
        return importlib.import_module("exp")

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield write_and_import
    sys.modules.pop("exp", None)


def ranks_that_train(module):
    lines = []
    rl.train(board_size=4, network=module, episodes=20, ranks=2, on_metrics=lines.append)
    return lines[-1]["ranks"]


@pytest.mark.slow
@pytest.mark.usefixtures("helpers")
def test_a_helper_that_imports_a_call_to_train_starts_no_helper(capsys, imported):
    assert imported(EXPERIMENT + TRAINS_ON_IMPORT).trained.episodes >= 20
    assert len(list(Path().glob("imported by *"))) == 2
    assert re.search(r"Cannot start 2 ranks .*__main__.*going on with one", capsys.readouterr().err)


@pytest.mark.slow
@pytest.mark.usefixtures("helpers")
@pytest.mark.parametrize(
    ("old", "new"),
    [("tanh", "sin"), (":16]", "1:]"), ("(48,", "(49,")],
    ids=["a function", "an inherited method", "its own method"],
)
def test_a_module_whose_file_was_edited_trains_on_one_rank(capsys, imported, old, new):
    module = imported(EXPERIMENT).Net()
    Path("exp.py").write_text(EXPERIMENT.replace(old, new), encoding="utf-8")
    assert ranks_that_train(module) == 1
    assert "the code on disk has changed" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.usefixtures("helpers")
def test_a_function_that_the_module_never_calls_may_differ(imported):
    """As one does that is defined under `if __name__ == "__main__"`."""
    module = imported(EXPERIMENT + "\ndef report(line): print(line)\n").Net()
    Path("exp.py").write_text(EXPERIMENT, encoding="utf-8")
    assert ranks_that_train(module) == 2


def test_a_class_in_the_main_script_must_move_to_a_file_of_its_own(capsys, helpers, imported):
    in_main = type("Mine", (imported(EXPERIMENT).Net,), {"__module__": "__main__"})
    assert ranks_that_train(in_main()) == 1
    assert "move it to a file of its own" in capsys.readouterr().err
    assert helpers == []


@needs_posix("Ctrl-Z")
@pytest.mark.slow
def test_a_large_and_talkative_module_reaches_its_helper_through_any_number_of_ctrl_zs():
    """A signal cuts short a write that waits for room in the pipe."""
    talkative = EXPERIMENT + "print('imported', flush=True)"
    Path("exp.py").write_text(talkative, encoding="utf-8")
    script = patched(
        "import exp; rl.RANK_BYTES = 1; rl.main = lambda: rl.train("
        "board_size=4, network=exp.Net(10_000), episodes=20, eval_games=0, ranks=2)"
    )

    def has_ended_between_pauses():
        process.send_signal(signal.SIGSTOP)
        time.sleep(0.005)
        process.send_signal(signal.SIGCONT)
        return process.poll() is not None

    with running("", program=script) as process:
        wait_until(has_ended_between_pauses)
        result = finish(process)
    assert result.returncode == 0
    assert "on 2 ranks" in result.stderr


@needs_linux
@pytest.mark.slow
@pytest.mark.usefixtures("helpers")
def test_the_callers_process_group_gives_the_same_weights_as_pipes_and_is_left_open():
    """It is also left open by a call that is refused."""
    script = (
        "rl.dist.init_process_group('gloo'); import pytest; "
        "pytest.raises(rl.ReversiError, rl.train, width=0); "
        f"trained = rl.train(**{TINY_FLAGS}, episodes=100, checkpoint='run.pt'); "
        "rl.Path(rl.os.environ['RANK']).write_bytes(rl.checkpoint_bytes(trained)); "
        "rl.dist.all_reduce(total := rl.torch.ones(1)); "
        "rl.main = lambda: (print(total.item(), flush=True), rl.os._exit(0))"
    )
    with running_ranks("", 2, script) as ranks:
        first, second = map(finish, ranks)
    assert (first.stdout, second.stdout, second.stderr) == ("2.0\n", "2.0\n", "")
    assert {line["ranks"] for line in metrics_of("run.pt")} == {2}
    assert same_weights("0", "1")
    assert same_weights("0", "run.pt")

    rl.train(**TINY_FLAGS, episodes=100, checkpoint="piped.pt", ranks=2)
    assert same_weights("piped.pt", "run.pt")


# Plain torchrun closes the first node's store while another node may still ask it whether all have
# ended. That node then prints a traceback. So the store stays open here until all are done.
TORCHRUN = """
import sys
from torch.distributed import TCPStore, run

options = run.parse_args(sys.argv[1:])
is_first = options.node_rank == 0
address = options.master_addr, options.master_port
store = TCPStore(*address, is_master=is_first, wait_for_workers=False, multi_tenant=True)
try:
    run.main(sys.argv[1:])
finally:
    store.set(f"done {options.node_rank}", "")
if is_first:
    store.wait([f"done {node}" for node in range(int(options.nnodes))])
"""


@needs_linux
@pytest.mark.slow
@pytest.mark.parametrize("nodes", [1, 2])
def test_under_torchrun(nodes):
    """In a network namespace of its own, since torchrun's store listens on every interface."""
    isolated = [need_program("unshare"), "--map-root-user", "--net", "sh", "-c"]
    if subprocess.run([*isolated, f"{need_program('ip')} link set lo up"]).returncode:
        missing("network namespaces")
    script = "ip link set lo up\n"
    for node in range(nodes):
        os.mkdir(f"node{node}")
        script += (
            f"(cd node{node} && {shlex.quote(sys.executable)} -c {shlex.quote(TORCHRUN)} "
            f"--nnodes {nodes} --node-rank {node} --nproc-per-node {2 // nodes} "
            "--master-addr 127.0.0.1 --master-port 29500 "
            f"{shlex.quote(SCRIPT[1])} {TRAIN} --episodes 200 || echo failed) &\n"
        )
    result = run([script + "wait"], program=isolated, env={"GLOO_SOCKET_IFNAME": "lo"})
    assert "failed" not in result.stdout
    assert result.stdout.count("Trained on") == result.stderr.count("on 2 ranks") == 1
    assert episodes_of("node0/run.pt") >= 200
    assert not list(Path().glob("node1/*"))
