"""The exact moments of Ĵ, the Monte-Carlo estimate of J (Eldowa 2021, Algorithm 3.1).

Ĵ is the mean of L independent copies of G = (1 − γ) Σ_{t<T} γᵗ R_t. If G has the central moments
ζ2, ζ3 and ζ4, then Ĵ has ζ2/L, ζ3/L² and (ζ4 + 3(L − 1)ζ2²)/L³.
"""

from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from math import comb, prod
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import is_sharp
from mvexact.arithmetic.systems import Array, Scalar, frozen
from mvexact.core.certification import Certified
from mvexact.core.formulas import Formulas
from mvexact.core.process import Process
from mvexact.model.mdp import MDP
from mvexact.solvers.risk.moments import start_moments
from mvexact.theory.arguments import evaluate_one, read_size
from mvexact.theory.interface import public
from mvexact.theory.records import brief
from mvexact.theory.sampling.rounding import flush_to_zero

_LONGEST_TAIL_FOLLOWED = 2000
_SHARP = 1e-15


@dataclass(frozen=True, eq=False, repr=False)
class MeanRewardMoments:
    """The law of Ĵ, to fourth order. Each array holds the orders 0 to 4."""

    target: Scalar
    """J."""
    mean: Scalar
    episode_moments: Array
    """The central moments of one episode's G."""
    central_moments: Array
    error_moments: Array
    """E(Ĵ − J)ᵏ."""
    square_bias: Scalar
    """E Ĵ² − J²."""
    square_variance: Scalar
    """Var(Ĵ²)."""
    square_error: Scalar
    """E(Ĵ² − J²)²."""

    @property
    def bias(self) -> Scalar:
        return self.error_moments.item(1)

    @property
    def variance(self) -> Scalar:
        return self.central_moments.item(2)

    @property
    def mean_square_error(self) -> Scalar:
        return self.error_moments.item(2)

    def __repr__(self) -> str:
        shown = (f"{name}={brief(getattr(self, name))}" for name in ("target", "bias", "variance"))
        return f"<MeanRewardMoments: {', '.join(shown)}>"


@public
def mean_reward_moments(
    mdp: MDP, policy: Any = None, *, episodes: int, horizon: int
) -> MeanRewardMoments:
    """The moments of Ĵ from that many episodes of `horizon` steps, and the bias and variance of Ĵ².

    Parameters
    ----------
    $mdp
    $policy
    $episodes
    $horizon

    Returns
    -------
    MeanRewardMoments
        The mean, bias and variance of Ĵ, its moments to order 4, and the errors of Ĵ².

    Examples
    --------
    >>> coin = MDP.from_outcomes([[[("1/2", 0, 0, False), ("1/2", 0, 1, False)]]], "1/2")
    >>> mean_reward_moments(coin, episodes=5, horizon=2)
    <MeanRewardMoments: target=1/2, bias=-1/8, variance=1/64>
    """
    evaluation = evaluate_one(mdp, policy)
    episodes, horizon = read_size(episodes, "episodes"), read_size(horizon, "horizon")
    law = cache(partial(EstimateLaw, episodes=episodes, horizon=horizon))

    def certified(name: str, degree: int, entrywise: bool = False) -> Certified:
        """A field of this degree in the rewards; of a list of moments, that of this order."""

        def formula(formulas: Formulas) -> Working:
            found = getattr(law(formulas), name)
            return flush_to_zero(found[degree] if name.endswith("moments") else found)

        def size(reward: float, _: float) -> float:
            is_central = name in ("episode_moments", "central_moments")
            return prod([min(reward, _reward_range(mdp)) if is_central else reward] * degree)

        certify = evaluation.certify
        return certify(f"Ĵ's {name}", formula, size, entrywise=entrywise, from_start=True)

    # Asking each moment for digits of its own is slow where one is truly 0. As ζ4 ≥ ζ2², that is
    # worth it if ζ4 lacks them and ζ2 is not 0: then a large mean has cancelled.
    second, fourth = certified("episode_moments", 2), certified("episode_moments", 4)
    has_cancelled = bool(fourth.noise and second.result)

    def stored(name: str, degree: int) -> Scalar:
        result: Scalar = certified(name, degree, entrywise=has_cancelled and degree > 1).result
        return result

    def orders(name: str, known: list[int]) -> Array:
        computed = [stored(name, order) for order in range(len(known), 5)]
        return frozen(np.array([*evaluation.system.convert(known, ""), *computed]))

    return MeanRewardMoments(
        evaluation.mean_reward,
        stored("mean", 1),
        orders("episode_moments", known=[1, 0]),
        orders("central_moments", known=[1, 0]),
        orders("error_moments", known=[1]),
        stored("square_bias", 2),
        stored("square_variance", 4),
        stored("square_error", 4),
    )


class EstimateLaw:
    """What `MeanRewardMoments` holds, in working numbers."""

    def __init__(self, formulas: Formulas, episodes: int, horizon: int) -> None:
        J, lift = formulas.mean_reward, formulas.numbers.lift
        scale = formulas.process.one_minus_discount
        total, central = start_moments(formulas, 4, horizon)
        self.mean = mean = scale * total
        self.episode_moments = [scale**order * central[order] for order in range(5)]
        _, _, second, third, fourth = self.episode_moments
        share = 1 / lift(episodes)
        self.central_moments = one, _, second, third, fourth = (
            lift(1),
            lift(0),
            second * share,
            third * share**2,
            (fourth * share + 3 * (1 - share) * second**2) * share**2,
        )
        bias = mean - J
        if horizon <= _LONGEST_TAIL_FOLLOWED and not is_sharp(bias, _SHARP):
            bias = -_tail(formulas, horizon)
        powers = [one, bias, bias**2, bias**3, bias**4]
        self.error_moments = [
            sum(
                (comb(k, j) * self.central_moments[j] * powers[k - j] for j in range(k + 1)),
                lift(0),
            )
            for k in range(5)
        ]
        self.square_bias = bias * (mean + J) + second
        self.square_variance = 4 * mean * (mean * second + third) + (fourth - second**2)
        self.square_error = self.square_variance + self.square_bias**2


def _reward_range(mdp: MDP) -> float:
    rewards = Process.of(mdp).table.reward
    return float(rewards.max()) - float(rewards.min())


def _tail(formulas: Formulas, horizon: int) -> Working:
    """What the horizon cuts from J. Unlike a difference of means, it keeps its digits if tiny."""
    process = formulas.process
    distribution = next(islice(formulas.chain.distributions(process.initial), horizon, None))
    return process.one_minus_discount * process.discount**horizon * (distribution @ formulas.value)
