"""JSON Lines: a file for each table, and an SQLite index beside them whose commits decide what they hold."""

from ssepipe.sinks.stores.jsonl.store import Jsonl

__all__ = ["Jsonl"]
