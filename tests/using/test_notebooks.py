"""The script as a guest in another Python: a notebook's kernel, runpy and cProfile."""

import io
import json
import os
import pstats
import re
import runpy
import shutil
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from examples import EXAMPLES, shrunk
from support import ROOT, TINY, episodes_of, need_module, run, words

import reversi_rl as rl

pytestmark = pytest.mark.slow

SCRIPT = ROOT / "reversi_rl.py"
PROJECT = EXAMPLES / "project.ipynb"

# All that a guest might leave changed. `%run` fills the notebook's names, so this imports its own.
HOSTS_STATE = """
def hosts_state():
    import multiprocessing, signal, sys, threading
    import matplotlib, psutil, torch

    streams = sys.stdin, sys.stdout, sys.stderr
    threads = [each for each in threading.enumerate() if not isinstance(each, threading.Timer)]
    return {
        "handlers": [signal.getsignal(kind) for kind in signal.valid_signals()],
        "alarm": hasattr(signal, "alarm") and signal.alarm(0),
        "hook": sys.unraisablehook,
        "streams": [(id(stream), stream.encoding, stream.errors) for stream in streams],
        "style": {key: matplotlib.rcParams[key] for key in ("axes.grid", "text.parse_math")},
        "torch": (torch.get_num_threads(), torch.get_rng_state().sum().item()),
        "start method": multiprocessing.get_start_method(allow_none=True),
        "threads": sorted(each.name for each in threads),
        "children": psutil.Process().children(recursive=True),
    }
"""


class Kernel:
    """A real one, driven as Jupyter drives it."""

    def __init__(self, manager, client):
        self.manager, self.client = manager, client
        self.prompts = []  # of the input boxes so far

    def __call__(self, code, typed=(), stop_at=None, status="ok"):
        """Run a cell and give its output. The stop button is pressed when that shows `stop_at`."""
        output, answers = [], iter(typed)

        def show(message):
            content = message["content"]
            text = content.get("text") or "\n".join(content.get("traceback", []))
            if stop_at and stop_at in text and stop_at not in "".join(output):
                self.manager.interrupt_kernel()
            output.append(text)

        def answer(message):
            self.prompts.append(message["content"]["prompt"])
            self.client.input(next(answers))

        hooks = {"output_hook": show, "stdin_hook": answer, "allow_stdin": True}
        reply = self.client.execute_interactive(code, stop_on_error=False, timeout=120, **hooks)
        assert reply["content"]["status"] == status, "".join(output)
        return "".join(output)

    def command(self, line, **options):
        """By `%run`. Afterwards, all must be the host's own again."""
        before = self("print(hosts_state())")
        output = self(f'%run "{SCRIPT.as_posix()}" {line}', **options)
        assert self("print(hosts_state())") == before
        return output


@pytest.fixture(scope="module")
def only_kernel(tmp_path_factory):
    for name in "nbclient", "ipykernel", "matplotlib":
        need_module(name)
    from jupyter_client import KernelManager
    from jupyter_client.kernelspec import KernelSpecManager

    manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))  # this Python's
    home = str(tmp_path_factory.mktemp("ipython"))
    environment = {**os.environ, "IPYTHONDIR": home, "SDL_VIDEODRIVER": "dummy"}
    manager.start_kernel(env=environment, cwd=home)
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(120)
        yield Kernel(manager, client)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.fixture
def kernel(only_kernel):
    """In the test's own folder, with none of an earlier test's names."""
    only_kernel("%reset -f")
    only_kernel.prompts.clear()
    only_kernel(f"import os; os.chdir({os.getcwd()!r})\n{HOSTS_STATE}")
    return only_kernel


def test_the_kernel_outlives_help_and_errors_with_its_variables(kernel):
    kernel("thesis = 42")
    assert "COMMAND" in kernel.command("--help")
    assert "error: 'nonsense' is not an agent" in kernel.command("eval --agent nonsense")
    assert kernel("print(thesis)") == "42\n"


def test_commands_that_start_processes_or_draw_leave_nothing_behind(kernel):
    line = f"train {TINY} --episodes 50 --threads 2 --ranks 2 --checkpoint run.pt"
    assert "2 ranks" in kernel.command(line)
    kernel.command("plot run.jsonl --out curve.png")
    assert Path("curve.png").exists()


def test_play_asks_through_the_input_box(kernel):
    output = kernel.command(
        "play --board-size 4 --agent random --human-first", typed=["b1", "quit"]
    )
    assert "Black plays b1" in output
    assert [prompt.startswith("Your move") for prompt in kernel.prompts] == [True, True]


def test_the_stop_button_ends_a_command_and_not_the_kernel(kernel):
    line = f"train {TINY} --minutes 1 --eval-every 20 --checkpoint run.pt"
    assert "Saved run.pt" in kernel.command(line, stop_at="0% done")
    line = "serve --port 0 --agent random --color white"
    assert "http://127.0.0.1" in kernel.command(line, stop_at="Turn 1: BLACK")


def test_the_stop_button_closes_the_window(kernel, tiny):
    need_module("pygame")
    shutil.copy(tiny, "tiny.pt")
    assert "130" in kernel.command("gui --checkpoint tiny.pt --agent-first", stop_at="Network:")


