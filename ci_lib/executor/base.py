"""Sets up a running stage once more for its base: the nearest recorded build of the main branch before the change.

The base has its own debs, sources, image, steps and `env`, and a session of its own. It shares only the stage's GPUs.
"""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ci_lib.config.containers import Mount
from ci_lib.config.fields import seconds_in
from ci_lib.errors import CiLibError, Interrupted
from ci_lib.executor import setup
from ci_lib.executor.collect import Collector
from ci_lib.executor.context import StageContext, StageRecord, StageRun
from ci_lib.executor.diagnosis import machine_errors
from ci_lib.executor.finding_base import Base, BaseUnavailable, find_base
from ci_lib.executor.scratch import open_run_context, open_stage_folder
from ci_lib.executor.scripts import run_scripts
from ci_lib.logs.listener import Listener
from ci_lib.logs.stage_log import StageLog
from ci_lib.plan.model import Job
from ci_lib.plan.subset import with_stage
from ci_lib.results.run import StoredFile, now
from ci_lib.store import Store
from ci_lib.system.cancellation import Deadline
from ci_lib.system.git import Repository
from ci_lib.workspace.revisions import check_out_submodules, temporary_clone

_LOG_ARTIFACT = "ci-lib-base.log"


@contextmanager
def open_base(context: StageContext, base: Base | None = None) -> Iterator[StageContext]:
    """Yield the base's stage, with its packages installed and its `run` done. Raise BaseUnavailable if it cannot be.

    The stage's clock stands still while the base is set up. The base's log becomes one of the stage's artifacts.
    """
    base = base or find_base(context)
    with ExitStack() as cleanups:
        context.log.begin(f"setting up the base, {base.name}")
        try:
            with context.deadline.paused(), machine_errors():
                base_context = _set_up(context, base, cleanups)
        except (Interrupted, BaseUnavailable):
            raise
        except CiLibError as error:
            raise BaseUnavailable(f"the base, {base.name}, cannot run: {error}") from error
        yield base_context


def _set_up(context: StageContext, base: Base, cleanups: ExitStack) -> StageContext:
    stop = context.run_context.stop
    folder = Path(cleanups.enter_context(tempfile.TemporaryDirectory(prefix="base-", dir=context.run_context.scratch)))
    job = base.job
    source = None
    if job.stage.checkout:
        source = _check_out(context, base, folder, cleanups)
        job = with_own_mounts(job, source, Repository(context.settings.checkout, Deadline(stop)))

    # Without a store, the base can neither be taken from the cache nor leave anything in it.
    settings = replace(context.settings, folder=folder / "run", source=source, store_access=None, records=None)
    for file in job.inputs(base.stages):
        _store_with(file, base, context).fetch(file, settings.folder / file.path, Deadline(stop))

    listener = _BaseListener(context.run_context.listener, context.job.id)
    home = context.run_context.home
    run_context = cleanups.enter_context(open_run_context(settings, base.plan, [job], home, stop, listener))
    secrets = setup.secrets_of(job)
    log_path = context.collector.own_artifact(_LOG_ARTIFACT)
    log = cleanups.enter_context(closing(StageLog(job.id, log_path, secrets.masker(), listener, appends=True)))
    deadline = Deadline(stop, seconds_in(job.stage.timeout) if job.stage.timeout else None)
    record = StageRecord(node=settings.node, allow_failure=False, started=now())
    stage = StageRun(job, base.plan, run_context, base.stages, secrets, log, deadline, record)
    return _start_stage(stage, context, cleanups)


def _store_with(file: StoredFile, base: Base, context: StageContext) -> Store:
    """A local build records itself in this machine's store, but what it took from the shared cache stays there."""
    other_stores = context.settings.records.stores if context.settings.records else ()
    for store in (base.store, *other_stores):
        if store.has_file(file, Deadline(context.run_context.stop)):
            return store
    return base.store


def _start_stage(stage: StageRun, lender: StageContext, cleanups: ExitStack) -> StageContext:
    """Take the base's stage through the steps that come before any stage's tests."""
    stage_folder = cleanups.enter_context(open_stage_folder(stage.run_context, stage.job))
    runtime = cleanups.enter_context(setup.prepare_runtime(stage, stage_folder))
    setup.copy_workspace(stage, stage_folder)
    collector = Collector(stage.job, stage_folder, stage.settings.folder, stage.secrets, stage.log)
    cleanups.callback(collector.test_results.close)
    setup.receive_outputs(stage, stage_folder)
    received_tests = setup.receive_tests(stage, stage_folder)

    session = cleanups.enter_context(runtime.open_session())
    setup.set_variables(stage, session)
    gpus = setup.lease_and_check_gpus(stage, runtime, session, cleanups, lender.gpus)
    setup.install_inputs(stage, session)
    context = StageContext(
        **vars(stage), session=session, gpus=gpus, collector=collector, received_tests=received_tests
    )
    run_scripts(context)
    return context


def _check_out(context: StageContext, base: Base, folder: Path, cleanups: ExitStack) -> Path:
    """Check out the base's sources in `folder`, and return the top of that work tree."""
    repository = Repository(context.settings.checkout, Deadline(context.run_context.stop))
    if not repository.exists or not repository.commit(base.commit):
        raise BaseUnavailable(f"this checkout lacks the sources of the base, {base.name}")
    cone = base.plan.project.cone
    clone = cleanups.enter_context(temporary_clone(repository, cone, parent=folder))
    clone.run("checkout", "--quiet", "--detach", base.commit)
    for empty_folder in check_out_submodules(clone, repository, cone):
        path = empty_folder.relative_to(clone.root)
        # A submodule that is merely not checked out has an empty folder.
        if not (repository.root / path).is_dir() or any((repository.root / path).iterdir()):
            raise BaseUnavailable(f"the base, {base.name}, has the submodule {path}, which this checkout lacks")
    return clone.root


def with_own_mounts(job: Job, source: Path, checkout: Repository) -> Job:
    """Let the base mount its own version of tracked files. What git does not track has only the checkout's."""
    container = job.stage.container
    if container is None or not container.mounts:
        return job

    def own_mount(mount: Mount) -> Mount:
        if mount.source.startswith(("/", "~/")):
            return mount
        is_tracked_now = checkout.try_run("ls-files", "--", f":(literal){mount.source}")
        own_path = source / mount.source
        is_in_base = own_path.resolve().is_relative_to(source.resolve()) and own_path.exists()
        if is_tracked_now or is_in_base:
            return mount.model_copy(update={"source": str(own_path)})
        return mount

    mounts = [own_mount(mount) for mount in container.mounts]
    return with_stage(job, container=container.model_copy(update={"mounts": mounts}))


@dataclass
class _BaseListener(Listener):
    """Shows what the base is doing as the stage's own activity. Its output goes only to its log."""

    listener: Listener
    stage_id: str

    def activity(self, stage: str, text: str) -> None:
        self.listener.activity(self.stage_id, f"on the base: {text}")
