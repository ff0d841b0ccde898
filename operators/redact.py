"""Replaces what matches a pattern, wherever in an answer it is."""

import copy
import re

import attrs
from reactivex import compose

from ssepipe.operators import chunks as c
from ssepipe.operators.answer.citations.values import Mark
from ssepipe.operators.answer.message.partial_json import ABSENT, parse_partial
from ssepipe.operators.answer.redaction.fields import FieldRedactor
from ssepipe.operators.answer.redaction.parts import Delta, Part, Sequence
from ssepipe.operators.answer.redaction.rule import Replacement, Rule
from ssepipe.operators.chunks.parts import Role, part_of
from ssepipe.operators.core.stage import Operator, Stage, lift
from ssepipe.operators.one_answer import one_answer
from ssepipe.operators.parse_tool_input import PartialInput
from ssepipe.operators.state.assembler import Assembler
from ssepipe.operators.translate import translate
from ssepipe.operators.values import json_text
from ssepipe.operators.values.errors import LimitExceeded, Refused, StreamError, UsageError

_MOVED_WITH_THE_TEXT = ("claim", "text")
_STEP_BOUNDARIES = (c.StartStep, c.FinishStep)


@attrs.define
class _ToolInput:
    is_text: bool = False
    deltas: list[c.ToolInputDelta] = attrs.Factory(list)


class _Redactor(Stage[c.Chunk, c.Chunk]):
    """Every chunk that it emits is its own copy, so `_Masker` may change its origin."""

    def __init__(self, rule: Rule, limit: int) -> None:
        self._rule, self._limit, self._fields = rule, limit, FieldRedactor(rule)
        self._start_over()

    def _start_over(self) -> None:
        self._open: dict[tuple[str, str], Part] = {}
        self._latest: dict[str, Sequence] = {}  # by kind
        self._texts: list[Part] = []  # by the number that marks give them
        self._holding: dict[Sequence, None] = {}
        self._inputs: dict[str, _ToolInput] = {}

    def feed(self, chunks: list[c.Chunk], out: list[c.Chunk]) -> None:
        for chunk in chunks:
            if not isinstance(chunk, c.Chunk):
                raise UsageError(f"redact() needs chunks, not {type(chunk).__name__}")
            role, key = part_of(chunk) or (None, ("", ""))
            if role and key[0] != "tool":
                self._see_text(chunk, role, key, out)
            elif isinstance(chunk, Mark) and chunk.part < len(self._texts):
                part = self._texts[chunk.part]
                self._queue(part.sequence, self._fields.chunk(chunk, keep=_MOVED_WITH_THE_TEXT), out, part)
            elif isinstance(chunk, c.ToolInputDelta):
                self._inputs.setdefault(chunk.tool_call_id, _ToolInput()).deltas.append(chunk)
            elif not isinstance(chunk, PartialInput):  # it may end in half a match
                self._see_other(chunk, out)

    def _see_text(self, chunk: c.Chunk, role: Role, key: tuple[str, str], out: list[c.Chunk]) -> None:
        part = self._open.get(key) if role is Role.DELTA else self._close_part(key)
        if role is Role.START or (role is Role.DELTA and part is None):
            part = self._open_part(key)
        if part is None:
            out.append(self._fields.chunk(chunk))
        elif isinstance(chunk, Delta) and isinstance(chunk.delta, str):
            self._queue(part.sequence, chunk, out, part)
        else:
            self._queue(part.sequence, self._fields.chunk(chunk), out, part if role is Role.END else None)

    def _open_part(self, key: tuple[str, str]) -> Part:
        sequence = self._latest.get(key[0])
        if sequence is None or sequence.is_open:
            sequence = self._latest[key[0]] = Sequence(self._rule, self._limit)
        sequence.is_open = True
        part = self._open[key] = Part(sequence, sequence.text.length)
        if key[0] == "text":
            self._texts.append(part)
        return part

    def _close_part(self, key: tuple[str, str]) -> Part | None:
        if part := self._open.pop(key, None):
            part.sequence.is_open = False
        return part

    def _queue(self, sequence: Sequence, chunk: c.Chunk, out: list[c.Chunk], part: Part | None = None) -> None:
        if len(self._holding) > (sequence in self._holding) and part_of(chunk):
            self._flush(out, but=sequence)
        try:
            sequence.add(chunk, part)
        except LimitExceeded:
            self._holding.pop(sequence, None)  # what it holds may be the start of a match, so it is never released
            raise
        finally:
            sequence.release(out)
        if sequence.waiting:
            self._holding[sequence] = None
        else:
            self._holding.pop(sequence, None)

    def _see_other(self, chunk: c.Chunk, out: list[c.Chunk]) -> None:
        redacted = self._fields.chunk(chunk)
        if isinstance(chunk, _STEP_BOUNDARIES):
            self._end_step(chunk)
            if self._holding and not (sequence := next(iter(self._holding))).may_be_overtaken:
                self._queue(sequence, redacted, out)  # the next step's text may go on with a match
                return
        if isinstance(chunk, c.Withdrawal):
            self._withdraw(chunk, out)
        else:
            self._flush(out)
        if isinstance(chunk, c.ToolInputStart):
            self._inputs[chunk.tool_call_id] = _ToolInput(chunk.input_encoding == "text")
        elif isinstance(chunk, c.ToolInputAvailable | c.ToolInputError):
            self._release_input(chunk.tool_call_id, out)
        out.append(redacted)

    def _end_step(self, chunk: c.Chunk) -> None:
        if isinstance(chunk, c.FinishStep) and chunk.origin and chunk.origin.progress.dialect.retires_ids:
            for key in list(self._open):
                self._close_part(key)

    def _withdraw(self, chunk: c.Withdrawal, out: list[c.Chunk]) -> None:
        if isinstance(chunk, c.Restarted):
            self._start_over()
        everything = isinstance(chunk, c.ResetStep)
        for key in list(self._open) if everything else chunk.superseded():
            self._close_part(key)
        self._flush(out)
        self._latest.clear()
        for call_id in list(self._inputs):
            if everything or ("tool", call_id) in chunk.superseded():
                self._release_input(call_id, out)

    def _flush(self, out: list[c.Chunk], *, but: Sequence | None = None, open_too: bool = False) -> None:
        """Stop waiting for text after the parts that have ended, so that nothing overtakes them."""
        for sequence in [s for s in self._holding if s is not but and (open_too or not s.may_be_overtaken)]:
            del self._holding[sequence]
            sequence.text.flush()
            sequence.release(out)

    def _release_input(self, call_id: str, out: list[c.Chunk]) -> None:
        """JSON's escapes hide matches from a search of the deltas, so they are parsed and come as one."""
        held = self._inputs.pop(call_id, None)
        if held and held.deltas:
            text = json_text.whole_characters("".join(str(delta.input_text_delta) for delta in held.deltas))
            value = ABSENT if held.is_text else parse_partial(text)
            text = self._rule.text(text) if value is ABSENT else json_text.dump(self._rule.value(value)).decode()
            out.append(attrs.evolve(held.deltas[-1], input_text_delta=text))

    def end(self, error: Exception | None, out: list[c.Chunk]) -> Exception | None:
        self._flush(out, open_too=True)
        for call_id in list(self._inputs):
            self._release_input(call_id, out)
        return error


