"""Ten times the input should cost at most about twelve times the CPU time. Prints the factor for each kind."""

import asyncio
import gc
import io
import itertools
import json
import sys
import time

import attrs
import reactivex
from reactivex import operators as ops
from rich.console import Console

import ssepipe
from ssepipe import operators as op
from ssepipe.testing import cite, novo, paper, sources, text, tool

STEP, END, FINISH = {"type": "start-step"}, novo("terminal", status="completed"), {"type": "finish"}
START, RESET, META = {"type": "start"}, {"type": "reset-step"}, novo("run-meta", runId="r")
UNPACED = ssepipe.Retry(first_delay=0)


def wire(chunks, numbered=False):
    ids = (b"id: %d\n" % n if numbered else b"" for n in itertools.count())
    return b"".join(b"%sdata: %s\n\n" % (next(ids), json.dumps(chunk).encode()) for chunk in chunks)


def each(n, make):
    return [chunk for k in range(n) for chunk in make(k)]


def pipeline(body, dialect, *extra, read=32768):
    reads = [body[at : at + read] for at in range(0, len(body), read)]
    stages = (op.frame(), op.decode(dialect), op.dedupe_by_cursor(), *extra, op.assemble())
    return reactivex.from_iterable(reads).pipe(*stages)


def to_end(source):
    """Runs on this thread, whose CPU time the clock reads exactly."""

    def run():
        results = []
        source.subscribe(results.append)
        return results[0]

    return run


def stock(chunks, *extra, **options):
    return to_end(pipeline(wire([START, *chunks, FINISH]), "ai-sdk", *extra, **options))


def cited(chunks):
    return to_end(pipeline(wire([START, *chunks, FINISH]), "vera", op.resolve_citations()))


def agent(chunks):
    return to_end(pipeline(wire([META, *chunks, END], numbered=True), "novo"))


def claims(n):
    return [sources(*map(paper, range(40))), *text(*(f"Do {cite('this', k % 40)}.\n\n" for k in range(n)))]


def tool_input(n):
    pieces = ['{"rows": [', *['"some value", '] * n, "0]}"]
    deltas = [{"type": "tool-input-delta", "toolCallId": "c", "inputTextDelta": piece} for piece in pieces]
    return [{"type": "tool-input-start", "toolCallId": "c", "toolName": "t"}, *deltas]


def reconnects(n):
    def run():
        chunks = [META, *text(*"a" * n), END]
        bodies = (b"id: %d\n" % k + wire([chunk]) for k, chunk in enumerate(chunks))
        source = reactivex.defer(lambda _: reactivex.of(next(bodies)))
        stages = (
            op.frame(),
            op.decode("novo"),
            op.reconnect_on_eof(retry=UNPACED),
            op.dedupe_by_cursor(),
            op.assemble(),
        )
        to_end(source.pipe(*stages))()

    return run


def after(method, *arguments):
    def prepare(n):
        result = cited(claims(n))()
        return lambda: getattr(result, method)(*arguments)

    return prepare


def terminal_view(n):
    body = wire([START, *claims(n), FINISH])

    async def show():
        console = Console(file=io.StringIO(), force_terminal=True, width=100, height=40)
        await ssepipe.replay(io.BytesIO(body), "vera").into(ssepipe.sinks.Terminal(console=console))

    return lambda: asyncio.run(show())


def withdrawn(k):
    return [STEP, *text("gone", id="t"), novo("model-step-restart", supersededTextIds=["t"]), *text("kept", id="t")]


def redacted(chunks, pattern=r"MRN-\d+"):
    return to_end(pipeline(wire([START, *chunks, FINISH]), "vera", op.resolve_citations(), op.redact(pattern)))


def counted(chunks, *operators):
    async def run():
        await ssepipe.replay(io.BytesIO(body), "ai-sdk").pipe(*operators).count()

    body = wire([START, *chunks, FINISH])
    return lambda: asyncio.run(run())


async def same(item):
    return item


def shortened(chunk):
    return attrs.evolve(chunk, delta=chunk.delta.replace("Do ", "")) if chunk.type == "text-delta" else chunk


def moved_claims(n):
    chunks = [sources(paper(1)), *text(*(f"Do {cite(f'step {k}.', 1)} " for k in range(n))), FINISH]
    return to_end(pipeline(wire([START, *chunks]), "vera", op.resolve_citations(), ops.map(shortened)))


