"""A run as it stands at one chunk."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import attrs
from rpds import HashTrieMap

from ssepipe.operators.chunks import DataChunk
from ssepipe.operators.dialects.novo import payloads as p
from ssepipe.operators.dialects.novo.series import Series
from ssepipe.operators.dialects.novo.timing import FirstResponse
from ssepipe.operators.dialects.novo.vocabulary import RunStatus, TerminalReason


class Pause(NamedTuple):
    """An approval or a question. `opened` is None if only its resolution was seen."""

    opened: p.PauseOpened | None
    closed: p.PauseClosed | None = None

    @property
    def id(self) -> str | None:
        return self._either.id

    @property
    def tool_name(self) -> str | None:
        return self._either.tool_name

    @property
    def request(self) -> p.InputRequest | None:
        return self.opened.request if self.opened else None

    @property
    def kind(self) -> str | None:
        return (self.request.kind if self.request else None) or (self.closed.kind if self.closed else None)

    @property
    def _either(self) -> p.PauseOpened | p.PauseClosed:
        return self.opened or self.closed or p.PauseOpened()


class UserTurn(NamedTuple):
    """A message that Novo held back and then delivered."""

    id: str | None
    text: str
    queued_at: p.Instant
    after_steps: int  # how many model steps came before it


@attrs.frozen(kw_only=True, repr=False)
class RunState:
    """It never changes. Its collections are persistent ones, so that successive states share them."""

    meta: p.Meta | None = None
    status: RunStatus | None = None
    ended: bool = False  # whether the terminal chunk has arrived
    terminal_reason: TerminalReason | None = None
    error: p.RunError | None = None
    paused: bool = False  # it waits for a person or a worker

    progress: p.ProgressLine | None = None
    # Lines on this stream that are a worker's, by its ref.
    worker_progress: Mapping[str, p.ProgressLine] = attrs.Factory(HashTrieMap)
    heartbeat: p.Beat | None = None  # the latest
    workspace: p.WorkspaceInfo | None = None
    browser_sessions: Sequence[p.BrowserStatus] = attrs.Factory(Series)
    tasks: Sequence[p.TaskCard] = attrs.Factory(Series)
    pauses: Sequence[Pause] = attrs.Factory(Series)
    user_turns: Sequence[UserTurn] = attrs.Factory(Series)
    # Clipped tool results, compactions, and tool servers or connections that were unavailable.
    incidents: Sequence[DataChunk] = attrs.Factory(Series)

    turns: Sequence[p.Turn] = attrs.Factory(Series)
    usage: p.UsageTotal | None = None

    def __repr__(self) -> str:
        # No text: reprs end up in logs.
        return f"<RunState {self.status}: {len(self.turns)} turns, {len(self.tasks)} tasks, {len(self.pauses)} pauses>"

    @property
    def open_pauses(self) -> list[Pause]:
        """The approvals and questions that can still be answered."""
        over = self.ended or (self.status and self.status.final)
        return [] if over else [pause for pause in self.pauses if pause.closed is None]

    @property
    def first_turn(self) -> p.Turn | None:
        """The turn numbered 0. One without a number counts only if the stream was read from its beginning."""
        first = self.turns[0] if self.turns else None
        return first if first and (first.step_number == 0 or (first.step_number is None and self.meta)) else None

    @property
    def first_response(self) -> FirstResponse:
        return FirstResponse.of(self.meta, self.first_turn)
