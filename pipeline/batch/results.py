"""What a batch returns."""

import io
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, overload

from ssepipe.batch import html
from ssepipe.batch.columns import is_id
from ssepipe.batch.reports.files import report_suffix, write_report
from ssepipe.batch.reports.sources import Bibliography
from ssepipe.batch.summary import tally
from ssepipe.operators.answer.result import Result
from ssepipe.operators.values.status import Status
from ssepipe.sinks.render.bibliography import bibtex, csl_json
from ssepipe.sinks.render.plain import counted
from ssepipe.sinks.tables.frames import to_arrow, to_pandas, to_polars


class Results(Sequence[Result]):
    """One `Result` for each row, in input order. A batch that was stopped has those of the rows that it began.

    `Results(any_results)` gives the same tables and reports for results that you have chosen or gathered yourself.

    Attributes:
        id_labels: The labels that tell the rows apart. Every table and report has them.
        stopped: Why the batch did not run to its end, or None.
    """

    def __init__(
        self,
        results: Iterable[Result] = (),
        id_labels: Iterable[str] = (),
        *,
        stopped: str | None = None,
        index: Any = None,
        from_store: Collection[str] = (),
        can_ask_again: bool = False,
    ) -> None:
        self._results = list(results)
        own = (name for result in self._results for name in result.info.id_labels or filter(is_id, result.info.labels))
        self.id_labels = tuple(dict.fromkeys([*id_labels, *own]))
        self.stopped = stopped
        self._index, self._from_store, self._can_ask_again = index, from_store, can_ask_again

    def __len__(self) -> int:
        return len(self._results)

    def __iter__(self) -> Iterator[Result]:
        return iter(self._results)

    @overload
    def __getitem__(self, place: int) -> Result: ...
    @overload
    def __getitem__(self, place: slice) -> "Results": ...
    def __getitem__(self, place: int | slice) -> "Result | Results":
        if not isinstance(place, slice):
            return self._results[place]
        index = None if self._index is None else self._index[place]
        return Results(self._results[place], self.id_labels, index=index, from_store=self._from_store)

    def __eq__(self, other: object) -> bool:
        return self._results == list(other) if isinstance(other, Results | list) else NotImplemented

    def __repr__(self) -> str:
        stored = f"; {self.from_store:,} from the store" if self.from_store else ""
        stopped = f"; stopped: {self.stopped}" if self.stopped else ""
        return f"<Results: {tally(self.counts) or 'no rows'}{stored}{stopped}>"

    def _repr_html_(self) -> str:
        notes = [self.stopped and f"Stopped: {self.stopped}.", self.advice]
        return html.table(self, self.id_labels, self.from_store, filter(None, notes))

    @property
    def counts(self) -> Counter[Status]:
        """How many rows have each status."""
        return Counter(result.status for result in self._results)

    @property
    def from_store(self) -> int:
        """How many rows the batch read from a store, and did not ask."""
        return sum(result.stream_id in self._from_store for result in self._results)

    @property
    def advice(self) -> str | None:
        """A sentence about the rows that a rerun would not ask unless told to, if there are any."""
        count = sum(not result.status.whole and result.info.taken is not False for result in self._results)
        if not (count and self._can_ask_again):
            return None
        answers = counted(count, "answer")
        return f"A rerun does not ask again for {answers} that failed or broke off: pass again=True to do so."

    def to_pandas(self, table: str = "results") -> Any:
        """One of the tables as a pandas `DataFrame`. Each has the rows' ids; `chunks` needs `keep_chunks=True`."""
        frame = to_pandas(self, table, labels=self.id_labels)
        # pandas assigns by index, so new row numbers would put answers beside other questions of a sorted frame.
        return frame.set_axis(self._index) if table == "results" and self._index is not None else frame

    def to_polars(self, table: str = "results") -> Any:
        """One of the tables as a Polars `DataFrame`."""
        return to_polars(self, table, labels=self.id_labels)

    def to_arrow(self, table: str = "results") -> Any:
        """One of the tables as a `pyarrow.Table`."""
        return to_arrow(self, table, labels=self.id_labels)

    def to_html(self, *, title: str = "Study report") -> str:
        """One page with the figures of each arm, every answer with its doubtful claims, and the cited sources."""
        from ssepipe.batch.reports.page import to_page

        return to_page(self, self.id_labels, title, self.stopped)

    def to_excel(self, path: str | os.PathLike[str]) -> None:
        """Write the review workbook, with each claim beside its sources. It needs the extra `xlsx`."""
        from ssepipe.batch.reports.workbook import write_workbook

        write_workbook(self, self.id_labels, data := io.BytesIO())
        write_report(path, data.getvalue())

    def to_bibtex(self, *, cited_only: bool = False) -> str:
        """The sources of all answers as BibTeX, each once."""
        return bibtex(Bibliography(self).listed(cited_only=cited_only))

    def to_csl_json(self, *, cited_only: bool = False) -> str:
        """The sources of all answers as CSL-JSON text, each once."""
        return csl_json(Bibliography(self).listed(cited_only=cited_only))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report that the suffix names, for its owner only: .html, .xlsx, .bib, or .json for CSL-JSON."""
        if (suffix := report_suffix(path)) == ".xlsx":
            return self.to_excel(path)
        text = self.to_html() if suffix == ".html" else self.to_bibtex() if suffix == ".bib" else self.to_csl_json()
        return write_report(path, text.encode())
