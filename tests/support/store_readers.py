"""Reads each store with the tool that its users would take, and none of ssepipe's code."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb
import psycopg
import pytest

POSTGRES = pytest.param("postgres", marks=pytest.mark.postgres)
KINDS = ["sqlite", "duckdb", "jsonl", POSTGRES]
DATABASES = ["sqlite", "duckdb", POSTGRES]
TABLES = ["results", "chunks", "citations", "sources", "tool_calls", "turns", "pauses", "passages", "misses", "uncited"]
_OF_THIS_ATTEMPT = {"received_at", "started_at", "ended_at", "duration_seconds", "reconnects", "request_id"}
_OF_THIS_ATTEMPT |= {"first_token_at", "first_token_seconds"}


def connect(target):
    if "://" in target:
        return psycopg.connect(target, autocommit=True)
    return duckdb.connect(target) if target.endswith(".duckdb") else sqlite3.connect(target, isolation_level=None)


def execute(target, *statements):
    with closing(connect(target)) as db:
        for statement in statements:
            db.execute(statement)


def jsonl_file(target, table):
    return Path(target) if table == "chunks" else Path(target).with_suffix(f".{table}.jsonl")


def rows(target, table):
    """As dicts, sorted by their first columns."""
    if target.endswith(".jsonl"):
        with jsonl_file(target, table).open("rb") as file:
            found = [json.loads(line) for line in file]
    else:
        with closing(connect(target)) as db:
            cursor = db.execute(f"SELECT * FROM {table}")
            names = [column[0] for column in cursor.description]
            found = [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
    return sorted(found, key=lambda row: (*list(row.values())[:2], row.get("source_index")))


def logged(target, stream_id):
    """A stream's chunks, parsed."""
    held = [row for row in rows(target, "chunks") if row["stream_id"] == stream_id]
    assert [row["seq"] for row in held] == list(range(len(held)))
    return [json.loads(row["payload"]) if isinstance(row["payload"], str) else row["payload"] for row in held]


def tables(target):
    """Every table, without the columns that differ from one attempt to the next."""
    return {
        table: [{k: v for k, v in row.items() if k not in _OF_THIS_ATTEMPT} for row in rows(target, table)]
        for table in TABLES
    }
