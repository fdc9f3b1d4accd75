"""A cell, which is one run of a stage, and the parts that describe it."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field

from ci_lib.config.model import Stage


@dataclass(frozen=True)
class PackageInput:
    """A package that a cell receives."""

    # The package's name in the run, which ends like the id of the cell that makes it: "tests.gfx90a".
    package: str
    # The id of that cell.
    producer: str
    # The package's folder under $CI_PACKAGES.
    folder: str
    install: bool
    # Whether it is made with `ctest`. Installing such a package puts its files into the workspace.
    holds_tests: bool = False


@dataclass(frozen=True)
class Shard:
    """One of the cells over which a stage's tests are split. The first has the number 1."""

    number: int
    count: int

    @property
    def suffix(self) -> str:
        return f".{self.number}of{self.count}"


@dataclass
class Cell:
    """One run of a stage, for one combination of its matrix's values. A stage without a matrix has one cell."""

    # The stage's name and the cell's values, joined by dots: "test.gfx90a".
    id: str
    # The stage's name.
    name: str
    # The stage, with the defaults filled in.
    stage: Stage
    # The value of each axis.
    values: Mapping[str, str]
    # Groups of cells that must pass. The cell is skipped if a whole group is.
    needs: list[tuple[str, ...]] = field(default_factory=list)
    # Cells that must pass unless they are skipped.
    after: list[str] = field(default_factory=list)
    package_inputs: list[PackageInput] = field(default_factory=list)
    # The names in the run of the packages under its `fetch`. It may install some of them too.
    fetched_packages: list[str] = field(default_factory=list)
    # The cells whose `outputs` this one receives.
    outputs_from: list[str] = field(default_factory=list)
    # The cells that it waits for, but whose failure does not block it.
    needs_allowed_to_fail: list[str] = field(default_factory=list)
    # The image that the cell builds and pushes. ci-lib adds such a cell itself: it is not in the file.
    image_to_push: str | None = None
    shard: Shard | None = None

    @property
    def names(self) -> set[str]:
        """The names by which a user may mean the cell: its id, that without its shard, and its stage's name."""
        id_without_shard = self.id.removesuffix(self.shard.suffix) if self.shard else self.id
        return {self.id, id_without_shard, self.name}

    @property
    def suffix(self) -> str:
        """The part of the id that follows the stage's name: ".gfx90a", or "" without a matrix."""
        return self.id.removeprefix(self.name)

    @property
    def waits_for(self) -> list[str]:
        """The ids of all cells that must have ended before this one starts, each once."""
        return list(dict.fromkeys(itertools.chain(*self.needs, self.after)))
