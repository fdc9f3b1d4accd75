"""Chooses, from a list of cards, those that no variable hides and that are what a stage asks for."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence

from ci_lib.config.gpus import Gpu
from ci_lib.errors import ConfigurationFault, UnsuitableGpu
from ci_lib.gpu.vendor import UNKNOWN_ARCHITECTURE, Vendor
from ci_lib.results.run import GpuInfo


def require_suitable_cards(
    vendor: Vendor,
    cards: Sequence[GpuInfo],
    request: Gpu,
    variables: Mapping[str, str],
    granted_cards: Sequence[GpuInfo] | None = None,
) -> list[GpuInfo]:
    """Return the cards that the stage may use. Raise UnsuitableGpu if they are too few.

    They are among the `granted_cards`, by default those that ci-lib's own environment leaves visible, and the
    stage's `variables` can hide more.
    """
    if granted_cards is None:
        granted_cards = visible_cards(vendor, cards, os.environ)
    visible_to_stage = visible_cards(vendor, cards, variables)
    usable_cards = [card for card in granted_cards if card in visible_to_stage]
    suitable_cards = usable_cards
    if request.arch:
        suitable_cards = [card for card in usable_cards if card.arch == vendor.architecture(request.arch)]
    if len(suitable_cards) >= request.minimum_count:
        return suitable_cards

    if request.arch:
        _require_comparable_architecture(vendor, request.arch, usable_cards)
    kind = request.arch or f"{vendor.name} GPU"
    problem = f"the stage needs {request.minimum_count} x {kind}, but this machine has {describe(cards)}"
    hidden_count = len(cards) - len(usable_cards)
    if hidden_count > 0:
        selectors = dict.fromkeys([*vendor.selectors_in(os.environ), *vendor.selectors_in(variables)])
        hidden_by = " or ".join(selectors) or "Slurm"
        problem += f"; {hidden_by} hides {hidden_count}"
    raise UnsuitableGpu(problem)


def _require_comparable_architecture(vendor: Vendor, arch: str, cards: Sequence[GpuInfo]) -> None:
    """Raise ConfigurationFault if no card anywhere could have this architecture, or if these cards do not tell."""
    if not vendor.architecture_form.fullmatch(vendor.architecture(arch)):
        raise ConfigurationFault(
            f"gpu.arch is '{arch}', which is no architecture of {vendor.name} GPUs",
            hint=f"Name one like {vendor.example_architecture}. ci-lib doctor shows those of this machine.",
        )
    for card in cards:
        if card.arch == UNKNOWN_ARCHITECTURE:
            raise ConfigurationFault(
                f"the stage needs {arch}, but {vendor.tool} does not tell the architecture of the {card.model}",
                hint="Update the driver, or leave out gpu.arch.",
            )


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
