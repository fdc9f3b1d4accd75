"""Build a GPU library once, then test it in containers, on Jenkins or on your own machine."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ci_lib.api import bisect, publish, render_jenkinsfile, run
    from ci_lib.config.benchmarks import Benchmark, Command, CsvLayout, Files, Metric
    from ci_lib.config.caching import Cache, CompilerCache
    from ci_lib.config.containers import Container, Image, Mount
    from ci_lib.config.gpus import Gpu
    from ci_lib.config.loading import load
    from ci_lib.config.model import Defaults, Parameter, Pipeline, Schedule, Stage
    from ci_lib.config.packages import Budget, CTestFolder, Debs, Tree
    from ci_lib.config.publishing import Apt, Publish
    from ci_lib.config.sections import Conditional
    from ci_lib.config.services import (
        FromVariable,
        GitHub,
        Jenkins,
        Keep,
        Notify,
        OnFault,
        Perf,
        Secret,
        Ssh,
        SshLogin,
        Store,
        Token,
        Trends,
    )
    from ci_lib.config.steps import Ninja, Step
    from ci_lib.config.tests import Quarantine, Suite
    from ci_lib.errors import CiLibError, ConfigError, Fault, UsageError
    from ci_lib.local.bisect.model import Bisection
    from ci_lib.logs.listener import Listener
    from ci_lib.results.publication import Publication
    from ci_lib.results.run import RunResult, StageResult, Status

__version__ = "0.2.0"
__all__ = [
    "Apt",
    "Benchmark",
    "Bisection",
    "Budget",
    "CTestFolder",
    "Cache",
    "CiLibError",
    "Command",
    "CompilerCache",
    "Conditional",
    "ConfigError",
    "Container",
    "CsvLayout",
    "Debs",
    "Defaults",
    "Fault",
    "Files",
    "FromVariable",
    "GitHub",
    "Gpu",
    "Image",
    "Jenkins",
    "Keep",
    "Listener",
    "Metric",
    "Mount",
    "Ninja",
    "Notify",
    "OnFault",
    "Parameter",
    "Perf",
    "Pipeline",
    "Publication",
    "Publish",
    "Quarantine",
    "RunResult",
    "Schedule",
    "Secret",
    "Ssh",
    "SshLogin",
    "Stage",
    "StageResult",
    "Status",
    "Step",
    "Store",
    "Suite",
    "Token",
    "Tree",
    "Trends",
    "UsageError",
    "bisect",
    "load",
    "publish",
    "render_jenkinsfile",
    "run",
]

# The modules that define the public names. They are imported in this order until a name is found, and only on its
# first use, so that a command imports no more than it needs.
_MODULES = (
    "errors",
    "config.containers",
    "config.gpus",
    "config.model",
    "config.packages",
    "config.publishing",
    "config.steps",
    "config.tests",
    "config.sections",
    "config.services",
    "config.benchmarks",
    "config.caching",
    "config.loading",
    "results.run",
    "results.publication",
    "logs.listener",
    "api",
    "local.bisect.model",
)


def __getattr__(name: str) -> object:
    if name in __all__:
        for relative_name in _MODULES:
            module = import_module(f"ci_lib.{relative_name}")
            value = getattr(module, name, None)
            # A module that only imports the name does not count: it may hold another class that is called the same.
            is_defined_there = getattr(value, "__module__", None) == module.__name__
            if is_defined_there:
                return value
    raise AttributeError(f"module 'ci_lib' has no attribute {name!r}")
