"""Output that is cut short, or has a damaged line, never passes in silence with other results.

Where a format has no end mark and no count, a result that is lost whole leaves no trace in the text. Then only the
history can tell, so these tests ask that the gate reports it as lost.
"""

import random
from dataclasses import dataclass, field

import pytest

from ci_lib.perf.formats import FORMATS
from ci_lib.perf.judging import SampleCollector, StageBaseline
from ci_lib.results.benchmarks import Series
from tests.perf.formats.cases import read_output
from tests.perf.formats.reports import (
    cold,
    google_entry,
    google_report,
    nvbench_report,
    nvbench_state,
    pytest_entry,
    pytest_report,
)

TRIES = 80
RESULTS = {"fft": 12.25, "sort": 345.5, "scan": 6.125}
JSON_FORMATS = ("google-benchmark", "nvbench", "pytest-benchmark")


@dataclass(frozen=True)
class Sample:
    text: str
    metrics: dict = field(default_factory=dict)


def for_each_result(template):
    return "".join(
        template.format(name=name, size=len(name) + index * 10, value=value)
        for index, (name, value) in enumerate(RESULTS.items())
    )


SAMPLES = {
    "ckprofiler": Sample(
        for_each_result(
            "A: dim 1, lengths {{{size}}}, strides {{1}}\nfound 2 instances\nPerf:    9 ms, 1 TFlops, 1 GB/s, K\n"
            " N = {size} C = 1 D = 1 H = 1 W = 1 : 1.5 ms, {value} TFlops, 70.5 GB/s, K\n"
        )
    ),
    "hiptensor": Sample(
        "Type, Lengths, elapsedMs, Result\n" + for_each_result("HIP_R_32F, [{size}, 2], {value}, BENCH\n")
    ),
    "rpp": Sample(
        for_each_result(
            "Running {name} 9 times (each time with a batch size of 8 images)\n"
            "max,min,avg wall times in ms/batch = 999,1,{value}\n"
        )
    ),
    "dpbench": Sample(
        for_each_result(
            "==== Benchmark ({name}) ====\n==== implementation numpy ====\nmax execution times: (999 ns)\n"
            "min execution times: (1 ns)\nmedian execution times: ({value} ns)\n"
        )
    ),
    "whisper": Sample(
        "Load audio: a.mp3\nLatency: 12.25 s\nEvaluating PyTorch...\nLatency: 345.5 s\nThroughput: 2 qps\n"
    ),
    "google-benchmark": Sample(google_report(*(google_entry(name, value) for name, value in RESULTS.items()))),
    "nvbench": Sample(
        nvbench_report(**{name: [nvbench_state("Device=0 N=1", cold(value))] for name, value in RESULTS.items()})
    ),
    "pytest-benchmark": Sample(pytest_report(*(pytest_entry(name, value) for name, value in RESULTS.items()))),
    "csv": Sample("name,n,ms,gb\n" + for_each_result('"{name} 2d",{size},{value},70.5\n'), {"ms": {"better": "lower"}}),
    "regex": Sample(
        for_each_result("{name} took {value} ms\n{name} reached 0.5 top1\n"),
        {
            "ms": {"pattern": r"^(?P<name>\w+) took (\S+) ms", "better": "lower"},
            "top1": {"pattern": r"^(?P<name>\w+) reached (\S+) top1", "better": "higher", "min": "0.25"},
        },
    ),
}


def cut_short(text, chance):
    return text[: chance.randrange(len(text))]


def with_damaged_line(text, chance):
    """Lose a line, its start or its newline, or put something else in its place or in its middle."""
    lines = text.splitlines(keepends=True)
    index = chance.randrange(len(lines))
    line = lines[index]
    middle = chance.randrange(len(line))
    lines[index] = chance.choice(
        [
            "",
            line[middle:],
            line.rstrip("\n"),
            "\0" * len(line),
            "@@ garbage @@\n",
            f"{line[:middle]}warning: the fan is slow\n{line[middle:]}",
        ]
    )
    return "".join(lines)


def lost_names(whole, damaged):
    """Return the results that the gate reports as lost, if its history is of the whole output."""
    recorded = SampleCollector("bench", StageBaseline({}))
    recorded.add("", whole.rows)
    history = [Series(**dict(result), gpu="card", values=result.samples) for result in recorded.measurements.values()]
    collector = SampleCollector("bench", StageBaseline.of(history, "card"))
    collector.add("", damaged.rows)
    return {result.name for result in collector.result().lost}


@pytest.mark.parametrize("damage", [cut_short, with_damaged_line])
@pytest.mark.parametrize("format", FORMATS)
def test_damage_fails_or_is_reported_or_changes_nothing(tmp_path, format, damage):
    sample = SAMPLES[format]
    whole = read_output(tmp_path, format, sample.text, metrics=sample.metrics)
    assert (whole.failure, whole.warning) == ("", "")
    assert len(whole.judged) > 1

    chance = random.Random(format)
    for _ in range(TRIES):
        text = damage(sample.text, chance)
        damaged = read_output(tmp_path, format, text, metrics=sample.metrics)
        if damaged.failure or damaged.warning or damaged.judged == whole.judged:
            continue
        assert format not in JSON_FORMATS or damage is with_damaged_line, text
        changed_names = {name for name, values in whole.judged.items() if damaged.judged.get(name) != values}
        assert changed_names <= lost_names(whole, damaged), text
