"""Runs commands in a container, and streams their output.

Each command runs inside a shell wrapper, which speaks a small protocol:

1. The wrapper waits for a line from ci-lib, which holds a random word. The SDK drops output that arrives
   together with the engine's HTTP headers, and this way there is none.
2. The command writes its output and its errors to one stream, which keeps them in order. If the caller
   wants them apart there are two streams, and what follows holds for both.
3. When the command ends, the wrapper writes the end mark, which is the byte 0x1e and the random word, and
   then the exit status in three digits. If these never come, the wrapper was killed.
4. Once no process is left that could print, the wrapper writes a second mark. That comes sooner than the
   end of the connection does.
"""

import re
import select
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from ci_lib.runtime import filters
from ci_lib.runtime.base import Output, Variables, unset_names, without_unset
from ci_lib.runtime.docker.engine import Engine
from ci_lib.runtime.docker.stream import Stream
from ci_lib.system.cancellation import POLL_SECONDS, Deadline

# The engine stops reading when the wrapper exits, and a server left in the background would then block on
# its next lines. So `cat` stays as long as anything can write, which is why the command's end must be told
# in the stream. $0 holds the names of the variables to unset.
_START = r"""read -r CI_LIB_END; umask 022; unset $0; exec </dev/null 4>&1 5>&2 2>/dev/null; trap : HUP INT TERM
mark() { printf '\036%s%03d' "$CI_LIB_END" "$1"; }
relay() { trap '' HUP INT TERM; export CI_LIB_END; command -p cat; }
"""
_WRAPPER = rf"""{_START}
{{ trap : HUP INT TERM; (exec "$@" 2>&1 4>&- 5>&-); mark $?; }} | relay
mark 137; exit 137"""
_WRAPPER_WITH_SEPARATE_ERRORS = rf"""{_START}
{{
  trap : HUP INT TERM
  {{ trap : HUP INT TERM; (exec "$@" 2>&3 3>&- 4>&- 5>&-); status=$?; mark $status; mark $status >&3; }} |
  relay >&4 3>&-
}} 3>&1 | relay >&5
mark 137; mark 137 >&5; exit 137"""
# A container's main process runs one command in the same way, which saves an exec, and then idles.
# After a restart no line comes, so the command is not repeated.
MAIN_PROCESS = (
    "/bin/sh",
    "-c",
    r"""read -r CI_LIB_END && { (umask 022; exec "$@" </dev/null 2>&1); printf '\036%s%03d' "$CI_LIB_END" $?; }
while :; do sleep 86400; done""",
    "ci-lib",
)
# The `cat` of a wrapper has its random word among its variables, and reads the pipe to which the command prints.
_LIST_OUTPUT_PIPES = """for file in $(command -p grep -lsF "$0" /proc/[0-9]*/environ); do
command -p readlink "${file%environ}fd/0"; done
"""
_OUTPUT_PIPE = re.compile(r"(?m)^pipe:\[(\d+)\]$")
_KILLED_STATUS = 137
_INSPECT_PAUSE_SECONDS = POLL_SECONDS / 10


