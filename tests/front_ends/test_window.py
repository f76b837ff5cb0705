"""Playing and reviewing games in the window."""

import itertools
import re
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from printed_games import games_in
from screen import (
    PLAY_BLACK,
    PLAY_WHITE,
    RESIGN,
    WAY_BACK,
    Disk,
    Window,
    at_rest,
    events_of,
    virtual_screen,
    window_game,
)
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

BOTH_ERR = random_game(4, 1)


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
    module = rl.open_display()
    monkeypatch.setattr(module.time, "Clock", mock.Mock())  # no pause after a frame
    yield module
    module.quit()


def send(pygame, game, *actions):
    """Runs the window's loop on keys by name, and on clicks at squares or points of the layout."""
    size = game.study.board.size
    events = [event for action in actions for event in events_of(pygame, action, size)]
    # After one frame the events run out, which ends the loop without closing the window.
    with mock.patch.object(pygame.event, "get", side_effect=[events]), suppress(StopIteration):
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


def words_of(pygame, game):
    return "\n".join(texts(pygame, game))


def texts_on(pygame, game, name):
    """What is written on a square."""
    painter, square = drawn(pygame, game), game.study.board.square_of(name)
    written = texts(pygame, game).items()
    return {
        text
        for text, boxes in written
        if square in [painter.square_at(box.center) for box in boxes]
    }


def colors_on(painter, name):
    (x, y), half = painter.centre(Board(painter.size).square_of(name)), 27 / painter.size
    offsets = [half * step / 60 for step in range(-60, 61)]
    return {color_at(painter, x + across, y + down) for across in offsets for down in offsets[::4]}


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


def test_an_engine_that_resigns_ends_the_game(pygame):
    def resign(boards, limit):
        return [rl.Opinion(rl.RESIGN) for _ in boards]

    game = window_game(Board(4))
    game.agent.consider = resign
    click(game, "a2")
    assert {"White resigns", "Black wins"} <= texts(pygame, at_rest(game)).keys()
    click(game, "a1")
    send(pygame, game, "h", "w", "left", "left", "end", "s")
    assert [(kept.transcript(), kept.winner) for kept in saved_games()] == [("a2", "black")]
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


def test_passes_and_draws_are_shown():
    click(game := window_game(Board.from_transcript(BLACK_PASSES[:-2]), "white"), "c1")
    assert "Black must pass" in game.news
    assert window_game(Board.from_transcript(DRAW_4X4, 4)).status() == "Draw, 8-8"


def test_keys_and_the_graph_walk_the_game(pygame, reviewed):
    mistakes = sorted(reviewed.study.review.worst())  # in order, since the person had no side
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


@pytest.mark.parametrize("person", ["black", "white"])
def test_the_review_goes_to_the_persons_mistakes_first(pygame, person):
    players = ("Human", "greedy") if person == "black" else ("greedy", "Human")
    game = at_rest(window_game(rl.Record.of(BOTH_ERR, players), None))
    assert "N goes to the worst moves." in texts(pygame, game)
    moves, visited = game.study.review.moves(), []
    for _ in game.study.review.worst():
        send(pygame, game, "n")
        visited.append(moves[game.study.place])
    own = [move for move in visited if move.color == person]
    assert 0 < len(own) < len({move.number for move in visited}) == len(visited)
    assert visited[: len(own)] == own


def test_the_review_shows_each_sides_total_loss_and_the_better_line(pygame, reviewed):
    send(pygame, reviewed, "left", "left", "left")
    shown = texts(pygame, reviewed)
    assert "Black played d1 (framed), and lost 14 discs.\nBetter: c1" in "".join(shown)

    moves, cards = reviewed.study.review.moves().values(), {"black": 70, "white": 136}
    for color, middle in cards.items():
        total = sum(move.loss for move in moves if move.color == color)
        assert any(abs(box.centery - middle) < 30 for box in shown[f"total loss {total} discs"])


