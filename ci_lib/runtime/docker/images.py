"""Finds, pulls, builds or pushes an image."""

import hashlib
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from ci_lib.errors import NodeFault, ServiceFault, StageFailed
from ci_lib.logs.stage_log import StageLog
from ci_lib.results.run import ImageUsed
from ci_lib.runtime.docker import builders, registry
from ci_lib.runtime.docker.engine import Engine
from ci_lib.runtime.docker.image_build import ImageBuild
from ci_lib.runtime.docker.registry import OUTAGE as OUTAGE
from ci_lib.runtime.docker.registry import Login
from ci_lib.system import locks, user_dirs
from ci_lib.system.cancellation import Deadline

_LONGEST_RUN = 7 * 86400


@dataclass(frozen=True)
class ImageProvider:
    """An image that is present is used as it is, so a registry that is down stops nothing."""

    engine: Engine
    login: Login | None
    rebuild_for: str | None  # the run that wants the image made anew
    log: StageLog
    deadline: Deadline

    def by_reference(self, reference: str) -> ImageUsed:
        def get() -> None:
            if registry.find(self.engine, reference):
                self._refresh(reference)
            elif said := self._pull(reference):
                default = StageFailed if registry.NO_SUCH_IMAGE.search(said) else ServiceFault
                raise registry.blame(said, default)(f"cannot pull {reference}: {said}")

        return self._once(reference, get, self.rebuild_for)

    def by_build(self, image_build: ImageBuild, repository: str | None, pushed: Mapping[str, str]) -> ImageUsed:
        if image_build.tag in pushed:
            return self._by_digest(image_build.tag, pushed[image_build.tag])

        def get() -> None:
            if self.rebuild_for:
                for base in image_build.bases():
                    self._refresh(base)
            elif repository and self._pull_instead(image_build, f"{repository}:{image_build.version}"):
                return
            builders.build(self.engine, image_build, self.login, self.log, self.deadline, afresh=bool(self.rebuild_for))

        return self._once(image_build.tag, get, self.rebuild_for)

    def publish(self, image_build: ImageBuild, repository: str) -> str | None:
        """Its reference by digest, unless the registry is down."""
        reference = f"{repository}:{image_build.version}"
        if not self.rebuild_for and (digest := registry.look_up(self.engine, reference, self.login, self.deadline)):
            self.log.note(f"the registry has {reference}")
        else:
            image = self.by_build(image_build, None, {})
            digest = registry.push(self.engine, image.id, reference, self.login, self.log, self.deadline)
        return digest and f"{repository}@{digest}"

    def _by_digest(self, tag: str, reference: str) -> ImageUsed:
        def get() -> None:
            if said := self._pull(reference):
                raise registry.blame(said, ServiceFault)(f"cannot pull {reference}: {said}")
            registry.add_name(self.engine, reference, tag)  # for a later run that finds the registry down

        return ImageUsed(reference=tag, id=self._once(reference, get, None).id, digest=reference)

    def _pull(self, reference: str) -> str | None:
        return registry.pull(self.engine, reference, self.login, self.log, self.deadline)

    def _pull_instead(self, image_build: ImageBuild, reference: str) -> bool:
        if said := self._pull(reference):
            self.log.note(f"the registry does not supply the image: {said}")
            return False
        registry.add_name(self.engine, reference, image_build.tag)
        return True

    def _refresh(self, reference: str) -> None:
        """Pull again an image that came from a registry."""
        found = None
        with suppress(StageFailed):  # a FROM line that the builder will judge
            found = registry.find(self.engine, reference) if reference else None
        if found and not registry.was_pulled(found):
            self.log.note(f"{reference} came from no registry, so it is used as it is")
        elif found and (said := self._pull(reference)):
            self.log.note(f"warning: {reference} cannot be pulled again, so it is used as it is: {said}")

    def _once(self, reference: str, get: Callable[[], None], run: str | None) -> ImageUsed:
        """Of all the stages on this machine that want the image, one gets it."""

        def ready() -> ImageUsed | None:
            return None if run and not _was_rebuilt(reference, run) else registry.find(self.engine, reference)

        if found := ready():
            return found
        with self._turn(reference):
            if not ready():
                get()
                if run:
                    _note_rebuilt(reference, run)
            if found := ready():
                return found
        raise NodeFault(f"the Docker engine did not finish the image {reference}")

    @contextmanager
    def _turn(self, reference: str) -> Iterator[None]:
        lock = locks.Lock(locks.machine_folder() / f"image-{_hash(reference)[:2]}.lock")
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


def _was_rebuilt(reference: str, run: str) -> bool:
    return (user_dirs.cache_folder() / "rebuilt" / _hash(reference, run)).exists()


def _note_rebuilt(reference: str, run: str) -> None:
    """In a file, since under Jenkins each stage is a process of its own."""
    folder = user_dirs.cache_folder() / "rebuilt"
    folder.mkdir(parents=True, exist_ok=True)
    for note in folder.iterdir():
        with suppress(OSError):
            if time.time() - note.stat().st_mtime > _LONGEST_RUN:
                note.unlink()
    (folder / _hash(reference, run)).touch()
