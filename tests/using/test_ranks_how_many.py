"""How many ranks a run takes."""

import os
import sys
from pathlib import Path

import pytest
from ranks import SMALL

import reversi_rl as rl

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture
def machine(monkeypatch):
    """Eight cores and ample memory. It notes what a run asks for, and trains nothing."""
    noted = {"ranks": 1, "cores": set(range(8))}

    def launch(ranks, run, count, *_):
        ranks.launched = count
        noted.update(ranks=count, allowed=len(noted["cores"]))

    monkeypatch.setattr(rl, "CGROUPS", Path("cgroup"))
    monkeypatch.setattr(rl, "RANK_BYTES", 1000)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: noted["cores"])
    monkeypatch.setattr(os, "sched_setaffinity", lambda _, cores: noted.update(cores=set(cores)))
    monkeypatch.setattr(rl.Ranks, "launch", launch)
    monkeypatch.setattr(rl.Ranks, "count", property(lambda ranks: vars(ranks).get("launched", 1)))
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
    assert f"on {ranks} rank" in cli.err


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
