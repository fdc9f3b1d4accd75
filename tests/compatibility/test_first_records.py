"""The first records of the main branch must go on opening. The files in v4/store/ are never made anew."""

import gzip
import json
from pathlib import Path

import ci_lib
from ci_lib.store import open_store
from ci_lib.system.cancellation import Deadline

STORE = Path(__file__).with_name("v4") / "store"


def pinned_records():
    return open_store(ci_lib.Store(url=str(STORE))).records("project")


def test_a_record_opens_whole():
    (record,) = pinned_records().newest_first(Deadline())
    assert (record.run, [deb.size for deb in record.debs]) == ("20261226-122530-655e0e", [24_300])
    assert sorted((*verdict.test_ids, verdict.status) for verdict in record.verdicts.values()) == [
        ("conv", "passed"),
        ("gemm", "passed"),
        ("plain", "passed"),
    ]


def test_compile_times_are_found_by_their_stage():
    content = pinned_records().read_compile_times("build", Deadline())
    assert json.loads(gzip.decompress(content))["build/CMakeFiles/gemm.dir/gemm.c.o"] == 0.022
