"""The HTTP server and the bots that play on it."""

import contextlib
import http.client
import itertools
import json
import re
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import (
    BLACK_PASSES,
    DRAW_4X4,
    TINY_FLAGS,
    WIPE_OUT,
    episodes_of,
    finish,
    random_game,
    running,
    served,
    wait_until,
)

import reversi_rl as rl
from reversi_rl import Board

COLORS = "black", "white"


class Client:
    def __init__(self, url):
        self.connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)

    def __call__(self, method, route, body=None, status=200, **headers):
        self.connection.request(method, route, body, headers)
        response = self.connection.getresponse()
        text = response.read().decode()
        assert response.status == status
        return text

    def state(self):
        return json.loads(self("GET", "/state"))

    def place(self, move, extra=""):
        return self("PUT", "/stone", f"x={ord(move[0]) - 97}&y={int(move[1:]) - 1}{extra}")

    def play(self, transcript):
        assert {self.place(move) for move in re.findall(r"\w\d+", transcript)} == {"Success"}


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:

        def start(size=8):
            table = rl.Table(size, None, lambda text: None)
            server = stack.enter_context(rl.TableServer(table, "127.0.0.1", 0))
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            stack.callback(server.shutdown)
            client = Client(server.url)
            client.url, client.address = server.url, server.server_address
            return client

        yield start


@pytest.mark.parametrize(
    "body", ["{c=BLACK,x=3,y=2}", "c=BLACK&x=3&y=2", '{"c": "BLACK", "x": 3, "y": 2}', "x=3&y=2"]
)
def test_the_ways_to_write_a_move(serve, body):
    ask = serve()
    assert ask("PUT", "/stone", body, **{"Content-Type": "application/json"}) == "Success"
    assert (ask.state()["moves"], ask("GET", "/now/color")) == (["d3"], "WHITE")


