"""The size and speed of a history of 1,000 builds of 8,000 files each. Exits with 1 on a miss.

python benchmarks/history_of_builds.py
"""

import random
import sys
import time
from collections.abc import Callable
from datetime import timedelta

import harness

from ci_lib.costs.access import add_builds, read_builds
from ci_lib.costs.model import Build, BuildRecord, CompiledFile, StageName
from ci_lib.costs.reader import Reader
from ci_lib.database.model import Database
from ci_lib.results.run import now

BUILDS = 1_000
FILES = 8_000
MOST_BYTES_FOR_A_TIME = 4
# The last tenth of the builds may take this many times as long to record as the first.
MOST_SLOWDOWN = 2
STAGE = StageName("bench", "", "build")


def file_numbered(number: int) -> CompiledFile:
    folder = f"library/src/tensor_operation_instance/gpu/operation_{number // 40}"
    name = f"device_xdl_instance_{number}.cpp"
    return CompiledFile(f"{folder}/{name}", f"build/{folder}/CMakeFiles/instances.dir/{name}.o")


def record_of(number: int, files: list[CompiledFile]) -> BuildRecord:
    """Return a build with no cache hits, in which one file has been replaced by another."""
    rng = random.Random(number)
    times = {file: round(rng.lognormvariate(4, 1), 3) for file in files[number : number + FILES]}
    started = now() - timedelta(hours=BUILDS - number)
    return BuildRecord(STAGE, Build(run=str(number), started=started, package_sizes={"library": 10**9}), times)


def processor_seconds(function: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def read_one_file(reader: Reader) -> None:
    source = file_numbered(FILES - 1).source
    times = list(reader.times_of_source(STAGE, reader.stage_ids(STAGE.pipeline)[STAGE], source))
    harness.require(len(times) == BUILDS, f"the file has only {len(times)} times")


def read_totals(reader: Reader) -> None:
    builds = reader.builds(reader.stage_ids(STAGE.pipeline)[STAGE])
    harness.require(len(builds) == BUILDS, f"there are only {len(builds)} builds")


def main() -> int:
    harness.parser(__doc__).parse_args()
    files = [file_numbered(number) for number in range(FILES + BUILDS)]
    with harness.scratch() as folder:
        path = folder / "history.sqlite"
        database = Database(f"sqlite:///{path}")
        add_builds(database, [])
        seconds = [processor_seconds(add_builds, database, [record_of(number, files)]) for number in range(BUILDS)]
        size = path.stat().st_size
        print(f"     the sizes and totals are read in {processor_seconds(read_builds, database, read_totals):.2f} s")
        print(f"     one file's times are read in {processor_seconds(read_builds, database, read_one_file):.2f} s")

    tenth = BUILDS // 10
    first_mean = sum(seconds[:tenth]) / tenth
    last_mean = sum(seconds[-tenth:]) / tenth
    bytes_for_a_time = size / (BUILDS * FILES)
    size_text = f"the history has {size / harness.MB:.1f} MB, or {bytes_for_a_time:.1f} bytes for each time"
    targets_met = [
        harness.ratio("recording a late build", last_mean, "an early one", first_mean, MOST_SLOWDOWN),
        harness.verdict(bytes_for_a_time < MOST_BYTES_FOR_A_TIME, size_text),
    ]
    return 0 if all(targets_met) else 1


if __name__ == "__main__":
    sys.exit(main())
