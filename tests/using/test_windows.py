"""What tends to go wrong on Windows. A test that makes sense elsewhere runs there too."""

import json
import os
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest
from support import (
    DRAW_4X4,
    HELPERS,
    ON_WINDOWS,
    SCRIPT,
    TINY,
    TINY_FLAGS,
    TRAIN,
    before_calls,
    episodes_of,
    files_here,
    metrics_of,
    need_module,
    run,
)

import reversi_rl as rl

pytestmark = pytest.mark.windows
only_on_windows = pytest.mark.skipif(not ON_WINDOWS, reason="needs Windows")

EVAL = ["eval", "--agent", "random", "--board-size", 4, "--games", 4]
ENGINE = f'"{sys.executable}" "{HELPERS / "fake_engine.py"}"'


@pytest.mark.slow
def test_the_three_commands_and_two_ranks_work_in_a_folder_with_spaces_and_accents():
    folder = Path("José's Reversi 為").absolute()
    folder.mkdir()
    there = {"program": [sys.executable, shutil.copy(SCRIPT[1], folder)], "cwd": folder}

    trained = run(f"train {TINY} --threads 2 --episodes 100 --ranks 2", **there)
    assert trained.returncode == 0
    assert "on 2 ranks" in trained.stderr or "memory for only" in trained.stderr
    assert episodes_of(folder / "checkpoints/reversi_4x4.pt") >= 100
    assert "Score" in run("eval --agent mcts --board-size 4 --games 2", **there).stdout
    played = run("play --human-first --board-size 4", "a2\n", **there)
    assert "White plays" in played.stdout


@only_on_windows
@pytest.mark.slow
def test_a_save_is_put_off_while_another_program_holds_the_checkpoint(capsys, monkeypatch):
    ages, held = [], []

    def back_up_for_a_round(line):
        ages.append(episodes_of("run.pt"))
        if len(ages) == 2:
            held.append(os.open("run.pt", os.O_RDONLY))
        elif held:
            os.close(held.pop())

    monkeypatch.setattr(rl, "SAVE_SECONDS", -1)  # a save after every round
    flags = {"episodes": 100, "eval_every": 1, "on_metrics": back_up_for_a_round}
    trained = rl.train(**TINY_FLAGS, **flags, checkpoint="run.pt")
    assert capsys.readouterr().err.count("The save is put off") == 1
    assert ages[1] == ages[2] < ages[3]
    assert episodes_of("run.pt") == trained.episodes >= 100
    assert sorted(os.listdir()) == ["run.jsonl", "run.pt"]


@only_on_windows
@pytest.mark.slow
def test_the_last_save_waits_for_the_program_that_holds_the_checkpoint(cli, monkeypatch):
    cli(f"{TRAIN} --episodes 20")
    first = Path("run.pt").read_bytes()
    with Path("run.pt").open("rb") as backup:
        # The first try comes before the last match, and the second after it.
        before_calls(monkeypatch, rl.RunFiles, "save", lambda *_: backup.close(), only=3)
        cli(f"{TRAIN} --episodes 20 --eval-games 0")
    assert cli.err.count("The save is put off") == 2
    assert episodes_of("run.pt") >= 40
    assert Path("run.previous.pt").read_bytes() == first
    assert sorted(os.listdir()) == ["run.jsonl", "run.previous.pt", "run.pt"]


@only_on_windows
@pytest.mark.slow
@pytest.mark.parametrize("held", ["run.jsonl", "run.pt", "run.previous.pt"])
def test_overwrite_changes_nothing_while_another_program_holds_a_file(cli, held):
    for _ in range(2):
        cli(f"{TRAIN} --episodes 20")
    before = files_here()
    with open(held, "rb"):
        error = cli.error(f"{TRAIN} --episodes 20 --overwrite", status=1)
    assert f"another program has {held} open" in error
    assert files_here() == before


