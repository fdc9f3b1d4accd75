"""The prefix, into which a stage on the host unpacks its packages."""

from ci_lib.runtime.host.prefix import redirect_absolute_links


def test_an_absolute_link_leads_to_the_packages_file_if_they_have_one(tmp_path):
    (tmp_path / "usr/bin").mkdir(parents=True)
    (tmp_path / "usr/bin/env").write_text("the package's")
    (tmp_path / "usr/bin/alias").symlink_to("/usr/bin/env")
    (tmp_path / "usr/bin/shell").symlink_to("/bin/sh")

    redirect_absolute_links(tmp_path)

    assert (tmp_path / "usr/bin/alias").read_text() == "the package's"
    assert str((tmp_path / "usr/bin/shell").readlink()) == "/bin/sh"
