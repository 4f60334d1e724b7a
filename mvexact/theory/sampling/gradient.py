"""The exact mean of the Monte-Carlo mean-volatility gradient (Eldowa 2021, Algorithm 3.2).

The estimate is (1 − γ) Σ_t ψ_t Σ_{t≤k<T} γᵏ (R_k − λ(R_k − Ĵ)²). Since E[ψ | s] = 0, an independent
Ĵ enters only through its mean Ḡ. If Ĵ comes from the same L paths, and Δ is one path's normalised
return minus Ḡ, the mean gains (2λ/L) E[Δ·ĝ[R − Ḡ]] − (λ/L²) E[Δ²·ĝ[1]], where ĝ[f] has rewards f.
"""

from typing import Any

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array, System, frozen
from mvexact.core.formulas import Formulas
from mvexact.core.quantities import transformed_size
from mvexact.core.signals import REWARD, squared_deviation
from mvexact.errors import InvalidArgument, LimitExceeded
from mvexact.model.mdp import MDP
from mvexact.model.softmax import SoftmaxPolicy
from mvexact.solvers.risk.moments import start_moments
from mvexact.theory.sampling.arguments import evaluate_softmax, read_size
from mvexact.theory.sampling.jumps import MAX_EXACT_STEPS

MAX_HORIZON = 100_000
MAX_HORIZON_TIMES_STATES = 10**7


def monte_carlo_gradient_mean(
    mdp: MDP,
    policy: SoftmaxPolicy,
    risk_aversion: Any = 0,
    *,
    horizon: int,
    mean_reward_horizon: int | None = None,
    shared_episodes: int | None = None,
) -> Array:
    """The mean of the estimate from paths of `horizon` steps, which tends to ∇η as they lengthen.

    Ĵ has separate paths of `mean_reward_horizon` steps, by default as many; their number does not
    matter. With `shared_episodes`, that many paths give both Ĵ and the gradient.

    >>> bandit = MDP([[[1], [1]]], [[0, 1]], discount="1/2")
    >>> monte_carlo_gradient_mean(bandit, SoftmaxPolicy([[[0], [1]]], [0]), horizon=2)
    array([Fraction(3, 16)], dtype=object)
    """
    evaluation = evaluate_softmax(mdp, policy, risk_aversion)
    horizon = first_horizon = read_size(horizon, "horizon")
    if mean_reward_horizon is not None:
        first_horizon = read_size(mean_reward_horizon, "mean_reward_horizon")
    if shared_episodes is not None:
        shared_episodes = read_size(shared_episodes, "shared_episodes")
        if first_horizon != horizon:
            raise InvalidArgument(
                f"mean_reward_horizon is {first_horizon}, but shared paths have {horizon} steps. "
                "Leave it out."
            )
    features = evaluation.system.convert(policy.features, "features")
    weight = evaluation.risk_aversion

    def formula(formulas: Formulas) -> Working:
        formulas.mean_reward  # noqa: B018 (refuses a discount of 1)
        _require_short(formulas, horizon)
        process, lift = formulas.process, formulas.numbers.lift
        centre = process.one_minus_discount * start_moments(formulas, 1, first_horizon)[0]
        credit = _credit(formulas, lift(weight), centre, horizon, shared_episodes)
        shares = process.visible(formulas.chain.policy * formulas.advantage_of(credit), -2)
        return process.one_minus_discount * (
            shares.reshape(-1) @ lift(features.reshape(-1, features.shape[2]))
        )

    def size(reward: float, steps: float) -> float:
        return transformed_size(reward, steps, weight) * float(abs(features).max())

    return frozen(evaluation.certify("the gradient's mean", formula, size, entrywise=False).result)


def _credit(
    formulas: Formulas, risk_aversion: Working, centre: Working, horizon: int, shared: int | None
) -> Working:
    """Σ_t γᵗ E[what multiplies ψ_t; s_t = s | a_t = a], up to terms that do not depend on a."""
    process, numbers = formulas.process, formulas.numbers
    discount, zeros = process.discount, 0 * process.initial
    rewards = process.mean_of(REWARD) - risk_aversion * process.mean_of(squared_deviation(centre))
    credit, values, first, second, length = 0, zeros, zeros, zeros, numbers.lift(0)
    for fade, mass, past in reversed(_forward(formulas, centre, horizon, shared is not None)):
        later = formulas.process.backup(rewards, values)
        values = formulas.chain.average(later)
        credit = credit + (fade * mass)[:, None] * later
        if shared is None:
            continue
        # With F = Σ γᵏ(R − Ḡ) over the steps that remain, Δ = past + (1 − γ)γᵗF.
        mean = formulas.process.backup(process.mean_of(REWARD) - centre, first)
        square = process.expect(
            lambda step, first=first, second=second: (  # type: ignore[misc]
                (step.reward - centre)
                * (step.reward - centre + 2 * discount * first[step.next_state])
                + discount**2 * second[step.next_state]
            )
        )
        first, second, length = (
            formulas.chain.average(mean),
            formulas.chain.average(square),
            1 + discount * length,
        )
        lever = process.one_minus_discount * fade
        linear, quadratic = past[:, None] * mean, (lever * mass)[:, None] * square
        gain = 2 * (linear + quadratic) - length * lever * (2 * linear + quadratic) / shared
        credit = credit + risk_aversion * fade / shared * gain
    return credit


def _forward(
    formulas: Formulas, centre: Working, horizon: int, with_past: bool
) -> list[tuple[Working, Working, Working]]:
    """At each time: γᵗ, the law of the state, and E[the part of Δ that is settled; s_t = s]."""
    process, numbers, moves = formulas.process, formulas.numbers, formulas.chain.steps
    gains = process.one_minus_discount * moves.probability * (moves.reward - centre)
    fade, mass = numbers.lift(1), process.initial
    past, history = -(process.discount**horizon * centre) * mass, []
    for _ in range(horizon):
        history.append((fade, mass, past))
        if with_past:
            earned = numbers.scatter(gains * mass[moves.state], moves.next_state, process.size)
            past = formulas.chain.matrix.advance(past) + fade * earned
        fade, mass = fade * process.discount, formulas.chain.matrix.advance(mass)
    return history


def _require_short(formulas: Formulas, horizon: int) -> None:
    limit = min(MAX_HORIZON, MAX_HORIZON_TIMES_STATES // formulas.process.size)
    if formulas.numbers.system is not System.FLOAT:
        limit = min(limit, MAX_EXACT_STEPS)
    if horizon > limit:
        raise LimitExceeded(
            f"horizon is {horizon:,}, past the limit of {limit:,} for this model in "
            f"{formulas.numbers.system.value} numbers. `gradient` gives the mean for endless paths."
        )
