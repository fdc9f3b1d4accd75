"""Collects what a stage produced into the run's folder."""

import os
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from ci_lib.config.root_paths import Root
from ci_lib.errors import StageFailed
from ci_lib.logs.secrets import Secrets
from ci_lib.logs.stage_log import StageLog
from ci_lib.packages.handover import store_packages
from ci_lib.packages.outputs import store_outputs
from ci_lib.packages.transfer import failing_on_unreadable_files
from ci_lib.plan.model import Job
from ci_lib.results.run import StoredFile, TestCounts
from ci_lib.system.cancellation import Deadline
from ci_lib.system.cone import is_at_or_below
from ci_lib.testing.reports import Reports
from ci_lib.testing.result_log import ResultLog, describe_failures
from ci_lib.workspace.files import WorkspaceFiles
from ci_lib.workspace.folder import StageFolder

if TYPE_CHECKING:
    from ci_lib.impact.discovered import BuiltTests
    from ci_lib.testing.packing import ListedTests

# Among a stage's artifacts, this folder has those from outside the project's root.
_OUTSIDE_ROOT = "_checkout"


class Collector:
    """Collects one stage's artifacts, test reports, packages and outputs.

    Create it before the steps run, so that it can tell their files from the checkout's. Collect only when no
    process of the stage is left.
    """

    def __init__(self, job: Job, stage_folder: StageFolder, run_folder: Path, secrets: Secrets, log: StageLog) -> None:
        self.workspace_files = WorkspaceFiles(stage_folder.workspace, job.stage, log.note, job.root)
        self.test_results = ResultLog(job.id, run_folder, secrets)
        # What the session has told of each `ctest` package.
        self.built_tests: dict[str, BuiltTests] = {}
        self.listed_tests: dict[str, ListedTests] = {}
        self.has_failed_junit_case = False
        # If the test reports show no pass, this is the reason.
        self.test_failure: str | None = None
        self._job = job
        self._stage_folder = stage_folder
        self._run_folder = run_folder
        self._secrets = secrets
        # A dictionary serves as a set that keeps its order.
        self._artifacts: dict[str, None] = {}
        self._report_artifacts: tuple[str, ...] = ()

    @property
    def tests(self) -> TestCounts | None:
        counts = self.test_results.counts
        if counts is None and not self._report_artifacts:
            return None
        return (counts or TestCounts()).model_copy(update={"reports": self._report_artifacts})

    @property
    def artifacts(self) -> list[str]:
        """The files that have been kept, as paths relative to the run's folder."""
        return list(self._artifacts)

    def own_artifact(self, name: str) -> Path:
        """Record an artifact that ci-lib writes itself, and return the path to write it to."""
        artifact = self._artifact_path(name)
        self._artifacts[artifact] = None
        return self._run_folder / artifact

    def gather(self, deadline: Deadline) -> None:
        """Copy the artifacts and the test reports, and read the reports. Do it whether the stage passed or not."""
        stage = self._job.stage
        reports = self.workspace_files.written_by_stage(stage.junit)
        # A report that was here before the steps must not pass for this stage's, even if `artifacts` matches it.
        stale_reports = set(self.workspace_files.find(stage.junit)) - set(reports)
        for name in dict.fromkeys([*reports, *self.workspace_files.find(stage.artifacts)]):
            if name not in stale_reports:
                self._copy_artifact(name, deadline)
        self._judge_tests(reports, self.test_results)

    def preview_test_failure(self) -> str | None:
        """Read the test reports while the session is still open, and return the reason if they show no pass."""
        reports = self.workspace_files.written_by_stage(self._job.stage.junit)
        # The reports are read again when they are gathered, and only then do their tests go on record.
        with closing(ResultLog(self._job.id, self._stage_folder.root, self._secrets)) as unrecorded_results:
            self._judge_tests(reports, unrecorded_results)
        return self.test_failure

    def save_packages_and_outputs(
        self, snapshot: Path, deadline: Deadline
    ) -> tuple[dict[str, tuple[StoredFile, ...]], StoredFile | None]:
        """Save the packages and the outputs for later stages, and return both. Do it only if the stage passed."""
        outputs = store_outputs(self._job, self.workspace_files, self._run_folder, deadline)
        test_trees = self._lay_out_tests(snapshot, deadline) if self.listed_tests else {}
        packages = store_packages(
            self._job, self.workspace_files, self._stage_folder, self._run_folder, deadline, test_trees
        )
        return packages, outputs

    def _lay_out_tests(self, snapshot: Path, deadline: Deadline) -> dict[str, Path]:
        from ci_lib.testing.packing import lay_out

        trees = {}
        for name, listed in self.listed_tests.items():
            with failing_on_unreadable_files(f"package {name}", self._stage_folder.workspace):
                trees[name] = lay_out(name, listed, self._stage_folder, snapshot, deadline)
        return trees

    def _copy_path(self, name: str) -> str:
        """Return where in the run's folder a file of the workspace is kept."""
        if is_at_or_below(name, self._job.root):
            return self._artifact_path(Root(self._job.root).relative(name))
        return self._artifact_path(f"{_OUTSIDE_ROOT}/{name}")

    def _artifact_path(self, name: str) -> str:
        """Return an artifact's path in the run's folder. Its name is masked like its content."""
        masked_name = self._secrets.masker().mask_whole(os.fsencode(name))
        return f"artifacts/{self._job.id}/{os.fsdecode(masked_name)}"

    def _copy_artifact(self, name: str, deadline: Deadline) -> None:
        artifact = self._copy_path(name)
        if artifact in self._artifacts:
            return
        is_copied = self.workspace_files.copy(name, self._run_folder / artifact, self._secrets.masker(), deadline)
        if is_copied:
            self._artifacts[artifact] = None

    def _judge_tests(self, report_names: list[str], results: ResultLog) -> None:
        """Add the reports' tests to `results`, and set `test_failure`."""
        if not self._job.stage.junit:
            return
        if not report_names:
            self.test_failure = f"no JUnit report: {self.workspace_files.explain_no_match(self._job.stage.junit)}"
            return
        try:
            reports = Reports({name: self.workspace_files.root / name for name in report_names}, results.add)
        except StageFailed as error:
            self.test_failure = str(error)
            return
        self._report_artifacts = tuple(self._copy_path(name) for name in report_names)
        self.has_failed_junit_case = reports.has_failure
        if reports.has_failure and results.counts:
            self.test_failure = describe_failures(results.counts)
        else:
            self.test_failure = self._missing_evidence(reports, set(report_names))

    def _missing_evidence(self, reports: Reports, report_names: set[str]) -> str | None:
        """Return the reason if one of the stage's globs has no report, or only reports in which no test ran."""
        unreadable = self.workspace_files.explain_unreadable(self._job.stage.junit)
        if unreadable:
            return f"a JUnit report is missing: {unreadable}"
        patterns = [pattern for pattern in self._job.stage.junit if not pattern.startswith("!")]
        for pattern in patterns:
            matching_names = report_names.intersection(self.workspace_files.find([pattern]))
            if not matching_names:
                return f"no JUnit report: {self.workspace_files.explain_no_match([pattern])}"
            reason = reports.why_nothing_ran(matching_names)
            if reason:
                return reason if len(patterns) == 1 else f"{self.workspace_files.as_written(pattern)}: {reason}"
        return None
