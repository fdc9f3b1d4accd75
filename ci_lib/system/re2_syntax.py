"""Translates a Python regular expression for RE2, which searches in linear time but cannot say everything.

What RE2 lacks, such as a look-around or a back-reference, is replaced by something that matches more. So a line that
the translation does not match is one that the original does not match.
"""

import re
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

# Python's own parser is the only authority on what a pattern means.
if sys.version_info >= (3, 11):
    from re import _parser as parser  # type: ignore[attr-defined]
else:
    import sre_parse as parser

# A node of the parser's tree is an operation and its argument.
_Node = tuple[Any, Any]

_LARGEST_REPEAT = 1000
_LINE_ENDS = {"AT_BEGINNING": "^", "AT_BEGINNING_STRING": "^", "AT_END": "$", "AT_END_STRING": "$"}
# RE2's own \d, \s and \w know only ASCII.
_UNICODE_CATEGORIES = {"DIGIT": r"\p{Nd}", "SPACE": r"\t-\r\x1c-\x1f\x85\pZ", "WORD": r"\pL\pN_"}
_ASCII_CATEGORIES = {"DIGIT": r"0-9", "SPACE": r"\t-\r ", "WORD": r"0-9A-Za-z_"}


class Translation(NamedTuple):
    pattern: str
    # If this is false, the translation matches some lines that the original does not.
    is_exact: bool


def translate(pattern: str) -> Translation:
    """Return an RE2 pattern that finds, in a text of many lines, each line that the Python pattern matches."""
    tree = parser.parse(pattern)
    translator = _Translator()
    body = translator.group(tree, tree.state.flags)
    return Translation(f"(?m){body}", translator.is_exact)


class _Translator:
    def __init__(self) -> None:
        self.is_exact = True

    def group(self, nodes: Iterable[_Node], flags: int) -> str:
        opening = "(?i:" if flags & re.IGNORECASE else "(?-i:"
        content = "".join(self._node(str(operation), argument, flags) for operation, argument in nodes)
        return f"{opening}{content})"

    def _node(self, operation: str, argument: Any, flags: int) -> str:
        match operation:
            case "LITERAL":
                return _character(argument)
            case "NOT_LITERAL":
                return f"[^{_character(argument)}]"
            case "ANY":
                return "."
            case "IN":
                return self._character_set(argument, flags)
            case "BRANCH":
                _, alternatives = argument
                return "(?:" + "|".join(self.group(each, flags) for each in alternatives) + ")"
            case "SUBPATTERN":
                _, added_flags, removed_flags, content = argument
                if added_flags & re.UNICODE:
                    removed_flags |= re.ASCII
                return self.group(content, (flags | added_flags) & ~removed_flags)
            case "MAX_REPEAT" | "MIN_REPEAT":
                return self._repeat(*argument, flags=flags)
            case "AT" if str(argument) in _LINE_ENDS:
                return _LINE_ENDS[str(argument)]
            case _:
                return self._inexact(self._wider_node(operation, argument, flags))

    def _wider_node(self, operation: str, argument: Any, flags: int) -> str:
        """Return a stand-in for a node that RE2 has no equal of."""
        match operation:
            case "POSSESSIVE_REPEAT":
                return self._repeat(*argument, flags=flags)
            case "ATOMIC_GROUP":
                return self.group(argument, flags)
            case "AT" | "ASSERT" | "ASSERT_NOT":
                return ""
            case _:
                return ".*"

    def _repeat(self, fewest: int, most: int, content: Iterable[_Node], *, flags: int) -> str:
        group = self.group(content, flags)
        is_unlimited = most == parser.MAXREPEAT
        if is_unlimited and fewest <= _LARGEST_REPEAT:
            return f"{group}{{{fewest},}}"
        if most <= _LARGEST_REPEAT:
            return f"{group}{{{fewest},{most}}}"
        return self._inexact(f"{group}*")

    def _character_set(self, members: list[_Node], flags: int) -> str:
        categories = _ASCII_CATEGORIES if flags & re.ASCII else _UNICODE_CATEGORIES
        content = ""
        for operation, argument in members:
            match str(operation):
                case "NEGATE":
                    content += "^"
                case "LITERAL":
                    content += _character(argument)
                case "RANGE":
                    content += "-".join(map(_character, argument))
                case _:
                    category = str(argument).removeprefix("CATEGORY_")
                    if category in categories:
                        content += categories[category]
                    elif len(members) == 1:
                        content = "^" + categories[category.removeprefix("NOT_")]
                    else:
                        # RE2 cannot put one negated set inside another.
                        return self._inexact(".")
        return f"[{content}]"

    def _inexact(self, replacement: str) -> str:
        self.is_exact = False
        return replacement


def _character(code_point: int) -> str:
    return f"\\x{{{code_point:x}}}"
