"""Checks Jenkins' cron lines, which add `H` to the usual syntax and lack its names for days and months.

`H` stands for a value that Jenkins picks by hashing the job's name, so that jobs do not all start at once.
"""

import re
from typing import NamedTuple

from ci_lib.config.problems import quoted


class _Field(NamedTuple):
    name: str
    lowest: int
    highest: int
    # For a bare `H`, Jenkins picks only among the days that every month and every week has.
    highest_hashed: int


_FIELDS = (
    _Field("minute", lowest=0, highest=59, highest_hashed=59),
    _Field("hour", lowest=0, highest=23, highest_hashed=23),
    _Field("day of month", lowest=1, highest=31, highest_hashed=28),
    _Field("month", lowest=1, highest=12, highest_hashed=12),
    _Field("day of week", lowest=0, highest=7, highest_hashed=6),
)
_ALIASES = ("@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly")

_NUMBER = "[0-9]{1,9}"
_RANGE = f"{_NUMBER}-{_NUMBER}"
_TERM = re.compile(rf"(\*|H|H\({_RANGE}\)|{_RANGE})(/{_NUMBER})?|{_NUMBER}")


def check_cron(line: str) -> None:
    """Raise ValueError if Jenkins would reject this cron line."""
    if line in _ALIASES:
        return
    try:
        _check_fields(line)
    except ValueError as error:
        raise ValueError(f"bad cron line {quoted(line)}: {error}") from None


def _check_fields(line: str) -> None:
    field_texts = re.split(r"[ \t]+", line.strip(" \t"))
    if len(field_texts) != len(_FIELDS):
        raise ValueError("it needs five fields: minute, hour, day of month, month, day of week")
    for text, field in zip(field_texts, _FIELDS, strict=True):
        for term in text.split(","):
            _check_term(term, field)


def _check_term(term: str, field: _Field) -> None:
    """Check one of the comma-separated parts of a field, such as `5`, `1-5` or `H(0-29)/10`."""
    if not _TERM.fullmatch(term):
        raise ValueError(f"{term!r} is no {field.name}; write a number, a-b, * or H, the last three with /step")
    values, _, step = term.partition("/")
    bounds = [int(number) for number in re.findall(_NUMBER, values)]
    for bound in bounds:
        if not field.lowest <= bound <= field.highest:
            raise ValueError(f"the {field.name} runs from {field.lowest} to {field.highest}")
    if bounds != sorted(bounds):
        raise ValueError(f"the range {term!r} runs backwards")
    if step:
        _check_step(term, int(step), bounds, field)


def _check_step(term: str, step: int, bounds: list[int], field: _Field) -> None:
    is_hashed = term.startswith("H")
    if bounds:
        span = bounds[1] - bounds[0] + 1
    elif is_hashed:
        span = field.highest_hashed - field.lowest + 1
    else:
        span = field.highest - field.lowest + 1
    if step < 1 or (is_hashed and step > span):
        raise ValueError(f"the step in {term!r} must be from 1 to {span}")
