"""How well each runner uses eight stand-in GPUs, without history and with it. Exits with 1 on a miss.

    python benchmarks/gpu_workers.py [--runner NAME] [--seconds SECONDS]

The tests sleep for uneven times, and each fails if another holds its card. The time is that of the whole stage, with
its GPU check and its listing. The serial time is the sum of the sleeps.
"""

import os
import random
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import harness
import suites

GPU_COUNT = 8
TEST_COUNT = 240
MOST_TIMES_AN_EIGHTH = 1.2

# The keys of a stage, and the files of its project.
Setup = tuple[dict[str, object], dict[str, str]]

_PYTEST_SOURCE = """
import os, time, pytest

@pytest.mark.parametrize("milliseconds", {milliseconds})
def test_kernel(milliseconds):
    card = os.environ["CARDS"] + "/" + os.environ["ROCR_VISIBLE_DEVICES"]
    os.mkdir(card)
    time.sleep(milliseconds / 1000)
    os.rmdir(card)
"""


def uneven_milliseconds(serial_seconds: float) -> list[int]:
    """Return seeded durations in no order, of which the longest is about a hundred times the shortest."""
    generator = random.Random(0)
    weights = [100 ** generator.random() for _ in range(TEST_COUNT)]
    return [max(1, round(1000 * serial_seconds * weight / sum(weights))) for weight in weights]


def _programs(milliseconds: Sequence[int]) -> dict[str, str]:
    # With --nonblock, flock fails if another test holds the card.
    script = '#!/bin/sh\nexec flock --nonblock "$CARDS/${{ROCR_VISIBLE_DEVICES:?}}.lock" sleep {seconds}\n'
    return {f"t/test_{number}": script.format(seconds=each / 1000) for number, each in enumerate(milliseconds)}


def programs_setup(_folder: Path, milliseconds: Sequence[int]) -> Setup:
    return {"tests": {"all": {"runner": "programs", "path": "t/*"}}}, _programs(milliseconds)


def ctest_setup(_folder: Path, milliseconds: Sequence[int]) -> Setup:
    files = _programs(milliseconds)
    files["CTestTestfile.cmake"] = suites.ctest_file([f"./{name}" for name in files])
    return {"tests": {"all": {"runner": "ctest", "path": "."}}}, files


def gtest_setup(folder: Path, milliseconds: Sequence[int]) -> Setup:
    return suites.gtest_stage(suites.compile_gtest_program(folder), folder / "cases.txt", milliseconds), {}


def pytest_setup(_folder: Path, milliseconds: Sequence[int]) -> Setup:
    files = {"t/test_kernels.py": _PYTEST_SOURCE.format(milliseconds=list(milliseconds))}
    return {"tests": {"all": {"runner": "pytest", "path": "t"}}}, files


SETUPS: dict[str, Callable[[Path, Sequence[int]], Setup]] = {
    "ctest": ctest_setup,
    "gtest": gtest_setup,
    "pytest": pytest_setup,
    "programs": programs_setup,
}


def stand_in_for_gpus(folder: Path) -> None:
    """Put a `rocminfo` with eight cards on the PATH, and give the tests a folder in which to claim them."""
    agents = [
        f"*******\nAgent {number}\n*******\n  Name: gfx942\n  Uuid: GPU-{number:016x}\n  Device Type: GPU\n"
        for number in range(1, GPU_COUNT + 1)
    ]
    folder.mkdir()
    (folder / "rocminfo").write_text(f"#!/bin/sh\ncat <<END\n{''.join(agents)}*** Done ***\nEND\n")
    (folder / "rocminfo").chmod(0o755)
    suites.put_on_path(folder)
    os.environ["CARDS"] = str(folder)


def measure(folder: Path, runner: str, milliseconds: Sequence[int]) -> bool:
    stage, files = SETUPS[runner](folder, milliseconds)
    project = suites.project_with(folder / runner, {**stage, "gpu": {"vendor": "amd", "count": "all"}}, files)
    # Each runner starts with no history.
    os.environ["CI_LIB_HOME"] = str(folder / f"{runner}-home")
    an_eighth = sum(milliseconds) / 1000 / GPU_COUNT
    verdicts = []
    for run in ("without history", "with history"):
        suites.run_all(project, TEST_COUNT)
        has_estimate = "at a time, about" in (project.latest / "logs/test.log").read_text()
        harness.require(has_estimate == (run == "with history"), f"the run was not one {run}")
        seconds = project.results()["test"]["seconds"]
        verdicts.append(harness.ratio(f"{runner}, {run}", seconds, "an eighth", an_eighth, MOST_TIMES_AN_EIGHTH))
    return all(verdicts)


def main() -> int:
    parser = harness.parser(__doc__)
    parser.add_argument("--runner", choices=SETUPS, help="default: each")
    parser.add_argument("--seconds", type=float, default=240, help="the serial time (default: %(default)s)")
    options = parser.parse_args()
    runners = [options.runner] if options.runner else list(SETUPS)
    with harness.scratch() as folder:
        stand_in_for_gpus(folder / "gpus")
        suites.use_own_pytest()
        verdicts = [measure(folder, runner, uneven_milliseconds(options.seconds)) for runner in runners]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
