"""What the server means to send for one answer or run, and what a reader should make of it.

The reading here works on whole text and shares nothing with the operators, so that each checks the other.
"""

import re
from collections.abc import Iterable, Iterator

import attrs

from ssepipe.testing.builders import Chunk, Script, of_type
from ssepipe.testing.request import MODEL_SERVICES, Service
from ssepipe.testing.turn import Turn, read_turn

_TAG = re.compile(r"""<(/?)([A-Za-z][\w-]*)((?:\s+[\w-]+=(?:"[^"]*"|'[^']*'|[^\s"'<>/]+))*)\s*(/?)>""")
_HALF_TAG = re.compile(r"<(?=.)/?([a-z]*+ ?)(?:(?<= )[^<>]*)?\Z")
_OWN_TAGS = ("cite ", "guideline ", "drug ", "calculator ", "br ", "sup ", "sub ")
_SOURCE_ID = re.compile(r"(\d+)-\d+")
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+|\n")
_STATUS_BY_FINISH_REASON = {
    "stop": "completed",
    "tool-calls": "completed",
    "error": "failed",
    "content-filter": "declined",
}


@attrs.define(eq=False)
class Transcript:
    """One answer, run or worker stream. Faults in delivery leave it as it is.

    Attributes:
        service: The protocol that it was asked in.
        id: The message id, response id, run id or worker ref.
        thread_id: The thread. For a stock answer it is the chat id, for a workflow the run id, and for a model its
            `id`.
        chunks: The script.
        question: What was asked.
        earlier_sources: The sources of earlier answers in a Vera thread, by id.
        workers: A run's workers by ref, nested ones included.
        drafts: Earlier texts that a differing replay replaced.
    """

    service: Service
    id: str
    thread_id: str
    chunks: Script = attrs.field(repr=False)
    question: str | None = attrs.field(default=None, repr=False)
    earlier_sources: dict[int, Chunk] = attrs.field(factory=dict, repr=False)
    workers: dict[str, "Transcript"] = attrs.field(factory=dict, repr=False)
    drafts: list[str] = attrs.field(factory=list, repr=False)

    @property
    def turn(self) -> Turn:
        """The part of the script that a model's API can carry."""
        return read_turn(self.id, self.chunks)

    @property
    def usage(self) -> tuple[int, int] | None:
        """A model's input tokens, with cached ones, and its output tokens, with reasoning."""
        return self.turn.usage if self.service in MODEL_SERVICES else None

    @property
    def text(self) -> str:
        """The answer, without Vera's markup and without withdrawn text."""
        if self.service == "openai-responses":
            blocks = self.turn.of_kind("text")
            return "".join(" ".join([block.text, *(link.markdown for link in block.links)]) for block in blocks)
        texts = text_blocks(each_part_once(self.chunks) if self.service == "workflow" else self.chunks)
        if self.service == "vera" and texts and self.status not in ("completed", "declined"):
            texts[-1] = _without_half_tag(texts[-1])
        return "".join(map(_plain, texts) if self.service == "vera" else texts)

    @property
    def sources(self) -> dict[int, Chunk]:
        """The sources that this answer announces, by id."""
        announced = of_type(self.chunks, "data-sources")
        return {source["sourceId"]: source for chunk in announced for source in chunk["data"]["sources"]}

    @property
    def citations(self) -> list[tuple[str, list[int]]] | list[tuple[str, list[str]]]:
        """Each cited claim with its source ids, or a model's URLs. Invented ids are left out."""
        if self.service in MODEL_SERVICES:
            return [(block.text, [link.url for link in block.links]) for block in self.turn.blocks if block.links]
        if self.service != "vera":
            return []
        known = self.earlier_sources | self.sources
        cited = (pair for block in text_blocks(self.chunks) for pair in _claims(block))
        resolved = ((claim, [id for id in ids if id in known]) for claim, ids in cited)
        return [(claim, ids) for claim, ids in resolved if ids]

    @property
    def status(self) -> str:
        """The status of a reader that receives every chunk."""
        if self.service in MODEL_SERVICES:
            return _STATUS_BY_FINISH_REASON.get(self.turn.reason or "", "incomplete")
        if self.service == "novo":
            ends = of_type(self.chunks, "data-novo-terminal", "data-novo-worker-terminal")
            status = str(ends[0]["data"]["status"]) if ends else "incomplete"
            turns = of_type(self.chunks, "data-novo-step-terminal")
            reason = turns[-1]["data"].get("modelFinishReason", "") if turns and status == "completed" else ""
            return {"length": "incomplete", "content-filter": "declined"}.get(reason, status)
        finishes = of_type(self.chunks, "finish")  # merged streams each send one, and any may be broken
        broken = [chunk for chunk in finishes if chunk.get("finishReason", "stop") not in ("stop", "tool-calls")]
        ends = of_type(self.chunks, "error", "abort") or broken or finishes
        if not ends:
            return "incomplete"
        if ends[0]["type"] != "finish":
            return "failed" if ends[0]["type"] == "error" else "cancelled"
        tools = [chunk["toolName"] for chunk in of_type(self.chunks, "tool-input-available")]
        if self.service == "vera" and "stop" in tools:
            return "declined"
        return _STATUS_BY_FINISH_REASON.get(ends[0].get("finishReason", "stop"), "incomplete")


