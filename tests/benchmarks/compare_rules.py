"""The three learning rules at equal time, over three seeds. With --keep, rules.png stays."""

import itertools
import json

from common import command, main, rl, support, train

SEEDS = (0, 1, 2)
RUN = "--threads 1 --board-size 6 --minutes 1"


def compare():
    print("| Rule | Games trained | Mean score | Each seed |\n|---|---|---|---|")
    for algo in rl.ALGORITHMS:
        games, scores = 0, []
        for seed in SEEDS:
            train(name := f"{algo}_{seed}", f"{RUN} --algo {algo} --seed {seed}")
            games += support.metrics_of(name)[-1]["episodes"]
            out, _ = command(
                f"eval --json --agent policy --games 400 --seed 1 --checkpoint {name}.pt"
            )
            scores.append(json.loads(out)["score"])
        each = ", ".join(f"{score:.0%}" for score in scores)
        means = f"{round(games / len(SEEDS), -3):,.0f} | {sum(scores) / len(SEEDS):.0%}"
        print(f"| `{algo}` | {means} | {each} |", flush=True)
    files = (f"{algo}_{seed}.jsonl" for algo, seed in itertools.product(rl.ALGORITHMS, SEEDS))
    command(["plot", *files, "--against", "time", "--out", "rules.png"])


main(__doc__, compare)
