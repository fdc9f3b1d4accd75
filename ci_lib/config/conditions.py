"""Conditions: Jinja expressions, cut down to what has a small, bounded cost."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache

from jinja2 import StrictUndefined, TemplateError, TemplateSyntaxError, nodes
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ci_lib.config import limits
from ci_lib.config.patterns import check_change_glob, check_change_globs

TRIGGERS = ("push", "pull_request", "schedule", "comment", "manual", "local")
FUNCTIONS = ("changed", "only_changed")
FACTS: Mapping[str, type] = {"branch": str, "tag": str, "trigger": str, "pull_request": int}

_METHODS = ("startswith", "endswith", "lower", "upper", "strip", "split")
_FILTERS = ("int", "float", "length", "lower", "upper", "trim")
_TESTS = ("none", "true", "false")
# Nothing here can make a value much larger than its inputs, as *, ** and % can.
_SYNTAX = (
    *(nodes.Name, nodes.Const, nodes.List, nodes.Tuple, nodes.Compare, nodes.Operand, nodes.CondExpr),
    *(nodes.And, nodes.Or, nodes.Not, nodes.Neg, nodes.Concat, nodes.Getitem, nodes.Slice),
    *(nodes.Call, nodes.Getattr, nodes.Filter, nodes.Test),
)
# The optimiser would fold `'inf' | float` into code that Python cannot run.
_ENVIRONMENT = ImmutableSandboxedEnvironment(undefined=StrictUndefined, optimized=False)


@lru_cache(maxsize=4096)
def parse(text: str) -> nodes.Expr:
    """Raise ValueError unless `text` is a condition within the limits."""
    if len(text) > limits.SHORT_TEXT:
        raise ValueError(f"the condition is over the limit of {limits.SHORT_TEXT:,} characters")
    try:
        parser = Parser(_ENVIRONMENT, text, state="variable")
        tree = parser.parse_expression()
        if not parser.stream.eos:
            raise TemplateSyntaxError(f"unexpected {parser.stream.current.value!r}", 1)
        terms = list(_walk(tree))
    except TemplateSyntaxError as error:
        hint = _syntax_hint(text, error.message or "")
        raise ValueError(f"bad condition {text[:100]!r}: {error.message}{hint}") from None
    except (RecursionError, SyntaxError):
        raise ValueError("the condition nests too deeply, or holds a malformed number") from None
    if len(terms) > limits.CONDITION_TERMS:
        raise ValueError(f"the condition is over the limit of {limits.CONDITION_TERMS} terms")
    called = {id(term.node) for term in terms if isinstance(term, nodes.Call)}
    for term in terms:
        _check_term(term, id(term) in called)
    return tree


def _walk(tree: nodes.Node) -> Iterator[nodes.Node]:
    yield tree
    yield from tree.find_all(nodes.Node)


def _syntax_hint(text: str, message: str) -> str:
    if "${" in text or "{{" in text:
        return ". Write a name bare, without braces."
    if "'='" in message:
        return ". Compare with '=='."
    return ". Write 'and', 'or' and 'not'." if any(sign in text for sign in ("&&", "||", "!")) else ""


def _check_term(term: nodes.Node, is_called: bool) -> None:
    if not isinstance(term, _SYNTAX):
        raise ValueError("a condition may compare and combine values, but not compute with them")
    if isinstance(term, nodes.Const) and term.value == math.inf:
        raise ValueError("a number in the condition is too large")
    if isinstance(term, nodes.Filter) and term.name not in _FILTERS:
        raise ValueError(f"no filter {term.name!r} in conditions; there are {', '.join(_FILTERS)}")
    if isinstance(term, nodes.Test) and term.name not in _TESTS:
        raise ValueError(f"no test {term.name!r} in conditions; there are {', '.join(_TESTS)}")
    if isinstance(term, nodes.Getattr) and not (is_called and term.attr in _METHODS):
        raise ValueError(f"cannot use .{term.attr} in a condition; text has {'(), '.join(_METHODS)}()")
    if isinstance(term, nodes.Name) and term.name in FUNCTIONS and not is_called:
        raise ValueError(f"{term.name} needs globs: {term.name}('docs/**')")
    if isinstance(term, nodes.Call):
        _check_call(term)


def _check_call(call: nodes.Call) -> None:
    if call.dyn_args or call.dyn_kwargs or not isinstance(call.node, nodes.Name | nodes.Getattr):
        raise ValueError(f"a condition can call {' and '.join(FUNCTIONS)} with globs, and methods of text")
    if isinstance(call.node, nodes.Name):
        if call.node.name not in FUNCTIONS:
            raise ValueError(f"unknown function {call.node.name!r}; there are {' and '.join(FUNCTIONS)}")
        _check_globs(call.node.name, [item for argument in call.args for item in _items(argument)])


def _check_globs(function: str, items: list[nodes.Expr]) -> None:
    written = [item.value for item in items if isinstance(item, nodes.Const)]
    if not items or not all(isinstance(pattern, str) for pattern in written):
        raise ValueError(f"{function} needs globs in quotes: {function}('docs/**')")
    for pattern in written:
        check_change_glob(pattern)
    if len(written) == len(items):
        check_change_globs(written)


def _items(term: nodes.Expr) -> list[nodes.Expr]:
    return term.items if isinstance(term, nodes.List | nodes.Tuple) else [term]


def _constants(term: nodes.Expr) -> list[object]:
    return [item.value for item in _items(term) if isinstance(item, nodes.Const)]


def names_in(text: str) -> list[str]:
    found = (term.name for term in _walk(parse(text)) if isinstance(term, nodes.Name))
    return [name for name in dict.fromkeys(found) if name not in FUNCTIONS]


def impossible_comparisons(text: str, types: Mapping[str, type]) -> Iterator[str]:
    """Comparisons that can never hold, such as that of the text '6.2' with the number 6.2."""
    for term in _walk(parse(text)):
        if isinstance(term, nodes.Test) and isinstance(term.node, nodes.Name) and term.node.name in types:
            value = {"none": None, "true": True, "false": False}[term.name]
            yield from _futile(term.node.name, types[term.node.name], value, "eq")
        if isinstance(term, nodes.Compare):
            sides = term.expr, term.ops[0].expr
            for side, other in sides, sides[::-1]:
                if isinstance(side, nodes.Name) and side.name in types:
                    for constant in _constants(other):
                        yield from _futile(side.name, types[side.name], constant, term.ops[0].op)


def _futile(name: str, kind: type, value: object, operator: str) -> Iterator[str]:
    if value is None and kind is not int:
        yield f"{name} is never none: write '{name}' or 'not {name}'"
    elif kind is str and isinstance(value, bool):
        yield f"{name} is text, never {str(value).lower()}: put quotes around what it is compared with"
    elif kind is str and isinstance(value, int | float):
        yield f"{name} is text: put quotes around what it is compared with, or write {name} | float"
    elif kind is bool and isinstance(value, str):
        yield f"{name} is a boolean, never {value!r}: write '{name}' or 'not {name}'"
    elif kind is int and isinstance(value, str):
        yield f"{name} is a number, never {value!r}"
    elif name == "trigger" and operator in ("eq", "ne", "in", "notin") and value not in TRIGGERS:
        yield f"the trigger is never {value!r}; it is one of {', '.join(TRIGGERS)}"


@lru_cache(maxsize=4096)
def _compile(text: str) -> Callable[..., object]:
    parse(text)
    return _ENVIRONMENT.compile_expression(text, undefined_to_none=False)


def holds(text: str, values: Mapping[str, object]) -> bool:
    """Judge a condition, or raise ValueError."""
    try:
        return bool(_compile(text)(values))
    except (TemplateError, TypeError, ValueError, ArithmeticError, SyntaxError, RecursionError) as error:
        raise ValueError(f"cannot judge {text[:100]!r}: {error}") from None
