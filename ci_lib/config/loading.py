"""Reads files into a checked Pipeline."""

import os
from collections.abc import Sequence
from pathlib import Path

import yaml

from ci_lib.config import document, limits
from ci_lib.config.document import Document, Node
from ci_lib.config.model import Origin, Pipeline
from ci_lib.config.problems import UnlocatedProblem
from ci_lib.config.validate_fields import blank_entries, validate_fields
from ci_lib.config.validate_references import validate_references
from ci_lib.errors import ConfigError, Problem, UsageError
from ci_lib.results.base import Layer
from ci_lib.system import git

FILE_NAME = "ci.yaml"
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
    return _build_pipeline(documents, Origin(checkout, tuple(layers)))


def load_layers(checkout: Path, layers: Sequence[Layer]) -> Pipeline:
    """Read the files that a Jenkinsfile names or embeds."""
    documents = []
    for layer in layers:
        if layer.path:
            documents.append(_read(checkout / layer.path, layer.path))
        else:
            documents.append(document.parse(layer.text or "", "<embedded>"))
    return _build_pipeline(documents, Origin(checkout, tuple(layers)))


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

    hint = "Write one with: ci-lib init"
    if Path("ci.yml").exists():
        hint = "Rename ci.yml, or pass -f ci.yml."
    raise UsageError(f"there is no {FILE_NAME} in {current_folder}", hint=hint)


def _read(path: Path, shown_name: str) -> Document:
    try:
        with path.open("rb") as file:
            # One byte more than the limit is enough to show that the file is over it.
            content = file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {shown_name}: {error.strerror}") from error
    text = document.decode(content, shown_name)
    return document.parse(text, shown_name)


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


def _build_pipeline(documents: Sequence[Document], origin: Origin) -> Pipeline:
    """Merge and check the documents. Raises ConfigError with all of their problems at once."""
    root = _merge(documents)
    pipeline, unlocated_problems = _validate(root, first_file=documents[0].root.position.file)

    problems: list[Problem] = []
    for parsed in documents:
        problems.extend(parsed.problems)
    for problem in unlocated_problems:
        position = root.locate(problem.path, at_key=problem.at_key)
        problems.append(Problem(problem.message, position))
    if problems:
        raise _error_listing(problems)

    assert pipeline
    pipeline._origin = origin
    return pipeline


def _merge(documents: Sequence[Document]) -> Node:
    """Lay each document over those before it. An overlay may be empty, but the first document may not."""
    first, *overlays = documents
    _require_mapping(first.root)
    root = first.root
    for overlay in overlays:
        if overlay.root.value is not None:
            _require_mapping(overlay.root)
            root = document.overlay(root, overlay.root)
    return root


def _require_mapping(root: Node) -> None:
    if not isinstance(root.value, dict):
        raise ConfigError([Problem("expected a mapping with the keys version, name and stages", root.position)])


def _validate(root: Node, first_file: str) -> tuple[Pipeline | None, list[UnlocatedProblem]]:
    """Return as much of the pipeline as is valid, and the problems that are not mere echoes of others."""
    data = root.plain()
    assert isinstance(data, dict)
    # In an overlay, a name without a value is no problem: it deletes what may or may not be there.
    blanks = [blank for blank in blank_entries(data) if root.locate(blank.path, at_key=True).file == first_file]

    partial = validate_fields(data)
    for blank in blanks:
        partial.dropped_paths.add(blank.path)
        partial.dropped_names.add(str(blank.path[-1]))

    problems = blanks + partial.problems
    if partial.pipeline:
        problems += [problem for problem in validate_references(partial.pipeline) if not partial.is_echo(problem)]
    return partial.pipeline, problems


def _error_listing(problems: list[Problem]) -> ConfigError:
    """Return an error that lists the problems in the order of their positions, each once."""
    distinct_problems = dict.fromkeys(problems)
    listed = sorted(distinct_problems, key=lambda problem: problem.position or ())
    if len(listed) > limits.PROBLEMS:
        listed = listed[: limits.PROBLEMS]
        listed.append(Problem(f"stopped after {limits.PROBLEMS} mistakes; there are more"))
    return ConfigError(listed)
