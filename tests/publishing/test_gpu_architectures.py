"""The GPUs that a build is for, as its values tell."""

import pytest

from ci_lib.config.model import Stage
from ci_lib.plan.model import Job
from ci_lib.publishing.gpu_architectures import gpu_architectures_of


@pytest.mark.parametrize(
    ("axes", "env", "parameters", "expected"),
    [
        ({"CARD": "gfx942"}, {}, {"NIGHTLY": "gfx90a;gfx942"}, {"gfx942"}),
        ({"ARCH": "MI300"}, {}, {}, {"mi300"}),
        ({"ROCM": "6.2"}, {"FLAGS": "-DGPU_TARGETS=gfx90a:xnack+;gfx942"}, {"OTHER": "gfx950"}, {"gfx90a", "gfx942"}),
        ({}, {}, {"CUDA_ARCHITECTURES": "80;90", "ARCHIVE": "true"}, {"80", "90"}),
        ({}, {}, {"GPU_ARCH": "sm_90a"}, {"sm_90a"}),
        ({"ARCH": "amd64"}, {}, {}, set()),
    ],
)
def test_the_most_particular_values_decide(axes, env, parameters, expected):
    job = Job(id="build", action="run", stage=Stage(env=env), variables=parameters | axes | env)

    assert gpu_architectures_of(job, parameters) == expected
