"""Cuts a byte stream at its blank lines."""

from codecs import BOM_UTF8

_LF, _CR = b"\n\r"


class Blocks:
    """Holds bytes back until a blank line ends their frame. Line endings come out as LF.

    Each read is searched once and each frame joined once, however the bytes are cut.
    """

    __slots__ = ("_after_cr", "_after_lf", "_held", "_opening", "held_size")

    def __init__(self) -> None:
        self.held_size = 0
        self._held: list[bytes] = []
        self._opening: bytes | None = b""  # the first bytes, until they cannot be a byte order mark
        self._after_cr = False
        self._after_lf = True

    def feed(self, data: bytes) -> bytes:
        """Return the frames that `data` completes, up to and including the last blank line."""
        return b"".join(self.feed_in_pieces(data))

    def feed_in_pieces(self, data: bytes) -> list[bytes]:
        if data.endswith(b"\n\n") and not (self.held_size or self._after_cr or _CR in data) and self._opening is None:
            return [data]  # whole frames, as a live stream's reads are
        if self._opening is not None:
            data = self._opening + data
            if len(data) < len(BOM_UTF8) and BOM_UTF8.startswith(data):
                self._opening = data
                return []
            data, self._opening = data.removeprefix(BOM_UTF8), None
        if data and (self._after_cr or b"\r" in data):
            data = self._with_lf_endings(data)
        if not data:
            return []
        cut = data.rfind(b"\n\n", 0, data.rfind(b"\n") + 1) + 2  # a single byte is found far more quickly
        if cut == 1 and not (self._after_lf and data[0] == _LF):
            cut = 0
        self._after_lf = data[-1] == _LF
        pieces: list[bytes] = []
        if cut:
            pieces, self._held, self.held_size = self._held, pieces, 0
            pieces.append(data[:cut])
        if cut < len(data):
            self._held.append(data[cut:])
            self.held_size += len(data) - cut
        return pieces

    def held(self) -> bytes:
        """The unfinished frame."""
        return b"".join(self._held)

    def _with_lf_endings(self, data: bytes) -> bytes:
        # A CR ends its line at once; the LF that may follow it can come with the next read.
        rest = data.removeprefix(b"\n") if self._after_cr else data
        self._after_cr = data[-1] == _CR
        return rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


class SplitLine(list[bytes]):
    """A line in the pieces that it came in. Joining it before it is partitioned would copy a large frame twice."""

    def partition(self, separator: bytes) -> tuple[bytes, bytes, bytes]:
        name, found, first = self[0].partition(separator)
        return (name, found, b"".join([first, *self[1:]])) if found else b"".join(self).partition(separator)


def lines_of(pieces: list[bytes]) -> list[bytes | SplitLine]:
    """The lines that end in `pieces`."""
    lines: list[bytes | SplitLine] = []
    unfinished = SplitLine()
    for piece in pieces:
        if _LF not in piece:
            unfinished.append(piece)
            continue
        first, *whole, last = piece.split(b"\n")
        unfinished.append(first)
        lines += [SplitLine(filter(None, unfinished)), *whole]
        unfinished = SplitLine([last])
    return lines
