"""The ground truth for finite MDPs."""

import lazy_loader

# __init__.pyi lists the names. Each is imported when first used, so that start-up is fast.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)

# `from mvexact import *` skips the submodules: some are slow to load, and `io` would hide Python's.
_SUBMODULES = "errors estimators examples features io plots risk studies symbolic testing theory"
__all__ = [name for name in _names if name not in _SUBMODULES.split()]
