"""Which network plays or judges, and that an agent's name says all that plays."""

import sys
from pathlib import Path

import pytest
from screen import at_rest, window_game
from shortcuts import aged, shipped_file
from support import before_calls, shipped_network, untrained

import reversi_rl as rl
from reversi_rl import Board, load_agent, play_match

BLUNDERS = "c2b2a2a1b3a3"  # on 6x6; Black gives a corner away
ANALYZE = f"analyze {BLUNDERS} --board-size 6"


@pytest.fixture(autouse=True)
def _short_searches(monkeypatch):
    search = rl.SEARCHES["bestfirst"]
    grow = search.grow

    def grow_little(tree, count, deadline):
        return grow(tree, min(count, 4), deadline)

    monkeypatch.setattr(search, "grow", grow_little)


@pytest.fixture(scope="module")
def mine(tmp_path_factory):
    return untrained(tmp_path_factory.mktemp("mine") / "mine.pt", board_size=6, width=8)


def own_file(size):
    return Path(f"checkpoints/reversi_{size}x{size}.pt")


def leave_a_trial_run(network, size=6):
    Path("checkpoints").mkdir()
    own_file(size).write_bytes(network.read_bytes())


def test_a_level_as_opponent_is_the_real_one_whatever_network_is_named(cli, mine):
    leave_a_trial_run(mine)
    (result,) = cli.json(f"eval --agent policy --checkpoint {mine} --opponent level:5 --games 10")
    real = play_match(
        load_agent("policy", mine), load_agent("level:5", shipped_network(6), seed=1), 10
    )
    assert (result["opponent"], result["mean_margin"]) == ("level:5", real.mean_margin)
    assert result["score"] < 0.2
    assert "Opponent's network" in cli.err


@pytest.mark.slow
def test_a_level_is_the_real_one_in_a_tournament_and_when_watched(cli, mine):
    line = "rate greedy level:5 --board-size 6 --games 4"
    assert cli.json(f"{line} --checkpoint {mine}") == cli.json(line)
    watched = cli(f"play --agent policy --checkpoint {mine} --opponent level:5")
    assert watched.startswith("policy against level:5. ")
    assert "pretrained_6x6" in cli.err


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "eval --agent level:2 --opponent random --games 2 --checkpoint",
        "eval --agent random --opponent level:2 --games 2 --opponent-checkpoint",
        "play --level 2 --checkpoint",
    ],
)
def test_a_level_on_another_network_says_so(cli, mine, line):
    assert "level:2 on mine.pt" in cli(f"{line} {mine}")
    assert "level:2 on mine" not in cli(f"{line} shipped --board-size 6")


def test_a_trial_run_plays_for_a_search_but_for_a_level_only_if_none_is_shipped(mine, tiny):
    leave_a_trial_run(mine)
    level, search = (load_agent(spec, board_size=6) for spec in ("level:1", "mcts"))
    assert (level.name, level.trained.path) == ("level:1", shipped_file(6))
    assert search.trained.path == own_file(6)
    own_file(4).write_bytes(tiny.read_bytes())
    assert load_agent("level:1", board_size=4).name == "level:1 on reversi_4x4.pt"


@pytest.mark.parametrize(
    ("first", "name"), [("policy", "level:3"), ("level:1", "level:3 on mine.pt")]
)
def test_a_level_that_is_clicked_takes_a_named_network_only_from_a_level(mine, first, name):
    game = window_game(Board(6), agent=load_agent(first, mine), checkpoint=mine)
    for level in 2, 3:
        game.choose_level(level)
        at_rest(game)
    assert game.agent.name == name


@pytest.mark.slow
def test_a_trial_run_changes_no_review_and_no_hint(cli, mine):
    hint = f"play --agent random --board-size 6 --start {BLUNDERS}"
    (review,), hinted = cli.json(ANALYZE), cli(hint, "hint")
    assert review["worst"]

    leave_a_trial_run(mine)
    assert (cli.json(ANALYZE), cli(hint, "hint")) == ([review], hinted)
    window = at_rest(window_game(Board.from_transcript(BLUNDERS, 6), None, move=1))
    assert [move._asdict() for move in window.study.review.moves().values()] == review["moves"]


@pytest.mark.slow
def test_a_network_that_is_named_judges_in_all_three(cli, mine):
    (review,) = cli.json(f"{ANALYZE} --checkpoint {mine}")
    assert "mine.pt" in cli.err
    assert [review] != cli.json(ANALYZE)
    hint = f"play --agent random --board-size 6 --start {BLUNDERS}"
    assert cli(f"{hint} --checkpoint {mine}", "hint") != cli(hint, "hint")
    window = at_rest(window_game(Board.from_transcript(BLUNDERS, 6), None, 1, checkpoint=mine))
    assert [move._asdict() for move in window.study.review.moves().values()] == review["moves"]


