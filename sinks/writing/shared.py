"""A sink that holds something open for as long as anyone uses it."""

import asyncio
import threading
from typing import Self

from ssepipe.sinks.base import Sink
from ssepipe.sinks.writing.writer import sink_error


class SharedSink(Sink):
    """Its users are the streams that are being written, and `with sink:`, which spans any number of streams."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._users = 0
        self._lock = threading.Lock()  # `with` runs on the caller's thread, and the rest on the sink's

    def __enter__(self) -> Self:
        with self._lock:
            self._users += 1
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._leave()
        except Exception as error:
            raise sink_error(self, error) from error

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        await asyncio.shield(asyncio.to_thread(self.__exit__))  # finishing may block

    def _leave(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._finish()

    def _finish(self) -> None:
        """Called when the last user has left. Another may come later."""
        raise NotImplementedError
