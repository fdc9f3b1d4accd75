"""The interface through which a terminal or a program follows a run."""

from ci_lib.results.run import StageResult


class Listener:
    """Follows a run. Its methods are called from several threads; by default they do nothing."""

    def warning(self, text: str) -> None:
        """Something that the user should know before or during the run."""

    def activity(self, stage: str, text: str) -> None:
        """The stage has started on something."""

    def output(self, stage: str, lines: str) -> None:
        """Whole lines of the stage's log, each ending in a newline."""

    def ended(self, stage: str, result: StageResult) -> None:
        """The stage has its result."""
