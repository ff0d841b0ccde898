"""Batches on Ray Data: each block of a dataset is one batch, on whichever worker Ray picks."""

import math
import os
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from ssepipe.bridge.blocking import wait
from ssepipe.clients.batching import AsksMany, RunsMany
from ssepipe.operators.values.errors import StreamError, UsageError
from ssepipe.sinks.base import is_store
from ssepipe.sinks.held import Into, sinks_of, targets_of
from ssepipe.sinks.tables import CHUNKS, table_named

Dataset = Any  # ray.data.Dataset
Task = Callable[[Any], Any]  # from one Arrow table to another


def ask_many(
    dataset: Dataset,
    client: Callable[[], AsksMany],
    *,
    table: str = "results",
    into: Into = None,
    ray_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Dataset:
    """One of the tables, for a dataset of questions.

    Args:
        dataset: A `ray.data.Dataset` with a column of questions.
        client: Called on each worker, so a client class reads its key from the worker's environment.
        table: The table to return.
        into: URLs or paths, which each worker opens. Without a store among them, the questions are asked at once.
        ray_options: Resources for each task, such as `num_cpus`, and `concurrency` for the most tasks at a time.
        **options: For the client's `ask_many`.
    """
    task = _task(client, "ask_many", table, into, options)
    has_store = any(map(is_store, sinks_of(into)))
    return (_map if has_store else _map_once)(dataset, task, dict(ray_options or {}))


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
    return _map(dataset, _task(client, "run_many", table, into, options), dict(ray_options or {}))


def _map(dataset: Dataset, task: Task, ray_options: dict[str, Any]) -> Dataset:
    return dataset.map_batches(task, **{"batch_size": None, **ray_options}, batch_format="pyarrow")


def _map_once(dataset: Dataset, task: Task, ray_options: dict[str, Any]) -> Dataset:
    """Ray Data repeats a task whose worker died, and a dataset each time it is read. Plain tasks can forbid both."""
    import ray

    at_once = ray_options.pop("concurrency", math.inf)
    if size := ray_options.pop("batch_size", None):
        dataset = dataset.repartition(target_num_rows_per_block=size)
    remote = ray.remote(**{"max_retries": 0, **ray_options})(task)
    waiting = deque(dataset.materialize().to_arrow_refs())
    tables: list[Any] = []
    running: list[Any] = []
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                tables.append(remote.remote(waiting.popleft()))
                running.append(tables[-1])
            done, running = ray.wait(running)
            ray.get(done)  # raises what the task did
    finally:
        for unfinished in running:
            ray.cancel(unfinished, force=True)
    return ray.data.from_arrow_refs(tables) if tables else dataset


def _task(client: Callable[[], object], method: str, table: str, into: Into, options: dict[str, Any]) -> Task:
    if not callable(client):
        raise UsageError("pass the client's class or a function that makes one, so that each worker reads its own key")
    if "case_column" in options:
        raise UsageError("Ray may put a case's rows in different blocks: give each case one row, with a list of turns")
    targets = list(map(_place, targets_of(into)))
    options = {"progress": False, "keep_chunks": table_named(table) is CHUNKS, **options}

    # A closure, since Ray prints the arguments that it is given, and a store's URL may hold a password.
    def ssepipe_batch(block: Any) -> Any:
        try:
            return wait(getattr(client(), method)(block, into=targets, **options)).to_arrow(table)
        except StreamError as error:
            failure = type(error)(str(error))  # without the answers, which Ray would ship to the driver
        raise failure

    return ssepipe_batch


def _place(target: object) -> str:
    if not isinstance(target, str | os.PathLike):
        raise UsageError("on Ray, into= takes URLs and paths, which each worker opens for itself")
    place: str = os.fspath(target)
    return place if "://" in place else os.path.abspath(os.path.expanduser(place))
