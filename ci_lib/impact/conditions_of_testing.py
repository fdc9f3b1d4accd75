"""The part of a test's fingerprint that the testing stage decides.

The building stage foresees it, to learn which tests it need not build. The testing stage works it out again from what
it really got, and only that goes on record.
"""

from collections.abc import Mapping, Sequence

from ci_lib.config.graph import PackageInput
from ci_lib.impact.digests import digest_of
from ci_lib.plan.model import Job
from ci_lib.results.run import StageResult

# These keys decide only whether or when tests run, or are covered by another part of the digest.
_UNDECIDING_STAGE_KEYS = {
    *("after", "allow_failure", "artifacts", "benchmarks", "cache", "compiler_cache", "env", "image"),
    *("needs", "outputs", "packages", "shards", "tests", "when"),
}
_UNDECIDING_SUITE_KEYS = {"inherited", "quarantine", "retries", "when"}


class UnknownConditions(Exception):
    """Something that the testing stage's results depend on is not known. The text says what."""


def conditions_digest(
    job: Job,
    suite_name: str,
    image_id: str | None,
    architectures: Sequence[str],
    finished_stages: Mapping[str, StageResult],
    package_digests: Mapping[str, str],
) -> str:
    """Return the digest for one suite of a testing job.

    `package_digests` has those of the files of the packages that were made together with the suite's tests.
    """
    if image_id is None:
        raise UnknownConditions(f"the image of {job.cell_id} is to be rebuilt, or cannot be resolved")
    suite = job.stage.tests[suite_name]
    other_packages = [package for package in job.package_inputs if package.package.partition(".")[0] != suite.package]
    return digest_of(
        job.cell_id,
        suite_name,
        job.stage.model_dump(mode="json", exclude_defaults=True, exclude=_UNDECIDING_STAGE_KEYS),
        suite.model_dump(mode="json", exclude_defaults=True, exclude=_UNDECIDING_SUITE_KEYS),
        job.variables,
        image_id,
        sorted(set(architectures)),
        [_digest_of_package(job, package, finished_stages, package_digests) for package in other_packages],
        [_digest_of_outputs(job, producer, finished_stages) for producer in job.outputs_from],
    )


def whole_fingerprint(conditions: str, build_fingerprint: str) -> str:
    return digest_of(conditions, build_fingerprint)


def _digest_of_package(
    job: Job, package: PackageInput, finished_stages: Mapping[str, StageResult], package_digests: Mapping[str, str]
) -> object:
    if package.package in package_digests:
        return package_digests[package.package]
    producer = _finished(job, package.producer, finished_stages)
    return sorted(deb.sha256 for deb in producer.packages.get(package.package, ()))


def _digest_of_outputs(job: Job, producer_id: str, finished_stages: Mapping[str, StageResult]) -> str | None:
    outputs = _finished(job, producer_id, finished_stages).outputs
    return (outputs.content_digest or outputs.sha256) if outputs else None


def _finished(job: Job, producer_id: str, finished_stages: Mapping[str, StageResult]) -> StageResult:
    if producer_id not in finished_stages:
        raise UnknownConditions(f"{job.cell_id} takes files from {producer_id}, which the building stage does not need")
    return finished_stages[producer_id]
