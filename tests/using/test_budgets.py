"""What counts towards a budget, when it ends, and the schedule that it sets."""

import pytest
from support import TRAIN, TRAIN_FEW, before_calls, episodes_of, metrics_of

import reversi_rl as rl


def test_a_further_budget_takes_the_end_of_one_long_schedule():
    def rates(earlier, budget):
        limits = {"budget_episodes": budget, "first_episode": earlier}
        return [rl.Progress(at, **limits).rate_factor() for at in (earlier, earlier + budget)]

    assert rates(0, 1000) == [1, 0.01]
    assert rates(1000, 1000) == [pytest.approx(0.635), 0.01]
    assert rates(1000, 20)[0] < 0.04
    by_time = rl.Progress(seconds=300, first_second=300, budget_minutes=0.2)
    assert by_time.rate_factor() < 0.06


def test_a_bots_waiting_is_not_training_time(cli, monkeypatch, learning_bot, made_up_time):
    def taking(seconds):
        return lambda *_: setattr(made_up_time, "now", made_up_time.now + seconds)

    before_calls(monkeypatch, rl.GameLearner, "learn", taking(3600))
    before_calls(monkeypatch, rl.Learner, "update", taking(1))
    cli(f"{learning_bot} --checkpoint run.pt --games 3")
    assert rl.load_checkpoint("run.pt").seconds == 3

    rates = []
    before_calls(monkeypatch, rl.Learner, "update", lambda *args: rates.append(args[2]))
    cli("train --checkpoint run.pt --minutes 0.1 --batch-size 16 --eval-games 2")
    assert rates[0] > 0.002 * 0.8


def test_a_finished_run_gets_one_more_budget(cli):
    cli(f"{TRAIN} --episodes 100")
    cli(f"{TRAIN} --episodes 100 --batch-size 8")
    assert "one more budget" in cli.err
    assert 200 <= episodes_of("run.pt") < 232
    cli(f"{TRAIN} --episodes 50 --overwrite")
    assert metrics_of("run.pt")[-1]["episodes"] == episodes_of("run.pt") < 100


def test_the_first_limit_ends_the_run(cli):
    cli(f"{TRAIN} --minutes 0.002 --episodes 1000000000")
    cli(f"{TRAIN} --minutes 1000 --episodes 20")
    assert rl.load_checkpoint("run.pt").training["progress"]["finished"]
    assert rl.begin_budget(rl.Progress(), None, None).endswith(": 5 min")


@pytest.mark.parametrize("algo", rl.LEARNERS)
def test_a_budget_of_time_is_heeded_however_slow_a_round(cli, costs, made_up_time, algo):
    costs(move=2)
    cli(f"{TRAIN_FEW} --algo {algo} --minutes 0.05 --eval-games 2")
    assert made_up_time.now == 4


def test_a_search_of_self_play_ends_when_the_time_is_up(cli, monkeypatch, made_up_time):
    def spend(*_):
        made_up_time.now += 1

    before_calls(monkeypatch, rl.Mcts, "simulate", spend)
    cli(f"{TRAIN_FEW} --algo alphazero --train-sims 800 --minutes 0.05 --eval-games 2")
    assert made_up_time.now == 4
