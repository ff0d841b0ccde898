"""Keeps a forked child from using, or disturbing, what its parent has open.

A child inherits locks without the threads that hold them, sockets whose locks would outlive the parent, and drivers
that believe they hold the parent's file locks.
"""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakSet

_registering = threading.RLock()
_aware: "WeakSet[ForkAware]" = WeakSet()
_paused: "list[ForkAware]" = []


def in_each_child(reset: Callable[[], object]) -> None:
    """Call `reset` in every process that is forked from now on."""
    if hasattr(os, "register_at_fork"):  # Windows has no forks
        os.register_at_fork(after_in_child=reset)


class ForkAware:
    """A fork waits until no other thread holds `_delays_forks`, and calls the three hooks while holding it."""

    def __init__(self) -> None:
        self._delays_forks = threading.RLock()
        with _registering:
            _aware.add(self)

    def _before_fork(self) -> None:
        pass

    def _after_fork_in_parent(self) -> None:
        pass

    def _after_fork_in_child(self) -> None:
        pass


def _before() -> None:
    _registering.acquire()
    for each in list(_aware):
        each._delays_forks.acquire()
        _paused.append(each)
    for each in _paused:
        with suppress(Exception):  # its next use will report it
            each._before_fork()


def _after(*, in_child: bool) -> None:
    while _paused:
        each = _paused.pop()
        with suppress(Exception):
            each._after_fork_in_child() if in_child else each._after_fork_in_parent()
        each._delays_forks.release()
    _registering.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before, after_in_parent=lambda: _after(in_child=False), after_in_child=lambda: _after(in_child=True)
    )
