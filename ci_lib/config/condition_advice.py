"""Finds the parts of a valid condition that are unlikely to mean what their author thinks."""

import re
from collections.abc import Collection, Iterator, Mapping

from jinja2 import nodes

from ci_lib.config import conditions
from ci_lib.config.comparisons import EQUALITY_OPERATORS, Comparison, comparisons_in, pairs_in

_REFERENCE_VARIABLES = ("branch", "tag")
_DOTTED_NUMBER = r"v?\d+(\.\d+)*"
_SEVERAL_GLOBS = r",|\*\s+\S|\s\*"
_REGEX_SYNTAX = r"^\^|\$$|\\\.|\|"


def advice_on_condition(condition: str, possible_values: Mapping[str, Collection[str]]) -> Iterator[str]:
    """Yield a sentence for each doubtful part. `possible_values` has those of each choice and each axis."""
    tree = conditions.parse(condition)
    yield from _advice_on_truth_values([tree])
    for term in conditions.terms_of(tree):
        if isinstance(term, nodes.And | nodes.Or):
            yield from _advice_on_truth_values([term.left, term.right])
        if isinstance(term, nodes.Call):
            yield from _advice_on_call(term)
        for left, operator, right in pairs_in(term):
            searches_text = operator in ("in", "notin") and isinstance(right, nodes.Const)
            if searches_text and isinstance(left, nodes.Name):
                yield f"'{left.name} in' some text holds for any part of that text. Write a list: ['a', 'b']"
        for comparison in comparisons_in(term):
            yield from _advice_on_comparison(comparison, possible_values)


def _advice_on_truth_values(terms: list[nodes.Expr]) -> Iterator[str]:
    for text in _texts_among(terms):
        if text:
            yield f"the text {text!r} on its own is always true. Compare something with it"


def _advice_on_call(call: nodes.Call) -> Iterator[str]:
    arguments = [item for argument in call.args for item in conditions.items_of(argument)]
    for text in _texts_among(arguments):
        match call.node:
            case nodes.Name():
                yield from _advice_on_change_glob(text)
            case nodes.Getattr(node=nodes.Name(name=variable), attr="startswith" | "endswith"):
                yield from _advice_on_reference(variable, text)


def _advice_on_change_glob(pattern: str) -> Iterator[str]:
    if re.search(_SEVERAL_GLOBS, pattern):
        yield f"{pattern!r} is read as one glob. Give each glob its own quotes"
    elif re.search(_REGEX_SYNTAX, pattern):
        yield f"{pattern!r} is read as a glob, not as a regular expression. Write one like 'src/**'"


def _advice_on_comparison(comparison: Comparison, possible_values: Mapping[str, Collection[str]]) -> Iterator[str]:
    name, operator, text = comparison
    if not isinstance(text, str):
        return
    if operator not in EQUALITY_OPERATORS:
        if re.fullmatch(_DOTTED_NUMBER, text):
            yield f"{name} is ordered as text, in which '6.10' comes before '6.2'. List the values that you mean"
        return
    yield from _advice_on_reference(name, text)
    if operator in ("eq", "ne") and name in possible_values and text not in (*possible_values[name], ""):
        yield f"{name} is never {text!r}. It is one of {', '.join(possible_values[name])}"


def _advice_on_reference(name: str, text: str) -> Iterator[str]:
    if name not in _REFERENCE_VARIABLES:
        return
    if "*" in text:
        yield f"the * in {text!r} is no wildcard. Write {name}.startswith() with the text before it"
    elif text.startswith(("refs/", "origin/")):
        yield f"{name} is a short name, such as 'main' or 'v1.0', so it never matches {text!r}"


def _texts_among(terms: list[nodes.Expr]) -> list[str]:
    return [term.value for term in terms if isinstance(term, nodes.Const) and isinstance(term.value, str)]
