"""Reading the arguments that the exact errors and the learning bounds share."""

from typing import Any

from mvexact.arithmetic.systems import Array, System, has_symbols, show
from mvexact.core.criteria import criterion_of
from mvexact.core.evaluation import Evaluation, evaluate
from mvexact.errors import InvalidArgument, InvalidPolicy
from mvexact.model.labelled import by_label
from mvexact.model.mdp import MDP, require_model
from mvexact.model.softmax import SoftmaxPolicy
from mvexact.model.validation import read_count, read_risk_aversion
from mvexact.solvers.derivatives.sensitivities import Derivative

MAX_SIZE = 10**100
MAX_TRIALS = 10**6
"""Of the points that a search visits one by one."""


def evaluate_one(mdp: MDP, policy: Any, risk_aversion: Any = 0) -> Evaluation:
    """`evaluate`, for one policy and one risk aversion."""
    require_model(mdp)
    system = System.SYMBOLIC if has_symbols(risk_aversion) else mdp.system
    evaluation = evaluate(mdp, policy, read_risk_aversion(risk_aversion, system))
    if evaluation.horizon is not None:
        raise InvalidPolicy(
            "policy varies with time; this needs a stationary one, such as policy[0]."
        )
    if evaluation.policy.ndim != 2:
        raise InvalidPolicy(f"policy is a batch of {len(evaluation.policy)}; give one at a time.")
    return evaluation


def evaluate_softmax(mdp: MDP, policy: Any, risk_aversion: Any) -> Evaluation:
    if not isinstance(policy, SoftmaxPolicy):
        raise InvalidPolicy(f"policy is {show(policy)}; this needs a SoftmaxPolicy.")
    return evaluate_one(mdp, policy, risk_aversion)


def read_derivative(mdp: MDP, policy: Any, risk_aversion: Any) -> Derivative:
    """Of η in the parameters of a softmax."""
    evaluation = evaluate_softmax(mdp, policy, risk_aversion)
    criterion_of(mdp).require_mean_reward("Ask gradient for quantity='expected_return'")
    features = policy.compact_features
    if features is not None:
        features = evaluation.system.convert(features, "features")
    return Derivative(evaluation, "objective", features)


def read_vector(evaluation: Evaluation, values: Any, name: str, entry: str = "one number") -> Array:
    """One stored number for each state."""
    states = evaluation.mdp.states
    stored = evaluation.system.convert(by_label(values, name, states), name)
    if stored.shape != (len(states),):
        raise InvalidArgument(
            f"{name} has shape {stored.shape}; give {entry} for each of the {len(states)} states."
        )
    return stored


def is_estimated(episodes: Any, horizon: Any) -> bool:
    """Whether an estimate Ĵ stands in for J."""
    if (episodes is None) != (horizon is None):
        raise InvalidArgument("episodes and horizon describe Ĵ together; give both, or neither.")
    return episodes is not None


def read_size(value: Any, name: str, least: int = 1, most: int = MAX_SIZE) -> int:
    """A number of samples, which the formulas must be able to square and divide by in floats."""
    return read_count(value, name, least, most)
