"""The hidden notes that Jenkins keeps in a build's log, from which it makes the links and folds of its own page."""

import re

_NOTE = re.compile(rb"\x1b\[8mha:[A-Za-z0-9+/=]*\x1b\[0m")
_OPENING = b"\x1b[8mha:"
_UNFINISHED_NOTE = re.compile(rb"\x1b\[8mha:[A-Za-z0-9+/=]*(?:\x1b(?:\[0?)?)?\Z")
# A real note has a few hundred bytes. Text that only starts like one must not be held back without end.
_LONGEST_NOTE = 1 << 20


class NoteFilter:
    """Removes the notes from a log that arrives in pieces, wherever those were cut."""

    def __init__(self) -> None:
        self._held = b""

    def feed(self, piece: bytes) -> bytes:
        """Return the text that is now known not to be part of a note."""
        text = _NOTE.sub(b"", self._held + piece)
        cut = _start_of_unfinished_note(text)
        self._held = text[cut:]
        return text[:cut]

    def finish(self) -> bytes:
        """Return what was held back, once the log has ended without making a note of it."""
        held = self._held
        self._held = b""
        return held


def _start_of_unfinished_note(text: bytes) -> int:
    """Return where `text` ends in the first part of a note, or its length if it does not."""
    if found := _UNFINISHED_NOTE.search(text, max(0, len(text) - _LONGEST_NOTE)):
        return found.start()
    for length in range(1, len(_OPENING)):
        if text.endswith(_OPENING[:length]):
            return len(text) - length
    return len(text)
