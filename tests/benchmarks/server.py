"""The HTTP server's delay, and two bots that learn from each other."""

import subprocess
import time

from common import main, match, mean_and_interval, report, rl, support

BOT_MINUTES = 2


def delay():
    with support.served("") as (_, url):
        client, times = rl.TableClient(url), []
        for _ in range(500):
            began = time.perf_counter()
            replies = client.ask("PUT", "/stone", x=3, y=2), client.ask("POST", "/reset")
            times.append(1000 * (time.perf_counter() - began) / len(replies))
            assert replies == ("Success", "OK")
    report("A request on a kept-alive connection", f"{mean_and_interval(times)} ms")


def bots():
    with support.served("--board-size 6") as (_, url):
        line = f"bot --learn --url {url} --checkpoint {{0}}.pt --color {{0}}"
        players = [support.spawn(line.format(c), stdout=subprocess.DEVNULL) for c in rl.COLORS]
        time.sleep(60 * BOT_MINUTES)
    for color, player in zip(rl.COLORS, players, strict=True):
        support.finish(player)
        seen = f"{support.episodes_of(f'{color}.pt'):,} games in {BOT_MINUTES} minutes"
        report(
            f"{color} bot ({seen}) against random", match(f"{color}.pt", "policy", "random", 1000)
        )


main(__doc__, delay, bots)
