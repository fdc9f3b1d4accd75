"""The model of a stage's `tests`."""

import re
from datetime import date
from pathlib import PurePosixPath
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, model_validator

from ci_lib.config import fields
from ci_lib.config.fields import Many
from ci_lib.config.sections import Section
from ci_lib.config.validators import check_after_substitution, checked, matching

# Each has its code in ci_lib.testing.runners.
RunnerName = Literal["ctest", "gtest", "pytest", "programs"]
_RUNNERS_WITH_LABELS = ("ctest", "pytest")
_MOST_RETRIES = 10
# CTest is given only the chosen tests, and not under their names, so it must not choose or repeat any itself.
_KEY_FOR_CTEST_OPTION = {
    ("-R", "--tests-regex", "-I", "--tests-information", "--tests-from-file", "--rerun-failed"): "include",
    ("-E", "--exclude-regex", "--exclude-from-file"): "exclude",
    ("-L", "--label-regex"): "labels",
    ("-LE", "--label-exclude"): "exclude_labels",
    ("-j", "--parallel", "--resource-spec-file"): "workers",
    ("--repeat", "--repeat-until-fail"): "retries",
    ("--timeout",): "timeout",
    ("--test-dir", "--preset"): "path",
    ("--stop-on-failure",): "fail_fast",
}
_OPTION_NAME = re.compile(r"-[A-Za-z-]+")


def _check_date(text: str) -> None:
    try:
        is_date = date.fromisoformat(text).isoformat() == text
    except ValueError:
        is_date = False
    if not is_date:
        raise ValueError(f"{text!r} is not a date; write one like 2027-03-31")


def _date_as_text(value: object) -> object:
    return value.isoformat() if isinstance(value, date) else value


def _check_test_path(path: str) -> None:
    if not path.strip() or ".." in PurePosixPath(path).parts:
        raise ValueError(f"{path!r} is not a path in the workspace or an absolute one")


def _check_ctest_argument(argument: str) -> None:
    option = _OPTION_NAME.match(argument)
    for options, key in _KEY_FOR_CTEST_OPTION.items():
        if option and option[0] in options:
            raise ValueError(f"'args' cannot hold CTest's {option[0]}; use the key '{key}'")


def _require_suite_names(suites: object) -> object:
    if isinstance(suites, dict) and isinstance(suites.get("runner"), str):
        raise ValueError("each suite under 'tests' needs a name, as in tests: {all: {runner: ...}}")
    return suites


Date = Annotated[fields.Text, BeforeValidator(_date_as_text), checked(_check_date)]
IdGlob = Annotated[fields.VariableValue, check_after_substitution(matching(r"(?s).+", "a test's id or a glob"))]
TestPath = Annotated[fields.Text, check_after_substitution(_check_test_path)]


class Quarantine(Section):
    """Tests that still run and are shown, but fail nothing for a while."""

    test: IdGlob = Field(description="A test's id, or a glob over ids.")
    reason: fields.Line
    until: Date = Field(description="The last day on which a failure is excused, such as 2027-03-31.")


class Suite(Section):
    """Tests that one runner lists and runs."""

    runner: RunnerName
    package: fields.Name | None = Field(default=None, description="A package that was made with `ctest`.")
    path: Many[TestPath] = Field(
        default=[],
        description="A folder with a CTest file, globs of programs, or pytest's paths. An absolute path is under "
        "$CI_PREFIX.",
    )
    args: Many[fields.VariableValue] = Field(
        default=[], description="More arguments for ctest, pytest or the programs."
    )
    when: fields.Condition | None = None
    include: Many[IdGlob] = Field(default=[], description="Run only the tests whose ids match one of these globs.")
    exclude: Many[IdGlob] = Field(default=[], description="Leave out the tests whose ids match one of these globs.")
    labels: Many[IdGlob] = Field(default=[], description="Run only the tests with one of these labels or markers.")
    exclude_labels: Many[IdGlob] = Field(default=[], description="Leave out the tests with one of these.")
    timeout: fields.Duration | None = Field(default=None, description="The time limit of one test.")
    workers: fields.Count | None = Field(
        default=None, description="How many tests run at a time. Default: one for each GPU, or else for each core."
    )
    gpus_per_test: fields.Count = "1"
    retries: Annotated[int, Field(ge=0, le=_MOST_RETRIES)] = Field(
        default=0, description="How often a failed test runs again. If it then passes, it is flaky."
    )
    quarantine: Many[Quarantine] = []
    inherited: Literal["fail", "warn"] = Field(
        default="fail", description="What a failure that the main branch has too does to the stage of a change."
    )

    @model_validator(mode="after")
    def _check_keys(self) -> "Suite":
        if bool(self.package) == bool(self.path):
            raise ValueError("a suite needs either 'package' or 'path'")
        if self.package and self.runner != "ctest":
            raise ValueError(f"'package' goes with the runner ctest; give {self.runner} a 'path'")
        if self.runner == "ctest" and len(self.path) > 1:
            raise ValueError("the runner ctest takes one folder; give each folder a suite of its own")
        if (self.labels or self.exclude_labels) and self.runner not in _RUNNERS_WITH_LABELS:
            raise ValueError(f"the tests of {self.runner} have no labels; choose them with 'include' and 'exclude'")
        if self.path and all(path.startswith("!") for path in self.path):
            raise ValueError("a glob with '!' only takes files away, so 'path' needs one without it too")
        if self.runner == "ctest":
            for argument in self.args:
                _check_ctest_argument(argument)
        return self


Suites = Annotated[dict[fields.Name, Suite], BeforeValidator(_require_suite_names)]
