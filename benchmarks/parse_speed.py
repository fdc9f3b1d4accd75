"""Time and memory to read a 100 MB benchmark log, against a loop that splits each line. Exits with 1 on a miss.

    python benchmarks/parse_speed.py [--megabytes N]

The logs are synthetic. Times are the least CPU time of several rounds, in which the two take turns.
"""

import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import harness
from harness import MB

from ci_lib.config.benchmarks import Format, Metric
from ci_lib.perf.formats import read_rows

# Reading may take this many times as long as the loop.
LIMIT = 2.0
# The whole log may take this many times the memory of its first tenth.
MOST_GROWTH = 1.5
# A load without a limit is slow, so its log is kept this short.
UNLIMITED_LOG_BYTES = 5 * MB
KERNEL = "DeviceGemm_Xdl_CShuffle<Default, 256, 128, 128, 32, 8, 8> LoopScheduler: Default, PipelineVersion: v1"
ACCURACY = {"top1": Metric(pattern=r"\* +Acc@1 (\S+)", better="higher")}
LOSS = {"loss": Metric(pattern=r"Loss (\S+)", better="lower")}


class Load(NamedTuple):
    """A log that repeats `text`, which holds `rows` results. If it is `limited`, its time must be within LIMIT."""

    name: str
    format: Format
    metrics: dict[str, Metric]
    text: str
    rows: int
    limited: bool = True


def profiler_call(kernels: int) -> str:
    """Return what one call of ckProfiler prints. One kernel in five refuses the problem."""
    tensors = "".join(f"{name}: dim 2, lengths {{3840, 4096}}, strides {{4096, 1}}\n" for name in ("a", "b", "c"))
    trials = ""
    for number in range(kernels):
        if number % 5 == 0:
            trials += f"{KERNEL} does not support this problem\n"
        else:
            trials += f"Perf:    1.19332 ms, 107.977 TFlops, 79.0848 GB/s, {KERNEL}\n"
    problem = "ALayout =  RowMajor BLayout =  RowMajor M = 3840 N = 4096 K = 4096 StrideA = 1 StrideB = 1 StrideC = 1"
    best = f"Best Perf for datatype = f16 {problem} : 1.1 ms, 117.1 TFlops, 85.8 GB/s, {KERNEL}\n"
    return f"{tensors}found {kernels} instances\n{trials}{best}"


def epoch(steps: int) -> str:
    """Return what a training script prints in one epoch: a line for each step, and then the accuracy."""
    step = "Epoch: [3][ 120/5005]\tTime  0.153 ( 0.161)\tLoss 6.9078e+00 (6.9e+00)\tAcc@1  12.50 ( 11.9)\n"
    return step * steps + " *   Acc@1 75.312 Acc@5 92.514\n"


LOADS = [
    Load("100 kernels a call", "ckprofiler", {}, profiler_call(100), 1),
    Load("40 kernels a call", "ckprofiler", {}, profiler_call(40), 1),
    Load("a result in 100 lines", "regex", ACCURACY, epoch(99), 1),
    # Making a row costs more than splitting a line, so these show the worst and have no limit.
    Load("10 kernels a call", "ckprofiler", {}, profiler_call(10), 1, limited=False),
    Load("a result in each line", "regex", LOSS, epoch(99), 99, limited=False),
]


def split_lines(path: Path) -> None:
    with path.open() as file:
        for line in file:
            line.split()


def count_results(load: Load, path: Path, end: int | None = None) -> int:
    return sum(1 for row in read_rows(load.format, path, load.metrics, end=end) if row.readings)


def cpu_seconds(work: Callable[[], int | None], expected: int | None = None) -> float:
    """Return the CPU time of `work`, which must return `expected`."""
    start = time.process_time()
    harness.require(work() == expected, "the reader lost results")
    return time.process_time() - start


def peak_memory(load: Load, path: Path, end: int) -> int:
    """Return the most bytes that Python holds while it reads the log up to the offset `end`."""
    tracemalloc.start()
    try:
        count_results(load, path, end)
        _, peak = tracemalloc.get_traced_memory()
        return peak
    finally:
        tracemalloc.stop()


def measure(load: Load, size: int, rounds: int) -> bool:
    if not load.limited:
        size = UNLIMITED_LOG_BYTES
    repeats = size // len(load.text) + 1
    with harness.scratch() as folder:
        path = folder / "perf.log"
        with path.open("w") as file:
            file.writelines(load.text for _ in range(repeats))
        loop_seconds, reader_seconds = harness.best(
            rounds,
            lambda: cpu_seconds(partial(split_lines, path)),
            lambda: cpu_seconds(partial(count_results, load, path), expected=repeats * load.rows),
        )
        tenth_peak = peak_memory(load, path, size // 10)
        whole_peak = peak_memory(load, path, size)
    is_fast = not load.limited or reader_seconds <= LIMIT * loop_seconds
    is_small = whole_peak <= MOST_GROWTH * tenth_peak
    speed = f"{size / MB:.0f} MB in {reader_seconds:.2f} s, {reader_seconds / loop_seconds:.2f} times the loop"
    limit = f"limit {LIMIT:g}" if load.limited else "no limit"
    memory = f"peak {whole_peak / MB:.1f} MB ({tenth_peak / MB:.1f} for a tenth)"
    return harness.verdict(is_fast and is_small, f"{load.format}, {load.name}: {speed} ({limit}), {memory}")


def main() -> int:
    parser = harness.parser(__doc__, rounds=3)
    parser.add_argument("--megabytes", type=int, default=100, help="the size of each log that has a limit")
    options = parser.parse_args()
    verdicts = [measure(load, options.megabytes * MB, options.rounds) for load in LOADS]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
