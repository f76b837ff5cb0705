"""How strong five minutes of training are. Needs gtp-rhino and the outside data."""

from common import disc_loss, level, main, match, report, train


def training():
    report("Default train", train("default", ""))


def second_seed():
    """Near 95%, 200 games say little."""
    result = match("default.pt", "mcts:120", level(3), 200, "--exact-empties 0 --seed 1")
    report("default, mcts:120 against level 3, seed 1", result)


def strength(name="default", games=200):
    for agent in ("mcts:120", "policy"):
        report(f"{name}, {agent} against greedy", match(f"{name}.pt", agent, "greedy", games))
        report(f"{name}, {agent}, mean disc loss", disc_loss(f"{name}.pt", agent))
        report(f"{name}, {agent} against level 3", match(f"{name}.pt", agent, level(3), games))


def baseline_training():
    """The same core-minutes, with none lost to sharing the work between cores."""
    report(
        "The usual recipe", train("baseline", "--algo pg --network conv --threads 1 --minutes 10")
    )


def baseline_strength():
    strength("baseline", 40)


main(__doc__, training, strength, second_seed, baseline_training, baseline_strength)
