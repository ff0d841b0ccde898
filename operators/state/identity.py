"""Keeps one stream to one answer."""

import attrs

from ssepipe.operators.values.errors import Incomplete
from ssepipe.operators.values.info import Ids


def check_ids(ours: Ids, theirs: Ids) -> None:
    """Raise if `theirs` name another run or thread."""
    for name in ("run_id", "thread_id", "task_id"):
        if (known := getattr(ours, name)) and getattr(theirs, name) not in (None, "", known):
            raise another_answer(f"its {name} differs")


@attrs.define
class MessageIds:
    """The ids in an answer's `start` chunks. Within one response, each stream that is merged may bring its own."""

    known: list[str] = attrs.Factory(list)
    next_must_match: bool = False  # as on a new connection

    def see(self, message_id: str | None) -> None:
        if message_id and self.known and self.next_must_match and message_id != self.known[0]:
            raise another_answer("its messageId differs")
        if message_id and message_id not in self.known:
            self.known.append(message_id)
        self.next_must_match = False


def another_answer(sign: str) -> Incomplete:
    return Incomplete(f"the stream went on with another answer ({sign})")
