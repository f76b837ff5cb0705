"""Playing and watching games in the terminal."""

import os
import re
import shlex
import sys
from pathlib import Path

import pytest
from printed_games import games_in
from support import BLACK_PASSES, DRAW_4X4, WHITE_PASSES_4X4, WIPE_OUT, need_module, running

import reversi_rl as rl
from reversi_rl import Board

PLAY = "play --agent alphabeta:1 --human-first"
needs_a_terminal = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no pty")
RESIGNING_ENGINE = """
while (line := input()) != "quit":
    print("= resign" if line.startswith("genmove") else "=", end="\\n\\n", flush=True)
"""


@pytest.mark.parametrize("typed", ["f5\nquit\n", "F5\n", "ｆ５", " f 5 \r\n"])
def test_a_move_however_typed_and_the_transcript_on_leaving(cli, typed):
    out = cli(PLAY, typed)
    assert re.search(r"White plays (\w\d)\. Estimate: .*Transcript: f5\1\n$", out, re.DOTALL)
    assert "[O]" in out
    assert out.isascii()
    assert "\x1b" not in out


def test_the_agent_moves_first_unless_told(cli):
    assert "Black plays" in cli("play --agent random")


def test_a_wrong_entry_gets_the_reason_and_a_new_prompt(cli):
    out = cli(PLAY, "a1\nd4\nz9\npass\nundo\nsave\n" + "x" * 5000 + "\n")
    for reason in ("flips nothing", "is taken", "not a square", "cannot pass", "no move", "name"):
        assert reason in out
    assert out.count("Your move") == 8


@pytest.mark.slow
def test_a_hint_after_an_undo_is_for_the_board_that_is_shown(cli):
    assert re.search(r"Hint: (d3|c4|f5|e6)", cli(PLAY, "f5\nundo\nhint\n"))


def test_undo_help_and_save(cli):
    Path("taken.txt").write_text("keep", encoding="utf-8")
    out = cli(PLAY, "f5\nundo\nhelp\nd3\nsave My Game.pgn\nsave taken.txt\n")
    assert "save FILE" in out
    (saved,) = rl.read_games("My Game.pgn")
    assert out.endswith(f"Transcript: {saved.transcript()}\n")
    assert saved.transcript().startswith("d3")
    assert Path("taken.txt").read_text(encoding="utf-8") == "keep"


def test_a_pass_is_announced(cli):
    out = cli(f"play --agent alphabeta:1 --start {BLACK_PASSES[:-4]}", "a1\n")
    assert "White plays c1. Black must pass." in out


def test_a_draw_names_no_winner(cli):
    out = cli(f"play --agent greedy --board-size 4 --start {DRAW_4X4[:-4]}", "b1\n")
    assert out.endswith(f"Draw, 8-8.\nTranscript: {Board(4).to_string()} {DRAW_4X4}\n")
    assert "wins" not in out


@pytest.mark.slow
@needs_a_terminal
@pytest.mark.parametrize(
    ("setting", "coloured"),
    [({}, True), ({"NO_COLOR": "1"}, False), ({"PYTHONIOENCODING": "cp1252"}, True)],
)
def test_colour_on_a_terminal(setting, coloured):
    screen, terminal = os.openpty()
    with running(PLAY, stdout=terminal, env={"TERM": "xterm", "NO_COLOR": "", **setting}) as game:
        game.communicate("f5\nquit\n")
        shown = b""
        while b"Transcript" not in shown:
            shown += os.read(screen, 2**16)
    os.close(screen), os.close(terminal)
    assert (b"\x1b[" in shown) == coloured
    assert b"?" not in shown


@pytest.mark.slow
@needs_a_terminal
def test_the_arrow_keys_edit_and_recall():
    need_module("readline")
    left, up = "\x1b[D", "\x1b[A"
    screen, terminal = os.openpty()

    def shown_up_to(words):
        shown = b""
        while words not in shown:
            shown += os.read(screen, 2**16)
        return shown.decode()

    with running(PLAY, stdin=terminal, stdout=terminal, env={"TERM": "xterm"}):
        shown_up_to(b"Your move")
        for keys, answer in (f"5{left}f", "Black plays f5"), (up, "f5 is taken"):
            os.write(screen, f"{keys}\n".encode())
            assert answer in shown_up_to(b"Your move")
    os.close(screen), os.close(terminal)


def test_the_start_says_how_to_get_an_easier_opponent(cli):
    for flags, name in ("", "mcts:200"), ("--level 2", "level:2"):
        first, second, *_ = cli(f"play --human-first --board-size 6 {flags}").splitlines()
        assert f"against {name}." in first
        assert "easier" in second
        assert "level N" in second


