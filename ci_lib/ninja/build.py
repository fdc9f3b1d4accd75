"""Runs Ninja in a stage's session."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ci_lib.config.root_paths import Root
from ci_lib.errors import StageFailed
from ci_lib.logs.stage_log import StageLog
from ci_lib.ninja.output import STATUS_FORMAT, NinjaOutput
from ci_lib.ninja.paths import Names
from ci_lib.ninja.times import Timing, new_timings, read_log
from ci_lib.runtime.base import BASH, Session
from ci_lib.system.cancellation import Deadline
from ci_lib.testing.lines import LineSplitter

_NO_NINJA_STATUS = 127
_NO_BUILD_FILE_STATUS = 66
# The targets come from a file, since a command of the session holds far fewer than a shell can pass on.
_SCRIPT = f"""
    [[ -f $1/build.ninja ]] || exit {_NO_BUILD_FILE_STATUS}
    ninja=$(command -v ninja || command -v ninja-build) || exit {_NO_NINJA_STATUS}
    mapfile -t targets <"$3"
    exec "$ninja" -C "$1" -j "$2" -f "$4" -- "${{targets[@]}}"
"""


@dataclass(frozen=True)
class NinjaBuild:
    """One build folder, and how to build in it."""

    folder: str
    jobs: int
    names: Names
    session: Session
    log: StageLog
    deadline: Deadline
    show_activity: Callable[[str], None]
    # The configuration to build, if the generator makes several. Default: CMake's own choice.
    configuration: str | None = None
    # The edges that its builds have run so far.
    timings: list[Timing] = field(default_factory=list)

    @property
    def file_name(self) -> str:
        """The file in the folder that describes the build."""
        own_name = f"build-{self.configuration}.ninja"
        has_own_file = self.configuration and os.path.exists(self.names.workspace / self.folder / own_name)
        return own_name if has_own_file else "build.ninja"

    def build(self, targets: Sequence[str]) -> None:
        """Build the targets, or Ninja's default ones if there are none. Raise StageFailed with the first error."""
        output = NinjaOutput(self.show_activity, self._without_workspace)
        lines = LineSplitter(output.read_line)

        def take_output(data: bytes) -> None:
            self.log.write(data)
            lines.feed(data)

        listing = "".join(f"{target}\n" for target in targets).encode(errors="surrogateescape")
        targets_file = self.session.path(self.session.stage_folder.write_input("ninja-targets", listing))
        arguments = [self.names.in_session(self.folder), str(self.jobs), targets_file, self.file_name]
        command = [*BASH, "-c", _SCRIPT, "ninja", *arguments]
        log_path = self.session.stage_folder.workspace / self.folder / ".ninja_log"
        earlier_lines = set(read_log(log_path))
        status = self.session.run(command, take_output, self.deadline, {"NINJA_STATUS": STATUS_FORMAT})
        lines.flush()
        self.log.flush()
        if status != 0:
            raise self._failure(status, output)
        offset_seconds = max((timing.end_seconds for timing in self.timings), default=0)
        self.timings.extend(new_timings(earlier_lines, read_log(log_path), offset_seconds))

    def _failure(self, status: int, output: NinjaOutput) -> StageFailed:
        if status == _NO_BUILD_FILE_STATUS:
            folder = Root(self.session.stage_folder.project_root).relative(self.folder)
            return StageFailed(
                f"there is no build.ninja in {folder}", hint=f"Configure it first: cmake -G Ninja -B {folder}"
            )
        if status == _NO_NINJA_STATUS:
            return StageFailed("ninja is not installed", hint="Install it where this stage runs.")
        hint = ""
        if output.lacked_memory:
            hint = f"{self.jobs} jobs ran at a time. Set or raise the step's memory_per_job."
        return StageFailed(output.describe_failure(status), hint=hint)

    def _without_workspace(self, text: str) -> str:
        for workspace_path in self.names.workspace_paths:
            text = text.replace(f"{workspace_path}/", "")
        return text
