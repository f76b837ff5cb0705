"""What counts towards a budget, when it ends, and the schedule that it sets."""

from pathlib import Path

import pytest
from shortcuts import aged
from support import TINY_FLAGS, TRAIN, TRAIN_FEW, before_calls, episodes_of, metrics_of, random_game

import reversi_rl as rl


def share_of_peak(line):
    return line["learning_rate"] / line["settings"]["learning_rate"]


def first_line(**flags):
    """Of the metrics of a run, which goes no further."""
    lines = []

    def stop(line):
        lines.append(line)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rl.train(**TINY_FLAGS, **flags, on_metrics=stop)
    return lines[0]


@pytest.mark.parametrize(("earlier", "first_share"), [(0, 1), (20, 0.635), (1000, 0.0345)])
@pytest.mark.slow
def test_a_further_budget_takes_the_end_of_one_long_schedule(tiny, earlier, first_share):
    network, lines = aged(Path("run.pt"), tiny, earlier), []
    rl.train(**TINY_FLAGS, checkpoint=network, episodes=20, on_metrics=lines.append)
    assert share_of_peak(lines[0]) == pytest.approx(first_share, abs=1e-4)
    assert share_of_peak(lines[-1]) == pytest.approx(0.01)


def test_a_further_budget_of_time_does_so_too(tiny):
    network = aged(Path("run.pt"), tiny, episodes=0, seconds=300.0)
    assert share_of_peak(first_line(checkpoint=network, minutes=0.2)) < 0.06


@pytest.mark.slow
def test_a_bots_waiting_is_not_training_time(cli, monkeypatch, learning_bot, made_up_time):
    def taking(seconds):
        return lambda *_: setattr(made_up_time, "now", made_up_time.now + seconds)

    def slow_games(*_):
        while True:
            made_up_time.now += 3600
            yield random_game(4, 0)

    monkeypatch.setattr(rl, "bot_games", slow_games)
    before_calls(monkeypatch, rl.Learner, "update", taking(1))
    cli(f"{learning_bot} --checkpoint run.pt --games 3")
    assert rl.load_checkpoint("run.pt").seconds == 3

    rates = []
    before_calls(monkeypatch, rl.Learner, "update", lambda *args: rates.append(args[2]))
    cli("train --checkpoint run.pt --minutes 0.1 --batch-size 16 --eval-games 2")
    assert rates[0] > 0.002 * 0.8


@pytest.mark.slow
def test_a_finished_run_gets_one_more_budget(cli):
    cli(f"{TRAIN} --episodes 100")
    cli(f"{TRAIN} --episodes 100 --batch-size 8")
    assert "for another" in cli.err
    assert 200 <= episodes_of("run.pt") < 232
    cli(f"{TRAIN} --episodes 50 --overwrite")
    assert metrics_of("run.pt")[-1]["episodes"] == episodes_of("run.pt") < 100


@pytest.mark.slow
def test_the_first_limit_ends_the_run(cli):
    cli(f"{TRAIN} --minutes 0.002 --episodes 1000000000")
    cli(f"{TRAIN} --minutes 1000 --episodes 20")
    assert rl.load_checkpoint("run.pt").training["progress"]["finished"]


def test_the_usual_budget_is_five_minutes(capsys):
    assert first_line()["settings"]["budget"] == [5, None]
    assert ": 5 min." in capsys.readouterr().err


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
