"""`evaluate`: everything about one policy, or a batch of them, computed when first read."""

import math
from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, Scalar, System, as_array, frozen, has_symbols, show
from mvexact.core.masking import mask_unavailable
from mvexact.core.precision import DEFAULT_TOLERANCE, Certified, Certifier
from mvexact.core.process import Process
from mvexact.core.quantities import (
    PER_ACTION,
    PER_STATE,
    QUANTITIES,
    SCALAR,
    Quantity,
    objective_size,
    reward_size,
    square_size,
    square_value_size,
    transformed_size,
    unit_size,
    value_size,
)
from mvexact.errors import InvalidArgument, MvexactError
from mvexact.lazy import lazy
from mvexact.model.mdp import MDP, require_model
from mvexact.model.policies import read_policy
from mvexact.model.validation import read_choice, read_positive, read_risk_aversion

# Matrix entries in one run of a batch. Large arrays get huge pages, which halves the set-up time.
_FEWEST_ENTRIES, _MOST_ENTRIES = 2**15, 2**21
_BATCH_ENTRIES_KEPT = 2**25


def evaluate(
    mdp: MDP, policy: Any = None, risk_aversion: Any = 0, *, tolerance: float = DEFAULT_TOLERANCE
) -> "Evaluation":
    """Evaluate a policy: (S, A) probabilities, (S,) action positions, a `SoftmaxPolicy`, a batch
    (B, S, A), or uniform if omitted.

    A float result is within `tolerance` of its scale, or reading it raises `Inaccurate`. A list of
    risk aversions puts a leading axis on what depends on λ, and shares all the solves.

    >>> swap = MDP([[[0, 1]], [[1, 0]]], [1, 0], discount="1/2", start=0)
    >>> result = evaluate(swap, risk_aversion=1)
    >>> result.mean_reward, result.volatility, result.objective
    (Fraction(2, 3), Fraction(2, 9), Fraction(4, 9))
    """
    require_model(mdp)
    system = System.SYMBOLIC if has_symbols(risk_aversion) else mdp.system
    probabilities = read_policy(mdp, policy, system, batch=True)
    if probabilities.dtype == object and has_symbols(probabilities):
        system = System.SYMBOLIC
    if system is not mdp.system:
        mdp = mdp.exact()
    kind = Evaluation if probabilities.ndim == 2 else BatchEvaluation
    risk_aversion = _read_risk_aversions(risk_aversion, system)
    return kind(mdp, probabilities, risk_aversion, system, read_positive(tolerance, "tolerance"))


def _read_risk_aversions(values: Any, system: System) -> Any:
    if not isinstance(values, list | tuple | range | np.ndarray) or getattr(values, "ndim", 1) == 0:
        return read_risk_aversion(values, system)
    listed = [read_risk_aversion(value, system) for value in as_array(values, "risk_aversion")]
    if not listed:
        raise InvalidArgument("risk_aversion is empty; give a number or a list of them.")
    return frozen(np.array(listed))


