"""The order of versions, against dpkg's."""

import subprocess
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from ci_lib.system.debian_versions import DebianVersion
from tests.support.parts import require_program

VERSIONS = st.from_regex(r"([01]:)?[019][019aZ.+~]{0,4}(-[01a.+~]{1,3})?", fullmatch=True)


@settings(max_examples=30)
@given(st.lists(VERSIONS, min_size=8, max_size=8))
def test_versions_sort_as_dpkg_sorts_them(texts):
    versions = sorted(map(DebianVersion, texts))

    for lower, higher in pairwise(versions):
        relation = "eq" if lower == higher else "lt"
        command = [require_program("dpkg"), "--compare-versions", lower.text, relation, higher.text]
        assert subprocess.run(command).returncode == 0, command


def test_equal_spellings_are_one_key():
    assert len({DebianVersion(text) for text in ("1.1", "1.01", "0:1.1", "1.1-0")}) == 1
