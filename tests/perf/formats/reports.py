"""Synthetic reports, laid out as the tools write theirs."""

import json


def google_entry(name, time, family=0, **keys):
    return {"name": name, "family_index": family, "run_name": name, "real_time": time, "time_unit": "us", **keys}


def google_report(*entries, program="./bench"):
    return json.dumps({"context": {"executable": program}, "benchmarks": entries}, indent=2) + "\n"


def nvbench_state(name, summaries=None, skip_reason=None):
    """Return a state. `summaries` maps tags to numbers."""
    state = {"name": name, "device": int(name.split()[0].removeprefix("Device=")), "summaries": None}
    if skip_reason:
        return state | {"is_skipped": True, "skip_reason": skip_reason}
    state["summaries"] = [
        {"tag": tag, "data": [{"name": "value", "type": "float64", "value": str(value)}]}
        for tag, value in summaries.items()
    ]
    return state | {"is_skipped": False}


def cold(seconds):
    """Return the summaries of a kernel that was timed in isolation."""
    return {"nv/cold/sample_size": 40, "nv/cold/time/cpu/mean": 2 * seconds, "nv/cold/time/gpu/mean": seconds}


def nvbench_report(**states_by_benchmark):
    benchmarks = [{"name": name, "states": states} for name, states in states_by_benchmark.items()]
    return json.dumps({"meta": {"argv": ["./bench"]}, "devices": [], "benchmarks": benchmarks}, indent=2) + "\n"


def pytest_entry(fullname, median, **extra_info):
    statistics = {"min": median / 2, "max": median * 4, "mean": median * 2, "median": median, "ops": 0.5 / median}
    return {"name": fullname.split("::")[-1], "fullname": fullname, "extra_info": extra_info, "stats": statistics}


def pytest_report(*entries):
    return json.dumps({"machine_info": {}, "commit_info": {}, "benchmarks": entries, "version": "5"}, indent=4)
