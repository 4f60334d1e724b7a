"""The oracle for other people's code: Hypothesis strategies, and checks that name the bug."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mvexact.testing.strategies import features as features
    from mvexact.testing.strategies import mdps as mdps
    from mvexact.testing.strategies import policies as policies

_HOMES = {
    "mdps": "strategies",
    "policies": "strategies",
    "features": "strategies",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mvexact.testing' has no attribute {name!r}")
    if name == "mdps":
        # Importing the name is the last moment that is surely off Hypothesis's clock:
        # `mdps()` itself is often called inside a composite strategy or a test.
        import_module("mvexact.testing.warm_up").warm_up()
    globals()[name] = getattr(import_module(f"mvexact.testing.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(_HOMES)
