"""Public names that are imported when first used, so that start-up is fast."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any


def lazy_exports(
    namespace: dict[str, Any],
    names_by_home: Mapping[str, Sequence[str]],
    modules: Sequence[str] = (),
) -> Callable[[str], Any]:
    """Set a package's `__all__` and `__dir__`, and return its `__getattr__`.

    Homes and `modules` are dotted paths within the package; a module goes by its last part.
    """
    package = namespace["__name__"]
    homes = {name: home for home, names in names_by_home.items() for name in names}
    paths = {path.rpartition(".")[2]: path for path in modules}
    namespace.update(__all__=sorted(homes), __dir__=lambda: sorted(homes | paths))

    def find(name: str) -> Any:
        if name in paths:
            namespace[name] = import_module(f"{package}.{paths[name]}")
        elif name in homes:
            namespace[name] = getattr(import_module(f"{package}.{homes[name]}"), name)
        else:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return namespace[name]

    return find
