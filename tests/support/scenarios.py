"""What the services may send, and the one right outcome of each."""

from support.scripted import DONE, Reply, Scenario, frame, text_block, wire

START, FINISH = {"type": "start", "messageId": "m1"}, {"type": "finish"}
STEP, STEP_END = {"type": "start-step"}, {"type": "finish-step"}
META = {"type": "data-novo-run-meta", "data": {"runId": "run_1", "status": "running"}}


def sources(*ids):
    papers = [{"sourceId": n, "kind": "paper", "title": f"Paper {n}"} for n in ids]
    return {"type": "data-sources", "id": f"sources-{ids[0]}", "data": {"sources": papers}}


def terminal(status="completed", **more):
    return {"type": "data-novo-terminal", "data": {"status": status, "terminalReason": None, **more}}


def delta(text, id="txt-0"):
    return {"type": "text-delta", "id": id, "delta": text}


def tool(name, call_id, input=None):
    return {"type": "tool-input-available", "toolCallId": call_id, "toolName": name, "input": input or {}}


def vera(*chunks):
    return Reply(wire(START, STEP, *chunks, STEP_END, FINISH) + DONE)


def vera_cut(*deltas):
    return Reply(wire(START, STEP, *text_block(*deltas, closed=False)), end="cut")


def refusal(status, code, **headers):
    return Reply(b'{"code": "%s"}' % code.encode(), status, headers=headers)


def markup(name, marked, text, citations=()):
    """One answer delivered three ways: whole, by the character, and with its sources last."""
    known = sources(5, 6, 7, 12)
    ways = {
        "whole": [known, *text_block(marked)],
        "by-character": [known, *text_block(*marked)],
        "late-sources": [*text_block(marked), STEP_END, STEP, known],
    }
    return [
        Scenario(f"{name}/{way}", "vera", [vera(*chunks)], text, citations=list(citations))
        for way, chunks in ways.items()
    ]


def cite(index, claim=None):
    return f'<cite index="{index}"/>' if claim is None else f'<cite index="{index}">{claim}</cite>'


def untouched(name, text):
    return markup(name, text, text)


MARKUP = [
    *markup("wrapped", f"Use {cite('5-1', 'amoxicillin')}.", "Use amoxicillin.", [("amoxicillin", [5])]),
    *markup("several", cite("5-2, 6-1", "Add cover"), "Add cover", [("Add cover", [5, 6])]),
    *markup("range", cite("7-1..7-3", "Rest"), "Rest", [("Rest", [7])]),
    *markup("same-source-twice", cite("5-1,6-1,5-4", "Rest"), "Rest", [("Rest", [5, 6])]),
    *markup("long-index", cite(", ".join(f"5-{n}" for n in range(80)), "Rest"), "Rest", [("Rest", [5])]),
    *markup("invented", f"It {cite('99-1', 'may help')}.", "It may help."),
    *markup("partly-invented", cite("99-1, 6-2", "Rest"), "Rest", [("Rest", [6])]),
    *markup(
        "trailing",
        f"Weigh first. Give 2.5 mg daily.{cite('7-1')} Review.",
        "Weigh first. Give 2.5 mg daily. Review.",
        [("Give 2.5 mg daily", [7])],
    ),
    *markup(
        "trailing-before-period",
        f"Weigh first. Give fluids{cite('7-1')}.",
        "Weigh first. Give fluids.",
        [("Give fluids", [7])],
    ),
    *markup(
        "guideline",
        f'<guideline authority="nice">{cite("5-1", "Treat early.")}</guideline>',
        "Treat early.",
        [("Treat early", [5])],
    ),
    *markup("unknown-tag", 'A <caution level="2">real risk</caution> here.', "A real risk here."),
    *markup("line-break", "| 5 mg<br>10 mg |", "| 5 mg 10 mg |"),
    *markup("calculator", 'Score it. <calculator index="12"/>Then treat.', "Score it. Then treat."),
    *markup("offsets-after-emoji", f"🌱 β {cite('6-1', 'ok')}", "🌱 β ok", [("ok", [6])]),
    *markup(
        "comparison-in-claim", cite("5-1", "eGFR <30 or age >65"), "eGFR <30 or age >65", [("eGFR <30 or age >65", [5])]
    ),
    *untouched("comparisons", "Hold if K < 3.5, p<0.05, or INR <=2 and BP >90."),
    *untouched("comparison-with-words", "Stop if CrCl<ULN and K>5."),
    *untouched("autolink", "See <https://doi.org/10.1000/x>."),
    *untouched("ends-in-less-than", "Keep the dose <"),
]

