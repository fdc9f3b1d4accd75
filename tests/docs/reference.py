"""Writes docs/reference/commands.md from the commands' own help: python -m tests.docs.reference"""

import inspect
import re

import click

from ci_lib.cli import cli
from tests.support.project import ROOT

PAGE = ROOT / "docs/reference/commands.md"
INTRODUCTION = """# Commands

<!-- Written by `make docs` from the commands' own help. -->

This page lists every command with its options. Each command's `--help` prints the same. The `agent` commands are
there for the Jenkinsfile to call, so you will not need them.

Every command takes `--debug`, which shows tracebacks. Those that read the configuration take `-f FILE`. Repeat it
to [lay each file over the one before](configuration.md#overlays). Both may also stand before the command's name.

| Exit status | Meaning |
|---|---|
| 0 | The command succeeded, or the run passed. |
| 1 | A stage failed, a benchmark regressed, or the Jenkinsfile is stale. |
| 2 | The command line or the configuration is wrong. |
| 3 | The machine or a service is broken. If a stage also failed, the status is 1. |
| 129, 130, 143 | A signal interrupted the command. |
"""
# The introduction describes these once, for all commands.
COMMON_OPTIONS = ("file", "debug")


def runnable_commands(command, path):
    """Yield each command that is not a group, with the words that call it."""
    if not isinstance(command, click.Group):
        yield path, command
        return
    context = click.Context(command)
    for name in command.list_commands(context):
        yield from runnable_commands(command.get_command(context, name), f"{path} {name}")


def as_markdown(help_text):
    """Escape what Markdown would take for an HTML tag, as in PR-<n>. Code spans need no escaping."""
    return re.sub(r"(`[^`]*`)|<", lambda match: match[1] or "&lt;", help_text)


def with_choices_in_braces(flags):
    """Turn [a|b] into {a,b}. In a table, GitHub and MkDocs do not agree on how to escape a bar in a code span."""
    return re.sub(r"\[(\S+\|\S+)\]", lambda match: "{" + match[1].replace("|", ",") + "}", flags)


def option_rows(command, context):
    rows = []
    for parameter in command.params:
        if not isinstance(parameter, click.Option) or parameter.hidden or parameter.name in COMMON_OPTIONS:
            continue
        flags, help_text = parameter.get_help_record(context)
        one_line = " ".join(help_text.split())
        meaning = as_markdown(one_line).replace("|", "\\|")
        rows.append(f"| `{with_choices_in_braces(flags)}` | {meaning} |")
    return rows


def section(path, command):
    """Return the lines that describe one command."""
    context = click.Context(command, show_default=True)
    _options_placeholder, *arguments = command.collect_usage_pieces(context)
    usage = " ".join([path, *arguments])
    # A line with only a backspace tells click not to fill the next paragraph.
    description = inspect.cleandoc(command.help).replace("\b\n", "")
    lines = ["", f"## `{usage}`", "", as_markdown(description)]
    rows = option_rows(command, context)
    if rows:
        lines += ["", "| Option | Meaning |", "|---|---|", *rows]
    return lines


def page():
    lines = []
    for path, command in runnable_commands(cli, "ci-lib"):
        lines += section(path, command)
    return INTRODUCTION + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
