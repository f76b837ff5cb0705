"""What a second rank brings, and what averaging the weights costs. Run it on an idle machine."""

from common import main, ranks, report, support

RUN = "train --overwrite --checkpoint run.pt --threads 1 --minutes 0.3 --eval-games 1"
TIME_THE_AVERAGING = """
import time
average, times = rl.Team.average, []
def timed(team, network):
    team.total(0)  # waiting for the slower rank is not the cost of averaging
    began = time.perf_counter()
    average(team, network)
    times.append(time.perf_counter() - began)
    rl.Path(f"averaging{team.rank}").write_text(f"{sum(times) / len(times)} {len(times)}")
rl.Team.average = timed
"""


def scaling():
    for flags in ("", "--batch-size 4096", "--network conv"):
        rates = []
        for count in (1, 2):
            line = f"{RUN} --eval-every 1000000000 {flags}"
            with ranks.running_ranks(line, count, f"exec({TIME_THE_AVERAGING!r})") as processes:
                assert all(support.finish(process).returncode == 0 for process in processes)
            last = support.metrics_of("run")[-1]
            rates.append(last["episodes"] / last["seconds"])
        with open("averaging0") as file:
            seconds, rounds = map(float, file.read().split())
        cost = f"{1000 * seconds:.0f} ms of a {1000 * last['seconds'] / rounds:.0f} ms round"
        report(
            flags or "Defaults",
            f"two ranks play {rates[1] / rates[0]:.2f} times the games; averaging takes {cost}",
        )


main(__doc__, scaling)
