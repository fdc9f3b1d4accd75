"""The defaults of a local run. The command line needs them at start-up, so this module imports nothing."""

DEFAULT_PARALLEL_STAGES = 4
