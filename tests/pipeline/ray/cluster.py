"""Runs batches on a local Ray with two workers, and writes what happened to a JSON file.

Ray looks for cloud metadata services as it starts. So test_ray.py starts this in a network namespace that has
only loopback, and it refuses to run anywhere else.
"""

import json
import os
import signal
import socket
import sys
import threading
import time
import warnings
from collections import Counter
from pathlib import Path

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
from support.doc_examples import RAY_PAGE, examples
from support.postgres_server import postgres_server

import ssepipe
from ssepipe.testing import Server

ROWS = [{"id": f"{number:03}", "question": f"Confidential case {number}?"} for number in range(96)]


def require_isolation():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "start this through `make test-ray`"
    assert Path("~/ray_bootstrap_config.yaml").expanduser().exists()
    assert os.environ["RAY_USAGE_STATS_ENABLED"] == os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"


def with_a_worker_killed(data, server, store, folder):
    pids, finished = folder / "pids", []
    pids.mkdir()

    def client():
        (pids / str(os.getpid())).touch()
        return ssepipe.Vera()

    def kill_midway():
        while len(list(pids.iterdir())) < 2 or len(server.answers) < 40:
            time.sleep(0.02)
        with psycopg.connect(store) as db:
            finished.extend(row[0] for row in db.execute("SELECT question FROM results WHERE status = 'completed'"))
        os.kill(int(min(pids.iterdir(), key=os.path.getmtime).name), signal.SIGKILL)

    def ask(**options):
        questions = data.from_items(ROWS, override_num_blocks=2)
        return ssepipe.ray.ask_many(questions, client, into=store, concurrency=8, **options).take_all()

    def asked():
        return Counter(answer.question for answer in server.answers)

    threading.Thread(target=kill_midway, daemon=True).start()
    facts = {"first": ask(), "asked_first": asked(), "finished_before_kill": finished}
    facts |= {"workers": len(list(pids.iterdir())), "again": ask(again=True), "asked_again": asked()}
    facts |= {"citations": ask(table="citations"), "asked_in_the_end": asked()}
    return facts | {"meant": {answer.question: [answer.text, len(answer.citations)] for answer in server.answers}}


def without_a_store(data, server):
    before = len(server.answers)
    questions = data.from_items(["One?", "Two?"], override_num_blocks=1)
    ray_options = {"num_cpus": 0.5, "concurrency": 1, "batch_size": 1}
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*will be removed in Ray")
        answers = ssepipe.ray.ask_many(questions, ssepipe.Vera, repeats=2, ray_options=ray_options)
    return {"rows": [len(answers.take_all()), len(answers.take_all())], "asked": len(server.answers) - before}


def dying_without_a_store(data, folder):
    def client():
        with open(folder / "attempts", "a") as attempts:
            attempts.write("x")
        os._exit(1)

    try:
        ssepipe.ray.ask_many(data.from_items(["One?"]), client)
    except Exception:
        return len((folder / "attempts").read_text())


def runs(data, server):
    ids = ["run_sample", "run_sample_2"]
    rows = ssepipe.ray.run_many(data.from_items([{"run_id": run} for run in ids]), ssepipe.Novo).take_all()
    return {"got": {row["run_id"]: row["text"] for row in rows}, "meant": {i: server.transcript(i).text for i in ids}}


def documented(server, store):
    """The example's paths are relative, so its files are in the working directory."""
    before = len(server.answers)
    os.mkdir("questions")
    pq.write_table(pa.table({"id": ["a", "b"], "question": ["First dose?", "Second dose?"]}), "questions/1.parquet")
    os.environ["ANSWERS_URL"] = store
    namespace = {"__name__": "example"}
    for example in examples(RAY_PAGE):
        exec(example, namespace)
    results, citations = (pq.read_table(name).to_pylist() for name in ("results", "citations"))
    claims = Counter(stream_id for stream_id, _ in {(row["stream_id"], row["citation_index"]) for row in citations})
    return {
        "got": sorted([row["question"], row["text"], claims[row["stream_id"]]] for row in results),
        "meant": sorted([answer.question, answer.text, len(answer.citations)] for answer in server.answers[before:]),
    }


def with_a_wrong_key(data, store):
    try:
        questions = data.from_items([{"question": "Confidential case of a wrong key?"}])
        ssepipe.ray.ask_many(questions, lambda: ssepipe.Vera(api_key="wrong-secret-key"), into=store).take_all()
    except Exception as error:
        return str(error)


def main(folder):
    require_isolation()
    with postgres_server() as new_database, Server(pace=0.004, api_key="right-secret-key") as server:
        os.environ.update(server.env)
        import ray

        store = new_database()
        ray.init(num_cpus=2, include_dashboard=False, object_store_memory=2**28, _temp_dir=str(folder / "ray"))
        try:
            facts = {
                "killed": with_a_worker_killed(ray.data, server, store, folder),
                "without_a_store": without_a_store(ray.data, server),
                "attempts_without_a_store": dying_without_a_store(ray.data, folder),
                "runs": runs(ray.data, server),
                "documented": documented(server, store),
                "wrong_key": with_a_wrong_key(ray.data, store),
            }
        finally:
            ray.shutdown()
    (folder / "facts.json").write_text(json.dumps(facts, default=str))
    (folder / "password").write_text(psycopg.conninfo.conninfo_to_dict(store)["password"])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
