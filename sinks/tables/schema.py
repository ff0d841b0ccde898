"""The tables: the same in every destination."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import attrs

from ssepipe.operators.values.errors import UsageError
from ssepipe.sinks.tables.values import Type

# Raised by any change that an earlier release could misread. A version only adds tables, and columns at the end.
FORMAT_VERSION = 2

Row = tuple[Any, ...]  # one cell for each column, in order
Columns = list[Sequence[Any]]  # the same cells the other way round

TEXT, INTEGER, FLOAT, BOOLEAN = Type.TEXT, Type.INTEGER, Type.FLOAT, Type.BOOLEAN
TIMESTAMP, JSON = Type.TIMESTAMP, Type.JSON


@attrs.frozen
class Column:
    """A column of a table. `since` is the format version that added it."""

    name: str
    type: Type
    meaning: str
    since: int = 1


@attrs.frozen(eq=False)
class Table:
    """A table. The columns of its `key` are never null, and unique together."""

    name: str
    meaning: str
    key: tuple[str, ...]
    columns: tuple[Column, ...] = attrs.field(repr=False)
    since: int = 1

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the columns, in order."""
        return tuple(column.name for column in self.columns)

    def names_in(self, version: int) -> tuple[str, ...]:
        """The names of the columns that a format version has."""
        return tuple(column.name for column in self.columns if max(column.since, self.since) <= version)

    def transposed(self, rows: Sequence[Row]) -> Columns:
        """The cells of some rows, column by column."""
        return list(zip(*rows, strict=True)) if rows else [() for _ in self.columns]

    def with_only(self, *names: str) -> "Table":
        """The table with some of its columns."""
        return attrs.evolve(self, columns=tuple(self.columns[self.names.index(name)] for name in names))


_STREAM_ID = Column("stream_id", TEXT, "The stream's name: its run and worker, its `key=`, or else a new id.")
_SOURCE_INDEX = Column("source_index", INTEGER, "The source's place among those of its stream, from 0.")
_SOURCE_ID = Column("source_id", INTEGER, "The number that the service cites the source by, if it has one.")
_SOURCE_KEY = Column("source_key", TEXT, "The service's id for the source as text, whether it is a number or not.", 2)
_TITLE = Column("title", TEXT, "The source's title.")
_DOI = Column("doi", TEXT, "The source's DOI.")
_URL = Column("url", TEXT, "A link to the source.")
_TOKENS = (
    Column("input_tokens", INTEGER, "Tokens read, cached ones included."),
    Column("output_tokens", INTEGER, "Tokens written, reasoning included."),
    Column("cache_read_tokens", INTEGER, "Tokens read from the prompt cache."),
)

_MORE_TOKENS = (
    Column("cache_write_tokens", INTEGER, "Tokens written to the prompt cache.", 2),
    Column("reasoning_tokens", INTEGER, "The output tokens that were spent on reasoning.", 2),
)
_START = Column("start", INTEGER, "Where it starts in `results.text`, in code points from 0.")
_END = Column("end", INTEGER, "Where it ends, exclusive.")

RESULTS = Table(
    "results",
    "One row for each stream, whole or not.",
    ("stream_id",),
    (
        _STREAM_ID,
        Column("status", TEXT, "`completed`, `declined`, `failed`, `cancelled` or `incomplete`."),
        Column("question", TEXT, "What was asked."),
        Column("text", TEXT, "The answer without markup. If it has only documents, their Markdown."),
        Column("error", TEXT, "Why the answer is not whole."),
        Column("error_code", TEXT, "The service's code for the error."),
        Column("finish_reason", TEXT, "Why the model stopped."),
        Column("dialect", TEXT, "The protocol that the stream spoke."),
        Column("parent_id", TEXT, "For a worker, the `stream_id` whose cost includes it."),
        Column("thread_id", TEXT, "The service's id for the conversation."),
        Column("message_id", TEXT, "The service's id for the answer."),
        Column("request_id", TEXT, "The service's id for the request."),
        Column("run_id", TEXT, "The service's id for the run or response."),
        Column("agent_id", TEXT, "The service's id for the agent."),
        Column("started_at", TIMESTAMP, "When the stream was opened, or its question was last asked."),
        Column("ended_at", TIMESTAMP, "When its last chunk arrived."),
        Column("duration_seconds", FLOAT, "The time between the two."),
        Column("reconnects", INTEGER, "How often it reconnected."),
        Column("cost_cents", FLOAT, "The cost with workers, less what other rows count of the run. So are the tokens."),
        *_TOKENS,
        Column("citation_count", INTEGER, "The number of cited claims."),
        Column("invented_count", INTEGER, "The number of citation indexes that named no source."),
        Column("unresolved_ids", JSON, "Cited ids whose sources never arrived."),
        Column("documents", JSON, "Deliverables such as handouts: `kind`, `title`, `content` and `citations`."),
        Column("suggestions", JSON, "Suggested follow-up questions."),
        Column("problems", JSON, "What was odd but did not change the answer."),
        Column("labels", JSON, "Your own labels, as an object."),
        Column("id_labels", JSON, "The names of the labels that identify the row, such as a batch's id columns.", 2),
        Column("request_options", JSON, "The request's options, as an object.", 2),
        Column("model_id", TEXT, "The model that the service names, else the one that was asked for.", 2),
        *_MORE_TOKENS,
        Column(
            "uncited_count", INTEGER, "The number of sentences without a citation. Null for a run without sources.", 2
        ),
        Column("first_token_at", TIMESTAMP, "When its first text arrived.", 2),
        Column("first_token_seconds", FLOAT, "The time from `started_at` until then.", 2),
        Column("service_created_at", TIMESTAMP, "When the service took the request, by its own clock.", 2),
        Column("service_started_at", TIMESTAMP, "When the service began to work on it.", 2),
        Column("service_first_token_at", TIMESTAMP, "When its model first wrote anything.", 2),
        Column("format_version", INTEGER, "The format in which the stream's rows were derived. Null means 1.", 2),
    ),
)

