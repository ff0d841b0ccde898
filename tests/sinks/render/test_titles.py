"""Tags in the titles of sources."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pybtex.database import parse_string
from support.answers import as_html, by_github, result_of, text_of

from ssepipe.testing import cite, paper, sources


def citing(title):
    return result_of(sources(paper(5, title)), cite("Rest", 5))


@pytest.mark.parametrize(
    ("title", "plain"),
    [
        ("<i>E. coli</i> and CO<sub>2</sub>", "E. coli and CO₂"),
        ("10<sup>9</sup>/L of CD4<SUP>+</SUP>", "10⁹/L of CD4⁺"),
        ("10<sup>1.5</sup> with Drug<sup>®</sup>", "10^(1.5) with Drug®"),
        ("<i>T<sub>max</sub></i> in <scp>COPD</scp>", "Tmax in COPD"),
        ("a<b>c and eGFR <30", "a<b>c and eGFR <30"),
        ("<i onclick=x>a</i>", "<i onclick=x>a</i>"),
        ("<i></i>", "Source 5"),
    ],
)
def test_markdown_has_the_words_without_the_tags(title, plain):
    assert text_of(by_github(citing(title)).find(".//li")).startswith(f"{plain}.")


def test_the_other_formats_keep_the_styles_in_their_own_markup():
    result = citing("<em>E. coli</em> & CO<sub>2</sub> at 10<sup>9</sup>")
    [entry] = parse_string(result.to_bibtex(), "bibtex").entries.values()
    assert entry.fields["title"] == r"{{}\textit{E. coli} \& CO\textsubscript{2} at 10\textsuperscript{9}}"
    assert json.loads(result.to_csl_json())[0]["title"] == "<i>E. coli</i> & CO<sub>2</sub> at 10<sup>9</sup>"
    title = as_html(result).find(".//*[@class='sp-source-title']")
    assert [(styled.tag, styled.text) for styled in title] == [("i", "E. coli"), ("sub", "2"), ("sup", "9")]


@settings(max_examples=80, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["<i>", "</i>", "<sub>", "</sub>", "<", "}", "\\", "<img src=x>", "dose"]), max_size=9))
def test_any_mix_of_tags_keeps_its_words_and_stays_text(pieces):
    result = citing("".join(pieces))
    title = as_html(result).find(".//*[@class='sp-source-title']")
    assert {element.tag for element in title.iterfind(".//*")} <= {"i", "sub"}
    [entry] = parse_string(result.to_bibtex(), "bibtex").entries.values()
    assert text_of(title).count("dose") == entry.fields["title"].count("dose") == pieces.count("dose")
