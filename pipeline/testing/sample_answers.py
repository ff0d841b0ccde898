"""Made-up Vera answers, which vary with the question."""

import random
from collections.abc import Sequence

from ssepipe.testing.builders import Chunk, Piece, Script, cite, paper, sources, step, tool
from ssepipe.testing.sample_text import NOTICE, seeded, streamed, title

_DRUGS = ["Examplecillin", "Samplostatin", "Mockapril", "Placeholol", "Demoxaban", "Fictiformin"]
_JOURNALS = [
    "Journal of Sample Medicine",
    "Example Clinical Reviews",
    "Placeholder Trials",
    "Annals of Test Data",
]
_STUDIES = [
    "Short versus long courses of {drug}: a randomised trial",
    "{drug} in older adults: a cohort study",
    "Safety of {drug}: a systematic review",
    "{drug} dosing in renal impairment",
    "Early review after starting {drug}: a pragmatic trial",
    "{drug} against usual care: a meta-analysis",
]
_FINDINGS = [
    "A {days}-day course worked as well as a longer one",
    "Symptoms settled {small} days sooner than with usual care",
    "Readmission fell by {percent}% (p<0.05)",
    "Adults aged ≥65 had the same benefit",
    "Side effects led {small}% of patients to stop",
    "Review within 72 hours caught most treatment failures",
]
_STRENGTHS = ["Very High", "High", "High", "Moderate", "Moderate", "Low", None]


