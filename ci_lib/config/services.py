"""The model of the services that a pipeline uses, and of how it logs in to them."""

import os
import re
from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, model_validator

from ci_lib.config import fields
from ci_lib.config.fields import Many
from ci_lib.config.sections import Section, TextOrMapping
from ci_lib.config.validators import ShorthandSchema, checked, matching, short_for
from ci_lib.errors import BadAddress

# The variables in which Jenkins or the user puts the logins of services. No stage sees them.
STORE_LOGIN = ("CI_LIB_STORE_PASSWORD", "CI_LIB_STORE_USER")
DATABASE_LOGIN = ("CI_LIB_DATABASE_PASSWORD", "CI_LIB_DATABASE_USER")
GITHUB_LOGIN = ("CI_LIB_GITHUB_TOKEN", "CI_LIB_GITHUB_USER")
WEBHOOK = "CI_LIB_WEBHOOK"
_SSH_LOGIN = ("CI_LIB_SSH_KEY", "CI_LIB_SSH_PASSWORD", "CI_LIB_SSH_USER")
APT_LOGIN = ("CI_LIB_APT_PASSWORD", "CI_LIB_APT_USER")
APT_KEY = "CI_LIB_APT_KEY"
LOGIN_VARIABLES = (*STORE_LOGIN, *DATABASE_LOGIN, *GITHUB_LOGIN, *_SSH_LOGIN, WEBHOOK, *APT_LOGIN, APT_KEY)

# SQLAlchemy lets a driver follow the name, as in mysql+pymysql.
_DATABASE_SCHEMES = r"(sqlite|mysql|mariadb|postgres|postgresql)(\+\w+)?"


def registry_login(image: str) -> tuple[str, str]:
    """Return the names of the variables that hold the password and the user for an image's registry."""
    image_part = image.upper().replace("-", "_")
    return f"CI_LIB_REGISTRY_{image_part}_PASSWORD", f"CI_LIB_REGISTRY_{image_part}_USER"


class Secret(Section):
    """A Jenkins credential. Locally it is read from the variable of the same name."""

    id: fields.Line
    kind: Literal["text", "file", "password", "ssh_key"] = "text"

    def variables(self, name: str) -> list[str]:
        """Return the variables that a stage gets if it lists this secret under `name`."""
        if self.kind in ("password", "ssh_key"):
            return [name, f"{name}_USER"]
        return [name]


class FromVariable(Section):
    """An address that is read from an environment variable, to keep it out of the repository."""

    env: fields.Variable


Address = TextOrMapping[fields.Line, FromVariable]


def address_of(address: str | FromVariable) -> str:
    """Return the address. Raises BadAddress if its variable is not set."""
    if isinstance(address, str):
        return address
    value = os.environ.get(address.env)
    if not value:
        raise BadAddress(f"the variable {address.env} is not set")
    return value


class Keep(Section):
    """How long Jenkins keeps builds."""

    builds: Annotated[int, Field(ge=1, le=10**9)] | None = None
    artifact_days: Annotated[int, Field(ge=1, le=10**9)] | None = None


class OnFault(Section):
    """A Jenkins job that is started with the name of a node that had a fault."""

    job: fields.Line
    parameter: fields.Variable = "NODE"


class Jenkins(Section):
    """The settings that only Jenkins needs."""

    agent: fields.FixedLabel = Field(default="", description="The label of the agents that plan a build and report.")
    ci_lib: fields.Line | None = Field(
        default=None, description="A pip requirement that installs ci-lib. Default: the ci-lib on PATH."
    )
    keep: Keep | None = None
    queue_timeout: fields.FixedDuration = Field(default="8h", description="The longest first wait for an agent.")
    retry_wait: fields.FixedDuration = Field(default="15m", description="The longest wait for an agent after a fault.")
    on_fault: Annotated[OnFault, short_for("job"), ShorthandSchema()] | None = None
    fork_host_stages: bool = Field(default=False, description="Let a fork's pull request run stages with no image.")
    stages_parameter: fields.ParameterName | None = Field(
        default=None, description="Add a parameter of this name, which selects the stages to run."
    )
    html_description: bool = Field(
        default=False, description="Link the report in HTML, for a server whose markup formatter is Safe HTML."
    )
    job: fields.Line | None = Field(
        default=None, description="The job's path, with its folders. Default: the pipeline's name."
    )
    repository: Address | None = Field(
        default=None, description="The repository that the job checks out. Default: the remote called origin."
    )
    credentials: fields.Line | None = Field(default=None, description="The Jenkins credential that checks it out.")


class Token(Section):
    """The Jenkins credential of a token. That of a GitHub App is of the kind password."""

    id: fields.Line
    kind: Literal["text", "password"] = "text"


DEFAULT_STATUS_CONTEXT = "ci-lib/"

