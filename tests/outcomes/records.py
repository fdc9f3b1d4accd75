"""Made-up outcomes, and a short way to read them back."""

from datetime import datetime, timedelta, timezone

from ci_lib.outcomes.access import read_outcomes
from ci_lib.outcomes.model import Outcome

START = datetime(2026, 1, 1, tzinfo=timezone.utc)


def outcome(day, **fields):
    """Return the outcome of a run that passed that many days after the first."""
    defaults = {"run": str(day), "started": START + timedelta(days=day), "status": "passed", "seconds": 600}
    return Outcome(**defaults | fields)


def outcomes_in(database, pipeline="project"):
    """Return the pipeline's outcomes, oldest first."""
    return read_outcomes(database, pipeline, list) or []
