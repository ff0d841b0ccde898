import asyncio
import json
import socket
from collections import defaultdict

import pytest
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from support.kafka_brokers import broker_that_refuses_logins, steerable_cluster
from support.odd_values import add_odd_run

import ssepipe
from ssepipe.sinks import Kafka
from ssepipe.sinks.tables import CHUNKS, TABLES, Type, chunk_rows, result_rows
from ssepipe.testing import Stall, run, tool


class Cluster:
    """librdkafka's mock cluster, which lives as long as the client that asked for it."""

    def __init__(self):
        self._owner = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        [broker] = self._owner.list_topics(timeout=10).brokers.values()
        self.address = f"{broker.host}:{broker.port}"
        self.url = f"kafka://{self.address}/runs"

    def stop(self):
        self._owner = None

    def read(self, topic="runs"):
        """Each key's messages in order, as (headers, value)."""
        settings = {"group.id": "test", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
        consumer = Consumer({"bootstrap.servers": self.address, **settings})
        unread = set(consumer.list_topics(topic, 10).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, partition, 0) for partition in unread])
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


async def test_the_topic_gets_only_chunks_so_key_and_seq_name_each_message(cluster, novo, sse_server):
    await novo.run("run_sample").into(cluster.url)
    messages = [(int(headers["seq"]), row["payload"]) for headers, row in cluster.read()["run_sample"]]
    assert messages == list(enumerate(sse_server.transcript("run_sample").chunks))


@pytest.mark.slow
async def test_each_table_arrives_in_order_in_a_topic_of_its_own(cluster, novo, sse_server):
    def record(table, row):
        cells = zip(table.columns, row, strict=True)
        return {c.name: json.loads(cell) if cell and c.type is Type.JSON else cell for c, cell in cells}

    add_odd_run(sse_server)
    url = f"{cluster.url}?tables={','.join(table.name for table in TABLES)}"
    async with ssepipe.Vera() as vera:
        streams = [vera.ask("Why?", keep_chunks=True), *(novo.run(n, keep_chunks=True) for n in ("run_sample", "odd"))]
        results = await asyncio.gather(*(stream.into(url) for stream in streams))
    for table in TABLES:
        found, counter = (cluster.read(), "seq") if table is CHUNKS else (cluster.read(f"runs.{table.name}"), "row")
        for result in results:
            log = chunk_rows(result.stream_id, result.log, result.info.fingerprint)
            rows = log if table is CHUNKS else result_rows(table, result)
            assert [(h["table"], int(h[counter]), h["format"], value) for h, value in found[result.stream_id]] == [
                (table.name, number, "2", record(table, row)) for number, row in enumerate(rows)
            ]


@pytest.mark.slow
async def test_a_rerun_repeats_each_seq_and_sends_a_new_set(cluster, novo, sse_server):
    sse_server.faults = [Stall(frames=20)]
    with Kafka(cluster.url, tables=["chunks", "results", "turns"]) as sink:
        first = asyncio.create_task(novo.run("run_sample").into(sink))
        while len((await asyncio.to_thread(cluster.read))["run_sample"]) < 20:  # a quiet stream is sent live
            pass
        first.cancel()
        await asyncio.wait([first])
        await novo.run("run_sample").into(sink)
    chunks = {h["seq"]: row["payload"] for h, row in cluster.read()["run_sample"]}
    assert list(chunks.values()) == sse_server.transcript("run_sample").chunks
    sets = {row["status"]: h["set"] for h, row in cluster.read("runs.results")["run_sample"]}
    assert list(sets) == ["incomplete", "completed"]
    assert cluster.read("runs.turns")["run_sample"][-1][0]["set"] == sets["completed"] != sets["incomplete"]


async def test_a_full_queue_waits(cluster, novo, sse_server):
    await novo.run("run_sample").into(Kafka(cluster.url + "?queue.buffering.max.messages=10", tables=["chunks"]))
    assert len(cluster.read()["run_sample"]) == len(sse_server.transcript("run_sample").chunks)


@pytest.mark.slow
async def test_a_message_that_is_too_large_fails_its_own_stream(cluster, novo, sse_server):
    sse_server.add_run("big", run(tool("read", {}, "x" * 50_000)))
    sink = Kafka(cluster.url, config={"message.max.bytes": 20_000}, tables=["chunks", "results"])
    big, other = await asyncio.gather(*(novo.run(n).into(sink) for n in ("big", "run_sample")), return_exceptions=True)
    assert isinstance(big, ssepipe.SinkError) and "too large" in str(big)
    assert other.status == "completed"
    assert list(cluster.read("runs.results")) == ["run_sample"]


@pytest.mark.slow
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


@pytest.mark.parametrize("code", [KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.LEADER_NOT_AVAILABLE])
async def test_the_first_write_waits_for_a_topic_that_is_being_created(code, novo, sse_server):
    with steerable_cluster() as (address, answer_with):
        answer_with("runs", code)
        with pytest.raises(ssepipe.SinkError, match="the topic runs could not be reached"):
            await novo.run("run_sample").into(Kafka(f"kafka://{address}/runs", timeout=0.3))
        writing = asyncio.create_task(novo.run("run_sample").into(f"kafka://{address}/runs"))
        await asyncio.sleep(0.4)
        assert not sse_server.requests
        answer_with("runs", 0)
        assert (await writing).status == "completed"


async def test_a_wrong_password_is_named_without_waiting_for_the_timeout(novo, sse_server):
    login = {"security.protocol": "sasl_plaintext", "sasl.mechanism": "PLAIN", "sasl.username": "me"}
    with broker_that_refuses_logins() as address:
        sink = Kafka(f"kafka://{address}/runs", config={**login, "sasl.password": "hunter2"}, timeout=600)
        with pytest.raises(ssepipe.SinkError, match="refused the login") as caught:
            await novo.run("run_sample").into(sink)
    assert "hunter2" not in str(caught.value)
    assert not sse_server.requests


@pytest.mark.parametrize("name", ["sasl.pasword", "linger.ms", "security.protocol", "partitioner", "error_cb"])
async def test_a_bad_option_is_named_without_its_value(name, cluster, novo):
    with pytest.raises(ssepipe.SinkError, match=f"check the option {name}: ") as caught:
        await novo.run("run_sample").into(Kafka(cluster.url, config={"client.id": "mine", name: "hunter2"}))
    assert "hunter2" not in str(caught.value)
