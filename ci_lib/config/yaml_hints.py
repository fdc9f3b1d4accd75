"""Advice for the usual slips in YAML, whose parser says only what it did not expect."""

import re

import yaml

from ci_lib.errors import Position

# Each pattern recognises a slip in the line at which the parser stopped. The first that matches gives the hint.
_HINTS_BY_PATTERN = {
    r"^ *\t": "Indent with spaces: YAML does not allow tabs there.",
    r"^```": "Remove the Markdown fence.",
    r"""^\s*(- |[\w-]+: )+("[^"]*"|'[^']*')\s*[^\s#,:\]}]""": "Write a value that starts with a quote after '|'.",
    r"[:,\[-]\s*[*!&%@`]": "Put quotes around a value that starts with *, !, &, %, @ or `.",
    r"""^[^"'#]*: [^{\[].*:(\s|$)""": "Put quotes around a value that holds ': ', or write it after '|'.",
}
# The patterns backtrack, so they see only the start of a long line.
_SEARCHED_CHARACTERS = 500
_MISPLACED_NO_BREAK_SPACE = r"^ *\xa0|[:-]\xa0"


def hint_for(error: yaml.MarkedYAMLError, text: str, position: Position) -> str:
    """Return a sentence on how to mend the syntax error at `position`, or "" if its cause is not a known slip."""
    lines_by_number = dict(enumerate(text.split("\n"), start=1))
    line = lines_by_number.get(position.line, "")

    # YAML reads on past a no-break space, and may stumble only on the next line.
    for number in position.line - 1, position.line:
        if re.search(_MISPLACED_NO_BREAK_SPACE, lines_by_number.get(number, "")):
            return f"Line {number} holds a no-break space; type an ordinary one."

    is_in_brackets = "flow" in (error.context or "")
    if is_in_brackets and _is_placeholder_brace(line, position.column - 1):
        return 'Inside {...} or [...], put quotes around a value with ${NAME}: "${NAME}".'

    # PyYAML spells it "hexdecimal".
    if re.search("escape|hexdec", error.problem or ""):
        return "Inside double quotes a backslash starts an escape; use single quotes."

    for pattern, hint in _HINTS_BY_PATTERN.items():
        if re.search(pattern, line[:_SEARCHED_CHARACTERS]):
            return hint
    return ""


def _is_placeholder_brace(line: str, index: int) -> bool:
    return index > 0 and line.startswith("${", index - 1)
