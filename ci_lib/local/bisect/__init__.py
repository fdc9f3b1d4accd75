"""`ci-lib bisect`: builds and runs the commits that the search in `bisection/` asks for. Start at `command.py`."""
