"""What can be said of this machine's GPUs before any stage has started."""

import tempfile
from collections.abc import Iterable, Iterator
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
    """The vendor's cards as the host's own tool lists them, or why it does not."""
    with tempfile.TemporaryDirectory(prefix="ci-lib-") as folder, ownership() as owner:
        stage_folder = StageFolder(Path(folder))
        stage_folder.workspace.mkdir()
        try:
            with host_session(stage_folder, f"{owner}/survey", ()) as session:
                return check.list_cards(vendor, session, deadline)
        except Fault as fault:
            return fault


def missing_gpus(jobs: Iterable[Job], runtime: Runtime, deadline: Deadline) -> Iterator[tuple[str, NodeFault]]:
    """The jobs that will not find their GPUs, each with its fault. Only a MissingGpu can be skipped."""
    known: dict[str, list[GpuInfo] | Fault] = {}
    for job in jobs:
        if not (wanted := job.stage.gpu):
            continue
        check.time_limit()  # a bad setting stops the run now
        in_container = runtime_for(job, runtime).uses_images
        try:
            way_in = device_access(wanted, in_container)
            if vendor := VENDORS.get(wanted.vendor):
                if vendor.name not in known:
                    known[vendor.name] = host_cards(vendor, deadline)
                cards = known[vendor.name]
                if isinstance(cards, list):
                    check.suitable(vendor, cards, wanted, job.variables)
                elif not in_container or way_in.by_driver:  # else the image may have a tool that the host lacks
                    raise cards
        except NodeFault as fault:
            yield job.id, fault
