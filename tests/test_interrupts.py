"""Signals that land at chosen moments, handled as `main` handles them."""

import contextlib
import io
import itertools
import os
import signal
import sys
import time

import pytest
from support import TINY, before_calls, episodes_of, metrics_of, random_game, same_weights

import reversi_rl as rl

SOLVE = "solve a2a3a4c1 --board-size 4"


def sending(kind):
    return lambda *_, **__: signal.raise_signal(kind)


@pytest.mark.slow
@pytest.mark.parametrize("algo", rl.LEARNERS)
def test_a_stopped_run_ends_with_the_weights_of_one_never_stopped(cli, monkeypatch, algo):
    budget = 130 if algo == "alphazero" else 300
    train = f"train {TINY} --threads 2 --algo {algo} --episodes {budget} --eval-every 20"
    train += " --train-sims 4" if algo == "alphazero" else ""
    cli(f"{train} --checkpoint whole.pt")
    for kind, owner, step, call in (
        (signal.SIGINT, rl.LEARNERS[algo], "pick", 20),
        (signal.SIGTERM, rl.Learner, "descend", 1),
        (signal.SIGHUP, rl.BatchMinimaxAgent, "consider", 2),
    ):
        with monkeypatch.context() as patch:
            before_calls(patch, owner, step, sending(kind), only=call)
            cli.main(f"{train} --checkpoint parts.pt", status=130)
        assert cli.err.count("Saved parts.pt") == 1
        assert 0 < episodes_of("parts.pt") < budget

    cli(f"{train} --checkpoint parts.pt")
    assert "Finishing an unfinished run" in cli.err
    assert same_weights("whole.pt", "parts.pt")
    whole, parts = ([line["episodes"] for line in metrics_of(name)] for name in ("whole", "parts"))
    assert parts == sorted(set(parts))
    assert parts[-1] == whole[-1]


@pytest.mark.parametrize("algo", rl.LEARNERS)
def test_ctrl_c_is_heeded_after_one_move_of_self_play(cli, monkeypatch, algo):
    moves, updates = [], []
    before_calls(monkeypatch, rl.LEARNERS[algo], "score", sending(signal.SIGINT), only=2)
    before_calls(monkeypatch, rl.LEARNERS[algo], "score", lambda *args, rng: moves.append(args))
    before_calls(monkeypatch, rl.Learner, "update", lambda *args: updates.append(args))
    cli(f"train {TINY} --algo {algo} --episodes 10000", status=130)
    assert (len(moves), len(updates)) == (2, 0)


@pytest.mark.parametrize("match", [1, 2], ids=["first", "last"])
def test_ctrl_c_is_heeded_after_one_turn_of_a_match_which_is_played_later(cli, monkeypatch, match):
    train, turns = f"train {TINY} --episodes 20 --eval-every 1000 --checkpoint run.pt", []

    def interrupt(*_):
        before_calls(patch, rl.PolicyAgent, "opinions", lambda *args: turns.append(args))
        signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        before_calls(patch, rl.Examiner, "examine", interrupt, only=match)
        cli(train, status=130)
    assert len(turns) == 1
    cli(train)
    assert [line["episodes"] for line in metrics_of("run.pt")] == [0, episodes_of("run.pt")]
    assert episodes_of("run.pt") < 40


def test_ctrl_c_anywhere_in_a_progress_bars_constructor_is_quiet(cli, monkeypatch):
    """The half-built bar then fails in its finaliser."""

    class Interrupted(rl.tqdm):
        def __setattr__(self, name, value):
            if not hasattr(self, "start_t") and next(assignments) == moment:
                signal.raise_signal(signal.SIGINT)
            super().__setattr__(name, value)

    monkeypatch.setattr(rl, "tqdm", Interrupted)
    assignments, moment = itertools.count(), None
    cli(SOLVE)
    moments = range(0, next(assignments), 3)
    assert len(moments) > 5
    for moment in moments:
        assignments = itertools.count()
        assert (cli.main(SOLVE, status=130), cli.err) == ("", ""), moment


class Garbage:
    """Python drops an exception that is raised in a finaliser."""

    def __init__(self, kind):
        self.kind = kind

    def __del__(self):
        signal.raise_signal(self.kind)


@pytest.fixture
def prompt_alarms(monkeypatch):
    monkeypatch.setattr(signal, "alarm", lambda s: signal.setitimer(signal.ITIMER_REAL, s / 50))


@pytest.mark.usefixtures("prompt_alarms")
@pytest.mark.parametrize("kind", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_that_lands_in_a_finaliser_stops_a_waiting_bot(
    cli, monkeypatch, learning_bot, kind
):
    def one_game(*_):
        yield random_game(4, 0)
        Garbage(kind)
        time.sleep(20)  # for the opponent

    monkeypatch.setattr(rl, "bot_games", one_game)
    cli.main(f"{learning_bot} --checkpoint bot.pt", status=130)
    assert cli.err.splitlines()[1:] == ["Saved bot.pt after 1 game."]
    assert episodes_of("bot.pt") == 1


def test_the_reminder_of_a_ctrl_c_does_not_cut_off_what_is_being_saved(
    cli, monkeypatch, learning_bot
):
    before_calls(monkeypatch, rl, "margin_for", sending(signal.SIGINT), only=3)
    before_calls(monkeypatch, rl.RunFiles, "save", sending(signal.SIGALRM), only=2)
    before_calls(monkeypatch, rl.RunFiles, "close", sending(signal.SIGALRM))
    cli.main(f"{learning_bot} --checkpoint bot.pt", status=130)
    assert episodes_of("bot.pt") > 0
    assert os.listdir() == ["bot.pt"]  # its empty metrics were cleared away too


def test_ctrl_c_lets_a_bot_finish_its_update(cli, monkeypatch, learning_bot):
    cli(f"{learning_bot} --checkpoint run.pt --games 1")
    before_calls(monkeypatch, rl.Learner, "descend", sending(signal.SIGINT), only=2)
    cli.main(f"{learning_bot} --checkpoint run.pt", status=130)
    assert episodes_of("run.pt") == 3


@pytest.mark.usefixtures("prompt_alarms")
def test_a_reader_that_has_stalled_gets_no_traceback_after_ctrl_c(cli, monkeypatch):
    """As with `| less`: the last flush waits, and the reminder of the Ctrl-C lands there."""

    class Stalled(io.StringIO):
        def flush(self):
            time.sleep(20)

    monkeypatch.setattr(rl, "report_solution", sending(signal.SIGINT))
    monkeypatch.setattr(
        rl, "progress_bar", lambda *_, **__: contextlib.nullcontext(rl.tqdm(disable=True))
    )
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", Stalled())
        cli.main(SOLVE, status=130)
    assert cli.err == ""
