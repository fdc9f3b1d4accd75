"""The credentials that the configuration names, against those that the job can use."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ci_lib.config import placeholders
from ci_lib.config.graph import Cell, cells_of
from ci_lib.config.model import Pipeline
from ci_lib.config.problems import suggestion
from ci_lib.jenkins.client.connection import Connection
from ci_lib.jenkins.client.doctor.findings import Check, State, could_not_check, listed
from ci_lib.jenkins.client.doctor.usable_credentials import KINDS, UsableCredentials, usable_credentials


@dataclass(frozen=True)
class _Wanted:
    id: str
    kinds: tuple[str, ...]  # any of these will do


def needs_binding(pipeline: Pipeline) -> bool:
    """Return whether a build binds any credential. That of the checkout is the Git plugin's business."""
    return any(_bound(pipeline))


def examine(connection: Connection, pipeline: Pipeline, job: tuple[str, ...]) -> Iterator[Check]:
    keys: dict[_Wanted, list[str]] = defaultdict(list)
    if pipeline.jenkins.credentials:
        keys[_Wanted(pipeline.jenkins.credentials, ("password", "ssh_key"))].append("jenkins.credentials")
    for key, id_, kind in dict.fromkeys(_bound(pipeline)):
        keys[_Wanted(id_, (kind,))].append(key)
    if not keys:
        return
    usable = usable_credentials(connection, job)
    for wanted, its_keys in keys.items():
        yield _judge(wanted, listed(its_keys), usable)


def _bound(pipeline: Pipeline) -> Iterator[tuple[str, str, str]]:
    """Yield the configuration's key, the id and the kind of each credential."""
    for cell in cells_of(pipeline).values():
        yield from _bound_in(cell)
    for name, image in pipeline.images.items():
        if image.credentials:
            yield f"images.{name}.credentials", image.credentials, "password"
    if pipeline.store and pipeline.store.credentials:
        yield "store.credentials", pipeline.store.credentials, "password"
    if token := pipeline.github.credentials:
        yield "github.credentials", token.id, token.kind
    if pipeline.notify:
        yield "notify.webhook", pipeline.notify.webhook, "text"
    if pipeline.perf.credentials:
        yield "perf.credentials", pipeline.perf.credentials, "password"
    if pipeline.perf.ssh and (login := pipeline.perf.ssh.credentials):
        yield "perf.ssh.credentials", login.id, login.kind


def _bound_in(cell: Cell) -> Iterator[tuple[str, str, str]]:
    for name, secret in cell.stage.secrets.items():
        yield f"stages.{cell.name}.secrets.{name}", placeholders.fill(secret.id, cell.values), secret.kind
    if cell.stage.publish:
        apt = cell.stage.publish.apt
        yield f"stages.{cell.name}.publish.apt.key", apt.key, "file"
        if apt.credentials:
            yield f"stages.{cell.name}.publish.apt.credentials", apt.credentials, "password"


def _judge(wanted: _Wanted, keys: str, usable: UsableCredentials) -> Check:
    def finding(state: State, detail: str, remedy: str = "") -> Check:
        return Check("credential", wanted.id, state, detail, remedy)

    titles = [KINDS[kind].title for kind in wanted.kinds]
    found = usable.titles.get(wanted.id, [])
    if matching := [title for title in found if title in titles]:
        return finding("ok", matching[0])
    if usable.gap:
        remedy = "Run this as a user with Credentials/View, or with Job/Configure once the job exists."
        return finding("unknown", could_not_check(usable.gap), remedy)

    needed = " or ".join(map(repr, titles))
    if not found:
        remedy = (
            f"Add one of the kind {needed} with this id, in the job's folder or with the scope Global "
            f"under Manage Jenkins > Credentials.{suggestion(wanted.id, usable.titles)}"
        )
        return finding("problem", f"the job can use no credential with this id, which {keys} names", remedy)
    known_titles = {kind.title for kind in KINDS.values()}
    if not known_titles.issuperset(found):
        # Other plugins' kinds, such as a vault's, can stand in for the usual ones.
        return finding("unknown", could_not_check(f"it exists as a {found[0]!r}, which may not serve as {needed}"))
    remedy = "Replace it with one of that kind, or correct the id or the kind in the configuration."
    return finding("problem", f"it is a {found[0]!r}, but {keys} needs a {needed}", remedy)
