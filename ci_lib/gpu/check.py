"""The GPU check: listing the cards, leasing those that suit a stage, and seeing that they work.

The check runs in the stage's session and as the stage's user, so it sees what the stage's commands will.
"""

import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ci_lib.config.gpus import Gpu
from ci_lib.errors import ConfigurationFault, Fault, NodeFault, SetupFault
from ci_lib.gpu.devices import device_nodes
from ci_lib.gpu.grant import granted_in_container
from ci_lib.gpu.leases import lease
from ci_lib.gpu.listing import CheckHangs, ToolCannotStart, ToolNotInstalled, list_cards
from ci_lib.gpu.selection import describe, require_suitable_cards
from ci_lib.gpu.smoke_test import smoke_test
from ci_lib.gpu.vendor import Vendor
from ci_lib.gpu.vendors import VENDORS
from ci_lib.logs.stage_log import StageLog
from ci_lib.results.run import GpuInfo
from ci_lib.runtime.base import Session
from ci_lib.system.cancellation import Deadline


@contextmanager
def leased_gpus(
    request: Gpu, session: Session, variables: Mapping[str, str], log: StageLog, deadline: Deadline
) -> Iterator[list[GpuInfo]]:
    """Lease the cards that the stage asks for, and hide all others from its session. `variables` are the stage's."""
    log.begin("checking the GPU")
    vendor = VENDORS.get(request.vendor)
    if vendor:
        listed_cards = _list_for_stage(vendor, request, session, variables, deadline)
        granted_cards = granted_in_container(vendor, listed_cards, deadline) if session.image else None
        candidates = require_suitable_cards(vendor, listed_cards, request, variables, granted_cards)
        count = len(candidates) if request.takes_all else request.minimum_count
    else:
        candidates = _devices_as_cards(request.devices or ())
        count = len(candidates)
    has_waited = False

    def announce_wait() -> None:
        nonlocal has_waited
        has_waited = True
        log.begin(f"waiting for a GPU: other stages are using {describe(candidates)}")

    with lease(request.vendor, candidates, count, deadline, announce_wait) as cards:
        if vendor:
            session.variables |= vendor.visibility_variables(cards)
        if has_waited:
            # The stage that had the cards meanwhile may have broken one.
            _require_listed(request, cards, session, deadline)
        yield cards


def _list_for_stage(
    vendor: Vendor, request: Gpu, session: Session, variables: Mapping[str, str], deadline: Deadline
) -> list[GpuInfo]:
    """List the cards. If that fails only with the stage's own variables, the machine is not to blame."""
    try:
        return list_cards(vendor, request, session, deadline)
    except (SetupFault, CheckHangs):
        raise
    except NodeFault as fault:
        if not variables:
            raise
        try:
            list_cards(vendor, request, session, deadline, without_variables=variables)
        except Fault:
            raise fault from None
        raise SetupFault(
            f"{fault.problem}; but it works without the stage's variables", hint="Correct the stage's env."
        ) from fault


def _devices_as_cards(devices: Sequence[str]) -> list[GpuInfo]:
    """Return a stand-in card for each device file of a vendor that ci-lib does not know.

    Nothing else is known of such cards, so stages that share a device file take turns.
    """
    paths: set[str] = set()
    for device in devices:
        paths.update(os.path.realpath(node) for node in device_nodes(Path(device)))
    if not paths:
        # Stages that name no device file all share one nameless card.
        paths.add("")
    cards = []
    for index, path in enumerate(sorted(paths)):
        checksum = zlib.crc32(os.fsencode(path))
        cards.append(GpuInfo(index=index, arch="other", model=path, uuid=f"{checksum:08x}"))
    return cards


def require_healthy(request: Gpu, cards: Sequence[GpuInfo], session: Session, deadline: Deadline) -> None:
    """Raise a fault unless the vendor's tool still lists the cards and the stage's own check passes."""
    # Both checks ran before the stage. If one cannot run any more, the stage removed it, and the GPU is not to blame.
    with suppress(ConfigurationFault, ToolNotInstalled, ToolCannotStart):
        _require_listed(request, cards, session, deadline)
    with suppress(ConfigurationFault):
        smoke_test(request, session, deadline)


def _require_listed(request: Gpu, cards: Sequence[GpuInfo], session: Session, deadline: Deadline) -> None:
    vendor = VENDORS.get(request.vendor)
    if not vendor:
        return
    listed_cards = list_cards(vendor, request, session, deadline)
    for card in cards:
        if card not in listed_cards:
            raise NodeFault(f"{vendor.tool} no longer lists GPU {card.index} ({card.arch})")
