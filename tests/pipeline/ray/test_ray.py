"""Checks one run of cluster.py. It needs the right to make a network namespace, which root has."""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest

import ssepipe

pytestmark = pytest.mark.ray

HERE = Path(__file__).parent
pytestmark = pytest.mark.timeout(400)


@pytest.fixture(scope="module")
def folder():
    with tempfile.TemporaryDirectory(prefix="ray-") as name:  # short, as Ray puts sockets in it
        Path(name, "ray_bootstrap_config.yaml").touch()
        environment = {
            "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin",
            "HOME": name,
            "PYTHONPATH": str(HERE.parents[1]),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        isolated = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        # An interrupt, unlike a kill, lets it stop Ray and PostgreSQL.
        command = [*isolated, "timeout", "--signal=INT", "300", sys.executable, HERE / "cluster.py", name]
        with open(Path(name, "driver.log"), "w") as log:
            done = subprocess.run(command, env=environment, cwd=name, stdout=log, stderr=log)
        assert done.returncode == 0, Path(name, "driver.log").read_text()[-6000:]
        yield Path(name)


@pytest.fixture(scope="module")
def facts(folder):
    return json.loads((folder / "facts.json").read_text())


def test_a_retried_task_asks_no_question_again(facts):
    killed = facts["killed"]
    assert killed["workers"] >= 3  # two, and one that took over
    assert 0 < len(killed["finished_before_kill"]) < 96
    assert set(killed["asked_first"].values()) == {1}
    assert sorted(row["id"] for row in killed["first"]) == [f"{number:03}" for number in range(96)]
    statuses = {row["question"]: row["status"] for row in killed["first"]}
    assert {statuses[question] for question in killed["finished_before_kill"]} == {"completed"}
    assert Counter(statuses.values())["completed"] >= 96 - 8  # at most the streams that the worker had open are lost


def test_asking_again_pays_only_for_what_was_lost(facts):
    killed = facts["killed"]
    lost = Counter(row["question"] for row in killed["first"] if row["status"] != "completed")
    assert Counter(killed["asked_again"]) == Counter(killed["asked_first"]) + lost
    assert {row["question"]: [row["text"], row["citation_count"]] for row in killed["again"]} == killed["meant"]


def test_another_table_comes_from_the_store(facts):
    killed = facts["killed"]
    assert killed["asked_in_the_end"] == killed["asked_again"]
    claims = {(row["stream_id"], row["citation_index"]) for row in killed["citations"]}
    assert len(claims) == sum(count for _, count in killed["meant"].values())


def test_without_a_store_reading_twice_asks_once(facts):
    assert facts["without_a_store"] == {"rows": [4, 4], "asked": 4}


def test_without_a_store_a_dead_worker_fails_the_job(facts):
    assert facts["attempts_without_a_store"] == 1


def test_runs(facts):
    assert facts["runs"]["got"] == facts["runs"]["meant"]


def test_the_documented_example(facts):
    documented = facts["documented"]
    assert len(documented["meant"]) == 2  # each was asked once
    assert documented["got"] == documented["meant"]


def test_a_refused_key_fails_the_job(facts):
    assert "refused the key" in facts["wrong_key"]


def test_no_secret_reaches_a_dataset_or_a_log(folder):
    secrets = [b"right-secret-key", b"wrong-secret-key", (folder / "password").read_bytes()]
    logs = [folder / "driver.log", *(path for path in (folder / "ray").rglob("*") if path.is_file())]
    assert len(logs) > 10
    assert [path.name for path in logs for secret in [*secrets, b"Confidential"] if secret in path.read_bytes()] == []
    assert not any(secret in (folder / "facts.json").read_bytes() for secret in secrets)


def test_a_client_that_holds_its_key_is_not_shipped():
    with pytest.raises(ssepipe.UsageError, match="class"):
        ssepipe.ray.ask_many(None, ssepipe.Vera(api_key="key"))
