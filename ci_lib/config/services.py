"""The services that a pipeline uses, and how it logs in to them."""

import os
from typing import Annotated, Literal

from pydantic import Field, Tag, model_validator

from ci_lib.config import fields as f
from ci_lib.config.fields import Many, ShorthandSchema
from ci_lib.config.sections import EITHER, Section
from ci_lib.errors import BadAddress

# Where Jenkins or the user puts the logins of services. No stage sees them.
STORE_LOGIN = ("CI_LIB_STORE_PASSWORD", "CI_LIB_STORE_USER")
DATABASE_LOGIN = ("CI_LIB_DATABASE_PASSWORD", "CI_LIB_DATABASE_USER")
GITHUB_LOGIN = ("CI_LIB_GITHUB_TOKEN", "CI_LIB_GITHUB_USER")
WEBHOOK = "CI_LIB_WEBHOOK"
_SSH_LOGIN = ("CI_LIB_SSH_KEY", "CI_LIB_SSH_PASSWORD", "CI_LIB_SSH_USER")
LOGIN_VARIABLES = (*STORE_LOGIN, *DATABASE_LOGIN, *GITHUB_LOGIN, *_SSH_LOGIN, WEBHOOK)


def registry_login(image: str) -> tuple[str, str]:
    """The variables of the password and the user for an image's registry."""
    prefix = f"CI_LIB_REGISTRY_{image.upper().replace('-', '_')}"
    return f"{prefix}_PASSWORD", f"{prefix}_USER"


class Secret(Section):
    """A Jenkins credential. Locally it is read from the variable of the same name."""

    id: f.Line
    kind: Literal["text", "file", "password", "ssh_key"] = "text"

    def variables(self, name: str) -> list[str]:
        return [name, f"{name}_USER"] if self.kind in ("password", "ssh_key") else [name]


class FromVariable(Section):
    """An address that is kept out of the repository."""

    env: f.Variable


Address = Annotated[Annotated[f.Line, Tag("<text>")] | Annotated[FromVariable, Tag("<mapping>")], EITHER]


def address_of(address: str | FromVariable) -> str:
    """Return the address. Raises BadAddress if its variable is not set."""
    if isinstance(address, str):
        return address
    if not os.environ.get(address.env):
        raise BadAddress(f"the variable {address.env} is not set")
    return os.environ[address.env]


class Keep(Section):
    """How long Jenkins keeps builds."""

    builds: Annotated[int, Field(ge=1, le=10**9)] | None = None
    artifact_days: Annotated[int, Field(ge=1, le=10**9)] | None = None


class OnFault(Section):
    """A job that is started with the name of a sick node."""

    job: f.Line
    parameter: f.Variable = "NODE"


class Jenkins(Section):
    """What only Jenkins needs."""

    agent: f.FixedLabel = Field(default="", description="Runs the plan and report stages.")
    ci_lib: f.Line | None = Field(default=None, description="A pip requirement. Left out: ci-lib is on PATH.")
    keep: Keep | None = None
    queue_timeout: f.FixedDuration = Field(default="8h", description="The longest first wait for an agent.")
    retry_wait: f.FixedDuration = Field(default="15m", description="The longest wait for an agent after a fault.")
    on_fault: Annotated[OnFault, f.short_for("job"), ShorthandSchema()] | None = None
    fork_host_stages: bool = Field(default=False, description="Let a fork's pull request run stages with no image.")
    stages_parameter: f.ParameterName | None = Field(default=None, description="Adds a parameter that selects stages.")
    html_description: bool = Field(
        default=False, description="Link the report in HTML, for a server whose markup formatter is Safe HTML."
    )
    job: f.Line | None = Field(default=None, description="The job's path, with its folders. Left out: the name.")
    repository: Address | None = Field(default=None, description="What the job checks out. Left out: origin.")
    credentials: f.Line | None = Field(default=None, description="The Jenkins credential that checks it out.")


class Token(Section):
    """The Jenkins credential of a token. That of a GitHub App is of the kind password."""

    id: f.Line
    kind: Literal["text", "password"] = "text"


class GitHub(Section):
    """What a build does for pull requests."""

    repository: Annotated[f.Text, f.checked(f.matching(r"(?a)\w[\w-]*/(?!\.+$)[\w.-]+", "owner/name"))] | None = None
    credentials: Annotated[Token, f.short_for("id"), ShorthandSchema()] | None = None
    api: Address = Field(default="https://api.github.com", description="Another for GitHub Enterprise.")
    status: bool = Field(default=False, description="Set a commit status for each stage.")
    context: f.Line = Field(default="ci-lib/", description="Stands before the stage's name in its status.")
    comment: f.Line | None = Field(default=None, description="A comment that starts like this starts a build.")
    cancel_superseded: bool = Field(default=False, description="A newer build of a pull request aborts the older.")

    @model_validator(mode="after")
    def _check(self) -> "GitHub":
        if self.status and not (self.repository and self.credentials):
            raise ValueError("'status' needs 'repository' and 'credentials'")
        if self.comment is not None and not self.comment.strip():
            raise ValueError("'comment' is empty, so every comment would start a build")
        if isinstance(self.api, str):
            f.check_url(self.api, "https?", "https://github.example.com/api/v3")
        return self


class Notify(Section):
    """Who hears that a build of the main branch did not pass."""

    webhook: f.Line = Field(description="A Jenkins credential of the kind text, which holds the URL.")


class Store(Section):
    """Where packages and cache entries are kept for all machines."""

    url: Address = Field(description="s3://bucket/prefix, or the absolute path of a folder that every agent shares.")
    endpoint: Address | None = Field(default=None, description="The S3 server, if it is not Amazon's.")
    credentials: f.Line | None = Field(default=None, description="A Jenkins credential: access key and secret key.")

    @model_validator(mode="after")
    def _check(self) -> "Store":
        if isinstance(self.url, str) and not self.url.startswith("/"):
            f.check_url(self.url, "s3|file", "s3://bucket/prefix, or an absolute path")
        if isinstance(self.url, str) and not self.url.startswith("s3:") and (self.endpoint or self.credentials):
            raise ValueError("'endpoint' and 'credentials' go with an s3:// URL")
        if isinstance(self.endpoint, str):
            f.check_url(self.endpoint, "https?", "https://s3.example.com")
        return self


class SshLogin(Section):
    """The Jenkins credential of an SSH login."""

    id: f.Line
    kind: Literal["ssh_key", "password"] = "ssh_key"


class Ssh(Section):
    """A tunnel to the database. The database's address is then as this host sees it."""

    host: Address
    port: Address = "22"
    credentials: Annotated[SshLogin, f.short_for("id"), ShorthandSchema()] | None = None
    host_key: Address | None = Field(default=None, description="Its public key. Left out: ~/.ssh/known_hosts.")


class Perf(Section):
    """Where the history of benchmarks is kept."""

    database: Address | None = Field(default=None, description="A URL. Left out: SQLite, on this machine.")
    credentials: f.Line | None = Field(default=None, description="A Jenkins credential: user and password.")
    ssh: Ssh | None = None
    split_by: Many[f.Text] = Field(default=[], description="Parameters whose values each get their own history.")

    @model_validator(mode="after")
    def _check(self) -> "Perf":
        if self.database is None and (self.credentials or self.ssh):
            raise ValueError("'credentials' and 'ssh' go with 'database'")
        if isinstance(self.database, str):
            f.check_url(self.database, r"(sqlite|mysql|mariadb|postgres|postgresql)(\+\w+)?", "mysql://host/name")
        return self
