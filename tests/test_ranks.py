import contextlib
import copy
import fcntl
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import termios
import threading
import time
from pathlib import Path

import pytest
import torch
from ranks import on_ranks, running_ranks
from support import (
    SCRIPT,
    TINY,
    TINY_FLAGS,
    before_calls,
    episodes_of,
    finish,
    is_running,
    metrics_of,
    missing,
    need_program,
    network_with,
    new_run,
    pairs_of,
    patched,
    run,
    running,
    same_weights,
    wait_until,
)

import reversi_rl as rl

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

SMALL = "train --board-size 4 --width 8 --batch-size 16 --eval-games 2 --checkpoint run.pt"
TRAIN = f"{SMALL} --eval-every 100"


# How many ranks


@pytest.fixture
def machine(monkeypatch):
    """Eight cores and ample memory. It notes what a run asks for, and trains nothing."""
    noted = {"ranks": 1, "cores": set(range(8))}

    def launch(ranks, run, count, *_):
        noted.update(ranks=count, allowed=len(noted["cores"]))

    monkeypatch.setattr(rl, "CGROUPS", Path("cgroup"))
    monkeypatch.setattr(rl, "RANK_BYTES", 1000)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: noted["cores"])
    monkeypatch.setattr(os, "sched_setaffinity", lambda _, cores: noted.update(cores=set(cores)))
    monkeypatch.setattr(rl.Ranks, "launch", launch)
    monkeypatch.setattr(rl.Trainer, "train", lambda trainer: None)
    return noted


@pytest.mark.parametrize(
    ("flags", "ranks"),
    [
        ("", 8),
        ("--minutes 1", 8),
        ("--minutes 1 --episodes 100", 8),
        ("--minutes 0.9", 1),
        ("--episodes 1000000", 1),
        ("--threads 3", 3),
        ("--threads 1", 1),
        ("--threads 100", 8),
        ("--ranks 1", 1),
        ("--ranks 3 --episodes 100", 3),
        ("--ranks 12", 12),
    ],
)
def test_the_command_takes_a_rank_for_each_core_if_the_budget_is_a_minute_or_more(
    cli, machine, flags, ranks
):
    cli(f"{SMALL} {flags}")
    assert machine["ranks"] == ranks
    assert "torchrun" not in cli.err


def test_an_unfinished_run_takes_the_ranks_that_its_budget_is_worth(cli, machine):
    cli(f"{SMALL} --episodes 1000")
    cli(SMALL)
    assert machine["ranks"] == 1
    cli(f"{SMALL} --minutes 2 --ranks 1 --overwrite")
    cli(SMALL)
    assert machine["ranks"] == 8


def test_a_large_machine_is_not_filled_with_ranks(cli, machine):
    machine["cores"] = set(range(200))
    cli(SMALL)
    assert machine["ranks"] == rl.MOST_RANKS < 200


def test_python_starts_ranks_only_if_asked(machine):
    rl.train(board_size=4, width=8, batch_size=2)
    assert machine["ranks"] == 1
    rl.train(board_size=4, width=8, batch_size=2, ranks=2)
    assert machine["ranks"] == 2


@pytest.mark.parametrize(("flags", "cores"), [("--ranks 4 --threads 2", 2), ("--ranks 2", 8)])
def test_more_ranks_than_threads_share_that_many_cores(cli, machine, flags, cores):
    cli(f"{SMALL} {flags}")
    assert machine["allowed"] == cores
    assert machine["cores"] == set(range(8))


