"""How each learning rule picks its moves, and what its targets and losses are."""

import inspect
import sys
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
import torch
from lessons import GAME, TURNS, WON_BY_10, Perfect, learner_for, lesson_of
from support import (
    DRAW_4X4,
    ROOT,
    TINY,
    TINY_FLAGS,
    before_calls,
    metrics_of,
    network_with,
    pairs_of,
    playable,
    random_game,
    run,
    same_weights,
    squares_in,
    train_until,
)

import reversi_rl as rl
from reversi_rl import Board

BLACKS = np.array([1 if board.turn == "black" else -1 for board in TURNS])
START = rl.positions_of([Board(4)])
OPENINGS = squares_in(Board(4).moves)
CHANCES = [0.1, 0.2, 0.3, 0.4]


class Fixed(rl.Network):
    """The same four logits and one value for every opening position, so gradients can be read."""

    def __init__(self, chances, value=0.0):
        super().__init__(GAME.rules)
        self.logits = torch.nn.Parameter(torch.tensor(chances).log())
        self.value = torch.nn.Parameter(torch.tensor(value))

    def heads(self, positions, policies):
        logits = torch.full([16], rl.ILLEGAL).index_put([torch.tensor(OPENINGS)], self.logits)
        return logits.expand(policies, -1), self.value.expand(len(positions))


def by_square(for_openings, elsewhere):
    row = np.full(16, elsewhere, np.float32)
    row[OPENINGS] = for_openings
    return row


def any_legal_squares(games, rng):
    legal = games.legal()
    return (legal * rng.random(legal.shape)).argmax(1)


def losses_at_the_start(learner, **sample):
    """For one sample, seen in one view."""
    learner.forward = learner.network.forward
    return learner.losses(START, {name: np.array([value]) for name, value in sample.items()})


def picked_shares(learner, board, scores):
    """How often each legal move is picked in 4,000 games, from these scores for the moves."""
    games, legal = rl.positions_of([board])[np.zeros(4000, int)], squares_in(board.moves)
    by_game = np.full((len(games), board.size**2), rl.ILLEGAL, np.float32)
    by_game[:, legal] = scores
    if learner.settings.algo in ("pg", "alphazero"):  # their scores are probabilities
        by_game = by_game.clip(0)
    squares = learner.pick(games, by_game, learner.rng)
    return np.bincount(squares, minlength=board.size**2)[legal] / len(games)


def test_the_game_has_passes():
    assert (GAME.is_over(), GAME.margin(), BLACKS[-3:].tolist()) == (True, 10, [1, 1, 1])


@pytest.mark.parametrize(
    ("settings", "scores", "early", "late"),
    [
        (  # half of its opening moves are random
            {"algo": "lookahead", "temperature": 0.05},
            0.05 * np.log(CHANCES),
            [0.175, 0.225, 0.275, 0.325],
            CHANCES,
        ),
        ({"algo": "pg"}, CHANCES, CHANCES, CHANCES),
        ({"algo": "dqn", "epsilon": 0.4}, CHANCES, [0.1, 0.1, 0.1, 0.7], [0.1, 0.1, 0.1, 0.7]),
        ({"algo": "alphazero"}, CHANCES, CHANCES, np.array([1, 16, 81, 256]) / 354),
    ],
    ids=["lookahead", "pg", "dqn", "alphazero"],
)
def test_a_rule_picks_the_better_moves_more_often(settings, scores, early, late):
    learner = learner_for(**settings)
    ending = next(board for board in playable(4, 7, 20) if len(board.legal_moves()) == 4)
    assert picked_shares(learner, Board(4), scores) == pytest.approx(early, abs=0.025)
    assert picked_shares(learner, ending, scores) == pytest.approx(late, abs=0.025)


