"""A run's files: their names, owners and locks, and that nothing they replace is lost."""

import errno
import functools
import json
import os
import random
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from shortcuts import shipped_file
from support import (
    ON_WINDOWS,
    TINY,
    TINY_FLAGS,
    TRAIN,
    episodes_of,
    files_here,
    has_metrics,
    metrics_of,
    needs_posix,
    run,
    running,
    untrained,
    wait_until,
)

import reversi_rl as rl

NAMES = "run.pt", "run.pt", "run.pt", "run.pt", "run", "run.v2", "run.previous.pt"
NOTE = b"the user's own file"

needs_symlinks = needs_posix("symbolic links, which Windows allows only with a privilege")
SYMLINK = pytest.param(os.symlink, marks=needs_symlinks)


def train(checkpoint="run.pt", **flags):
    return rl.train(**{**TINY_FLAGS, "episodes": 20, "checkpoint": checkpoint, **flags})


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    for _ in range(2):
        train(folder / "run.pt", snapshots=2)
    return folder


@pytest.fixture
def before(finished):
    """Here lies a run after two budgets, with all four kinds of file."""
    shutil.copytree(finished, ".", dirs_exist_ok=True)
    return files_here()


@pytest.mark.slow
def test_all_that_a_run_writes_has_its_identity(before):
    identities = {rl.load_network(name).run for name in before if name.endswith(".pt")}
    assert identities == {line["run"] for line in metrics_of("run.pt")} != {None}
    assert len(identities) == 1
    assert train("other.pt").run not in identities


@pytest.mark.parametrize(("name", "overwrite"), [("run.v2", False), ("run.bak", True)])
@pytest.mark.slow
def test_a_copy_leaves_the_first_runs_files_untouched(before, name, overwrite):
    shutil.copy("run.pt", name)
    train(name, snapshots=2, overwrite=overwrite)
    assert files_here().items() > before.items()
    assert Path(f"{name}.jsonl").exists()


def test_a_copy_of_the_folder_by_hard_links_is_left_untouched(before):
    shutil.copytree(".", "backup", copy_function=os.link, ignore=lambda *_: ["backup"])
    train(snapshots=2)
    assert {name: Path("backup", name).read_bytes() for name in before} == before


@pytest.mark.slow
def test_the_files_of_a_deleted_run_with_the_same_settings_are_kept(before):
    os.remove("run.pt")
    for _ in range(2):
        train(snapshots=2)
    assert set(files_here().values()) >= {before[name] for name in before if name != "run.pt"}
    assert Path("run.previous.pt.old").read_bytes() == before["run.previous.pt"]


@pytest.mark.slow
def test_another_run_copied_over_the_checkpoint_sets_the_files_aside(before):
    train("other.pt")
    shutil.copy("other.pt", "run.pt")
    train(snapshots=1)
    assert set(files_here().values()) >= {before[name] for name in before if name != "run.pt"}
    assert len({rl.load_network(path).run for path in Path("run.snapshots").iterdir()}) == 1


@pytest.mark.slow
def test_a_previous_network_that_was_trained_on_is_kept(before):
    train("run.previous.pt")
    trained_on = Path("run.previous.pt").read_bytes()
    train()
    assert Path("run.previous.pt.old").read_bytes() == trained_on


def test_going_back_to_the_previous_network_keeps_the_later_snapshots_and_metrics(before):
    shutil.copy("run.previous.pt", "run.pt")
    train(snapshots=2, learning_rate=0.001)
    assert set(files_here().values()) >= {before[name] for name in before if name != "run.pt"}


def test_files_with_names_like_our_scratch_files_are_kept(before):
    Path("run.pt.tmp").write_text("mine", encoding="utf-8")
    train()
    assert [path.read_text(encoding="utf-8") for path in Path().glob("*.tmp")] == ["mine"]


def test_a_first_save_that_fails_leaves_the_run_that_it_was_to_replace(before, monkeypatch):
    def disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    for overwrite in True, False:
        with pytest.raises(rl.ReversiError, match="No space left"):
            train(overwrite=overwrite)
        assert files_here() == before


@needs_posix("permission bits")
def test_permissions_stay_and_pass_to_the_copies(before):
    os.chmod("run.pt", 0o600)
    train(snapshots=1)
    written = "run.pt", "run.previous.pt", max(Path("run.snapshots").iterdir())
    assert [os.stat(path).st_mode & 0o777 for path in written] == [0o600] * 3


