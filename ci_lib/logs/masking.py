"""Hides secrets in a stream of bytes, wherever the reads happen to split it."""

import re
from collections.abc import Iterable, Iterator

MASK = b"****"
_TELLING_START = 4  # fewer bytes of a secret at the end of a text are chance


class Masker:
    def __init__(self, secrets: Iterable[bytes]) -> None:
        self._secrets = sorted(set(filter(None, secrets)), key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, self._secrets)))
        self._held = b""

    def feed(self, data: bytes) -> bytes:
        """What is safe to pass on. An end that may be the start of a secret is held back."""
        if not self._secrets:
            return data
        data = self._held + data
        safe = min(_start_of_partial(data, secret) for secret in self._secrets)
        pieces, position = [], 0
        for found in self._pattern.finditer(data):
            if found.start() >= safe:
                break
            pieces += [data[position : found.start()], MASK]
            position = found.end()
        self._held = data[max(position, safe) :]
        return b"".join([*pieces, data[position:safe]])

    def flush(self) -> bytes:
        held, self._held = self._held, b""
        return self._pattern.sub(MASK, held) if held else b""

    def cut_text(self, text: bytes) -> bytes:
        """Mask a text that may have been cut short in the middle of a secret."""
        whole = self.feed(text)
        if len(self._held) < _TELLING_START:
            return whole + self.flush()
        self._held = b""
        return whole + MASK

    def stream(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        yield from map(self.feed, chunks)
        yield self.flush()


def _start_of_partial(data: bytes, secret: bytes) -> int:
    start = data.find(secret[:1], max(0, len(data) - len(secret) + 1))
    while start != -1 and not secret.startswith(memoryview(data)[start:]):
        start = data.find(secret[:1], start + 1)
    return len(data) if start == -1 else start
