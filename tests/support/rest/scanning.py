"""The fake's scan of a multibranch job's repository. It takes every branch and tag to have a Jenkinsfile."""

import os
import subprocess
from fnmatch import fnmatchcase

from tests.support.rest.state import PIPELINE, Job, Run

# No test may reach a server on the network, whatever URL its configuration holds.
LOCAL_GIT = {"GIT_ALLOW_PROTOCOL": "file:git"}


def scan(jobs, names, knows_strategies):
    """Make a job for each branch and tag that is found, and build those that Jenkins would build."""
    parent = jobs[names]
    config = parent.xml
    strategies = [each.tag.rpartition(".")[2] for each in config.iterfind(".//buildStrategies/*") if knows_strategies]
    builds = {
        "heads": not strategies or "BranchBuildStrategyImpl" in strategies,
        "tags": "TagBuildStrategyImpl" in strategies,
    }
    for kind, name in _discover(config):
        job = jobs.setdefault((*names, name.replace("/", "%2F")), Job(f"<{PIPELINE}/>", script=parent.script))
        if builds[kind] and not job.runs:
            job.add(job.script({}) if job.script else Run())


def _discover(config):
    command = ["git", "ls-remote", "--heads", "--tags", "--refs", "--", config.findtext(".//remote", "")]
    listing = subprocess.run(command, capture_output=True, text=True, env=os.environ | LOCAL_GIT).stdout
    excluded = config.findtext(".//jenkins.scm.impl.trait.WildcardSCMHeadFilterTrait/excludes", "").split()
    finds_tags = config.find(".//jenkins.plugins.git.traits.TagDiscoveryTrait") is not None
    for line in listing.splitlines():
        _, kind, name = line.split("/", 2)
        if (kind == "heads" or finds_tags) and not any(fnmatchcase(name, pattern) for pattern in excluded):
            yield kind, name
