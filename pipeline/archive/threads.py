"""What a store knows of one thread."""

import json
from collections.abc import Callable
from typing import Any

from ssepipe.archive.opening import AsyncConnection
from ssepipe.sinks.stores.connection import Connection, NoStore
from ssepipe.sinks.stores.store import Store
from ssepipe.sinks.tables import storable
from ssepipe.sinks.tables.schema import SOURCES


async def sources_in_thread(store: object, thread_id: str, *, give_up: Callable[[], bool]) -> list[dict[str, Any]]:
    """The sources of the thread's stored answers, as they were sent. A store of the user's own has none to give."""

    def read(connection: Connection) -> list[dict[str, Any]]:
        _, raws = connection.columns(SOURCES.with_only("stream_id", "raw"), connection.in_thread(storable(thread_id)))
        return [json.loads(raw) for raw in raws if raw]

    try:
        return await AsyncConnection(store).call(read, give_up) if isinstance(store, Store) else []
    except NoStore:
        return []
