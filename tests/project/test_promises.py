"""What a release has promised. Add to these lists and fixtures; never remove or regenerate."""

import gzip
import http.client
import inspect
import json
import shutil
import signal
import tarfile
from pathlib import Path

import pytest
import torch
from support import (
    ROOT,
    TINY_FLAGS,
    before_calls,
    episodes_of,
    files_here,
    metrics_of,
    need_module,
    served,
)
from torch import nn

import reversi_rl as rl

FORMAT_1 = ROOT / "tests/fixtures/format-1"
OUTPUTS = json.loads((FORMAT_1 / "outputs.json").read_text())  # as that release computed them
EXPECTED = json.loads((FORMAT_1 / "moves.json").read_text())

LATER_FORMATS = [ROOT / f"tests/fixtures/format-{number}" for number in (2, 3, 4)]
SAVED_GAMES = {
    f"{folder.name}/games/{name}": games
    for folder in LATER_FORMATS
    for name, games in json.loads((folder / "games.json").read_text()).items()
}

# Each archive holds a folder as the release left it. `runs.json` names the run's files, gives the
# release's answers for each of its networks, and says where an unfinished budget ends. From
# format 4 on, it also gives the answers that the release had once it had finished that budget.
RUNS = {
    f"{folder.name}/{name}": run
    for folder in (FORMAT_1, *LATER_FORMATS)
    for name, run in json.loads((folder / "runs.json").read_text()).items()
}
UNFINISHED = [name for name, run in RUNS.items() if run["ends_at"]]
LEARNED_A_ROUND_LATE = "format-1/", "format-2/", "format-3/"  # and so stored pending samples

NETWORK = "checkpoint board-size device threads"
AGENT = f"{NETWORK} agent mcts-sims move-time exact-empties evaluator gtp-timeout c-puct"
FLAGS = {
    "train": f"{NETWORK} minutes episodes eval-every eval-games init-checkpoint overwrite algo "
    "network seed shaping width depth batch-size learning-rate temperature td-lambda entropy "
    "epsilon discount replay-size target-every target-steps snapshots train-sims ranks "
    "random-moves",
    "eval": f"{AGENT} opponent opponent-checkpoint games seed openings save-games positions json",
    "rate": f"{AGENT} games seed openings json plot",
    "play": f"{AGENT} human-first agent-first level seed start game move opponent "
    "opponent-checkpoint",
    "gui": f"{AGENT} human-first agent-first level seed start game move",
    "analyze": f"{AGENT} json plot game",
    "solve": f"{NETWORK} json depth evaluator no-prune tree game move",
    "plot": "out against",
    "gtp": AGENT,
    "serve": f"{AGENT} host port color quiet",
    "bot": f"{AGENT} color url games learn algo",
}
PARAMETERS = {
    "Board": "size",
    "Games": "count size",
    "load_network": "checkpoint board_size network",
    "load_agent": "spec checkpoint board_size evaluator exact_empties move_time seed c_puct",
    "play_match": "agent opponent games board_size seed",
    "read_games": "path size",
    "train": "checkpoint init_checkpoint overwrite device on_metrics",
}
BOARD = (
    "after copy count disc flips from_string from_transcript is_over legal_moves margin push size "
    "to_string transcript turn undo observation players winner"
)
MATCH = (
    "games wins draws losses score score_ci elo mean_margin distinct_games seed elo_ci margin_ci"
)
STATE = "game ply size turn moves legal black white winner last"
GTP_COMMANDS = (
    "protocol_version name version known_command list_commands quit boardsize clear_board komi "
    "play genmove undo showboard final_score set_game list_games time_settings time_left"
)


class Released(nn.Module):
    """The module of the runs that have one."""

    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(nn.Flatten(), nn.Linear(48, 8), nn.BatchNorm1d(8), nn.ReLU())
        self.policy, self.value = nn.Linear(8, 16), nn.Linear(8, 1)

    def forward(self, planes):
        hidden = self.trunk(planes)
        return self.policy(hidden), self.value(hidden)[:, 0].tanh()


