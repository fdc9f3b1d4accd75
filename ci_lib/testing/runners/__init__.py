"""The test runners, by their names in `ci.yaml`."""

from ci_lib.testing.runners.base import Runner
from ci_lib.testing.runners.ctest import CTestRunner
from ci_lib.testing.runners.gtest import GoogleTestRunner
from ci_lib.testing.runners.programs import ProgramsRunner
from ci_lib.testing.runners.pytest import PytestRunner

RUNNERS: dict[str, type[Runner]] = {
    "ctest": CTestRunner,
    "gtest": GoogleTestRunner,
    "pytest": PytestRunner,
    "programs": ProgramsRunner,
}
