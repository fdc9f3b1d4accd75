"""Prints and stores results as dpbench does, and always exits with 0. A time spells out its device and preset."""

import argparse
import logging
import os
import runpy
import sqlite3
import time
from contextlib import closing
from pathlib import Path

# The real one's migrations put the current folder first on the path, and the frameworks' processes inherit that.
PACKAGE = Path("dpbench") if Path("dpbench").is_dir() else Path(__file__).parents[1]
DEVICES = {"level_zero:gpu:0": 1000, "opencl:gpu:0": 2000, "opencl:cpu:0": 3000, "level_zero:gpu:1": 4000}
PRESETS = {"S": 1, "M": 2, "L": 3}
FRAMEWORKS = ("dpnp", "numba_dpex_k", "sycl")
TABLES = """
    CREATE TABLE IF NOT EXISTS runs (id INTEGER PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS results (id INTEGER PRIMARY KEY, run_id, benchmark, implementation, error_state,
        validated, problem_preset, median_exec_time, min_exec_time, max_exec_time);
"""


def parse_arguments():
    parser = argparse.ArgumentParser()
    parser.add_argument("-b", dest="benchmarks", default="")
    parser.add_argument("-i", dest="implementations", required=True)
    parser.add_argument("-d", dest="database", required=True)
    run = parser.add_subparsers(required=True).add_parser("run")
    run.add_argument("-p", dest="preset", choices=PRESETS)
    run.add_argument("-r", dest="repeats", type=int)
    run.add_argument("--sycl-device", choices=DEVICES)
    return parser.parse_args()


def wait_for_other_runs():
    """Wait until MEETING_SIZE runs are here, so that they surely overlap."""
    if folder := os.getenv("MEETING"):
        Path(folder, str(os.getpid())).touch()
        while len(os.listdir(folder)) < int(os.environ["MEETING_SIZE"]):
            time.sleep(0.05)


def find_function(benchmark, implementation):
    folder = PACKAGE / "benchmarks/default" / benchmark
    extension = folder / f"{benchmark}_sycl_native_ext"
    if implementation == "sycl" and extension.exists():
        path = extension / "compiled.py"
    else:
        path = folder / f"{benchmark}_{implementation}.py"
        if not path.exists():
            return None
    try:
        return runpy.run_path(str(path))[benchmark]
    except (ImportError, OSError) as error:
        logging.warning("Could not import module: %s", error)
        return None


def execute(configuration, implementation):
    """Return the state that is stored, and the message, which is only printed."""
    function = find_function(configuration.stem, implementation)
    _, _, expected_failures = configuration.read_text().partition("expected_failure_implementations")
    if f'"{implementation}"' in expected_failures:
        return "Failed Execution", "Expected failure"
    if function is None:
        return "Unimplemented", "Unimplemented"
    try:
        answer = function()
    except Exception:
        logging.exception("Benchmark execution failed at the warmup step.")
        return "Failed Execution", "Execution failed"
    # The stand-in for dpctl does not know the processor.
    is_miscompiled = implementation == "sycl" and "CL_CONFIG_CPU_TARGET_ARCH" not in os.environ
    if answer != "right" or is_miscompiled:
        return "Failed Validation", "Validation failed"
    return "Success", ""


def result_row(configuration, implementation, arguments):
    state, message = execute(configuration, implementation)
    print(f"{'=' * 16} implementation {implementation} {'=' * 24}\nimplementation: {implementation}")
    if state == "Success":
        validated = "Success"
        duration = DEVICES[arguments.sycl_device] + PRESETS[arguments.preset]
        for statistic in "max", "min", "median":
            print(f"{statistic} execution times: {duration / 1000}μs ({duration} ns)")
        print(f"preset: {arguments.preset}\nvalidated: Success")
    else:
        validated = "Fail"
        duration = 0
        print(f"error states: ErrorCodes.{state.upper().replace(' ', '_')}\nerror msg: {message}")
    return configuration.stem, implementation, state, validated, arguments.preset, duration, duration, duration


def result_rows(arguments):
    implementations = arguments.implementations.split(",")
    for implementation in implementations:
        if implementation not in FRAMEWORKS:
            logging.error("Could not find framework for %s implementation", implementation)
    for configuration in sorted(PACKAGE.glob("configs/bench_info/*.toml")):
        benchmark = configuration.stem
        if arguments.benchmarks and benchmark not in arguments.benchmarks.split(","):
            continue
        if not (PACKAGE / "benchmarks/default" / benchmark).exists():
            logging.warning("Module not found: dpbench.benchmarks.default.%s", benchmark)
            continue
        print(f"\n{'=' * 16} Benchmark {benchmark.title()} ({benchmark}) {'=' * 24}\n")
        for implementation in implementations:
            if implementation in FRAMEWORKS:
                yield result_row(configuration, implementation, arguments)


def main():
    arguments = parse_arguments()
    with closing(sqlite3.connect(arguments.database, isolation_level=None)) as database:
        database.executescript("PRAGMA synchronous = OFF;" + TABLES)
        run_id = database.execute("INSERT INTO runs DEFAULT VALUES").lastrowid
        wait_for_other_runs()
        database.executemany(
            f"INSERT INTO results VALUES (NULL, {run_id}, ?, ?, ?, ?, ?, ?, ?, ?)", result_rows(arguments)
        )
