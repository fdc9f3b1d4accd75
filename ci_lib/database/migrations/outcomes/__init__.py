"""The migrations of the history of outcomes."""
