"""Bounds that need no sampling: Bellman residuals, TD fixed points, the variance of the return."""

from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array, Scalar, show
from mvexact.core.certification import Formula
from mvexact.core.formulas import Formulas
from mvexact.core.signals import REWARD
from mvexact.errors import HypothesisFails
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_count, read_unit_interval
from mvexact.theory.arguments import read_vector
from mvexact.theory.prediction.projection import distance_to_span, independent_columns
from mvexact.theory.reals import Real, above, power, public_bound, real, root
from mvexact.theory.records import SOUND, Bound, brief
from mvexact.theory.setting import Setting


@public_bound
def residual_bound(mdp: MDP, policy: Any = None, *, value: Any, sweeps: int = 0) -> Bound:
    """‖Tⁿf − V‖∞ ≤ γⁿ ‖Tf − f‖∞/(1 − γ), for any estimate f = `value` and n = `sweeps`.

    T is the policy's Bellman operator. Equality holds when f − V is constant.

    Parameters
    ----------
    $mdp
    $policy
    $value
    sweeps : int
        n, the number of times that T is applied to the estimate.

    Returns
    -------
    $bound

    Examples
    --------
    >>> residual_bound(MDP([[[1]]], [1], discount="1/2"), value=[5], sweeps=1).value
    Fraction(3, 2)
    """
    setting = Setting(mdp, policy)
    estimate = read_vector(setting.result, value, "value")
    shrinkage = power(setting.discount, read_count(sweeps, "sweeps", least=0))

    def residual(formulas: Formulas) -> Working:
        process = formulas.process
        f = formulas.numbers.lift(process.padded(estimate))
        return formulas.chain.average(process.backup(process.mean_of(REWARD), f)) - f

    largest = _largest(setting, "the Bellman residual", residual, abs(estimate).max())
    terms = {
        "residual": shrinkage * setting.note("‖Tf − f‖∞", largest) / setting.one_minus_discount
    }
    quantity = f"‖T^{sweeps} f − V‖∞" if sweeps else "‖f − V‖∞"
    return setting.bound(quantity, "Proposition 1.1 and §2.1.5", terms)


@public_bound
def return_variance_bound(mdp: MDP, policy: Any = None) -> Bound:
    """σ² ≤ ν²/(1 − γ)², with equality when the reward is constant along each path.

    Parameters
    ----------
    $mdp
    $policy

    Returns
    -------
    $bound
    """
    setting = Setting(mdp, policy)
    volatility = setting.note("ν²", setting.truth("volatility"))
    return setting.bound("σ²", "§3.1", {"volatility": volatility / setting.one_minus_discount**2})


@public_bound
def td_error_bound(
    mdp: MDP,
    policy: Any,
    features: Any,
    risk_aversion: Any = 0,
    *,
    state_weights: Any = None,
    trace_decay: Any = 0,
) -> Bound:
    """The direct TD(ℓ) fixed point obeys ‖Φω − V^λ‖ ≤ ‖ΠV^λ − V^λ‖/√(1 − κ²).

    Here κ = g(1 − ℓ)/(1 − gℓ) and g = γ√c, where c is the most that one step multiplies a state's
    weight by. The hypothesis is g < 1. TD's default weights have c ≤ 1, which is the published
    bound; the discounted distribution has c ≤ 1/γ.

    Parameters
    ----------
    $mdp
    $policy
    $features
    $risk_aversion
    $state_weights
    $trace_decay

    Returns
    -------
    $bound
    """
    setting = Setting(mdp, policy, risk_aversion)
    weights = setting.read_weights(state_weights)
    columns = independent_columns(mdp, features, weights)
    decay = real(read_unit_interval(trace_decay, "trace_decay", mdp.system))
    g = setting.discount
    if state_weights is not None and mdp.discount != 0:
        growth = setting.note("c", _growth(setting, weights), SOUND)
        if not g * g * growth < 1:
            raise HypothesisFails(
                f"the hypothesis γ²c < 1 fails: one step multiplies a state's weight by c = "
                f"{brief(above(growth))}, so TD need not contract. Leave out state_weights."
            )
        g = g * root(growth)
    kappa = setting.note("κ", g * (1 - decay) / (1 - g * decay))
    distance = distance_to_span(setting.truth("transformed_value"), columns, weights)
    setting.note("‖ΠV − V‖", distance, SOUND)
    terms = {"approximation": distance / root((1 - kappa) * (1 + kappa))}
    is_published = state_weights is None and trace_decay == 0
    return setting.bound("‖Φω − V‖", "§2.1.2" if is_published else "§2.1.2, extended", terms)


def _growth(setting: Setting, weights: Array) -> Real:
    """max (wP)(s)/w(s)."""
    table, weighted = setting.mdp.table, weights != 0
    leaves = weighted[table.pairs // table.shape[1]] & ~weighted[table.next_state]
    leaves &= setting.taken & ~table.terminated
    if leaves.any():
        state = setting.mdp.states[table.next_state[leaves.argmax()]]
        raise HypothesisFails(
            f"the hypothesis γ²c < 1 fails: state {show(state)} has weight 0 but follows a state "
            "with weight. Give it some weight, or leave out state_weights."
        )

    def ratios(formulas: Formulas) -> Working:
        lifted = formulas.numbers.lift(formulas.process.padded(weights))
        kept = np.flatnonzero(weighted)
        return formulas.chain.matrix.advance(lifted)[kept] / lifted[kept]

    return _largest(setting, "the growth of the weights", ratios, 1)


def _largest(setting: Setting, name: str, formula: Formula, size: Scalar) -> Real:
    """The largest absolute entry of a formula, on inputs of that size."""
    found = setting.result.certify(name, formula, lambda reward, _: max(reward, float(size)))
    return real(np.abs(found.result).max(), found.bound)
