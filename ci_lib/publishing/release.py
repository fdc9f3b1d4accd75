"""Offers a job's fetched debs to its repository."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from ci_lib.apt.publisher import REPOSITORY, Offer, publish
from ci_lib.apt.signing import Signer
from ci_lib.config.graph import PackageInput
from ci_lib.config.services import APT_KEY, Secret
from ci_lib.errors import ServiceFault
from ci_lib.logs.secrets import Secrets, read_secrets
from ci_lib.packages.transfer import verified_path
from ci_lib.plan.model import Job
from ci_lib.publishing.gpu_architectures import gpu_architectures_of
from ci_lib.publishing.provenance import Evidence
from ci_lib.results.publication import Publication
from ci_lib.store.factory import locate, open_backend
from ci_lib.system.cancellation import Deadline


def read_key(job: Job) -> Secrets:
    """Read the signing key of a job that publishes. Raise UsageError if it is not there."""
    assert job.stage.publish
    return read_secrets(job.id, {APT_KEY: Secret(id=job.stage.publish.apt.key, kind="file")})


def signer_of(job: Job) -> Signer:
    return Signer.load(read_key(job).files[APT_KEY])


def require_means_to_publish(job: Job) -> None:
    """Raise at once what a bad key, address or login would raise later. The repository is not touched."""
    assert job.stage.publish
    open_backend(locate(job.stage.publish.apt, REPOSITORY), REPOSITORY)
    signer_of(job)


def packages_to_publish(job: Job) -> list[PackageInput]:
    """Return the packages under the job's `fetch`, whether it installs them too or not."""
    return [package for package in job.package_inputs if package.package in job.published_packages]


def publish_packages(
    evidence: Evidence, run_folder: Path, note: Callable[[str], None], deadline: Deadline
) -> Publication:
    """Publish the debs as their stages left them in the run's folder, whatever a step has done to its own copies."""
    job = evidence.job
    assert job.stage.publish
    offers = list(_offers(evidence, run_folder, deadline))
    return publish(offers, job.stage.publish.apt, signer_of(job), note, deadline)


def _offers(evidence: Evidence, run_folder: Path, deadline: Deadline) -> Iterator[Offer]:
    plan = evidence.plan
    for package in packages_to_publish(evidence.job):
        debs = evidence.results[package.producer].packages.get(package.package)
        if not debs:
            raise ServiceFault(f"the result of {package.producer} names no package {package.package}")
        gpu_architectures = gpu_architectures_of(plan.jobs[package.producer], plan.parameters)
        for deb in debs:
            provenance = partial(evidence.provenance, package, deb)
            yield Offer(verified_path(deb, run_folder, deadline), deb.sha256, gpu_architectures, provenance)
