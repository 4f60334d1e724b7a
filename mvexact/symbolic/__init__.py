"""The oracle for other people's derivations."""

import lazy_loader

# __init__.pyi lists the names. Each is imported when first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
