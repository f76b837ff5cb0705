"""A network from Python can be kept: by `save`, and also after an interrupt."""

import errno
import os
import signal
from pathlib import Path

import pytest
import torch
from own_modules import Mine, same
from support import TINY_FLAGS, episodes_of, files_here, metrics_of, same_weights

from reversi_rl import Board, ReversiError, load_network, train


@pytest.fixture(scope="module")
def network():
    """It has never had a file."""
    return train(**TINY_FLAGS, episodes=20, td_lambda=0.3)


@pytest.mark.slow
def test_the_commands_open_a_saved_network_and_train_it_on(cli, network):
    network.save(Path("new folder", "kept.pt"))
    assert list(files_here()) == ["new folder/kept.pt"]
    assert same_weights("new folder/kept.pt", network)
    assert episodes_of("new folder/kept.pt") == network.episodes

    Path("game.txt").write_text("b1a1", encoding="utf-8")
    for command in "eval --agent mcts:2 --games 2", "play --agent policy", "analyze game.txt":
        cli(f"{command} --board-size 4 --checkpoint 'new folder/kept.pt'")
        assert "kept.pt" in cli.err

    cli("train --episodes 20 --eval-games 2 --ranks 1 --checkpoint 'new folder/kept.pt'")
    last = metrics_of("new folder/kept.pt")[-1]
    assert last["episodes"] >= network.episodes + 20
    assert last["settings"]["td_lambda"] == 0.3


def test_a_file_that_it_replaces_is_kept(network, capsys):
    Path("kept.pt").write_bytes(b"a holiday")
    network.save("kept.pt")
    assert Path("kept.pt.old").read_bytes() == b"a holiday"
    assert "kept.pt.old" in capsys.readouterr().err

    Path("kept.pt").write_bytes(b"a wedding")
    network.save("kept.pt")
    assert {b"a holiday", b"a wedding"} < set(files_here().values())


def test_it_does_not_take_over_the_metrics_of_a_run_that_it_replaces(network):
    train(**TINY_FLAGS, episodes=20, seed=5, checkpoint="run.pt")
    metrics = Path("run.jsonl").read_bytes()
    network.save("run.pt")
    train(checkpoint="run.pt", episodes=1, eval_games=2)
    assert {line["settings"]["seed"] for line in metrics_of("run.pt")} == {0}
    assert metrics in files_here().values()


def test_a_module_is_saved_as_its_weights():
    train(**TINY_FLAGS, network=(module := Mine()), episodes=1).save("mine.pt")
    load_network("mine.pt", network=(fresh := Mine()))
    assert same(fresh, module)


BAD_PATHS = [None, 5, "", "a\0b", ".", "file/kept.pt", "x" * 300, "shipped", "pretrained_4x4.pt"]


@pytest.mark.parametrize("path", BAD_PATHS, ids=lambda path: repr(path)[:20])
def test_a_bad_path_is_refused_and_the_network_stays_usable(network, path):
    Path("file").touch()
    value = network.value(Board(4))
    with pytest.raises(ReversiError):
        network.save(path)
    assert os.listdir() == ["file"]
    network.save("kept.pt")
    assert load_network("kept.pt").value(Board(4)) == network.value(Board(4)) == value


def test_a_full_disk_leaves_the_earlier_file(network, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("kept.pt").write_bytes(b"a holiday")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(ReversiError, match="No space left"):
        network.save("kept.pt")
    assert files_here() == {"kept.pt": b"a holiday"}


def interrupted(**flags):
    """The exception of a run that gets Ctrl-C after 20 games."""

    def press_ctrl_c(line):
        if line["episodes"] >= 20:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt) as caught:
        train(**TINY_FLAGS, episodes=400, eval_every=20, on_metrics=press_ctrl_c, **flags)
    return caught.value


def test_an_interrupt_hands_over_the_network_so_far(capsys):
    network = interrupted().network
    assert "sys.last_value.network" in capsys.readouterr().err
    assert os.listdir() == []
    assert 20 <= network.episodes < 400
    assert train(checkpoint=network, episodes=1, eval_games=0).episodes > network.episodes

    # With a file, the run is safe, and the notice says that instead.
    with_a_file = interrupted(checkpoint="run.pt").network
    assert "last_value" not in capsys.readouterr().err
    assert same_weights("run.pt", with_a_file)
    assert same_weights("run.pt", network)


def test_an_interrupted_module_keeps_what_it_has_learned():
    before = (module := Mine()).policy.weight.clone()
    interrupted(network=module).network.save("mine.pt")
    load_network("mine.pt", network=(fresh := Mine()))
    assert same(fresh, module)
    assert not torch.equal(module.policy.weight, before)