def test_a_review_that_is_under_way_claims_no_total(pygame):
    game = window_game(BOTH_ERR, None)
    for _ in range(4):
        game.update()
        game.search.result(60)
    assert "loss so far" in words_of(pygame, game)
    assert "total loss" not in words_of(pygame, game)


def test_an_estimate_in_a_review_is_the_reviews(pygame, reviewed):
    send(pygame, reviewed, "e", "left", "left", "left")
    assert "After d1: White wins by 4 with best play" in texts(pygame, reviewed)


@pytest.mark.parametrize("actions", [["a2"], ["a2", "home"]])
@pytest.mark.parametrize("has_answered", [False, True])
@pytest.mark.slow
def test_the_button_resigns_for_the_person_and_the_review_begins(pygame, actions, has_answered):
    click(game := window_game(Board(4)), actions[0])
    if has_answered:
        at_rest(game)
    assert "Resign, and review" in texts(pygame, game)
    send(pygame, game, *actions[1:], RESIGN)

    assert (game.study.board.winner, game.study.fork()) == ("white", None)
    assert len(game.study.review.moves()) == 1 + has_answered
    assert "Resign, and review" not in texts(pygame, game)
    assert words_of(pygame, game).count("Black resigns") == 1


def test_the_colour_buttons_leave_the_position_in_sight(pygame):
    start = Board.from_transcript("f5d6c3d3c4")
    asking, playing = window_game(start, None), window_game(start, "white")
    assert {"Play Black, second", "Play White, first"} <= texts(pygame, asking).keys()
    boards = (
        drawn(pygame, one).canvas.screen.subsurface(0, 0, 600, 600) for one in (asking, playing)
    )
    assert len({pygame.image.tobytes(board, "RGB") for board in boards}) == 1


@pytest.mark.parametrize(("button", "agents"), [(PLAY_BLACK, ["white"]), (PLAY_WHITE, ["black"])])
@pytest.mark.parametrize("down", [-2.5, 0, 2.5])
def test_a_double_click_chooses_a_colour_and_does_not_resign(pygame, button, agents, down):
    point = button[0], button[1] + 0.3 + down
    send(pygame, game := window_game(Board(4), None), point, point)
    assert (list(game.study.agents), game.study.board.winner) == (agents, None)


def test_news_is_shown_while_the_window_asks_for_a_colour(pygame):
    send(pygame, game := window_game(Board(4), None), "a2", "r")
    assert "Choose your colour" in texts(pygame, game)
    assert "Saved reversi-" in words_of(pygame, game)


def test_a_failed_save_is_shown_until_one_succeeds(pygame, game, monkeypatch):
    disk = Disk(monkeypatch)
    click(game, "f5")
    disk.is_full = True
    game.save()
    assert "No space left" in words_of(pygame, game)
    assert "another" not in game.news  # the window cannot take another path
    assert "Q quits without saving" in words_of(pygame, at_rest(game))  # after the agent's move
    disk.is_full = False
    game.save()
    assert "Q quits" not in words_of(pygame, game)


@pytest.mark.parametrize("way_back", ["g", WAY_BACK])
def test_a_variation_looks_different_and_the_way_back_computes_nothing(pygame, reviewed, way_back):
    study, painter = reviewed.study, drawn(pygame, reviewed)
    review, moves = study.review, study.review.moves()
    review.look_at = None
    send(pygame, reviewed, "home", "right", "right", "a3")
    assert (study.fork(), study.board.transcript()[:6], study.place) == (2, "c4b4a3", 4)
    assert color_at(drawn(pygame, reviewed), 5, 5) == painter.VARIATION

    send(pygame, reviewed, way_back)
    assert (study.fork(), study.place, study.review, review.moves()) == (None, 2, review, moves)
    assert color_at(drawn(pygame, reviewed), 5, 5) == painter.FELT