def test_dqn_and_pg_score_moves_by_the_policy_head():
    dqn, pg = (learner_for(Fixed(CHANCES), algo=algo) for algo in ("dqn", "pg"))
    assert dqn.score(dqn.network, START, None)[0, OPENINGS] == pytest.approx(np.log(CHANCES))
    assert pg.score(pg.network, START, None)[0] == pytest.approx(by_square(CHANCES, 0))


def test_lookahead_targets_leave_perfect_values_alone():
    """The game's moves are poor, and must cost the targets nothing."""
    _, samples = lesson_of(GAME, perfect := Perfect())
    assert samples["value"] == pytest.approx(perfect.values(rl.positions_of(TURNS)), abs=1e-6)
    assert samples["scores"][-2].argmax() == GAME.square_of("c1")


def test_lookahead_targets_carry_the_result_back_across_passes():
    learner, samples = lesson_of(GAME, td_lambda=1.0)
    scores = learner.score(learner.network, rl.positions_of(TURNS), None)
    played = GAME.played()
    regret = scores.max(1) - scores[np.arange(len(TURNS)), played]
    for_black = WON_BY_10 + np.cumsum((BLACKS * regret)[::-1])[::-1]
    assert samples["value"] == pytest.approx(BLACKS * for_black, abs=1e-5)


@pytest.mark.parametrize("td_lambda", [0.0, 0.5])
def test_lambda_sets_how_much_of_the_future_a_target_takes(td_lambda):
    _, samples = lesson_of(GAME, td_lambda=td_lambda)
    played = GAME.played()
    best, targets = samples["scores"].max(1), samples["value"]
    for t, square in enumerate(played[:-1]):
        surprise = BLACKS[t] * BLACKS[t + 1] * targets[t + 1] - samples["scores"][t, square]
        assert targets[t] == pytest.approx(best[t] + td_lambda * surprise, abs=1e-6)


def test_a_target_does_not_reach_into_the_next_game():
    learner, rng = learner_for(td_lambda=1.0), np.random.default_rng(0)
    rollout = rl.roll_out(
        rl.Positions.start(learner.network.rules, 8),
        30,
        lambda games: learner.score(learner.network, games, rng),
        lambda games, scores: any_legal_squares(games, rng),
    )
    over = rollout.over.ravel()
    targets = learner.samples(learner.network, rollout)["value"]
    assert over.sum() >= 16
    assert targets[over].tolist() == rollout.scores.max(2).ravel()[over].tolist()


@pytest.mark.parametrize("trunk", rl.TRUNKS)
def test_learning_sees_every_view_and_turns_the_logits_back(trunk):
    learner = learner_for(board_size=6, network=trunk)
    positions, seen = rl.positions_of([random_game(6, 1, 18)]), set()
    heads = learner.network.heads
    learner.network.heads = lambda turned, n: seen.update(pairs_of(turned)) or heads(turned, n)
    for _ in range(60):
        logits, _ = learner.forward(positions)
        assert ((logits > rl.ILLEGAL).numpy() == positions.legal()).all()
    assert len(seen) == 8


def test_alphazero_learns_visits_and_outcomes():
    _, samples = lesson_of(GAME, Perfect(), algo="alphazero", train_sims=20)
    assert samples["value"] == pytest.approx(BLACKS * WON_BY_10)
    assert samples["policy"].sum(1) == pytest.approx(1)
    assert not samples["policy"][~rl.positions_of(TURNS).legal()].any()
    assert samples["policy"][-2].argmax() == GAME.square_of("c1")


def test_alphazero_pulls_the_policy_to_the_visits_and_the_value_to_the_outcome():
    learner, visits = learner_for(Fixed(CHANCES, 0.25), algo="alphazero"), [0.75, 0, 0.25, 0]
    losses = losses_at_the_start(learner, policy=by_square(visits, 0), value=np.float32(1))
    sum(losses.values()).backward()
    assert learner.network.logits.grad.numpy() == pytest.approx(np.subtract(CHANCES, visits))
    assert learner.network.value.grad.item() == 2 * (0.25 - 1)


