"""A search ends before it takes more memory than the manual states."""

import pytest
from shortcuts import limit_nodes
from support import Clueless, playable

import reversi_rl as rl


@pytest.mark.parametrize("word", rl.SEARCHES)
def test_a_search_ends_when_its_memory_is_full(monkeypatch, word):
    limit_nodes(monkeypatch, word, 300)
    (board,) = playable(6, 24, 1)
    rows = rl.load_agent(f"{word}:2000", Clueless(6).trained()).search(board)
    assert 20 < sum(row.visits for row in rows) < 150  # each visit adds some six nodes


@pytest.mark.parametrize("word", rl.SEARCHES)
def test_fewer_nodes_fit_on_a_board_that_takes_more_words(monkeypatch, word):
    monkeypatch.setattr(rl.SEARCHES[word], "NODE_BYTES", (0, 250 * 2**20 // 400))

    def nodes_on(size):
        tree = rl.SEARCHES[word](Clueless(size), rl.positions_of([rl.Board(size)]))
        tree.grow(1000)
        return len(tree.summary().visits)

    assert 400 <= nodes_on(8) < 800
    assert nodes_on(16) < 400
