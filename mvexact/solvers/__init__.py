"""Closed forms: values, distributions, projections, gradients, risk and control."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["risk"])
