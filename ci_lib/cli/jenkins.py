"""The `jenkins` commands: the job on the server, its builds, their logs and their artifacts."""

import json
import re
import shlex
import signal
import sys
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ci_lib.cli.options import Settings, common_options, read_assignments
from ci_lib.errors import CiLibError, Fault, UsageError
from ci_lib.system.cancellation import Deadline

if TYPE_CHECKING:
    from ci_lib.config.model import Pipeline
    from ci_lib.jenkins.client import Build
    from ci_lib.jenkins.client.connection import Connection
    from ci_lib.jenkins.client.doctor import Check

_EXIT_HINT_KEY = "exit_hint"
_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red", "unknown": "yellow"}
_branch = click.option("--branch", help="The branch, a tag, or PR-<n>. Default: the checkout's.")


class _Signalled(BaseException):
    """A signal. Unlike `Interrupted` it is raised at once, since a read may block, and there is little to clean up."""

    def __init__(self, number: int) -> None:
        self.exit_code = 128 + number


def _raise_signal(number: int, _frame: object) -> None:
    raise _Signalled(number)


class _Group(click.Group):
    """If a signal or a fault ends one of these commands, it tells the user how to get back to the build."""

    def invoke(self, context: click.Context) -> object:
        previous_handlers = {}
        for number in signal.SIGINT, signal.SIGTERM:
            previous_handlers[number] = signal.signal(number, _raise_signal)
        try:
            return super().invoke(context)
        except _Signalled as signalled:
            hint = context.meta.get(_EXIT_HINT_KEY, "")
            _note(f"ci-lib: interrupted. {hint}".rstrip())
            return signalled.exit_code
        except Fault as error:
            if hint := context.meta.get(_EXIT_HINT_KEY):
                # The class is kept, since it decides the exit code.
                raise type(error)(f"{error}\n{hint}") from error
            raise
        finally:
            for number, handler in previous_handlers.items():
                signal.signal(number, handler)


def _set_exit_hint(text: str) -> None:
    """Set what the user is told if the command ends early from here on."""
    click.get_current_context().meta[_EXIT_HINT_KEY] = text


def _note(text: str) -> None:
    click.echo(text, err=True)


def _show(lines: Iterable[bytes]) -> None:
    for line in lines:
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()


def _open(settings: Settings, name: str | None, branch: str | None, *, patient: bool = False) -> "Build":
    """Find a build. If `patient`, wait for a scan or a first build that is on its way."""
    from ci_lib.jenkins.client import Build, open_build
    from ci_lib.jenkins.client.connection import Connection
    from ci_lib.jenkins.client.jobs import find_job
    from ci_lib.jenkins.client.links import is_build_name

    if name is not None and not is_build_name(name):
        if branch:
            raise UsageError("--branch goes with a build's number, not with its link")
        return open_build(name)
    job = find_job(Connection.configured(), settings.load(), branch, _note if patient else None)
    if patient:
        job.wait_for_first_build(_note)
    return Build.named(job.connection, job.names, name or "lastBuild")


@click.group(cls=_Group)
@common_options
def jenkins() -> None:
    """The job on the server in JENKINS_URL, as JENKINS_USER with JENKINS_TOKEN."""


@jenkins.command()
@click.option("--pipeline", "plain", is_flag=True, help="A plain job for the main branch, not a multibranch job.")
@click.option("--jenkinsfile", type=click.Path(dir_okay=False, path_type=Path), help="Default: the one beside ci.yaml.")
@click.option("--dry-run", is_flag=True, help="Show the diff, and change nothing.")
@common_options
@click.pass_obj
def sync(settings: Settings, plain: bool, jenkinsfile: Path | None, dry_run: bool) -> None:
    """Create or update the job and its folders. What else is set in the job stays."""
    from ci_lib.config.loading import find_default
    from ci_lib.jenkins.client.connection import Connection
    from ci_lib.jenkins.client.sync import prepare

    pipeline = settings.load()
    if jenkinsfile is None:
        configuration = settings.files[0] if settings.files else find_default()
        jenkinsfile = Path(configuration).with_name("Jenkinsfile")
    change = prepare(Connection.configured(), pipeline, jenkinsfile, _note, plain=plain)
    if change.before == change.after:
        click.echo(f"{change.url} is up to date")
    elif dry_run:
        for folder in change.folders:
            click.echo(f"Would create the folder {folder}")
        click.echo(f"{change.diff}Would {'update' if change.before else 'create'} {change.url}")
    else:
        change.apply(click.echo)
    _warn_of_findings(change.connection, pipeline, plain=plain)


def _warn_of_findings(connection: "Connection", pipeline: "Pipeline", *, plain: bool) -> None:
    """The job is synced by now, so nothing that happens here changes the exit status."""
    from ci_lib.jenkins.client.connection import printable
    from ci_lib.jenkins.client.doctor import examine

    try:
        for finding in examine(connection, pipeline, plain=plain):
            if finding.state != "ok":
                _note(printable(f"Warning: {finding.subject}: {finding.detail}. {finding.remedy}".rstrip()))
    except CiLibError as error:
        _note(f"Warning: the server could not be checked: {error}")


