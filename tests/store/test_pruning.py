import json
import time

from ci_lib.store import layout, pruning
from ci_lib.system.cancellation import Deadline
from tests.store.places import DAY


def test_age_counts_from_the_last_use(folder):
    for key in "idle", "used":
        folder.save(key.encode(), key=key)
    folder.save(b"handed", key="handed", parts={})
    folder.age(31 * DAY)
    folder.find("used", pin_for="run-2")
    folder.store.release("run-2")
    folder.age(29 * DAY)
    assert {entry.key for entry in folder.prune(older_than=30 * DAY).entries} == {"idle", "handed"}
    assert folder.keys() == ["used"] and folder.find("used")


def test_the_least_recently_used_go_until_the_rest_fit_and_shared_files_count_once(place):
    for key in "abc":
        place.save(bytes(50_000), key.encode() * 10_000, key=key)
    size = place.store.listing(Deadline()).size
    assert 80_000 < size < 85_000 and place.prune(max_size=size).freed == 0
    forecast = place.prune(max_size=75_000, dry_run=True)
    assert place.prune(max_size=75_000) == forecast
    assert place.keys() == ["c", "b"] and place.find("b") and place.find("c")
    assert (forecast.freed + forecast.left, forecast.left) == (size, place.store.listing(Deadline()).size)


def test_with_no_limit_only_damaged_entries_and_files_that_nothing_names_go(place, monkeypatch):
    monkeypatch.setattr(pruning, "_BLOBS_PER_NOTICE", 2)
    place.save(b"replaced", b"this too")
    kept = place.save(b"kept")
    place.put(layout.path_of(place.save(b"lost", key="damaged")), b"{")
    assert place.store.listing(Deadline()).unreadable == 1
    pruned = place.prune()
    assert (pruned.entries, pruned.damaged, pruned.blobs) == ((), 1, 3)
    assert place.find() == kept and len(place.names()) == 2


def test_the_entries_of_a_later_release_keep_their_files(place):
    entry = place.save(b"deb")
    place.put(layout.path_of(entry), json.dumps({"format": 2, "new": [entry.result.files[0].sha256]}).encode())
    assert place.prune(max_size=0).freed == 0 and place.fetch(entry) == b"deb"


def test_files_that_are_not_ours_stay(place, monkeypatch):
    monkeypatch.setattr(pruning, "STALE_SECONDS", -DAY)
    folders = ["", "ci-lib-v2/", layout.ROOT, layout.BLOBS + "ab/", layout.ENTRIES, layout.PINS, layout.NOTICES]
    foreign = {f"{folder}{name}" for folder in folders for name in ("notes.json", "my.partial")}
    foreign |= {f".{'0' * 32}.partial", f"blobs/00/{'0' * 64}"}
    for name in foreign:
        place.put(name, b"mine")
    place.save(b"deb")
    assert place.prune(max_size=0).blobs == 1
    assert set(place.names()) == foreign


def test_a_prune_follows_no_link(folder, tmp_path):
    folder.save(b"deb")
    (tmp_path / "elsewhere").mkdir()
    precious = tmp_path / "elsewhere" / ("0" * 64)
    precious.write_text("mine")
    (folder.root / layout.BLOBS / "00").symlink_to(precious.parent)
    assert folder.prune(max_size=0).blobs == 1 and precious.exists()


def test_the_pins_of_a_run_that_died_expire(folder):
    folder.save(b"deb", running=True)
    folder.age(6 * DAY)
    assert folder.prune(max_size=0).freed == 0
    folder.age(2 * DAY)
    assert folder.prune(max_size=0).left == 0 and not folder.names()
    assert not list((folder.root / layout.ENTRIES).iterdir())


def test_a_machine_with_a_wrong_clock_prunes_by_the_stores(folder, monkeypatch):
    folder.save(b"deb", running=True)
    folder.save(b"recent", key="recent", run="run-2")
    next_year = time.time() + 365 * DAY
    monkeypatch.setattr(time, "time", lambda: next_year)
    assert folder.prune(older_than=DAY).freed == 0
