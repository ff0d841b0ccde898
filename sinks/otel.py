"""Streams as OpenTelemetry traces and metrics, under the semantic conventions for generative AI."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import attrs

from ssepipe.operators.answer.result import Result
from ssepipe.operators.answer.timeline import Span
from ssepipe.operators.chunks import Chunk
from ssepipe.operators.protocol import registry
from ssepipe.operators.values import json_text
from ssepipe.operators.values.errors import UsageError
from ssepipe.operators.values.extras import needs_extra
from ssepipe.operators.values.info import StreamInfo
from ssepipe.sinks.base import Batch, Measure, Meter
from ssepipe.sinks.tables import RESULTS, Table, result_rows, storable
from ssepipe.sinks.tables.result_rows import tool_spans
from ssepipe.sinks.tables.schema import TOOL_CALLS

with needs_extra("otel"):
    from opentelemetry import context, metrics, trace

_Attributes = dict[str, Any]
_RUNS_REMEMBERED = 4096
_SECONDS = [0.01 * 2**power for power in range(14)]  # the default buckets are meant for milliseconds

# The run's attributes, and the columns of `results` that fill them.
_FROM_RESULTS = {
    "gen_ai.agent.id": "agent_id",
    "gen_ai.conversation.id": "thread_id",
    "gen_ai.response.id": "message_id",
    "gen_ai.usage.input_tokens": "input_tokens",
    "gen_ai.usage.output_tokens": "output_tokens",
    "gen_ai.usage.cache_read.input_tokens": "cache_read_tokens",
    **{
        f"ssepipe.{column}": column
        for column in ("stream_id", "parent_id", "run_id", "request_id", "status", "cost_cents", "reconnects")
    },
}


@attrs.define
class _Run:
    info: StreamInfo
    caller: context.Context
    parent: "_Run | None"
    counted_as: _Attributes
    span: trace.Span | None = None


class OpenTelemetry(Meter):
    """Emits a span for each stream when it stops, with its steps, tool calls, pauses and reconnects below it.

    It also keeps metrics: open streams, reconnects, the time to the first token, and the lag of the other sinks.
    Without a `tracer_provider` or a `meter_provider` it uses the global one. Only with `content=True` do spans hold
    the question, the answer, and the tools' inputs and outputs.
    """

    def __init__(
        self,
        tracer_provider: trace.TracerProvider | None = None,
        *,
        meter_provider: metrics.MeterProvider | None = None,
        content: bool = False,
    ) -> None:
        meter = metrics.get_meter("ssepipe", meter_provider=meter_provider)

        def histogram(name: str, description: str) -> Callable[[float, _Attributes], None]:
            return meter.create_histogram(name, "s", description, explicit_bucket_boundaries_advisory=_SECONDS).record

        self._open_streams = meter.create_up_down_counter("ssepipe.streams.open", "{stream}", "Streams being read")
        self._instruments: dict[Measure, Callable[[float, _Attributes], None]] = {
            "reconnects": meter.create_counter("ssepipe.reconnects", "{request}", "Requests after the first").add,
            "time_to_first_token": histogram("ssepipe.time_to_first_token", "From a stream's start to its first text"),
            "sink_lag": histogram("ssepipe.sink.lag", "From a chunk's arrival until a sink has written it"),
        }
        self._tracer = trace.get_tracer("ssepipe", tracer_provider=tracer_provider)
        self._content = content
        self._runs: dict[str, list[_Run]] = {}  # by stream id, which several readers may share
        # A worker may be read after its run has stopped.
        self._stopped: OrderedDict[str, trace.SpanContext] = OrderedDict()

    async def open(self, stream: StreamInfo) -> None:
        # A coroutine, since the caller's current span is not known on the sink's thread.
        parent = next(iter(self._runs.get(stream.parent_id or "", ())), None)
        stopped = self._stopped.get(stream.parent_id or "")
        caller = trace.set_span_in_context(trace.NonRecordingSpan(stopped)) if stopped else context.get_current()
        self._runs.setdefault(stream.stream_id, []).append(
            run := _Run(stream, caller, parent, _service(stream.dialect))
        )
        self._open_streams.add(1, run.counted_as)

    def measure(self, what: Measure, value: float, stream: StreamInfo, sink: object) -> None:
        attributes = _service(stream.dialect) if sink is None else {"ssepipe.sink": type(sink).__name__}
        self._instruments[what](value, attributes)

    async def write(self, batch: Batch[Chunk]) -> None:
        self._runs[batch.stream.stream_id][0].info = batch.stream  # a store may know of an earlier start

    async def close(self, result: Result) -> None:
        runs = self._runs[result.stream_id]
        run = runs.pop(0)
        self._open_streams.add(-1, run.counted_as)
        if not runs:
            del self._runs[result.stream_id]
        if result.info.status:
            run.info = result.info
            span = self._begin(run)
            self._stopped[result.stream_id] = span.get_span_context()
            if len(self._stopped) > _RUNS_REMEMBERED:
                self._stopped.popitem(last=False)
            await asyncio.to_thread(self._emit, span, result)  # an exporter may block

    def _begin(self, run: _Run) -> trace.Span:
        """Start the run's span, unless one of its workers has needed it already."""
        if run.span is None:
            parent = trace.set_span_in_context(self._begin(run.parent)) if run.parent else run.caller
            start = _nanoseconds(run.info.started_at or time.time())
            attributes = _operation("invoke_agent", run.info)
            run.span = self._tracer.start_span("invoke_agent", parent, trace.SpanKind.CLIENT, attributes, None, start)
        return run.span

    def _emit(self, run: trace.Span, result: Result) -> None:
        [row] = _records(RESULTS, result)
        end = result.ended_at if result.ended_at and result.status.whole else time.time()
        calls = dict(zip(map(id, tool_spans(result)), _records(TOOL_CALLS, result), strict=True))
        for span in result.timeline:
            name, attributes = self._describe(span, calls.get(id(span)), result.info)
            attributes |= {"gen_ai.conversation.id": row["thread_id"], "ssepipe.unfinished": span.end is None or None}
            parent = trace.set_span_in_context(run)
            child = self._tracer.start_span(
                name, parent, attributes=_given(attributes), start_time=_nanoseconds(span.start)
            )
            _end(child, attributes.get("error.type"), span.end or end)
        attributes = {name: row[column] for name, column in _FROM_RESULTS.items()}
        attributes |= _operation("invoke_agent", result.info)
        attributes["gen_ai.response.finish_reasons"] = row["finish_reason"] and [row["finish_reason"]]
        attributes["error.type"] = None if result.status.whole else row["error_code"] or row["status"]
        if self._content:
            reason = row["finish_reason"] or ("stop" if result.status.whole else "error")
            attributes["gen_ai.input.messages"] = row["question"] and _messages("user", row["question"])
            attributes["gen_ai.output.messages"] = _messages("assistant", row["text"], finish_reason=reason)
        run.set_attributes(_given(attributes))
        _end(run, attributes["error.type"], end)

    def _describe(self, span: Span, call: _Attributes | None, info: StreamInfo) -> tuple[str, _Attributes]:
        if span.kind == "step":
            return "chat", _operation("chat", info)
        if span.kind != "tool":  # its label may be the user's or the model's words
            return span.kind, {"ssepipe.label": storable(span.label) if self._content else None}
        name = storable(str(span.label))
        attributes: _Attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": storable(span.key),
            "ssepipe.state": call["state"] if call else "withdrawn",
        }
        if call and call["failed"]:
            attributes["error.type"] = call["error_code"] or "tool_error"
        if call and self._content:
            attributes |= {"gen_ai.tool.call.arguments": call["input"], "gen_ai.tool.call.result": call["output"]}
        return f"execute_tool {name}", attributes


def _records(table: Table, result: Result) -> Iterator[_Attributes]:
    return (dict(zip(table.names, row, strict=True)) for row in result_rows(table, result))


def _operation(name: str, info: StreamInfo) -> _Attributes:
    return {"gen_ai.operation.name": name, **_service(info.dialect)}


@cache
def _service(name: str) -> _Attributes:
    try:
        dialect = registry.named(name)
    except UsageError:  # a dialect that its user passes by value
        dialect = None
    return {"gen_ai.provider.name": (dialect and dialect.provider) or name}


def _messages(role: str, text: str, **more: str) -> str:
    return json_text.dump([{"role": role, "parts": [{"type": "text", "content": text}], **more}]).decode()


def _given(attributes: _Attributes) -> _Attributes:
    return {name: value for name, value in attributes.items() if value is not None}


def _end(span: trace.Span, error_type: str | None, at: float) -> None:
    if error_type:
        span.set_status(trace.StatusCode.ERROR)  # without the service's message, which may quote the question
    span.end(_nanoseconds(at))


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1e6) * 1000