def test_one_may_move_for_both_sides(pygame, reviewed):
    send(pygame, reviewed, "b", "home", "a2", "a3")
    assert reviewed.study.board.transcript() == "a2a3"
    send(pygame, reviewed, "u")
    assert reviewed.study.board.transcript() == "a2"


def test_a_mistakes_dot_stands_on_its_move(pygame, reviewed):
    assert reviewed.study.review.moves()[9][:3] == (10, "black", "d1")
    painter = drawn(pygame, reviewed)
    for place, has_dot in (9, True), (10, False):
        column = {color_at(painter, 62 + 26 * place / 12, y / 10) for y in range(355, 465)}
        assert (painter.MISTAKE in column) == has_dot


def test_a_mistakes_dot_is_a_disc_of_who_erred(pygame):
    game = at_rest(window_game(BOTH_ERR, None))
    painter, review = drawn(pygame, game), game.study.review
    erred = {place: review.moves()[place].color for place in review.worst()}
    assert set(erred.values()) == {"black", "white"}
    for place, color in erred.items():
        x = 62 + 26 * place / len(review.played)
        column = {color_at(painter, x, y / 10) for y in range(365, 465)}
        assert [side for side, disc in painter.DISCS.items() if disc in column] == [color]


def test_the_label_of_a_score_says_whether_it_is_an_estimate(pygame, reviewed):
    send(pygame, reviewed, "h", "left", "left", "left")
    assert texts_on(pygame, reviewed, "c1") == {"+10", "lead"}
    assert texts_on(pygame, reviewed, "d1") == {"-4", "lead"}

    send(pygame, early := window_game(Board(5)), "h")
    figure, label = sorted(texts_on(pygame, early, Board(5).legal_moves()[0]))
    assert re.fullmatch(r"[+-]\d+|0", figure)
    assert label == "est. lead"


def test_gold_marks_the_best_move_and_red_the_mistake(pygame, reviewed):
    send(pygame, reviewed, "h", "left", "left", "left")
    painter = drawn(pygame, reviewed)
    marks = {painter.BEST, painter.MISTAKE}
    assert colors_on(painter, "c1") & marks == {painter.BEST}
    assert colors_on(painter, "d1") & marks == {painter.MISTAKE}


def assert_legible(pygame, game):
    drawn_texts = texts(pygame, at_rest(game))
    boxes = [(text, box) for text in drawn_texts for box in drawn_texts[text]]
    pairs = itertools.combinations(boxes, 2)
    assert [(a, b) for (a, one), (b, other) in pairs if one.colliderect(other)] == []
    assert all(pygame.Rect(0, 0, 900, 620).contains(box) for text, box in boxes if text)


def test_no_text_of_a_review_is_printed_over_another(pygame, monkeypatch):
    names = "Wilhelmina Wollstonecraft-Wedgwood", "Human"
    game = at_rest(window_game(rl.Record.of(BOTH_ERR, names), None))
    game.switch("scores")
    assert_legible(pygame, game)
    game.go_to_mistake(1)
    assert_legible(pygame, game)

    click(game, game.study.board.legal_moves()[0])
    Disk(monkeypatch).is_full = True
    at_rest(game).save()
    assert_legible(pygame, game)