# The name may hold dots, but not only dots, which would mean another path in the API's URLs.
GitHubRepository = Annotated[fields.Text, checked(matching(r"(?a)\w[\w-]*/(?!\.+$)[\w.-]+", "owner/name"))]


class GitHub(Section):
    """What a build does for pull requests."""

    repository: GitHubRepository | None = None
    credentials: Annotated[Token, short_for("id"), ShorthandSchema()] | None = None
    api: Address = Field(default="https://api.github.com", description="The API's URL. Set it for GitHub Enterprise.")
    status: bool = Field(default=False, description="Set a commit status for each stage.")
    context: fields.LineOrEmpty = Field(
        default=DEFAULT_STATUS_CONTEXT,
        description="The text before a stage's name in its status. The default is followed by `root`, if it is set.",
    )
    summary: fields.Line | None = Field(default=None, description="The name of one more status, for the whole build.")
    comment: fields.Line | None = Field(default=None, description="A comment that starts like this starts a build.")
    cancel_superseded: bool = Field(default=False, description="A newer build of a pull request aborts the older.")

    @model_validator(mode="after")
    def _check_keys(self) -> "GitHub":
        if self.status and not (self.repository and self.credentials):
            raise ValueError("'status' needs 'repository' and 'credentials'")
        if self.summary is not None and not self.summary.strip():
            raise ValueError("'summary' is empty, but it is the name of a status")
        if self.comment is not None and not self.comment.strip():
            raise ValueError("'comment' is empty, so every comment would start a build")
        if isinstance(self.api, str):
            fields.check_url(self.api, scheme_pattern="https?", example="https://github.example.com/api/v3")
        return self


class Notify(Section):
    """Who hears that a build of the main branch did not pass."""

    webhook: fields.Line = Field(description="A Jenkins credential of the kind text, which holds the URL.")


class Trends(Section):
    """Where the site that `ci-lib trends` writes is published."""

    url: fields.Line = Field(description="The address of the site's first page, to which every report links.")

    @model_validator(mode="after")
    def _check_url(self) -> "Trends":
        fields.check_url(self.url, scheme_pattern="https?", example="https://example.com/trends/index.html")
        if re.search(r"[\s\\]", self.url):
            raise ValueError("a link cannot hold a space or a backslash; write them as %20 and %5C")
        return self


class Storage(Section):
    """A folder, or a place on S3."""

    url: Address = Field(description="s3://bucket/prefix, or the absolute path of a folder that every agent shares.")
    endpoint: Address | None = Field(default=None, description="The S3 server. Default: Amazon's.")
    credentials: fields.Line | None = Field(
        default=None, description="A Jenkins credential that holds the access key and the secret key."
    )

    @model_validator(mode="after")
    def _check_addresses(self, info: ValidationInfo) -> "Storage":
        if isinstance(self.url, str) and self._is_final(self.url, info):
            self._check_url(self.url)
        if isinstance(self.endpoint, str) and self._is_final(self.endpoint, info):
            fields.check_url(self.endpoint, scheme_pattern="https?", example="https://s3.example.com")
        return self

    def _is_final(self, address: str, info: ValidationInfo) -> bool:
        """Return whether no placeholder in the address is still to be filled."""
        return True

    def _check_url(self, url: str) -> None:
        if not url.startswith("/"):
            fields.check_url(url, scheme_pattern="s3|file", example="s3://bucket/prefix, or an absolute path")
        has_s3_keys = self.endpoint or self.credentials
        if has_s3_keys and not url.startswith("s3:"):
            raise ValueError("'endpoint' and 'credentials' go with an s3:// URL")


class Store(Storage):
    """Where packages and cache entries are kept for all machines."""


class SshLogin(Section):
    """The Jenkins credential of an SSH login."""

    id: fields.Line
    kind: Literal["ssh_key", "password"] = "ssh_key"


class Ssh(Section):
    """A tunnel to the database. The database's address is then as this host sees it."""

    host: Address
    port: Address = "22"
    credentials: Annotated[SshLogin, short_for("id"), ShorthandSchema()] | None = None
    host_key: Address | None = Field(
        default=None, description="The host's public key. Default: the one in ~/.ssh/known_hosts."
    )


class Perf(Section):
    """Where the history of benchmarks is kept."""

    database: Address | None = Field(default=None, description="The database's URL. Default: SQLite, on this machine.")
    credentials: fields.Line | None = Field(
        default=None, description="A Jenkins credential that holds the user and the password."
    )
    ssh: Ssh | None = None
    split_by: Many[fields.Text] = Field(default=[], description="Parameters whose values each get their own history.")

    @model_validator(mode="after")
    def _check_database(self) -> "Perf":
        if self.database is None and (self.credentials or self.ssh):
            raise ValueError("'credentials' and 'ssh' go with 'database'")
        if isinstance(self.database, str):
            fields.check_url(self.database, scheme_pattern=_DATABASE_SCHEMES, example="mysql://host/name")
        return self
