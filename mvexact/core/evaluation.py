"""`evaluate`: everything about one policy, or a batch of them, computed when first read."""

import math
from collections.abc import Iterator, Mapping
from copy import copy
from types import MappingProxyType
from typing import Any

import numpy as np

from mvexact.arithmetic.narrow_floats import NarrowNumbers
from mvexact.arithmetic.ordering import Grade
from mvexact.arithmetic.systems import Array, Scalar, System, as_array, frozen, has_symbols, show
from mvexact.core.certification import Certified, Certifier
from mvexact.core.choice import read_criterion
from mvexact.core.criteria import Criterion, Discounted
from mvexact.core.masking import mask_unavailable
from mvexact.core.precision import DEFAULT_TOLERANCE, Infinite
from mvexact.core.process import Process
from mvexact.core.quantities import (
    ALL_QUANTITIES,
    ENDLESS,
    EVERY_KIND,
    PER_ACTION,
    PER_STATE,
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
from mvexact.core.tables import OF_THE_CHAIN, table_of
from mvexact.docstrings import documented
from mvexact.errors import InvalidArgument, InvalidPolicy, MvexactError
from mvexact.lazy import lazy
from mvexact.model.frames import frame
from mvexact.model.mdp import MDP, require_model
from mvexact.model.policies import read_policy_and_precision
from mvexact.model.time_varying import TimeVaryingPolicy, read_time_varying
from mvexact.model.validation import read_choice, read_horizon, read_positive, read_risk_aversion

# Matrix entries in one run of a batch. Large arrays get huge pages, which halves the set-up time.
_FEWEST_ENTRIES, _MOST_ENTRIES = 2**15, 2**21
_BATCH_ENTRIES_KEPT = 2**25


@documented
def evaluate(
    mdp: MDP,
    policy: Any = None,
    risk_aversion: Any = 0,
    *,
    horizon: int | None = None,
    criterion: str = "discounted",
    tolerance: float = DEFAULT_TOLERANCE,
) -> "Evaluation":
    """Evaluate a policy, or a batch of them. Each quantity is computed when it is first read.

    Parameters
    ----------
    $mdp
    $policy
        A batch, of (B, S, A) probabilities or (B, S) positions, puts a leading axis on every
        quantity. A `TimeVaryingPolicy` brings its own horizon.
    $risk_aversion
        A list of them puts a leading axis on what depends on λ, and shares all the solves.
    $criterion
    $tolerance
        Reading a quantity that cannot be proved so accurate raises `Inaccurate`.

    Returns
    -------
    Evaluation
        V, Q, J, ν², η, the distributions and the rest, as attributes.

    Examples
    --------
    >>> swap = MDP([[[0, 1]], [[1, 0]]], [1, 0], discount="1/2", start=0)
    >>> result = evaluate(swap, risk_aversion=1)
    >>> result.mean_reward, result.volatility, result.objective
    (Fraction(2, 3), Fraction(2, 9), Fraction(4, 9))
    """
    require_model(mdp)
    system = System.SYMBOLIC if has_symbols(risk_aversion) else mdp.system
    kind = Evaluation
    if isinstance(policy, TimeVaryingPolicy):
        horizon = _horizon_of(policy, horizon)
        read_criterion(mdp, horizon, criterion, system)  # refuses before the rules are read
        policy, system, narrow = read_time_varying(mdp, policy, system)
    else:
        policy, narrow = read_policy_and_precision(mdp, policy, system, batch=True)
        if policy.dtype == object and has_symbols(policy):
            system = System.SYMBOLIC
        if policy.ndim == 3:
            kind = BatchEvaluation
    if system is not mdp.system:
        mdp = mdp.exact()
    return kind(
        mdp,
        policy,
        _read_risk_aversions(risk_aversion, system),
        system,
        read_positive(tolerance, "tolerance"),
        read_criterion(mdp, horizon, criterion, system),
        narrow,
    )


def _horizon_of(policy: TimeVaryingPolicy, horizon: Any) -> int:
    if read_horizon(horizon) not in (None, len(policy)):
        raise InvalidPolicy(
            f"horizon is {horizon}, but the policy has rules for {len(policy):,} steps. "
            "Leave the horizon out, or give one rule for each step."
        )
    return len(policy)


def _read_risk_aversions(values: Any, system: System) -> Any:
    if not isinstance(values, list | tuple | range | np.ndarray) or getattr(values, "ndim", 1) == 0:
        return read_risk_aversion(values, system)
    listed = [read_risk_aversion(value, system) for value in as_array(values, "risk_aversion")]
    if not listed:
        raise InvalidArgument("risk_aversion is empty; give a number or a list of them.")
    return frozen(np.array(listed))


class Evaluation:
    """The truth about one policy. Attributes are read-only, and share one factorization.

    Vectors have one entry for each of the model's states, so the mass that a distribution lacks is
    that of having terminated. If a state lacks an action, the action
    values and advantages are masked arrays, so that maxima and sums over actions leave it out.
    Under a horizon, values are those of time 0. What the criterion lacks raises `Undefined`.
    """

    value = Quantity[Array]("V", "the expected return from each state", PER_STATE, value_size)
    action_value = Quantity[Array]("Q", "E[R + γV(s') | s, a]", PER_ACTION, value_size, masked=True)
    advantage = Quantity[Array]("A", "Q − V", PER_ACTION, value_size, masked=True)
    second_moment_value = Quantity[Array](
        "M", "the value of R²", PER_STATE, square_value_size, non_negative=True
    )
    volatility_value = Quantity[Array](
        "W", "the value of (R − J)²", PER_STATE, square_value_size, non_negative=True
    )
    action_volatility = Quantity[Array](
        "X",
        "E[(R − J)² + γW(s') | s, a]",
        PER_ACTION,
        square_value_size,
        non_negative=True,
        masked=True,
    )
    transformed_value = Quantity[Array](
        "V^λ", "V − λW", PER_STATE, transformed_size, takes_risk_aversion=True
    )
    transformed_action_value = Quantity[Array](
        "Q^λ", "Q − λX", PER_ACTION, transformed_size, takes_risk_aversion=True, masked=True
    )
    transformed_advantage = Quantity[Array](
        "A^λ", "Q^λ − V^λ", PER_ACTION, transformed_size, takes_risk_aversion=True, masked=True
    )
    mean_reward = Quantity[Scalar](
        "J", "the mean of the step reward; (1 − γ) μ0·V", SCALAR, reward_size, kinds=EVERY_KIND
    )
    expected_return = Quantity[Scalar](
        "μ0·V", "the expected return from the start", SCALAR, value_size
    )
    volatility = Quantity[Scalar](
        "ν²",
        "the variance of the step reward; (1 − γ) μ0·W",
        SCALAR,
        square_size,
        non_negative=True,
        kinds=EVERY_KIND,
    )
    objective = Quantity[Scalar](
        "η", "J − λν²", SCALAR, objective_size, takes_risk_aversion=True, kinds=EVERY_KIND
    )
    return_variance = Quantity[Array](
        "Var(G|s)",
        "the variance of the return from each state",
        PER_STATE,
        square_value_size,
        non_negative=True,
    )
    total_return_variance = Quantity[Scalar](
        "σ²",
        "the variance of the return from the start",
        SCALAR,
        square_value_size,
        non_negative=True,
    )
    discounted_distribution = Quantity[Array](
        "d", "(1 − γ) Σ γᵗ Pr(s_t = s)", PER_STATE, unit_size, non_negative=True
    )
    occupancy = Quantity[Array](
        "dπ", "d(s) π(a|s)", PER_ACTION, unit_size, non_negative=True, kinds=EVERY_KIND
    )
    stationary_distribution = Quantity[Array](
        "μ",
        "the one distribution with μP = μ",
        PER_STATE,
        unit_size,
        non_negative=True,
        kinds=ENDLESS,
    )
    long_run_distribution = Quantity[Array](
        "μ∞",
        "the time average from the start",
        PER_STATE,
        unit_size,
        non_negative=True,
        kinds=ENDLESS,
    )
    value_by_time = Quantity[Array](
        "V_t", "(H + 1, S): V from each time on", PER_STATE, value_size, kinds=("horizon",)
    )
    gain = Quantity[Array](
        "g",
        "the long-run reward per step from each state",
        PER_STATE,
        value_size,
        kinds=("average",),
    )
    bias = Quantity[Array](
        "h", "the total of R − g from each state", PER_STATE, value_size, kinds=("average",)
    )
    asymptotic_variance = Quantity[Scalar](
        "σ²∞",
        "lim Var(Σ_{t<n} R)/n; infinite if the start reaches classes of different gain",
        SCALAR,
        square_size,
        non_negative=True,
        kinds=("average",),
    )

    optimality_gaps: Mapping[str, float] = MappingProxyType({})
    """Of an optimum in floats: by how much another policy's quantity could still be higher."""
    _with_entrywise_gaps: tuple[str, ...] = ()

    def __init__(
        self,
        mdp: MDP,
        policy: Any,
        risk_aversion: Any,
        system: System,
        tolerance: float,
        criterion: Criterion | None = None,
        narrow_policy: NarrowNumbers | None = None,
    ) -> None:
        """Takes checked, stored arguments; call `evaluate` instead."""
        self.mdp, self.risk_aversion = mdp, risk_aversion
        self.policy: Array = policy
        self.narrow_policy = narrow_policy
        """Which of the policy's probabilities were given as float32 or float16."""
        self.system, self.tolerance = system, tolerance
        self.certify = self._certifier(policy, criterion)
        self._results: dict[str, Certified] = {}

    def _certifier(self, policy: Array, criterion: Criterion | None) -> Certifier:
        return Certifier(Process.of(self.mdp, self.system), policy, self.tolerance, criterion)

    @property
    def horizon(self) -> int | None:
        """The number of steps that count, or None if all do."""
        return self.certify.criterion.steps

    @property
    def criterion(self) -> str:
        """ "discounted", with or without a horizon, or "average"."""
        return str(self.certify.criterion.keywords["criterion"])

    @property
    def quantities(self) -> dict[str, Quantity[Any]]:
        """The attributes that this criterion has, by name."""
        kind = self.certify.criterion.kind
        return {name: each for name, each in ALL_QUANTITIES.items() if kind in each.kinds}

    def _arguments(self, policy: Array) -> tuple[Any, ...]:
        """Those of an evaluation like this one, for that policy."""
        settings = self.system, self.tolerance, self.certify.criterion, self.narrow_policy
        return self.mdp, policy, self.risk_aversion, *settings

    def error_bound(self, name: str) -> Any:
        """A guaranteed bound on the largest absolute error of a quantity.

        For the result of `optimize`, the bound on what was maximised also covers the true optimum.

        Parameters
        ----------
        name : str
            An attribute, such as "value".

        Returns
        -------
        float or ndarray
            0 if the quantity is exact. A batch or a list of λ has one bound for each member.
        """
        bound = self._certified(_named(name)).bound
        gap = self.optimality_gaps.get(name)
        return math.nextafter(bound + gap, math.inf) if gap else bound

    def noise_level(self, name: str) -> Any:
        """The size up to which an entry of a quantity may be nothing but rounding.

        Parameters
        ----------
        name : str
            An attribute, such as "value".

        Returns
        -------
        float or ndarray
            0 if every entry is within the tolerance of its own size, and else the error bound.
        """
        (result, _, noise), gap = self._certified(_named(name)), self.optimality_gaps.get(name)
        if not gap:
            return noise
        is_entrywise = name in self._with_entrywise_gaps or gap <= self.tolerance * np.min(
            abs(result)
        )
        return 0 if is_entrywise and not noise else self.error_bound(name)

    def with_risk_aversion(self, risk_aversion: Any) -> "Evaluation":
        """The same policy at another λ, with no new solve.

        Parameters
        ----------
        risk_aversion : number or list of numbers
            As for `evaluate`.

        Returns
        -------
        Evaluation
        """
        if self.system is not System.SYMBOLIC and has_symbols(risk_aversion):
            return evaluate(self.mdp, self.policy, risk_aversion, **self.certify.criterion.keywords)
        other = copy(self)
        other.risk_aversion = _read_risk_aversions(risk_aversion, self.system)
        other._results, other.optimality_gaps = {}, {}
        return other

    def to_frame(self, *names: str) -> Any:
        """Quantities as a pandas DataFrame, indexed by the model's labels.

        Parameters
        ----------
        *names : str
            Attributes, or "policy" for its probabilities. By default, the main ones by state, after
            each state's action if the policy is deterministic.

        Returns
        -------
        DataFrame
            With a row for each state, or each state and action if some quantity needs that. A list
            of λ or a batch adds a level to the index.
        """
        columns, axes = table_of(self, names)
        return frame(columns, **axes)

    def _certified(self, quantity: Quantity[Any]) -> Certified:
        known = self._results.get(quantity.name)
        if known is None:
            quantity.require_under(self.certify.criterion)
            if not quantity.takes_risk_aversion:
                known = self._compute(quantity, 0)
            elif isinstance(self.risk_aversion, np.ndarray):
                known = _stacked(
                    [self._compute(quantity, each) for each in self.risk_aversion.tolist()]
                )
            else:
                known = self._compute(quantity, self.risk_aversion)
            if isinstance(known.result, np.ndarray):
                frozen(known.result)
            if quantity.masked:
                known = known._replace(result=mask_unavailable(self.mdp, known.result))
            self._results[quantity.name] = known
        return known

    def _compute(self, quantity: Quantity[Any], risk_aversion: Any) -> Certified:
        try:
            return self.certify(
                quantity.name,
                lambda formulas: quantity.compute(formulas, risk_aversion),
                lambda reward, horizon: quantity.natural_size(reward, horizon, risk_aversion),
                from_start=quantity.axes == SCALAR,
                non_negative=quantity.non_negative,
            )
        except Infinite:
            return Certified(math.inf, 0)

    def __reduce__(self) -> tuple[Any, ...]:
        gaps = {"optimality_gaps": dict(self.optimality_gaps)}
        return type(self), self._arguments(self.policy), gaps

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        attach_gaps(self, state.get("optimality_gaps", {}))

    def __copy__(self) -> "Evaluation":
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __repr__(self) -> str:
        has_mean = self.certify.criterion.has_mean_reward
        names = ["mean_reward", "volatility", "objective"] if has_mean else ["expected_return"]
        try:
            shown = "".join(f", {name}={show(getattr(self, name))}" for name in names)
        except MvexactError:
            shown = ""
        under = f"horizon={self.horizon}, " if self.horizon else ""
        under = "average reward, " if self.criterion == "average" else under
        return f"<Evaluation: {under}risk_aversion={self.risk_aversion}{shown}>"


class BatchEvaluation(Evaluation):
    """Each attribute has a leading axis over the policies; `result[i]` evaluates one of them."""

    def __len__(self) -> int:
        return len(self.policy)

    def __getitem__(self, index: int) -> Evaluation:
        policy = self.policy[index]
        if not len(policy):
            raise InvalidArgument(f"{index} selects none of the {len(self):,} policies; widen it.")
        kind = Evaluation if policy.ndim == 2 else BatchEvaluation
        return kind(*self._arguments(policy))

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

    def _compute(self, quantity: Quantity[Any], risk_aversion: Any) -> Certified:
        def one_by_one(index: int) -> Certified:
            member: Evaluation = self._remembered(index, self[index])
            return member._compute(quantity, risk_aversion)

        if self.system is not System.FLOAT:
            return _stacked([one_by_one(index) for index in range(len(self))])
        from mvexact.compiled import map_on_threads, thread_count

        process = Process.of(self.mdp)
        # Closed classes differ from policy to policy, so what rests on them cannot be stacked.
        criterion = self.certify.criterion
        can_stack = isinstance(criterion, Discounted) and quantity.name not in OF_THE_CHAIN
        if not can_stack or not process.transitions.is_dense:
            return _stacked(map_on_threads(one_by_one, range(len(self))))
        share = len(self) * process.size**2 / thread_count()
        length = math.ceil(min(max(share, _FEWEST_ENTRIES), _MOST_ENTRIES) / process.size**2)

        def together(start: int) -> Certified:
            policies = self.policy[start : start + length]
            fresh = self._certifier(policies, criterion)
            certifier: Certifier = self._remembered((start, length), fresh)
            balls: Any = quantity.compute(certifier.formulas, risk_aversion)
            results, bounds, grades = balls.rounded_rows(self.tolerance)
            noise = np.zeros(len(policies))
            for index in np.flatnonzero(grades < Grade.ENTRYWISE).tolist():
                results[index], bounds[index], noise[index] = one_by_one(start + index)
            return Certified(results, bounds, noise)

        runs = map_on_threads(together, range(0, len(self), length))
        return Certified(*map(np.concatenate, zip(*runs, strict=True)))


def attach_gaps(
    optimum: Evaluation, gaps: dict[str, float], entrywise: tuple[str, ...] = ()
) -> None:
    """Record an optimum's gaps, which have used up half of its tolerance.

    In each entry of the quantities named in `entrywise`, the gap is that small beside the entry.
    """
    optimum._with_entrywise_gaps = entrywise
    if any(gaps.values()):
        optimum.optimality_gaps, optimum.certify.tolerance = gaps, optimum.tolerance / 2


def _named(name: str) -> Quantity[Any]:
    return ALL_QUANTITIES[read_choice(name, "name", list(ALL_QUANTITIES))]


def _stacked(parts: list[Certified]) -> Certified:
    return Certified(*map(np.array, zip(*parts, strict=True)))
