"""The projects that share a checkout, and what goes wrong when one's `ci.yaml` is a copy of another's."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ci_lib.config import document
from ci_lib.config.model import Pipeline
from ci_lib.errors import ConfigError
from ci_lib.system.cone import is_at_or_below
from ci_lib.system.git import Repository

FILE_NAME = "ci.yaml"


@dataclass(frozen=True)
class ListedProject:
    """A `ci.yaml` that has a `name`. Its path counts from the top of the checkout."""

    path: str
    name: str


def projects_in(checkout: Path) -> Iterator[ListedProject]:
    """Yield the checkout's projects. A file that cannot be read is passed over, since it is not the user's concern."""
    repository = Repository(checkout)
    if not repository.exists:
        return
    options = ["-z", "--cached", "--others", "--exclude-standard"]
    listing = repository.try_run("ls-files", *options, f":(glob)**/{FILE_NAME}") or ""
    for path in sorted(set(listing.split("\0")[:-1])):
        if not (checkout / path).is_file():
            continue
        try:
            entries = document.read(checkout / path, path).root.entries
        except (OSError, ConfigError):
            continue
        # Other tools have files of that name too.
        if "name" in entries and "version" in entries:
            yield ListedProject(path, str(entries["name"].value))


def advice_on_place(pipeline: Pipeline) -> Iterator[str]:
    """Yield a sentence for each sign that the pipeline's `name` or `root` is another project's."""
    own_paths = [layer.path for layer in pipeline.origin.layers if layer.path]
    if not pipeline.root or not own_paths:
        return
    folder, file_name = os.path.split(own_paths[0])
    is_beside_root = file_name == FILE_NAME and bool(folder) and not is_at_or_below(folder, pipeline.root)
    projects = [project for project in projects_in(pipeline.origin.checkout) if project.path not in own_paths]
    for project in projects:
        other_folder = os.path.dirname(project.path)
        is_variant = other_folder in (folder, pipeline.root)
        if project.name == pipeline.name and not is_variant:
            yield f"name: {project.path} has this name too, so the two would share their history. Choose another."
        if other_folder == pipeline.root and is_beside_root:
            yield f"root: {pipeline.root} has a {FILE_NAME} of its own, and this one is in {folder}. Correct the key."
