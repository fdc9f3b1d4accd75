"""Finds, among the cards that a container sees, those that were granted to ci-lib itself.

Slurm, like other schedulers, may confine a job to its cards, which the job then numbers from 0. The engine's containers
are outside the job and see every card. So a position in ci-lib's own CUDA_VISIBLE_DEVICES counts in the host's list,
and the card is found again in the container by its UUID.
"""

import os
from collections.abc import Sequence

from ci_lib.errors import ConfigurationFault, Fault
from ci_lib.gpu.listing import ToolNotInstalled, host_cards
from ci_lib.gpu.selection import visible_cards
from ci_lib.gpu.vendor import Vendor, is_slurm_job
from ci_lib.results.run import GpuInfo
from ci_lib.system.cancellation import Deadline


def granted_in_container(vendor: Vendor, container_cards: Sequence[GpuInfo], deadline: Deadline) -> Sequence[GpuInfo]:
    """Return those of a container's cards that ci-lib could use on the host. Raise a fault if there is no telling."""
    selectors = vendor.selectors_in(os.environ)
    if not selectors and not is_slurm_job(os.environ):
        return container_cards
    if selectors and _names_only_uuids(os.environ[selectors[0]]):
        return visible_cards(vendor, container_cards, os.environ)

    cards_or_fault = host_cards(vendor, deadline)
    if not isinstance(cards_or_fault, Fault):
        return _same_cards_in_container(vendor, cards_or_fault, container_cards)
    if is_slurm_job(os.environ):
        if not isinstance(cards_or_fault, ToolNotInstalled):
            raise cards_or_fault
        if not _has_machine_positions(vendor, container_cards):
            raise _unknown_grant(vendor, f"the host has no {vendor.tool}", f"Install {vendor.tool} on the host")
    return visible_cards(vendor, container_cards, os.environ)


def _names_only_uuids(selector_value: str) -> bool:
    return all(word.strip().upper().startswith("GPU-") for word in selector_value.split(","))


def _same_cards_in_container(
    vendor: Vendor, cards_on_host: Sequence[GpuInfo], container_cards: Sequence[GpuInfo]
) -> Sequence[GpuInfo]:
    granted_cards = visible_cards(vendor, cards_on_host, os.environ)
    # Cards that share a UUID have none in a list with both, although each has it in a list of its own.
    if all(card.uuid for card in [*granted_cards, *container_cards]):
        cards_by_uuid = {card.uuid: card for card in container_cards}
        return [cards_by_uuid[card.uuid] for card in granted_cards if card.uuid in cards_by_uuid]
    if len(cards_on_host) == len(container_cards):
        return visible_cards(vendor, container_cards, os.environ)
    cause = f"the host sees {len(cards_on_host)} and the container {len(container_cards)}, and not all have a UUID"
    raise _unknown_grant(vendor, cause, "Give the job every card of the machine")


def _has_machine_positions(vendor: Vendor, container_cards: Sequence[GpuInfo]) -> bool:
    """Return whether Slurm's own variables show that the job numbers its cards as the whole machine does."""
    # Unlike the vendor's variables, these two count all the machine's cards even where the job is confined.
    machine_positions = os.environ.get("SLURM_STEP_GPUS") or os.environ.get("SLURM_JOB_GPUS")
    selectors = vendor.selectors_in(os.environ)
    if not machine_positions:
        # Without a variable of either kind, Slurm does not hand out this machine's cards.
        return not selectors or len(container_cards) == 1
    if len(machine_positions.split(",")) == len(container_cards):
        return True
    return bool(selectors) and os.environ[selectors[0]] == machine_positions


def _unknown_grant(vendor: Vendor, cause: str, remedy: str) -> ConfigurationFault:
    granter = "Slurm" if is_slurm_job(os.environ) else vendor.selectors_in(os.environ)[0]
    return ConfigurationFault(
        f"cannot tell which of the container's GPUs {granter} has granted: {cause}",
        hint=f"{remedy}, or run the stage with --runtime host.",
    )
