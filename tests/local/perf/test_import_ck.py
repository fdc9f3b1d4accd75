import getpass
import shutil
from dataclasses import replace

import pytest
import sqlalchemy as sa

from ci_lib.database.model import Database, Tunnel
from ci_lib.errors import ServiceFault, UsageError
from ci_lib.local.perf.catalogue import LogOptions
from ci_lib.local.perf.import_ck import import_ck
from ci_lib.perf import history
from ci_lib.perf.ck.tables import source_database
from tests.support import ck_fakes as ck
from tests.support.databases import PASSWORD, USER

VARIABLES = ("dbsship", "dbsshport", "dbsshuser", "dbsshpassword", "dbuser", "dbpassword", "ck_perf_db")


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    """Work in a CK project whose benchmarks have few cases: gemm has 8, and conv_fwd has 4."""
    ck.configure(project)
    monkeypatch.chdir(project.root)
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def source(mariadb, monkeypatch):
    """Return an empty database that stands for CK's, with its login in CK's variables."""
    monkeypatch.setenv("dbuser", USER)
    monkeypatch.setenv("dbpassword", PASSWORD)
    return mariadb.database()


def run_import(url, host_key=None, **options):
    """Import the tables at `url`, and return what the command would print."""
    lines = import_ck(url, host_key, LogOptions(**options))
    return "\n".join(lines)


def values_by_case():
    """Return the values in the history. The third part of a series' key is its case."""
    return {key[2]: values for key, values in ck.stored().items()}


def test_rows_of_the_main_branch_are_copied_once_in_the_order_of_time_with_only_select(mariadb, source):
    rows = [
        ck.table_row(["11", "12.5", None, "1e2"], Datetime="2024-10-02 23:00:00"),
        ck.table_row(["1", "nan", "3", "0"]),
        ck.table_row(["9"] * 4, Branch_ID="topic"),
        ck.table_row(["9"] * 4, Branch_ID="DEVELOP"),
        ck.table_row(["9"] * 4, GPU_arch="gfx1030"),
        ck.table_row(["9"] * 4, Datetime="yesterday"),
    ]
    ck.fill_table(source, "ck_conv_fwd_tflops", rows)
    ck.fill_table(source, "ck_fmha_fwd_tflops", [ck.table_row(["1"])])
    mariadb.administer(f"GRANT SELECT ON {sa.make_url(source.url).database}.* TO reader@'127.0.0.1' IDENTIFIED BY 'r'")
    url = source.url.replace("//", "//reader:r@")

    first = run_import(url)
    again = run_import(url)

    assert values_by_case() == {
        "DTYPE=0 LAYER='256 1024 1 14 1 0'": (1, 11),
        "DTYPE=0 LAYER='512 1024 1 14 1 0'": (12.5,),
        "DTYPE=1 LAYER='256 1024 1 14 1 0'": (3,),
        "DTYPE=1 LAYER='512 1024 1 14 1 0'": (100,),
    }
    for words in "2 of its rows", "1 left out of gfx1030", "1 left out with no GPU, no time", "3 of the values":
        assert words in first
    assert "ck_fmha_fwd_tflops: left out" in first
    assert "0 of its rows of develop imported; 2 imported before" in again


def test_gemms_sorted_columns_go_back_to_their_cases_and_numbers_serve_as_well_as_text(source):
    ck.fill_table(source, "ck_gemm_tflops", [ck.table_row(range(1, 9))])
    with history.open_engine(source) as engine, engine.begin() as connection:
        connection.exec_driver_sql("ALTER TABLE ck_gemm_tflops MODIFY Test1 DOUBLE, MODIFY `Compute Units` BIGINT")

    run_import(source.url)

    # f16 sorts before f32, and ColumnMajor before RowMajor.
    assert values_by_case()["DTYPE=1 LAYOUT=1 SHAPE='960 1024 1024 -1 -1 -1'"] == (1,)
    assert values_by_case()["DTYPE=0 LAYOUT=0 SHAPE='960 1024 1024 -1 -1 -1'"] == (7,)
    with history.open_engine(source) as engine:
        assert sa.inspect(engine).get_table_names() == ["ck_gemm_tflops"]


def test_a_table_of_another_width_stops_the_whole_import_with_both_counts(source):
    ck.fill_table(source, "ck_conv_fwd_tflops", [ck.table_row([1] * 4)])
    ck.fill_table(source, "ck_gemm_tflops", [ck.table_row([1] * 7)])

    with pytest.raises(UsageError, match=r"ck_gemm_tflops: it has 7 results.* 8 cases"):
        run_import(source.url)
    assert values_by_case() == {}

    run_import(source.url, benchmark="conv_fwd")
    assert len(values_by_case()) == 4


def test_the_tunnel_of_cks_variables_opens_only_to_the_right_host(source, sshd, tmp_path, monkeypatch):
    ck.fill_table(source, "ck_conv_fwd_tflops", [ck.table_row([1] * 4)])
    (tmp_path / ".ssh").mkdir()
    shutil.copy(sshd.folder / "login", tmp_path / ".ssh/id_ed25519")
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    variables = {"HOME": tmp_path, "dbsship": "127.0.0.1", "dbsshport": sshd.port, "dbsshuser": getpass.getuser()}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))

    for wrong_key in None, (sshd.folder / "login.pub").read_text():
        with pytest.raises((ServiceFault, UsageError), match="key"):
            run_import(source.url, wrong_key)
    assert values_by_case() == {}

    run_import(source.url, sshd.host_key())
    assert len(values_by_case()) == 4


def test_cks_variables_alone_name_the_database_behind_its_ssh_host():
    variables = dict(zip(VARIABLES, ["db.example.com", "2222", "ci", "s", "ck", "d", "ck_perf"], strict=True))
    expected = Database("mysql://127.0.0.1:3306/ck_perf", "ck", "d", Tunnel("db.example.com", 2222, "ci", "s"))

    assert source_database(None, None, variables) == expected
    of_2022 = replace(expected, url="mysql://127.0.0.1:3306/miopen_perf")
    assert source_database(None, None, variables | {"ck_perf_db": ""}) == of_2022
    for wrong, cause in ({}, "give the URL"), (variables | {"dbsshport": "ssh"}, "not a port"):
        with pytest.raises(UsageError, match=cause):
            source_database(None, None, wrong)


@pytest.mark.parametrize(
    ("name", "row", "cause"),
    [
        (None, None, "there is no SQLite file"),
        ("other", {"a": "1"}, "has no table"),
        ("ck_gemm_tflops", {"Branch_ID": "develop"}, "no column GPU_arch"),
        ("ck_gemm_tflops", ck.table_row([1], Test3=3), "none with the number 2"),
    ],
)
def test_a_source_that_is_not_cks_is_refused_and_left_as_it_was(tmp_path, name, row, cause):
    path = tmp_path / "source.db"
    if name:
        ck.fill_table(Database(f"sqlite:///{path}"), name, [row])
    before = name and path.read_bytes()

    with pytest.raises(UsageError, match=cause):
        run_import(f"sqlite:///{path}")

    assert (path.read_bytes() if path.exists() else None) == before
