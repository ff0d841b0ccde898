"""JSON Lines: a file for each table, and nothing else to keep with them."""

from ssepipe.sinks.stores.jsonl.store import Jsonl

__all__ = ["Jsonl"]
