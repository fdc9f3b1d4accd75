"""The steps that set a stage up, from reading its secrets to installing its packages."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ci_lib.cache import compiler
from ci_lib.config.containers import Container, Mount
from ci_lib.config.extensions import extensions_in
from ci_lib.config.services import APT_KEY
from ci_lib.errors import ServiceFault, StageFailed
from ci_lib.executor.context import StageRun
from ci_lib.executor.extensions import extend_variables
from ci_lib.gpu import check
from ci_lib.gpu.devices import device_access
from ci_lib.gpu.selection import describe
from ci_lib.gpu.smoke_test import smoke_test
from ci_lib.gpu.vendors import VENDORS
from ci_lib.logs.secrets import Secrets, read_secrets
from ci_lib.packages.handover import receive_packages
from ci_lib.packages.outputs import unpack_outputs
from ci_lib.packages.transfer import verified_path
from ci_lib.plan.model import Job
from ci_lib.results.run import GpuInfo
from ci_lib.runtime import all_runtimes, runtime_for
from ci_lib.runtime.base import CONTAINER_WORKSPACE, PreparedRuntime, Session, SessionSpec
from ci_lib.runtime.image_spec import image_of
from ci_lib.system import files
from ci_lib.workspace.alternates import alternates_of, borrow_objects
from ci_lib.workspace.folder import StageFolder
from ci_lib.workspace.snapshot import copy_snapshot

if TYPE_CHECKING:
    from ci_lib.testing.ctest_listing import Manifest

_HISTORY_FOLDER = "/.ci-lib-history"
_ROOT_USERS = ("root", "0", "0:0")


def secrets_of(job: Job) -> Secrets:
    """Return the stage's secrets. Its signing key and its compiler cache's passwords are masked, but not given."""
    secrets = read_secrets(job.id, job.stage.secrets)
    masked_texts = [*secrets.masked_texts, *map(os.fsencode, compiler.remote_passwords(job))]
    if job.stage.publish and os.environ.get(APT_KEY):
        from ci_lib.publishing.release import read_key

        masked_texts += read_key(job).masked_texts
    return replace(secrets, masked_texts=tuple(masked_texts))


def prepare_runtime(stage: StageRun, stage_folder: StageFolder) -> AbstractContextManager[PreparedRuntime]:
    """Check that this machine can run the stage, and get its image."""
    job = stage.job
    runtime = runtime_for(job, stage.settings.runtime)
    if not runtime.uses_images and not stage.plan.trust.may_run_on_host:
        raise ServiceFault(
            f"cannot run {job.id}: this pull request comes from a fork, "
            f"and {stage.settings.node} runs stages without a container",
            hint="Use an agent with Docker, or allow it by setting jenkins.fork_host_stages: true in ci.yaml.",
        )
    spec = SessionSpec(
        run_id=stage.plan.id,
        stage_id=job.id,
        owner=stage.run_context.owner,
        stage_folder=stage_folder,
        run_folder=stage.settings.folder,
        image=image_of(job, stage.plan, stage.run_context.snapshot),
        pushed_images=_images_pushed_by_needs(stage),
        device_access=device_access(job.stage.gpu, runtime.uses_images) if job.stage.gpu else None,
        container=_container_options(stage, stage_folder) if runtime.uses_images else Container(),
        withheld_variables=stage.plan.secret_variables,
    )
    return runtime.prepare(spec, stage.log, stage.deadline)


def _images_pushed_by_needs(stage: StageRun) -> dict[str, str]:
    pushed: dict[str, str] = {}
    for need in stage.job.waits_for:
        if need in stage.finished_stages:
            pushed |= stage.finished_stages[need].pushed
    return pushed


def _container_options(stage: StageRun, stage_folder: StageFolder) -> Container:
    """Return the stage's options, with absolute mounts and with those of its compiler cache."""
    options = stage.job.stage.container or Container()
    mounts = [_with_absolute_source(mount, stage) for mount in options.mounts or ()]
    mounts += compiler.mounts(stage.job, stage.plan, stage_folder)
    mounts += _mounts_of_history(stage)
    return options.model_copy(update={"mounts": mounts})


def _mounts_of_history(stage: StageRun) -> list[Mount]:
    """Return the mounts through which a container reads the objects that a sparse snapshot has only borrowed."""
    if not stage.job.stage.checkout:
        return []
    mounts = []
    for number, folder in enumerate(alternates_of(stage.run_context.snapshot / ".git/objects")):
        # A real path need not pass the checks for text in ci.yaml.
        mounts.append(Mount.model_construct(source=str(folder), target=f"{_HISTORY_FOLDER}/{number}", read_only=True))
    return mounts


def _with_absolute_source(mount: Mount, stage: StageRun) -> Mount:
    checkout = stage.settings.checkout
    if mount.source.startswith("~/"):
        source = Path.home() / mount.source.removeprefix("~/")
    else:
        source = Path(mount.source)
    leaves_checkout = not source.is_absolute() and not files.is_inside(checkout / source, checkout)
    if leaves_checkout and not stage.plan.trust.may_mount_outside_checkout:
        raise StageFailed(
            f"the mount {mount.source} leads out of a fork's checkout", hint="Name a path inside the checkout."
        )
    return mount.model_copy(update={"source": str(checkout / source)})


