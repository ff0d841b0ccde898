import asyncio
import json
import socket
from collections import defaultdict

import pytest
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from tables.odd import add_odd_run

import ssepipe
from ssepipe.operators.tables import CHUNKS, RESULT_TABLES, chunk_rows, result_rows
from ssepipe.sinks import Kafka
from ssepipe.testing import Stall, run, tool
from ssepipe.testing.contract import SinkContract


class Cluster:
    """librdkafka's mock cluster, which lives as long as the client that asked for it."""

    def __init__(self):
        self._owner = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        [broker] = self._owner.list_topics(timeout=10).brokers.values()
        self.address = f"{broker.host}:{broker.port}"
        self.url = f"kafka://{self.address}/runs"

    def stop(self):
        self._owner = None

    def read(self):
        """Each key's messages in order, as (headers, value)."""
        settings = {"group.id": "test", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
        consumer = Consumer({"bootstrap.servers": self.address, **settings})
        unread = set(consumer.list_topics("runs", 10).topics["runs"].partitions)
        consumer.assign([TopicPartition("runs", partition, 0) for partition in unread])
        found = defaultdict(list)
        while unread:
            message = consumer.poll(10)
            if message.error():
                assert message.error().code() == KafkaError._PARTITION_EOF
                unread.discard(message.partition())
            else:
                headers = {name: value.decode() for name, value in message.headers()}
                found[message.key().decode()].append((headers, json.loads(message.value())))
        consumer.close()
        return found


@pytest.fixture
def cluster():
    cluster = Cluster()
    yield cluster
    cluster.stop()


@pytest.fixture
async def novo(sse_server):
    async with ssepipe.Novo() as client:
        yield client


async def test_each_stream_arrives_in_order_with_its_result_last(cluster, novo, sse_server):
    add_odd_run(sse_server)
    async with ssepipe.Vera() as vera:
        streams = [vera.ask("Why?", keep_chunks=True), *(novo.run(n, keep_chunks=True) for n in ("run_sample", "odd"))]
        results = await asyncio.gather(*(stream.into(cluster.url) for stream in streams))
    found = cluster.read()
    assert found.keys() == {result.stream_id for result in results}
    for result in results:
        tables = [(CHUNKS, chunk_rows(result.stream_id, result.log))]
        tables += [(table, result_rows(table, result)) for table in (*RESULT_TABLES[1:], RESULT_TABLES[0])]
        assert [(h["table"], int(h["seq"]), h["format"], value) for h, value in found[result.stream_id]] == [
            (table.name, seq, "1", dict(zip(table.names, row, strict=True)))
            for table, rows in tables
            for seq, row in enumerate(rows)
        ]


async def test_a_rerun_repeats_each_seq_and_sends_a_new_set(cluster, novo, sse_server):
    sse_server.faults = [Stall(frames=20)]
    with Kafka(cluster.url) as sink:
        first = asyncio.create_task(novo.run("run_sample").into(sink))
        while len((await asyncio.to_thread(cluster.read))["run_sample"]) < 20:  # a quiet stream is sent live
            pass
        first.cancel()
        await asyncio.wait([first])
        await novo.run("run_sample").into(sink)
    messages = cluster.read()["run_sample"]
    chunks = {h["seq"]: json.loads(row["payload"]) for h, row in messages if h["table"] == "chunks"}
    assert list(chunks.values()) == sse_server.transcript("run_sample").chunks
    sets = {h["set"]: row["status"] for h, row in messages if h["table"] == "results"}
    assert list(sets.values()) == ["incomplete", "completed"]
    assert {h["set"] for h, _ in messages if h["table"] != "chunks"} == sets.keys()


async def test_a_full_queue_waits(cluster, novo, sse_server):
    await novo.run("run_sample").into(Kafka(cluster.url + "?queue.buffering.max.messages=10", tables=["chunks"]))
    assert len(cluster.read()["run_sample"]) == len(sse_server.transcript("run_sample").chunks)


async def test_a_message_that_is_too_large_fails_its_own_stream(cluster, novo, sse_server):
    sse_server.add_run("big", run(tool("read", {}, "x" * 50_000)))
    sink = Kafka(cluster.url, config={"message.max.bytes": 20_000})
    big, other = await asyncio.gather(*(novo.run(n).into(sink) for n in ("big", "run_sample")), return_exceptions=True)
    assert isinstance(big, ssepipe.SinkError) and "too large" in str(big)
    assert other.status == "completed"
    assert [key for key, messages in cluster.read().items() if messages[-1][0]["table"] == "results"] == ["run_sample"]


async def test_a_lost_broker_is_an_error_not_a_loss(cluster, novo):
    with Kafka(cluster.url, timeout=2) as sink:
        await novo.run("run_sample").into(sink)
        cluster.stop()
        with pytest.raises(ssepipe.SinkError, match=f"{cluster.url} failed: .*timed out"):
            await novo.run("run_sample_2").into(sink)


async def test_an_unreachable_broker_fails_before_any_request_and_shows_no_password(novo, sse_server):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"kafka://127.0.0.1:{silent.getsockname()[1]}/runs"
        with pytest.raises(ssepipe.SinkError, match=url) as caught:
            await novo.run("run_sample").into(Kafka(url + "?sasl.password=hunter2", timeout=0.3))
    assert "hunter2" not in str(caught.value)
    assert not sse_server.requests


@pytest.mark.parametrize("url", ["kafka://127.0.0.1:1", "kafka:///runs", "kafka://me:hunter2@127.0.0.1:1/runs"])
def test_a_wrong_url_says_what_is_expected(url):
    with pytest.raises(ssepipe.UsageError, match=r"^a Kafka URL is kafka://host:port/topic"):
        Kafka(url)


class TestKafka(SinkContract):
    @pytest.fixture(autouse=True)
    def _cluster(self, cluster):
        self.cluster = cluster

    def make_sink(self):
        return Kafka(self.cluster.url)

    def payloads(self, stream_id):
        return [row["payload"] for headers, row in self.cluster.read()[stream_id] if headers["table"] == "chunks"]
