"""The records of `run.json`."""