class _Masker(Stage[c.Chunk, c.Chunk]):
    """Hides what travels beside the chunks: the question on their origin, and the `partial` of an error."""

    def __init__(self, rule: Rule) -> None:
        self._rule, self._mask = rule, FieldRedactor(rule).info
        self._origin: c.Origin | None = None
        self._masked: c.Origin | None = None
        self._assembler = Assembler()

    def feed(self, chunks: list[c.Chunk], out: list[c.Chunk]) -> None:
        for chunk in chunks:
            chunk.origin = self._masked if chunk.origin is self._origin else self._masked_origin(chunk.origin)
        self._assembler.feed(chunks)
        out += chunks

    def _masked_origin(self, origin: c.Origin | None) -> c.Origin | None:
        if origin and origin is not self._origin:
            self._origin, self._masked = origin, origin.masked(self._mask)
        return self._masked

    def end(self, error: Exception | None, out: list[c.Chunk]) -> Exception | None:
        if not isinstance(error, StreamError):
            return error
        redacted = self._redacted(error)
        if error.partial:
            redacted.partial = self._assembler.conclude(redacted)[0]
        return redacted

    def _redacted(self, error: StreamError) -> StreamError:
        redacted = copy.copy(error)  # other subscribers get the original
        vars(redacted).pop("partial", None)
        redacted.origin = self._masked_origin(error.origin)
        redacted.cause, redacted.code = self._rule.text(error.cause), self._rule.value(error.code)
        redacted.args = (redacted.cause,)
        if isinstance(redacted, Refused):
            redacted.detail = self._rule.value(redacted.detail)
        if isinstance(error.__cause__, StreamError):
            redacted.__cause__ = self._redacted(error.__cause__)
        return redacted


def redact(
    pattern: str | re.Pattern[str], replacement: Replacement = "[redacted]", *, hold_back: int = 65_536
) -> Operator[c.Chunk, c.Chunk]:
    """Replace every match in text, reasoning, tool calls, documents, sources, data, errors and the question.

    A match may straddle deltas, and citations stay on their words. Text waits only while it could still become
    a match. A tool's input comes as one delta, once it is whole. Ids that the protocol needs, the stream's key and
    its labels stay as they are. In a pipeline of your own, put it after `resolve_citations`.

    Args:
        pattern: A regular expression.
        replacement: As for `re.sub`: a template, or a function of the match.
        hold_back: The most characters that may wait for a decision. More is a `LimitExceeded`, and they are dropped.

    Raises:
        UsageError: If the pattern or the template is not valid.
    """
    rule = Rule(pattern, replacement)
    return compose(translate(), one_answer(), lift(lambda: _Redactor(rule, hold_back)), lift(lambda: _Masker(rule)))
