"""How many ranks a run takes."""

import os
from pathlib import Path
from unittest import mock

import pytest
from ranks import SMALL
from support import needs_posix

import reversi_rl as rl

GB = 2**30
REAL_RANK_BYTES = rl.RANK_BYTES


@pytest.fixture
def machine(monkeypatch):
    """Eight cores and ample memory. It notes what a run asks for, and trains nothing."""
    noted = {"ranks": 1, "cores": set(range(8))}

    def with_helpers(run, count, *_):
        noted.update(ranks=count, allowed=len(noted["cores"]))
        return rl.Ranks(0, count)

    def set_cores(_, cores):
        noted["cores"] = set(cores)

    write_files({"ours": "0::/\n1:cpu:/\n2:memory:/"})
    monkeypatch.setattr(rl, "CGROUPS", Path("cgroup"))
    monkeypatch.setattr(rl, "OUR_CGROUPS", Path("cgroup/ours"))
    monkeypatch.setattr(rl, "PHYSICAL_CORES", 8)
    monkeypatch.setattr(rl, "RANK_BYTES", 1000)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: noted["cores"], raising=False)
    monkeypatch.setattr(os, "sched_setaffinity", set_cores, raising=False)
    monkeypatch.setattr(rl, "with_helpers", with_helpers)
    monkeypatch.setattr(rl.Trainer, "train", lambda trainer: None)
    return noted


def write_files(contents):
    """Those in which Linux gives a process's limits."""
    for name, content in contents.items():
        Path("cgroup", name).parent.mkdir(parents=True, exist_ok=True)
        Path("cgroup", name).write_text(f"{content}\n", encoding="utf-8")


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
@pytest.mark.slow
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


@pytest.mark.parametrize("has_affinity", [True, False], ids=["Linux", "elsewhere"])
@pytest.mark.parametrize(
    ("logical", "physical", "ranks"), [(8, 4, 4), (12, 6, 6), (16, 8, 8), (200, 100, 8), (2, 16, 2)]
)
def test_the_default_is_a_rank_for_each_physical_core_and_at_most_eight(
    cli, machine, monkeypatch, has_affinity, logical, physical, ranks
):
    monkeypatch.setattr(rl, "PHYSICAL_CORES", physical)
    if has_affinity:
        machine["cores"] = set(range(logical))
    else:
        monkeypatch.delattr(os, "sched_getaffinity")
        monkeypatch.setattr(os, "cpu_count", lambda: logical)
    cli(SMALL)
    assert machine["ranks"] == ranks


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


@needs_posix("cgroups")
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
    write_files(files)
    cli(SMALL)
    assert machine["ranks"] == ranks
    assert ("memory for only" in cli.err) == (ranks < 8 and "memory" in str(files))


@needs_posix("cgroups")
@pytest.mark.parametrize(
    ("files", "ranks"),
    [
        ({"job/step/memory.max": 2 * GB}, 2),
        ({"job/memory.max": 2 * GB, "job/step/memory.max": "max"}, 2),
        ({"job/memory.max": 2 * GB, "job/step/memory.max": 3 * GB}, 2),
        ({"memory/slurm/memory.limit_in_bytes": 2 * GB}, 2),
        ({"job/cpu.max": "200000 100000", "job/step/cpu.max": "max 100000"}, 2),
        ({"another_job/memory.max": GB, "another_job/cpu.max": "100000 100000"}, 3),
    ],
)
def test_a_limit_on_the_processs_own_cgroup_or_on_one_above_is_respected(
    cli, machine, monkeypatch, files, ranks
):
    """As SLURM and systemd set them."""
    monkeypatch.setattr(rl, "RANK_BYTES", REAL_RANK_BYTES)
    write_files({"ours": "4:memory:/slurm/job\n0::/job/step", **files})
    with memory_available(64 * GB):
        cli(f"{SMALL} --threads 3")
    assert machine["ranks"] == ranks


@needs_posix("cgroups")
@pytest.mark.parametrize(("cached", "ranks"), [(0, 1), (2 * GB, 4)])
@pytest.mark.parametrize(
    ("limit", "usage"),
    [
        ("memory.max", "memory.current"),
        ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes"),
    ],
)
def test_only_the_memory_that_a_container_has_left_counts_but_its_cache_gives_way(
    cli, machine, monkeypatch, limit, usage, cached, ranks
):
    monkeypatch.setattr(rl, "RANK_BYTES", REAL_RANK_BYTES)
    statistics = Path(limit).with_name("memory.stat")
    write_files({limit: 4 * GB, usage: 3 * GB, statistics: f"anon 7\ninactive_file {cached}"})
    with memory_available(64 * GB):
        cli(SMALL)
    assert machine["ranks"] == ranks


def memory_available(size):
    """What Linux says of the machine as a whole. Other systems say nothing: None."""
    read_text = Path.read_text

    def read(path, *args, **options):
        if path != Path("/proc/meminfo"):
            return read_text(path, *args, **options)
        if size is None:
            raise FileNotFoundError
        return f"MemTotal: 999999999 kB\nMemFree: 1 kB\nMemAvailable: {size // 1024} kB\n"

    return mock.patch.object(Path, "read_text", read)


@needs_posix("sysconf")
@pytest.mark.parametrize(("available", "ranks"), [(2 * GB, 2), (None, 5)], ids=["Linux", "macOS"])
def test_the_ranks_fit_in_what_other_programs_leave_of_8_gb(
    cli, machine, monkeypatch, available, ranks
):
    monkeypatch.setattr(rl, "RANK_BYTES", REAL_RANK_BYTES)
    sizes = {"SC_PHYS_PAGES": 8 * GB // 4096, "SC_PAGE_SIZE": 4096}
    with memory_available(available), mock.patch.object(os, "sysconf", sizes.get):
        cli(SMALL)
    assert machine["ranks"] == ranks


@pytest.mark.windows
def test_ranks_that_are_asked_for_must_fit_in_the_machines_memory(cli, machine, monkeypatch):
    monkeypatch.setattr(rl, "RANK_BYTES", GB // 100)
    cli(f"{SMALL} --ranks 4")
    assert machine["ranks"] == 4

    monkeypatch.setattr(rl, "RANK_BYTES", 10_000 * GB)
    cli(f"{SMALL} --ranks 4")
    assert "on 1 rank" in cli.err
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
