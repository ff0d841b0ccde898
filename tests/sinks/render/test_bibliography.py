import json

import citeproc
import pytest
from citeproc.source.json import CiteProcJSON
from pybtex.database import parse_string
from pylatexenc.latex2text import LatexNodes2Text, MacroTextSpec, get_default_latex_context_db
from support.answers import result_of

from ssepipe.testing import cite, paper, sources

TRIAL = paper(6, "A COPD trial", firstAuthor="van Placeholder JP", journal="Tests", year="2020", doi="doi:10.5555/a_b")
FOUND = sources(
    {"sourceId": 5, "kind": "drug", "title": "Mockapril"}, TRIAL, TRIAL | {"sourceId": 7, "year": "in press"}
)


def typeset(tex):
    context = get_default_latex_context_db()
    # Standard LaTeX commands that pylatexenc has no text for.
    signs = {"textless": "<", "textbraceleft": "{", "textbraceright": "}", "textasciicircum": "^"}
    context.add_context_category("signs", [MacroTextSpec(*sign) for sign in signs.items()], prepend=True)
    return LatexNodes2Text(context).latex_to_text(tex)


def formatted(csl_json):
    source = CiteProcJSON(json.loads(csl_json))
    style = citeproc.CitationStylesStyle("harvard-cite-them-right", validate=False)
    bibliography = citeproc.CitationStylesBibliography(style, source, citeproc.formatter.plain)
    for key in source:
        bibliography.register(citeproc.Citation([citeproc.CitationItem(key)]))
    return [str(entry) for entry in bibliography.bibliography()]


def test_a_citation_processor_formats_the_csl_json():
    trial, drug, undated = formatted(result_of(FOUND, cite("Rest", 6)).to_csl_json())
    for fact in ("van Placeholder, J.P.", "(2020)", "A COPD trial", "Tests", "10.5555/a_b"):
        assert fact in trial
    assert "Mockapril" in drug
    assert "in press" in undated


def test_bibtex_is_read_back():
    trial, drug, _ = parse_string(result_of(FOUND, cite("Rest", 6)).to_bibtex(), "bibtex").entries.values()
    [author] = trial.persons["author"]
    assert (author.last_names, author.bibtex_first_names) == (["{van Placeholder}"], ["J.", "P."])
    assert (trial.type, drug.type) == ("article", "misc")
    assert dict(trial.fields) == {
        "title": "{A COPD trial}",
        "journal": "Tests",
        "year": "2020",
        "doi": "10.5555/a_b",
        "url": "https://doi.org/10.5555/a_b",
    }


@pytest.mark.parametrize(
    "words", ["50% & <5 #1 a_b $2 ^3", "}, note = {x", "{", "\\input{x} @misc{a,", "A and B, C, Ö"]
)
def test_tex_in_a_field_stays_text(words):
    result = result_of(sources(paper(5, words, firstAuthor=words, journal=words, doi=f"10.5555/{words}")))
    [entry] = parse_string(result.to_bibtex(), "bibtex").entries.values()
    [author] = entry.persons["author"]
    for tex in (entry.fields["title"], entry.fields["journal"], str(author)):
        assert typeset(tex) == words


def test_cited_only():
    result = result_of(FOUND, cite("Rest", 5))
    assert [item["title"] for item in json.loads(result.to_csl_json(cited_only=True))] == ["Mockapril"]
    assert len(parse_string(result.to_bibtex(cited_only=True), "bibtex").entries) == 1


def test_every_entry_of_an_unfinished_answer_says_so():
    result = result_of(FOUND, cite("Rest", 5), cut=True)
    notes = [item["note"] for item in json.loads(result.to_csl_json())]
    notes += [entry.fields["note"] for entry in parse_string(result.to_bibtex(), "bibtex").entries.values()]
    assert ["INCOMPLETE" in note for note in notes] == [True] * 6
    assert "INCOMPLETE" in result_of("No sources", cut=True).to_bibtex()
