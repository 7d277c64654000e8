"""An in-memory DuckDB that speaks the plans' SQL, within the machine's or container's limits."""

import logging
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import duckdb
import pyarrow as pa

from recblend import sql
from recblend.backends.duckdb import hashing

Part = TypeVar("Part")
Result = TypeVar("Result")

_LOGGER = logging.getLogger(__name__)
#: Spark's functions that DuckDB lacks, or has with another meaning.
_MACROS = {
    "array_join(a, separator)": "array_to_string(a, separator)",
    "array_size(a)": "len(a)",
    "collect_list(value)": "list(value)",
    "explode(a)": "unnest(a)",
    "list_in_order(value, place)": "list(value order by place)",
    "octet_length(s)": "strlen(s)",
    "pmod(a, b)": "(a % b + b) % b",
    "regexp_like(s, pattern)": "regexp_matches(s, pattern)",
    "rint(x)": "round_even(x, 0)",
    "sequence(a, b)": "generate_series(a, b)",
    "shiftleft(a, bits)": "a << bits",
    "to_timestamp_ltz(t)": "t",
    "try_element_at(a, place)": "a[place]",
    "try_to_timestamp(s)": "try_cast(s as timestamptz)",
    "unix_micros(t)": "epoch_us(t)",
}
#: Those that no macro can stand for.
_RENAMED = {"array": "list_value", "transform": "list_transform"}
_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_file_cache": False,
    "python_enable_replacements": False,
    "pandas_analyze_sample": 0,
    # By default, dealing rows into slices holds them all in memory for as long as they fit.
    "partitioned_write_flush_threshold": 100_000,
}
#: DuckDB's own default is 80%, but Arrow, NumPy and the interpreter need room beside it.
_SHARE_OF_MEMORY = 0.5


def get_memory_bytes(connection: duckdb.DuckDBPyConnection | None = None) -> int:
    """The memory of this machine, or of this container if it has a limit."""
    result = (connection or duckdb.connect()).execute(
        "select parse_formatted_bytes(current_setting('memory_limit')) / 0.8"
    )
    return int(result.fetchall()[0][0])


class Database:
    """Runs statements, from several threads if need be."""

    def __init__(self, spill: Path) -> None:
        self._root = duckdb.connect(config=_SETTINGS | {"temp_directory": str(spill)})
        self.threads: int = self._root.execute("select current_setting('threads')").fetchall()[0][0]
        setup = [f"create macro {name} as {body}" for name, body in _MACROS.items()]
        setup += [
            f"set memory_limit = '{int(get_memory_bytes(self._root) * _SHARE_OF_MEMORY)}B'",
            "set parquet_metadata_cache = true",
        ]
        self._root.execute(";".join(setup))
        self._tables: dict[str, pa.Table] = {}
        self._busy: set[duckdb.DuckDBPyConnection] = set()
        self._hashes, self._guard = False, threading.Lock()
        self._stopping = False
        self.completed_tasks = self.total_tasks = 0

    def register_table(self, table: pa.Table) -> str:
        """The name by which statements can read a table in memory."""
        name = f"frame{len(self._tables)}"
        self._tables[name] = table
        return name

    @contextmanager
    def _cursor(self, statement: str) -> Iterator[tuple[duckdb.DuckDBPyConnection, str]]:
        with self._guard:
            if "xxhash64(" in statement and not self._hashes:
                hashing.install_hash_functions(self._root)
                self._hashes = True
            cursor = self._root.cursor()
        for name, table in self._tables.items():
            if name in statement:
                cursor.register(name, table)
        pattern = rf"({sql.LITERAL})|\b({'|'.join(_RENAMED)})\("
        self._busy.add(cursor)
        _LOGGER.debug("%s", statement)
        try:
            yield cursor, re.sub(pattern, lambda m: m[1] or f"{_RENAMED[m[2]]}(", statement)
        finally:
            self._busy.discard(cursor)
            cursor.close()

    def execute(self, statement: str) -> None:
        """Run a statement."""
        with self._cursor(statement) as (cursor, text):
            cursor.execute(text)

    def fetch_table(self, select: str) -> pa.Table:
        """A whole result."""
        with self._cursor(select) as (cursor, text):
            return cursor.sql(text).to_arrow_table()

    def stream_tables(self, select: str, rows: int = 2**19) -> Iterator[pa.Table]:
        """A result, some rows at a time."""
        with self._cursor(select) as (cursor, text):
            for batch in cursor.sql(text).to_arrow_reader(rows):
                yield pa.Table.from_batches([batch])

    def map_tasks(self, work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
        """Do independent parts side by side, with one thread for each."""
        if len(parts) < 2:
            return [work(part) for part in parts]

        def run_with_progress(part: Part) -> Result:
            result = work(part)
            self.completed_tasks += 1
            return result

        self.completed_tasks, self.total_tasks = 0, len(parts)
        self.execute(f"set threads = {max(1, self.threads // len(parts))}")
        pool = ThreadPoolExecutor(self.threads)
        try:
            return list(pool.map(run_with_progress, parts))
        finally:
            self._stopping = True
            pool.shutdown(wait=False, cancel_futures=True)
            for cursor in list(self._busy):
                with suppress(duckdb.ConnectionException):  # it finished meanwhile
                    cursor.interrupt()
            pool.shutdown()
            self.total_tasks, self._stopping = 0, False
            self.execute(f"set threads = {self.threads}")

    def make_interruptible(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """A part's tables, which end in an error once another part fails or Ctrl-C comes."""
        for table in tables:
            if self._stopping:
                raise duckdb.InterruptException
            yield table

    def close(self) -> None:
        """Let go of all memory and spilled files."""
        self._root.close()