class Evaluation:
    """The truth about one policy. Attributes are read-only, and share one factorization.

    Vectors have one entry for each of the model's states. (S, A) arrays hold 0 where an action is
    unavailable, so mask them with `mdp.available` before taking a maximum.
    """

    value = Quantity("V", "the expected return from each state", PER_STATE, value_size)
    action_value = Quantity("Q", "E[R + γV(s') | s, a]", PER_ACTION, value_size)
    advantage = Quantity("A", "Q − V", PER_ACTION, value_size)
    second_moment_value = Quantity(
        "M", "the value of R²", PER_STATE, square_value_size, signed=False
    )
    volatility_value = Quantity(
        "W", "the value of (R − J)²", PER_STATE, square_value_size, signed=False
    )
    action_volatility = Quantity(
        "X", "E[(R − J)² + γW(s') | s, a]", PER_ACTION, square_value_size, signed=False
    )
    transformed_value = Quantity("V^λ", "V − λW", PER_STATE, transformed_size, True)
    transformed_action_value = Quantity("Q^λ", "Q − λX", PER_ACTION, transformed_size, True)
    transformed_advantage = Quantity("A^λ", "Q^λ − V^λ", PER_ACTION, transformed_size, True)
    mean_reward = Quantity("J", "(1 − γ) μ0·V", SCALAR, reward_size)
    expected_return = Quantity("μ0·V", "the expected return from the start", SCALAR, value_size)
    volatility = Quantity(
        "ν²", "(1 − γ) μ0·W, the variance of the step reward", SCALAR, square_size, signed=False
    )
    objective = Quantity("η", "J − λν²", SCALAR, objective_size, True)
    return_variance = Quantity(
        "Var(G|s)",
        "the variance of the return from each state",
        PER_STATE,
        square_value_size,
        signed=False,
    )
    total_return_variance = Quantity(
        "σ²", "the variance of the return from the start", SCALAR, square_value_size, signed=False
    )
    discounted_distribution = Quantity(
        "d", "(1 − γ) Σ γᵗ Pr(s_t = s)", PER_STATE, unit_size, signed=False
    )
    occupancy = Quantity("dπ", "d(s) π(a|s)", PER_ACTION, unit_size, signed=False)
    stationary_distribution = Quantity(
        "μ",
        "the one distribution with μP = μ",
        PER_STATE,
        unit_size,
        signed=False,
        follows_graph=True,
    )
    long_run_distribution = Quantity(
        "μ∞",
        "the time average from the start",
        PER_STATE,
        unit_size,
        signed=False,
        follows_graph=True,
    )

    def __init__(
        self, mdp: MDP, policy: Array, risk_aversion: Scalar, system: System, tolerance: float
    ) -> None:
        """Takes checked, stored arguments; call `evaluate` instead."""
        self.mdp, self.policy, self.risk_aversion = mdp, policy, risk_aversion
        self.system, self.tolerance = system, tolerance
        self.certify = self._certifier(policy)
        self._results: dict[str, Certified] = {}

    def _certifier(self, policy: Array) -> Certifier:
        return Certifier(Process.of(self.mdp, self.system), policy, self.tolerance)

    def error_bound(self, name: str) -> Any:
        """A guaranteed bound on the largest absolute error of an attribute; 0 if it is exact."""
        return self.certified(QUANTITIES[read_choice(name, "name", list(QUANTITIES))]).bound

    def with_risk_aversion(self, risk_aversion: Any) -> "Evaluation":
        """The same policy at another λ, with no new solve."""
        if self.system is not System.SYMBOLIC and has_symbols(risk_aversion):
            return evaluate(self.mdp, self.policy, risk_aversion)
        other = copy(self)
        other.risk_aversion = _read_risk_aversions(risk_aversion, self.system)
        other._results = {}
        return other

    def certified(self, quantity: Quantity) -> Certified:
        """An attribute with its error bound."""
        known = self._results.get(quantity.name)
        if known is None:
            if not quantity.takes_risk_aversion:
                known = self._compute(quantity, 0)
            elif isinstance(self.risk_aversion, np.ndarray):
                known = _stacked(
                    [self._compute(quantity, each) for each in self.risk_aversion.tolist()]
                )
            else:
                known = self._compute(quantity, self.risk_aversion)
            if not quantity.signed and self.system is System.FLOAT and not self.certify.is_dense:
                known = Certified(known.result * (known.result > 0) + 0.0, known.bound)
            if isinstance(known.result, np.ndarray):
                frozen(known.result)
            if quantity.axes == PER_ACTION and quantity.name != "occupancy":
                known = Certified(mask_unavailable(self.mdp, known.result), known.bound)
            self._results[quantity.name] = known
        return known

    def _compute(self, quantity: Quantity, risk_aversion: Scalar) -> Certified:
        return self.certify(
            quantity.name,
            lambda formulas: quantity.compute(formulas, risk_aversion),
            lambda reward, horizon: quantity.natural_size(reward, horizon, risk_aversion),
            never_cancels=quantity.follows_graph,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.mdp, self.policy, self.risk_aversion, self.system, self.tolerance)

    def __copy__(self) -> "Evaluation":
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __repr__(self) -> str:
        names = (
            ["expected_return"]
            if self.mdp.discount == 1
            else ["mean_reward", "volatility", "objective"]
        )
        try:
            shown = "".join(f", {name}={show(getattr(self, name))}" for name in names)
        except MvexactError:
            shown = ""
        return f"<Evaluation: risk_aversion={self.risk_aversion}{shown}>"


class BatchEvaluation(Evaluation):
    """Each attribute has a leading axis over the policies; `result[i]` evaluates one of them."""

    def __len__(self) -> int:
        return len(self.policy)

    def __getitem__(self, index: int) -> Evaluation:
        policy = self.policy[index]
        kind = Evaluation if policy.ndim == 2 else BatchEvaluation
        return kind(self.mdp, policy, self.risk_aversion, self.system, self.tolerance)

    def __iter__(self) -> Iterator[Evaluation]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"<Evaluation of {len(self):,} policies on {self.mdp.n_states:,} states>"

    @lazy
    def _kept(self) -> dict[Any, Any]:
        """Members and runs of members, with their factors, as long as all of them fit in memory."""
        return {}

    def _remembered(self, key: Any, part: Any) -> Any:
        if len(self) * self.mdp.n_states**2 > _BATCH_ENTRIES_KEPT:
            return part
        return self._kept.setdefault(key, part)

    def _member(self, index: int, quantity: Quantity, risk_aversion: Scalar) -> Certified:
        member: Evaluation = self._remembered(index, self[index])
        return member._compute(quantity, risk_aversion)

    def _compute(self, quantity: Quantity, risk_aversion: Scalar) -> Certified:
        def one_by_one(index: int) -> Certified:
            return self._member(index, quantity, risk_aversion)

        if self.system is not System.FLOAT:
            return _stacked([one_by_one(index) for index in range(len(self))])
        from mvexact.compiled import map_on_threads, thread_count

        process = Process.of(self.mdp)
        if quantity.follows_graph or process.is_undiscounted or not self.certify.is_dense:
            return _stacked(map_on_threads(one_by_one, range(len(self))))
        share = len(self) * process.size**2 / thread_count()
        length = math.ceil(min(max(share, _FEWEST_ENTRIES), _MOST_ENTRIES) / process.size**2)

        def together(start: int) -> Certified:
            policies = self.policy[start : start + length]
            certifier: Certifier = self._remembered((start, length), self._certifier(policies))
            results, bounds, _ = certifier.judge(
                quantity.compute(certifier.quick, risk_aversion),
                lambda reward, horizon: quantity.natural_size(reward, horizon, risk_aversion),
                entrywise=True,
                members=len(policies),
            )
            for index in np.flatnonzero(bounds < 0).tolist():
                results[index], bounds[index] = one_by_one(start + index)
            return Certified(results, bounds)

        runs = map_on_threads(together, range(0, len(self), length))
        return Certified(*map(np.concatenate, zip(*runs, strict=True)))


def _stacked(parts: list[Certified]) -> Certified:
    return Certified(*map(np.array, zip(*parts, strict=True)))
