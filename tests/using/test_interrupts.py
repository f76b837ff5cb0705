"""Ctrl-C, other signals and kills end a command quietly and lose no work."""

import io
import itertools
import json
import math
import os
import signal
import sys
import time
from pathlib import Path

import pytest
from faults import kill_repeatedly
from own_modules import Mine, same, train
from shortcuts import aged, before_turns, shipped_file
from support import (
    EVAL_6X6,
    HELPERS,
    ON_WINDOWS,
    QUICK_EVAL,
    TINY,
    TRAIN,
    before_calls,
    busy_commands,
    episodes_of,
    finish,
    has_metrics,
    metrics_of,
    needs_posix,
    patched,
    random_game,
    running,
    same_weights,
    send_ctrl_c,
    served,
    train_until,
    untrained,
    wait_until,
)

import reversi_rl as rl
from reversi_rl import Board, load_network, read_games

SOLVE = "solve a2a3a4c1 --board-size 4"
STALLING = f'gtp:"{sys.executable}" "{HELPERS / "fake_engine.py"}" stall'


def sending(kind):
    return lambda *_, **__: signal.raise_signal(kind)


def press_ctrl_c(*_):
    raise KeyboardInterrupt


def before_turns_once_trained(monkeypatch, action):
    """In the matches of a run, but for that of the untrained network."""

    def if_trained(agent, boards):
        if agent.trained.episodes:
            action(agent, boards)

    before_turns(monkeypatch, "policy", if_trained)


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
        (signal.SIGBREAK if ON_WINDOWS else signal.SIGHUP, rl.AlphaBetaAgent, "consider", 2),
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


@pytest.mark.slow
@pytest.mark.parametrize("match", ["first", "last"])
def test_ctrl_c_is_heeded_after_one_turn_of_a_match_which_is_played_later(cli, monkeypatch, match):
    train, turns = f"train {TINY} --episodes 20 --eval-every 1000 --checkpoint run.pt", []

    def interrupt(agent, boards):
        turns.append(boards)
        signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        if match == "first":
            before_turns(patch, "policy", interrupt)
        else:
            before_turns_once_trained(patch, interrupt)
        cli(train, status=130)
    assert len(turns) == 1
    cli(train)
    assert [line["episodes"] for line in metrics_of("run.pt")] == [0, episodes_of("run.pt")]
    assert episodes_of("run.pt") < 40


def test_ctrl_c_anywhere_in_a_progress_bars_constructor_is_quiet(cli, monkeypatch):
    """The half-built bar then fails in its finaliser."""

    def assign(bar, name, value):
        if not hasattr(bar, "start_t") and next(assignments) == moment:
            signal.raise_signal(signal.SIGINT)
        object.__setattr__(bar, name, value)

    monkeypatch.setattr(rl.tqdm, "__setattr__", assign)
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
@needs_posix("SIGALRM")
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


@needs_posix("SIGALRM")
def test_the_reminder_of_a_ctrl_c_does_not_cut_off_what_is_being_saved(
    cli, monkeypatch, learning_bot
):
    reminded = set()

    def remind_before(owner, step):
        before_calls(monkeypatch, owner, step, sending(signal.SIGALRM))
        before_calls(monkeypatch, owner, step, lambda *_, **__: reminded.add(step))

    def one_game(*_):
        yield random_game(4, 0)
        remind_before(os, "fsync")  # in the save
        remind_before(Path, "unlink")  # in clearing up
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(rl, "bot_games", one_game)
    cli.main(f"{learning_bot} --checkpoint bot.pt", status=130)
    assert reminded == {"fsync", "unlink"}
    assert episodes_of("bot.pt") > 0
    assert os.listdir() == ["bot.pt"]  # its empty metrics were cleared away too


def test_ctrl_c_lets_a_bot_finish_its_update(cli, monkeypatch, learning_bot):
    cli(f"{learning_bot} --checkpoint run.pt --games 1")
    before_calls(monkeypatch, rl.Learner, "descend", sending(signal.SIGINT), only=2)
    cli.main(f"{learning_bot} --checkpoint run.pt", status=130)
    assert episodes_of("run.pt") == 3


@pytest.mark.usefixtures("prompt_alarms")
@needs_posix("SIGALRM")
def test_a_reader_that_has_stalled_gets_no_traceback_after_ctrl_c(cli, monkeypatch):
    """As with `| less`: the last flush waits, and the reminder of the Ctrl-C lands there."""

    class Stalled(io.StringIO):
        is_interrupted = False

        def write(self, text):
            self.is_interrupted = True
            signal.raise_signal(signal.SIGINT)

        def flush(self):
            if self.is_interrupted:
                time.sleep(20)

    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", Stalled())
        cli.main(SOLVE, status=130)
    assert cli.err == ""


def distance(first, second):
    return sum((first[name] - second[name]).square().sum() for name in first).sqrt()


