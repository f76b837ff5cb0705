"""What a release has promised. Add to these lists and fixtures; never remove or regenerate."""

import gzip
import http.client
import inspect
import json
import re
import tarfile
from pathlib import Path

import pytest
import torch
from support import ROOT, TINY_FLAGS, episodes_of, metrics_of, need_module, served

import reversi_rl as rl

FORMAT_1 = ROOT / "tests/fixtures/format-1"
OUTPUTS = json.loads((FORMAT_1 / "outputs.json").read_text())  # as that release computed them
EXPECTED = json.loads((FORMAT_1 / "moves.json").read_text())

FORMAT_2 = ROOT / "tests/fixtures/format-2"
SAVED_GAMES = json.loads((FORMAT_2 / "games.json").read_text())

# Each archive holds a folder as the release left it. `runs.json` names the run's files, gives the
# release's answers for each of its networks, and says where an unfinished budget ends.
RUNS = {
    f"{folder.name}/{name}": run
    for folder in (FORMAT_1, FORMAT_2)
    for name, run in json.loads((folder / "runs.json").read_text()).items()
}

NETWORK = "checkpoint board-size device threads"
AGENT = f"{NETWORK} agent mcts-sims move-time exact-empties evaluator gtp-timeout"
FLAGS = {
    "train": f"{NETWORK} minutes episodes eval-every eval-games init-checkpoint overwrite algo "
    "network seed shaping width depth batch-size learning-rate temperature td-lambda entropy "
    "epsilon discount replay-size target-every target-steps snapshots train-sims",
    "eval": f"{AGENT} opponent opponent-checkpoint games seed openings save-games positions json",
    "rate": f"{AGENT} games seed openings json plot",
    "play": f"{AGENT} human-first agent-first level seed start game",
    "gui": f"{AGENT} human-first agent-first level seed start game",
    "analyze": f"{AGENT} json plot game",
    "solve": f"{NETWORK} json depth evaluator no-prune tree game",
    "plot": "out against",
    "gtp": AGENT,
    "serve": f"{AGENT} host port color quiet",
    "bot": f"{AGENT} color url games learn algo",
}
PARAMETERS = {
    "Board": "size",
    "Games": "count size",
    "load_network": "checkpoint board_size",
    "load_agent": "spec checkpoint board_size evaluator exact_empties move_time seed",
    "play_match": "agent opponent games board_size seed",
    "read_games": "path size",
    "train": "checkpoint init_checkpoint overwrite device on_metrics",
}
BOARD = (
    "after copy count disc flips from_string from_transcript is_over legal_moves margin push size "
    "to_string transcript turn undo"
)
MATCH = (
    "games wins draws losses score score_ci elo mean_margin distinct_games seed elo_ci margin_ci"
)
STATE = "game ply size turn moves legal black white winner last"
GTP_COMMANDS = (
    "protocol_version name version known_command list_commands quit boardsize clear_board komi "
    "play genmove undo showboard final_score set_game list_games time_settings time_left"
)


def unpacked(name):
    Path("old.pt").write_bytes(gzip.decompress((FORMAT_1 / f"{name}.pt.gz").read_bytes()))
    return rl.load_network("old.pt")


