"""Literals, read back by real Groovy."""

import random

import pytest

from ci_lib.errors import UsageError
from ci_lib.jenkins.jenkinsfile.groovy import WIDTH, Words, literal
from tests.simulator import evaluate

PIECES = [*"\\\\\\'\"$u{}/*\n\r\t\x00\x1b\x7f a", "é", "\u2028", "\ufffe", "\U0001f600", "\\u0027", "'''", "${x}", "*/"]


def random_text(dice):
    return "".join(dice.choices(PIECES, k=dice.choice([0, 1, 2, 3, 5, 8, 40, 300])))


def random_value(dice, depth=0):
    kind = dice.choice(["text", "text", "list", "map"] if depth < 3 else ["text"])
    if kind == "text":
        return random_text(dice)
    items = [random_value(dice, depth + 1) for _ in range(dice.randint(0, 4))]
    return items if kind == "list" else {f"key{number}": item for number, item in enumerate(items)}


def test_any_text_survives_quoting():
    dice = random.Random(1)
    texts = [a + b + c for a in PIECES[2:7] for b in ("\\", "é") for c in PIECES]
    texts += [random_text(dice) for _ in range(400)]

    assert evaluate([literal(text) for text in texts]) == texts


def test_the_one_character_that_groovy_cannot_read_is_refused():
    with pytest.raises(UsageError, match="FFFF"):
        literal("a\uffff")


def test_nested_data_survives_and_fits_the_width():
    dice = random.Random(2)
    values = [random_value(dice) for _ in range(150)] + [[str(number) for number in range(700)], 7, True]
    sources = [literal(value) for value in values]

    assert evaluate(sources) == values
    assert max(len(line) for source in sources for line in source.splitlines()) <= WIDTH
    assert all(source.isascii() for source in sources)


def test_a_long_list_of_names_is_packed_and_comes_back_whole():
    names = [f"test.{'x' * 100}{number}" for number in range(1000)]

    assert evaluate([literal(Words(names))]) == [names]
