"""The results of tests."""
