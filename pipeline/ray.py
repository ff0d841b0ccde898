"""Batches on Ray Data: each block of a dataset is one batch, on whichever worker Ray picks."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from ssepipe.bridge.blocking import wait
from ssepipe.clients.batching import AsksMany, RunsMany
from ssepipe.operators.values.errors import StreamError, UsageError
from ssepipe.sinks.base import is_store
from ssepipe.sinks.held import Into, sinks_for, targets_of
from ssepipe.sinks.tables import CHUNKS, table_named

Dataset = Any  # ray.data.Dataset; nothing here imports Ray


def ask_many(
    dataset: Dataset,
    client: Callable[[], AsksMany],
    *,
    table: str = "results",
    into: Into = None,
    ray_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Dataset:
    """One of the tables, for a dataset of questions. `options` go to `ask_many`, `ray_options` to `map_batches`.

    `client` is called on each worker, so a client class reads its key from the worker's environment.
    """
    if any(is_store(sink) for sink in sinks_for(into)):
        return _map(dataset, client, "ask_many", table, into, ray_options or {}, options)
    # Ray repeats a task whose worker died, and a whole dataset each time it is read. Without a store, both would pay.
    once = {"max_retries": 0, **(ray_options or {})}
    return _map(dataset, client, "ask_many", table, into, once, options).materialize()


def run_many(
    dataset: Dataset,
    client: Callable[[], RunsMany],
    *,
    table: str = "results",
    into: Into = None,
    ray_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Dataset:
    """Like `ask_many`, for a dataset of run ids."""
    return _map(dataset, client, "run_many", table, into, ray_options or {}, options)


def _map(
    dataset: Dataset,
    client: Callable[[], object],
    method: str,
    table: str,
    into: Into,
    ray_options: Mapping[str, Any],
    options: dict[str, Any],
) -> Dataset:
    if not callable(client):
        raise UsageError("pass the client's class or a function that makes one, so that each worker reads its own key")
    targets = list(map(_place, targets_of(into)))
    options = {"progress": False, "keep_chunks": table_named(table) is CHUNKS, **options}

    # A closure, since Ray prints the arguments that it is given, and a store's URL may hold a password.
    def ssepipe_batch(block: Any) -> Any:
        try:
            return wait(getattr(client(), method)(block, into=targets, **options)).to_arrow(table)
        except StreamError as error:
            failure = type(error)(str(error))  # without the answers, which Ray would ship to the driver
        raise failure

    return dataset.map_batches(ssepipe_batch, **{"batch_size": None, **ray_options}, batch_format="pyarrow")


def _place(target: object) -> str:
    if not isinstance(target, str | os.PathLike):
        raise UsageError("on Ray, into= takes URLs and paths, which each worker opens for itself")
    place: str = os.fspath(target)
    return place if "://" in place else os.path.abspath(os.path.expanduser(place))
