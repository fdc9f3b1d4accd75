"""The names of a build's files."""

import pytest

from ci_lib.ninja.paths import LinkResolver


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("src/deep/a.h", "src/deep/a.h"),
        ("src/missing.h", "src/missing.h"),
        ("shortcut/a.h", "src/deep/a.h"),
        ("shortcut/../b.h", "src/b.h"),
        ("shortcut/..", "src"),
        ("src/..", "."),
        ("alias.h", "src/deep/a.h"),
        ("away/c.h", "{top}/workspace-2/c.h"),
        ("escape.h", "{top}/workspace-2/c.h"),
        ("{top}/by-link/shortcut/a.h", "src/deep/a.h"),
    ],
)
def test_a_path_is_named_after_the_file_that_its_links_lead_to(tmp_path, path, expected):
    top = tmp_path.resolve()
    workspace = top / "workspace"
    (workspace / "src/deep").mkdir(parents=True)
    (workspace / "src/deep/a.h").touch()
    (workspace / "shortcut").symlink_to("src/deep")
    (workspace / "alias.h").symlink_to("shortcut/a.h")
    (workspace / "away").symlink_to("../workspace-2")
    (workspace / "escape.h").symlink_to("away/c.h")
    (top / "by-link").symlink_to("workspace")

    assert LinkResolver(top / "by-link").real_name(path.format(top=top)) == expected.format(top=top)
