"""The host as a runtime. It ignores images."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ci_lib.logs.stage_log import StageLog
from ci_lib.results.run import ImageUsed
from ci_lib.runtime import ownership
from ci_lib.runtime.base import PreparedRuntime, Runtime, Session, SessionSpec
from ci_lib.runtime.checks import Check
from ci_lib.runtime.host.session import host_session
from ci_lib.runtime.image_spec import ImageSpec
from ci_lib.system.cancellation import Deadline, StopSignal
from ci_lib.workspace import disk
from ci_lib.workspace.folder import StageFolder

# It stands for the image in cache keys, so changing it would make every stored entry miss.
_IMAGE_ID = "host"


class HostRuntime(Runtime):
    @property
    def uses_images(self) -> bool:
        return False

    @contextmanager
    def prepare(self, spec: SessionSpec, log: StageLog, deadline: Deadline) -> Iterator[PreparedRuntime]:
        disks = [spec.stage_folder.root, spec.run_folder]
        disk.require_space(disks)
        if spec.image:
            log.note(f"running on the host, without the image {spec.image.name}")
        # The folder for temporary files may well be small, but compilers fail once it is full.
        yield _PreparedHost(spec, [*disks, Path(tempfile.gettempdir())])

    def expected_image_id(self, image: ImageSpec | None, deadline: Deadline) -> str | None:
        return _IMAGE_ID

    def used_image_id(self, image: ImageSpec | None, used: ImageUsed | None, deadline: Deadline) -> str:
        return _IMAGE_ID

    def find_pushed_images(self, images: Sequence[ImageSpec], deadline: Deadline) -> dict[str, str] | None:
        return None

    def push_images(
        self, images: Sequence[ImageSpec], run_folder: Path, log: StageLog, deadline: Deadline
    ) -> dict[str, str]:
        log.note(f"the host runtime neither builds nor pushes the image {images[0].name} here")
        return {}

    def restore_ownership(self, stage_folder: StageFolder, owner: str, stop: StopSignal) -> None:
        """Do nothing, since a stage on the host runs as this user."""

    def remove_orphans(self, stop: StopSignal | None = None) -> None:
        ownership.clear_dead_processes()

    def doctor_checks(self, *, is_chosen: bool, has_driver_gpus: bool) -> Iterator[Check]:
        # The programs that it needs are needed by every runtime, so `doctor` checks them itself.
        return iter(())


@dataclass(frozen=True)
class _PreparedHost:
    spec: SessionSpec
    disks: Sequence[Path]

    def open_session(self) -> AbstractContextManager[Session]:
        marker = f"{self.spec.owner}/{self.spec.stage_id}"
        return host_session(self.spec.stage_folder, marker, self.spec.withheld_variables)

    def remove_orphans(self) -> None:
        ownership.clear_dead_processes()
