"""What an image is built from, and the tag that this content gives it. No engine is needed."""

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from ci_lib.config.model import Image
from ci_lib.errors import StageFailed
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline
from ci_lib.system.git import Repository
from ci_lib.workspace.snapshot import STATE_FOLDER

DOCKERFILE = ".ci-lib.Dockerfile"  # its name in the archive
_BUILDKIT = re.compile(
    r"(ONBUILD\s+)?("
    r"RUN\s+--(mount|network|security|device)\b"
    r"|(COPY|ADD)\s+(--\S+\s+)*--(link|chmod|parents|exclude|checksum|keep-git-dir|unpack)\b"
    r"|(RUN|COPY|ADD)\s(.*\s)?\d*<<-?[\"']?[A-Za-z_]\w*"
    r")",
    re.IGNORECASE,
)
_SYNTAX = re.compile(r"(#\s*\w+\s*=.*\n)*?(#\s*syntax\s*=.*)", re.IGNORECASE)
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::-([^}]*))?\})")


class ImageBuild:
    """`source` is a checkout or its snapshot, which give the same tag."""

    def __init__(self, image: Image, name: str, source: Path, deadline: Deadline) -> None:
        self.image = image
        self.arguments = {name: value for name, value in image.args.items() if isinstance(value, str)}
        source = source.resolve()
        dockerfile = Path(os.path.realpath(source / str(image.dockerfile)))
        if not dockerfile.is_file() or not _listed(source, dockerfile, deadline):
            raise StageFailed(f"the Dockerfile {image.dockerfile} is not a tracked or unignored file of the checkout")
        self._text = dockerfile.read_bytes().decode("utf-8-sig", errors="replace")
        self._context = Path(os.path.realpath(source / (image.context or ".")))
        self._names = self._context_names(source, deadline) if image.context else []
        self.version = self._digest(deadline)[:20]
        self.tag = f"ci-lib/{re.sub(r'[^a-z0-9]+', '-', name.lower()).strip('-')}:{self.version}"

    def _context_names(self, source: Path, deadline: Deadline) -> list[str]:
        if not self._context.is_dir() or not (names := _listed(source, self._context, deadline)):
            raise StageFailed(
                f"the image's context {self.image.context} is not a folder of the checkout "
                "with a tracked or unignored file"
            )
        ignore = Path(os.path.realpath(self._context / ".dockerignore"))
        if ".dockerignore" in names and ignore.is_relative_to(self._context) and _name(ignore, self._context) in names:
            return _unignored(names, ignore.read_text("utf-8-sig", "replace"), deadline)
        return names

    def _digest(self, deadline: Deadline) -> str:
        digest = hashlib.sha256(json.dumps([self._text, self.arguments], sort_keys=True).encode())
        for name in _watched(self._names, deadline):
            path = self._context / name
            if path.is_symlink():
                digest.update(json.dumps([name, os.readlink(path)]).encode())
                continue
            digest.update(json.dumps([name, path.stat().st_size, path.stat().st_mode & 0o100]).encode())
            for chunk in files.chunks(path):
                deadline.check()
                digest.update(chunk)
        return digest.hexdigest()

    @contextmanager
    def archive(self, deadline: Deadline) -> Iterator[IO[bytes]]:
        from docker.utils.build import create_archive

        folders = {str(folder) for name in self._names for folder in PurePosixPath(name).parents} - {"."}
        extra = [(DOCKERFILE, self._text), (".dockerignore", f"{DOCKERFILE}\n.dockerignore\n")]
        with tempfile.TemporaryFile() as file:
            names = _watched(sorted([*folders, *self._names]), deadline)
            create_archive(str(self._context), names, file, extra_files=extra)
            yield file

    @contextmanager
    def copy(self, deadline: Deadline) -> Iterator[tuple[Path, Path]]:
        """The Dockerfile, and a folder with what the archive would give the build."""
        with tempfile.TemporaryDirectory(prefix="ci-lib-") as folder:
            dockerfile, context = Path(folder, "Dockerfile"), Path(folder, "context")
            dockerfile.write_bytes(self._text.encode())
            context.mkdir()
            for name in _watched(self._names, deadline):
                if name != ".dockerignore":
                    (context / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(self._context / name, context / name, follow_symlinks=False)
            yield dockerfile, context

    def _instructions(self) -> list[str]:
        lines = [line for line in self._text.splitlines() if not line.lstrip().startswith("#")]
        return [line.strip() for line in re.sub(r"\\[ \t]*\n", "", "\n".join(lines)).splitlines() if line.strip()]

    def buildkit_line(self) -> str | None:
        """The first line that the classic builder cannot follow."""
        if directive := _SYNTAX.match(self._text):
            return directive[2].strip()
        unquoted = re.compile(r"(?<![<-])(\"[^\"]*\"|'[^']*')|\$\(\(.*?\)\)")  # where << starts no heredoc
        return next((line[:60] for line in self._instructions() if _BUILDKIT.match(unquoted.sub("_", line))), None)

    def bases(self) -> list[str]:
        """The images that its FROM lines name."""
        values: dict[str, str] = {}
        found: list[str] = []
        for keyword, *words in map(str.split, self._instructions()):
            if keyword.upper() == "ARG" and not found:
                for name, _, default in (word.partition("=") for word in words):
                    values[name] = self.arguments.get(name, _filled(default, values))
            elif keyword.upper() == "FROM":
                found += [_filled(word, values) for word in words if not word.startswith("--")][:1]
        return list(dict.fromkeys(found))


def _filled(word: str, values: dict[str, str]) -> str:
    return _VARIABLE.sub(lambda found: values.get(found[1] or found[2]) or found[3] or "", word.strip("\"'"))


def _watched(names: Iterable[str], deadline: Deadline) -> Iterator[str]:
    for name in names:
        deadline.check()
        yield name


def _name(path: Path, folder: Path) -> str:
    return path.relative_to(folder).as_posix()


def _listed(root: Path, wanted: Path, deadline: Deadline) -> list[str]:
    """The files at or under `wanted` that a snapshot of `root` holds, named from `wanted`."""
    if not wanted.is_relative_to(root):
        return []
    return sorted(_name(path, wanted) for path in _files(root, wanted, deadline))


def _files(root: Path, wanted: Path, deadline: Deadline) -> Iterator[Path]:
    # git lists nothing inside a nested repository, only the repository itself.
    steps = [path for path in (*reversed(wanted.parents), wanted) if root in path.parents]
    asked = next((path for path in steps if path.is_dir() and Repository(path).exists), wanted)
    for name in _watched(_ask_git(Repository(root, deadline), _name(asked, root)), deadline):
        path = root / name
        if name.partition("/")[0] == STATE_FOLDER or path.parent.resolve() != path.parent:
            continue
        if path.is_symlink() or path.is_file():
            yield path
        elif path.is_dir() and Repository(path).exists:
            yield from _files(path, wanted if wanted.is_relative_to(path) else path, deadline)


def _ask_git(repository: Repository, name: str) -> set[str]:
    arguments = "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", f":(literal){name}"
    if repository.exists:
        return set(repository.run(*arguments).split("\0")[:-1])
    with tempfile.TemporaryDirectory() as empty:  # a folder that is no repository may still have a .gitignore
        Repository(Path(empty)).run("init", "--quiet", "--bare", "--template=")
        variables = {"GIT_DIR": empty, "GIT_WORK_TREE": str(repository.root)}
        return set(repository.run(*arguments, variables=variables).split("\0")[:-1])


def _unignored(names: list[str], dockerignore: str, deadline: Deadline) -> list[str]:
    from docker.utils.build import Pattern

    lines = [line for line in map(str.strip, dockerignore.splitlines()) if line and not line.startswith("#")]
    patterns = [pattern for pattern in map(Pattern, reversed(lines)) if pattern.dirs]

    def is_kept(name: str) -> bool:
        """The last pattern that matches the file, or a folder above it, decides."""
        paths = [name, *map(str, PurePosixPath(name).parents)][:-1]
        return next((bool(pattern.exclusion) for pattern in patterns if any(map(pattern.match, paths))), True)

    return [name for name in _watched(names, deadline) if is_kept(name)]
