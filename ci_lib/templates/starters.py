"""Copies a template's starting files into a project, for `ci-lib init`."""

import json
import os
import re
from collections.abc import Collection
from pathlib import Path

from ci_lib.config.fields import as_folder
from ci_lib.config.problems import suggestion
from ci_lib.errors import UsageError
from ci_lib.system.git import Repository
from ci_lib.templates.main_branch import find_main_branch

_TEMPLATES_FOLDER = Path(__file__).parent
# A template that suits any project has this name, which gives way to that of the project's folder.
_GENERIC_NAME = "my-project"
_LONGEST_PROJECT_NAME = 100
_DEFAULT_MAIN_BRANCH = "main"
_MAIN_BRANCH_LINE = re.compile(r"^main_branch: (?P<name>\S+)$", re.MULTILINE)
_NAME_LINE = re.compile(r"^name: .*$", re.MULTILINE)
_ROOT_LINE = re.compile(r"^root: .*$", re.MULTILINE)
# This finds each of the two keys with the comment above it and with its indented lines.
_KEYS_OF_MONOREPO = re.compile(r"(?:^#.*\n)*^(?:root|sparse):.*\n(?: .*\n)*", re.MULTILINE)


def template_names() -> list[str]:
    return sorted(folder.name for folder in _TEMPLATES_FOLDER.iterdir() if (folder / "ci.yaml").exists())


def choose_main_branch(template_name: str, repository: Repository) -> str | None:
    """Return the repository's main branch, or None if the template's own will do or there is none to be found."""
    if not repository.exists:
        return None
    line = _MAIN_BRANCH_LINE.search((_template_folder(template_name) / "ci.yaml").read_text(encoding="utf-8"))
    # A template that names a branch was written for a project that is known to work on it.
    if line and repository.has_branch(line["name"]):
        return None
    templates_branch = line["name"] if line else _DEFAULT_MAIN_BRANCH
    branch = find_main_branch(repository)
    return None if branch == templates_branch else branch


def write_template(
    name: str, folder: Path, main_branch: str | None = None, root: str = "", taken_names: Collection[str] = ()
) -> list[Path]:
    """Write all of a template's files into `folder`, or none if one would be overwritten.

    `root` is the folder's name in its checkout. It replaces the template's own, and so does `main_branch`.
    `taken_names` are those of the checkout's other projects. Returns the files' paths, relative to `folder`.
    """
    template = _template_folder(name)
    try:
        as_folder(root)
    except ValueError as error:
        raise UsageError(f"nothing was written, since this folder cannot be a project's root: {error}") from None
    paths = sorted(file.relative_to(template) for file in template.rglob("*") if file.is_file())
    existing_paths = sorted(str(path) for path in paths if os.path.lexists(folder / path))
    if existing_paths:
        listing = ", ".join(existing_paths)
        raise UsageError(f"nothing was written, since init never overwrites: {listing} exists already")

    project_name = _project_name(folder, root, taken_names)
    for path in paths:
        content = _with_project_name((template / path).read_bytes(), project_name)
        if path == Path("ci.yaml"):
            text = _with_root(content.decode(), root)
            if main_branch:
                text = _with_main_branch(text, main_branch)
            content = text.encode()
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


def _project_name(folder: Path, root: str, taken_names: Collection[str]) -> str:
    """Name the pipeline after its folder. History and caches go by that name, so two projects must not share one."""
    name = _as_name(folder.resolve().name)
    if root and name in taken_names:
        return _as_name(root)
    return name


def _as_name(path: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", path)[:_LONGEST_PROJECT_NAME] or _GENERIC_NAME


def _with_project_name(content: bytes, name: str) -> bytes:
    generic_line = f"\nname: {_GENERIC_NAME}\n"
    # The quotes keep a name like "null" or "-" from meaning something else to YAML.
    own_line = f"\nname: {json.dumps(name)}\n"
    return content.replace(generic_line.encode(), own_line.encode())


def _with_root(text: str, root: str) -> str:
    if not root:
        return _KEYS_OF_MONOREPO.sub("", text)
    new_line = f"root: {json.dumps(root, ensure_ascii=False)}"
    if _ROOT_LINE.search(text):
        return _ROOT_LINE.sub(lambda _: new_line, text)
    return _NAME_LINE.sub(lambda name_line: f"{name_line[0]}\n{new_line}", text)


def _with_main_branch(text: str, branch: str) -> str:
    # JSON's quoting suits both YAML and a condition.
    quoted_branch = json.dumps(branch)
    text = text.replace(f"branch != '{_DEFAULT_MAIN_BRANCH}'", f"branch != {quoted_branch}")
    new_line = f"main_branch: {quoted_branch}"
    if _MAIN_BRANCH_LINE.search(text):
        return _MAIN_BRANCH_LINE.sub(lambda _: new_line, text)
    return _NAME_LINE.sub(lambda name_line: f"{name_line[0]}\n{new_line}", text)
