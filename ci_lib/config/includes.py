"""Reads the files that `include` names, and puts all files into the order in which they are merged."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from ci_lib.config import document, fields, limits
from ci_lib.config.document import Document, Node
from ci_lib.config.model import Origin, Pipeline
from ci_lib.config.problems import quoted, suggestion
from ci_lib.config.root_paths import TOP, Root
from ci_lib.errors import ConfigError, Position, Problem
from ci_lib.system.cone import Cone

# Each file's includes are added to those of the files before it, so the two keys mean the same.
INCLUDE_KEYS = ("include", "include+")


@dataclass(frozen=True)
class IncludedFile:
    """A file that is included at `position`. Its paths count from the top of the checkout."""

    path: str
    # The path with every symbolic link followed.
    real_path: str
    position: Position


@dataclass
class ConfigurationFiles:
    """All files of a configuration."""

    # Each comes after the files that it includes. Empty files are left out.
    documents: list[Document] = field(default_factory=list)
    included: list[IncludedFile] = field(default_factory=list)
    # The names by which messages know the first file and the files that it includes. The rest are overlays.
    base_file_names: set[str] = field(default_factory=set)
    problems: list[Problem] = field(default_factory=list)
    # Whether a file could not be read.
    is_incomplete: bool = False


def read_includes(documents: Sequence[Document], origin: Origin, shown_checkout: Path) -> ConfigurationFiles:
    """Return the documents of the origin's layers, with those that they include.

    Messages name an included file by its path below `shown_checkout`.
    """
    first, *overlays = documents
    if not isinstance(first.root.value, dict):
        raise ConfigError([_not_a_mapping(first)])

    reader = _IncludeReader(origin.checkout, shown_checkout, _project_root(documents))
    reader.add_layer(first, origin.layers[0].path)
    reader.files.base_file_names = {parsed.root.position.file for parsed in reader.files.documents}
    for overlay, layer in zip(overlays, origin.layers[1:], strict=True):
        reader.add_layer(overlay, layer.path)
    return reader.files


def _not_a_mapping(parsed: Document) -> Problem:
    return Problem("expected a mapping with the keys version, name and stages", parsed.root.position)


def _project_root(documents: Sequence[Document]) -> str | None:
    """Return the `root` that the documents come to, or None if it is wrong, which validation reports."""
    root: str | None = ""
    for parsed in documents:
        if "root" in parsed.root.entries:
            root = _folder_in(parsed.root.entries["root"])
    return root


def _folder_in(node: Node) -> str | None:
    if isinstance(node.value, list | dict):
        return None
    try:
        return fields.as_folder(node.value or "")
    except ValueError:
        return None


class _IncludeReader:
    """Walks through the includes, depth first. A file is merged once, at the first place that includes it."""

    def __init__(self, checkout: Path, shown_checkout: Path, project_root: str | None) -> None:
        self.files = ConfigurationFiles()
        self._checkout = Path(os.path.realpath(checkout))
        self._shown_checkout = shown_checkout
        self._project_root = project_root
        self._merged_files: set[Path] = set()
        # The files whose includes are being read, outermost first, each with the name by which messages know it.
        self._open_files: dict[Path | None, str] = {}
        self._is_over_limit = False
        self._values = 0
        self._text_bytes = 0

    def add_layer(self, parsed: Document, path: str | None) -> None:
        """Add a file that the user has named. One that is embedded has no path."""
        real_path = Path(os.path.realpath(self._checkout / path)) if path else None
        self._count(parsed)
        self._add(parsed, real_path)

    def _add(self, parsed: Document, real_path: Path | None) -> None:
        self.files.problems.extend(parsed.problems)
        if parsed.root.value is None:
            return
        if not isinstance(parsed.root.value, dict):
            self._give_up_on_file([_not_a_mapping(parsed)])
            return

        self._open_files[real_path] = parsed.root.position.file
        for entry in _include_entries(parsed.root):
            self._try_to_include(entry)
        del self._open_files[real_path]
        self.files.documents.append(parsed)
        if real_path:
            self._merged_files.add(real_path)

    def _try_to_include(self, entry: Node) -> None:
        if self._is_over_limit or len(self.files.problems) > limits.PROBLEMS:
            self.files.is_incomplete = True
        elif self._project_root is None:
            message = "cannot include anything, since 'root' is not a folder of the checkout, like projects/rpp"
            self._give_up_on_file([Problem(message, entry.position)])
        else:
            try:
                self._include(entry, self._project_root)
            except ConfigError as error:
                self._give_up_on_file(error.problems)

    def _give_up_on_file(self, problems: Sequence[Problem]) -> None:
        self.files.problems.extend(problems)
        self.files.is_incomplete = True

    def _include(self, entry: Node, project_root: str) -> None:
        """Add the file that one entry of `include` names. Raises ConfigError if it cannot be had."""
        path = _path_from_top(entry, project_root)
        real_path = Path(os.path.realpath(self._checkout / path))
        self._require_file_of_checkout(entry, path, real_path)
        self._refuse_circle(entry, real_path)
        included = IncludedFile(path, real_path.relative_to(self._checkout).as_posix(), entry.position)
        self.files.included.append(included)
        self._require_room(entry)
        if real_path in self._merged_files:
            return

        # A file with a mistake is not read again for each further include of it.
        self._merged_files.add(real_path)
        try:
            parsed = document.read(real_path, self._shown_name(path))
        except OSError as error:
            raise _refusal(entry, f"{path} cannot be read: {error.strerror}") from None
        self._count(parsed)
        self._require_room(entry)
        self._refuse_other_root(parsed)
        self._add(parsed, real_path)

    def _shown_name(self, path: str) -> str:
        shown_path = self._shown_checkout / path
        if ".." in shown_path.parts:
            return os.path.relpath(shown_path)
        return str(shown_path)

    def _require_file_of_checkout(self, entry: Node, path: str, real_path: Path) -> None:
        if not real_path.is_relative_to(self._checkout):
            raise _refusal(entry, "a symbolic link leads from there to outside the checkout")
        if ".git" in real_path.relative_to(self._checkout).parts:
            raise _refusal(entry, "git's own files are outside the checkout")
        if not os.path.exists(real_path):
            raise _refusal(entry, f"the checkout has no file {quoted(path)}.{self._hint_for_missing(entry, path)}")
        if not os.path.isfile(real_path):
            raise _refusal(entry, "it is not a file")

    def _hint_for_missing(self, entry: Node, path: str) -> str:
        if any(sign in path for sign in ("*", "${")):
            return " Name each file, without wildcards or placeholders."
        folder = (self._checkout / path).parent
        if os.access(folder, os.R_OK) and folder.is_dir() and folder.resolve().is_relative_to(self._checkout):
            hint = suggestion(os.path.basename(path), os.listdir(folder))
            if hint:
                return hint
        if str(entry.value).startswith(TOP):
            return ""
        if self._project_root:
            return f" Paths count from 'root', or after {TOP} from the top of the checkout."
        return " Paths count from the top of the checkout."

    def _refuse_circle(self, entry: Node, real_path: Path) -> None:
        if real_path not in self._open_files:
            return
        start = list(self._open_files).index(real_path)
        names = list(self._open_files.values())[start:]
        raise _refusal(entry, f"the includes are circular: {' -> '.join([*names, names[0]])}")

    def _count(self, parsed: Document) -> None:
        self._values += parsed.values
        self._text_bytes += parsed.text_bytes

    def _require_room(self, entry: Node) -> None:
        if len(self._open_files) > limits.INCLUDE_DEPTH:
            reason = f"includes are nested deeper than the limit of {limits.INCLUDE_DEPTH} levels"
        elif len(self.files.included) > limits.INCLUDES:
            reason = f"the configuration is over the limit of {limits.INCLUDES} includes"
        elif self._values > limits.VALUES or self._text_bytes > limits.TEXT_BYTES:
            reason = f"the files together are over the limit of {limits.CONTENT}"
        else:
            return
        self._is_over_limit = True
        raise _refusal(entry, reason)

    def _refuse_other_root(self, parsed: Document) -> None:
        root = parsed.root.entries.get("root")
        if root and _folder_in(root) != self._project_root:
            message = "an included file cannot change 'root', since includes count from there. Set it in ci.yaml."
            raise ConfigError([Problem(message, root.position)])


def _include_entries(root: Node) -> Iterator[Node]:
    for key in INCLUDE_KEYS:
        if key in root.entries:
            yield from root.entries[key].items


def _path_from_top(entry: Node, project_root: str) -> str:
    """Return the path that an entry of `include` stands for, counted from the top of the checkout."""
    text = entry.value
    if not isinstance(text, str) or not text.strip() or not text.isprintable() or len(text) > limits.SHORT_TEXT:
        raise ConfigError([Problem("'include' takes the path of a file, or a list of them", entry.position)])
    path = PurePosixPath(Root(project_root).path(text))
    if text.removeprefix(TOP).startswith("/") or ".." in path.parts:
        hint = f"Write it from 'root', or after {TOP} from the top of the checkout."
        raise _refusal(entry, f"a path that starts with '/' or holds '..' could lead outside the checkout. {hint}")
    return path.as_posix()


def _refusal(entry: Node, reason: str) -> ConfigError:
    return ConfigError([Problem(f"cannot include {quoted(str(entry.value))}: {reason}", entry.position)])


def files_outside_sparse(pipeline: Pipeline, included: Sequence[IncludedFile]) -> Iterator[Problem]:
    """Yield a problem for each included file that an agent's sparse checkout would lack."""
    if pipeline.sparse is None:
        return
    cone = Cone.of([pipeline.root, *pipeline.sparse])
    for file in included:
        for path in file.path, file.real_path:
            if not cone.has_file(path):
                message = f"agents would not have {path}; add {os.path.dirname(path)} to 'sparse'"
                yield Problem(message, file.position)
