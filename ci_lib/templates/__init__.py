"""The starting files of `ci-lib init`, one folder for each template."""
