import csv
import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont

import ssepipe
from ssepipe.batch.columns import QUESTION_NAMES, Columns
from ssepipe.batch.rows import Rows

TABLE = [["id", "question", "arm"], ["007", "For a child, what dose?", "a"], ["010", "Is 5 µg; or 6 safe?", ""]]
QUESTIONS = [row[1] for row in TABLE[1:]]
CLEAN = [(QUESTIONS[0], {"id": "007", "arm": "a"}), (QUESTIONS[1], {"id": "010", "arm": None})]
PLAIN = [(question, {}) for question in QUESTIONS]
LINES = "\n".join(QUESTIONS)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("questions")

    async def rows(path, column=None, id_column=None, **options):
        found = await Rows.of(path, Columns(QUESTION_NAMES, column, id_column), options)
        return [(row.subject, row.labels) async for row in found]

    def read(name, content, **options):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return ssepipe.wait(rows(folder / name, **options))

    return read


def as_csv(rows, **options):
    csv.writer(text := io.StringIO(), **options).writerows(rows)
    return text.getvalue()


def as_xlsx(formats=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell in formats:
            sheet[cell].number_format = "000"
    book.save(data := io.BytesIO())
    return data.getvalue()


@given(
    separator=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    bom=st.sampled_from(["", "\ufeff"]),
    title=st.sampled_from(
        [
            *([], [["Questions"]], [["Questions", "", ""]], [["Questions", "March"]], [["Review, March"], []]),
            *([["Exported", "2020"]], [["Why ask?"]]),
        ]
    ),
    gap=st.sampled_from([[], [[]], [["", "", ""]], [[" "]], [TABLE[0]]]),
    margin=st.sampled_from([[], [""]]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_a_table_however_it_is_saved(read, separator, ending, bom, title, gap, margin, quoting):
    rows = [margin + row + margin for row in [*title, *TABLE[:2], *gap, TABLE[2], *gap]]
    assert read("q.csv", bom + as_csv(rows, delimiter=separator, lineterminator=ending, quoting=quoting)) == CLEAN


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.csv", "question\n" + LINES),
        ("q.csv", as_csv([["Question"], *zip(QUESTIONS)])),
        ("q.csv", as_csv([["question", ""], *([question, ""] for question in QUESTIONS)], delimiter=";")),
        ("q.csv", "Questions\n\nquestion\n" + LINES),
        ("q.csv", "For the review, part 2\nquestion\n" + LINES),
        ("q.csv", LINES),
        ("q.csv", f"```csv\nquestion\n{LINES}\n```\n"),
        ("q.TXT", "\ufeff" + LINES.replace("\n", " \r\n\r\n")),
        ("q.txt", "Questions:\n" + LINES),
        ("q.jsonl", '\ufeff"{}"\r\n\r\n{{"question": "{}"}}'.format(*QUESTIONS)),
        ("q.txt", '{{"question": "{}"}}\n{{"question": "{}"}}'.format(*QUESTIONS)),
        ("q", as_xlsx(One=zip(QUESTIONS))),
        ("q.json", '{{"questions": ["{}", "{}"]}}'.format(*QUESTIONS)),
        ("q.json", '[\n"{}",\n"{}"\n]'.format(*QUESTIONS)),
        ("q.xlsx", as_xlsx(One=zip(QUESTIONS))),
    ],
    ids=lambda value: value if str(value).startswith("q.") else "",
)
def test_one_column(read, name, content):
    assert read(name, content) == PLAIN


@pytest.mark.parametrize("name", ["q.txt", "q.csv"])
@pytest.mark.parametrize(
    "lines",
    [
        ["What dose?", "question", "Why?"],
        ["Usual adult dose of a drug", "Question, then", "Signs of an overdose"],
        ["Usual adult dose of a drug", "Check the id, name", "Signs of an overdose"],
    ],
)
def test_no_question_is_lost_to_a_line_that_looks_like_a_header(read, name, lines):
    assert [question for question, _ in read(name, "\n".join(lines))] == lines


def test_a_text_file_keeps_its_quotes_and_commas(read):
    lines = ['"Low" dose, or high?', '"Unclosed, or not?']
    assert read("q.txt", "\n".join(lines)) == [(line, {}) for line in lines]


def test_a_row_with_an_id_and_no_question_stays(read):
    assert read("q.csv", 'id,question\n1,\n2,"Two\r\nlines?"') == [(None, {"id": "1"}), ("Two\nlines?", {"id": "2"})]


def test_a_workbook(read):
    rows = [["Review"], [], [None, *TABLE[0]], [None, 7, QUESTIONS[0], "a"], [], [None, *TABLE[2]]]
    assert read("q.xlsx", as_xlsx(["B4"], Notes=[["Read me"]], Cases=rows)) == CLEAN


@pytest.mark.parametrize(
    ("name", "content", "message", "options", "wanted"),
    [
        ("q.csv", as_csv(TABLE).encode("cp1252"), "encoding=", {"encoding": "cp1252"}, CLEAN),
        ("q.csv", as_csv(TABLE).encode("utf-16"), "encoding=", {"encoding": "utf-16"}, CLEAN),
        ("q.csv", as_csv(TABLE, delimiter="^"), "separator=", {"separator": "^"}, CLEAN),
        ("q.csv", "Frage\n" + LINES, "line 1 could be a heading", {"column": "Frage"}, PLAIN),
        ("q.txt", "For the March review\n\n" + LINES, "line 1 could be", {"column": "For the March review"}, PLAIN),
        ("q.csv", "Dose\nWhy?", "header=False", {"header": False}, [("Dose", {}), ("Why?", {})]),
        (
            "q.csv",
            "If so, why?\nIf not, how?",
            "header=False",
            {"header": False},
            [("If so, why?", {}), ("If not, how?", {})],
        ),
        (
            "q.csv",
            "1;Why?\n2;How?",
            "column='B'",
            {"header": False, "column": "B"},
            [("Why?", {"A": "1"}), ("How?", {"A": "2"})],
        ),
        ("q.txt", "nr\tfrage\n1\tWas?", "found 'nr', 'frage'", {"column": "Frage"}, [("Was?", {"nr": "1"})]),
        ("q.csv", "Liste\nnr;frage\n1;Was?", "found 'nr', 'frage'", {"column": "Frage"}, [("Was?", {"nr": "1"})]),
        ("q.xlsx", as_xlsx(Old=TABLE[:2], New=TABLE), "sheet= .found 'Old', 'New'", {"sheet": "New"}, CLEAN),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 15 else "",
)
def test_what_is_ambiguous_names_the_option_that_settles_it(read, name, content, message, options, wanted):
    with pytest.raises(ssepipe.UsageError, match=message) as caught:
        read(name, content)
    assert "?" not in str(caught.value)
    assert read(name, content, **options) == wanted


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("q.csv", "id,question\n1,If so,why?", "line 2 has more cells"),
        ("q.csv", "id,question,arm\n1,If so, why?\n2,How?,a", "line 2 .* cut at a comma"),
        ("q.csv", 'id,question\n1,Why?\n2,"How?\n3,When?', "line 3 has a stray or unclosed quote"),
        ("q.csv", "question,question\nWhy?,How?", "two columns"),
        ("q.csv", "question\n\n", "no rows"),
        ("q.txt", "", "no rows"),
        ("q.jsonl", '"Why?"\n{"question": "How', "line 2 is not valid JSON"),
        ("q.xlsx", "question\nWhy?", "not an XLSX"),
        ("q.pdf", "", "save it as"),
    ],
)
def test_a_broken_file_says_where(read, name, content, message):
    with pytest.raises(ssepipe.UsageError, match=f"^{name}: .*{message}"):
        read(name, content)


@pytest.mark.parametrize(
    ("base", "raised", "wanted"),
    [("10", "9", "10⁹"), ("10", "-12", "10⁻¹²"), ("10", "1.5", "10^(1.5)"), ("2", "n", "2^(n)"), ("2", "nd", "2nd")],
)
def test_raised_text_in_a_workbook_stays_raised(read, base, raised, wanted):
    cell = CellRichText(f"Is it {base}", TextBlock(InlineFont(vertAlign="superscript"), raised), "?")
    assert read("q.xlsx", as_xlsx(One=[["question"], [cell]])) == [(f"Is it {wanted}?", {})]


@pytest.mark.parametrize("error", ["#REF!", "#N/A", "#DIV/0!", "#VALUE!"])
def test_a_spreadsheets_error_is_no_question(read, error):
    rows = [*TABLE, ["011", error, "a"]]
    for name, content in (("q.xlsx", as_xlsx(One=rows)), ("q.csv", as_csv(rows))):
        with pytest.raises(ssepipe.UsageError, match=f"id 011 holds the spreadsheet error {error}"):
            read(name, content)
