"""A connection of psycopg that gives up on a server that has stopped answering.

libpq has no time limit for an answer. `statement_timeout` needs a working server, and the limits of TCP do not notice
one that is frozen, or one that is gone from behind a tunnel.
"""

import os
import socket
import threading
from contextlib import suppress
from typing import Any

import psycopg

from ci_lib.database.settings import CONNECT_TIMEOUT, STATEMENT_TIMEOUT

# A server that works ends a slow statement first, and says so.
_ANSWER_TIMEOUT = STATEMENT_TIMEOUT + CONNECT_TIMEOUT


class TimeLimitedConnection(psycopg.Connection[Any]):
    def wait(self, *arguments: Any, **options: Any) -> Any:
        """Wait for the server's answer. psycopg calls this for every statement, commit and rollback."""
        has_hung_up = threading.Event()
        watchdog = threading.Timer(_ANSWER_TIMEOUT, self._hang_up, args=[has_hung_up])
        watchdog.daemon = True
        watchdog.start()
        try:
            return super().wait(*arguments, **options)
        except psycopg.OperationalError:
            if has_hung_up.is_set():
                raise psycopg.OperationalError(f"the server did not answer within {_ANSWER_TIMEOUT} s") from None
            raise
        finally:
            watchdog.cancel()

    def _hang_up(self, has_hung_up: threading.Event) -> None:
        has_hung_up.set()
        with suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(self.fileno())) as server_socket:
            server_socket.shutdown(socket.SHUT_RDWR)
