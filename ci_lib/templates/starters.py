"""Copies a template's starting files into a project, for `ci-lib init`."""

import json
import os
import re
from pathlib import Path

from ci_lib.config.problems import suggestion
from ci_lib.errors import UsageError

_TEMPLATES_FOLDER = Path(__file__).parent
# A template that suits any project has this name, which gives way to that of the project's folder.
_GENERIC_NAME = "my-project"
_LONGEST_PROJECT_NAME = 100


def template_names() -> list[str]:
    return sorted(folder.name for folder in _TEMPLATES_FOLDER.iterdir() if (folder / "ci.yaml").exists())


def write_template(name: str, folder: Path) -> list[Path]:
    """Write all of a template's files into `folder`, or none if one would be overwritten.

    Returns their paths, relative to `folder`.
    """
    template = _template_folder(name)
    paths = sorted(file.relative_to(template) for file in template.rglob("*") if file.is_file())
    existing_paths = sorted(str(path) for path in paths if os.path.lexists(folder / path))
    if existing_paths:
        listing = ", ".join(existing_paths)
        raise UsageError(f"nothing was written, since init never overwrites: {listing} exists already")

    for path in paths:
        content = _with_project_name((template / path).read_bytes(), folder)
        destination = folder / path
        destination.parent.mkdir(parents=True, exist_ok=True)
        with destination.open("xb") as file:
            file.write(content)
    return paths


def _template_folder(name: str) -> Path:
    names = template_names()
    if name not in names:
        raise UsageError(f"unknown template {name!r}.{suggestion(name, names)} There are: {', '.join(names)}.")
    return _TEMPLATES_FOLDER / name


def _with_project_name(content: bytes, project_folder: Path) -> bytes:
    """Name the pipeline after its folder. History and caches go by that name, so two projects must not share one."""
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", project_folder.resolve().name)
    name = name[:_LONGEST_PROJECT_NAME] or _GENERIC_NAME
    generic_line = f"\nname: {_GENERIC_NAME}\n"
    # The quotes keep a name like "null" or "-" from meaning something else to YAML.
    own_line = f"\nname: {json.dumps(name)}\n"
    return content.replace(generic_line.encode(), own_line.encode())
