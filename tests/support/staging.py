"""One job's way to its session, a step at a time, as an agent takes it."""

import uuid
from contextlib import closing, contextmanager

from ci_lib.executor.scratch import Options, open_site
from ci_lib.lifecycle.start import make_plan
from ci_lib.logs.masking import Masker
from ci_lib.logs.stage_log import Listener, Log
from ci_lib.plan.model import Facts
from ci_lib.runtime.table import open_runtime
from ci_lib.system.cancellation import Stop, Watch
from ci_lib.workspace.snapshot import copy_snapshot


def plan_of(project, fork=False, **parameters):
    facts = Facts(trigger="push", branch="main", fork=fork, pull_request=1 if fork else None)
    return make_plan(project.load(), parameters, facts, lambda: None)


class Agent:
    """Each use has a log of its own; `said` is the latest."""

    def __init__(self, project, runtime="docker"):
        self.project, self.runtime = project, runtime

    @property
    def said(self):
        return self._log.read_text()

    @contextmanager
    def site(self):
        folder = self.project.root.parent / uuid.uuid4().hex
        self._log = folder / "log"
        options = Options(self.project.root, folder, "node", self.runtime)
        with (
            closing(Log("stage", self._log, Masker([]), Listener())) as log,
            open_site(options, self.project.root, Stop(), Listener()) as site,
        ):
            yield site, log

    @contextmanager
    def session(self, plan, stage="a", pushed=None):
        with (
            self.site() as (site, log),
            site.area(stage) as area,
            open_runtime(plan.jobs[stage], plan, site, area, log, Watch(), pushed or {}) as runtime,
        ):
            copy_snapshot(site.snapshot, area.workspace, Watch(), share_objects=False)
            with runtime.session() as session:
                yield session, log
