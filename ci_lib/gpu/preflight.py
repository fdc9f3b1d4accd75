"""Finds out, before any stage has started, which stages will not get their GPUs on this machine."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial

from ci_lib.errors import Fault
from ci_lib.gpu.devices import device_access
from ci_lib.gpu.listing import host_cards, time_limit
from ci_lib.gpu.selection import require_suitable_cards
from ci_lib.gpu.vendor import Vendor
from ci_lib.gpu.vendors import VENDORS
from ci_lib.plan.model import Job
from ci_lib.results.run import GpuInfo
from ci_lib.runtime import runtime_for
from ci_lib.runtime.base import Runtime
from ci_lib.system.cancellation import Deadline


def missing_gpus(jobs: Iterable[Job], runtime: Runtime, deadline: Deadline) -> Iterator[tuple[str, Fault]]:
    """Yield the id and the fault of each job that will not find its GPUs. Only a MissingGpu can be skipped."""
    # Each vendor's tool runs once, however many jobs ask for its cards.
    cards_of = cache(partial(host_cards, deadline=deadline))
    for job in jobs:
        if not job.stage.gpu:
            continue
        # Reading the time limit here makes a bad setting stop the run before anything is built.
        time_limit()
        try:
            _require_gpus(job, runtime, cards_of)
        except Fault as fault:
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
        require_suitable_cards(vendor, cards_or_fault, request, job.variables)
        return
    # The host's fault says nothing about a container whose image may bring a tool that the host lacks.
    image_may_bring_tool = in_container and not access.by_driver
    if not image_may_bring_tool:
        raise cards_or_fault
