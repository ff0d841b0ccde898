import nbformat
import pytest
from e2e.notebooks.lab import command, lab_page
from nbconvert import HTMLExporter
from playwright.sync_api import expect

from ssepipe.testing import answer, cite, paper, sources, text


@pytest.mark.browser
def test_the_live_view_grows_finishes_and_is_saved(sse_server, tmp_path):
    image = f"{sse_server.url}/pixel.png"
    opening = f"Costs $5 or $10 if eGFR <30. ![x]({image}) &lt;img src={image}&gt; "
    words = [f"word{n} " for n in range(100)]
    sse_server.add_answer(answer(sources(paper(5, "A trial")), text(opening, *words, cite("Last", 5))))
    sse_server.pace = 0.06
    cell = nbformat.v4.new_code_cell("import ssepipe\nresult = await ssepipe.Vera().ask('x').show()")
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=[cell], metadata=kernel), tmp_path / "live.ipynb")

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
    assert "Streaming…" not in exported
