"""A run as it stands at one chunk."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import attrs
from rpds import HashTrieMap

from ssepipe.operators.chunks import DataChunk
from ssepipe.operators.dialects.novo import payloads as p
from ssepipe.operators.dialects.novo.series import LinkedSeries, Series
from ssepipe.operators.dialects.novo.timing import FirstResponse
from ssepipe.operators.dialects.novo.vocabulary import RunStatus, TerminalReason

_EMPTY: Sequence[Any] = Series()


class Pause(NamedTuple):
    """A wait for an approval or for the answer to a question.

    Attributes:
        opened: Its start, or None if only its end was seen.
        closed: Its end, or None while it is unresolved.
    """

    opened: p.PauseOpened | None
    closed: p.PauseClosed | None = None

    @property
    def id(self) -> str | None:
        """Novo's id for the pause."""
        return self._either.id

    @property
    def tool_name(self) -> str | None:
        """The tool whose call waits."""
        return self._either.tool_name

    @property
    def request(self) -> p.InputRequest | None:
        """What is asked, if the start of the pause was seen."""
        return self.opened.request if self.opened else None

    @property
    def kind(self) -> str | None:
        """Either "approval_request" or "question"."""
        return (self.request.kind if self.request else None) or (self.closed.kind if self.closed else None)

    @property
    def _either(self) -> p.PauseOpened | p.PauseClosed:
        return self.opened or self.closed or p.PauseOpened()


class UserTurn(NamedTuple):
    """A message from the user that Novo queued and then delivered during the run.

    Attributes:
        id: The `followup_id` that Novo returned when it queued the message.
        text: The message.
        queued_at: When it was queued. Read it with `instant()`.
        after_steps: How many model steps came before it.
    """

    id: str | None
    text: str
    queued_at: p.Instant
    after_steps: int


@attrs.frozen(kw_only=True, repr=False)
class RunState:
    """A run as it stands after one chunk.

    It is immutable. Successive states share their collections, which read and compare like lists.

    Attributes:
        meta: The latest metadata of the run or worker.
        status: Its current status.
        ended: Whether the terminal chunk has arrived.
        terminal_reason: Why Novo ended it early, if it did.
        error: The details of a failure.
        paused: Whether it waits for a person or a worker.
        progress: The progress line to show now, if any.
        worker_progress: The progress lines of workers on this stream, by worker ref.
        heartbeat: The latest heartbeat.
        workspace: The latest state of the workspace.
        browser_sessions: The latest state of each browser session.
        tasks: The latest card of each delegated task.
        pauses: Every approval and question, in order.
        unresolved_pauses: Those without a resolution, even if the run is over. See also `open_pauses`.
        user_turns: The user's messages that were delivered during the run.
        incidents: The chunks that reported clipped tool results, compactions and outages.
        turns: The finished turns.
        usage: The receipt for the run and its workers, once it has arrived.
        from_store: Whether `run_states()` made it of stored history. It takes no part in comparisons.
    """

    meta: p.Meta | None = None
    status: RunStatus | None = None
    ended: bool = False
    terminal_reason: TerminalReason | None = None
    error: p.RunError | None = None
    paused: bool = False

    progress: p.ProgressLine | None = None
    worker_progress: Mapping[str, p.ProgressLine] = HashTrieMap()
    heartbeat: p.Beat | None = None
    workspace: p.WorkspaceInfo | None = None
    browser_sessions: Sequence[p.BrowserStatus] = _EMPTY
    tasks: Sequence[p.TaskCard] = _EMPTY
    pauses: Sequence[Pause] = _EMPTY
    unresolved_pauses: Sequence[Pause] = LinkedSeries()
    user_turns: Sequence[UserTurn] = _EMPTY
    incidents: Sequence[DataChunk] = _EMPTY

    turns: Sequence[p.Turn] = _EMPTY
    usage: p.UsageTotal | None = None
    from_store: bool = attrs.field(default=False, eq=False)

    def __repr__(self) -> str:
        # No text: reprs end up in logs.
        return f"<RunState {self.status}: {len(self.turns)} turns, {len(self.tasks)} tasks, {len(self.pauses)} pauses>"

    @property
    def open_pauses(self) -> Sequence[Pause]:
        """The approvals and questions that can still be answered."""
        over = self.ended or (self.status and self.status.final)
        return [] if over else self.unresolved_pauses

    @property
    def first_turn(self) -> p.Turn | None:
        """The turn numbered 0. One without a number counts only if the stream was read from its beginning."""
        first = self.turns[0] if self.turns else None
        return first if first and (first.step_number == 0 or (first.step_number is None and self.meta)) else None

    @property
    def first_response(self) -> FirstResponse:
        """The stages of the time to the first response."""
        return FirstResponse.of(self.meta, self.first_turn)
