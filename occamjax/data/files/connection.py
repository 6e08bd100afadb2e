"""A DuckDB connection that downloads nothing, and whose queries Ctrl-C stops."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

NO_DOWNLOADS: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Connection:
    database: DuckDBPyConnection
    _worker: ThreadPoolExecutor

    def execute(self, query: str, parameters: object = None) -> DuckDBPyConnection:
        """DuckDB may not look for signals until a query ends, so this thread only waits for it."""
        running = self._worker.submit(self.database.execute, query, parameters)
        try:
            while wait([running], _POLL_SECONDS).not_done:
                pass
        finally:
            while not running.done():  # again and again, since a query that has yet to start forgets it
                self.database.interrupt()
                wait([running], _POLL_SECONDS)
        return running.result()


@contextmanager
def connect(**settings: Any) -> Iterator[Connection]:
    import duckdb

    with duckdb.connect(config=NO_DOWNLOADS | settings) as database, ThreadPoolExecutor(1) as worker:
        connection = Connection(database, worker)
        connection.execute("SET enable_progress_bar = false")
        try:
            yield connection
        except RuntimeError as error:
            if str(error) != "Query interrupted":  # all that DuckDB leaves of a Ctrl-C during a fetch
                raise
            database.interrupt()  # its threads go on with the query, and closing would wait for them
            raise KeyboardInterrupt from None
