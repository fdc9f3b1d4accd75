"""Checks Jenkins' label expressions. Jenkins accepts a malformed one, and then waits for such an agent for ever."""

import re
from collections import deque

from ci_lib.config import limits
from ci_lib.config.problems import quoted

_BINARY_OPERATORS = ("&&", "||", "->", "<->")
_OPERATORS = (*_BINARY_OPERATORS, "!", "(", ")")

_OPERATOR = r"<->|->|&&|\|\||[!()]"
_QUOTED_LABEL = r'''"(?:[^"\\]|\\[btnfr"'\\])+"'''
_BARE_LABEL = r"""(?:(?!->)[^&|!<>()"' \t])+"""
_TOKEN = re.compile(rf"[ \t]*({_OPERATOR}|{_QUOTED_LABEL}|{_BARE_LABEL})")


def check_label(expression: str) -> None:
    """Raise ValueError unless Jenkins would read `expression` as written. An empty one means any agent."""
    try:
        _check_syntax(expression)
    except ValueError as error:
        raise ValueError(f"bad label expression {quoted(expression)}: {error}") from None


def _check_syntax(expression: str) -> None:
    if len(expression) > limits.SHORT_TEXT:
        raise ValueError(f"it is over the limit of {limits.SHORT_TEXT:,} characters")
    if not expression.replace("\t", " ").isprintable():
        raise ValueError("it holds a line break or another control character")
    tokens = _split_into_tokens(expression.strip())
    if not tokens:
        return
    _consume_expression(tokens, depth=0)
    if tokens:
        raise ValueError(f"unexpected {tokens[0]!r}; join labels with && or ||")


def _split_into_tokens(text: str) -> deque[str]:
    tokens: deque[str] = deque()
    position = 0
    while position < len(text):
        match = _TOKEN.match(text, position)
        if match is None:
            character = text[position:].lstrip()[0]
            raise ValueError(f"unexpected {character!r}; the operators are !, && and ||")
        tokens.append(match[1])
        position = match.end()
    return tokens


def _consume_expression(tokens: deque[str], depth: int) -> None:
    """Remove operands and the operators between them from the front of `tokens`.

    Precedence does not matter to validity, except that the arrows do not chain.
    """
    if depth > limits.DEPTH:
        raise ValueError("its parentheses nest too deeply")
    used_arrows: set[str] = set()
    _consume_operand(tokens, depth)
    while tokens and tokens[0] in _BINARY_OPERATORS:
        operator = tokens.popleft()
        if operator in used_arrows:
            raise ValueError(f"a chain of {operator} needs parentheses")
        if operator == "->":
            used_arrows.add(operator)
        elif operator == "<->":
            # This arrow binds more loosely, so each of its sides may have a `->` of its own.
            used_arrows = {operator}
        _consume_operand(tokens, depth)


def _consume_operand(tokens: deque[str], depth: int) -> None:
    """Remove a label or an expression in parentheses, and any `!` before it, from the front of `tokens`."""
    if tokens and tokens[0] == "!":
        tokens.popleft()
    if not tokens:
        raise ValueError("it ends where a label is expected")
    token = tokens.popleft()
    if token == "(":
        _consume_expression(tokens, depth + 1)
        if not tokens or tokens.popleft() != ")":
            raise ValueError("a ')' is missing")
    elif token in _OPERATORS:
        raise ValueError(f"{token!r} stands where a label is expected")
