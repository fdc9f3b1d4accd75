"""What `changed` and `only_changed` say of a folder in which any file may have changed."""

import pytest

from ci_lib.plan.changes import ChangedFiles


@pytest.mark.parametrize(
    ("globs", "changed", "only_changed"),
    [
        (["deps/kernels"], True, True),
        (["deps/kernels/**"], True, True),
        (["deps/"], True, True),
        (["deps/kernels/src/*.cu"], True, False),
        (["deps/*/src/**"], True, False),
        (["**/src/*.cu"], True, False),
        (["*.md"], True, False),
        (["docs/**"], False, False),
        (["/*.md"], False, False),
        (["deps/other/**"], False, False),
        (["deps/**", "!*.cu"], True, False),
        (["deps/**", "!deps/other/**"], True, True),
        (["*.cu", "!deps/**"], False, False),
    ],
)
def test_a_folder_of_unknown_changes_skips_no_work(globs, changed, only_changed):
    files = ChangedFiles(lambda: ["deps/kernels/"])
    assert (files.changed(globs), files.only_changed(globs)) == (changed, only_changed)
