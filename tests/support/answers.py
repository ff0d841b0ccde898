"""Makes results from scripts, and reads exports back with parsers that are not ours."""

import json
import re

import cmarkgfm
import html5lib
import reactivex
from cmarkgfm.cmark import Options
from markdown_it import MarkdownIt
from mdit_py_plugins.footnote import footnote_plugin

from ssepipe import operators
from ssepipe.testing import answer, paper, sources

PAPERS = sources(*(paper(id, f"Trial {id}") for id in (5, 6, 7)))
# Both let raw HTML and any link through, as the least careful reader of an export would.
_MARKDOWN_IT = MarkdownIt("js-default", {"html": True}).use(footnote_plugin)
_MARKDOWN_IT.validateLink = lambda url: True
_HARMLESS = re.compile("div|span|p|a|sup|small|strong|em|s|del|b|code|pre|[bh]r|blockquote|[uo]l|li|h[1-6]")
_CONTAINERS = ("table", "thead", "tbody", "tr", "th", "td", "section", "details", "summary")


def result_of(*pieces, cut=False, dialect="vera"):
    chunks = answer(*pieces)[: -1 if cut else None]
    body = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks).encode()
    citing = [operators.resolve_citations()] if dialect == "vera" else []
    stages = [operators.frame(), operators.decode(dialect), *citing, operators.assemble(dialect, check=False)]
    results = []
    reactivex.of(body).pipe(*stages).subscribe(results.append)
    return results[0]


def parsed(html):
    return html5lib.parseFragment(html, namespaceHTMLElements=False)


def by_github(result):
    options = Options.CMARK_OPT_UNSAFE | Options.CMARK_OPT_FOOTNOTES
    extensions = ["table", "autolink", "strikethrough"]
    return parsed(cmarkgfm.markdown_to_html_with_extensions(result.to_markdown(), options, extensions))


def by_markdown_it(result):
    return parsed(_MARKDOWN_IT.render(result.to_markdown()))


def as_html(result):
    return parsed(result.to_html())[1]  # after the style sheet


VIEWS = [by_github, by_markdown_it, as_html]


def text_of(element):
    return " ".join("".join(element.itertext()).split())


def footnotes(element):
    return [int(text_of(mark).strip("[]").partition(":")[0]) for mark in element.iter("sup")]


def assert_inert(view):
    for element in view.iterfind(".//*"):
        assert _HARMLESS.fullmatch(element.tag) or element.tag in _CONTAINERS
        assert not any(name.startswith("on") or name == "src" for name in element.attrib)
        assert element.get("href", "#").lower().startswith(("#", "http://", "https://", "mailto:"))
        assert element.get("style", "text-align:").startswith("text-align:")
