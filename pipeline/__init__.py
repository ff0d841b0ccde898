"""AI agents' Server-Sent Events as ReactiveX pipelines: the whole answer exactly once, or a clear error."""

import lazy_loader

# The names are listed in __init__.pyi and imported on first use, so that the command line starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
