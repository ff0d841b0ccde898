"""Servers that misbehave at random, and know what a client must make of it. Nothing here imports ssepipe.

Each first has some setbacks that a client must recover from. After those it sends the rest of the answer, or commits
one betrayal for ever. It does only what a client can tell from the bytes.
"""

import json
from bisect import bisect_right
from itertools import accumulate, count
from random import Random

from e2e.model.answers import Author
from e2e.model.network import DONE, Response, frame

PAGE = Response(b"<h1>Back soon</h1>", {"Content-Type": "text/html"})
MOST_REQUESTS = 50
KEEPALIVE = b": keepalive\n\n"


def refusal(status, code="REFUSED"):
    return Response(json.dumps({"code": code}).encode(), status=status)


class Server:
    betrayals = ()  # names of methods
    attached = False  # the client asks no question, but joins an answer
    follow_up = False
    loses_answer = False
    may_give_up = False  # the client may end short of a whole answer, but need not
    outage = 0  # connections in a row that bring nothing, for a client with no limit on attempts
    questions_allowed = 1

    def __init__(self, seed):
        self.seed, self.random = seed, Random(f"server {seed}")
        self.answer = self.write()
        self.traits = set(self.answer.traits)
        self.sent, self.questions = [], 0
        self.delivered = 0  # whole chunks that any connection has carried
        self.betrayal = self.random.choice(self.betrayals) if self.betrayals and self.random.random() < 0.4 else None
        self._breaks_at = None
        if self.betrayal == "skips_ahead":
            self._breaks_at = min(self.answer.positions("text-end")) + 1
            if len(self.answer.positions("finish-step")) == 1 or self.traits & {
                "part delivered twice",
                "text withdrawn",
            }:
                self.betrayal, self._breaks_at = "not_found", None
        self.setbacks = self.random.choice([1, 1, 2, 3] if self.betrayal else [0, 1, 1, 2, 4])
        self.traits |= {self.betrayal} - {None}

    def respond(self, request):
        self.questions += request.method == "POST"
        if self.setbacks:
            self.setbacks -= 1
            return self.setback(request)
        return getattr(self, self.betrayal or "whole")(request)

    def draws(self, trait, chance):
        if drawn := self.random.random() < chance:
            self.traits.add(trait)
        return drawn

    def headers(self):
        return {}

    def frames(self):
        return [frame(chunk) for chunk in self.answer.chunks]

    def start(self, request):
        """The first chunk that this request gets."""
        return 0

    def ends(self, start):
        """The numbers of chunks after which a connection may break."""
        if self._breaks_at:
            return [self._breaks_at]
        least = 3 if self.betrayal or self.follow_up else 0  # these need the ids, which come first
        return range(max(start, least), len(self.answer.chunks))

    def whole(self, request):
        start = self.start(request)
        self.delivered = len(self.answer.chunks)
        response = Response(b"".join(self.frames()[start:]), self.headers())
        if self.answer.positions("finish") and self.draws("cut straight after the end", 0.15):
            response.cut = True
        else:
            response.body += DONE
        return response

    def setback(self, request):
        if self.sent and self.draws("503", 0.2):
            return refusal(503)
        return self.broken(self.start(request))

    def broken(self, start):
        frames, end = self.frames(), self.random.choice(self.ends(start))
        self.delivered = max(self.delivered, end)
        body = b"".join(frames[start:end])
        if self.draws("cut inside a frame", 0.4):
            body += frames[end][: self.random.randrange(1, len(frames[end]) - 2)]
        return Response(body, self.headers(), cut=not self.draws("clean early end", 0.4))

    def skips_ahead(self, request):
        """Resumes inside a later part. Its id has been used before, but no part with it is open."""
        start = self.answer.positions("text-start")[-1] + 1
        return Response(b"".join(self.frames()[start:]) + DONE, self.headers())

    def empty_events(self, request):
        """Each has a new id, and none is progress. It relents at last, so that a client that is fooled ends too."""
        if len(self.sent) > 2 * MOST_REQUESTS:
            return refusal(404)
        return Response(frame("", 2**60 + len(self.sent)), self.headers())

    def not_found(self, request):
        return refusal(404)


