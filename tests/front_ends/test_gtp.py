"""GTP, spoken as an engine and to other engines."""

import json
import shlex
import sys
from pathlib import Path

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


def engine_after(transcript=""):
    engine = rl.GtpEngine(lambda size: rl.load_agent("greedy", board_size=size), 8)
    board = Board.from_transcript(transcript)
    for color, square in board.colored_plies():
        assert engine.reply(f"play {color} {board.name_of(square)}") == "= \n\n"
    return engine


def test_the_commands_that_board_programs_use():
    engine = engine_after()
    listed = engine.reply("list_commands")[2:].split()
    for line in (
        *("protocol_version", "name", "version", "list_games", "set_game Othello", "boardsize 6"),
        *("clear_board", "komi 0.5", "time_settings 60 0 0", "time_left b 30 0", "play B C2"),
        *("genmove w", "undo", "showboard", "known_command final_score", "quit"),
    ):
        reply = engine.reply(f"7 {line} # a comment\r\n")
        assert reply.startswith("=7 ")
        assert reply.index("\n\n") == len(reply) - 2
        assert line.split()[0] in listed
    assert engine.boards[-1].transcript() == "c2"
    assert engine.reply("  # nothing\n") == ""


@pytest.mark.parametrize(
    "line",
    [
        *("dance", "play", "play black d6", "play white a1", "play white pass", "play red d6"),
        *("play white z99", "genmove black", "boardsize 3", "boardsize x", "set_game Go"),
        *("final_score", "komi much", "12"),
    ],
)
def test_a_bad_command_changes_nothing(line):
    engine = engine_after("f5")
    assert engine.reply(line).startswith("?")
    assert [board.transcript() for board in engine.boards] == ["", "f5"]


@pytest.mark.parametrize("passing", [[], ["play black pass"], ["genmove black"]])
def test_passes_may_be_written_or_not(passing):
    engine = engine_after(BLACK_PASSES)
    for line in [*passing, "play white e3"]:
        assert engine.reply(line) in ("= \n\n", "= pass\n\n")
    assert engine.boards[-1].count() == (6, 7)
    for _ in range(1 + len(passing)):
        engine.reply("undo")
    assert engine.boards[-1] == Board.from_transcript(BLACK_PASSES)


def test_the_final_score():
    assert engine_after(WIPE_OUT).reply("final_score") == "= B+64\n\n"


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


@pytest.mark.parametrize("name", ["games.pgn", "games.sgf", "games.ggf", "games.txt"])
def test_an_engine_that_resigns_loses_that_game_also_in_the_file(cli, name):
    line = ["eval", "--agent", "random", "--board-size", 4, "--games", 6, "--save-games", name]
    (result,) = cli.json([*line, "--opponent", f"gtp:{FAKE} resign"])
    assert result["games"] == 6
    assert result["wins"] >= 4
    assert [game.resigned for game in rl.read_games(name)] == ["", "", *["white", "black"] * 2]


def test_windows_paths_keep_their_backslashes_and_lose_their_quotes(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    words = rl.command_words(r'"C:\Program Files\edax.exe" -gtp C:\book')
    assert words == [r"C:\Program Files\edax.exe", "-gtp", r"C:\book"]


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