WHOLE = vera(*text_block("Take ", "with ", "food."))
ANOTHER = Reply(WHOLE.body.replace(b'"m1"', b'"m2"'), headers={"x-thread-id": "thread_2"})
VERA = [
    Scenario(
        "replay-is-not-repeated",
        "vera",
        [vera_cut("Take ", "with "), WHOLE],
        "Take with food.",
        requests=["POST", "GET"],
    ),
    Scenario("replay-that-differs", "vera", [vera_cut("Avoid "), WHOLE], "Take with food.", withdraws_text=True),
    Scenario("clean-eof-without-finish", "vera", [Reply(vera_cut("Take ").body), WHOLE], "Take with food."),
    Scenario(
        "finished-meanwhile", "vera", [vera_cut("Take "), Reply(status=204)], "Take ", "incomplete", ["POST", "GET"]
    ),
    Scenario(
        "resume-unavailable",
        "vera",
        [vera_cut("Take "), refusal(500, "RESUME_UNAVAILABLE"), WHOLE],
        "Take with food.",
        requests=["POST", "GET", "GET"],
    ),
    Scenario(
        "answer-lost",
        "vera",
        [vera_cut("Avoid "), refusal(500, "ANSWER_NOT_SAVED"), ANOTHER],
        "Take with food.",
        requests=["POST", "GET", "POST"],
        withdraws_text=True,
    ),
    Scenario(
        "no-such-thread",
        "vera",
        [vera_cut("Take "), refusal(404, "NOT_FOUND")],
        "Take ",
        "incomplete|failed",
        ["POST", "GET"],
        error_mentions="404",
    ),
    Scenario(
        "another-answer-resumed",
        "vera",
        [vera_cut("Take "), Reply(WHOLE.body.replace(b'"m1"', b'"m2"'))],
        "Take ",
        "incomplete",
    ),
    Scenario(
        "cut-after-finish",
        "vera",
        [Reply(WHOLE.body.removesuffix(DONE), end="cut"), Reply(status=204)],
        "Take with food.",
    ),
    Scenario(
        "error-frame",
        "vera",
        [Reply(vera_cut("Take ").body + frame({"type": "error", "errorText": "upstream_error - request a1"}))],
        "Take ",
        "failed",
        ["POST"],
        error_mentions="upstream_error",
    ),
    Scenario(
        "abort",
        "vera",
        [Reply(vera_cut("Take ").body + frame({"type": "abort"}) + DONE)],
        "Take ",
        "cancelled",
        ["POST"],
    ),
    Scenario("declined", "vera", [vera(tool("stop", "stop-1"))], "", "declined"),
    Scenario("card-without-output", "vera", [vera(tool("medcalc", "medcalc-1"), *text_block("Two."))], "Two."),
    Scenario("bad-key", "vera", [refusal(401, "BAD_KEY")], "", "failed", ["POST"], error_mentions="401"),
    Scenario("rate-limited", "vera", [refusal(429, "SLOW", **{"Retry-After": "0"}), WHOLE], "Take with food."),
    Scenario(
        "html-instead-of-events",
        "vera",
        [Reply(b"<h1>Sign in</h1>", headers={"Content-Type": "text/html"})],
        "",
        "failed",
        ["POST"],
        error_mentions="text/html",
    ),
    Scenario("emoji-across-deltas", "vera", [vera(*text_block("Grow \ud83c", "\udf31"))], "Grow 🌱"),
    Scenario(
        "new-chunk-and-field",
        "vera",
        [vera({"type": "brand-new"}, {"type": "text-start", "id": "t"}, {**delta("Fine.", "t"), "more": 1})],
        "Fine.",
    ),
]

