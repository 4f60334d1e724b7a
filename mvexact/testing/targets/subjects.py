"""A user's function of arrays, with all that a check must know to explain its failures."""

import pickle
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array, Floats
from mvexact.errors import Undefined
from mvexact.testing.calls import UnusableAnswer, call, read_answer
from mvexact.testing.diagnosis import KnownBug
from mvexact.testing.options import read_tolerance, require_function
from mvexact.testing.trials import Arguments, Trial


class Condition(NamedTuple):
    """Something about a case that a failure may need, and how to take it out of any case.

    Those of one `topic` come narrowest first. Unless it `enlarges`, removal also simplifies.
    """

    topic: str
    text: str
    remove: Callable[[Arguments], Arguments]
    enlarges: bool = False


class Subject(ABC):
    """Cases hold the function's arguments in order, with `transposed` arrays turned back."""

    transposed = False
    legend = ""
    """What the symbols of a `difference` stand for."""

    def __init__(self, fn: Callable[..., object], name: str, tolerance: float) -> None:
        require_function(fn)
        self.fn, self.name, self.tolerance = fn, name, read_tolerance(tolerance)
        self._outcomes: dict[bytes, Trial | UnusableAnswer | None] = {}
        self._overwritten: set[str] = set()

    @abstractmethod
    def truth(self, case: Arguments) -> tuple[Floats, float]:
        """The right answer and its scale. Raises `Undefined` if there is none."""

    @abstractmethod
    def bugs(self) -> list[KnownBug]: ...

    @abstractmethod
    def conditions(self, case: Arguments) -> Iterator[Condition]: ...

    @abstractmethod
    def smaller(self, case: Arguments) -> Iterator[Arguments]:
        """Cases with fewer entries, the fewest first."""

    @abstractmethod
    def plainer(self, case: Arguments) -> Iterator[Arguments]:
        """Cases of the same size, with simpler entries."""

    @abstractmethod
    def difference(self, failure: Trial, trials: Sequence[Trial]) -> str | None:
        """ "Yours minus right" as a formula that has been confirmed, if one is found."""

    def remark(self, failure: Trial) -> str:
        """Anything else that the failure shows."""
        return ""

    def compare(self, case: Arguments) -> Trial:
        expected, scale = self.truth(case)
        given, shape = self.as_given(case), self._turned(expected).shape
        updated: Arguments = {}
        answer = call(self.fn, given, in_place=given, updated=updated)
        found = read_answer(answer, shape, (*shape, 1)).reshape(shape)
        self._overwritten |= {name for name in updated if not np.array_equal(updated[name], found)}
        return Trial(self.name, case, expected, self._turned(found), self.tolerance * scale)

    def warn_of_overwritten_inputs(self, stacklevel: int) -> None:
        """This is no failure, since some libraries work in their own buffers on purpose."""
        if self._overwritten:
            warnings.warn(
                f"the function's answers are right, but it overwrites its input "
                f"{' and '.join(sorted(self._overwritten))}, so a second call on the same arrays "
                "may be wrong. Work on a copy, or if this is meant, pass it one.",
                stacklevel=stacklevel + 1,
            )

    def outcome(self, case: Arguments) -> Trial | UnusableAnswer | None:
        """`compare`, once for each case: the function may be slow.

        None if the case shows nothing: it has no truth, or the function may refuse it.
        """
        key = fingerprint(case)
        if key not in self._outcomes:
            try:
                self._outcomes[key] = self.compare(case)
            except Undefined:
                self._outcomes[key] = None
            except UnusableAnswer as fault:
                is_refusal = fault.__cause__ is not None and has_integers(case)
                self._outcomes[key] = None if is_refusal else fault
        return self._outcomes[key]

    def as_given(self, case: Arguments) -> Arguments:
        return {name: self._turned(each) for name, each in case.items()}

    def as_returned(self, trial: Trial) -> Trial:
        expected, found = self._turned(trial.expected), self._turned(trial.found)
        return replace(
            trial, arguments=self.as_given(trial.arguments), expected=expected, found=found
        )

    def _turned(self, value: Any) -> Any:
        return value.T.copy() if self.transposed and isinstance(value, np.ndarray) else value


def fingerprint(case: Arguments) -> bytes:
    arrays = map(np.asarray, case.values())
    return sha256(pickle.dumps([(a.shape, a.dtype.kind, a.tobytes()) for a in arrays])).digest()


def has_integers(case: Arguments) -> bool:
    return bool(case["rewards"].dtype.kind == "i")


def changing(
    names: Iterable[str], change: Callable[[Any], Any]
) -> Callable[[Arguments], Arguments]:
    """What applies `change` to those of the named arguments that a case has."""
    chosen = set(names)
    return lambda case: {n: change(each) if n in chosen else each for n, each in case.items()}


def parts(length: int) -> Iterator[slice]:
    """Shorter stretches from either end, the shortest first."""
    dropped = [length >> halvings for halvings in range(1, length.bit_length())]
    for kept in sorted({1, *(length - each for each in dropped)} - {length}):
        yield from (slice(kept), slice(length - kept, length))


def plainer_entries(case: Arguments, name: str, *numbers: float) -> Iterator[Arguments]:
    """The case with all, then parts, of one array set to these numbers or else rounded.

    An entry is only ever moved to an earlier one of them, so that shrinking ends.
    """
    array: Array = case[name]
    blocks = [slice(None)]
    for count in (2, 8) if array.size > 24 else (array.size,):
        width = -(-array.size // count)
        blocks += [slice(start, start + width) for start in range(0, array.size, width)]
    roundings = [array.round(digits) for digits in (0, 1, 3)] if array.dtype == float else []
    targets: list[Any] = [*numbers, *roundings]
    for rank, target in enumerate(targets):
        plainer = np.where(np.isin(array, numbers[:rank]), array, target).astype(array.dtype)
        for block in blocks:
            changed = array.copy()
            changed.reshape(-1)[block] = plainer.reshape(-1)[block]
            if not np.array_equal(changed, array):
                yield case | {name: changed}
