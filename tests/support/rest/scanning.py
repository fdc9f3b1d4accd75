"""The fake's scan of a multibranch job's repository. It takes every branch and tag to have a Jenkinsfile."""

import os
import subprocess
from fnmatch import fnmatchcase

from tests.support.rest.state import PIPELINE, Job

# No test may reach a server on the network, whatever URL its configuration holds.
LOCAL_GIT = {"GIT_ALLOW_PROTOCOL": "file:git"}


def scan(jobs, names, knows_strategies):
    """Make a job for each branch and tag that is found, and build those that Jenkins would build."""
    parent = jobs[names]
    config = parent.xml
    strategies = []
    if knows_strategies:
        strategies = [element.tag.rpartition(".")[2] for element in config.iterfind(".//buildStrategies/*")]
    is_built = {
        "heads": not strategies or "BranchBuildStrategyImpl" in strategies,
        "tags": "TagBuildStrategyImpl" in strategies,
    }
    for kind, name in _discover(config):
        child_names = (*names, name.replace("/", "%2F"))
        job = jobs.setdefault(child_names, Job(f"<{PIPELINE}/>", script=parent.script))
        if is_built[kind] and not job.runs:
            job.start_run({})


def _discover(config):
    """Yield the kind, "heads" or "tags", and the name of each ref that the job's configuration lets in."""
    command = ["git", "ls-remote", "--heads", "--tags", "--refs", "--", config.findtext(".//remote", "")]
    listing = subprocess.run(command, capture_output=True, text=True, env=os.environ | LOCAL_GIT).stdout
    excluded_patterns = config.findtext(".//jenkins.scm.impl.trait.WildcardSCMHeadFilterTrait/excludes", "").split()
    discovers_tags = config.find(".//jenkins.plugins.git.traits.TagDiscoveryTrait") is not None
    for line in listing.splitlines():
        _, kind, name = line.split("/", 2)
        if kind == "tags" and not discovers_tags:
            continue
        if not any(fnmatchcase(name, pattern) for pattern in excluded_patterns):
            yield kind, name
