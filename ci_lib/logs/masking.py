"""Hides secrets in a stream of bytes, wherever the reads happen to split it."""

import re
from collections.abc import Iterable, Iterator

MASK = b"****"
# If a text ends with fewer of a secret's first bytes than this, that is taken for chance.
_SHORTEST_MASKED_START = 4


class Masker:
    """Replaces secrets with `MASK`. It keeps state between pieces, so each stream needs a masker of its own."""

    def __init__(self, secrets: Iterable[bytes]) -> None:
        distinct_secrets = {secret for secret in secrets if secret}
        # The longest come first, so that a secret that starts with another is masked whole.
        self._secrets = sorted(distinct_secrets, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(re.escape(secret) for secret in self._secrets))
        self._held_back = b""

    def feed(self, data: bytes) -> bytes:
        """Return what is safe to pass on, masked. An end that may be the start of a secret is held back."""
        if not self._secrets:
            return data
        data = self._held_back + data
        safe_end = min(_start_of_partial_secret(data, secret) for secret in self._secrets)
        pieces = []
        position = 0
        for match in self._pattern.finditer(data):
            if match.start() >= safe_end:
                break
            pieces.append(data[position : match.start()])
            pieces.append(MASK)
            position = match.end()
        pieces.append(data[position:safe_end])
        # A secret that was masked may reach beyond `safe_end`.
        self._held_back = data[max(position, safe_end) :]
        return b"".join(pieces)

    def flush(self) -> bytes:
        """Return what was held back, masked. Call it when the stream has ended."""
        held_back = self._held_back
        if not held_back:
            return b""
        self._held_back = b""
        return self._pattern.sub(MASK, held_back)

    def stream(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Mask a whole stream."""
        for chunk in chunks:
            yield self.feed(chunk)
        yield self.flush()

    def mask_whole(self, text: bytes) -> bytes:
        """Mask a text that is complete."""
        return self.feed(text) + self.flush()

    def mask_truncated(self, text: bytes) -> bytes:
        """Mask a text that may have been cut short in the middle of a secret."""
        masked = self.feed(text)
        if len(self._held_back) < _SHORTEST_MASKED_START:
            return masked + self.flush()
        self._held_back = b""
        return masked + MASK


def _start_of_partial_secret(data: bytes, secret: bytes) -> int:
    """Return where the longest end of the data begins that is a start of the secret, or else the data's length."""
    first_byte = secret[:1]
    earliest_start = max(0, len(data) - len(secret) + 1)
    start = data.find(first_byte, earliest_start)
    while start != -1:
        if secret.startswith(memoryview(data)[start:]):
            return start
        start = data.find(first_byte, start + 1)
    return len(data)
