"""The claims, their bounds, and exact sampling errors. Names are imported when first used."""

from importlib import import_module
from typing import Any

_EXPORTS = {
    "claims": ("CLAIMS", "Claim"),
    "records": ("Bound", "Certainty", "Constant"),
}
_HOMES = {name: home for home, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
