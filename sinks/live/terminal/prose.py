"""Draws marked Markdown tokens with rich."""

from collections.abc import Iterator
from typing import ClassVar

from markdown_it.token import Token
from rich import box, markdown
from rich.console import Console, ConsoleOptions, JustifyMethod, RenderResult
from rich.padding import Padding
from rich.segment import Segment
from rich.syntax import Syntax
from rich.table import Column, Table
from rich.text import Text
from rich.theme import Theme

from ssepipe.sinks.render.body import passage_label
from ssepipe.sinks.render.plain import one_line

_NARROWEST_COLUMN = 8
_NARROWEST_NESTING = 16  # rich would go on indenting until no column is left for the text
# The terminal's own colours, which suit light and dark backgrounds alike.
_STYLES = {
    "number": "cyan",
    "aside": "dim",
    "card": "magenta",
    "a": "underline",
    "code": "magenta",
    "block_quote": "italic",
    "h1": "bold underline blue",
    "h2": "bold blue",
    "h3": "bold",
}
_THEME = Theme({f"markdown.{name}": style for name, style in _STYLES.items()})


class _Heading(markdown.Heading):
    LEVEL_ALIGN: ClassVar[dict[str, JustifyMethod]] = {}


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = Syntax(self.text.plain.rstrip(), self.lexer_name, theme="ansi_dark", word_wrap=True)
        yield Padding(code, (0, 0, 0, 2))


class _Quote(markdown.BlockQuote):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        has_room = options.max_width >= _NARROWEST_NESTING
        return super().__rich_console__(console, options) if has_room else [self.elements]


class _List(markdown.ListElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if options.max_width >= _NARROWEST_NESTING:
            yield from super().__rich_console__(console, options)
            return
        for number, item in enumerate(self.items, self.list_start or 0):
            yield Text("•" if self.list_type == "bullet_list_open" else f"{number}.")
            yield item.elements


class _Table(markdown.TableElement):
    """Keeps every word, where rich's own would shorten cells and drop columns."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        names = [cell.content for cell in self.header.row.cells] if self.header and self.header.row else []
        rows = [[cell.content for cell in row.cells] for row in self.body.rows] if self.body else []
        if len(names) * _NARROWEST_COLUMN > options.max_width:
            for row in rows or [[Text()] * len(names)]:
                yield from (Text.assemble((name.plain, "bold"), ": ", c) for name, c in zip(names, row, strict=True))
                yield Text()
            return
        columns = (Column(name, overflow="fold") for name in names)
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, border_style="dim")
        for row in rows:
            table.add_row(*row)
        yield table


class Prose(markdown.Markdown):
    elements: ClassVar[dict[str, type[markdown.MarkdownElement]]] = markdown.Markdown.elements | {
        "heading_open": _Heading,
        "blockquote_open": _Quote,
        "bullet_list_open": _List,
        "ordered_list_open": _List,
        "fence": _Code,
        "code_block": _Code,
        "table_open": _Table,
    }
    inlines = markdown.Markdown.inlines | {"number", "aside", "card", "a"}

    def __init__(self, tokens: list[Token]) -> None:
        super().__init__("")
        self.parsed = [
            token.copy(children=list(_as_styled_text(token.children))) if token.children else token for token in tokens
        ]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        with console.use_theme(_THEME):
            segments = list(super().__rich_console__(console, options))
        # rich puts a blank line before a list, quotation or table even if nothing comes before it.
        return segments[1:] if segments[:1] == [Segment.line()] else segments


def _as_styled_text(tokens: list[Token]) -> Iterator[Token]:
    """A link shows its address, and is never one that the terminal would follow."""
    address = ""
    for before, token in zip([tokens[0], *tokens], tokens, strict=False):
        match token.type:
            case "footnote":
                yield _styled("number", f"[{token.meta['value']}]")
            case "passage":
                yield _styled("aside", f" ⟨{passage_label(token.meta['value'])}⟩")
            case "card":
                yield _styled("card", f"{' ' * (before is not token)}⟨{one_line(token.meta['value'].title)}⟩")
            case "link_open":
                address = one_line(token.attrs["href"])
                yield token.copy(type="styled")
            case "link_close":
                yield token.copy(type="styled")
                if before.content != address:
                    yield _styled("aside", f" ({address})")
            case "softbreak":
                yield token.copy(type="hardbreak")  # a model's line breaks are intentional
            case _:
                yield token


def _styled(style: str, content: str) -> Token:
    return Token("styled", style, 0, content=content)
