"""The one progress bar, on the standard error of a terminal or in a notebook."""

import multiprocessing
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_ON_SCREEN = threading.Lock()


@contextmanager
def progress(total: int, title: str, *, delay: float = 1.0) -> Iterator[Callable[[int], None]]:
    """A function to call with how much of `total` is done so far.

    The bar appears at the first call after `delay` seconds, and is erased when the block ends.
    Workers draw none, and neither does work inside a block whose bar is showing.

    >>> with progress(3, "sampling") as report:
    ...     report(2)
    """
    due = time.monotonic() + delay
    draw: Callable[[int], None] | None = None

    def report(done: int) -> None:
        nonlocal draw
        if draw is None and time.monotonic() >= due:
            draw = stack.enter_context(_bar(total, title, done))
        if draw is not None:
            draw(done)

    with ExitStack() as stack:
        yield report


@contextmanager
def _bar(total: int, title: str, already_done: int) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    is_watched = console.is_terminal or console.is_jupyter
    if not is_watched or _is_worker() or _ON_SCREEN.locked():
        yield lambda done: None
        return
    with _ON_SCREEN, Progress(console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(title), total=total, completed=already_done)
        yield lambda done: bar.update(task, completed=done)


def _is_worker() -> bool:
    in_child = multiprocessing.parent_process() is not None
    return in_child or threading.current_thread() is not threading.main_thread()
