"""What a build cost: how long its files took to compile, and how large its packages are."""

from ci_lib.results.base import Printable, Record


class CompileTime(Record):
    """One compilation that no compiler cache saved."""

    source: Printable
    seconds: float
    # Its time when the main branch last compiled it.
    main_seconds: float | None = None


class CompileTimes(Record):
    """The compilations of a stage's `ninja` steps, but for the hits of its compiler cache."""

    count: int
    seconds: float
    cache_hits: int = 0
    # The times here and on the main branch of the files that both have compiled.
    compared_seconds: float = 0
    main_seconds: float = 0
    slowest: tuple[CompileTime, ...] = ()
    # The path in the run's folder of a trace with every edge.
    trace: str | None = None
    # That of the file with every compilation's time. There is none if cache hits could not be told from the others.
    all_files: str | None = None


class PackageSize(Record):
    """The bytes of a package's debs."""

    size: int
    # The same in the latest build of the main branch that made the package.
    main_size: int | None = None

    @property
    def growth(self) -> float | None:
        return self.size / self.main_size - 1 if self.main_size else None
