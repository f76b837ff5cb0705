"""The exact solver and the game readers. Needs the outside data."""

import statistics
import time

from common import data, main, report, rl, support


def ffo():
    solved, began = rl.read_solved_positions(data("positions/ffo-1-19.obf")), time.perf_counter()
    right = nodes = 0
    for board, _, scores in solved:
        square, score, _ = (search := rl.Search(board)).run()
        right += score == scores.get(square) == max(scores.values())
        nodes += search.nodes
    took = time.perf_counter() - began
    report("FFO 1 to 19", f"{right} of {len(solved)} right, {nodes:,} nodes, {took:.1f} s")


def estimate():
    (board,) = rl.read_games(support.ROOT / "tests/inputs/twenty-empties.obf")
    (search := rl.Search(board)).run()
    guess = rl.estimated_nodes(board, None, prune=True)
    report("20 empty squares", f"{search.nodes:,} nodes, estimated as {guess:,.0f}")


def by_empties():
    games = rl.read_games(data("games/tournament-2021.pgn"))[:40]
    for empties in 10, 12, 14, 16:
        times = []
        for board in (board for game in games for board in game.history()):
            if board.empties() == empties and board.moves:
                began = time.perf_counter()
                rl.Search(board).run()
                times.append(time.perf_counter() - began)
        figures = f"mean {statistics.mean(times):.3f} s, longest {max(times):.2f} s"
        report(f"Solving {empties} empty squares in {len(times)} tournament games", figures)


def reading():
    for path in sorted(data("games").iterdir()):
        began = time.perf_counter()
        games = len(rl.read_games(path))
        report(f"Reading {path.name}", f"{games / (time.perf_counter() - began):,.0f} games/s")


main(__doc__, ffo, estimate, by_empties, reading)
