"""Writing a site over an earlier one, and beside other people's files."""

import shutil

import pytest

from ci_lib.errors import ServiceFault, UsageError
from tests.perf.history.test_databases import execute
from tests.trends.histories import History, write


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_stale_pages_go_and_all_other_files_stay(sqlite, out):
    History(sqlite).add_benchmarks()
    write(out, sqlite)
    (stale_page,) = out.glob("benchmark-*")
    shutil.copy(stale_page, out / "saved.html")
    (out / f"benchmark-{'0' * 16}.html").write_text("mine")
    (out / f"benchmark-{'1' * 16}.html").symlink_to("saved.html")
    (out / "old").mkdir()
    shutil.copy(stale_page, out / "old")
    before = {path.relative_to(out) for path in out.rglob("*")}

    pages = write(out, sqlite, name="other")

    assert {path.relative_to(out) for path in out.rglob("*")} == before - {stale_page.relative_to(out)}
    assert "no run of this pipeline" in pages["index.html"].text


@pytest.mark.parametrize("name", ["index.html", "trends.css"])
def test_a_file_of_someone_else_is_not_replaced(sqlite, out, name):
    out.mkdir()
    (out / name).write_text("mine")

    with pytest.raises(UsageError, match=f"would replace .*{name}"):
        write(out, sqlite)

    assert contents(out) == {name: b"mine"}


def test_a_damaged_history_leaves_the_earlier_site_as_it_was(sqlite, out):
    write(out, History(sqlite).with_everything())
    before = contents(out)
    execute(sqlite, "UPDATE ci_lib_outcome_runs SET details = '{'")

    with pytest.raises(ServiceFault, match="its history of outcomes is damaged"):
        write(out, sqlite, days=7)

    assert contents(out) == before