CHUNKS = Table(
    "chunks",
    "The log: each chunk once, as the service sent it, withdrawn content and withdrawals included.",
    ("stream_id", "seq"),
    (
        _STREAM_ID,
        Column("seq", INTEGER, "The chunk's place in its stream, from 0, without gaps."),
        Column("cursor", INTEGER, "The service's own cursor. Null if there is none, or if it is in `big_cursor`."),
        Column("type", TEXT, "The chunk's type, or the event's name."),
        Column("payload", JSON, "The chunk, exactly as sent."),
        Column("received_at", TIMESTAMP, "When it arrived."),
        Column("big_cursor", TEXT, "The digits of a cursor that does not fit 64 bits, else null."),
        Column("event_id", TEXT, "The frame's SSE id, if the cursor does not spell it.", 2),
        Column("fingerprint", TEXT, "In a stream's first row, a digest of the request that it answers.", 2),
    ),
)

CITATIONS = Table(
    "citations",
    "One row for each claim and source that it cites.",
    ("stream_id", "citation_index", "source_index"),
    (
        _STREAM_ID,
        Column("citation_index", INTEGER, "The claim's place in its answer, from 0."),
        _START,
        _END,
        Column("claim", TEXT, "The words that are cited."),
        _SOURCE_INDEX,
        _SOURCE_ID,
        _TITLE,
        _DOI,
        _URL,
        _SOURCE_KEY,
    ),
)

SOURCES = Table(
    "sources",
    "One row for each source that the answer could cite.",
    ("stream_id", "source_index"),
    (
        _STREAM_ID,
        _SOURCE_INDEX,
        _SOURCE_ID,
        Column("kind", TEXT, "Such as `paper`, `drug`, `calculator`, `url` or `document`."),
        _TITLE,
        Column("first_author", TEXT, "A paper's first author."),
        Column("journal", TEXT, "A paper's journal."),
        Column("year", INTEGER, "A paper's year."),
        _DOI,
        _URL,
        Column("is_guideline", BOOLEAN, "Whether a paper is a guideline."),
        Column("evidence_strength", TEXT, "The service's grade of a paper."),
        Column("citation_count", INTEGER, "The number of claims in this answer that cite it."),
        Column("raw", JSON, "Every field, as sent."),
        _SOURCE_KEY,
    ),
)

TOOL_CALLS = Table(
    "tool_calls",
    "One row for each tool call.",
    ("stream_id", "call_index"),
    (
        _STREAM_ID,
        Column("call_index", INTEGER, "The call's place in its answer, from 0."),
        Column("tool_call_id", TEXT, "The service's id for the call."),
        Column("name", TEXT, "The tool."),
        Column("state", TEXT, "How far the call got, such as `output-available` or `output-error`."),
        Column("input", JSON, "Its input."),
        Column("output", JSON, "Its output."),
        Column("failed", BOOLEAN, "Whether it failed, with an error chunk or an output that describes an error."),
        Column("error", TEXT, "The error's message."),
        Column("error_code", TEXT, "The error's code."),
        Column("approved", BOOLEAN, "The decision, if it needed approval."),
        Column("started_at", TIMESTAMP, "When its first chunk arrived."),
        Column("ended_at", TIMESTAMP, "When its outcome arrived."),
    ),
)

