"""Shrink a run's checkpoint to a weights-only file: python -m checkpoints.pack RUN.pt OUT.pt"""

import io
import sys
import zipfile
from pathlib import Path

import torch

import reversi_rl as rl

# Tables are rounded to these steps, far below their own noise, so that they deflate well.
STEPS = {"board_table.weight": 2**-7, "move_table.weight": 2**-3}


def packed(run: str) -> bytes:
    weights_only = rl.load_checkpoint(run)._replace(training=None)
    content = torch.load(io.BytesIO(weights_only.to_bytes()), weights_only=True)
    for name in STEPS.keys() & content["weights"].keys():
        steps = (content["weights"][name] / STEPS[name]).round() + 0.0  # leaves no negative zero
        content["weights"][name] = (steps * STEPS[name]).half()
    torch.save(content, stored := io.BytesIO())
    with (
        zipfile.ZipFile(stored) as source,
        zipfile.ZipFile(deflated := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as target,
    ):
        for name in source.namelist():
            target.writestr(name, source.read(name))
    return deflated.getvalue()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        rl.write_atomically(Path(sys.argv[2]), packed(sys.argv[1]))
    except rl.ReversiError as error:
        sys.exit(f"error: {error}")
