"""What estimators return: every run's result beside the exact answer."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, masked_entries
from mvexact.errors import NotUnique, Undefined
from mvexact.lazy import lazy
from mvexact.model.frames import frame
from mvexact.model.validation import read_flag
from mvexact.simulation.runner import require_room

Axes: TypeAlias = Mapping[str, Sequence[Hashable]]


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """Independent runs of one estimator. The first axis of each array is over the runs."""

    estimates: Floats
    samples: Array
    """The transitions that each run used."""
    times: Array | None
    """If a path was asked for, the steps, episodes or iterations after which it was read."""
    path: Floats | None
    """(runs, len(times), ...): the estimates at those times."""
    _find_target: Callable[[], Any]
    axes: Axes = field(default_factory=dict, kw_only=True)
    """The labels of what is estimated, if it is a table over the states, or states and actions."""

    @lazy
    def target(self) -> Any:
        """The exact quantity that is being estimated, in floats."""
        return self._find_target()

    @property
    def errors(self) -> Floats:
        errors: Floats = self.estimates - self.target
        return errors

    @property
    def mean(self) -> Any:
        return self.estimates.mean(axis=0)

    @property
    def standard_error(self) -> Any:
        """Of `mean`, from the spread of the runs."""
        if len(self.estimates) < 2:
            raise Undefined("one run has no standard error; pass runs=2 or more.")
        return self.estimates.std(axis=0, ddof=1) / np.sqrt(len(self.estimates))

    @property
    def mean_square_error(self) -> float:
        """The mean over the runs of ‖estimate − target‖²."""
        return float(np.square(self.errors).sum() / len(self.estimates))

    def to_frame(self, *, per_run: bool = False) -> Any:
        """The estimates as a table, by the model's labels. A prediction gives its states' values.

        Parameters
        ----------
        per_run : bool
            Give each run's "estimate", in place of their "mean" and its "standard_error".

        Returns
        -------
        pandas.DataFrame
            With a "target" column if the target exists. One run has no "standard_error".
        """
        shown = self._shown()
        axes = dict(self.axes)
        if shown.estimates.ndim > 1 and not axes:
            axes = {"parameter": range(shown.estimates.shape[1])}
        columns = {"mean": shown.mean}
        if read_flag(per_run, "per_run"):
            columns, axes = {"estimate": shown.estimates}, {"run": range(len(self.samples))} | axes
        elif len(self.samples) > 1:
            columns["standard_error"] = shown.standard_error
        with suppress(NotUnique, Undefined):
            columns["target"] = shown.target
        return frame(columns, **axes)

    def _shown(self) -> "Estimate":
        return self

    def __repr__(self) -> str:
        mean = np.array2string(np.asarray(self.mean), precision=4, threshold=6, edgeitems=2)
        return (
            f"<{type(self).__name__}: {len(self.estimates):,} runs of {self.samples.mean():,.0f} "
            f"samples, mean {' '.join(mean.split())}>"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Estimate):
    """An estimate of V^λ. `estimates` are coefficients, or values if there are no `features`."""

    features: Floats | None
    """(S, K), with rows of 0 where episodes have ended."""
    parts: Mapping[str, Estimate] = field(default_factory=dict)
    """The estimates that the direct or the factored method was built from."""

    def values_of(self, coefficients: Floats) -> Floats:
        """The values that some coefficients give to the states.

        Parameters
        ----------
        coefficients : ndarray
            (..., K), such as `path`.

        Returns
        -------
        ndarray
            (..., S).
        """
        if self.features is None:
            return coefficients
        masked_entries(coefficients, "coefficients")
        require_room(
            np.size(coefficients) // self.features.shape[1] * len(self.features), "the values"
        )
        # Unlike BLAS, this rounds each run alike however many there are.
        return np.asarray(np.einsum("...k,sk->...s", coefficients, self.features))

    @lazy
    def values(self) -> Floats:
        """(runs, S)."""
        return self.values_of(self.estimates)

    @lazy
    def target_values(self) -> Floats:
        """(S,): the values that the estimator tends to."""
        return self.values_of(self.target)

    def _shown(self) -> Estimate:
        return Estimate(self.values, self.samples, None, None, lambda: self.target_values)
