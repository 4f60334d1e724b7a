"""The claims, their bounds, and exact sampling errors. Names are imported when first used."""

import lazy_loader

# __init__.pyi lists the names. Each is imported when first used, so that start-up is fast.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
