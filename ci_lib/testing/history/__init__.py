"""The history of tests: their verdicts in past runs, and how long they take on the main branch."""
