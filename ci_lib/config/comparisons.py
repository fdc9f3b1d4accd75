"""Finds the comparisons in a condition that can never hold, such as that of the text '6.2' with the number 6.2."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from jinja2 import nodes

from ci_lib.config import conditions
from ci_lib.config.condition_words import TRIGGERS

# Jinja's names for ==, !=, `in` and `not in`.
EQUALITY_OPERATORS = ("eq", "ne", "in", "notin")


class Comparison(NamedTuple):
    """A variable and a constant, on whichever side of the operator each stands."""

    variable: str
    operator: str
    constant: object


def impossible_comparisons(condition: str, types: Mapping[str, type]) -> Iterator[str]:
    """Yield a message for each comparison that can never hold. `types` has the type of each variable."""
    for term in conditions.terms_of(conditions.parse(condition)):
        for comparison in comparisons_in(term):
            if comparison.variable not in types:
                continue
            reason = _why_impossible(comparison, types[comparison.variable])
            if reason:
                yield reason


def comparisons_in(term: nodes.Node) -> Iterator[Comparison]:
    """Yield each comparison of a variable with a constant that this one term makes."""
    if isinstance(term, nodes.Test) and isinstance(term.node, nodes.Name):
        yield Comparison(term.node.name, "eq", conditions.TESTS[term.name])
    for left, operator, right in pairs_in(term):
        yield from _comparisons_between(left, operator, right)
        yield from _comparisons_between(right, operator, left)


def pairs_in(term: nodes.Node) -> Iterator[tuple[nodes.Expr, str, nodes.Expr]]:
    """Yield the left side, the operator and the right side of each link in a chain such as `a < b < c`."""
    if not isinstance(term, nodes.Compare):
        return
    left = term.expr
    for operand in term.ops:
        yield left, operand.op, operand.expr
        left = operand.expr


def _comparisons_between(side: nodes.Expr, operator: str, other_side: nodes.Expr) -> Iterator[Comparison]:
    if not isinstance(side, nodes.Name):
        return
    for item in conditions.items_of(other_side):
        if isinstance(item, nodes.Const):
            yield Comparison(side.name, operator, item.value)


def _why_impossible(comparison: Comparison, variable_type: type) -> str | None:
    name, operator, constant = comparison
    # The only number is `pull_request`, which is none outside a pull request.
    if constant is None and variable_type is not int:
        return f"{name} is never none: write '{name}' or 'not {name}'"
    if variable_type is str and isinstance(constant, bool):
        return f"{name} is text, never {str(constant).lower()}: put quotes around what it is compared with"
    if variable_type is str and isinstance(constant, int | float):
        return f"{name} is text: put quotes around what it is compared with, or write {name} | float"
    if variable_type is bool and isinstance(constant, str):
        return f"{name} is a boolean, never {constant!r}: write '{name}' or 'not {name}'"
    if variable_type is int and isinstance(constant, str):
        return f"{name} is a number, never {constant!r}"
    if name == "trigger" and operator in EQUALITY_OPERATORS and constant not in TRIGGERS:
        return f"the trigger is never {constant!r}; it is one of {', '.join(TRIGGERS)}"
    return None
