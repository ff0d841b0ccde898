"""An answer is completed only with evidence of its beginning, of one identity, and of a normal end."""

import io

import pytest
from support.scenarios import FINISH, META, OPENING, START, STEP, STEP_END, WHOLE, delta, terminal, vera, vera_cut
from support.scripted import DONE, Reply, frame, replying, serving, text_block, wire

import ssepipe
from ssepipe import operators as op

QUICK = ssepipe.Retry(attempts=3, first_delay=0.001, max_delay=0.01)
GONE = Reply(status=204)
END = {"type": "text-end", "id": "txt-0"}


async def replayed(data, dialect=None):
    result = await ssepipe.replay(io.BytesIO(data), dialect).result(check=False)
    return result.status, result.text


def meta(**fields):
    return {"type": "data-novo-run-meta", "data": fields}


def worker(ref, text, *end):
    opening = {"type": "data-novo-worker-meta", "data": {"rootRunId": "r", "workerRef": ref}}
    return wire(opening, *OPENING[1:], *map(delta, text), *end, first_id=0)


OTHER = vera(*text_block("Fast.")).body.replace(b'"m1"', b'"m2"')
NOT_WHOLE = {
    "a run from its middle": (wire(*OPENING[1:], delta("a"), terminal(), first_id=7), "novo", "a"),
    "a run with a gap": (wire(META, delta("a"), terminal(), first_id=0), "novo", "a"),
    "two runs without headers": (
        wire(meta(runId="a"), *OPENING[1:], delta("Always "), first_id=0)
        + wire(meta(runId="b"), *OPENING[1:], delta("Never "), delta("crush."), terminal(), first_id=0),
        None,
        "Always ",
    ),
    "two workers": (
        worker("w1", "a") + worker("w2", "xy", {"type": "data-novo-worker-terminal", "data": {"status": "completed"}}),
        None,
        "a",
    ),
    "an answer without its start": (wire(STEP, *text_block("b", id="text-2"), FINISH) + DONE, "vera", "b"),
    "only the last chunks": (wire(STEP_END, FINISH) + DONE, "ai-sdk", ""),
    "another answer after a cut": (vera_cut("Take ").body + OTHER, "vera", "Take "),
    "another answer after the end": (WHOLE.body + OTHER, "vera", "Take with food."),
    "another stock answer after the end": (WHOLE.body + OTHER, "ai-sdk", "Take with food."),
    "two answers without ids": (wire(*text_block("a")) + DONE + wire(*text_block("b")) + DONE, "ai-sdk", "a"),
    "a stock answer inside a cut one": (vera_cut("Take ").body + OTHER, "ai-sdk", "Take Fast."),
}


@pytest.mark.parametrize("name", NOT_WHOLE)
async def test_a_capture_that_is_not_one_whole_answer(name):
    data, dialect, kept = NOT_WHOLE[name]
    assert await replayed(data, dialect) == ("incomplete", kept)


@pytest.mark.parametrize("dialect", ["vera", "ai-sdk"])
async def test_an_answer_that_was_saved_twice_is_read_once(dialect):
    assert await replayed(WHOLE.body * 2, dialect) == ("completed", "Take with food.")


@pytest.mark.parametrize("ids", [[7, 7, 7, 7, 7, 7], [40, 3, 17, 2, 99, 1], [0, 1, 2, 0, 1, 2]])
async def test_a_guessed_dialect_promises_nothing_of_its_ids(ids):
    chunks = [*text_block("Do ", "not ", "take it."), FINISH]
    assert await replayed(b"".join(map(frame, chunks, ids))) == ("completed", "Do not take it.")


async def test_a_capture_without_blank_lines_names_the_cause():
    with pytest.raises(ssepipe.ProtocolError, match="no blank line"):
        await ssepipe.replay(io.BytesIO(WHOLE.body.replace(b"\n\n", b"\n"))).result()


async def test_another_protocol_is_named_and_not_retried():
    async with replying(Reply(wire({"type": "token", "value": "Hi"}))) as (url, seen):
        with pytest.raises(ssepipe.ProtocolError, match=r"knows none.*'token'"):
            await ssepipe.AiSdk(url, retry=QUICK).ask("?").result()
    assert len(seen) == 1


