"""A file of games reads the same in any encoding, or the user is told what to do."""

import re

import pytest
from game_files import CSV, GAMES, GGF, PGN, SGF, TYPED, read, transcripts

from reversi_rl import ReversiError

SAVED_AS = {
    "clean": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a bom": lambda text: text.encode("utf-16-le"),
    "utf-32": lambda text: text.encode("utf-32"),
    "latin-1": lambda text: text.encode("latin-1"),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "title": lambda text: ("Games of the spring tournament, 2024\n" + text).encode(),
    "no last line end": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize(
    "text", [TYPED, PGN, GGF, SGF, CSV], ids=["typed", "pgn", "ggf", "sgf", "csv"]
)
def test_a_file_reads_the_same_however_it_was_saved(text, saved):
    assert transcripts(SAVED_AS[saved](text)) == GAMES


@pytest.mark.parametrize("encoding", ["shift_jis", "euc_jp", "gbk", "big5"])
def test_moves_in_another_encoding_get_the_way_out(capsys, encoding):
    with pytest.raises(ReversiError, match=r"line 2\b.* UTF-8"):
        read(f"f5\n{'ｆ５ｄ６' * 30}\nf5f6\n".encode(encoding))
    assert transcripts("第1局\nf5d6\n".encode(encoding)) == ["f5d6"]
    assert "save it as UTF-8" in capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_a_name_in_unicode_arrives_with_no_notice(capsys, encoding):
    assert read(PGN.encode(encoding))[0].players[0] == "Zoé"
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("text", [PGN, GGF, SGF], ids=["pgn", "ggf", "sgf"])
def test_a_name_in_another_encoding_loses_its_accents_with_a_notice(capsys, text):
    assert read(text.encode("latin-1"))[0].players[0] == "Zo\ufffd"
    (notice,) = capsys.readouterr().err.splitlines()
    assert re.match("games.dat: .*as UTF-8", notice)


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("ISO-8859-1", "Zoé"), ("Shift_JIS", "十表"), ("Big5", "許功"), ("UTF-8", "表é")],
)
def test_an_sgf_is_decoded_by_the_encoding_that_it_declares(capsys, encoding, name):
    (game,) = read(f"(;GM[2]CA[{encoding}]PB[{name}];B[fe];W[df])".encode(encoding))
    assert (game.players[0], game.transcript()) == (name, "f5d6")
    assert capsys.readouterr().err == ""


def test_the_games_of_an_sgf_may_spell_one_encoding_in_two_ways():
    assert transcripts("(;GM[2]CA[utf8];B[fe])\n(;GM[2]CA[UTF-8];B[cd])") == ["f5", "c4"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(;GM[2]CA[Runes];B[fe])", "no known encoding; correct or remove it"),
        ("(;GM[2]CA[hex];B[fe])", "no known encoding"),
        ("(;GM[2]CA[Big5];B[fe])(;GM[2]CA[GBK];B[fe])", "different encodings.*split the file"),
        ("(;GM[2]\n;B[fe]C[表];W[df])", "line 2: .*save it as UTF-8"),
        ("(;GM[2]CA[UTF-8];B[fe]C[表];W[df])", "line 1: .*save it as UTF-8"),
    ],
)
def test_an_sgf_whose_encoding_is_in_doubt_is_refused(text, message):
    with pytest.raises(ReversiError, match=message):
        read(text.encode("shift_jis"))
