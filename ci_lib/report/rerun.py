"""The commands that run a stage or one of its tests again. Each is one line that can be pasted into a shell."""

import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ci_lib.config.resolve import as_variables
from ci_lib.report.escaping import web_link
from ci_lib.results.base import name_on_disk
from ci_lib.results.run import RunResult, cell_id_of
from ci_lib.results.tests import JUNIT_SUITE, TestResult, TestStatus

# This is in characters. Nobody can check a longer command before running it.
_LONGEST_TEST_ID = 400
# A flaky test would most likely pass if it ran once.
_REPEATS_OF_FLAKY_TEST = 10


@dataclass(frozen=True)
class Rerun:
    """The words that repeat a run, or a part of it."""

    # The command with the flags that every part needs.
    command: Sequence[str]
    # If that is `ci-lib replay`, the URL or the folder of what it replays.
    replayed: str | None = None
    # The run's own `--benchmark` flags. They cannot stand beside `--test`.
    benchmark_flags: Sequence[str] = ()
    # The run's own `--test` and `--failed` flags, and its `--repeat`. They are errors without one of `tested_stages`.
    test_flags: Sequence[str] = ()
    repeat: int = 1
    tested_stages: Collection[str] = ()
    # The folder of a local run, by which `--failed` finds its tests once it is no longer the latest.
    folder: str | None = None
    # Each of the run's stages with its id without a shard.
    cell_ids: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def by_replay(cls, source: str) -> "Rerun":
        """Return the commands that replay the build at a URL, or the run in a folder."""
        return cls(["ci-lib", "replay"], replayed=source)

    def for_stages_of(self, run: RunResult) -> "Rerun":
        """Return a copy that knows which of the run's stages are shards."""
        return replace(self, cell_ids={stage_id: cell_id_of(stage_id, stage) for stage_id, stage in run.stages.items()})

    def stages_command(self, stage_ids: Collection[str]) -> str:
        """Return the command that runs these stages again, as far as the run did."""
        words = [*self.command, *self.benchmark_flags, *self._arguments_for(stage_ids)]
        if any(stage_id in self.tested_stages for stage_id in stage_ids):
            words += [*self.test_flags, *_repeat_flags(self.repeat)]
        return shlex.join(words)

    def failed_tests_command(self, stage_ids: Sequence[str]) -> str:
        """Return the command that runs only the tests which failed in these stages. A replay takes only the first."""
        if self.replayed:
            # Other tests may have failed in a replay than in the run that it replayed.
            words = [*self.command, self.folder or self.replayed, stage_ids[0], "--failed"]
        else:
            words = [*self.command, *self._arguments_for(stage_ids), "--failed"]
            if self.folder:
                words.append(self.folder)
        return shlex.join([*words, *_repeat_flags(self.repeat)])

    def describe_failed_tests(self, stage_ids: Sequence[str]) -> str:
        """Return what `failed_tests_command` runs, for a sentence."""
        if self.replayed:
            return f"the failed tests of {self._cell_id(stage_ids[0])}"
        return "the failed tests"

    def test_command(self, stage_id: str, test: TestResult) -> str:
        """Return the command that runs a test again, with as few others as can be."""
        words = [*self.command, *self._arguments_for([stage_id])]
        if test.suite == JUNIT_SUITE:
            # The stage's own script ran it, and ci-lib cannot tell that which tests to run.
            return shlex.join(words)
        if can_be_typed(test.id):
            repeat = _REPEATS_OF_FLAKY_TEST if test.status is TestStatus.FLAKY else self.repeat
            return shlex.join([*words, "--test", test.id, *_repeat_flags(repeat)])
        if test.status.is_failure:
            return self.failed_tests_command([stage_id])
        return self.stages_command([stage_id])

    def _arguments_for(self, stage_ids: Iterable[str]) -> list[str]:
        if self.replayed:
            return [self.replayed, *stage_ids]
        # Only a replay knows which tests a shard had. Another run may share them out differently.
        return list(dict.fromkeys(map(self._cell_id, stage_ids)))

    def _cell_id(self, stage_id: str) -> str:
        return self.cell_ids.get(stage_id, stage_id)


def rerun_of_tests(run: RunResult, folder: Path, rerun: Rerun | None) -> Rerun:
    """Return how a run's tests are run again: by the command that started it if that was local, or else by a replay."""
    build_url = web_link(run.url)
    absolute_folder = str(folder.absolute())
    if build_url or rerun is None:
        return Rerun.by_replay(build_url or absolute_folder).for_stages_of(run)
    return replace(rerun, folder=absolute_folder).for_stages_of(run)


def flags_with_values(flag: str, *values: str | None) -> list[str]:
    """Return the flag once for each value that is not None, followed by that value."""
    return [word for value in values if value is not None for word in (flag, value)]


def parameter_flags(parameters: Mapping[str, bool | str]) -> list[str]:
    """Return the arguments of `ci-lib run` that set the parameters to these values."""
    assignments = [f"{name}={value}" for name, value in as_variables(parameters).items()]
    return flags_with_values("-p", *assignments)


def _repeat_flags(repeat: int) -> list[str]:
    if repeat == 1:
        return []
    return ["--repeat", str(repeat)]


def can_be_typed(name: str) -> bool:
    """Return whether the name is short, and is still the same once it has been copied from a page or a terminal."""
    has_escaped_bytes = name_on_disk(name) != name
    return len(name) <= _LONGEST_TEST_ID and name.isprintable() and not has_escaped_bytes
