"""The Jenkins credentials that a pipeline uses, as bindings for `withCredentials`."""

from ci_lib.config import placeholders
from ci_lib.config.graph import Cell
from ci_lib.config.model import Pipeline
from ci_lib.config.services import (
    APT_KEY,
    APT_LOGIN,
    DATABASE_LOGIN,
    GITHUB_LOGIN,
    STORE_LOGIN,
    WEBHOOK,
    registry_login,
)
from ci_lib.jenkins.jenkinsfile.groovy import Call

# For each kind of secret: Jenkins' name for its binding, and the arguments that name its variables.
_BINDINGS = {
    "text": ("string", ["variable"]),
    "file": ("file", ["variable"]),
    "password": ("usernamePassword", ["passwordVariable", "usernameVariable"]),
    "ssh_key": ("sshUserPrivateKey", ["keyFileVariable", "usernameVariable"]),
}


def stage_secrets(cell: Cell) -> list[Call]:
    """Return the bindings of the secrets that only this stage needs: for its scripts, or for ci-lib to publish."""
    bindings = []
    for name, secret in cell.stage.secrets.items():
        credential_id = placeholders.fill(secret.id, cell.values)
        bindings.append(_binding(secret.kind, credential_id, *secret.variables(name)))
    if cell.stage.publish:
        apt = cell.stage.publish.apt
        bindings.append(_binding("file", apt.key, APT_KEY))
        if apt.credentials:
            bindings.append(_binding("password", apt.credentials, *APT_LOGIN))
    return bindings


def service_logins(pipeline: Pipeline) -> list[Call]:
    """Return the bindings that ci-lib itself needs in every stage. It keeps them from the stage's scripts."""
    bindings = []
    if pipeline.store and pipeline.store.credentials:
        bindings.append(_binding("password", pipeline.store.credentials, *STORE_LOGIN))
    for name, image in pipeline.images.items():
        if image.credentials:
            bindings.append(_binding("password", image.credentials, *registry_login(name)))
    token = pipeline.github.credentials
    if token and pipeline.github.status:
        token_variable, user_variable = GITHUB_LOGIN
        variables = [token_variable, user_variable] if token.kind == "password" else [token_variable]
        bindings.append(_binding(token.kind, token.id, *variables))
    return bindings


def control_logins(pipeline: Pipeline) -> list[Call]:
    """Return the bindings that only `plan` and `report` get."""
    bindings = []
    if pipeline.notify:
        bindings.append(_binding("text", pipeline.notify.webhook, WEBHOOK))
    if pipeline.perf.credentials:
        bindings.append(_binding("password", pipeline.perf.credentials, *DATABASE_LOGIN))
    ssh_login = pipeline.perf.ssh.credentials if pipeline.perf.ssh else None
    if ssh_login:
        secret_variable = "CI_LIB_SSH_KEY" if ssh_login.kind == "ssh_key" else "CI_LIB_SSH_PASSWORD"
        bindings.append(_binding(ssh_login.kind, ssh_login.id, secret_variable, "CI_LIB_SSH_USER"))
    return bindings


def _binding(kind: str, credential_id: str, *variables: str) -> Call:
    binding_name, argument_names = _BINDINGS[kind]
    variable_arguments = dict(zip(argument_names, variables, strict=True))
    return Call(binding_name, {"credentialsId": credential_id, **variable_arguments})
