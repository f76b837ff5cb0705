import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from ranks import running_ranks
from support import (
    SCRIPT,
    TINY,
    episodes_of,
    finish,
    metrics_of,
    missing,
    need_program,
    run,
    same_weights,
    wait_until,
)

import reversi_rl as rl

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]

TRAIN = f"train {TINY} --eval-every 100 --checkpoint run.pt"
KEEP_EACH_RANK = (
    "train = rl.Trainer.train; rl.Trainer.train = lambda self, workers: (train(self, workers), "
    "rl.Path('rank' + rl.os.environ['RANK']).write_bytes("
    "rl.checkpoint_bytes(rl.stored_run(self.run))))"
)


def wait_for_metrics():
    wait_until(lambda: Path("run.jsonl").exists() and Path("run.jsonl").read_text().count("\n") > 1)


@pytest.mark.parametrize("algo", ["lookahead", "pg"])
def test_ranks_play_different_games_and_hold_equal_weights(cli, algo):
    cli(f"{TRAIN} --algo {algo} --episodes 100")
    with running_ranks(f"{TRAIN} --episodes 301", 2, KEEP_EACH_RANK) as ranks:
        first, second = map(finish, ranks)
    assert (first.returncode, second.returncode, second.stdout + second.stderr) == (0, 0, "")
    assert same_weights("rank0", "rank1")
    assert same_weights("rank0", "run.pt")
    states = [rl.load_checkpoint(name).training for name in ("rank0", "rank1")]
    assert states[0]["random"] != states[1]["random"]
    assert states[0]["progress"]["episodes"] == states[1]["progress"]["episodes"] > 400
    cli(f"{TRAIN} --episodes 100")
    marks = [line["episodes"] for line in metrics_of("run.pt")]
    assert marks == sorted(set(marks))
    assert marks[-1] > 500


def test_no_rank_begins_before_all_are_ready():
    slow_to_restore = (
        "restore, train = rl.restored_run, rl.Trainer.train; "
        "ready = rl.Path('ready' + rl.os.environ['RANK']); "
        "rl.restored_run = lambda *args: (rl.time.sleep(1), restore(*args), ready.touch())[1]; "
        "rl.Trainer.train = lambda *args: (print(rl.Path('ready1').exists()), train(*args))"
    )
    with running_ranks(f"{TRAIN} --episodes 10", 2, slow_to_restore) as ranks:
        assert [finish(rank).stdout.split()[0] for rank in ranks] == ["True", "True"]


def test_one_stopped_rank_stops_all():
    with running_ranks(TRAIN, 2) as ranks:
        wait_for_metrics()
        ranks[1].send_signal(signal.SIGTERM)
        assert [finish(rank).returncode for rank in ranks] == [130, 130]
    assert episodes_of("run.pt") >= 100


def test_a_dead_rank_ends_the_job_with_the_checkpoint_whole(cli):
    with running_ranks(TRAIN, 2) as ranks:
        wait_for_metrics()
        ranks[1].kill()
        result = finish(ranks[0])
    assert result.returncode == 1
    assert "lost the others" in result.stderr
    cli(f"{TRAIN} --episodes 50")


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
    assert result.stdout.count("Trained on") == result.stderr.count("x 2 ranks") == 1
    assert episodes_of("node0/run.pt") >= 200
    assert not list(Path().glob("node1/*"))
