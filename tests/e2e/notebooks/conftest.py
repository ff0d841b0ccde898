import pytest


@pytest.fixture(autouse=True)
def private_jupyter(tmp_path, monkeypatch):
    """Keeps the user's own settings, kernels and history out of the tests."""
    for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path / f".{name.lower()}"))