OPENING = [META, STEP, {"type": "text-start", "id": "txt-0"}]
RESTART = {
    "type": "data-novo-model-step-restart",
    "data": {"attempt": 2, "supersededTextIds": ["txt-0"], "supersededToolCallIds": ["c2"]},
}
NOVO = [
    Scenario(
        "done-ends-only-the-segment",
        "novo",
        [Reply(wire(*OPENING, delta("a"), first_id=0) + DONE), Reply(wire(delta("b"), terminal(), first_id=4) + DONE)],
        "ab",
        requests=["GET", "GET 3"],
    ),
    Scenario(
        "cursor-zero",
        "novo",
        [Reply(frame(META, 0)), Reply(wire(*OPENING[1:], delta("a"), terminal(), first_id=1))],
        "a",
        requests=["GET", "GET 0"],
    ),
    Scenario(
        "cut-inside-a-frame",
        "novo",
        [
            Reply(wire(*OPENING, delta("a"), first_id=0) + frame(delta("b"), 4)[:-1], end="cut"),
            Reply(wire(delta("b"), terminal(), first_id=4)),
        ],
        "ab",
        requests=["GET", "GET 3"],
    ),
    Scenario(
        "overlap-gaps-and-high-ids",
        "novo",
        [
            Reply(wire(*OPENING, delta("a"), first_id=6)),
            Reply(wire(delta("a"), delta("b"), first_id=9) + frame(delta("c"), 100) + frame(terminal(), 2**53 + 1)),
        ],
        "abc",
        requests=["GET", "GET 9"],
    ),
    Scenario(
        "keepalives",
        "novo",
        [Reply(wire(*OPENING, first_id=0) + b": keepalive\n\n" * 3 + wire(delta("a"), terminal(), first_id=3))],
        "a",
    ),
    Scenario(
        "silent-connection",
        "novo",
        [Reply(wire(*OPENING, delta("a"), first_id=0), end="silent"), Reply(wire(delta("b"), terminal(), first_id=4))],
        "ab",
        requests=["GET", "GET 3"],
        idle_timeout=0.3,
    ),
    Scenario(
        "terminal-on-an-open-connection",
        "novo",
        [Reply(wire(*OPENING, delta("a"), terminal(), first_id=0), end="silent")],
        "a",
        requests=["GET"],
        idle_timeout=60,
    ),
    Scenario(
        "many-segments",
        "novo",
        [
            Reply(wire(*OPENING, first_id=0)),
            *(Reply(frame(delta("x"), n) + DONE) for n in range(3, 1203)),
            Reply(frame(terminal(), 9999)),
        ],
        "x" * 1200,
    ),
    Scenario("no-progress", "novo", [Reply(wire(*OPENING, delta("a"), first_id=0) + DONE)], "a", "incomplete"),
    Scenario(
        "gateway-error",
        "novo",
        [Reply(wire(*OPENING, first_id=0)), refusal(503, "BUSY"), Reply(wire(delta("a"), terminal(), first_id=3))],
        "a",
        requests=["GET", "GET 2", "GET 2"],
    ),
    Scenario(
        "model-step-restart",
        "novo",
        [
            Reply(
                wire(
                    *OPENING,
                    delta("Kept. "),
                    {"type": "text-end", "id": "txt-0"},
                    tool("read", "c1"),
                    STEP_END,
                    *OPENING[1:],
                    delta("Abandoned. "),
                    tool("write", "c2"),
                    RESTART,
                    *text_block("Final.", id="txt-0"),
                    STEP_END,
                    terminal(),
                    first_id=0,
                )
            )
        ],
        "Kept. Final.",
        parts=["text", "tool-read", "text"],
        withdraws_text=True,
    ),
    Scenario(
        "restart-after-a-new-step-opened",
        "novo",
        [
            Reply(
                wire(
                    *OPENING,
                    delta("Abandoned. "),
                    STEP,
                    RESTART,
                    *text_block("Final.", id="txt-0"),
                    STEP_END,
                    terminal(),
                    first_id=0,
                )
            )
        ],
        "Final.",
        parts=["text"],
        withdraws_text=True,
    ),
    Scenario(
        "odd-heartbeat-is-not-fatal",
        "novo",
        [
            Reply(
                wire(
                    *OPENING,
                    {"type": "data-novo-heartbeat", "data": {"beat": "one", "workerRefs": 3}},
                    delta("a"),
                    terminal(),
                    first_id=0,
                )
            )
        ],
        "a",
    ),
    Scenario(
        "step-restart-erases-nothing",
        "novo",
        [
            Reply(
                wire(
                    *OPENING,
                    delta("Kept."),
                    {"type": "data-novo-step-restart", "data": {"attempt": 2}},
                    terminal(),
                    first_id=0,
                )
            )
        ],
        "Kept.",
    ),
    Scenario(
        "error-chunk-is-not-the-end",
        "novo",
        [
            Reply(wire(*OPENING, {"type": "error", "errorText": "blip"}, first_id=0)),
            Reply(wire(delta("a"), terminal(), first_id=4)),
        ],
        "a",
    ),
    Scenario(
        "failed-by-policy",
        "novo",
        [Reply(wire(*OPENING, delta("a"), terminal("failed", terminalReason="budget_exceeded"), first_id=0))],
        "a",
        "failed",
        ["GET"],
        error_mentions="budget_exceeded",
    ),
    Scenario(
        "reason-added-later",
        "novo",
        [Reply(wire(META, terminal("cancelled", terminalReason="moon_phase"), first_id=0))],
        "",
        "cancelled",
    ),
]

