"""Chooses where a stage runs, checks that the machine can do it, and opens the session."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ci_lib.cache import compiler
from ci_lib.config.model import Container
from ci_lib.errors import ServiceFault, StageFailed
from ci_lib.executor.scratch import RunContext, note_image
from ci_lib.gpu.devices import device_access
from ci_lib.logs.stage_log import StageLog
from ci_lib.plan.model import Job, Plan
from ci_lib.runtime import ownership
from ci_lib.runtime.base import Session, StageFolder
from ci_lib.runtime.docker import job_images
from ci_lib.runtime.host.session import host_session
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline
from ci_lib.workspace import disk


@dataclass(frozen=True)
class Runtime:
    """A place that has passed its checks, with the image ready."""

    session: Callable[[], AbstractContextManager[Session]]
    disks: list[Path]
    clear_orphans: Callable[[], None]


def uses_container(job: Job, runtime: str) -> bool:
    return job.image is not None and runtime == "docker"


def open_runtime(
    job: Job,
    plan: Plan,
    run_context: RunContext,
    stage_folder: StageFolder,
    log: StageLog,
    deadline: Deadline,
    pushed: Mapping[str, str] = {},
) -> AbstractContextManager[Runtime]:
    """`pushed` pins the content tag of an image to its reference by digest."""
    if uses_container(job, run_context.options.runtime):
        return _in_docker(job, plan, run_context, stage_folder, log, deadline, pushed)
    return _on_host(job, plan, run_context, stage_folder, log)


@contextmanager
def _on_host(
    job: Job, plan: Plan, run_context: RunContext, stage_folder: StageFolder, log: StageLog
) -> Iterator[Runtime]:
    if not plan.host_allowed:
        raise ServiceFault("this agent runs stages on its host, which a fork's may not (see jenkins.fork_host_stages)")
    if job.stage.gpu:
        device_access(job.stage.gpu, in_container=False)
    disks = [stage_folder.root, run_context.options.folder]
    disk.require_space(disks)
    if job.image:
        log.note(f"running on the host, without the image {job.image_name}")
    marker = f"{run_context.owner}/{job.id}"
    disks.append(Path(tempfile.gettempdir()))  # it may be small, but compilers fail once it is full
    yield Runtime(lambda: host_session(stage_folder, marker, plan.secret_variables), disks, _clear_all_orphans)


def _clear_all_orphans() -> None:
    """A host stage may follow a killed container on the same card, so an engine that is there is asked too."""
    from ci_lib.runtime.docker.engine import remove_orphans_if_reachable

    ownership.clear_dead_processes()
    remove_orphans_if_reachable()


@contextmanager
def _in_docker(
    job: Job,
    plan: Plan,
    run_context: RunContext,
    stage_folder: StageFolder,
    log: StageLog,
    deadline: Deadline,
    pushed: Mapping[str, str],
) -> Iterator[Runtime]:
    from ci_lib.runtime.docker.engine import connect
    from ci_lib.runtime.docker.session import ContainerSpec, container_session, owner_labels

    with connect(deadline) as engine:
        engine.remove_orphans()
        gpus = device_access(job.stage.gpu, in_container=True) if job.stage.gpu else None
        disks = [stage_folder.root, run_context.options.folder, engine.data_folder()]
        disk.require_space(disks)
        image = job_images.prepare(engine, job, plan, run_context.snapshot, pushed, log, deadline)
        note_image(stage_folder, image.id)
        options = _with_absolute_mounts(
            job.stage.container or Container(), run_context.options.checkout, plan.facts.fork
        )
        mounts = [*(options.mounts or ()), *compiler.mounts(job, plan, stage_folder)]
        order = ContainerSpec(
            name=f"ci-lib-{plan.id}-{job.id}-{run_context.owner[-6:]}",
            labels=owner_labels(run_context.owner, plan.id, job.id),
            image=image,
            options=options.model_copy(update={"mounts": mounts}),
            gpus=gpus,
        )

        def clear_orphans() -> None:
            ownership.clear_dead_processes()
            engine.remove_orphans()

        yield Runtime(lambda: container_session(engine, order, stage_folder, deadline), disks, clear_orphans)


def _with_absolute_mounts(options: Container, checkout: Path, fork: bool) -> Container:
    mounts = []
    for mount in options.mounts or ():
        written = Path.home() / mount.source[2:] if mount.source.startswith("~/") else Path(mount.source)
        if fork and not written.is_absolute() and not files.is_inside(checkout / written, checkout):
            raise StageFailed(f"the mount {mount.source} leads out of a fork's checkout")
        mounts.append(mount.model_copy(update={"source": str(checkout / written)}))
    return options.model_copy(update={"mounts": mounts})
