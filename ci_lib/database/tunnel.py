"""An SSH tunnel from a loopback port to the database.

The sshtunnel package forwards ports too, but cannot replace this module: it reads no `known_hosts`, so it checks the
server's identity only if it is handed the key.
"""

import logging
import os
import selectors
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko.pkey import UnknownKeyType
from paramiko.ssh_exception import IncompatiblePeer

from ci_lib.database.host_keys import trusted_fingerprints
from ci_lib.database.model import Tunnel
from ci_lib.database.settings import CONNECT_TIMEOUT, STATEMENT_TIMEOUT
from ci_lib.errors import ServiceFault

LOOPBACK = "127.0.0.1"

_ANY_PORT = 0
_RELAY_BYTES = 64 * 1024
_CONNECTION_ERRORS = (paramiko.SSHException, OSError, EOFError)
# paramiko and cryptography raise all of these for a file that is no key, or for a passphrase that does not open it.
_KEY_ERRORS = (paramiko.SSHException, UnknownKeyType, UnsupportedAlgorithm, ValueError, TypeError, IndexError)
# A server offers one RSA key under all of these names.
_RSA_ALGORITHMS = ("ssh-rsa", "rsa-sha2-256", "rsa-sha2-512")

# Without a handler, paramiko's thread prints a traceback beside each error that it raises.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


@contextmanager
def forwarded(tunnel: Tunnel, host: str, port: int) -> Iterator[int]:
    """Open the tunnel, and yield a loopback port that leads to `host` and `port`, as the SSH server sees them."""
    with closing(_log_in(tunnel)) as client, socket.create_server((LOOPBACK, _ANY_PORT)) as listener:
        transport = client.get_transport()
        assert transport is not None
        transport.set_keepalive(CONNECT_TIMEOUT)

        def open_channel() -> paramiko.Channel:
            return transport.open_channel(
                "direct-tcpip", dest_addr=(host, port), src_addr=(LOOPBACK, _ANY_PORT), timeout=CONNECT_TIMEOUT
            )

        try:
            # One channel is tried now. Later the driver would only see a connection that closes, and could not say why.
            unused_channels = [open_channel()]
        except _CONNECTION_ERRORS as error:
            raise _tunnel_fault(tunnel, f"it cannot reach {host}:{port} ({error})") from None

        def next_channel() -> paramiko.Channel:
            # The trial channel is used, not dropped: MySQL blocks a host that keeps leaving before the login.
            if unused_channels:
                return unused_channels.pop()
            return open_channel()

        acceptor = threading.Thread(target=_accept_connections, args=(listener, next_channel), daemon=True)
        acceptor.start()
        try:
            _address, local_port = listener.getsockname()
            yield local_port
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            acceptor.join()


class _UntrustedHostKey(Exception):
    """The server showed a key that is not among the trusted ones."""


class _HostKeyCheck(paramiko.MissingHostKeyPolicy):
    """Accepts only the trusted keys, and remembers the others.

    paramiko asks its policy before it sends any login. It asks about every key, since the client is given none.
    """

    def __init__(self, trusted: set[str]) -> None:
        self.trusted_fingerprints = trusted
        self.refused_fingerprints: list[str] = []
        self.refused_algorithms: list[str] = []

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        if key.fingerprint in self.trusted_fingerprints:
            return
        self.refused_fingerprints.append(key.fingerprint)
        if key.get_name() == "ssh-rsa":
            self.refused_algorithms += _RSA_ALGORITHMS
        else:
            self.refused_algorithms.append(key.get_name())
        raise _UntrustedHostKey


def _log_in(tunnel: Tunnel) -> paramiko.SSHClient:
    """Return a client that is logged in to a server with a trusted key.

    A server has keys of several types and shows only one. So after an untrusted key, this connects again without
    that key's type, until the server shows a trusted key or has no type left.
    """
    key_check = _HostKeyCheck(trusted_fingerprints(tunnel))
    while True:
        client = paramiko.SSHClient()
        client.set_missing_host_key_policy(key_check)
        try:
            _connect(client, tunnel, key_check.refused_algorithms)
        except _UntrustedHostKey:
            client.close()
            if not key_check.trusted_fingerprints:
                raise _untrusted_host_fault(tunnel, key_check) from None
        except (*_CONNECTION_ERRORS, ValueError, TypeError) as error:
            client.close()
            # A server with no type of key left either says so or hangs up.
            if key_check.refused_fingerprints and isinstance(error, IncompatiblePeer | EOFError):
                raise _untrusted_host_fault(tunnel, key_check) from None
            raise _tunnel_fault(tunnel, str(error) or "it closed the connection") from None
        else:
            return client


