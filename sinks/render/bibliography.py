"""An answer's sources for reference managers: CSL-JSON and BibTeX."""

import json
import re
import unicodedata
from typing import Any

from ssepipe.operators.answer.result import Result
from ssepipe.operators.values.status import Status
from ssepipe.sinks.render.references import Reference, references
from ssepipe.sinks.render.titles import tagged

_MEDLINE_NAME = re.compile(r"([^,]+),? ([A-Z]{1,3})")  # "Metlay JP"
_YEAR = re.compile(r"[0-9]{4}")
_CSL_TYPES = {"paper": "article-journal", "drug": "entry", "calculator": "software", "url": "webpage"}
# BibTeX counts braces even after a backslash, so they need names.
_TEX_NAMES = {"\\": "backslash", "{": "braceleft", "}": "braceright", "~": "asciitilde", "^": "asciicircum"}
_TEX_NAMES |= {"<": "less", ">": "greater", "|": "bar"}
_TEX = str.maketrans({sign: f"\\{sign}" for sign in "&%$#_"} | {s: f"{{\\text{n}}}" for s, n in _TEX_NAMES.items()})
_TEX_STYLES = {"i": r"\textit", "b": r"\textbf", "sub": r"\textsubscript", "sup": r"\textsuperscript"}


def to_csl_json(result: Result, *, cited_only: bool = False) -> str:
    return csl_json(_listed(result, cited_only))


def to_bibtex(result: Result, *, cited_only: bool = False) -> str:
    entries, warning = bibtex(_listed(result, cited_only)), _status_note(result.status)
    return "\n".join(filter(None, [warning and f"% {warning}.\n", entries]))


def csl_json(listed: list[tuple[Reference, Status]]) -> str:
    return json.dumps([_csl_item(*entry) for entry in listed], ensure_ascii=False, indent=2) + "\n"


def bibtex(listed: list[tuple[Reference, Status]]) -> str:
    return "\n".join(_bibtex_entry(*entry) for entry in listed)


def _listed(result: Result, cited_only: bool) -> list[tuple[Reference, Status]]:
    return [(reference, result.status) for reference in references(result) if reference.used or not cited_only]


def _csl_item(reference: Reference, status: Status) -> dict[str, Any]:
    name, year = _name(reference.author), reference.year
    author = {"family": name[0], "given": name[1]} if name else {"literal": reference.author}
    item = {
        "id": _key(reference),
        "type": _CSL_TYPES.get(reference.kind, "document"),
        "title": tagged(reference.title_runs, str),  # CSL has these tags too
        "author": reference.author and [author],
        "container-title": reference.journal,
        "issued": year and ({"date-parts": [[int(year)]]} if _YEAR.fullmatch(year) else {"literal": year}),
        "DOI": reference.doi,
        "URL": reference.url,
        "note": _note(reference, status),
    }
    return {field: value for field, value in item.items() if value}


def _bibtex_entry(reference: Reference, status: Status) -> str:
    name = _name(reference.author)
    fields = {
        "title": _protected(tagged(reference.title_runs, _tex, lambda tex, style: f"{_TEX_STYLES[style]}{{{tex}}}")),
        "author": f"{_protected(_tex(name[0]))}, {name[1]}" if name else _protected(_tex(reference.author)),
        "journal": _tex(reference.journal),
        "year": _tex(reference.year),
        # These two are read verbatim. A DOI that cannot be is still in the URL, percent-encoded.
        "doi": "" if re.search(r"[{}\\]", reference.doi) else reference.doi,
        "url": reference.url,
        "note": _tex(_note(reference, status)),
    }
    lines = "".join(f"  {field} = {{{value}}},\n" for field, value in fields.items() if value)
    return (
        f"@{'article' if reference.kind == 'paper' and reference.journal else 'misc'}{{{_key(reference)},\n{lines}}}\n"
    )


def _tex(text: str) -> str:
    return text.translate(_TEX)


def _protected(tex: str) -> str:
    """Braces keep a title's capitals, and keep "and" in a name from starting another."""
    # A group that opens with a backslash is taken for one accented letter, and is not protected.
    return tex and "{" + ("{}" if tex.startswith("\\") else "") + tex + "}"


def _name(author: str) -> tuple[str, str] | None:
    """The family name and the initials, if it is plain which is which."""
    found = _MEDLINE_NAME.fullmatch(author)
    return (found[1], " ".join(f"{initial}." for initial in found[2])) if found else None


def _key(reference: Reference) -> str:
    spelled = unicodedata.normalize("NFKD", reference.author or reference.title).encode("ascii", "ignore").decode()
    word = re.search(r"[a-z]+", spelled.lower())
    year = reference.year if _YEAR.fullmatch(reference.year) else ""
    return f"{word[0] if word else 'source'}{year}-{reference.number}"


def _note(reference: Reference, status: Status) -> str:
    notes = [_status_note(status), reference.category, reference.evidence, "" if reference.used else "Not cited"]
    return ". ".join(filter(None, notes))


def _status_note(status: Status) -> str:
    return "" if status is Status.COMPLETED else f"From an answer whose status is {status.upper()}"
