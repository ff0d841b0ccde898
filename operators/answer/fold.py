"""Folds one answer's chunks into a `Result`. Whether that answer is whole is not decided here."""

from functools import partial
from typing import Any

import attrs

from ssepipe.operators import chunks as c
from ssepipe.operators.answer.citations.placing import text_with_marks
from ssepipe.operators.answer.citations.sources import Source, Sources
from ssepipe.operators.answer.citations.values import Mark
from ssepipe.operators.answer.details import Details
from ssepipe.operators.answer.message.reducer import Reducer
from ssepipe.operators.answer.message.values import ToolCall
from ssepipe.operators.answer.result import Result
from ssepipe.operators.values.info import StreamInfo

_MOST_PROBLEMS = 100


class Fold:
    __slots__ = ("_details", "_fields", "_problems", "_report", "_timeline", "reducer", "sources")

    def __init__(self, info: StreamInfo, details: Details, *, retires_ids: bool) -> None:
        self._details, self._timeline = details, details.timeline
        self._problems: dict[str, None] = {}
        self._report = partial(_report, self._problems)
        self.reducer = Reducer(self._report, info.message, retires_ids=retires_ids)
        self.sources = {source.source_id: source for source in map(Source.from_wire, info.sources)}
        self._fields: dict[str, Any] = {}

    def add(self, chunk: c.Chunk) -> None:
        if isinstance(chunk, Mark):
            if chunk.part < len(self.reducer.texts):  # else an operator in between dropped its part
                self.reducer.texts[chunk.part].marks.append(chunk)
            return
        if type(chunk) is c.TextEnd and chunk.citations and chunk.counted_in is None:
            chunk.counted_in = self.reducer.open_text(chunk.id)
        self.reducer.apply(chunk)
        self._details.see(chunk)
        self._timeline.see(chunk)
        if type(chunk) is c.TextDelta and chunk.delta:
            self._fields.setdefault("first_token_at", self._timeline.now)
        elif type(chunk) is Sources:
            self.sources |= {source.source_id: source for source in chunk.data.sources}
        elif type(chunk) is c.Finish:
            self._fields["finish_reason"] = chunk.finish_reason
        elif type(chunk) is c.UsageReported:
            self._fields["usage"] = chunk.total()
        for path in chunk.mistyped:
            self._report(f"{chunk.type}: '{path}' is missing or mistyped, and was kept as it came")

    def result(self, **given: Any) -> Result:
        """The answer so far. `given` are the fields that no chunk tells, such as `status` and `info`."""
        message = self.reducer.message()
        from_text = text_with_marks(self.reducer.standing_parts(), self.sources.values())
        result = Result(
            message=message,
            tool_calls=[ToolCall.of(part) for part in message.parts if ToolCall.is_in(part)],
            problems=[*self._problems, *from_text.pop("problems", ())],
            **self._fields | given,
            **from_text,
        )
        details = self._details.fields(result)
        return attrs.evolve(result, **details) if details else result


def _report(problems: dict[str, None], problem: str) -> None:
    if len(problems) < _MOST_PROBLEMS:
        problems[problem] = None
