"""The GPU check: listing the cards, choosing those that suit a stage, and seeing that they work.

The check runs in the stage's session and as the stage's user, so it sees what the stage's commands will.
"""

import os
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from ci_lib.config.fields import seconds_in
from ci_lib.config.gpus import Gpu
from ci_lib.errors import MissingGpu, NodeFault, ServiceFault, TimedOut, UsageError
from ci_lib.gpu.devices import device_nodes
from ci_lib.gpu.leases import lease
from ci_lib.gpu.vendor import TOOL_MISSING_STATUS, Vendor, last_line
from ci_lib.gpu.vendors import VENDORS
from ci_lib.logs.stage_log import StageLog
from ci_lib.results.run import GpuInfo
from ci_lib.runtime.base import Session, Variables
from ci_lib.system.cancellation import Deadline

_DEFAULT_TIME_LIMIT = "60s"


class ToolNotInstalled(MissingGpu):
    """The vendor's tool is not installed."""


def time_limit() -> int:
    """Return the seconds after which a command of the GPU check counts as hung."""
    try:
        return seconds_in(os.environ.get("CI_LIB_GPU_CHECK_TIMEOUT") or _DEFAULT_TIME_LIMIT)
    except ValueError as error:
        raise UsageError(f"CI_LIB_GPU_CHECK_TIMEOUT: {error}") from None


@contextmanager
def leased_gpus(
    request: Gpu, session: Session, variables: Mapping[str, str], log: StageLog, deadline: Deadline
) -> Iterator[list[GpuInfo]]:
    """Lease the cards that the stage asks for, and hide all others from its session. `variables` are the stage's."""
    log.begin("checking the GPU")
    vendor = VENDORS.get(request.vendor)
    if vendor:
        candidates = require_suitable_cards(vendor, list_cards(vendor, session, deadline), request, variables)
        count = int(request.count)
    else:
        candidates = _devices_as_cards(request.devices or ())
        count = len(candidates)
    has_waited = False

    def announce_wait() -> None:
        nonlocal has_waited
        if not has_waited:
            has_waited = True
            log.begin(f"waiting for a GPU: other stages are using {describe(candidates)}")

    with lease(request.vendor, candidates, count, deadline, announce_wait) as cards:
        if vendor:
            session.variables |= vendor.visibility_variables(cards)
        if has_waited:
            # The stage that had the cards meanwhile may have broken one.
            _require_listed(request, cards, session, deadline)
        yield cards


def list_cards(vendor: Vendor, session: Session, deadline: Deadline) -> list[GpuInfo]:
    """Return every card of the vendor, even those that a variable such as CUDA_VISIBLE_DEVICES hides."""
    without_selectors = dict.fromkeys(vendor.selectors, None)
    status, text = _run_check(session, vendor.probe, vendor.tool, deadline, without_selectors)
    is_tool_missing = status == TOOL_MISSING_STATUS and not text.strip()
    if not is_tool_missing:
        return vendor.read(status, text)
    if session.image and vendor.tool_comes_with_image:
        # This is no fault of the node, since no other node would do better with this image.
        raise ServiceFault(
            f"the image {session.image.reference} has no {vendor.tool}, which the GPU check needs",
            hint="Install it in the image.",
        )
    raise ToolNotInstalled(f"{vendor.tool} is not installed: no such GPU here, or no driver", hint="See: ci-lib doctor")


