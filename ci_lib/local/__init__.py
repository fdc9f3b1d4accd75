"""What a person runs on their own machine: a pipeline, a shell in a stage, a replay, and the perf commands."""
