"""Ctrl-C inside a kernel arrives as Ctrl-C."""

import signal

import numpy as np
import pytest

from mvexact.compiled import kernel


@kernel
def _slow(steps):
    values = np.ones(1)
    for _ in range(steps):
        values[0] = np.cos(values[0])
    return values, values


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
def test_an_interrupt_while_a_kernel_returns_arrays():
    _slow(1)
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
            _slow(10**7)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
