"""A `Result` to the rows of every table but `chunks`."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cache
from itertools import accumulate
from typing import Any

import attrs

from ssepipe.operators.answer.citations.sources import Source
from ssepipe.operators.answer.result import Document, Result
from ssepipe.operators.answer.timeline import Span
from ssepipe.sinks.tables import run_records, schema
from ssepipe.sinks.tables.records import Records, fields, usage_fields
from ssepipe.sinks.tables.schema import FORMAT_VERSION, Row, Table
from ssepipe.sinks.tables.values import TO_CELL, storable

_BETWEEN_DOCUMENTS = "\n\n"


def result_rows(table: Table, result: Result) -> list[Row]:
    """The rows that one of `RESULT_TABLES` has for this result."""
    empty, converters = [storable(result.stream_id), *[None] * (len(table.columns) - 1)], _converters(table)
    rows = []
    for record in _RECORDS[table](result):
        row = empty.copy()
        for name, value in record.items():
            if value is not None:
                index, convert = converters[name]
                row[index] = convert(value)
        rows.append(tuple(row))
    return rows


@cache
def _converters(table: Table) -> dict[str, tuple[int, Callable[[Any], Any]]]:
    return {column.name: (index, TO_CELL[column.type]) for index, column in enumerate(table.columns)}


def _results(result: Result) -> Records:
    info = result.info
    yield {
        **fields(result, "status", "error", "finish_reason", "ended_at"),
        **fields(result, "thread_id", "message_id", "request_id", "run_id", "agent_id"),
        **fields(result, "invented_count", "unresolved_ids", "suggestions", "problems"),
        **fields(info, "question", "error_code", "dialect", "parent_id", "started_at", "reconnects"),
        **({} if info.parent_id else usage_fields(result.usage)),
        "text": _text(result),
        "duration_seconds": _duration(info.started_at, result.ended_at),
        "citation_count": len(_spans(result, "citations")),
        "uncited_count": len(_spans(result, "uncited")) if _should_cite(result) else None,
        "documents": list(map(_document, result.documents)),
        "labels": dict(info.labels),
        "id_labels": info.id_labels,
        "request_options": dict(info.options),
        "model_id": result.model or info.options.get("model"),
        **fields(result, "first_token_at", "service_created_at"),
        "first_token_seconds": _duration(info.started_at, result.first_token_at),
        **run_records.service_times(result),
        "format_version": FORMAT_VERSION,
    }


def _bodies(result: Result) -> list[tuple[int, Result | Document]]:
    """What makes `results.text`, with where each starts. An answer of only documents must not look empty."""
    if result.text.strip() or result.citations or not result.documents:
        return [(0, result)]
    starts = accumulate((len(document.content) + len(_BETWEEN_DOCUMENTS) for document in result.documents), initial=0)
    return list(zip(starts, result.documents, strict=False))


def _text(result: Result) -> str:
    return _BETWEEN_DOCUMENTS.join(
        body.text if isinstance(body, Result) else body.content for _, body in _bodies(result)
    )


def _spans(result: Result, name: str) -> list[Any]:
    """The `citations`, `misses` or `uncited`, with offsets into `results.text`."""
    return [
        attrs.evolve(span, start=at + span.start, end=at + span.end) if at else span
        for at, body in _bodies(result)
        for span in getattr(body, name)
    ]


def _document(document: Document) -> dict[str, Any]:
    citations = [
        {**fields(citation, "start", "end"), "source_ids": [source.source_id for source in citation.sources]}
        for citation in document.citations
    ]
    return {**fields(document, "kind", "title", "content"), "citations": citations}


def _citations(result: Result) -> Records:
    places = {source.source_id: index for index, source in enumerate(result.sources)}
    for index, citation in enumerate(_spans(result, "citations")):
        for place in dict.fromkeys(places[source.source_id] for source in citation.sources):
            yield {
                "citation_index": index,
                "source_index": place,
                **fields(citation, "start", "end", "claim"),
                **fields(result.sources[place], "title", "doi", "url"),
                **_source_ids(result.sources[place].source_id),
            }


def _sources(result: Result) -> Records:
    counts = Counter(
        n for citation in _spans(result, "citations") for n in {source.source_id for source in citation.sources}
    )
    for index, source in enumerate(result.sources):
        yield {"source_index": index, **_source(source, counts[source.source_id])}


def _source(source: Source, citation_count: int) -> dict[str, Any]:
    year = source.year
    return {
        **_source_ids(source.source_id),
        **fields(source, "kind", "title", "first_author", "journal", "doi", "url"),
        **fields(source, "is_guideline", "evidence_strength", "raw"),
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


def _tool_calls(result: Result) -> Records:
    for index, (call, span) in enumerate(zip(result.tool_calls, tool_spans(result), strict=True)):
        yield {
            "call_index": index,
            "tool_call_id": call.id,
            **fields(call, "name", "state", "input", "output", "approved"),
            "failed": call.error is not None,
            "error": call.error and call.error.message,
            "error_code": call.error and call.error.code,
            "started_at": span and span.start,
            "ended_at": span and span.end,
        }


def _passages(result: Result) -> Records:
    for index, passage in enumerate(result.passages):
        yield {"passage_index": index, **fields(passage, "start", "end", "text", "kind", "authority")}


def _misses(result: Result) -> Records:
    for index, miss in enumerate(_spans(result, "misses")):
        yield {"miss_index": index, **fields(miss, "start", "end", "claim", "invented"), **_source_ids(miss.source_id)}


def _uncited(result: Result) -> Records:
    for index, sentence in enumerate(_spans(result, "uncited") if _should_cite(result) else ()):
        yield {"sentence_index": index, **fields(sentence, "start", "end", "text")}


def _should_cite(result: Result) -> bool:
    """An agent's run without sources would only have all of its text repeated."""
    return result.run is None or bool(result.sources)


def _source_ids(source_id: int | str | None) -> dict[str, Any]:
    return {"source_id": source_id, "source_key": None if source_id is None else str(source_id)}


def _duration(start: float | None, end: float | None) -> float | None:
    return None if start is None or end is None else round(max(end - start, 0.0), 3)


_RECORDS: dict[Table, Callable[[Result], Records]] = {
    schema.RESULTS: _results,
    schema.CITATIONS: _citations,
    schema.SOURCES: _sources,
    schema.TOOL_CALLS: _tool_calls,
    schema.TURNS: run_records.turns,
    schema.PAUSES: run_records.pauses,
    schema.PASSAGES: _passages,
    schema.MISSES: _misses,
    schema.UNCITED: _uncited,
}