TURNS = Table(
    "turns",
    "One row for each turn of an agent's run: its work between two pauses.",
    ("stream_id", "turn_index"),
    (
        _STREAM_ID,
        Column("turn_index", INTEGER, "The turn's place in its stream, from 0."),
        Column("status", TEXT, "How the turn ended."),
        Column("model", TEXT, "The service's label for the model."),
        Column("finish_reason", TEXT, "Why the model stopped."),
        Column("charge_id", TEXT, "The key to the service's billing records."),
        Column("cost_cents", FLOAT, "The cost of this turn alone, without workers."),
        *_TOKENS,
        Column("output_ms", FLOAT, "The time that the model spent on its output."),
        Column("tokens_per_second", FLOAT, "The speed of the model's output."),
        Column("degraded", BOOLEAN, "Whether the service had to recover the turn, which spoils its timings."),
        Column("timings", JSON, "All of the turn's timings, as sent."),
        *_MORE_TOKENS,
        Column("service_started_at", TIMESTAMP, "When the turn started, by the service's clock.", 2),
        Column("service_first_token_at", TIMESTAMP, "When its model first wrote anything.", 2),
    ),
)

PAUSES = Table(
    "pauses",
    "One row for each approval or question that a run paused for.",
    ("stream_id", "pause_index"),
    (
        _STREAM_ID,
        Column("pause_index", INTEGER, "The pause's place in its stream, from 0."),
        Column("pause_id", TEXT, "The service's id for the pause."),
        Column("kind", TEXT, "`approval_request` or `question`."),
        Column("status", TEXT, "`resolved` or `cancelled`, or `open` if the stream shows no outcome."),
        Column("tool_name", TEXT, "The tool that paused."),
        Column("tool_call_id", TEXT, "The service's id for its call."),
        Column("worker_ref", TEXT, "The worker that paused, if it was one."),
        Column("request", JSON, "What was asked, as sent."),
        Column("approved", BOOLEAN, "The decision of an approval."),
        Column("reason", TEXT, "The reason that was given for it."),
        Column("resolution", JSON, "The answer to a question."),
        Column("started_at", TIMESTAMP, "When the request arrived."),
        Column("ended_at", TIMESTAMP, "When its outcome, or the run's end, arrived."),
        Column("service_resolved_at", TIMESTAMP, "When it was resolved, by the service's clock."),
    ),
    since=2,
)

PASSAGES = Table(
    "passages",
    "One row for each passage that is marked as taken from a guideline or a drug monograph.",
    ("stream_id", "passage_index"),
    (
        _STREAM_ID,
        Column("passage_index", INTEGER, "The passage's place in its answer, from 0."),
        _START,
        _END,
        Column("text", TEXT, "Its words."),
        Column("kind", TEXT, "`guideline` or `drug`."),
        Column("authority", TEXT, "Who issued the guideline."),
    ),
    since=2,
)

MISSES = Table(
    "misses",
    "One row for each citation that names no known source.",
    ("stream_id", "miss_index"),
    (
        _STREAM_ID,
        Column("miss_index", INTEGER, "The citation's place among the misses of its answer, from 0."),
        _START,
        _END,
        Column("claim", TEXT, "The words that are cited."),
        _SOURCE_ID,
        _SOURCE_KEY,
        Column("invented", BOOLEAN, "True if no such source exists, false if it may only not have arrived."),
    ),
    since=2,
)

UNCITED = Table(
    "uncited",
    "One row for each sentence that has no citation, except in an agent's run that has no sources.",
    ("stream_id", "sentence_index"),
    (
        _STREAM_ID,
        Column("sentence_index", INTEGER, "The sentence's place among the uncited ones of its answer, from 0."),
        _START,
        _END,
        Column("text", TEXT, "The sentence."),
    ),
    since=2,
)

# Derived from the `Result` when the stream stops. Only `chunks` is written live.
RESULT_TABLES = (RESULTS, CITATIONS, SOURCES, TOOL_CALLS, TURNS, PAUSES, PASSAGES, MISSES, UNCITED)
TABLES = (RESULTS, CHUNKS, *RESULT_TABLES[1:])


def table_named(name: str) -> Table:
    """Raises `UsageError` if there is none."""
    for table in TABLES:
        if table.name == name:
            return table
    raise UsageError(f"there is no table {name!r}: use one of {', '.join(table.name for table in TABLES)}")


def tables_named(names: Iterable[str] | None) -> tuple[Table, ...]:
    """None means all of them."""
    if names is None:
        return TABLES
    if tables := tuple(dict.fromkeys(map(table_named, [names] if isinstance(names, str) else names))):
        return tables
    raise UsageError("name at least one table")
