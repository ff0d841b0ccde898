"""A `Result` to the rows of every table but `chunks`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import attrs

from ssepipe.operators.answer.citations.sources import Source
from ssepipe.operators.answer.citations.values import Citation
from ssepipe.operators.answer.result import Document, Result
from ssepipe.operators.answer.timeline import Span
from ssepipe.sinks.tables.schema import CITATIONS, RESULTS, SOURCES, TOOL_CALLS, TURNS, Row, Table
from ssepipe.sinks.tables.values import cell

_Records = Iterator[dict[str, Any]]  # values by column name; a column that is left out is null
_BETWEEN_DOCUMENTS = "\n\n"


def result_rows(table: Table, result: Result) -> list[Row]:
    """The rows that one of `RESULT_TABLES` has for this result."""
    records = ({"stream_id": result.stream_id, **record} for record in _RECORDS[table](result))
    return [tuple(cell(column.type, record.get(column.name)) for column in table.columns) for record in records]


def _results(result: Result) -> _Records:
    info, (text, citations) = result.info, _answer(result)
    yield {
        **_fields(result, "status", "error", "finish_reason", "ended_at"),
        **_fields(result, "thread_id", "message_id", "request_id", "run_id", "agent_id"),
        **_fields(result, "invented_count", "unresolved_ids", "suggestions", "problems"),
        **_fields(info, "question", "error_code", "dialect", "parent_id", "started_at", "reconnects"),
        **({} if info.parent_id else _usage(result.usage)),
        "text": text,
        "duration_seconds": _duration(info.started_at, result.ended_at),
        "citation_count": len(citations),
        "documents": list(map(_document, result.documents)),
        "labels": dict(info.labels),
    }


def _answer(result: Result) -> tuple[str, list[Citation]]:
    """The text and its citations. An answer that has only documents must not look empty, so they stand in."""
    if result.text.strip() or result.citations or not result.documents:
        return result.text, result.citations
    citations: list[Citation] = []
    at = 0
    for document in result.documents:
        citations += [attrs.evolve(each, start=at + each.start, end=at + each.end) for each in document.citations]
        at += len(document.content) + len(_BETWEEN_DOCUMENTS)
    return _BETWEEN_DOCUMENTS.join(document.content for document in result.documents), citations


def _document(document: Document) -> dict[str, Any]:
    citations = [
        {**_fields(citation, "start", "end"), "source_ids": [source.source_id for source in citation.sources]}
        for citation in document.citations
    ]
    return {**_fields(document, "kind", "title", "content"), "citations": citations}


def _citations(result: Result) -> _Records:
    places = {source.source_id: index for index, source in enumerate(result.sources)}
    for index, citation in enumerate(_answer(result)[1]):
        for place in dict.fromkeys(places[source.source_id] for source in citation.sources):
            yield {
                "citation_index": index,
                "source_index": place,
                **_fields(citation, "start", "end", "claim"),
                **_fields(result.sources[place], "source_id", "title", "doi", "url"),
            }


def _sources(result: Result) -> _Records:
    counts = Counter(n for citation in _answer(result)[1] for n in {source.source_id for source in citation.sources})
    for index, source in enumerate(result.sources):
        yield {"source_index": index, **_source(source, counts[source.source_id])}


def _source(source: Source, citation_count: int) -> dict[str, Any]:
    year = source.year
    return {
        **_fields(source, "source_id", "kind", "title", "first_author", "journal", "doi", "url"),
        **_fields(source, "is_guideline", "evidence_strength", "raw"),
        "year": int(year) if isinstance(year, str) and len(year) == 4 and year.isdecimal() else year,
        "citation_count": citation_count,
    }


def tool_spans(result: Result) -> list[Span | None]:
    """The span of each of the result's tool calls, if it has one."""
    spans: defaultdict[str, list[Span]] = defaultdict(list)
    for span in result.timeline:
        if span.kind == "tool":
            spans[span.key].append(span)
    # From the end: an id can be used again, as after a withdrawal, and it is the last calls that stand.
    return [spans[call.id].pop() if spans[call.id] else None for call in reversed(result.tool_calls)][::-1]


def _tool_calls(result: Result) -> _Records:
    for index, (call, span) in enumerate(zip(result.tool_calls, tool_spans(result), strict=True)):
        yield {
            "call_index": index,
            "tool_call_id": call.id,
            **_fields(call, "name", "state", "input", "output", "approved"),
            "failed": call.error is not None,
            "error": call.error and call.error.message,
            "error_code": call.error and call.error.code,
            "started_at": span and span.start,
            "ended_at": span and span.end,
        }


def _turns(result: Result) -> _Records:
    for index, turn in enumerate(result.turns):
        yield {
            "turn_index": index,
            **_fields(turn, "status", "charge_id", "degraded"),
            **_usage(turn.usage),
            "model": turn.model_label,
            "finish_reason": turn.model_finish_reason,
            "output_ms": turn.perf and turn.perf.real_stream_ms,
            "tokens_per_second": turn.perf and turn.perf.decode_tps,
            "timings": turn.perf and turn.perf.raw,
        }


def _usage(usage: object) -> dict[str, Any]:
    return _fields(usage, "cost_cents", "input_tokens", "output_tokens", "cache_read_tokens") if usage else {}


def _duration(start: float | None, end: float | None) -> float | None:
    return None if start is None or end is None else round(max(end - start, 0.0), 3)


def _fields(value: object, *names: str) -> dict[str, Any]:
    return {name: getattr(value, name) for name in names}


_RECORDS: dict[Table, Callable[[Result], _Records]] = {
    RESULTS: _results,
    CITATIONS: _citations,
    SOURCES: _sources,
    TOOL_CALLS: _tool_calls,
    TURNS: _turns,
}
