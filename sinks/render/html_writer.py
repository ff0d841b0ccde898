"""Writes marked tokens as HTML. markdown-it escapes the text; the rules here add the marks."""

from collections.abc import Sequence
from html import escape

from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict

from ssepipe.sinks.render.body import card_facts, passage_label
from ssepipe.sinks.render.parsing import PARSER
from ssepipe.sinks.render.plain import clipped, one_line
from ssepipe.sinks.render.references import Reference

OUTWARD = {"target": "_blank", "rel": "noopener noreferrer"}


def element(tag: str, css_class: str, *inner: str | None, **attributes: str) -> str:
    """`inner` is HTML. An element with nothing in it is left out."""
    named = {"class": " ".join(f"sp-{name}" for name in css_class.split()), **attributes}
    written = "".join(f' {name}="{escape(value)}"' for name, value in named.items() if value)
    content = "".join(filter(None, inner))
    return content and f"<{tag}{written}>{content}</{tag}>"


def plain(tag: str, css_class: str, text: object, **attributes: str) -> str:
    """An element around a value, which stays text."""
    return element(tag, css_class, escape(one_line(text)), **attributes)


class HtmlWriter(RendererHTML):
    """Each public method renders the tokens of its name."""

    def __init__(self, numbered: list[Reference], anchor: str) -> None:
        super().__init__()
        self._numbered, self._anchor = numbered, anchor
        self._open_passages = 0
        self._labels = ""  # of passages whose first word is still to come

    def text(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        text = super().text(tokens, idx, options, env)
        if not self._open_passages or (self._labels and text.isspace()):
            return text
        gap = " " if self._labels and text.startswith(" ") else ""
        labels, self._labels = self._labels, ""
        return gap + labels + element("span", "passage", text.removeprefix(gap))

    def footnote(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        reference = self._numbered[tokens[idx].meta["value"] - 1]
        number = reference.number
        # The brackets show where style sheets are stripped, and in copied text.
        label = f"{plain('span', 'bracket', '[')}{number}{plain('span', 'bracket', ']')}"
        link = element("a", "", label, href=f"#{self._anchor}-{number}", title=clipped(reference.title, 160))
        return element("sup", "cite", link)

    def passage_start(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        self._open_passages += 1
        self._labels += plain("small", "badge passage-label", passage_label(tokens[idx].meta["value"])) + " "
        return ""

    def passage(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        self._open_passages -= 1
        labels, self._labels = self._labels, ""  # left over if the passage was all code
        return labels

    def card(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        card = tokens[idx].meta["value"]
        facts = [" " + plain("span", "fact", fact) for fact in card_facts(card)]
        heading = f"{plain('small', 'label', 'Calculator')} {plain('strong', '', card.title)}"
        return f" {element('span', 'card', heading, *facts)} "

    def link_open(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        tokens[idx].attrs |= OUTWARD
        return self.renderToken(tokens, idx, options, env)

    def list_item_open(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        if number := tokens[idx].info:  # as written: a browser would renumber "5." and "10." as 5 and 6
            tokens[idx].attrs["value"] = number
        return self.renderToken(tokens, idx, options, env)


def write(writer: HtmlWriter, tokens: list[Token]) -> str:
    return writer.render(tokens, PARSER.options, {})
