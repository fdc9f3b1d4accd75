"""The GPU check, run where the stage runs and as the stage's user."""

import os
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from ci_lib.config.fields import seconds_in
from ci_lib.config.model import Gpu as Wanted
from ci_lib.errors import MissingGpu, NodeFault, ServiceFault, TimedOut, UsageError
from ci_lib.gpu.devices import device_nodes
from ci_lib.gpu.leases import lease
from ci_lib.gpu.vendor import Vendor, last_line
from ci_lib.gpu.vendors import VENDORS
from ci_lib.logs.stage_log import StageLog
from ci_lib.results.run import GpuInfo
from ci_lib.runtime.base import Session, Variables
from ci_lib.system.cancellation import Deadline


class NoTool(MissingGpu):
    """The vendor's tool is not installed."""


def time_limit() -> int:
    try:
        return seconds_in(os.environ.get("CI_LIB_GPU_CHECK_TIMEOUT") or "60s")
    except ValueError as error:
        raise UsageError(f"CI_LIB_GPU_CHECK_TIMEOUT: {error}") from None


def _capture(session: Session, script: str, name: str, deadline: Deadline, variables: Variables) -> tuple[int, str]:
    try:
        with deadline.paused(time_limit()) as limited:
            return session.capture(script, limited, variables)
    except TimedOut as error:
        raise NodeFault(f"{name} hangs: it {error}") from None


def list_cards(vendor: Vendor, session: Session, deadline: Deadline) -> list[GpuInfo]:
    """Every card, whatever the variables that select among them say."""
    status, text = _capture(session, vendor.probe, vendor.tool, deadline, dict.fromkeys(vendor.selectors))
    if status != 127 or text.strip():
        return vendor.read(status, text)
    if session.image and vendor.tool_comes_with_image:  # no other node would do better
        raise ServiceFault(f"the image {session.image.reference} has no {vendor.tool}, which the GPU check needs")
    raise NoTool(f"{vendor.tool} is not installed: no such GPU here, or no driver", hint="See: ci-lib doctor")


def suitable(vendor: Vendor, cards: Sequence[GpuInfo], wanted: Wanted, variables: Mapping[str, str]) -> list[GpuInfo]:
    """The cards that the stage may use. Raises MissingGpu if they are too few."""
    visible = [c for c in selected(vendor, cards, os.environ) if c in selected(vendor, cards, variables)]
    fitting = [card for card in visible if not wanted.arch or card.arch == vendor.architecture(wanted.arch)]
    if len(fitting) < int(wanted.count):
        names = " or ".join(dict.fromkeys([*vendor.selectors_in(os.environ), *vendor.selectors_in(variables)]))
        hidden = f"; {names} hides {len(cards) - len(visible)}" if len(visible) < len(cards) else ""
        asked = f"{wanted.count} x {wanted.arch or vendor.name + ' GPU'}"
        raise MissingGpu(f"the stage needs {asked}, but this machine has {describe(cards)}{hidden}")
    return fitting


def describe(cards: Sequence[GpuInfo]) -> str:
    counts = Counter(f"{card.arch} ({card.model})" if card.model else card.arch for card in cards)
    return ", ".join(f"{count} x {kind}" for kind, count in counts.items())


def selected(vendor: Vendor, cards: Sequence[GpuInfo], variables: Mapping[str, str]) -> Sequence[GpuInfo]:
    for selector in vendor.selectors_in(variables):
        cards = _narrowed(cards, variables[selector])
    return cards


def _narrowed(cards: Sequence[GpuInfo], selection: str) -> list[GpuInfo]:
    """As the runtimes read it: positions or the starts of UUIDs, up to the first that names no card."""
    chosen: list[GpuInfo] = []
    for word in map(str.strip, selection.split(",")):
        by_uuid = word.upper().startswith("GPU-")
        found = [
            c
            for n, c in enumerate(cards)
            if ((c.uuid or "").lower().startswith(word.lower()) if by_uuid else word == str(n))
        ]
        if len(found) != 1:
            break
        chosen += [card for card in found if card not in chosen]
    return chosen


def _devices_as_cards(devices: Sequence[str]) -> list[GpuInfo]:
    """Nothing else is known of another vendor's cards, so stages that share a device file take turns."""
    paths = sorted({os.path.realpath(node) for device in devices for node in device_nodes(Path(device))}) or [""]
    return [
        GpuInfo(index=index, arch="other", model=path, uuid=f"{zlib.crc32(os.fsencode(path)):08x}")
        for index, path in enumerate(paths)
    ]


@contextmanager
def leased_gpus(
    wanted: Wanted, session: Session, variables: Mapping[str, str], log: StageLog, deadline: Deadline
) -> Iterator[list[GpuInfo]]:
    """Find the cards, lease some, and show the session those alone."""
    log.begin("checking the GPU")
    vendor = VENDORS.get(wanted.vendor)
    if vendor:
        cards = suitable(vendor, list_cards(vendor, session, deadline), wanted, variables)
    else:
        cards = _devices_as_cards(wanted.devices or ())
    waited = False

    def announce() -> None:
        nonlocal waited
        if not waited:
            waited = True
            log.begin(f"waiting for a GPU: other stages are using {describe(cards)}")

    with lease(wanted.vendor, cards, int(wanted.count) if vendor else len(cards), deadline, announce) as mine:
        if vendor:
            session.variables |= vendor.visibility_variables(mine)
        if waited:  # the stage before may have broken it
            _require_present(wanted, mine, session, deadline)
        yield mine


def require_healthy(wanted: Wanted, cards: Sequence[GpuInfo], session: Session, deadline: Deadline) -> None:
    _require_present(wanted, cards, session, deadline)
    smoke_test(wanted, session, deadline)


def _require_present(wanted: Wanted, cards: Sequence[GpuInfo], session: Session, deadline: Deadline) -> None:
    if vendor := VENDORS.get(wanted.vendor):
        present = list_cards(vendor, session, deadline)
        if gone := [card for card in cards if card not in present]:
            raise NodeFault(f"{vendor.tool} no longer lists GPU {gone[0].index} ({gone[0].arch})")


def smoke_test(wanted: Wanted, session: Session, deadline: Deadline) -> None:
    if wanted.check:
        status, text = _capture(session, wanted.check, "the stage's GPU check", deadline, {})
        if status:
            kind = NodeFault if wanted.vendor in VENDORS else MissingGpu
            raise kind(f"the stage's GPU check exited with status {status}: {last_line(text)}")
