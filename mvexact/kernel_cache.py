"""Numba's cache on disk, made safe against new releases and damaged files."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile


@cache
def _package_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba looks only at a kernel's own file, but a kernel inlines code from other files too."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._kernel_name, digest = self._impl.filename_base, _package_digest()
        self._cache_file = IndexDataCacheFile(
            self.cache_path, f"{self._kernel_name}.{digest}", digest
        )

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a damaged pickle can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):  # on a full disk, the kernel is only compiled again next time
            super().save_overload(signature, compiled)
            for path in Path(self.cache_path).glob(f"{self._kernel_name}.*"):
                if _package_digest() not in path.name:
                    path.unlink()
