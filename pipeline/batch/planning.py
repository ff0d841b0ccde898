"""Checks a batch's arguments, and puts its parts together."""

import copy
import logging
import os
from collections.abc import Mapping
from typing import Any, cast

import attrs

from ssepipe.batch import row_streams
from ssepipe.batch.columns import QUESTION_NAMES, RUN_NAMES, Columns
from ssepipe.batch.files import FileOptions
from ssepipe.batch.progress import Progress
from ssepipe.batch.rows import Input, Rows
from ssepipe.batch.runner import Runner
from ssepipe.batch.throttle import Throttle
from ssepipe.batch.transport import BatchTransport, Outage
from ssepipe.clients.base import Client
from ssepipe.operators.values.errors import UsageError
from ssepipe.sinks.base import is_store
from ssepipe.sinks.held import Into, sinks_for, targets_of

_log = logging.getLogger("ssepipe")


async def plan(
    client: Client,
    given: Input,
    *,
    of_runs: bool,
    concurrency: int,
    into: Into,
    column: str | None,
    id_column: str | None,
    progress: bool,
    options: dict[str, Any],
) -> Runner:
    if isinstance(concurrency, bool) or not hasattr(concurrency, "__index__") or concurrency < 1:
        raise UsageError("concurrency= takes a whole number from 1 up")
    if "key" in options:
        raise UsageError("a batch makes its own keys: give the rows ids instead of passing key=")
    file_options = {name: options.pop(name) for name in FileOptions.__annotations__ if name in options}
    columns = Columns(RUN_NAMES if of_runs else QUESTION_NAMES, column, id_column)
    rows = await Rows.of(given, columns, cast(FileOptions, file_options))
    labels: Mapping[str, Any] = options.pop("labels", None) or {}
    sinks = sinks_for(into, given)
    names_a_place = any(isinstance(target, str | os.PathLike) for target in targets_of(into))
    if names_a_place and not of_runs and not any(is_store(sink) for sink in sinks):
        _log.warning("a rerun would ask every question again: also write to a store, such as answers.sqlite")

    throttle, outage, client = Throttle(client.retry), Outage(client.retry.most_attempts), copy.copy(client)
    client.transport = BatchTransport(**attrs.asdict(client.transport, recurse=False), throttle=throttle, outage=outage)
    open_stream = row_streams.Attacher().attach if of_runs else row_streams.ask
    return Runner(
        rows,
        lambda row: open_stream(client, row, {**options, "labels": {**labels, **row.labels}}),
        sinks=sinks,
        concurrency=concurrency,
        throttle=throttle,
        progress=Progress(rows.total, throttle, outage, shown=progress),
        durable=of_runs,
    )