class Replaying(Server):
    """Resumes by sending the answer again from its first chunk."""

    betrayals = ("finished_meanwhile", "not_found", "tail", "another_answer", "nothing_but_done")
    id = "m1"

    def __init__(self, seed):
        super().__init__(seed)
        if self.betrayal == "another_answer" and "no start" in self.traits:
            self.betrayal = "tail"
        if self.betrayal in ("tail", "nothing_but_done") and self.draws("attached to a tail", 0.3):
            self.attached, self.setbacks = True, 0

    def respond(self, request):
        if (
            self.sent
            and not self.betrayal
            and "replay differs" not in self.traits
            and self.draws("replay differs", 0.2)
        ):
            self.answer = self.write(revised_from=self.random.randrange(6))
        return super().respond(request)

    def finished_meanwhile(self, request):
        return Response(status=204)

    def nothing_but_done(self, request):
        return Response(DONE, self.headers())

    def tail(self, request):
        frames, first = self.frames(), self.random.choice(self.answer.positions("text-delta"))
        opening = frames[:1] if self.answer.chunks[0]["type"] == "start" and self.random.random() < 0.5 else []
        return Response(b"".join(opening + frames[first:]) + DONE, self.headers())

    def another_answer(self, request):
        return Response(b"".join(map(frame, self.write(id="m2").chunks)) + DONE, self.headers())


class Vera(Replaying):
    betrayals = (*Replaying.betrayals, "previous_answer")
    thread = "thread_1"

    def __init__(self, seed):
        super().__init__(seed)
        self.follow_up = self.betrayal == "previous_answer" or (not self.attached and self.draws("follow-up", 0.3))
        self.loses_answer = bool(self.setbacks and not (self.betrayal or self.follow_up) and self.draws("lost", 0.3))

    def write(self, **options):
        return Author(self.seed, **{"id": self.id, **options}).vera()

    def headers(self):
        return {"x-thread-id": self.thread, "x-vera-request-id": "req_1"}

    def setback(self, request):
        if self.betrayal == "previous_answer":  # the follow-up is cut before its `start`
            self.setbacks = 0
            return Response(KEEPALIVE, self.headers(), cut=True)
        if request.method == "GET" and self.draws("resume unavailable", 0.15):
            return refusal(500, "RESUME_UNAVAILABLE")
        return self.broken(0)

    def respond(self, request):
        if self.loses_answer and request.method == "GET":
            self.loses_answer, self.questions_allowed = False, 2
            self.id, self.thread, self.delivered = "m3", "thread_2", 0
            self.answer = self.write()
            return refusal(500, "ANSWER_NOT_SAVED")
        return super().respond(request)

    def previous_answer(self, request):
        return self.another_answer(request)


class Stock(Replaying):
    def write(self, **options):
        return Author(self.seed, **options).stock()

    def headers(self):
        return {"x-vercel-ai-ui-message-stream": "v1"}

    def ends(self, start):
        """A cut straight after a merged stream's `finish` cannot be told from the end, unless a step is open."""

        def looks_whole(end):
            types = [chunk["type"] for chunk in self.answer.chunks[:end]]
            return types[-1:] == ["finish"] and types.count("start-step") == types.count("finish-step")

        return [end for end in super().ends(start) if not looks_whole(end)]

    def tail(self, request):
        last_start = max(self.answer.positions("start"), default=0)
        if self.attached or not self.answer.chunks[last_start].get("messageId", "").startswith("inner"):
            return super().tail(request)
        self.traits.add("only the second merged stream")
        return Response(b"".join(self.frames()[last_start:]) + DONE, self.headers())

    def whole(self, request):
        response, finishes = super().whole(request), self.answer.positions("finish")
        if len(finishes) > 1 and self.draws("pause between merged streams", 0.3):
            response.pause_at = len(b"".join(self.frames()[: finishes[0] + 1]))
        return response


class Workflow(Server):
    betrayals = ("not_found", "ignores_the_index", "another_run", "skips_ahead")

    def __init__(self, seed):
        super().__init__(seed)
        self.may_give_up = self.betrayal == "ignores_the_index"

    def write(self, **options):
        return Author(self.seed, **options).workflow()

    def headers(self):
        return {"x-workflow-run-id": "wrun_1"}

    def start(self, request):
        return int(request.query.get("startIndex", 0))

    def broken(self, start):
        response = super().broken(start)
        if not response.cut and response.body.endswith(b"\n\n") and self.draws("early [DONE]", 0.5):
            response.body += DONE
        return response

    def ignores_the_index(self, request):
        return Response(b"".join(self.frames()) + DONE, self.headers())

    def another_run(self, request):
        rest = self.write(id="m2").chunks[self.start(request) :]
        return Response(b"".join(map(frame, rest)) + DONE, {"x-workflow-run-id": "wrun_2"})