def require_suitable_cards(
    vendor: Vendor, cards: Sequence[GpuInfo], request: Gpu, variables: Mapping[str, str]
) -> list[GpuInfo]:
    """Return the cards that the stage may use. Raise MissingGpu if they are too few.

    Both ci-lib's own environment and the stage's `variables` can hide cards.
    """
    visible_to_stage = visible_cards(vendor, cards, variables)
    usable_cards = [card for card in visible_cards(vendor, cards, os.environ) if card in visible_to_stage]
    suitable_cards = usable_cards
    if request.arch:
        suitable_cards = [card for card in usable_cards if card.arch == vendor.architecture(request.arch)]
    if len(suitable_cards) >= int(request.count):
        return suitable_cards

    kind = request.arch or f"{vendor.name} GPU"
    problem = f"the stage needs {request.count} x {kind}, but this machine has {describe(cards)}"
    hidden_count = len(cards) - len(usable_cards)
    if hidden_count > 0:
        selectors = dict.fromkeys([*vendor.selectors_in(os.environ), *vendor.selectors_in(variables)])
        problem += f"; {' or '.join(selectors)} hides {hidden_count}"
    raise MissingGpu(problem)


def visible_cards(vendor: Vendor, cards: Sequence[GpuInfo], variables: Mapping[str, str]) -> Sequence[GpuInfo]:
    """Return the cards that a program sees when it runs with these variables."""
    for selector in vendor.selectors_in(variables):
        cards = _apply_selector(cards, variables[selector])
    return cards


def _apply_selector(cards: Sequence[GpuInfo], selector_value: str) -> list[GpuInfo]:
    """Return the cards that a value such as "2,0" names, as HIP and CUDA read it."""
    chosen_cards: list[GpuInfo] = []
    for word in selector_value.split(","):
        card = _card_named(word.strip(), cards)
        if card is None:
            # HIP and CUDA ignore all that follows a word that names no card.
            break
        if card not in chosen_cards:
            chosen_cards.append(card)
    return chosen_cards


def _card_named(word: str, cards: Sequence[GpuInfo]) -> GpuInfo | None:
    """Return the one card that has this position, or whose UUID starts with this word."""
    if word.upper().startswith("GPU-"):
        matches = [card for card in cards if card.uuid and card.uuid.lower().startswith(word.lower())]
    else:
        matches = [card for position, card in enumerate(cards) if word == str(position)]
    return matches[0] if len(matches) == 1 else None


def describe(cards: Sequence[GpuInfo]) -> str:
    """Return a summary of the cards for a message, such as "2 x gfx90a (MI210), 1 x gfx942 (MI300X)"."""
    counts = Counter(_kind_of(card) for card in cards)
    return ", ".join(f"{count} x {kind}" for kind, count in counts.items())


def _kind_of(card: GpuInfo) -> str:
    return f"{card.arch} ({card.model})" if card.model else card.arch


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
    _require_listed(request, cards, session, deadline)
    smoke_test(request, session, deadline)


def _require_listed(request: Gpu, cards: Sequence[GpuInfo], session: Session, deadline: Deadline) -> None:
    vendor = VENDORS.get(request.vendor)
    if not vendor:
        return
    listed_cards = list_cards(vendor, session, deadline)
    for card in cards:
        if card not in listed_cards:
            raise NodeFault(f"{vendor.tool} no longer lists GPU {card.index} ({card.arch})")


def smoke_test(request: Gpu, session: Session, deadline: Deadline) -> None:
    """Run the stage's own `gpu.check`, if it has one, and raise a fault if that fails."""
    if not request.check:
        return
    status, text = _run_check(session, request.check, "the stage's GPU check", deadline, {})
    if status == 0:
        return
    problem = f"the stage's GPU check exited with status {status}: {last_line(text)}"
    if request.vendor in VENDORS:
        raise NodeFault(problem)
    # For any other vendor, this check is the only way to tell whether the machine has such a GPU at all.
    raise MissingGpu(problem)


def _run_check(session: Session, script: str, name: str, deadline: Deadline, variables: Variables) -> tuple[int, str]:
    """Run a script under the check's time limit and not the stage's. Return its exit status and its output."""
    try:
        with deadline.paused(time_limit()) as check_deadline:
            return session.capture(script, check_deadline, variables)
    except TimedOut as error:
        raise NodeFault(f"{name} hangs: it {error}") from None