def test_alphazero_gives_a_quarter_of_the_roots_priors_to_noise(monkeypatch):
    priors, learner = [], learner_for(Fixed(CHANCES), algo="alphazero", train_sims=1)

    def note_priors(search, counts):
        priors.extend(search.nodes.prior[search.children_of(search.roots)[0]])

    before_calls(monkeypatch, rl.Mcts, "simulate", note_priors)
    learner.score(learner.network, START[np.zeros(1000, int)], learner.rng)
    noise = (np.array(priors) - 0.75 * np.array(CHANCES)) / 0.25
    assert noise.sum(1) == pytest.approx(1, abs=1e-5)
    assert noise.min(0) == pytest.approx(0, abs=0.01)
    assert noise.std(0) == pytest.approx((3 / 80) ** 0.5, abs=0.02)  # of Dirichlet(1, 1, 1, 1)


def test_alphazero_explores_by_noise_and_temperature():
    learner = learner_for(algo="alphazero", board_size=6)
    games = rl.Positions.start(learner.network.rules, 50)
    shares = learner.score(learner.network, games, learner.rng)
    assert len(np.unique(shares, axis=0)) > 5
    assert len(set(learner.pick(games, shares[[0] * 50], learner.rng))) > 1


class Novel(rl.Learner):
    """A student's rule: a value loss alone, two passes, and columns with names of its own."""

    OPTIONS: ClassVar = {"boldness": rl.Option(0.5, 0, 1, "a flag of its own")}

    def score(self, actor, games, rng):
        return games.legal().astype(np.float32)

    def pick(self, games, scores, rng):
        return any_legal_squares(games, rng)

    def samples(self, actor, rollout):
        return rollout.samples(known=np.float32(rollout.margin / 16), allowed=rollout.scores)

    def losses(self, positions, batch):
        logits, first = self.forward(positions)
        _, second = self.forward(positions, 0)
        assert ((logits > rl.ILLEGAL).numpy() == batch["allowed"]).all()
        errors = (first + second) * self.options["boldness"] - self.tensor(batch["known"])
        return {"value_loss": errors.square().mean()}


