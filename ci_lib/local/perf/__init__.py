"""The `ci-lib perf` commands, which work with benchmark logs and history on this machine."""
