"""The one clone in which a bisect checks commits out. The user's checkout and repository stay as they are."""

from collections.abc import Sequence
from contextlib import suppress

from ci_lib.bisection.graph import CommitGraph
from ci_lib.config.loading import load_layers
from ci_lib.config.model import Pipeline
from ci_lib.errors import UsageError
from ci_lib.lifecycle.project import cone_of
from ci_lib.plan.project import Project
from ci_lib.results.base import Layer
from ci_lib.system import files
from ci_lib.system.cone import WHOLE, Cone
from ci_lib.system.git import Repository
from ci_lib.system.wording import short_commit
from ci_lib.workspace.git_index import Index
from ci_lib.workspace.revisions import check_out_submodules

HINT_TO_UNSHALLOW = "This is a shallow clone. To get its whole history, run: git fetch --unshallow"


class Sources:
    """`clone` has been limited to `cone`. A stage copies its sources, so the clone may move on while one is open."""

    def __init__(self, clone: Repository, checkout: Repository, cone: Cone) -> None:
        self.clone = clone
        self.checkout = checkout
        self._cone = cone
        self._checked_out: str | None = None

    def check_out(self, commit: str) -> None:
        """Raises UsageError if a submodule lacks its part of the commit."""
        if commit == self._checked_out:
            return
        self._checked_out = None
        for submodule, _ in Index.of(self.clone, self._cone).checked_out_submodules():
            files.remove_tree(submodule.root)
        self.clone.run("checkout", "--quiet", "--force", "--detach", commit)
        check_out_submodules(self.clone, self.checkout, self._cone)
        self._checked_out = commit

    def pipeline_at(self, commit: str, layers: Sequence[Layer]) -> Pipeline:
        """Check out the commit, and read its own configuration. Raises UsageError if that is missing or invalid."""
        self.check_out(commit)
        if not self._cone.is_whole:
            with suppress(UsageError):
                pipeline = load_layers(self.clone.root, layers)
                if cone_of(pipeline).with_files(layer.path for layer in layers if layer.path) == self._cone:
                    return pipeline
            # This commit's stages get other folders, or its configuration includes a file outside the cone.
            self.clone.run("sparse-checkout", "disable")
            self._cone = WHOLE
            self._checked_out = None
            self.check_out(commit)
        return load_layers(self.clone.root, layers)

    def has_file(self, commit: str, path: str) -> bool:
        return self.clone.try_run("cat-file", "-e", f"{commit}:{path}") is not None

    def is_before(self, earlier: str, later: str) -> bool:
        """Return whether both commits are known, and the one is an ancestor of the other."""
        return earlier != later and self.clone.try_run("merge-base", "--is-ancestor", earlier, later) is not None

    def subjects_of(self, commits: Sequence[str]) -> dict[str, str]:
        """Return the first line of each commit's message."""
        if not commits:
            return {}
        options = ["--no-walk", "--no-show-signature", "--format=%H %s", "--stdin"]
        listing = self.clone.run("log", *options, stdin="".join(f"{commit}\n" for commit in commits))
        lines = [line.partition(" ") for line in listing.split("\n")]
        return {commit: subject for commit, _, subject in lines}

    def graph(self, good: str, bad: str, project: Project) -> CommitGraph | None:
        """Return the commits after `good` that concern the project, or None if none does."""
        listing = self.clone.run("rev-list", "--topo-order", "--reverse", "--parents", bad, f"^{good}", "--")
        # A commit that changes only other projects was never built. Its first parent stands in for it.
        stand_ins: dict[str, str] = {}
        parents: dict[str, list[str]] = {}
        for line in listing.split("\n"):
            commit, *own_parents = line.split()
            if not own_parents:
                self._require_true_root(commit)
            kept_parents = list(dict.fromkeys(stand_ins.get(parent, parent) for parent in own_parents))
            if own_parents and not self._concerns(project, own_parents[0], commit):
                stand_ins[commit] = kept_parents[0]
            else:
                parents[commit] = kept_parents
        parents = _ancestry_of(stand_ins.get(bad, bad), parents)
        if not parents:
            return None
        good_stand_in = self._last_commit_of(project, good)
        for commit, commit_parents in parents.items():
            parents[commit] = [good_stand_in if parent == good else parent for parent in commit_parents]
        return CommitGraph(good_stand_in, parents)

    def require_order(self, good: str, bad: str) -> None:
        if self.is_before(good, bad):
            return
        if good == bad:
            raise UsageError(f"the good and the bad end are both {short_commit(good)}", hint="Name an older --good.")
        problem = f"the good end, {short_commit(good)}, is not an ancestor of the bad end, {short_commit(bad)}"
        if self.is_before(bad, good):
            raise UsageError(problem, hint="It comes after it, so --good and --bad may be swapped.")
        merge_base = self.clone.try_run("merge-base", good, bad)
        if merge_base:
            raise UsageError(problem, hint=f"Try their merge base: --good {short_commit(merge_base)}")
        raise UsageError(problem, hint=HINT_TO_UNSHALLOW if self.clone.is_shallow() else "They share no history.")

    def _require_true_root(self, commit: str) -> None:
        """Refuse a commit whose parents a shallow clone hides, since it would be blamed for what they did."""
        header = self.clone.run("cat-file", "commit", commit).partition("\n\n")[0]
        if "\nparent " in header:
            problem = f"a branch that was merged between the ends lacks the commits before {short_commit(commit)}"
            raise UsageError(problem, hint=HINT_TO_UNSHALLOW)

    def _concerns(self, project: Project, parent: str, commit: str) -> bool:
        if project.is_whole_checkout:
            return True
        names = self.clone.run_null_separated("diff-tree", "-r", "--name-only", "--no-renames", parent, commit)
        return bool(project.own_paths(names))

    def _last_commit_of(self, project: Project, commit: str) -> str:
        """Return the commit, or else the nearest first parent of it, that concerns the project."""
        while (parent := self.clone.commit(f"{commit}^")) and not self._concerns(project, parent, commit):
            commit = parent
        return commit


def _ancestry_of(tip: str, parents: dict[str, list[str]]) -> dict[str, list[str]]:
    """Return the entries of the tip and its ancestors, in their order."""
    reached = {tip}
    for commit in reversed(parents):
        if commit in reached:
            reached.update(parents[commit])
    return {commit: commit_parents for commit, commit_parents in parents.items() if commit in reached}
