"""A new runtime needs its own classes and one line in `RUNTIMES`, and no other change."""

import os
import subprocess
from contextlib import contextmanager, nullcontext

from ci_lib.results.run import ImageUsed
from ci_lib.runtime import RUNTIMES
from ci_lib.runtime.base import Runtime, Session, without_unset
from tests.support.machine import succeeded


class ToyRuntime(Runtime):
    """Runs commands as plain processes, and only tells them the name of their image."""

    uses_images = True

    @contextmanager
    def prepare(self, spec, log, deadline):
        yield PreparedToy(spec)


class PreparedToy:
    disks = ()

    def __init__(self, spec):
        self.spec = spec

    def open_session(self):
        session = ToySession(self.spec.stage_folder)
        session.image = ImageUsed(reference=self.spec.image.name, id="toy")
        session.variables["TOY_IMAGE"] = self.spec.image.name
        return nullcontext(session)


class ToySession(Session):
    def run(self, command, output, deadline, variables=None):
        environment = without_unset({**os.environ, **self.variables_with(variables)})
        process = subprocess.run(command, cwd=self.stage_folder.workspace, env=environment, capture_output=True)
        output(process.stdout + process.stderr)
        return process.returncode

    def path(self, path):
        return str(path)

    def interact(self, command, deadline, variables):
        raise NotImplementedError

    def install(self, debs, log, deadline):
        raise NotImplementedError

    def halt(self):
        """Do nothing, since `run` waits for each command."""


def test_a_runtime_that_is_entered_in_the_table_runs_a_stage(project, monkeypatch):
    monkeypatch.setitem(RUNTIMES, "toy", f"{__name__}:ToyRuntime")
    stage = {"image": "some/image", "run": 'echo "$CI_STAGE ran in $TOY_IMAGE" | tee proof', "artifacts": "proof"}

    run = project.configure({"a": stage}).run(runtime="toy")

    succeeded(run)
    assert run.stages["a"].image.id == "toy"
    assert "a ran in some/image" in project.log("a")
    assert (run.folder / "artifacts/a/proof").read_text() == "a ran in some/image\n"
