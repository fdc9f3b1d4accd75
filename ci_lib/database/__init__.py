"""The SQL database of the history: connecting, tunnelling through SSH, and migrating its tables."""
