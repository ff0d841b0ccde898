"""What a batch returns."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, overload

from ssepipe.operators.answer.result import Result
from ssepipe.operators.values.status import Status
from ssepipe.sinks.tables.frames import to_arrow, to_pandas, to_polars


class Results(Sequence[Result]):
    """One `Result` for each row, in input order. A batch that was stopped has those of the rows that it began."""

    def __init__(
        self,
        results: Sequence[Result] = (),
        *,
        stopped: str | None = None,
        id_names: Sequence[str] = (),
        index: Any = None,
    ) -> None:
        self._results = list(results)
        self.stopped = stopped  # why the batch did not run to its end
        self._ids, self._index = id_names, index

    def __len__(self) -> int:
        return len(self._results)

    @overload
    def __getitem__(self, place: int) -> Result: ...
    @overload
    def __getitem__(self, place: slice) -> "Results": ...
    def __getitem__(self, place: int | slice) -> "Result | Results":
        if not isinstance(place, slice):
            return self._results[place]
        index = None if self._index is None else self._index[place]
        return Results(self._results[place], id_names=self._ids, index=index)

    def __eq__(self, other: object) -> bool:
        return self._results == list(other) if isinstance(other, Results | list) else NotImplemented

    def __repr__(self) -> str:
        stopped = f"; stopped: {self.stopped}" if self.stopped else ""
        return f"<Results: {tally(self.counts) or 'no rows'}{stopped}>"

    def _repr_html_(self) -> str:
        from ssepipe.batch.html import results_html

        return results_html(self)

    @property
    def counts(self) -> Counter[Status]:
        """How many rows have each status."""
        return Counter(result.status for result in self._results)

    def to_pandas(self, table: str = "results") -> Any:
        """One of the tables as a pandas `DataFrame`. Each has the rows' ids; `chunks` needs `keep_chunks=True`."""
        frame = to_pandas(self, table, labels=self._ids)
        # pandas assigns by index, so new row numbers would put answers beside other questions of a sorted frame.
        return frame.set_axis(self._index) if table == "results" and self._index is not None else frame

    def to_polars(self, table: str = "results") -> Any:
        """One of the tables as a Polars `DataFrame`."""
        return to_polars(self, table, labels=self._ids)

    def to_arrow(self, table: str = "results") -> Any:
        """One of the tables as a `pyarrow.Table`."""
        return to_arrow(self, table, labels=self._ids)


def tally(counts: Mapping[Status, int]) -> str:
    return ", ".join(f"{counts[status]:,} {status}" for status in Status if counts.get(status))
