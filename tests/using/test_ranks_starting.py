"""How ranks start, with a launcher or without one."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
import tempfile
import threading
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
    new_run,
    run,
    same_weights,
)

import reversi_rl as rl

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def test_no_rank_begins_before_all_are_ready(monkeypatch):
    first, has_begun, was_early = new_run(batch_size=2), threading.Event(), []
    before_calls(monkeypatch, rl, "restored_run", lambda *_: was_early.append(has_begun.wait(0.1)))
    on_ranks(2, lambda ranks: (ranks.share(None if ranks.rank else first, "cpu"), has_begun.set()))
    assert was_early == [False]


def addresses_of(pid):
    """The local address of each TCP and UDP socket that the process holds, as Linux writes it."""
    held = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            held.add(os.readlink(descriptor))
    tables = filter(Path.exists, (Path("/proc/net", n) for n in ("tcp", "tcp6", "udp", "udp6")))
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return {row[1].partition(":")[0] for row in rows if f"socket:[{row[9]}]" in held}


@pytest.mark.slow
def test_a_run_goes_on_with_any_number_of_ranks_which_talk_over_loopback(cli, monkeypatch, helpers):
    addresses = []

    def look(*_):
        pids = os.getpid(), *(helper.pid for helper in helpers)
        addresses.extend(addresses_of(pid) - held_before for pid in pids)

    cli(f"{TRAIN} --episodes 100")
    held_before = addresses_of(os.getpid()) - {"0100007F"}
    with monkeypatch.context() as patch:
        before_calls(patch, rl.Run, "learn", look, only=2)
        assert "Trained on" in cli(f"{TRAIN} --episodes 200 --ranks 3")
    assert "on 3 ranks" in cli.err
    assert addresses == [{"0100007F"}] * 3  # 127.0.0.1

    cli(f"{TRAIN} --episodes 100")
    marks = [(line["episodes"] // 100, line["ranks"]) for line in metrics_of("run.pt")]
    assert list(dict.fromkeys(marks)) == [(0, 1), (1, 1), (2, 3), (3, 3), (4, 1)]


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["no program", "it ends", "no gloo", "no folder"])
def test_ranks_that_cannot_start_leave_the_run_to_one_process(
    cli, monkeypatch, helpers, tiny, fault
):
    helper = Path("helper").absolute()
    if fault != "no program":
        helper.write_text("#!/bin/sh\n" + "echo; exec cat >&2\n" * (fault == "no gloo"))
        helper.chmod(0o700)
    if fault == "no folder":
        monkeypatch.setattr(tempfile, "tempdir", "missing")
    monkeypatch.delattr(rl.dist, "ProcessGroupGloo")
    monkeypatch.setattr(sys, "executable", str(helper))

    cli(f"train {TINY} --episodes 100 --ranks 3 --checkpoint run.pt")
    assert re.search(r"Cannot start 3 ranks \(.+\); going on with one", cli.err)
    assert {line["ranks"] for line in metrics_of("run.pt")} == {1}
    assert same_weights("run.pt", tiny)


@pytest.mark.slow
def test_the_callers_process_group_is_used_and_left_open_also_after_a_refusal():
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
            f"(cd node{node} && {shlex.quote(sys.executable)} -m torch.distributed.run "
            f"--nnodes {nodes} --node-rank {node} --nproc-per-node {2 // nodes} "
            f"--master-addr 127.0.0.1 {shlex.quote(SCRIPT[1])} {TRAIN} --episodes 200 "
            "|| echo failed) &\n"
        )
    result = run([script + "wait"], program=isolated, env={"GLOO_SOCKET_IFNAME": "lo"})
    assert "failed" not in result.stdout
    assert result.stdout.count("Trained on") == result.stderr.count("on 2 ranks") == 1
    assert episodes_of("node0/run.pt") >= 200
    assert not list(Path().glob("node1/*"))
