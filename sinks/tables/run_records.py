"""The rows and cells that come from the state of a Novo run."""

from typing import Any

from ssepipe.operators.answer.result import Result
from ssepipe.operators.dialects.novo.timing import instant
from ssepipe.sinks.tables.records import Records, fields, usage_fields


def service_times(result: Result) -> dict[str, Any]:
    """The run's own instants, for `results`."""
    if result.run is None:
        return {}
    meta, turn = result.run.meta, result.run.first_turn
    return {
        "service_started_at": instant(meta.started_at) if meta else None,
        "service_first_token_at": instant(turn.perf.first_token_at) if turn and turn.perf else None,
    }


def turns(result: Result) -> Records:
    """The table `turns`."""
    for index, turn in enumerate(result.turns):
        record = {
            "turn_index": index,
            **fields(turn, "status", "charge_id", "degraded"),
            **usage_fields(turn.usage),
            "model": turn.model_label,
            "finish_reason": turn.model_finish_reason,
        }
        if perf := turn.perf:
            record |= {
                "output_ms": perf.real_stream_ms,
                "tokens_per_second": perf.decode_tps,
                "timings": perf.raw,
                "service_started_at": instant(perf.turn_started_at),
                "service_first_token_at": instant(perf.first_token_at),
            }
        yield record


def pauses(result: Result) -> Records:
    """The table `pauses`."""
    spans = {span.key: span for span in result.timeline if span.kind == "pause"}
    for index, pause in enumerate(result.run.pauses if result.run else ()):
        record = {
            "pause_index": index,
            "pause_id": pause.id,
            "status": "open",
            "request": pause.request and pause.request.raw,
            **fields(pause, "kind", "tool_name"),
            **fields(pause.opened or pause.closed, "tool_call_id", "worker_ref"),
        }
        if closed := pause.closed:
            record |= fields(closed, "status", "approved", "reason", "resolution")
            record["service_resolved_at"] = instant(closed.resolved_at)
        if span := spans.get(pause.opened.key if pause.opened else ""):
            record |= {"started_at": span.start, "ended_at": span.end}
        yield record
