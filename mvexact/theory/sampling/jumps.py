"""The second moments of a vector that a Markov chain updates linearly.

On each step τ, z ← z + push_τ (pull_τ · z). The matrices X_s = E[zzᵀ; the chain is in state s]
then follow a linear recursion (a Markov jump linear system; Hu and Syed 2019). The first entry of z
is the constant 1, so X holds the mean too. Symmetric matrices are packed as their lower triangles.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mvexact.arithmetic.lazy import lazy
from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import widened
from mvexact.arithmetic.systems import Array, Floats, System
from mvexact.errors import LimitExceeded

MAX_EXACT_STEPS = 1000
MAX_PLAIN_STEPS = 10**16
MAX_WIDE_STEPS = 10**28
"""Past these, rounding alone would change the total probability severalfold."""
WIDE_UNKNOWNS = 150
"""Up to this many numbers in all the X_s, floats are double-double balls."""
MAX_OPERATIONS = 2e13
_MAX_SQUARED_UNKNOWNS = 5000
_MAX_ENTRIES_IN_A_STEP = 1e8
_MONITOR_MARGIN = 4
_INPUTS = "probability", "restart", "push", "pull", "first_state", "first_moments"


@dataclass(frozen=True)
class Schedule:
    """`batches` runs of `batch_size` steps, each starting from z = kept[copies].

    `kept` is the leading part of z, which alone outlives a batch.
    """

    batch_size: int
    batches: int
    copies: Array


@dataclass(frozen=True)
class Jumps:
    """A chain's steps and their updates. A `next_state` past the last is drawn from `restart`."""

    numbers: Any
    state: Array
    next_state: Array
    probability: Working
    restart: Working
    push: Working
    pull: Working
    first_state: Working
    first_moments: Working
    """E[zzᵀ] at the start, for the kept part of z, which is independent of the first state."""

    def moments(self, schedule: Schedule, tolerance: float) -> Working:
        """E[zzᵀ] of the kept part at the end. A float's radius is a bound, or else an estimate."""
        if self.numbers.system is not System.FLOAT:
            _require_steps(schedule, MAX_EXACT_STEPS, "in exact numbers. Use mdp.floating()")
            return self._total(self._by_stepping(schedule))
        if self._unknowns > WIDE_UNKNOWNS:
            _require_steps(schedule, MAX_PLAIN_STEPS, "at this size. Use fewer steps or features")
            route = self._cheaper_route(schedule)
            runs = [self._plain(seed) for seed in range(3)]
            with np.errstate(all="ignore"):
                totals = [run._total(route(run, schedule)) for run in runs]
                return widened(self.numbers.lift(totals[0]), _MONITOR_MARGIN * np.ptp(totals, 0))
        _require_steps(schedule, MAX_WIDE_STEPS, "in floats. Use fewer")
        # Stepping would add up the radii of terms that cancel, and widen them exponentially.
        total = self._total(self._by_squaring(schedule))
        with np.errstate(all="ignore"):
            sizes = abs(total.high.diagonal()) ** 0.5
            if (total.radius <= tolerance / 2 * np.outer(sizes, sizes)).all():
                return total
            runs = [self._shaken(seed) for seed in (1, 2)]
            gaps = [abs((run._total(run._by_squaring(schedule)) - total).high) for run in runs]
            high, low, radius = total.parts
            return total.from_parts([high, low, np.fmin(radius, _MONITOR_MARGIN * sum(gaps))])

    def _shaken(self, seed: int, rounding: float = 2.0**-100) -> "Jumps":
        """With each input moved by about its own error, to see which digits of the result stay."""
        generator, inputs = np.random.default_rng(seed), {}
        for name in _INPUTS:
            balls = getattr(self, name)
            error = balls.radius + rounding * abs(balls.high)
            inputs[name] = balls + error * generator.uniform(-1, 1, balls.shape)
        return replace(self, **inputs)

    def _plain(self, seed: int) -> "Jumps":
        """In float64; shaken, unless the seed is 0."""
        wide = self._shaken(seed, 2.0**-51) if seed else self
        inputs = {name: getattr(wide, name).high for name in _INPUTS}
        return replace(self, numbers=_PlainFloats, **inputs)

    def _cheaper_route(self, schedule: Schedule) -> Any:
        """Costs are in operations of a matrix product; a pass over an entry is worth about 150."""
        steps = schedule.batch_size * schedule.batches
        entries = len(self.state) * self.push.shape[1] ** 2
        one_step = 150 * entries + 2e6
        costs = {}
        if entries <= _MAX_ENTRIES_IN_A_STEP:
            costs[Jumps._by_stepping] = steps * one_step
        if costs and self._unknowns <= _MAX_SQUARED_UNKNOWNS:
            squarings = 2 * self._unknowns**3 * steps.bit_length()
            costs[Jumps._by_squaring] = squarings + len(self._rows) * one_step
        if min(costs.values(), default=np.inf) > MAX_OPERATIONS:
            raise LimitExceeded(
                f"following {self._unknowns:,} second moments through {steps:,} steps is past the "
                f"limit of {MAX_OPERATIONS:.0e} operations. Use fewer features, states or steps."
            )
        return min(costs, key=costs.__getitem__)

    def _by_stepping(self, schedule: Schedule) -> Working:
        kept, copies = self._start(), self._packed_copies(schedule)
        for _ in range(schedule.batches):
            moments = kept[:, copies]
            for _ in range(schedule.batch_size):
                moments = self._arrivals(self._moved(moments[self.state]), 0, 1)[0]
            kept = moments[:, : kept.shape[1]]
        return kept

    def _by_squaring(self, schedule: Schedule) -> Working:
        start, size, length = self._start(), self._size, len(self._rows)
        images = [self._arrivals(self._moved(unit), self.state, size) for unit in np.eye(length)]
        step = self.numbers.concatenate(images, 1).reshape(self._unknowns, self._unknowns)
        count = size * start.shape[1]
        if schedule.batches == 1:
            moments = start[:, self._packed_copies(schedule)].reshape(1, -1)
            moments = _times_power(moments, step, schedule.batch_size)
            return moments.reshape(size, length)[:, : start.shape[1]]
        units = np.eye(count).reshape(count, *start.shape)[..., self._packed_copies(schedule)]
        batch = _times_power(self.numbers.lift(units.reshape(count, -1)), step, schedule.batch_size)
        batch = batch.reshape(count, size, length)[..., : start.shape[1]].reshape(count, count)
        return _times_power(start.reshape(1, count), batch, schedule.batches).reshape(start.shape)

    def _moved(self, moments: Working) -> Working:
        """What each step makes of the packed X of its state, times its probability."""
        rows, columns = self._rows, self._columns
        reach = (moments[..., self._places] * self.pull[:, None, :]).sum(-1)
        arm = reach + (reach * self.pull).sum(-1)[:, None] / 2 * self.push
        cross = self.push[:, rows] * arm[:, columns] + self.push[:, columns] * arm[:, rows]
        return (moments + cross) * self.probability[:, None]

    def _arrivals(self, moved: Working, group: Any, groups: int) -> Working:
        """The sum over each group of steps that arrives in each state; (groups, size, packed)."""
        ends, length = self._size + 1, moved.shape[1]
        cells = (group * ends + self.next_state.astype(np.int64))[:, None] * length
        totals = self.numbers.scatter(
            moved.reshape(-1), (cells + np.arange(length)).ravel(), groups * ends * length
        ).reshape(groups, ends, length)
        return totals[:, :-1] + self.restart[:, None] * totals[:, -1:]

    def _start(self) -> Working:
        packed = self.first_moments[np.tril_indices(len(self.first_moments))]
        return self.first_state[:, None] * packed

    def _total(self, kept: Working) -> Working:
        """Dividing by the total probability removes its drift, which every entry shares."""
        length, total = len(self.first_moments), kept.sum(0)
        return (total / total[0])[self._places[:length, :length]]

    def _packed_copies(self, schedule: Schedule) -> Array:
        return np.asarray(self._places[schedule.copies[self._rows], schedule.copies[self._columns]])

    @property
    def _size(self) -> int:
        return len(self.restart)

    @property
    def _unknowns(self) -> int:
        return self._size * len(self._rows)

    @lazy
    def _rows(self) -> Array:
        return np.tril_indices(self.push.shape[1])[0]

    @lazy
    def _columns(self) -> Array:
        return np.tril_indices(self.push.shape[1])[1]

    @lazy
    def _places(self) -> Array:
        """Where each entry of a symmetric matrix lies when packed."""
        places = np.empty((self.push.shape[1],) * 2, dtype=np.intp)
        order = np.arange(len(self._rows))
        places[self._rows, self._columns] = places[self._columns, self._rows] = order
        return places


class _PlainFloats:
    """As much of `Numbers` as the recursion needs, on float64 arrays and BLAS."""

    lift = staticmethod(np.asarray)
    concatenate = staticmethod(np.concatenate)

    @staticmethod
    def scatter(values: Floats, groups: Array, count: int) -> Array:
        return np.bincount(groups, values, count)


def _require_steps(schedule: Schedule, limit: int, where: str) -> None:
    if (steps := schedule.batch_size * schedule.batches) > limit:
        raise LimitExceeded(f"{steps:.3g} steps are past the limit of {limit:.0e} {where}.")


def _times_power(rows: Working, matrix: Working, exponent: int) -> Working:
    """rows @ matrix**exponent, by repeated squaring; for plain floats, only while that pays."""
    while exponent:
        if isinstance(matrix, np.ndarray) and exponent * max(len(rows), 16) <= len(matrix):
            for _ in range(exponent):
                rows = rows @ matrix
            break
        if exponent % 2:
            rows = rows @ matrix
        exponent //= 2
        if exponent:
            matrix = matrix @ matrix
    return rows
