"""Options that several commands share."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from ssepipe.clients.base import ClientOptions

Into = Annotated[
    list[str] | None,
    typer.Option(
        "--into",
        metavar="PLACE",
        help="Also write to this file or URL, such as answers.sqlite or capture.sse. Repeatable.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Chunks = Annotated[bool, typer.Option("--chunks", help="Print each chunk as a line of JSON, then the result.")]
Plain = Annotated[bool, typer.Option("--plain", help="Print plain text, as in a pipe.")]

Url = Annotated[str | None, typer.Option("--url", metavar="URL", help="Ask this AI SDK chat endpoint, not Vera.")]
Service = Annotated[
    str | None,
    typer.Option("--service", metavar="NAME", help="openai-chat, openai-responses, anthropic or gemini, not Vera."),
]
Model = Annotated[str | None, typer.Option("--model", metavar="NAME", help="The model to ask at --service.")]
Body = Annotated[str | None, typer.Option("--body", metavar="JSON", help="More fields for the request, as an object.")]
BaseUrl = Annotated[
    str | None, typer.Option("--base-url", metavar="URL", help="The service's address, in place of its variable.")
]
Tools = Annotated[
    list[str] | None, typer.Option("--tool", metavar="NAME", help="A tool that Vera may use. Repeatable.")
]
Suggestions = Annotated[bool, typer.Option("--suggestions", help="Have Vera suggest follow-up questions.")]
Labels = Annotated[
    list[str] | None, typer.Option("--label", metavar="NAME=VALUE", help="A label of your own. Repeatable.")
]
Again = Annotated[bool, typer.Option("--again", help="Ask anew where the store holds a failed or incomplete answer.")]
Dialect = Annotated[
    str | None,
    typer.Option("--dialect", metavar="NAME", help="vera, novo or ai-sdk. By default it is told from the stream."),
]
Seed = Annotated[int, typer.Option(metavar="N", help="Decides the sample content.")]
Pace = Annotated[float, typer.Option(min=0, max=3600, metavar="SECONDS", help="Time between frames.")]

Headers = Annotated[
    list[str] | None,
    typer.Option("--header", "-H", metavar="'NAME: VALUE'", help="A header. Repeatable."),
]
HeadersFromEnv = Annotated[
    list[str] | None,
    typer.Option(
        "--header-env",
        metavar="NAME=VARIABLE",
        help="A header whose value is in the environment. Repeatable.",
    ),
]
BearerFromEnv = Annotated[
    str | None,
    typer.Option("--bearer-env", metavar="VARIABLE", help="The variable that holds a bearer token."),
]
Retries = Annotated[
    int | None,
    typer.Option(min=0, metavar="N", help="Fruitless attempts in a row to allow."),
]
IdleTimeout = Annotated[
    float | None,
    typer.Option(min=0.01, metavar="SECONDS", help="Reconnect after so long a silence."),
]


def client_options(
    headers: Headers, from_env: HeadersFromEnv, bearer: BearerFromEnv, retries: Retries, idle_timeout: IdleTimeout
) -> "ClientOptions":
    from ssepipe.operators.values.retry import Retry

    sent = dict(_pair(header, ":", "--header takes 'NAME: VALUE'") for header in headers or ())
    for name, variable in (_pair(pair, "=", "--header-env takes NAME=VARIABLE") for pair in from_env or ()):
        sent[name] = _secret(variable, "--header-env")
    if bearer is not None:
        sent["Authorization"] = "Bearer " + _secret(bearer, "--bearer-env")
    options: ClientOptions = {"headers": sent}
    if retries is not None:
        options["retry"] = Retry(attempts=retries)
    if idle_timeout is not None:
        options["idle_timeout"] = idle_timeout
    return options


def labels_of(given: Labels) -> dict[str, str]:
    pairs = [text.partition("=") for text in given or ()]
    if not all(name and sign for name, sign, _ in pairs):
        raise typer.TyperException("--label takes NAME=VALUE")
    return {name: value for name, _, value in pairs}


def refuse_given(where: str, **options: object) -> None:
    """Raise a usage error for any of these options that was given, since it would be ignored."""
    for name, value in options.items():
        if value is not None and value is not False:
            raise typer.TyperException(f"--{name.replace('_', '-')} does not work {where}")


def _pair(text: str, separator: str, usage: str) -> tuple[str, str]:
    from ssepipe.operators.values.request import HEADER_NAME

    name, found, value = text.partition(separator)
    if not found or not HEADER_NAME.fullmatch(name.strip()):
        raise typer.TyperException(usage)  # without `text`, which may hold a key
    return name.strip(), value.strip()


def _secret(variable: str, option: str) -> str:
    if value := os.environ.get(variable, "").strip():
        return value
    # The message leaves the name out: a user who wrote `$KEY` for `KEY` has passed the key itself.
    raise typer.TyperException(f"{option} takes the name of an environment variable, and that one is not set")
