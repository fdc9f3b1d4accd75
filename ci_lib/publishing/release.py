"""Offers a job's fetched debs to its repository."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from ci_lib.apt.publisher import Offer, publish
from ci_lib.apt.signing import Signer
from ci_lib.config.graph import PackageInput
from ci_lib.config.services import APT_KEY, Secret
from ci_lib.errors import ServiceFault
from ci_lib.logs.secrets import Secrets, read_secrets
from ci_lib.packages.transfer import verified_path
from ci_lib.plan.model import Job, Plan
from ci_lib.publishing.gpu_architectures import gpu_architectures_of
from ci_lib.publishing.provenance import Provenance
from ci_lib.results.publication import Publication
from ci_lib.results.run import StageResult
from ci_lib.system.cancellation import Deadline


def read_key(job: Job) -> Secrets:
    """Read the signing key of a job that publishes. Raise UsageError if it is not there."""
    assert job.stage.publish
    return read_secrets(job.id, {APT_KEY: Secret(id=job.stage.publish.apt.key, kind="file")})


def signer_of(job: Job) -> Signer:
    return Signer.load(read_key(job).files[APT_KEY])


def packages_to_publish(job: Job) -> list[PackageInput]:
    """Return the packages under the job's `fetch`. One that is under `install` too counts as installed."""
    fetched = set(job.stage.fetch)
    return [
        package
        for package in job.package_inputs
        if not package.install or fetched & {package.package, package.package.partition(".")[0]}
    ]


def publish_packages(
    plan: Plan,
    job: Job,
    results: Mapping[str, StageResult],
    run_folder: Path,
    note: Callable[[str], None],
    deadline: Deadline,
) -> Publication:
    """Publish the debs as their stages left them in the run's folder, whatever a step has done to its own copies."""
    assert job.stage.publish
    offers = list(_offers(plan, job, results, run_folder, deadline))
    return publish(offers, job.stage.publish.apt, signer_of(job), note, deadline)


def _offers(
    plan: Plan, job: Job, results: Mapping[str, StageResult], run_folder: Path, deadline: Deadline
) -> Iterator[Offer]:
    for package in packages_to_publish(job):
        debs = results[package.producer].packages.get(package.package)
        if not debs:
            raise ServiceFault(f"the result of {package.producer} names no package {package.package}")
        gpu_architectures = gpu_architectures_of(plan.jobs[package.producer], plan.parameters)
        for deb in debs:
            provenance = Provenance(plan, job, results, package, deb)
            yield Offer(verified_path(deb, run_folder, deadline), deb.sha256, gpu_architectures, provenance.statement)
