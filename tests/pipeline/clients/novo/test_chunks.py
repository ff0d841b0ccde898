import copy
import pickle
import subprocess
import sys
from functools import reduce

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.novo_frames import END, META, OPEN, data, decoded, delta, result_of, through

import ssepipe
from ssepipe import novo
from ssepipe.operators.chunks import Data, Payload
from ssepipe.operators.chunks.base import wire_fields, wire_name
from ssepipe.operators.chunks.structuring import structure

ORIGIN = {"runId": "r", "rootRunId": "root", "threadId": "t", "agentId": "a", "stepNumber": 1, "frameInStep": 2}
ERROR = {"type": "api_error", "code": "boom", "message": "It broke.", "reference": "ref_1"}
REQUEST = {
    "requestId": "q",
    "kind": "approval_request",
    "display": "confirmation",
    "options": ["approve", "deny"],
    "allowFreeform": False,
    "input": {"path": "a"},
    "preview": "Write a",
    "details": {"questions": []},
}
PERF = {
    "turnStartedAt": 1,
    "contextReadyAt": 2,
    "modelRequestAt": 3,
    "firstTokenAt": "2026-01-01T00:00:00Z",
    "realStreamMs": 500,
    "decodeTps": 20.5,
    "streamIntegrity": {"status": "degraded", "repairKinds": ["text"]},
}
USAGE = {"costCents": 1.5, "inputTokens": 7, "outputTokens": 10, "cacheReadTokens": 0}
PAUSE = {"id": "q", "workerRef": "w", "toolName": "write", "toolCallId": "c"}
FAMILIES = {
    "run-meta": (
        novo.RunMeta,
        {"progressEnabled": True, "status": "queued", "terminalReason": None, "createdAt": 1, "startedAt": 2},
    ),
    "progress": (
        novo.Progress,
        {"workerRef": "w", "phase": "tool", "text": "Reading", "kind": "activity", "summaryAvailable": False},
    ),
    "model-step-restart": (novo.ModelStepRestart, {"attempt": 2}),
    "step-restart": (novo.StepRestart, {"attempt": 2, "supersededAttempt": 1}),
    "step-terminal": (
        novo.StepTerminal,
        {"status": "paused", "messages": [], "usage": USAGE, "modelFinishReason": "tool-calls", "perf": PERF}
        | {"modelLabel": "m", "chargeId": "ch"},
    ),
    "usage": (novo.Receipt, USAGE | {"terminalReason": "budget_exceeded"}),
    "terminal": (novo.Terminal, {"status": "failed", "terminalReason": "engine_fault", "error": ERROR}),
    "workspace": (novo.Workspace, {"status": "ready", "previewUrls": ["https://example.com"]}),
    "browser-session": (novo.BrowserSession, {"sessionId": "s", "status": "updated"}),
    "input-requested": (novo.InputRequested, PAUSE | {"request": REQUEST}),
    "input-resolved": (
        novo.InputResolved,
        PAUSE
        | {"kind": "question", "status": "resolved", "resolvedAt": 5}
        | {"decision": "deny", "reason": "No.", "resolution": {"a": 1}},
    ),
    "followup-replayed": (novo.FollowupReplayed, {"id": "f", "text": "Also this.", "queuedAt": 9}),
    "tool-result-overflow": (novo.ToolResultOverflow, {"recovery": "remote-handler"}),
    "compaction": (novo.Compaction, {"phase": "p", "mode": "m"}),
    "tool-server-unavailable": (novo.ToolServerUnavailable, {}),
    "http-connection-unavailable": (novo.HttpConnectionUnavailable, {"errorCode": "policy_denied"}),
    "task": (novo.Task, {"workerRef": "w", "role": "advisor", "status": "started", "label": "L", "summary": "S"}),
    "heartbeat": (
        novo.Heartbeat,
        {"phase": "awaiting_subagents", "beat": 1, "elapsedMs": 15000, "activeTaskCount": 1, "workerRefs": ["w"]},
    ),
    "worker-meta": (
        novo.WorkerMeta,
        {"workerRef": "w", "progressEnabled": False, "status": "running", "role": "worker", "label": "L"}
        | {"prompt": "Do it."},
    ),
    "worker-terminal": (novo.WorkerTerminal, {"workerRef": "w", "status": "cancelled", "error": ERROR}),
}
WORDS = {
    novo.RunStatus: "queued preparing running waiting_for_approval waiting_for_input completed failed cancelled",
    novo.StepStatus: "continue paused completed failed cancelled",
    novo.ModelFinishReason: "stop tool-calls length content-filter error other",
    novo.TerminalReason: """budget_exceeded insufficient_quota per_run_cap_exceeded pricing_unavailable
        workspace_unavailable data_handling_unavailable max_steps_exceeded max_duration_exceeded step_duration_exceeded
        context_overflow interaction_timeout stream_replay_unavailable engine_fault snapshot_unavailable
        run_recovery_reaped""",
}


