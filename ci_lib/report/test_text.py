"""The words in which every form of the report describes tests. What a test printed comes out as plain text."""

from ci_lib.logs.escapes import ANSI_ESCAPE
from ci_lib.report.escaping import shortened, visible
from ci_lib.results.run import TestCounts
from ci_lib.results.tests import Cause, TestResult
from ci_lib.system.cancellation import format_seconds
from ci_lib.system.wording import one_line, plural

# A shorter time would be shown as "0s".
NOTICEABLE_SECONDS = 0.1

# These are in characters.
_LONGEST_CAUSE = 40
_LONGEST_ONE_LINE = 200
LONGEST_ON_BASE = 600

# The end of an output is more likely than its start to say what went wrong.
_SHARE_OF_START = 0.25


def describe_counts(counts: TestCounts) -> str:
    """Return "1,276 tests passed, 2 flaky, 6 skipped". The numbers add up to the total."""
    parts = [f"{plural(counts.passed, 'test')} passed"]
    if counts.failed:
        parts.append(f"{counts.failed:,} failed")
    if counts.inherited:
        parts.append(f"{counts.inherited:,} inherited")
    parts.append(describe_other_counts(counts))
    return ", ".join(part for part in parts if part)


def describe_other_counts(counts: TestCounts) -> str:
    """Return the numbers of the tests that neither passed nor failed: "2 flaky, 6 skipped"."""
    numbers = {
        "flaky": counts.flaky,
        "quarantined": counts.quarantined,
        "skipped": counts.skipped,
        "not run": counts.not_run,
        "unchanged": counts.unchanged,
    }
    return ", ".join(f"{number:,} {status}" for status, number in numbers.items() if number)


def describe_attempts(test: TestResult) -> str:
    """Return how a test went, beyond its status: "timeout, 30m, 2 attempts". It is empty if none of that stands out."""
    parts = []
    if test.cause and test.cause != Cause.FAILURE:
        parts.append(name_of(test.cause, _LONGEST_CAUSE))
    if test.seconds >= NOTICEABLE_SECONDS:
        parts.append(format_seconds(test.seconds))
    if test.attempts > 1:
        parts.append(plural(test.attempts, "attempt"))
    return ", ".join(parts)


def name_of(test_id: str, most: int = 300) -> str:
    """Return an id as one line of at most `most` characters, with nothing in it hidden."""
    spelt_out = visible(test_id).replace("\n", r"\n").replace("\t", r"\t")
    return shortened(spelt_out, most)


def plain(output: str) -> str:
    """Return what a test printed without its colours, and with its other invisible characters spelt out."""
    without_escapes = ANSI_ESCAPE.sub("", output)
    return visible(without_escapes.replace("\r\n", "\n")).strip("\n").rstrip()


def on_one_line(message: str, most: int = _LONGEST_ONE_LINE) -> str:
    """Return the start of a message as one short line. Its first line alone may be no more than a file's name."""
    words = plain(message).split()
    return one_line(" ".join(words), most)


def first_lines(message: str, count: int, longest: int) -> list[str]:
    """Return the first `count` lines of a message, each of at most `longest` characters, and a note if it has more."""
    lines = plain(message).splitlines()
    shown_lines = [shortened(line, longest) for line in lines[:count]]
    if len(lines) > count:
        shown_lines.append(f"[... {plural(len(lines) - count, 'more line')}]")
    return shown_lines


def last_lines(output: str, count: int, longest: int) -> list[str]:
    """Return the last `count` lines of an output, each of at most `longest` characters, and a note if it has more."""
    lines = plain(output).splitlines()
    shown_lines = [shortened(line, longest) for line in lines[-count:]]
    if len(lines) > count:
        shown_lines.insert(0, "[...]")
    return shown_lines


def start_and_end(output: str, most: int) -> str:
    """Return an output, without its middle if it has more than `most` characters."""
    text = plain(output)
    if len(text) <= most:
        return text
    start_length = int(most * _SHARE_OF_START)
    end_length = most - start_length
    return f"{text[:start_length]}\n[...]\n{text[-end_length:]}"
