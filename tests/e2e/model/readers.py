"""The ways to read a model server through ssepipe's public names, and what each must give."""

import contextlib
import io
import tempfile
from random import Random

from e2e.model.network import DONE, frame, listening
from e2e.model.servers import MOST_REQUESTS, SERVERS, Feed

import ssepipe
from ssepipe import operators as op

WHOLE = ("completed", "declined")
DIALECTS = {
    "opaque": ssepipe.Dialect(name="opaque", resumes="id", durable=True),
    "default": ssepipe.Dialect(name="default"),
    "workflow": ssepipe.Workflow.dialect,
}


def open_stream(protocol, server, url, attempts=6, **limit):
    limit |= {} if server.outage and attempts else {"attempts": attempts}
    options = {"retry": ssepipe.Retry(first_delay=0.001, max_delay=0.005, **limit)}
    if protocol == "novo":
        return ssepipe.Novo("key", url, **options).run("run_1")
    if protocol == "workflow":
        return ssepipe.Workflow(url, **options).ask("Q", key="k")
    if protocol in DIALECTS:
        return ssepipe.Client(**options).open(ssepipe.Request("GET", url), DIALECTS[protocol], key="k")
    client = ssepipe.Vera("key", url, **options) if protocol == "vera" else ssepipe.AiSdk(url, **options)
    if server.attached:
        return client.attach("thread_1", key="k")
    return client.ask("Q", key="k", **({"thread_id": "thread_1"} if server.follow_up else {}))


def never_wrong(server, result):
    """The promise: what is called whole is what the server meant."""
    if result.status in WHOLE:
        assert server.may_give_up or not server.betrayal, f"{result.status} in spite of {server.betrayal}"
        assert result.status == server.answer.status, f"{result.status}, not {server.answer.status}"
        same_text(server, result.text, server.answer.text)


def right(server, result):
    """And nothing is refused or lost without cause."""
    never_wrong(server, result)
    assert server.questions <= server.questions_allowed, "the question was asked again"
    assert len(server.sent) < MOST_REQUESTS, "it went on asking in vain"
    if not server.betrayal and not server.may_give_up:
        assert result.status == server.answer.status, f"{result.status}, not {server.answer.status}: {result.error}"
        same_text(server, result.text, server.answer.text)
    elif (
        result.status not in WHOLE
        and not {"markup", "attached to a tail", "starts_in_mid_run", "skips_ahead"} & server.traits
    ):
        # Text that came after the last break, with a right ending, may have been kept too.
        kept = (
            server.answer.texts[server.delivered :] if server.may_give_up else [server.answer.texts[server.delivered]]
        )
        assert result.text in kept, f"kept {result.text!r}, not {kept[0]!r}"


def same_text(server, got, meant):
    assert got.split() == meant.split() if "markup" in server.traits else got == meant, f"{got!r}, not {meant!r}"


async def outcome(finishing):
    try:
        result = await finishing
    except ssepipe.StreamError as error:
        assert error.partial.status not in WHOLE, f"raised {error!r} for a whole answer"
        assert "the pipeline raised" not in str(error), f"a bug: {error.__cause__!r}"
        return error.partial
    assert result.status in WHOLE, f"{result.status} raised nothing"
    return result


async def by_result(protocol, server, url):
    right(server, await outcome(open_stream(protocol, server, url).result()))


async def by_loop(protocol, server, url):
    stream, seen, raised = open_stream(protocol, server, url), [], False
    try:
        async for chunk in stream:
            seen.append(chunk)
    except ssepipe.StreamError:
        raised = True
    result = await outcome(stream.result())
    right(server, result)
    assert raised == (result.status not in WHOLE), "the loop and the result disagree"
    withdrawn = [at for at, chunk in enumerate(seen) if isinstance(chunk, ssepipe.Withdrawal)]
    text = "".join(chunk.delta for chunk in seen[max(withdrawn, default=0) :] if chunk.type == "text-delta")
    if "interleaved" in server.traits:  # deltas come in the order of arrival, and the text in that of the parts
        assert withdrawn or sorted(text.split()) == sorted(result.text.split()), f"the loop saw {text!r}"
    else:
        assert result.text.endswith(text) if withdrawn else result.text == text, f"the loop saw {text!r}"


