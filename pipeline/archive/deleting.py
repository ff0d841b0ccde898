"""Deletes streams, so that their text is gone from a store's files."""

from ssepipe.archive.catalog import Listed
from ssepipe.archive.rows import locked, stored_changes, whole_receipts
from ssepipe.operators.values.errors import SinkError
from ssepipe.sinks.stores.connection import Connection, Locked
from ssepipe.sinks.stores.store import Store
from ssepipe.sinks.tables.groups import groups_of

_LOCKS_AT_ONCE = 2000  # PostgreSQL has room for a few thousand


def with_dependents(streams: list[Listed], everyone: list[Listed]) -> list[str]:
    """The ids of the streams, and of their workers, which hold parts of the same work."""
    ids = {each.stream_id for each in streams}
    runs = {each.run_id for each in streams if not each.parent_id}  # a run may be stored under a key
    kept_runs = {each.run_id for each in everyone if not each.parent_id and each.stream_id not in ids}
    parents = ids | runs - kept_runs - {None}
    return [each.stream_id for each in everyone if each.stream_id in ids or each.parent_id in parents]


def delete(store: Store, stream_ids: list[str], everyone: list[Listed]) -> None:
    """Also erases what an earlier deletion, cut short, has left in the files."""
    gone = set(stream_ids)
    runs = {each.run_id for each in everyone if each.stream_id in gone}
    with store.writing() as (connection, locks):
        # A row that stays takes over the cost of its run from the rows that go.
        receipts = whole_receipts(connection, [each for each in everyone if each.run_id in runs])
        for group in groups_of(_LOCKS_AT_ONCE, stream_ids):
            with locked(locks, group, store.timeout):
                connection.delete(group)
        for name in sorted(receipts.keys() - gone):
            if locks.take(name):  # else its writer will count the cost when it stops
                changes = stored_changes(connection, connection.find_many([name]), receipts)
                connection.commit([change for change in changes if change.stopped])
                locks.release(name)
        _erase(store, connection)


def _erase(store: Store, connection: Connection) -> None:
    try:
        with store.explaining():
            connection.erase_deleted()
    except Locked as error:
        cause = (
            "the streams are deleted, but another connection keeps their text in the file: close it, and delete again"
        )
        raise SinkError(cause) from error
