"""The migrations of the history of tests."""
