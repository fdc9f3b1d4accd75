"""Sets Jinja up for the report's templates: how values are escaped, and which filters a template may use."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import jinja2
from jinja2.ext import Extension

from ci_lib.perf import verdicts
from ci_lib.report import escaping, statuses, summary, test_text
from ci_lib.report.benchmarks import case_counts
from ci_lib.report.failure_history import describe_history
from ci_lib.report.plots import draw_plot
from ci_lib.report.timeline import with_shards
from ci_lib.results.inherited import describe_inherited, describe_new
from ci_lib.system.cancellation import format_seconds
from ci_lib.system.wording import plural, short_commit

# A template is compiled when it is first included, so a run pays only for the sections that it has.
TEMPLATES = Path(__file__).with_name("templates")

_INDENTATION = re.compile(r"^ +", re.MULTILINE)


def render_page(name: str, variables: Mapping[str, object], folder: Path = TEMPLATES) -> str:
    return _environment(folder).get_template(name).render(variables)


class _StripIndentation(Extension):
    """Removes a template's indentation, which a page with a thousand rows would repeat a thousand times."""

    def preprocess(self, source: str, name: str | None, filename: str | None = None) -> str:
        return _INDENTATION.sub("", source)


def _make_visible(value: object) -> object:
    """Spell out the invisible characters of a value. Every value passes through here before it is escaped."""
    # What a macro returns has been through here already, and must not be escaped again.
    if isinstance(value, str) and not hasattr(value, "__html__"):
        return escaping.visible(value)
    return value


@cache
def _environment(folder: Path) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        extensions=[_StripIndentation],
        autoescape=True,
        finalize=_make_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        auto_reload=False,
        # Optimizing costs more than it saves in a template that is used once.
        optimized=False,
    )
    environment.globals.update(marks=statuses.MARKS, draw_plot=draw_plot)
    environment.filters.update(
        attempts=test_text.describe_attempts,
        case_counts=case_counts,
        change=verdicts.describe_change,
        duration=format_seconds,
        file_link=escaping.file_link,
        history=describe_history,
        inherited_failures=describe_inherited,
        new_failures=describe_new,
        on_one_line=test_text.on_one_line,
        name_some_stages=summary.name_some_stages,
        plural=plural,
        quantity=verdicts.quantity,
        short_commit=short_commit,
        shortened=escaping.shortened,
        shown_status=statuses.shown_status,
        start_and_end=test_text.start_and_end,
        test_counts=test_text.describe_counts,
        test_name=test_text.name_of,
        thousands="{:,}".format,
        verdict=verdicts.describe_verdict,
        web_link=escaping.web_link,
        with_shards=with_shards,
    )
    environment.tests.update(replayable=summary.is_replayable)
    return environment
