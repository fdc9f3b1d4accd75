"""A deb's entry in an index: the fields of its control file, and those that say where it lies."""

import re
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ci_lib.errors import SetupFault, StageFailed
from ci_lib.system.debian_versions import DebianVersion
from ci_lib.system.wording import one_line

# apt passes over the fields that it does not know, as these two are.
GPU_ARCHITECTURES = "Gpu-Architectures"
PROVENANCE_HASH = "Provenance-Sha256"

# Only the repository may say these of a deb, whatever its control file holds.
_FIELDS_OF_REPOSITORY = {
    name.lower()
    for name in ("Filename", "Size", "MD5sum", "SHA1", "SHA256", "SHA512", GPU_ARCHITECTURES, PROVENANCE_HASH)
}
# These become parts of paths, so they are held to more than dpkg insists on.
_PATTERN_BY_IDENTIFYING_FIELD = {
    "Package": r"[a-z0-9][a-z0-9.+-]{0,99}",
    "Version": r"[0-9][A-Za-z0-9.+~:-]{0,99}",
    "Architecture": r"[a-z0-9][a-z0-9-]{0,29}",
}
_LARGEST_CONTROL_BYTES = 1_000_000
# A field goes on over each line that starts with white space.
_FIELD = re.compile(r"^(?P<name>[^\s:]+)[ \t]*:[ \t]*(?P<value>.*(?:\n[ \t].*)*)", re.MULTILINE)
_EXACT_DEPENDENCY = re.compile(r"(?P<package>[a-z0-9][a-z0-9.+-]*)(?::\w+)?\s*\(\s*=\s*(?P<version>[^\s)]+)\s*\)")


@dataclass(frozen=True)
class Entry:
    fields: Mapping[str, str]

    @property
    def package(self) -> str:
        return self.fields["Package"]

    @cached_property
    def version(self) -> DebianVersion:
        return DebianVersion(self.fields["Version"])

    @property
    def architecture(self) -> str:
        return self.fields["Architecture"]

    @property
    def path(self) -> str:
        """The deb's path from the top of the repository."""
        return self.fields["Filename"]

    @property
    def sha256(self) -> str:
        return self.fields["SHA256"]

    @property
    def size(self) -> int:
        return int(self.fields["Size"])

    @property
    def gpu_architectures(self) -> frozenset[str]:
        return frozenset(self.fields.get(GPU_ARCHITECTURES, "").split())

    @property
    def title(self) -> str:
        return f"{self.package} {self.version}"

    def exact_dependencies(self) -> Iterator[tuple[str, DebianVersion]]:
        """Yield each package of which it needs one certain version, with that version."""
        for name, value in self.fields.items():
            if name.lower() in ("depends", "pre-depends"):
                for match in _EXACT_DEPENDENCY.finditer(value):
                    yield match["package"], DebianVersion(match["version"])

    def with_fields(self, fields: Mapping[str, str]) -> "Entry":
        return Entry({**self.fields, **fields})


def parse_fields(paragraph: str) -> dict[str, str]:
    return {match["name"]: match["value"].rstrip() for match in _FIELD.finditer(paragraph)}


def format_fields(fields: Mapping[str, str]) -> str:
    """Return a paragraph. A value that starts on the next line begins with a line break."""
    lines = []
    for name, value in fields.items():
        separator = ":" if value.startswith("\n") else ": "
        lines.append(f"{name}{separator}{value}\n")
    return "".join(lines)


def read_control(deb: Path) -> Entry:
    """Return what a deb says of itself. Fail if dpkg refuses that, since one such entry breaks apt for every user."""
    # Only when it is asked for certain fields does dpkg check them all.
    identity = parse_fields(_ask_dpkg(deb, *_PATTERN_BY_IDENTIFYING_FIELD))
    for name, pattern in _PATTERN_BY_IDENTIFYING_FIELD.items():
        if not re.fullmatch(pattern, identity.get(name, "")):
            raise _unfit(deb, f"its field {name} is missing or not valid: {one_line(identity.get(name, ''))!r}")

    left_out = _FIELDS_OF_REPOSITORY | {name.lower() for name in identity}
    others = {name: value for name, value in parse_fields(_ask_dpkg(deb)).items() if name.lower() not in left_out}
    return Entry(identity | {name: value for name, value in others.items() if value})


def _ask_dpkg(deb: Path, *field_names: str) -> str:
    command = ["dpkg-deb", "--field", str(deb.absolute()), *field_names]
    try:
        process = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except FileNotFoundError:
        raise SetupFault("publishing needs dpkg-deb, which this machine lacks", hint="Install dpkg.") from None
    if process.returncode != 0:
        raise _unfit(deb, " ".join(process.stderr.decode(errors="replace").split()))
    if len(process.stdout) > _LARGEST_CONTROL_BYTES:
        raise _unfit(deb, "its control file is over the limit of 1 MB")
    return process.stdout.decode(errors="replace")


def _unfit(deb: Path, problem: str) -> StageFailed:
    return StageFailed(f"{deb.name} cannot be published: {problem}", hint="Correct the step that packs it.")
