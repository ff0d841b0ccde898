from support.paths import ROOT

from ssepipe.sinks.tables import FORMAT_VERSION, TABLES

PAGE = ROOT / "docs" / "tables.md"


def reference():
    lines = [
        f"## Columns\n\nThis is format version {FORMAT_VERSION}. A column that several tables have is described once."
    ]
    described = set()
    for table in TABLES:
        key = ", ".join(f"`{name}`" for name in table.key)
        lines.append(f"\n### {table.name}\n\n{table.meaning} Key: {key}.\n\n| Column | Type | Meaning |\n|---|---|---|")
        rows = {f"| `{column.name}` | {column.type} | {column.meaning} |": column.name for column in table.columns}
        lines += [row for row in rows if row not in described]
        if shared := [f"`{name}`" for row, name in rows.items() if row in described and name not in table.key]:
            lines.append(f"\nIt also has {', '.join(shared)}, as above.")
        described.update(rows)
    return "\n".join(lines) + "\n"


def test_the_page_ends_with_the_schema():
    page = PAGE.read_text()
    assert page[page.index("## Columns") :] == reference()
