"""Which controller the scenarios use. This is read on import, since each test starts without these variables."""

import os

from tests.support.rest.site import REAL

# JENKINS_URL, JENKINS_USER and JENKINS_TOKEN of an administrator, or nothing if the simulator is to be used.
LOGIN = REAL or None

# A shell command that stops the controller with the signal named in $SIGNAL, and starts it again.
RESTART_COMMAND = os.environ.get("CI_LIB_TEST_JENKINS_RESTART")

# The description of all that the scenarios make. What a killed test left behind is recognised by it.
MARK = "Made by ci-lib's scenarios, and safe to delete."
