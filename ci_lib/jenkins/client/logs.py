"""A build's console, or one stage's part of it."""

import re
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO

from ci_lib.config.problems import suggestion
from ci_lib.errors import ServiceFault, UsageError
from ci_lib.jenkins.client.builds import Build
from ci_lib.jenkins.client.connection import NotFound, printable
from ci_lib.jenkins.client.console_notes import NoteFilter
from ci_lib.jenkins.client.downloads import Download
from ci_lib.jenkins.client.polling import Poller
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline

Note = Callable[[str], None]

# The Timestamper plugin puts this before every line.
_TIMESTAMP = rb"(?:\[[0-9T:.-]+Z\] )?"


def console(build: Build) -> Iterator[bytes]:
    """Yield the lines that the console has so far."""
    with _buffer() as file:
        try:
            Download(build.connection, f"{build.path}consoleText", file, Deadline()).run()
        except NotFound:
            raise build.missing() from None
        yield from _lines(file)


def follow(build: Build, note: Note) -> Iterator[bytes]:
    """Yield every line once, as it comes and without Jenkins' hidden notes, until the build has ended."""
    poller = Poller(note)
    note_filter = NoteFilter()
    start = 0
    more = True
    with _buffer() as file:
        while more:
            end, more = poller.ask(partial(_fetch, build, start, file))
            if end < start:
                note("Warning: the server's log has become shorter, and starts again.")
                note_filter = NoteFilter()
            for line in _lines(file):
                visible = note_filter.feed(line)
                if visible:
                    yield _with_unix_ending(visible)
            if more:
                poller.rest(had_news=end != start)
            start = end
    if rest := note_filter.finish():
        yield rest
    while poller.ask(build.state).building:
        poller.rest()


def _with_unix_ending(line: bytes) -> bytes:
    if line.endswith(b"\r\n"):
        return line[:-2] + b"\n"
    return line


def _fetch(build: Build, start: int, file: IO[bytes]) -> tuple[int, bool]:
    """Read the console from `start` into `file`. Return where to go on, and whether more will come.

    A reply is shown only once it is whole, since there would be no offset from which to go on after a part.
    """
    file.seek(0)
    file.truncate()
    try:
        with build.connection.get(f"{build.path}logText/progressiveText?start={start}") as response:
            file.writelines(response.iter_content(files.CHUNK))
    except NotFound:
        raise build.missing() from None
    # The offset counts what is on the server's disk, which is not what it sends.
    size = response.headers.get("X-Text-Size", "")
    if not re.fullmatch("[0-9]{1,19}", size):
        raise ServiceFault(f"the log of {build.url} came without X-Text-Size. Is a proxy in the way?")
    return int(size), response.headers.get("X-More-Data") == "true"


def stage_log(build: Build, stage: str, following: bool, note: Note) -> Iterator[bytes]:
    """Yield the stage's archived log or, until the build has one, the stage's lines of the console."""
    path = f"logs/{stage}.log"
    if build.state().building and path not in build.artifacts():
        console_lines = follow(build, note) if following else console(build)
        had_output = False
        for line in _lines_of_stage(console_lines, stage):
            had_output = True
            yield line
        if had_output:
            return
        if not following:
            raise UsageError(f"{build.url} is running, and has no output from {stage!r} so far. --follow waits for it.")

    artifacts = build.artifacts()
    if path not in artifacts:
        raise _missing_log_error(build, stage, artifacts)
    with _buffer() as file:
        build.copy_artifact(path, file, Deadline())
        yield from _lines(file)


def _lines_of_stage(console_lines: Iterator[bytes], stage: str) -> Iterator[bytes]:
    """Yield the lines that start with the stage's name in brackets, without that."""
    prefix = re.compile(_TIMESTAMP + re.escape(f"[{stage}] ".encode(errors="replace")))
    for line in console_lines:
        match = prefix.match(line)
        if match:
            yield line[match.end() :]


def _missing_log_error(build: Build, stage: str, artifacts: list[str]) -> UsageError:
    matches = [re.fullmatch(r"logs/(.+)\.log", path) for path in artifacts]
    stages = [printable(match[1]) for match in matches if match]
    if not stages:
        return UsageError(f"{build.url} has no stage's log: none ran, or its old artifacts were discarded")
    return UsageError(f"{build.url} has no log of {stage!r}, only of {', '.join(stages)}.{suggestion(stage, stages)}")


def _buffer() -> IO[bytes]:
    return tempfile.SpooledTemporaryFile(files.CHUNK)


def _lines(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    return iter(partial(file.readline, files.CHUNK), b"")
