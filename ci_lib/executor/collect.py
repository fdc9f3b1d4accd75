"""Takes what a stage produced into the run's folder."""

import os
from pathlib import Path

from ci_lib.errors import StageFailed
from ci_lib.logs.secrets import Secrets
from ci_lib.logs.stage_log import StageLog
from ci_lib.packages import transfer
from ci_lib.plan.model import Job
from ci_lib.results.run import StoredFile, TestCounts
from ci_lib.system.cancellation import Deadline
from ci_lib.workspace.files import WorkspaceFiles
from ci_lib.workspace.folder import StageFolder


class Collector:
    """Make it before the steps run, and use it once no process of the stage is left."""

    def __init__(self, job: Job, stage_folder: StageFolder, folder: Path, secrets: Secrets, log: StageLog) -> None:
        self.artifacts: list[str] = []
        self.tests: TestCounts | None = None
        self.test_failure: str | None = None  # why the test reports are no pass
        self._job, self._area, self._folder, self._secrets = job, stage_folder, folder, secrets
        self.workspace_files = WorkspaceFiles(stage_folder.workspace, job.stage, log.note)

    def own_artifact(self, name: str) -> Path:
        """The place for a file that ci-lib writes itself."""
        self.artifacts.append(self._kept_as(name))
        return self._folder / self.artifacts[-1]

    def gather(self, deadline: Deadline) -> None:
        """Artifacts and test reports, which are wanted whether the stage passed or not."""
        stage = self._job.stage
        reports = self.workspace_files.written_by_stage(stage.junit)
        stale = set(self.workspace_files.find(stage.junit)) - set(reports)
        for name in dict.fromkeys([*reports, *self.workspace_files.find(stage.artifacts)]):
            if name not in stale and self._kept_as(name) not in self.artifacts:
                self.workspace_files.copy(name, self._folder / self._kept_as(name), self._secrets.masker(), deadline)
                self.artifacts.append(self._kept_as(name))
        self._judge(reports)

    def preview_test_failure(self) -> str | None:
        """What the test reports say as they are now."""
        self._judge(self.workspace_files.written_by_stage(self._job.stage.junit))
        return self.test_failure

    def _judge(self, reports: list[str]) -> None:
        if reports:
            self._read_reports(reports)
        elif self._job.stage.junit:
            self.test_failure = f"no JUnit report: {self.workspace_files.no_match(self._job.stage.junit)}"

    def _kept_as(self, name: str) -> str:
        masked = b"".join(self._secrets.masker().stream([os.fsencode(name)]))
        return f"artifacts/{self._job.id}/{os.fsdecode(masked)}"

    def _read_reports(self, reports: list[str]) -> None:
        from ci_lib.testing import junit

        try:
            counts = junit.count_tests({name: self.workspace_files.root / name for name in reports})
        except StageFailed as error:
            self.test_failure = str(error)
            return
        failures = tuple(map(self._secrets.mask, counts.failures))
        self.tests = counts.model_copy(update={"failures": failures, "reports": tuple(map(self._kept_as, reports))})
        self.test_failure = junit.verdict(self.tests)

    def save_packages_and_outputs(
        self, deadline: Deadline
    ) -> tuple[dict[str, tuple[StoredFile, ...]], StoredFile | None]:
        """Packages and outputs, which only a stage that passed hands on."""
        outputs = transfer.store_outputs(self._job, self.workspace_files, self._folder, deadline)
        return transfer.store_packages(self._job, self.workspace_files, self._area, self._folder, deadline), outputs
