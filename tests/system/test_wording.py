import pytest

from ci_lib.system.wording import abbreviate_list, plural


@pytest.mark.parametrize(
    ("items", "text"),
    [([], ""), (["a"], "a"), (["a", "b"], "a, b"), (["a", "b", "c"], "a, b and 1 more")],
)
def test_a_list_is_cut_only_when_it_is_too_long(items, text):
    assert abbreviate_list(items, most=2) == text


def test_a_list_can_have_another_separator_and_its_count_has_commas():
    assert abbreviate_list(["a"] * 1202, most=2, separator="; ") == "a; a and 1,200 more"


@pytest.mark.parametrize(("count", "text"), [(0, "0 tests"), (1, "1 test"), (2, "2 tests"), (1200, "1,200 tests")])
def test_only_a_count_of_one_is_singular(count, text):
    assert plural(count, "test") == text
