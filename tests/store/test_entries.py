import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from ci_lib.errors import Interrupted, NodeFault, ServiceFault, UsageError
from ci_lib.results.run import StageResult
from ci_lib.store import layout
from ci_lib.store.s3 import UPLOAD_PART_BYTES
from ci_lib.system.cancellation import Deadline
from tests.store.places import StopAfter, make_entry

LARGE = random.Random(0).randbytes(2 * UPLOAD_PART_BYTES + 5)


def blob_of(entry):
    return layout.blob_path(entry.result.files[0].sha256)


@pytest.mark.parametrize("size", [0, 3, UPLOAD_PART_BYTES, len(LARGE)])
def test_what_was_saved_is_found_and_fetched(place, size):
    assert place.find() is None
    entry = place.save(LARGE[:size])
    assert place.find() == place.find(verify=False) == entry
    assert place.fetch(entry) == LARGE[:size]
    assert place.find("another key") is None


def test_the_layout_of_format_1_stays_as_it_is(folder):
    folder.save(b"deb")
    assert sorted(folder.names()) == [
        "ci-lib-v1/blobs/9c/9cfa1468c93fc18652e34a000f0c6614b0fa18f6f4887477ad9b0d36ca6a7eaa",
        "ci-lib-v1/entries/b5202d579bf6619d951e2f023e79babe/33e16bc480019ee4a86b6fb0c02650da.json",
    ]


def test_any_text_names_a_pipeline_a_scope_and_a_run(place):
    names = ["../../up", "A/b", "a/B", "ü €\n%2F?#*", "x" * 600]
    saved = [place.save(b"deb", pipeline=name, scope=name, run=name) for name in names]
    assert [place.store.find(name, "build", "k", [name], Deadline(), pin_for=None) for name in names] == saved
    assert all(map(layout.is_ours, place.names()))


def test_the_first_scope_with_a_sound_entry_wins_and_no_other_scope_is_seen(place):
    own = place.save(b"own", scope="PR-1")
    assert place.find(scopes=["PR-2", "shared"]) is None
    shared = place.save(b"shared")
    assert place.find(scopes=["PR-1", "shared"]) == own
    place.remove(blob_of(own))
    assert place.find(scopes=["PR-1", "shared"]) == shared


def test_an_entry_without_parts_hands_files_on_but_is_never_reused(place):
    entry = place.save(b"deb", parts={})
    assert place.find() is None and place.store.latest("lib", "build", ["shared"]) is None
    assert place.fetch(entry) == b"deb"
    assert [listed.reusable for listed in place.store.listing(Deadline()).entries] == [False]


def test_a_failure_is_never_reused(folder):
    folder.save(result=StageResult(status="failed"))
    assert folder.find() is None


def test_latest_is_the_newest_readable_entry_of_the_scopes(place):
    place.save(key="0", scope="shared")
    older = place.save(key="1", scope="PR-1")
    newer = place.save(key="2", scope="shared")
    place.save(key="3", scope="PR-2")
    assert place.store.latest("lib", "build", ["PR-1", "shared"]) == newer
    place.put(layout.path_of(newer), b"{")
    assert place.store.latest("lib", "build", ["PR-1", "shared"]) == older
    assert place.store.latest("lib", "test", ["shared"]) is None


def test_looking_without_a_run_writes_nothing(place):
    entry = place.save(b"deb")
    before = place.names()
    assert place.find() and place.fetch(entry) and place.keys() and place.store.latest("lib", "build", ["shared"])
    assert place.prune(max_size=0, dry_run=True).blobs == 1
    assert place.names() == before


@pytest.mark.parametrize("damage", [None, b"", b"de", b"dab", b"deb and more"])
def test_a_lost_or_damaged_blob_is_a_miss_and_a_fault_until_it_is_saved_again(place, damage):
    entry = place.save(b"deb")
    if damage is None:
        place.remove(blob_of(entry))
    else:
        place.put(blob_of(entry), damage)
    assert place.find() is None
    assert bool(place.find(verify=False)) == (damage == b"dab")
    (place.work / "fetched").write_bytes(b"before")
    with pytest.raises(ServiceFault, match="is missing from the store" if damage is None else "is damaged in the"):
        place.fetch(entry)
    assert (place.work / "fetched").read_bytes() == b"before" and not list(place.work.glob(".*"))
    assert place.save(b"deb") == place.find()


def test_an_entry_that_is_damaged_or_out_of_place_is_a_miss_until_it_is_saved_again(place):
    entry = place.save(b"deb")
    text = entry.model_dump_json()
    file = entry.result.files[0]
    changes = [{name: "other"} for name in ("pipeline", "stage", "scope", "key")] + [{"format": 2}, {"parts": {}}]
    damaged = ["", text[:-9], "\0" * 99, "[]", "[" * 10**5]
    damaged += [json.dumps(json.loads(text) | change) for change in changes]
    damaged += [text.replace(file.path, path) for path in ("/etc/x", "../x", "a/../../x", "", ".", "a\\u0000")]
    damaged += [text.replace(file.sha256, "../" + file.sha256[3:]), text.replace('"size":3', '"size":4')]
    for data in damaged:
        place.put(layout.path_of(entry), data.encode())
        assert place.find() is None, data
    assert place.save(b"deb") == place.find()


@pytest.mark.parametrize("size", [3, len(LARGE)])
def test_a_file_that_changed_before_it_was_stored_is_refused(place, size):
    entry = make_entry(place.work, LARGE[:size])
    source = place.work / entry.result.files[0].path
    source.write_bytes(LARGE[: size - 1] + b"!")
    with pytest.raises(NodeFault, match="changed before it was stored"):
        place.store.save(entry, place.work, Deadline())
    source.unlink()
    with pytest.raises(NodeFault, match="cannot read"):
        place.store.save(entry, place.work, Deadline())
    place.store.release(entry.run)
    assert not place.names() and not place.unfinished()


def test_a_path_that_leaves_the_folder_is_not_stored(folder):
    outside = make_entry(folder.work, b"deb").result.files[0].model_copy(update={"path": "../x"})
    with pytest.raises(UsageError, match="needs a relative path"):
        folder.save(result=StageResult(status="passed", outputs=outside))
    assert not folder.names()


def test_a_sound_blob_is_not_written_twice(place):
    entry = place.save(b"deb")
    (place.work / entry.result.files[0].path).unlink()
    place.store.save(entry.model_copy(update={"key": "next"}), place.work, Deadline())
    assert place.fetch(place.find("next")) == b"deb"


def test_a_signal_stops_a_fetch_and_leaves_nothing(place):
    file = place.save(LARGE).result.files[0]
    with pytest.raises(Interrupted):
        place.store.fetch(file, place.work / "new" / "deb", StopAfter(2))
    assert not list((place.work / "new").iterdir())


def test_threads_share_one_store(place):
    entries = [make_entry(place.work, b"common", bytes([n]), key=str(n)) for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda entry: place.store.save(entry, place.work, Deadline()), entries))
        assert list(pool.map(lambda entry: place.find(entry.key, pin_for="run-2"), entries)) == entries