def test_level_changes_the_opponent_for_this_game_and_the_next(cli):
    out = cli(f"{PLAY} --board-size 6", "level 2\nc2\nwhy\nsave g.pgn\nnew\nc2\nwhy\n")
    assert "You now play against level:2." in out
    assert out.count("level:2 played") == 2
    assert rl.read_games("g.pgn")[0].players == ("Human", "level:2")


@pytest.mark.parametrize("level", ["", "0", "11", "-1", "2.5", "easy", "3 4", "9" * 30])
def test_a_bad_level_gets_one_line_and_the_game_goes_on(cli, level):
    out = cli(f"{PLAY} --board-size 6", f"level {level}\nc2\nwhy\n")
    assert re.search(r"Your move.*\n.*1 to 10.*\nYour move", out)
    assert "alphabeta:1 played" in out


def test_where_there_is_no_network_no_level_is_offered_and_asking_ends_nothing(cli):
    out = cli(f"{PLAY} --board-size 4", "level 2\na2\nwhy\n")
    assert "level N" not in out
    assert re.search(r"Your move.*\n.*train.*\nYour move", out)
    assert "alphabeta:1 played" in out


def test_review_prints_what_analyze_prints_and_the_game_goes_on(cli):
    game = f"{WHITE_PASSES_4X4}d1"
    out = cli(f"play --agent greedy --board-size 4 --start {game}", "review\n")
    analyzed = cli(["analyze", *transcripts_in(out)])
    assert "10. d1 (lost 14, best c1)" in analyzed
    assert f"{analyzed}Your move" in out


def test_the_end_of_a_game_offers_the_review(cli):
    out = cli(f"{PLAY} --board-size 4", "review\na2\nresign\nreview\n")
    assert "no move to review" in out
    assert re.search(r"Game over \(review.*Human \(Black\).*Total loss", out, re.DOTALL)


def test_board_draws_the_board_again(cli):
    first, again = re.findall(r"a  b  c  d\n(?:.*\n){5}", cli(f"{PLAY} --board-size 4", "board\n"))
    assert first == again


def test_help_fits_a_small_terminal_and_names_every_command(cli):
    out = cli(PLAY, "help\n")
    assert max(map(len, out.splitlines())) <= 80
    named = re.findall(r"(?m)^  ([a-z]+)", out)
    assert {"level", "hint", "why", "review", "board", "save", "new", "quit"} <= set(named)


def test_a_new_game_with_no_move_leaves_no_transcript(cli):
    (only,) = transcripts_in(cli(PLAY, "f5\nnew\nquit\n"))
    assert re.fullmatch(r"f5\w\d", only)


@pytest.mark.parametrize("label", ["", "Transcript:"])
def test_the_transcript_of_a_small_board_can_be_pasted_after_analyze(cli, label):
    (printed,) = transcripts_in(cli(f"{PLAY} --board-size 6", "c2\n"))
    (review,) = cli.json(f"analyze {label} {printed} --agent alphabeta:1 --exact-empties 0")
    assert (review["transcript"], len(review["moves"])) == (printed.split()[-1], 2)


def test_a_hint_comes_from_a_strong_search_whoever_the_opponent_is(cli):
    for seed in range(4):
        out = cli(
            f"play --agent random --seed {seed} --board-size 4 --start {WHITE_PASSES_4X4}", "hint"
        )
        assert "Hint: c1. Estimate: Black wins by 10 with best play." in out


def test_a_saved_game_resumes(cli):
    first = cli(PLAY, "f5\nsave game.pgn\n").split()[-1]
    out = cli("play --agent greedy --start game.pgn")
    assert "You are Black" in out
    assert out.split()[-1] == first


def test_one_game_of_an_archive_is_picked_by_its_number(cli):
    Path("games.txt").write_text("f5d6\nc4c3\n", encoding="utf-8")
    assert cli("play --agent random --start games.txt").endswith("Transcript: f5d6\n")
    assert "--game" in cli.err
    assert "has 2 games" in cli.error("play --agent random --start games.txt --game 3")
    assert cli("play --agent random --start games.txt --game 2").endswith("c4c3\n")
    assert len(cli.json("solve games.txt --game 1 --depth 1")) == 1
    assert cli.json("analyze games.txt --game 2 --agent alphabeta:1")[0]["transcript"] == "c4c3"


def test_a_game_that_ends_early_reads_as_clubs_score_it(cli):
    out = cli(f"play --agent random --start {WIPE_OUT[:-2]}", "c5\n")
    assert "Black wins 13-0 (64-0 with the empty squares)." in out


