import random
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ci_lib.logs.escapes import ANSI_ESCAPE
from ci_lib.logs.masking import Masker


def words(**sizes):
    """Return a strategy for words of three different characters, so that secrets often overlap and nearly match."""
    return st.text("ab\n", **sizes).map(str.encode)


def masked(secrets, reads):
    return b"".join(Masker(secrets).stream(reads))


@settings(max_examples=300)
@given(st.lists(words(min_size=1, max_size=5), min_size=1, max_size=3), st.lists(words(max_size=6)))
def test_no_secret_survives_and_the_reads_make_no_difference(secrets, reads):
    result = masked(secrets, reads)
    assert not any(secret in result for secret in secrets)
    assert result == masked(secrets, [b"".join(reads)])


@given(words(min_size=1, max_size=5), st.lists(words(max_size=6)))
def test_nothing_but_the_secret_is_changed(secret, reads):
    assert masked([secret], reads) == b"".join(reads).replace(secret, b"****")


def test_only_an_unfinished_line_is_held_back():
    masker = Masker([b"hunter2"])
    assert [masker.feed(b"line\nhun"), masker.feed(b"gry\n")] == [b"line\n", b"hungry\n"]


def test_a_secret_that_starts_a_longer_one_does_not_expose_its_rest():
    assert masked([b"key", b"key-and-more"], [b"key", b"-and-more"]) == b"****"


SECRET = b"zq7-41c9e07b5d"
LINK = b"\x1b]8;;https://example.com\x1b\\"
INVISIBLE = [
    b"\x1b[01;31m\x1b[K",
    b"\x1b[38;2;1;2;3m",
    b"\x1b(B\x1b[m",
    b"\x1b[2K",
    LINK,
    b"\x1b]0;title\x07",
    b"\0",
    b"\x07",
    b"\r",
    b"X\x08",
    b"XY\x08\x08",
    b"XY\x1b[2D",
    rb"\u001b[31m",
    b"#x1B[31m",
    b"&#27;[0m",
    b"[NON-XML-CHAR-0x1B][1m",
]


def in_pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def logged(secrets, reads):
    masker = Masker(secrets)
    return b"".join(map(masker.feed, reads)) + masker.flush()


@pytest.mark.parametrize("invisible", INVISIBLE)
def test_a_secret_with_something_invisible_inside_it_is_masked_however_it_is_read(invisible):
    data = b"before\n" + SECRET[:5] + invisible + SECRET[5:] + b"\nafter"
    for size in (1, 2, 7, len(data)):
        result = logged([SECRET], in_pieces(data, size))
        assert ANSI_ESCAPE.sub("", result.decode()) == "before\n****\nafter"


@pytest.mark.parametrize(
    "line",
    [b"".join(b"%c\x08%c" % (byte, byte) for byte in SECRET), b"...." + SECRET[4:] + b"\r" + SECRET[:4]],
    ids=["bold by overstriking", "carriage return"],
)
def test_a_line_that_comes_to_show_a_secret_by_printing_over_itself_is_masked(line):
    assert logged([SECRET], [b"10%\r20%\n", line, b"\n"]) == b"10%\r20%\n****\n"


def test_the_colours_around_a_secret_and_the_rest_of_a_link_are_kept():
    assert logged([SECRET], [b"\x1b[31mzq7\x1b[0m" + SECRET[3:] + b" ok"]) == b"\x1b[31m****\x1b[0m ok"
    assert logged([SECRET], [b"\x1b]8;;https://a/?t=" + SECRET + b"\x07"]) == b"\x1b]8;;https://a/?t=****\x07"


def test_a_coloured_secret_is_masked_anywhere_in_an_endless_line():
    coloured = b"\x1b[1m".join(in_pieces(SECRET, 1))
    data = (b"x" * 997 + coloured) * 60
    result = logged([SECRET], in_pieces(data, 1000))
    assert ANSI_ESCAPE.sub("", result.decode()) == ("x" * 997 + "****") * 60


def test_endless_invisible_output_is_not_held_back():
    masker = Masker([SECRET])
    data = SECRET[:5] + b"\x1b[0m" * 100_000
    assert len(masker.feed(data)) > len(data) - 5000


def test_a_binary_file_keeps_its_length_and_every_byte_but_the_secrets():
    noise = b"\0" + random.Random(1).randbytes(300_000) + struct.pack("<4i", *b"1234")
    assert masked([SECRET, b"1234"], in_pieces(noise + SECRET + noise, 65536)) == noise + b"*" * len(SECRET) + noise


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("got zq7-41", "got ****"),
        ("got zq7\x1b[0m-41", "got ****"),
        ("c9e07b5d was refused", "**** was refused"),
        ("assert 'zq7-4...c9e07b5d' == ''", "assert '****...****' == ''"),
        ("zq7-41c… and more", "****… and more"),
        ("5d waiting... for zq", "5d waiting... for zq"),
    ],
)
def test_what_a_cut_has_left_of_a_secret_is_masked_in_a_message(text, expected):
    assert Masker([SECRET]).mask_truncated(text.encode()).decode() == expected
