"""The oracle for other people's code: Hypothesis strategies, and checks that name the bug."""

import lazy_loader

_find, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name in ("mdps", "policies", "softmax_policies", "features"):
        # Compile on import: `mdps()` itself is often called inside a test, where the
        # delay would count against Hypothesis's deadline.
        from mvexact.testing.warm_up import warm_up

        warm_up()
    return _find(name)
