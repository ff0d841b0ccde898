"""An answer, whole or as far as it came."""

import json
from functools import cached_property
from typing import TYPE_CHECKING, Any

import attrs

from ssepipe.operators.answer.as_json import result_json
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
    """A deliverable, such as a patient handout, that a tool call carries in place of answer text.

    Attributes:
        kind: The name of the tool that carried it.
        title: Its title, if it has one.
        content: Its text, in Markdown.
        fields: The whole input of the tool call.
        citations: Its citations, with offsets into `content`.
        misses: The claims whose citation is invented or unresolved, with offsets into `content`.
    """

    kind: str
    title: str | None
    content: str
    fields: dict[str, Any] = attrs.field(repr=False)
    citations: list[Citation] = attrs.Factory(list)
    misses: list[Miss] = attrs.Factory(list)

    @cached_property
    def uncited(self) -> list[TextSpan]:
        """The sentences of `content` that have no citation."""
        return uncited(self.content, self.citations)


@attrs.frozen(kw_only=True, repr=False)
class Result:
    """An answer, whole or as far as it came. Check `status` before you rely on it.

    Two results are equal if they hold the same answer, however and whenever it was delivered.

    Attributes:
        status: How the answer ended.
        text: The text parts, joined, without citation markup or withdrawn text.
        message: The answer as an AI SDK message, with all of its parts.
        finish_reason: The service's word for why the model stopped.
        tool_calls: The tool calls, in order.
        citations: The cited claims, with offsets into `text`.
        sources: Every known source, cited or not, including those of the thread's earlier answers.
        passages: The spans of `text` that are marked as taken from a guideline or a drug monograph.
        cards: The calculator cards.
        misses: The claims in `text` whose citation is invented or unresolved. Each document has its own.
        invented_count: How many citations named a source that does not exist.
        unresolved_ids: The cited ids whose sources never reached this client.
        documents: Deliverables such as handouts.
        suggestions: Follow-up questions that the service proposes.
        usage: The service's own total of tokens and cost. For a run it includes the workers.
        turns: The finished turns of a Novo run.
        run: The last state of a Novo run, or None for other services.
        problems: Notes on what was odd but did not change the answer, such as a mistyped field.
        info: The question, the ids, the labels and other facts about the stream.
        model: The model that answered, as the service names it.
        service_created_at: When the service took the request, by its own clock, in seconds since the epoch.
        first_token_at: When the first text arrived, in seconds since the epoch.
        ended_at: When the last chunk arrived, in seconds since the epoch.
        timeline: The steps, tool calls, pauses, workers and reconnects, as spans of time.
        log: The chunks as the service sent them. None unless the stream was opened with `keep_chunks=True`.
    """

    status: Status
    text: str
    message: Message
    finish_reason: str | None = None
    tool_calls: list[ToolCall] = attrs.Factory(list)

    citations: list[Citation] = attrs.Factory(list)
    sources: list[Source] = attrs.Factory(list)
    passages: list[Passage] = attrs.Factory(list)
    cards: list[Card] = attrs.Factory(list)
    misses: list[Miss] = attrs.Factory(list)
    invented_count: int = 0
    unresolved_ids: list[int] = attrs.Factory(list)

    documents: list[Document] = attrs.Factory(list)
    suggestions: list[str] = attrs.Factory(list)
    usage: Usage | None = None
    turns: "list[Turn]" = attrs.Factory(list)
    run: "RunState | None" = None
    problems: list[str] = attrs.Factory(list)

    info: StreamInfo = attrs.field(eq=False)
    model: str | None = None
    service_created_at: float | None = attrs.field(default=None, eq=False)
    first_token_at: float | None = attrs.field(default=None, eq=False)
    ended_at: float | None = attrs.field(default=None, eq=False)
    timeline: list[Span] = attrs.field(factory=list, eq=False)
    log: list[Entry] | None = attrs.field(default=None, eq=False)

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
        """The key under which sinks store this answer."""
        return self.info.stream_id

    @property
    def error(self) -> str | None:
        """Why the answer is not whole, or None."""
        return self.info.error

    @property
    def message_id(self) -> str | None:
        """The service's id for the message."""
        return self.message.id or None

    @property
    def thread_id(self) -> str | None:
        """The service's id for the conversation. Pass it on to ask a follow-up."""
        return self.info.ids.thread_id

    @property
    def request_id(self) -> str | None:
        """The service's id for the request, to quote to its support."""
        return self.info.ids.request_id

    @property
    def run_id(self) -> str | None:
        """The id of the run, by which it can be attached to again."""
        return self.info.ids.run_id

    @property
    def agent_id(self) -> str | None:
        """The id of the agent that the run executes."""
        return self.info.ids.agent_id

    @property
    def protocol_version(self) -> str | None:
        """The version of the protocol that the response declared."""
        return self.info.ids.protocol_version

    def to_dict(self) -> dict[str, Any]:
        """The answer as plain JSON values: what the command line prints with `--json`."""
        fields: dict[str, Any] = json.loads(result_json(self))
        return fields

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
        """The answer as GitHub-flavoured Markdown, with its citations as numbered footnotes.

        Args:
            question: Whether to show the question. Leave it out if the reader must not see it.
        """
        from ssepipe.sinks.render.markdown import to_markdown

        return to_markdown(self, question=question)

    def to_html(self, *, page: bool = False, question: bool = True) -> str:
        """The view that a notebook shows, in ASCII, with no script and nothing remote.

        Args:
            page: Whether to return a whole page, rather than a fragment with its own style sheet.
            question: Whether to show the question. Leave it out if the reader must not see it.
        """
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
