"""What a reader must know before trusting an answer, in the words that every export uses."""

from typing import NamedTuple

from ssepipe.operators.answer.result import Result
from ssepipe.operators.values.status import Status
from ssepipe.sinks.render.activity import NEEDS_ANSWER, NEEDS_APPROVAL, ToolStates
from ssepipe.sinks.render.plain import counted, one_line

_MEANINGS = {
    Status.DECLINED: "The service declined to answer.",
    Status.FAILED: "This answer failed, and any text is only what arrived before that.",
    Status.CANCELLED: "This answer was cancelled, and any text is only what arrived before that.",
    Status.INCOMPLETE: "Part of this answer is missing.",
}


class StatusWarning(NamedTuple):
    label: str
    explanation: str

    def __str__(self) -> str:
        return f"{self.label}. {self.explanation}"


def was_stopped(result: Result) -> bool:
    """Whether this side ended the stream, by an interrupt or by closing it."""
    return result.status is Status.INCOMPLETE and result.info.error_code == "stopped"


def status_warning(result: Result) -> StatusWarning | None:
    """None for a completed answer."""
    if result.status is Status.COMPLETED:
        return None
    if was_stopped(result):
        return StatusWarning(result.status.upper(), f"You or your program stopped it. {_MEANINGS[result.status]}")
    cause = f" Cause: {one_line(result.error)}" if result.error else ""
    return StatusWarning(result.status.upper(), _MEANINGS[result.status] + cause)


def end_warning(result: Result) -> str:
    """For the end of a text that is not whole, since a reader may have scrolled past the top."""
    is_cut = (result.text or result.documents) and not result.status.whole
    return f"{result.status.upper()}: this is not the whole answer." if is_cut else ""


def remarks(result: Result, *, live: bool = False) -> list[str]:
    """What the text alone does not show."""
    found = []
    if result.invented_count:
        found.append(f"Left out: {counted(result.invented_count, 'citation')} of a source that does not exist.")
    if result.unresolved_ids:
        found.append(f"Left out: citations of {counted(len(result.unresolved_ids), 'source')} that did not arrive.")
    states = [] if live else list(map(ToolStates(result).of, result.tool_calls))
    if undecided := states.count(NEEDS_APPROVAL):
        found.append(f"Not yet approved: {counted(undecided, 'tool call')}.")
    if unanswered := states.count(NEEDS_ANSWER):
        found.append(f"Not yet answered: {counted(unanswered, 'question')} from the agent.")
    if result.status is Status.COMPLETED and not (result.text.strip() or result.documents or result.cards):
        found.append("The answer has no text.")
    if files := sum(part["type"] == "file" for part in result.message.parts):
        found.append(f"Not shown: {counted(files, 'file')} in the message.")
    return found
