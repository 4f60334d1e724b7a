"""Figures. Each drawing function takes `ax=` and returns it; the `save_` functions write files."""

import lazy_loader

# __init__.pyi lists the names. The command line's tables use `digits` without loading the rest.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
