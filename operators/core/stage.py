"""Stages work on lists; this adapter makes them Rx operators.

Neighbouring stages hand each other whole lists, one per network read. Everyone else sees single items.
"""

from collections.abc import Callable
from functools import cached_property, partial
from threading import RLock
from types import FunctionType
from typing import Any, Generic, Protocol, TypeVar

import attrs
from reactivex import Observable, Observer, abc
from reactivex.disposable import CompositeDisposable

from ssepipe.operators.core.context import Context
from ssepipe.operators.core.notices import Notice

A = TypeVar("A")
B = TypeVar("B")
Operator = Callable[[Observable[A]], Observable[B]]


class Transparent(Protocol):
    """An operator that keeps the item type, whatever that is."""

    def __call__(self, source: Observable[A], /) -> Observable[A]: ...


class Receiver(Protocol[A]):
    """An observer of lists. It may keep a list, but must not change it."""

    def on_next(self, items: list[A], /) -> None: ...
    def on_error(self, error: Exception, /) -> None: ...
    def on_completed(self) -> None: ...


class Batched(Observable[A]):
    """An observable that can also deliver its items as lists."""

    def __init__(self, connect: Callable[..., abc.DisposableBase], *arguments: object) -> None:
        self._connect, self._arguments = connect, arguments

    @cached_property
    def lock(self) -> RLock:  # type: ignore[override]
        """For the few stock operators that use one."""
        return RLock()

    def connect(self, receiver: Receiver[A], context: Context) -> abc.DisposableBase:
        """Subscribe a receiver that takes the items in lists."""
        return self._connect(*self._arguments, receiver, context)

    def _subscribe_core(
        self, observer: abc.ObserverBase[A], scheduler: abc.SchedulerBase | None = None
    ) -> abc.DisposableBase:
        return self.connect(_OneByOne(observer), Context.of(scheduler))


class _OneByOne(Generic[A]):
    def __init__(self, observer: abc.ObserverBase[A]) -> None:
        self._observer = observer

    def on_next(self, items: list[A]) -> None:
        on_next = self._observer.on_next
        for item in items:
            on_next(item)

    def on_error(self, error: Exception) -> None:
        self._observer.on_error(error)

    def on_completed(self) -> None:
        self._observer.on_completed()


def connect(source: Observable[A], receiver: Receiver[A], context: Context) -> abc.DisposableBase:
    """Subscribe to any observable by the list."""
    if isinstance(source, Batched):
        return source.connect(receiver, context)
    return source.subscribe(
        lambda item: receiver.on_next([item]), receiver.on_error, receiver.on_completed, scheduler=context
    )


