"""A run's text with the user's replayed follow-ups in their places."""

from collections import deque
from typing import Literal, NamedTuple

from ssepipe.operators.answer.result import Result


class Said(NamedTuple):
    """One message of a run's conversation.

    Attributes:
        role: Who said it.
        text: What was said.
    """

    role: Literal["assistant", "user"]
    text: str


def conversation(result: Result) -> list[Said]:
    """What the assistant and the user said during a run, in order."""
    waiting = deque(result.run.user_turns if result.run else ())
    said: list[Said] = []
    pieces: list[str] = []
    steps = 0

    def end_answer() -> None:
        if answer := "".join(pieces):
            said.append(Said("assistant", answer))
        pieces.clear()

    for part in result.message.parts:
        if part["type"] == "text":
            pieces.append(part["text"])
        elif part["type"] == "step-start":
            while waiting and waiting[0].after_steps <= steps:
                end_answer()
                said.append(Said("user", waiting.popleft().text))
            steps += 1
    end_answer()
    return said + [Said("user", turn.text) for turn in waiting]
