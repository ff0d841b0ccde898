"""A local server that speaks every built-in dialect, and fails on request."""

import lazy_loader

# The names are listed in __init__.pyi and imported on first use, since pytest imports this package at every start.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if not name.endswith("Contract")]  # those need pytest
