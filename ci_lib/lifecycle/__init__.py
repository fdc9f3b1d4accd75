"""The start and the end of any run, here or on Jenkins."""