class Stage(abc.DisposableBase, Generic[A, B]):
    """One subscription's state machine. Override `feed`, and what else you need of the next three.

    Results are appended to `out` rather than returned, so that what came before a broken item is
    delivered ahead of the error.

    Attributes:
        finished: Set it to complete before the source does.
    """

    __slots__ = ("__dict__", "__weakref__", "_context", "_receiver", "_stopped", "_upstream")

    finished = False

    def start(self, context: Context) -> Context:
        """Called first. Returns the context to hand upstream."""
        return context

    def feed(self, items: list[A], out: list[B], /) -> None:
        """Called with the items of each network read. Append what they yield to `out`."""
        raise NotImplementedError

    def hear(self, notice: Notice, out: list[B]) -> None:
        """Called for each notice, which is then passed on."""

    def end(self, error: Exception | None, out: list[B]) -> Exception | None:
        """Called last, unless the subscriber has left. Returns the error to pass on, or None to complete."""
        return error

    def announce(self, notice: Notice, out: list[B]) -> None:
        """Send a notice downstream, behind what is in `out`."""
        if out:
            self._receiver.on_next(out.copy())
            out.clear()
        self._context.notify(notice)

    def attach(self, source: Observable[A], receiver: Receiver[B], context: Context) -> abc.DisposableBase:
        """Subscribe this stage to `source`, and send its output to `receiver`. `lift` calls this."""
        self._receiver, self._context, self._stopped = receiver, context, False
        self._upstream: abc.DisposableBase | None = None
        try:
            upstream = self.start(context)
        except Exception as error:
            receiver.on_error(error)
            return self
        if type(self).hear is not Stage.hear:
            upstream = attrs.evolve(upstream, notify=self._on_notice)
        self._upstream = connect(source, self, upstream)
        if self._stopped:  # already, by a source that emits while it is subscribed to
            self.dispose()
        return self

    def dispose(self) -> None:
        self._stopped = True
        upstream, self._upstream = self._upstream, None
        if upstream:
            upstream.dispose()

    def _on_notice(self, notice: Notice) -> None:
        self.on_next(notice, self._pass_on)

    def _pass_on(self, notice: Notice, out: list[B]) -> None:
        self.hear(notice, out)
        self.announce(notice, out)

    def insert(self, stage: "Stage[B, B]") -> None:
        """Put a stage behind this one while it runs. That stage hears no notices."""
        stage._receiver, stage._context, stage._stopped, stage._upstream = self._receiver, self._context, False, None
        self._receiver = stage

    def on_next(self, argument: Any, step: Callable[[Any, list[B]], None] | None = None) -> None:
        """Feed a list, or take another `step`. One method, since a live stream pays for every call on every token."""
        if self._stopped:
            return
        out: list[B] = []
        try:
            step(argument, out) if step else self.feed(argument, out)
        except Exception as error:
            self._stop(error, out)
            return
        if self.finished:
            self._stop(None, out)
        elif out:
            self._receiver.on_next(out)

    def on_error(self, error: Exception) -> None:
        """Called by the source when it fails. Override `end` instead."""
        self._stop(error, [])

    def on_completed(self) -> None:
        """Called by the source when it completes. Override `end` instead."""
        self._stop(None, [])

    def _stop(self, error: Exception | None, out: list[B]) -> None:
        if self._stopped:
            return
        self.dispose()
        try:
            error = self.end(error, out)
        except Exception as raised:
            error = raised
        try:
            if out:
                self._receiver.on_next(out)
        except Exception as raised:  # a subscriber's own: it must still hear that the stream is over
            error = raised
        if error is None:
            self.complete()
        else:
            self._receiver.on_error(error)

    def complete(self) -> None:
        """Tell the receiver that the stream has completed. A stage that must finish later overrides this."""
        self._receiver.on_completed()


def own_on_next() -> Any:
    """A copy of `Stage.on_next`, for a stage that every token passes. Python tunes a function to one class only."""
    return FunctionType(Stage.on_next.__code__.replace(), globals(), argdefs=Stage.on_next.__defaults__)


def operator(attach: Callable[..., abc.DisposableBase], *settings: object) -> Operator[Any, Any]:
    """The Rx operator that calls `attach(*settings, source, receiver, context)` for each subscription."""
    return partial(Batched, attach, *settings)


def lift(make_stage: Callable[[], Stage[A, B]]) -> Operator[A, B]:
    """The Rx operator that runs a fresh stage for each subscription."""
    return operator(_attach_fresh, make_stage)


def _attach_fresh(make_stage: Callable[[], Stage[Any, Any]], *rest: Any) -> abc.DisposableBase:
    return make_stage().attach(*rest)


class Tap(Stage[A, A]):
    """Like `do_action`, by the list."""

    def __init__(self, see: Callable[[list[A]], None]) -> None:
        self._see = see

    def feed(self, items: list[A], out: list[A]) -> None:
        self._see(items)
        out += items


def followed_by(first: Observable[A], second: Observable[A]) -> Observable[A]:
    """Like `concat`, by the list."""

    def attach(receiver: Receiver[A], context: Context) -> abc.DisposableBase:
        subscriptions = CompositeDisposable()

        def go_on() -> None:
            if not subscriptions.is_disposed:
                subscriptions.add(connect(second, receiver, context))

        subscriptions.add(connect(first, Observer(receiver.on_next, receiver.on_error, go_on), context))
        return subscriptions

    return Batched(attach)
