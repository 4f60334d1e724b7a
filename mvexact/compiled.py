"""How inner loops are compiled, cached and spread over threads."""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from itertools import pairwise, starmap
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.registry import CPUDispatcher

from mvexact.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Result = TypeVar("Result")

# Error-free transformations need every operation rounded exactly as written.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}


class _Announcer(event.Listener):  # type: ignore[misc]
    """Logs once that a pause is due to compilation."""

    has_spoken = False

    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].py_func.__module__ or ""
        if module.startswith("mvexact.") and not self.has_spoken:
            self.has_spoken = True
            logging.getLogger("mvexact").info("Compiling inner loops; later runs will skip this.")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def _cached(function: Function, **options: bool) -> Function:
    compiled = numba.njit(**_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # neither the install nor the user's cache folder can be written
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


class _Interruptible(CPUDispatcher):  # type: ignore[misc]
    """Numba calls Python to return an array, and reports a Ctrl-C there as a `SystemError`."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            return CPUDispatcher.__call__(self, *arguments, **keywords)
        except SystemError as error:
            cause = error.__cause__
            while isinstance(cause, SystemError):
                cause = cause.__cause__
            if isinstance(cause, KeyboardInterrupt | SystemExit):
                raise cause from None
            raise


def kernel(function: Function) -> Function:
    """Compile on first call, release the GIL, and cache on disk."""
    compiled = _cached(function)
    returns_nothing = function.__annotations__.get("return", ...) is None
    if isinstance(compiled, CPUDispatcher) and not returns_nothing:  # not so with NUMBA_DISABLE_JIT
        compiled.__class__ = _Interruptible
    return compiled


def loop(function: Function) -> Function:
    """A kernel that must not make or return an array.

    It skips Numba's atomic reference counts, which can cost ten times the work of a short loop.
    """
    return _cached(function, _nrt=False)


def inlined(function: Function) -> Function:
    """A small piece of a kernel, which must not make or return an array. Python cannot call it."""
    compile_inline = numba.njit(no_cpython_wrapper=True, forceinline=True, _nrt=False, **_OPTIONS)
    return cast(Function, compile_inline(function))


def thread_count() -> int:
    """The cores at hand, or `NUMBA_NUM_THREADS` if that is set."""
    return int(os.environ.get("NUMBA_NUM_THREADS") or numba.config.NUMBA_DEFAULT_NUM_THREADS)


class _BlasLimit:
    """BLAS has one thread count for the whole process, so the last caller to leave restores it."""

    lock, callers = threading.Lock(), 0
    limiter: Any = None


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401 (loads SciPy's own BLAS, so that it is found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For many short BLAS calls: on busy cores, each would wait for a paused thread."""
    with _BlasLimit.lock:
        if not _BlasLimit.callers:
            _BlasLimit.limiter = _thread_pools().limit(limits=1, user_api="blas")
        _BlasLimit.callers += 1
    try:
        yield
    finally:
        with _BlasLimit.lock:
            _BlasLimit.callers -= 1
            if not _BlasLimit.callers:
                _BlasLimit.limiter.restore_original_limits()


def map_on_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`map` on all cores. Plain threads, unlike Numba's pool, survive a fork and nest safely."""
    items = list(items)
    workers = min(thread_count(), len(items))
    if workers <= 1:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(workers)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def thread_team(size: int) -> Iterator[Callable[[Callable[..., Any], list[Any]], list[Any]]]:
    """`starmap` on threads that outlive one call, which is too short to start them for.

    The caller takes the first item, and any that no thread has begun by then: on busy cores, one
    may not wake for a long while.
    """
    if size == 1:
        yield lambda work, items: list(starmap(work, items))
        return
    with ThreadPoolExecutor(size - 1) as pool:

        def run(work: Callable[..., Any], items: list[Any]) -> list[Any]:
            others = [(pool.submit(work, *item), item) for item in items[1:]]
            own = work(*items[0])
            return [own, *(work(*item) if job.cancel() else job.result() for job, item in others)]

        yield run


@contextmanager
def range_team(length: int, size: int) -> Iterator[Callable[..., list[Any]]]:
    """A team that shares out range(length), for kernels whose last arguments are a range's ends."""
    ranges = list(pairwise(length * part // size for part in range(size + 1)))
    with thread_team(size) as on_threads:
        yield lambda work, *arguments: on_threads(work, [(*arguments, *ends) for ends in ranges])