@pytest.mark.parametrize("size", [4, pytest.param(9, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_new_rule_is_one_class_and_one_entry(monkeypatch, size):
    monkeypatch.setitem(rl.LEARNERS, "novel", Novel)
    flags = {**TINY_FLAGS, "board_size": size, "algo": "novel", "episodes": 24, "boldness": 0.25}
    rl.train(checkpoint="whole.pt", eval_every=10, **flags)
    train_until(1, checkpoint="parts.pt", eval_every=10, **flags)
    rl.train(checkpoint="parts.pt", algo="novel", boldness=0.25, eval_games=2)
    assert same_weights("whole.pt", "parts.pt")
    assert rl.load_network("parts.pt").network.board_table.weight.any()


@pytest.mark.slow
def test_a_rule_that_is_written_into_the_script_gets_its_flags():
    rule = inspect.getsource(any_legal_squares) + inspect.getsource(Novel).replace("rl.", "")
    registry = "LEARNERS: dict[str, type[Learner]] = {"
    script = (ROOT / "reversi_rl.py").read_text(encoding="utf-8")
    edited = script.replace(registry, f'{rule}\n{registry} "novel": Novel,')
    Path("edited.py").write_text(edited, encoding="utf-8")

    line = f"train {TINY} --checkpoint run.pt --episodes 24 --algo novel --boldness 0.25"
    assert run(line, program=[sys.executable, "edited.py"]).returncode == 0
    settings = metrics_of("run.pt")[-1]["settings"]
    assert (settings["algo"], settings["boldness"]) == ("novel", 0.25)


def test_in_a_few_games_one_side_grabs_discs():
    """Without them, `greedy` wipes a trained policy out in a quarter of its games."""
    learner = learner_for(board_size=8)
    grabbing = []
    for empties in (45, 44, 20):
        board = random_game(8, 0, empties)
        gains = {board.square_of(move): len(board.flips(move)) for move in board.legal_moves()}
        games, scores = rl.positions_of([board] * 32), np.full((32, 64), rl.ILLEGAL, np.float32)
        scores[:, frugal := min(gains, key=gains.get)] = 0
        squares = learner.pick(games, scores, np.random.default_rng(0))
        grabbing.append(np.flatnonzero(squares != frugal).tolist())
        assert all(gains[square] == max(gains.values()) for square in squares[grabbing[-1]])
    assert grabbing == [[15], [31], []]


def test_pg_weighs_a_dropped_move_less_and_rewards_entropy():
    learner, samples = lesson_of(GAME, algo="pg")
    learner.forward = learner.network.forward  # one view, so that the two can be compared
    samples["value"][:] = 1
    fresh = learner.losses(rl.positions_of(TURNS), samples)
    stale = learner.losses(rl.positions_of(TURNS), {**samples, "chance": 2 * samples["chance"]})
    assert 0 < stale["policy_loss"].item() == pytest.approx(fresh["policy_loss"].item() / 2)
    assert fresh["entropy_loss"] < 0


def test_pg_learns_nothing_from_a_result_that_its_baseline_foresaw():
    learner, samples = lesson_of(GAME, Perfect(), algo="pg")
    positions = rl.positions_of(TURNS)
    samples["value"] = learner.network.values(positions)
    assert samples["value"].any()
    assert learner.losses(positions, samples)["policy_loss"].item() == 0


@pytest.mark.parametrize(("chance_then", "weight"), [(0.8, 0.5), (0.4, 1), (0.1, 1)])
def test_pgs_gradient_is_the_advantage_times_that_of_the_log_chance(chance_then, weight):
    learner = learner_for(Fixed(CHANCES, 0.25), algo="pg", entropy=0)
    sample = {"square": OPENINGS[3], "value": np.float32(1), "chance": np.float32(chance_then)}
    sum(losses_at_the_start(learner, **sample).values()).backward()
    expected = weight * 0.75 * np.subtract(CHANCES, [0, 0, 0, 1])
    assert learner.network.logits.grad.numpy() == pytest.approx(expected, abs=1e-6)
    assert learner.network.value.grad.item() == -2 * 0.75  # from the value loss alone


def test_lookaheads_policy_is_at_rest_on_the_softmax_of_the_scores():
    learner = learner_for(Fixed(CHANCES))
    learner.REGRET_WEIGHT = 0
    scores = by_square(learner.TARGET_TEMPERATURE * np.log(CHANCES), rl.ILLEGAL)
    losses_at_the_start(learner, scores=scores, value=np.float32(0))["policy_loss"].backward()
    assert learner.network.logits.grad.numpy() == pytest.approx(0, abs=1e-7)


def test_the_policy_learns_the_best_scored_move():
    learner, (_, samples) = learner_for(), lesson_of(GAME, Perfect())
    for _ in range(40):
        learner.update(samples, 0.01)
    logits, _ = learner.network.predict(rl.positions_of(TURNS))
    assert torch.from_numpy(logits).softmax(1)[-2, GAME.square_of("c1")] > 0.8


@pytest.mark.parametrize(
    ("trunks", "games", "pull"),
    [(1, 10**6, 1), (0.25, 10**6, 0.25), (0.25, 20_000, 0.5), (0.25, 10_000, 1), (0.25, 0, 1)],
)
def test_the_policy_is_charged_by_how_bad_a_wrong_move_is(trunks, games, pull):
    learner, start = learner_for(Perfect()), rl.positions_of([Board(4)])
    learner.network.policy_pull, learner.games_seen = trunks, games
    legal = np.flatnonzero(start.legal())

    def loss_if_three_moves_lose(amount):
        scores = np.full((1, 16), rl.ILLEGAL, np.float32)
        scores[0, legal] = 1, 1 - amount, 1 - amount, 1 - amount
        batch = {"scores": scores, "value": np.zeros(1, np.float32)}
        return learner.losses(start, batch)["policy_loss"].item()

    # The policy is uniform, so its cross-entropy is the same for any target.
    weight = pull * learner.POLICY_WEIGHT * learner.REGRET_WEIGHT
    extra = loss_if_three_moves_lose(0.5) - loss_if_three_moves_lose(0.1)
    assert 0 < extra == pytest.approx(weight * 0.75 * 0.4, rel=1e-4)


def test_pg_returns_belong_to_who_moved():
    assert lesson_of(GAME, algo="pg")[1]["value"].tolist() == BLACKS.tolist()
    assert not lesson_of(Board.from_transcript(DRAW_4X4, 4), algo="pg")[1]["value"].any()


@pytest.mark.parametrize("steps", [1, 4])
def test_dqn_targets_are_double_q_over_legal_moves(steps):
    learner, samples = lesson_of(GAME, algo="dqn", discount=0.9, target_steps=steps)
    learner.target = network_with(board_size=4, seed=5)
    with torch.no_grad():
        networks = learner.network, learner.target
        online, target = (learner.q_values(*n(rl.positions_of(TURNS))) for n in networks)
    for_black = []
    for t in range(len(TURNS)):
        if (later := t + steps) < len(TURNS):
            choice = max(squares_in(TURNS[later].moves), key=online[later].__getitem__)
            for_black.append(0.9**steps * BLACKS[later] * target[later, choice].item())
        else:
            for_black.append(0.9 ** (len(TURNS) - 1 - t) * WON_BY_10)
    assert learner.targets(samples).numpy() == pytest.approx(BLACKS * for_black, abs=1e-6)


def test_dqns_best_move_is_worth_the_value_head_and_the_played_one_is_trained():
    learner = learner_for(Fixed(CHANCES, 0.5), algo="dqn")
    q = learner.q_values(*learner.network(START)).detach().numpy()[0, OPENINGS]
    assert q == pytest.approx(0.5 + learner.ADVANTAGE_SCALE * np.log([1 / 4, 2 / 4, 3 / 4, 1]))

    later = {"next_own": START.own[0], "next_opp": START.opp[0]}
    target = {"reward": np.float32(1), "carry": np.float32(0), **later}
    losses = losses_at_the_start(learner, square=OPENINGS[1], **target)
    assert losses["value_loss"].item() == pytest.approx((q[1] - 1) ** 2)


def test_the_replay_buffer_keeps_only_the_newest_moves():
    learner, samples = lesson_of(GAME, algo="dqn", replay_size=15)
    for _ in range(2):
        learner.update(samples, 0.001)
    assert learner.replay["square"].tolist() == (2 * samples["square"].tolist())[-15:]


def test_the_target_network_lags():
    learner, samples = lesson_of(GAME, algo="dqn", target_every=2)
    network, caught_up = learner.network, []
    for _ in range(4):
        learner.update(samples, 0.003)
        caught_up.append(torch.equal(learner.target.from_counts.weight, network.from_counts.weight))
    assert caught_up == [False, True, False, True]


def test_random_moves_give_each_game_a_random_opening_of_its_own_length():
    learner = learner_for(board_size=8, random_moves=20)
    board = random_game(8, 0, empties=48)  # twelve moves in, past the usual opening
    games, best = rl.positions_of([board] * 21 * 15), squares_in(board.moves)[0]
    scores = np.where(games.legal(), np.float32(-1), np.float32(rl.ILLEGAL))
    scores[:, best] = 1
    strays = learner.pick(games, scores, learner.rng) != best
    strays[15::16] = False  # those games may grab discs
    assert np.flatnonzero(strays.reshape(15, 21).any(0)).tolist() == list(range(13, 21))
