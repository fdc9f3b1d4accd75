"""The search for the first bad commit. It does no I/O: `local/bisect/` builds and runs the commits that it asks for."""

# The limit of the rounds in one comparison. With fewer than the least, no slowdown could be proved.
DEFAULT_MOST_ROUNDS = 300
FEWEST_ROUNDS = 15
