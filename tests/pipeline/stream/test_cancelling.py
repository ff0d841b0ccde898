"""Wherever a stream is cancelled, it leaves no lock, task or socket."""

import asyncio
import itertools
import signal
import subprocess
import sys

import pytest
from reactivex import operators as rx
from support.cancelling import WHOM, at_every_step
from support.raw_server import QUICK

import ssepipe
from ssepipe.sinks import SQLite
from ssepipe.testing import Cut, Refuse, Stall, run


class Blocking:
    """A sink whose methods run on a thread."""

    def __init__(self):
        self.calls = []

    def open(self, stream):
        self.calls.append("open")

    def write(self, batch):
        pass

    def close(self, result):
        self.calls.append("close")


async def stored(stream, *sinks):
    return await stream.into(*sinks)


async def piped(stream, *sinks):
    return await stream.pipe(rx.filter(bool)).into(*sinks)


async def iterated(stream, *sinks):
    writing = asyncio.create_task(stream.into(*sinks))
    try:
        async for _ in stream:
            pass
        return await writing
    finally:
        writing.cancel()
        await asyncio.gather(writing, return_exceptions=True)


async def connected(stream, *sinks):
    await stream.connected()
    return await stream.into(*sinks)


@pytest.mark.parametrize("whom", WHOM)
@pytest.mark.parametrize("consume", [stored, piped, iterated, connected])
def test_at_every_await(sse_server, tmp_path, consume, whom):
    store, other, numbers = SQLite(tmp_path / "runs.sqlite"), Blocking(), itertools.count()
    sse_server.add_run("run_1", run("One. ", "Two."))
    sse_server.faults = lambda request: None if "Last-Event-ID" in request.headers else Cut()
    keys = []

    async def work():
        keys.append(f"key{next(numbers)}")
        return await consume(ssepipe.Novo(retry=QUICK).run("run_1", key=keys[-1]), store, other)

    with store:
        for outcome in at_every_step(work, whom):
            assert isinstance(outcome, ssepipe.Result | ssepipe.StreamError | None), repr(outcome)
            ssepipe.wait(sse_server.until_idle())
            if isinstance(outcome, ssepipe.Result):  # it was returned, so it was stored
                assert ssepipe.load(store, keys[-1]).status == "completed"
            again = piped if consume is piped else stored
            retried = ssepipe.wait(again(ssepipe.Novo(retry=QUICK).run("run_1", key=keys[-1]), store), timeout=20)
            assert retried.text == "One. Two."
    assert other.calls.count("open") == other.calls.count("close") > 0


@pytest.mark.parametrize("whom", WHOM)
def test_a_pipeline_of_ones_own(sse_server, whom):
    sse_server.add_run("run_1", run("One."))

    async def work():
        key = {"Authorization": f"Bearer {sse_server.api_key}"}
        return [data async for data in ssepipe.from_http(f"{sse_server.url}/v1/runs/run_1/stream", headers=key)]

    for outcome in at_every_step(work, whom):
        assert isinstance(outcome, ssepipe.StreamError | None) or b"data-novo-terminal" in b"".join(outcome)
        ssepipe.wait(sse_server.until_idle())


def test_a_run_that_ends_on_an_exception_stores_and_unlocks_every_stream(sse_server, tmp_path):
    store, sse_server.pace = SQLite(tmp_path / "runs.sqlite"), 0.01
    store.linger = 0.001
    streams = [ssepipe.Novo().run(f"run_sample_{n}", keep_chunks=True) for n in range(20)]

    async def fail():
        while not all(stream.snapshot().text for stream in streams):
            await asyncio.sleep(0.01)
        raise KeyError

    async def main():
        await asyncio.gather(fail(), *(stream.into(store) for stream in streams))

    with pytest.raises(KeyError):
        asyncio.run(main())
    assert all(info.status for info in ssepipe.stored(store))
    assert [ssepipe.load(store, s.info.stream_id).text for s in streams] == [s.snapshot().text for s in streams]
    sse_server.pace = 0
    for n in range(20):
        ssepipe.wait(ssepipe.Novo().run(f"run_sample_{n}").into(store), timeout=20)


async def test_an_answer_is_stored_after_a_401_and_connected(sse_server, tmp_path):
    store, sse_server.faults = tmp_path / "runs.sqlite", [Refuse(401)]
    with pytest.raises(ssepipe.Refused):
        await ssepipe.Vera().ask("Dose?", key="q").into(store)
    stream = ssepipe.Vera().ask("Dose?", key="q")
    await stream.connected()
    await stream.into(store)
    assert [answer.text for answer in sse_server.answers] == [ssepipe.load(store, "q").text]


def test_wait_closes_the_stream_at_its_timeout(sse_server, tmp_path):
    sse_server.faults = Stall()
    stream = ssepipe.Novo().run("run_sample")
    with pytest.raises(TimeoutError):
        ssepipe.wait(stream.into(tmp_path / "runs.sqlite"), timeout=0.3)
    assert stream.info.error_code == "stopped"
    ssepipe.wait(sse_server.until_idle())


TIME_LIMIT = """
import signal, ssepipe, {error.__module__}
def stop(*_):
    raise {error.__module__}.{error.__name__}
signal.signal(signal.SIGUSR1, stop)
stream = ssepipe.Novo().run("run_sample")
try:
    ssepipe.wait(stream.into(lambda chunk: print(flush=True) if chunk.cursor == 0 else None))
except BaseException as error:
    print(type(error).__name__, stream.info.error_code)
"""


@pytest.mark.parametrize("error", [RuntimeError, TimeoutError, GeneratorExit])
def test_wait_closes_the_stream_whatever_a_signal_handler_raises(sse_server, error):
    sse_server.faults = Stall()
    with subprocess.Popen([sys.executable, "-c", TIME_LIMIT.format(error=error)], stdout=subprocess.PIPE) as program:
        program.stdout.readline()
        program.send_signal(signal.SIGUSR1)
        assert program.stdout.read().split() == [error.__name__.encode(), b"stopped"]
