"""The sink that keeps the view on the screen."""

from rich.console import Console, Group, RenderableType
from rich.live import Live

from ssepipe.operators.answer.result import Result
from ssepipe.operators.values.info import StreamInfo
from ssepipe.sinks.live.terminal.views import Finished, Running
from ssepipe.sinks.live.watcher import Watcher

_MAX_SHOWN = 4  # running streams


class Terminal(Watcher):
    """Shows answers as they grow, and leaves each one on the screen whole when it ends.

    Streams that share it share the screen. Where `console` is no terminal, only finished answers are printed.
    """

    def __init__(self, console: Console | None = None) -> None:
        super().__init__()
        self._console = console or Console()
        self._running: dict[str, Running] = {}
        self._open_streams = 0
        self._live: Live | None = None

    async def open(self, stream: StreamInfo) -> None:
        self._open_streams += 1
        self._running[stream.stream_id] = Running(self._console)
        if self._live is None and self._console.is_interactive:
            self._live = Live(console=self._console, get_renderable=self._draw, transient=True, refresh_per_second=12)
            self._live.start(refresh=True)

    def update(self, so_far: Result) -> None:
        if self._live and (view := self._running.get(so_far.stream_id)) in self._shown():
            view.update(so_far)

    async def close(self, result: Result) -> None:
        await super().close(result)
        self._open_streams -= 1
        self._running.pop(result.stream_id, None)
        if self._live and not self._open_streams:
            self._live.stop()
            self._live = None
            self._running.clear()
        self._console.print(Finished(result))

    def _shown(self) -> list[Running]:
        return list(self._running.values())[:_MAX_SHOWN]

    def _draw(self) -> RenderableType:
        """Called on rich's thread too."""
        views = self._shown()
        # Stopping takes one more line, which must not push the first off the screen.
        return Group(*(view.draw(max((self._console.height - 1) // len(views), 1)) for view in views))