def text_blocks(script: Iterable[Chunk | bytes]) -> list[str]:
    """The text blocks that were not withdrawn, markup included."""
    blocks: list[list[str]] = []
    latest: dict[str, list[str]] = {}
    step_start = 0
    for chunk in script:
        match chunk:
            case {"type": "text-delta", "id": str(id), "delta": str(delta)} if id in latest:
                latest[id].append(delta)
            case {"type": "text-start" | "text-delta", "id": str(id), **rest}:
                latest[id] = [str(rest.get("delta", ""))]
                blocks.append(latest[id])
            case {"type": "start-step"}:
                step_start = len(blocks)
            case {"type": "reset-step"}:
                del blocks[step_start:]
                latest.clear()
            case {"type": "data-novo-model-step-restart", "data": {"supersededTextIds": list(ids)}}:
                for id in ids:
                    latest.pop(id, []).clear()
    # The round trip joins a surrogate pair that two deltas share.
    joined = ("".join(deltas).encode("utf-16", "surrogatepass") for deltas in blocks)
    return [block.decode("utf-16", "replace") for block in joined]


def each_part_once(script: Script) -> Iterator[Chunk | bytes]:
    """A workflow's step may deliver a part again after its end."""
    ended: set[str] = set()
    for chunk in script:
        match chunk:
            case {"type": "text-start" | "text-delta" | "text-end", "id": str(id)} if id in ended:
                continue
            case {"type": "text-end", "id": str(id)}:
                ended.add(id)
            case {"type": "finish-step" | "reset-step"}:
                ended.clear()
        yield chunk


def _without_half_tag(markup: str) -> str:
    half = _HALF_TAG.search(markup)
    return markup[: half.start()] if half and any(name.startswith(half[1]) for name in _OWN_TAGS) else markup


def _plain(markup: str) -> str:
    return _TAG.sub(lambda tag: " " if tag[2] == "br" else "", markup)


def _claims(markup: str) -> Iterator[tuple[str, list[int]]]:
    for tag in _TAG.finditer(markup):
        closing, name, attributes, trailing = tag.groups()
        if name != "cite" or closing:
            continue
        if trailing:
            claim = _SENTENCE_BREAK.split(_plain(markup[: tag.start()]).rstrip())[-1]
        else:
            claim = _plain(markup[tag.end() :].partition("</cite>")[0])
        yield claim, list(dict.fromkeys(map(int, _SOURCE_ID.findall(attributes))))
