"""Reading the tables that CK's `process_perf_data.py` fills."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

import sqlalchemy as sa

from ci_lib.database.model import Database, Tunnel, sqlite_path
from ci_lib.errors import UsageError
from ci_lib.perf.history import open_engine
from ci_lib.results.benchmarks import gpu_model

_TABLE = re.compile(r"(?i)ck_(.+)_(tflops|gbps)")
_RESULT = re.compile(r"(?i)(?:Test|Layer)(\d+)")
_NEEDED = ("Branch_ID", "GPU_arch", "Compute Units", "Datetime")
_READ_ONLY = {"sqlite": "PRAGMA query_only = ON", "mysql": "SET SESSION TRANSACTION READ ONLY"}


@dataclass(frozen=True)
class Run:
    """One row. Whatever is missing from it, or makes no sense, is None."""

    gpu: str | None
    node: str | None
    written: str  # the time as CK wrote it: local, without a zone
    values: tuple[float | None, ...]

    @property
    def time(self) -> datetime | None:
        try:
            return datetime.fromisoformat(self.written).astimezone()
        except (ValueError, OverflowError):
            return None


@dataclass(frozen=True)
class Table:
    name: str
    suite: str
    holds_bandwidth: bool
    width: int = 0  # how many results a row has
    runs: tuple[Run, ...] = ()


def source_database(url: str | None, host_key: str | None, variables: Mapping[str, str]) -> Database:
    """CK's own variables give what `url` does not."""
    if url and url.startswith("sqlite"):
        if not Path(path := sqlite_path(url)).is_file():  # or SQLite would make it
            raise UsageError(f"there is no SQLite file {path!r}; its URL is like sqlite:////path/file")
        return Database(url)
    said = {name: value for name, value in variables.items() if value}
    if not url and "dbsship" not in said:
        raise UsageError("give the URL of CK's database, or set its variables: dbsship and the rest. See --help.")
    tunnel, port = None, said.get("dbsshport", "22")
    if "dbsship" in said:
        if not (re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 2**16):
            raise UsageError(f"dbsshport: {port!r} is not a port number")
        tunnel = Tunnel(said["dbsship"], int(port), said.get("dbsshuser"), said.get("dbsshpassword"), None, host_key)
    if url and "@" in url:
        return Database(url, tunnel=tunnel)
    url = url or f"mysql://127.0.0.1:3306/{quote(said.get('ck_perf_db', 'miopen_perf'))}"
    return Database(url, said.get("dbuser"), said.get("dbpassword"), tunnel)


def read_tables(database: Database, suites: Collection[str], branch: str) -> list[Table]:
    """All of CK's tables. Those of `suites` come with their rows of `branch`, and under those names."""
    spelled = {suite.lower(): suite for suite in suites}  # a server may keep tables' names in lower case
    with open_engine(database) as engine, engine.connect() as connection:
        connection.exec_driver_sql(_READ_ONLY.get(connection.dialect.name, "SET TRANSACTION READ ONLY"))
        tables = []
        for found in filter(None, map(_TABLE.fullmatch, sorted(sa.inspect(connection).get_table_names()))):
            suite = spelled.get(found[1].lower())
            width, runs = _read(connection, found[0], branch) if suite else (0, ())
            tables.append(Table(found[0], suite or found[1], found[2].lower() == "gbps", width, runs))
        return tables


def _read(connection: sa.Connection, name: str, branch: str) -> tuple[int, tuple[Run, ...]]:
    columns = [column["name"] for column in sa.inspect(connection).get_columns(name)]
    if lacking := [column for column in _NEEDED if column not in columns]:
        raise UsageError(f"the table {name} is not as CK makes them: it has no column {', '.join(lacking)}")
    numbered = {int(found[1]): found[0] for found in map(_RESULT.fullmatch, columns) if found}
    if gap := next((number for number in range(1, len(numbered) + 1) if number not in numbered), None):
        raise UsageError(f"the table {name} has {len(numbered)} columns of results, but none with the number {gap}")
    table, results = sa.table(name, *map(sa.column, columns)), [numbered[number] for number in sorted(numbered)]
    rows = connection.execute(sa.select(table).where(table.c.Branch_ID == branch)).mappings()
    runs = (
        Run(
            _gpu(_text(row["GPU_arch"]), _positive(row["Compute Units"])),
            _text(row.get("Node_ID")) or None,
            _text(row["Datetime"]),
            tuple(_positive(row[column]) for column in results),
        )
        for row in rows
        if _text(row["Branch_ID"]) == branch  # MySQL's comparison ignores case
    )
    return len(results), tuple(runs)


def _text(value: object) -> str:
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value or "")).strip()


def _positive(value: object) -> float | None:
    try:
        number = float(_text(value))
    except ValueError:
        return None
    return number if 0 < number < math.inf else None


def _gpu(arch: str, units: float | None) -> str | None:
    found = re.search(r"gfx\w+", arch)
    return gpu_model([(found[0], "", int(units))]) if found and units else None
