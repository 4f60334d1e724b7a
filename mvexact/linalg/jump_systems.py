"""Markov jump linear systems: vectors that a Markov chain updates linearly (Hu and Syed 2019).

On each step τ, z ← z + push_τ (pull_τ · z). The matrices X_s = E[zzᵀ; the chain is in state s]
then follow a linear recursion. The first entry of z is the constant 1, so X holds the mean too.
Symmetric matrices are packed as their lower triangles.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from mvexact.arithmetic.budget import fraction_seconds, spend
from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import middle, radius, widened, with_radius
from mvexact.arithmetic.systems import Array, Floats, System
from mvexact.errors import LimitExceeded
from mvexact.lazy import lazy
from mvexact.linalg.jump_errors import StepErrors, is_in_range, sizes_of, start_errors
from mvexact.linalg.powers import Powers

MAX_EXACT_STEPS = 1000
MAX_PLAIN_STEPS = 10**16
MAX_BALL_STEPS = 10**28
"""Past these, rounding alone would change the total probability severalfold."""
MAX_BALL_UNKNOWNS = 150
"""Up to this many numbers in all the X_s, floats are double-double balls; past it, plain."""
MAX_OPERATIONS = 2e13
_MAX_OPERATIONS_IN_A_SEARCH = 1e11
_CALLS_THAT_SHARE = 10
_MAX_SQUARED_UNKNOWNS = 5000
_MAX_ENTRIES_IN_A_STEP = 1e8
_MAX_SPARSE_ENTRIES = 10**7
_ESTIMATE_MARGIN = 4
_GROWTH_OF_A_BOUND = 8
"""A proved bound tends to be this many times the sum of what the steps add to it."""
_EXACT_BITS_PER_STEP = 200
_INPUTS = "probability", "restart", "push", "pull", "first_state", "first_moments"

Moving = TypeVar("Moving", Working, Floats)


@dataclass(frozen=True)
class Schedule:
    """`batches` runs of `batch_size` steps, each starting from z = kept[copies].

    `kept` is the leading part of z, which alone outlives a batch.
    """

    batch_size: int
    batches: int
    copies: Array


@dataclass(frozen=True)
class JumpSystem:
    """A chain's steps and their updates. A `next_state` past the last is drawn from `restart`."""

    numbers: Any
    schedule: Schedule
    state: Array
    next_state: Array
    probability: Working
    restart: Working
    push: Working
    pull: Working
    first_state: Working
    first_moments: Working
    """E[zzᵀ] at the start, for the kept part of z, which is independent of the first state."""
    powers: dict[Any, Powers] | None = None
    """Shared by calls that differ only in their start and their number of updates."""
    perturbation: int = 0
    """The seed that moved the inputs, if any did."""

    def second_moments(self, tolerance: float) -> Iterator[tuple[Working, bool]]:
        """E[zzᵀ] of the kept part at the end, and whether its radii are proved.

        A proved result comes first, if it is as cheap and likely to be within `tolerance`. A caller
        that finds it too wide may take an estimate next.
        """
        if self.numbers.system is not System.FLOAT:
            self._require_steps(MAX_EXACT_STEPS, "in exact numbers. Use mdp.floating()")
            one_operation = fraction_seconds(*[self._steps * _EXACT_BITS_PER_STEP / 2] * 2)
            spend(self._steps * self._entries_in_a_step * one_operation)
            yield self._total(self._by_stepping()), True
        elif self._unknowns <= MAX_BALL_UNKNOWNS:
            self._require_steps(MAX_BALL_STEPS, "in floats. Use fewer")
            # Stepping would add up the radii of terms that cancel, and widen them exponentially.
            total = self._total(self._by_squaring())
            yield total, True
            runs = [self._perturbed(seed, 2.0**-100) for seed in (1, 2)]
            gaps = [abs(middle(run._total(run._by_squaring()) - total)) for run in runs]
            yield with_radius(total, np.fmin(radius(total), _ESTIMATE_MARGIN * sum(gaps))), False
        else:
            self._require_steps(MAX_PLAIN_STEPS, "at this size. Use fewer steps or features")
            route = self._cheapest_route()
            if route is not JumpSystem._by_squaring:
                yield from self._enclosed(route is JumpSystem._by_sparse_stepping, tolerance)
            yield self._estimated(route), False

    def _enclosed(self, is_sparse: bool, tolerance: float) -> Iterator[tuple[Working, bool]]:
        """Steps in plain floats with the bound of `jump_errors`, unless that would be too wide."""
        probability, restart, push, pull, *first = (sizes_of(getattr(self, x)) for x in _INPUTS)
        errors = StepErrors(self.state, self.next_state, probability, restart, push, pull)
        plain, diagonal = self._plain, self._places.diagonal()
        step = plain._sparse_step if is_sparse else plain._step

        def is_hopeless(additions: int) -> bool:
            return _GROWTH_OF_A_BOUND * self._steps * errors.share(additions) > tolerance

        additions = int(np.bincount(self.next_state).max())
        if is_hopeless(additions) or not all(is_in_range(getattr(self, x)) for x in _INPUTS):
            return
        additions = plain._sparse_additions() if is_sparse else additions + 2 * len(diagonal)
        if is_hopeless(additions):
            return

        def step_both(pair: Any) -> Any:
            moved, diagonals = np.array([step(pair[0]), step(pair[1])]), pair.take(diagonal, axis=2)
            moved[1][:, diagonal] += errors.of_step(diagonals[0], diagonals[1], additions)
            return moved

        start, kept = middle(plain._start()), len(self.first_moments)
        bounds = np.zeros_like(start)
        bounds[:, diagonal[:kept]] = start_errors(*first)
        moments, bounds = self._repeated(step_both, np.array([start, bounds]))
        roots, (rows, columns) = np.sqrt(bounds[:, diagonal[:kept]]), np.tril_indices(kept)
        radii = roots[:, rows] * roots[:, columns]
        yield self._total(widened(self.numbers.lift(moments), radii)), True

    def _estimated(self, route: Callable[["JumpSystem"], Working]) -> Working:
        """In plain floats, with radii from the spread of three runs."""
        runs = [self, *(self._perturbed(seed, 2.0**-51) for seed in (1, 2))]
        totals: list[Any] = [self._total(route(run._plain)) for run in runs]
        return widened(self.numbers.lift(totals[0]), _ESTIMATE_MARGIN * np.ptp(totals, 0))

    def _perturbed(self, seed: int, rounding: float) -> "JumpSystem":
        """With each input moved by about its own error, to see which digits of the result stay."""
        generator, inputs = np.random.default_rng(seed), {}
        for name in _INPUTS:
            balls = getattr(self, name)
            error = radius(balls) + rounding * abs(middle(balls))
            inputs[name] = balls + error * generator.uniform(-1, 1, balls.shape)
        return replace(self, perturbation=seed, **inputs)

    @lazy
    def _plain(self) -> "JumpSystem":
        inputs = {name: middle(getattr(self, name)) for name in _INPUTS}
        return replace(self, numbers=_PlainFloats, **inputs)

    def _require_steps(self, limit: int, where: str) -> None:
        if self._steps > limit:
            raise LimitExceeded(
                f"{self._steps:.3g} steps are past the limit of {limit:.0e} {where}."
            )

    def _cheapest_route(self) -> Callable[["JumpSystem"], Working]:
        """Costs are in operations of a matrix product; a pass over an entry is worth about 150."""
        steps, entries = self._steps, self._entries_in_a_step
        one_step = 150 * entries + 2e6
        costs = {}
        if entries <= _MAX_ENTRIES_IN_A_STEP:
            costs[JumpSystem._by_stepping] = steps * one_step
        if costs and self._unknowns <= _MAX_SQUARED_UNKNOWNS:
            squarings = 2 * self._unknowns**3 * steps.bit_length()
            sharing = 1 if self.powers is None else _CALLS_THAT_SHARE
            costs[JumpSystem._by_squaring] = (squarings + len(self._rows) * one_step) / sharing
        pushed, pulled = (np.count_nonzero(middle(each), axis=1) for each in (self.push, self.pull))
        filled = float(((self.push.shape[1] + 1.0 * pushed * pulled) ** 2).sum()) / 2
        if filled <= _MAX_SPARSE_ENTRIES:
            building = 3000 * filled + 1e5 * len(self.state)
            sparse_step = 30 * filled + 100 * self._unknowns + 4e5
            costs[JumpSystem._by_sparse_stepping] = building + steps * sparse_step
        limit = MAX_OPERATIONS if self.powers is None else _MAX_OPERATIONS_IN_A_SEARCH
        if min(costs.values(), default=np.inf) > limit:
            raise LimitExceeded(
                f"following {self._unknowns:,} second moments through {steps:,} steps is past the "
                f"limit of {limit:.0e} operations. Use fewer features, states or steps."
            )
        return min(costs, key=costs.__getitem__)

    def _by_stepping(self) -> Working:
        return self._repeated(self._step, self._start())

    def _by_sparse_stepping(self) -> Working:
        """For plain floats. Tabular features touch few of the moments in a step."""
        return self._repeated(self._sparse_step, self._start())

    def _step(self, moments: Working) -> Working:
        return self._arrivals(self._moved(moments[self.state]), 0, 1)[0]

    def _sparse_step(self, moments: Working) -> Working:
        totals = self._sparse_matrix @ moments.reshape(-1)
        return self._restarted(totals.reshape(self._size + 1, -1))

    def _sparse_additions(self) -> int:
        """The longest row, and the products that one step and its like add up to in one entry."""
        parallel = np.unique([self.state, self.next_state], axis=1, return_counts=True)[1].max()
        return int(np.diff(self._sparse_matrix.indptr).max() + 8 * parallel)

    def _repeated(self, step: Callable[[Moving], Moving], kept: Moving) -> Moving:
        copies = self._packed_copies()
        for _ in range(self.schedule.batches):
            moments: Any = kept[..., copies]
            for _ in range(self.schedule.batch_size):
                moments = step(moments)
            kept = moments[..., : kept.shape[-1]]
        return kept

    def _by_squaring(self) -> Working:
        start, is_one_batch = self._start(), self.schedule.batches == 1
        known, key = {} if self.powers is None else self.powers, (self.perturbation, is_one_batch)
        if key not in known:
            matrix = self._dense_matrix() if is_one_batch else self._dense_batch()
            known[key] = Powers(matrix, is_reused=self.powers is not None)
        moments, exponent = start, self.schedule.batches
        if is_one_batch:
            moments, exponent = start[:, self._packed_copies()], self.schedule.batch_size
        moments = known[key].times(moments.reshape(1, -1), exponent)
        return moments.reshape(self._size, -1)[:, : start.shape[1]]

    def _dense_matrix(self) -> Working:
        units = self.numbers.lift(np.eye(len(self._rows)))
        images = [self._arrivals(self._moved(unit), self.state, self._size) for unit in units]
        joined: Working = self.numbers.concatenate(images, 1)
        return joined.reshape(self._unknowns, self._unknowns)

    def _dense_batch(self) -> Working:
        """From the kept moments before a batch to those after it."""
        size, kept = self._start().shape
        count = size * kept
        units = np.eye(count).reshape(count, size, kept)[..., self._packed_copies()]
        rows = self.numbers.lift(units.reshape(count, -1))
        batch = Powers(self._dense_matrix()).times(rows, self.schedule.batch_size)
        return batch.reshape(count, size, -1)[..., :kept].reshape(count, count)

    @lazy
    def _sparse_matrix(self) -> Any:
        """X ↦ EXEᵀ for each step's E = I + push pullᵀ, from the products of E's entries."""
        from scipy.sparse import csr_array

        length, diagonal = len(self._rows), np.arange(self.push.shape[1])
        pushes, pulls = np.broadcast_arrays(middle(self.push), middle(self.pull))
        values, targets, sources = [], [], []
        for steps in _by_sparsity(pushes, pulls):
            push, pull = pushes[steps], pulls[steps]
            i, j = np.nonzero(np.outer(push[0] != 0, pull[0] != 0))
            entries = np.hstack([np.ones_like(push), push[:, i] * pull[:, j]])
            i, j = np.append(diagonal, i), np.append(diagonal, j)
            left, right = np.nonzero(i[:, None] >= i)
            values.append(
                middle(self.probability)[steps, None] * entries[:, left] * entries[:, right]
            )
            targets.append(self.next_state[steps, None] * length + self._places[i[left], i[right]])
            sources.append(self.state[steps, None] * length + self._places[j[left], j[right]])
        flat, *cells = (np.concatenate(each, axis=None) for each in (values, targets, sources))
        return csr_array((flat, tuple(cells)), (self._unknowns + length, self._unknowns))

    def _moved(self, moments: Working) -> Working:
        """What each step makes of the packed X of its state, times its probability."""
        rows, columns = self._rows, self._columns
        # With u = push and v = pull: (I + uvᵀ)X(I + uvᵀ)ᵀ = X + uwᵀ + wuᵀ, w = Xv + (vᵀXv/2)u.
        pulled = (moments[..., self._places] * self.pull[:, None, :]).sum(-1)
        w = pulled + (pulled * self.pull).sum(-1)[:, None] / 2 * self.push
        cross = self.push[:, rows] * w[:, columns] + self.push[:, columns] * w[:, rows]
        return (moments + cross) * self.probability[:, None]

    def _arrivals(self, moved: Working, group: Any, groups: int) -> Working:
        """The sum over each group of steps that arrives in each state; (groups, size, packed)."""
        ends, length = self._size + 1, moved.shape[1]
        cells = (group * ends + self.next_state.astype(np.int64))[:, None] * length
        totals = self.numbers.scatter(
            moved.reshape(-1), (cells + np.arange(length)).ravel(), groups * ends * length
        )
        return self._restarted(totals.reshape(groups, ends, length))

    def _restarted(self, totals: Working) -> Working:
        if not self._has_restarts:
            return totals[..., :-1, :]
        return totals[..., :-1, :] + self.restart[:, None] * totals[..., -1:, :]

    def _start(self) -> Working:
        packed = self.first_moments[np.tril_indices(len(self.first_moments))]
        return self.first_state[:, None] * packed

    def _total(self, kept: Working) -> Working:
        """Dividing by the total probability removes its drift, which every entry shares."""
        length, total = len(self.first_moments), kept.sum(0)
        return (total / total[0])[self._places[:length, :length]]

    def _packed_copies(self) -> Array:
        copies = self.schedule.copies
        return np.asarray(self._places[copies[self._rows], copies[self._columns]])

    @property
    def _steps(self) -> int:
        return self.schedule.batch_size * self.schedule.batches

    @property
    def _entries_in_a_step(self) -> int:
        return len(self.state) * self.push.shape[1] ** 2

    @property
    def _size(self) -> int:
        return len(self.restart)

    @property
    def _unknowns(self) -> int:
        return self._size * len(self._rows)

    @lazy
    def _has_restarts(self) -> bool:
        return bool(self.next_state.max() == self._size)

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


def _by_sparsity(push: Floats, pull: Floats) -> list[Array]:
    """The steps, in groups that have their zeros in the same places."""
    _, groups = np.unique(np.packbits(np.hstack([push, pull]) != 0, 1), axis=0, return_inverse=True)
    return np.split(groups.ravel().argsort(), np.bincount(groups.ravel()).cumsum()[:-1])
