import re

from hypothesis import given
from hypothesis import strategies as st

from ci_lib.testing.excerpt import Excerpt

PIECES = st.lists(st.text("ab \n", max_size=30))
LENGTHS = st.integers(4, 60)
GAP = re.compile(r"\n\[\.\.\. ([\d,]+) characters left out \.\.\.\]\n")


def excerpt_of(pieces, length):
    excerpt = Excerpt(length)
    for piece in pieces:
        excerpt.add(piece)
    return str(excerpt)


@given(PIECES, LENGTHS)
def test_it_does_not_matter_how_the_text_arrives(pieces, length):
    assert excerpt_of(pieces, length) == excerpt_of(["".join(pieces)], length)


@given(PIECES, LENGTHS)
def test_a_text_is_whole_or_has_its_start_its_end_and_a_true_count(pieces, length):
    text = "".join(pieces)
    excerpt = excerpt_of(pieces, length)
    if len(text) <= length:
        assert excerpt == text
        return
    start, count, end = GAP.split(excerpt)
    assert text.startswith(start)
    assert text.endswith(end)
    assert len(start) + len(end) <= length
    assert len(start) + int(count.replace(",", "")) + len(end) == len(text)


@given(st.integers(1, 40), LENGTHS)
def test_no_word_is_cut_in_two(count, length):
    kept = GAP.sub(" ", excerpt_of(["secret "] * count, length))
    assert set(kept.split()) <= {"secret"}
