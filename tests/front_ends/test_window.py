"""Playing and reviewing games in the window."""

import itertools
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from printed_games import games_in
from screen import at_rest, virtual_screen, window_game
from support import (
    BLACK_PASSES,
    DRAW_4X4,
    WHITE_PASSES_4X4,
    files_here,
    finish,
    need_module,
    patched,
    random_game,
    run,
    running,
    wait_until,
)

import reversi_rl as rl
from reversi_rl import Board


def click(game, *names):
    for name in names:
        game.click(game.study.board.square_of(name))


@pytest.fixture(autouse=True)
def _quick_flips(monkeypatch):
    monkeypatch.setattr(rl, "FLIP_SECONDS", 1e-6)


@pytest.fixture
def game():
    return window_game(Board())


@pytest.fixture
def reviewed():
    """Black's tenth move, d1, loses 14."""
    return at_rest(window_game(Board.from_transcript(WHITE_PASSES_4X4 + "d1c1a3", 4), None))


@pytest.fixture
def pygame(monkeypatch):
    need_module("pygame")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    yield (module := rl.open_display())
    module.quit()


def send(pygame, game, *actions):
    """Runs the window's loop on keys by name, and on clicks at points of the layout."""
    pygame.display.set_mode((900, 620))
    for action in (*actions, "escape"):
        if isinstance(action, str):
            for kind in pygame.KEYDOWN, pygame.KEYUP:
                pygame.event.post(pygame.Event(kind, key=pygame.key.key_code(action)))
        else:
            pixel = round(10 * action[0]), round(10 * action[1])
            pygame.event.post(pygame.Event(pygame.MOUSEBUTTONDOWN, button=1, pos=pixel))
    rl.run_window(pygame, game)
    at_rest(game)


def drawn(pygame, game):
    painter = rl.Painter(rl.Canvas(pygame, pygame.Surface((900, 620))), game.study.board.size)
    painter.draw(game)
    return painter


def texts(pygame, game):
    """Each text that is drawn, with the box around its ink."""
    boxes, blits = {}, []

    class Screen(pygame.Surface):
        def blit(self, image, place):
            blits.append(image.get_bounding_rect(128).move(place.topleft))
            return super().blit(image, place)

    class Canvas(rl.Canvas):
        def text(self, text, *arguments):
            foot = super().text(text, *arguments)
            boxes.setdefault(text, []).append(blits[-1])
            return foot

    rl.Painter(Canvas(pygame, Screen((900, 620))), game.study.board.size).draw(game)
    return boxes


def color_at(painter, x, y):
    return "#{:02x}{:02x}{:02x}".format(*painter.canvas.screen.get_at(painter.canvas.pixel(x, y)))


@pytest.mark.parametrize("action", ["undo", "restart"])
def test_a_late_answer_is_dropped(game, action):
    click(at_rest(game), "f5")
    game.agent.go.clear()
    game.update()
    assert game.status() == "Thinking..."
    getattr(game, action)()
    click(game, "c4")
    assert at_rest(game).study.board.transcript() == "c4c3"
    assert game.estimate == "White ahead by about 3 discs"


def test_clicks_count_only_on_legal_squares_and_in_turn(game):
    click(game, "a1", "f5", "f6")
    assert game.study.board.transcript() == "f5"


def test_scores_come_on_request_for_every_move_and_are_kept():
    game = at_rest(window_game(Board(5)))
    assert game.scores() == []
    game.switch("scores")
    scores = at_rest(game).scores()
    assert sorted(entry.move for entry in scores) == sorted(Board(5).legal_moves())
    click(game, scores[0].move)
    at_rest(game).undo()
    assert game.scores() is scores


def saved_games():
    return [game for name in sorted(files_here()) for game in rl.read_games(name)]