@jenkins.command()
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
@common_options
@click.pass_obj
def doctor(settings: Settings, as_json: bool) -> int:
    """Check the server's plugins, agents and credentials. Exits with 1 if the pipeline lacks something."""
    from ci_lib.jenkins.client.connection import Connection
    from ci_lib.jenkins.client.doctor import examine

    pipeline = settings.load()
    findings = list(examine(Connection.configured(), pipeline))
    has_problem = any(finding.state == "problem" for finding in findings)
    if as_json:
        click.echo(json.dumps({"ok": not has_problem, "findings": list(map(asdict, findings))}, indent=2))
    else:
        for finding in findings:
            _show_finding(finding)
    return 1 if has_problem else 0


def _show_finding(finding: "Check") -> None:
    from ci_lib.jenkins.client.connection import printable

    state = click.style(f"{finding.state:8}", fg=_COLOURS[finding.state])
    click.echo(f"{state} {printable(f'{finding.subject}: {finding.detail}')}")
    if finding.remedy:
        click.echo(f"{'':8} {printable(finding.remedy)}")


@jenkins.command()
@click.option("-p", "--parameter", "parameters", multiple=True, metavar="NAME=VALUE", help="Set a parameter.")
@_branch
@click.option("--no-wait", is_flag=True, help="Return as soon as the build is in the queue.")
@common_options
@click.pass_obj
def build(settings: Settings, parameters: tuple[str, ...], branch: str | None, no_wait: bool) -> int:
    """Start a build of what is pushed, follow its log, and exit with its result."""
    from ci_lib.jenkins.client.connection import Connection
    from ci_lib.jenkins.client.jobs import find_job
    from ci_lib.jenkins.client.logs import follow
    from ci_lib.jenkins.client.outcome import outcome_of

    values = read_assignments(parameters)
    pipeline = settings.load()
    job = find_job(Connection.configured(), pipeline, branch, _note)
    if values and pipeline.job_parameters():
        job = job.with_parameters(_note)
    form = job.check(values)
    _set_exit_hint(f"See whether a build was queued: {job.url}")
    queue_item = job.start(form)
    if queue_item.shared:
        _note(f"The same build was already queued: {job.url}")
    else:
        _note(f"Queued: {job.url}")
    if no_wait:
        return 0
    _set_exit_hint(f"If the build still waits or runs, find it or cancel it at {job.url}")
    started = job.wait_for_start(queue_item, _note)
    _set_exit_hint(
        f"The build was not stopped; its page has a button for that. "
        f"To go on: ci-lib jenkins logs --follow {shlex.quote(started.url)}"
    )
    _note(f"Started: {started.url}")
    _show(follow(started, _note))
    outcome = outcome_of(started, _note)
    _note(f"{started.url}: {outcome}")
    return outcome.exit_code


@jenkins.command()
@click.argument("name", required=False, metavar="[BUILD]")
@click.option("--stage", help="Only this stage's log.")
@click.option("--follow", "following", is_flag=True, help="Go on until the build has ended.")
@_branch
@common_options
@click.pass_obj
def logs(settings: Settings, name: str | None, stage: str | None, following: bool, branch: str | None) -> None:
    """Print a build's log. BUILD is a number or a link; by default, the branch's last build."""
    from ci_lib.jenkins.client.logs import console, follow, stage_log

    chosen_build = _open(settings, name, branch, patient=following)
    if stage is not None:
        _show(stage_log(chosen_build, stage, following, _note))
    elif following:
        _show(follow(chosen_build, _note))
    else:
        _show(console(chosen_build))


@jenkins.command()
@click.argument("words", nargs=-1, metavar="[BUILD] [GLOB]...")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), metavar="DIR", help="Download them to here.")
@_branch
@common_options
@click.pass_obj
def artifacts(settings: Settings, words: tuple[str, ...], out: Path | None, branch: str | None) -> None:
    """List a build's artifacts, or download them. BUILD is a number or a link; by default, the branch's last build."""
    from ci_lib.jenkins.client.artifacts import download_target, select
    from ci_lib.jenkins.client.connection import printable

    name, patterns = _split_build_from_globs(words)
    chosen_build = _open(settings, name, branch)
    paths = select(chosen_build, patterns)
    if out is None:
        for path in paths:
            click.echo(printable(path))
        return
    # Every target is checked before any is written.
    targets = {path: download_target(path, out) for path in paths}
    for path, target in targets.items():
        chosen_build.download_artifact(path, target, Deadline())
        click.echo(printable(str(target)))


def _split_build_from_globs(words: tuple[str, ...]) -> tuple[str | None, tuple[str, ...]]:
    """Return the build that the first word names, if it names one, and the other words."""
    from ci_lib.jenkins.client.links import is_build_name

    if not words:
        return None, ()
    is_link = re.match(r"[\s<]*\w+://", words[0]) is not None
    if is_link or is_build_name(words[0]):
        return words[0], words[1:]
    return None, words
