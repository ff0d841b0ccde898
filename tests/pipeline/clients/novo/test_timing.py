from datetime import UTC, datetime

import pytest
from support.novo_frames import data, state_of

from ssepipe import novo

NOON = 1767268800000  # 2026-01-01T12:00:00Z


def measured(created, started, *in_turn, step=0, **perf):
    perf |= dict(zip(["turnStartedAt", "contextReadyAt", "modelRequestAt", "firstTokenAt"], in_turn, strict=True))
    return state_of(
        data("run-meta", createdAt=created, startedAt=started),
        data("step-terminal", stepNumber=step, perf=perf),
        data("step-terminal", stepNumber=step + 1, perf={"modelRequestAt": 0, "firstTokenAt": 1}),
    ).first_response


def test_five_stages_from_either_form_of_instant():
    stages = measured(
        "2026-01-01T12:00:00Z", "2026-01-01T13:00:00.100+01:00", *(NOON + n for n in (300, 600, 1000, 1500))
    )
    assert stages.stages == {"queue": 100, "bootstrap": 200, "preparation": 300, "request": 400, "first_token": 500}
    assert (stages.total_ms, stages.degraded) == (1500, False)


def test_clock_skew_is_clamped():
    assert measured(0, 10, 5, 20, 30, 40)[:5] == (10, 0, 15, 10, 10)


def test_a_missing_instant_leaves_its_stages_empty():
    stages = measured(0, None, 5, 20, 30, 40)
    assert (stages[:5], stages.total_ms) == ((None, None, 15, 10, 10), None)


def test_only_turn_zero_is_measured():
    assert measured(0, 10, 20, 30, 40, 50, step=1)[:5] == (10, None, None, None, None)


def test_a_degraded_turn_is_flagged():
    assert measured(0, 1, 2, 3, 4, 5, streamIntegrity={"status": "degraded", "repairKinds": ["text"]}).degraded


@pytest.mark.parametrize("value", [NOON, float(NOON), "2026-01-01T12:00:00", "2026-01-01T12:00:00.000Z"])
def test_instants(value):
    assert novo.instant(value) == datetime(2026, 1, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize("value", [None, "soon", True, 1e300, 2**80, float("nan"), [1]])
def test_what_is_no_instant(value):
    assert novo.instant(value) is None
