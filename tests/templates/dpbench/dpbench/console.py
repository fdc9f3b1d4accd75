"""Synthetic results in the columns of dpbench's database. A time spells out its device and preset."""

import argparse
import logging
import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

DEVICES = {"level_zero:gpu:0": 1000, "opencl:gpu:0": 2000, "opencl:cpu:0": 3000, "level_zero:gpu:1": 4000}
PRESETS = {"S": 1, "M": 2, "L": 3}
TABLES = """
    CREATE TABLE IF NOT EXISTS runs (id INTEGER PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS results (id INTEGER PRIMARY KEY, run_id, benchmark, implementation, error_state,
        validated, problem_preset, median_exec_time, min_exec_time, max_exec_time);
"""


def parse_arguments():
    parser = argparse.ArgumentParser()
    parser.add_argument("-b", dest="benchmarks", default="black_scholes,l2_norm")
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


def result_rows(arguments):
    for implementation in arguments.implementations.split(","):
        if implementation not in ("dpnp", "numba_dpex_k", "sycl"):
            logging.error("Could not find framework for %s implementation", implementation)
            continue
        state = os.getenv(f"STATE_OF_{implementation.upper()}", "Success")
        if state == "Unimportable":
            logging.warning("Could not import module: No module named '_sycl'")
            state = "Unimplemented"
        if state == "Success":
            validated = "Success"
            duration = DEVICES[arguments.sycl_device] + PRESETS[arguments.preset]
        else:
            validated = "Fail"
            duration = 0
        for benchmark in arguments.benchmarks.split(","):
            yield benchmark, implementation, state, validated, arguments.preset, duration, duration, duration


def main():
    arguments = parse_arguments()
    with closing(sqlite3.connect(arguments.database, isolation_level=None)) as database:
        database.executescript("PRAGMA synchronous = OFF;" + TABLES)
        run_id = database.execute("INSERT INTO runs DEFAULT VALUES").lastrowid
        wait_for_other_runs()
        database.executemany(
            f"INSERT INTO results VALUES (NULL, {run_id}, ?, ?, ?, ?, ?, ?, ?, ?)", result_rows(arguments)
        )
