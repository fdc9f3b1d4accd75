"""A stage's secrets, which Jenkins or the user has put into ci-lib's own environment."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ci_lib.config.services import Secret
from ci_lib.errors import UsageError
from ci_lib.logs.masking import Masker
from ci_lib.logs.spellings import spellings_of

# The variable of a secret of these kinds holds the path of a file, and not the secret itself.
_FILE_KINDS = ("file", "ssh_key")
_LARGEST_FILE_BYTES = 1_000_000


@dataclass(frozen=True, repr=False)
class Secrets:
    """The secrets of one stage. It has no repr, so that no traceback or message shows them."""

    # The stage gets these variables as they are.
    values: Mapping[str, str] = field(default_factory=dict)
    # For each of these variables, the stage gets the path of a private file with this content.
    files: Mapping[str, bytes] = field(default_factory=dict)
    # These texts are masked in all that the stage prints or leaves behind.
    masked_texts: tuple[bytes, ...] = ()

    def masker(self) -> Masker:
        """Return a new masker, for one stream."""
        return Masker(self.masked_texts)

    def mask(self, text: str) -> str:
        """Mask a message, which may have been cut in the middle of a secret."""
        if not self.masked_texts:
            return text
        masked = self.masker().mask_truncated(os.fsencode(text))
        return os.fsdecode(masked)

    def mask_name(self, name: str) -> str:
        """Mask a name that history goes by. It must not change just because it ends as some secret starts."""
        if not self.masked_texts:
            return name
        if "..." in name or "…" in name:
            return self.mask(name)
        return os.fsdecode(self.masker().mask_whole(os.fsencode(name)))


def read_secrets(stage: str, declared: Mapping[str, Secret]) -> Secrets:
    """Read the secrets that a stage asks for from the environment. Raise UsageError if one is not there."""
    values = {}
    files = {}
    masked_texts: list[bytes] = []
    for name, secret in declared.items():
        for variable in secret.variables(name):
            if not os.environ.get(variable):
                raise UsageError(f"{stage} needs the secret {secret.id!r}: set the variable {variable}")
            values[variable] = os.environ[variable]
        if secret.kind in _FILE_KINDS:
            path = Path(values.pop(name))
            content = _read_file(name, path)
            files[name] = content
        else:
            content = os.fsencode(values[name])
        masked_texts += spellings_of(content)
    return Secrets(values, files, tuple(masked_texts))


def _read_file(variable: str, path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_FILE_BYTES + 1)
    except OSError as error:
        # The message leaves out the path, which would show the secret if someone set the variable to that.
        raise UsageError(f"{variable} must be the path of the secret's file: {error.strerror}") from None
    if len(content) > _LARGEST_FILE_BYTES:
        raise UsageError(f"the secret file in {variable} is over the limit of 1 MB")
    return content
