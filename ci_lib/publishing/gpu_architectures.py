"""Tells from a building stage's values which GPU architectures it compiles for. A deb itself does not say."""

import re
from collections.abc import Collection, Mapping

from ci_lib.plan.model import Job

_ARCHITECTURE = re.compile(r"\b(?:gfx[0-9][0-9a-z]*|sm_[0-9]+[a-z]?)\b")
# Whatever the value of such a variable is, it names architectures, as "80;90" and "mi300" do.
_NAME_FOR_ARCHITECTURES = re.compile(r"(?i)(?:\w+_)?(?:ARCHS?|ARCHITECTURES?|(?:AMD)?GPU_TARGETS?)|CUDAARCHS")
_PROCESSOR_ARCHITECTURES = {"amd64", "x86_64", "arm64", "aarch64"}


def gpu_architectures_of(job: Job, parameters: Collection[str]) -> frozenset[str]:
    """Return those that its matrix's axes name, or else those in its `env`, or else those in its parameters.

    A pipeline's parameters come last, since they may well name the GPUs of other stages too.
    """
    env = job.stage.env or {}
    axes = {name: value for name, value in job.variables.items() if name not in parameters and name not in env}
    own_variables = {name: value for name, value in job.variables.items() if name in env}
    return _named_in(axes) or _named_in(own_variables) or _named_in(job.variables)


def _named_in(variables: Mapping[str, str]) -> frozenset[str]:
    architectures = set()
    for name, value in variables.items():
        recognised = _ARCHITECTURE.findall(value)
        if recognised:
            architectures.update(recognised)
        elif _NAME_FOR_ARCHITECTURES.fullmatch(name):
            architectures.update(re.findall(r"[a-z0-9_]+", value.lower()))
    return frozenset(architectures - _PROCESSOR_ARCHITECTURES)
