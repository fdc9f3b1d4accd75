"""A socket in front of the real engine, through which a test can make that engine vanish, hang or look remote."""

import socket
import tempfile
import threading
from contextlib import contextmanager, suppress

from tests.support.machine import engine_socket


class Proxy:
    def __init__(self, path):
        self.host = f"unix://{path}"
        self.rewrite = lambda request: request
        self.frozen = False
        self._engine = engine_socket()  # before the test points DOCKER_HOST here
        self._sockets = [socket.socket(socket.AF_UNIX)]
        self._sockets[0].bind(path)
        self._sockets[0].listen()
        self._threads = []
        self._spawn(self._accept, self._sockets[0])

    def _spawn(self, work, *arguments):
        thread = threading.Thread(target=work, args=arguments, daemon=True)
        thread.start()
        self._threads.append(thread)

    def _accept(self, listener):
        with suppress(OSError):
            while True:
                client, engine = listener.accept()[0], socket.socket(socket.AF_UNIX)
                self._sockets += [client, engine]
                engine.connect(self._engine)
                self._spawn(self._carry, client, engine, lambda data: self.rewrite(data))
                self._spawn(self._carry, engine, client, lambda data: data)

    def _carry(self, source, target, change):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                data = change(data)
                if not self.frozen:
                    target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def cut(self):
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.cut()
        for thread in self._threads:
            thread.join(5)
        for each in self._sockets:
            each.close()


@contextmanager
def engine_proxy():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short
        proxy = Proxy(f"{folder}/engine.sock")
        try:
            yield proxy
        finally:
            proxy.close()