def test_where_none_is_shipped_the_users_network_judges(cli, tiny):
    leave_a_trial_run(tiny, 4)
    cli("analyze a2 --board-size 4 --exact-empties 0")
    assert "reversi_4x4.pt" in cli.err


def test_a_level_that_lacks_a_network_gets_advice_that_works_in_a_tournament(cli, tiny):
    line = f"rate random level:3 --board-size 4 --games 2 --checkpoint {tiny.as_posix()}"
    error = cli.error(line)
    assert "--opponent-checkpoint" not in error
    assert f"there is no {own_file(4)} yet" in error
    assert "copy a network there" in error

    leave_a_trial_run(tiny, 4)
    assert "level:3 on reversi_4x4.pt" in cli(line)


@pytest.mark.skipif(sys.platform == "win32", reason="a link needs special rights there")
def test_a_shipped_network_that_is_a_link_is_still_the_shipped_one(monkeypatch, tmp_path):
    """As package managers install it, which keep one copy of each file."""
    link = tmp_path / "checkpoints" / shipped_file(6).name
    link.parent.mkdir()
    link.symlink_to(shipped_file(6))
    monkeypatch.setattr(rl, "SCRIPT", tmp_path / "reversi_rl.py")

    level = load_agent("level:3", board_size=6)
    assert (level.name, level.trained.path) == ("level:3", link)


def test_only_a_network_that_plays_is_announced(cli, tiny):
    line = f"eval --checkpoint {tiny} --agent alphabeta:1 --opponent random --games 2"
    assert "on 4x4" in cli(line)
    assert "network" not in cli.err.lower()
    cli(f"{line} --evaluator network")
    assert cli.err.count("tiny.pt") == 1
    assert "would not use" in cli.error(f"{line} --opponent-checkpoint {tiny}")


def test_a_match_of_two_networks_says_which_is_which_and_advises_only_the_agent(cli, mine):
    for name in "one.pt", "other.pt":
        aged(Path(name), mine, episodes=10)
    match = "eval --agent policy --games 2 --checkpoint one.pt"
    _, agent, opponent, *_ = cli(f"{match} --opponent-checkpoint other.pt").splitlines()
    assert agent.endswith("(one.pt)")
    assert opponent.endswith("(other.pt)")
    assert cli.err.count("try --checkpoint shipped") == 1
    assert ".pt" not in cli(f"{match} --opponent policy")


def test_a_hint_says_when_its_figures_are_not_discs(cli, tmp_path):
    for algo in "pg", "lookahead":
        path = untrained(tmp_path / "net.pt", board_size=5, width=8, algo=algo)
        out = cli(["play", "--human-first", "--checkpoint", path], "hint\n")
        assert ("not in discs" in out) == (algo == "pg")


def test_a_file_that_changed_is_read_again(tiny, mine):
    for network, size in (tiny, 4), (mine, 6):
        Path("run.pt").write_bytes(network.read_bytes())
        assert load_agent("policy", "run.pt").size == size


@pytest.fixture
def files_read(monkeypatch):
    names = []
    before_calls(monkeypatch, rl, "load_checkpoint", lambda path, *_: names.append(Path(path).name))
    return names


@pytest.mark.parametrize(
    ("line", "typed"),
    [
        ("eval --agent policy --opponent mcts:2 --games 2", ""),
        ("eval --agent policy --opponent-checkpoint a.pt --games 2", ""),
        ("eval --agent alphabeta:1 --opponent minimax:1 --evaluator network --games 2", ""),
        ("rate a.pt policy mcts:2 bestfirst:2 --games 2", ""),
        ("play --agent policy --opponent bestfirst:2", ""),
        ("play --agent policy --human-first", "hint\n"),
        ("analyze a2a3 --exact-empties 0", ""),
        ("solve start --depth 1 --evaluator network", ""),
        ("gtp --agent policy", "genmove b\nboardsize 4\ngenmove b\n"),
    ],
)
@pytest.mark.slow
def test_a_command_reads_a_file_once_however_many_agents_use_it(cli, tiny, files_read, line, typed):
    Path("a.pt").write_bytes(tiny.read_bytes())
    cli(f"{line} --checkpoint a.pt", typed)
    assert files_read == ["a.pt"]


@pytest.mark.slow
def test_all_levels_share_one_reading_of_the_shipped_network(cli, files_read):
    cli("rate level:1 level:2 shipped policy --board-size 6 --games 1")
    assert files_read == ["pretrained_6x6.pt"]


def test_a_learning_bot_reads_its_file_once(cli, tiny, learning_bot, files_read):
    Path("a.pt").write_bytes(tiny.read_bytes())
    cli(f"{learning_bot} --agent policy --games 1 --checkpoint a.pt")
    assert files_read == ["a.pt"]
