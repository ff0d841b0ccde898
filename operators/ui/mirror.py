"""Keeps the stock client's copy of a message equal to ours.

All that the client can remove is its current step. So the whole answer goes into one step, and a withdrawal is a
`reset-step`, followed by the parts that stand. Chunks are made from our parts rather than passed on, which leaves out
whatever the client would stop at, such as the output of a withdrawn call.

That costs the message's size each time. So after a few withdrawals, new parts wait until their step has ended.
"""

from collections import Counter
from collections.abc import Iterable

from ssepipe.operators import chunks as c
from ssepipe.operators.answer.citations.sources import Source, Sources
from ssepipe.operators.answer.citations.stock import cited_sources
from ssepipe.operators.answer.citations.values import Mark
from ssepipe.operators.answer.message.parts import Part, TextPart
from ssepipe.operators.answer.message.reducer import Reducer
from ssepipe.operators.answer.message.tools import ToolPart
from ssepipe.operators.answer.result import Result
from ssepipe.operators.ui.marks import source_chunk, with_marks
from ssepipe.operators.ui.parts import end_chunk, finish_step, text_chunks, tool_chunks, whole_chunk
from ssepipe.operators.values.json_text import Json

RESET = {"type": "reset-step"}
_MOST_REWRITES = 5  # before new parts wait


