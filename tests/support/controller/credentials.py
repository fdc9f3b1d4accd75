"""A scenario's credentials, given as the simulator takes them, in the store of the scenario's folder."""

import base64

from tests.support.controller.api import element

_PLAIN = "org.jenkinsci.plugins.plaincredentials.impl"
_PASSWORD = "com.cloudbees.plugins.credentials.impl.UsernamePasswordCredentialsImpl"
_SSH_KEY = "com.cloudbees.jenkins.plugins.sshcredentials.impl.BasicSSHUserPrivateKey"


def add_credential(api, folder_path, name, secret):
    if isinstance(secret, str):
        secret = {"kind": "text", "text": secret}
    definition = _DEFINITIONS[secret["kind"]](name, secret)
    api.post_xml(f"{folder_path}credentials/store/folder/domain/_/createCredentials", definition)


def _text(name, secret):
    return element(f"{_PLAIN}.StringCredentialsImpl", id=name, secret=secret["text"])


def _file(name, secret):
    content = base64.b64encode(secret["content"].encode()).decode()
    return element(f"{_PLAIN}.FileCredentialsImpl", id=name, fileName=name, secretBytes=content)


def _password(name, secret):
    return element(_PASSWORD, id=name, username=secret["user"], password=secret["password"])


def _ssh_key(name, secret):
    source = element("privateKeySource", privateKey=secret["key"])
    source.set("class", f"{_SSH_KEY}$DirectEntryPrivateKeySource")
    definition = element(_SSH_KEY, id=name, username=secret["user"], usernameSecret="false")
    definition.append(source)
    return definition


_DEFINITIONS = {"text": _text, "file": _file, "password": _password, "ssh_key": _ssh_key}
