"""A made-up Novo run in which much goes wrong: the chunks that the sample run has no occasion for."""

from ssepipe.testing.builders import Script, novo, step, tool, worker

TROUBLED_ID = "run_troubled"


def troubled_run() -> tuple[Script, dict[str, Script]]:
    """The run's script, and its workers' scripts by ref."""
    question = {"id": "input_1", "toolName": "ask_question", "toolCallId": "call_2"}
    approval = {"id": "input_2", "toolName": "publish", "toolCallId": "call_3"}
    choice = {"kind": "question", "display": "select", "options": ["North", "South"], "allowFreeform": True}
    consent = {"kind": "approval_request", "display": "confirmation", "options": ["approve", "deny"]}
    perf = {
        "turnStartedAt": 1767603601000,
        "contextReadyAt": 1767603601200,
        "modelRequestAt": 1767603601150,  # from a machine whose clock is behind
        "firstTokenAt": 1767603609000,
        "streamIntegrity": {"status": "degraded", "repairKinds": ["sample_repair"]},
    }
    error = {"type": "sample_error", "code": "sample_code", "message": "Made up.", "reference": "ref_sample"}
    script = [
        novo("run-meta", status="queued", progressEnabled=False, createdAt=1767603600000),
        novo("tool-server-unavailable"),
        novo("http-connection-unavailable", errorCode="spec_unreachable"),
        *step(
            "**Sample data.** This made-up run meets trouble, and ends over budget.",
            tool("read_file", {"path": "sales.csv"}, {"clipped": True}, id="call_1"),
            novo("tool-result-overflow", toolName="read_file", toolCallId="call_1", recovery="workspace"),
            novo("task", "task_1", workerRef="worker_1", role="worker", label="Check the totals", status="started"),
            novo("task", "task_1", workerRef="worker_1", role="worker", label="Check the totals", status="failed"),
            tool("ask_question", {"question": "Which region?"}, id="call_2"),
        ),
        novo("step-restart", attempt=2, supersededAttempt=1),
        novo("step-terminal", status="paused", usage={"costCents": 3}, chargeId="charge_troubled", perf=perf),
        novo("input-requested", **question, request={"requestId": "input_1", **choice}),
        novo("input-resolved", **question, kind="question", status="resolved", resolution={"answer": "North"}),
        {"type": "tool-output-available", "toolCallId": "call_2", "output": {"answer": "North"}},
        novo("compaction", phase="completed", mode="summary"),
        *step(tool("publish", {"path": "report.md"}, id="call_3")),
        novo("step-terminal", status="paused", usage={"costCents": 2}, chargeId="charge_troubled"),
        novo("input-requested", **approval, request={"requestId": "input_2", **consent, "allowFreeform": False}),
        novo("input-resolved", **approval, kind="approval_request", status="resolved", decision="deny", reason="No."),
        {"type": "tool-output-denied", "toolCallId": "call_3"},
        novo("usage", costCents=6, terminalReason="budget_exceeded"),
        novo("terminal", status="failed", terminalReason="budget_exceeded"),
    ]
    return script, {"worker_1": worker("Counting", status="failed", terminalReason="engine_fault", error=error)}