@pytest.mark.slow
def test_an_interrupted_further_budget_plays_near_the_old_network_and_resumes_exactly(cli):
    cli(f"{TRAIN} --episodes 600")
    Path("whole.pt").write_bytes(Path("run.pt").read_bytes())
    before = rl.load_network("run.pt").network.state_dict()
    train_until(episodes_of("run.pt") + 30, checkpoint="run.pt", episodes=300)
    saved = rl.load_checkpoint("run.pt")
    moved = distance(saved.training["weights"], before)
    assert 0 < distance(saved.network.state_dict(), before) < moved / 3

    cli(TRAIN)
    cli(f"train {TINY} --checkpoint whole.pt --episodes 300")
    assert same_weights("run.pt", "whole.pt")


def test_an_interrupted_warm_start_plays_near_its_source(tiny):
    source = load_network(aged(Path("source.pt"), tiny, episodes=10_000))
    train_until(40, checkpoint="run.pt", init_checkpoint=source, episodes=10_000)
    saved, before = rl.load_checkpoint("run.pt"), source.network.state_dict()
    moved = distance(saved.training["weights"], before)
    assert 0 < distance(saved.network.state_dict(), before) < moved / 10


def test_the_levels_are_the_shipped_ones_and_ctrl_c_among_them_keeps_the_match(cli, monkeypatch):
    def interrupt(level, boards):
        met.append(level.trained.path)
        raise KeyboardInterrupt

    met = []
    before_turns(monkeypatch, "level", interrupt)
    mine = untrained(Path("mine.pt"), board_size=6, width=8)
    result = json.loads(cli(f"{EVAL_6X6} policy --checkpoint {mine} --json", status=130))
    assert (result["games"], result["opponent"], result["level"]) == (6, "alphabeta:3", None)
    assert met == [shipped_file(6)]


def test_ctrl_c_keeps_the_finished_games_of_a_wave(cli, monkeypatch):
    def cut_off(agent, boards):
        for board in boards[:3]:
            while not board.is_over():
                board.push(board.legal_moves()[0])
        raise KeyboardInterrupt

    before_turns(monkeypatch, "alphabeta", cut_off)
    assert "Games        3 " in cli(f"{QUICK_EVAL} --games 30 --save-games cut.pgn", status=130)
    assert [game.is_over() for game in read_games("cut.pgn")] == [True] * 3


@pytest.mark.slow
def test_a_stopped_run_with_dropout_ends_as_one_never_stopped():
    def interrupt(line):
        if 40 < line["episodes"] < 90:
            raise KeyboardInterrupt

    whole = Mine()
    train(whole, checkpoint="whole.pt")
    Path("parts.pt").write_bytes(Path("whole.pt").read_bytes())
    train(whole, checkpoint="whole.pt", episodes=100)
    with pytest.raises(KeyboardInterrupt):
        train(Mine(), checkpoint="parts.pt", episodes=100, eval_every=10, on_metrics=interrupt)
    assert math.isfinite(load_network("parts.pt", network=Mine()).value(Board(4)))
    train(parts := Mine(), checkpoint="parts.pt", episodes=100)
    assert same(whole, parts)


def test_ctrl_c_reports_what_was_played(cli, monkeypatch):
    before_turns(monkeypatch, "alphabeta", press_ctrl_c)  # which first plays in the second match
    out = cli("rate random greedy alphabeta:1 --board-size 4 --games 4 --json", status=130)
    assert [player["games"] for player in json.loads(out)["players"]] == [4, 4, 0]
    assert "after 4 of 12 games" in cli.err


@pytest.mark.slow
def test_a_killed_run_continues(tmp_path):
    kill_repeatedly(tmp_path, 2)


@pytest.mark.slow
def test_a_closed_pipe_stops_a_run_like_ctrl_c():
    with running(f"train {TINY} --eval-every 100 --checkpoint run.pt") as process:
        wait_until(lambda: has_metrics("run.jsonl"))
        process.stderr.close()
        assert process.wait(120) == 130
    assert episodes_of("run.pt") == metrics_of("run.pt")[-1]["episodes"] > 0
    assert not rl.load_checkpoint("run.pt").training["progress"]["finished"]


@pytest.mark.slow
@needs_posix("SIGSTOP")
def test_time_asleep_is_not_training_time():
    with running(f"train {TINY} --eval-every 50 --checkpoint run.pt") as process:
        wait_until(lambda: has_metrics("run.jsonl"))
        process.send_signal(signal.SIGSTOP)
        time.sleep(3)
        lines = has_metrics("run.jsonl")
        process.send_signal(signal.SIGCONT)
        wait_until(lambda: has_metrics("run.jsonl") > lines + 1)
    seconds = [line["seconds"] for line in metrics_of("run.pt")]
    assert max(later - earlier for earlier, later in itertools.pairwise(seconds)) < 3


