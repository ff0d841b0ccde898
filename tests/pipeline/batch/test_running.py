import asyncio
import contextlib
import subprocess
import sys
import threading

import pytest

import ssepipe
from ssepipe.sinks.writing.shared import SharedSink
from ssepipe.testing import Cut, Refuse, Stall, answer, cite, paper, sources

QUESTIONS = [f"What about case {number}?" for number in range(12)]


def statuses(results):
    return [result.status for result in results]


async def test_results_keep_the_order_of_the_input(server, vera):
    server.faults = [Stall(seconds=0.1), Cut(), None, Stall(seconds=0.05)]
    results = await vera.ask_many(QUESTIONS, concurrency=4)
    meant = {answer.question: answer.text for answer in server.answers}
    assert [result.text for result in results] == [meant[question] for question in QUESTIONS]
    assert len(server.answers) == len(QUESTIONS)
    assert repr(results) == "<Results: 12 completed>"


async def test_every_input_has_a_row(server, vera):
    server.faults = lambda request: Refuse(400) if request.question == "Bad?" else None
    questions = ["Same?", "", "Bad?", None, "[stop]", "[error]", "  ", float("nan"), "Same?", object()]
    results = await vera.ask_many(questions)
    assert results.counts == {"completed": 2, "declined": 1, "failed": 7}
    assert results[0].status == results[8].status == "completed"
    assert results[1].error == "the row has no question"
    assert len({result.stream_id for result in results}) == len(questions)
    assert len(server.requests) == 5


async def test_an_empty_batch_has_empty_tables(vera):
    results = await vera.ask_many([])
    assert repr(results) == "<Results: no rows>"
    assert results.to_pandas().empty and "status" in results.to_pandas()


@pytest.mark.parametrize("is_async", [False, True])
async def test_an_iterator_is_read_only_as_slots_come_free(vera, is_async):
    ahead, closed = [], []

    class Counting(ssepipe.sinks.Sink):
        async def write(self, batch): ...

        async def close(self, result):
            closed.append(result)

    def plain():
        for place, question in enumerate(QUESTIONS, 1):
            ahead.append(place - len(closed))
            yield question

    async def awaited():
        for question in plain():
            yield question

    results = await vera.ask_many(awaited() if is_async else plain(), concurrency=3, into=Counting())
    assert len(results) == 12
    assert max(ahead) == 3


async def test_an_iterator_that_raises_costs_no_answer(vera):
    def questions():
        yield from QUESTIONS[:3]
        raise KeyError("mine")

    with pytest.raises(KeyError):
        await vera.ask_many(questions(), concurrency=2)
    assert len(vera.last_batch) == 3
    assert statuses(vera.last_batch[:2]) == ["completed"] * 2


@pytest.mark.parametrize("status", [401, 402])
async def test_a_refused_key_stops_the_batch_but_not_an_answer_that_is_paid_for(server, vera, status):
    faults = {QUESTIONS[0]: Stall(seconds=0.2), QUESTIONS[1]: None}
    server.faults = lambda request: faults.get(request.question, Refuse(status))
    with pytest.raises(ssepipe.Refused) as caught:
        await vera.ask_many(QUESTIONS, concurrency=2)
    assert caught.value.http_status == status
    assert statuses(caught.value.results) == ["completed", "completed", "failed"]
    assert len(server.requests) == 3
    assert "stopped" in repr(vera.last_batch)


@pytest.mark.parametrize(("other", "posts"), [(None, 3), (Refuse(401), 2)])
async def test_a_lost_answer_is_asked_again_unless_the_batch_has_stopped(server, vera, other, posts):
    server.faults = [(Stall(0.3, seconds=0.5), Cut()), other, Refuse(500, "ANSWER_NOT_SAVED")]
    with contextlib.suppress(ssepipe.Refused):
        await vera.ask_many(QUESTIONS[:2])
    assert [request.method for request in server.requests].count("POST") == posts


async def test_forbidden_questions_fail_alone_on_every_rerun(server, vera, store):
    questions = [f"Forbidden {number}?" for number in range(15)]
    server.faults = lambda request: Refuse(403) if "Forbidden" in request.question else None
    with pytest.raises(ssepipe.Refused):  # so far, it looks like the key
        await vera.ask_many([*questions, "Fine?"], concurrency=1, into=store)
    for _ in range(2):
        results = await vera.ask_many([*questions, "Fine?"], concurrency=1, into=store)
        assert statuses(results) == [*["failed"] * 15, "completed"]
    assert (await vera.ask_many(["Forbidden?", "Fine?"], repeats=12)).counts == {"completed": 12, "failed": 12}


@pytest.mark.parametrize(("size", "sent"), [(3, 3), (50, 10)])
async def test_a_key_that_is_forbidden_throughout_stops_the_batch(server, vera, size, sent):
    server.faults = Refuse(403)
    with pytest.raises(ssepipe.Refused) as caught:
        await vera.ask_many([f"Case {number}?" for number in range(size)], concurrency=1)
    assert len(server.requests) == len(caught.value.results) == sent


async def test_a_failing_sink_stops_the_paying(server, vera):
    class Full(ssepipe.sinks.Sink):
        def write(self, batch):
            raise OSError(28, "No space left on device")

    with pytest.raises(ssepipe.SinkError, match="No space") as caught:
        await vera.ask_many(QUESTIONS, concurrency=2, into=Full())
    assert len(server.answers) == 2
    assert statuses(caught.value.results) == ["completed"] * 2


