"""Tables whose cells hold text from logs or from a store, which must not be able to control the terminal."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence

import click

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def table_lines(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return one line of aligned columns for each row. Control characters, such as newlines, become spaces."""
    from ci_lib.report.text import table

    printable_rows = []
    for row in rows:
        printable_rows.append([_CONTROL_CHARACTER.sub(" ", cell) for cell in row])
    return table(printable_rows)


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        click.echo("\n".join(table_lines([headings, *rows])))


def print_json(objects: Iterable[Mapping[str, object]]) -> None:
    """Print a list with one object on each line."""
    lines = ",".join(f"\n  {json.dumps(item)}" for item in objects)
    click.echo(f"[{lines}\n]" if lines else "[]")
