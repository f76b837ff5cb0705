"""GTP, spoken as an engine and to other engines."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from support import (
    BLACK_PASSES,
    HELPERS,
    SCRIPT,
    WIPE_OUT,
    is_running,
    need_program,
    running,
    wait_until,
)

import reversi_rl as rl
from reversi_rl import Board

FAKE = shlex.join([sys.executable, str(HELPERS / "fake_engine.py")])
ENGINE = "gtp --agent greedy"


def replies_after(cli, transcript, lines):
    """The engine's replies to the lines, once it has been told the moves of the transcript."""
    board = Board.from_transcript(transcript)
    moves = [f"play {color} {board.name_of(square)}" for color, square in board.colored_plies()]
    *replies, rest = cli(ENGINE, "".join(f"{line}\n" for line in moves + lines)).split("\n\n")
    assert rest == ""
    assert len(replies) == len(moves + lines)
    assert replies[: len(moves)] == ["= "] * len(moves)
    return replies[len(moves) :]


def shown(transcript, size=8):
    """The reply to showboard after those moves."""
    board = Board.from_transcript(transcript, size)
    return f"= {board.turn} to move\n{board}"


def test_the_commands_that_board_programs_use(cli):
    lines = [
        *("protocol_version", "name", "version", "list_games", "set_game Othello", "boardsize 6"),
        *("clear_board", "komi 0.5", "time_settings 60 0 0", "time_left b 30 0", "play B C2"),
        *("genmove w", "undo", "showboard", "known_command final_score", "quit"),
    ]
    numbered = [f"7 {line} # a comment\r" for line in lines]
    listed, *replies = replies_after(cli, "", ["list_commands", *numbered])
    for line, reply in zip(lines, replies, strict=True):
        assert reply.startswith("=7 ")
        assert line.split()[0] in listed.split()
    assert replies[lines.index("showboard")] == shown("c2", 6).replace("=", "=7")


def test_a_comment_gets_no_reply(cli):
    assert cli(ENGINE, "  # nothing\n") == ""


@pytest.mark.parametrize(
    "line",
    [
        *("dance", "play", "play black d6", "play white a1", "play white pass", "play red d6"),
        *("play white z99", "genmove black", "boardsize 3", "boardsize x", "set_game Go"),
        *("final_score", "komi much", "12"),
    ],
)
def test_a_bad_command_changes_nothing(cli, line):
    refusal, *replies = replies_after(cli, "f5", [line, "showboard", "undo", "showboard", "undo"])
    assert refusal.startswith("?")
    assert replies == [shown("f5"), "= ", shown(""), "? cannot undo"]


@pytest.mark.parametrize("passing", [[], ["play black pass"], ["genmove black"]])
def test_passes_may_be_written_or_not(cli, passing):
    moves = [*passing, "play white e3"]
    lines = [*moves, "showboard", *["undo"] * len(moves), "showboard"]
    replies = replies_after(cli, BLACK_PASSES, lines)
    assert set(replies[: len(moves)]) <= {"= ", "= pass"}
    assert replies[len(moves)] == shown(BLACK_PASSES + "e3")
    assert replies[-1] == shown(BLACK_PASSES)


def test_the_final_score(cli):
    assert replies_after(cli, WIPE_OUT, ["final_score"]) == ["= B+64"]


@pytest.mark.slow
def test_only_protocol_goes_to_stdout_and_each_reply_is_flushed(tiny):
    with running(f"gtp --checkpoint {tiny}") as engine:
        for line, reply in (
            ("1 name", "=1 reversi_rl\n"),
            ("boardsize 8", "? unacceptable size\n"),
        ):
            print(line, file=engine.stdin, flush=True)
            assert [engine.stdout.readline(), engine.stdout.readline()] == [reply, "\n"]
        assert engine.communicate("quit\nname\n")[0] == "= \n\n"


@pytest.mark.slow
def test_a_match_against_our_own_engine_is_the_match_without_it(cli):
    line = ["eval", "--agent", "alphabeta:1", "--board-size", 5, "--games", 20, "--opponent"]
    cli([*line, f"gtp:{shlex.join(SCRIPT)} gtp --agent alphabeta:2", "--save-games", "piped.ggf"])
    cli([*line, "alphabeta:2", "--save-games", "direct.ggf"])
    assert rl.read_games("piped.ggf") == rl.read_games("direct.ggf")
    assert "[pass]" in Path("piped.ggf").read_text()


@pytest.mark.slow
def test_a_match_against_gtp_rhino(cli):
    need_program("gtp-rhino")
    opponent = "gtp:gtp-rhino -b 0 -l 1"
    (result,) = cli.json(
        f"eval --agent random --opponent '{opponent}' --games 10 --save-games g.ggf"
    )
    assert result["games"] == 10
    assert result["losses"] >= 8
    assert "[pass]" in Path("g.ggf").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "reason"),
    [
        ("stall", "did not answer"),
        ("flood", "did not answer"),
        ("chatter", "did not answer"),
        ("crash", "out of cheese"),
        ("illegal", "moved illegally"),
        ("refuse", "refused"),
    ],
)
def test_a_bad_engine_ends_the_match_with_the_games_so_far(cli, how, reason):
    line = ["eval", "--agent", "random", "--board-size", 4, "--json", "--gtp-timeout", 1.5]
    out = cli([*line, "--opponent", f"gtp:{FAKE} {how}"], status=1)
    assert json.loads(out)["games"] == 2
    assert reason in cli.err
    wait_until(lambda: not any(map(is_running, Path("misbehaving").read_text().split())))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["games.pgn", "games.sgf", "games.ggf", "games.txt"])
def test_an_engine_that_resigns_loses_that_game_also_in_the_file(cli, name):
    line = ["eval", "--agent", "random", "--board-size", 4, "--games", 6, "--save-games", name]
    (result,) = cli.json([*line, "--opponent", f"gtp:{FAKE} resign"])
    assert result["games"] == 6
    assert result["wins"] >= 4
    games = rl.read_games(name)
    assert [game.is_over() for game in games] == [True] * 2 + [False] * 4
    assert [game.winner for game in games[2:]] == ["black", "white"] * 2
    assert [str(game.outcome) for game in games[2:]] == ["White resigned", "Black resigned"] * 2


def test_windows_paths_keep_their_backslashes_and_lose_their_quotes(monkeypatch):
    start = mock.Mock(side_effect=FileNotFoundError(2, "no such file"))
    monkeypatch.setattr(subprocess, "Popen", start)
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)  # which would ask Windows itself
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(rl.ReversiError, match="cannot start the engine"):
        rl.load_agent(r'gtp:"C:\Program Files\edax.exe" -gtp C:\book')
    assert start.call_args.args[0] == [r"C:\Program Files\edax.exe", "-gtp", r"C:\book"]


@pytest.mark.parametrize("command", ["", "no-such-engine", "'unclosed", "touch made; true"])
def test_an_engine_is_started_without_a_shell_or_not_at_all(cli, command):
    status = 1 if command.startswith("touch") else 2
    assert "engine" in cli.error(
        ["eval", "--agent", "random", "--opponent", f"gtp:{command}"], status
    )
    assert not Path("made").exists()


def test_a_move_that_is_no_vertex_is_a_syntax_error(cli):
    replies = cli("gtp --agent random", "play b foo\nplay b a1\nplay B F5\n").split("\n\n")
    assert replies[:3] == ["? syntax error", "? illegal move", "= "]