def transcripts_in(out):
    return re.findall(r"Transcript: (.*)", out)


def test_redo_takes_back_an_undo(cli):
    played = transcripts_in(cli(PLAY, "f5\n"))
    out = cli(PLAY, "f5\nundo\nredo\nredo\n")
    assert transcripts_in(out) == played
    assert out.count("no move to redo") == 1


def test_moves_lists_them_as_analyze_numbers_them(cli):
    out = cli(f"play --agent random --start {BLACK_PASSES}e3 --human-first", "moves\n")
    assert "7.a1  8.c1  9.e3\n" in out


def test_new_prints_the_game_that_it_ends(cli):
    first, second = transcripts_in(cli(PLAY, "f5\nnew\nd3\n"))
    assert (first[:2], second[:2], len(second)) == ("f5", "d3", 4)


def test_after_resigning_the_game_can_be_saved_but_not_played_on(cli):
    out = cli(PLAY, "f5\nresign\nc4\nsave lost.sgf\nnew\nd3\n")
    assert "Black resigns. White wins." in out
    assert "the game is over" in out
    assert "Saved lost.sgf as SGF." in out
    assert rl.read_games("lost.sgf")[0].players == ("Human", "alphabeta:1")
    assert [len(transcript) for transcript in transcripts_in(out)] == [4, 4]


def test_a_hint_scores_every_move_and_marks_estimates(cli):
    out = cli(f"play --agent random --board-size 4 --start {WHITE_PASSES_4X4}", "hint")
    assert re.findall(r"(?m)^  (\w\d) +(\S+)$", out) == [("c1", "+10"), ("d1", "-4")]
    out = cli("play --agent random --board-size 5 --human-first", "hint")
    assert sorted(re.findall(r"(?m)^  (\w\d) +~", out)) == sorted(Board(5).legal_moves())


def test_a_level_keeps_its_estimate_to_itself(cli):
    out = cli("play --level 1 --board-size 6")
    assert "Black plays" in out
    assert "Estimate" not in out


def test_a_save_that_fails_gets_one_line_and_the_game_goes_on(cli):
    Path("file").touch()
    out = cli(PLAY, "f5\nsave file/game.pgn\nsave game.txt\n")
    assert f"cannot write {Path('file/game.pgn')}" in out
    assert "Saved game.txt as plain text." in out


def test_solve_takes_a_move_of_a_game(cli):
    (solved,) = cli.json(f"solve {WHITE_PASSES_4X4}d1c1 --board-size 4 --move 10")
    assert (solved["move"], solved["score"]) == ("c1", 10)


def test_the_way_back_also_leads_past_a_move_of_the_agents(cli):
    out = cli(f"play --agent random --start {WIPE_OUT} --move 3 --agent-first", "back\nmoves\n")
    assert "\n1.e6  2.f4  3.e3\n" in out
    assert out.endswith(f"\nTranscript: {WIPE_OUT}\n")


@pytest.mark.parametrize(
    ("typed", "moves"),
    [
        ("redo\nback\n", r"1.f5  2.d6  3.c3"),
        ("redo\n\nback\n", r"1.f5  2.d6  3.c3"),
        ("resign\nundo\nredo\nc4\n", r"1.f5  2.d6  3.c4  4.\w\d"),
    ],
)
def test_stepping_through_a_game_meets_no_dead_end(cli, typed, moves):
    out = cli("play --agent greedy --start f5d6c3 --move 3", typed + "moves\n")
    assert "Try again" not in out
    assert re.search(f"\n{moves}\n", out)
    assert out.endswith("Transcript: f5d6c3\n")


@pytest.mark.slow
def test_an_engine_that_resigns_ends_the_game(cli):
    Path("engine.py").write_text(RESIGNING_ENGINE, encoding="utf-8")
    engine = shlex.join([sys.executable, "engine.py"])
    out = cli(["play", "--agent", f"gtp:{engine}", "--human-first"], "f5\nc4\n")
    assert "White resigns. Black wins.\n" in out
    assert (out.count("Your move"), transcripts_in(out)) == (1, ["f5"])


def tables_in(out):
    """For each `why`: its title, its rows as words, and the reason below them."""
    found = re.findall(r"(.*):\n  Move +Prior.*\n((?:  .*\n)+)(.*visited.*)?", out)
    return [(title, list(map(str.split, rows.splitlines())), why) for title, rows, why in found]