class Mirror:
    """For one answer. The client already holds the first `held` parts. Methods append the chunks to send to `out`."""

    def __init__(self, reducer: Reducer, held: int) -> None:
        self.reducer, self._held = reducer, dict.fromkeys(reducer.parts[:held])
        self._count = held  # of the reducer's parts that have been looked at
        self._open: dict[tuple[str, str], TextPart] = {}  # by kind and the service's id
        self._announced: dict[object, Json] = {}  # the chunk for each source that is no part
        self._rewrites = 0
        self._step_has_ended = False
        self._forget_shown()

    def _forget_shown(self) -> None:
        self._ids: dict[Part, str] = {}  # every part that is shown, with the client's id for it
        self._waiting: list[Part] = []  # to be shown
        self._calls: dict[Part, list[Json]] = {}  # what was sent for each tool part
        self._call_ids: Counter[str] = Counter()
        self._ending: TextPart | None = None  # its end is held back, since citations may still follow
        self._outdated = False  # a part has changed in a way that no chunk can tell
        for part in self._held:
            if isinstance(part, ToolPart) and not part.withdrawn:
                self._show(part, part.to_dict(), [])
                del self._calls[part][1:]  # the client surely has only its input

    def see(self, chunk: c.Chunk, out: list[Json]) -> None:
        """Called after the reducer has applied `chunk`."""
        new = self.reducer.parts[self._count :]
        self._count = len(self.reducer.parts)
        if not new:
            self._update(chunk, out)
        elif isinstance(chunk, c.TextStart | c.TextDelta | c.ReasoningStart | c.ReasoningDelta):
            opened = new[-1]
            assert isinstance(opened, TextPart)
            self._open[opened.fields["type"], chunk.id] = opened
        # A restart may still follow the end of the step that it withdraws.
        is_settled = self._step_has_ended and not isinstance(chunk, c.StartStep | c.Withdrawal)
        self._step_has_ended = isinstance(chunk, c.FinishStep) or (self._step_has_ended and type(chunk) is c.StartStep)
        if is_settled:
            self._show_waiting(out)
        for part in new:
            if self._rewrites < _MOST_REWRITES or isinstance(chunk, c.DataChunk):
                self._show(part, part.to_dict(), out)
            else:
                self._waiting.append(part)
        if isinstance(chunk, Sources):
            self._announce(chunk.data.sources, out)
        if isinstance(chunk, c.Withdrawal) and any(part.withdrawn for part in self._ids):
            self._rewrites += 1
            self._rewrite(self._own(self.reducer.message().parts), out)

    def finish(self, result: Result, out: list[Json]) -> None:
        """Bring the client's message to the `Result`'s, and end its step."""
        self._show_waiting(out)
        ours = self.reducer.message().parts
        final = result.message.parts if len(result.message.parts) == len(ours) else ours  # as the dialect has left it
        parts = self._own(final)
        with_steps = _needs_steps(result, [fields for _, fields in parts])
        if with_steps or self._outdated or final != ours:
            self._rewrite(parts, out, with_steps=with_steps)
        self._end_text(out)
        for part, fields in parts:
            if isinstance(part, TextPart) and part.marks and fields["state"] == "streaming":
                out.append(end_chunk(with_marks(fields, part.marks), self._ids[part]))
        listed: set[object] = {str(fields.get("sourceId")) for fields in final if fields["type"].startswith("source-")}
        listed |= {source.source_id for fields in final for source, _ in cited_sources(fields.get("citations"))}
        self._announce((source for source in result.sources if str(source.source_id) not in listed), out)
        out.append(finish_step(next((fields for _, fields in reversed(parts) if fields["type"] == "step-start"), {})))

    def _own(self, fields: list[Json]) -> list[tuple[Part, Json]]:
        """The parts that are ours to send, given the fields of all that stand."""
        return [pair for pair in zip(self.reducer.standing_parts(), fields, strict=True) if pair[0] not in self._held]

    def _show_waiting(self, out: list[Json]) -> None:
        for part in self._waiting:
            if not part.withdrawn:
                self._show(part, part.to_dict(), out)
        self._waiting.clear()

    def _show(self, part: Part, fields: Json, out: list[Json]) -> None:
        kind = fields["type"]
        if kind == "step-start":
            return
        self._ids[part] = ""
        if isinstance(part, ToolPart):
            self._end_text(out)
            self._ids[part] = self._unused_call_id(fields["toolCallId"])
            self._show_call(part, fields, out)
        elif kind in ("text", "reasoning"):
            self._end_text(out)
            self._ids[part] = fields.get("id") or f"{kind}-{len(self._ids)}"
            out += text_chunks(fields, self._ids[part])
            if fields.get("state") != "streaming":
                self._close(part, fields, out)
        else:
            out.append(whole_chunk(fields))

    def _unused_call_id(self, call_id: str) -> str:
        """A later step may use an id again, which within one step would overwrite the earlier call."""
        self._call_ids[call_id] += 1
        return call_id if (uses := self._call_ids[call_id]) == 1 else self._unused_call_id(f"{call_id}-{uses}")

    def _show_call(self, part: Part, fields: Json, out: list[Json]) -> None:
        sent, chunks = self._calls.get(part, []), tool_chunks(fields, self._ids[part])
        self._calls[part] = chunks
        if fields.get("state") == "input-streaming" or len(chunks) < len(sent):
            sent = []
        out += chunks[next((at for at, old in enumerate(sent) if old != chunks[at]), len(sent)) :]

    def _close(self, part: Part, fields: Json, out: list[Json]) -> None:
        if isinstance(part, TextPart) and fields["type"] == "text":
            self._end_text(out)
            self._ending = part
        else:
            out.append(end_chunk(fields, self._ids[part]))

    def _end_text(self, out: list[Json]) -> None:
        if part := self._ending:
            self._ending = None
            out.append(end_chunk(with_marks(part.to_dict(), part.marks), self._ids[part]))

    def _update(self, chunk: c.Chunk, out: list[Json]) -> None:
        """For a chunk that added no part."""
        if isinstance(chunk, c.TextDelta | c.ReasoningDelta):
            if part_id := self._ids.get(self._open[chunk.type.removesuffix("-delta"), chunk.id]):
                metadata = chunk.provider_metadata
                out.append({"type": chunk.type, "id": part_id, "delta": chunk.delta, "providerMetadata": metadata})
        elif isinstance(chunk, c.TextEnd | c.ReasoningEnd):
            ended = self._open.pop((chunk.type.removesuffix("-end"), chunk.id), None)
            if ended and ended in self._ids and ended.fields["state"] == "done":
                self._close(ended, ended.to_dict(), out)
        elif isinstance(chunk, Mark):
            for text in self.reducer.texts[chunk.part : chunk.part + 1]:
                self._outdated |= text.fields["state"] == "done" and text is not self._ending and text in self._ids
        elif isinstance(chunk, c.DataChunk):
            out.append(whole_chunk(chunk.raw))
        else:
            for part in filter(self._calls.__contains__, self.reducer.calls_changed_by(chunk)):
                if isinstance(chunk, c.ToolInputDelta) and self._is_streaming(part):
                    out.append({**chunk.known_fields(), "type": chunk.type, "toolCallId": self._ids[part]})
                else:
                    self._show_call(part, part.to_dict(), out)

    def _is_streaming(self, call: Part) -> bool:
        return self._calls[call][-1]["type"] in (c.ToolInputStart.type, c.ToolInputDelta.type)

    def _announce(self, sources: Iterable[Source], out: list[Json]) -> None:
        for source in sources:
            before, chunk = self._announced.get(source.source_id), source_chunk(source)
            self._announced[source.source_id] = chunk
            if before is None:
                out.append(chunk)
            self._outdated |= before not in (None, chunk)

    def _rewrite(self, parts: list[tuple[Part, Json]], out: list[Json], *, with_steps: bool = False) -> None:
        out += [RESET, *self._announced.values()]
        self._forget_shown()
        step: Json | None = None
        for part, fields in parts:
            if with_steps and fields["type"] == "step-start":
                self._end_text(out)
                out += [finish_step(step), {"type": "start-step"}] if step else []
                step = fields
            self._show(part, fields, out)


def _needs_steps(result: Result, parts: list[Json]) -> bool:
    """A chat turn may be sent back as history, where only its steps tell what a model wrote after a tool's result.

    A call that waits for its output is not written again, since the browser may be running it.
    """
    calls = [at for at, part in enumerate(parts) if "toolCallId" in part]
    if not (calls and result.status.whole and result.info.question is not None):
        return False
    waiting = any(parts[at].get("state") == "input-available" for at in calls)
    return not waiting and any(part["type"] == "step-start" for part in parts[calls[0] :])
