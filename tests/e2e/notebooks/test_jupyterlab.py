import nbformat
import pytest
from e2e.notebooks.lab import command, lab_page
from nbconvert import HTMLExporter
from playwright.sync_api import expect
from support.paths import ROOT

from ssepipe.testing import Quiet, answer, cite, paper, sources, text

ASK = "import ssepipe\nresult = await ssepipe.Vera().ask('x').show()"


def write_notebook(folder, *sources):
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    cells = list(map(nbformat.v4.new_code_cell, sources))
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), folder / "live.ipynb")


def expect_highlighted(view, number):
    for index in range(2):
        expect(view.locator(".sp-source").nth(index)).to_have_css("outline-width", f"{2 * (index + 1 == number)}px")


@pytest.mark.browser
def test_the_live_view_grows_finishes_and_is_saved(sse_server, tmp_path):
    image = f"{sse_server.url}/pixel.png"
    opening = f"Costs $5 or $10 if eGFR <30. ![x]({image}) &lt;img src={image}&gt; "
    words = [f"word{n} " for n in range(100)]
    sse_server.add_answer(answer(sources(paper(5, "A trial")), text(opening, *words, cite("Last", 5))))
    sse_server.pace = 0.06
    write_notebook(tmp_path, ASK)

    with lab_page(tmp_path, "live.ipynb") as page:
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        command(page, "notebook:run-all-cells")
        view = page.locator(".jp-OutputArea .ssepipe")
        lengths = set()
        while "Completed" not in (shown := view.inner_text()):
            lengths.add(shown.count("word"))
            page.wait_for_timeout(50)
        assert len(lengths - {0, 100}) >= 2

        expect(view).to_contain_text("Costs $5 or $10 if eGFR <30.")
        view.locator("sup a").click()
        expect(view.locator(".sp-source")).to_be_in_viewport()
        assert view.locator("img, mjx-container").count() == 0
        assert image not in requested
        with page.expect_response(lambda response: response.request.method == "PUT" and ".ipynb" in response.url):
            command(page, "docmanager:save")

    exported, _ = HTMLExporter().from_filename(str(tmp_path / "live.ipynb"))
    assert "word99" in exported
    assert "A trial" in exported
    assert "has not been updated" not in exported


@pytest.mark.browser
def test_clicks_outlast_redraws_and_a_restart_leaves_a_true_view(sse_server, tmp_path):
    script = answer(
        sources(paper(5, "A trial"), paper(6, "A review")), text(cite("One", 5), cite(" two", 6), " so", ".")
    )
    for _ in range(2):
        sse_server.add_answer(script)
    sse_server.faults = [None, Quiet(frames=len(script) - 3)]
    write_notebook(tmp_path, "import ssepipe\nawait ssepipe.Vera().ask('x').result()", ASK)

    with lab_page(tmp_path, "live.ipynb", viewport={"width": 1200, "height": 1200}) as page:
        expect.set_options(timeout=30_000)
        command(page, "notebook:run-all-cells")
        finished, live = (page.locator(".jp-OutputArea .ssepipe").nth(index) for index in range(2))
        expect(live).to_contain_text("two[2] so")
        for number in (2, 1):
            finished.locator("sup a").nth(number - 1).click()
            expect_highlighted(finished, number)

        for number in (2, 1):
            link = live.locator("sup a").nth(number - 1)
            link.hover()
            page.mouse.down()
            page.wait_for_function("link => !link.isConnected", arg=link.element_handle())
            page.mouse.up()
            page.wait_for_function("link => !link.isConnected", arg=link.element_handle())
            expect_highlighted(live, number)

        expect(live.locator(".sp-stale .sp-warning")).to_be_hidden()
        page.evaluate("() => window.jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        expect(live.locator(".sp-stale .sp-warning")).to_be_visible()
        expect(live).to_contain_text("It is not the whole answer.")


@pytest.mark.browser
def test_the_study_is_interrupted_and_goes_on_after_a_restart(sse_server, tmp_path):
    sse_server.pace, sse_server.finish_after = 0.02, 0
    notebook = (ROOT / "notebooks/2-batch.ipynb").read_text().replace("SAMPLE = True", "SAMPLE = False")
    (tmp_path / "study.ipynb").write_text(notebook)
    with lab_page(tmp_path, "study.ipynb", viewport={"width": 1280, "height": 1400}) as page:
        command(page, "notebook:run-all-cells")
        page.locator(".ssepipe-batch", has_text="completed").wait_for()
        command(page, "notebook:interrupt-kernel")
        page.get_by_text("ssepipe has stopped reading").wait_for()
        asked, sse_server.pace = len(sse_server.requests), 0
        assert asked < 36

        page.evaluate("() => window.jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        command(page, "notebook:run-all-cells")
        table = page.locator(".ssepipe-batch", has=page.locator("table"))
        assert "36 completed" in table.inner_text() and f"{asked} from the store" in table.inner_text()
    assert len(sse_server.requests) == 36
