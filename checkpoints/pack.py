"""Shrink a run's checkpoint to a weights-only file.

    python -m checkpoints.pack RUN.pt OUT.pt [EARLIER.pt]

If the run started from EARLIER.pt, that network's games and time are counted too.
"""

import dataclasses
import sys
from pathlib import Path

import reversi_rl as rl

MOST_BYTES = 10_000_000


def packed(run: str, earlier: str | None = None) -> bytes:
    """With the finest rounding of the tables that fits."""
    trained = rl.load_checkpoint(run)
    if earlier:
        before = rl.load_checkpoint(earlier)
        episodes = before.episodes + trained.episodes
        seconds = before.seconds + trained.seconds
        trained = dataclasses.replace(trained, episodes=episodes, seconds=seconds)

    for levels in (32, 23, 16, 11, 8, 6, 4, 3, 2):
        if len(data := rl.small_checkpoint_bytes(trained, levels, effort=9)) <= MOST_BYTES:
            return data
    raise rl.ReversiError(f"{run} does not fit in {MOST_BYTES:,} bytes")


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    try:
        rl.write_atomically(Path(sys.argv[2]), packed(sys.argv[1], *sys.argv[3:]))
    except rl.ReversiError as error:
        sys.exit(f"error: {error}")
