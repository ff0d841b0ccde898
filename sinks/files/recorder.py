"""Records a stream's bytes as a capture that `replay` reads back to the same `Result`."""

import os
from pathlib import Path
from typing import Any

from ssepipe.operators.answer.result import Result
from ssepipe.operators.core.blocks import Blocks
from ssepipe.operators.core.notices import Notice, Responded
from ssepipe.operators.values.info import StreamInfo
from ssepipe.sinks.base import Batch, Busy, Sink
from ssepipe.sinks.files.permissions import make_folder, owner_only
from ssepipe.sinks.tables import Type
from ssepipe.sinks.tables.values import cell

FORMAT = 1
MARK = b": ssepipe "


class Recorder(Sink):
    """Appends whole frames to `path`, with a comment before the stream, before each attempt, and at the end.

    Streams that share a recorder take turns.
    """

    wants = "wire"

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path)
        self.name = str(path)
        self._recording = False

    def open(self, stream: StreamInfo) -> None:
        if self._recording:
            raise Busy
        make_folder(self._path.parent)
        self._file = open(self._path, "ab", opener=owner_only)  # noqa: SIM115 (closed in `close`)
        self._recording, self._begun, self._blocks = True, False, Blocks()

    def write(self, batch: Batch[bytes | Notice]) -> None:
        self._begin(batch.stream)
        for item in batch:
            if isinstance(item, Responded):
                self._blocks = Blocks()  # drops the frame that a cut left unfinished
                self._mark(
                    "connection", {name: getattr(item, name) for name in ("accepted", "afresh", "asked", "headers")}
                )
            elif isinstance(item, bytes):
                # A comment of the service's must not pass for one of ours.
                frames = b"\n" + self._blocks.feed(item)
                self._file.write(frames.replace(b"\n" + MARK, b"\n:" + MARK)[1:])

    def flush(self) -> None:
        self._file.flush()

    def close(self, result: Result) -> None:
        self._recording = False
        with self._file:
            if result.info.status is None:
                return
            self._begin(result.info)
            self._mark("end", {key: getattr(result.info, key) for key in ("status", "error", "error_code")})

    def _begin(self, stream: StreamInfo) -> None:
        if not self._begun:  # not in `open`, since a store may yet tell more about the stream
            self._begun = True
            self._file.write(b"\n\n" if self._file.tell() else b"")
            self._mark("stream", {"format": FORMAT, "info": stream.to_dict()})

    def _mark(self, kind: str, facts: dict[str, Any]) -> None:
        self._file.write(b"%s%s %s\n\n" % (MARK, kind.encode(), cell(Type.JSON, facts).encode()))
