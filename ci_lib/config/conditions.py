"""Conditions, such as a stage's `when`. They are Jinja expressions, cut down to what has a small, bounded cost."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache

from jinja2 import StrictUndefined, TemplateError, TemplateSyntaxError, nodes
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ci_lib.config import limits
from ci_lib.config.condition_words import FUNCTIONS
from ci_lib.config.patterns import check_change_glob, check_change_globs
from ci_lib.config.problems import quoted

# Jinja's tests, as in `x is none`, and the value that each looks for.
TESTS = {"none": None, "true": True, "false": False}

_METHODS = ("startswith", "endswith", "lower", "upper", "strip", "split")
_FILTERS = ("int", "float", "length", "lower", "upper", "trim")
# Nothing here can make a value much larger than its inputs, as *, ** and % can.
_ALLOWED_SYNTAX = (
    nodes.Name,
    nodes.Const,
    nodes.List,
    nodes.Tuple,
    nodes.Compare,
    nodes.Operand,
    nodes.CondExpr,
    nodes.And,
    nodes.Or,
    nodes.Not,
    nodes.Neg,
    nodes.Concat,
    nodes.Getitem,
    nodes.Slice,
    nodes.Call,
    nodes.Getattr,
    nodes.Filter,
    nodes.Test,
)
# The optimiser would fold `'inf' | float` into code that Python cannot run.
_ENVIRONMENT = ImmutableSandboxedEnvironment(undefined=StrictUndefined, optimized=False)


def holds(condition: str, values: Mapping[str, object]) -> bool:
    """Return whether a condition is true for these values. Raises ValueError if it cannot be evaluated."""
    try:
        evaluate = _compile(condition)
        return bool(evaluate(values))
    except (TemplateError, TypeError, ValueError, ArithmeticError, SyntaxError, RecursionError) as error:
        raise ValueError(f"cannot judge {quoted(condition)}: {error}") from None


@lru_cache(maxsize=4096)
def _compile(condition: str) -> Callable[..., object]:
    # Jinja itself would compile any expression, so the checks come first.
    parse(condition)
    return _ENVIRONMENT.compile_expression(condition, undefined_to_none=False)


def names_in(condition: str) -> list[str]:
    """Return the variables that a condition reads, each once."""
    names = [term.name for term in terms_of(parse(condition)) if isinstance(term, nodes.Name)]
    return [name for name in dict.fromkeys(names) if name not in FUNCTIONS]


@lru_cache(maxsize=4096)
def parse(condition: str) -> nodes.Expr:
    """Return a condition's syntax tree. Raises ValueError unless it keeps to the allowed syntax and the limits."""
    if len(condition) > limits.SHORT_TEXT:
        raise ValueError(f"the condition is over the limit of {limits.SHORT_TEXT:,} characters")
    try:
        tree = _parse_expression(condition)
        terms = terms_of(tree)
    except TemplateSyntaxError as error:
        hint = _syntax_hint(condition, error.message or "")
        raise ValueError(f"bad condition {quoted(condition)}: {error.message}{hint}") from None
    except (RecursionError, SyntaxError):
        raise ValueError("the condition nests too deeply, or holds a malformed number") from None
    if len(terms) > limits.CONDITION_TERMS:
        raise ValueError(f"the condition is over the limit of {limits.CONDITION_TERMS} terms")

    # Jinja's nodes are equal if they look alike, so only their identity tells which of them is called.
    called_term_ids = {id(term.node) for term in terms if isinstance(term, nodes.Call)}
    for term in terms:
        _check_term(term, is_called=id(term) in called_term_ids)
    return tree


def terms_of(tree: nodes.Node) -> list[nodes.Node]:
    """Return every node of a syntax tree, its root included."""
    return [tree, *tree.find_all(nodes.Node)]


def items_of(term: nodes.Expr) -> list[nodes.Expr]:
    """Return the items of a list or a tuple. Any other term is its own only item."""
    if isinstance(term, nodes.List | nodes.Tuple):
        return term.items
    return [term]


def _parse_expression(condition: str) -> nodes.Expr:
    parser = Parser(_ENVIRONMENT, condition, state="variable")
    tree = parser.parse_expression()
    if not parser.stream.eos:
        raise TemplateSyntaxError(f"unexpected {parser.stream.current.value!r}", lineno=1)
    return tree


def _syntax_hint(condition: str, jinja_message: str) -> str:
    if "${" in condition or "{{" in condition:
        return ". Write a name bare, without braces."
    if "'='" in jinja_message:
        return ". Compare with '=='."
    if any(sign in condition for sign in ("&&", "||", "!")):
        return ". Write 'and', 'or' and 'not'."
    return ""


def _check_term(term: nodes.Node, *, is_called: bool) -> None:
    if not isinstance(term, _ALLOWED_SYNTAX):
        raise ValueError("a condition may compare and combine values, but not compute with them")
    if isinstance(term, nodes.Const) and term.value == math.inf:
        raise ValueError("a number in the condition is too large")
    if isinstance(term, nodes.Filter) and term.name not in _FILTERS:
        raise ValueError(f"no filter {term.name!r} in conditions; there are {', '.join(_FILTERS)}")
    if isinstance(term, nodes.Test) and term.name not in TESTS:
        raise ValueError(f"no test {term.name!r} in conditions; there are {', '.join(TESTS)}")
    if isinstance(term, nodes.Getattr) and not (is_called and term.attr in _METHODS):
        methods = ", ".join(f"{method}()" for method in _METHODS)
        raise ValueError(f"cannot use .{term.attr} in a condition; text has {methods}")
    if isinstance(term, nodes.Name) and term.name in FUNCTIONS and not is_called:
        raise ValueError(f"{term.name} needs globs: {term.name}('docs/**')")
    if isinstance(term, nodes.Call):
        _check_call(term)


def _check_call(call: nodes.Call) -> None:
    functions = " and ".join(FUNCTIONS)
    unpacks_arguments = call.dyn_args or call.dyn_kwargs
    if unpacks_arguments or not isinstance(call.node, nodes.Name | nodes.Getattr):
        raise ValueError(f"a condition can call {functions} with globs, and methods of text")
    if isinstance(call.node, nodes.Getattr):
        # A method's name is a term of its own, and is checked as one.
        return
    if call.node.name not in FUNCTIONS:
        raise ValueError(f"unknown function {call.node.name!r}; there are {functions}")
    _check_glob_arguments(call.node.name, call.args)


def _check_glob_arguments(function: str, arguments: list[nodes.Expr]) -> None:
    """Check the globs that are written out. One that is computed can be checked only when it is evaluated."""
    items: list[nodes.Expr] = []
    for argument in arguments:
        items += items_of(argument)
    literals = [item.value for item in items if isinstance(item, nodes.Const)]
    if not items or not all(isinstance(literal, str) for literal in literals):
        raise ValueError(f"{function} needs globs in quotes: {function}('docs/**')")
    if len(literals) == len(items):
        check_change_globs(literals)
        return
    for pattern in literals:
        check_change_glob(pattern)
