"""Mutated input gives a result or a clear error."""

import fuzzing
import pytest


@pytest.mark.parametrize("parser", fuzzing.PARSERS)
@pytest.mark.slow
def test_mutated_input_gives_a_result_or_a_clear_error(parser):
    assert 0 < parser(600) < 600
