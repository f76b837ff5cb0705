"""A checkpoint opens as it was saved, or is refused with the reason."""

import io
import math
import os
import random
import zipfile
from pathlib import Path

import pytest
import torch
from shortcuts import edited, saved
from support import TINY, TINY_FLAGS, WHITE_PASSES_4X4, same_weights

import reversi_rl as rl
from checkpoints.pack import packed


class RunsCode:
    def __reduce__(self):
        return os.mkdir, ("code_ran",)


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 4]) + data[position + 1 :]


def claiming_gigabytes(data):
    with zipfile.ZipFile(buffer := io.BytesIO(data), "a") as archive:
        archive.writestr("archive/data/big", b"0")
        archive.filelist[-1].file_size = 2**40
    return buffer.getvalue()


DAMAGE = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "bit-flipped": lambda data: flipped(data, len(data) // 4),
    "text": lambda data: b"f5d6c3\n",
    "foreign": lambda data: saved({"model": torch.zeros(3)}),
    "code": lambda data: saved(RunsCode()),
    "nan": lambda data: edited(data, lambda c: c["weights"]["gate.bias"].fill_(math.nan)),
    "overflowing": lambda data: edited(
        data, lambda c: [w.mul_(1e20) for w in c["weights"].values()]
    ),
    "newer": lambda data: edited(data, lambda c: c.update(format=c["format"] + 1)),
    "absurd width": lambda data: edited(data, lambda c: c["settings"].update(width=10**9)),
    "absurd entry": claiming_gigabytes,
    "missing weights": lambda data: edited(data, lambda c: c["weights"].popitem()),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.slow
def test_a_damaged_checkpoint_is_named_and_kept(cli, tiny, damage):
    Path("bad.pt").write_bytes(data := DAMAGE[damage](tiny.read_bytes()))
    for command in ("eval", "play", f"train {TINY} --episodes 10"):
        assert "bad.pt" in cli.error(f"{command} --checkpoint bad.pt")
    assert "--overwrite" in cli.err
    assert Path("bad.pt").read_bytes() == data
    assert os.listdir() == ["bad.pt"]


@pytest.mark.slow
@pytest.mark.parametrize("damage", DAMAGE)
def test_overwrite_replaces_a_damaged_checkpoint_and_keeps_it(cli, tiny, damage):
    Path("bad.pt").write_bytes(data := DAMAGE[damage](tiny.read_bytes()))
    cli(f"train {TINY} --episodes 10 --checkpoint bad.pt --overwrite")
    assert rl.load_checkpoint("bad.pt").settings.board_size == 4
    assert Path("bad.pt.old").read_bytes() == data


def test_no_flipped_bit_changes_a_weight_silently(tiny):
    data, chance, refused = tiny.read_bytes(), random.Random(0), 0
    for _ in range(40):
        Path("bad.pt").write_bytes(flipped(data, chance.randrange(len(data))))
        try:
            assert same_weights("bad.pt", tiny)
        except rl.ReversiError:
            refused += 1
    assert refused > 30


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["dqn", "alphazero"])
def test_what_is_saved_opens_however_large_its_replay_buffer(cli, monkeypatch, algo):
    """The limit is on what a file claims beyond its size, here scaled down from a gigabyte."""
    monkeypatch.setattr(rl, "MOST_INFLATION", 1000)
    cli(f"train {TINY} --algo {algo} --replay-size 2000000 --episodes 20 --checkpoint run.pt")
    columns = rl.load_checkpoint("run.pt").training["replay"].values()
    assert sum(tensor.nbytes for column in columns for tensor in column.values()) > 1000


@pytest.mark.parametrize("optimiser", ["adam", "muon", "tables"])
@pytest.mark.slow
def test_a_checkpoint_whose_optimiser_lacks_a_name_is_called_damaged(cli, optimiser):
    def drop_a_name(content):
        state = content["training"][optimiser]
        del state[next(iter(state))]

    cli(f"train {TINY} --width 12 --episodes 1 --checkpoint run.pt")  # wide enough for Muon
    Path("run.pt").write_bytes(data := edited(Path("run.pt").read_bytes(), drop_a_name))
    assert "damaged" in cli.error("train --episodes 1 --checkpoint run.pt")
    assert Path("run.pt").read_bytes() == data


