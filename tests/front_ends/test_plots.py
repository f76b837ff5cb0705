"""The plots of the metrics of runs."""

import itertools
import json
import sys
from pathlib import Path
from unittest import mock

import pytest
from support import need_module


def write_lines(name, lines):
    Path(name).write_text("".join(json.dumps(line) + "\n" for line in lines))
    return name


def metrics(name, scores, **settings):
    lines = [
        {"episodes": 100 * n, "seconds": n, "score": score, "score_ci": [score - 0.1, score + 0.1]}
        | {"value_loss": 1 / n, "mean_margin": 10 * score, "settings": settings}
        for n, score in enumerate(scores, 1)
    ]
    return write_lines(name, lines)


@pytest.fixture
def panels(cli):
    """Runs `plot` on some files, and gives the axes of the figure that it saves."""
    need_module("matplotlib")

    def plot(names, against="time"):
        with mock.patch("matplotlib.figure.Figure.savefig", autospec=True) as save:
            cli(["plot", *names, "--against", against])
        return save.call_args.args[0].axes

    return plot


def legend_of(axes):
    return [text.get_text() for text in axes.get_legend().texts]


def bands_of(axes):
    """The lowest and the highest point of each."""
    heights = [band.get_paths()[0].vertices[:, 1] for band in axes.collections]
    return [(band.min(), band.max()) for band in heights]


def with_losses(losses):
    """A run's metrics, with null for all that is not known."""
    lines = [
        {"episodes": n, "seconds": n, "score": 0.5, "score_ci": [0, 1], "policy_loss": loss}
        | dict.fromkeys(["value_loss", "entropy", "learning_rate", "mean_margin", "margin_ci"])
        for n, loss in enumerate(losses)
    ]
    return write_lines("run.jsonl", lines)


@pytest.mark.slow
def test_null_is_a_figure_that_is_not_known_yet(panels):
    scores, margins, value, policy = panels([with_losses([None, 0.4, 0.0])])
    assert scores.lines[0].get_xdata().tolist() == [0, 1, 2]
    assert policy.lines[0].get_xydata().tolist() == [[1, 0.4], [2, 0]]
    assert len(margins.lines[0].get_xdata()) == len(value.lines[0].get_xdata()) == 0


@pytest.mark.parametrize(
    "losses", [[-0.00231, -0.0127], [-0.0133, 0.0471], [1.873, 0.0312], [1.512, 1.127], [0.0637]]
)
def test_loss_ticks_are_round_numbers(panels, losses):
    axes = panels([with_losses(losses)])[3]
    ticks, (bottom, top) = axes.get_yticks(), axes.get_ylim()
    step = ticks[1] - ticks[0]
    assert len(ticks) >= 3
    assert f"{step:.2e}"[:4] in ("1.00", "2.00", "2.50", "5.00")
    assert ticks / step == pytest.approx((ticks / step).round())
    assert bottom < min(losses) <= max(losses) < top


def test_seeds_become_a_mean_with_a_band(panels):
    names = [
        metrics("a.jsonl", [0.2, 0.4], algo="pg", seed=0),
        metrics("b.jsonl", [0.4, 0.8], algo="pg", seed=1),
        metrics("c.jsonl", [0.5, 0.5], algo="dqn", seed=0),
    ]
    scores, margins, _, _ = panels(names)
    assert legend_of(scores) == ["algo pg (2 seeds)", "c"]
    assert scores.lines[0].get_xydata().ravel() == pytest.approx([1, 0.3, 2, 0.6])
    assert margins.lines[0].get_ydata() == pytest.approx([3, 6])
    of_two_seeds, of_one_match = bands_of(scores)
    assert of_two_seeds == pytest.approx((0.6 - 12.71 * 0.2, 0.6 + 12.71 * 0.2), rel=0.02)
    assert of_one_match == pytest.approx((0.4, 0.6))


def seeds_of(td_lambda, scores):
    """One run for each score, which it has from its first line to its last."""
    return [
        metrics(f"{td_lambda}-{seed}.jsonl", [score, score], td_lambda=td_lambda, seed=seed)
        for seed, score in enumerate(scores)
    ]


def test_the_bands_of_two_settings_part_where_their_seeds_agree(panels):
    """Each run's own match is too short to tell them apart."""
    names = seeds_of(0, [0.40, 0.41, 0.42]) + seeds_of(0.6, [0.50, 0.51, 0.52])
    scores, margins, _, _ = panels(names)
    assert legend_of(scores) == ["td lambda 0 (3 seeds)", "td lambda 0.6 (3 seeds)"]
    reach = 4.303 * 0.01 / 3**0.5  # Student's t for three values
    lower, upper = bands_of(scores)
    assert lower == pytest.approx((0.41 - reach, 0.41 + reach), abs=0.001)
    assert upper == pytest.approx((0.51 - reach, 0.51 + reach), abs=0.001)
    assert bands_of(margins)[0] == pytest.approx((4.1 - 10 * reach, 4.1 + 10 * reach), abs=0.01)


def test_more_seeds_narrow_the_band(panels):
    scores = panels(seeds_of(0, [0.4, 0.6] * 2) + seeds_of(1, [0.4, 0.6] * 8))[0]
    of_four, of_sixteen = (high - low for low, high in bands_of(scores))
    assert of_sixteen < of_four / 2