@pytest.mark.parametrize("link", [os.symlink, os.link])
@needs_posix("a lock on the checkpoint itself")
@pytest.mark.slow
def test_a_second_trainer_is_refused_by_any_path(before, link):
    def second_trainer(line):
        link("run.pt", "latest.pt")
        with pytest.raises(rl.ReversiError, match="another run"):
            train("latest.pt")
        os.remove("latest.pt")
        refused.append(line)

    refused = []
    train(on_metrics=second_trainer)
    assert refused
    assert files_here().keys() == before.keys()


@needs_symlinks
def test_a_link_trains_its_target_in_the_targets_files(before):
    os.symlink("run.pt", "latest.pt")
    train("latest.pt")
    assert os.path.islink("latest.pt")
    assert metrics_of("run.pt")[-1]["episodes"] == episodes_of("run.pt") >= 60


def test_a_disk_without_locks_trains_with_one_notice(cli, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("msvcrt.locking" if ON_WINDOWS else "fcntl.flock", no_locks)
    cli(f"train {TINY} --episodes 20 --checkpoint run.pt")
    assert cli.err.count("No locks available") == 1
    assert episodes_of("run.pt") >= 20


def test_a_folder_that_may_not_be_written_is_named_at_once(cli, monkeypatch):
    def denied(*_, **__):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(Path, "touch", denied)
    assert "cannot write run.pt" in cli.error(f"train {TINY} --checkpoint run.pt")


@pytest.mark.parametrize("flags", ["", "--overwrite"])
@pytest.mark.parametrize(("there", "named"), [("run.pt", "run"), ("run", "run.pt")])
def test_a_name_that_would_share_another_runs_files_is_refused(cli, before, there, named, flags):
    os.rename("run.pt", there)
    found = files_here()
    assert "would share" in cli.error(f"train {TINY} --episodes 20 --checkpoint {named} {flags}")
    assert files_here() == found


def test_a_folder_with_the_runs_name_is_no_clash():
    os.mkdir("run")
    assert train().episodes >= 20


def kept_with(suffix, files):
    """The files under the names that they get when their run is set aside."""
    return {re.sub("(/|$)", rf"{suffix}\1", name, count=1): data for name, data in files.items()}


@pytest.mark.windows
def test_overwrite_sets_all_of_the_earlier_run_aside_together(cli, before):
    cli(f"train {TINY} --episodes 20 --checkpoint run.pt --overwrite")
    new = {name: Path(name).read_bytes() for name in ("run.pt", "run.jsonl")}
    assert files_here() == kept_with(".old", before) | new
    assert "kept as run.pt.old" in cli.err
    assert rl.load_network("run.pt.old").run != rl.load_network("run.pt").run


@pytest.mark.slow
@pytest.mark.parametrize("taken", ["run.pt", "run.jsonl", "run.previous.pt", "run.snapshots"])
def test_the_earlier_runs_files_get_one_suffix_that_is_free_for_all(before, taken):
    Path(f"{taken}.old").write_text("mine", encoding="utf-8")
    train(overwrite=True)
    assert files_here().items() > kept_with(".old1", before).items()
    assert Path(f"{taken}.old").read_text(encoding="utf-8") == "mine"


@pytest.mark.parametrize("link", [SYMLINK, os.link])
def test_the_target_of_a_link_named_like_the_previous_network_stays(before, link):
    """Even if it is the very network that would give way."""
    os.rename("run.previous.pt", "best.pt")
    link("best.pt", "run.previous.pt")
    train()
    assert Path("best.pt").read_bytes() == before["run.previous.pt"]
    assert Path("run.previous.pt").read_bytes() == before["run.pt"]


def test_snapshots_with_no_identity_are_not_those_of_a_run_that_always_had_one(before):
    foreign = rl.checkpoint_bytes(rl.untrained({"board_size": 4, "width": 8}))
    max(Path("run.snapshots").iterdir()).write_bytes(foreign)
    train(snapshots=1)
    assert max(Path("run.snapshots.old").iterdir()).read_bytes() == foreign


@needs_posix("permission bits")
def test_metrics_that_are_cut_back_keep_their_permissions(before):
    os.chmod("run.jsonl", 0o600)
    shutil.copy("run.previous.pt", "run.pt")
    train()
    assert [path.stat().st_mode & 0o777 for path in Path().glob("run.jsonl*")] == [0o600] * 2


@needs_posix("paths of over 260 characters")
def test_a_name_near_the_systems_limit_trains():
    assert train("x" * 240 + ".pt").episodes >= 20


@pytest.mark.slow
def test_a_long_name_trains_on_and_is_overwritten():
    name = "x" * 60
    first, second = train(f"{name}.pt"), train(f"{name}.pt")
    train(f"{name}.pt", overwrite=True)
    assert episodes_of(f"{name}.previous.pt.old") == first.episodes
    assert episodes_of(f"{name}.pt.old") == second.episodes


@pytest.mark.slow
def test_another_file_of_that_name_is_kept(cli):
    cli(f"{TRAIN} --episodes 20")
    Path("run.previous.pt").write_text("mine", encoding="utf-8")
    cli(f"{TRAIN} --episodes 20")
    assert Path("run.previous.pt.old").read_text(encoding="utf-8") == "mine"


@pytest.mark.slow
def test_no_run_deletes_anothers_metrics():
    written = []
    for name, episodes in ("run.v1", 20), ("run.v2", 100), ("run.v1", 20):
        rl.train(**TINY_FLAGS, checkpoint=name, episodes=episodes, on_metrics=written.append)
    kept = "".join(path.read_text(encoding="utf-8") for path in Path().glob("*.jsonl*"))
    assert all(json.dumps(line) in kept for line in written)


@pytest.mark.slow
def test_going_back_to_an_earlier_copy_keeps_the_later_metrics(cli):
    cli(f"{TRAIN} --episodes 20")
    cli(f"{TRAIN} --episodes 100")
    later = Path("run.jsonl").read_text(encoding="utf-8")
    os.replace("run.previous.pt", "run.pt")
    cli(f"{TRAIN} --episodes 20")
    assert Path("run.jsonl.old").read_text(encoding="utf-8") == later
    assert len(metrics_of("run.pt")) == 3


@pytest.mark.slow
def test_a_new_run_sets_old_snapshots_aside(cli):
    for _ in range(2):
        cli(f"{TRAIN} --episodes 20 --snapshots 1 --overwrite")
    assert os.listdir("run.snapshots") == os.listdir("run.snapshots.old") != []


@pytest.mark.slow
@needs_posix("resource limits")
def test_a_file_size_limit_keeps_the_previous_checkpoint(tiny):
    import resource

    Path("run.pt").write_bytes(tiny.read_bytes())
    result = run(
        f"train {TINY} --episodes 50 --checkpoint run.pt",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)),
    )
    assert result.returncode == 1
    assert "run.pt: File too large" in result.stderr
    assert Path("run.pt").read_bytes() == tiny.read_bytes()
    assert os.listdir() == ["run.pt"]