def test_a_restart_prints_and_keeps_the_game_that_it_ends(game, capsys):
    click(game, "f5")
    game.restart()
    assert (capsys.readouterr().out, game.study.board) == ("Transcript: f5\n", Board())
    assert [kept.transcript() for kept in saved_games()] == ["f5"]
    game.update()
    assert game.news.startswith("Saved reversi-")


@pytest.mark.parametrize("keys", [[], ["u"], ["s"], ["r"], ["s", "r", "r"], ["home", "return"]])
def test_leaving_keeps_a_played_game_once(cli, pygame, monkeypatch, keys):
    def play(pygame, game):
        click(game, "f5")
        monkeypatch.setattr(rl, "run_window", run_window)
        send(pygame, at_rest(game), *keys)

    run_window = rl.run_window
    monkeypatch.setattr(rl, "run_window", play)
    out = cli("gui --agent greedy --human-first")
    (kept,) = saved_games()
    assert (len(kept.plies), kept.players) == (2, ("Human", "greedy"))
    assert f"Transcript: {kept.transcript()}\n" in out
    assert "Saved reversi-" in cli.err


def test_a_game_that_was_only_looked_at_leaves_no_file(game, reviewed):
    reviewed.study.go_to(3)
    for looked_at in game, reviewed:
        looked_at.leave()
    assert files_here() == {}


@pytest.mark.parametrize(
    ("place", "move", "players"), [(2, "a3", ("Human", "agent")), (1, "d2", ("agent", "Human"))]
)
def test_a_variation_is_saved_under_who_played_it(place, move, players):
    record = Board.from_transcript(WHITE_PASSES_4X4 + "d1c1a3", 4)
    record.players, record.occasion = ("Ann", "Bob"), ("Cup", "1999")
    click(game := window_game(record, "black", place + 1), move)
    at_rest(game).save()
    (tried,) = saved_games()
    assert (tried.players, tried.occasion[0]) == (players, f"Variation from move {place + 1}")


def test_an_engine_that_resigns_ends_the_game(pygame):
    def resign(boards, limit):
        raise rl.ResignationError("the engine resigned")

    game = window_game(Board(4))
    game.agent.consider = resign
    click(game, "a2")
    assert {"White resigns", "Black wins"} <= texts(pygame, at_rest(game)).keys()
    click(game, "a1")
    send(pygame, game, "h", "w", "left", "left", "end", "s")
    assert [(kept.transcript(), kept.resigned) for kept in saved_games()] == [("a2", "white")]
    assert list(game.study.review.moves()) == [0]


@pytest.mark.slow
def test_a_level_takes_over_from_the_next_move(game):
    game.choose_level(3)
    click(game, "f5")
    at_rest(game).save()
    assert rl.read_games(next(Path().iterdir()))[0].players == ("Human", "level:3")


def test_only_one_search_runs_at_a_time(reviewed):
    reviewed.agent.go.clear()
    reviewed.study.go_to(2)
    click(reviewed, "a3")
    reviewed.update()
    thinking = reviewed.search
    reviewed.study.back()
    reviewed.study.review = None  # so that a review wants to start
    reviewed.update()
    assert reviewed.search is thinking
    assert at_rest(reviewed).study.review.worst()


def test_saving_twice_keeps_both(game):
    click(game, "f5")
    game.save()
    game.save()
    assert [rl.read_games(path)[0].transcript() for path in Path().iterdir()] == ["f5", "f5"]


def test_passes_and_draws_are_shown():
    click(game := window_game(Board.from_transcript(BLACK_PASSES[:-2]), "white"), "c1")
    assert "Black must pass" in game.news
    assert window_game(Board.from_transcript(DRAW_4X4, 4)).status() == "Draw, 8-8"


