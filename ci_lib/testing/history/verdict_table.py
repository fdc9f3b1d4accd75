"""Holds the verdicts of a large suite in little memory."""

from collections.abc import Iterator, Mapping
from typing import Any

from ci_lib.testing.history.model import Verdict

_Ending = tuple[Any, ...]


class VerdictTable(Mapping[str, Verdict]):
    """Verdicts by their tests' ids. Most tests of a large suite end alike, and those share all but their ids."""

    def __init__(self) -> None:
        self._endings_by_id: dict[str, _Ending] = {}
        self._shared_endings: dict[_Ending, _Ending] = {}

    def put(self, verdict: Verdict) -> None:
        ending = verdict[1:]
        self._endings_by_id[verdict.id] = self._shared_endings.setdefault(ending, ending)

    def __getitem__(self, test_id: str) -> Verdict:
        return Verdict(test_id, *self._endings_by_id[test_id])

    def __iter__(self) -> Iterator[str]:
        return iter(self._endings_by_id)

    def __len__(self) -> int:
        return len(self._endings_by_id)
