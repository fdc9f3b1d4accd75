"""Reads the database tables that CK's `process_perf_data.py` fills."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

import sqlalchemy as sa

from ci_lib.database.model import Database, Tunnel, sqlite_path
from ci_lib.errors import UsageError
from ci_lib.perf.history import open_engine
from ci_lib.results.benchmarks import gpu_model

_TABLE_NAME = re.compile(r"(?i)ck_(?P<suite>.+)_(?P<metric>tflops|gbps)")
_RESULT_COLUMN = re.compile(r"(?i)(?:Test|Layer)(?P<number>\d+)")
_REQUIRED_COLUMNS = ("Branch_ID", "GPU_arch", "Compute Units", "Datetime")
_HIGHEST_PORT = 65535


@dataclass(frozen=True)
class Run:
    """One row of a table. Whatever is missing from it, or makes no sense, is None."""

    gpu: str | None
    node: str | None
    # The time as CK wrote it: local, and without a zone.
    written: str
    values: tuple[float | None, ...]
    # How many results the run stored. The columns after those are NULL.
    result_count: int

    @property
    def time(self) -> datetime | None:
        """The time of the run, taken to be in this machine's zone."""
        try:
            return datetime.fromisoformat(self.written).astimezone()
        except (ValueError, OverflowError):
            return None


@dataclass(frozen=True)
class Table:
    """One of CK's tables. It holds one suite's results, either in GB/s or in TFlops."""

    name: str
    suite: str
    holds_bandwidth: bool
    # How many results a row has.
    width: int = 0
    runs: tuple[Run, ...] = ()


def source_database(url: str | None, host_key: str | None, variables: Mapping[str, str]) -> Database:
    """Return how to reach CK's database. The variables that CK's own scripts read give whatever `url` does not."""
    if url and url.startswith("sqlite"):
        return _existing_sqlite_database(url)

    settings = {name: value for name, value in variables.items() if value}
    tunnel = _tunnel_from(settings, host_key)
    if not url:
        if tunnel is None:
            raise UsageError("give the URL of CK's database, or set its variables: dbsship and the rest. See --help.")
        database_name = settings.get("ck_perf_db", "miopen_perf")
        url = f"mysql://127.0.0.1:3306/{quote(database_name)}"

    has_own_login = "@" in url
    if has_own_login:
        return Database(url, tunnel=tunnel)
    return Database(url, settings.get("dbuser"), settings.get("dbpassword"), tunnel)


def _existing_sqlite_database(url: str) -> Database:
    path = sqlite_path(url)
    # SQLite would create a file that is missing, and then find no tables in it.
    if not Path(path).is_file():
        raise UsageError(f"there is no SQLite file {path!r}; its URL is like sqlite:////path/file")
    return Database(url)


def _tunnel_from(settings: Mapping[str, str], host_key: str | None) -> Tunnel | None:
    """Return the SSH tunnel that CK's variables describe, if they name a host."""
    if "dbsship" not in settings:
        return None
    port = settings.get("dbsshport", "22")
    if not re.fullmatch("[0-9]{1,5}", port) or not 1 <= int(port) <= _HIGHEST_PORT:
        raise UsageError(f"dbsshport: {port!r} is not a port number")
    return Tunnel(
        host=settings["dbsship"],
        port=int(port),
        user=settings.get("dbsshuser"),
        password=settings.get("dbsshpassword"),
        host_key=host_key,
    )


def read_tables(database: Database, suites: Collection[str], branch: str) -> list[Table]:
    """Return all of CK's tables. Those of `suites` come with their runs of `branch`, and the others empty."""
    # A server may keep the names of tables in lower case.
    suites_by_lower_case = {suite.lower(): suite for suite in suites}
    tables = []
    with open_engine(database) as engine, engine.connect() as connection:
        _forbid_writes(connection)
        for name in sorted(sa.inspect(connection).get_table_names()):
            match = _TABLE_NAME.fullmatch(name)
            if match is None:
                continue
            table = Table(name, match["suite"], holds_bandwidth=match["metric"].lower() == "gbps")
            if suite := suites_by_lower_case.get(table.suite.lower()):
                table = _with_runs(connection, replace(table, suite=suite), branch)
            tables.append(table)
    return tables


def _forbid_writes(connection: sa.Connection) -> None:
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA query_only = ON")
    elif connection.dialect.name == "mysql":
        connection.exec_driver_sql("SET SESSION TRANSACTION READ ONLY")
    else:
        connection.exec_driver_sql("SET TRANSACTION READ ONLY")


def _with_runs(connection: sa.Connection, table: Table, branch: str) -> Table:
    """Return the table with its width and its runs of one branch filled in."""
    columns = [column["name"] for column in sa.inspect(connection).get_columns(table.name)]
    missing = [column for column in _REQUIRED_COLUMNS if column not in columns]
    if missing:
        raise UsageError(f"the table {table.name} is not as CK makes them: it has no column {', '.join(missing)}")
    result_columns = _result_columns(table.name, columns)

    source = sa.table(table.name, *map(sa.column, columns))
    query = sa.select(source).where(source.c.Branch_ID == branch)
    runs = []
    for row in connection.execute(query).mappings():
        # MySQL's comparison ignores the case of letters, and git's branches do not.
        if _cell_text(row["Branch_ID"]) == branch:
            runs.append(_run_in(row, result_columns))
    return replace(table, width=len(result_columns), runs=tuple(runs))


def _result_columns(table_name: str, columns: Sequence[str]) -> list[str]:
    """Return the columns that hold results, in the order of their numbers: Test1, Test2, and so on."""
    columns_by_number = {}
    for column in columns:
        if match := _RESULT_COLUMN.fullmatch(column):
            columns_by_number[int(match["number"])] = column

    width = len(columns_by_number)
    numbers = range(1, width + 1)
    for number in numbers:
        if number not in columns_by_number:
            raise UsageError(
                f"the table {table_name} has {width} columns of results, but none with the number {number}"
            )
    return [columns_by_number[number] for number in numbers]


def _run_in(row: sa.RowMapping, result_columns: Sequence[str]) -> Run:
    filled_numbers = [number for number, column in enumerate(result_columns, 1) if row[column] is not None]
    return Run(
        gpu=_gpu_in(row),
        node=_cell_text(row.get("Node_ID")) or None,
        written=_cell_text(row["Datetime"]),
        values=tuple(_positive_number(row[column]) for column in result_columns),
        result_count=max(filled_numbers, default=0),
    )


def _gpu_in(row: sa.RowMapping) -> str | None:
    architecture = re.search(r"gfx\w+", _cell_text(row["GPU_arch"]))
    compute_units = _positive_number(row["Compute Units"])
    if architecture is None or compute_units is None:
        return None
    return gpu_model([(architecture[0], "", int(compute_units))])


def _cell_text(cell: object) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="replace").strip()
    return str(cell or "").strip()


def _positive_number(cell: object) -> float | None:
    try:
        number = float(_cell_text(cell))
    except ValueError:
        return None
    if 0 < number < math.inf:
        return number
    return None
