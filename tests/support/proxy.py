"""A socket in front of the real engine, through which a test can make that engine vanish, hang or look remote."""

import socket
import tempfile
import threading
from contextlib import contextmanager, suppress

from tests.support.machine import engine_socket

_CHUNK_BYTES = 64 * 1024


class Proxy:
    """It passes bytes between its clients and the engine. `host` is the value for DOCKER_HOST that leads to it."""

    def __init__(self, path):
        self.host = f"unix://{path}"
        # A test may replace this function, which sees every chunk on its way to the engine.
        self.rewrite = lambda request: request
        # While this is set, the bytes of both directions are dropped.
        self.frozen = False
        # The engine's address is read here, before the test points DOCKER_HOST at the proxy.
        self._engine_path = engine_socket()
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(path)
        listener.listen()
        self._sockets = [listener]
        self._threads = []
        self._start_thread(self._accept, listener)

    def _start_thread(self, function, *arguments):
        thread = threading.Thread(target=function, args=arguments, daemon=True)
        thread.start()
        self._threads.append(thread)

    def _accept(self, listener):
        with suppress(OSError):
            while True:
                client, _ = listener.accept()
                engine = socket.socket(socket.AF_UNIX)
                self._sockets += [client, engine]
                engine.connect(self._engine_path)
                # The lambda looks `rewrite` up for each chunk, so a new one applies to open connections too.
                self._start_thread(self._forward, client, engine, lambda data: self.rewrite(data))
                self._start_thread(self._forward, engine, client, lambda data: data)

    def _forward(self, source, target, transform):
        with suppress(OSError):
            while data := source.recv(_CHUNK_BYTES):
                data = transform(data)
                if not self.frozen:
                    target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def cut(self):
        """End every connection and accept no more, as an engine that has died."""
        for connection in self._sockets:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.cut()
        for thread in self._threads:
            thread.join(timeout=5)
        for connection in self._sockets:
            connection.close()


@contextmanager
def engine_proxy():
    # A socket's path must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        proxy = Proxy(f"{folder}/engine.sock")
        try:
            yield proxy
        finally:
            proxy.close()
