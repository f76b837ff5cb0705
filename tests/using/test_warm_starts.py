"""What a new run takes over from another network."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from shortcuts import aged, before_turns
from support import TINY, TRAIN, network_for, positions_for

import reversi_rl as rl


@pytest.fixture
def start_from(monkeypatch):
    """Gives the first save of a run that begins from `source`. The run goes no further."""

    def stop(*_):
        raise rl.RunError

    def start(source, **flags):
        with pytest.raises(rl.RunError):
            rl.train(init_checkpoint=source, checkpoint="warm.pt", overwrite=True, **flags)
        return rl.load_checkpoint("warm.pt")

    before_turns(monkeypatch, "policy", stop)  # at the untrained network's match
    return start


def require_filled_tables(network):
    """A larger board has further blocks along its edges, which start at zero."""
    for table in network.board_table, network.move_table:
        assert (table.weight != 0).float().mean() > 0.5
    for name in "corner", "block on the edge":
        assert network.access_table.weight[network.access_table.patterns[name].rows].all()


@pytest.mark.slow
@pytest.mark.parametrize("trunk", rl.TRUNKS)
@pytest.mark.parametrize("sizes", [(5, 7, 15), (6, 8, 10), (9, 4)], ids=str)
def test_warm_starts_across_board_sizes(start_from, trunk, sizes):
    source = rl.untrained({"board_size": sizes[0], "network": trunk, "width": 8})
    for table in source.network.buffers():
        table.fill_(0.01)
    for size in sizes[1:]:
        Path("source.pt").write_bytes(rl.checkpoint_bytes(source))
        warm = start_from("source.pt", board_size=size, seed=size, batch_size=2)
        pairs = zip(source.network.parameters(), warm.network.parameters(), strict=True)
        assert all(torch.equal(*pair) for pair in pairs)
        if trunk == "pattern":
            require_filled_tables(warm.network)
        source = warm


@pytest.mark.slow
def test_a_warm_start_claims_no_more_than_its_origin(cli, tiny):
    cli(f"train {TINY} --board-size 5 --episodes 10 --init-checkpoint {tiny}")
    assert "(4x4)" in cli.err
    assert "On 5x5 it needs some training" in cli.err
    error = cli.error(f"train --board-size 6 --network conv --init-checkpoint {tiny}")
    assert "pattern" in error
    assert "conv" in error


@pytest.mark.slow
@pytest.mark.parametrize(
    ("size", "nearest"), [(4, 6), (5, 6), (6, 6), (7, 8), (8, 8), (9, 10), (10, 10), (16, 10)]
)
def test_a_warm_start_from_shipped_takes_the_nearest_size(start_from, size, nearest):
    assert start_from("shipped", board_size=size, batch_size=2).settings.warm_start == nearest


@pytest.mark.slow
def test_a_short_warm_start_is_no_weaker_than_its_source():
    warm = rl.train(board_size=6, init_checkpoint="shipped", episodes=8000, eval_games=2)
    agents = (rl.load_agent("bestfirst:1", network, 6) for network in (warm, "shipped"))
    assert rl.play_match(*agents, 2000).mean_margin > -0.5  # by chance, ±0.4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "trains_on"),
    [({}, True), ({"board_size": 5}, False), ({"algo": "pg"}, False), ({"shaping": 1}, False)],
)
def test_a_warm_start_with_nothing_to_learn_anew_trains_its_source_on(
    start_from, tiny, change, trains_on
):
    source = aged(Path("source.pt"), tiny, episodes=10**6, seconds=3000.0)
    for budget in {"episodes": 8000}, {"minutes": 0.2}:
        run = rl.restored_run(start_from(source, **{"board_size": 4} | change | budget), "cpu")
        share_of_peak = run.learning_rate() / run.settings.learning_rate
        assert share_of_peak < 1 / 40 if trains_on else share_of_peak == 1
        assert (run.batch_size() == run.settings.batch_size) == trains_on


@pytest.mark.parametrize("trunk", rl.TRUNKS)
def test_a_warm_start_on_the_same_board_copies_the_network_and_its_shaping(start_from, trunk):
    source, positions = network_for(6, trunk, shaping=1.0), positions_for(6)
    blank = rl.untrained({"board_size": 6, "network": trunk, "width": 8, "shaping": 1})
    copy = start_from(replace(blank, network=source), board_size=6, seed=1, batch_size=2).network
    for ours, theirs in zip(copy.predict(positions), source.predict(positions), strict=True):
        assert ours == pytest.approx(theirs, abs=1e-5)


@pytest.mark.slow
def test_a_warm_start_that_is_not_repeated_says_so(cli, tiny):
    cli(f"{TRAIN} --episodes 1 --init-checkpoint {tiny}")
    cli(f"{TRAIN} --episodes 1 --init-checkpoint other.pt")
    assert "other.pt is not read" in cli.err


@pytest.mark.slow
def test_a_warm_start_never_changes_the_rule_in_silence(cli):
    cli(f"train {TINY} --episodes 1 --algo pg --checkpoint pg.pt")
    warm = f"train {TINY} --episodes 1 --board-size 5 --init-checkpoint pg.pt --overwrite"
    cli(warm)
    assert "--algo pg, and goes on by lookahead" in cli.err
    cli(f"{warm} --algo pg")
    assert "goes on by" not in cli.err
