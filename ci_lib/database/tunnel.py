"""An SSH tunnel from a loopback port to the database."""

import logging
import os
import selectors
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

import paramiko

from ci_lib.database import host_keys
from ci_lib.database.model import Tunnel
from ci_lib.database.settings import CONNECT_TIMEOUT, STATEMENT_TIMEOUT
from ci_lib.errors import ServiceFault

_ERRORS = (paramiko.SSHException, OSError, EOFError)
# Without a handler, paramiko's thread prints a traceback beside each error that it raises.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class _Untrusted(Exception):
    pass


class _CheckKey(paramiko.MissingHostKeyPolicy):
    """Asked before any login is sent, and of every key, since the client is given none."""

    def __init__(self, trusted: set[str]) -> None:
        self.trusted = trusted
        self.refused: list[str] = []
        self.tried: list[str] = []

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        if (shown := host_keys.fingerprint(key.asbytes())) not in self.trusted:
            self.refused.append(shown)
            kind = key.get_name()
            self.tried += [kind, "rsa-sha2-256", "rsa-sha2-512"] if kind == "ssh-rsa" else [kind]
            raise _Untrusted


@contextmanager
def forwarded(tunnel: Tunnel, host: str, port: int) -> Iterator[int]:
    """The loopback port that leads to `host` and `port`, as the SSH server sees them."""
    with closing(_log_in(tunnel)) as client, socket.create_server(("127.0.0.1", 0)) as listener:
        transport = client.get_transport()
        assert transport is not None
        transport.set_keepalive(CONNECT_TIMEOUT)

        def open_channel() -> paramiko.Channel:
            return transport.open_channel("direct-tcpip", (host, port), ("127.0.0.1", 0), timeout=CONNECT_TIMEOUT)

        try:
            # The driver would only see a connection that closes, and could not say why.
            ready = [open_channel()]
        except _ERRORS as error:
            raise _fault(tunnel, f"it cannot reach {host}:{port} ({error})") from None
        # That channel is used, not dropped: MySQL blocks a host that keeps leaving before the login.
        arguments = (listener, lambda: ready.pop() if ready else open_channel())
        server = threading.Thread(target=_serve, args=arguments, daemon=True)
        server.start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            server.join()


def _log_in(tunnel: Tunnel) -> paramiko.SSHClient:
    """A server has keys of several types and shows one, so each type gets its turn."""
    check = _CheckKey(host_keys.trusted(tunnel))
    while True:
        client = paramiko.SSHClient()
        client.set_missing_host_key_policy(check)
        try:
            _connect(client, tunnel, check.tried)
        except (*_ERRORS, ValueError, TypeError, _Untrusted) as error:
            client.close()
            untrusted = isinstance(error, _Untrusted)
            if untrusted and check.trusted:
                continue
            if untrusted or (check.refused and isinstance(error, (paramiko.ssh_exception.IncompatiblePeer, EOFError))):
                source = "perf.ssh.host_key" if tunnel.host_key else "~/.ssh/known_hosts"
                raise _fault(tunnel, f"its host key, {check.refused[0]}, is not in {source}") from None
            raise _fault(tunnel, str(error) or "it closed the connection") from None
        return client


def _connect(client: paramiko.SSHClient, tunnel: Tunnel, tried: list[str]) -> None:
    key = _private_key(tunnel, tunnel.key_file) if tunnel.key_file else None
    own_login = not (key or tunnel.password)
    link = socket.create_connection((tunnel.host, tunnel.port), CONNECT_TIMEOUT)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, STATEMENT_TIMEOUT * 1000)
    client.connect(
        tunnel.host,
        tunnel.port,
        tunnel.user,
        tunnel.password,
        pkey=key,
        sock=link,
        allow_agent=own_login,
        look_for_keys=own_login,
        timeout=CONNECT_TIMEOUT,
        banner_timeout=CONNECT_TIMEOUT,
        auth_timeout=CONNECT_TIMEOUT,
        disabled_algorithms={"keys": tried},
    )


def _private_key(tunnel: Tunnel, path: str) -> paramiko.PKey:
    for kind in (paramiko.Ed25519Key, paramiko.ECDSAKey, paramiko.RSAKey):
        try:
            with suppress(paramiko.SSHException, ValueError, IndexError):
                return kind.from_private_key_file(os.path.expanduser(path), tunnel.password)
        except OSError as error:
            # The path is left out, in case the variable holds the key itself.
            raise _fault(tunnel, f"cannot read the file that CI_LIB_SSH_KEY names: {error.strerror}") from None
    raise _fault(tunnel, f"{path} is not a private key, or CI_LIB_SSH_PASSWORD is not its passphrase")


def _fault(tunnel: Tunnel, reason: str) -> ServiceFault:
    return ServiceFault(f"cannot open the SSH tunnel through {tunnel.host}:{tunnel.port}: {reason}")


def _serve(listener: socket.socket, open_channel: Callable[[], paramiko.Channel]) -> None:
    with suppress(OSError):  # the listener was shut down
        while True:
            threading.Thread(target=_relay, args=(listener.accept()[0], open_channel), daemon=True).start()


def _relay(local: socket.socket, open_channel: Callable[[], paramiko.Channel]) -> None:
    """An error closes the connection, which the driver then reports."""
    with suppress(*_ERRORS), local, open_channel() as remote, selectors.DefaultSelector() as selector:
        local.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for source, target in ((local, remote), (remote, local)):
            source.settimeout(STATEMENT_TIMEOUT)
            selector.register(source, selectors.EVENT_READ, (source, target))
        while True:
            for ready, _ in selector.select():
                source, target = ready.data
                if not (data := source.recv(2**16)):
                    return
                target.sendall(data)