AI_SDK = [
    Scenario("stock-plain", "ai-sdk", [vera(*text_block("List<String> <b>stays</b>"))], "List<String> <b>stays</b>"),
    Scenario("stock-resume", "ai-sdk", [vera_cut("Take "), WHOLE], "Take with food.", requests=["POST", "GET"]),
    Scenario("stock-nothing-to-resume", "ai-sdk", [vera_cut("Take "), Reply(status=204)], "Take ", "incomplete"),
    Scenario("stock-done-without-finish", "ai-sdk", [Reply(wire(*text_block("Hi")) + DONE)], "Hi", requests=["POST"]),
    Scenario(
        "stock-token-limit",
        "ai-sdk",
        [Reply(wire(START, *text_block("Hi"), {"type": "finish", "finishReason": "length"}) + DONE)],
        "Hi",
        "incomplete",
        ["POST"],
        error_mentions="length",
    ),
    Scenario("stock-delta-without-start", "ai-sdk", [vera(delta("Hi"))], "Hi"),
]


def stock(*chunks, reason="stop"):
    return wire(START, STEP, *chunks, STEP_END, {"type": "finish", "finishReason": reason})


def turn(reason):
    return {"type": "data-novo-step-terminal", "data": {"status": "completed", "modelFinishReason": reason}}


TAIL = [delta("eat.", "text-1"), {"type": "text-end", "id": "text-1"}, FINISH]
PLAN, DOSE = stock(*text_block("Plan. ")), stock(*text_block("Give 2", "5 mg.", id="text-2"))
BOTH_KINDS = {"type": "data-novo-model-step-restart", "data": {"attempt": 2, "supersededContentIds": ["0"]}}
PAGE = Reply(b"<h1>Back soon</h1>", headers={"Content-Type": "text/html"})
EARNED = [
    *(
        Scenario(
            f"finish-reason-{reason}",
            "ai-sdk",
            [Reply(stock(*text_block("At most 4"), reason=reason) + DONE)],
            "At most 4",
            "incomplete",
            ["POST"],
            error_mentions=reason,
        )
        for reason in ("interrupted", "unknown", "other")
    ),
    Scenario(
        "pause-after-the-first-finish", "ai-sdk", [Reply(PLAN, later=DOSE + DONE, pause=1.3)], "Plan. Give 25 mg."
    ),
    Scenario(
        "cut-after-the-first-finish",
        "ai-sdk",
        [Reply(PLAN + DOSE[: DOSE.index(b"5 mg")], end="cut"), Reply(status=204)],
        "Plan. Give 2",
        "incomplete",
    ),
    Scenario(
        "two-starts-in-one-response",
        "ai-sdk",
        [Reply(frame({"type": "start", "messageId": "outer"}) + stock(*text_block("Hi")) + DONE)],
        "Hi",
    ),
    Scenario(
        "resume-sends-only-a-tail",
        "ai-sdk",
        [vera_cut("Do not "), Reply(wire(START, *TAIL) + DONE)],
        "Do not ",
        "incomplete",
    ),
    Scenario(
        "tail-and-no-start-chunk",
        "ai-sdk",
        [Reply(wire(*text_block("Do not ", closed=False)), end="cut"), Reply(wire(*TAIL) + DONE)],
        "Do not ",
        "incomplete",
    ),
    Scenario("nothing-but-done", "ai-sdk", [Reply(DONE)], "", "incomplete|failed"),
    Scenario(
        "another-protocol",
        "ai-sdk",
        [Reply(wire({"type": "token", "value": "Hi"}, {"type": "end"}) + DONE)],
        "",
        "failed",
    ),
    Scenario(
        "novo-token-limit",
        "novo",
        [Reply(wire(*OPENING, delta("1."), turn("length"), terminal(), first_id=0))],
        "1.",
        "incomplete",
        ["GET"],
        error_mentions="length",
    ),
    Scenario(
        "novo-filtered", "novo", [Reply(wire(*OPENING, turn("content-filter"), terminal(), first_id=0))], "", "declined"
    ),
    Scenario(
        "restart-spares-finished-steps",
        "novo",
        [
            Reply(
                wire(
                    META,
                    STEP,
                    *text_block("One. ", id="0"),
                    STEP_END,
                    STEP,
                    {"type": "reasoning-start", "id": "0"},
                    BOTH_KINDS,
                    *text_block("Two.", id="1"),
                    STEP_END,
                    terminal(),
                    first_id=0,
                )
            )
        ],
        "One. Two.",
    ),
    Scenario(
        "resumed-as-another-run",
        "novo",
        [
            Reply(wire(*OPENING, delta("a"), first_id=0)),
            Reply(wire(delta("b"), terminal(), first_id=4), headers={"Novo-Run-Id": "run_2"}),
        ],
        "a",
        "incomplete|failed",
    ),
    Scenario(
        "maintenance-page-on-resume",
        "novo",
        [Reply(wire(*OPENING, delta("a"), first_id=0)), PAGE, Reply(wire(delta("b"), terminal(), first_id=4))],
        "ab",
    ),
    *markup("power-after-a-letter", "186 × SCr<sup>-1.154</sup>", "186 × SCr^-1.154"),
    *untouched("tag-in-a-code-span", "Use `List<String>` here."),
]
