"""Connects to a store in order to read it, and words what goes wrong."""

import asyncio
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TypeVar

from ssepipe.operators.values.errors import SinkError, UsageError
from ssepipe.sinks.stores.connection import Connection, NoStore, Unavailable
from ssepipe.sinks.stores.local import NoFile
from ssepipe.sinks.stores.store import Store
from ssepipe.sinks.targets import Target, sink_for
from ssepipe.sinks.writing.writer import name_of, sink_error

T = TypeVar("T")
_RETRY_EVERY = 0.2  # seconds


def store_for(target: Target) -> Store:
    """The store that a path or URL names. It is not opened."""
    if not isinstance(sink := sink_for(target), Store):
        raise UsageError(f"streams cannot be loaded from {name_of(sink)}: use SQLite, DuckDB, PostgreSQL or JSONL")
    return sink


@contextmanager
def naming(sink: object) -> Iterator[None]:
    """Any error becomes one that names the sink, unless it names one already."""
    try:
        yield
    except NoFile:
        raise UsageError(f"there is no store at {name_of(sink)}") from None
    except UsageError:
        raise
    except Exception as error:
        if isinstance(error, SinkError) and error.cause.startswith("the sink "):
            raise
        raise sink_error(sink, error) from error


class AsyncConnection:
    """A reader's connection, on a thread of its own. Both last only while someone uses them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._users = 0
        self._worker: _Worker | None = None
        self._closing: Future[None] | None = None

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep it between calls."""
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            if not self._users:
                self._stop()

    async def call(self, read: Callable[[Connection], T], give_up: Callable[[], bool] = bool) -> T:
        """Waits out a lock or a restart for as long as a writer would, unless `give_up`. Raises `NoStore` as it is."""
        started, longest = time.monotonic(), self._store.timeout
        with self.held():
            while True:
                self._worker = worker = self._worker or _Worker(self._store)
                if worker.connection:
                    longest = max(longest, self._store.outage)
                try:
                    return await asyncio.wrap_future(worker.thread.submit(worker.run, read))
                except NoStore:
                    raise
                except Exception as error:
                    if not isinstance(error, Unavailable) or time.monotonic() - started > longest or give_up():
                        raise sink_error(self._store, error) from error
                await asyncio.sleep(_RETRY_EVERY)

    async def aclose(self) -> None:
        """Disconnect now."""
        self._stop()
        if self._closing:
            await asyncio.shield(asyncio.wrap_future(self._closing))

    def _stop(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            with suppress(RuntimeError):  # the interpreter is exiting
                self._closing = worker.thread.submit(worker.disconnect)
            worker.thread.shutdown(wait=False)


class _Worker:
    def __init__(self, store: Store) -> None:
        self.thread = ThreadPoolExecutor(1, "ssepipe-reader")
        self.connection: Connection | None = None
        self._store = store

    def run(self, read: Callable[[Connection], T]) -> T:
        try:
            self.connection = self.connection or self._store.connect_to_read()
            return read(self.connection)
        except Exception as error:
            self.disconnect()
            raise self._store.explained(error)  # noqa: B904 (`explained` sets the cause)
        finally:
            if self._store.excludes_others:
                self.disconnect()

    def disconnect(self) -> None:
        connection, self.connection = self.connection, None
        if connection:
            with suppress(Exception):  # a reader has nothing to lose
                connection.close()
