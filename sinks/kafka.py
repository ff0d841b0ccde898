"""The tables' rows as Kafka messages."""

import logging
import re
import time
import uuid
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks import Chunk
from ssepipe.operators.values.errors import SinkError, UsageError
from ssepipe.operators.values.extras import needs_extra
from ssepipe.operators.values.info import StreamInfo
from ssepipe.sinks.base import Batch, Busy
from ssepipe.sinks.tables import (
    CHUNKS,
    FORMAT_VERSION,
    RESULT_TABLES,
    RESULTS,
    Columns,
    Table,
    chunk_columns,
    result_rows,
    storable,
    tables_named,
)
from ssepipe.sinks.tables.lines import to_lines
from ssepipe.sinks.writing.shared import SharedSink

with needs_extra("kafka"):
    from confluent_kafka import KafkaError, KafkaException, Message, Producer

_SETTINGS = {
    "enable.idempotence": True,  # all replicas acknowledge, and retries keep the order
    "partitioner": "murmur2_random",  # as Java's clients, so that topics keyed by stream can be joined
    "compression.type": "lz4",
    "message.max.bytes": 100_000_000,  # the topic's limit decides, and that applies after compression
    "delivery.report.only.error": True,
    "logger": logging.getLogger("ssepipe.kafka"),
}
# Where brokers create topics on demand, these are their first answers.
_BEING_CREATED = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC, KafkaError.LEADER_NOT_AVAILABLE)
_TOPIC_WAIT = 10.0  # seconds
_MORE_TELLING = (KafkaError._SSL, KafkaError._RESOLVE)  # than "transport failure"