def copy_workspace(stage: StageRun, stage_folder: StageFolder) -> None:
    workspace = stage_folder.workspace
    if stage.job.stage.checkout:
        # Another user is given the workspace's files, which must then not be links to the snapshot's.
        runs_as_this_user = not _container_user(stage)
        copy_snapshot(stage.run_context.snapshot, workspace, stage.deadline, share_objects=runs_as_this_user)
    stage_folder.working_folder.mkdir(parents=True, exist_ok=True)

    history_mounts = _mounts_of_history(stage)
    if history_mounts and runtime_for(stage.job, stage.settings.runtime).uses_images:
        borrow_objects(workspace, [Path(mount.target) for mount in history_mounts])


def receive_outputs(stage: StageRun, stage_folder: StageFolder) -> None:
    """Unpack the outputs of the stage's needs. Do it before a session gives the workspace to the container's user."""
    finished = stage.finished_stages
    producers = {need: finished[need] for need in stage.job.outputs_from if need in finished}
    is_on_host = not runtime_for(stage.job, stage.settings.runtime).uses_images
    unpack_outputs(
        producers, stage_folder, stage.settings.folder, stage.deadline, stage.log.note, is_on_host=is_on_host
    )


def receive_tests(stage: StageRun, stage_folder: StageFolder) -> dict[str, "Manifest"]:
    """Unpack each `ctest` package that the stage installs into its workspace. Return their tests by their names."""
    inputs = [package for package in stage.job.package_inputs if package.holds_tests and package.install]
    if not inputs:
        return {}
    from ci_lib.testing.unpacking import unpack_tests

    is_in_container = runtime_for(stage.job, stage.settings.runtime).uses_images
    workspace = CONTAINER_WORKSPACE if is_in_container else str(stage_folder.workspace)
    manifests = {}
    for package_input in inputs:
        name = package_input.package.partition(".")[0]
        for deb in stage.finished_stages[package_input.producer].packages.get(package_input.package, ()):
            stage.log.begin(f"unpacking {Path(deb.path).name} into the workspace")
            path = verified_path(deb, stage.settings.folder, stage.deadline)
            manifests[name] = unpack_tests(name, path, stage_folder, workspace, stage.deadline)
    return manifests


def set_variables(stage: StageRun, session: Session) -> None:
    """Give the session the stage's variables, its secrets, and the facts of the run."""
    facts = stage.plan.facts
    stage.record.image = session.image
    session.variables |= dict.fromkeys(stage.job.uncached_parameters)
    extensions = extensions_in(stage.job.stage.env, stage.job.variables)
    session.variables |= {name: value for name, value in stage.job.variables.items() if name not in extensions}
    session.variables |= stage.secrets.values
    session.variables |= _write_secret_files(stage, session)
    session.variables |= {
        "CI_STAGE": stage.job.id,
        "CI_BRANCH": facts.branch,
        "CI_COMMIT": facts.revision.commit or "",
        "CI_BASE": facts.revision.since or "",
        "CI_NODE": stage.settings.node,
        "CI_CHECKOUT": session.path(session.stage_folder.workspace),
        "CI_PACKAGES": session.path(session.stage_folder.packages),
    }
    extend_variables(session, extensions, stage.deadline)


def _write_secret_files(stage: StageRun, session: Session) -> dict[str, str]:
    """Return each file's variable with the file's path, as the stage's commands see it."""
    # A container's other user must be able to read them. On the host, the stage's folder is private anyway.
    runs_as_other_user = session.image is not None and _container_user(stage) not in (None, *_ROOT_USERS)
    mode = 0o644 if runs_as_other_user else 0o600
    paths = {}
    for name, content in stage.secrets.files.items():
        paths[name] = session.path(session.stage_folder.write_input(f"secret-{name}", content, mode))
    return paths


def _container_user(stage: StageRun) -> str | None:
    container = stage.job.stage.container
    return container.user if container else None


def lease_and_check_gpus(
    stage: StageRun, runtime: PreparedRuntime, session: Session, leases: ExitStack, lent_gpus: Sequence[GpuInfo]
) -> list[GpuInfo]:
    """Show the session its GPUs alone. They stay leased until `leases` is closed, unless they are lent."""
    request = stage.job.stage.gpu
    if request is None:
        return []
    if lent_gpus:
        gpus = list(lent_gpus)
        if request.vendor in VENDORS:
            session.variables |= VENDORS[request.vendor].visibility_variables(gpus)
    else:
        gpus = leases.enter_context(check.leased_gpus(request, session, stage.job.variables, stage.log, stage.deadline))
    _remove_orphans(stage, runtime)
    smoke_test(request, session, stage.deadline)
    stage.record.gpus = gpus
    indices = ", ".join(str(gpu.index) for gpu in gpus)
    stage.log.note(f"using GPU {indices}: {describe(gpus)}")
    return gpus


def _remove_orphans(stage: StageRun, prepared: PreparedRuntime) -> None:
    """A killed holder's lease is free at once, but its work may live on, in whichever runtime it had."""
    prepared.remove_orphans()
    own_runtime = runtime_for(stage.job, stage.settings.runtime)
    for runtime in all_runtimes():
        if runtime is not own_runtime:
            runtime.remove_orphans()


def install_inputs(stage: StageRun, session: Session) -> None:
    """Install the packages of the stage's needs."""
    finished = stage.finished_stages
    run_folder = stage.settings.folder
    debs = receive_packages(stage.job, finished, session.stage_folder, run_folder, stage.deadline)
    if debs:
        stage.log.begin(f"installing {', '.join(deb.name for deb in debs)}")
        session.install(debs, stage.log, stage.deadline)
