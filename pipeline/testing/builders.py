"""Small builders for scripts. Each returns plain chunk dicts, so hand-written ones mix in freely."""

from collections.abc import Iterable, Sequence
from typing import Any

Chunk = dict[str, Any]
Script = Sequence[Chunk | bytes]  # bytes go on the wire as they are
Piece = str | Chunk | bytes | Script


def text(*deltas: str, id: str = "text-1") -> list[Chunk]:
    """One block of text, with a chunk for each delta."""
    middle = [{"type": "text-delta", "id": id, "delta": delta} for delta in deltas]
    return [{"type": "text-start", "id": id}, *middle, {"type": "text-end", "id": id}]


def reasoning(*deltas: str, id: str = "reasoning-1") -> list[Chunk]:
    """One block of reasoning, with a chunk for each delta."""
    return [{**chunk, "type": chunk["type"].replace("text", "reasoning")} for chunk in text(*deltas, id=id)]


def cited(claim: str, url: str, title: str = "Sample page") -> list[Chunk]:
    """One block of text that cites a web page. Each model API gets the citation in its own form."""
    *chunks, end = text(claim, id="cited")
    source = {"type": "source", "sourceType": "url", "id": url, "url": url, "title": title}
    return [*chunks, {**end, "citations": [{"source": source}]}]


def cite(claim: str, *source_ids: int) -> str:
    """Vera's markup for a claim. With an empty claim, the tag cites the sentence before it."""
    index = ", ".join(f"{source_id}-1" for source_id in source_ids)
    return f'<cite index="{index}">{claim}</cite>' if claim else f'<cite index="{index}"/>'


def paper(source_id: int, title: str = "Sample paper", **fields: Any) -> Chunk:
    """A Vera source. `fields` take their wire names, such as `evidenceStrength`."""
    return {"sourceId": source_id, "kind": "paper", "title": title, **fields}


def sources(*references: Chunk, id: str | None = None) -> Chunk:
    """The chunk that announces Vera sources."""
    first = references[0]["sourceId"] if references else 0
    return {"type": "data-sources", "id": id or f"sources-{first}", "data": {"sources": list(references)}}


def tool(
    name: str, input: Any = None, output: Any = None, *, error: str | None = None, id: str | None = None
) -> list[Chunk]:
    """A tool call, followed by its output or error if there is one."""
    call = {"toolCallId": id or f"{name}-1"}
    chunks = [{"type": "tool-input-available", **call, "toolName": name, "input": {} if input is None else input}]
    if error is not None:
        chunks.append({"type": "tool-output-error", **call, "errorText": error})
    elif output is not None:
        chunks.append({"type": "tool-output-available", **call, "output": output})
    return chunks


def novo(family: str, id: str | None = None, /, **data: Any) -> Chunk:
    """A `data-novo-FAMILY` chunk. The server adds the run's ids and the step numbers."""
    return {"type": f"data-novo-{family}", **({} if id is None else {"id": id}), "data": data}


def answer(*pieces: Piece, reason: str | None = None) -> list[Chunk | bytes]:
    """A whole answer around the pieces. A string is a block of text, and `reason` is the finish reason."""
    return [{"type": "start"}, *step(*pieces), {"type": "finish", **({"finishReason": reason} if reason else {})}]


def run(*pieces: Piece, status: str = "completed", **terminal: Any) -> list[Chunk | bytes]:
    """A whole Novo run around the pieces. `terminal` adds fields to its last chunk."""
    last = novo("terminal", **{"status": status, "terminalReason": None, **terminal})
    return [novo("run-meta", status="running"), *step(*pieces), last]


def worker(*pieces: Piece, status: str = "completed", **terminal: Any) -> list[Chunk | bytes]:
    """A whole Novo worker stream around the pieces."""
    last = novo("worker-terminal", **{"status": status, "terminalReason": None, **terminal})
    return [novo("worker-meta", status="running", role="worker"), *step(*pieces), last]


def step(*pieces: Piece) -> list[Chunk | bytes]:
    """One model step around the pieces."""
    chunks: list[Chunk | bytes] = [{"type": "start-step"}]
    blocks = 0
    for piece in pieces:
        if isinstance(piece, str):
            blocks += 1
            chunks += text(piece, id=f"text-{blocks}")
        elif isinstance(piece, dict | bytes):
            chunks.append(piece)
        else:
            chunks += piece
    return [*chunks, {"type": "finish-step"}]


def of_type(script: Iterable[Chunk | bytes], *types: str) -> list[Chunk]:
    """The chunks that have one of these types."""
    return [chunk for chunk in script if isinstance(chunk, dict) and chunk.get("type") in types]
