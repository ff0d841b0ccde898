"""What a stream tells whoever operates it: logs, metrics, and which states are history."""

import asyncio
import logging

import attrs
import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from support.raw_server import QUICK

import ssepipe
from ssepipe import novo as runs
from ssepipe.sinks import OpenTelemetry
from ssepipe.testing import Cut, Refuse, Stall, answer, novo, run, worker


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


async def test_trouble_is_logged_with_ids_and_without_content(sse_server, tmp_path, caplog):
    class Broken:
        def write(self, batch):
            raise ValueError("confidential row")

    caplog.set_level(logging.DEBUG, "ssepipe")
    sse_server.add_answer(answer("confidential answer", {"type": "error", "errorText": "confidential error"}))
    sse_server.faults = [Cut(frames=2), Refuse(503, retry_after=0)]
    with pytest.raises(ssepipe.SinkError) as failed:
        await ssepipe.Vera(retry=QUICK).ask("confidential question", key="q\n1").into(Broken())
    for line in ["the connection broke", "HTTP 503", "the sink Broken failed", failed.value.request_id]:
        assert any(message.startswith("stream 'q\\n1': ") and line in message for message in caplog.messages), line
    assert "confidential" not in caplog.text
    assert sse_server.api_key not in caplog.text


async def test_a_lock_wait_is_logged_once(sse_server, tmp_path, caplog):
    caplog.set_level(logging.INFO, "ssepipe")
    sse_server.faults = [Stall()]
    first, second = (ssepipe.Novo().run("run_sample") for _ in range(2))
    holding = asyncio.create_task(first.into(tmp_path / "runs.sqlite", check=False))
    await until(lambda: sse_server.requests)
    waiting = asyncio.create_task(second.into(tmp_path / "runs.sqlite"))
    await until(lambda: "waiting" in caplog.text)
    await asyncio.sleep(0.25)
    await first.aclose()
    await asyncio.gather(holding, waiting)
    assert (caplog.text.count("is locked"), caplog.text.count("was free after")) == (1, 1)


@pytest.fixture
def metered():
    """A sink, and a function that gives its metrics' points by name."""
    reader = InMemoryMetricReader()

    def points():
        [scope] = reader.get_metrics_data().resource_metrics[0].scope_metrics
        return {metric.name: metric.data.data_points for metric in scope.metrics}

    return OpenTelemetry(meter_provider=MeterProvider([reader], shutdown_on_exit=False)), points


async def test_metrics_are_kept_while_a_stream_runs(sse_server, tmp_path, metered):
    (sink, points), store = metered, tmp_path / "runs.sqlite"
    sse_server.faults = [Cut(0.9), Refuse(503), Stall(0)]
    stream = ssepipe.Novo(retry=QUICK).run("run_sample")
    writing = asyncio.create_task(stream.into(store, sink, check=False))
    await until(lambda: len(sse_server.requests) == 3 and "ssepipe.sink.lag" in points())
    assert [points()[f"ssepipe.{name}"][0].value for name in ("streams.open", "reconnects")] == [1, 2]
    await stream.aclose()
    await writing
    await ssepipe.Novo().run("run_sample").into(store, sink)
    [opened], [first_token], [lag] = (
        points()[f"ssepipe.{n}"] for n in ("streams.open", "time_to_first_token", "sink.lag")
    )
    assert (opened.value, opened.attributes) == (0, {"gen_ai.provider.name": "novo"})
    assert (first_token.count, lag.attributes) == (1, {"ssepipe.sink": "SQLite"})  # stored text is no first token
    assert 0 < first_token.sum < 100
    assert 0 < lag.max < 100


async def test_the_provider_is_the_dialects_and_is_not_guessed_from_its_name(sse_server, metered):
    sink, points = metered
    sse_server.add_run("run_1", run("Done."), workers={"w": worker("Checked.")})
    own = ssepipe.AiSdk()
    own.dialect = attrs.evolve(own.dialect, name="night-worker")
    for stream in (ssepipe.Novo().worker("run_1", "w"), own.ask("Hello"), ssepipe.OpenAIChat("m").ask("Hello")):
        await stream.into(sink)
    providers = [point.attributes["gen_ai.provider.name"] for point in points()["ssepipe.streams.open"]]
    assert providers == ["novo", "night-worker", "openai"]


async def test_after_a_restart_only_a_pause_that_is_still_open_is_news(sse_server, tmp_path):
    request = {"request": {"kind": "approval_request"}}
    pauses = [novo("input-requested", "a", **request), novo("input-resolved", "a", status="resolved")]
    script = run([*pauses, novo("input-requested", "b", **request)])
    for chunk in script[2:5]:
        chunk["data"]["id"] = chunk["id"]
    sse_server.add_run("run_1", script)
    sse_server.faults = [Stall(frames=5), Stall(0)]

    async def alerts():
        stream, alerted = ssepipe.Novo().run("run_1"), {}
        stored = stream.into(tmp_path / "runs.sqlite", check=False)
        async for state in stream.pipe(runs.run_states()):
            alerted |= {pause.id: None for pause in state.open_pauses if not state.from_store}
            if "b" in alerted:
                break
        await stream.aclose()
        await stored
        return list(alerted)

    assert await alerts() == ["a", "b"]
    assert await alerts() == ["b"]
