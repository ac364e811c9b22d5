"""Text as people save it gives the clean file's result, or a message that names the cause."""

import gzip
import random
import re

import pytest

import datapipe as dp
from tests.games import random_games
from tests.text.samples import SUFFIXES, joined, records

HABITS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "lone cr": lambda text: text.replace("\n", "\r"),
    "doubled cr": lambda text: text.replace("\n", "\r\r\n"),
    "byte-order marks after cat": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \t\n\n"),
    "comments": lambda text: "# é\n" + text.replace("\n", "\n  // 1. e4 {\n; fen\n%\n"),
    "indents and trailing space": lambda text: re.sub("(?m)^(.+)$", "\t \\1  ", text),
    "wide spaces": lambda text: text.replace(" ", "   "),
    "ctrl-z": lambda text: text + "\x1a",
}


@pytest.fixture(scope="module", params=SUFFIXES)
def sample(request):
    return request.param, records(request.param, random_games(3, plies=30))


@pytest.mark.parametrize("habit", HABITS)
def test_a_habit_of_saving_changes_nothing(read, sample, habit):
    suffix, parts = sample
    assert read(suffix, "".join(HABITS[habit](text) for text, _ in parts)) == joined(parts)[1]


def test_the_last_newline_may_be_missing(read, sample):
    text, expected = joined(sample[1])
    assert read(sample[0], text.rstrip()) == expected


@pytest.mark.parametrize("suffix", ["plain", "fen", "epd", "pgn"])
@pytest.mark.parametrize("space", ["\t", "\xa0"])
def test_tabs_and_keywords_in_any_case_are_read(read, suffix, space):
    text, expected = joined(records(suffix, random_games(3, plies=30)))
    text = re.sub(r"(?m)^(fen|move .*|score|ply|result|e$)|\b(bm|ce|fmvn|w|Result)\b", lambda m: m[0].upper(), text)
    assert read(suffix.upper(), text.replace(" ", space)) == expected


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("text", ["", "\n", "\ufeff# nothing yet"])
def test_a_file_without_records_has_no_positions(read, suffix, text):
    assert read(suffix, text) == []


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_wide_encodings_are_named(read, sample, encoding):
    with pytest.raises(dp.DataError, match=r"line 1: .*UTF-16.*UTF-8"):
        read(sample[0], joined(sample[1])[0].encode(encoding))


def test_compression_without_its_suffix_is_named(read, sample):
    with pytest.raises(dp.DataError, match="gzip"):
        read(sample[0], gzip.compress(joined(sample[1])[0].encode()))


@pytest.mark.parametrize("size", [600_000, 5_000_000])
def test_a_line_past_the_limit_is_refused(read, sample, size):
    with pytest.raises(dp.DataError, match=r"line 1: .*limit of \d+ KiB"):
        read(sample[0], "x" * size + "\n" + joined(sample[1])[0])


@pytest.mark.filterwarnings("ignore::datapipe.DataWarning")
def test_garbled_text_gives_only_legal_positions_and_moves(read, sample):
    chance, text = random.Random(1), joined(sample[1])[0].encode()
    for _ in range(40):
        garbled = bytearray(text)
        for at in chance.sample(range(len(text)), len(text) // 400):
            garbled[at] = chance.choice([chance.randrange(256), chance.choice(text)])
        for entry in read(sample[0], bytes(garbled[: chance.randrange(len(text))]), on_error="skip"):
            board = entry.board()
            assert not board.was_into_check()
            assert entry.move == "0000" or board.is_legal(board.parse_uci(entry.move))
