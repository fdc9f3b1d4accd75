"""What an image is built from, and the tag that this content gives it. No engine is needed."""

import hashlib
import json
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ci_lib.config.containers import Image
from ci_lib.errors import StageFailed
from ci_lib.runtime.docker import dockerfile
from ci_lib.runtime.docker.dockerignore import without_ignored
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline
from ci_lib.system.cone import folders_above
from ci_lib.workspace.snapshot import files_in_snapshot

DOCKERFILE_IN_ARCHIVE = ".ci-lib.Dockerfile"
_DOCKERIGNORE = ".dockerignore"
_VERSION_LENGTH = 20


class ImageBuild:
    """The Dockerfile, the build arguments and the context of one image.

    `version` is a hash of all three, and `tag`, the image's content tag, ends with it. Only tracked and
    unignored files count, so `source` may be a checkout or its snapshot: both give the same tag.
    """

    def __init__(self, image: Image, name: str, source: Path, deadline: Deadline) -> None:
        source = source.resolve()
        self.image = image
        self.arguments = {argument: value for argument, value in image.args.items() if isinstance(value, str)}
        self._dockerfile_text = read_dockerfile(image, source, deadline)
        self._context = Path(os.path.realpath(source / (image.context or ".")))
        self._context_names = self._list_context(source, deadline) if image.context else []
        self.version = self._content_digest(deadline)[:_VERSION_LENGTH]
        repository = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
        self.tag = f"ci-lib/{repository}:{self.version}"

    def buildkit_line(self) -> str | None:
        """Return the first line of the Dockerfile that only BuildKit can follow, if there is one."""
        return dockerfile.first_buildkit_line(self._dockerfile_text)

    def base_images(self) -> list[str]:
        return dockerfile.base_images(self._dockerfile_text, self.arguments)

    def used_images(self) -> list[str]:
        """Return every image that the build may pull."""
        return [*self.base_images(), *dockerfile.copied_images(self._dockerfile_text)]

    def has_several_stages(self) -> bool:
        return dockerfile.has_several_stages(self._dockerfile_text)

    def declares_arguments(self) -> bool:
        return bool(dockerfile.declared_arguments(self._dockerfile_text))

    def platform_arguments(self) -> set[str]:
        """Return the arguments, such as TARGETARCH, whose values the builder must supply."""
        without_default = dockerfile.declared_arguments(self._dockerfile_text) & dockerfile.PLATFORM_ARGUMENTS
        return without_default - self.arguments.keys()

    @contextmanager
    def as_archive(self, deadline: Deadline) -> Iterator[IO[bytes]]:
        """Yield a tar archive of the Dockerfile and the context, which is what the engine's API builds from."""
        from docker.utils.build import create_archive

        folders: set[str] = set()
        for name in self._context_names:
            folders.update(filter(None, folders_above(name)))
        names = sorted([*folders, *self._context_names])
        extra_files = [
            (DOCKERFILE_IN_ARCHIVE, self._dockerfile_text),
            # The context's own .dockerignore is applied already. This one keeps both files from `COPY .`.
            (_DOCKERIGNORE, f"{DOCKERFILE_IN_ARCHIVE}\n{_DOCKERIGNORE}\n"),
        ]
        with tempfile.TemporaryFile() as archive:
            create_archive(str(self._context), _checking_deadline(names, deadline), archive, extra_files=extra_files)
            yield archive

    @contextmanager
    def as_files(self, deadline: Deadline) -> Iterator[tuple[Path, Path]]:
        """Yield a Dockerfile and a context folder from which the docker command builds the same as `as_archive`."""
        with tempfile.TemporaryDirectory(prefix="ci-lib-") as folder:
            dockerfile_copy = Path(folder, "Dockerfile")
            dockerfile_copy.write_bytes(self._dockerfile_text.encode())
            context_copy = Path(folder, "context")
            context_copy.mkdir()
            for name in self._context_names:
                deadline.check()
                if name == _DOCKERIGNORE:
                    continue
                target = context_copy / name
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(self._context / name, target, follow_symlinks=False)
            yield dockerfile_copy, context_copy

    def _list_context(self, source: Path, deadline: Deadline) -> list[str]:
        """Return the sorted names of the context's files, less those that its .dockerignore excludes."""
        names = []
        if self._context.is_dir():
            paths = files_in_snapshot(source, self._context, deadline)
            names = sorted(self._name_in_context(path) for path in paths)
        if not names:
            raise StageFailed(
                f"the image's context {self.image.context} is not a folder of the checkout "
                "with a tracked or unignored file",
                hint="Check its path, and that no .gitignore matches it.",
            )
        dockerignore = _read_dockerfiles_own_dockerignore(self.image, source, deadline)
        if dockerignore is None:
            dockerignore = self._read_dockerignore(names)
        if dockerignore is None:
            return names
        return without_ignored(_checking_deadline(names, deadline), dockerignore)

    def _read_dockerignore(self, context_names: list[str]) -> str | None:
        if _DOCKERIGNORE not in context_names:
            return None
        # A link counts only if it leads to another file of the context, which a snapshot is sure to have too.
        path = Path(os.path.realpath(self._context / _DOCKERIGNORE))
        if not path.is_relative_to(self._context) or self._name_in_context(path) not in context_names:
            return None
        return path.read_text("utf-8-sig", errors="replace")

    def _name_in_context(self, path: Path) -> str:
        return path.relative_to(self._context).as_posix()

    def _content_digest(self, deadline: Deadline) -> str:
        # Any change to what is hashed here gives every image a new tag, and every cached stage in one a new key.
        digest = hashlib.sha256()
        digest.update(json.dumps([self._dockerfile_text, self.arguments], sort_keys=True).encode())
        if self.platform_arguments() and not self.buildkit_line():
            # An image whose tag lacks this mark was built with those arguments empty.
            digest.update(b"with platform arguments")
        for name in self._context_names:
            deadline.check()
            path = self._context / name
            if path.is_symlink():
                digest.update(json.dumps([name, os.readlink(path)]).encode())
                continue
            status = path.stat()
            executable_bit = status.st_mode & stat.S_IXUSR
            digest.update(json.dumps([name, status.st_size, executable_bit]).encode())
            for chunk in files.chunks(path):
                deadline.check()
                digest.update(chunk)
        return digest.hexdigest()


def _is_in_snapshot(path: Path, source: Path, deadline: Deadline) -> bool:
    return path.is_file() and any(files_in_snapshot(source, path, deadline))


def _read_dockerfiles_own_dockerignore(image: Image, source: Path, deadline: Deadline) -> str | None:
    """Return the text of a file like Dockerfile.dockerignore, which takes the place of the context's."""
    path = Path(os.path.realpath(source / f"{image.dockerfile}{_DOCKERIGNORE}"))
    if not _is_in_snapshot(path, source, deadline):
        return None
    return path.read_text("utf-8-sig", errors="replace")


def read_dockerfile(image: Image, source: Path, deadline: Deadline) -> str:
    path = Path(os.path.realpath(source / str(image.dockerfile)))
    if not _is_in_snapshot(path, source, deadline):
        raise StageFailed(
            f"the Dockerfile {image.dockerfile} is not a tracked or unignored file of the checkout",
            hint="Check its path, and that no .gitignore matches it.",
        )
    return path.read_bytes().decode("utf-8-sig", errors="replace")


def _checking_deadline(names: Iterable[str], deadline: Deadline) -> Iterator[str]:
    """Yield the names, so that a loop over them in code that knows no deadline can still be cut short."""
    for name in names:
        deadline.check()
        yield name
