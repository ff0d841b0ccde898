from support.paths import ROOT

from ssepipe.sinks.tables import FORMAT_VERSION, TABLES

PAGE = ROOT / "docs" / "tables.md"


def reference():
    lines = [f"## Columns\n\nThis is format version {FORMAT_VERSION}."]
    for table in TABLES:
        key = ", ".join(f"`{name}`" for name in table.key)
        lines.append(f"\n### {table.name}\n\n{table.meaning} Key: {key}.\n\n| Column | Type | Meaning |\n|---|---|---|")
        lines += [f"| `{column.name}` | {column.type} | {column.meaning} |" for column in table.columns]
    return "\n".join(lines) + "\n"


def test_the_page_ends_with_the_schema():
    page = PAGE.read_text()
    assert page[page.index("## Columns") :] == reference()
