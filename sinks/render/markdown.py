"""A `Result` as GitHub-flavoured Markdown with numbered footnotes."""

from ssepipe.operators.answer.result import Result
from ssepipe.sinks.render.body import (
    Numbers,
    answer_tokens,
    document_facts,
    document_title,
    document_tokens,
    question_lines,
    source_numbers,
)
from ssepipe.sinks.render.caveats import end_warning, remarks, status_warning
from ssepipe.sinks.render.markdown_writer import escaped, escaped_line, heading, write
from ssepipe.sinks.render.references import Reference, references


def to_markdown(result: Result, *, question: bool = True) -> str:
    numbered = references(result)
    used = [reference for reference in numbered if reference.used]
    warning = status_warning(result)
    asked = "\\\n".join(map(escaped_line, question_lines(result))) if question else ""
    # Renderers drop a footnote that nothing refers to.
    unplaced = " ".join(f"[^{reference.number}]" for reference in used if reference.source_id is None)
    sections = [
        warning and f"> **{warning.label}.** {escaped(warning.explanation)}",
        asked and f"**Question:** {asked}",
        _answer(result, source_numbers(numbered)),
        (cut := end_warning(result)) and f"**{cut}**",
        unplaced and f"Sources: {unplaced}",
        *remarks(result),
        "\n".join(f"[^{reference.number}]: {_reference(reference)}" for reference in used),
    ]
    return "\n\n".join(section for section in sections if section) + "\n"


def _answer(result: Result, numbers: Numbers) -> str:
    """The text and the documents alone."""
    sections = [write(answer_tokens(result, numbers))]
    for document in result.documents:
        sections += [heading(2, escaped(document_title(document))), write(document_tokens(document, numbers))]
        sections += map(escaped_line, document_facts(document))
    return "\n\n".join(filter(None, sections))


def _reference(reference: Reference) -> str:
    """One line, without its number."""
    facts = filter(None, [reference.title, *reference.details, reference.category, reference.evidence])
    sentences = " ".join(fact if fact.endswith((".", "?", "!")) else f"{fact}." for fact in facts)
    return escaped_line(sentences) + (reference.url and f" <{reference.url}>")
