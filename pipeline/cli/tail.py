"""`ssepipe tail`."""

from collections.abc import Callable
from functools import partial

from rich.console import Console
from rich.text import Text

from ssepipe.capture.frames import json_object
from ssepipe.cli.answers import Output, say_reconnect, show
from ssepipe.cli.exits import Exit
from ssepipe.cli.plain import without_controls
from ssepipe.clients.base import Client, ClientOptions
from ssepipe.clients.novo import Novo
from ssepipe.operators import Frame, Stage, dedupe_by_cursor, frame, lift, reconnect_on_eof
from ssepipe.operators.answer.as_json import to_json
from ssepipe.operators.core.frame import DONE
from ssepipe.operators.core.notices import Notice, Responded
from ssepipe.operators.dialects import Dialect
from ssepipe.operators.protocol import registry
from ssepipe.operators.values.errors import UsageError
from ssepipe.operators.values.request import Request
from ssepipe.sinks.render.plain import one_line


async def tail_run(
    novo: Novo, run_id: str, worker: str | None, after: int | None, output: Output, into: list[str] | None
) -> Exit:
    stream = novo.run(run_id, after=after) if worker is None else novo.worker(run_id, worker, after=after)
    return await show(stream, output, into, follow=True)


async def tail_url(
    url: str, name: str | None, options: ClientOptions, output: Output, into: list[str] | None, *, only_events: bool
) -> Exit:
    """Print the events, unless the stream turns out to be an answer: that is opened anew in its dialect."""
    client, request = Client(**options), Request("GET", url)
    dialect = registry.named(name)
    if dialect is None:
        detector = _DialectDetector(detecting=not only_events)
        frames = client.transport.stream(client.authorised(request)).pipe(frame())
        if client.retry.most_attempts:
            frames = frames.pipe(reconnect_on_eof(retry=client.retry), dedupe_by_cursor())
        print_event = _PRINTERS[output]
        async for event in frames.pipe(lift(lambda: detector)):
            if into:
                raise UsageError("--into needs an answer, and these are plain events: redirect --json to keep them")
            print_event(event)
        if (dialect := detector.dialect) is None:
            return Exit.COMPLETED
    return await show(client.open(request, dialect), output, into, follow=True)


class _DialectDetector(Stage[Frame, Frame]):
    """Passes events on until `[DONE]`. Stops at the first one if that opens an answer, and notes its dialect."""

    def __init__(self, *, detecting: bool) -> None:
        self.dialect: Dialect | None = None
        self._detecting = detecting
        self._response = Responded({})

    def hear(self, notice: Notice, out: list[Frame]) -> None:
        say_reconnect(notice)
        if isinstance(notice, Responded):
            self._response = notice

    def feed(self, events: list[Frame], out: list[Frame]) -> None:
        if self._detecting:
            self._detecting, self.dialect = False, self._dialect_of(events[0])
        for event in events:
            self.finished = self.dialect is not None or event.payload == DONE
            if self.finished:
                return
            out.append(event)

    def _dialect_of(self, first: Frame) -> Dialect | None:
        headers, chunk = self._response.headers, json_object(first.payload) or {}
        stock = registry.stock(with_ids=bool(first.id))
        return registry.recognise(headers, [chunk], first.raw_id) or (
            stock if stock.id_headers["protocol_version"] in headers else None
        )


def _show_event(console: Console, event: Frame) -> None:
    data = Text(without_controls(event.data))
    data.highlight_regex(r'"[\w-]{1,80}"(?=:)', "cyan")
    labels = [(event.id or "", "dim"), ("" if event.event == "message" else event.event, "bold magenta")]
    console.print(*(Text(one_line(label), style) for label, style in labels if label), data, soft_wrap=True)


def _print_data(event: Frame) -> None:
    print(without_controls(event.data), flush=True)


def _print_json(event: Frame) -> None:
    print(to_json({"event": event.event, "id": event.id, "data": event.data}), flush=True)


_PRINTERS: dict[Output, Callable[[Frame], None]] = {
    Output.VIEW: partial(_show_event, Console()),
    Output.PLAIN: _print_data,
    Output.JSON: _print_json,
    Output.CHUNKS: _print_json,
}
