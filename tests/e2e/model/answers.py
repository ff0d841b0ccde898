"""Random answers, each with the text and status that its author meant. Nothing here imports ssepipe."""

from dataclasses import dataclass, field
from itertools import count
from random import Random

REASONS = {
    **dict.fromkeys([None, "stop", "tool-calls"], "completed"),
    **dict.fromkeys(["length", "interrupted", "unknown", "other", "a-new-reason"], "incomplete"),
    "content-filter": "declined",
    "error": "failed",
}
# What Vera may write, and how it must read. White space around a stripped tag is not compared.
MARKUP = [
    ('<cite index="5-1">Give 5 mg</cite>. ', "Give 5 mg. "),
    ('<guideline authority="nice">Do not crush.</guideline> ', "Do not crush. "),
    ("<ul><li>5</li><li>10 mg</li></ul> ", " 5 10 mg "),
    ("<td>2</td><td>5</td> ", " 2 5 "),
    ("1<br>2 ", "1 2 "),
    ("SCr<sup>-1.154</sup> ", "SCr^-1.154 "),
    ("10<sup>9</sup> ", "10^9 "),
    ("`List<String>` ", "`List<String>` "),
    ("eGFR <30 or age >65 ", "eGFR <30 or age >65 "),
    ("CrCl<ULN and K>5 ", "CrCl<ULN and K>5 "),
]


@dataclass
class Answer:
    chunks: list = field(default_factory=list)
    texts: list = field(default_factory=lambda: [""])  # what stands after each number of chunks
    status: str = "completed"
    traits: set = field(default_factory=set)

    @property
    def text(self):
        return self.texts[-1]

    def positions(self, *types):
        return [at for at, chunk in enumerate(self.chunks) if chunk["type"] in types]


