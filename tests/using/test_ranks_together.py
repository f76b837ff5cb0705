"""How ranks share out the games and agree on the weights."""

import copy
import threading

import pytest
import torch
from ranks import on_ranks
from support import (
    before_calls,
    network_with,
    new_run,
    pairs_of,
)

import reversi_rl as rl


def train_together(count, budget, **settings):
    """Each rank's run, after one budget of (minutes, games)."""
    first = new_run(**settings)
    rl.begin_budget(first.progress, *budget)

    def work(ranks):
        if ranks.rank:
            return rl.follow(ranks, "cpu", rl.BUILT_IN)
        ranks.share(first, "cpu")
        rl.Trainer(first, ranks, None, rl.Examiner(first, games=0)).train()
        return rl.network_of(first)

    return on_ranks(count, work)


@pytest.mark.windows
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64], ids=str)
@pytest.mark.parametrize("rows", [0, 1, 100_000])  # the last is more than a pipe holds
def test_every_rank_gets_the_sum(dtype, rows):
    numbers = (torch.arange(2 * rows) % 7).reshape(rows, 2).to(dtype)
    for total in on_ranks(3, lambda ranks: ranks.summed(numbers * (1 + ranks.rank))):
        assert total.dtype == dtype
        assert torch.equal(total, numbers * 6)


def test_dense_weights_step_past_the_weighted_mean_and_a_row_takes_that_of_its_changers():
    agreed = network_with(board_size=4)
    agreed.gate.bias.data.fill_(1)

    def work(ranks):
        network, earlier = copy.deepcopy(agreed), copy.deepcopy(agreed)
        network.gate.bias.data.fill_([1, 5][ranks.rank])
        network.board_table.weight[0] = [2, 6][ranks.rank]
        network.board_table.weight[1 + ranks.rank, -1] = 7  # a step may leave a number as it was
        network.board_table.moved[[0, 1 + ranks.rank]] = True
        ranks.average(network, earlier, [1.5, 0.5][ranks.rank])
        assert torch.equal(network.board_table.weight, earlier.board_table.weight)
        assert not network.board_table.moved.any()
        assert torch.equal(network.gate.bias, earlier.gate.bias)
        return network.gate.bias.unique().tolist(), network.board_table.weight[:4, -1].tolist()

    assert on_ranks(2, work) == [([2.5], [3, 7, 7, 0])] * 2


@pytest.mark.parametrize("games", [1, 9])  # an odd number, and too few for every rank to play
def test_ranks_share_an_evaluation_and_get_the_result_of_one_alone(monkeypatch, games):
    examiner, shares = rl.Examiner(new_run(board_size=5)), []
    alone = examiner.play(games, rl.Ranks(), lambda: True)
    before_calls(monkeypatch, rl.Match, "moves", lambda match, games: shares.append(games))
    assert on_ranks(3, lambda ranks: examiner.play(games, ranks, lambda: True)) == [alone] * 3
    assert sorted(shares) == {1: [0, 0, 1], 9: [2, 3, 4]}[games]


def test_an_evaluation_that_one_rank_gives_up_has_no_result():
    examiner = rl.Examiner(new_run())
    assert on_ranks(2, lambda ranks: examiner.play(4, ranks, lambda: ranks.rank)) == [None] * 2


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "count"), [("lookahead", 3), ("pg", 2), ("dqn", 2)])
def test_ranks_play_different_games_and_hold_equal_weights(monkeypatch, algo, count):
    played = [[] for _ in range(count)]
    before_calls(monkeypatch, rl.Run, "learn", lambda run, new: played[run.rank].append(new))
    first, *others = train_together(count, (None, 301), algo=algo, batch_size=16)

    assert len({tuple(pairs_of(rollouts[-1].last)) for rollouts in played}) == count
    games = sum(rollout.over.sum() for rollouts in played for rollout in rollouts)
    assert 301 <= games < 320
    for other in others:
        assert other.episodes == first.episodes == games
        ours, theirs = first.network.state_dict(), other.network.state_dict()
        assert [name for name in ours if not torch.equal(ours[name], theirs[name])] == []


@pytest.mark.slow
@pytest.mark.parametrize(("budget", "ratio"), [((0.2, None), 0.5), ((None, 600), 1)])
def test_a_slow_rank_plays_fewer_games_if_the_budget_is_time(monkeypatch, budget, ratio):
    """Each rank has a made-up clock, and the second works at half speed."""
    clock, counts = threading.local(), ([], [])

    def work(run, rollout):
        counts[run.rank].append(len(rollout.last))
        clock.now = getattr(clock, "now", 0) + len(rollout.last) * (1 + run.rank) / 100

    monkeypatch.setattr(rl.Stopwatch, "seconds", lambda _: getattr(clock, "now", 0))
    monkeypatch.setattr(rl.Learner, "update", lambda *_: {})
    before_calls(monkeypatch, rl.Run, "learn", work)
    train_together(2, budget, batch_size=64)

    fast, slow = counts
    assert fast[0] == slow[0]
    assert [late / early for early, late in zip(fast, slow, strict=True)][-3:] == pytest.approx(
        [ratio] * 3, abs=0.04
    )
    assert fast[-1] == fast[0] == 64
