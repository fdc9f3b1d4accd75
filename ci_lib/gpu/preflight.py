"""Finds out, before any stage has started, which stages will not get their GPUs on this machine."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path

from ci_lib.errors import Fault, NodeFault
from ci_lib.gpu import check
from ci_lib.gpu.devices import device_access
from ci_lib.gpu.vendor import Vendor
from ci_lib.gpu.vendors import VENDORS
from ci_lib.plan.model import Job
from ci_lib.results.run import GpuInfo
from ci_lib.runtime import runtime_for
from ci_lib.runtime.base import Runtime
from ci_lib.runtime.host.session import host_session
from ci_lib.runtime.ownership import ownership
from ci_lib.system.cancellation import Deadline
from ci_lib.workspace.folder import StageFolder


def host_cards(vendor: Vendor, deadline: Deadline) -> list[GpuInfo] | Fault:
    """Return the vendor's cards as the host's own tool lists them, or the fault that keeps it from listing them."""
    with tempfile.TemporaryDirectory(prefix="ci-lib-") as folder, ownership() as owner:
        stage_folder = StageFolder(Path(folder))
        stage_folder.workspace.mkdir()
        try:
            with host_session(stage_folder, marker=f"{owner}/preflight", withheld_variables=()) as session:
                return check.list_cards(vendor, session, deadline)
        except Fault as fault:
            return fault


def missing_gpus(jobs: Iterable[Job], runtime: Runtime, deadline: Deadline) -> Iterator[tuple[str, NodeFault]]:
    """Yield the id and the fault of each job that will not find its GPUs. Only a MissingGpu can be skipped."""
    # Each vendor's tool runs once, however many jobs ask for its cards.
    cards_of = cache(partial(host_cards, deadline=deadline))
    for job in jobs:
        if not job.stage.gpu:
            continue
        # Reading the time limit here makes a bad setting stop the run before anything is built.
        check.time_limit()
        try:
            _require_gpus(job, runtime, cards_of)
        except NodeFault as fault:
            yield job.id, fault


def _require_gpus(job: Job, runtime: Runtime, cards_of: Callable[[Vendor], list[GpuInfo] | Fault]) -> None:
    request = job.stage.gpu
    assert request
    in_container = runtime_for(job, runtime).uses_images
    access = device_access(request, in_container)
    vendor = VENDORS.get(request.vendor)
    if not vendor:
        return
    cards_or_fault = cards_of(vendor)
    if not isinstance(cards_or_fault, Fault):
        check.require_suitable_cards(vendor, cards_or_fault, request, job.variables)
        return
    # The host's fault says nothing about a container whose image may bring a tool that the host lacks.
    image_may_bring_tool = in_container and not access.by_driver
    if not image_may_bring_tool:
        raise cards_or_fault
