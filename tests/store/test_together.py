"""Builds and prunes at the same time, and processes that die."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from ci_lib.errors import Interrupted, ServiceFault
from ci_lib.store import layout, pins, pruning
from ci_lib.system.cancellation import Deadline
from tests.store.places import DAY, StopAfter, make_entry
from tests.support.project import ROOT, wait_until


@contextmanager
def writer(place, run_id, *, hang=False):
    """Start `writer.py`, which saves an entry once its standard input is closed."""
    arguments = [place.config.model_dump_json(), place.work / run_id, run_id]
    if hang:
        arguments.append("hang")
    command = [sys.executable, "-m", "tests.store.writer", *arguments]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def before(monkeypatch, place, method, prefix, action):
    """Run `action` once, just before the backend's `method` is first called for a name that starts with `prefix`."""
    backend = place.store._backend
    real_method = getattr(backend, method)
    has_run = False

    def intercept(name, *arguments):
        nonlocal has_run
        if name.startswith(prefix) and not has_run:
            has_run = True
            action()
        return real_method(name, *arguments)

    monkeypatch.setattr(backend, method, intercept)


def test_two_processes_storing_one_key_leave_one_whole_entry(place):
    with writer(place, "a") as one, writer(place, "b") as other:
        assert one.stdout.readline() == other.stdout.readline() == "ready\n"
        one.stdin.close()
        other.stdin.close()
        assert one.wait() == other.wait() == 0
    entry = place.find()
    assert place.fetch(entry) == entry.run.encode() and not place.unfinished()
    assert place.prune().blobs == 1 and place.find() == entry


def test_a_process_killed_mid_write_leaves_the_old_entry_and_litter_that_a_later_prune_removes(place, monkeypatch):
    old = place.save(b"old")
    with writer(place, "a", hang=True) as process:
        process.stdin.close()
        assert [process.stdout.readline() for _ in range(2)] == ["ready\n", "stalled\n"]
        wait_until(lambda: any(item.size for item in place.store._backend.partials(layout.ROOT, Deadline())))
    assert place.find() == old
    assert place.prune().partials == 0 and place.unfinished()
    monkeypatch.setattr(pruning, "STALE_SECONDS", -DAY)
    monkeypatch.setattr(pins, "PIN_SECONDS", -DAY)
    assert place.prune().partials == 1 and not place.unfinished()
    assert place.find() == old and len(place.names()) == 2


def test_a_signal_at_any_moment_of_a_save_leaves_no_entry_or_a_whole_one(folder):
    entry = make_entry(folder.work, bytes(3 << 20), b"deb")
    for checks in range(100):
        try:
            folder.store.save(entry, folder.work, StopAfter(checks))
            break
        except Interrupted:
            assert not folder.keys() and not folder.unfinished()
    assert checks > 3 and folder.find() == entry


def test_a_prune_spares_what_runs_saved_or_found_until_they_end(place):
    found = place.save(b"found", key="found")
    assert place.find("found", pin_for="reader") == found
    saved = place.save(b"saved", key="saved", run="writer", running=True)
    assert place.prune(max_size=0).freed == 0
    place.store.release("reader")
    assert [entry.key for entry in place.prune(max_size=0).entries] == ["found"]
    assert place.find("saved") == saved
    place.store.release("writer")
    assert place.prune(max_size=0).left == 0 and not place.names()


def test_a_run_keeps_its_files_when_another_replaces_the_entry(place):
    first = place.save(b"first", running=True)
    place.save(b"second", run="run-2")
    place.prune(max_size=0)
    assert place.fetch(first) == b"first"


def test_a_prune_spares_a_blob_whose_entry_is_about_to_be_written(place, monkeypatch):
    pruned = []
    before(monkeypatch, place, "write", layout.ENTRIES, lambda: pruned.append(place.prune(max_size=0)))
    assert place.save(b"deb") == place.find()
    assert (pruned[0].blobs, pruned[0].left) == (0, 3)


@pytest.mark.parametrize("running", [True, False])
def test_a_prune_spares_a_blob_that_a_build_took_up_after_it_was_chosen(place, monkeypatch, running):
    place.save(b"deb", key="old")
    before(monkeypatch, place, "delete", layout.ENTRIES, lambda: place.save(b"deb", running=running))
    assert place.prune(max_size=0).blobs == 0
    assert place.fetch(place.find()) == b"deb"


def test_a_build_waits_for_a_prune_that_is_already_removing_its_blob_and_stores_it_again(place, monkeypatch):
    entry = place.save(b"deb")
    waiting = threading.Event()
    deadline = Deadline()
    saves = []
    deadline.sleep_briefly = waiting.set

    def start_build():
        saves.append(pool.submit(place.store.save, entry, place.work, deadline))
        wait_until(lambda: waiting.is_set() or saves[0].done())

    with ThreadPoolExecutor() as pool:
        before(monkeypatch, place, "delete", layout.BLOBS, start_build)
        assert place.prune(max_size=0).blobs == 1
        saves[0].result()
    assert place.find() == entry


def test_the_notice_of_a_killed_prune_expires(folder):
    entry = folder.save(b"deb")
    folder.put(layout.NOTICES + "0" * 32, entry.result.files[0].sha256.encode())
    folder.age(pins.NOTICE_EXPIRY_SECONDS + 1)
    assert folder.store.find("lib", "build", "k", ["shared"], Deadline(seconds=120), pin_for="run-2") == entry
    folder.prune()
    assert layout.NOTICES + "0" * 32 not in folder.names()


def test_a_prune_that_outlasts_its_notice_removes_no_blob(folder, monkeypatch):
    entry = folder.save(b"deb")
    monkeypatch.setattr(pins, "NOTICE_ACTIVE_SECONDS", 0)
    with pytest.raises(ServiceFault, match="too slow"):
        folder.prune(max_size=0)
    assert folder.fetch(entry) == b"deb"


def test_builds_always_get_their_files_beside_prunes_that_never_rest(place):
    done = threading.Event()

    def prune():
        while not done.is_set():
            place.prune(max_size=0)

    with ThreadPoolExecutor() as pool:
        prunes = [pool.submit(prune) for _ in range(2)]
        try:
            for run in map(str, range(10)):
                entry = place.find(pin_for=run) or place.save(b"deb", run=run, running=True)
                assert place.fetch(entry) == b"deb"
                place.store.release(run)
        finally:
            done.set()
        for future in prunes:
            future.result()
