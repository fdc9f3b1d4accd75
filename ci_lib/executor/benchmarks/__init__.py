"""Running a stage's benchmarks."""
