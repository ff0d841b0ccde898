"""A whole study: interrupted, resumed, and reported from its store alone."""

import json
import signal
from collections import Counter

import openpyxl
from support.interrupting import HeldServer, python, until

import ssepipe
from ssepipe.sinks.tables import TABLES

QUESTIONS = {"001": "What is the dose?", "002": "Which tests? [invented]", "003": "When to refer?"}


def test_a_study_of_two_arms_and_three_repeats(tmp_path):
    (questions := tmp_path / "q.csv").write_text("id,question\n" + "\n".join(map(",".join, QUESTIONS.items())))
    store = tmp_path / "study.sqlite"
    command = ["-m", "ssepipe", "batch", questions, "--into", store, "--concurrency", "4", "--repeats", "3"]
    command += ["--arm", "plain", "--arm", "tools:tools=medcalc"]

    with HeldServer(free=5, finish_after=0.01, pace=0.001) as server:
        with python(server, *command) as first:
            until(lambda: server.arrived == 9)
            first.send_signal(signal.SIGINT)
            assert "Finishing 4 answers" in first.stderr.readline()
            server.release()
            assert first.communicate()[1] == "ssepipe: 9 completed, then the batch stopped\n"
        with python(server, *command) as second:
            assert second.communicate()[1] == "ssepipe: 18 completed (9 from the store)\n"
    assert (first.returncode, second.returncode) == (130, 0)
    sent = Counter((request.method, request.question, "tools" in request.json) for request in server.requests)
    assert sent == {("POST", question, tools): 3 for question in QUESTIONS.values() for tools in (False, True)}

    archive = ssepipe.Archive(store)
    tables = {table.name: archive.to_pandas(table.name) for table in TABLES}
    rows = tables["results"].set_index(["id", "arm", "repeat"])
    assert set(rows.index) == {
        (id, arm, repeat) for id in QUESTIONS for arm in ("plain", "tools") for repeat in (1, 2, 3)
    }
    assert rows.thread_id.nunique() == 18
    for (id, arm, repeat), row in rows.iterrows():
        meant = server.transcript(row.thread_id)
        assert (QUESTIONS[id], row.text) == (meant.question, meant.text)
        assert json.loads(row.request_options) == ({"tools": ["medcalc"]} if arm == "tools" else {})
        cited = tables["citations"].query("id == @id and arm == @arm and repeat == @repeat")
        assert cited.citation_index.nunique() == len(meant.citations), (id, arm, repeat)
    assert set(tables["tool_calls"].arm) == {"tools"}
    assert list(tables["misses"].id) == ["002"] * 6
    for name in ("chunks", "sources", "passages", "uncited"):
        assert len(tables[name].groupby(["id", "arm", "repeat"])) == 18

    results = archive.results()
    results.save(tmp_path / "review.xlsx")
    head, *claims = openpyxl.load_workbook(tmp_path / "review.xlsx")["Claims"].values
    assert head[:3] == ("id", "arm", "repeat")
    kinds = Counter(claim[head.index("citation")] for claim in claims)
    assert (kinds["cited"], kinds["invented"]) == (len(tables["citations"]), 6)
    assert "<td>Completed answers</td><td>9 of 9</td><td>9 of 9</td>" in results.to_html()
    dois = [item["DOI"] for item in json.loads(results.to_csl_json()) if "DOI" in item]
    assert sorted(dois) == sorted(set(tables["sources"].doi.dropna()))