def test_keys_and_the_graph_walk_the_game(pygame, reviewed):
    mistakes = sorted(reviewed.study.review.worst())
    for actions, place in (
        (["left", "left"], 10),
        (["home", "right"], 1),
        (["end"], 12),
        ([(62 + 26 * 4 / 12, 40)], 4),
        (["end", "p"], mistakes[-1]),
        (["p"], mistakes[-2]),
        (["n"], mistakes[-1]),
    ):
        send(pygame, reviewed, *actions)
        assert reviewed.study.place == place


@pytest.mark.parametrize("way_back", ["g", (75, 33)])
def test_a_variation_looks_different_and_the_way_back_computes_nothing(pygame, reviewed, way_back):
    study, painter = reviewed.study, drawn(pygame, reviewed)
    review, moves = study.review, study.review.moves()
    review.look_at = None
    send(pygame, reviewed, "home", "right", "right", painter.centre(Board(4).square_of("a3")))
    assert (study.fork, study.board.transcript()[:6], study.place) == (2, "c4b4a3", 4)
    assert color_at(drawn(pygame, reviewed), 5, 5) == painter.VARIATION

    send(pygame, reviewed, way_back)
    assert (study.fork, study.place, study.review, review.moves()) == (None, 2, review, moves)
    assert color_at(drawn(pygame, reviewed), 5, 5) == painter.FELT


def test_one_may_move_for_both_sides(pygame, reviewed):
    centre = drawn(pygame, reviewed).centre
    send(
        pygame, reviewed, "b", "home", *(centre(Board(4).square_of(name)) for name in ("a2", "a3"))
    )
    assert reviewed.study.board.transcript() == "a2a3"
    send(pygame, reviewed, "u")
    assert reviewed.study.board.transcript() == "a2"


def test_a_mistakes_dot_stands_on_its_move(pygame, reviewed):
    assert reviewed.study.review.moves()[9][:3] == (10, "black", "d1")
    painter = drawn(pygame, reviewed)
    for place, has_dot in (9, True), (10, False):
        column = {color_at(painter, 62 + 26 * place / 12, y / 10) for y in range(355, 465)}
        assert (painter.MARK in column) == has_dot


def test_an_exact_score_stands_on_a_plate_and_an_estimate_does_not(pygame, reviewed):
    send(pygame, reviewed, "h", "left", "left", "left")
    send(pygame, early := window_game(Board(5)), "h")
    for game, is_exact in (reviewed, True), (early, False):
        painter, best = drawn(pygame, game), game.scores()[0]
        x, y = painter.centre(game.study.board.square_of(best.move))
        beside_it = color_at(painter, x - 0.36 * 55 / painter.size, y)
        assert (beside_it == painter.ACCENT) == best.exact == is_exact


