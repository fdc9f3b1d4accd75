"""Which pipeline a site is about, and which days it takes for recent."""

from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

from ci_lib.config.model import Pipeline


@dataclass(frozen=True)
class Scope:
    pipeline: Pipeline
    now: datetime
    # Flakes, faults and growth are counted over this many days.
    days: int

    @property
    def since(self) -> datetime:
        return self.now - timedelta(days=self.days)

    def is_recent(self, time: datetime) -> bool:
        return in_utc(time) >= self.since

    def is_in_use(self, stage_id: str, latest_run: datetime) -> bool:
        """Return whether a stage or cell still matters. One that has been removed stays in the history for long."""
        return stage_id.partition(".")[0] in self.pipeline.stages or self.is_recent(latest_run)


def in_utc(time: datetime) -> datetime:
    """Return the time in UTC. One without a zone is taken to be in UTC, as the history takes it."""
    if time.tzinfo is None:
        return time.replace(tzinfo=timezone.utc)
    return time.astimezone(timezone.utc)
