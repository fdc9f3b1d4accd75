"""Build a GPU library once, then test it in containers, on Jenkins or on your own machine."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ci_lib.api import render_jenkinsfile, run
    from ci_lib.config.benchmarks import Benchmark, Files, Metric
    from ci_lib.config.caching import Cache, CompilerCache
    from ci_lib.config.loading import load
    from ci_lib.config.model import Container, Defaults, Gpu, Image, Mount, Parameter, Pipeline, Schedule, Stage, Tree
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
    )
    from ci_lib.errors import CiLibError, ConfigError, Fault, UsageError
    from ci_lib.logs.listener import Listener
    from ci_lib.results.run import RunResult, StageResult, Status

__version__ = "0.1.0"
__all__ = [
    "Benchmark",
    "Cache",
    "CiLibError",
    "CompilerCache",
    "Conditional",
    "ConfigError",
    "Container",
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
    "Notify",
    "OnFault",
    "Parameter",
    "Perf",
    "Pipeline",
    "RunResult",
    "Schedule",
    "Secret",
    "Ssh",
    "SshLogin",
    "Stage",
    "StageResult",
    "Status",
    "Store",
    "Token",
    "Tree",
    "UsageError",
    "load",
    "render_jenkinsfile",
    "run",
]

# Searched in order on first use, so that a command imports only what it needs.
_MODULES = (
    "errors",
    "config.model",
    "config.sections",
    "config.services",
    "config.benchmarks",
    "config.caching",
    "config.loading",
    "results.run",
    "logs.listener",
    "api",
)


def __getattr__(name: str) -> object:
    if name in __all__:
        for module in _MODULES:
            found = getattr(import_module(f"ci_lib.{module}"), name, None)
            if getattr(found, "__module__", None) == f"ci_lib.{module}":
                return found
    raise AttributeError(f"module 'ci_lib' has no attribute {name!r}")
