"""The destinations that are not stores pass the same contract. The stores' turn is in stores/test_contract.py."""

import csv
import json

import pyarrow.parquet as pq
import pytest
from sinks.test_kafka import Cluster  # noqa: TID251 (this is tests/sinks)

from ssepipe.sinks import Csv, Kafka, Parquet
from ssepipe.testing.contract import SinkContract


def payloads_of(stream_id, rows):
    return [row["payload"] for row in rows if row["stream_id"] == stream_id]


class TestParquet(SinkContract):
    def make_sink(self):
        return Parquet(self.folder / "runs.parquet")

    def payloads(self, stream_id):
        files = self.folder.glob("runs_chunks.*parquet")
        return payloads_of(stream_id, (row for file in files for row in pq.read_table(file).to_pylist()))


class TestCsv(SinkContract):
    def make_sink(self):
        return Csv(self.folder / "runs.csv")

    def payloads(self, stream_id):
        rows = []
        for path in self.folder.glob("runs_chunks.*csv"):
            with path.open(newline="", encoding="utf-8") as file:
                rows += csv.DictReader(file)
        return payloads_of(stream_id, rows)


@pytest.mark.slow
class TestKafka(SinkContract):
    @pytest.fixture(autouse=True)
    def _cluster(self):
        self.cluster = Cluster()
        yield
        self.cluster.stop()

    def make_sink(self):
        return Kafka(self.cluster.url)

    def payloads(self, stream_id):
        return [json.dumps(row["payload"]) for _, row in self.cluster.read()[stream_id]]
