"""The embedded engine's parts, put together."""

from recblend.backends.duckdb.database import Database
from recblend.backends.duckdb.executor import DuckDBExecutor
from recblend.backends.duckdb.reader import DuckDBReader
from recblend.backends.duckdb.writer import DuckDBWriter
from recblend.backends.protocols import Backend
from recblend.backends.scratch import ScratchDirectory


def create_backend() -> Backend:
    """Start a database with a scratch directory of its own."""
    scratch = ScratchDirectory()
    database = Database(scratch.make_directory())
    executor = DuckDBExecutor(database, scratch)
    return Backend("duckdb", executor, DuckDBReader(database, scratch), DuckDBWriter(executor))
