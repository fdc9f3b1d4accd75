"""A stand-in for ckProfiler whose speeds a test sets. Its output is synthetic, in the real one's form."""

SCRIPT = """
echo "$SHAPE" >> {folder}/calls
rate=$(cat "{folder}/$SHAPE.once" 2>/dev/null || cat "{folder}/$SHAPE" 2>/dev/null || echo 100)
rm -f "{folder}/$SHAPE.once"
echo "Perf: 9 ms, 1 TFlops, 1 GB/s, slow_kernel"
echo "Best Perf: 1.5 ms, $rate TFlops, 80 GB/s, best_kernel"
"""


class Profiler:
    """The profiler keeps its speeds and a list of its calls as files in `folder`. A shape's default rate is 100."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(exist_ok=True)

    def benchmark(self, *shapes, **keys):
        """Return the ci.yaml data of a benchmark that has a case for each shape."""
        run = SCRIPT.format(folder=self.folder)
        return {"format": "ckprofiler", "run": run, "cases": {"SHAPE": list(shapes)}, **keys}

    def set(self, shape, rate, once=False):
        """Set the shape's rate in TFlops: from here on, or with `once` for its next call only."""
        name = f"{shape}.once" if once else shape
        (self.folder / name).write_text(str(rate))

    def take_calls(self):
        """Return the shapes that were measured since this was last called, in order."""
        path = self.folder / "calls"
        calls = path.read_text().splitlines()
        path.unlink()
        return calls


def build_history(project, runs=10, **options):
    """Run the project several times, so that its benchmarks have a baseline."""
    for _ in range(runs):
        result = project.run(**options)
        assert result.status == "passed", result
