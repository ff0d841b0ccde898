"""What `ask_many(dry_run=True)` returns."""

import attrs

from ssepipe.sinks.render.plain import counted


@attrs.frozen(kw_only=True)
class DryRun:
    """What a batch would do. Each arm, repeat and turn counts as a question.

    Attributes:
        to_send: The questions that would be sent.
        stored: The questions whose answers would come from the store.
        not_whole: Those of `stored` that are failed, cancelled or incomplete. `again=True` would send them.
        skipped: Rows without a question, and turns that follow an answer that is not whole.
    """

    to_send: int = 0
    stored: int = 0
    not_whole: int = 0
    skipped: int = 0

    @property
    def total(self) -> int:
        """The number of results that the batch would return."""
        return self.to_send + self.stored + self.skipped

    def __str__(self) -> str:
        text = f"{counted(self.total, 'question')}: {self.to_send:,} to send, {self.stored:,} in the store"
        text += f" ({self.not_whole:,} not whole, which again=True would send)" if self.not_whole else ""
        return text + (f", {self.skipped:,} skipped" if self.skipped else "")

    def __repr__(self) -> str:
        return f"<DryRun of {self}>"