def assert_typed(payload, sent):
    names = {wire_name(field.name): field.name for field in wire_fields(type(payload))}
    for name, expected in sent.items():
        value = getattr(payload, names[name])
        if isinstance(value, Payload):
            assert_typed(value, expected)
        else:
            assert value == expected


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_has_a_class(family):
    cls, fields = FAMILIES[family]
    chunk = decoded(data(family, **ORIGIN, **fields))
    assert (type(chunk), chunk.mistyped) == (cls, ())
    assert_typed(chunk.data, ORIGIN | fields)
    assert pickle.loads(pickle.dumps(chunk)) == copy.deepcopy(chunk) == chunk


def test_match_narrows_like_a_type_guard():
    seen = []
    for chunk in through([META, data("task", label="Sum", status="started"), data("usage", costCents=4), END]):
        match chunk:
            case novo.Task(data=novo.TaskCard(status="started", label=label)):
                seen.append(label)
            case novo.Receipt(receipt):
                seen.append(receipt.cost_cents)
            case novo.Terminal(data=novo.Verdict(status=novo.RunStatus.COMPLETED)):
                seen.append("done")
    assert seen == ["Sum", 4, "done"]


@pytest.mark.parametrize("vocabulary", WORDS)
def test_vocabularies(vocabulary):
    assert list(vocabulary) == WORDS[vocabulary].split()


def test_new_words_fields_and_families_pass():
    chunk = decoded(data("terminal", status="failed", terminalReason="solar_flare", region="eu"))
    reason = pickle.loads(pickle.dumps(chunk)).data.terminal_reason
    assert (type(reason), reason, reason.known) == (novo.TerminalReason, "solar_flare", False)
    assert chunk.data.status is novo.RunStatus.FAILED
    assert chunk.data.extra == {"region": "eu"}
    assert type(decoded(data("weather", sunny=True))) is Data


def test_an_unknown_final_status_is_not_success():
    assert result_of(META, data("terminal", status="paused_forever")).status == "incomplete"


@pytest.mark.parametrize(
    "chunk", [data("terminal"), data("terminal", status=1), data("model-step-restart", supersededTextIds="txt-0")]
)
def test_a_broken_status_or_withdrawal_stops_the_stream(chunk):
    with pytest.raises(ssepipe.ProtocolError):
        decoded(chunk)


def test_a_mistyped_field_is_raw_on_the_chunk_and_empty_on_the_result():
    receipt = data("usage", costCents="12", outputTokens=5)
    assert decoded(receipt).data.cost_cents == "12"
    result = result_of(META, receipt, END)
    assert (result.usage.cost_cents, result.usage.output_tokens, result.usage.raw["costCents"]) == (None, 5, "12")
    assert "data.costCents" in result.problems[0]


SCALARS = st.sampled_from(
    [None, True, False, 0, -1, 2**80, 1.5, 1e308, "", "w", "paused", "failed", "degraded", "0001-01-01T00:00+23:00"]
)
JSON = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("a"), inner), max_leaves=3
)


def spoiled(sent):
    """The value, with arbitrary JSON in any of its places."""
    if not isinstance(sent, dict):
        return st.just(sent) | JSON
    shaped = st.fixed_dictionaries({}, optional={name: spoiled(value) for name, value in sent.items()})
    return st.integers(0, 7).flatmap(lambda roll: shaped if roll else JSON)


def assert_sound(payload):
    for field in wire_fields(type(payload)):
        value = getattr(payload, field.name)
        assert_sound(value) if isinstance(value, Payload) else structure(value, field.type)


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_arbitrary_json_in_any_payload(family, draw):
    payloads = draw.draw(st.lists(spoiled({"stepNumber": 0} | FAMILIES[family][1]), min_size=2, max_size=2))
    chunks = [{"type": f"data-novo-{family}", "id": draw.draw(JSON), "data": payload} for payload in payloads]
    if family.endswith(("model-step-restart", "terminal")) and family != "step-terminal":  # keep what is decisive
        chunks = [
            c | {"data": (c["data"] if type(c["data"]) is dict else {}) | {"status": "completed"}} for c in chunks
        ]
    script = [data("run-meta"), OPEN, delta("Kept."), *(chunks[:1] if family == "run-meta" else chunks), END]

    result = result_of(*script)

    assert (result.status, result.text) == ("completed", "Kept.")
    assert through(script, novo.run_states())[-1] == result.run
    assert novo.conversation(result)[0].text == "Kept."
    run = result.run
    assert all(duration is None or duration >= 0 for duration in run.first_response.stages.values())
    assert all(isinstance(pause.kind, str | None) for pause in run.pauses)
    sent_turns = [chunk.data for chunk in through(script) if isinstance(getattr(chunk, "data", None), novo.Turn)]
    assert all(turn.degraded in (True, False) and turn.read_cache in (True, False, None) for turn in sent_turns)
    values = reduce(list.__add__, map(list, (run.tasks, run.turns, run.browser_sessions, *run.pauses)))
    for value in [*values, *attrs.astuple(run, recurse=False)]:
        if isinstance(value, Payload):
            assert_sound(value)


def test_other_services_do_not_load_the_classes():
    code = "import sys, ssepipe.operators; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "ssepipe.operators.dialects.novo.payloads" not in modules
