"""A user's pattern means what it does to `re`, and cannot stall a run."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ci_lib.system import line_patterns
from ci_lib.system.line_patterns import LinePattern, PatternTooSlow

CHARACTERS = ["a", "B", "é", ".", r"\.", r"\n", r"\d", r"\D", r"\w", r"\W", r"\s", r"\S"]
SETS = ["[^a]", "[a-c]", r"[\w-]", r"[\s\S]", r"[^\s,]"]
SPECIAL_ONLY_ELSEWHERE = ["[a[:digit:]]", "{e}", "{d<=1}", "{}"]
ATOMS = CHARACTERS + SETS + SPECIAL_ONLY_ELSEWHERE
ASSERTIONS = [r"^", r"$", r"\A", r"\Z", r"\b", r"(?<!a)", r"(?<=B)", r"(?=a)", r"(?!\d)", r"(?:(?<=a)|B)"]
REPEATS = ["", "", "", "*", "+", "?", "+?", "{2}", "{,2}", "{1,2000}"]
NUMBERS = "0.125 " * 20_000


def repeated(pieces):
    return st.tuples(pieces, st.sampled_from(REPEATS)).map("".join)


@st.composite
def patterns(draw):
    pieces = st.lists(repeated(st.sampled_from(ATOMS)) | st.sampled_from(ASSERTIONS), min_size=1, max_size=3)
    first = "".join(draw(pieces))
    second = "".join(draw(pieces))
    shape = draw(st.sampled_from(["{}{}", "({})|{}", "({})\\1{}", "(?i:{}){}", "(?i)({})(?-i:{})", "(?a)({}){}"]))
    return shape.format(first, second)


@settings(max_examples=400, derandomize=True)
@given(patterns(), st.lists(st.text("aAbB1٣²éÉ\u0301 .,]{e}\t\x1c", max_size=6), min_size=1, max_size=8))
def test_a_pattern_matches_what_it_does_in_re(source, lines):
    pattern = LinePattern(source, "fail_on")
    for line in lines:
        expected = [(match.span(), match.groups()) for match in re.finditer(source, line)]
        assert [(match.span(), match.groups()) for match in pattern.find_all(line)] == expected
        assert bool(pattern.search(line)) == bool(expected)
    matches = [(line, match.start()) for line in lines if (match := re.search(source, line))]
    assert pattern.first_matching_line("\n".join(lines)) == next(iter(matches), None)


@pytest.mark.parametrize(
    "source",
    [r".*FAILED", r"[\d. ]+FAILED", r"(\S+\s*)+FAILED", r".*1.*2.*FAILED", r".*(?<!not )FAILED", r"^(.*)\1.*FAILED"],
)
def test_a_pattern_that_backtracks_is_answered_on_a_long_line(source):
    pattern = LinePattern(source, "fail_on")
    assert pattern.first_matching_line(NUMBERS) is None
    assert pattern.find_all(NUMBERS) == []
    assert pattern.first_matching_line(f"{NUMBERS}\n1 2 FAILED\n").line == "1 2 FAILED"


@pytest.mark.parametrize(
    "source", [r"(?#[)a[b]", "(?x) a # [\n [b]", r"[^\W\d]b", r"(a)?(?(1)b|c)", r"\N{DIGIT ONE}?ab"]
)
def test_rarer_syntax_means_what_it_does_in_re(source):
    assert LinePattern(source, "fail_on").search("2ab")[0] == "ab"


def test_a_pattern_that_is_too_large_for_re2_still_works():
    pattern = LinePattern(r"(?:x{1,900}){2,900}y", "fail_on")
    assert pattern.first_matching_line("xy\nxxy") == ("xxy", 0)


@pytest.mark.parametrize("lines", ["a" * 60 + "b", ("a" * 16 + "b\n") * 10_000], ids=["one line", "many"])
def test_a_pattern_that_cannot_be_answered_is_blamed(lines, monkeypatch):
    monkeypatch.setattr(line_patterns, "_RESERVE_SECONDS", 0.05)
    pattern = LinePattern(r"^(a|aa|a{3})+\1(?!a|b)", "fail_on")
    with pytest.raises(PatternTooSlow, match=r"of fail_on takes too long on a line of \d+ characters"):
        pattern.first_matching_line(lines)
