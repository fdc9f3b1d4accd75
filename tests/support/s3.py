"""A real S3 server, SeaweedFS, on loopback. The fixture `s3` gives each test a fresh prefix.

For its first 15 to 20 seconds the server makes writes wait, so the first test to use it is slow.
"""

import json
import os
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.support.databases import START_ATTEMPTS
from tests.support.parts import require_program

BUCKET = "ci-lib"
# Anybody may read this one, as apt must.
PUBLIC_BUCKET = "public"
ACCESS_KEY = "TESTACCESSKEY"
SECRET_KEY = "test/Secret+Key0123456789"
_START_SECONDS = 120
_SERVICES = ("master", "volume", "filer", "s3")
_SERVER = pytest.StashKey()


@dataclass(frozen=True)
class S3:
    endpoint: str
    client: object
    prefix: str
    bucket: str = BUCKET
    access_key: str = ACCESS_KEY
    secret_key: str = SECRET_KEY

    @property
    def url(self):
        return f"s3://{self.bucket}/{self.prefix}"

    @property
    def login(self):
        """The variables with which ci-lib logs in."""
        return {"CI_LIB_STORE_USER": self.access_key, "CI_LIB_STORE_PASSWORD": self.secret_key}


def _keep_off_amazon(monkeypatch):
    """Hide the user's AWS settings and proxy, so that boto3 can reach nothing but the test's server."""
    for name in list(os.environ):
        if name.startswith("AWS_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG":
        monkeypatch.setenv(name, os.devnull)
    direct_hosts = ["127.0.0.1"]
    if os.environ.get("no_proxy"):
        direct_hosts.append(os.environ["no_proxy"])
    monkeypatch.setenv("no_proxy", ",".join(direct_hosts))


def _choose_ports():
    """Return a free port for each of SeaweedFS' options that takes one."""
    ports = {}
    # The sockets stay open until all are chosen, so that no port comes twice.
    with ExitStack() as listeners:
        for service in _SERVICES:
            for option in f"{service}.port", f"{service}.port.grpc":
                listener = listeners.enter_context(socket.create_server(("127.0.0.1", 0)))
                ports[option] = listener.getsockname()[1]
    return ports


def _weed_command(folder, ports):
    port_flags = [f"-{option}={port}" for option, port in ports.items()]
    return [
        require_program("weed"),
        "server",
        f"-dir={folder}",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=1024",
        "-master.electionTimeout=1s",
        "-volume.max=32",
        "-volume.minFreeSpace=0",
        "-filer",
        f"-filer.localSocket={folder}/filer.sock",
        "-s3",
        "-s3.ip.bind=127.0.0.1",
        f"-s3.config={folder}/s3.json",
        "-s3.port.iceberg=0",
        f"-s3.localSocket={folder}/s3.sock",
        *port_flags,
    ]


@contextmanager
def _weed(folder):
    """Start SeaweedFS in the folder, and yield its process and its port for S3."""
    identity = {
        "name": "tester",
        "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}],
        "actions": ["Admin"],
    }
    anybody = {"name": "anonymous", "actions": [f"Read:{PUBLIC_BUCKET}"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity, anybody]}))
    ports = _choose_ports()
    command = _weed_command(folder, ports)
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env={"HOME": str(folder)}, stdout=log, stderr=log)
    try:
        yield process, ports["s3.port"]
    finally:
        process.kill()
        process.wait()
        # No option moves these sockets into the folder.
        for service in _SERVICES:
            grpc_port = ports[f"{service}.port.grpc"]
            Path(f"/tmp/seaweedfs-{service}-grpc-{grpc_port}.sock").unlink(missing_ok=True)


def _connect(endpoint):
    config = Config(retries={"total_max_attempts": 1}, request_checksum_calculation="when_required")
    with pytest.MonkeyPatch.context() as patch:
        _keep_off_amazon(patch)
        return boto3.Session(ACCESS_KEY, SECRET_KEY).client("s3", endpoint_url=endpoint, config=config)


def _comes_up(process, client):
    """Wait until the server has the bucket and accepts a write. Return False if it ends or takes too long."""
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket=BUCKET)
            client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")
            return True
        except (BotoCoreError, ClientError):
            time.sleep(0.1)
    return False


@contextmanager
def _serving():
    """Yield the endpoint of a new server, and a client of it."""
    for _ in range(START_ATTEMPTS):
        with tempfile.TemporaryDirectory(prefix="ci-lib-s3-") as folder, _weed(Path(folder)) as (process, port):
            endpoint = f"http://127.0.0.1:{port}"
            with closing(_connect(endpoint)) as client:
                if _comes_up(process, client):
                    yield endpoint, client
                    return
            log = Path(folder, "log").read_text()
    pytest.fail(f"the S3 server did not start:\n{log[-5000:]}")


@pytest.fixture
def s3(pytestconfig, monkeypatch):
    """A fresh prefix in the bucket. To log in, set the variables of `s3.login`, or hand the keys to Jenkins."""
    _keep_off_amazon(monkeypatch)
    # A session fixture would start a server for each module that imports it.
    if _SERVER not in pytestconfig.stash:
        stack = ExitStack()
        pytestconfig.add_cleanup(stack.close)
        pytestconfig.stash[_SERVER] = stack.enter_context(_serving())
    endpoint, client = pytestconfig.stash[_SERVER]
    return S3(endpoint, client, prefix=uuid.uuid4().hex)


@pytest.fixture
def public_s3(s3):
    """A fresh prefix in a bucket that anybody may read."""
    if PUBLIC_BUCKET not in [bucket["Name"] for bucket in s3.client.list_buckets()["Buckets"]]:
        s3.client.create_bucket(Bucket=PUBLIC_BUCKET)
    return replace(s3, bucket=PUBLIC_BUCKET)
