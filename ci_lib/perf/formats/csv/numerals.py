"""Numbers in a table, whose decimal mark may be a point or a comma."""

import re

from ci_lib.perf.formats.text import NUMBER, excerpt

_DECIMAL_MARKS = (".", ",")
_PLAIN_NUMBER = re.compile(NUMBER)
# In 1,234 and in 1.234 the mark may set off either the decimals or the thousands.
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# A number with grouped thousands, by its decimal mark. The other mark, a space or an apostrophe sets off the groups.
_GROUPED_NUMBER = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(?:[, '\u2019]\d{3})+(?:\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(?:[. '\u2019]\d{3})+(?:,\d*)?"),
}
_SWAP_COMMA_AND_POINT = str.maketrans(",.", ".,")


def is_number(text: str) -> bool:
    """Return whether the text is a number with either decimal mark."""
    return any(_value_with_mark(text, mark) is not None for mark in _DECIMAL_MARKS)


def decimal_mark_of(text: str) -> str | None:
    """Return the decimal mark that makes a number of the text, or None if neither does or both do."""
    marks = [mark for mark in _DECIMAL_MARKS if _value_with_mark(text, mark) is not None]
    if len(marks) == 1:
        return marks[0]
    return None


def parse_number(text: str, marks_in_table: set[str], delimiter: str) -> float:
    """Return the value of a cell. `marks_in_table` holds the decimal marks of the table's unambiguous numbers.

    Raises ValueError, with a message that completes the sentence "The value is ...".
    """
    if not text:
        raise ValueError("empty")
    if _AMBIGUOUS_NUMBER.fullmatch(text):
        mark = _mark_of_ambiguous_number(text, marks_in_table, delimiter)
    else:
        mark = decimal_mark_of(text) or "."
    value = _value_with_mark(text, mark)
    if value is None:
        raise ValueError(f"{excerpt(text, 40)!r}, which is not a number")
    return value


def _mark_of_ambiguous_number(text: str, marks_in_table: set[str], delimiter: str) -> str:
    """Settle the decimal mark by the table's other numbers, or else by its delimiter. Never guess beyond that."""
    if len(marks_in_table) == 1:
        [mark] = marks_in_table
        return mark
    # Spreadsheets put semicolons between the cells in those countries where the comma is the decimal mark.
    usual_mark = "," if delimiter == ";" else "."
    if not marks_in_table and usual_mark in text:
        return usual_mark
    raise ValueError(
        f"{text!r}, which may have a decimal mark or a thousands mark; say which with 'csv: {{decimal_mark: ...}}'"
    )


def _value_with_mark(text: str, decimal_mark: str) -> float | None:
    """Return the value of the text if it has this decimal mark, or None if it is then no number."""
    text = text.replace("\N{MINUS SIGN}", "-")
    # This turns the narrow and the non-breaking spaces between groups into plain ones.
    text = " ".join(text.split())
    if _GROUPED_NUMBER[decimal_mark].fullmatch(text):
        text = re.sub(rf"[^-\d{decimal_mark}]", "", text)
    if decimal_mark == ",":
        text = text.translate(_SWAP_COMMA_AND_POINT)
    if _PLAIN_NUMBER.fullmatch(text):
        return float(text)
    return None
