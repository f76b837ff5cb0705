import sys
import threading
from pathlib import Path

import pytest
from screen import virtual_screen
from support import BLACK_PASSES, DRAW_4X4, finish, need_module, patched, run, running, wait_until

import reversi_rl as rl
from reversi_rl import Board


class Slow(rl.Agent):
    """Answers only when it is let go."""

    def __init__(self):
        self.go = threading.Event()

    def _consider(self, boards):
        self.go.wait(60)
        return [rl.Opinion(rl.squares_of(board._moves())[0], 3) for board in boards]


def settle(game, condition):
    wait_until(lambda: game.update() or condition())


@pytest.fixture
def game(monkeypatch):
    monkeypatch.setattr(rl, "FLIP_SECONDS", 1e-6)
    return rl.WindowGame(Slow(), 8, "black")


@pytest.mark.parametrize("action", ["undo", "restart"])
def test_a_late_answer_is_dropped(game, action):
    game.click(game.board._square("f5"))
    game.update()
    assert game.status() == "Thinking..."
    getattr(game, action)()
    game.click(game.board._square("c4"))
    game.agent.go.set()
    settle(game, game.humans_turn)
    assert game.board.transcript() == "c4c3"
    assert game.estimate == "White ahead by about 3 discs"


def test_clicks_count_only_on_legal_squares_and_in_turn(game):
    for name in ("a1", "f5", "f6"):
        game.click(game.board._square(name))
    assert game.board.transcript() == "f5"


def test_a_hint_does_not_move(game):
    game.agent.go.set()
    game.ask_hint()
    settle(game, lambda: game.hint)
    assert (game.news, game.board) == ("Hint: d3", Board())


def test_passes_and_draws_are_shown(game):
    game.board, game.human = Board.from_transcript(BLACK_PASSES[:-2]), "white"
    game.click(game.board._square("c1"))
    assert "Black must pass" in game.news
    game.board = Board.from_transcript(DRAW_4X4, 4)
    assert game.status() == "Draw, 8-8"


@pytest.mark.parametrize("shape", [(900, 620), (300, 800), (40, 30)])
@pytest.mark.parametrize("size", [4, 16])
def test_any_window_draws_and_finds_its_squares(monkeypatch, shape, size):
    need_module("pygame")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    pygame = rl.open_display()
    painter = rl.Painter(pygame, surface := pygame.Surface(shape), size)
    painter.draw(game := rl.WindowGame(Slow(), size, "black"))
    assert painter.square_at((0, 0)) is None
    for square, name in enumerate(game.board._rules.names) if shape[0] > 100 else ():
        pixel = painter._point(*painter.centre(square))
        assert painter.square_at(pixel) == square
        if color := game.board.disc(name):
            assert surface.get_at(pixel)[:3] == pytest.approx(
                pygame.Color(painter.DISCS[color])[:3], abs=4
            )


def test_without_pygame_one_line_says_how_to_install_it(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygame", None)
    assert "pip install pygame-ce" in cli.error("gui")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_without_a_display_one_line_says_so(monkeypatch):
    need_module("pygame")
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(name, raising=False)
    result = run("gui --agent random")
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.splitlines() == [
        "error: there is no display for a window; use 'play' in the terminal"
    ]


@pytest.mark.slow
def test_a_whole_game_with_real_clicks():
    """Illegal and early clicks do nothing, so sweeping the board again and again plays it out."""
    need_module("pygame")
    watching = (
        "show = rl.Painter.draw; rl.FLIP_SECONDS = 0.01; "
        "rl.Painter.draw = lambda self, game: (show(self, game), "
        "game.board.is_over() and open('over', 'w').close())"
    )
    with virtual_screen() as screen:
        options = {"program": patched(watching), "env": screen.env}
        with running("gui --agent greedy --board-size 4", **options) as gui:
            window = screen.window(gui)

            def sweep():
                screen.click(window, 435, 300)  # White, until a colour is chosen
                for square in range(16):
                    screen.click(window, 109 + 137 * (square % 4), 109 + 137 * (square // 4))
                return Path("over").exists()

            wait_until(sweep)
            screen.xdotool("key", "Escape")
            result = finish(gui)
    assert result.returncode == 0
    assert Board.from_transcript(result.stdout.removeprefix("Transcript:"), 4).is_over()
