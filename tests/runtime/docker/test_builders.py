"""Who is blamed for a failed build. The messages are those of real builders."""

import pytest

from ci_lib.errors import NodeFault, SetupFault, StageFailed
from ci_lib.runtime.docker.builders import build_error

STEP_FAILED = 'failed to solve: process "/bin/sh -c make" did not complete successfully: exit code: 1'
PODMANS_STEP_FAILED = 'building at STEP "RUN make": while running runtime: exit status 1'
NO_ENGINE = "Cannot connect to the Docker daemon at unix:///run/docker.sock. Is the docker daemon running?"
NO_LIMITS = "unable to start container process: error during container init: error setting rlimits for ready process"
NO_SHELL = 'unable to start container process: exec: "/bin/sh": stat /bin/sh: no such file or directory'


@pytest.mark.parametrize(
    ("message", "log", "error_class"),
    [
        (NO_ENGINE, "", NodeFault),
        ("failed to solve: error getting credentials - err: exit status 1, out: ``", "", SetupFault),
        (STEP_FAILED.replace("exit code: 1", "network bridge not found"), "", SetupFault),
        ("failed to solve: Canceled: context canceled", "", NodeFault),
        ("network private not found", "", SetupFault),
        (STEP_FAILED, f"#3 0.053 runc run failed: {NO_LIMITS}\n", SetupFault),
        (f"failed to create shim task: OCI runtime create failed: runc create failed: {NO_LIMITS}", "", SetupFault),
        (STEP_FAILED, '#3 0.053 runc run failed: error mounting "proc": cannot allocate memory\n', NodeFault),
        (PODMANS_STEP_FAILED, f"error running container: from /usr/bin/runc creating: {NO_LIMITS}\n", SetupFault),
        (STEP_FAILED, f"#3 0.076 runc run failed: {NO_SHELL}\n", StageFailed),
        (PODMANS_STEP_FAILED, f"error running container: from /usr/bin/runc creating: {NO_SHELL}\n", StageFailed),
        (STEP_FAILED, f"#3 0.1 {NO_ENGINE}\n", StageFailed),
        (STEP_FAILED.replace("make", f"echo {NO_ENGINE}"), "", StageFailed),
    ],
)
def test_the_node_is_blamed_only_for_what_is_not_the_dockerfiles_doing(message, log, error_class):
    assert type(build_error("Dockerfile", message, log)) is error_class
