"""No byte that arrived is lost, however the body is delimited, encoded, ended or consumed."""

import asyncio
import random
import threading
import time
import zlib

import pytest
from reactivex import Observer
from support.raw_server import bytes_of, chunk, head, whole

import ssepipe
from ssepipe.http import pacer
from ssepipe.operators.core.context import Context
from ssepipe.operators.values.errors import Dropped

both_ways = pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
_WINDOW_BITS = {"gzip": 31, "deflate": 15}


def sample(coding):
    """The body, and its pieces on the wire. They fit into a socket's buffers, so they arrive unread."""
    if coding == "identity":
        pieces = [b"data: %s\n\n" % random.Random(n).randbytes(500).hex().encode() for n in range(50)]
        return b"".join(pieces), pieces
    pieces = [b"data: %010d\n\n" % n * 15_000 for n in range(10)]  # inflated, more than aiohttp parses in one go
    packer = zlib.compressobj(wbits=_WINDOW_BITS[coding])
    packed = [packer.compress(piece) + packer.flush(zlib.Z_SYNC_FLUSH) for piece in pieces]
    return b"".join(pieces), [*packed, packer.flush()]


class Consumer:
    """Holds the gate, as a slow sink does."""

    def __init__(self, source, held, **context):
        self.context, self.reads, self.early = Context(**context), [], 0
        self.end = asyncio.get_running_loop().create_future()
        if held:
            self.context.gate.hold(self)
        source.connect(Observer(self._take, self.end.set_result, lambda: self.end.set_result(None)), self.context)

    def _take(self, reads):
        self.reads += reads
        self.context.gate.hold(self)

    async def read_slowly(self):
        while not self.end.done():
            self.context.gate.release(self)
            await asyncio.sleep(0.001)
        return b"".join(self.reads), self.end.result()


@both_ways
@pytest.mark.parametrize("pause", [0, 0.02], ids=["at once", "after the headers"])
@pytest.mark.parametrize("coding", ["identity", "gzip", "deflate"])
@pytest.mark.parametrize(
    ("delimiter", "end"),
    [
        *[("chunks", end) for end in ("whole", "close", "goodbye", "reset")],
        *[("length", end) for end in ("whole", "close", "reset")],
        *[("close", end) for end in ("whole", "reset")],
    ],
)
async def test_a_slow_consumer_gets_every_byte(serve, trust, tls, pause, coding, delimiter, end):
    body, pieces = sample(coding)
    fields = {} if coding == "identity" else {"Content_Encoding": coding}
    if delimiter == "chunks":
        fields["Transfer_Encoding"] = "chunked"
        pieces = [*map(chunk, pieces), chunk(b"") * (end == "whole")]
    elif delimiter == "length":
        fields["Content_Length"] = sum(map(len, pieces)) + (end != "whole")

    def reply(exchange):
        exchange.send(head(**fields) + pieces[0])
        time.sleep(pause)
        exchange.send(b"".join(pieces[1:]))
        if end == "reset":
            time.sleep(0.01)  # a reset discards what the sender has not yet sent
            exchange.reset()
        elif end != "close":
            exchange.say_goodbye()

    server = serve(reply, tls)
    consumer = Consumer(ssepipe.from_http(server.url, ssl=trust), held=True)
    await server.until_closed()
    await asyncio.sleep(0.005)
    assert not consumer.reads
    received, error = await consumer.read_slowly()
    assert len(received) == len(body)
    assert received == body
    assert error is None if end == "whole" else isinstance(error, Dropped)


@both_ways
@pytest.mark.parametrize("coding", ["identity", "gzip"])
async def test_many_tiny_chunks_before_a_cut(serve, trust, tls, coding):
    body = b"data: 12\n\n" * 20_000
    packed = body if coding == "identity" else zlib.compress(body, 0, wbits=31)
    wire = b"".join(chunk(packed[at : at + 3]) for at in range(0, len(packed), 3))

    def reply(exchange):
        exchange.send(head(Transfer_Encoding="chunked", Content_Encoding=coding) + wire)
        exchange.say_goodbye()

    consumer = Consumer(ssepipe.from_http(serve(reply, tls).url, ssl=trust), held=False)
    received, error = await consumer.read_slowly()
    assert (len(received), type(error)) == (len(body), Dropped)


@both_ways
@pytest.mark.parametrize("coding", ["identity", "gzip"])
async def test_a_held_consumer_stalls_the_server(serve, trust, tls, coding):
    stalled = threading.Event()

    def reply(exchange):
        exchange.send(head(Content_Encoding=coding))
        exchange.socket.settimeout(0.15)
        packer, noise = zlib.compressobj(0, wbits=31), random.randbytes(2**16)
        try:
            for _ in range(1000):
                exchange.send(packer.compress(noise))
        except TimeoutError:
            stalled.set()

    server = serve(reply, tls)
    consumer = Consumer(ssepipe.from_http(server.url, ssl=trust), held=False)
    await server.until_closed()
    assert stalled.is_set()
    assert len(consumer.reads) == 1
    await consumer.read_slowly()


