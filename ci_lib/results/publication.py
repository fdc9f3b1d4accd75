"""What a stage has published."""

from typing import Literal

from ci_lib.results.base import Printable, Record
from ci_lib.system.wording import abbreviate_list

PROVENANCE_SUFFIX = ".intoto.jsonl"

# A deb is "present" if the repository had these very bytes already, and "too-old" if `keep` leaves its version out.
DebOutcome = Literal["added", "present", "too-old"]

_WORDS_BY_OUTCOME = {
    "added": "is published",
    "present": "was published already",
    "too-old": "is not published, since `keep` leaves only higher versions in the component",
}
_MOST_NAMED_DEBS = 3
_MOST_PRUNED_DEBS = 20


class PublishedDeb(Record):
    package: str
    version: str
    architecture: str
    sha256: str
    outcome: DebOutcome
    # Its path from the top of the repository. A deb that is too old has none.
    path: str | None = None

    @property
    def title(self) -> str:
        return f"{self.package} {self.version}"

    @property
    def fate(self) -> str:
        """What became of it, as the end of a sentence."""
        return _WORDS_BY_OUTCOME[self.outcome]


class Publication(Record):
    """The debs that were offered to one component of an apt repository, and what became of each."""

    # The address from which users install.
    url: Printable
    suite: str
    component: str
    # The path, from the top of the repository, of the file with which users set apt up.
    sources_file: str
    debs: tuple[PublishedDeb, ...]
    # The versions that `keep` has taken out of the index, each as "NAME VERSION".
    pruned: tuple[str, ...] = ()

    @property
    def target(self) -> str:
        return f"{self.suite}/{self.component}"

    @property
    def sources_url(self) -> str:
        return f"{self.url}/{self.sources_file}"

    def url_of(self, deb: PublishedDeb) -> str | None:
        return f"{self.url}/{deb.path}" if deb.path else None

    def provenance_url_of(self, deb: PublishedDeb) -> str | None:
        return f"{self.url}/{deb.path}{PROVENANCE_SUFFIX}" if deb.path else None

    @property
    def summary(self) -> str:
        """One line on what users can now install."""
        added = [deb.title for deb in self.debs if deb.outcome == "added"]
        if added:
            return f"published {abbreviate_list(added, _MOST_NAMED_DEBS)} to {self.target}"
        if any(deb.outcome == "present" for deb in self.debs):
            return f"already published to {self.target}"
        return f"nothing is published to {self.target}, since `keep` leaves only higher versions there"

    def lines(self) -> list[str]:
        """Say what became of each deb, and how users get them."""
        lines = [f"{deb.title} ({deb.architecture}) {deb.fate}" for deb in self.debs]
        if self.pruned:
            lines.append(f"pruned: {abbreviate_list(self.pruned, _MOST_PRUNED_DEBS)}")
        lines.append(f"users put {self.sources_url} into /etc/apt/sources.list.d")
        return lines
