"""The model of a stage's `benchmarks`."""

import math
import re
from typing import Annotated, Literal

from pydantic import Discriminator, Field, Tag, model_validator

from ci_lib.config import fields
from ci_lib.config.fields import Many, OneOrMore
from ci_lib.config.sections import MAPPING_TAG, TEXT_TAG, Section

Format = Literal[
    "ckprofiler",
    "hiptensor",
    "rpp",
    "dpbench",
    "whisper",
    "google-benchmark",
    "nvbench",
    "pytest-benchmark",
    "csv",
    "regex",
]
# These formats have no metrics of their own: `metrics` defines them.
_USER_DEFINED_FORMATS = ("regex", "csv")
# The one axis of a benchmark that has `case_names`.
CALL_AXIS = "CALL"
NAME_COLUMNS_HINT = "list the columns that name a row in 'csv: {name_columns: [...]}'"


class Files(Section):
    """An axis with one value for each matching file of the workspace."""

    files: OneOrMore[fields.Glob]


class Command(Section):
    """An axis with one value for each line that a script prints. The script runs in the stage, after its steps."""

    command: fields.Script


class Metric(Section):
    """Defines a metric of the format `regex` or `csv`, or adjusts a metric of another format."""

    pattern: fields.Regex | None = Field(
        default=None, description="For regex, its group captures the number. For csv, it finds the number's column."
    )
    unit: fields.Line | None = None
    better: Literal["higher", "lower"] | None = None
    take: Literal["last", "best", "median"] | None = Field(
        default=None, description="Which value counts if one case gives several."
    )
    min: fields.Number | None = Field(default=None, description="A lower value fails the stage, whatever history says.")
    max: fields.Number | None = Field(
        default=None, description="A higher value fails the stage, whatever history says."
    )
    tolerance: fields.Share | None = Field(default=None, description="The smallest slowdown that counts, such as 5%.")
    optional: bool = Field(default=False, description="If true, some results may lack it, though not all.")

    @model_validator(mode="after")
    def _check_bounds(self) -> "Metric":
        if not self.min or not self.max:
            return self
        has_placeholder = "${" in self.min or "${" in self.max
        if not has_placeholder and float(self.min) > float(self.max):
            raise ValueError("'min' is above 'max', so no value could pass")
        return self


class CsvLayout(Section):
    """Settles what a table leaves open."""

    name_columns: Many[fields.Line] | None = Field(
        default=None, description="The headings of the columns that name a row. Rows of one name are repeats."
    )
    summary_rows: Many[fields.Line] | None = Field(
        default=None, description="The labels of the rows that only sum up others, and are not judged."
    )
    decimal_mark: Literal[".", ","] | None = Field(default=None, description="It settles what 1,234 and 1.234 mean.")


# pydantic puts this into the location of an error, like the tags of `sections`.
COMMAND_TAG = "<command>"


def _tag_of(axis: object) -> str:
    if isinstance(axis, Command) or (isinstance(axis, dict) and "command" in axis):
        return COMMAND_TAG
    if isinstance(axis, Files | dict):
        return MAPPING_TAG
    return TEXT_TAG


Axis = Annotated[
    Annotated[OneOrMore[fields.ShortText], Tag(TEXT_TAG)]
    | Annotated[Files, Tag(MAPPING_TAG)]
    | Annotated[Command, Tag(COMMAND_TAG)],
    Discriminator(_tag_of),
]
CaseAxes = Annotated[dict[fields.SecretName, Axis], Field(min_length=1)]


class Benchmark(Section):
    """A script that is run once for each case, and how to read what it measured."""

    run: fields.Script
    format: Format
    cases: Many[CaseAxes] = Field(
        default=[],
        description="Maps each axis to its values, or is a list of such mappings. The script gets axes as variables.",
    )
    case_names: Literal["ck"] | None = Field(
        default=None, description="With ck, the axis CALL holds the calls of the Composable Kernel suite of this name."
    )
    when: fields.Condition | None = None
    result_files: Many[fields.Glob] = Field(default=[], description="Files to read in place of the script's output.")
    metrics: dict[fields.Line, Metric] = {}
    csv: CsvLayout | None = None
    timed: bool = Field(default=True, description="If false, look for the format's failures, and measure nothing.")
    remeasure: Annotated[int, Field(ge=0, le=100)] | None = Field(
        default=None, description="The most further samples of a suspect case. 0 suits work too long to repeat."
    )
    strict: fields.Condition | None = Field(
        default=None, description="While this holds, a result fails unless history shows that it kept its speed."
    )

    @model_validator(mode="after")
    def _check_metrics(self) -> "Benchmark":
        if self.format in _USER_DEFINED_FORMATS:
            self._require_metric_definitions()
        else:
            self._refuse_patterns()
        return self

    @model_validator(mode="after")
    def _check_csv(self) -> "Benchmark":
        if self.csv and self.format != "csv":
            raise ValueError("'csv' goes with the format csv")
        return self

    @model_validator(mode="after")
    def _check_case_names(self) -> "Benchmark":
        axis_names = {name for axes in self.cases for name in axes}
        if self.case_names and axis_names != {CALL_AXIS}:
            raise ValueError(f"with 'case_names', 'cases' must have the axis {CALL_AXIS} and no other")
        return self

    def _require_metric_definitions(self) -> None:
        if not self.metrics:
            raise ValueError(f"the format {self.format} needs 'metrics'")
        for name, metric in self.metrics.items():
            if not metric.better:
                raise ValueError(f"metric {name!r} needs 'better': higher or lower")
            if self.format == "regex" and not _may_capture(metric.pattern):
                raise ValueError(f"metric {name!r} needs a 'pattern' with a group around the number")

    def _refuse_patterns(self) -> None:
        for name, metric in self.metrics.items():
            if metric.pattern:
                raise ValueError(f"metric {name!r}: 'pattern' goes with the formats regex and csv")

    def count_cases(self) -> int:
        """Return the number of cases as written, repeats included. Files or a command count as one value."""
        if not self.cases:
            return 1
        total = 0
        for axes in self.cases:
            total += math.prod(len(axis) for axis in axes.values() if isinstance(axis, list))
        return total


def _may_capture(pattern: str | None) -> bool:
    if pattern is None:
        return False
    if "${" in pattern:
        # It cannot be compiled yet, and is checked again once its placeholders are filled.
        return True
    return re.compile(pattern).groups > 0
