"""What a stage that runs without a container takes from its host: variables, programs and Python's packages."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ci_lib.cache import variables
from ci_lib.cache.scripts import ScriptNames
from ci_lib.cache.source_code import SourceNames, read_source_code
from ci_lib.cache.sources import Sources
from ci_lib.cache.toolchain import Toolchain, operating_system
from ci_lib.config.extensions import expand, extensions_in
from ci_lib.plan.model import Job, Plan
from ci_lib.system import files

_PYTHON_INSTALLERS = ("pip", "pip3", "uv")


@dataclass
class Host:
    """This host, as one stage would find it. Ask for `facts` before the stage runs."""

    job: Job
    plan: Plan
    script_names: ScriptNames
    sources: Sources

    def dependency(self) -> str | None:
        """Return what the stage takes from its host, for a message. Any machine gives the same answer."""
        if self.script_names.uses_toolchain:
            return "tools"
        if variables.named_variables(self.script_names) - self._variables_of_stage:
            return "variables"
        return None

    def facts(self) -> dict[str, object]:
        if not self.plan.trust.may_run_on_host:
            # Asking a program for its version runs it, and the stage's scripts say which program.
            return {"the host": "closed to this build"}
        if not self.script_names.uses_toolchain:
            return self._variable_facts
        return self._variable_facts | _toolchain_facts(self._programs, self._python_packages)

    def facts_after_pass(self) -> dict[str, object]:
        """Return the facts with what the stage has installed, since the next run finds that in place."""
        if not self.script_names.uses_toolchain:
            return self._variable_facts
        toolchain = self._new_toolchain()
        python_packages = self._python_packages
        if not self.script_names.arguments.isdisjoint(_PYTHON_INSTALLERS):
            python_packages = toolchain.python_packages()
        return self._variable_facts | _toolchain_facts(toolchain.programs_after_stage(self._programs), python_packages)

    @cached_property
    def _variable_facts(self) -> dict[str, object]:
        environment = self._environment
        names = variables.counting_variables(self.script_names, environment)
        names |= variables.lasting_variables(self._source_names.variables & environment.keys())
        facts: dict[str, object] = {}
        for name in sorted(names - self._variables_of_stage):
            facts[f"the host's variable {name}"] = environment.get(name)
        # bash reads this file before every step.
        start_up_file = environment.get("BASH_ENV", "")
        if os.path.isabs(start_up_file) and os.path.isfile(start_up_file):
            facts["the host's BASH_ENV"] = files.sha256_of(Path(start_up_file))
        return facts

    @cached_property
    def _programs(self) -> dict[str, list[str]]:
        return self._new_toolchain().programs()

    @cached_property
    def _python_packages(self) -> list[list[str]]:
        return self._new_toolchain().python_packages()

    def _new_toolchain(self) -> Toolchain:
        return Toolchain(self.script_names, self._environment, self.sources.deadline, self._source_names.programs)

    @cached_property
    def _source_names(self) -> SourceNames:
        assert self.job.stage.cache
        return read_source_code(self.script_names, self.sources, self.job.stage.cache.ignore)

    @cached_property
    def _environment(self) -> dict[str, str]:
        """The variables that the stage's steps start with."""
        withheld = {*self.job.uncached_parameters, *self.plan.secret_variables}
        inherited = {name: value for name, value in os.environ.items() if name not in withheld}
        extensions = extensions_in(self.job.stage.env, self.job.variables)
        environment = inherited | {name: text for name, text in self.job.variables.items() if name not in extensions}
        return environment | {name: expand(name, text, environment) for name, text in extensions.items()}

    @property
    def _variables_of_stage(self) -> set[str]:
        """The variables that the stage does not inherit, since ci-lib sets or withholds them."""
        replaced = self.job.variables.keys() - extensions_in(self.job.stage.env, self.job.variables).keys()
        return {*replaced, *self.job.uncached_parameters, *self.plan.secret_variables}


def _toolchain_facts(programs: Mapping[str, list[str]], python_packages: list[list[str]]) -> dict[str, object]:
    facts: dict[str, object] = {"the host's operating system": operating_system()}
    for name, identity in programs.items():
        # The name may come from a variable, and so need not be UTF-8.
        facts[f"the host's program {os.fsencode(name).decode(errors='replace')}"] = identity
    if python_packages:
        facts["the host's Python packages"] = python_packages
    return facts
