"""Textbook models.

Each is a float model, or an exact one with `exact=True`, or a symbolic one if the discount is a
SymPy expression. `EXAMPLES` holds them by the names that the command line takes.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
