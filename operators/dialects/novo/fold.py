"""Folds Novo's chunks into a `RunState`, and that into the `Result`."""

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import attrs
from rpds import HashTrieMap

from ssepipe.operators.answer.details import Details
from ssepipe.operators.answer.timeline import Timeline
from ssepipe.operators.chunks import Chunk, DataChunk, StartStep, TextDelta
from ssepipe.operators.dialects.novo import chunks as n
from ssepipe.operators.dialects.novo import payloads as p
from ssepipe.operators.dialects.novo.approvals import Approvals
from ssepipe.operators.dialects.novo.misfits import well_typed
from ssepipe.operators.dialects.novo.state import Pause, RunState, UserTurn
from ssepipe.operators.dialects.novo.timing import instant
from ssepipe.operators.dialects.novo.vocabulary import RunStatus, StepStatus
from ssepipe.operators.values.info import Ids

if TYPE_CHECKING:
    from ssepipe.operators.answer.result import Result

_WAITING = (RunStatus.WAITING_FOR_APPROVAL, RunStatus.WAITING_FOR_INPUT)
_TASK_ENDS = ("completed", "failed", "cancelled")


class RunFold(Details):
    """`state` is replaced whenever a chunk changes it, at a cost that does not grow with the run."""

    def __init__(self, timeline: Timeline, *, worker: bool = False) -> None:
        super().__init__(timeline)
        self.state = RunState()
        self.worker = worker
        self._steps = 0
        self._approvals = Approvals()
        self._indexes: dict[tuple[str, object], int] = {}  # by collection and key
        self._open: dict[str, p.PauseOpened] = {}
        self._open_approvals: set[str] = set()
        self._pause_of_call: dict[tuple[str | None, str | None], str] = {}

    def see(self, chunk: Chunk) -> None:
        kind = type(chunk)
        if kind is TextDelta:
            if self.state.progress:
                self._change(progress=None)
            self._update_status()
        elif kind is StartStep:
            self._steps += 1
            self._update_status()
        else:
            self._approvals.see(chunk)
            if isinstance(chunk, DataChunk) and (checked := well_typed(chunk)):
                self._see_data(checked)

    def fields(self, result: "Result") -> Mapping[str, Any]:
        state, ids = self.state, result.info.ids
        meta = state.meta or p.Meta()
        # A capture may have no headers.
        ids = ids.filled_from(
            Ids(run_id=meta.run_id or meta.root_run_id, thread_id=meta.thread_id, agent_id=meta.agent_id)
        )
        created = instant(meta.created_at)
        return {
            "run": state,
            "tool_calls": list(map(self._approvals.applied_to, result.tool_calls)),
            "model": state.turns[-1].model_label if state.turns else None,
            "service_created_at": created.timestamp() if created else None,
            "usage": state.usage,
            "turns": list(state.turns),
            "finish_reason": state.turns[-1].model_finish_reason if state.turns else None,
            "info": result.info if ids is result.info.ids else attrs.evolve(result.info, ids=ids),
        }

    def _see_data(self, chunk: DataChunk) -> None:
        match chunk:
            case n.Progress():
                self._progress(chunk.data)
            case n.Heartbeat():
                self._change(heartbeat=chunk.data)
            case n.RunMeta() | n.WorkerMeta():
                self._begin(chunk)
            case n.Workspace():
                self._change(workspace=chunk.data)
            case n.BrowserSession():
                self._put("browser_sessions", chunk.data.session_id, chunk.data)
            case n.Task():
                self._task(chunk.id or chunk.data.worker_ref, chunk.data)
            case n.InputRequested():
                self._pause(chunk.data)
            case n.InputResolved():
                self._resume(chunk.data)
            case n.FollowupReplayed(data=sent):
                self._put("user_turns", sent.id, UserTurn(sent.id, sent.text or "", sent.queued_at, self._steps))
            case n.ModelStepRestart():
                self._change(progress=None)
            case n.StepTerminal():
                self._put("turns", None, chunk.data)
                self._change(progress=None, paused=bool(self._open) or chunk.data.status is StepStatus.PAUSED)
            case n.Receipt():
                self._change(usage=chunk.data)
            case n.Terminal() | n.WorkerTerminal() if isinstance(chunk, n.WorkerTerminal) == self.worker:
                self._end(chunk.data)
            case n.ToolResultOverflow() | n.Compaction() | n.ToolServerUnavailable() | n.HttpConnectionUnavailable():
                self._put("incidents", None, chunk)

    def _begin(self, chunk: n.RunMeta | n.WorkerMeta) -> None:
        meta = chunk.data
        if self.state.meta is None:  # a later one only refreshes the facts
            self.worker = self.worker or isinstance(chunk, n.WorkerMeta)
            if meta.progress_enabled and not (meta.status and meta.status.final):
                self._change(progress=_thinking())
        elif isinstance(chunk, n.WorkerMeta) != self.worker:
            return
        paused = bool(self._open) or meta.status in _WAITING
        self._change(meta=meta, status=meta.status, terminal_reason=meta.terminal_reason, paused=paused)

    def _progress(self, line: p.ProgressLine) -> None:
        own_ref = self.state.meta.worker_ref if self.state.meta else None
        if line.worker_ref is None or (self.worker and own_ref in (None, line.worker_ref)):
            self._change(progress=line)
        else:
            self._change(worker_progress=self._collection("worker_progress").insert(line.worker_ref, line))

    def _clear_worker_progress(self, ref: str | None) -> None:
        if ref in self.state.worker_progress:
            self._change(worker_progress=self._collection("worker_progress").remove(ref))

    def _task(self, key: str | None, card: p.TaskCard) -> None:
        if earlier := self._get("tasks", key):
            card = copy.copy(card)
            for name in ("worker_ref", "role", "label"):  # a card that reports the end need not repeat these
                setattr(card, name, getattr(card, name) or getattr(earlier, name))
        self._put("tasks", key, card)
        span = card.worker_ref or key or ""
        if card.status in _TASK_ENDS:
            self.timeline.finish("worker", span)
            self._clear_worker_progress(card.worker_ref)
        elif not earlier or earlier.status not in _TASK_ENDS:
            self.timeline.begin("worker", span, card.label or "")

    def _pause(self, opened: p.PauseOpened) -> None:
        request = opened.request or p.InputRequest()
        key = opened.key
        self._put("pauses", key, pause := Pause(opened))
        self._change(unresolved_pauses=self._collection("unresolved_pauses").with_item(key, pause))
        self._open[key] = opened
        if request.kind == "approval_request":
            self._open_approvals.add(key)
        if opened.tool_call_id:
            self._pause_of_call[opened.worker_ref, opened.tool_call_id] = key
        self.timeline.begin("pause", key, opened.tool_name or request.kind or "")
        self._change(progress=None)
        self._clear_worker_progress(opened.worker_ref)
        self._update_status()

    def _resume(self, closed: p.PauseClosed) -> None:
        key = closed.id or ""
        if key not in self._open:
            by_call = self._pause_of_call.get((closed.worker_ref, closed.tool_call_id))
            key = by_call if by_call in self._open else key
        earlier = self._get("pauses", key)
        self._put("pauses", key, Pause(earlier and earlier.opened, closed))
        self._change(unresolved_pauses=self._collection("unresolved_pauses").without(key))
        self._open.pop(key, None)
        self._open_approvals.discard(key)
        self.timeline.finish("pause", key)
        self._update_status()

    def _update_status(self) -> None:
        """Derive the status of an active run from its open pauses."""
        status = self.state.status
        if status is RunStatus.RUNNING and not (self._open or self.state.paused):
            return
        if not (status and status.final):  # else this is the replay of a run that is over
            waiting = RunStatus.WAITING_FOR_APPROVAL if self._open_approvals else RunStatus.WAITING_FOR_INPUT
            status = waiting if self._open else RunStatus.RUNNING
        self._change(status=status, paused=bool(self._open))

    def _end(self, verdict: p.Verdict) -> None:
        self.timeline.finish_all()
        quiet: dict[str, Any] = {"paused": False, "progress": None, "worker_progress": HashTrieMap(), "ended": True}
        self._change(status=verdict.status, terminal_reason=verdict.terminal_reason, error=verdict.error, **quiet)

    def _get(self, name: str, key: str | None) -> Any:
        index = self._indexes.get((name, key))
        return None if index is None else self._collection(name)[index]

    def _put(self, name: str, key: str | None, item: object) -> None:
        """Replace the item with this key in a collection of the state, or else add it."""
        items = self._collection(name)
        index = len(items) if key is None else self._indexes.setdefault((name, key), len(items))
        self._change(**{name: items.with_item(index, item)})

    def _collection(self, name: str) -> Any:
        return getattr(self.state, name)

    def _change(self, **changes: Any) -> None:
        if any(getattr(self.state, name) is not value for name, value in changes.items()):
            self.state = attrs.evolve(self.state, **changes)


def _thinking() -> p.ProgressLine:
    return p.ProgressLine(text="Thinking…", phase="thinking", kind="activity", summary_available=False)
