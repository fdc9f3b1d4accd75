"""Runs a vendor's tool, in a stage's session or on the host, to list the cards that can be seen from there."""

import os
import shlex
import tempfile
from collections.abc import Iterable
from pathlib import Path

from ci_lib.config.fields import seconds_in
from ci_lib.config.gpus import Gpu
from ci_lib.errors import (
    ConfigurationFault,
    Fault,
    MissingGpu,
    NodeFault,
    SetupFault,
    TimedOut,
    UnsuitableGpu,
    UsageError,
)
from ci_lib.gpu import bus
from ci_lib.gpu.vendor import CANNOT_START_STATUSES, TOOL_MISSING_STATUS, Vendor, last_line
from ci_lib.results.run import GpuInfo
from ci_lib.runtime.base import Session, Variables
from ci_lib.runtime.host.session import host_session
from ci_lib.runtime.ownership import ownership
from ci_lib.system.cancellation import Deadline
from ci_lib.workspace.folder import StageFolder

_DEFAULT_TIME_LIMIT = "60s"
_USUAL_CONTAINER_PATH = "/usr/local/bin:/usr/bin:/bin"


class ToolNotInstalled(UnsuitableGpu):
    """The vendor's tool is not installed."""


class ToolCannotStart(SetupFault):
    """The vendor's tool lacks a library, or may not be run."""


class CheckHangs(NodeFault):
    """A command of the GPU check did not end in time."""


def time_limit() -> int:
    """Return the seconds after which a command of the GPU check counts as hung."""
    try:
        return seconds_in(os.environ.get("CI_LIB_GPU_CHECK_TIMEOUT") or _DEFAULT_TIME_LIMIT)
    except ValueError as error:
        raise UsageError(f"CI_LIB_GPU_CHECK_TIMEOUT: {error}") from None


def run_check(session: Session, script: str, name: str, deadline: Deadline, variables: Variables) -> tuple[int, str]:
    """Run a script under the check's time limit and not the stage's. Return its exit status and its output."""
    try:
        with deadline.paused(time_limit()) as check_deadline:
            return session.capture(script, check_deadline, variables)
    except TimedOut as error:
        raise CheckHangs(f"{name} hangs: it {error}") from None


def list_cards(
    vendor: Vendor, request: Gpu, session: Session, deadline: Deadline, *, without_variables: Iterable[str] = ()
) -> list[GpuInfo]:
    """Return every card of the vendor, even those that a variable such as CUDA_VISIBLE_DEVICES hides."""
    # The stage may have set a PATH without the tool, which says nothing about the machine.
    usual_path = _USUAL_CONTAINER_PATH if session.image else os.environ.get("PATH", os.defpath)
    script = f"PATH=$PATH:{shlex.quote(usual_path)}; {vendor.probe}"
    unset_variables = dict.fromkeys([*vendor.selectors, *without_variables], None)
    status, text = run_check(session, script, vendor.tool, deadline, unset_variables)

    is_tool_missing = status == TOOL_MISSING_STATUS and not text.strip()
    if session.image and _image_supplies_tool(vendor, request):
        # These are no faults of the node, since no other node would do better with this image.
        if is_tool_missing:
            raise ConfigurationFault(
                f"the image {session.image.reference} has no {vendor.tool}, which the GPU check needs",
                hint="Install it in the image.",
            )
        if status in CANNOT_START_STATUSES:
            raise ConfigurationFault(
                f"the {vendor.tool} of the image {session.image.reference} cannot start: {last_line(text)}",
                hint="Install it in the image, with the libraries that it needs.",
            )
    if is_tool_missing:
        raise ToolNotInstalled(
            f"{vendor.tool} is not installed: no such GPU here, or no driver", hint="See: ci-lib doctor"
        )
    if status in CANNOT_START_STATUSES:
        raise ToolCannotStart(f"{vendor.tool} cannot start: {last_line(text)}", hint="See: ci-lib doctor")
    try:
        return vendor.read(status, text)
    except MissingGpu as fault:
        if bus.has_only_cards_of_others(vendor):
            raise UnsuitableGpu(f"{fault.problem}; this machine's cards are another vendor's") from fault
        raise


def _image_supplies_tool(vendor: Vendor, request: Gpu) -> bool:
    if vendor.tool_comes_with_image:
        return True
    # A container toolkit brings the tool along with the cards. Plain device files come without it.
    return request.devices is not None and all(os.path.isabs(device) for device in request.devices)


def host_cards(vendor: Vendor, deadline: Deadline) -> list[GpuInfo] | Fault:
    """Return the vendor's cards as the host's own tool lists them, or the fault that keeps it from listing them."""
    with tempfile.TemporaryDirectory(prefix="ci-lib-") as folder, ownership() as owner:
        stage_folder = StageFolder(Path(folder))
        stage_folder.workspace.mkdir()
        try:
            with host_session(stage_folder, marker=f"{owner}/preflight", withheld_variables=()) as session:
                return list_cards(vendor, Gpu(vendor=vendor.name), session, deadline)
        except Fault as fault:
            return fault
