"""How strong five minutes of training are. Run `training` on an idle machine.

The part `ntest` needs NTest, and `endgames` the outside data.
"""

import shutil

from common import (
    against_ntest,
    command,
    disc_loss,
    main,
    report,
    rl,
    support,
    train,
    versus,
)

SEEDS = (0, 1)


def training():
    for seed in SEEDS:
        report(f"Default train, seed {seed}", train(f"default_{seed}", f"--seed {seed}"))
        lines = support.metrics_of(f"default_{seed}")
        seconds = sum(line["eval_seconds"] for line in lines)
        report(f"Its {len(lines)} evaluations", f"{seconds:.1f} s")


def ntest():
    for seed in SEEDS:
        result = against_ntest(f"default_{seed}.pt", 0.2, 10, 50, seed)
        report(f"Seed {seed}, 0.2 s a move, against NTest at depth 10", result)


def endgames():
    report("Seed 0, policy, disc loss", disc_loss("default_0.pt", "policy"))


def continuing():
    def against_itself(label):
        for agent, games in ("policy", 4000), ("mcts:30", 1000):
            report(f"{label}, {agent}", versus("more.pt", "default_0.pt", agent, games))

    def interrupt(line):
        raise KeyboardInterrupt

    shutil.copy("default_0.pt", "more.pt")
    command("train --checkpoint more.pt --minutes 0.1667")
    against_itself("Ten more seconds")

    shutil.copy("default_0.pt", "more.pt")
    try:
        rl.train(checkpoint="more.pt", on_metrics=interrupt)
    except KeyboardInterrupt:
        against_itself("Five more minutes, interrupted after a tenth")
    command("train --checkpoint more.pt")
    against_itself("The same, finished")


main(__doc__, training, ntest, endgames, continuing)