def sample_answer(
    seed: int,
    question: str,
    *,
    tools: Sequence[object],
    suggestions: bool,
    first_id: int,
    earlier: dict[int, Chunk],
) -> Script:
    """`first_id` is the thread's next free source id; `earlier` holds sources that it may cite again."""
    rng = seeded(seed, question)
    drug = rng.choice(_DRUGS)
    if "[stop]" in question:
        return [{"type": "start"}, *step(tool("stop")), {"type": "finish"}]

    documents = [name for name in ("patientHandout", "priorAuth") if name in tools]
    if documents:
        steps = step(*(tool(name, _document(name, drug)) for name in documents))
    else:
        steps = _cited_steps(rng, question, drug, first_id, earlier, calculator="medcalc" in tools)

    if "[withheld]" in question:
        steps.insert(1, {"type": "reasoning-delta", "id": "reasoning-1", "delta": "Private sample reasoning."})
    if "[error]" in question or "[abort]" in question:
        failure = {"type": "error", "errorText": "upstream_error - request sample"}
        ending = failure if "[error]" in question else {"type": "abort"}
        return [{"type": "start"}, *steps[: len(steps) // 2], ending]
    if suggestions:
        steps.append(_suggestions(drug))
    return [{"type": "start"}, *steps, {"type": "finish"}]


def _cited_steps(
    rng: random.Random,
    question: str,
    drug: str,
    first_id: int,
    earlier: dict[int, Chunk],
    *,
    calculator: bool,
) -> list[Chunk | bytes]:
    guideline = _paper(rng, first_id, f"Sample guideline on the use of {drug}", is_guideline=True)
    monograph = {"sourceId": first_id + 1, "kind": "drug", "title": drug}
    studies = [
        _paper(rng, id, name.format(drug=drug), is_guideline=False)
        for id, name in enumerate(rng.sample(_STUDIES, rng.randint(2, 5)), first_id + 2)
    ]
    passages = [NOTICE, f"## {title(question)}", *_advice(rng, drug, guideline, monograph)]
    passages += ["### Evidence", _evidence(rng, [study["sourceId"] for study in studies])]
    if earlier:
        passages.append(f"As before, {cite('the earlier advice still applies', min(earlier))}.")
    if "[invented]" in question:
        passages.append(f"{cite('No source supports this claim', first_id + 1000)}.")

    search: list[Piece] = [sources(guideline, monograph, studies[0], id="sources-1")]
    if calculator:
        card = {"sourceId": studies[-1]["sourceId"] + 1, "kind": "calculator", "title": "Sample Risk Score"}
        output = None if "[no output]" in question else {"calcId": "sample-risk", "title": card["title"]}
        search += [tool("medcalc", output=output), sources(card, id="sources-3")]
        passages.append(f'Score the risk first. <calculator index="{card["sourceId"]}"/>Then choose the dose.')
    passages.append(f"Seek specialist advice if nothing improves in {rng.randint(2, 4)} days{cite('', first_id)}.")

    # The second search reports after the text that cites it, and repeats a paper of the first.
    return [
        *step(*search),
        *step(streamed(rng, "\n\n".join(passages), "text-1")),
        *step(sources(*studies, id="sources-2")),
    ]


def _paper(rng: random.Random, source_id: int, name: str, *, is_guideline: bool) -> Chunk:
    journal, year = rng.choice(_JOURNALS), str(rng.randint(2012, 2025))
    optional = {
        "doi": f"10.5555/sample.{year}.{rng.randrange(10**5):05}" if rng.random() < 0.9 else None,
        "evidenceStrength": rng.choice(_STRENGTHS[:3] if is_guideline else _STRENGTHS),
    }
    return paper(
        source_id,
        name,
        firstAuthor=f"Placeholder {rng.choice('ABCDEFGH')}",
        journal=journal,
        year=year,
        isGuideline=is_guideline,
        **{field: value for field, value in optional.items() if value},
    )


def _advice(rng: random.Random, drug: str, guideline: Chunk, monograph: Chunk) -> list[str]:
    dose, by_guideline, by_monograph = (
        rng.choice([50, 100, 250, 500]),
        guideline["sourceId"],
        monograph["sourceId"],
    )
    first_line = cite(f"**{drug}** is the first choice for most adults", by_guideline)
    review = cite(f"Review every patient after {rng.choice([48, 72])} hours", by_guideline)
    usual = cite(f"The usual dose is {dose} mg twice daily", by_monograph, by_guideline)
    caution = cite("Halve the dose if eGFR <30 or age >80", by_monograph)
    passages = [
        f'<guideline>{first_line}.</guideline> <guideline authority="sample-authority">{review}.</guideline>',
        f"<drug>{usual}. {caution}.</drug>",
    ]
    if rng.random() < 0.6:
        passages.append(
            "| Group | Dose | Course |\n|---|---|---|\n"
            f"| Adults | {dose} mg twice daily | {rng.choice([5, 7])} days |\n"
            f"| Reduced kidney function | {dose // 2} mg twice daily | {rng.choice([7, 10])} days |"
        )
    return passages


def _evidence(rng: random.Random, study_ids: list[int]) -> str:
    lines = []
    for id, finding in zip(study_ids, rng.sample(_FINDINGS, len(study_ids)), strict=True):
        claim = finding.format(days=rng.choice([3, 5]), small=rng.randint(2, 6), percent=rng.randint(8, 31))
        lines.append(f"- {cite(claim, *dict.fromkeys([id, rng.choice(study_ids)]))}.")
    return "\n".join(lines)


def _document(name: str, drug: str) -> Chunk:
    if name == "patientHandout":
        heading = f"Your sample guide to {drug}"
        body = "### How to take it\n\n- Take it with food.\n- Finish the course.\n\nCall us if you feel worse."
    else:
        heading = f"Sample prior authorisation request for {drug}"
        body = f"### Reason for the request\n\nTwo other treatments have failed, so we ask you to cover {drug}."
    return {"title": heading, "content": f"{NOTICE}\n\n{body}"}


def _suggestions(drug: str) -> Chunk:
    questions = [f"Who should avoid {drug}?", f"Does {drug} need monitoring?", f"What can replace {drug}?"]
    return {"type": "data-suggestions", "data": {f"question_{n}": q for n, q in enumerate(questions, 1)}}
