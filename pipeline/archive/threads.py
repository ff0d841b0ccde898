"""What a store knows of one thread."""

import json
from collections.abc import Callable
from typing import Any

from ssepipe.archive.opening import AsyncConnection
from ssepipe.sinks.stores.connection import Connection, NoStore
from ssepipe.sinks.stores.store import Store
from ssepipe.sinks.tables.schema import RESULTS, SOURCES


async def sources_in_thread(store: object, thread_id: str, *, give_up: Callable[[], bool]) -> list[dict[str, Any]]:
    """The sources of the thread's stored answers, as they were sent. A store of the user's own has none to give."""

    def read(connection: Connection) -> list[dict[str, Any]]:
        streams = zip(*connection.columns(RESULTS.with_only("stream_id", "thread_id")), strict=True)
        in_thread = [stream_id for stream_id, thread in streams if thread == thread_id]
        return [
            json.loads(raw) for raw in connection.columns(SOURCES.with_only("stream_id", "raw"), in_thread)[1] if raw
        ]

    try:
        return await AsyncConnection(store).call(read, give_up) if isinstance(store, Store) else []
    except NoStore:
        return []
