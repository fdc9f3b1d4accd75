"""Takes what a stage produced into the run's folder."""

import os
from pathlib import Path

from ci_lib.errors import StageFailed
from ci_lib.logs.secrets import Secrets
from ci_lib.logs.stage_log import Log
from ci_lib.packages import transfer
from ci_lib.plan.model import Job
from ci_lib.results.run import StoredFile, TestCounts
from ci_lib.runtime.base import Area
from ci_lib.system.cancellation import Watch
from ci_lib.workspace.files import Products


class Collector:
    """Make it before the steps run, and use it once no process of the stage is left."""

    def __init__(self, job: Job, area: Area, folder: Path, secrets: Secrets, log: Log) -> None:
        self.artifacts: list[str] = []
        self.tests: TestCounts | None = None
        self.complaint: str | None = None  # why the test reports are no pass
        self._job, self._area, self._folder, self._secrets = job, area, folder, secrets
        self.products = Products(area.workspace, job.stage, log.note)

    def own_artifact(self, name: str) -> Path:
        """The place for a file that ci-lib writes itself."""
        self.artifacts.append(self._kept_as(name))
        return self._folder / self.artifacts[-1]

    def gather(self, watch: Watch) -> None:
        """Artifacts and test reports, which are wanted whether the stage passed or not."""
        stage = self._job.stage
        reports = self.products.made(stage.junit)
        stale = set(self.products.find(stage.junit)) - set(reports)
        for name in dict.fromkeys([*reports, *self.products.find(stage.artifacts)]):
            if name not in stale and self._kept_as(name) not in self.artifacts:
                self.products.copy(name, self._folder / self._kept_as(name), self._secrets.masker(), watch)
                self.artifacts.append(self._kept_as(name))
        self._judge(reports)

    def preview_complaint(self) -> str | None:
        """What the test reports say as they are now."""
        self._judge(self.products.made(self._job.stage.junit))
        return self.complaint

    def _judge(self, reports: list[str]) -> None:
        if reports:
            self._read_reports(reports)
        elif self._job.stage.junit:
            self.complaint = f"no JUnit report: {self.products.no_match(self._job.stage.junit)}"

    def _kept_as(self, name: str) -> str:
        masked = b"".join(self._secrets.masker().stream([os.fsencode(name)]))
        return f"artifacts/{self._job.id}/{os.fsdecode(masked)}"

    def _read_reports(self, reports: list[str]) -> None:
        from ci_lib.testing import junit

        try:
            counts = junit.count_tests({name: self.products.root / name for name in reports})
        except StageFailed as error:
            self.complaint = str(error)
            return
        failures = tuple(map(self._secrets.mask, counts.failures))
        self.tests = counts.model_copy(update={"failures": failures, "reports": tuple(map(self._kept_as, reports))})
        self.complaint = junit.verdict(self.tests)

    def deliver(self, watch: Watch) -> tuple[dict[str, tuple[StoredFile, ...]], StoredFile | None]:
        """Packages and outputs, which only a stage that passed hands on."""
        outputs = transfer.store_outputs(self._job, self.products, self._folder, watch)
        return transfer.store_packages(self._job, self.products, self._area, self._folder, watch), outputs