@pytest.mark.slow
@pytest.mark.parametrize("size", [6, 10])
def test_no_text_is_printed_over_another(pygame, monkeypatch, size):
    monkeypatch.setattr(rl, "DEFAULT_SIMULATIONS", 1)
    agent = rl.load_agent("bestfirst:3", board_size=size, exact_empties=2)
    game = window_game(random_game(size, 0, size * size * 2 // 3), agent=agent)
    click(game, at_rest(game).study.board.legal_moves()[0])
    for switch in "scores", "estimate", "why":
        game.switch(switch)
        drawn_texts = texts(pygame, at_rest(game))
        boxes = [(text, box) for text in drawn_texts for box in drawn_texts[text]]
        pairs = itertools.combinations(boxes, 2)
        assert [(a, b) for (a, one), (b, other) in pairs if one.colliderect(other)] == []
        assert all(pygame.Rect(0, 0, 900, 620).contains(box) for text, box in boxes if text)


def test_w_shows_the_search_on_the_board_that_it_searched(pygame, tiny):
    agent = rl.load_agent("mcts:30", tiny)
    rows = agent.search(searched := Board(4).after("a2"))
    click(game := window_game(Board(4), agent=agent), "a2")
    at_rest(game).agent.consider = None
    send(pygame, game, "w")

    painter, shown = drawn(pygame, game), texts(pygame, game)
    assert f"mcts:30 played {rows[0].move} as White:" in shown
    for move, prior, visits, value, line in rows:
        square = searched.square_of(move)
        for figure in str(visits), f"{prior:.0%}", "-" if value is None else f"{value:+.2f}":
            assert square in [painter.square_at(box.center) for box in shown[figure]]
        assert " ".join(line[:10]) in shown

    board = game.study.board
    send(pygame, game, painter.centre(board.square_of(board.legal_moves()[0])))
    assert (game.why(), game.study.place) == (None, 2)


def test_w_with_no_search_to_show_gets_one_line_and_the_game_goes_on(pygame, game):
    for words in "no agent has moved", "has no search to show":
        send(pygame, game, "w")
        assert any(words in text for text in texts(pygame, game))
        click(game, game.study.board.legal_moves()[0])
        at_rest(game)
    assert game.study.place == 4


def test_an_idle_window_draws_nothing_until_an_event_comes(pygame, game, monkeypatch):
    def sleep(seconds):
        frames_so_far.append(len(frames))
        if kind := {20: pygame.WINDOWEXPOSED, 40: pygame.QUIT}.get(len(frames_so_far)):
            pygame.event.post(pygame.Event(kind))

    def draw(painter, game):
        frames.append(game)
        assert len(frames) < 10

    frames, frames_so_far = [], []
    monkeypatch.setattr(rl, "time", SimpleNamespace(**vars(time) | {"sleep": sleep}))
    monkeypatch.setattr(rl.Painter, "draw", draw)
    rl.run_window(pygame, at_rest(game))
    first = frames_so_far[0]
    assert frames_so_far == [first] * 20 + [first + 1] * 20


@pytest.mark.parametrize("shape", [(900, 620), (300, 800), (40, 30)])
@pytest.mark.parametrize("size", [4, 16])
def test_any_window_draws_and_finds_its_squares(pygame, shape, size):
    painter = rl.Painter(rl.Canvas(pygame, surface := pygame.Surface(shape)), size)
    painter.draw(game := window_game(Board(size)))
    assert painter.square_at((0, 0)) is None
    for square in range(size * size) if shape[0] > 100 else ():
        name = game.study.board.name_of(square)
        pixel = painter.canvas.pixel(*painter.centre(square))
        assert painter.square_at(pixel) == square
        if color := game.study.board.disc(name):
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
        "game.study.board.is_over() and open('over', 'w').close())"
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
    (printed,) = games_in(result.stdout)
    (kept,) = rl.read_games(*Path().glob("*.pgn"))
    assert printed.is_over()
    assert printed.plies == kept.plies


@pytest.mark.slow
def test_the_review_with_real_keys_and_clicks():
    need_module("pygame")
    watching = (
        "show = rl.Painter.draw; rl.Painter.draw = lambda self, game: (show(self, game), "
        "open(f'at {game.study.place}' if game.study.fork is None else 'trying', 'w').close(), "
        "game.study.review and open('reviewed', 'w').close())"
    )
    game = WHITE_PASSES_4X4 + "c1d1"
    with virtual_screen() as screen:
        options = {"program": patched(watching), "env": screen.env}
        with running(f"gui --agent greedy --board-size 4 --start {game}", **options) as gui:
            window = screen.window(gui)
            wait_until(Path("reviewed").exists)
            screen.xdotool("key", "Left", "s")
            saved = wait_until(lambda: Path("at 10").exists() and list(Path().glob("*.pgn")))
            screen.click(window, 620 + 260 * 4 / 11, 400)  # the graph
            wait_until(Path("at 4").exists)
            screen.xdotool("key", "Return")
            wait_until(Path("trying").exists)
            screen.xdotool("key", "Escape")
            result = finish(gui)
    assert rl.read_games(saved[0])[0].transcript() == game
    assert result.stdout.endswith(f"Transcript: {Board(4).to_string()} {game}\n")
