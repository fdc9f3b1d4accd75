"""A stage's secrets, which Jenkins or the user has put into ci-lib's own environment."""

import html
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from ci_lib.config.services import Secret
from ci_lib.errors import UsageError
from ci_lib.logs.masking import Masker

_FILE_BYTES = 1_000_000
_SHORTEST_LINE = 8  # a shorter line of a secret file, such as '}', would mask half the log


@dataclass(frozen=True, repr=False)
class Secrets:
    values: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)
    hidden: tuple[bytes, ...] = ()

    def masker(self) -> Masker:
        return Masker(self.hidden)

    def mask(self, text: str) -> str:
        return os.fsdecode(self.masker().cut_text(os.fsencode(text)))


def read_secrets(stage: str, wanted: Mapping[str, Secret]) -> Secrets:
    values, files, hidden = {}, {}, []
    for name, secret in wanted.items():
        for variable in secret.variables(name):
            if not os.environ.get(variable):
                raise UsageError(f"{stage} needs the secret {secret.id!r}: set the variable {variable}")
            values[variable] = os.environ[variable]
        if secret.kind in ("file", "ssh_key"):
            content = files[name] = _read_file(name, Path(values.pop(name)))
        else:
            content = os.fsencode(values[name])
        lines = [line.strip() for line in content.splitlines()]
        hidden += [*_spellings(content.strip()), *(line for line in lines if len(line) >= _SHORTEST_LINE)]
    return Secrets(values, files, tuple(hidden))


def _spellings(secret: bytes) -> set[bytes]:
    """As it is, and as XML, JSON, a URL and `set -x` write it."""
    text = os.fsdecode(secret)
    in_xml = html.escape(text, quote=False)
    in_attribute = in_xml.replace('"', "&quot;")
    spellings = [
        *(text, in_xml, in_attribute),
        *(in_attribute.replace("'", apostrophe) for apostrophe in ("&apos;", "&#x27;")),
        *(json.dumps(text, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)),
        quote(secret, safe=""),
        text.replace("'", "'\\''"),
    ]
    return set(map(os.fsencode, spellings))


def _read_file(name: str, path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(_FILE_BYTES + 1)
    except OSError as error:
        # Not the path: whoever set the variable to the secret itself would see it printed.
        raise UsageError(f"{name} must be the path of the secret's file: {error.strerror}") from None
    if len(content) > _FILE_BYTES:
        raise UsageError(f"the secret file in {name} is over the limit of 1 MB")
    return content
