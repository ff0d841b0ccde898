"""Novo tells of approvals in its pauses, not in the tool's own chunks. This joins the two."""

import attrs

from ssepipe.operators.answer.message.values import ToolCall
from ssepipe.operators.chunks import Chunk, ToolInputStart, Withdrawal
from ssepipe.operators.dialects.novo import chunks as n
from ssepipe.operators.dialects.novo.misfits import well_typed

_TELLING = (n.WorkerMeta, n.InputRequested, n.InputResolved)


class Approvals:
    """The approvals of one stream's own tool calls."""

    def __init__(self) -> None:
        self._own_ref: str | None = None
        self._by_call: dict[str | None, tuple[str | None, bool | None]] = {}  # the pause's id, and the decision

    def see(self, chunk: Chunk) -> None:
        """Take note of any chunk."""
        if isinstance(chunk, ToolInputStart):  # the id may have been used before
            self._by_call.pop(chunk.tool_call_id, None)
        elif isinstance(chunk, Withdrawal):
            for call_id in (part_id for kind, part_id in chunk.superseded() if kind == "tool"):
                self._by_call.pop(call_id, None)
        elif isinstance(chunk, _TELLING):
            match well_typed(chunk):
                case n.WorkerMeta(data=meta):
                    self._own_ref = self._own_ref or meta.worker_ref
                case n.InputRequested(data=opened) if opened.worker_ref in (None, self._own_ref):
                    if opened.request and opened.request.kind == "approval_request":
                        self._by_call[opened.tool_call_id] = opened.id, None
                case n.InputResolved(data=closed) if closed.worker_ref in (None, self._own_ref) and closed.decision:
                    self._by_call[closed.tool_call_id] = closed.id, closed.approved

    def applied_to(self, call: ToolCall) -> ToolCall:
        """The call with its `approval_id` and `approved`."""
        pause_id, approved = self._by_call.get(call.id, (call.approval_id, call.approved))
        if call.state == "output-denied":
            approved = False
        unchanged = (pause_id, approved) == (call.approval_id, call.approved)
        return call if unchanged else attrs.evolve(call, approval_id=pause_id, approved=approved)