class Held(SharedSink):
    def __init__(self, fails=None):
        super().__init__("held")
        self.calls, self.threads, self.fails = [], set(), fails

    def note(self, call):
        self.calls.append(call)
        self.threads.add(threading.current_thread())
        if call == self.fails:
            raise OSError(5, "Broken")

    def _finish(self):
        self.note("finish")

    def write(self, batch): ...

    def close(self, result):
        self.note("close")


async def test_sinks_are_held_open_off_the_loop(vera):
    await vera.ask_many(["One?", "", "Two?"], into=[sink := Held(), sink])
    assert sink.calls == ["close", "close", "close", "finish"]
    assert threading.current_thread() not in sink.threads


async def test_a_sink_that_its_owner_has_entered_is_left_open(vera):
    class Own(contextlib.ExitStack):
        def write(self, batch): ...

        def close(self, result): ...

    closed = []
    with Own() as sink:
        sink.callback(closed.append, True)
        await vera.ask_many(["One?"], into=sink)
        assert not closed


async def test_a_sink_that_fails_to_finish_loses_nothing(server, vera):
    with pytest.raises(ssepipe.SinkError, match="Broken") as caught:
        await vera.ask_many(QUESTIONS[:2], into=Held(fails="finish"))
    assert len(caught.value.results) == len(server.requests) == 2


async def test_cancelling_keeps_what_has_arrived_and_leaves_nothing_running(server, vera):
    server.faults = [None, None, None, Stall(), Stall()]
    batch = asyncio.create_task(vera.ask_many(QUESTIONS, concurrency=2, into=(sink := Held())))
    while len(server.answers) < 5:
        await asyncio.sleep(0.01)
    batch.cancel()
    with pytest.raises(asyncio.CancelledError):
        await batch
    assert vera.last_batch.counts == {"completed": 3, "incomplete": 2}
    assert sink.calls == [*["close"] * 5, "finish"]
    await server.until_idle()
    assert not [task for task in asyncio.all_tasks() if "Runner" in repr(task) or "Stream." in repr(task)]


async def test_closing_the_client_stops_its_batch(server, vera):
    server.faults = [Stall(), Stall()]
    batch = asyncio.create_task(vera.ask_many(QUESTIONS, concurrency=2))
    while len(server.answers) < 2:
        await asyncio.sleep(0.01)
    await vera.aclose()
    with pytest.raises(ssepipe.Incomplete, match="client was closed"):
        await batch
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"concurrency": 0}, ssepipe.UsageError),
        ({"key": "k"}, ssepipe.UsageError),
        ({"sheet": "One"}, ssepipe.UsageError),
        ({"into": "answers.unknown"}, ssepipe.UsageError),
        ({"concurency": 2}, TypeError),
    ],
)
async def test_a_mistake_in_the_call_sends_nothing(server, vera, options, error):
    with pytest.raises(error):
        await vera.ask_many(QUESTIONS, **options)
    assert not server.requests


async def test_options_reach_every_request(server, vera):
    results = await vera.ask_many(QUESTIONS[:2], suggestions=True, stream=False, labels={"arm": "a"}, keep_chunks=True)
    assert [request.json["suggestions"] for request in server.requests] == [True, True]
    assert list(results.to_pandas()["arm"]) == ["a", "a"]
    assert set(results.to_pandas("chunks").stream_id) == {result.stream_id for result in results}


async def test_a_stock_endpoint(server):
    results = await ssepipe.AiSdk(server.chat_url).ask_many(QUESTIONS[:3], concurrency=1)
    assert [result.text for result in results] == [answer.text for answer in server.answers]


async def test_many_runs(server):
    novo = ssepipe.Novo(api_key=server.api_key, base_url=server.url)
    results = await novo.run_many(["run_sample", "run_unknown", "..", "", "run_sample"])
    assert statuses(results) == ["completed", "failed", "failed", "failed", "completed"]
    assert results[0].text == results[4].text == server.transcript("run_sample").text
    assert [results[0].stream_id, results[4].stream_id] == ["run_sample", "run_sample#2"]


async def test_a_refused_key_does_not_wait_for_other_runs(server):
    server.faults = [Stall(), Refuse(401)]
    with pytest.raises(ssepipe.Refused) as caught:
        await ssepipe.Novo(api_key=server.api_key, base_url=server.url).run_many(["run_sample", "run_sample_2"])
    assert caught.value.results.counts == {"incomplete": 1, "failed": 1}


def test_blocking_use_is_silent_in_a_pipe(sse_server, capfd):
    assert ssepipe.wait(ssepipe.Vera().ask_many(QUESTIONS[:2])).counts == {"completed": 2}
    assert capfd.readouterr() == ("", "")


async def test_the_notebook_view_keeps_text_as_text_and_shows_failures(server, vera):
    questions = [*QUESTIONS, "<img src=x> $1 or $2 [error]"]
    page = (await vera.ask_many(questions))._repr_html_()
    assert "&lt;img src=x&gt;" in page and "<img" not in page
    assert "12 completed" in page and "1 failed" in page
    assert QUESTIONS[7] not in page


async def test_the_notebook_table_shows_ids_and_what_the_answer_claims(server, vera):
    server.add_answer(answer(sources(paper(1)), f"# Title\n\nLet me look.\n\n**Give** {cite('the drug', 1)} daily."))
    page = (await vera.ask_many({"case-7": "What?"}, repeats=1))._repr_html_()
    assert ">case-7<" in page and ">repeat<" in page and ">Give the drug daily.<" in page
    assert "height:8px" not in page  # the progress bar above it is the only one


def test_a_client_imports_the_batch_machinery_only_for_a_batch():
    code = "import sys; from ssepipe import Vera; print(*(m for m in sys.modules if m.startswith('ssepipe.batch.')))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["ssepipe.batch.keys"]
