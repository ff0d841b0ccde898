"""Google's Gemini, by `streamGenerateContent`."""

import re
from bisect import bisect_right
from itertools import accumulate, pairwise
from typing import Any

import attrs

from ssepipe.operators.answer.citations.sources import Source
from ssepipe.operators.chunks import Chunk, Event, File, ReasoningFile, Usage, UsageReported
from ssepipe.operators.dialects.models.base import MODEL_API, opening_chunk
from ssepipe.operators.dialects.models.captures import MISSING_BEGINNING, is_mid_sentence
from ssepipe.operators.dialects.models.failures import MISSING_EVENTS, failed_with, reported
from ssepipe.operators.dialects.models.fields import lookup, mistyped, objects, optional, required, total, without
from ssepipe.operators.dialects.models.turns import Path, note, opaque, put
from ssepipe.operators.protocol.dialect import Recovery
from ssepipe.operators.protocol.parts import CallWriter, Parts, PartWriter, TextWriter
from ssepipe.operators.protocol.translator import Translator
from ssepipe.operators.state.identity import another_answer
from ssepipe.operators.values.errors import Refused
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.json_text import Json
from ssepipe.operators.values.limits import LIMITS
from ssepipe.operators.values.request import Request

_DECLINED = re.compile(r"(?:IMAGE_)?(?:SAFETY|RECITATION|PROHIBITED_CONTENT)|LANGUAGE|BLOCKLIST|SPII|MODEL_ARMOR")
_FAILED = re.compile(r"MALFORMED_\w+|UNEXPECTED_TOOL_CALL|TOO_MANY_TOOL_CALLS|MISSING_THOUGHT_SIGNATURE")
_REASONS = {"STOP": "stop", "MAX_TOKENS": "length"}
_PATH_STEP = re.compile(r"""\[(\d{1,9})\]|\.([^.\[]+)|\['([^']*)'\]|\["([^"]*)"\]""")
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


