"""`check_td_update`: is the expected step of a linear TD(0) update the exact one?"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

from mvexact.arithmetic.systems import Floats
from mvexact.estimators.enumeration import enumerate_td_update
from mvexact.model.mdp import MDP
from mvexact.testing import strategies
from mvexact.testing.calls import UnusableAnswer, call, read_answer
from mvexact.testing.diagnosis import (
    DISCOUNTED_TWICE,
    LAST_REWARD_DROPPED,
    TERMINATION_IGNORED,
    known_bug,
)
from mvexact.testing.options import (
    DEFAULT_TOLERANCE,
    SHARE_OF_TERMS,
    documented_check,
    read_tolerance,
    require_function,
)
from mvexact.testing.polynomials import by_termination, regress
from mvexact.testing.search import run_check
from mvexact.testing.trials import Arguments, Trial
from mvexact.testing.truth import without_kernels

_COEFFICIENTS = (0, 1, -1, 2, -0.5, 3)
_STEP_SIZES = (0.5, 0.25, 0.1)
_STEP = (
    "coefficients",
    "features",
    "reward",
    "next_features",
    "terminated",
    "discount",
    "step_size",
)
_REGRESSION_STEPS = 50
_LARGE_REWARD = 1000
"""Large rewards show a clip."""


@documented_check
def check_td_update(
    fn: Callable[..., object],
    *,
    termination: bool = True,
    tolerance: float = DEFAULT_TOLERANCE,
    examples: int = 100,
    seed: int = 0,
) -> None:
    """Check that a function is the linear TD(0) update.

    It is called on every outcome of a model, so its mean is compared with the exact one free of
    sampling noise.

    Parameters
    ----------
    fn : callable
        `fn(coefficients, features, reward, next_features, terminated, discount, step_size)` takes
        one step, with (K,) arrays and plain numbers, and returns the new coefficients or updates
        them in place. A terminated step's `next_features` are not zero: heeding the flag is the
        function's job.
    termination : bool
        Whether steps may terminate.
    $tolerance
    $search

    $raises

    Examples
    --------
    >>> def update(w, x, reward, next_x, terminated, discount, step_size):
    ...     target = reward if terminated else reward + discount * next_x @ w
    ...     return w + step_size * (target - x @ w) * x
    >>> check_td_update(update, examples=10)
    """
    __tracebackhide__ = True
    require_function(fn)
    tolerance = read_tolerance(tolerance)

    def checked(**step: Any) -> Floats:
        count = len(step["coefficients"])
        return read_answer(
            call(fn, step, range(count), in_place=["coefficients"]), (count,), (count, 1)
        ).ravel()

    def compare(arguments: Arguments) -> Trial:
        found, expected = _mean_update(arguments, checked)
        cancelled = SHARE_OF_TERMS * arguments["mdp"].table.reward
        scale = np.abs(np.r_[1, expected, arguments["coefficients"], cancelled]).max()
        return Trial("the mean of new coefficients", arguments, expected, found, tolerance * scale)

    def making(mistake: dict[str, Any], trial: Trial) -> Floats:
        return _mean_update(trial.arguments, partial(_update, **mistake))[0]

    bugs = [known_bug(cause, partial(making, mistake)) for cause, mistake in _MISTAKES]
    models = [
        strategies.mdps(max_states=states, max_actions=actions, termination=termination)
        for states, actions in ((1, 1), (2, 1), (3, 2))
    ]
    models.append(models[0].map(lambda mdp: mdp.map_rewards(lambda paid: _LARGE_REWARD * paid)))
    sources = [each.flatmap(_cases) for each in models]
    run_check(sources, compare, bugs, examples, seed, lambda *_: _difference(checked, termination))


def _difference(update: Callable[..., Floats], termination: bool) -> str | None:
    """From random steps, with each coefficient of each as a row of a regression."""
    random, rows, formulas = np.random.default_rng(0), [], {}
    for terminated in (np.False_, np.True_)[: 1 + termination]:
        for _ in range(_REGRESSION_STEPS):
            w, x, next_x = random.normal(size=(3, 3))
            reward, discount, step_size = map(float, random.uniform([-2, 0.1, 0.1], [2, 1, 1]))
            step: Arguments = dict(
                zip(_STEP, (w, x, reward, next_x, terminated, discount, step_size), strict=True)
            )
            try:
                gap = update(**step) - _update(**step)
            except UnusableAnswer:
                return None
            numbers = {"": 1, "·reward": reward, "·value": x @ w, "·next_value": next_x @ w}
            terms = {"coefficients": w, "step_size·coefficients": step_size * w} | {
                f"step_size{factor}·{name}": step_size * number * vector
                for factor, number in numbers.items()
                for name, vector in (("features", x), ("next_features", next_x))
            }
            rows.append([gap, np.full(3, discount), *terms.values()])
        gaps, discounts, *columns = np.hstack(rows[-_REGRESSION_STEPS:])
        named = dict(zip(terms, columns, strict=True))
        formulas[bool(terminated)] = regress(gaps, 1 + abs(gaps), named, discounts)
    return by_termination(formulas)


@st.composite
def _cases(draw: st.DrawFn, mdp: MDP) -> Arguments:
    policy = draw(strategies.policies(mdp))
    features = draw(strategies.features(mdp, independent=False))
    return {
        "mdp": mdp,
        "policy": policy,
        "features": features,
        "coefficients": draw(strategies.arrays(_COEFFICIENTS, features.shape[1:])).astype(float),
        "step_size": draw(st.sampled_from(_STEP_SIZES)),
    }


def _mean_update(arguments: Arguments, update: Callable[..., Floats]) -> tuple[Floats, Floats]:
    """The mean of `update` over all steps, from equally likely states, and the exact mean."""
    mdp, features = arguments["mdp"], arguments["features"]

    def each_step(steps: Any) -> Floats:
        columns = steps.states, steps.rewards, steps.next_states, steps.terminated
        updated = [
            update(
                coefficients=arguments["coefficients"],
                features=features[state],
                reward=float(reward),
                next_features=features[next_state],
                terminated=np.bool_(terminated),
                discount=mdp.discount,
                step_size=arguments["step_size"],
            )
            for state, reward, next_state, terminated in zip(*columns, strict=True)
        ]
        return np.array(updated)

    exact = arguments | {"mdp": without_kernels(mdp)}
    means = enumerate_td_update(**exact, update=each_step, state_weights=np.ones(mdp.n_states))
    return means.found, means.exact


def _update(
    coefficients: Floats,
    features: Floats,
    reward: float,
    next_features: Floats,
    terminated: bool,
    discount: float,
    step_size: float,
    *,
    bootstrap: Callable[[float, bool], float] = lambda discount, ends: discount * (not ends),
    paid: Callable[[bool], bool] = lambda ends: True,
    direction: Callable[[Floats, Floats, Floats], Floats] = lambda here, later, there: here,
    finish: Callable[[Floats, Floats, float], Floats] = lambda old, step, size: old + size * step,
) -> Floats:
    """TD(0), with the parts that people get wrong open to replacement."""
    later = bootstrap(discount, terminated) * next_features
    error = reward * paid(terminated) + (later - features) @ coefficients
    return finish(coefficients, error * direction(features, later, next_features), step_size)


_MISTAKES: list[tuple[str, dict[str, Any]]] = [
    ("the coefficients never change", {"finish": lambda old, step, size: old}),
    (TERMINATION_IGNORED, {"bootstrap": lambda discount, ends: discount}),
    ("the terminated flag is inverted", {"bootstrap": lambda discount, ends: discount * ends}),
    (DISCOUNTED_TWICE, {"bootstrap": lambda discount, ends: discount**2 * (not ends)}),
    ("the discount is missing", {"bootstrap": lambda discount, ends: not ends}),
    ("the next state's value is never added", {"bootstrap": lambda discount, ends: 0}),
    (LAST_REWARD_DROPPED, {"paid": lambda ends: not ends}),
    (
        "the gradient flows through the target: this is the residual gradient, not TD",
        {"direction": lambda here, later, there: here - later},
    ),
    ("the step follows the next state's features", {"direction": lambda here, later, there: there}),
    ("the sign is flipped", {"finish": lambda old, step, size: old - size * step}),
    ("the step size is ignored", {"finish": lambda old, step, size: old + step}),
    (
        "the step is twice too long, as from a squared loss without its 1/2",
        {"finish": lambda old, step, size: old + 2 * size * step},
    ),
    (
        "this is the change; return the new coefficients",
        {"finish": lambda old, step, size: size * step},
    ),
]