@pytest.mark.slow
@pytest.mark.parametrize("size", [6, 8, 10])
def test_no_text_is_printed_over_another(pygame, monkeypatch, size):
    monkeypatch.setattr(rl, "DEFAULT_SIMULATIONS", 1)
    agent = rl.load_agent("bestfirst:3", board_size=size, exact_empties=2)
    game = window_game(random_game(size, 0, size * size * 2 // 3), agent=agent)
    click(game, at_rest(game).study.board.legal_moves()[0])
    for switch in "scores", "estimate", "why":
        game.switch(switch)
        assert_legible(pygame, game)


def test_w_shows_the_search_on_the_board_that_it_searched(pygame, tiny):
    agent = rl.load_agent("mcts:30", tiny)
    rows = agent.search(Board(4).after("a2"))
    click(game := window_game(Board(4), agent=agent), "a2")
    at_rest(game).agent.consider = None
    send(pygame, game, "w")

    painter, shown = drawn(pygame, game), texts(pygame, game)
    assert f"mcts:30 played {rows[0].move} as White:" in shown
    for move, prior, visits, value, line in rows:
        figures = {str(visits), f"{prior:.1%}", "-" if value is None else f"{value:+.2f}"}
        assert texts_on(pygame, game, move) == figures | {"prior", "visits", "value"}
        assert len(line) == 1 or any(text.startswith(" ".join(line[:5])) for text in shown)
    played = colors_on(painter, rows[0].move)
    assert played.isdisjoint({painter.BEST, painter.MISTAKE})

    send(pygame, game, game.study.board.legal_moves()[0])
    assert (game.why(), game.study.place) == (None, 2)


def test_w_against_a_level_shows_and_explains_only_the_figures_that_it_has(pygame, tiny):
    agent = rl.load_agent("level:3", tiny)
    click(game := window_game(Board(4), agent=agent), "a2")
    send(pygame, at_rest(game), "w")
    assert {"prior", "value"} <= texts(pygame, game).keys()
    assert re.findall(r"(?m)^(Prior|Visits|Value): ", words_of(pygame, game)) == ["Prior", "Value"]
    assert "visits" not in texts(pygame, game)


def test_escape_closes_each_overlay_before_it_quits(cli, monkeypatch, tiny):
    def person():
        yield from window.wait()
        yield from ("h", "w")
        for left_open in ["scores"], []:
            yield "escape"
            assert [name for name, is_on in window.game.switches.items() if is_on] == left_open
        yield "escape"

    window = Window(cli, monkeypatch)
    window.run(f"--agent policy --checkpoint {tiny} --agent-first", person())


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
def test_leaving_while_the_agent_thinks_ends_the_process_cleanly():
    """The search would take far longer than `finish` waits."""
    need_module("pygame")
    closing = (
        "import threading; pygame = rl.open_display(); loop = rl.run_window; "
        "close = threading.Timer(1, pygame.event.post, [pygame.Event(pygame.QUIT)]); "
        "rl.run_window = lambda *args: (close.start(), loop(*args))"
    )
    options = {"program": patched(closing), "env": {"SDL_VIDEODRIVER": "dummy"}}
    result = run("gui --agent-first --move-time 600", **options)
    assert (result.returncode, result.stdout, files_here()) == (0, "", {})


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
        options = screen.options(watching)
        with running("gui --agent greedy --board-size 4", **options) as gui:
            window = screen.window(gui)

            def sweep():
                assert gui.poll() is None, gui.stderr.read()
                screen.click(window, 750, 380)  # White, until a colour is chosen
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
        "open(f'at {game.study.place}' if game.study.fork() is None else 'trying', 'w').close(), "
        "game.study.review and open('reviewed', 'w').close())"
    )
    game = WHITE_PASSES_4X4 + "c1d1"
    with virtual_screen() as screen:
        options = screen.options(watching)
        with running(f"gui --agent greedy --board-size 4 --start {game}", **options) as gui:
            window = screen.window(gui)
            wait_until(Path("reviewed").exists)
            screen.xdotool("key", "Left", "s")
            saved = wait_until(lambda: Path("at 10").exists() and list(Path().glob("*.pgn")))
            screen.click(window, 620 + 260 * 4 / 11, 400)  # the graph
            wait_until(Path("at 4").exists)
            screen.click(window, 109 + 137, 109)  # b1
            wait_until(Path("trying").exists)
            screen.xdotool("key", "Escape")
            result = finish(gui)
    assert rl.read_games(saved[0])[0].transcript() == game
    assert result.stdout.endswith(f"Transcript: {Board(4).to_string()} {game}\n")
