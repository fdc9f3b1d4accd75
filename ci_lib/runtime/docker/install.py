"""Explains why `install.sh` could not install a stage's debs, from what dpkg and apt have printed."""

import re

from ci_lib.errors import CiLibError, ConfigurationFault, ServiceFault, StageFailed
from ci_lib.runtime.docker.registry import OUTAGE

_NO_DPKG_STATUS = 127
_PROBLEM = "the packages cannot be installed"
_MOST_QUOTED_RELATIONS = 3

_FOREIGN_FILE = re.compile(r"trying to overwrite '(?P<path>.+)', which is also in package (?P<package>[^\s:]+)")
_REPLACED_BY_OTHER_PACKAGE = re.compile(r"Replaced by files in installed package (?P<package>[^\s:]+)")
_CONFLICT = re.compile(r"^ (?P<relation>\S+ (?:conflicts with|breaks) .+)$", re.MULTILINE)
_UNMET_RELATION = re.compile(r"^ (?P<relation>\S+ : (?:Pre-?Depends|Depends|Breaks|Conflicts): .+)$", re.MULTILINE)


def install_error(status: int, output: str) -> CiLibError:
    """Return the error for a run of `install.sh` that ended with this status and this output."""
    if status == _NO_DPKG_STATUS:
        return ConfigurationFault(
            f"{_PROBLEM}: the image has no dpkg",
            hint="Use an image of Debian or Ubuntu, or 'fetch' in place of 'install'.",
        )
    if OUTAGE.search(output):
        return ServiceFault(
            "the packages need more than the image has, and apt cannot reach its repository",
            hint="Install their dependencies in the image, or check the container's network and proxy.",
        )
    if clash := _FOREIGN_FILE.search(output):
        return StageFailed(
            f"{_PROBLEM}: {clash['path']} belongs to the package {clash['package']}",
            hint=_replacing_hint(clash["package"]),
        )
    if unmet_relations := _UNMET_RELATION.findall(output):
        return StageFailed(
            f"{_PROBLEM}: {'; '.join(unmet_relations[:_MOST_QUOTED_RELATIONS])}",
            hint="Correct the package's dependencies, or install them in the image.",
        )
    if conflict := _CONFLICT.search(output):
        return StageFailed(
            f"{_PROBLEM}: {conflict['relation']}",
            hint="To take another package's place, name it under all of 'replaces', 'conflicts' and 'provides'.",
        )
    if replacement := _REPLACED_BY_OTHER_PACKAGE.search(output):
        return StageFailed(
            f"{_PROBLEM}: dpkg keeps the files of the package {replacement['package']} in place of theirs",
            hint=_replacing_hint(replacement["package"]),
        )
    return StageFailed(f"{_PROBLEM}; the log says why")


def _replacing_hint(package: str) -> str:
    return (
        f"To overwrite its files, give the tree 'replaces: {package}', or the deb that field. "
        "To remove it altogether, name it under 'conflicts' and 'provides' too."
    )