class _Grounding:
    """Turns supports, whose offsets count UTF-8 bytes of all the text, into citations."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self.texts: list[TextWriter] = []
        self._text = ""  # of the parts that had ended at the latest `cite`
        self._starts = [0]  # of those parts, and of the next
        self._chunks: list[Json] = []
        self._sources: list[Source] = []
        self._waiting: list[Json] = []
        self._cited: set[tuple[object, ...]] = set()

    def add(self, metadata: Json, out: list[Chunk]) -> None:
        chunks = objects(metadata, "groundingChunks")
        if chunks[: len(self._chunks)] == self._chunks:  # an event holds either all so far, or only the new ones
            chunks = chunks[len(self._chunks) :]
        self._chunks += chunks
        for chunk in chunks:
            found = next((value for value in chunk.values() if type(value) is dict), {})
            url, title = lookup(found, str, "uri"), lookup(found, str, "title")
            self._sources.append(self._parts.source(out, url=url, title=title, key=title or len(self._sources)))
        self._waiting += objects(metadata, "groundingSupports")

    def cite(self, out: list[Chunk]) -> None:
        """Cite the supports that wait. No more may be written to the parts so far."""
        if not self._waiting:
            return
        new = [part.read() for part in self.texts[len(self._starts) - 1 :]]
        self._starts[-1:] = accumulate(map(len, new), initial=self._starts[-1])
        self._text += "".join(new)
        text, starts = self._text, self._starts
        segments = [optional(support, "segment", dict) or {} for support in self._waiting]
        spans = [[max(optional(s, name, int) or 0, 0) for name in ("startIndex", "endIndex")] for s in segments]
        characters = _character_offsets(text, {offset for span in spans for offset in span})
        for support, segment, span in zip(self._waiting, segments, spans, strict=True):
            start, end = characters[span[0]], characters[span[1]]
            if (claim := optional(segment, "text", str)) and text[start:end] != claim:
                start = _nearest(text, claim, start)
                end = start + len(claim)
            indexes = optional(support, "groundingChunkIndices", list) or []
            if any(type(index) is not int for index in indexes):
                raise mistyped("groundingChunkIndices")
            if start < 0 or (start, end, *indexes) in self._cited:
                continue
            self._cited.add((start, end, *indexes))
            sources = [self._sources[index] for index in indexes if 0 <= index < len(self._sources)]
            number = bisect_right(starts, start) - 1
            while number < len(self.texts) and starts[number] < end:  # a claim may run on into the next part
                self.texts[number].cite(max(start - starts[number], 0), end - starts[number], sources, out)
                number += 1
        self._waiting.clear()


def _character_offsets(text: str, offsets: set[int]) -> dict[int, int]:
    encoded, found = text.encode(), {0: 0}
    for before, offset in pairwise(sorted({0, *offsets})):
        found[offset] = found[before] + len(encoded[before:offset].translate(None, _CONTINUATION_BYTES))
    return found


def _nearest(text: str, claim: str, offset: int) -> int:
    places = [at for at in (text.find(claim, offset), text.rfind(claim, 0, offset + len(claim))) if at >= 0]
    return min(places, key=lambda at: abs(at - offset), default=-1)


class _Translator(Translator):
    def __init__(self) -> None:
        self._parts = Parts()
        self._grounding = _Grounding(self._parts)
        self._started = False
        self._id: str | None = None
        self._count = 0
        self._writer: PartWriter | None = None  # the open text or reasoning
        self._writer_fields: Json = {}
        self._call: CallWriter | None = None  # a call whose arguments are streaming
        self._arguments: Json = {}
        self._service_calls: dict[str | None, CallWriter] = {}
        self._usage: Json = {}

    def start(self, info: StreamInfo) -> None:
        self._is_own = info.began is True  # the response to our own question, which starts at its beginning

    def feed(self, event: Event, out: list[Chunk]) -> None:
        data = event.data
        if type(data) is not dict:
            return
        if error := data.get("error"):
            out.append(reported(error))
            return
        candidates, feedback = objects(data, "candidates"), optional(data, "promptFeedback", dict) or {}
        response_id = lookup(data, str, "responseId")
        if not self._started and (candidates or feedback):
            self._started, self._id = True, response_id
            out.append(opening_chunk(response_id, lookup(data, str, "modelVersion")))
        elif response_id and self._id and response_id != self._id:
            raise another_answer("its responseId differs")
        if usage := lookup(data, dict, "usageMetadata"):
            self._count_tokens(usage, out)
        for candidate in candidates:
            if not optional(candidate, "index", int):
                self._candidate(candidate, out)
        blocked = optional(feedback, "blockReason", str)
        if blocked and not candidates:
            self._parts.finish("content-filter", out)

    def _candidate(self, candidate: Json, out: list[Chunk]) -> None:
        for part in objects(optional(candidate, "content", dict) or {}, "parts"):
            self._part(part, out)
        if grounding := optional(candidate, "groundingMetadata", dict):
            self._grounding.add(grounding, out)
        # The unit of these offsets is uncertain, so they give sources without claims.
        recited = optional(candidate, "citationMetadata", dict) or {}
        for source in objects(recited, "citationSources") + objects(recited, "citations"):
            if url := lookup(source, str, "uri"):
                self._parts.source(out, url=url, title=lookup(source, str, "title"))
        reason = optional(candidate, "finishReason", str)
        if reason and reason != "FINISH_REASON_UNSPECIFIED":
            self._finish(reason, out)
        elif grounding and self._writer is None:
            self._grounding.cite(out)

    def _part(self, part: Json, out: list[Chunk]) -> None:
        if text := optional(part, "text", str):
            self._write(text, part, out)
            return
        if not without(part, "text", "thought"):
            return
        if self._writer:
            self._writer.end(out)
            self._writer = None
        if (call := optional(part, "functionCall", dict)) is not None:
            self._function_call(call, part, out)
        elif kind := next((kind for kind in ("executableCode", "toolCall") if kind in part), None):
            fields = required(part, kind, dict)
            call_id, name = optional(fields, "id", str), lookup(fields, str, "toolType") or "code_execution"
            metadata = note(self._next(), without(part, kind), kind)
            self._service_calls[call_id] = writer = self._parts.call(
                call_id, name.lower(), out, metadata, by_service=True
            )
            writer.end_with(fields, out)
        else:
            self._other_part(part, out)

    def _other_part(self, part: Json, out: list[Chunk]) -> None:
        for kind in ("codeExecutionResult", "toolResponse"):
            if kind in part and (call := self._service_calls.pop(lookup(part, str, kind, "id"), None)):
                call.output(part[kind], out, note(self._next(), without(part, kind), kind))
                return
        if (media_type := lookup(part, str, "inlineData", "mimeType")) and (
            content := lookup(part, str, "inlineData", "data")
        ):
            file = ReasoningFile if part.get("thought") else File
            out.append(file(f"data:{media_type};base64,{content}", media_type))
        out.append(opaque("gemini.part", self._next(), part))

    def _write(self, text: str, part: Json, out: list[Chunk]) -> None:
        if not (self._count or self._is_own) and is_mid_sentence(text):
            self._parts.mark_incomplete(MISSING_BEGINNING)
        fields, is_text = without(part, "text"), not optional(part, "thought", bool)
        signed_twice = "thoughtSignature" in fields and "thoughtSignature" in self._writer_fields
        if self._writer is None or isinstance(self._writer, TextWriter) != is_text or signed_twice:
            if self._writer:
                self._writer.end(out)
            self._writer_fields = {}
            metadata = note(self._next(), self._writer_fields, "text")
            if is_text:
                self._writer = self._parts.text(out, metadata)
                self._grounding.texts.append(self._writer)
            else:
                self._writer = self._parts.reasoning(out, metadata)
        self._writer_fields |= fields
        self._writer.write(text, out)

    def _function_call(self, call: Json, part: Json, out: list[Chunk]) -> None:
        if name := optional(call, "name", str):
            self._abandon_call(out)
            fields = part | {"functionCall": without(call, "args", "partialArgs", "willContinue")}
            metadata = note(self._next(), fields, "functionCall", "args")
            self._call, self._arguments = self._parts.call(optional(call, "id", str), name, out, metadata), {}
        if self._call is None:
            if call:
                self._parts.mark_incomplete(MISSING_EVENTS)
            return
        self._arguments |= optional(call, "args", dict) or {}
        for argument in objects(call, "partialArgs"):
            _set_argument(self._arguments, argument)
        if not optional(call, "willContinue", bool):
            self._call.end_with(self._arguments, out)
            self._call = None

    def _abandon_call(self, out: list[Chunk]) -> None:
        if self._call:
            self._call.end(out, cut=True)
            self._call = None

    def _next(self) -> Path:
        self._count += 1
        return ["parts", self._count - 1]

    def _count_tokens(self, update: Json, out: list[Chunk]) -> None:
        usage = self._usage = self._usage | update

        def count(name: str) -> int | None:
            return lookup(usage, int, f"{name}TokenCount")

        counts = Usage(
            input_tokens=total(count("prompt"), count("toolUsePrompt")),
            output_tokens=total(count("candidates"), count("thoughts")),
            cache_read_tokens=count("cachedContent"),
            reasoning_tokens=count("thoughts"),
        )
        if counts != Usage():
            out.append(UsageReported(counts, usage))

    def _finish(self, reason: str, out: list[Chunk]) -> None:
        self._grounding.cite(out)
        self._abandon_call(out)
        self._writer = None
        if _FAILED.fullmatch(reason):
            out.append(failed_with(reason))
            reason = "error"
        self._parts.finish("content-filter" if _DECLINED.fullmatch(reason) else _REASONS.get(reason, reason), out)


def _set_argument(arguments: Json, argument: Json) -> None:
    """Vertex streams arguments as values at JSON paths, and a string in pieces."""
    json_path = required(argument, "jsonPath", str)
    steps = _PATH_STEP.findall(json_path)
    if not 0 < len(steps) <= LIMITS.json_depth or _PATH_STEP.sub("", json_path) != "$":
        raise mistyped("jsonPath")
    values: list[Any] = [argument[name] for name in ("stringValue", "numberValue", "boolValue") if name in argument]
    if values or "nullValue" in argument:
        path = [int(index) if index else "".join(names) for index, *names in steps]
        try:
            put(arguments, path, values[0] if values else None)
        except LookupError:
            raise mistyped("jsonPath") from None


def _recover(refusal: Refused, opening: Request) -> Recovery:
    """A limit for the minute and a quota for the day have the same status, and differ only in their details."""
    details = lookup(refusal.detail, list, "error", "details") or []
    violations = [violation for detail in details for violation in lookup(detail, list, "violations") or ()]
    if any("PerDay" in (lookup(violation, str, "quotaId") or "") for violation in violations):
        return Recovery.GIVE_UP
    return MODEL_API.recover(refusal, opening)


def _is_event(event: Json) -> bool:
    candidates = lookup(event, list, "candidates") or []
    has_content = any(lookup(c, list, "content", "parts") or lookup(c, str, "finishReason") for c in candidates)
    return has_content or "promptFeedback" in event or "usageMetadata" in event


GEMINI = attrs.evolve(
    MODEL_API,
    name="gemini",
    provider="gcp.gemini",
    translator=_Translator,
    recover=_recover,
    recognises=lambda sample: any(map(_is_event, sample)),
)
"""Google's Gemini."""
