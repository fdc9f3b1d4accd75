"""Reads a text as the output of one case."""

from dataclasses import dataclass

from ci_lib.config.benchmarks import Benchmark
from ci_lib.perf.formats import Row, read_case


@dataclass
class Case:
    rows: list[Row]
    warnings: list[str]

    @property
    def judged(self):
        """The values that the gate would judge, by the name of their result."""
        values = {row.name: [reading.value for reading in row.readings if reading.gated] for row in self.rows}
        return {name: gated_values for name, gated_values in values.items() if gated_values}

    @property
    def failure(self):
        return "; ".join(f"{row.name}: {row.failure}" for row in self.rows if row.failure)

    @property
    def skipped(self):
        return [row.name for row in self.rows if row.skipped]

    @property
    def warning(self):
        return "; ".join(self.warnings)


def read_output(folder, format, output, errors="", **keys):
    """Return what a case with this standard output and standard error gives. `keys` are those of its benchmark."""
    (folder / "out").write_text(output)
    (folder / "err").write_text(errors)
    warnings = []
    benchmark = Benchmark(run="x", format=format, **keys)
    return Case(read_case(benchmark, folder / "out", errors=folder / "err", warn=warnings.append), warnings)
