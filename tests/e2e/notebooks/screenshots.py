"""Redraws docs/images/ from the notebooks and the commands: `PYTHONPATH=tests python -m e2e.notebooks.screenshots`."""

import base64
import io
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from e2e.notebooks.lab import command, lab_page
from e2e.notebooks.terminal_pictures import picture, screen_of
from PIL import Image
from support.paths import ROOT

from ssepipe.testing import Cut, Server

IMAGES = ROOT / "docs/images"

# The view is replaced several times a second, so its picture is taken of a copy.
_COPY_LIVE_VIEW = """() => {
    const area = document.querySelector(".ssepipe")?.closest(".jp-OutputArea");
    if (!area?.textContent.includes("Retrying in")) return false;
    area.replaceWith(area.cloneNode(true));
    return true;
}"""


@contextmanager
def running(notebook, theme):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(ROOT / "notebooks" / notebook, folder)
        screen = {"viewport": {"width": 1280, "height": 1400}, "device_scale_factor": 1.5, "color_scheme": theme}
        with lab_page(Path(folder), notebook, **screen) as page:
            command(page, "notebook:run-all-cells")
            yield page


def save(name, png):
    image = Image.open(io.BytesIO(png)).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    image.save(IMAGES / f"{name}.png", optimize=True)


def main():
    with running("1-cited-answer.ipynb", "light") as page:
        page.get_by_text("@article{").wait_for()
        save("answer", page.locator(".ssepipe").first.screenshot())
    with running("3-novo-run.ipynb", "dark") as page:
        view = page.locator(".ssepipe").first
        page.wait_for_function(_COPY_LIVE_VIEW, polling=20)
        save("live-run", view.screenshot())
        plots = page.locator(".jp-RenderedImage img")
        for index, name in enumerate(["timeline", "first-response"]):
            save(name, base64.b64decode(plots.nth(index).get_attribute("src").partition(",")[2]))
        with Server(pace=0.03, faults=[Cut()]) as server:
            save("terminal-answer", picture(page, screen_of(["ask", "What is the usual adult dose?"], server.env)))
            server.faults = [Cut(0.3)]
            save("terminal-run", picture(page, screen_of(["tail", "run_sample"], server.env, until="Waiting for 2")))


if __name__ == "__main__":
    main()
