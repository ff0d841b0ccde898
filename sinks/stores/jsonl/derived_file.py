"""The file of a derived table, in which a stream's lines can be replaced at a cost that does not grow with the file.

Lines are removed by overwriting them with spaces, line break included, which every JSON reader passes over as the
indentation of the next line. The file is written anew only when it is mostly spaces.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, zip_longest
from typing import Any, BinaryIO

from ssepipe.sinks.stores.jsonl.table_file import TableFile, write_durably
from ssepipe.sinks.tables import RESULTS, Row
from ssepipe.sinks.tables.groups import slices
from ssepipe.sinks.tables.lines import from_line, to_lines


class DerivedFile(TableFile):
    """Another process may have blanked lines that this one still has a note of."""

    def lines(self, stream_id: str, first: int = 0, limit: int | None = None) -> list[bytes]:
        """All of the stream's lines."""
        return list(self._each_line(stream_id))

    def replace(self, sets: Mapping[str, list[Row]]) -> None:
        """Make these the only rows of their streams."""
        sets = {name: rows for name, rows in sets.items() if not self._holds(name, rows)}
        if replaced := [name for name in sets if name in self._spans]:
            self._remove(replaced)
        if any(sets.values()):
            self.append(self._encoded(list(chain.from_iterable(sets.values()))))

    def repair(self) -> None:
        """Also finish the blanking that a crash cut short."""
        super().repair()
        if self._half_blanked:
            self.rewrite_without(())

    def _holds(self, stream_id: str, rows: list[Row]) -> bool:
        if stream_id not in self._spans:
            return not rows
        wanted = (line for text in self._encoded(rows) for line in text.split(b"\n")[:-1])
        return all(ours == theirs for ours, theirs in zip_longest(wanted, self._each_line(stream_id)))

    def _encoded(self, rows: list[Row]) -> Iterable[bytes]:
        return (to_lines(self.table, self.table.transposed(part)) for part in slices(self.table, rows))

    def _each_line(self, stream_id: str) -> Iterator[bytes]:
        if spans := self._spans.get(stream_id):
            with self._opened() as file:
                for span in spans:
                    file.seek(span.start)
                    yield from filter(None, map(bytes.lstrip, file.read(span.stop - span.start).split(b"\n")))

    def _remove(self, stream_ids: list[str]) -> None:
        places = sorted((span.start, span.stop) for name in stream_ids for span in self._spans[name])
        self._live -= sum(stop - start for start, stop in places)
        if self._live * 2 < self._end:
            self.rewrite_without(stream_ids)
            return
        with open(self.path, "r+b") as file:
            for start, stop in places:
                file.seek(start)
                file.write(b" " * (stop - start))
            write_durably(file, ())
            if places[-1][1] == self._end:  # a file must not end in a line of spaces
                self._end = _end_of_last_line(file, places[-1][0])
                file.truncate(self._end)
        for name in stream_ids:
            del self._spans[name]
        self._remember_end()

    def _note(self, stream_id: str, count: int, start: int, stop: int) -> None:
        super()._note(stream_id, count, start, stop)
        self._live += stop - start

    def _is_half_blanked(self, line: bytes) -> bool:
        found = line.startswith(b" ") and line.endswith(b"\n")
        self._half_blanked |= found
        return found

    def _forget(self) -> None:
        super()._forget()
        self._live = 0  # the bytes of its rows
        self._half_blanked = False


class ResultsFile(DerivedFile):
    """The table `results`, whose rows can be found by their run or thread."""

    def rows_of_run(self, run_id: str) -> list[Row]:
        """The rows of all streams that show this run."""
        return [from_line(RESULTS, line) for name in self._by_run.get(run_id, ()) for line in self.lines(name)]

    def _check(self, row: Any) -> None:
        if row.run_id:
            self._by_run.setdefault(row.run_id, set()).add(row.stream_id)
        if row.thread_id:
            self.by_thread.setdefault(row.thread_id, []).append(row.stream_id)

    def _forget(self) -> None:
        super()._forget()
        self._by_run: dict[str, set[str]] = {}
        self.by_thread: dict[str, list[str]] = {}  # also streams that have been written again since


def _end_of_last_line(file: BinaryIO, before: int) -> int:
    while before:
        file.seek(start := max(before - 2**16, 0))
        if text := file.read(before - start).rstrip(b" "):
            return start + len(text)
        before = start
    return 0
