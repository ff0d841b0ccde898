"""Backpressure: consumers hold a gate shut, and sources wait for it."""

import asyncio
from collections.abc import Callable


class Gate:
    """Open while nobody holds it and every gate that it follows is open."""

    __slots__ = ("_holders", "_waiting", "consumer", "followers", "is_open", "may_delay")

    def __init__(self) -> None:
        self.is_open = True
        # Seconds for which a source may gather its reads. 0 while anybody watches item by item.
        self.may_delay = 0.0
        # The task or thread that iterates behind this gate, if one does.
        self.consumer: object = None
        # The gates of shared sources, each of which follows this one and those of its other consumers.
        self.followers: dict[Gate, None] = {}
        self._holders: set[object] = set()
        self._waiting: dict[Callable[[], None], None] = {}

    def hold(self, holder: object) -> None:
        self._holders.add(holder)
        if self.is_open:
            self.is_open = False
            for follower in self.followers:
                follower.hold(self)

    def release(self, holder: object) -> None:
        self._holders.discard(holder)
        if self.is_open or self._holders:
            return
        self.is_open = True
        for follower in list(self.followers):
            if self.is_open:  # what was let through may have shut it again
                follower.release(self)
        waiting, self._waiting = self._waiting, {}
        for callback in waiting:
            self.when_open(callback)

    def follow(self, gate: "Gate") -> None:
        gate.followers[self] = None
        if not gate.is_open:
            self.hold(gate)

    def unfollow(self, gate: "Gate") -> None:
        gate.followers.pop(self, None)
        self.release(gate)

    def when_open(self, callback: Callable[[], None]) -> None:
        """Call back once, as soon as the gate is open."""
        if self.is_open:
            callback()
        else:
            self._waiting[callback] = None

    async def wait(self) -> None:
        while not self.is_open:
            opened = asyncio.Event()
            self.when_open(opened.set)
            await opened.wait()
