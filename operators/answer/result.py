"""An answer, whole or as far as it came."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import attrs

from ssepipe.operators.answer.citations.placing import uncited
from ssepipe.operators.answer.citations.sources import Source
from ssepipe.operators.answer.citations.values import Card, Citation, Miss, Passage, TextSpan
from ssepipe.operators.answer.message.values import Message, ToolCall
from ssepipe.operators.answer.timeline import Span
from ssepipe.operators.chunks import Usage
from ssepipe.operators.chunks.log import Entry
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.status import Status

if TYPE_CHECKING:
    from ssepipe.operators.dialects.novo.payloads import Turn
    from ssepipe.operators.dialects.novo.state import RunState


@attrs.frozen
class Document:
    """A deliverable that a tool call carries in place of answer text."""

    kind: str  # the tool's name
    title: str | None
    content: str  # Markdown
    fields: dict[str, Any] = attrs.field(repr=False)
    citations: list[Citation] = attrs.Factory(list)  # with offsets into `content`
    misses: list[Miss] = attrs.Factory(list)
    """The claims whose citation is invented or unresolved, with offsets into `content`."""

    @cached_property
    def uncited(self) -> list[TextSpan]:
        """The sentences of `content` that have no citation."""
        return uncited(self.content, self.citations)


@attrs.frozen(kw_only=True, repr=False)
class Result:
    """Two results are equal if they hold the same answer, however and whenever it travelled."""

    status: Status
    text: str  # the text parts, concatenated, without markup
    message: Message
    finish_reason: str | None = None
    tool_calls: list[ToolCall] = attrs.Factory(list)

    citations: list[Citation] = attrs.Factory(list)
    sources: list[Source] = attrs.Factory(list)  # the thread's and the source parts, cited or not
    passages: list[Passage] = attrs.Factory(list)
    cards: list[Card] = attrs.Factory(list)
    misses: list[Miss] = attrs.Factory(list)
    """The claims in `text` whose citation is invented or unresolved. Each document has its own."""
    invented_count: int = 0  # indexes that name no source; their tags were dropped
    unresolved_ids: list[int] = attrs.Factory(list)  # cited ids whose sources this client never got

    documents: list[Document] = attrs.Factory(list)
    suggestions: list[str] = attrs.Factory(list)
    usage: Usage | None = None  # the service's receipt for the whole run, never a sum of turns
    turns: "list[Turn]" = attrs.Factory(list)
    run: "RunState | None" = None
    # What was odd but did not change the answer, such as a mistyped field.
    problems: list[str] = attrs.Factory(list)

    info: StreamInfo = attrs.field(eq=False)
    model: str | None = None
    """The model that answered, as the service names it."""
    service_created_at: float | None = attrs.field(default=None, eq=False)
    """When the service took the request, by its own clock, in seconds since the epoch."""
    first_token_at: float | None = attrs.field(default=None, eq=False)  # when the first text arrived
    ended_at: float | None = attrs.field(default=None, eq=False)  # when the last chunk arrived
    timeline: list[Span] = attrs.field(factory=list, eq=False)
    log: list[Entry] | None = attrs.field(default=None, eq=False)  # only with `keep_chunks=True`

    def __repr__(self) -> str:
        # No text: reprs end up in logs.
        sizes = f"{len(self.text):,} characters, {len(self.citations)} citations, {len(self.tool_calls)} tool calls"
        return f"<Result {self.status}: {sizes}>"

    @cached_property
    def uncited(self) -> list[TextSpan]:
        """The sentences of `text` that have no citation. Each document has its own."""
        return uncited(self.text, self.citations)

    @property
    def stream_id(self) -> str:
        return self.info.stream_id

    @property
    def error(self) -> str | None:
        return self.info.error

    @property
    def message_id(self) -> str | None:
        return self.message.id or None

    @property
    def thread_id(self) -> str | None:
        return self.info.ids.thread_id

    @property
    def request_id(self) -> str | None:
        return self.info.ids.request_id

    @property
    def run_id(self) -> str | None:
        return self.info.ids.run_id

    @property
    def agent_id(self) -> str | None:
        return self.info.ids.agent_id

    @property
    def protocol_version(self) -> str | None:
        return self.info.ids.protocol_version

    def to_pandas(self, table: str = "results") -> Any:
        """One of the tables as a pandas `DataFrame`. `chunks` needs `keep_chunks=True`."""
        from ssepipe.sinks.tables.frames import to_pandas

        return to_pandas(self, table)

    def to_polars(self, table: str = "results") -> Any:
        """One of the tables as a Polars `DataFrame`."""
        from ssepipe.sinks.tables.frames import to_polars

        return to_polars(self, table)

    def to_arrow(self, table: str = "results") -> Any:
        """One of the tables as a `pyarrow.Table`."""
        from ssepipe.sinks.tables.frames import to_arrow

        return to_arrow(self, table)

    def to_markdown(self, *, question: bool = True) -> str:
        """The answer as GitHub-flavoured Markdown, with its citations as numbered footnotes."""
        from ssepipe.sinks.render.markdown import to_markdown

        return to_markdown(self, question=question)

    def to_html(self, *, page: bool = False, question: bool = True) -> str:
        """The view that a notebook shows: a fragment with its own style, or a whole `page`."""
        from ssepipe.sinks.render.html import to_html

        return to_html(self, page=page, question=question)

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_csl_json(self, *, cited_only: bool = False) -> str:
        """The sources as CSL-JSON text, in the order of the footnotes."""
        from ssepipe.sinks.render.bibliography import to_csl_json

        return to_csl_json(self, cited_only=cited_only)

    def to_bibtex(self, *, cited_only: bool = False) -> str:
        """The sources as BibTeX, in the order of the footnotes."""
        from ssepipe.sinks.render.bibliography import to_bibtex

        return to_bibtex(self, cited_only=cited_only)