async def test_merged_streams_may_overlap():
    one, two = text_block("a", "c", id="1"), text_block("b", id="2")
    body = wire(START, *one[:2], {"type": "start", "messageId": "m2"}, *two, FINISH, *one[2:], FINISH) + DONE
    assert await replayed(body, "ai-sdk") == ("completed", "acb")


async def test_a_tail_stays_one_in_a_store_and_in_a_recording(tmp_path):
    store, capture = tmp_path / "s.sqlite", tmp_path / "c.sse"
    tail = Reply(wire(START, delta("eat."), END, FINISH) + DONE)
    async with replying(Reply(b": hello\n\n", end="cut"), tail) as (url, _):
        client = ssepipe.Vera("k", url, retry=QUICK)
        first = await client.ask("?", key="k").into(store, capture, check=False)
        again = await client.ask("?", key="k").into(store, check=False)
    assert (first.status, first.text) == ("incomplete", "eat.")
    assert first == again == ssepipe.load(store, "k") == await ssepipe.replay(capture).result(check=False)


async def test_the_response_to_our_question_needs_no_start_in_a_store_either(tmp_path):
    async with replying(Reply(wire(delta("Hi"), FINISH) + DONE)) as (url, _):
        result = await ssepipe.Vera("k", url).ask("?", key="k").into(tmp_path / "s.sqlite")
    assert ssepipe.load(tmp_path / "s.sqlite", "k") == result


@pytest.mark.parametrize("client", ["vera", "ai-sdk"])
async def test_a_follow_up_that_was_cut_before_its_start_takes_no_replay(client):
    async with replying(Reply(b": hello\n\n", end="cut"), WHOLE) as (url, seen):
        if client == "vera":
            stream = ssepipe.Vera("k", url, retry=QUICK).ask("And then?", thread_id="thread_1")
        else:
            stream = ssepipe.AiSdk(url, retry=QUICK).ask("And then?", history=[{"role": "user", "parts": []}])
        assert ((await stream.result(check=False)).status, len(seen)) == ("incomplete", 1)


@pytest.mark.parametrize(
    ("connections", "printed"),
    [
        (["5=a 5=b 6=c x=d x=e"], "abcde"),
        (["5=a 5=a"], "aa"),
        (["5=a", "5=a 5=a"], "aa"),
        (["40=a 3=b 17=c"], "abc"),
        (["0=a 1=b", "0=c 1=d 2=e"], "abcde"),
        (["1=a 2=b", "2=b 3=c", "1=a 2=b 3=c 4=d"], "abcd"),
    ],
)
async def test_a_feed_loses_no_event(connections, printed):
    events = [[event.encode().split(b"=") for event in sent.split()] for sent in connections]
    replies = [Reply(b"".join(b"id: %s\ndata: %s\n\n" % tuple(event) for event in sent)) for sent in events]
    async with replying(*replies, GONE) as (url, _):
        feed = ssepipe.from_http(url).pipe(op.frame(), op.reconnect_on_eof(retry=QUICK), op.dedupe_by_cursor())
        assert "".join([event.data async for event in feed]) == printed


CHUNKS = [START, *text_block(*"abcdef"), FINISH]
MINE = ssepipe.Dialect(name="mine", durable=True)


@pytest.mark.parametrize("spelling", ["e-{}", "{:03}"])
async def test_ids_of_any_form_resume_from_a_store(tmp_path, spelling):
    ids = [spelling.format(n) for n in range(len(CHUNKS))]

    def one_at_a_time(_, headers):
        at = ids.index(headers["last-event-id"]) + 1 if "last-event-id" in headers else 0
        return Reply(frame(CHUNKS[at], ids[at]))

    async with serving(one_at_a_time) as (url, seen):
        for retry in (ssepipe.Retry(attempts=0), ssepipe.Retry(attempts=0), QUICK):
            stream = ssepipe.Client(retry=retry).open(ssepipe.Request("GET", url), MINE, key="k")
            result = await stream.into(tmp_path / "s.sqlite", check=False)
    assert (result.status, result.text, len(seen)) == ("completed", "abcdef", len(CHUNKS))