def unpacked(name):
    Path("old.pt").write_bytes(gzip.decompress((FORMAT_1 / f"{name}.pt.gz").read_bytes()))
    return rl.load_network("old.pt")


def unpacked_run(name):
    with tarfile.open(ROOT / f"tests/fixtures/{name}.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            path = Path(member.name)
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(archive.extractfile(member).read())
    return RUNS[name]


def snapshots_of(run):
    return [path for path in run["networks"] if path.startswith(f"{run['snapshots']}/")]


def module_of(run):
    return Released() if run.get("module") else None


def train_on(run, **flags):
    flags |= {"checkpoint": run["checkpoint"], "network": module_of(run)}
    return rl.train(eval_games=1, threads=1, **flags)


def require_answers(path, released, module):
    network = rl.load_network(path, network=module)
    assert network.episodes == released["episodes"]
    require_outputs(network, released["outputs"])


def require_outputs(network, by_transcript):
    for transcript, outputs in by_transcript.items():
        board = rl.Board.from_transcript(transcript, network.size)
        assert network.policy(board) == pytest.approx(outputs["policy"], abs=1e-4)
        assert network.value(board) == pytest.approx(outputs["value"], abs=1e-4)


def require(names, found):
    assert set(names.split()) - set(found) == set()


@pytest.mark.parametrize("command", FLAGS)
def test_the_flags(cli, command):
    require(FLAGS[command], cli.flags(command))


def test_the_python_names(tiny):
    require(" ".join([*PARAMETERS, "ReversiError"]), rl.__all__)
    for name, parameters in PARAMETERS.items():
        assert " ".join(inspect.signature(getattr(rl, name)).parameters).startswith(parameters)
    require(BOARD, dir(rl.Board()))
    require("choose close name search", dir(agent := rl.load_agent("random")))
    require(f"{MATCH} boards", dir(rl.play_match(agent, agent, 2, 4)))
    row, *_ = rl.load_agent("policy", tiny).search(rl.Board(4))
    assert row[:5] == (row.move, row.prior, row.visits, row.value, row.line)
    require("observation legal step board", dir(games := rl.Games(1)))
    require("over margin sign", dir(games.step(games.legal().argmax(1))))


def test_train_takes_its_flags_as_keywords_and_returns_a_network():
    flags = FLAGS["train"].replace("-", "_").split()
    not_given = dict.fromkeys(set(flags) - {"device", "overwrite"})
    network = rl.train(**{**not_given, **TINY_FLAGS, "episodes": 1})
    require("size episodes policy value predict save", dir(network))


def test_the_names_under_which_progress_is_stored(tiny):
    names = "episodes seconds budget_minutes budget_episodes first_episode first_second finished"
    stored = torch.load(tiny, weights_only=True)["training"]["progress"]
    assert " ".join(stored) == f"{names} evaluated_at snapshots snapshots_kept rounds is_bots"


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
    (match,) = cli.json(f"eval --checkpoint {tiny} --games 2")
    require(f"{MATCH} agent opponent level level_ci", match)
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
    for line in metrics_of(tiny):
        require(f"{metrics} policy_loss settings margin_ci run ranks learning_rate entropy", line)
    state = rl.Table(4, None, print).state(None, None)
    require(STATE, state)


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.slow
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


def test_a_format_1_replay_buffer_arrives_whole():
    unpacked("unfinished-dqn")
    stored = torch.load("old.pt", weights_only=True)["training"]
    old, pending = stored["learner"]["replay"]["square"], stored["pending"]["square"]
    run = rl.restored_run(rl.load_checkpoint("old.pt"), "cpu")
    replay = run.learner.replay
    legal = rl.Positions(run.network.rules, replay["own"], replay["opp"]).legal()
    assert replay["square"].tolist() == (old.tolist() + pending.tolist())[-len(legal) :]
    assert len(legal) >= len(old)
    assert legal[range(len(legal)), replay["square"]].all()


def samples_learned_in_restoring(run, monkeypatch):
    """Starts the run twice, and each time stops it as by Ctrl-C, before it has new samples."""
    learned = []

    def note(learner, samples, rate):
        learned.append(dict(samples))

    def press_ctrl_c(*_):
        signal.raise_signal(signal.SIGINT)

    before_calls(monkeypatch, rl.Learner, "update", note)
    for _ in range(2):  # the second start must not learn them again
        with monkeypatch.context() as patch:
            before_calls(patch, rl.Run, "play", press_ctrl_c)
            with pytest.raises(KeyboardInterrupt):
                train_on(run)
    return learned


def test_the_pending_policies_of_format_1_are_learned_as_scores(monkeypatch):
    unpacked("unfinished-lookahead")
    old = torch.load("old.pt", weights_only=True)["training"]["pending"]
    (samples,) = samples_learned_in_restoring({"checkpoint": "old.pt"}, monkeypatch)
    assert rl.softmax(samples["scores"], 0.035) == pytest.approx(old["policy"], abs=1e-5)


@pytest.mark.parametrize(
    "name", [one for one in UNFINISHED if one.startswith(LEARNED_A_ROUND_LATE)]
)
@pytest.mark.slow
def test_the_pending_samples_of_a_released_run_are_learned_once(name, monkeypatch):
    run = unpacked_run(name)
    pending = torch.load(run["checkpoint"], weights_only=True)["training"]["pending"]
    (samples,) = samples_learned_in_restoring(run, monkeypatch)
    assert samples.keys() == pending.keys()
    assert len(samples["own"]) == len(*pending["own"].values()) > 0


@pytest.fixture
def learning_as_in_format_4(monkeypatch):
    """The pattern trunk keeps its newer weights at zero, and trains its policy as it did then."""
    trunk = rl.TRUNKS["pattern"]
    build = trunk.__init__

    def build_as_then(network, *shape, **more):
        build(network, *shape, **more)
        network.policy_pull = 1.0
        network.policy_share = 0.7 if network.rules.size <= 8 else 0.5
        network.access_table.rate_factor = 0
        is_old = torch.arange(network.from_effects.in_features) < 11
        network.from_effects.register_forward_pre_hook(lambda _, inputs: inputs[0] * is_old)

    def step_as_then(matrix, orthogonalised=rl.orthogonalised):
        """Muon's step grows with a matrix, and that of the effects had 11 columns."""
        return orthogonalised(matrix) * ((11 / 21) ** 0.5 if matrix.shape[1] == 21 else 1)

    monkeypatch.setattr(trunk, "__init__", build_as_then)
    monkeypatch.setattr(rl, "orthogonalised", step_as_then)


@pytest.mark.parametrize(
    "name", [one for one in UNFINISHED if not one.startswith(LEARNED_A_ROUND_LATE)]
)
@pytest.mark.slow
@pytest.mark.usefixtures("learning_as_in_format_4")
def test_a_released_run_finishes_with_the_answers_that_its_release_reached(name):
    """Which it does only if all that the optimisers remember arrives whole."""
    run = unpacked_run(name)
    require_outputs(train_on(run), run["finishes_with"])


@pytest.mark.slow
def test_a_released_run_trains_the_weights_that_it_lacked():
    run = unpacked_run("format-4/unfinished")
    before, after = rl.load_network(run["checkpoint"]).network, train_on(run).network
    assert not before.access_table.weight.any()
    assert not before.from_effects.weight[:, 11:].any()
    assert after.access_table.weight.any()
    assert after.from_effects.weight[:, 11:].any()


def test_format_1_metrics_are_read():
    curve = rl.read_curve(FORMAT_1 / "metrics.jsonl")
    assert [line["episodes"] for line in curve.lines] == [
        line["episodes"] for line in metrics_of(FORMAT_1 / "metrics")
    ]
    assert (len(curve.lines), curve.settings["algo"]) == (3, "lookahead")


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.slow
def test_every_network_of_a_released_run_gives_its_answers(name):
    run = unpacked_run(name)
    for path, released in run["networks"].items():
        require_answers(path, released, module_of(run))


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.slow
def test_a_released_run_trains_on_in_its_own_files(name):
    run = unpacked_run(name)
    checkpoint, metrics = run["checkpoint"], run["metrics"]
    started_at = run["networks"][checkpoint]["episodes"]
    before = files_here()

    train_on(run, episodes=None if run["ends_at"] else 2, snapshots=run["snapshots"] and 3)
    ended_at = rl.load_network(checkpoint, network=module_of(run)).episodes
    assert 0 <= ended_at - (run["ends_at"] or started_at + 2) < 10

    # Where the name is another today, the released files are copied, and stay as they are.
    after, stem = files_here(), checkpoint.removesuffix(".pt")
    assert after[f"{stem}.jsonl"].startswith(before[metrics])
    assert json.loads(after[f"{stem}.jsonl"].splitlines()[-1])["episodes"] == ended_at
    for path in snapshots_of(run):
        assert after[f"{stem}.snapshots/{Path(path).name}"] == before[path]
    if run["snapshots"]:
        last = max(Path(f"{stem}.snapshots").iterdir())
        assert rl.load_network(last, network=module_of(run)).episodes == ended_at

    may_change = {checkpoint, f"{stem}.jsonl", *([] if run["ends_at"] else [f"{stem}.previous.pt"])}
    assert {path for path in before if after.get(path) != before[path]} <= may_change
    # A bot's previous network is not that of a budget, so its release also sets it aside.
    set_aside = {"run.previous.pt.old": before["run.previous.pt"]} if name == "format-4/bot" else {}
    assert {path: after[path] for path in after if ".old" in path} == set_aside
    if not run["ends_at"]:
        require_answers(f"{stem}.previous.pt", run["networks"][checkpoint], module_of(run))


@pytest.mark.parametrize("name", ["format-2/finished", "format-3/finished", "format-4/finished"])
@pytest.mark.slow
def test_the_snapshots_of_a_released_run_are_rated(cli, name):
    run = unpacked_run(name)
    (rated,) = cli.json(f"rate {run['snapshots']} {run['previous']} --agent policy --games 2")
    names = [Path(player["name"]).as_posix() for player in rated["players"]]
    assert names == [*snapshots_of(run), run["previous"]]


@pytest.mark.parametrize("name", RUNS)
def test_every_line_of_a_released_runs_metrics_is_read(name):
    path = Path(unpacked_run(name)["metrics"])
    stored = list(map(json.loads, path.read_text().splitlines()))
    found = rl.read_curve(path).lines
    for key in "episodes", "score", "value_loss":
        assert [line.get(key) for line in found] == [line.get(key) for line in stored]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "format-1/finished-10x10",
        "format-2/finished",
        "format-3/unfinished-pg",
        "format-4/two-ranks",
    ],
)
def test_the_metrics_of_a_released_run_are_plotted_before_and_after_it_trains_on(cli, name):
    need_module("matplotlib")
    run = unpacked_run(name)
    shutil.copy(run["metrics"], "before.jsonl")
    train_on(run, episodes=None if run["ends_at"] else 2)
    for metrics in "before.jsonl", run["metrics"]:
        cli(f"plot {metrics} --out {metrics}.svg")
        assert "Value loss" in Path(f"{metrics}.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", SAVED_GAMES)
def test_games_that_a_release_saved_are_read(name):
    games = rl.read_games(ROOT / "tests/fixtures" / name)
    for game, saved in zip(games, SAVED_GAMES[name], strict=True):
        assert game.origin().to_string() == saved["start"]
        assert (game.transcript(), game.to_string()) == (saved["transcript"], saved["end"])
        assert "players" not in saved or list(game.players) == saved["players"]
        if "winner" in saved or not game.is_over():
            assert game.winner == saved.get("winner")
