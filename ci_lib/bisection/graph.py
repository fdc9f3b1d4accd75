"""The commits between a good and a bad one."""

from collections.abc import Iterable, Mapping, Sequence


class CommitGraph:
    """The commits that the bad end has and the good end lacks. Any one of them may be the culprit.

    A commit is bad if the culprit is that commit or one of its ancestors. So a merged branch needs no rule of its own,
    and a merge is the culprit if it is bad although all its parents are good.

    A set of commits is a bit mask, in which bit `i` stands for `commits[i]`.
    """

    def __init__(self, good: str, parents: Mapping[str, Sequence[str]]) -> None:
        """Each key of `parents` must come after those of its parents that are keys, so the bad end is the last."""
        self.good = good
        self.parents = parents
        self.commits = list(parents)
        self.bad = self.commits[-1]
        self.everything = (1 << len(self.commits)) - 1
        self.positions = {commit: position for position, commit in enumerate(self.commits)}
        self._ancestors: dict[str, int] = {}
        for commit, position in self.positions.items():
            ancestors = 1 << position
            for parent in parents[commit]:
                ancestors |= self.ancestors_of(parent)
            self._ancestors[commit] = ancestors

    def ancestors_of(self, commit: str) -> int:
        """Return the culprits that would make the commit bad: itself, and its ancestors within the graph."""
        return self._ancestors.get(commit, 0)

    def commits_in(self, mask: int) -> list[str]:
        """Return the commits of a set, oldest first."""
        return [commit for commit, position in self.positions.items() if mask >> position & 1]

    def mask_of(self, commits: Iterable[str]) -> int:
        return sum(1 << self.positions[commit] for commit in set(commits))

    def branched_before_good(self) -> list[str]:
        """Return the commits of merged branches that do not have the good end among their ancestors."""
        descendants = {self.good}
        for commit in self.commits:
            if not descendants.isdisjoint(self.parents[commit]):
                descendants.add(commit)
        return [commit for commit in self.commits if commit not in descendants]
