"""One job's way to its session, a step at a time, as an agent takes it."""

import uuid
from contextlib import closing, contextmanager

from ci_lib.executor import setup
from ci_lib.executor.context import RunSettings, StageRecord, StageRun
from ci_lib.executor.scratch import open_run_context, open_stage_folder
from ci_lib.lifecycle.start import make_plan
from ci_lib.logs.listener import Listener
from ci_lib.logs.masking import Masker
from ci_lib.logs.secrets import Secrets
from ci_lib.logs.stage_log import StageLog
from ci_lib.plan.model import BuildContext
from ci_lib.results.run import StageResult, Status, now
from ci_lib.runtime import choose_runtime
from ci_lib.system.cancellation import Deadline, StopSignal
from ci_lib.workspace.snapshot import copy_snapshot


def plan_of(project, fork=False, **parameters):
    """Return the plan for a push to main, or with `fork` for a fork's pull request."""
    pull_request = 1 if fork else None
    build_context = BuildContext(trigger="push", branch="main", fork=fork, pull_request=pull_request)
    return make_plan(project.load(), parameters, build_context, lambda: None)


class Agent:
    """A machine that sets up stages in one runtime. Each use of it writes a log of its own."""

    def __init__(self, project, runtime="docker"):
        self.project = project
        self.runtime = runtime

    @property
    def log_text(self):
        """The text of the latest log."""
        return self._log.read_text()

    @contextmanager
    def run_context(self, plan):
        """Yield the context of a new run, and a log."""
        folder = self.project.root.parent / uuid.uuid4().hex
        self._log = folder / "log"
        settings = RunSettings(self.project.root, folder, "node", choose_runtime(self.runtime))
        with (
            closing(StageLog("stage", self._log, Masker([]), Listener())) as log,
            open_run_context(
                settings, plan, plan.jobs.values(), self.project.root, StopSignal(), Listener()
            ) as run_context,
        ):
            yield run_context, log

    @contextmanager
    def session(self, plan, stage="a", pushed=None):
        """Yield the stage's session and its log. `pushed` stands for what the stages before it have pushed."""
        job = plan.jobs[stage]
        finished_stages = {need: StageResult(status=Status.PASSED, pushed=pushed or {}) for need in job.waits_for}
        with self.run_context(plan) as (run_context, log), open_stage_folder(run_context, job) as stage_folder:
            record = StageRecord("node", allow_failure=False, started=now())
            stage_run = StageRun(job, plan, run_context, finished_stages, Secrets(), log, Deadline(), record)
            with setup.prepare_runtime(stage_run, stage_folder) as runtime:
                copy_snapshot(run_context.snapshot, stage_folder.workspace, Deadline(), share_objects=False)
                with runtime.open_session() as session:
                    yield session, log
