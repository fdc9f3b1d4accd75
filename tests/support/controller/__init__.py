"""The simulator's interface on a real, disposable Jenkins. `make test-jenkins` runs the scenarios on it."""

from tests.support.controller.jenkins import open_jenkins
from tests.support.controller.settings import LOGIN, RESTART_COMMAND

__all__ = ["LOGIN", "RESTART_COMMAND", "open_jenkins"]