def test_the_wide_band_of_two_seeds_does_not_flatten_the_curves(panels):
    names = [metrics("a.jsonl", [0.1, 0.5], seed=0), metrics("b.jsonl", [0.3, 0.9], seed=1)]
    scores, margins, _, _ = panels(names)
    assert scores.get_ylim() == (0, 1)
    bottom, top = margins.get_ylim()
    assert 0 < bottom < 1  # the runs' margins go from 1 to 9
    assert 9 < top < 10


def test_files_of_one_name_get_labels_of_their_own(panels):
    for folder in "A", "B":
        Path(folder).mkdir()
    names = [metrics(str(Path(folder, "run.jsonl")), [0.5], seed=0) for folder in "AB"]
    assert legend_of(panels(names)[0]) == [str(Path("A", "run")), str(Path("B", "run"))]
    assert len(set(legend_of(panels([names[0], names[0]])[0]))) == 2


def test_the_figure_names_the_opponent(panels):
    line = {"episodes": 0, "seconds": 0, "score": 0.5, "score_ci": [0, 1], "opponent": "minimax:2"}
    scores, margins, _, _ = panels([write_lines("run.jsonl", [line])])
    assert "minimax:2" in scores.get_title()
    assert "minimax:2" in margins.get_title()


def test_short_runs_that_end_apart_still_show_their_one_loss(panels):
    names = []
    for seed, end in enumerate([30, 31]):
        untrained = {"episodes": 0, "seconds": 0, "score": 0, "score_ci": [0, 1]}
        untrained["settings"] = {"algo": "pg", "seed": seed}
        trained = untrained | {"seconds": end, "score": 0.5, "value_loss": 0.1 + seed / 5}
        names.append(write_lines(f"run{seed}", [untrained, trained]))
    (loss,) = panels(names)[2].lines
    assert loss.get_xydata().ravel() == pytest.approx([31, 0.2])
    assert loss.get_marker() == "."


def test_a_legend_says_a_budget_in_words_and_leaves_out_what_follows_from_the_rule(panels):
    def labels(*settings):
        runs = itertools.product(settings, (0, 1))
        names = [metrics(f"{n}", [0.5], seed=seed, **each) for n, (each, seed) in enumerate(runs)]
        return legend_of(panels(names)[0])

    budgets = {"budget": [0.2, None]}, {"budget": [None, 500]}
    assert labels(*budgets) == ["budget 0.2 min (2 seeds)", "budget 500 games (2 seeds)"]
    rules = {"algo": "pg", "batch_size": 8}, {"algo": "dqn", "batch_size": 4}
    assert labels(*rules) == ["algo pg (2 seeds)", "algo dqn (2 seeds)"]


@pytest.mark.slow
@pytest.mark.parametrize("picture", ["a.png", "a.svg", "a.pdf", "a.jpg"])
def test_a_picture_that_is_replaced_is_kept(cli, picture):
    need_module("matplotlib")
    Path(picture).write_text("a holiday")
    cli(f"plot {metrics('a.jsonl', [0.5])} --out {picture}")
    assert Path(picture).stat().st_size > 1000
    assert [path.read_text() for path in Path().glob("*.old*")] == ["a holiday"]


def test_runs_of_one_seed_are_not_merged(panels):
    names = [metrics("short", [0.2], seed=0), metrics("long", [0.2, 0.4], seed=0)]
    assert legend_of(panels(names)[0]) == names


@pytest.mark.slow
def test_a_real_run_and_a_name_that_looks_like_markup(cli, tiny):
    need_module("matplotlib")
    torn = tiny.with_suffix(".jsonl").read_text() + '{"episodes": 5'
    Path("_$\\frac$<b>.jsonl").write_bytes(torn.replace("\n", "\r\n").encode("utf-16"))
    cli(["plot", "_$\\frac$<b>.jsonl", "--out", "out.svg"])
    assert "_$\\frac$&lt;b&gt;" in Path("out.svg").read_text()


def test_bad_files(cli, tiny):
    Path("empty.jsonl").touch()
    assert "no metrics" in cli.error("plot empty.jsonl")
    assert "not a line of metrics; give the .jsonl" in cli.error(f"plot {tiny}")
    assert "line 2" in cli.error(f"plot {metrics('nan.jsonl', [0.5, float('nan')])}")
    assert "also an input" in cli.error(f"plot {metrics('a.jsonl', [0.5])} --out a.jsonl")


def test_without_matplotlib_one_line_says_how_to_install_it(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "pip install matplotlib" in cli.error(f"plot {metrics('a.jsonl', [0.5])}")


def test_scores_against_different_opponents_are_not_joined(panels):
    lines = [
        {"episodes": n, "seconds": n, "score": 0.5, "score_ci": [0, 1], "opponent": opponent}
        for n, opponent in enumerate(["random", "random", "minimax:2"])
    ]
    scores, *_ = panels([write_lines("run.jsonl", lines)], "games")
    assert [line.get_xdata().tolist() for line in scores.lines] == [[0, 1], [2]]
    assert legend_of(scores) == ["run against random", "run against minimax:2"]
