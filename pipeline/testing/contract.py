"""The tests that every sink must pass. Subclass one of these classes in a pytest file."""

import asyncio
import json
from collections.abc import Awaitable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

import pytest

import ssepipe
from ssepipe.operators.state.assembler import Assembler
from ssepipe.sinks.writing.calls import Caller
from ssepipe.testing.builders import answer, run, text, tool
from ssepipe.testing.faults import Cut, DifferentReplay, Overlap, Refuse
from ssepipe.testing.server import Server

T = TypeVar("T")


class SinkContract:
    """For a sink of the chunk log. Define `make_sink` and `payloads`."""

    folder: Path  # an empty one for each test
    server: Server

    def make_sink(self) -> Any:
        """A new sink. Within one test, each must write to the same destination."""
        raise NotImplementedError

    def payloads(self, stream_id: str) -> list[str]:
        """The JSON text of the chunks that the destination holds of a stream, in order."""
        raise NotImplementedError

    @pytest.fixture(autouse=True)
    def _surroundings(self, tmp_path: Path) -> Iterator[None]:
        with Server() as server:
            self.folder, self.server = tmp_path, server
            yield

    def _novo(self) -> ssepipe.Novo:
        return ssepipe.Novo(self.server.api_key, self.server.url, retry=ssepipe.Retry(max_delay=0))

    def _vera(self) -> ssepipe.Vera:
        return ssepipe.Vera(self.server.api_key, self.server.url, retry=ssepipe.Retry(max_delay=0))

    def _write(self, *streams: ssepipe.Stream) -> list[ssepipe.Result]:
        """All at once, to one new sink."""

        async def write() -> list[ssepipe.Result]:
            return await asyncio.gather(*(stream.into(sink, check=False) for stream in streams))

        sink = self.make_sink()
        with sink if isinstance(sink, AbstractContextManager) else nullcontext():
            return _wait(write())

    def _chunks(self, stream_id: str) -> list[Any]:
        return [json.loads(payload) for payload in self.payloads(stream_id)]

    def _break_off(self, run_id: str) -> None:
        self.server.faults = [Cut(frames=10), Refuse(404)]
        assert self._write(self._novo().run(run_id))[0].status == "incomplete"

    def test_holds_each_chunk_once_across_reconnects(self) -> None:
        self.server.faults = [Cut(0.3), (Overlap(5), Cut(0.5)), Overlap(3)]
        assert self._write(self._novo().run("run_sample"))[0].status == "completed"
        assert self._chunks("run_sample") == self.server.transcript("run_sample").chunks

    def test_holds_a_stream_of_many_batches(self) -> None:
        self.server.add_run("long", run(text(*map(str, range(20_000)))))
        self._write(self._novo().run("long"))
        assert self._chunks("long") == self.server.transcript("long").chunks

    def test_keeps_streams_apart(self) -> None:
        names, novo = [f"run_sample_{n}" for n in range(8)], self._novo()
        self._write(*map(novo.run, names))
        for name in names:
            assert self._chunks(name) == self.server.transcript(name).chunks

    def test_keeps_what_an_earlier_sink_wrote(self) -> None:
        for name in ("run_sample_1", "run_sample_2"):
            self._write(self._novo().run(name))
        for name in ("run_sample_1", "run_sample_2"):
            assert self._chunks(name) == self.server.transcript(name).chunks

    def test_holds_what_arrived_of_a_broken_stream(self) -> None:
        self._break_off("run_sample")
        held = self._chunks("run_sample")
        assert held
        assert held == self.server.transcript("run_sample").chunks[: len(held)]

    def test_takes_a_refused_stream(self) -> None:
        refused, _ = self._write(self._novo().run("unknown"), self._novo().run("run_sample"))
        assert (refused.status, self._chunks("unknown")) == ("failed", [])

    def test_holds_withdrawn_content_and_then_its_withdrawal(self) -> None:
        self.server.add_answer(answer(text(*"abcdefghijklmnop")))
        self.server.faults = [Cut(0.8), DifferentReplay()]
        self._write(self._vera().ask("What helps?", key="question"))
        held = self._chunks("question")
        withdrawal = [chunk["type"] for chunk in held].index("ssepipe-withdrawal")
        assert withdrawal > 0
        assert held[withdrawal + 1 :] == self.server.answers[0].chunks

    def test_awkward_values_survive(self) -> None:
        awkward = ["nul \0", "half \ud83d.", "=1+1", "'; --", 'tab\t"\\N\r\n', "\u2028 肺炎 😀"]
        script = run(text(*awkward), tool("count", {"n": 2**64 + 1, "\0": "\udc00"}, output=[-(10**30)]))
        self.server.add_run("awkward", script, cursors=range(2**63 - 3, 2**63 + 100))
        self._write(self._novo().run("awkward"))
        assert self._chunks("awkward") == self.server.transcript("awkward").chunks


class StoreContract(SinkContract):
    """For a sink that streams resume from. Define `make_sink`; the chunks are read through the sink's `read`."""

    def payloads(self, stream_id: str) -> list[str]:
        async def read() -> list[str]:
            store, info = Caller(self.make_sink()), ssepipe.StreamInfo(stream_id=stream_id)
            stored = await store.call("open", info)
            try:
                entries = await store.call("read", stream_id, 0, stored.count) if stored and stored.count else []
            finally:
                await store.call("close", Assembler(info=info).snapshot())  # it has no status, so nothing is recorded
                store.release()
            assert [entry.seq for entry in entries] == list(range(stored.count if stored else 0))
            return [entry.payload for entry in entries]

        return _wait(read())

    def test_a_rerun_goes_on_from_the_stored_cursor(self) -> None:
        self._break_off("run_sample")
        held = len(self._chunks("run_sample"))
        (result,) = self._write(self._novo().run("run_sample"))
        assert self.server.requests[-1].headers["Last-Event-ID"] == str(held - 1)
        assert result == _wait(self._novo().run("run_sample").result())
        assert self._chunks("run_sample") == self.server.transcript("run_sample").chunks

    def test_a_finished_stream_makes_no_request(self) -> None:
        first = self._write(self._novo().run("run_sample"), self._vera().ask("What helps?", key="question"))
        again = self._write(self._novo().run("run_sample"), self._vera().ask("What helps?", key="question"))
        assert (again, len(self.server.requests)) == (first, 2)
        assert [result.thread_id for result in again] == [result.thread_id for result in first]
        assert self._chunks("run_sample") == self.server.transcript("run_sample").chunks

    def test_a_question_is_attached_to_again_and_not_asked_twice(self) -> None:
        self.server.faults = [Cut(), *[Refuse(503)] * 100]
        assert self._write(self._vera().ask("What helps?", key="question"))[0].status == "incomplete"
        self.server.faults = None
        (result,) = self._write(self._vera().ask("What helps?", key="question"))
        assert [result.text] == [transcript.text for transcript in self.server.answers]
        assert self._chunks("question") == self.server.answers[0].chunks

    def test_two_writers_of_one_stream_double_nothing(self) -> None:
        async def race() -> list[ssepipe.Result]:
            return await asyncio.gather(*(self._novo().run("run_sample").into(sink) for sink in sinks))

        shared = self.make_sink()
        sinks = [shared, shared, self.make_sink()]
        assert [result.status for result in _wait(race())] == ["completed"] * 3
        assert self._chunks("run_sample") == self.server.transcript("run_sample").chunks


def _wait(work: Awaitable[T]) -> T:
    """A sink that never lets go of a stream fails its test instead of hanging it."""
    return ssepipe.wait(asyncio.wait_for(work, 60))
