"""What a reader could not be sure of, although that fails nothing."""

from ci_lib.perf.formats.reader import Warn

_MOST_SHOWN = 10


class Doubts:
    """Passes a reader's warnings on, each once, although it gives them for every row and every case."""

    def __init__(self, show: Warn) -> None:
        self._show = show
        self._seen: set[str] = set()

    def add(self, doubt: str) -> None:
        if doubt in self._seen or len(self._seen) > _MOST_SHOWN:
            return
        self._seen.add(doubt)
        if len(self._seen) > _MOST_SHOWN:
            self._show("there are more warnings, which are not shown")
        else:
            self._show(doubt)
