"""The chunks from which the stock client builds a given part."""

from ssepipe.operators.values.json_text import Json

_LONGEST_DELTA = 2**20  # characters; the client limits the size of an event


def text_chunks(part: Json, part_id: str) -> list[Json]:
    """A text or reasoning part, without its end."""
    kind, text = part["type"], part.get("text", "")
    deltas = (text[at : at + _LONGEST_DELTA] for at in range(0, len(text), _LONGEST_DELTA))
    return [
        {"type": f"{kind}-start", "id": part_id, "providerMetadata": part.get("providerMetadata")},
        *({"type": f"{kind}-delta", "id": part_id, "delta": delta} for delta in deltas),
    ]


def end_chunk(part: Json, part_id: str) -> Json:
    """The end of a text or reasoning part."""
    return {"type": f"{part['type']}-end", "id": part_id, **_only(part, "providerMetadata", "citations")}


def tool_chunks(part: Json, call_id: str) -> list[Json]:
    """A tool part: its input, approval and outcome, as far as it has come."""
    state, approval = part.get("state"), part.get("approval")
    call = {"toolCallId": call_id}
    named = {
        **call,
        "toolName": part.get("toolName", part["type"].removeprefix("tool-")),
        "dynamic": part["type"] == "dynamic-tool" or None,
        "providerMetadata": part.get("callProviderMetadata"),
        **_only(part, "title", "toolMetadata", "providerExecuted"),
    }
    start = {"type": "tool-input-start", **named, **_only(part, "inputEncoding")}
    outcome = {"providerMetadata": part.get("resultProviderMetadata")}
    error = {**outcome, "errorText": part.get("errorText")}
    if state == "input-streaming":
        delta = {"type": "tool-input-delta", **call, "inputTextDelta": part.get("rawInput")}
        return [start, delta] if "rawInput" in part else [start]
    if state == "output-error" and not approval:  # an available input would have the browser run the tool
        return [start, {"type": "tool-input-error", **named, "input": part.get("input"), **error}]
    chunks = [{"type": "tool-input-available", **named, "input": part.get("input")}]
    if approval:
        chunks += _approval_chunks(approval, call_id)
    if state == "output-available":
        output = {"output": part.get("output"), "preliminary": part.get("preliminary")}
        chunks.append({"type": "tool-output-available", **call, **output, **outcome})
    elif state == "output-error":
        chunks.append({"type": "tool-output-error", **call, **error})
    elif state == "output-denied":
        chunks.append({"type": "tool-output-denied", **call})
    return chunks


def _approval_chunks(approval: Json, call_id: str) -> list[Json]:
    request = {
        "type": "tool-approval-request",
        "toolCallId": call_id,
        "approvalId": approval.get("id"),
        "approvalDescriptor": approval.get("descriptor"),
        "reason": approval.get("requestReason"),
        **_only(approval, "inputSchemaInput", "isAutomatic", "signature"),
    }
    response = {"type": "tool-approval-response", "approvalId": approval.get("id")}
    return [request, response | _only(approval, "approved", "reason")] if "approved" in approval else [request]


def whole_chunk(part: Json) -> Json:
    """A part that comes in one chunk."""
    if part["type"].startswith("data-"):
        return {"data": None, **_only(part, "type", "id", "data", "transient")}
    required = {"source-document": "title", "steering-message": "id"}.get(part["type"])
    return {**part, required: ""} if required and not isinstance(part.get(required), str) else part


def finish_step(step_start: Json) -> Json:
    """The end of the step that begins with this part."""
    return {"type": "finish-step", **_only(step_start, "runningToolResults", "lateToolCallIds")}


def _only(fields: Json, *names: str) -> Json:
    return {name: fields[name] for name in names if name in fields}