class Author:
    """Writes one answer. With the same seed and another `revised_from`, the words differ from that one on."""

    def __init__(self, seed, *, id="m1", revised_from=None, unique=False):
        self.random, self.id, self.answer = Random(seed), id, Answer()
        self._revised_from, self._unique = revised_from, unique
        self._numbers, self._parts = count(), []

    def vera(self):
        self._say({"type": "start", "messageId": self.id})
        self._say({"type": "data-sources", "id": "s", "data": {"sources": [{"sourceId": 5, "kind": "paper"}]}})
        for step in range(self.random.randint(1, 3)):
            self._say({"type": "start-step"})
            if self._draws("markup", 0.3):
                self._markup(f"text-{step + 1}")
            else:
                self._say_all(self._text(f"text-{step + 1}"))
            self._say({"type": "finish-step"})
        return self._finish()

    def stock(self):
        if self._draws("merged streams", 0.3):
            return self._merged()
        if not self._draws("no start", 0.15):
            if self._draws("two starts", 0.2):
                self._say({"type": "start", "messageId": f"outer-{self.id}"})
            self._say({"type": "start", "messageId": self.id})
        self._say_all(self._steps(resets=True))
        return self.answer if self._draws("no finish", 0.15) else self._finish()

    def plain(self):
        self._say({"type": "start", "messageId": self.id})
        self._say_all(self._steps())
        return self._finish()

    def workflow(self):
        self._say({"type": "start", "messageId": self.id})
        for _ in range(self.random.randint(1, 3)):
            self._say({"type": "start-step"})
            first = len(self.answer.chunks)
            self._say_all(self._text("0"))
            if self._draws("part delivered twice", 0.3):
                self._say_all(self.answer.chunks[first + self.random.choice([0, 0, 1, 2]) :])
            if self._draws("step reset", 0.15):
                self._parts.pop()
                self._say({"type": "reset-step"})
                self._say_all(self._text("0"))
            self._say({"type": "finish-step"})
        return self._finish()

    def novo(self):
        self._novo("run-meta", status="running")
        for _ in range(self.random.randint(1, 3)):
            self._say({"type": "start-step"})
            if self._draws("text withdrawn", 0.25):
                self._say_all(self._text("0", closed=self.random.random() < 0.5))
                self._parts.pop()
                field = self.random.choice(["supersededTextIds", "supersededContentIds"])
                for attempt in range(1 + self._draws("withdrawn twice", 0.3)):
                    self._novo("model-step-restart", attempt=attempt + 2, **{field: ["0"]})
            elif self._draws("reasoning withdrawn", 0.3):
                self._say({"type": "reasoning-start", "id": "0"})
                self._novo("model-step-restart", attempt=2, supersededContentIds=["0"])
            self._say_all(self._text("0"))
            if self._draws("error that is not the end", 0.1):
                self._say({"type": "error", "errorText": "It is tried again."})
            self._say({"type": "finish-step"})
            if self._draws("earlier turn cut short", 0.1):
                self._novo("step-terminal", status="continue", modelFinishReason="length")
        reason = self.random.choice(["stop"] * 6 + ["tool-calls", "length", "content-filter"])
        status = self.random.choice(["completed"] * 10 + ["failed", "cancelled"]) if reason == "stop" else "completed"
        self._novo("step-terminal", status=status, modelFinishReason=reason)
        self._novo("terminal", status=status, terminalReason=None)
        self.answer.status = REASONS[reason] if status == "completed" else status
        self.answer.traits.add(f"last turn {reason}")
        return self.answer

    def _merged(self):
        def stream(prefix, id):
            yield {"type": "start", **({"messageId": id} if id else {})}
            yield from self._steps(prefix)
            yield {"type": "finish", "finishReason": "stop"}

        second_id = self.random.choice([None, self.id, f"inner-{self.id}"])
        streams, interleaved = [stream("a", self.id), stream("b", second_id)], self._draws("interleaved", 0.3)
        self._say(next(streams[0]))
        while streams:
            chosen = self.random.choice(streams) if interleaved else streams[0]
            if chunk := next(chosen, None):
                self._say(chunk)
            else:
                streams.remove(chosen)
        return self.answer

    def _steps(self, prefix="", resets=False):
        for step in range(self.random.randint(1, 3)):
            id = f"{prefix}{step if self._unique else 0}"
            yield {"type": "start-step"}
            if resets and self._draws("step reset", 0.15):
                yield from self._text(id, closed=False)
                self._parts.pop()
                yield {"type": "reset-step"}
            yield from self._text(id)
            yield {"type": "finish-step"}

    def _text(self, id, closed=True):
        """Lazy, so that the text grows as each chunk is said."""
        self._parts.append(part := [])
        yield {"type": "text-start", "id": id}
        for _ in range(self.random.randint(2, 5)):
            repeats = part and self.random.random() < 0.15 and not self._unique  # as the zeros of "100" do
            part.append(part[-1] if repeats else self._word())
            yield {"type": "text-delta", "id": id, "delta": part[-1]}
        if closed:
            yield {"type": "text-end", "id": id}

    def _markup(self, id):
        pieces = self.random.choices(MARKUP, k=3)
        word = self._word()
        marked = word + "".join(marked for marked, _ in pieces)
        self._say({"type": "text-start", "id": id})
        while marked:
            size = self.random.randint(1, 20)
            self._say({"type": "text-delta", "id": id, "delta": marked[:size]})
            marked = marked[size:]
        self._parts.append([word, *(plain for _, plain in pieces)])
        self._say({"type": "text-end", "id": id})

    def _word(self):
        number = next(self._numbers)
        revised = self._revised_from is not None and number >= self._revised_from
        return f"{'new' if revised else self.id}µ{number} "

    def _finish(self):
        if self._draws("error", 0.05):
            self._say({"type": "error", "errorText": "It broke."})
            self.answer.status = "failed"
        elif self._draws("abort", 0.05):
            self._say({"type": "abort"})
            self.answer.status = "cancelled"
        else:
            reason = self.random.choice([None, "stop"] * 12 + list(REASONS))
            self._say({"type": "finish", **({"finishReason": reason} if reason else {})})
            self.answer.status = REASONS[reason]
            self.answer.traits.add(f"finish {self.answer.status}")
        return self.answer

    def _novo(self, family, **data):
        self._say({"type": f"data-novo-{family}", "data": {"runId": self.id, **data}})

    def _draws(self, trait, chance):
        if drawn := self.random.random() < chance:
            self.answer.traits.add(trait)
        return drawn

    def _say(self, chunk):
        self.answer.chunks.append(chunk)
        self.answer.texts.append("".join(map("".join, self._parts)))

    def _say_all(self, chunks):
        for chunk in chunks:
            self._say(chunk)
