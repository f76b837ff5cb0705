"""A round of the loop: which games it plays, and what it learns from them."""

import copy
import random

import numpy as np
import pytest
import torch
from lessons import GAME, TURNS, WON_BY_10, Perfect, lesson_of
from support import TINY_FLAGS, before_calls, lead_of, new_run, pairs_of, play_round, reopened

import reversi_rl as rl
from reversi_rl import Board

# The default rule stands for the others in the quick tests.
RULES = [
    algo if algo == "lookahead" else pytest.param(algo, marks=pytest.mark.slow)
    for algo in rl.LEARNERS
]


def test_only_the_moves_of_a_game_that_has_ended_have_its_outcome():
    games = rl.positions_of([TURNS[-2], Board(4)])  # the first ends with c1 and d1, and restarts
    rollout = rl.roll_out(games, 4, rl.Positions.legal, lambda games, legal: legal.argmax(1))
    samples = rollout.outcome_samples(Perfect())
    assert samples["game"].tolist() == [-1, 1, -1, 1, 0, 1, 0, 1]  # -1 for a game that has ended
    ended = samples["game"] == -1
    assert samples["own"][ended].tolist() == rl.positions_of(TURNS[-2:]).own.tolist()
    assert samples["value"][ended] == pytest.approx([WON_BY_10] * 2)


def moves_with_margins(boards, rollout):
    """Plays a rollout on `boards`. Yields (own, opp, the mover's margin) as each game ends."""
    for squares in rollout.square.tolist():
        for game, square in enumerate(squares):
            board = boards[game]
            board.play(square)
            board.pass_if_forced()
            if board.is_over():
                turns = (turn for turn in board.history() if turn.moves)
                yield from ((*turn.position, lead_of(turn.turn, board)) for turn in turns)
                boards[game] = Board(board.size)


@pytest.mark.parametrize(
    ("algo", "size"),
    [
        ("pg", 4),
        pytest.param("pg", 9, marks=pytest.mark.slow),
        pytest.param("alphazero", 4, marks=pytest.mark.slow),
    ],
)
def test_each_move_is_learned_once_with_its_games_outcome_when_that_game_ends(
    monkeypatch, algo, size
):
    """Across rounds of any length, games that rest for a while, passes, and a checkpoint."""
    chance, learned, checked = random.Random(0), [], 0
    options = {"train_sims": 1} if algo == "alphazero" else {}
    run = new_run(board_size=size, algo=algo, batch_size=6, **options)
    boards = [Board.at(run.network.rules, *pair, True) for pair in pairs_of(run.games)]

    def note(learner, samples, rate):
        columns = (samples[name].tolist() for name in ("own", "opp", "value"))
        learned.extend(zip(*columns, strict=True))
        return {}

    monkeypatch.setattr(rl.Learner, "update", note)
    for number in range(30):
        if number == 15:
            assert len(run.waiting["own"])
            run = reopened(run)
        run.learner.STEPS = chance.choice([1, 2, 5, 16])
        run.learn(rollout := run.play(chance.randint(1, 6), lambda games_ended: False))
        expected = [
            (own, opp, run.network.final_values(np.array(margin)).item())
            for own, opp, margin in moves_with_margins(boards, rollout)
        ]
        assert sorted(learned) == sorted(expected)
        checked += len(learned)
        learned.clear()
    assert checked > 300
    assert len(run.waiting["own"]) == sum(len(board.played()) for board in boards)


@pytest.mark.parametrize("algo", RULES)
def test_a_restored_run_takes_the_very_steps_of_one_that_never_stopped(algo):
    """The optimisers, the replay buffer, waiting moves and the rule's state must all come back."""
    options = {"alphazero": {"train_sims": 1}, "dqn": {"target_every": 3}}.get(algo, {})
    run = new_run(width=12, batch_size=2, algo=algo, **options)
    for _ in range(2):
        play_round(run)
    restored = reopened(run)
    losses = [play_round(run) for _ in range(3)]
    assert [play_round(restored) for _ in range(3)] == losses
    assert losses[0] != losses[1] != losses[2]


def test_a_round_that_is_thrown_away_changes_nothing():
    run, twin = (new_run(batch_size=4, algo="pg") for _ in range(2))
    run.play(3, lambda games_ended: False)
    assert play_round(run) == play_round(twin) != {}


@pytest.mark.parametrize("algo", RULES)
def test_an_update_moves_the_tables_and_lowers_the_loss(algo):
    learner, samples = lesson_of(GAME, algo=algo)
    losses = [learner.update(samples, 0.003)["value_loss"] for _ in range(30)]
    assert learner.network.board_table.weight.any()
    assert learner.network.move_table.weight.any()
    assert np.mean(losses[-5:]) < losses[0] / 2


def test_an_update_moves_every_weight():
    learner, samples = lesson_of(GAME, width=32)
    before = copy.deepcopy(learner.network.state_dict())
    for _ in range(2):  # the gate has no gradient while the tables are zero
        learner.update(samples, 0.003)
    for name, weights in learner.network.state_dict().items():
        assert not torch.equal(weights, before[name]) or name == "policy.3.bias", name


@pytest.mark.slow
def test_each_round_plays_by_the_latest_weights_and_the_rate_falls(monkeypatch):
    actors, rates, learner = [], [], rl.LEARNERS["lookahead"]

    def note_actor(self, actor, rollout):
        actors.append(actor.board_table.weight.abs().sum().item())

    before_calls(monkeypatch, learner, "samples", note_actor)
    before_calls(monkeypatch, learner, "update", lambda self, samples, rate: rates.append(rate))
    rl.train(**TINY_FLAGS, episodes=200)
    assert len(set(actors)) == len(actors) > 8
    assert rates == sorted(rates, reverse=True)
    assert rates[0] == 0.002 > 10 * rates[-1]


def test_the_batch_starts_small_and_grows_to_the_batch_size():
    run, sizes = new_run(batch_size=2048), []
    for run.progress.episodes in (0, 10**3, 10**4, 50_000, 10**7):
        sizes.append(run.batch_size())
    assert sizes == sorted(sizes)
    assert run.SMALLEST_BATCH == sizes[0] < sizes[3] < sizes[-1] == 2048
    assert new_run(batch_size=2048, warm_games=50_000).batch_size() == sizes[3]
    assert new_run(batch_size=2048, warm_games=200_000).batch_size(ranks=4) == sizes[3]
    assert new_run(batch_size=5).batch_size() == 5


@pytest.mark.slow
def test_a_run_plays_as_many_games_at_once_as_its_batch_has_grown_to(monkeypatch):
    counts = []
    monkeypatch.setattr(rl.Run, "SMALLEST_BATCH", 4)
    before_calls(monkeypatch, rl.Run, "learn", lambda _, rollout: counts.append(len(rollout.last)))
    rl.train(**{**TINY_FLAGS, "batch_size": 32}, episodes=300)
    assert counts == sorted(counts)
    assert (counts[0], counts[-1]) == (4, 32)
    assert len(set(counts)) > 2


def test_games_beyond_the_batch_rest_and_keep_their_places():
    run = new_run(batch_size=8)
    before = pairs_of(run.games)
    play_round(run, 3)
    rested = [old == new for old, new in zip(before, pairs_of(run.games), strict=True)]
    assert rested == [False] * 3 + [True] * 5


def test_the_rule_is_told_the_games_that_the_network_has_seen():
    run = new_run(batch_size=4)
    run.progress.episodes = 30_000
    play_round(run)
    assert run.learner.games_seen == 30_000