def test_a_newer_format_says_so(cli, tiny):
    Path("new.pt").write_bytes(DAMAGE["newer"](tiny.read_bytes()))
    assert "needs a newer reversi_rl" in cli.error("eval --checkpoint new.pt")


@pytest.mark.parametrize("setting", [{"momentum": 0.9}, {"network": "vit"}])
def test_a_setting_from_a_newer_version_is_named(cli, tiny, setting):
    Path("new.pt").write_bytes(edited(tiny.read_bytes(), lambda c: c["settings"].update(setting)))
    error = cli.error("eval --checkpoint new.pt")
    assert "needs a newer reversi_rl" in error
    assert next(iter(setting)) in error


@pytest.mark.parametrize(
    "failure",
    [torch.OutOfMemoryError("CUDA"), MemoryError(), RuntimeError("can't allocate memory")],
)
def test_a_sound_file_is_not_called_damaged_when_memory_runs_out(cli, tiny, monkeypatch, failure):
    def fail(*_):
        raise failure

    Path("run.pt").write_bytes(tiny.read_bytes())
    monkeypatch.setattr(rl.Learner, "load_state_dict", fail)
    error = cli.error("train --episodes 1 --checkpoint run.pt", status=1)
    assert "out of memory" in error
    assert "overwrite" not in error


@pytest.mark.slow
def test_the_notice_gives_the_games_and_the_way_back_to_the_shipped_network(cli):
    cli(f"train {TINY} --board-size 6 --episodes 20")
    games = rl.load_network(board_size=6).episodes
    cli("play --board-size 6 --human-first")
    assert f"trained on {games} games" in cli.err
    assert "--checkpoint shipped" in cli.err
    cli("play --board-size 6 --human-first --checkpoint shipped")
    assert "pretrained_6x6.pt (6x6, shipped, trained on" in cli.err
    assert "--checkpoint shipped" not in cli.err


@pytest.mark.slow
def test_shipped_names_a_network_for_every_flag_unless_a_file_has_that_name(cli, tiny):
    line = "eval --agent policy --games 2 --board-size 6 --opponent-checkpoint shipped"
    assert cli.json(line)[0]["score"] == 0.5
    cli("train --board-size 6 --batch-size 4 --episodes 1 --eval-games 1 --init-checkpoint shipped")
    assert "pretrained_6x6.pt" in cli.err
    assert "no network is shipped for 5x5" in cli.error("play --board-size 5 --checkpoint shipped")
    assert "--init-checkpoint" in cli.error("train --checkpoint shipped")
    Path("shipped").write_bytes(tiny.read_bytes())
    assert rl.load_network("shipped").size == 4


def test_a_checkpoint_from_a_gpu_loads_on_a_cpu(tiny, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
        Path("gpu.pt").write_bytes(data := edited(tiny.read_bytes(), lambda content: None))
    assert b"cuda:0" in data
    assert same_weights("gpu.pt", tiny)


def test_a_missing_checkpoint_and_a_wrong_size(cli, tiny):
    assert "no checkpoint file nope.pt" in cli.error("eval --checkpoint nope.pt")
    assert "train --board-size 5" in cli.error("eval --board-size 5")
    assert "for 4x4, not for 6x6" in cli.error(f"eval --checkpoint {tiny} --board-size 6")


def test_packing_keeps_the_policy_and_counts_an_earlier_networks_games(tiny):
    Path("packed.pt").write_bytes(packed(str(tiny), earlier=str(tiny)))
    run, small = rl.load_network(tiny), rl.load_network("packed.pt")
    assert (small.episodes, small.training) == (2 * run.episodes, None)
    board = rl.Board.from_transcript("b1", 4)
    assert small.policy(board) == pytest.approx(run.policy(board), abs=0.01)


@pytest.mark.parametrize("algo", ["pg", "lookahead"])
def test_a_network_whose_rule_the_script_lacks_values_a_win_as_its_rule_did(algo):
    def renamed(content):
        content["settings"].update(algo="muzero", unroll=5)

    known = rl.train(**TINY_FLAGS, algo=algo, episodes=1, checkpoint="known.pt")
    Path("new.pt").write_bytes(edited(Path("known.pt").read_bytes(), renamed))
    won = rl.Board.from_transcript(WHITE_PASSES_4X4 + "c1d1", 4)
    assert rl.load_network("new.pt").value(won) == known.value(won)
    assert (abs(known.value(won)) == 1) == (algo == "pg")  # which counts no margin
