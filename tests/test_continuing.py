"""More training never costs the user their network, nor another run its files."""

import os
from pathlib import Path

import pytest
import torch
from support import TINY, TINY_FLAGS, episodes_of, metrics_of, same_weights

import reversi_rl as rl
from reversi_rl import Board

TRAIN = f"train {TINY} --checkpoint run.pt"


def interrupted(after, **flags):
    def interrupt(line):
        if line["episodes"] >= after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rl.train(**TINY_FLAGS, eval_every=20, on_metrics=interrupt, **flags)


def distance(first, second):
    return sum((first[name] - second[name]).square().sum() for name in first).sqrt()


def test_a_further_budget_takes_the_end_of_one_long_schedule():
    def rates(earlier, budget):
        limits = {"budget_episodes": budget, "first_episode": earlier}
        return [rl.Progress(at, **limits).rate_factor() for at in (earlier, earlier + budget)]

    assert rates(0, 1000) == [1, 0.01]
    assert rates(1000, 1000) == [pytest.approx(0.635), 0.01]
    assert rates(1000, 20)[0] < 0.04
    by_time = rl.Progress(seconds=300, first_second=300, budget_minutes=0.2)
    assert by_time.rate_factor() < 0.06


@pytest.mark.slow
def test_the_last_finished_network_can_be_had_back(cli):
    cli(f"{TRAIN} --episodes 100")
    for _ in range(2):
        finished = Path("run.pt").read_bytes()
        interrupted(episodes_of("run.pt") + 1, checkpoint="run.pt", episodes=100)
        assert "run.previous.pt" in cli(TRAIN)
        assert Path("run.previous.pt").read_bytes() == finished
    assert sorted(os.listdir()) == ["run.jsonl", "run.previous.pt", "run.pt"]


def test_another_file_of_that_name_is_kept(cli):
    cli(f"{TRAIN} --episodes 20")
    Path("run.previous.pt").write_text("mine")
    cli(f"{TRAIN} --episodes 20")
    assert Path("run.previous.pt.old").read_text() == "mine"


@pytest.mark.slow
def test_an_interrupted_further_budget_plays_near_the_old_network_and_resumes_exactly(cli):
    cli(f"{TRAIN} --episodes 600")
    Path("whole.pt").write_bytes(Path("run.pt").read_bytes())
    before = rl.load_network("run.pt").network.state_dict()
    interrupted(episodes_of("run.pt") + 30, checkpoint="run.pt", episodes=300)
    saved = rl.load_checkpoint("run.pt")
    moved = distance(saved.training["weights"], before)
    assert 0 < distance(saved.network.state_dict(), before) < moved / 3

    cli(TRAIN)
    cli(f"train {TINY} --checkpoint whole.pt --episodes 300")
    assert same_weights("run.pt", "whole.pt")


def test_a_diverged_run_stops_and_the_good_weights_stay(cli, tiny):
    Path("run.pt").write_bytes(tiny.read_bytes())
    assert "diverged" in cli.error(f"{TRAIN} --episodes 2000 --learning-rate 1", status=1)
    assert Path("run.pt").read_bytes() == tiny.read_bytes()


@pytest.mark.parametrize("algo", rl.LEARNERS)
@pytest.mark.slow
def test_every_rule_diverges_with_one_line(cli, algo):
    flags = f"--algo {algo} --learning-rate 1 --batch-size 32 --episodes 2000 --eval-games 1"
    assert "diverged" in cli.error(f"train --board-size 5 {flags}", status=1)


@pytest.mark.slow
@pytest.mark.parametrize("names", [("run.v1", "run.v2"), ("run.pt", "run"), ("run", "run.pt")])
def test_no_run_deletes_anothers_metrics(cli, names):
    written = []
    for name, episodes in zip([*names, names[0]], (20, 100, 20), strict=True):
        rl.train(**TINY_FLAGS, checkpoint=name, episodes=episodes, on_metrics=written.append)
    kept = "".join(path.read_text() for path in Path().glob("*.jsonl*"))
    assert all(rl.json.dumps(line) in kept for line in written)


@pytest.mark.slow
def test_going_back_to_an_earlier_copy_keeps_the_later_metrics(cli):
    cli(f"{TRAIN} --episodes 20")
    cli(f"{TRAIN} --episodes 100")
    later = Path("run.jsonl").read_text()
    os.replace("run.previous.pt", "run.pt")
    cli(f"{TRAIN} --episodes 20")
    assert Path("run.jsonl.old").read_text() == later
    assert len(metrics_of("run.pt")) == 3


@pytest.mark.slow
def test_snapshots_are_small_even_and_playable_across_an_interruption(cli):
    interrupted(150, checkpoint="run.pt", episodes=400, snapshots=4)
    cli(TRAIN)
    paths = sorted(Path("run.snapshots").iterdir())
    assert [int(path.stem) // 100 for path in paths] == [0, 1, 2, 3, 4]
    assert [episodes_of(path) for path in paths] == [int(path.stem) for path in paths]
    assert paths[-1].stat().st_size < Path("run.pt").stat().st_size / 3

    last, final = rl.load_checkpoint(paths[-1]), rl.load_network("run.pt")
    assert last.training is None
    assert last.value(Board(4)) == pytest.approx(final.value(Board(4)), abs=0.01)
    assert last.policy(Board(4)) == pytest.approx(final.policy(Board(4)), abs=0.02)
    cli(f"play --checkpoint {paths[0]}")
    assert "trained on 0 games" in cli.err


def test_a_new_run_sets_old_snapshots_aside(cli):
    for _ in range(2):
        cli(f"{TRAIN} --episodes 20 --snapshots 1 --overwrite")
    assert os.listdir("run.snapshots") == os.listdir("run.snapshots.old") != []


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "200000 100000\n"}, 2),
        ({"cpu/cpu.cfs_quota_us": "150000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_a_containers_quota_limits_the_cores_and_idle_ones_get_the_torchrun_line(
    cli, monkeypatch, files, cores
):
    os.mkdir("cpu")
    for name, content in files.items():
        Path(name).write_text(content)
    monkeypatch.setattr(rl, "CGROUPS", Path())
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert rl.allowed_cores(None) == cores
    cli("train --board-size 4 --width 8 --batch-size 2 --episodes 1 --eval-games 1")
    assert ("torchrun --nproc-per-node 32" in cli.err) == (cores == 64)


def test_each_rank_takes_its_own_gpu(monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "3")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(rl.Network, "to", lambda network, device: network)
    assert str(rl.placed(rl.new_network(rl.settings_from({"width": 8})), "cuda").device) == "cuda:3"
