"""The commands that read a store as a whole: `ls`, `show`, `export` and `rm`."""

import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ssepipe.cli import options as o
from ssepipe.cli.exits import Exit, run, run_blocking, say

if TYPE_CHECKING:
    from ssepipe import Selection, StreamInfo

app = typer.Typer()

Store = Annotated[str, typer.Argument(metavar="STORE", help="A store's file or URL, such as answers.sqlite.")]
Ids = Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Streams, by the ids that `ls` prints first.")]
Labels = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="NAME=VALUE", help="Only streams with this label or id column. Repeatable."),
]
Statuses = Annotated[list[str] | None, typer.Option("--status", metavar="STATUS", help="Only these. Repeatable.")]
_REPORTS = (".html", ".xlsx", ".bib", ".json")
_QUESTION_WIDTH = 60


@app.command()
def ls(store: Store, ids: Ids = None, labels: Labels = None, statuses: Statuses = None, json: o.Json = False) -> None:
    """List the streams in a store, oldest first."""
    from ssepipe import Archive
    from ssepipe.operators.answer.as_json import to_json

    def command() -> Exit:
        for info in Archive(store).streams(**_selection(ids, labels, statuses)):
            fields = ("stream_id", "status", "error", "dialect", "started_at", "question", "labels", "parent_id")
            print(to_json({name: getattr(info, name) for name in fields}) if json else _line(info))
        return Exit.COMPLETED

    run_blocking(command)


@app.command()
def show(
    store: Store,
    ids: Ids = None,
    labels: Labels = None,
    statuses: Statuses = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the stream has stopped.")] = False,
    json: o.Json = False,
    plain: o.Plain = False,
) -> None:
    """Show stored answers. Needs no key."""
    from ssepipe import Archive, UsageError
    from ssepipe.cli import answers
    from ssepipe.cli.batch import exit_of, print_answers

    output, selection = answers.Output.chosen(json=json, plain=plain), _selection(ids, labels, statuses)

    def show_stored() -> Exit:
        if not (results := Archive(store).results(**selection)):
            raise UsageError("no stream matches")
        print_answers(results, output)
        return exit_of(results)

    async def show_live() -> Exit:
        archive = Archive(store)
        if len(streams := archive.streams(**selection)) != 1:
            raise UsageError(f"--follow takes one stream, and {len(streams):,} match")
        return await answers.show(archive.follow(streams[0].stream_id), output, None, follow=True)

    run(show_live) if follow else run_blocking(show_stored)


@app.command()
def export(
    store: Store,
    place: Annotated[
        str, typer.Argument(metavar="PLACE", help=f"Any sink, or a report that ends in {', '.join(_REPORTS)}.")
    ],
    ids: Ids = None,
    labels: Labels = None,
    statuses: Statuses = None,
) -> None:
    """Copy streams to another store, to Parquet or CSV files, or into a report. Sends no request."""
    from ssepipe import Archive
    from ssepipe.sinks.render.plain import counted

    def command() -> Exit:
        archive, selection = Archive(store), _selection(ids, labels, statuses)
        if "://" not in place and Path(place).suffix.lower() in _REPORTS:
            (results := archive.results(**selection)).save(place)
            say(f"exported {counted(len(results), 'stream')}")
        else:
            say(f"exported {counted(archive.copy_to(place, **selection), 'stream')}")
        return Exit.COMPLETED

    run_blocking(command)


@app.command()
def rm(
    store: Store,
    ids: Ids = None,
    labels: Labels = None,
    statuses: Statuses = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the streams that match.")] = False,
) -> None:
    """Delete streams and their workers, and erase their text from the store's files. Prints their ids."""
    from ssepipe import Archive, UsageError
    from ssepipe.operators.values.errors import printable
    from ssepipe.sinks.render.plain import counted

    if not (selection := _selection(ids, labels, statuses)):
        raise typer.TyperException("name the streams to delete, or choose them with --label or --status")

    def command() -> Exit:
        archive = Archive(store)
        deleted = [info.stream_id for info in archive.streams(**selection)] if dry_run else archive.delete(**selection)
        sys.stdout.writelines(f"{printable(stream_id)}\n" for stream_id in deleted)
        if missed := [stream_id for stream_id in ids or () if stream_id not in deleted]:
            raise UsageError(f"no stream matches {missed[0]!r}")
        if not deleted:
            raise UsageError("no stream matches")
        say(f"{'would delete' if dry_run else 'deleted'} {counted(len(deleted), 'stream')}")
        return Exit.COMPLETED

    run_blocking(command)


def _selection(ids: list[str] | None, labels: list[str] | None, statuses: list[str] | None) -> "Selection":
    selection: Selection = {}
    if ids:
        selection["ids"] = ids
    if statuses:
        selection["status"] = statuses
    if labels:
        selection["labels"] = o.labels_of(labels)
        if len(selection["labels"]) < len(labels):
            raise typer.TyperException("--label names a label twice, and a stream has only one value for each")
    return selection


def _line(info: "StreamInfo") -> str:
    """Tab-separated, so that `cut` can take it apart."""
    from ssepipe.operators.values.errors import printable
    from ssepipe.sinks.render.plain import clipped

    started = f"{datetime.fromtimestamp(info.started_at, UTC):%Y-%m-%dT%H:%M:%SZ}" if info.started_at else ""
    labels = " ".join(f"{name}={info.labels[name]}" for name in info.id_labels or info.labels if name in info.labels)
    question = clipped(" ".join((info.question or "").split()), _QUESTION_WIDTH)
    return "\t".join(map(printable, [info.stream_id, info.status or "unfinished", started, labels, question]))