class Novo(Server):
    betrayals = (
        "not_found",
        "another_run",
        "another_run_without_headers",
        "never_ends",
        "starts_in_mid_run",
        "skips_ahead",
        "empty_events",
    )

    def __init__(self, seed):
        super().__init__(seed)
        gaps = [self.random.choice([1, 1, 1, 7, 2**53]) for _ in self.answer.chunks[1:]]
        self.cursors = list(accumulate(gaps, initial=0))
        if self.betrayal == "starts_in_mid_run":
            self.setbacks = 0
        if not self.betrayal and self.setbacks and self.draws("long outage", 0.25):
            self.outage = self._outage_left = 12

    def write(self, id="run_1"):
        return Author(self.seed, id=id).novo()

    def headers(self):
        return {"Novo-Run-Id": "run_1", "Novo-Thread-Id": "thread_1"}

    def frames(self, answer=None):
        return list(map(frame, (answer or self.answer).chunks, self.cursors))

    def start(self, request):
        start = 0 if request.last_event_id is None else bisect_right(self.cursors, int(request.last_event_id))
        return self.random.randint(0, start) if self.draws("overlap", 0.3) else start

    def respond(self, request):
        if self.outage and self.sent and self._outage_left:
            self._outage_left -= 1
            return [refusal(503), Response(KEEPALIVE, self.headers()), PAGE][self.seed % 3]
        return super().respond(request)

    def broken(self, start):
        response = super().broken(start)
        if not response.cut and response.body.endswith(b"\n\n"):
            response.body += DONE
        return response

    def another_run(self, request):
        frames = self.frames(self.write("run_2"))[self.start(request) :]
        return Response(b"".join(frames) + DONE, {"Novo-Run-Id": "run_2", "Novo-Thread-Id": "thread_2"})

    def another_run_without_headers(self, request):
        return Response(b"".join(self.frames(self.write("run_2"))) + DONE)

    def never_ends(self, request):
        self.delivered = len(self.answer.chunks) - 1
        return Response(b"".join(self.frames()[self.start(request) : -1]) + DONE, self.headers())

    def starts_in_mid_run(self, request):
        first = max(self.start(request), 1 + self.seed % (len(self.answer.chunks) - 1))
        return Response(b"".join(self.frames()[first:]) + DONE, self.headers())


class WithIds(Server):
    """Resumes after an SSE id, of which it promises nothing."""

    betrayals = ("not_found", "empty_events")
    schemes = ("opaque ids", "rising ids", "random ids", "ids from a clock", "ids that start again")

    def __init__(self, seed):
        self.scheme = self.schemes[seed % len(self.schemes)]
        super().__init__(seed)
        self.traits.add(self.scheme)
        size = len(self.answer.chunks)
        self.ids = {
            "opaque ids": [f"e-{self.random.getrandbits(48):x}" for _ in range(size)],
            "random ids": self.random.sample(range(10**6), size),
            "ids from a clock": list(accumulate(self.random.choices([0, 0, 1], k=size - 1), initial=1_700_000_000)),
            "no ids": [None] * size,
        }.get(self.scheme, list(range(size)))
        self.may_give_up = self.scheme == "no ids"

    def write(self):
        # Two events with one id and the same data could not be told from a repeat.
        return Author(self.seed, unique=self.scheme in ("ids from a clock", "ids that start again")).plain()

    def frames(self):
        return list(map(frame, self.answer.chunks, self.ids))

    def start(self, request):
        if request.last_event_id is None:
            return 0
        if self.scheme == "ids that start again":
            self.ids[self.delivered :] = range(len(self.ids) - self.delivered)
            return self.delivered
        first = list(map(str, self.ids)).index(request.last_event_id)
        if self.draws("overlap", 0.3):
            return self.random.randint(0, first)
        return first if self.scheme == "ids from a clock" else first + 1


class Default(WithIds):
    schemes = (*WithIds.schemes, "no ids", "no ids")


class Feed(WithIds):
    """Plain events with no protocol. A 204 ends it."""

    betrayals = ()

    def write(self):
        answer, numbers = super().write(), count()
        unique = self.scheme in ("ids from a clock", "ids that start again")
        answer.chunks = [f"event {next(numbers) if unique else self.random.randrange(4)}" for _ in answer.chunks]
        return answer

    def whole(self, request):
        if self.delivered == len(self.ids):
            return Response(status=204)
        start = self.start(request)
        self.delivered = len(self.ids)
        return Response(b"".join(self.frames()[start:]))


SERVERS = {"vera": Vera, "ai-sdk": Stock, "workflow": Workflow, "novo": Novo, "opaque": WithIds, "default": Default}
