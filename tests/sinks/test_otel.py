import asyncio
import json

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from opentelemetry.trace import SpanKind, StatusCode

import ssepipe
from ssepipe.sinks import OpenTelemetry
from ssepipe.testing import Cut, answer, novo, run, text, tool

CONVENTIONS = {value for name, value in vars(gen_ai_attributes).items() if name.startswith("GEN_AI_")}


@pytest.fixture
def exporter():
    return InMemorySpanExporter()


@pytest.fixture
def provider(exporter):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider


def named(exporter, prefix):
    return [span for span in exporter.get_finished_spans() if span.name.startswith(prefix)]


async def test_a_run_is_a_trace_below_the_callers_span(sse_server, provider, exporter):
    sse_server.faults = [Cut()]
    async with ssepipe.Novo() as client:
        with provider.get_tracer("app").start_as_current_span("request") as request:
            result = await client.run("run_sample").into(OpenTelemetry(provider))
    [root] = named(exporter, "invoke_agent")
    assert (root.parent, root.kind, root.status.is_ok) == (request.get_span_context(), SpanKind.CLIENT, True)
    assert root.attributes["gen_ai.provider.name"] == "novo"
    assert root.attributes["gen_ai.conversation.id"] == result.thread_id
    assert root.attributes["gen_ai.usage.input_tokens"] == result.usage.input_tokens
    types = [chunk["type"] for chunk in sse_server.transcript("run_sample").chunks]
    assert len(named(exporter, "chat")) == types.count("start-step")
    assert len(named(exporter, "pause")) == len(named(exporter, "reconnect")) == 1
    tools = [span for span in named(exporter, "execute_tool") if span.attributes["ssepipe.state"] != "withdrawn"]
    assert [(span.name, span.attributes["gen_ai.tool.call.id"], span.status.is_ok) for span in tools] == [
        (f"execute_tool {call.name}", call.id, call.error is None) for call in result.tool_calls
    ]
    for span in named(exporter, ("chat", "execute_tool", "pause", "reconnect", "worker")):
        assert span.parent == root.context
        assert root.start_time <= span.start_time <= span.end_time <= root.end_time


async def test_content_is_left_out_unless_asked_for(sse_server, provider, exporter):
    failure = {"type": "error", "errorText": "secret error"}
    calls = tool("find", {"q": "secret in"}, "secret out"), tool("fail", {}, error="secret reason", id="other")
    sse_server.add_answer(answer(*calls, "secret answer", failure))
    async with ssepipe.AiSdk(sse_server.chat_url) as chat:
        await chat.ask("secret question").into(OpenTelemetry(provider), check=False)
        [root] = named(exporter, "invoke_agent")
        assert (root.status.status_code, root.attributes["error.type"]) == (StatusCode.ERROR, "failed")
        assert not any("secret" in span.to_json() for span in exporter.get_finished_spans())
        exporter.clear()
        await chat.ask("secret question").into(OpenTelemetry(provider, content=True), check=False)
    [root], [call] = named(exporter, "invoke_agent"), named(exporter, "execute_tool find")
    assert json.loads(root.attributes["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": "secret question"}]}
    ]
    assert json.loads(root.attributes["gen_ai.output.messages"])[0]["parts"][0]["content"] == "secret answer"
    assert json.loads(call.attributes["gen_ai.tool.call.arguments"]) == {"q": "secret in"}
    assert json.loads(call.attributes["gen_ai.tool.call.result"]) == "secret out"


async def test_attribute_names_are_those_of_the_conventions(sse_server, provider, exporter):
    async with ssepipe.Novo() as client, ssepipe.Vera() as vera:
        sink = OpenTelemetry(provider, content=True)
        await asyncio.gather(client.run("run_sample").into(sink), vera.ask("Why?").into(sink))
    names = {name for span in exporter.get_finished_spans() for name in span.attributes if name.startswith("gen_ai")}
    assert len(names) >= 14
    assert names <= CONVENTIONS


async def test_a_withdrawn_call_is_marked_and_shows_no_content(sse_server, provider, exporter):
    restart = novo("model-step-restart", attempt=2, supersededToolCallIds=["c"])
    sse_server.add_run("r", run(tool("first", {}, 1, id="c"), restart, tool("second", {}, 2, id="c"), text("Done.")))
    async with ssepipe.Novo() as client:
        await client.run("r").into(OpenTelemetry(provider, content=True))
    calls = [span.attributes for span in named(exporter, "execute_tool")]
    assert [(call["ssepipe.state"], call.get("gen_ai.tool.call.result")) for call in calls] == [
        ("withdrawn", None),
        ("output-available", "2"),
    ]


async def test_workers_are_below_their_run_and_add_no_tokens(sse_server, provider, exporter):
    async with ssepipe.Novo() as client:
        await client.tree("run_sample").into(OpenTelemetry(provider))
    spans = {span.attributes["ssepipe.stream_id"]: span for span in named(exporter, "invoke_agent")}
    root = spans.pop("run_sample")
    assert [span.parent for span in spans.values()] == [root.context] * 3
    assert not any("gen_ai.usage.input_tokens" in span.attributes for span in spans.values())
