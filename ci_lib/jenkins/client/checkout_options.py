"""What the job's checkout fetches, so that a stage finds on an agent what it finds in a developer's clone.

An option is only ever added. One that the job has already is the administrator's, whatever its values are.
"""

from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from xml.etree.ElementTree import Element, SubElement

from ci_lib.config.model import Pipeline
from ci_lib.jenkins.client import definitions
from ci_lib.jenkins.client.config_xml import child, put
from ci_lib.lifecycle.project import cone_of
from ci_lib.system.git import Repository
from ci_lib.workspace import lfs
from ci_lib.workspace.git_index import Index

Note = Callable[[str], None]


@dataclass(frozen=True)
class _Option:
    """An extension of the Git plugin. A plain job holds it directly, and a branch source holds it in a trait."""

    name: str
    settings: dict[str, str]

    @property
    def extension(self) -> str:
        return f"hudson.plugins.git.extensions.impl.{self.name}"

    @property
    def trait(self) -> str:
        return f"jenkins.plugins.git.traits.{self.name}Trait"

    def fill(self, extension: Element) -> None:
        for tag, text in self.settings.items():
            put(extension, tag, text)


_SUBMODULES = _Option("SubmoduleOption", {"recursiveSubmodules": "true", "parentCredentials": "true"})
_LFS = _Option("GitLFSPull", {})
# A branch source honours its ref specs until it is given this option, and must go on doing so.
_TAGS = _Option("CloneOption", {"noTags": "false", "honorRefspec": "true"})
# Workspaces outlive builds, so a deleted tag would go on naming versions on some agents and not on others.
_PRUNED_TAGS = _Option("PruneStaleTag", {"pruneTags": "true"})


def update(job: Element, pipeline: Pipeline, note: Note) -> None:
    """Add the options that the job lacks, and say where its own settings withhold something."""
    options = [_PRUNED_TAGS]
    # With this option, the plugin also fetches the submodules that a sparse checkout leaves out.
    if pipeline.sparse is None or _has_submodules(pipeline):
        options.insert(0, _SUBMODULES)
    # With this option, a checkout fails on every agent that lacks git-lfs.
    if _uses_lfs(pipeline):
        options.append(_LFS)

    if (scm := definitions.git_scm(job)) is not None:
        _add_extensions(child(scm, "extensions"), options)  # such a job fetches tags unless it is told not to
        _warn_of_limits(scm, pipeline.main_branch, note)
    elif (source := definitions.git_source(job)) is not None:
        _update_source(source, [_TAGS, *options], note)
        _warn_of_limits(source, pipeline.main_branch, note)
    else:
        _warn_of_foreign_source(job, pipeline, note)


def _uses_lfs(pipeline: Pipeline) -> bool:
    repository = Repository(pipeline.origin.checkout)
    return repository.exists and bool(lfs.tracked_files(repository, cone_of(pipeline)))


def _has_submodules(pipeline: Pipeline) -> bool:
    repository = Repository(pipeline.origin.checkout)
    if not repository.exists:
        return False
    cone = cone_of(pipeline)
    return any(cone.reaches_into(path) for path in Index.of(repository).submodule_commits())


def _add_extensions(extensions: Element, options: list[_Option]) -> None:
    for option in options:
        if extensions.find(option.extension) is None:
            option.fill(SubElement(extensions, option.extension))


def _update_source(source: Element, options: list[_Option], note: Note) -> None:
    traits = source.find("traits")
    if traits is None:
        # Jenkins converts the older settings only while there are no traits, so adding one would lose them.
        note(
            "Warning: the job's branch source is in an old format, so it gets no submodules, LFS files or tags. "
            "Save the job's Configure page once, and run sync again."
        )
        return
    for option in options:
        if traits.find(option.trait) is None:
            trait = SubElement(traits, option.trait)
            option.fill(SubElement(trait, "extension", {"class": option.extension}))


def _warn_of_limits(holder: Element, main_branch: str, note: Note) -> None:
    limits = {
        "noTags": "fetches no tags",
        "disableSubmodules": "checks out no submodules",
    }
    for tag, limit in limits.items():
        if holder.findtext(f".//{tag}") == "true":
            note(f"Warning: the job {limit}, as set on its Configure page. A local run has them.")
    if not _fetches_branch(holder, main_branch):
        note(
            f"Warning: the job's own ref specs leave out {main_branch}, which `plan` needs to see what a branch has "
            f"changed. Add +refs/heads/{main_branch}:refs/remotes/origin/{main_branch} on its Configure page."
        )


def _fetches_branch(holder: Element, branch: str) -> bool:
    fields = [*holder.iterfind(".//refspec"), *holder.iterfind(".//templates/*/value")]
    ref_specs = [ref_spec for field in fields for ref_spec in (field.text or "").split()]
    if not ref_specs:
        return True  # the default fetches every branch
    patterns = [ref_spec.removeprefix("+").partition(":")[0] for ref_spec in ref_specs]
    return any(fnmatchcase(f"refs/heads/{branch}", pattern) for pattern in patterns)


def _warn_of_foreign_source(job: Element, pipeline: Pipeline, note: Note) -> None:
    """Such a source may build forks, whose `.gitmodules` would choose the server that is sent the job's login."""
    wanted = []
    if _has_submodules(pipeline):
        wanted.append((_SUBMODULES, "Advanced sub-modules behaviours"))
    if _uses_lfs(pipeline):
        wanted.append((_LFS, "Git LFS pull after checkout"))
    for option, title in wanted:
        if job.find(f".//{option.trait}") is None and job.find(f".//{option.extension}") is None:
            note(f"Warning: sync leaves the job's own sources alone. Add '{title}' to them on its Configure page.")
