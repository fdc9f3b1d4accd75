"""Making a multibranch job build each new tag, and none of the tags that the repository had before.

Jenkins builds a tag only if a build strategy says so. The strategy for tags can be limited by age, but a Git source
takes a tag's age from its commit, so a limit would pass over a release that is tagged after weeks of testing. Instead
the strategy has no limit, and the job's name filter lists the old tags.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement

from ci_lib.jenkins.client import config_xml, definitions
from ci_lib.jenkins.client.config_xml import child, put
from ci_lib.jenkins.client.connection import Connection, NotFound, Refused, printable
from ci_lib.jenkins.client.links import branch_job_name
from ci_lib.system.git import GitError, Repository

Note = Callable[[str], None]

_DISCOVERY = "jenkins.plugins.git.traits.TagDiscoveryTrait"
_NAME_FILTER = "jenkins.scm.impl.trait.WildcardSCMHeadFilterTrait"
_BUILD_BRANCHES = "jenkins.branch.buildstrategies.basic.BranchBuildStrategyImpl"
_BUILD_TAGS = "jenkins.branch.buildstrategies.basic.TagBuildStrategyImpl"
# This word in the filter shows that sync has set tags up. It excludes nothing, since no ref can hold a colon.
_MARK = "ci-lib:old-tags"
_LISTING_SECONDS = 60


@dataclass(frozen=True)
class TagSetup:
    """What decides how a job's tags are set up, besides the job's configuration."""

    checkout: Repository
    can_build_tags: bool  # the server has the plugin
    repository_changed: bool
    job_names: frozenset[str]  # the branches and tags that have a job already


def can_build_tags(connection: Connection) -> bool:
    """Ask for the strategy's help page, which any user may read. Only an administrator may list plugins."""
    try:
        connection.read_bytes(f"descriptor/{_BUILD_TAGS}/help")
    except (NotFound, Refused):
        return False
    return True


def update(job: Element, setup: TagSetup, note: Note) -> None:
    source = definitions.git_source(job)
    if source is None or (traits := source.find("traits")) is None:
        return
    (branch_source,) = (entry for entry in job.iterfind("sources/data/*") if source in entry)
    is_set_up = _MARK in _excluded(traits)
    discovers_tags = traits.find(_DISCOVERY) is not None
    if discovers_tags != is_set_up:
        # An administrator has either set tags up by hand, or switched off what sync set up.
        if discovers_tags and not _strategies(branch_source):
            note(
                "Warning: the job finds tags but builds none. Give it the build strategy 'Tags' on its Configure page."
            )
        return

    has_own_strategies = is_set_up and bool(_strategies(branch_source))
    starts_building = setup.can_build_tags and not has_own_strategies
    if is_set_up and not starts_building and not setup.repository_changed:
        return
    try:
        old_tags = _list_tags(setup.checkout, source.findtext("remote", ""))
    except GitError as error:
        _stop_building(branch_source)
        note(_explain_failed_listing(error))
        return

    # Excluding a tag that has a job would delete that job with its builds.
    _exclude(traits, [tag for tag in old_tags if branch_job_name(tag) not in setup.job_names])
    child(traits, _DISCOVERY)
    if starts_building:
        _start_building(branch_source)


def _list_tags(checkout: Repository, url: str) -> list[str]:
    """Return the repository's tags, except those named like a branch: the filter would hide the branch too."""
    if url == definitions.origin_without_login(checkout):
        url = "origin"  # which may hold the user's login
    listing = checkout.run("ls-remote", "--heads", "--tags", "--refs", "--", url, seconds=_LISTING_SECONDS)
    text = os.fsencode(listing).decode(errors="replace")
    refs = {line.partition("\t")[2] for line in text.split("\n")}
    tags = [ref.removeprefix("refs/tags/") for ref in refs if ref.startswith("refs/tags/")]
    return sorted(tag for tag in tags if f"refs/heads/{tag}" not in refs)


def _explain_failed_listing(error: GitError) -> str:
    cause = printable(config_xml.without_secrets(str(error)).partition("\n")[0])
    return (
        "Warning: the job will build no tags, since sync cannot list the old ones to leave them out. "
        f"Run sync again where git can read the job's repository. The cause: {cause}"
    )


def _excluded(traits: Element) -> list[str]:
    return [name for name in traits.findtext(f"{_NAME_FILTER}/excludes", "").split(" ") if name]


def _exclude(traits: Element, tags: list[str]) -> None:
    """Extend the job's filter if it has one, since its Configure page keeps only one of a kind."""
    names = dict.fromkeys([*_excluded(traits), _MARK, *tags])
    name_filter = child(traits, _NAME_FILTER)
    if name_filter.find("includes") is None:
        put(name_filter, "includes", "*")
    put(name_filter, "excludes", " ".join(names))


def _strategies(branch_source: Element) -> list[str]:
    return [strategy.tag for strategy in branch_source.iterfind("buildStrategies/*")]


def _start_building(branch_source: Element) -> None:
    if not _strategies(branch_source):
        # Jenkins builds branches by default only while there is no strategy at all.
        child(branch_source, f"buildStrategies/{_BUILD_BRANCHES}")
    if branch_source.find(f".//{_BUILD_TAGS}") is None:
        strategy = SubElement(child(branch_source, "buildStrategies"), _BUILD_TAGS)
        put(strategy, "atLeastMillis", "-1")
        put(strategy, "atMostMillis", "-1")


def _stop_building(branch_source: Element) -> None:
    """Take back what `_start_building` added, so that a later sync starts again with a new list."""
    if _strategies(branch_source) == [_BUILD_BRANCHES, _BUILD_TAGS]:
        branch_source.remove(child(branch_source, "buildStrategies"))
