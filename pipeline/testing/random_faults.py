"""Seeded faults that suit the request they hit."""

import random

import attrs

from ssepipe.testing import faults
from ssepipe.testing.faults import Fault, Refuse
from ssepipe.testing.request import MODEL_SERVICES, Request


@attrs.frozen
class RandomFaults:
    """Give a share of the requests, `rate`, a fault. The server's seed decides which.

    A client that retries can recover from them all, unless `fatal` adds those that lose an answer.

    Attributes:
        rate: The share of requests that get a fault.
        fatal: Whether to add faults that can lose an answer.
        streak: The most faults in a row for one question or path.
        stall: Seconds that a stall lasts. With None it lasts until the client leaves.
        retry_after: The `Retry-After` of a 429.
    """

    rate: float = attrs.field(default=0.3, validator=[attrs.validators.ge(0), attrs.validators.le(1)])
    fatal: bool = attrs.field(default=False, kw_only=True)
    streak: int = attrs.field(default=2, kw_only=True)
    stall: float | None = attrs.field(default=0.05, kw_only=True)
    retry_after: int = attrs.field(default=0, kw_only=True)

    def __call__(self, request: Request) -> tuple[Fault, ...]:
        rng = random.Random(f"faults:{request.seed}")
        if request.attempt % (self.streak + 1) == self.streak or rng.random() >= self.rate:
            return ()
        if request.service in MODEL_SERVICES:
            return rng.choice(self._for_a_model(request, rng))
        choices = self._recoverable(request, rng) + (self._fatal(request) if self.fatal else [])
        return rng.choice(choices)

    def _for_a_model(self, request: Request, rng: random.Random) -> list[tuple[Fault, ...]]:
        choices: list[Fault] = [Refuse(429, retry_after=self.retry_after), Refuse(503)]
        breaks = (faults.Cut, faults.Reset, faults.Eof)
        resuming = request.query.get("stream") == "true"
        if self.fatal or resuming:
            at = rng.random()
            choices += [faults.Hangup(), faults.Stall(at, seconds=self.stall), *(kind(at) for kind in breaks)]
        elif request.json.get("background"):  # it can be resumed once the first event has given its id
            choices += [kind(frames=rng.randint(1, 30)) for kind in breaks]
        if resuming:
            choices += [faults.Overlap(rng.randint(1, 20)), faults.Expired()]
        return [(fault,) for fault in choices]

    def _recoverable(self, request: Request, rng: random.Random) -> list[tuple[Fault, ...]]:
        choices: list[tuple[Fault, ...]] = [(Refuse(429, retry_after=self.retry_after),)]
        if request.json.get("stream") is False and not self.fatal:
            return choices  # a client need not be able to resume a JSON body
        at = rng.random()
        breaks = [faults.Cut(at), faults.Reset(at), faults.Eof(at), faults.Lifetime(at)]
        choices += [(fault,) for fault in (*breaks, faults.Stall(at, seconds=self.stall))]
        if request.method == "GET":
            choices += [(Refuse(503),), (faults.Hangup(),)]
            if request.service == "vera":
                choices.append((faults.RESUME_UNAVAILABLE,))
        if request.wants_replay:
            choices += [(faults.DifferentReplay(),), (faults.DifferentReplay(), rng.choice(breaks))]
        if request.service == "novo" and "Last-Event-ID" in request.headers:
            overlap = faults.Overlap(rng.randint(1, 20))
            choices += [(overlap,), (overlap, rng.choice(breaks)), (faults.MaintenancePage(),)]
        return choices

    def _fatal(self, request: Request) -> list[tuple[Fault, ...]]:
        # No 401: a refused key rightly stops a whole batch, not one stream.
        fatal: list[Fault] = [Refuse(503), faults.Hangup()] if request.method == "POST" else [faults.NOT_FOUND]
        if "Last-Event-ID" in request.headers or "startIndex" in request.query:
            fatal.append(faults.AnotherAnswer())
        if request.wants_replay:
            fatal += [faults.FINISHED, faults.AnotherAnswer(), faults.Tail()]
            if request.service == "vera":
                fatal += [faults.ANSWER_LOST, faults.THREAD_LOST]
        return [(fault,) for fault in fatal]
