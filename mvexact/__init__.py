"""The ground truth for finite MDPs."""

from typing import TYPE_CHECKING

from mvexact.exports import lazy_exports

if TYPE_CHECKING:
    from mvexact import errors as errors
    from mvexact import estimators as estimators
    from mvexact import examples as examples
    from mvexact import io as io
    from mvexact import plots as plots
    from mvexact import studies as studies
    from mvexact import symbolic as symbolic
    from mvexact import testing as testing
    from mvexact import theory as theory
    from mvexact.errors import MvexactError as MvexactError
    from mvexact.io import from_gymnasium as from_gymnasium
    from mvexact.io import from_mdptoolbox as from_mdptoolbox
    from mvexact.io import from_quantecon as from_quantecon
    from mvexact.io import load as load
    from mvexact.io import load_policy as load_policy
    from mvexact.io import save as save
    from mvexact.io import save_policy as save_policy
    from mvexact.model import features as features
    from mvexact.model.greedy import EpsilonGreedyPolicy as EpsilonGreedyPolicy
    from mvexact.model.mdp import MDP as MDP
    from mvexact.model.softmax import SoftmaxPolicy as SoftmaxPolicy
    from mvexact.simulation import sample as sample
    from mvexact.simulation import to_gymnasium as to_gymnasium
    from mvexact.solvers import risk as risk
    from mvexact.solvers.approximation import approximation_errors as approximation_errors
    from mvexact.solvers.approximation import best_fit as best_fit
    from mvexact.solvers.approximation import ended_states as ended_states
    from mvexact.solvers.approximation import project as project
    from mvexact.solvers.approximation import projection as projection
    from mvexact.solvers.approximation import td_fixed_point as td_fixed_point
    from mvexact.solvers.approximation import td_system as td_system
    from mvexact.solvers.approximation import visit_weights as visit_weights
    from mvexact.solvers.approximation import visited_states as visited_states
    from mvexact.solvers.control import bellman_expectation as bellman_expectation
    from mvexact.solvers.control import bellman_optimality as bellman_optimality
    from mvexact.solvers.control import frontier as frontier
    from mvexact.solvers.control import mvpi as mvpi
    from mvexact.solvers.control import optimize as optimize
    from mvexact.solvers.control import policy_evaluation as policy_evaluation
    from mvexact.solvers.control import policy_iteration as policy_iteration
    from mvexact.solvers.control import value_iteration as value_iteration
    from mvexact.solvers.derivatives import compatible_critic as compatible_critic
    from mvexact.solvers.derivatives import fisher as fisher
    from mvexact.solvers.derivatives import gradient as gradient
    from mvexact.solvers.derivatives import hessian as hessian
    from mvexact.solvers.derivatives import natural_gradient as natural_gradient
    from mvexact.solvers.derivatives import probability_gradient as probability_gradient
    from mvexact.solvers.evaluation import Evaluation as Evaluation
    from mvexact.solvers.evaluation import evaluate as evaluate

_NAMES_BY_HOME = {
    "errors": ["MvexactError"],
    "model.mdp": ["MDP"],
    "model.softmax": ["SoftmaxPolicy"],
    "model.greedy": ["EpsilonGreedyPolicy"],
    "io": [
        "from_gymnasium",
        "from_mdptoolbox",
        "from_quantecon",
        "load",
        "load_policy",
        "save",
        "save_policy",
    ],
    "solvers.evaluation": ["Evaluation", "evaluate"],
    "solvers.approximation": [
        "td_fixed_point",
        "td_system",
        "visit_weights",
        "visited_states",
        "ended_states",
        "project",
        "projection",
        "best_fit",
        "approximation_errors",
    ],
    "solvers.derivatives": [
        "fisher",
        "gradient",
        "hessian",
        "natural_gradient",
        "compatible_critic",
        "probability_gradient",
    ],
    "solvers.control": [
        "frontier",
        "mvpi",
        "optimize",
        "policy_iteration",
        "value_iteration",
        "policy_evaluation",
        "bellman_expectation",
        "bellman_optimality",
    ],
    "simulation": ["sample", "to_gymnasium"],
}
_MODULES = [
    "errors",
    "estimators",
    "examples",
    "io",
    "model.features",
    "plots",
    "solvers.risk",
    "studies",
    "symbolic",
    "testing",
    "theory",
]

__getattr__ = lazy_exports(globals(), _NAMES_BY_HOME, _MODULES)
