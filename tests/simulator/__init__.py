"""A strict stand-in for Jenkins that really runs a Jenkinsfile. See README.md in this folder."""

from tests.simulator.builds import Build, Running
from tests.simulator.jvm import Refused, evaluate
from tests.simulator.scm import PullRequest
from tests.simulator.server import Agent, Jenkins, Job

__all__ = ["Agent", "Build", "Jenkins", "Job", "PullRequest", "Refused", "Running", "evaluate"]
