"""Moments of the return G = Σ γᵗ R_t, to any order, for a finite or infinite horizon.

With U_k(s) = E[Gᵏ | s], one more step gives U_k ← E[(R + γG')ᵏ | s], in which R and the next state
stay inside one expectation. The infinite horizon is that map's fixed point, one solve an order.
"""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from math import comb
from typing import Any, TypeAlias

import numpy as np

from mvexact.arithmetic.budget import budget, has_budget
from mvexact.arithmetic.costs import operation_seconds
from mvexact.arithmetic.numbers import Numbers, Working
from mvexact.arithmetic.ordering import limits, magnitudes, widened
from mvexact.arithmetic.systems import Array, Mask, frozen
from mvexact.core.chain import PolicyChain
from mvexact.core.evaluation import Evaluation
from mvexact.core.formulas import Formulas
from mvexact.core.horizon import chain_at, dense_matrix
from mvexact.core.precision import BRIEF_SECONDS, Undecided
from mvexact.core.process import Steps
from mvexact.core.signals import REWARD
from mvexact.errors import LimitExceeded
from mvexact.linalg.dense import product
from mvexact.linalg.interface import Precision
from mvexact.model.table import mask_of
from mvexact.model.validation import read_count, read_flag
from mvexact.solvers.arguments import is_time_varying, read_single
from mvexact.solvers.risk.arguments import read_return_horizon
from mvexact.solvers.risk.docstrings import documented

MAX_ORDER = 200
MAX_SECONDS = 30.0
"""Estimated from the count and the length of the numbers, never from a clock."""
_HIGH_ORDER = 10
"""Past this, digits are lost to cancellation, which longer solves do not cure."""
_CALL_SECONDS = 1e-5

Signal: TypeAlias = Callable[[Working], Working]
"""What is summed, as a function of the rewards."""


@documented
def return_moments(
    result: Evaluation,
    order: int,
    horizon: int | None = None,
    *,
    central: bool = False,
    per_state: bool = False,
) -> Array:
    """The moments E[Gᵏ] of the return, for k = 0 to `order`.

    Parameters
    ----------
    $result
    order : int
        The highest k, up to 200.
    $horizon
    central : bool
        Whether to give E[(G − E G)ᵏ].
    per_state : bool
        Whether to start from each state in turn, and not from the model's start.

    Returns
    -------
    ndarray
        (order + 1,), or with `per_state` (order + 1, S).

    Examples
    --------
    >>> from mvexact import MDP, evaluate
    >>> coin = MDP.from_outcomes([[[("1/2", 0, 0, False), ("1/2", 0, 1, False)]]], "1/2")
    >>> return_moments(evaluate(coin), 2).tolist()
    [Fraction(1, 1), Fraction(1, 1), Fraction(4, 3)]
    """
    result = read_single(result)
    order, horizon = read_count(order, "order", 0, MAX_ORDER), read_return_horizon(result, horizon)
    if result.horizon and not is_time_varying(result):  # a long horizon needs the endless solves
        result = Evaluation(result.mdp, result.policy, 0, result.system, result.tolerance)
    central, from_start = read_flag(central, "central"), not read_flag(per_state, "per_state")
    levels: dict[Formulas, Working | None] = {}

    def moments_of(formulas: Formulas, order: int, signal: Signal) -> Working:
        raw = raw_moments(formulas, order, horizon, signal)
        return raw @ formulas.process.initial if from_start else formulas.process.visible(raw)

    def moments(formulas: Formulas) -> Working:
        """All orders share one try at each precision level, even if it runs out of budget."""
        if formulas not in levels:
            levels[formulas] = None
            with budget(BRIEF_SECONDS) if has_budget() and order > _HIGH_ORDER else nullcontext():
                raw = moments_of(formulas, order, _less(formulas.reward_offset if central else 0))
            levels[formulas] = _central(formulas.numbers, raw) if central else raw
        if (found := levels[formulas]) is None:
            raise Undecided
        return found

    def extended() -> Formulas:
        formulas = result.certify.at(Precision.EXTENDED)
        return formulas.from_start if from_start else formulas

    @cache
    def collected() -> float:
        """The mean of Σ γᵗ|R_t| within the horizon."""
        numbers = (formulas := extended()).numbers
        totals = moments_of(formulas, 1, lambda reward: numbers.lift(abs(numbers.export(reward))))
        return _largest(totals[1])

    def natural_size(k: int) -> float:
        """By Lyapunov's inequality, the even moment below k bounds the absolute k-th from below."""
        even = (k - 1) // 2 * 2
        spread = _largest(moments(extended())[even]) ** (1 / even) if even else 0.0
        with np.errstate(over="ignore"):
            return float(
                np.float64(spread if central and spread else max(spread, collected())) ** k
            )

    def certified(k: int) -> Any:
        if k == 0 or (k == 1 and central):
            known = np.full(() if from_start else result.mdp.n_states, 1 - k)
            return result.system.convert(known, "")[()]
        return result.certify(
            f"moment {k} of the return",
            lambda formulas: moments(formulas)[k],
            lambda *_: natural_size(k),
            from_start=from_start,
        ).result

    # The highest order is the hardest, so a refusal comes first and names a tolerance for all.
    return frozen(np.array([certified(k) for k in range(order, -1, -1)][::-1]))


