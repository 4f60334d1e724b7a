"""Random numbers that depend on the seed, the run and the episode, and on nothing else.

The generator is SplitMix64 (Steele, Lea and Flood 2014): a stream is a 64-bit counter that grows
by `STRIDE`, and a number is a hash of the counter. A run's key hashes the seed and its index, and
an episode's stream hashes that key and its own index. So episodes can be drawn in any order, on
any thread, and drawn again instead of being stored.
"""

from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array
from mvexact.compiled import inlined

STRIDE = np.uint64(0x9E3779B97F4A7C15)
_SIDE_STREAM_SALT = np.uint64(0xD1B54A32D192ED03)


def _hash(counter: Any) -> Any:
    counter = (counter ^ (counter >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    counter = (counter ^ (counter >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return counter ^ (counter >> np.uint64(31))


_compiled_hash = inlined(_hash)


def run_keys(seed: int, runs: range) -> Array:
    base = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    return np.asarray(_hash(base + np.arange(runs.start, runs.stop, dtype=np.uint64) * STRIDE))


def independent_seed(seed: int, number: int) -> int:
    """Another seed, for samples that must not depend on those of `seed`."""
    sequence = np.random.SeedSequence(seed, spawn_key=(number,))
    return int.from_bytes(sequence.generate_state(4).astype("<u4").tobytes(), "little")


@inlined
def substream(key: Any, number: int) -> Any:
    return _compiled_hash(key + np.uint64(number) * STRIDE)


@inlined
def side_stream(stream: Any) -> Any:
    """A stream or key that is unrelated to this one, which is left where it stands."""
    return _compiled_hash(stream ^ _SIDE_STREAM_SALT)


@inlined
def uniform(stream: Any) -> float:
    """The number in [0, 1) at which a stream stands."""
    return np.int64(_compiled_hash(stream) >> np.uint64(11)) * 2.0**-53
