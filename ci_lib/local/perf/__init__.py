"""What the `ci-lib perf` commands do: read, judge and record benchmark logs, and compare two builds."""
