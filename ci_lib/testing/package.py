"""What a deb of CTest's tests holds.

It has the files that the build wrote, under the paths that they had in its workspace, and a list of the tests. A stage
that installs it gets those files in its own workspace, since tests write beside their programs and read the sources.
"""

from ci_lib.results.base import Record
from ci_lib.testing.ctest_listing import Manifest

FORMAT = 1
# The first name sorts before the second, so it is read first from an archive that can only be read in order.
CONTENTS_FILE = "ctest.json"
FILES_FOLDER = "workspace"


class Contents(Record):
    """The file `ctest.json`."""

    format: int = FORMAT
    # The paths by which the building stage knew its workspace. The manifest and the files hold them.
    workspace_paths: tuple[str, ...]
    manifest: Manifest


def folder_in_deb(package_name: str) -> str:
    return f"opt/ci-lib/tests/{package_name}"