@only_on_windows
@pytest.mark.parametrize("name", ["match?.pgn", "a|b.pgn", f"why? {'x' * 60}.pgn"], ids=len)
def test_a_name_that_windows_forbids_is_refused_before_the_match(cli, name):
    assert "cannot write" in cli.error([*EVAL, "--opponent", "random", "--save-games", name])
    assert os.listdir() == []


@only_on_windows
def test_a_pattern_names_every_file_that_it_matches(cli, tiny):
    os.mkdir("runs [old]")
    for name in "a", "b":
        shutil.copy(tiny, f"runs [old]/{name}.pt")
        shutil.copy(tiny.with_suffix(".jsonl"), f"{name}.jsonl")
    rated = json.loads(cli.main(["rate", r"runs [old]\*.pt", "--games", 2, "--json"]))
    assert len(rated["players"]) == 2

    need_module("matplotlib")
    cli.main("plot *.jsonl --out curves.svg")
    assert Path("curves.svg").stat().st_size > 0


def test_brackets_in_a_name_are_no_pattern(cli, tiny):
    shutil.copy(tiny, "run1.pt")
    cli.main(f"train {TINY} --episodes 20 --checkpoint run[1].pt")
    assert Path("run1.pt").read_bytes() == tiny.read_bytes()
    assert episodes_of("run[1].pt") >= 20


@only_on_windows
def test_a_tilde_is_the_home_folder(cli, monkeypatch):
    os.mkdir("home")
    monkeypatch.setenv("USERPROFILE", os.path.abspath("home"))
    cli.main([*EVAL, "--opponent", "random", "--save-games", r"~\m.pgn"])
    assert list(files_here()) == ["home/m.pgn"]


@pytest.mark.slow
def test_pipes_carry_utf_8(monkeypatch):
    monkeypatch.delenv("PYTHONIOENCODING", raising=False)
    monkeypatch.delenv("PYTHONUTF8", raising=False)
    Path("game.pgn").write_text(f'[Black "為則"]\n[Size "4"]\n{DRAW_4X4}', encoding="utf-8")
    assert "為則 (Black)" in run("analyze game.pgn").stdout
    run("play --agent random --human-first --board-size 4", "a2\nsave José.pgn\n")
    assert Path("José.pgn").exists()


@only_on_windows
@pytest.mark.slow
@pytest.mark.usefixtures("stalled_engine")
def test_an_engine_behind_a_batch_file_times_out(cli):
    Path("engine.bat").write_text(f"@{ENGINE} stall\n", encoding="oem")
    began = time.monotonic()
    cli([*EVAL, "--opponent", r"gtp:.\engine.bat", "--gtp-timeout", 10], status=1)
    assert time.monotonic() - began < 200  # the engine sleeps for 600 s
    assert "did not answer 'genmove" in cli.err


def test_a_quoted_path_inside_an_engines_argument_stays_one_argument(cli):
    noting = "import json, sys; json.dump(sys.argv[1:], open('arguments.json', 'w'))"
    Path("engine.py").write_text(noting, encoding="utf-8")
    engine = rf'gtp:"{sys.executable}" engine.py --book="C:\My Books\a.bin" -v'
    assert "quit at" in cli.error([*EVAL, "--opponent", engine], status=1)
    assert json.loads(Path("arguments.json").read_bytes()) == [r"--book=C:\My Books\a.bin", "-v"]


@only_on_windows
def test_a_checkpoint_in_capitals_is_the_same_run(cli):
    for name in "h.pt", "H.PT":
        cli(f"train {TINY} --episodes 20 --checkpoint {name}")
    assert sorted(os.listdir()) == ["h.jsonl", "h.previous.pt", "h.pt"]
    assert metrics_of("h.pt")[-1]["episodes"] == episodes_of("h.pt") >= 40


@only_on_windows
def test_ctrl_break_saves(cli, monkeypatch):
    """The signal is raised here, since Wine's console cannot send it."""
    before_calls(monkeypatch, rl.Run, "learn", lambda *_: signal.raise_signal(signal.SIGBREAK), 3)
    cli.main(f"{TRAIN} --episodes 10000", status=130)
    assert "Saved run.pt" in cli.err
    assert episodes_of("run.pt") > 0