def _connect(client: paramiko.SSHClient, tunnel: Tunnel, refused_algorithms: list[str]) -> None:
    private_key = _private_key(tunnel, tunnel.key_file) if tunnel.key_file else None
    # Without a login of ci-lib's, the user's SSH agent and the keys in ~/.ssh are tried.
    uses_own_keys = private_key is None and not tunnel.password
    server_socket = socket.create_connection((tunnel.host, tunnel.port), CONNECT_TIMEOUT)
    server_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    timeout_milliseconds = STATEMENT_TIMEOUT * 1000
    server_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, timeout_milliseconds)
    client.connect(
        tunnel.host,
        port=tunnel.port,
        username=tunnel.user,
        password=tunnel.password,
        pkey=private_key,
        sock=server_socket,
        allow_agent=uses_own_keys,
        look_for_keys=uses_own_keys,
        timeout=CONNECT_TIMEOUT,
        banner_timeout=CONNECT_TIMEOUT,
        auth_timeout=CONNECT_TIMEOUT,
        disabled_algorithms={"keys": refused_algorithms},
    )


def _private_key(tunnel: Tunnel, key_file: str) -> paramiko.PKey:
    # The path is made absolute, since paramiko raises RuntimeError for a "~user" that does not exist.
    path = Path(os.path.expanduser(key_file)).absolute()
    try:
        key = _read_private_key(path, tunnel.password)
    except OSError as error:
        # The path is left out, in case the variable holds the key itself.
        raise _tunnel_fault(tunnel, f"cannot read the file that CI_LIB_SSH_KEY names: {error.strerror}") from None
    except _KEY_ERRORS:
        reason = f"{key_file} is not a private key, or CI_LIB_SSH_PASSWORD is not its passphrase"
        raise _tunnel_fault(tunnel, reason) from None
    # paramiko would offer a certificate that lies beside the key in its place, but the server may know only the key.
    key.public_blob = None
    return key


def _read_private_key(path: Path, password: str | None) -> paramiko.PKey:
    if not password:
        return paramiko.PKey.from_path(path)
    # Whatever its annotation says, paramiko hands this to the cryptography package, which takes only bytes.
    passphrase = password.encode(errors="surrogateescape")
    try:
        # The argument is positional, because paramiko 5 renamed it.
        return paramiko.PKey.from_path(path, passphrase)  # type: ignore[arg-type]
    except TypeError:
        # The key is not encrypted, so the password must be the account's.
        return paramiko.PKey.from_path(path)
    except UnsupportedAlgorithm:
        # `ssh-keygen -Z` can choose a cipher that cryptography does not know. paramiko's reader of Ed25519 keys may.
        return paramiko.Ed25519Key.from_private_key_file(str(path), password)


def _untrusted_host_fault(tunnel: Tunnel, key_check: _HostKeyCheck) -> ServiceFault:
    source = "perf.ssh.host_key" if tunnel.host_key else "~/.ssh/known_hosts"
    first_fingerprint = key_check.refused_fingerprints[0]
    return _tunnel_fault(
        tunnel,
        f"its host key, {first_fingerprint}, is not in {source}",
        hint="Check that fingerprint with the server's administrator, and then add the key there.",
    )


def _tunnel_fault(tunnel: Tunnel, reason: str, hint: str = "") -> ServiceFault:
    return ServiceFault(f"cannot open the SSH tunnel through {tunnel.host}:{tunnel.port}: {reason}", hint=hint)


def _accept_connections(listener: socket.socket, open_channel: Callable[[], paramiko.Channel]) -> None:
    """Relay each connection in a thread of its own, until the listener is shut down."""
    # Shutting the listener down makes `accept` raise.
    with suppress(OSError):
        while True:
            local_socket, _address = listener.accept()
            threading.Thread(target=_relay, args=(local_socket, open_channel), daemon=True).start()


def _relay(local_socket: socket.socket, open_channel: Callable[[], paramiko.Channel]) -> None:
    # An error only closes the connection, which the database's driver then reports.
    with suppress(*_CONNECTION_ERRORS), local_socket, open_channel() as channel:
        local_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        local_socket.settimeout(STATEMENT_TIMEOUT)
        channel.settimeout(STATEMENT_TIMEOUT)
        _copy_both_ways(local_socket, channel)


def _copy_both_ways(local_socket: socket.socket, channel: paramiko.Channel) -> None:
    """Send what each end receives to the other, until one of them closes."""
    with selectors.DefaultSelector() as selector:
        selector.register(local_socket, selectors.EVENT_READ, data=(local_socket, channel))
        selector.register(channel, selectors.EVENT_READ, data=(channel, local_socket))
        while True:
            for ready, _events in selector.select():
                source, target = ready.data
                received = source.recv(_RELAY_BYTES)
                if not received:
                    return
                target.sendall(received)