STOP_AS_THE_AGENT_BEGINS = """
import threading
def start(thread, real=threading.Thread.start):
    is_thinking = "_think" in repr(getattr(thread, "_args", None))
    real(thread)
    if is_thinking:
        threading.Thread.start = real
        raise KeyboardInterrupt
threading.Thread.start = start
"""


def test_a_search_ends_with_the_window_even_if_it_had_only_just_started(kernel, tiny):
    need_module("pygame")
    shutil.copy(tiny, "tiny.pt")
    kernel(STOP_AS_THE_AGENT_BEGINS)
    assert "130" in kernel.command("gui --checkpoint tiny.pt --agent-first --agent puct:5000")


def test_the_script_pasted_into_a_cell_defines_its_names(kernel):
    assert kernel(SCRIPT.read_text(encoding="utf-8")) == ""
    kernel("train(board_size=4, width=8, episodes=10, eval_games=0).save('kept.pt')")
    assert episodes_of("kept.pt") >= 10


def test_the_advice_after_the_stop_button_gives_the_network(kernel):
    kernel(f"import sys; sys.path.append({str(ROOT)!r}); from reversi_rl import train; del sys")
    cell = "network = train(board_size=4, width=8, batch_size=16, minutes=1, eval_every=20)"
    output = kernel(cell, stop_at="0% done", status="error")
    games, advice = re.search(r"Stopped after (\S+) game.*\n +(.*)", output).groups()
    kernel(advice)
    kernel("network.save('kept.pt')")
    assert f"{episodes_of('kept.pt'):,}" == games


def test_the_project_runs_and_its_conclusion_follows_from_its_table(kernel):
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(PROJECT, 4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    cells[0].source = shrunk(cells[0].source, EPISODES=20, GAMES=8, SIMULATIONS=4)

    # The notebook finds the script two folders up, as it does in a clone.
    shutil.copy(SCRIPT, ".")
    Path("docs/examples").mkdir(parents=True)
    kernel(f"import sys; sys.path = [path for path in sys.path if path != {str(ROOT)!r}]")
    kernel("sys.modules.pop('reversi_rl', None); os.chdir('docs/examples')")
    runner = NotebookClient(notebook, km=kernel.manager, timeout=120)
    try:
        runner.execute()
    finally:
        runner.kc.stop_channels()

    outputs = [output for cell in cells for output in cell.outputs]
    assert "error" not in [output.output_type for output in outputs]  # which `%run` does not raise
    pictures = {kind for output in outputs for kind in output.get("data", ())}
    assert {"image/svg+xml", "image/png"} <= pictures

    text = "".join(output.get("text", "") for output in outputs)
    rows = re.findall(r"(?m)^ +\d +(\S+) +(\S+) +(\S+)$", text)
    first, second, difference = np.array(rows, float).T
    assert difference == pytest.approx(second - first, abs=0.16)
    reach = 4.303 * difference.std(ddof=1) / 3**0.5  # Student's t for three values
    low, high = map(float, re.search(r"Difference: .* interval (\S+) to (\S+)", text).groups())
    assert (low, high) == pytest.approx(
        (difference.mean() - reach, difference.mean() + reach), abs=1
    )
    verdicts = ["do not show which"] if low < 0 < high else ["has learned more"]
    if not low * high:  # rounded to 0, it may lie on either side
        verdicts.append("do not show which")
    assert any(verdict in text for verdict in verdicts)
    assert re.search(r"winner\.pt.*Games +2 ", "".join(map(str, outputs)), re.DOTALL)


def test_a_notice_does_not_wait_in_a_buffer_for_later_results_to_pass_it(monkeypatch):
    shown = io.BytesIO()
    monkeypatch.setattr(sys, "stderr", io.TextIOWrapper(shown, "utf-8"))  # buffered, as a kernel's
    rl.load_agent("greedy", c_puct=2)
    assert b"does nothing here" in shown.getvalue()


def test_runpy_gets_the_status_and_its_own_handlers_back(monkeypatch, capsys):
    def guest(line):
        monkeypatch.setattr(sys, "argv", [str(SCRIPT), *words(line)])
        runpy.run_path(str(SCRIPT), run_name="__main__")

    def hosts_state():
        handlers = [signal.getsignal(kind) for kind in signal.valid_signals()]
        return handlers, sys.stdout.errors, sys.stderr.errors

    before, threads = hosts_state(), set(threading.enumerate())
    guest("eval --agent random --opponent greedy --board-size 4 --games 2 --json")
    assert json.loads(capsys.readouterr().out)["games"] == 2
    with pytest.raises(SystemExit) as leaving:
        guest("eval --games none")
    assert leaving.value.code == 2
    assert hosts_state() == before
    assert set(threading.enumerate()) <= threads


def test_cprofile_writes_its_profile():
    profiler = [sys.executable, "-m", "cProfile", "-o", "profile", str(SCRIPT)]
    assert run(f"train {TINY} --episodes 10 --checkpoint run.pt", program=profiler).returncode == 0
    assert "training_loop" in pstats.Stats("profile").get_stats_profile().func_profiles
    assert episodes_of("run.pt") >= 10
