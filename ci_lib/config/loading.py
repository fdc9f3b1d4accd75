"""Files to a checked Pipeline."""

import os
from collections.abc import Sequence
from functools import reduce
from pathlib import Path

import yaml

from ci_lib.config import document, limits
from ci_lib.config.document import Node
from ci_lib.config.model import Origin, Pipeline
from ci_lib.config.problems import UnlocatedProblem
from ci_lib.config.validate_fields import blank_entries, validate_fields
from ci_lib.config.validate_references import validate_references
from ci_lib.errors import ConfigError, Problem, UsageError
from ci_lib.results.base import Layer
from ci_lib.system import git

FILE_NAME = "ci.yaml"


def load(*paths: str | os.PathLike[str]) -> Pipeline:
    """Read `ci.yaml`, or the given files, each laid over the one before."""
    chosen = [Path(path) for path in paths] or [find_default()]
    parsed = [_read(path, str(path)) for path in chosen]
    checkout = git.find_checkout(chosen[0])
    layers = tuple(_layer(path, node, checkout) for path, (node, _) in zip(chosen, parsed, strict=True))
    return _build(parsed, Origin(checkout, layers))


def load_layers(checkout: Path, layers: Sequence[Layer]) -> Pipeline:
    """Read the files that a Jenkinsfile names or embeds."""
    parsed = [
        _read(checkout / layer.path, layer.path) if layer.path else document.parse(layer.text or "", "<embedded>")
        for layer in layers
    ]
    return _build(parsed, Origin(checkout, tuple(layers)))


def layer_of(path: Path) -> Layer:
    """A file's content, to be laid over the files of another checkout."""
    return _embedded(_read(path, str(path))[0])


def check(pipeline: Pipeline) -> None:
    """Raise ConfigError if the parts of a pipeline built in code do not fit together."""
    if mistakes := validate_references(pipeline):
        raise ConfigError(Problem(f"{'.'.join(map(str, m.path))}: {m.message}") for m in mistakes)


def find_default() -> Path:
    """`ci.yaml` here, or above here in the same checkout."""
    here = Path.cwd()
    top = git.find_checkout(here / FILE_NAME)
    for folder in here, *(parent for parent in here.parents if parent.is_relative_to(top)):
        if (folder / FILE_NAME).exists():
            return Path(os.path.relpath(folder / FILE_NAME))
    hint = "Rename ci.yml, or pass -f ci.yml." if Path("ci.yml").exists() else "Write one with: ci-lib init"
    raise UsageError(f"there is no {FILE_NAME} in {here}. {hint}")


def _read(path: Path, name: str) -> tuple[Node, list[Problem]]:
    try:
        with path.open("rb") as file:
            raw = file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from error
    return document.parse(document.decode(raw, name), name)


def _layer(path: Path, node: Node, checkout: Path) -> Layer:
    location = path.absolute().parent.resolve() / path.name
    if location.is_relative_to(checkout) and location.resolve().is_relative_to(checkout):
        return Layer(path=location.relative_to(checkout).as_posix())
    return _embedded(node)


def _embedded(node: Node) -> Layer:
    return Layer(text=yaml.safe_dump(node.plain(), sort_keys=False, default_flow_style=True, width=2**30))


def _build(parsed: list[tuple[Node, list[Problem]]], origin: Origin) -> Pipeline:
    nodes = [node for node, _ in parsed]
    for node in nodes:
        if not isinstance(node.value, dict) and (node.value is not None or node is nodes[0]):
            message = "expected a mapping with the keys version, name and stages"
            raise ConfigError([Problem(message, node.position)])
    root = reduce(document.overlay, [node for node in nodes if node.value is not None])
    pipeline, mistakes = _examine(root, nodes[0].position.file)
    problems = [problem for _, found in parsed for problem in found]
    problems += [Problem(m.message, root.locate(m.path, key=m.at_key)) for m in mistakes]
    if problems:
        raise _listing(problems)
    assert pipeline
    pipeline._origin = origin
    return pipeline


def _examine(root: Node, first_file: str) -> tuple[Pipeline | None, list[UnlocatedProblem]]:
    data = root.plain()
    assert isinstance(data, dict)
    # In an overlay, a name without a value deletes what may or may not be there.
    blanks = [m for m in blank_entries(data) if root.locate(m.path, key=True).file == first_file]
    shaped = validate_fields(data)
    shaped.dropped_paths.update(blank.path for blank in blanks)
    shaped.dropped_names.update(str(blank.path[-1]) for blank in blanks)
    found = validate_references(shaped.pipeline) if shaped.pipeline else []
    return shaped.pipeline, blanks + shaped.mistakes + [m for m in found if not shaped.explains(m)]


def _listing(problems: list[Problem]) -> ConfigError:
    listed = sorted(dict.fromkeys(problems), key=lambda problem: problem.position or ())
    if len(listed) > limits.MISTAKES:
        listed[limits.MISTAKES :] = [Problem(f"stopped after {limits.MISTAKES} mistakes; there are more")]
    return ConfigError(listed)
