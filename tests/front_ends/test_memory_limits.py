"""A command that would run out of memory ends with one line."""

import pytest
from support import patched, run

resource = pytest.importorskip("resource", reason="needs POSIX: resource limits")


@pytest.mark.slow
def test_lack_of_memory_is_one_line_with_the_flags_to_lower():
    cap = 2 * 2**30
    result = run(
        "train --board-size 6 --network conv --width 256 --depth 16 --batch-size 8192 --threads 1 "
        "--eval-games 1 --episodes 100",
        program=patched("rl.Run.play = lambda *_: rl.torch.ones(2**31)"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap)),
    )
    assert result.returncode == 1
    assert result.stderr.endswith("error: out of memory; lower --batch-size, --width or --depth\n")


@pytest.mark.slow
def test_endless_input_is_refused_under_a_cap_on_memory():
    cap = 3 * 2**30
    result = run(
        "solve /dev/zero", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    )
    assert result.returncode == 2
    assert "limit of 256 MB" in result.stderr
