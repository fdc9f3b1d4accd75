"""A process that stores one key once its input ends. Arguments: the store as JSON, a folder, a byte, and `hang`."""

import sys
import threading
from pathlib import Path

from ci_lib.config import services
from ci_lib.store import open_store
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline, stop_on_signals
from tests.store.places import make_entry

SIZE = 10 << 20


def main(config, folder, letter, hang=None):
    store = open_store(services.Store.model_validate_json(config))
    entry = make_entry(Path(folder), b"both" * (SIZE // 4), letter.encode(), run=letter)
    whole = files.chunks

    def stalling(path):
        yield from whole(path)
        print("stalled", flush=True)
        threading.Event().wait()

    if hang:
        files.chunks = stalling
    print("ready", flush=True)
    sys.stdin.read()
    with stop_on_signals() as stop:
        store.save(entry, Path(folder), Deadline(stop))
    store.release(entry.run)


if __name__ == "__main__":
    main(*sys.argv[1:])
