import json
import re

import openpyxl
import pytest
from openpyxl.utils.escape import unescape

import ssepipe
from ssepipe.testing import answer, cite, paper, sources, tool

TRIAL = {"title": "A trial", "firstAuthor": "Lee K", "year": "2020"}
FIRST = answer(
    sources(paper(1, doi="10.5555/ABC", **TRIAL), paper(2, "A review"), paper(3, "Never cited")),
    f"Give {cite('the drug', 1, 2)} daily. {cite('It cures all.', 9)} Rest is good.",
)
SECOND = answer(
    sources(
        paper(1, doi="10.5555/other", **TRIAL),
        paper(7, doi="https://doi.org/10.5555/abc", **TRIAL),
        paper(8, "A Review."),
    ),
    cite("Wait.", 7, 8),
)


@pytest.fixture
async def results(server, vera):
    server.add_answer(FIRST, SECOND, question="What?")
    return await vera.ask_many({"007": "What?"}, arms={"a": {}, "b": {"tools": "drug"}}, concurrency=1)


def sheet(path, name):
    head, *rows = openpyxl.load_workbook(path)[name].values
    return [dict(zip(head, row, strict=True)) for row in rows]


def test_the_workbook_has_each_claim_beside_its_sources(results, tmp_path):
    results.to_excel(path := tmp_path / "new" / "review.xlsx")
    claims = sheet(path, "Claims")
    assert [[row[name] for name in ("id", "arm", "number", "claim", "citation", "source")] for row in claims] == [
        ["007", "a", 1, "the drug", "cited", "A trial"],
        ["007", "a", 1, "the drug", "cited", "A review"],
        ["007", "a", 2, "It cures all.", "invented", None],
        ["007", "a", 3, "Rest is good.", "none", None],
        ["007", "b", 1, "Wait.", "cited", "A trial"],
        ["007", "b", 1, "Wait.", "cited", "A review"],
    ]
    assert (claims[0]["link"], claims[0]["context"]) == ("https://doi.org/10.5555/ABC", results[0].text)
    assert [(row["answer"], row["invented"]) for row in sheet(path, "Answers")] == [(results[0].text, 1), ("Wait.", 0)]
    assert [row["cited by"] for row in sheet(path, "Sources")] == [2, 2, 0, 0]
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("text", ["=1+1", '=HYPERLINK("http://x.invalid")', "-5 mg", "@A1", "#N/A", "a_x0041_b", "007"])
async def test_text_stays_text_in_the_workbook(server, vera, tmp_path, text):
    server.add_answer(answer(sources(paper(1, text)), cite(text, 1)))
    (await vera.ask_many([{"id": text, "question": "What?", text: text}])).to_excel(path := tmp_path / "r.xlsx")
    cells = [cell for worksheet in openpyxl.load_workbook(path) for row in worksheet for cell in row]
    assert sum(unescape(str(cell.value)) == text for cell in cells) == 9
    assert {cell.data_type for cell in cells} == {"s", "n"}


async def test_what_a_cell_cannot_hold_is_marked(server, vera, tmp_path):
    server.add_answer(answer("\x00\uffff" + "😀" * 20_000))
    (await vera.ask_many([{"id": 10**18 + 1, "question": "What?"}])).save(path := tmp_path / "r.xlsx")
    (row,) = sheet(path, "Answers")
    assert row["id"] == "1000000000000000001"
    assert (
        re.fullmatch(r"\ufffd\ufffd😀+ \[CUT: .*\]", row["answer"]) and len(row["answer"].encode("utf-16-le")) <= 65_534
    )


async def test_a_documents_claims_are_reviewed_too(server, vera, tmp_path):
    server.add_answer(answer(sources(paper(1)), tool("patientHandout", {"title": "T", "content": cite("Rest.", 1)})))
    (await vera.ask_many(["What?"])).save(path := tmp_path / "r.xlsx")
    assert [(row["claim"], row["source"]) for row in sheet(path, "Claims")] == [("Rest.", "Sample paper")]


def test_the_bibliography_has_each_paper_once(results):
    items = json.loads(results.to_csl_json())
    assert [(item["title"], item.get("DOI"), item.get("note")) for item in items] == [
        ("A trial", "10.5555/ABC", None),
        ("A review", None, None),
        ("Never cited", None, "Not cited"),
        ("A trial", "10.5555/other", "Not cited"),
    ]
    assert re.findall(r"@\w+\{(.*),", results.to_bibtex()) == [item["id"] for item in items]
    assert len({item["id"] for item in items}) == 4
    assert results.to_bibtex(cited_only=True).count("@") == 2


def test_the_page_compares_the_arms_and_flags_claims(results):
    page = results.to_html()
    assert "<td>Completed answers with an invented citation</td><td>1</td><td>0</td>" in page
    assert "Invented citation</b> It cures all." in page and "No citation</b> Rest is good." in page
    assert (page.count("<style>"), page.count("<h3>"), page.count("cited by 2 answers")) == (1, 1, 2)


async def test_text_stays_text_in_the_page(server, vera):
    attack = '"><script>alert(1)</script> ≥65'
    server.add_answer(answer(sources(paper(1, attack)), cite("a < b", 1)))
    results = await vera.ask_many({attack: attack}, arms={attack: {}, "b": {}})
    assert "<script" not in results.to_html(title=attack) + results._repr_html_()


@pytest.mark.parametrize("name", ["r.html", "r.xlsx", "r.bib", "r.json"])
async def test_every_report_of_no_rows_and_of_failed_ones(vera, tmp_path, name):
    for questions in ([], ["", "[error]", "[stop]"]):
        (await vera.ask_many(questions)).save(path := tmp_path / f"{len(questions)}{name}")
        assert path.stat().st_mode & 0o777 == 0o600


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(ssepipe.UsageError, match=r"\.xlsx"):
        ssepipe.Results().save(tmp_path / "report.pdf")
