"""Rewrites a pattern of Python's `re` for the `regex` library, which reads a few things differently."""

import re

_ESCAPE = r"\\N\{[^}]*\}|\\."
_SET = r"\[\^?\]?(?:\\.|[^\]\\])*\]"
_COMMENT = r"\(\?#[^)]*\)"
_VERBOSE_COMMENT = r"#[^\n]*"
_BRACE_THAT_IS_NO_REPEAT = r"\{(?!\d+\}|\d*,\d*\})"
_TOKEN = rf"(?s){_ESCAPE}|{_SET}|{_COMMENT}|{_BRACE_THAT_IS_NO_REPEAT}"
_TOKEN_IN_SET = re.compile(rf"(?s){_ESCAPE}|\[")
_ASCII_FLAG = re.compile(r"\(\?[imsx]*a")

# `regex` has syntax of its own for what `re` reads as plain text: "{e<=1}", and "[:alpha:]" inside a set.
_PLAIN_TEXT = {"{": r"\{", "[": r"\["}
# To `re` a "²" is part of a word and a combining accent is not, and four more control characters are spaces.
_WORD = r"\p{L}\p{N}_"
_SPACE = r"\s\x1c-\x1f"
_CLASSES_IN_SET = {r"\w": _WORD, r"\s": _SPACE}
_CLASSES = {
    r"\w": f"[{_WORD}]",
    r"\W": f"[^{_WORD}]",
    r"\s": f"[{_SPACE}]",
    r"\S": f"[^{_SPACE}]",
    r"\b": f"(?:(?<=[{_WORD}])(?![{_WORD}])|(?<![{_WORD}])(?=[{_WORD}]))",
}


def rewrite(pattern: str) -> str:
    """Return a pattern that means to `regex` what this one means to `re`."""
    replacements = dict(_PLAIN_TEXT)
    replacements_in_set = dict(_PLAIN_TEXT)
    if not _ASCII_FLAG.search(pattern):
        replacements |= _CLASSES
        replacements_in_set |= _CLASSES_IN_SET

    def rewrite_in_set(token: re.Match[str]) -> str:
        return replacements_in_set.get(token[0], token[0])

    def rewrite_token(token: re.Match[str]) -> str:
        if token[0].startswith("["):
            return "[" + _TOKEN_IN_SET.sub(rewrite_in_set, token[0][1:])
        return replacements.get(token[0], token[0])

    is_verbose = re.compile(pattern).flags & re.VERBOSE
    tokens = f"{_TOKEN}|{_VERBOSE_COMMENT}" if is_verbose else _TOKEN
    return re.sub(tokens, rewrite_token, pattern)
