"""Backpressure: consumers hold a gate shut, and sources wait for it."""

import asyncio
from collections.abc import Callable


class Gate:
    """Open while nobody holds it and every gate that it follows is open."""

    def __init__(self) -> None:
        # True when nobody watches item by item, so that a source may gather its reads.
        self.may_batch_reads = False
        # The task or thread that iterates behind this gate, if one does.
        self.consumer: object = None
        # The gate of a shared source, which follows this one and those of its other consumers.
        self.shared: Gate | None = None
        self._holders: set[object] = set()
        self._followed: list[Gate] = []
        self._waiting: dict[Callable[[], None], None] = {}

    @property
    def is_open(self) -> bool:
        if self._holders:
            return False
        for gate in self._followed:  # noqa: SIM110 (asked on every read, and all() costs a generator)
            if not gate.is_open:
                return False
        return True

    def hold(self, holder: object) -> None:
        self._holders.add(holder)

    def release(self, holder: object) -> None:
        if holder in self._holders:
            self._holders.remove(holder)
            self._wake()

    def follow(self, gate: "Gate") -> None:
        self._followed.append(gate)
        gate.shared = self

    def unfollow(self, gate: "Gate") -> None:
        if gate in self._followed:
            self._followed.remove(gate)
            self._wake()

    def when_open(self, callback: Callable[[], None]) -> None:
        """Call back once, as soon as the gate is open."""
        if self.is_open:
            callback()
            return
        self._waiting[callback] = None
        for gate in self._followed:
            if not gate.is_open:
                gate.when_open(self._wake)

    async def wait(self) -> None:
        while not self.is_open:
            opened = asyncio.Event()
            self.when_open(opened.set)
            await opened.wait()

    def _wake(self) -> None:
        waiting, self._waiting = self._waiting, {}
        for callback in waiting:
            self.when_open(callback)