async def by_store(protocol, server, url):
    """A job that gives up at the first fault is run again, and then once more."""
    with tempfile.TemporaryDirectory() as folder:
        store = f"{folder}/store.{'jsonl' if server.seed % 4 == 0 else 'sqlite'}"
        for attempts in (0, 6, 6):
            # A later run asks again for a lost answer only if it is told to.
            again = bool(attempts and server.loses_answer)
            result = await outcome(open_stream(protocol, server, url, attempts, ask_again=again).into(store))
            (right if attempts else never_wrong)(server, result)
            loaded = ssepipe.load(store, result.stream_id, dialect=DIALECTS.get(protocol))
            assert (loaded.status, loaded.text) == (result.status, result.text), f"the store has {loaded.status}"


async def by_recorder(protocol, server, url):
    with tempfile.TemporaryDirectory() as folder:
        live = await outcome(open_stream(protocol, server, url).into(f"{folder}/live.sse"))
        right(server, live)
        again = await outcome(ssepipe.replay(f"{folder}/live.sse", DIALECTS.get(protocol)).result())
    assert (again.status, again.text) == (live.status, live.text), f"replayed as {again.status} {again.text!r}"


async def by_capture(protocol, server, url):
    """The responses as `curl -i >>` would save them."""
    await outcome(open_stream(protocol, server, url).result())
    if server.betrayal == "previous_answer":  # only the client knows that it had asked something else
        return
    responses = [response for response in server.sent if response.status == 200]
    tidy = len(responses) == len(server.sent) and all(r.body.endswith(b"\n\n") for r in responses)
    result = await replayed(protocol, b"".join(response.head() + response.body for response in responses))
    if tidy and not server.betrayal and not server.may_give_up:
        assert result, "a good capture was refused"
        right(server, result)
    elif result:
        never_wrong(server, result)


async def by_damaged_capture(protocol, server, url):
    """Files with no headers, that hold less or more than one answer."""
    random, frames = Random(server.seed), server.frames()
    server.betrayal, server.may_give_up = None, False
    whole = b"".join(frames) + DONE
    right(server, await replayed(protocol, whole))
    if result := await replayed(protocol, whole.replace(b"\n\n", b"\n")):
        never_wrong(server, result)

    damaged = {
        "invalid JSON": whole.replace(b'"delta": "', b'"delta": ', 1),
        "a mistyped delta": whole.replace(b'"delta": "', b'"delta": 5, "was": "', 1),
        "a tail": b"".join(frames[random.choice(server.answer.positions("text-delta")) :]) + DONE,
        "a head": b"".join(frames[: random.choice(server.ends(0))]),
        "another protocol": frame({"type": "token", "value": "Hi"}, 0) + DONE,
    }
    if protocol in ("vera", "novo"):
        other = server.write(id="other")
        second = b"".join(server.frames(other) if protocol == "novo" else map(frame, other.chunks)) + DONE
        damaged |= {"two answers": whole + second, "a head and another answer": b"".join(frames[:5]) + second}
    for name, data in damaged.items():
        result = await replayed(protocol, data)
        assert not result or result.status not in WHOLE, f"{name} is {result.status}: {result.text!r}"


async def replayed(protocol, data):
    """None if the file is refused."""
    with contextlib.suppress(ssepipe.UsageError):
        return await outcome(ssepipe.replay(io.BytesIO(data), DIALECTS.get(protocol, protocol)).result())
    return None


async def by_operators(_, server, url):
    retry = ssepipe.Retry(attempts=6, first_delay=0.001, max_delay=0.005)
    events = ssepipe.from_http(url).pipe(op.frame(), op.reconnect_on_eof(retry=retry), op.dedupe_by_cursor())
    got = [event.data async for event in events]
    assert got == server.answer.chunks, f"{got}, not {server.answer.chunks}"


READERS = {
    "result": by_result,
    "loop": by_loop,
    "store": by_store,
    "recorder": by_recorder,
    "capture": by_capture,
    "damaged-capture": by_damaged_capture,
}
PAIRS = [*((protocol, reader) for protocol in SERVERS for reader in READERS), ("feed", "operators")]


async def trial(protocol, reader, seed):
    """Returns the server, and what was wrong, if anything."""
    server = SERVERS.get(protocol, Feed)(seed)
    async with listening(server) as url:
        try:
            await READERS.get(reader, by_operators)(protocol, server, url)
        except AssertionError as error:
            return server, f"{protocol} {reader} {seed}: {error} {sorted(server.traits)}"
    return server, None
