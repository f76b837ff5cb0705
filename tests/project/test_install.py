"""The script works alone and installed, with its shipped networks."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
import torch
from packaging.requirements import Requirement
from support import ON_WINDOWS, ROOT, TINY, need_module, need_program, run

from checkpoints.pack import MOST_BYTES

PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


@pytest.mark.parametrize("size", [6, 8, 10])
@pytest.mark.slow
def test_a_shipped_network_is_small_and_needs_no_training(cli, size):
    path = ROOT / f"checkpoints/pretrained_{size}x{size}.pt"
    assert path.stat().st_size <= MOST_BYTES
    assert torch.load(path, weights_only=True)["training"] is None
    (result,) = cli.json(f"eval --board-size {size} --agent policy --opponent random --games 40")
    assert result["score"] > 0.9
    assert str(path) in cli.err


def test_a_network_in_the_working_folder_comes_first(cli):
    cli(f"train {TINY} --board-size 6 --episodes 1")
    cli("play --board-size 6 --human-first")
    assert cli.err.startswith(f"Network: {Path('checkpoints', 'reversi_6x6.pt')}")


@pytest.mark.slow
def test_the_script_alone_trains_and_plays():
    alone = [sys.executable, "-I", shutil.copy(ROOT / "reversi_rl.py", ".")]
    assert run(f"train {TINY} --episodes 20", program=alone).returncode == 0
    assert "Black plays" in run("play --board-size 4", "", program=alone).stdout


def test_an_older_python_is_told_in_one_line_what_is_needed():
    pretend = "import runpy, sys; sys.version_info = (3, 10, 14); "
    start = f"runpy.run_path({str(ROOT / 'reversi_rl.py')!r}, run_name='__main__')"
    result = run("train", program=[sys.executable, "-S", "-c", pretend + start])  # with no torch
    assert result.returncode != 0
    (line,) = result.stderr.splitlines()
    assert "needs Python 3.11" in line


def test_python_3_8_can_parse_the_script_and_so_gets_to_that_line():
    """Ruff knows each version's grammar better than `ast` does."""
    need_module("ruff")
    only_syntax = "check --isolated --no-cache --select E9 --target-version py38"
    ruff = [sys.executable, "-m", "ruff", *only_syntax.split()]
    result = run([ROOT / "reversi_rl.py"], program=ruff)
    assert result.returncode == 0, result.stdout


def required_on(minor):
    lines = (ROOT / "requirements.txt").read_text(encoding="utf-8").splitlines()
    listed = [Requirement(line) for line in lines if not line.startswith("#")]
    python = {"python_version": f"3.{minor}"}
    return [one for one in listed if not one.marker or one.marker.evaluate(python)]


@pytest.mark.parametrize("minor", range(11, 16))
def test_each_supported_python_is_asked_for_one_torch_that_has_a_wheel_for_it(minor):
    required = required_on(minor)
    assert sorted(one.name for one in required) == ["numpy", "pytest", "torch", "tqdm"]
    (wanted,) = (one.specifier for one in required if one.name == "torch")
    assert ("2.15.0" if minor == 15 else "2.13.0") in wanted


def test_an_older_python_downloads_no_torch_before_it_is_told():
    assert sorted(one.name for one in required_on(10)) == ["pytest", "tqdm"]


def as_git_url(source):
    git = [need_program("git"), "-C", source, "-c", "user.name=test", "-c", "user.email=test"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "test"]):
        subprocess.run([*git, *arguments], check=True)
    return f"git+{source.as_uri()}"


@pytest.mark.slow
def test_an_installed_copy_works_from_any_folder(tmp_path):
    """pip builds the wheel. The new environment borrows this one's torch, to save a download."""
    need_module("hatchling")
    source, environment = tmp_path / "source", tmp_path / "environment"
    (source / "checkpoints").mkdir(parents=True)
    networks = [path.relative_to(ROOT) for path in ROOT.glob("checkpoints/pretrained_*.pt")]
    for name in ("reversi_rl.py", "pyproject.toml", "README.md", ".gitignore", *networks):
        shutil.copy(ROOT / name, source / name)
    venv.create(environment, symlinks=not ON_WINDOWS)
    folders = sysconfig.get_paths("venv", vars={"base": environment, "platbase": environment})
    borrowed = Path(folders["purelib"], "borrowed.pth")
    borrowed.write_text(sysconfig.get_path("purelib"), encoding="utf-8")
    python = Path(folders["scripts"], "python")
    subprocess.run([python, *PIP[1:], "install", *OFFLINE, as_git_url(source)], check=True)
    shutil.rmtree(source)

    command = [Path(folders["scripts"], "reversi-rl")]
    assert "reversi-rl eval" in run(f"train {TINY} --episodes 20", program=command).stdout
    assert "Score" in run("eval --board-size 6 --games 2 --opponent random", program=command).stdout
    assert "Black plays" in run("play --board-size 10 --level 1", "", program=command).stdout
    played = run("play", "", program=command)
    assert "Black plays" in played.stdout
    assert str(environment) in played.stderr
