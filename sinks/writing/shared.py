"""A sink that holds something open for as long as anyone uses it."""

import asyncio
import ctypes
import threading
from typing import Self

from ssepipe.sinks.base import Sink
from ssepipe.sinks.forks import ForkAware
from ssepipe.sinks.writing.writer import sink_error


class SharedSink(Sink, ForkAware):
    """Its users are the streams that are being written, and `with sink:`, which spans any number of streams."""

    def __init__(self, name: str) -> None:
        ForkAware.__init__(self)
        self.name = name
        self._reset()

    def _reset(self) -> None:
        """Set the state that belongs to one process."""
        self._users = 0
        self._counting = threading.Lock()  # apart from `_lock`, so that entering never blocks an event loop
        self._lock = threading.Lock()  # held for all work on the destination

    def _after_fork_in_child(self) -> None:
        # What is open stays the parent's. It is never freed here, since that would flush files and join threads.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(dict(vars(self))))
        self._reset()

    def __enter__(self) -> Self:
        self._count(1)
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._leave()
        except Exception as error:
            raise sink_error(self, error) from error

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, self.__exit__))  # finishing may block

    def _count(self, users: int) -> None:
        with self._counting:
            self._users = max(self._users + users, 0)  # a forked child may leave its parent's block

    def _leave(self) -> None:
        with self._lock:
            self._count(-1)
            if not self._users:
                self._finish()

    def _finish(self) -> None:
        """Called when the last user has left. Another may come later."""
        raise NotImplementedError