@pytest.mark.parametrize("spec", ["mcts:30", "bestfirst:30", "level:6"])
@pytest.mark.slow
def test_why_prints_the_rows_of_search(cli, spec):
    rows = rl.load_agent(spec, board_size=6, seed=3).search(Board(6).after("c2"))
    out = cli(f"play --agent {spec} --board-size 6 --seed 3 --human-first", "c2\nwhy\n")
    ((title, printed, _),) = tables_in(out)
    assert title == f"{spec} played {rows[0].move} as White"
    assert printed == [
        [move, f"{prior:.1%}", str(visits), "-" if value is None else f"{value:+.2f}", *line[:12]]
        for move, prior, visits, value, line in rows
    ]


@pytest.mark.parametrize(
    ("spec", "columns"), [("level:3", ["Prior", "Value"]), ("policy", ["Prior"])]
)
@pytest.mark.slow
def test_why_has_only_the_columns_that_mean_something(cli, spec, columns):
    rows = rl.load_agent(spec, board_size=6, seed=3).search(Board(6).after("c2"))
    out = cli(f"play --agent {spec} --board-size 6 --seed 3 --human-first", "c2\nwhy\n")
    assert re.search(r"  Move(.*)", out)[1].split() == columns
    assert max(map(len, out.split("Transcript")[0].splitlines())) <= 80
    ((title, printed, _),) = tables_in(out)
    assert title == f"{spec} played {rows[0].move} as White"
    for row, words in zip(rows, printed, strict=True):
        value = [f"{row.value:+.2f}"] if "Value" in columns else []
        assert words == [row.move, f"{row.prior:.1%}", *value]


@pytest.mark.slow
def test_why_is_the_search_that_chose_the_move_and_explains_a_less_visited_one(cli):
    line = "play --agent level:6 --opponent level:1 --board-size 6 --seed 0"
    out = cli(line, "\nwhy\n" * 12)
    assert transcripts_in(out) == transcripts_in(cli(line, "\n" * 12))
    tables = tables_in(out)
    assert [rows[0][0] for _, rows, _ in tables] == re.findall(r"(?:Black|White) plays (\w\d)", out)
    for _, rows, reason in tables:
        if not rows[0][2].isdigit():  # level 1 makes no visits
            continue
        chosen, *others = (int(row[2]) for row in rows)
        if others and chosen != max(others):
            assert ("at random" in reason) == (chosen < max(others))
    assert {bool(reason) for *_, reason in tables} == {True, False}


def test_why_follows_undo_and_redo(cli, tiny):
    out = cli(f"play --checkpoint {tiny} --opponent policy", "\nwhy\n\nwhy\nundo\nwhy\nredo\nwhy\n")
    first, second, undone, redone = tables_in(out)
    assert (undone, redone) == (first, second)
    assert (first[0].split()[0], second[0].split()[0]) == ("mcts:200", "policy")


def test_why_with_no_search_to_show_gets_one_line_and_the_game_goes_on(cli):
    out = cli(PLAY, "why\nf5\nwhy\n")
    assert re.search(r"\nno agent has moved since.*\nYour move", out)
    assert re.search(r"\nalphabeta:1 played \w\d as White, and has no search to show.\nYour", out)


def test_two_agents_are_watched_a_move_at_a_time_to_the_end(cli):
    black, white = (rl.load_agent(f"alphabeta:{depth}", board_size=4) for depth in (1, 2))
    game = Board(4)
    while not game.is_over():
        game.push((black if game.turn == "black" else white).choose(game))

    line = "play --agent alphabeta:1 --opponent alphabeta:2 --board-size 4"
    presses = len(game.turns())
    assert transcripts_in(cli(line)) == []
    for count in 1, 2, presses, presses + 5:
        out = cli(line, "\n" * count)
        (watched,) = games_in(*transcripts_in(out))
        assert watched.transcript() == game.transcript()[: 2 * count]
    assert "Black wins 10-6.\n" in out


def test_a_watcher_may_undo_and_save_but_not_move(cli):
    out = cli(
        "play --agent greedy --opponent alphabeta:1", "f5\nresign\n\n\nundo\nmoves\nsave g.pgn"
    )
    assert out.count("Black's move is the agent's; press Enter") == 2
    (game,) = rl.read_games("g.pgn")
    assert (game.players, len(game.plies)) == (("greedy", "alphabeta:1"), 2)
    assert f"\n1.{game.transcript()[:2]}\n" in out


def test_a_watched_opponent_may_have_its_own_network(cli, tiny):
    Path("other.pt").write_bytes(tiny.read_bytes())
    for flags in f"--checkpoint {tiny}", "--agent greedy --opponent policy":
        assert "White plays" in cli(f"play {flags} --opponent-checkpoint other.pt", "\n\n")
        assert "Opponent's network: other.pt" in cli.err