class Kafka(SharedSink):
    """Sends each chunk to `kafka://host:port/topic` at least once, as a JSON object keyed by its stream.

    `config`, or the URL's query, adds to librdkafka's settings. `tables` chooses among the tables, by default only
    `chunks`; each of the others goes to a topic of its own, such as `topic.results`.
    `timeout` is the seconds to wait for the brokers.
    """

    def __init__(
        self,
        url: str,
        *,
        config: Mapping[str, Any] | None = None,
        tables: Iterable[str] | None = None,
        timeout: float = 30.0,
    ) -> None:
        parts = urlsplit(url)
        topic, query = parts.path.removeprefix("/"), dict(parse_qsl(parts.query))
        if not parts.netloc or "@" in url.partition("?")[0] or not re.fullmatch(r"[\w.-]+", topic, re.ASCII):
            raise UsageError("a Kafka URL is kafka://host:port/topic, with any credentials in config=")
        super().__init__(f"kafka://{parts.netloc}/{topic}")
        in_url = query.pop("tables", CHUNKS.name).split(",")
        chosen = tables_named(in_url if tables is None else tables)
        self._topics = {table: topic if table is CHUNKS else f"{topic}.{table.name}" for table in chosen}
        self._options = {**query, **(config or {})}
        self._config = {
            **_SETTINGS,
            "bootstrap.servers": parts.netloc,
            "delivery.timeout.ms": int(timeout * 1000),
            **self._options,
            "on_delivery": self._note_failure,
        }
        self._timeout = timeout

    def _reset(self) -> None:
        super()._reset()
        self._producer: Any = None
        self._refusal: tuple[float, SinkError] | None = None
        self._failures: dict[bytes | None, KafkaError | None] = {}  # by key, for each stream that is open

    def open(self, stream: StreamInfo) -> None:
        if (key := _key(stream)) in self._failures:
            raise Busy
        with self._lock:
            if self._producer is None:
                self._producer = self._connect()
            self._failures[key] = None
            self._count(1)

    def write(self, batch: Batch[Chunk]) -> None:
        self._raise_failure(key := _key(batch.stream))
        if batch.items and CHUNKS in self._topics:
            self._send(key, CHUNKS, chunk_columns(batch), ("seq", batch.seq))

    def flush(self) -> None:
        self._producer.flush()  # each message is acknowledged or has failed within the timeout

    def close(self, result: Result) -> None:
        key = _key(result.info)
        try:
            if result.info.status:
                self._send_set(key, result)
        finally:
            del self._failures[key]
            self._leave()

    def _send_set(self, key: bytes, result: Result) -> None:
        set_id = ("set", uuid.uuid4().hex.encode())
        self._raise_failure(key)
        # The row of `results` tells consumers that the set is whole, so it waits until the rest is in.
        for tables in ([table for table in RESULT_TABLES if table is not RESULTS], [RESULTS]):
            for table in filter(self._topics.__contains__, tables):
                self._send(key, table, table.transposed(result_rows(table, result)), ("row", 0), set_id)
            self.flush()
            self._raise_failure(key)

    def _send(
        self, key: bytes, table: Table, columns: Columns, first: tuple[str, int], *more: tuple[str, bytes]
    ) -> None:
        """`first` is the header that numbers the rows, with the number of the first."""
        produce, topic, (counter, start) = self._producer.produce, self._topics[table], first
        headers = [("table", table.name.encode()), ("format", b"%d" % FORMAT_VERSION), *more]
        try:
            for number, value in enumerate(to_lines(table, columns).split(b"\n")[:-1], start):
                own_headers = [(counter, b"%d" % number), *headers]
                try:
                    produce(topic, value, key, headers=own_headers)
                except BufferError:
                    self.flush()
                    produce(topic, value, key, headers=own_headers)
        except KafkaException as error:
            raise _failure(error.args[0]) from error

    def _connect(self) -> Producer:
        """Reach the topics before a question is sent."""
        # Streams that queued behind a failed attempt share its outcome, instead of each waiting as long again.
        if self._refusal and time.monotonic() < self._refusal[0]:
            raise self._refusal[1]
        reported: deque[KafkaError] = deque(maxlen=100)
        try:
            producer = _producer({"error_cb": reported.append, **self._config}, self._options)
            for topic in self._topics.values():
                self._reach(producer, topic, reported)
        except SinkError as error:
            self._refusal = time.monotonic() + min(self._timeout, 1.0), error
            raise
        return producer

    def _reach(self, producer: Producer, topic: str, reported: deque[KafkaError]) -> None:
        started, wait = time.monotonic(), 0.1
        while True:
            try:
                if not (error := producer.list_topics(topic, wait).topics[topic].error):
                    return
                longest = min(self._timeout, _TOPIC_WAIT) if error.code() in _BEING_CREATED else 0
            except KafkaException as unanswered:
                error, longest = unanswered.args[0], self._timeout
            producer.poll(0.05)  # which reports why a connection failed
            if any(each.code() == KafkaError._AUTHENTICATION for each in reported):
                raise SinkError("the brokers refused the login: check the sasl.* options")
            if (left := started + longest - time.monotonic()) <= 0:
                error = next((each for each in reported if each.code() in _MORE_TELLING), error)
                raise SinkError(f"the topic {topic} could not be reached: {_failure(error)}")
            wait = min(wait * 2, left)

    def _note_failure(self, error: KafkaError | None, message: Message) -> None:
        if error and message.key() in self._failures:
            self._failures[message.key()] = error

    def _raise_failure(self, key: bytes) -> None:
        if error := self._failures[key]:
            raise _failure(error)

    def _finish(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            producer.purge()  # only streams that have failed leave messages behind
            producer.flush()


def _key(stream: StreamInfo) -> bytes:
    return storable(stream.stream_id).encode()


def _producer(config: dict[str, Any], options: dict[str, Any]) -> Producer:
    """`options` are the settings of `config` that the user gave."""
    try:
        return Producer(config)
    except (KafkaException, TypeError):
        # librdkafka names an option by its own alias, or not at all. One is at fault if it changes the complaint.
        offline = {**config, "bootstrap.servers": "", "log_level": 0}
        complaint = _complaint(offline)
        names = [name for name in options if _complaint({k: v for k, v in offline.items() if k != name}) != complaint]
    for value in options.values():
        if isinstance(value, str) and value:  # it may be a password
            complaint = re.sub(rf"(?<![\w.]){re.escape(value)}(?![\w.])", "[hidden]", complaint)
    raise SinkError(f"check the option {' or '.join(names)}: {complaint}" if names else complaint)


def _complaint(config: dict[str, Any]) -> str:
    try:
        Producer(config)
    except KafkaException as error:
        return str(error.args[0].str()).strip()
    except TypeError as error:
        return str(error)
    return ""


def _failure(error: KafkaError) -> SinkError:
    # The error's own text may quote a setting, which may be a password. Its code has a fixed text.
    return SinkError(KafkaError(error.code()).str())
