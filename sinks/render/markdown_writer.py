"""Writes marked tokens as Markdown in which all text is escaped, so that no later renderer finds markup in it."""

import re
from collections.abc import Sequence
from itertools import groupby

from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode

from ssepipe.sinks.render.body import card_facts, passage_label
from ssepipe.sinks.render.plain import one_line

# Only what could be markup, so that "eGFR <30" and "[1]" stay readable. A text's edges may meet our own markup.
_MARKUP = re.compile(
    r"""[\\`*~$] | (?<![^\W_])_ | _(?![^\W_])
    | <(?=[A-Za-z/!?]|[^\s<@]*@|$) | &(?=\#?\w+;)
    | \[(?=\^|!|$) | (?<=\^)\[ | (?<=\])[(:\[{] | ^[(^{] | [!^]$
    | :(?=//) | (?<=[wW]{3})\.""",
    re.VERBOSE,
)
_LINE_START = re.compile(r"^(?:\d+(?=[.)](?:\s|$))|(?=[#>=|:]|[-+](?![\w.])))")
_ENTITIES = {"<": "&lt;", "&": "&amp;"}  # some renderers know no backslash escape for these
_ALIGNMENTS = {"text-align:left": ":--", "text-align:center": ":-:", "text-align:right": "--:"}


def escaped(text: str) -> str:
    """One line of text as inline Markdown."""
    return _MARKUP.sub(lambda found: _ENTITIES.get(found[0], "\\" + found[0]), text)


def escaped_line(text: str) -> str:
    """The same, for the start of a line."""
    return _LINE_START.sub(r"\g<0>\\", escaped(text.lstrip()))


def heading(level: int, title: str) -> str:
    """`title` is Markdown. Hashes at its end would be taken for decoration."""
    return "#" * level + re.sub(r"(?<=\s)#(?=#*\s*$)", r"\\#", f" {title}")


def write(tokens: list[Token]) -> str:
    return _blocks(SyntaxTreeNode([_without_children(token) for token in tokens]).children)


def _blocks(nodes: Sequence[SyntaxTreeNode], gap: str = "\n\n") -> str:
    return gap.join(map(_block, nodes))


def _block(node: SyntaxTreeNode) -> str:
    match node.type:
        case "paragraph":
            return _inline(node)
        case "heading":
            return heading(int(node.tag[1]), _inline(node, line_break=" "))
        case "blockquote":
            return _indented(_blocks(node.children), "> ", "> ")
        case "bullet_list" | "ordered_list":
            return _list(node)
        case "table":
            return _table(node)
        case "hr":
            return "___"
    fence = _backticks(node.content, 3)
    code = node.content.removesuffix("\n")
    return f"{fence}{node.info}\n{code}\n{fence}"


def _list(node: SyntaxTreeNode) -> str:
    blocks = [block for item in node.children for block in item.children]
    gap = "\n" if all(block.hidden or block.type.endswith("_list") for block in blocks) else "\n\n"
    items = []
    for item in node.children:
        marker = f"{item.info}{item.markup} "
        items.append(_indented(_blocks(item.children, gap), marker, " " * len(marker)))
    return gap.join(items)


def _table(node: SyntaxTreeNode) -> str:
    rows = [row.children for section in node.children for row in section.children]
    lines = [[_inline(cell, line_break=" ").replace("|", "\\|") for cell in row] for row in rows]
    lines.insert(1, [_ALIGNMENTS.get(str(cell.attrs.get("style")), "---") for cell in rows[0]])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _inline(parent: SyntaxTreeNode, line_break: str = "\n") -> str:
    written: list[str] = []
    link: Token | None = None
    starts_line = parent.type == "paragraph"
    for token in parent.children[0].meta["children"]:
        match token.type:
            case "text" if link:
                written.append(re.sub(r"\\.|([\[\]])", lambda m: "\\" * bool(m[1]) + m[0], escaped(token.content)))
            case "text" if written and written[-1].endswith(" "):
                written.append(escaped(token.content.lstrip(" ")))
            case "text":
                written.append(escaped_line(token.content) if starts_line else escaped(token.content))
            case "code_inline" if parent.tag in ("th", "td") and "\\|" in token.content:
                written.append(escaped(token.content))  # renderers disagree on whether this would end the cell
            case "code_inline":
                written.append(_code(token.content, after="".join(written[-1:])))
            case "link_open":
                link = token
                written.append("[")
            case "link_close" if link:
                if written[-2:] == ["[", escaped(url := str(link.attrs["href"]))] and "title" not in link.attrs:
                    written[-2:] = [f"<{url}>"]
                else:
                    written.append(f"]({_destination(link)})")
                link = None
            case "softbreak" | "hardbreak":
                written.append("\\\n" if token.type == "hardbreak" and line_break == "\n" else line_break)
            case "footnote":
                written.append(f"[^{token.meta['value']}]")
            case "passage" | "card":
                written.append(_label(token))
            case _:
                written.append(token.markup)
        # A footnote that opens a line would become a definition if a colon came next.
        starts_line = written[-1].endswith("\n") or (starts_line and (not written[-1] or token.type == "footnote"))
    return "".join(written).strip(" ")


def _without_children(token: Token) -> Token:
    """Inline tokens stay a flat list: emphasis can nest deeper than a tree can be built."""
    return token.copy(children=None, meta={"children": token.children or []}) if token.type == "inline" else token


def _label(mark: Token) -> str:
    value = mark.meta["value"]
    if mark.type == "passage":
        return f" ({escaped(passage_label(value))})"
    return f" [Calculator: {escaped('; '.join([one_line(value.title), *card_facts(value)]))}] "


def _destination(link: Token) -> str:
    url = re.sub(r"[()&$]", r"\\\g<0>", str(link.attrs["href"]))
    title = escaped(one_line(link.attrs.get("title"))).replace('"', "&quot;")
    return f'{url} "{title}"' if title else url


def _code(content: str, after: str) -> str:
    ticks = _backticks(content, 1)
    padding = " " if "`" in content or (content.strip() and content[0] == content[-1] == " ") else ""
    return f"{' ' if after.endswith('`') else ''}{ticks}{padding}{content}{padding}{ticks}"


def _backticks(content: str, least: int) -> str:
    """A run that is longer than any in `content`."""
    return "`" * max([least, *(len(list(run)) + 1 for character, run in groupby(content) if character == "`")])


def _indented(text: str, first: str, rest: str) -> str:
    head, *lines = text.split("\n")
    return "\n".join([first + head, *(rest + line if line else rest.rstrip() for line in lines)])
