"""Files, globs, locks, git and signals: what the rest asks of the operating system."""
