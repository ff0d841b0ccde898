"""The sink protocol, from the stream's side."""

import threading

import pytest
from support.scripted import Reply, replying

import ssepipe
from ssepipe import operators as op
from ssepipe.testing import Cut, Refuse, Stall


class Spy:
    def __init__(self, fails_in=None):
        self.calls, self.chunks, self.threads, self.fails_in = [], [], set(), fails_in

    def note(self, call):
        self.calls.append(call)
        self.threads.add(threading.current_thread())
        if call == self.fails_in:
            raise OSError(28, "No space left on device")

    def open(self, stream):
        self.note("open")

    def write(self, batch):
        self.note("write")
        assert batch.seq == len(self.chunks)
        self.chunks += batch

    def flush(self):
        self.note("flush")

    def close(self):
        self.note("close")


async def test_plain_and_async_sinks_and_functions(sse_server):
    plain, batches, deltas = Spy(), [], []

    class Async:
        async def write(self, batch):
            batches.append(batch)

    async def each(chunk):
        deltas.append(getattr(chunk, "delta", ""))

    result = await ssepipe.Vera().ask("Dose?").into(plain, Async(), each)
    sent = sse_server.answers[0].chunks
    assert [chunk.raw for chunk in plain.chunks] == [chunk.raw for batch in batches for chunk in batch] == sent
    assert (plain.calls[0], plain.calls[-2:]) == ("open", ["flush", "close"])
    assert threading.current_thread() not in plain.threads
    assert "".join(deltas) == result.text


async def test_a_cited_answer_is_read_to_its_end_when_a_sink_fails(sse_server):
    sse_server.faults = [Stall(seconds=0.4)]
    bad, good = Spy("write"), Spy()
    with pytest.raises(ssepipe.SinkError, match="Spy failed: No space left") as caught:
        await ssepipe.Vera().ask("Dose?").into(bad, good, check=False)
    assert (caught.value.partial.status, caught.value.partial.text) == ("completed", sse_server.answers[0].text)
    assert len(good.chunks) == len(sse_server.answers[0].chunks)
    assert (bad.calls, good.calls[-2:]) == (["open", "write", "close"], ["flush", "close"])


async def test_a_run_stops_when_a_sink_fails(sse_server):
    sse_server.faults = [Stall()]
    good = Spy()
    with pytest.raises(ssepipe.SinkError) as caught:
        await ssepipe.Novo().run("run_sample").into(Spy("flush"), good)
    assert caught.value.partial.status == "incomplete"
    assert good.chunks
    assert good.calls[-1] == "close"


async def test_no_question_is_sent_if_a_sink_cannot_open(sse_server):
    good = Spy()
    with pytest.raises(ssepipe.SinkError):
        await ssepipe.Vera().ask("Dose?").into(good, Spy("open"))
    assert (sse_server.requests, good.calls) == ([], ["open", "close"])


async def test_a_recording_is_private_and_replays_a_re_ask(sse_server, tmp_path):
    sse_server.faults = [Cut(), Refuse(500, "ANSWER_NOT_SAVED"), Cut(0.3)]
    path = tmp_path / "new" / "answer.sse"
    live = await ssepipe.Vera(retry=ssepipe.Retry(max_delay=0.01)).ask("Dose?").into(path)
    replayed = await ssepipe.replay(path).result()
    assert (replayed, replayed.thread_id) == (live, sse_server.answers[1].thread_id)
    assert path.read_bytes().count(b"\n: ssepipe connection ") == len(sse_server.requests) == 4
    assert path.stat().st_mode & 0o077 == 0
    assert sse_server.api_key.encode() not in path.read_bytes()


async def test_a_pipeline_of_ones_own_goes_into_sinks(sse_server):
    spy, url = Spy(), f"{sse_server.url}/v1/runs/run_sample/stream"
    result = await ssepipe.from_http(url, headers=ssepipe.Novo().headers).pipe(op.frame(), op.decode()).into(spy)
    meant = sse_server.transcript("run_sample")
    assert (result.text, result.run_id, len(spy.chunks)) == (meant.text, "run_sample", len(meant.chunks))


async def test_a_sink_may_join_until_the_first_chunk(sse_server):
    stream, spy = ssepipe.Vera().ask("Dose?"), Spy()
    await stream.connected()
    await stream.into(spy)
    assert [chunk.raw for chunk in spy.chunks] == sse_server.answers[0].chunks
    with pytest.raises(ssepipe.MissedChunks):
        await stream.into(Spy())


async def test_a_sink_that_wants_something_unknown_is_refused(sse_server):
    spy = Spy()
    spy.wants = "answers"
    with pytest.raises(ssepipe.UsageError, match="wants 'answers'"):
        await ssepipe.Vera().ask("Dose?").into(spy)
    assert not sse_server.requests


async def test_a_late_sink_is_told_the_id_of_a_refused_request():
    spy, opened = Spy(), []
    spy.open = lambda stream: opened.append(stream)
    async with replying(Reply(b"{}", 400)) as (url, _):
        stream = ssepipe.Vera("key", url).ask("Dose?", keep_chunks=True)
        await stream.result(check=False)
        await stream.into(spy, check=False)
    assert [(info.ids.request_id, info.status) for info in opened] == [("req_1", None)]
