import numpy as np
import pytest
import torch
from support import DRAW_4X4, WHITE_PASSES_4X4, random_game, untrained

import reversi_rl as rl
from reversi_rl import Board, load_agent, play_match

GAME = Board.from_transcript(WHITE_PASSES_4X4 + "c1d1", 4)
TURNS = [board for board in GAME._history() if board._moves()]
BLACKS = np.array([1 if board.turn == "black" else -1 for board in TURNS])


class Perfect(rl.Network):
    """Rates positions and moves by solving them."""

    def __init__(self):
        super().__init__(rl.rules_for(4), 0, 0)
        self.unused = torch.nn.Parameter(torch.zeros(1))

    def heads(self, positions, policy):
        boards = [Board._at(self.rules, *pair, True) for pair in positions.pairs()]
        margins = np.array([rl.Search(board).run().score for board in boards])
        logits = np.where(positions.legal(), 0, rl.ILLEGAL).astype(np.float32)
        return torch.from_numpy(logits), torch.from_numpy(self.final_values(margins))


def lesson_of(game, network=None, **settings):
    settings = rl.Settings(board_size=4, width=8, **settings)
    learner = rl.LEARNERS[settings.algo](settings, network or settings.new_network())
    stretch = rl.stretch_of(game, lambda games: learner.score(learner.network, games))
    return learner, learner.samples(learner.network, stretch)


def test_the_game_has_passes():
    assert (GAME.is_over(), GAME.margin(), BLACKS[-3:].tolist()) == (True, 10, [1, 1, 1])


def test_lookahead_targets_leave_perfect_values_alone():
    """The game's moves are poor, and must cost the targets nothing."""
    _, samples = lesson_of(GAME, perfect := Perfect())
    assert samples["value"] == pytest.approx(perfect.estimate(rl.positions_of(TURNS)), abs=1e-6)
    assert samples["policy"][-2].argmax() == GAME._square("c1")


def test_lookahead_targets_carry_the_result_back_across_passes():
    learner, samples = lesson_of(GAME, td_lambda=1.0)
    scores = learner.score(learner.network, rl.positions_of(TURNS))
    played = [square for square in GAME._plies if square != rl.PASS]
    regret = scores.max(1) - scores[np.arange(len(TURNS)), played]
    for_black = rl.outcome_value(np.array(10), 16) + np.cumsum((BLACKS * regret)[::-1])[::-1]
    assert samples["value"] == pytest.approx(BLACKS * for_black, abs=1e-5)


def test_in_a_few_games_one_side_grabs_discs():
    """Without them, `greedy` wipes a trained policy out in a quarter of its games."""
    settings = rl.Settings(width=8)
    learner = rl.LookaheadLearner(settings, settings.new_network())
    grabbing = []
    for empties in (45, 44, 20):
        board = random_game(8, 0, empties)
        gains = {board._square(move): len(board.flips(move)) for move in board.legal_moves()}
        games, scores = rl.positions_of([board] * 32), np.full((32, 64), rl.ILLEGAL, np.float32)
        scores[:, frugal := min(gains, key=gains.get)] = 0
        squares = learner.pick(games, scores, np.random.default_rng(0))
        grabbing.append(np.flatnonzero(squares != frugal).tolist())
        assert all(gains[square] == max(gains.values()) for square in squares[grabbing[-1]])
    assert grabbing == [[15], [31], []]


def test_pg_returns_belong_to_who_moved():
    assert lesson_of(GAME, algo="pg")[1]["value"].tolist() == BLACKS.tolist()
    assert not lesson_of(Board.from_transcript(DRAW_4X4, 4), algo="pg")[1]["value"].any()


@pytest.mark.parametrize("steps", [1, 4])
def test_dqn_targets_are_double_q_over_legal_moves(steps):
    learner, samples = lesson_of(GAME, algo="dqn", discount=0.9, target_steps=steps)
    learner.target = rl.Settings(board_size=4, width=8, seed=5).new_network()
    with torch.no_grad():
        networks = learner.network, learner.target
        online, target = (learner.q_values(n, rl.positions_of(TURNS)) for n in networks)
    for_black = []
    for t in range(len(TURNS)):
        if (later := t + steps) < len(TURNS):
            choice = max(rl.squares_of(TURNS[later]._moves()), key=online[later].__getitem__)
            for_black.append(0.9**steps * BLACKS[later] * target[later, choice].item())
        else:
            for_black.append(0.9 ** (len(TURNS) - 1 - t) * rl.outcome_value(np.array(10), 16))
    assert learner.targets(samples).numpy() == pytest.approx(BLACKS * for_black, abs=1e-6)


def test_the_replay_buffer_keeps_only_the_newest_moves():
    learner, rng = lesson_of(GAME, algo="dqn", replay_size=10)[0], np.random.default_rng(0)
    for first in range(0, 28, 4):
        learner.lessons({"own": np.arange(first, first + 4)}, rng)
    assert sorted(learner.replay["own"]) == list(range(18, 28))


def test_the_target_network_lags():
    learner, samples = lesson_of(GAME, algo="dqn", target_every=2)
    network, caught_up = learner.network, []
    for _ in range(4):
        learner.update(samples, 1, np.random.default_rng(0))
        caught_up.append(torch.equal(learner.target.from_counts.weight, network.from_counts.weight))
    assert caught_up == [False, True, False, True]


def wins_as_white(agent, black):
    board = Board(4)
    while not board.is_over():
        board.push((black if board.turn == "black" else agent).choose(board))
    return board.margin() < 0


def test_a_short_run_learns_to_beat_perfect_play_as_white(cli, tmp_path):
    before = untrained(tmp_path / "before.pt", board_size=4)
    cli("train --board-size 4 --episodes 8000 --batch-size 128 --checkpoint after.pt")
    assert play_match(load_agent("policy", "after.pt"), load_agent("policy", before)).score > 0.7
    perfect = load_agent("alphabeta:12", board_size=4)
    assert wins_as_white(load_agent("mcts:4", "after.pt", exact_empties=0), perfect)
    assert not wins_as_white(load_agent("mcts:4", before, exact_empties=0), perfect)


@pytest.mark.slow
@pytest.mark.parametrize("trunk", rl.TRUNKS)
@pytest.mark.parametrize("algo", rl.ALGORITHMS)
def test_each_rule_learns(cli, algo, trunk):
    flags = f"--algo {algo} --network {trunk} --width 16 --batch-size 64 --eval-games 2"
    cli(f"train --board-size 4 --episodes {6000 if trunk == 'conv' else 4000} {flags}")
    (result,) = cli.json("eval --board-size 4 --agent policy --opponent random --games 400")
    assert result["score"] > 0.65  # chance is 0.5 ± 0.03


@pytest.mark.slow
def test_shaping_leaves_the_values_unbiased(cli):
    """Their error against perfect play must not follow the potential."""
    cli("train --board-size 4 --episodes 30000 --batch-size 128 --shaping 1 --checkpoint run.pt")
    network = rl.load_checkpoint("run.pt").network
    games = rl.staggered_games(network.rules, 400, np.random.default_rng(0))
    error = network.estimate(games) - Perfect().estimate(games)
    assert abs(np.polyfit(network.potential(games), error, 1)[0]) < 0.2