@pytest.mark.slow
@pytest.mark.windows
def test_a_second_ctrl_c_ends_a_round_that_takes_for_ever():
    stuck = patched(
        "rl.Run.play = lambda *_: (open('stuck', 'w').close(), rl.time.sleep(999)); "
        "rl.atexit.register(rl.signal.raise_signal, rl.signal.SIGINT)"  # one more, as it leaves
    )
    with running(f"train {TINY} --checkpoint run.pt", program=stuck) as process:
        wait_until(Path("stuck").exists)
        wait_until(lambda: send_ctrl_c(process) or process.poll())
        assert finish(process).returncode == 130
    assert episodes_of("run.pt") == 0


@pytest.mark.slow
@pytest.mark.usefixtures("stalled_engine")
@pytest.mark.parametrize("kind", ["SIGINT", pytest.param("SIGHUP", marks=needs_posix("SIGHUP"))])
def test_eval_saves_its_games_although_nobody_is_left_to_read(kind):
    line = ["eval", "--agent", "random", "--board-size", 4, "--games", 6, "--save-games", "so.pgn"]
    with running([*line, "--opponent", STALLING]) as process:
        wait_until(Path("misbehaving").exists)
        process.stdout.close()
        process.stderr.close()
        if kind == "SIGINT":
            send_ctrl_c(process)
        else:
            process.send_signal(signal.SIGHUP)
        assert process.wait(120) == 130
    assert len(rl.read_games("so.pgn")) == 2


@pytest.mark.slow
@pytest.mark.usefixtures("stalled_engine")
@pytest.mark.windows
def test_ctrl_c_in_eval_reports_the_games_so_far():
    line = ["eval", "--agent", "random", "--board-size", 4, "--games", 6, "--save-games", "so.txt"]
    with running([*line, "--opponent", STALLING]) as process:
        wait_until(Path("misbehaving").exists)
        send_ctrl_c(process)
        result = finish(process)
    assert result.returncode == 130
    assert "Games        2 " in result.stdout
    assert len(rl.read_games("so.txt")) == 2


@pytest.mark.slow
def test_ctrl_c_is_quiet(tiny):
    for command, typed in busy_commands(tiny).items():
        with running(command) as process:
            process.stdin.write(typed[:50])
            process.stdin.flush()
            process.stdout.readline()
            send_ctrl_c(process)
            process.stdout.read()
            assert process.wait(120) == 130
            assert "rror" not in process.stderr.read()


@pytest.mark.slow
def test_ctrl_c_stops_a_server_and_a_waiting_bot():
    with (
        served("--board-size 4") as (server, url),
        running(f"bot --color white --learn --url {url}") as bot,
    ):
        assert "Learning in" in bot.stderr.readline()
        for process in (bot, server):
            send_ctrl_c(process)
            assert finish(process).returncode == 130


@pytest.mark.slow
def test_metrics_beyond_the_last_save_are_dropped_and_written_again(cli):
    """A kill leaves such lines, and perhaps a torn one."""
    train_until(40, checkpoint="run.pt", episodes=200)
    saved = metrics_of("run.pt")
    train_until(100, rl.RunError, checkpoint="run.pt")
    assert metrics_of("run.pt")[-1]["episodes"] >= 100 > episodes_of("run.pt")
    with open("run.jsonl", "a", encoding="utf-8") as metrics:
        metrics.write('{"episodes": 1')

    cli(f"{TRAIN} --eval-every 1000")
    *earlier, last = metrics_of("run.pt")
    assert earlier == saved
    assert last["episodes"] == episodes_of("run.pt") >= 200
    assert sorted(os.listdir()) == ["run.jsonl", "run.pt"]


@pytest.mark.slow
def test_a_run_killed_before_its_second_save_goes_on_and_leaves_no_extra_file(cli):
    train_until(40, rl.RunError, checkpoint="run.pt", episodes=100)
    assert episodes_of("run.pt") == 0
    out = cli(f"{TRAIN} --episodes 100 --eval-every 1000")
    assert "Finishing an unfinished run" in cli.err
    assert "from before" not in out
    assert sorted(os.listdir()) == ["run.jsonl", "run.pt"]
    assert [line["episodes"] for line in metrics_of("run.pt")] == [0, episodes_of("run.pt")]


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["in the closing match", "before the last save"])
def test_a_run_cut_off_at_its_very_end_gets_no_second_budget(cli, monkeypatch, moment):
    line = f"train {TINY} --episodes 50 --eval-every 1000 --checkpoint"
    cli(f"{line} whole.pt")

    def cut_off_if_finished(trained):
        if trained.training["progress"]["finished"]:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        if moment == "in the closing match":
            before_turns_once_trained(patch, press_ctrl_c)
        else:
            before_calls(patch, rl, "checkpoint_bytes", cut_off_if_finished)
        cli(f"{line} run.pt", status=130)
    cli(f"{line} run.pt")
    assert same_weights("run.pt", "whole.pt")
    assert [line["episodes"] for line in metrics_of("run.pt")] == [0, episodes_of("whole.pt")]
