"""The level that `eval` says an agent plays like."""

import json
import re
from pathlib import Path

import pytest
from shortcuts import before_turns
from support import EVAL_6X6

import reversi_rl as rl


def climbed(strength, lead, error=3):
    """The ladder of an agent that leads each level by 10 discs for each level between them."""
    ladder = rl.Ladder(lead)
    for level in ladder.levels():
        margin = 10 * (strength - level)
        ladder.results[level] = rl.MatchResult.of(
            [[margin - error], [margin + error]] * 8, 16, 0, 16
        )
    return ladder


@pytest.mark.parametrize("strength", [1.3, 4.5, 7.6, 9.8])
@pytest.mark.parametrize("lead", [-64, 0, 64])
def test_it_finds_where_the_margin_crosses_zero_from_any_start(strength, lead):
    ladder = climbed(strength, lead)
    level, low, high = ladder.estimate()
    assert (level, low, high) == pytest.approx((strength, strength - 0.2, strength + 0.2), abs=0.11)
    assert low < level < high
    assert sorted(list(ladder.results)[-2:]) == [int(strength), int(strength) + 1]


def test_noisier_matches_give_a_wider_interval():
    (_, *narrow), (_, *wide) = (climbed(5.5, 0, error).estimate() for error in (3, 15))
    assert wide[0] < narrow[0] < narrow[1] < wide[1]


@pytest.mark.parametrize(
    ("strength", "text"),
    [
        (7.6, r"Plays like level 7\.6 \(7\.4 to 7\.8\)$"),
        (0.2, "Plays below level 1,"),
        (-9, "Plays below level 1,"),
        (10.5, "Plays above level 10,"),
        (20, "Plays above level 10,"),
    ],
)
def test_past_either_end_it_says_so(cli, monkeypatch, strength, text):
    ladder = climbed(strength, 0)
    assert set(ladder.results) <= set(range(1, 11))

    estimate = ladder.estimate()
    monkeypatch.setattr(rl.Ladder, "levels", lambda _: [])
    monkeypatch.setattr(rl.Ladder, "estimate", lambda _: estimate)
    out = cli("eval --agent greedy --board-size 6 --games 1")
    assert re.match(text, out.splitlines()[-1])


@pytest.mark.slow
@pytest.mark.parametrize("level", [2, 5])
def test_a_level_finds_itself(cli, level):
    (result,) = cli.json(f"eval --board-size 6 --agent level:{level}")
    assert result["level"] == pytest.approx(level, abs=0.5)
    assert result["level_ci"][0] < result["level"] < result["level_ci"][1]


@pytest.mark.slow
def test_the_usual_match_stays_and_only_its_games_are_saved(cli):
    (usual,) = cli.json(f"{EVAL_6X6} greedy --save-games usual.pgn")
    (named,) = cli.json(f"{EVAL_6X6} greedy --opponent alphabeta:3 --save-games named.pgn")
    assert usual | {"level": None, "level_ci": None} == named
    assert rl.read_games("usual.pgn") == rl.read_games("named.pgn")
    low, high = usual["level_ci"]
    assert cli(f"{EVAL_6X6} greedy").endswith(f" {usual['level']} ({low} to {high})\n")


def test_no_level_is_given_with_a_named_opponent_or_where_no_network_is_shipped(cli, tiny):
    for flags in "--board-size 6 --opponent random", f"--checkpoint {tiny}":
        (result,) = cli.json(line := f"eval --agent greedy --games 2 {flags}")
        assert (result["level"], result["level_ci"]) == (None, None)
        assert "level" not in cli(line)


@pytest.fixture
def stop_at_the_levels(monkeypatch, capsys):
    """Ctrl-C at a level's first move. The dict then holds what a kill would have left there."""
    left = {}

    def stop(*_):
        left["out"], left["err"] = capsys.readouterr()
        left["files"] = [path.name for path in Path().iterdir()]
        raise KeyboardInterrupt

    before_turns(monkeypatch, "level", stop)
    return left


def test_the_match_is_reported_and_saved_before_the_levels_begin(cli, stop_at_the_levels):
    printed_later = cli(f"{EVAL_6X6} greedy --save-games match.pgn", status=130)
    assert stop_at_the_levels["out"].startswith("greedy against alphabeta:3")
    assert "Mean margin" in stop_at_the_levels["out"]
    assert stop_at_the_levels["files"] == ["match.pgn"]
    assert len(rl.read_games("match.pgn")) == 6

    assert printed_later == ""
    assert "no level" in cli.err


def test_one_line_says_that_the_levels_come_next_and_how_to_skip_them(cli, stop_at_the_levels):
    cli(f"{EVAL_6X6} greedy", status=130)
    (line,) = stop_at_the_levels["err"].splitlines()
    assert "levels" in line
    assert len(line) <= 80

    way_to_skip = re.search(r"--opponent \S+", line)[0]
    assert cli(f"{EVAL_6X6} greedy {way_to_skip}") == stop_at_the_levels["out"]
    assert cli.err == ""


def test_json_is_one_object_also_when_the_levels_are_stopped(cli, stop_at_the_levels):
    result = json.loads(cli(f"{EVAL_6X6} greedy --json --save-games match.pgn", status=130))
    assert (stop_at_the_levels["out"], stop_at_the_levels["files"]) == ("", ["match.pgn"])
    assert (result["games"], result["level"], result["level_ci"]) == (6, None, None)
