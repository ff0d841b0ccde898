import json

import pytest
from support.store_readers import logged

from ssepipe.sinks import DuckDB, Jsonl, PostgreSQL, SQLite
from ssepipe.testing.contract import StoreContract


class TestStores(StoreContract):
    @pytest.fixture(autouse=True)
    def _destination(self, kind, target):
        self.kind, self.target = kind, target

    def make_sink(self):
        return {"sqlite": SQLite, "duckdb": DuckDB, "jsonl": Jsonl, "postgres": PostgreSQL}[self.kind](self.target)

    def payloads(self, stream_id):
        payloads = super().payloads(stream_id)
        assert list(map(json.loads, payloads)) == logged(self.target, stream_id)
        return payloads
