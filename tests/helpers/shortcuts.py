"""Short ways to what many tests of the public interface need."""

import io
import math

import torch
from support import ROOT

import reversi_rl as rl


def shipped_file(size):
    return ROOT / "checkpoints" / f"pretrained_{size}x{size}.pt"


def saved(content):
    torch.save(content, buffer := io.BytesIO())
    return buffer.getvalue()


def edited(data, edit):
    """A checkpoint's bytes, after `edit` has changed its content."""
    content = torch.load(io.BytesIO(data), weights_only=True)
    edit(content)
    return saved(content)


def aged(path, source, episodes, seconds=0.0):
    """Writes the weights of the file `source`, as if they had trained for that long."""
    age = {"episodes": episodes, "seconds": seconds, "training": None}
    path.write_bytes(edited(source.read_bytes(), lambda content: content.update(age)))
    return path


def value_of_a_win(margin, squares):
    return 0.2 + 0.8 * math.tanh(2 * margin / squares)


def before_turns(monkeypatch, name, action):
    """Do `action(agent, boards)` whenever an agent whose name begins so is asked to move."""
    opinions = rl.Agent.opinions

    def preceded(agent, boards, *limit):
        if agent.name.startswith(name):
            action(agent, boards)
        return opinions(agent, boards, *limit)

    monkeypatch.setattr(rl.Agent, "opinions", preceded)


def limit_nodes(monkeypatch, word, nodes):
    """Make a node of that search so large that only so many fit into its 250 MB."""
    monkeypatch.setattr(rl.SEARCHES[word], "NODE_BYTES", (250 * 2**20 // nodes, 0))


def make_rounds_quick(monkeypatch):
    """Rounds of one move that learn nothing, where only the schedule matters."""
    monkeypatch.setattr(rl.Learner, "update", lambda *_: {})
    monkeypatch.setattr(rl.LEARNERS["lookahead"], "STEPS", 1)
    monkeypatch.setattr(rl, "SAVE_SECONDS", math.inf)
