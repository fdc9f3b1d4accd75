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

_TIMESTAMP = rb"(?:\[[0-9T:.-]+Z\] )?"  # from the Timestamper plugin


def console(build: Build) -> Iterator[bytes]:
    """The lines so far."""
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
                if visible := note_filter.feed(line):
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
    """Where to go on, and whether more will come. Nothing is shown until it is whole, as a part has no offset."""
    file.seek(0)
    file.truncate()
    try:
        with build.connection.get(f"{build.path}logText/progressiveText?start={start}") as response:
            file.writelines(response.iter_content(files.CHUNK))
    except NotFound:
        raise build.missing() from None
    # The offset counts what is on the server's disk, which is not what it sends.
    if not re.fullmatch("[0-9]{1,19}", size := response.headers.get("X-Text-Size", "")):
        raise ServiceFault(f"the log of {build.url} came without X-Text-Size. Is a proxy in the way?")
    return int(size), response.headers.get("X-More-Data") == "true"


def stage_log(build: Build, stage: str, following: bool, note: Note) -> Iterator[bytes]:
    """Its archived log or, while the build runs, its lines of the console."""
    path = f"logs/{stage}.log"
    if build.state().building and path not in build.artifacts():
        prefix, seen = re.compile(_TIMESTAMP + re.escape(f"[{stage}] ".encode(errors="replace"))), False
        for line in follow(build, note) if following else console(build):
            if found := prefix.match(line):
                seen = True
                yield line[found.end() :]
        if seen:
            return
        if not following:
            raise UsageError(f"{build.url} is running, and has no output from {stage!r} so far. --follow waits for it.")
    if path not in (archived := build.artifacts()):
        raise _no_log(build, stage, archived)
    with _buffer() as file:
        build.copy_artifact(path, file, Deadline())
        yield from _lines(file)


def _no_log(build: Build, stage: str, archived: list[str]) -> UsageError:
    known = [printable(found[1]) for path in archived if (found := re.fullmatch(r"logs/(.+)\.log", path))]
    if not known:
        return UsageError(f"{build.url} has no stage's log: none ran, or its old artifacts were discarded")
    return UsageError(f"{build.url} has no log of {stage!r}, only of {', '.join(known)}.{suggestion(stage, known)}")


def _buffer() -> IO[bytes]:
    return tempfile.SpooledTemporaryFile(files.CHUNK)


def _lines(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    return iter(partial(file.readline, files.CHUNK), b"")
