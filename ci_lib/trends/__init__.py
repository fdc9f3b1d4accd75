"""The static site of `ci-lib trends`, which shows what the history holds of one pipeline."""
