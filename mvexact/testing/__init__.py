"""The oracle for other people's code: Hypothesis strategies, and checks that name the bug."""

import lazy_loader

_find, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name in ("mdps", "policies", "softmax_policies", "features"):
        # Importing the name is the last moment that is surely off Hypothesis's clock:
        # `mdps()` itself is often called inside a composite strategy or a test.
        from mvexact.testing.warm_up import warm_up

        warm_up()
    return _find(name)