def _largest(balls: Working) -> float:
    """What the largest entry is proved to reach, or 0."""
    return max(float(limits(balls)[0].max()), 0.0)


def _less(centre: Working | int) -> Signal:
    return lambda reward: reward - centre


def start_moments(formulas: Formulas, order: int, horizon: int | None) -> tuple[Working, Working]:
    """The mean and the (order + 1,) central moments of the return from the start."""
    formulas, initial = formulas.from_start, formulas.process.initial
    raw = raw_moments(formulas, max(order, 1), horizon, _less(formulas.reward_offset)) @ initial
    mean = raw_moments(formulas, 1, horizon, _less(0))[1] @ initial
    return mean, _central(formulas.numbers, raw)[: order + 1]


def _central(numbers: Numbers, raw: Working) -> Working:
    """Central moments from raw ones, the orders along the first axis."""
    return _shifted(numbers, raw, -raw[1]) if len(raw) > 1 else raw


def _shifted(numbers: Numbers, moments: Working, shift: Working) -> Working:
    """The moments of Y + shift from those of Y, by Pascal's rule."""
    finished = [moments[:1]]
    while len(moments) > 1:
        moments = moments[1:] + moments[:-1] * shift
        finished.append(moments[:1])
    return numbers.concatenate(finished)


def _powers(numbers: Numbers, base: Working, order: int) -> Working:
    """base⁰ to base^order of a vector, as rows."""
    rows = numbers.stack([base * 0 + 1, base])
    while len(rows) <= order:
        rows = numbers.concatenate([rows, rows[1 : order + 2 - len(rows)] * rows[-1]])
    return rows[: order + 1]


def _binomials(numbers: Numbers, k: int) -> Working:
    """A column of C(k, 0) to C(k, k)."""
    return numbers.lift(np.array([[comb(k, j)] for j in range(k + 1)], dtype=object))


def raw_moments(formulas: Formulas, order: int, horizon: int | None, signal: Signal) -> Working:
    """E[(Σ_{t<horizon} γᵗ signal(R_t))ᵏ | s] in working numbers; (order + 1, size).

    Formulas with a horizon of their own may have a rule for each time, and go step by step.
    """
    process, numbers = formulas.process, formulas.numbers
    is_stationary = formulas.criterion.steps is None
    if horizon is None or (horizon and is_stationary and process.mdp.discount == 0):
        return _for_ever(formulas, order, signal)
    if is_stationary and (tail := process.negligible_tail(horizon)):
        reach = np.float64(2 * np.abs(process.table.reward).max() * process.discounted_horizon)
        orders = np.arange(order + 1)[:, None]
        with np.errstate(over="ignore"):
            errors = np.where(_may_be_paid(formulas, signal), 2 * tail * orders * reach**orders, 0)
            return widened(_for_ever(formulas, order, signal), errors)
    moments = numbers.lift((np.arange(order + 1) == 0)[:, None].repeat(process.size, axis=1))
    doubling = (
        horizon.bit_length() * _leap_seconds(formulas, order, moments) if is_stationary else np.inf
    )
    stepping = min(horizon, 2**100) * _step_seconds(formulas, order, moments)
    _require_time(min(doubling, stepping))
    if doubling < stepping:
        return _by_doubling(formulas, moments, horizon, signal)
    discounts = _powers(numbers, process.discount * moments[0][:1], order)
    for done in range(horizon):
        growth = horizon / (done + 1)
        _require_time((horizon - done) * _step_seconds(formulas, order, moments[-1], growth) / 2)
        moments = _one_more_step(
            chain_at(formulas, horizon - 1 - done), discounts * moments, signal
        )
    return moments


def _may_be_paid(formulas: Formulas, signal: Signal) -> Mask:
    steps = formulas.chain.steps
    paying = steps.state[magnitudes(signal(steps.reward))[1] > 0]
    targets = mask_of(paying, formulas.process.size)
    return formulas.chain.structure.leading_to(targets)


