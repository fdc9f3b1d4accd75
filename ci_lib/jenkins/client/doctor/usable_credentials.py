"""Which credentials a job can use. Only ids and kinds are read, never a secret.

There are two ways to ask. The menus of a job's Configure page offer exactly what the job can bind, but need an
existing job or folder and Job/Configure. The lists of the stores need Credentials/View instead, and tell less:
they name kinds in the server's language, and do not say that a credential is reserved for Jenkins itself.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ci_lib.jenkins.client.connection import Connection, NotFound, Refused
from ci_lib.jenkins.client.jobs import look_up
from ci_lib.jenkins.client.links import job_path
from ci_lib.results.base import Record


@dataclass(frozen=True)
class Kind:
    title: str  # as Jenkins shows it
    binding: str  # the class that binds it to variables


KINDS = {
    "text": Kind("Secret text", "StringBinding"),
    "file": Kind("Secret file", "FileBinding"),
    "password": Kind("Username with password", "UsernamePasswordMultiBinding"),
    "ssh_key": Kind("SSH Username with private key", "SSHUserPrivateKeyBinding"),
}
_SUBTYPES = {"GitHub App": KINDS["password"].title}


@dataclass(frozen=True)
class UsableCredentials:
    titles: Mapping[str, list[str]]  # from each id to its kinds
    gap: str = ""  # why there may be more than these


class _MenuEntry(Record):
    value: str


class _Menu(Record):
    values: tuple[_MenuEntry, ...]


class _Credential(Record):
    id: str
    typeName: str


class _Domain(Record):
    credentials: tuple[_Credential, ...] = ()


class _Store(Record):
    domains: dict[str, _Domain] = {}


class _Stores(Record):
    stores: dict[str, _Store]


def usable_credentials(connection: Connection, job: tuple[str, ...]) -> UsableCredentials:
    """If the job does not exist yet, answer for the nearest of its folders that does."""
    paths = [job[:length] for length in range(1, len(job) + 1)]
    items = {path: item for path in paths if (item := look_up(connection, path))}
    # Without Job/Configure the menus are empty rather than refused, so empty ones prove nothing.
    if items and (offered := _read_menus(connection, max(items, key=len))):
        return UsableCredentials(offered)
    folders = [path for path, item in items.items() if item.jobs is not None]
    return _read_stores(connection, [(), *folders])


def _read_menus(connection: Connection, item: tuple[str, ...]) -> dict[str, list[str]]:
    titles = defaultdict(list)
    for kind in KINDS.values():
        descriptor = f"org.jenkinsci.plugins.credentialsbinding.impl.{kind.binding}"
        try:
            menu = connection.read_json(_Menu, f"{job_path(item)}descriptorByName/{descriptor}/fillCredentialsIdItems")
        except (NotFound, Refused):
            return {}
        for entry in menu.values:
            titles[entry.value].append(kind.title)
    return dict(titles)


def _read_stores(connection: Connection, owners: list[tuple[str, ...]]) -> UsableCredentials:
    titles = defaultdict(list)
    hidden = []
    for owner in owners:
        stores = _visible_stores(connection, owner)
        if not stores:
            hidden.append("/".join(owner) or "the server")
        for credential in _credentials_in(stores):
            titles[credential.id].append(_SUBTYPES.get(credential.typeName, credential.typeName))
    if hidden:
        return UsableCredentials(dict(titles), f"this login may not list the credentials of {' or '.join(hidden)}")
    return UsableCredentials(dict(titles))


def _visible_stores(connection: Connection, owner: tuple[str, ...]) -> list[_Store]:
    """Jenkins leaves out a store that the user may not view, and does not say so."""
    try:
        found = connection.read(_Stores, f"{job_path(owner)}credentials/", "stores[domains[credentials[id,typeName]]]")
    except (NotFound, Refused):
        return []
    return list(found.stores.values())


def _credentials_in(stores: list[_Store]) -> Iterator[_Credential]:
    for store in stores:
        for domain in store.domains.values():
            yield from domain.credentials
