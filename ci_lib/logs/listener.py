"""The interface through which a terminal or a program follows a run."""

from ci_lib.results.run import StageResult


class Listener:
    """Follows a run. Its methods are called from several threads; by default they do nothing."""

    def warning(self, text: str) -> None:
        """Receive something that the user should know before or during the run."""

    def activity(self, stage: str, text: str) -> None:
        """Receive what a stage has just started to do, such as "checking the GPU"."""

    def output(self, stage: str, lines: str) -> None:
        """Receive whole lines of a stage's log, each ending in a newline."""

    def ended(self, stage: str, result: StageResult) -> None:
        """Receive the result of a stage that has ended."""