class Commands:
    """The commands of one container. What a command's background processes print is read during later commands."""

    def __init__(self, engine: Engine, container: str) -> None:
        self._api = engine.api
        self._container = container
        self._streams_by_descriptor: dict[int, Stream] = {}

    def start(self, output: Output, deadline: Deadline) -> int | None:
        """Start a container whose entry point is `MAIN_PROCESS`.

        Return the exit status of its first command, or None if the container ended before that command did.
        """
        attach_options = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
        attached = self._api.attach_socket(self._container, attach_options)
        with closing(Stream(attached, output)) as stream:
            self._api.start(self._container)
            try:
                self._read_until_command_ends(stream, deadline)
            finally:
                self._streams_by_descriptor.pop(stream.descriptor, None)
        return stream.status

    def run(
        self,
        command: Sequence[str],
        user: str,
        variables: Variables,
        output: Output,
        deadline: Deadline,
        errors: Output | None = None,
    ) -> int:
        """Run a command in the container, read its output to the end, and return its exit status."""
        self._redirect(output)
        status, stream = self._execute(command, user, variables, output, deadline, errors)
        filters.read_to_end(_OpenStreams(self, [stream], user), deadline)
        return status

    def finish_output(self, user: str, output: Output, deadline: Deadline) -> None:
        """Do the work of `Session.finish_output`, for commands that ran as this user."""
        self._redirect(output)
        streams = list(self._streams_by_descriptor.values())
        filters.release_filters(_OpenStreams(self, streams, user), deadline)

    def capture(self, script_and_arguments: Sequence[str], user: str, deadline: Deadline) -> str:
        """Run a script of `sh`, and return what it prints. What other commands print meanwhile goes where it did."""
        output = bytearray()
        self._execute(["/bin/sh", "-c", *script_and_arguments], user, {}, output.extend, deadline)
        return output.decode(errors="replace")

    def read(self, wait_seconds: float) -> None:
        """Read once from each stream that has output or has closed."""
        poller = select.poll()
        for descriptor in self._streams_by_descriptor:
            poller.register(descriptor, select.POLLIN)
        for descriptor, _ in poller.poll(wait_seconds * 1000):
            stream = self._streams_by_descriptor[descriptor]
            stream.read()
            if not stream.is_open:
                del self._streams_by_descriptor[descriptor]
                stream.close()

    def close(self) -> None:
        while self._streams_by_descriptor:
            _, stream = self._streams_by_descriptor.popitem()
            stream.close()

    def _redirect(self, output: Output) -> None:
        for stream in self._streams_by_descriptor.values():
            stream.redirect(output)

    def _execute(
        self,
        command: Sequence[str],
        user: str,
        variables: Variables,
        output: Output,
        deadline: Deadline,
        errors: Output | None = None,
    ) -> tuple[int, Stream]:
        """Run a command until it exits, and return its exit status and its stream."""
        deadline.check()
        wrapper = _WRAPPER_WITH_SEPARATE_ERRORS if errors else _WRAPPER
        exec_id = self._api.exec_create(
            self._container,
            ["/bin/sh", "-c", wrapper, " ".join(unset_names(variables)), *command],
            stdin=True,
            user=user,
            environment=without_unset(variables),
        )["Id"]
        stream = Stream(self._api.exec_start(exec_id, socket=True), output, errors)
        self._read_until_command_ends(stream, deadline)
        if stream.status is None:
            return self._wait_for_wrappers_status(exec_id, deadline), stream
        return stream.status, stream

    def _read_until_command_ends(self, stream: Stream, deadline: Deadline) -> None:
        self._streams_by_descriptor[stream.descriptor] = stream
        while stream.status is None and stream.is_open:
            deadline.check()
            self.read(POLL_SECONDS)

    def _wait_for_wrappers_status(self, exec_id: str, deadline: Deadline) -> int:
        """Ask the engine for the exit status of a wrapper that ended without telling its command's."""
        while True:
            state = self._api.exec_inspect(exec_id)
            if not state["Running"] and state["ExitCode"] is not None:
                # A wrapper never exits with 0. Podman gives that status to one that it has not started.
                return int(state["ExitCode"]) or _KILLED_STATUS
            deadline.check()
            time.sleep(_INSPECT_PAUSE_SECONDS)


@dataclass(frozen=True)
class _OpenStreams:
    """Some streams of a container, as a `filters.OpenOutput`. Only the commands' own user can see their files."""

    commands: Commands
    streams: Sequence[Stream]
    user: str

    @property
    def is_open(self) -> bool:
        return any(stream.has_writers for stream in self.streams)

    def read(self, wait_seconds: float) -> None:
        self.commands.read(wait_seconds)

    def list_processes(self, deadline: Deadline) -> filters.Listing:
        words = "\n".join(stream.random_word for stream in self.streams)
        text = self.commands.capture([_LIST_OUTPUT_PIPES + filters.LIST_PROCESSES, words], self.user, deadline)
        return filters.Listing(text, frozenset(map(int, _OUTPUT_PIPE.findall(text))))

    def kill(self, process_ids: set[int], deadline: Deadline) -> None:
        self.commands.capture(['kill -9 "$0" "$@"', *map(str, process_ids)], self.user, deadline)