@pytest.mark.parametrize(
    ("files", "ranks"),
    [
        ({"cpu.max": "200000 100000"}, 2),
        ({"cpu.max": "50000 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "150000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ({"cpu.max": "max 100000", "memory.max": "max"}, 8),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
        ({"memory.max": "3999"}, 3),
        ({"memory/memory.limit_in_bytes": "2000"}, 2),
        ({"memory.max": "10"}, 1),
    ],
)
def test_a_containers_limits_are_respected(cli, machine, files, ranks):
    for name, content in files.items():
        Path("cgroup", name).parent.mkdir(parents=True, exist_ok=True)
        Path("cgroup", name).write_text(content + "\n")
    cli(SMALL)
    assert machine["ranks"] == ranks
    assert ("memory for only" in cli.err) == (ranks < 8 and "memory" in str(files))


def test_ranks_that_are_asked_for_must_fit_in_the_machines_memory(cli, machine, monkeypatch):
    monkeypatch.setattr(rl, "RANK_BYTES", os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    cli(f"{SMALL} --ranks 4")
    assert machine["ranks"] == 1
    assert "memory for only 1 rank, not for 4" in cli.err


@pytest.mark.parametrize("count", ["0", "-1", "1.5", "many", "100000"])
def test_a_bad_number_of_ranks_is_one_line_and_writes_nothing(cli, count):
    assert "--ranks" in cli.error(f"train --ranks {count}")
    assert len(cli.err.splitlines()) == 1
    assert os.listdir() == []


@pytest.mark.parametrize("count", [0, 1.5, "2", True])
def test_a_bad_number_of_ranks_from_python(count):
    with pytest.raises(rl.ReversiError, match="ranks"):
        rl.train(checkpoint="run.pt", ranks=count)
    assert os.listdir() == []


# Training together


def train_together(count, budget, **settings):
    """Each rank's run, after one budget of (minutes, games)."""
    first = new_run(**settings)
    rl.begin_budget(first.progress, *budget)

    def work(ranks):
        if ranks.rank:
            return rl.follow(ranks, "cpu", None)
        ranks.share(first, "cpu")
        rl.Trainer(first, ranks, None, rl.Examiner(first, 10**9, 2)).train()
        return rl.network_of(first)

    return on_ranks(count, work)


def test_dense_weights_step_past_the_weighted_mean_and_a_row_takes_that_of_its_changers():
    agreed = network_with(board_size=4)
    agreed.gate.bias.data.fill_(1)

    def work(ranks):
        network, earlier = copy.deepcopy(agreed), copy.deepcopy(agreed)
        network.gate.bias.data.fill_([1, 5][ranks.rank])
        network.board_table.weight[0] = [2, 6][ranks.rank]
        network.board_table.weight[1 + ranks.rank, -1] = 7  # a step may leave a number as it was
        network.board_table.moved[[0, 1 + ranks.rank]] = True
        ranks.average(network, earlier, [1.5, 0.5][ranks.rank])
        assert torch.equal(network.board_table.weight, earlier.board_table.weight)
        assert not network.board_table.moved.any()
        assert torch.equal(network.gate.bias, earlier.gate.bias)
        return network.gate.bias.unique().tolist(), network.board_table.weight[:4, -1].tolist()

    assert on_ranks(2, work) == [([2.5], [3, 7, 7, 0])] * 2


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "count"), [("lookahead", 3), ("pg", 2), ("dqn", 2)])
def test_ranks_play_different_games_and_hold_equal_weights(monkeypatch, algo, count):
    played = [[] for _ in range(count)]
    before_calls(monkeypatch, rl.Run, "learn", lambda run, new: played[run.rank].append(new))
    first, *others = train_together(count, (None, 301), algo=algo, batch_size=16)

    assert len({tuple(pairs_of(rollouts[-1].last)) for rollouts in played}) == count
    games = sum(rollout.over.sum() for rollouts in played for rollout in rollouts)
    assert 301 <= games < 320
    for other in others:
        assert other.episodes == first.episodes == games
        ours, theirs = first.network.state_dict(), other.network.state_dict()
        assert [name for name in ours if not torch.equal(ours[name], theirs[name])] == []


@pytest.mark.slow
@pytest.mark.parametrize(("budget", "ratio"), [((0.2, None), 0.5), ((None, 600), 1)])
def test_a_slow_rank_plays_fewer_games_if_the_budget_is_time(monkeypatch, budget, ratio):
    """Each rank has a made-up clock, and the second works at half speed."""
    clock, counts = threading.local(), ([], [])

    def work(run, rollout):
        counts[run.rank].append(len(rollout.last))
        clock.now = getattr(clock, "now", 0) + len(rollout.last) * (1 + run.rank) / 100

    monkeypatch.setattr(rl.Stopwatch, "seconds", lambda _: getattr(clock, "now", 0))
    monkeypatch.setattr(rl.Learner, "update", lambda *_: {})
    before_calls(monkeypatch, rl.Run, "learn", work)
    train_together(2, budget, batch_size=64)

    fast, slow = counts
    assert fast[0] == slow[0]
    assert [late / early for early, late in zip(fast, slow, strict=True)][-3:] == pytest.approx(
        [ratio] * 3, abs=0.04
    )
    assert fast[-1] == fast[0] == 64


def test_no_rank_begins_before_all_are_ready(monkeypatch):
    first, has_begun, was_early = new_run(batch_size=2), threading.Event(), []
    before_calls(monkeypatch, rl, "restored_run", lambda *_: was_early.append(has_begun.wait(0.1)))
    on_ranks(2, lambda ranks: (ranks.share(None if ranks.rank else first, "cpu"), has_begun.set()))
    assert was_early == [False]


# Ranks with no launcher


@pytest.fixture
def helpers(monkeypatch, tmp_path_factory):
    """The processes that a run in this one starts. Nothing of them may be left at the end."""
    started, start, scratch = [], rl.piped_process, tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(
        rl, "piped_process", lambda *args: started.append(start(*args)) or started[-1]
    )
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr(rl, "RANK_BYTES", 1)
    yield started
    assert [helper.pid for helper in started if is_running(helper.pid)] == []
    assert list(scratch.glob("tmp*")) == []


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
@pytest.mark.parametrize("rank", [0, 1])
def test_sigterm_to_any_rank_saves_once_and_ends_all(cli, monkeypatch, helpers, rank):
    def terminate(*_):
        os.kill(helpers[0].pid if rank else os.getpid(), signal.SIGTERM)

    saves = []
    monkeypatch.setattr(rl, "SAVE_SECONDS", 1000)
    before_calls(monkeypatch, rl.Run, "learn", terminate, only=3)
    before_calls(
        monkeypatch, rl.RunFiles, "save", lambda _, run: saves.append(run.progress.episodes)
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


# Ranks that someone else has started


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
