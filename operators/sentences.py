"""Text deltas to whole sentences."""

import re

import attrs
from reactivex import compose

from ssepipe.operators import chunks as c
from ssepipe.operators.answer.citations.sentences import CONTEXT, sentence_ends
from ssepipe.operators.answer.message.parts import Part
from ssepipe.operators.answer.message.reducer import Reducer
from ssepipe.operators.chunks.parts import part_of
from ssepipe.operators.core.stage import Operator, Stage, lift
from ssepipe.operators.one_answer import one_answer
from ssepipe.operators.translate import translate
from ssepipe.operators.values.errors import UsageError

_WINDOW = 3 * CONTEXT  # a break this far back in the text has been decided
_FINISHED = re.compile(r"(?:[!?。！？]|\D\.)\W*\Z")  # "2." may be the start of "2.5"


@attrs.define
class Sentence(c.Chunk):
    """A whole sentence, or a line that stands alone, such as a heading.

    Attributes:
        text: Its Markdown, without white space around it.
    """

    type = "sentence"
    text: str

    def __str__(self) -> str:
        return self.text


@attrs.define
class SentencesWithdrawn(c.Chunk, c.Withdrawal):
    """Sentences that were delivered are no longer part of the answer.

    Attributes:
        sentences: Those sentences, in order.
    """

    type = "sentences-withdrawn"
    sentences: list[Sentence]


class _Splitter:
    """The sentences of one part, and of those that go on with its last sentence."""

    def __init__(self) -> None:
        self.delivered: list[Sentence] = []
        self.origin: c.Origin | None = None
        self.parts: dict[Part, list[str]] = {}  # with their deltas
        self._head: list[str] = []  # of the sentence in hand, as far as it need not be searched again
        self._tail = ""

    def add(self, part: Part, delta: str, out: list[Sentence | SentencesWithdrawn]) -> None:
        self.parts.setdefault(part, []).append(delta)
        text, start = self._tail + delta, 0
        for end in sentence_ends(text, CONTEXT if self._head else 0, growing=True):
            self._tail, start = text[start:end], end
            self.flush(out)
        self._tail = text[start:]
        if len(self._tail) > 4 * _WINDOW:
            self._head.append(self._tail[: -_WINDOW - CONTEXT])
            self._tail = self._tail[-_WINDOW - CONTEXT :]

    def looks_finished(self, following: str) -> bool:
        """Whether the end of a part is also that of its sentence, given what is known of the next part."""
        return bool(_FINISHED.search(self._tail)) and any(sentence_ends(f"{self._tail} {following[:1]}", growing=True))

    def flush(self, out: list[Sentence | SentencesWithdrawn]) -> None:
        if text := "".join([*self._head, self._tail]).strip():
            self.delivered.append(sentence := Sentence(text, origin=self.origin))
            out.append(sentence)
        self._head, self._tail = [], ""


class _Sentences(Stage[c.Chunk, Sentence | SentencesWithdrawn]):
    def __init__(self) -> None:
        self._origin: c.Origin | None = None
        self._start_over()

    def _start_over(self) -> None:
        self._reducer: Reducer | None = None  # knows which parts a withdrawal reaches
        self._parts: dict[Part, _Splitter] = {}
        self._withdrawn: list[Part] = []
        self._unfinished: dict[Part, _Splitter] = {}

    def feed(self, chunks: list[c.Chunk], out: list[Sentence | SentencesWithdrawn]) -> None:
        for chunk in chunks:
            if not isinstance(chunk, c.Chunk):
                raise UsageError(f"sentences() needs chunks, not {type(chunk).__name__}")
            self._origin = chunk.origin or self._origin
            reducer = self._reducer or self._new_reducer()
            if isinstance(chunk, c.TextDelta):
                part = reducer.open_part("text", chunk.id)
                self._add(part, chunk.delta, out)
                continue
            reducer.apply(chunk)
            if isinstance(chunk, c.Withdrawal):
                self._withdraw(chunk, out)
            elif isinstance(chunk, c.TextEnd | c.ReasoningEnd):
                # A part also ends at a token limit, or at a citation. Only what follows shows that it did not.
                self._flush_ended(out, surely=False)
            elif isinstance(chunk, c.StartStep) or (part_of(chunk) and not isinstance(chunk, c.TextStart)):
                self._flush_ended(out, surely=True)

    def _add(self, part: Part, delta: str, out: list[Sentence | SentencesWithdrawn]) -> None:
        if part not in self._parts:
            self._flush_ended(out, surely=False, following=delta)
            ended = self._ended()
            before = self._unfinished.pop(ended[-1]) if ended else _Splitter()
            self._flush_ended(out, surely=True)
            self._parts[part] = self._unfinished[part] = before
        self._parts[part].origin = self._origin
        self._parts[part].add(part, delta, out)

    def _ended(self) -> list[Part]:
        return [part for part in self._unfinished if self._reducer and not self._reducer.is_open(part)]

    def _new_reducer(self) -> Reducer:
        retires_ids = bool(self._origin and self._origin.progress.dialect.retires_ids)
        self._reducer = Reducer(lambda problem: None, None, retires_ids=retires_ids)
        self._reducer.on_withdrawn = self._withdrawn.append
        return self._reducer

    def _flush_ended(self, out: list[Sentence | SentencesWithdrawn], *, surely: bool, following: str = "") -> None:
        for part in self._ended():
            if surely or self._unfinished[part].looks_finished(following):
                self._unfinished.pop(part).flush(out)

    def _withdraw(self, chunk: c.Chunk, out: list[Sentence | SentencesWithdrawn]) -> None:
        gone = list(self._parts) if isinstance(chunk, c.Restarted) else self._withdrawn.copy()
        self._withdrawn.clear()
        splitters = dict.fromkeys(self._parts[part] for part in gone if part in self._parts)
        if withdrawn := [sentence for splitter in splitters for sentence in splitter.delivered]:
            out.append(SentencesWithdrawn(withdrawn, origin=self._origin))
        if isinstance(chunk, c.Restarted):
            self._start_over()
            return
        parts = [pair for splitter in splitters for pair in splitter.parts.items()]
        for part, _ in parts:
            del self._parts[part]
            self._unfinished.pop(part, None)
        for part, deltas in parts:
            if not part.withdrawn:  # it shared a sentence with one that was
                self._add(part, "".join(deltas), out)

    def end(self, error: Exception | None, out: list[Sentence | SentencesWithdrawn]) -> Exception | None:
        if error is None and not (self._origin and self._origin.progress.failure()):
            for splitter in self._unfinished.values():
                splitter.flush(out)
        return error


def sentences() -> Operator[c.Chunk, Sentence | SentencesWithdrawn]:
    """Emit each `Sentence` of the text as soon as it is whole, for speech or translation.

    "2.5 mg", "e.g." and "Vit. K" end no sentence. If the service withdraws sentences that were emitted, a
    `SentencesWithdrawn` lists them. The unfinished last sentence of an answer that is not whole is never emitted.
    """
    return compose(translate(), one_answer(), lift(_Sentences))
