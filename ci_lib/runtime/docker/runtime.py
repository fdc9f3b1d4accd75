"""Docker as a runtime.

The Docker SDK is slow to import, and a fully cached run never needs it. So each method imports the
modules that use the SDK only when it is about to talk to the engine.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ci_lib.logs.stage_log import StageLog
from ci_lib.results.run import ImageUsed
from ci_lib.runtime.base import PreparedRuntime, Runtime, SessionSpec
from ci_lib.runtime.checks import Check
from ci_lib.runtime.docker import job_images
from ci_lib.runtime.image_spec import ImageSpec
from ci_lib.system.cancellation import Deadline, StopSignal
from ci_lib.workspace import disk
from ci_lib.workspace.folder import StageFolder

# This file in a stage's folder names the stage's image, so that even a later run can use it to restore ownership.
_IMAGE_ID_FILE = "image"


class DockerRuntime(Runtime):
    @property
    def uses_images(self) -> bool:
        return True

    @contextmanager
    def prepare(self, spec: SessionSpec, log: StageLog, deadline: Deadline) -> Iterator[PreparedRuntime]:
        from ci_lib.runtime.docker.engine import connect
        from ci_lib.runtime.docker.features import USER_NAMESPACES
        from ci_lib.runtime.docker.session import PreparedContainer

        assert spec.image
        with connect(deadline) as engine:
            # A slow engine must not use up the stage's time. Each request has a limit of its own.
            with deadline.paused():
                engine.remove_orphans()
                features = engine.features
            if features.remaps_users:
                raise USER_NAMESPACES.fault()
            disks = [spec.stage_folder.root, spec.run_folder, features.data_folder]
            disk.require_space(disks)
            image = job_images.provide(engine, spec.image, spec.pushed_images, log, deadline)
            (spec.stage_folder.root / _IMAGE_ID_FILE).write_text(image.id)
            yield PreparedContainer(engine, spec, image, disks, deadline)

    def expected_image_id(self, image: ImageSpec | None, deadline: Deadline) -> str | None:
        assert image
        return job_images.expected_id(image, deadline)

    def used_image_id(self, image: ImageSpec | None, used: ImageUsed | None, deadline: Deadline) -> str:
        assert image and used
        return job_images.used_id(image, used, deadline)

    def built_image_id(self, image: ImageSpec | None, deadline: Deadline) -> str | None:
        assert image
        return job_images.built_id(image, deadline)

    def find_pushed_images(self, images: Sequence[ImageSpec], deadline: Deadline) -> dict[str, str] | None:
        return job_images.find_pushed(images, deadline)

    def push_images(
        self, images: Sequence[ImageSpec], run_folder: Path, log: StageLog, deadline: Deadline
    ) -> dict[str, str]:
        from ci_lib.runtime.docker.engine import connect

        with connect(deadline) as engine:
            disk.require_space([run_folder, engine.features.data_folder])
            return job_images.push(engine, images, log, deadline)

    def restore_ownership(self, stage_folder: StageFolder, owner: str, stop: StopSignal) -> None:
        image_id_file = stage_folder.root / _IMAGE_ID_FILE
        if not image_id_file.exists() or not stage_folder.workspace.exists():
            return
        if _holds_files_of_other_users(stage_folder.workspace):
            from ci_lib.runtime.docker.engine import connect

            with connect(stop=stop) as engine:
                engine.restore_ownership(stage_folder.root, image_id_file.read_text(), owner)

    def remove_orphans(self, stop: StopSignal | None = None) -> None:
        from ci_lib.runtime.docker.engine import remove_orphans_if_reachable

        remove_orphans_if_reachable(stop)

    def doctor_checks(self, *, is_chosen: bool, has_driver_gpus: bool) -> Iterator[Check]:
        from ci_lib.runtime.docker.checks import check_engine

        return check_engine(is_chosen=is_chosen, has_driver_gpus=has_driver_gpus)


def _holds_files_of_other_users(root: Path) -> bool:
    own_uid = os.getuid()
    pending = [str(root)]
    try:
        while pending:
            with os.scandir(pending.pop()) as entries:
                for entry in entries:
                    if entry.stat(follow_symlinks=False).st_uid != own_uid:
                        return True
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
        return root.stat().st_uid != own_uid
    except PermissionError:
        return True
