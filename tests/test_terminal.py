import os
import pty
import re
from pathlib import Path

import pytest
from support import BLACK_PASSES, DRAW_4X4, running

import reversi_rl as rl
from reversi_rl import Board

PLAY = "play --agent alphabeta:1 --human-first"


class Scripted(rl.Agent):
    def __init__(self, moves):
        self.moves = iter(moves)

    def _consider(self, boards):
        return [rl.Opinion(board._square(next(self.moves))) for board in boards]


def replay(cli, monkeypatch, transcript, size):
    """The person has Black's moves of the transcript, and the agent White's."""
    board = Board.from_transcript(transcript, size)
    black, white = (
        [board._name(q) for color, q in board._played() if color == side and q != rl.PASS]
        for side in rl.COLORS
    )
    monkeypatch.setattr(rl, "build_agent", lambda *_: Scripted(white))
    return cli(f"{PLAY} --board-size {size}", "\n".join(black))


@pytest.mark.parametrize("typed", ["f5\nquit\n", "F5\n", "ｆ５", " f 5 \r\n"])
def test_a_move_however_typed_and_the_transcript_on_leaving(cli, typed):
    out = cli(PLAY, typed)
    assert re.search(r"White plays (\w\d)\. Estimate: .*Transcript: f5\1\n$", out, re.DOTALL)
    assert "[O]" in out
    assert out.isascii()
    assert "\x1b" not in out


def test_the_agent_moves_first_unless_told(cli):
    assert "Black plays" in cli("play --agent random")


def test_a_wrong_entry_gets_the_reason_and_a_new_prompt(cli):
    out = cli(PLAY, "a1\nd4\nz9\npass\nundo\nsave\n" + "x" * 5000 + "\n")
    for reason in ("flips nothing", "is taken", "not a square", "cannot pass", "no move", "name"):
        assert reason in out
    assert out.count("Your move") == 8


def test_undo_hint_help_and_save(cli):
    Path("taken.txt").write_text("keep")
    out = cli(PLAY, "f5\nundo\nhint\nhelp\nd3\nsave My Game.pgn\nsave taken.txt\n")
    assert re.search(r"Hint: (d3|c4|f5|e6)", out)
    assert "save FILE" in out
    (saved,) = rl.read_games("My Game.pgn")
    assert out.endswith(f"Transcript: {saved.transcript()}\n")
    assert saved.transcript().startswith("d3")
    assert Path("taken.txt").read_text() == "keep"


def test_a_pass_is_announced(cli, monkeypatch):
    assert "Black (you) has no move and passes" in replay(cli, monkeypatch, BLACK_PASSES + "e3", 8)


def test_a_draw_names_no_winner(cli, monkeypatch):
    out = replay(cli, monkeypatch, DRAW_4X4, 4)
    assert out.endswith(f"Draw, 8-8.\nTranscript: {DRAW_4X4}\n")
    assert "wins" not in out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "coloured"),
    [({}, True), ({"NO_COLOR": "1"}, False), ({"PYTHONIOENCODING": "cp1252"}, True)],
)
def test_colour_on_a_terminal(setting, coloured):
    screen, terminal = pty.openpty()
    with running(PLAY, stdout=terminal, env={"TERM": "xterm", "NO_COLOR": "", **setting}) as game:
        game.communicate("quit\n")
        shown = b""
        while b"Transcript" not in shown:
            shown += os.read(screen, 2**16)
    os.close(screen), os.close(terminal)
    assert (b"\x1b[" in shown) == coloured
    assert b"?" not in shown
