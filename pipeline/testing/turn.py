"""A script as one turn of a model, in no vendor's form."""

import json
from typing import Literal
from urllib.parse import urlsplit

import attrs

from ssepipe.testing.builders import Script

CACHED_TOKENS = 4
_INPUT_TOKENS = 12  # the cached ones included


@attrs.frozen
class Link:
    url: str
    title: str

    @property
    def markdown(self) -> str:
        """How OpenAI's Responses writes a citation into the text."""
        return f"([{urlsplit(self.url).hostname}]({self.url}))"


@attrs.define
class Block:
    """Text, reasoning, or a tool call, whose deltas spell its arguments."""

    kind: Literal["text", "reasoning", "call"]
    deltas: list[str] = attrs.Factory(list)
    links: list[Link] = attrs.Factory(list)  # each supports the whole block
    id: str = ""
    name: str = ""

    @property
    def text(self) -> str:
        return "".join(self.deltas)


@attrs.define
class Turn:
    id: str
    blocks: list[Block] = attrs.Factory(list)
    reason: str | None = None  # a stock finish reason, or None if the script has no ending
    error: str = "The sample model failed."

    def of_kind(self, kind: str) -> list[Block]:
        return [block for block in self.blocks if block.kind == kind]

    @property
    def reasoning_tokens(self) -> int:
        return sum(len(block.deltas) for block in self.of_kind("reasoning"))

    @property
    def usage(self) -> tuple[int, int]:
        """Input and output tokens. Each delta counts as one."""
        return _INPUT_TOKENS, sum(len(block.deltas) for block in self.blocks)


def read_turn(id: str, script: Script) -> Turn:
    """Chunks that a model's API has no form for are left out."""
    turn = Turn(id)
    latest: dict[tuple[str, str], Block] = {}
    for chunk in script:
        match chunk:
            case {"type": "text-start" | "reasoning-start" as name, "id": str(part)}:
                block = Block("text" if name == "text-start" else "reasoning")
                turn.blocks.append(block)
                latest[block.kind, part] = block
            case {"type": "text-delta" | "reasoning-delta" as name, "id": str(part), "delta": str(delta)}:
                latest[str(name).removesuffix("-delta"), part].deltas.append(delta)
            case {"type": "text-end", "id": str(part), "citations": list(cited)}:
                latest["text", part].links = [Link(c["source"]["url"], c["source"].get("title", "")) for c in cited]
            case {"type": "tool-input-available", "toolCallId": str(call), "toolName": str(name), "input": input}:
                arguments = json.dumps(input, ensure_ascii=False)
                half = len(arguments) // 2
                turn.blocks.append(Block("call", [arguments[:half], arguments[half:]], id=call, name=name))
            case {"type": "finish", **rest}:
                turn.reason = str(rest.get("finishReason") or ("tool-calls" if turn.of_kind("call") else "stop"))
            case {"type": "error", "errorText": str(text)}:
                turn.reason, turn.error = "error", text
                break
    return turn
