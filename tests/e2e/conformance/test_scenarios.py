"""What the services may send over real sockets, and the one right outcome of each."""

import contextlib

import pytest
from support import scenarios
from support.scripted import API_KEY, serving

import ssepipe

CASES = [*scenarios.MARKUP, *scenarios.VERA, *scenarios.NOVO, *scenarios.AI_SDK, *scenarios.EARNED]


def open_stream(case, url):
    options = {"retry": ssepipe.Retry(attempts=3, max_delay=0.02), "idle_timeout": case.idle_timeout}
    if case.client == "ai-sdk":
        return ssepipe.AiSdk(f"{url}/api/chat", **options).ask("question")
    if case.client == "vera":
        return ssepipe.Vera(API_KEY, url, **options).ask("question")
    return ssepipe.Novo(API_KEY, url, **options).run("run_1")


@pytest.mark.parametrize("consumer", ["iterated", "result only", "recorded"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
async def test_scenario(case, consumer, tmp_path):
    capture, error = tmp_path / "capture.sse", None
    async with serving(lambda n, _: case.replies[min(n, len(case.replies) - 1)]) as (url, seen):
        stream, deltas = open_stream(case, url), []
        if consumer == "iterated":
            with contextlib.suppress(ssepipe.StreamError):
                async for chunk in stream:
                    deltas += [chunk.delta] if chunk.type == "text-delta" else []
            assert case.withdraws_text or "".join(deltas) == case.text
        try:
            result = await stream.into(*[capture] * (consumer == "recorded"))
        except ssepipe.StreamError as raised:
            result, error = raised.partial, raised

    assert result.status in case.status.split("|")
    assert (error is None) == result.status.whole
    assert result.text == case.text
    if case.requests is not None:
        assert [f"{method} {headers.get('last-event-id', '')}".strip() for method, _, headers in seen] == case.requests
    if case.citations is not None:
        found = [(c.claim.rstrip("."), [source.source_id for source in c.sources]) for c in result.citations]
        assert found == [(claim.rstrip("."), ids) for claim, ids in case.citations]
        assert all(result.text[c.start : c.end] == c.claim for c in result.citations)
    if case.parts is not None:
        types = [part["type"] for part in result.message.parts]
        assert [kind for kind in types if not kind.startswith(("data-", "step-start"))] == case.parts
    if error:
        assert case.error_mentions in str(error)
        assert API_KEY not in f"{error} {error!r} {error.__cause__!r}"
    if consumer == "recorded":
        replayed = await ssepipe.replay(capture).result(check=False)
        assert (replayed, replayed.thread_id) == (result, result.thread_id)