@pytest.mark.slow
@pytest.mark.windows
def test_a_second_trainer_is_refused(cli):
    with running(f"train {TINY} --eval-every 50 --checkpoint run.pt"):
        wait_until(lambda: has_metrics("run.jsonl"))
        for flags in ("", "--overwrite"):
            assert "another run" in cli.error(f"train {TINY} --checkpoint run.pt {flags}")


@pytest.mark.slow
def test_metrics_beyond_a_finished_run_are_set_aside(cli):
    cli(f"{TRAIN} --episodes 20")
    with open("run.jsonl", "a", encoding="utf-8") as metrics:
        metrics.write('{"episodes": 150, "seconds": 1}\n{"episodes": 1')
    found = Path("run.jsonl").read_text(encoding="utf-8")
    cli(f"{TRAIN} --episodes 20")
    assert all("score" in line for line in metrics_of("run.pt"))
    assert Path("run.jsonl.old").read_text(encoding="utf-8") == found


@pytest.mark.slow
def test_the_metrics_of_earlier_runs_are_kept(cli):
    Path("run.jsonl").write_text("an earlier run\n", encoding="utf-8")
    cli(f"{TRAIN} --episodes 20")
    second = Path("run.jsonl").read_text(encoding="utf-8")
    untrained(Path("run.pt"), board_size=4, width=8)
    cli(f"{TRAIN} --episodes 20")
    assert Path("run.jsonl.old").read_text(encoding="utf-8") == "an earlier run\n"
    assert Path("run.jsonl.old1").read_text(encoding="utf-8") == second


def test_digits_after_a_dot_are_no_suffix(cli):
    cli(f"train {TINY} --episodes 1 --checkpoint lr0.01")
    assert sorted(os.listdir()) == ["lr0.01", "lr0.01.jsonl"]


TOO_LONG = pytest.param("x" * 300 + ".pt", marks=needs_posix("an error of its own for a long name"))