@pytest.mark.parametrize(
    ("body", "reply"),
    [
        ("{c=WHITE,x=3,y=2}", "Invalid color"),
        ("x=0&y=0", "Failed"),
        ("x=11&y=1", "Failed"),
        ("x=-5&y=3", "Failed"),
        ("x=3&y=2&game=2", "Stale"),
        ("x=3&y=2&ply=1", "Stale"),
        *((body, "Error, json syntax") for body in ("", "{", "x=3", "x=a&y=2", "x=3&x=4&y=2")),
        *((body, "Error, json syntax") for body in ('{"x": 3.5, "y": 2}', "[" * 4000, b"\xff")),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_move_changes_nothing(serve, body, reply):
    ask = serve()
    assert ask("PUT", "/stone", body) == reply
    assert ask.state()["moves"] == []


def test_the_drawings(serve):
    ask = serve(4)
    assert ask("GET", "/board/bits?c=BLACK") == "    \n -+ \n +- \n    \n"
    assert ask("GET", "/board/bits?c=WHITE") == "    \n +- \n -+ \n    \n"
    assert ask("GET", "/board").startswith("Turn 1: BLACK")
    assert str(Board(4)) in ask("GET", "/board")


def test_the_server_passes_and_the_game_goes_on(serve):
    ask = serve()
    ask.play(BLACK_PASSES)
    assert (ask("GET", "/winner"), ask("GET", "/now/color")) == ("", "WHITE")
    assert ask.state()["legal"] == ["e3", "f6"]


@pytest.mark.parametrize(
    ("size", "game", "winner", "color"),
    [(8, WIPE_OUT, "BLACK WIN", "WHITE"), (4, DRAW_4X4, "EVEN", "BLACK")],
)
def test_the_end_and_a_reset(serve, size, game, winner, color):
    ask = serve(size)
    ask.play(game)
    assert (ask("GET", "/winner"), ask("GET", "/now/color")) == (winner, color)
    assert [ask("POST", "/reset", "game=1"), ask("POST", "/reset", "game=1")] == ["OK", "Stale"]
    state = ask.state()
    assert (state["game"], state["turn"], state["last"]["winner"]) == (2, "BLACK", winner)


def test_two_digit_coordinates(serve):
    ask = serve(16)
    board = random_game(16, 0, empties=200)
    ask.play(board.transcript())
    assert Board.from_transcript(" ".join(ask.state()["moves"]), 16) == board
    assert re.search(r"[k-p]1[1-6]", board.transcript())


def test_a_web_page_cannot_move_for_the_user(serve):
    ask = serve()
    ask("PUT", "/stone", "x=3&y=2", 403, Origin="http://pages.example")
    ask("PUT", "/stone", "x=3&y=2", 403, Origin="null")
    ask("PUT", "/stone", "x=3&y=2", 403, Host="pages.example:2400")
    ask("GET", "/stone?x=3&y=2", None, 405)
    ask("GET", "/reset", None, 405)
    assert (ask.state()["game"], ask.state()["moves"]) == (1, [])


@pytest.mark.parametrize(
    ("header", "status"),
    [
        ("Content-Length: -1", b"400"),
        ("Content-Length: 7\r\nContent-Length: 3", b"400"),
        ("Content-Length: 999999999", b"413"),
        ("Transfer-Encoding: chunked", b"411"),
    ],
)
def test_a_malformed_request_is_refused_while_a_client_idles(serve, header, status):
    ask = serve()
    with (
        socket.create_connection(ask.address) as idle,
        socket.create_connection(ask.address) as raw,
    ):
        idle.sendall(b"PUT /stone HTTP/1.1\r\nContent-Length: 7\r\n\r\nx=")
        raw.sendall(f"PUT /stone HTTP/1.1\r\n{header}\r\n\r\nx=3&y=2".encode())
        assert raw.recv(100).split()[1] == status
        assert ask.state()["moves"] == []


def test_32_clients_at_once_leave_a_legal_game(serve):
    ask = serve(6)

    def compete(number):
        client, played = Client(ask.url), []
        while legal := client.state()["legal"]:
            if client.place(move := legal[number % len(legal)]) == "Success":
                played.append(move)
        return played

    with ThreadPoolExecutor(32) as pool:
        successes = [move for played in pool.map(compete, range(32)) for move in played]
    moves = ask.state()["moves"]
    assert Board.from_transcript(" ".join(moves), 6).is_over()
    assert sorted(successes) == sorted(move for move in moves if move != "pass")


def test_a_busy_port_and_a_missing_server(cli, serve):
    assert "--port" in cli.error(f"serve --port {serve().address[1]}")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert "serve" in cli.error(f"bot --color black --agent random --url {url}", status=1)


def answer_with(monkeypatch, route, body, promised):
    """The server promises so many bytes on this route, sends the body, and hangs up."""
    usual_reply = rl.TableHandler._reply

    def reply(handler, *answer):
        if not handler.path.startswith(route):
            return usual_reply(handler, *answer)
        handler.send_response(200)
        handler.send_header("Content-Length", promised)
        handler.end_headers()
        handler.wfile.write(body)
        handler.close_connection = True
        return None

    monkeypatch.setattr(rl.TableHandler, "_reply", reply)


@pytest.mark.parametrize(
    ("route", "body", "promised", "cause"),
    [
        ("/state", b"", 150, "went away"),
        ("/state", b'{"game": 1, "mo', 150, "went away"),
        ("/stone", b"", 7, "went away"),
        ("/stone", b"Succes", 7, "went away"),
        ("/state", b"<html>", 6, "not a game server: it said '<html>'"),
        ("/state", b"x" * 70_000, 70_000, "not a game server"),
    ],
    ids=["no state", "half a state", "no verdict", "half a verdict", "a page", "a long page"],
)
def test_a_bot_tells_a_reply_that_was_cut_short_from_a_strange_one(
    cli, serve, monkeypatch, route, body, promised, cause
):
    answer_with(monkeypatch, route, body, promised)
    assert cause in cli.error(f"bot --color black --agent random --url {serve().url}", status=1)


@pytest.mark.parametrize("has_begun", [False, True], ids=["before", "after"])
@pytest.mark.parametrize("number", [1, 2], ids=["printer", "listener"])
def test_ctrl_c_as_a_thread_of_the_server_starts_leaves_none_running(
    cli, monkeypatch, number, has_begun
):
    threads, real_start = [], threading.Thread.start

    def start(thread):
        threads.append(thread)
        if has_begun or len(threads) < number:
            real_start(thread)
        if len(threads) == number:
            raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", start)
    cli("serve --port 0 --agent random --color white", status=130)
    assert [thread.is_alive() for thread in threads] == [False] * number


def interrupted_at_line(number, work):
    """Ctrl-C comes before that line of the work, and the lines of libraries count too."""
    lines, usual_trace = itertools.count(), sys.gettrace()

    def trace(frame, event, argument):
        if event == "line" and next(lines) == number:
            time.sleep(0.01)  # a thread that was woken gets its turn
            raise KeyboardInterrupt
        return trace

    sys.settrace(trace)
    try:
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(usual_trace)
    return False


def test_the_servers_printer_ends_wherever_ctrl_c_cuts_into_a_message(capsys):
    before = set(threading.enumerate())
    for number in itertools.count():
        with rl.printer_that_never_waits() as show:
            time.sleep(0.01)  # until the printer waits for a text
            was_cut = interrupted_at_line(number, lambda: show("a board"))
            time.sleep(0.01)
        assert set(threading.enumerate()) <= before
        if not was_cut:
            break
    assert number > 0
    assert "a board" in capsys.readouterr().out


def test_a_stopped_server_hangs_up_on_a_bot_that_is_still_connected():
    with rl.TableServer(rl.Table(4, None, print), "127.0.0.1", 0) as server:
        threading.Thread(target=server.handle_request).start()
        client = rl.TableClient(server.url)
        assert client.state().game == 1
    with pytest.raises(rl.RunError, match="went away"):
        client.state()


def test_a_bots_bad_flag_gets_one_line(cli, serve):
    url = serve().url
    assert "red" in cli.error(f"bot --color red --url {url}")
    assert "not a URL" in cli.error(f"bot --color black --url {url.replace('http', 'ftp')}")


def test_a_bot_never_moves_on_a_stale_board(serve):
    ask, choices = serve(4), iter(["b1", "a2"])

    class Interrupted:
        def choose(self, board):
            if ask.state()["game"] == 1:
                ask("POST", "/reset")
            elif ask.state()["moves"]:
                raise EOFError
            else:
                threading.Thread(target=answer).start()
            return next(choices)

    def answer():
        other = Client(ask.url)
        other.place(wait_until(lambda: (s := other.state())["moves"] and s["legal"])[0])

    with pytest.raises(EOFError):
        next(rl.bot_games(rl.TableClient(ask.url), Interrupted(), "black"))
    assert ask.state()["moves"][0] == "a2"


@pytest.mark.slow
def test_two_bots_see_the_same_games(serve):
    url = serve(4).url

    def play(color):
        agent = rl.load_agent("random", board_size=4, seed=len(color + url))
        games = rl.bot_games(rl.TableClient(url), agent, color)
        return [next(games) for _ in range(40)]

    with ThreadPoolExecutor(2) as pool:
        blacks, whites = pool.map(play, COLORS)
    assert [game.plies for game in blacks] == [game.plies for game in whites]
    assert any(rl.PASS in game.plies for game in blacks)


def test_a_bot_leaves_a_seat_that_another_player_has(serve):
    ask = serve(4)

    class Overtaken:
        def choose(self, board):
            ask.place("b1")
            return "b1"

    with pytest.raises(rl.RunError, match="black seat is taken"):
        next(rl.bot_games(rl.TableClient(ask.url), Overtaken(), "black"))


@pytest.mark.slow
def test_a_bot_on_the_built_in_players_seat_says_so(cli):
    with (
        served("--agent greedy --color black --board-size 4") as (_, url),
        running(f"bot --color white --agent random --url {url}"),
    ):
        line = f"bot --color black --agent random --games 3 --url {url}"
        assert "black seat is taken" in cli.error(line, status=1)


@pytest.mark.slow
def test_play_goes_on_when_nobody_reads_the_servers_output():
    with running("serve --port 0 --board-size 16") as server:
        ask = Client(re.search(r"http://\S+", server.stderr.readline())[0])
        for _ in range(300):  # three times what a pipe holds
            assert (ask.place("h7"), ask("POST", "/reset")) == ("Success", "OK")
        server.terminate()
        assert server.wait(60) == 130


@pytest.mark.slow
def test_a_learning_bot_keeps_the_finished_network_and_barely_moves_it(cli):
    rl.train(checkpoint="run.pt", **TINY_FLAGS, episodes=50)
    run = rl.restored_run(rl.load_checkpoint("run.pt"), "cpu")
    run.progress.episodes = run.progress.evaluated_at = 200_000
    Path("run.pt").write_bytes(finished := rl.checkpoint_bytes(rl.stored_run(run)))
    with served("--agent greedy --color white --board-size 4") as (_, url):
        for _ in range(2):
            cli(f"bot --color black --learn --checkpoint run.pt --games 15 --url {url}")
    assert Path("run.previous.pt").read_bytes() == finished
    values = [rl.load_network(name).value(Board(4)) for name in ("run.pt", "run.previous.pt")]
    assert 0 < abs(values[0] - values[1]) < 0.02


@pytest.mark.slow
def test_a_seated_agent_answers():
    with served("--agent greedy --color white") as (_, url):
        url = url.replace("127.0.0.1", "localhost")
        assert Client(url)("PUT", "/stone", "{c=BLACK,x=3,y=2}") == "Success"
        wait_until(lambda: len(Client(url).state()["moves"]) == 2)


@pytest.mark.slow
def test_learning_bots_save_when_the_server_goes_away(cli):
    with (
        served("--board-size 4") as (server, url),
        running(f"bot --color black --learn --url {url}") as black,
        running(f"bot --color white --learn --algo pg --url {url}") as white,
    ):
        wait_until(lambda: Client(url).state()["game"] > 20)
        server.kill()
        results = [finish(black), finish(white)]
    for color, result in zip(COLORS, results, strict=True):
        assert result.returncode == 1
        assert "went away" in result.stderr
        assert episodes_of(f"checkpoints/bot_{color}_4x4.pt") == result.stdout.count("Game") > 18
    blacks, whites = (re.findall(r"Game .*?\.", result.stdout)[:18] for result in results)
    assert blacks == whites


@pytest.mark.parametrize(("seeds", "repeats"), [([0] * 12, 1), (range(12), 0)], ids=["one", "many"])
def test_a_bot_says_once_if_its_games_repeat(cli, monkeypatch, learning_bot, seeds, repeats):
    monkeypatch.setattr(rl, "bot_games", lambda *_: (random_game(4, seed) for seed in seeds))
    for games in 4, 10, 12:
        cli(f"bot --color black --agent greedy --games {games}")
        assert cli.err.count("games repeat") == repeats
