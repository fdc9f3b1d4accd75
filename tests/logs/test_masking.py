from hypothesis import given, settings
from hypothesis import strategies as st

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


def test_only_what_may_start_a_secret_is_held_back():
    masker = Masker([b"hunter2"])
    assert [masker.feed(b"line\nhun"), masker.feed(b"gry\n")] == [b"line\n", b"hungry\n"]


def test_a_secret_that_starts_a_longer_one_does_not_expose_its_rest():
    assert masked([b"key", b"key-and-more"], [b"key", b"-and-more"]) == b"****"