@pytest.mark.parametrize("path", ["file/run.pt", "folder", "run.jsonl", TOO_LONG], ids=len)
def test_an_unwritable_path_is_refused(cli, path):
    Path("file").touch()
    Path("folder").mkdir()
    assert str(Path(path)) in cli.error(f"train {TINY} --episodes 20 --checkpoint {path}")


def test_a_shipped_network_is_never_overwritten(cli):
    for path in (shipped_file(7), "another_clone/checkpoints/pretrained_8x8.pt"):
        error = cli.error(f"train --overwrite --episodes 1 --checkpoint {path}")
        assert "--init-checkpoint" in error


@functools.cache
def opened(data):
    """A checkpoint's run, age and progress. It must open, and be fit to train on."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "copy.pt").write_bytes(data)
        trained = rl.load_checkpoint(Path(folder, "copy.pt"))
    return trained.run, trained.episodes, rl.restored_run(trained, "cpu").progress


def is_checkpoint(data):
    return data.startswith(b"PK")


def train_at_random(chance, name):
    """To its end, or until it is interrupted, or until it dies with no save."""
    failure, lines = chance.choice([None, None, KeyboardInterrupt, rl.RunError]), []

    def watch(line):
        lines.append(line)
        if failure and len(lines) == 2:
            raise failure

    flags = {"overwrite": chance.random() < 0.25, "snapshots": chance.choice([None, None, 1])}
    flags |= {"episodes": chance.choice([8, 16]), "eval_every": 4, "eval_games": 1}
    try:
        rl.train(**TINY_FLAGS | flags, checkpoint=name, on_metrics=watch)
    except (KeyboardInterrupt, rl.RunError) as error:
        assert not error.args
    except rl.ReversiError:
        return 2
    return 0


def meddle(chance):
    """What a user does between commands."""
    files = files_here()
    if chance.random() < 0.2:
        path = Path(chance.choice(["run.jsonl", "run.previous.pt", "run.pt.old"]))
        path.unlink(missing_ok=True)
        path.write_bytes(NOTE + chance.randbytes(4).hex().encode())
    elif sources := sorted(name for name in files if is_checkpoint(files[name])):
        source, target = chance.choice(sources), chance.choice(NAMES)
        if os.path.realpath(source) != os.path.realpath(target):
            Path(target).unlink(missing_ok=True)
            is_link = target == "run.previous.pt" and source not in NAMES and not ON_WINDOWS
            (os.symlink if is_link else shutil.copy)(source, target)


def may_give_way(name, data, trained, by_bot):
    """Only a run's working copy, and the start of its last budget, are not kept as they were."""
    _, episodes, progress = opened(data)
    if name == trained:
        bot_goes_on = by_bot and progress.rounds and episodes > progress.evaluated_at
        return not progress.finished or bot_goes_on
    return name == trained.removesuffix(".pt") + ".previous.pt"


def require_kept(before, after, trained, by_bot):
    now = [opened(data)[:2] for data in after.values() if is_checkpoint(data)]
    for name, data in before.items():
        if any(kept.startswith(data) for kept in after.values()):
            continue
        if is_checkpoint(data):
            run, episodes, _ = opened(data)
            assert may_give_way(name, data, trained, by_bot), name
            assert any(other == run and age >= episodes for other, age in now), name
        else:  # only lines from beyond an unfinished run's last save may go
            run, episodes, progress = opened(before[trained])
            for line in data.splitlines():
                if not any(line in kept for kept in after.values()):
                    assert not progress.finished, name
                    assert json.loads(line)["run"] == run, name
                    assert json.loads(line)["episodes"] > progress.evaluated_at, name


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_no_sequence_of_commands_loses_work(learning_bot, tiny, seed):
    chance, done = random.Random(seed), 0
    shutil.copy(tiny, "run.pt")
    for _ in range(14):
        if chance.random() < 0.3:
            meddle(chance)
        name, before = chance.choice(NAMES), files_here()
        if by_bot := chance.random() < 0.3 and name in before:
            status = rl.run_command(f"{learning_bot} --games 2 --checkpoint {name}".split())
        else:
            status = train_at_random(chance, name)

        after = files_here()
        assert status == 0 or (status == 2 and after == before)
        require_kept(before, after, name, by_bot)
        for path, data in after.items():
            assert is_checkpoint(data) or data.startswith(NOTE) or ".jsonl" in path
            assert not data.startswith(b"{") or all(map(json.loads, data.splitlines()))
        done += status == 0
    assert done >= 5
