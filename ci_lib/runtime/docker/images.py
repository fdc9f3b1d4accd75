"""Gets an image into the engine by pulling or building it, and into a registry by pushing it."""

import hashlib
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ci_lib.errors import NodeFault, ServiceFault, StageFailed
from ci_lib.logs.stage_log import StageLog
from ci_lib.results.run import ImageUsed
from ci_lib.runtime.docker import builders, registry
from ci_lib.runtime.docker.engine import Engine
from ci_lib.runtime.docker.image_build import ImageBuild
from ci_lib.runtime.docker.logins import Login
from ci_lib.system import locks, user_dirs
from ci_lib.system.cancellation import Deadline

_LONGEST_RUN_SECONDS = 7 * 24 * 60 * 60
# Images share 256 lock files, so that the files do not pile up.
_LOCK_NAME_DIGITS = 2


@dataclass(frozen=True)
class ImageProvider:
    """Provides the image of one job. An image that the engine has is used, so a registry that is down stops nothing."""

    engine: Engine
    login: Login | None
    # If the image is to be pulled or built afresh, this names the run that asks for that.
    rebuild_for: str | None
    log: StageLog
    deadline: Deadline

    def by_reference(self, reference: str) -> ImageUsed:
        """Return an image that the pipeline names, which is pulled if need be."""
        return self._obtain_once(reference, partial(self._pull_or_refresh, reference), self.rebuild_for)

    def by_build(self, image_build: ImageBuild, repository: str | None, pushed_images: Mapping[str, str]) -> ImageUsed:
        """Return an image that has a Dockerfile. It is built only if neither this run nor `repository` supplies it."""
        if image_build.tag in pushed_images:
            return self._by_digest(image_build.tag, pushed_images[image_build.tag])
        pull_or_build = partial(self._pull_or_build, image_build, repository)
        return self._obtain_once(image_build.tag, pull_or_build, self.rebuild_for)

    def publish(self, image_build: ImageBuild, repository: str) -> str | None:
        """See that the repository has the image. Return its reference by digest, or None if the registry is down."""
        reference = f"{repository}:{image_build.version}"
        digest = None
        if not self.rebuild_for:
            digest = registry.look_up(self.engine, reference, self.login, self.deadline)
        if digest:
            self.log.note(f"the registry has {reference}")
        else:
            # Podman cannot look an image up, so it tries to pull one that the registry may well have.
            pull_from = repository if self.engine.features.is_podman else None
            image = self.by_build(image_build, pull_from, pushed_images={})
            digest = registry.push(self.engine, image.id, reference, self.login, self.log, self.deadline)
        return f"{repository}@{digest}" if digest else None

    def _by_digest(self, content_tag: str, reference: str) -> ImageUsed:
        """Return the very image that an earlier stage of this run has pushed."""

        def pull() -> None:
            error_message = self._pull(reference)
            if error_message:
                error_class = registry.error_class_for(error_message, default=ServiceFault)
                raise error_class(f"cannot pull {reference}: {error_message}")
            # Under its content tag, the image can serve a later run that finds the registry down.
            registry.add_name(self.engine, reference, content_tag)

        image = self._obtain_once(reference, pull, rebuild_for=None)
        return ImageUsed(reference=content_tag, id=image.id, digest=reference)

    def _pull_or_refresh(self, reference: str) -> None:
        if registry.find_in_engine(self.engine, reference):
            self._refresh(reference)
            return
        error_message = self._pull(reference)
        if error_message:
            default = StageFailed if registry.NO_SUCH_IMAGE.search(error_message) else ServiceFault
            error_class = registry.error_class_for(error_message, default=default)
            raise error_class(f"cannot pull {reference}: {error_message}")

    def _pull_or_build(self, image_build: ImageBuild, repository: str | None) -> None:
        if self.rebuild_for:
            for base_image in image_build.base_images():
                self._refresh(base_image)
        elif repository and self._try_pulling(image_build, repository):
            return
        builders.build(self.engine, image_build, self.login, self.log, self.deadline, afresh=bool(self.rebuild_for))

    def _try_pulling(self, image_build: ImageBuild, repository: str) -> bool:
        """Pull an image that another machine has built from the same content, and return whether there was one."""
        reference = f"{repository}:{image_build.version}"
        error_message = self._pull(reference)
        if error_message:
            self.log.note(f"the registry does not supply the image: {error_message}")
            return False
        registry.add_name(self.engine, reference, image_build.tag)
        return True

    def _refresh(self, reference: str) -> None:
        """Pull an image again, if the engine has it and got it from a registry."""
        if not reference:
            return
        try:
            image = registry.find_in_engine(self.engine, reference)
        except StageFailed:
            # The reference is from a FROM line, which is for the builder to judge.
            return
        if not image:
            return
        if not registry.was_pulled(image):
            self.log.note(f"{reference} came from no registry, so it is used as it is")
            return
        error_message = self._pull(reference)
        if error_message:
            self.log.note(f"warning: {reference} cannot be pulled again, so it is used as it is: {error_message}")

    def _pull(self, reference: str) -> str | None:
        """Pull the image, and return the engine's error message if that fails."""
        return registry.pull(self.engine, reference, self.login, self.log, self.deadline)

    def _obtain_once(self, reference: str, obtain: Callable[[], None], rebuild_for: str | None) -> ImageUsed:
        """Return the image. Of all the stages on this machine that lack it, one calls `obtain` and the others wait.

        If `rebuild_for` names a run, an image counts only once it has been rebuilt for that run.
        """
        image = self._find_usable(reference, rebuild_for)
        if image:
            return image
        with self._locked(reference):
            # Another stage may have obtained it while this one waited for the lock.
            if not self._find_usable(reference, rebuild_for):
                obtain()
                if rebuild_for:
                    _record_rebuild(reference, rebuild_for)
            image = self._find_usable(reference, rebuild_for)
        if not image:
            raise NodeFault(f"the Docker engine did not finish the image {reference}")
        return image

    def _find_usable(self, reference: str, rebuild_for: str | None) -> ImageUsed | None:
        """Return the engine's image, unless it has none or has yet to rebuild it for this run."""
        if rebuild_for and not _rebuild_marker(reference, rebuild_for).exists():
            return None
        return registry.find_in_engine(self.engine, reference)

    @contextmanager
    def _locked(self, reference: str) -> Iterator[None]:
        lock = locks.Lock(locks.machine_folder() / f"image-{_hash(reference)[:_LOCK_NAME_DIGITS]}.lock")
        if not lock.try_acquire():
            self.log.begin(f"waiting for another stage to get the image {reference}")
            with self.deadline.paused() as waiting:
                while not lock.try_acquire():
                    waiting.sleep_briefly()
        try:
            yield
        finally:
            lock.release()


def _hash(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()


def _rebuild_marker(reference: str, run: str) -> Path:
    """Return the file that exists once the run has rebuilt the image on this machine.

    It takes a file, since under Jenkins each stage is a process of its own.
    """
    return user_dirs.cache_folder() / "rebuilt" / _hash(reference, run)


def _record_rebuild(reference: str, run: str) -> None:
    marker = _rebuild_marker(reference, run)
    marker.parent.mkdir(parents=True, exist_ok=True)
    _remove_markers_of_ended_runs(marker.parent)
    marker.touch()


def _remove_markers_of_ended_runs(folder: Path) -> None:
    for marker in folder.iterdir():
        with suppress(OSError):
            age_seconds = time.time() - marker.stat().st_mtime
            if age_seconds > _LONGEST_RUN_SECONDS:
                marker.unlink()
