"""Runs the notebooks of notebooks/."""

import nbformat
import pytest
from nbclient import NotebookClient
from nbconvert import HTMLExporter
from support.paths import ROOT

FOLDER = ROOT / "notebooks"
# What each must have shown, and how many plots.
EXPECTED = {
    "1-cited-answer": (["doi:10.5555/", "Your sample guide to", "INCOMPLETE.", "@article{"], 0),
    "2-batch": (["36 to send", "36 completed", "What is the first-line treatment of"], 1),
    "3-novo-run": (["Check the totals", "run_sample/worker_3", "No such file", "Read it again.", "receipt"], 2),
    "4-operators-and-sinks": (["The report is approved and published", "read_file", "text-delta", "<pre>True"], 0),
    "5-compare-services": (["Anthropic", "Gemini", "first token (s)", "Sources", "@misc{"], 0),
}


def test_every_notebook_is_run_and_saved_without_output():
    assert sorted(path.stem for path in FOLDER.glob("*.ipynb")) == list(EXPECTED)
    for name in EXPECTED:
        assert not any(cell.get("outputs") for cell in nbformat.read(FOLDER / f"{name}.ipynb", 4).cells)


@pytest.mark.slow
@pytest.mark.parametrize("switched", [False, True])
@pytest.mark.parametrize("name", EXPECTED)
def test_notebook(name, switched, sse_server, tmp_path):
    """Once switched, it must use the service that the environment names, which here is another sample server."""
    notebook = nbformat.read(FOLDER / f"{name}.ipynb", 4)
    [service] = [cell for cell in notebook.cells if "service" in cell.metadata.get("tags", [])]
    if switched:
        sse_server.pace = 0.003  # or an answer is over before a cell can close it
        service.source = service.source.replace("SAMPLE = True", "SAMPLE = False").replace("run_your_id", "run_sample")
    NotebookClient(notebook, timeout=60).execute(cwd=str(tmp_path))

    assert bool(sse_server.requests) == switched
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    page, _ = HTMLExporter(template_name="basic", exclude_input=True).from_notebook_node(notebook)
    words, plots = EXPECTED[name]
    assert [word for word in words if word not in page] == []
    assert page.count("data:image/png") == plots
    assert "has not been updated" not in page