@pytest.mark.parametrize(
    "replies",
    [
        [wire(*CHUNKS[:4]), wire(*CHUNKS)],
        [wire(*CHUNKS[:3], first_id=0) + wire(*CHUNKS[3:5]), wire(*CHUNKS[3:])],
    ],
    ids=["no ids", "none on the last events"],
)
async def test_what_is_sent_again_without_an_id_is_not_doubled(replies):
    async with replying(*map(Reply, replies)) as (url, _):
        assert (await ssepipe.Client(retry=QUICK).open(ssepipe.Request("GET", url), MINE).result()).text == "abcdef"


async def test_a_replay_from_beyond_the_window_is_an_error():
    async with replying(Reply(wire(*CHUNKS[:6], first_id=0)), Reply(wire(*CHUNKS, first_id=0))) as (url, _):
        client = ssepipe.Client(retry=QUICK, limits=ssepipe.Limits(dedupe_window=2))
        with pytest.raises(ssepipe.Incomplete, match="dedupe_window") as raised:
            await client.open(ssepipe.Request("GET", url), MINE).result()
    assert raised.value.partial.text == "abcd"


PART = text_block("Take ", "5 mg.")
WORKFLOWS = {
    "an ended part twice": ([START, STEP, *PART, *PART, STEP_END, FINISH], "Take 5 mg."),
    "an open part from its start": ([START, STEP, *PART[:2], *PART, STEP_END, FINISH], "Take 5 mg."),
    "only a part's start twice": ([START, STEP, *PART[:2], PART[0], *PART[2:], STEP_END, FINISH], "Take 5 mg."),
    "an id used by the next step": ([START, STEP, *PART, STEP_END, STEP, *PART, STEP_END, FINISH], "Take 5 mg." * 2),
}


@pytest.mark.parametrize("name", WORKFLOWS)
async def test_a_workflow_part_counts_once_wherever_a_run_stops(name, tmp_path):
    chunks, text = WORKFLOWS[name]
    for stop in range(1, len(chunks)):

        def reply(n, _, stop=stop):
            start = int(seen[-1][1].partition("startIndex=")[2] or 0)
            return Reply(wire(*chunks[start : None if n else stop]))

        async with serving(reply) as (url, seen):
            for retry in (ssepipe.Retry(attempts=0), QUICK):
                stream = ssepipe.Workflow(url, retry=retry).run(f"run_{stop}")
                result = await stream.into(tmp_path / "s.sqlite", check=False)
        assert (result.status, result.text) == ("completed", text)


async def test_a_workflow_that_resumes_with_a_second_start_is_incomplete():
    async with replying(Reply(wire(*CHUNKS[:4])), Reply(wire(*CHUNKS))) as (url, _):
        result = await ssepipe.Workflow(url, retry=QUICK).run("run_1").result(check=False)
    assert (result.status, result.text) == ("incomplete", "ab")


FIRST, SECOND = wire(START, *text_block("Take it"), FINISH), wire(START, *text_block(" with food.", id="1"), FINISH)


@pytest.mark.parametrize("end", ["cut", "close"])
async def test_a_cut_inside_the_frame_after_a_finish_is_not_the_end(end, tmp_path):
    cut = Reply(FIRST + SECOND[:12], **({"end": end} if end == "cut" else {}))
    async with replying(cut, GONE, Reply(FIRST + SECOND + DONE)) as (url, _):
        client = ssepipe.AiSdk(url, retry=QUICK)
        first = await client.ask("?", key="k").into(tmp_path / "s.sqlite", check=False)
        assert first == ssepipe.load(tmp_path / "s.sqlite", "k")
        again = await client.ask("?", key="k").into(tmp_path / "s.sqlite")
    assert (first.status, first.text, again.text) == ("incomplete", "Take it", "Take it with food.")


@pytest.mark.parametrize("size", range(len(DONE)))
async def test_a_cut_inside_the_sentinel_loses_nothing(size):
    assert await replayed(FIRST + DONE[:size], "ai-sdk") == ("completed", "Take it")
