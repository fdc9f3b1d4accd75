"""Reads files into a checked Pipeline."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import yaml

from ci_lib.config import document, limits
from ci_lib.config.document import Document, Node
from ci_lib.config.fragments import Merged, merge_files
from ci_lib.config.includes import files_outside_sparse, read_includes
from ci_lib.config.locating import locate
from ci_lib.config.model import Origin, Pipeline
from ci_lib.config.monorepo import FILE_NAME, projects_in
from ci_lib.config.problems import UnlocatedProblem
from ci_lib.config.validate_fields import blank_entries, validate_fields
from ci_lib.config.validate_references import validate_references
from ci_lib.errors import ConfigError, Problem, UsageError
from ci_lib.results.base import Layer
from ci_lib.system import git
from ci_lib.system.wording import abbreviate_list

_MOST_LISTED_PROJECTS = 5
# PyYAML has no way to turn off the folding of lines, other than a width that is never reached.
_UNLIMITED_WIDTH = 2**30


def load(*paths: str | os.PathLike[str]) -> Pipeline:
    """Read `ci.yaml`, or else these files, each laid over the one before."""
    files = [Path(path) for path in paths]
    if not files:
        files = [find_default()]
    documents = [_read(file, str(file)) for file in files]
    checkout = git.find_checkout(files[0])
    layers = [_as_layer(file, parsed.root, checkout) for file, parsed in zip(files, documents, strict=True)]
    # Messages name an included file in the way that the user has named the first one.
    shown_checkout = checkout if files[0].is_absolute() else Path(os.path.relpath(checkout))
    return _build_pipeline(documents, Origin(checkout, tuple(layers)), shown_checkout)


def load_layers(checkout: Path, layers: Sequence[Layer]) -> Pipeline:
    """Read the files that a Jenkinsfile names or embeds."""
    documents = []
    for layer in layers:
        if layer.path:
            documents.append(_read(checkout / layer.path, layer.path))
        else:
            documents.append(document.parse(layer.text or "", "<embedded>"))
    return _build_pipeline(documents, Origin(checkout, tuple(layers)), shown_checkout=Path())


def read_as_layer(path: Path) -> Layer:
    """Return a file's content as a layer, which can be laid over the files of another checkout."""
    return _embedded_layer(_read(path, str(path)).root)


def check(pipeline: Pipeline) -> None:
    """Raise ConfigError if the parts of a pipeline built in code do not fit together."""
    problems = []
    for problem in validate_references(pipeline):
        dotted_path = ".".join(str(step) for step in problem.path)
        problems.append(Problem(f"{dotted_path}: {problem.message}"))
    if problems:
        raise ConfigError(problems)


def find_default() -> Path:
    """Return the `ci.yaml` in the current folder, or else the nearest one above it in the same checkout."""
    current_folder = Path.cwd()
    checkout = git.find_checkout(current_folder / FILE_NAME)
    parents = [parent for parent in current_folder.parents if parent.is_relative_to(checkout)]
    for folder in current_folder, *parents:
        candidate = folder / FILE_NAME
        if candidate.exists():
            return Path(os.path.relpath(candidate))

    raise UsageError(f"there is no {FILE_NAME} in {current_folder}", hint=_hint_for_missing_file(checkout))


def _hint_for_missing_file(checkout: Path) -> str:
    if Path("ci.yml").exists():
        return "Rename ci.yml, or pass -f ci.yml."
    paths = [os.path.relpath(checkout / project.path) for project in projects_in(checkout)]
    if not paths:
        return "Write one with: ci-lib init"
    listing = abbreviate_list(paths, _MOST_LISTED_PROJECTS)
    return f"Go to a project's folder, or pass its file with -f: {listing}. For a new project, run: ci-lib init"


def _read(path: Path, shown_name: str) -> Document:
    try:
        return document.read(path, shown_name)
    except OSError as error:
        raise UsageError(f"cannot read {shown_name}: {error.strerror}") from error


def _as_layer(path: Path, root: Node, checkout: Path) -> Layer:
    """Return a layer that names the file if an agent's checkout will have it, and otherwise holds its content."""
    # A file that is a symbolic link keeps its own name, but its target must be in the checkout too.
    location = path.absolute().parent.resolve() / path.name
    if location.is_relative_to(checkout) and location.resolve().is_relative_to(checkout):
        return Layer(path=location.relative_to(checkout).as_posix())
    return _embedded_layer(root)


def _embedded_layer(root: Node) -> Layer:
    text = yaml.safe_dump(root.plain(), sort_keys=False, default_flow_style=True, width=_UNLIMITED_WIDTH)
    return Layer(text=text)


def _build_pipeline(documents: Sequence[Document], origin: Origin, shown_checkout: Path) -> Pipeline:
    """Merge and check the documents and what they include. Raises ConfigError with all of their problems at once."""
    files = read_includes(documents, origin, shown_checkout)
    if files.is_incomplete:
        # Most other problems would only be echoes of the file that is missing.
        raise _error_listing(files.problems)

    merged = merge_files([parsed.root for parsed in files.documents])
    # A key that no file has is missing from the first file, and not from the first one that it includes.
    merged.root.position = documents[0].root.position
    problems = files.problems + merged.problems
    pipeline, unlocated_problems = _validate(merged, files.base_file_names)
    problems += locate(unlocated_problems, merged.root, merged.parts_of_stages, reported=merged.problems)
    if pipeline:
        problems += files_outside_sparse(pipeline, files.included)
    if problems:
        raise _error_listing(problems)

    assert pipeline
    included_paths = dict.fromkeys(path for file in files.included for path in (file.path, file.real_path))
    pipeline._origin = replace(origin, included_files=tuple(included_paths))
    return pipeline


def _validate(merged: Merged, base_file_names: Collection[str]) -> tuple[Pipeline | None, list[UnlocatedProblem]]:
    """Return as much of the pipeline as is valid, and the problems that are not mere echoes of others."""
    root = merged.root
    data = root.plain()
    assert isinstance(data, dict)
    # In an overlay, a name without a value is no problem: it deletes what may or may not be there.
    blanks = [blank for blank in blank_entries(data) if root.locate(blank.path, at_key=True).file in base_file_names]

    partial = validate_fields(data)
    for blank in blanks:
        partial.dropped_paths.add(blank.path)
        partial.dropped_names.add(str(blank.path[-1]))
    partial.dropped_names.update(merged.names_in_fragments)

    problems = blanks + partial.problems
    if partial.pipeline:
        incomplete_paths = {("stages", name) for name in merged.incomplete_stages}
        for problem in validate_references(partial.pipeline):
            if not partial.is_echo(problem) and problem.path[:2] not in incomplete_paths:
                problems.append(problem)
    return partial.pipeline, problems


def _error_listing(problems: list[Problem]) -> ConfigError:
    """Return an error that lists the problems in the order of their positions, each once."""
    distinct_problems = dict.fromkeys(problems)
    listed = sorted(distinct_problems, key=lambda problem: problem.position or ())
    if len(listed) > limits.PROBLEMS:
        listed = listed[: limits.PROBLEMS]
        listed.append(Problem(f"stopped after {limits.PROBLEMS} mistakes; there are more"))
    return ConfigError(listed)
