"""What the public functions of this package share: the text of their parameters, and advice."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from mvexact.docstrings import documenter
from mvexact.errors import Inaccurate, NotUnique, Undefined

P = ParamSpec("P")
T = TypeVar("T")

_WAYS_OUT = {
    "least_norm": "Keep only features that are independent on the states that keep being visited.",
    "state_weights": "Give the model a start from which runs keep visiting one set of states.",
    "tolerance": "Use mdp.exact().",
}
"""For each argument that a solver may advise, what to say in a function that does not take it."""

_documented = documenter(
    softmax="""
        policy : SoftmaxPolicy
            The policy, whose parameters are θ.""",
    pair_features="""
        features : array_like
            (S, A, K): K features for each state and action.""",
    tabular_features="""
        features : array_like, optional
            (S, K): a row of K features for each state. None is tabular.""",
    episodes="""
        episodes : int
            L, the number of episodes that Ĵ averages.""",
    horizon="""
        horizon : int
            T, the number of steps in each episode.""",
    estimate_sizes="""
        episodes, horizon : int, optional
            Ĵ averages this many separate episodes of this many steps. Without both, J is known.""",
    failure_probability="""
        failure_probability : number
            δ, in (0, 1]: the chance with which the bound may fail.""",
    sharper="""
        sharper : bool
            Give the form derived here, which is never larger than the published one.""",
    state_weights="""
        state_weights : array_like, optional
            (S,): the weights of the norm, in any scale. By default they are `visit_weights`.""",
    step_size="""
        step_size : number
            The constant step size, above 0.""",
    updates="""
        updates : int
            The number of updates of the coefficients.""",
    batch_size="""
        batch_size : int
            The number of steps that one batch averages.""",
    initial_coefficients="""
        initial_coefficients : array_like or number, optional
            (K,): where the learner starts. By default that is 0.""",
    value="""
        value : array_like
            (S,): any estimate of V.""",
    mean_reward="""
        mean_reward : number
            An estimate Ĵ of the mean reward.""",
    critic_estimates="""
        coefficients : array_like, optional
            (K,): the critic's. By default they are its fixed point.
        mean_reward : number, optional
            The Ĵ in the transformed reward. By default it is J.""",
    restart_in_td_error="""
        restart_in_td_error : bool
            Let δ use the state after a restart, in place of the one that the action led to.""",
    recursion_tolerance="""
        tolerance : float
            The largest error of float moments, as a share of the mean-square error, and of its root
            for the bias. A larger error, whether proved or estimated, raises `Inaccurate`.""",
    critic_error="""
        critic_error : number
            A bound on the critic's E‖ω − ω*‖².""",
    accuracy="""
        accuracy : number
            The mean-square error to be reached, above 0.""",
    steps="""
        steps : int
            T, the number of updates.""",
    temperature="""
        temperature : number
            The policy is a softmax of the action values divided by this.""",
    exploration="""
        exploration : number
            ε, the share of the policy that is uniform.""",
    radius="""
        radius : number
            R: the coefficients are kept in the ball of this radius around 0.""",
    bound="""
        Bound
            Its `value`, the terms that add up to it, and the constants behind them.""",
    constants="""
        dict of Constant
            By symbol. Each says whether it is exact, a sound bound or unconfirmed.""",
    moments="""
        Moments
            The target, mean, bias, covariance and mean-square error. Its `error_bound` is None if
            the accuracy of its floats could only be estimated.""",
)


def public(function: Callable[P, T]) -> Callable[P, T]:
    """Fill in the docstring, and let errors advise only the arguments that the function takes."""
    foreign = [name for name in _WAYS_OUT if name not in inspect.signature(function).parameters]

    @wraps(function)
    def wrapped(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            return function(*arguments, **options)
        except (NotUnique, Undefined, Inaccurate) as error:
            if advised := [name for name in foreign if f"{name}=" in str(error)]:
                error.args = (f"{str(error).partition('. ')[0]}. {_WAYS_OUT[advised[0]]}",)
            raise

    return _documented(wrapped)
