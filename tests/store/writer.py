"""A process that saves one entry as soon as its standard input is closed.

Its arguments are the store's configuration as JSON, a folder for its files, and the id of its run, which is also the
content of its last deb. With a fourth argument, `hang`, it stalls for ever in the middle of its first upload.
"""

import sys
import threading
from pathlib import Path

from ci_lib.config import services
from ci_lib.store import open_store
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline, stop_on_signals
from tests.store.places import make_entry

# Every writer has this deb, which is large enough to be uploaded in parts.
LARGE_DEB = b"x" * (10 * 1024 * 1024)


def stall_at_the_end_of_every_file():
    real_chunks = files.chunks

    def stalling_chunks(path):
        yield from real_chunks(path)
        print("stalled", flush=True)
        threading.Event().wait()

    files.chunks = stalling_chunks


def main(config_json, folder, run_id, hang=None):
    store = open_store(services.Store.model_validate_json(config_json))
    entry = make_entry(Path(folder), LARGE_DEB, run_id.encode(), run=run_id)
    if hang:
        stall_at_the_end_of_every_file()
    print("ready", flush=True)
    sys.stdin.read()
    with stop_on_signals() as stop:
        store.save(entry, Path(folder), Deadline(stop))
    store.release(entry.run)


if __name__ == "__main__":
    main(*sys.argv[1:])
