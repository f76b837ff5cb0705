"""Mutated input for every parser. Each must give a result or a ReversiError, and nothing else."""

import contextlib
import random
import socket
import struct
import sys
import threading
from pathlib import Path

from support import BLACK_PASSES, random_game

import reversi_rl as rl

PIECES = [
    *(bytes([byte]) for byte in b'\0\xff\n\r\t []{}();:"\\-*/=&%#$.9'),
    *(text.encode() for text in ("pass", "٣", "²", "Ｆ５", "\u2028", "-1", "1e999", "9" * 5000)),
]


def mutations(samples, rounds):
    chance = random.Random(0)
    for _ in range(rounds):
        data = chance.choice(samples)
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(data) + 1)
            borrowed = chance.choice(samples)[chance.randrange(30) :][: chance.randrange(30)]
            piece = chance.choice([b"", chance.randbytes(1), borrowed, *chance.sample(PIECES, 2)])
            data = data[:at] + piece + data[at + chance.choice([0, 1, 1, 5, 1000]) :]
        yield data


def read_some(reader, samples, rounds):
    """Returns how many of the mutations were accepted."""
    accepted = 0
    for data in mutations(samples, rounds):
        Path("input").write_bytes(data)
        with contextlib.suppress(rl.ReversiError):
            accepted += bool(reader("input"))
    return accepted


def games(rounds):
    boards = [rl.Board.from_transcript(BLACK_PASSES + "e3"), random_game(4, 0)]
    names = "game.txt", "game.pgn", "game.ggf", "game.sgf"
    samples = [
        rl.games_bytes(Path(name), [rl.Record.of(board)]) for name in names for board in boards
    ]
    resigned = rl.Record.of(boards[0], players=("Ann", "Bo"))
    resigned.resign("black")
    samples += [rl.games_bytes(Path(name), [resigned]) for name in names]
    samples.append(b"name,moves\nAnn,f5d6\n")
    wthor_header = struct.pack("<4BIHH4B", 20, 1, 1, 1, 1, 0, 2001, 8, 0, 0, 0)
    wthor_game = struct.pack("<3H2B60s", 0, 0, 0, 0, 0, b"8@")
    samples += [wthor_header + wthor_game, "1. f5 d6\n2. c3".encode("utf-16")]
    return read_some(rl.read_games, samples, rounds)


def positions(rounds):
    samples = [f"{rl.Board(4).to_string()}; B1:-10; a2:-10;\n".encode()]
    return read_some(rl.read_solved_positions, samples, rounds)


def metrics(rounds):
    line = b'{"episodes": 5, "seconds": 1.5, "score": 0.5, "score_ci": [0, 1], "settings": {}}\n'
    return read_some(rl.read_curve, [line, line * 2], rounds)


def gtp(rounds):
    engine, accepted = rl.GtpEngine(lambda size: rl.load_agent("random", None, size, seed=0), 8), 0
    lines = b"play b f5|1 genmove w|genmove black|boardsize 6|undo|komi 1.5|time_left w 1 2"
    for data in mutations(lines.split(b"|"), rounds):
        before = [board.to_string() for board in engine.boards]
        reply = engine.reply(data.decode(errors="replace"))
        assert reply == "" or (reply[0] in "=?" and reply.index("\n\n") == len(reply) - 2)
        assert reply[:1] == "=" or before == [board.to_string() for board in engine.boards]
        accepted += reply[:1] == "="
    return accepted


def http(rounds):
    table, accepted, failures = rl.Table(8, None, lambda text: None), 0, []
    head = b"PUT /stone?game=1 HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s"
    bodies = b"{c=BLACK,x=3,y=2}", b'{"x": 3, "y": 2}', b"x=3&y=2&ply=0"
    samples = [head % (len(body), body) for body in bodies]
    with rl.TableServer(table, "127.0.0.1", 0) as server:
        server.handle_error = lambda *_: failures.append(sys.exception())
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for data in mutations([*samples, b"GET /board/bits?c=BLACK HTTP/1.1\r\n\r\n"], rounds):
            table.board, reply = rl.Board(), b""
            with socket.create_connection(server.server_address, 60) as client:
                client.sendall(data)
                with contextlib.suppress(OSError):  # a refusal may close before reading all
                    client.shutdown(socket.SHUT_WR)
                    while chunk := client.recv(2**16):
                        reply += chunk
            assert b"Success" in reply or table.board == rl.Board()
            accepted += b"Success" in reply
        server.shutdown()
    assert all(isinstance(failure, OSError) for failure in failures), failures
    return accepted


PARSERS = games, positions, metrics, gtp, http
