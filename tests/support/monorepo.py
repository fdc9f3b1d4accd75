"""A repository with several projects, of which one is configured and run."""

import yaml

import ci_lib
from ci_lib.lifecycle.start import make_plan
from ci_lib.plan.model import BuildContext
from tests.support.project import statuses

ROOT = "projects/a"


class Monorepo:
    def __init__(self, project):
        self.project = project
        self.folder = project.root / ROOT
        for name in ("README.md", "projects/a/src/a.c", "projects/b/src/b.c", "shared/tool/rules.txt"):
            project.write(name, f"{name}\n")

    def configure(self, stages, **keys):
        data = {"version": 1, "name": "a", "root": ROOT, **keys, "stages": stages}
        self.project.write(f"{ROOT}/ci.yaml", yaml.safe_dump(data, sort_keys=False))
        self.project.commit()

    def load(self):
        return ci_lib.load(self.folder / "ci.yaml")

    def run(self, **options):
        return ci_lib.run(self.load(), **options)

    def require_pass(self, **options):
        run = self.run(**options)
        assert set(statuses(run).values()) == {"passed"}, {
            name: (stage.reason, stage.tail) for name, stage in run.stages.items()
        }
        return run

    def status_after_editing(self, name):
        self.project.write(name, "edited\n")
        (status,) = statuses(self.run()).values()
        return status

    def actions(self, changed, trigger="pull_request"):
        """Return what a build on Jenkins would do with each stage."""
        plan = make_plan(self.load(), {}, BuildContext(trigger=trigger, branch="PR-1"), lambda: changed)
        return {job.id: job.action for job in plan.jobs.values()}