KINDS = {
    "deltas": (20_000, lambda n: stock(text(*["word "] * n))),
    "one frame in small reads": (200_000, lambda n: stock(text("x" * n), read=64)),
    "parts": (2000, lambda n: stock(each(n, lambda k: text("a", id=str(k))))),
    "data parts": (2000, lambda n: stock([{"type": "data-x", "id": str(k % 99), "data": k} for k in range(n)])),
    "metadata": (2000, lambda n: stock([{"type": "message-metadata", "messageMetadata": {k: 1}} for k in range(n)])),
    "tool calls": (2000, lambda n: stock(each(n, lambda k: tool("t", {}, "out", id=str(k))))),
    "one call id reused": (2000, lambda n: stock(each(n, lambda k: [STEP, *tool("t", {}, "out", id="c")]))),
    "partial tool JSON": (5000, lambda n: stock(tool_input(n), op.parse_tool_input())),
    "citations": (2000, lambda n: cited(claims(n))),
    "trailing citations": (1000, lambda n: cited([sources(paper(1)), *text(*["Do so." + cite("", 1) + " "] * n)])),
    "late sources": (
        1000,
        lambda n: cited([*text(*(cite("a", k) for k in range(n))), *map(sources, map(paper, range(n)))]),
    ),
    "one tag, late sources": (500, lambda n: cited([*text(cite("a", *range(n))), *map(sources, map(paper, range(n)))])),
    "tags after a backtick": (1000, lambda n: cited(text("`", *["<li>5</li>"] * n))),
    "moved citations": (1000, moved_claims),
    "redact": (5000, lambda n: redacted(text(*["some ", "words ", "for MR", "N-12", "3. "] * (n // 5)))),
    "redact citations": (1000, lambda n: redacted(claims(n), "this")),
    "redact one long match": (5000, lambda n: redacted(text("MRN-", *"1" * n))),
    "redact tool calls": (500, lambda n: redacted(each(n, lambda k: tool("t", {"a": "MRN-1"}, "<b>x</b>", id=str(k))))),
    "sentences": (5000, lambda n: counted(text(*["Give ", "2.5 ", "mg ", "daily", ". "] * (n // 5)), op.sentences())),
    "one endless sentence": (5000, lambda n: counted(text(*["e.g. word "] * n), op.sentences())),
    "sentences withdrawn": (
        500,
        lambda n: counted(each(n, lambda k: [STEP, *text("A. "), STEP, *text("B. "), RESET]), op.sentences()),
    ),
    "snapshots": (10_000, lambda n: counted(text(*["word "] * n), op.snapshots(every=0.001))),
    "map_async": (5000, lambda n: counted(text(*["word "] * n), op.map_async(same))),
    "one unfinished tag": (6000, lambda n: cited(text('<a b="', *"x" * n))),
    "many unfinished tags": (5000, lambda n: cited(text(*['<a b="'] * n))),
    "unclosed citations": (1000, lambda n: cited([sources(paper(1)), *text(*[cite("a", 1)[:-7]] * n)])),
    "withdrawals by name": (1000, lambda n: agent(each(n, withdrawn))),
    "step resets": (1000, lambda n: stock(each(n, lambda k: [STEP, *text("gone"), {"type": "reset-step"}]))),
    "task cards": (1000, lambda n: agent([novo("task", str(k), workerRef=str(k), status="started") for k in range(n)])),
    "reconnects": (500, reconnects),
    "to_markdown": (1000, after("to_markdown")),
    "to_html": (500, after("to_html")),
    "to_pandas": (2000, after("to_pandas", "citations")),
    "terminal view": (200, terminal_view),
}


def seconds(run):
    gc.collect()
    started = time.process_time()
    run()
    return time.process_time() - started


if __name__ == "__main__":
    for kind in sys.argv[1:] or KINDS:
        size, prepare = KINDS[kind]
        small, large = (min(map(seconds, [prepare(n)] * 5)) for n in (size, 10 * size))
        print(f"{kind:26} {size:>7,} -> {10 * size:>9,}: {large / small:5.1f}x, {large / size * 1e5:7.2f} µs each")
