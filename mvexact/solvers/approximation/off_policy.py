"""Off-policy TD: the spaces whose steps are drawn by a behaviour policy b and reweighted.

Each algorithm has A = −ΦᵀD(I − γP_c)⁻¹(I_w − γP_w)Φ. P_c and P_w are the behaviour's transitions
times the trace c and the weight w of the TD error, and I_w holds the means of w. With ρ = π/b, and
d the behaviour's visits:

    td         c = ℓρ            w = ρ             D = d
    emphatic   c = ℓρ            w = ρ             D = ℓd + (1 − ℓ)d(I − γP_π)⁻¹
    v_trace    c = ℓ min(c̄, ρ)   w = min(ρ̄, ρ)     D = d
    retrace    c = ℓ min(c̄, ρ')  w = 1, on pairs   D = d·b

A ratio turns b into π, so the first two need only other weights.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import maximum
from mvexact.arithmetic.systems import Array, Mask, Scalar, System, show
from mvexact.core.evaluation import Evaluation
from mvexact.core.formulas import Formulas
from mvexact.errors import InvalidArgument, Undefined
from mvexact.lazy import lazy
from mvexact.linalg.series import series_of
from mvexact.model.validation import holds, read_choice
from mvexact.solvers.approximation import visits
from mvexact.solvers.approximation.spaces import Pairs, Space, States
from mvexact.solvers.off_policy.behaviour import Behaviour, read_behaviour


class Algorithm(NamedTuple):
    """Checked arguments, in stored numbers. With no `behaviour`, the target itself acts."""

    name: str
    behaviour: Array | None
    trace_decay: Scalar
    weight_clip: Scalar = 1
    trace_clip: Scalar = 1


def read_algorithm(
    result: Evaluation,
    features: Array,
    name: Any,
    behaviour: Any,
    trace_decay: Scalar,
    clips: dict[str, Any],
) -> Algorithm | None:
    """None for TD on policy."""
    read_choice(name, "algorithm", list(_CLIPS))
    given = {key: clip for key, clip in clips.items() if clip is not None}
    for key, clip in given.items():
        if key not in _CLIPS[name]:
            raise InvalidArgument(f'{key} is {show(clip)}, but "{name}" has none. Leave it out.')
        is_infinite = isinstance(clip, float) and clip == math.inf
        given[key] = clip if is_infinite else result.system.scalar(clip, key)
        if holds(lambda x: x <= 0, given[key]):
            raise InvalidArgument(f"{key} is {show(clip)}; it must be above 0.")
    if (name, features.ndim) not in _SPACES:
        wanted = "(S, K), of states" if features.ndim == 3 else "(S, A, K), of pairs"
        raise InvalidArgument(f'features has shape {features.shape}; "{name}" needs {wanted}.')
    if _CLIPS[name] and result.system is System.SYMBOLIC:
        raise Undefined(f'"{name}" clips its ratios, so it needs numbers in place of the symbols.')
    if behaviour is not None:
        behaviour = read_behaviour(result.mdp, behaviour, result.system)
    elif name == "td":
        return None
    return Algorithm(name, behaviour, trace_decay, **given)


def off_policy_space(
    formulas: Formulas, state_weights: Array | None, algorithm: Algorithm, features: Array
) -> Space:
    return _SPACES[algorithm.name, features.ndim](formulas, state_weights, algorithm)


class _OffPolicy(Space):
    def __init__(
        self, formulas: Formulas, state_weights: Array | None, algorithm: Algorithm
    ) -> None:
        assert algorithm.behaviour is not None
        self._algorithm, self._behaviour = algorithm, Behaviour(formulas, algorithm.behaviour)
        is_from_start = state_weights is None
        super().__init__(
            self._behaviour.target_in_reach if is_from_start else formulas, state_weights
        )
        self.has_default_weights = False
        self._behaviour.require_coverage(self._in_reach)

    @lazy
    def _visited(self) -> Mask:
        """(S,) or (S, A): where the behaviour has weight."""
        if self._given is None:
            return visits.visited(self._behaviour.formulas.from_start)
        return np.asarray(self._given != 0)

    @lazy
    def _visits(self) -> Working:
        if self._given is None:
            return visits.default_weights(self._behaviour.formulas.from_start)
        return self._own_weights(self._given)

    @lazy
    def _in_reach(self) -> Mask:
        """The states that a trace can run through."""
        states = self._visited.reshape(self.process.size, -1).any(axis=1)
        return self._behaviour.chain.structure.reached_from(np.asarray(states))

    def _clipped(self, clip: Scalar) -> Working:
        """b·min(clip, ρ)."""
        numbers, target = self.numbers, self.formulas.chain.policy
        if clip == math.inf:
            return target
        both = numbers.stack([target, self._behaviour.chain.policy * numbers.lift(clip)])
        negated = -both.reshape(2, -1).T
        return -maximum(negated, np.ones(negated.shape, dtype=bool))[0].reshape(target.shape)

    def _traces(self, trace_decay: Scalar) -> Working:
        """b·c."""
        decay = self.numbers.lift(trace_decay)
        kept = self.numbers.lift(self._in_reach & ~self.formulas.ended) * decay
        return self._clipped(self._algorithm.trace_clip) * self.numbers.with_axes(kept, 1)

    def _accumulated(self, rows: Working, traces: Working) -> Working:
        """(I − γP_c)⁻¹ of rows over the states."""
        weights, precision = traces * self.process.discount, self.formulas.chain.precision
        return series_of(self.numbers, self.process.transitions, weights, precision).sum(rows)


class _OffPolicyStates(_OffPolicy, States):
    @lazy
    def _given_support(self) -> Mask:
        return self._visited

    @lazy
    def _given_weights(self) -> Working:
        return self._visits


class _OffPolicyPairs(_OffPolicy, Pairs):
    @lazy
    def _given_support(self) -> Mask:
        visited = self._visited
        return visited if visited.ndim == 2 else visited[:, None] & self._behaviour.chain.played

    @lazy
    def _given_weights(self) -> Working:
        weights = self._visits
        if weights.ndim == 2:
            return weights
        return self.numbers.with_axes(weights, 1) * self._behaviour.chain.policy


class _Emphatic(_OffPolicy, States):
    @lazy
    def _given_support(self) -> Mask:
        if self._algorithm.trace_decay == 1 or self.process.mdp.discount == 0:
            return self._visited
        followed = self.formulas.chain.structure.steps_from(self._visited)
        return np.isfinite(followed)

    @lazy
    def _given_weights(self) -> Working:
        follow_on = self.formulas.resolvent.solve_left(self._visits)
        decay = self.numbers.lift(self._algorithm.trace_decay)
        return decay * self._visits + (1 - decay) * follow_on

    def is_definite(self, trace_decay: Scalar) -> bool:
        return True  # Sutton, Mahmood and White 2016


class _VTrace(_OffPolicyStates):
    finds_true_values = False

    @lazy
    def _error_weights(self) -> Working:
        return self._clipped(self._algorithm.weight_clip)

    def from_pairs(self, per_action: Working) -> Working:
        return self.numbers.inner(self._error_weights, per_action)

    def minus_next(self, rows: Working) -> Working:
        later = self.process.discount * self.process.transitions.expect(rows)
        return self.from_pairs(self.numbers.with_axes(rows, 1) - later)

    def is_monte_carlo(self, trace_decay: Scalar) -> bool:
        return False

    def traced(self, rows: Working, trace_decay: Scalar) -> Working:
        return self._accumulated(rows, self._traces(trace_decay))


class _Retrace(_OffPolicyPairs):
    def is_monte_carlo(self, trace_decay: Scalar) -> bool:
        return False

    def traced(self, rows: Working, trace_decay: Scalar) -> Working:
        traces = self._traces(trace_decay)
        arriving = self.numbers.inner(traces, rows.reshape(rows.shape[:-1] + self.shape))
        later = self.process.transitions.expect(self._accumulated(arriving, traces))
        return rows + self.process.discount * self.from_pairs(later)


_CLIPS = {
    "td": (),
    "emphatic": (),
    "retrace": ("trace_clip",),
    "v_trace": ("weight_clip", "trace_clip"),
}
_SPACES: dict[tuple[str, int], type[_OffPolicy]] = {
    ("td", 2): _OffPolicyStates,
    ("td", 3): _OffPolicyPairs,
    ("emphatic", 2): _Emphatic,
    ("retrace", 3): _Retrace,
    ("v_trace", 2): _VTrace,
}
