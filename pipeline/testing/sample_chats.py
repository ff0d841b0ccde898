"""Made-up answers of a stock AI SDK endpoint."""

import json
import random
from collections.abc import Sequence

from ssepipe.testing.builders import Chunk, Script, step, tool
from ssepipe.testing.sample_text import seeded, shreds, streamed, title


def sample_chat(seed: int, question: str, messages: Sequence[object]) -> Script:
    rng = seeded(seed, question)
    match messages[-1]:
        case {"role": "assistant", "id": str(message_id), "parts": list(parts)}:
            return _continuation(rng, message_id, parts)

    turn = sum(isinstance(message, dict) and message.get("role") == "user" for message in messages)
    call_id = f"call_{turn}"
    if "[approval]" in question:
        request = {"type": "tool-approval-request", "toolCallId": call_id, "approvalId": f"approval_{turn}"}
        asking = step(tool("deleteFile", {"path": "sample.txt"}, id=call_id), request)
        return [{"type": "start"}, *asking, {"type": "finish", "finishReason": "tool-calls"}]

    query, hits = {"query": title(question), "limit": 10}, rng.randint(2, 9)
    reply = (
        f"**Sample data.** This made-up reply answers message {turn} of the chat: *{title(question)}*\n\n"
        f"- The search found {hits} pages.\n"
        f"- {rng.randint(1, hits)} of them agree with the first.\n\n"
        f"{rng.choice(['Start with the first page.', 'A narrower question may help.'])}"
    )
    searching = step(
        {"type": "reasoning-start", "id": "reasoning-0"},
        {"type": "reasoning-delta", "id": "reasoning-0", "delta": "A search should answer this."},
        {"type": "reasoning-end", "id": "reasoning-0"},
        {"type": "tool-input-start", "toolCallId": call_id, "toolName": "search"},
        [
            {"type": "tool-input-delta", "toolCallId": call_id, "inputTextDelta": piece}
            for piece in shreds(rng, json.dumps(query))
        ],
        tool("search", query, {"hits": hits}, id=call_id),
    )
    source = {
        "type": "source-url",
        "sourceId": "page-1",
        "url": "https://example.com/",
        "title": "Sample page",
    }
    answering = step(source, streamed(rng, reply, "txt-0"))
    return [{"type": "start"}, *searching, *answering, {"type": "finish", "finishReason": "stop"}]


def _continuation(rng: random.Random, message_id: str, parts: list[object]) -> Script:
    """Go on with the same message, now that the user has decided on its tool calls."""
    outcomes: list[Chunk] = []
    for part in parts:
        match part:
            case {"state": "approval-responded", "toolCallId": id, "approval": {"approved": True}}:
                outcomes.append({"type": "tool-output-available", "toolCallId": id, "output": {"deleted": True}})
            case {"state": "approval-responded", "toolCallId": id}:
                outcomes.append({"type": "tool-output-denied", "toolCallId": id})
    deleted = any("output" in outcome for outcome in outcomes)
    reply = f"**Sample data.** The file was {'deleted' if deleted else 'left alone'}."
    return [
        {"type": "start", "messageId": message_id},
        *outcomes,
        *step(streamed(rng, reply, "txt-0")),
        {"type": "finish", "finishReason": "stop"},
    ]