@both_ways
@pytest.mark.parametrize("coding", ["gzip", "deflate"])
async def test_compressed_frames_arrive_one_by_one(serve, trust, tls, coding):
    taken = threading.Semaphore(0)

    def reply(exchange):
        exchange.send(head(Content_Encoding=coding, Transfer_Encoding="chunked"))
        packer = zlib.compressobj(wbits=_WINDOW_BITS[coding])
        for n in range(3):
            exchange.send(chunk(packer.compress(b"data: %d\n\n" % n) + packer.flush(zlib.Z_SYNC_FLUSH)))
            taken.acquire()
        return chunk(packer.flush()) + chunk(b"")

    seen = []
    async for frame in ssepipe.from_http(serve(reply, tls).url, ssl=trust).pipe(ssepipe.operators.frame()):
        seen.append(frame.data)
        taken.release()
    assert seen == ["0", "1", "2"]


_PACKER = zlib.compressobj()
_UNFINISHED = _PACKER.compress(b"data: 1\n\n") + _PACKER.flush(zlib.Z_SYNC_FLUSH)


@both_ways
@pytest.mark.parametrize("held", [False, True])
@pytest.mark.parametrize(
    ("coding", "good", "bad"),
    [
        ("identity", b"data: 1\n\n", b"zz\r\n"),
        ("identity", b"data: 1\n\n", b"-1\r\n"),
        ("identity", b"data: 1\n\n", b"f" * 40 + b"\r\n"),
        ("identity", b"data: 1\n\n", b"0\r\nno trailer\r\n\r\n"),
        ("deflate", _UNFINISHED, chunk(b"\xff" * 20)),
        ("deflate", _UNFINISHED, chunk(b"")),
    ],
    ids=["letters", "negative", "overflow", "trailer", "corrupt", "unfinished"],
)
async def test_a_broken_body_ends_at_once_though_the_connection_stays(serve, trust, tls, held, coding, good, bad):
    responded = threading.Event()

    def reply(exchange):
        exchange.send(head(Transfer_Encoding="chunked", Content_Encoding=coding))
        responded.wait()
        exchange.send(chunk(good) + bad)
        exchange.wait_for_close()

    server = serve(reply, tls)
    source = ssepipe.from_http(server.url, ssl=trust, idle_timeout=None)
    consumer = Consumer(source, held, notify=lambda notice: hasattr(notice, "headers") and responded.set())
    received, error = await consumer.read_slowly()
    assert (received, type(error)) == (b"data: 1\n\n", Dropped)
    await server.until_closed()


@both_ways
async def test_an_empty_body(serve, trust, tls):
    assert await bytes_of(ssepipe.from_http(serve(whole(b""), tls).url, ssl=trust)) == (b"", None)


@both_ways
@pytest.mark.parametrize("end", ["close", "reset"])
async def test_a_resting_socket_loses_nothing_at_a_cut(serve, trust, tls, end, monkeypatch):
    monkeypatch.setattr(pacer, "_BUSY_STREAMS", 1)
    monkeypatch.setattr(pacer, "_BUSY_READS", 1)
    frames = [b"data: %d\n\n" % n for n in range(20)]

    def reply(exchange):
        exchange.send(head(Transfer_Encoding="chunked"))
        for frame in frames:
            exchange.send(chunk(frame))
            time.sleep(0.003)
        if end == "reset":
            exchange.reset()

    # The rest is longer than the idle timeout, which must not run meanwhile.
    consumer = Consumer(ssepipe.from_http(serve(reply, tls).url, ssl=trust, idle_timeout=0.2), held=False)
    monkeypatch.setattr(type(consumer.context.gate), "hold", lambda *_: None)
    consumer.context.gate.may_delay = 0.25
    received, error = await consumer.read_slowly()
    assert (received, str(error)) == (b"".join(frames), "the connection broke")
    assert len(consumer.reads) < len(frames)


async def test_bytes_after_the_body_are_ignored_quietly(serve, caplog):
    def reply(exchange):
        exchange.send(head(Transfer_Encoding="chunked"))
        time.sleep(0.05)
        exchange.send(chunk(b"data: 1\n\n") + chunk(b"") + b"junk\r\n\r\n")

    assert [data async for data in ssepipe.from_http(serve(reply).url)] == [b"data: 1\n\n"]
    assert not caplog.records
