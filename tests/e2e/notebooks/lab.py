"""Real JupyterLab on 127.0.0.1, in headless Chromium."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

_OFFLINE_LAB = [
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]
_OFFLINE_BROWSER = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "apputils-extension/themes": {"adaptive-theme": True},
    "extensionmanager-extension/plugin": {"enabled": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}


@contextmanager
def lab_page(folder, notebook, **page_options):
    """A page that shows `notebook`, which is in `folder`, with its kernel ready."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "install Chromium"
    with _lab(folder) as (url, token), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_OFFLINE_BROWSER)
        page = browser.new_page(**page_options)
        page.set_default_timeout(60_000)
        page.goto(f"{url}lab/tree/{notebook}?token={token}")
        page.get_by_text("| Idle").wait_for()
        yield page


def command(page, name):
    page.evaluate("name => { window.jupyterapp.commands.execute(name) }", name)


@contextmanager
def _lab(folder):
    home = folder / ".jupyter"
    for plugin, settings in _SETTINGS.items():
        file = home / "lab/user-settings/@jupyterlab" / f"{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(settings))
    token = secrets.token_hex()
    private = dict.fromkeys(["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"], str(home))
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser", *_OFFLINE_LAB]
    environment = os.environ | private | {"JUPYTER_TOKEN": token}
    with subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], cwd=folder, env=environment) as lab:
        try:
            while not (home / f"jpserver-{lab.pid}-open.html").exists():  # written after the address
                assert lab.poll() is None, "JupyterLab did not start"
                time.sleep(0.1)
            yield json.loads((home / f"jpserver-{lab.pid}.json").read_text())["url"], token
        finally:
            lab.terminate()
