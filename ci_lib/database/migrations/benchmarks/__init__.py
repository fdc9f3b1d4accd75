"""The migrations of the history of benchmarks."""
