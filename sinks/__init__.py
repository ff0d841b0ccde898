"""Destinations for streams."""

import lazy_loader

# The names are listed in __init__.pyi and imported on first use, since most need an extra.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
