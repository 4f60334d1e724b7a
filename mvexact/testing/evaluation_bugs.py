"""The known bugs of code that computes values, distributions and their gradients."""

from collections.abc import Callable
from functools import partial
from itertools import combinations

import numpy as np

from mvexact.arithmetic.systems import Floats
from mvexact.core.quantities import ALL_QUANTITIES
from mvexact.model.mdp import MDP
from mvexact.testing.buggy_evaluator import BuggyEvaluator
from mvexact.testing.criteria import Weighting, problem_bugs
from mvexact.testing.diagnosis import (
    ALSO,
    COMMON_BUGS,
    DISCOUNTED_TWICE,
    LAST_REWARD_DROPPED,
    TERMINATION_IGNORED,
    KnownBug,
    known_bug,
)
from mvexact.testing.trials import Trial
from mvexact.testing.truth import truth_of

_MAX_SWEEPS = 5000
_ROUNDING = "rounding: the plain formulas lose the same digits in float64"
_FACTORS: dict[str, Callable[[float], float]] = {
    "a missing factor 1−γ: the answer is too large": lambda discount: 1 / (1 - discount),
    "an extra factor 1−γ: the answer is too small": lambda discount: 1 - discount,
    "an extra factor γ: the first reward is discounted too": lambda discount: discount,
}
_MISTAKES = {
    "transposed": "a transposed P: rows and columns of the transition matrix are swapped",
    "swaps_state_axes": "a transposed P: transitions is indexed [state, action, next state]",
    "ignores_termination": TERMINATION_IGNORED,
    "averages_outcomes": (
        "rewards averaged before squaring: square each outcome's reward, then average. "
        'If the code handles only R(s, a), pass rewards="action"'
    ),
    "averages_actions": "rewards averaged before squaring, over the policy's actions too",
    "cuts_tail": (
        "the volatility tail is cut at termination: time runs on after an episode ends, "
        "with reward 0, and each such step adds J²"
    ),
    "drops_last_reward": LAST_REWARD_DROPPED,
    "overwrites_repeats": "outcomes with the same next state overwrite each other; add them up",
    "ignores_policy": "the policy is ignored: actions are taken uniformly",
    "moves_uniformly": (
        "states are visited as under the uniform policy, as when a reward is weighted by its own "
        "step's importance ratio alone and not by the product of the ratios so far"
    ),
    "starts_uniformly": "the initial distribution is ignored: the start is uniform",
    "starts_first": "the initial distribution is ignored: the start is the first state",
    "discounts_twice": DISCOUNTED_TWICE,
    "centres_on_return": "a missing factor 1−γ in J: rewards are centred on the expected return",
}
_RELATIVE = known_bug(
    "these are relative values: the first state's value is subtracted from all",
    lambda trial: trial.expected - trial.expected[0],
)


def evaluator_for(trial: Trial, risk_aversion: float, **mistakes: bool) -> BuggyEvaluator:
    mdp, policy = trial.arguments["mdp"], trial.arguments.get("policy")
    return BuggyEvaluator(mdp, policy, risk_aversion, **mistakes)


def wrong_factors(answer: Callable[[Trial], Floats], *causes: str) -> list[KnownBug]:
    """A bug for each wrong factor on what `answer` computes with the mistakes in `causes`."""

    def scaled(factor: Callable[[float], float], trial: Trial) -> Floats:
        return answer(trial) * factor(np.float64(trial.arguments["mdp"].discount))

    return [
        known_bug(ALSO.join([*causes, cause]), partial(scaled, each), parts=(*causes, cause))
        for cause, each in _FACTORS.items()
    ]


def evaluator_bugs(
    answer: Callable[[Trial, BuggyEvaluator], Floats], risk_aversion: float
) -> list[KnownBug]:
    """A bug for each mistake in what `answer` computes, and then for each two of them."""

    def making(*mistakes: str, risk_aversion: float = risk_aversion) -> Callable[[Trial], Floats]:
        switches = dict.fromkeys(mistakes, True)
        return lambda trial: answer(trial, evaluator_for(trial, risk_aversion, **switches))

    bugs = [
        *(known_bug(cause, making(name)) for name, cause in _MISTAKES.items()),
        known_bug("the risk aversion is ignored", making(risk_aversion=0)),
        known_bug("the risk is added, not subtracted", making(risk_aversion=-risk_aversion)),
    ]
    for first, second in combinations(_MISTAKES, 2):
        parts = _MISTAKES[first], _MISTAKES[second]
        bugs.append(known_bug(ALSO.join(parts), making(first, second), parts=parts))
    for name, cause in _MISTAKES.items():
        bugs += wrong_factors(making(name), cause)
    return [
        *COMMON_BUGS,
        *wrong_factors(lambda trial: trial.expected),
        # Otherwise any mistake that has no effect on the case would be blamed for the rounding.
        known_bug(_ROUNDING, making()),
        *(bug._replace(parts=(*bug.parts, _ROUNDING)) for bug in bugs),
    ]


def evaluation_bugs(quantity: str, risk_aversion: float, weighting: Weighting) -> list[KnownBug]:
    def answer(name: str, weighting: Weighting, mdp: MDP, trial: Trial) -> Floats:
        return truth_of(weighting.evaluate(mdp, trial.arguments["policy"], risk_aversion), name)

    def another(name: str, trial: Trial) -> Floats:
        return answer(name, weighting, trial.arguments["mdp"], trial)

    if is_discounted := weighting.kind == "discounted":
        bugs = evaluator_bugs(lambda _, evaluator: evaluator.quantity(quantity), risk_aversion)
    else:
        bugs = COMMON_BUGS + problem_bugs(weighting, partial(answer, quantity), optimizes=False)
    for name in weighting.quantities:
        other = ALL_QUANTITIES[name]
        is_repeat = other.takes_risk_aversion and not risk_aversion  # of a plain quantity
        if name != quantity and other.axes == ALL_QUANTITIES[quantity].axes and not is_repeat:
            bugs.append(known_bug(f"this is {name}, not {quantity}", partial(another, name)))
    if quantity == "value" and is_discounted:
        return bugs + iteration_bugs(BuggyEvaluator.average)
    return [*bugs, _RELATIVE] if quantity == "bias" else bugs


def iteration_bugs(to_values: Callable[[BuggyEvaluator, Floats], Floats]) -> list[KnownBug]:
    """Of the value iteration from 0 in which `to_values` turns action values into values."""

    def nearest_sweep(trial: Trial) -> Floats:
        evaluator = evaluator_for(trial, 0)
        rewards = evaluator.mean(evaluator.rewards)
        onward = evaluator.discount * evaluator.transitions
        sweeps = [to_values(evaluator, rewards)]
        converged = np.min(trial.allowed) / 10
        while len(sweeps) < _MAX_SWEEPS and abs(sweeps[-1] - trial.expected).max() > converged:
            sweeps.append(to_values(evaluator, rewards + onward @ sweeps[-1]))
        return sweeps[int(abs(np.array(sweeps) - trial.found).max(axis=1).argmin())]

    return [
        _RELATIVE,
        known_bug("the iteration stopped before the values converged", nearest_sweep),
    ]