def _one_more_step(chain: PolicyChain, later: Working, signal: Signal) -> Working:
    """The moments of signal(R) + Y(s'), given those of Y."""
    process = chain.process
    if not process.has_random_rewards:  # then R and s' are independent, given the action
        paid = signal(process.mean_of(REWARD))
        return chain.average(_shifted(chain.numbers, process.transitions.expect(later), paid))

    def moments(step: Steps) -> Working:
        return _shifted(chain.numbers, later[:, step.next_state], signal(step.reward))

    return chain.average(process.expect(moments))


def _known_terms(formulas: Formulas, later: Working, signal: Signal) -> Working:
    """E[(signal(R) + Y(s'))ᵏ − Y(s')ᵏ | s], given the moments of Y below k."""
    numbers, k = formulas.numbers, len(later)
    binomials = _binomials(numbers, k)[:k]

    def terms(step: Steps) -> Working:
        powers = _powers(numbers, signal(step.reward), k)[:0:-1]
        return (binomials * powers * later[:, step.next_state]).sum(axis=0)

    known, scope = formulas.chain.average(formulas.process.expect(terms)), formulas.chain.scope
    return known if scope is None else known * numbers.lift(scope)


def _for_ever(formulas: Formulas, order: int, signal: Signal) -> Working:
    process, numbers = formulas.process, formulas.numbers
    moments = discounted = numbers.lift(np.ones((1, process.size), dtype=np.int64))
    for k in range(1, order + 1):
        left = 1 - ((k - 1) / order) ** 2
        _require_time(left * _step_seconds(formulas, order, moments[-1], (order / k) ** 2))
        discount = process.discount**k
        is_first = k == 1 or not formulas.criterion.has_mean_reward
        resolvent = formulas.resolvent if is_first else formulas.resolvent_at(discount)
        moment = resolvent.solve(_known_terms(formulas, discounted, signal)).reshape(1, -1)
        moments = numbers.concatenate([moments, moment])
        discounted = numbers.concatenate([discounted, discount * moment])
    return moments


def _by_doubling(formulas: Formulas, moments: Working, horizon: int, signal: Signal) -> Working:
    """A leap of n steps is the matrices E[G_nᵏ; s_n = s' | s]; two of them make one of 2n."""
    numbers, steps, discount = formulas.numbers, formulas.chain.steps, formulas.process.discount
    order, size = len(moments) - 1, formulas.process.size
    powers = _powers(numbers, signal(steps.reward), order)
    leap = numbers.stack(
        [dense_matrix(formulas.chain, powers[k]).reshape(-1) for k in range(order + 1)]
    )
    binomials = [_binomials(numbers, k) for k in range(order + 1)]

    def before(later: Working) -> Working:
        """Σ_j C(k, j) leap[k − j] @ γʲ later[j] for each k, with each matrix as a flat row."""
        later = later * _powers(numbers, discount * binomials[0][0], order)
        sums = []
        for k in range(order + 1):
            left = (binomials[k] * leap[k::-1]).reshape(k + 1, size, size).transpose(1, 0, 2)
            right = later[: k + 1].reshape((k + 1) * size, -1)
            sums.append(product(numbers, left.reshape(size, -1), right).reshape(-1))
        return numbers.stack(sums)

    while horizon:
        _require_time(_leap_seconds(formulas, order, leap[-1], min(horizon, 2**100) / 2))
        horizon, is_odd = divmod(horizon, 2)
        if is_odd:
            moments = before(moments)
        if horizon:
            leap, discount = before(leap), discount * discount
    return moments


def _step_seconds(formulas: Formulas, order: int, latest: Working, growth: float = 1) -> float:
    """`growth` is how many times as long as the `latest` exact numbers the last ones will be."""
    products = (order + 1) * len(formulas.process.table.reward)
    each = operation_seconds(formulas.numbers, latest, growth)
    return (order + 1) * (products * each + 5 * _CALL_SECONDS)


def _leap_seconds(formulas: Formulas, order: int, latest: Working, growth: float = 1) -> float:
    products = (order + 1) * formulas.process.size**3 / 2
    each = operation_seconds(formulas.numbers, latest, growth)
    return (order + 1) * (products * each + 20 * _CALL_SECONDS)


def _require_time(seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise LimitExceeded(
            f"these moments would take more than about {MAX_SECONDS:.0f} seconds. Lower the order, "
            "shorten the horizon or leave it out, or use a float model."
        )