def files_here():
    return {path.as_posix(): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def unpacked_run(name):
    with tarfile.open(ROOT / f"tests/fixtures/{name}.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            path = Path(member.name)
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(archive.extractfile(member).read())
    return RUNS[name]


def snapshots_of(run):
    return [path for path in run["networks"] if path.startswith(f"{run['snapshots']}/")]


def require_answers(path, released):
    network = rl.load_network(path)
    assert network.episodes == released["episodes"]
    for transcript, outputs in released["outputs"].items():
        board = rl.Board.from_transcript(transcript, network.size)
        assert network.policy(board) == pytest.approx(outputs["policy"], abs=1e-4)
        assert network.value(board) == pytest.approx(outputs["value"], abs=1e-4)


def require(names, found):
    assert set(names.split()) - set(found) == set()


@pytest.mark.parametrize("command", FLAGS)
def test_the_flags(command):
    rl.COMMANDS[command][0](parser := rl.Parser(add_help=False))
    require(FLAGS[command], re.findall(r"--([a-z-]+)", parser.format_usage()))


def test_the_python_names():
    require(" ".join([*PARAMETERS, "ReversiError"]), rl.__all__)
    for name, parameters in PARAMETERS.items():
        assert " ".join(inspect.signature(getattr(rl, name)).parameters).startswith(parameters)
    require(BOARD, dir(rl.Board))
    require("choose close name", dir(agent := rl.load_agent("random")))
    require(MATCH, dir(rl.play_match(agent, agent, 2, 4)))
    require("observation legal step board", dir(games := rl.Games(1)))
    require("over margin sign", dir(games.step(games.legal().argmax(1))))


def test_train_takes_its_flags_as_keywords_and_returns_a_network():
    flags = FLAGS["train"].replace("-", "_").split()
    not_given = dict.fromkeys(set(flags) - {"device", "overwrite"})
    network = rl.train(**{**not_given, **TINY_FLAGS, "episodes": 1})
    require("size episodes policy value", dir(network))


def test_the_names_under_which_progress_is_stored(tiny):
    names = "episodes seconds budget_minutes budget_episodes first_episode first_second finished"
    stored = torch.load(tiny, weights_only=True)["training"]["progress"]
    assert " ".join(stored) == f"{names} evaluated_at snapshots snapshots_kept"


def test_the_gtp_commands(cli):
    require(GTP_COMMANDS, cli("gtp --agent random", typed="list_commands\nquit\n").split())


@pytest.mark.slow
def test_the_http_routes():
    with served("--board-size 4") as (_, url):
        connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)

        def ask(method, route, body=None):
            connection.request(method, route, body)
            response = connection.getresponse()
            assert response.status == 200
            return response.read().decode()

        assert ask("GET", "/now/color") == "BLACK"
        assert "BLACK" in ask("GET", "/board")
        assert ask("GET", "/board/bits?c=BLACK").splitlines()[1:3] == [" -+ ", " +- "]
        assert ask("GET", "/winner") == ""
        assert ask("PUT", "/stone", "{c=BLACK,x=0,y=0}") == "Failed"
        assert ask("PUT", "/stone", "{c=WHITE,x=1,y=0}") == "Invalid color"
        assert ask("PUT", "/stone", "nonsense") == "Error, json syntax"
        assert ask("PUT", "/stone", "x=1&y=0&game=1&ply=5") == "Stale"
        assert ask("PUT", "/stone", "{c=BLACK,x=1,y=0}") == "Success"
        require(STATE, json.loads(ask("GET", "/state")))
        assert ask("POST", "/reset") == "OK"
        connection.close()


def test_the_json_keys(cli, tiny):
    require(f"{MATCH} agent opponent", *cli.json(f"eval --checkpoint {tiny} --games 2"))
    Path("one.obf").write_text(f"{rl.Board(4).to_string()}; a2:-10; b1:-10; c4:-10; d3:-10")
    require(
        "positions best_move_rate mean_disc_loss",
        *cli.json("eval --agent greedy --positions one.obf"),
    )
    solved = cli.json("solve one.obf --depth 2 --no-prune")
    require("move score nodes exact line nodes_with_pruning", *solved)
    (review,) = cli.json("analyze a2 --board-size 4")
    require("transcript black white moves unit players ranking total_loss worst", review)
    require("black white", review["total_loss"])
    require("number color move best loss exact black_lead line", review["moves"][0])
    require("move score exact policy", review["ranking"][0])
    (rated,) = cli.json("rate random greedy --board-size 4 --games 2")
    require("name elo elo_ci score games", rated["players"][0])
    metrics = "episodes seconds score score_ci games mean_margin opponent eval_seconds value_loss"
    require(f"{metrics} policy_loss settings margin_ci", metrics_of(tiny)[-1])
    state = rl.Table(4, None, print).state(None, None)
    require(STATE, state)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_format_1_checkpoint_chooses_its_moves_and_trains_on(cli, name):
    network = unpacked(name)
    agent = rl.load_agent("policy", "old.pt")
    for transcript, (move, value) in EXPECTED[name].items():
        board = rl.Board.from_transcript(transcript, network.size)
        assert agent.choose(board) == move
        assert network.value(board) == pytest.approx(min(1, max(-1, value)), abs=1e-4)
    before = episodes_of("old.pt")
    cli("train --checkpoint old.pt --episodes 2 --eval-games 1")
    assert episodes_of("old.pt") > before > 0


@pytest.mark.parametrize("name", OUTPUTS)
@pytest.mark.slow
def test_a_format_1_network_gives_its_outputs_and_finishes_its_run(cli, name):
    network = unpacked(name)
    for transcript, outputs in OUTPUTS[name].items():
        board = rl.Board.from_transcript(transcript, network.size)
        assert network.policy(board) == pytest.approx(outputs["policy"], abs=1e-4)
        assert network.value(board) == pytest.approx(min(1, max(-1, outputs["value"])), abs=1e-4)
    if name.startswith("unfinished"):
        cli("train --checkpoint old.pt --eval-games 1")
        assert f"Finishing an unfinished run ({network.episodes} games" in cli.err
        assert 200 <= episodes_of("old.pt") < 210


def test_a_format_1_replay_buffer_and_pending_samples_arrive_whole():
    for name, column in ("unfinished-dqn", "replay"), ("unfinished-lookahead", "pending"):
        unpacked(name)
        stored = torch.load("old.pt", weights_only=True)["training"]
        run = rl.restored_run(rl.load_checkpoint("old.pt"), "cpu")
        samples = run.learner.replay if column == "replay" else run.pending
        old = stored["learner"]["replay"] if column == "replay" else stored["pending"]
        legal = rl.Positions(run.network.rules, samples["own"], samples["opp"]).legal()
        if column == "replay":
            assert samples["square"].tolist() == old["square"].tolist()
            assert legal[range(len(legal)), samples["square"]].all()
        else:
            assert rl.softmax(samples["scores"], 0.035) == pytest.approx(old["policy"], abs=1e-5)


def test_format_1_metrics_are_read():
    curve = rl.read_curve(FORMAT_1 / "metrics.jsonl")
    assert [line["episodes"] for line in curve.lines] == [
        line["episodes"] for line in metrics_of(FORMAT_1 / "metrics")
    ]
    assert (len(curve.lines), curve.settings["algo"]) == (3, "lookahead")


@pytest.mark.parametrize("name", RUNS)
def test_every_network_of_a_released_run_gives_its_answers(name):
    for path, released in unpacked_run(name)["networks"].items():
        require_answers(path, released)


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.slow
def test_a_released_run_trains_on_in_its_own_files(cli, name):
    run = unpacked_run(name)
    checkpoint, metrics = run["checkpoint"], run["metrics"]
    started_at = run["networks"][checkpoint]["episodes"]
    before = files_here()

    new_budget = "" if run["ends_at"] else "--episodes 2"
    snapshots = "--snapshots 3" if run["snapshots"] else ""
    cli(f"train --checkpoint {checkpoint} --eval-games 1 --threads 1 {new_budget} {snapshots}")
    ended_at = rl.load_network(checkpoint).episodes
    assert 0 <= ended_at - (run["ends_at"] or started_at + 2) < 10

    # Where the name is another today, the released files are copied, and stay as they are.
    after, stem = files_here(), checkpoint.removesuffix(".pt")
    assert after[f"{stem}.jsonl"].startswith(before[metrics])
    assert json.loads(after[f"{stem}.jsonl"].splitlines()[-1])["episodes"] == ended_at
    for path in snapshots_of(run):
        assert after[f"{stem}.snapshots/{Path(path).name}"] == before[path]
    if run["snapshots"]:
        assert rl.load_network(max(Path(f"{stem}.snapshots").iterdir())).episodes == ended_at

    may_change = {checkpoint, f"{stem}.jsonl", *([] if run["ends_at"] else [f"{stem}.previous.pt"])}
    assert {path for path in before if after.get(path) != before[path]} <= may_change


@pytest.mark.parametrize("name", [name for name, run in RUNS.items() if not run["ends_at"]])
@pytest.mark.slow
def test_the_network_of_a_released_run_is_kept_when_it_trains_on(cli, name):
    run = unpacked_run(name)
    checkpoint = run["checkpoint"]
    report = cli(f"train --checkpoint {checkpoint} --episodes 2 --eval-games 1 --threads 1")
    previous = re.search(r"[\w.]+\.previous\.pt", report)[0]
    require_answers(previous, run["networks"][checkpoint])


def test_the_snapshots_of_a_released_run_are_rated(cli):
    run = unpacked_run("format-2/finished")
    (rated,) = cli.json(f"rate {run['snapshots']} {run['previous']} --agent policy --games 2")
    names = [Path(player["name"]).as_posix() for player in rated["players"]]
    assert names == [*snapshots_of(run), run["previous"]]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["format-1/finished-10x10", "format-2/finished"])
def test_the_metrics_of_a_released_run_are_plotted_before_and_after_it_trains_on(cli, name):
    need_module("matplotlib")
    run = unpacked_run(name)
    cli(f"plot {run['metrics']} --out before.svg")
    cli(f"train --checkpoint {run['checkpoint']} --episodes 2 --eval-games 1 --threads 1")
    cli(f"plot {run['metrics']} --out after.svg")
    assert "Value loss" in Path("before.svg").read_text(encoding="utf-8")
    assert "Value loss" in Path("after.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", SAVED_GAMES)
def test_games_that_a_release_saved_are_read(name):
    games = rl.read_games(FORMAT_2 / "games" / name)
    found = [(game.transcript(), game.to_string()) for game in games]
    assert found == [(game["transcript"], game["end"]) for game in SAVED_GAMES[name]]
