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


def training():
    report("Default train", train("default", ""))
    lines = support.metrics_of("default")
    seconds = sum(line["eval_seconds"] for line in lines)
    report(f"Its {len(lines)} evaluations", f"{seconds:.1f} s")


def ntest():
    report("0.1 s a move against NTest at depth 10", against_ntest("default.pt", 0.1, 10, 100))


def endgames():
    report("policy, disc loss", disc_loss("default.pt", "policy"))


def continuing():
    def against_itself(label):
        for agent, games in ("policy", 4000), ("mcts:30", 1000):
            report(f"{label}, {agent}", versus("more.pt", "default.pt", agent, games))

    def interrupt(line):
        raise KeyboardInterrupt

    shutil.copy("default.pt", "more.pt")
    command("train --checkpoint more.pt --minutes 0.1667")
    against_itself("Ten more seconds")

    shutil.copy("default.pt", "more.pt")
    try:
        rl.train(checkpoint="more.pt", on_metrics=interrupt)
    except KeyboardInterrupt:
        against_itself("Five more minutes, interrupted at its first match")
    command("train --checkpoint more.pt")
    against_itself("The same, finished")


main(__doc__, training, ntest, endgames, continuing)
