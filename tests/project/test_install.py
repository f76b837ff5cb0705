"""The script works alone and installed, with its shipped networks."""

import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest
import torch
from support import ROOT, TINY, need_module, need_program, run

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
    assert cli.err.startswith("Network: checkpoints/reversi_6x6.pt")


@pytest.mark.slow
def test_the_script_alone_trains_and_plays():
    alone = [sys.executable, "-I", shutil.copy(ROOT / "reversi_rl.py", ".")]
    assert run(f"train {TINY} --episodes 20", program=alone).returncode == 0
    assert "Black plays" in run("play --board-size 4", "", program=alone).stdout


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
    venv.create(environment, symlinks=True)
    (next(environment.glob("lib/*/site-packages")) / "borrowed.pth").write_text(
        sysconfig.get_path("purelib")
    )
    python = environment / "bin/python"
    subprocess.run([python, *PIP[1:], "install", *OFFLINE, as_git_url(source)], check=True)
    shutil.rmtree(source)

    command = [environment / "bin/reversi-rl"]
    assert "reversi-rl eval" in run(f"train {TINY} --episodes 20", program=command).stdout
    assert "Score" in run("eval --board-size 6 --games 2 --opponent random", program=command).stdout
    assert "Black plays" in run("play --board-size 10 --level 1", "", program=command).stdout
    played = run("play", "", program=command)
    assert "Black plays" in played.stdout
    assert str(environment) in played.stderr
