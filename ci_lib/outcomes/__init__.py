"""The history of outcomes: how long each run took to reach its verdict, and what went wrong with its nodes."""
