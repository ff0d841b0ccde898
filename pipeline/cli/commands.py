"""The commands and their arguments."""

import io
import os
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from ssepipe.cli import archive
from ssepipe.cli import options as o
from ssepipe.cli.askers import asker
from ssepipe.cli.exits import Exit, run

app = typer.Typer(
    help="Read AI agents' event streams: the whole answer exactly once, or a clear error.",
    epilog="Exit codes: 0 completed, 1 failed, 2 usage, 3 incomplete, 4 cancelled, 5 declined, 6 output not written.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(archive.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("ssepipe", version("ssepipe"))
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Holds the options that come before a command."""


@app.command()
def demo(pace: o.Pace = 0.035, seed: o.Seed = 0) -> None:
    """Watch two sample streams survive dropped connections. Needs no key and no network."""
    from ssepipe.cli.demo import show_samples

    run(lambda: show_samples(pace, seed))


@app.command()
def ask(
    question: Annotated[str, typer.Argument(metavar="QUESTION", help="The question, or - to read it from stdin.")],
    service: o.Service = None,
    model: o.Model = None,
    body: o.Body = None,
    url: o.Url = None,
    base_url: o.BaseUrl = None,
    thread: Annotated[
        str | None, typer.Option("--thread", "--thread-id", metavar="ID", help="Follow up in this Vera thread.")
    ] = None,
    tools: o.Tools = None,
    suggestions: o.Suggestions = False,
    name: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="Names the question in a store, so that a rerun finds it.")
    ] = None,
    again: o.Again = False,
    labels: o.Labels = None,
    into: o.Into = None,
    json: o.Json = False,
    chunks: o.Chunks = False,
    plain: o.Plain = False,
    headers: o.Headers = None,
    header_env: o.HeadersFromEnv = None,
    bearer_env: o.BearerFromEnv = None,
    retries: o.Retries = None,
    idle_timeout: o.IdleTimeout = None,
) -> None:
    """Ask Vera, a model or an AI SDK endpoint. Keys come from the usual variables."""
    from ssepipe.cli.answers import Output, show

    output = Output.chosen(json=json, chunks=chunks, plain=plain)
    if question == "-":
        question = _read_stdin().strip()
    if not question.strip():
        raise typer.TyperException("the question is empty")
    if name is None:
        o.refuse_given("without --id", again=again)
    connection = o.client_options(headers, header_env, bearer_env, retries, idle_timeout)

    async def command() -> Exit:
        client, asked_with = asker(
            connection,
            service=service,
            model=model,
            body=body,
            url=url,
            base_url=base_url,
            tools=tools,
            suggestions=suggestions,
            thread=thread,
        )
        stored_as = {} if name is None else {"key": name, "again": again}
        return await show(client.ask(question, labels=o.labels_of(labels), **asked_with, **stored_as), output, into)

    run(command)


@app.command()
def tail(
    source: Annotated[str, typer.Argument(metavar="RUN_OR_URL", help="A Novo run's id, or any event stream's URL.")],
    base_url: o.BaseUrl = None,
    worker: Annotated[str | None, typer.Option(metavar="REF", help="Follow this worker of the run.")] = None,
    after: Annotated[int | None, typer.Option(min=0, metavar="CURSOR", help="Skip the run up to here.")] = None,
    dialect: o.Dialect = None,
    events: Annotated[bool, typer.Option("--events", help="Print a URL's events, even if they are an answer.")] = False,
    into: o.Into = None,
    json: o.Json = False,
    chunks: o.Chunks = False,
    plain: o.Plain = False,
    headers: o.Headers = None,
    header_env: o.HeadersFromEnv = None,
    bearer_env: o.BearerFromEnv = None,
    retries: o.Retries = None,
    idle_timeout: o.IdleTimeout = None,
) -> None:
    """Follow a Novo run or any event stream. A run needs NOVO_API_KEY and NOVO_BASE_URL."""
    from ssepipe.cli.answers import Output
    from ssepipe.cli.tail import tail_run, tail_url
    from ssepipe.clients.novo import Novo

    output = Output.chosen(json=json, chunks=chunks, plain=plain)
    connection = o.client_options(headers, header_env, bearer_env, retries, idle_timeout)
    if "." in source and os.path.isfile(source):
        raise typer.TyperException("that is a file: show it with `ssepipe replay`")
    if "/" not in source:
        o.refuse_given("with a run's id", dialect=dialect, events=events)
        run(lambda: tail_run(Novo(base_url=base_url, **connection), source, worker, after, output, into))
    o.refuse_given("with a URL", base_url=base_url, worker=worker, after=after)
    if events:
        o.refuse_given("with --events", dialect=dialect, into=into)
    run(lambda: tail_url(source, dialect, connection, output, into, only_events=events))


@app.command()
def replay(
    capture: Annotated[str, typer.Argument(metavar="FILE", help="A saved event stream, or - for stdin.")] = "-",
    dialect: o.Dialect = None,
    into: o.Into = None,
    json: o.Json = False,
    chunks: o.Chunks = False,
    plain: o.Plain = False,
) -> None:
    """Show the answer in a capture file. It may be one that curl saved."""
    from ssepipe.cli.answers import Output
    from ssepipe.cli.replay import replay_capture

    output = Output.chosen(json=json, chunks=chunks, plain=plain)
    if capture == "-" and sys.stdin.isatty():
        raise typer.TyperException("name a capture file, or pipe one in")
    run(lambda: replay_capture(capture, dialect, output, into))


@app.command()
def batch(
    file: Annotated[str, typer.Argument(metavar="FILE", help="CSV, XLSX, JSONL or text, or - for stdin.")],
    service: o.Service = None,
    model: o.Model = None,
    body: o.Body = None,
    url: o.Url = None,
    base_url: o.BaseUrl = None,
    runs: Annotated[bool, typer.Option("--runs", help="The file holds the ids of Novo runs.")] = False,
    tools: o.Tools = None,
    suggestions: o.Suggestions = False,
    concurrency: Annotated[int | None, typer.Option(min=1, metavar="N", help="Streams at a time.")] = None,
    repeats: Annotated[int | None, typer.Option(min=1, metavar="N", help="Ask each question so many times.")] = None,
    arms: Annotated[
        list[str] | None,
        typer.Option("--arm", metavar="NAME[:OPTION=VALUE]", help="An arm, such as drugs:tools=drug. Repeatable."),
    ] = None,
    labels: o.Labels = None,
    relabel: Annotated[bool, typer.Option("--relabel", help="Replace other values of labels in the store.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count what would be sent.")] = False,
    again: o.Again = False,
    workers: Annotated[bool, typer.Option("--workers", help="Also read each run's workers.")] = False,
    no_wait: Annotated[bool, typer.Option("--no-wait", help="Leave a run that waits for a person.")] = False,
    reports: Annotated[
        list[str] | None,
        typer.Option("--report", metavar="FILE", help="Write a .html, .xlsx, .bib or .json report. Repeatable."),
    ] = None,
    case_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="Rows that agree in it are turns of one thread.")
    ] = None,
    option_columns: Annotated[
        list[str] | None, typer.Option("--option-column", metavar="NAME", help="Send it as an option. Repeatable.")
    ] = None,
    column: Annotated[str | None, typer.Option(metavar="NAME", help="The column of questions or runs.")] = None,
    id_column: Annotated[str | None, typer.Option(metavar="NAME", help="The column of your own ids.")] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The workbook's sheet.")] = None,
    separator: Annotated[str | None, typer.Option(metavar="CHARACTER", help="The CSV file's separator.")] = None,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="The file's encoding, if not UTF-8.")] = None,
    no_header: Annotated[bool, typer.Option("--no-header", help="The file has no row of column names.")] = False,
    into: o.Into = None,
    json: o.Json = False,
    plain: o.Plain = False,
    headers: o.Headers = None,
    header_env: o.HeadersFromEnv = None,
    bearer_env: o.BearerFromEnv = None,
    retries: o.Retries = None,
    idle_timeout: o.IdleTimeout = None,
) -> None:
    """Ask every question in a file. With a store in --into, a rerun goes on where it stopped."""
    from ssepipe.cli.answers import Output
    from ssepipe.cli.batch import arms_of, check_reports, run_batch, show_dry_run
    from ssepipe.clients.novo import Novo

    output = Output.chosen(json=json, plain=plain)
    connection = o.client_options(headers, header_env, bearer_env, retries, idle_timeout)
    rows = io.BytesIO(sys.stdin.buffer.read()) if file == "-" else Path(file)
    options: dict[str, Any] = {"into": into, "concurrency": concurrency, "column": column, "id_column": id_column}
    options |= {"sheet": sheet, "separator": separator, "encoding": encoding, "header": False if no_header else None}
    options |= {"repeats": repeats, "arms": arms and arms_of(arms), "labels": o.labels_of(labels)}
    options |= {"case_column": case_column, "option_columns": option_columns, "progress": sys.stderr.isatty()}
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    check_reports(reports or [], file)
    finish = partial(run_batch, output=output, stored=bool(into), reports=reports or [])

    async def command() -> Exit:
        if runs:
            o.refuse_given("with --runs", service=service, model=model, body=body)
            o.refuse_given("with --runs", url=url, tool=tools, suggestions=suggestions, again=again, dry_run=dry_run)
            o.refuse_given("with --runs", repeats=repeats, arm=arms, relabel=relabel)
            o.refuse_given("with --runs", case_column=case_column, option_column=option_columns)
            client = Novo(base_url=base_url, **connection)
            return await finish(client, client.run_many(rows, workers=workers, wait=not no_wait, **given))
        o.refuse_given("without --runs", workers=workers, no_wait=no_wait)
        asking, asked_with = asker(
            connection,
            service=service,
            model=model,
            body=body,
            url=url,
            base_url=base_url,
            tools=tools,
            suggestions=suggestions,
        )
        many = asking.ask_many(rows, again=again, relabel=relabel, dry_run=dry_run, **asked_with, **given)
        return await (show_dry_run(many, output) if dry_run else finish(asking, many))

    run(command)


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="By default, a free one.")] = 0,
    faults: Annotated[float, typer.Option(min=0, max=1, metavar="SHARE", help="Share of requests to disturb.")] = 0,
    pace: o.Pace = 0.02,
    seed: o.Seed = 0,
) -> None:
    """Run the sample server on 127.0.0.1. Prints the variables that point at it."""
    from ssepipe.cli.serve import serve_samples

    run(lambda: serve_samples(port, faults, pace, seed))


def _read_stdin() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise typer.TyperException("the text on stdin is not UTF-8") from None
