"""A deb's provenance: an in-toto statement, with a predicate of the form of SLSA's provenance 1."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from ci_lib.config.graph import PackageInput
from ci_lib.plan.model import Job, Plan
from ci_lib.results.run import StageResult, Status, StoredFile

# A build's type is a name that tells a reader how to understand the rest. It need not lead to a page.
_BUILD_TYPE = "urn:ci-lib:build:1"
_TEST_COUNTS = ("passed", "flaky", "skipped", "quarantined")


@dataclass(frozen=True)
class Evidence:
    """What is known of the run whose debs `job` publishes."""

    plan: Plan
    job: Job
    results: Mapping[str, StageResult]
    # It is false if the results are of another configuration than the plan, whose stages may install other packages.
    ran_as_planned: bool = True

    def provenance(self, package: PackageInput, deb: StoredFile, file_name: str) -> bytes:
        """Return the content of the `.intoto.jsonl` of a package's deb, which is published under this name."""
        statement = {
            "_type": "https://in-toto.io/Statement/v1",
            "subject": [{"name": file_name, "digest": {"sha256": deb.sha256}}],
            "predicateType": "https://slsa.dev/provenance/v1",
            "predicate": {"buildDefinition": self._build_definition(package), "runDetails": self._run_details(package)},
        }
        return json.dumps(statement).encode() + b"\n"

    def _build_definition(self, package: PackageInput) -> dict[str, object]:
        facts = self.plan.facts
        dependencies = [{"name": "source", "digest": {"gitCommit": facts.revision.commit}}]
        image = self.results[package.producer].image
        if image:
            # Only an image that has been in a registry has a digest by which another machine can pull it.
            algorithm, _, value = (image.digest or image.id).rpartition("@")[2].rpartition(":")
            dependencies.append({"name": image.reference, "digest": {algorithm or "sha256": value}})
        return {
            "buildType": _BUILD_TYPE,
            "externalParameters": {
                "pipeline": self.plan.pipeline,
                "stage": package.producer,
                "trigger": facts.trigger,
                "branch": facts.branch or None,
                "tag": facts.tag,
                "parameters": self.plan.parameters,
            },
            "resolvedDependencies": dependencies,
        }

    def _run_details(self, package: PackageInput) -> dict[str, object]:
        passed_jobs = [job for job in self.plan.upstream_of(self.job) if self._has_passed(job)]
        return {
            "builder": {"id": "urn:ci-lib"},
            "metadata": {
                "invocationId": self.plan.url or self.plan.id,
                "startedOn": f"{self.plan.started:%Y-%m-%dT%H:%M:%SZ}",
            },
            "byproducts": [{"name": job.id, "annotations": self._describe_stage(job, package)} for job in passed_jobs],
        }

    def _has_passed(self, job: Job) -> bool:
        return job.id in self.results and self.results[job.id].status.succeeded and not job.images_to_push

    def _describe_stage(self, job: Job, package: PackageInput) -> dict[str, object]:
        result = self.results[job.id]
        installed_packages = [taken.package for taken in job.package_inputs if taken.install]
        description: dict[str, object] = {
            "status": str(result.status),
            "installedThisDeb": package.package in installed_packages if self.ran_as_planned else None,
            "gpus": [{"arch": gpu.arch, "model": gpu.model} for gpu in result.gpus],
        }
        if result.status is Status.CACHED:
            # This names the build in which the stage really ran.
            description["cached"] = result.reason
        if result.image:
            description["image"] = result.image.digest or result.image.reference
        if result.tests:
            description["tests"] = {name: getattr(result.tests, name) for name in _TEST_COUNTS}
        if result.benchmarks:
            description["benchmarks"] = list(result.benchmarks)
        return description
