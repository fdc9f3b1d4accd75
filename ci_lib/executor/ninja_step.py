"""Runs the `ninja` steps of a stage."""

import os
from collections.abc import Callable
from functools import partial

from ci_lib.config.fields import bytes_in
from ci_lib.config.packages import CTestFolder
from ci_lib.config.steps import Ninja
from ci_lib.executor.compile_times import record_compile_times
from ci_lib.executor.context import StageContext
from ci_lib.ninja.build import NinjaBuild
from ci_lib.ninja.jobs import read_resources
from ci_lib.ninja.paths import Names
from ci_lib.packages.relocation import paths_of_workspace


class NinjaSteps:
    """The `ninja` steps of one stage."""

    def __init__(self, context: StageContext) -> None:
        self._context = context
        self._builds: list[NinjaBuild] = []
        self._postponed: list[Callable[[], None]] = []

    def run(self, step: Ninja) -> None:
        """Build what the step asks for, but for any part that must wait until the stage's other steps have run."""
        context = self._context
        ninja = _ninja_for(context, step)
        self._builds.append(ninja)
        if step.targets or step.tests == "none":
            ninja.build(step.targets)
        if step.tests == "none":
            return

        # The analysis is slow to import, and a plain build does not need it.
        from ci_lib.executor.building_tests import build_tests, needs_other_packages

        if step.tests == "changed" and needs_other_packages(context, step):
            context.log.note("its tests are built last, since their stage installs other packages of this one")
            self._postponed.append(partial(build_tests, context, step, ninja))
        else:
            build_tests(context, step, ninja)

    def finish(self) -> None:
        """Build what was postponed, and record the times. Do this while the compiler cache is still set up."""
        for build in self._postponed:
            build()
        record_compile_times(self._context, self._builds)


def _ninja_for(context: StageContext, step: Ninja) -> NinjaBuild:
    session = context.session
    resources = read_resources(session, context.deadline)
    jobs = resources.jobs_for(bytes_in(step.memory_per_job) if step.memory_per_job else None)
    context.log.note(f"{jobs} jobs at a time, with {resources}")

    workspace = session.stage_folder.workspace
    own_path = session.path(workspace)
    workspace_paths = [own_path] if session.image else paths_of_workspace(session.stage_folder)
    return NinjaBuild(
        folder=os.path.normpath(step.folder),
        jobs=jobs,
        names=Names(workspace, own_path, workspace_paths),
        session=session,
        log=context.log,
        deadline=context.deadline,
        show_activity=partial(context.run_context.listener.activity, context.job.id),
        configuration=_configuration_of(context, step),
    )


def _configuration_of(context: StageContext, step: Ninja) -> str | None:
    """Return the configuration whose tests the stage packs from the step's folder."""
    package = context.job.package_of_tests_in(step.folder)
    source = context.job.stage.packages[package] if package else None
    return source.config if isinstance(source, CTestFolder) else None
