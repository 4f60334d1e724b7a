"""What the learners of a softmax policy share: their setting, their memory and their result."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, Mask, System, show
from mvexact.compiled import inlined
from mvexact.core.criteria import criterion_of
from mvexact.core.evaluation import Evaluation, evaluate
from mvexact.core.quantities import QUANTITIES
from mvexact.errors import InvalidArgument, InvalidPolicy
from mvexact.estimators.linear import SparseRows
from mvexact.estimators.mean_reward import add_returns, read_episode_length
from mvexact.estimators.results import Estimate
from mvexact.estimators.rewards import read_objective
from mvexact.estimators.softmax import policy_rows
from mvexact.estimators.task import (
    Runs,
    divergence_limit,
    read_state_features,
)
from mvexact.lazy import lazy
from mvexact.model.features import read_value_coefficients
from mvexact.model.frames import frame
from mvexact.model.mdp import MDP
from mvexact.model.softmax import SoftmaxPolicy
from mvexact.model.validation import read_choice
from mvexact.simulation.episodes import Episodes
from mvexact.simulation.runner import (
    Job,
    Learner,
    Readings,
    RunSpec,
    read_length,
    repeated,
    run_job,
    scratch,
)
from mvexact.simulation.streams import side_stream
from mvexact.simulation.tables import action_table
from mvexact.simulation.walking import Stop
from mvexact.solvers.derivatives import gradient


@dataclass(frozen=True, eq=False, repr=False)
class LearnedPolicy:
    """Independent runs of a policy learner, with the exact truth about where each one went."""

    mdp: MDP
    initial_policy: SoftmaxPolicy
    risk_aversion: float
    parameters: Floats
    """(runs, K): the last iterate."""
    samples: Array
    times: Array | None
    path: Floats | None
    """(runs, len(times), K): the parameters after those episodes or iterations."""
    parts: dict[str, Floats]
    """What else each run ended with, such as its "critic"."""

    @property
    def policies(self) -> Floats:
        """(runs, S, A)."""
        return self.evaluation.policy

    @lazy
    def evaluation(self) -> Evaluation:
        """Of the last iterates, as a batch."""
        return self._evaluate(self.parameters)

    @lazy
    def optimum(self) -> Evaluation:
        """Of the best of all policies, which the softmax family need not hold."""
        from mvexact.solvers.control import optimize

        return optimize(self.mdp, self.risk_aversion)

    @property
    def estimates(self) -> Floats:
        """(runs,): the exact η of each last iterate; at discount 1, its expected return."""
        return np.asarray(getattr(self.evaluation, self._score))

    @property
    def target(self) -> float:
        """The same score of the optimum."""
        return float(getattr(self.optimum, self._score))

    def curve(self, name: str = "objective") -> Floats:
        """An attribute of the exact evaluation, along the path.

        Parameters
        ----------
        name : str
            An attribute of an `Evaluation`, such as "volatility".

        Returns
        -------
        ndarray
            (runs, len(times), ...).
        """
        if self.path is None:
            raise InvalidArgument("these runs kept no path; run them with path=True.")
        found: Floats = getattr(self._along_path, read_choice(name, "name", list(QUANTITIES)))
        return found.reshape(self.path.shape[:2] + found.shape[1:])

    def to_frame(self) -> Any:
        """Each run's last policy as a table.

        Returns
        -------
        pandas.DataFrame
            The "probability" of each action, indexed by the run and the model's labels.
        """
        axes = {"run": range(len(self.samples)), "state": self.mdp.states}
        return frame({"probability": self.policies}, **axes, action=self.mdp.actions)

    @lazy
    def _along_path(self) -> Evaluation:
        return self._evaluate(np.reshape(self.path, (-1, self.parameters.shape[1])))  # type: ignore[arg-type]

    @property
    def _score(self) -> str:
        return "objective" if criterion_of(self.mdp).has_mean_reward else "expected_return"

    def _evaluate(self, parameters: Floats) -> Evaluation:
        policies = self.initial_policy.with_parameters(parameters)
        return evaluate(self.mdp, policies, self.risk_aversion)

    def __repr__(self) -> str:
        runs, count = self.parameters.shape
        return (
            f"<LearnedPolicy: {runs:,} runs of {self.samples.mean():,.0f} samples, "
            f"{count:,} parameters>"
        )


class Actor(NamedTuple):
    """The policies of some runs. Steps are added to `updated`: the parameters, or a gradient."""

    rows: SparseRows
    available: Mask
    parameters: Floats
    updated: Floats
    critic: Floats
    """The coefficients of the values."""
    extra: Floats
    """Shaped like the parameters, for an algorithm that keeps a second such vector."""


class MeanRewardSizes(NamedTuple):
    """The samples behind each iteration's Ĵ. With no episodes, Ĵ stays as it is."""

    episodes: int = 0
    horizon: int = 0
    shared: bool = False


def read_mean_reward_sizes(risk_aversion: float, episodes: Any, horizon: Any) -> MeanRewardSizes:
    if not risk_aversion:
        return MeanRewardSizes()
    return MeanRewardSizes(
        read_length(episodes, "mean_reward_episodes"),
        read_episode_length(horizon, "mean_reward_horizon"),
    )


@inlined
def estimate_centre(table: Any, walker: Any, discount: float, sizes: Any, lanes: Any) -> Any:
    """Ĵ, from episodes of its own, or from those that the walker is about to walk."""
    key, first = walker.key, walker.episodes
    if not sizes.shared:
        key, first = side_stream(key), walker.iterations * sizes.episodes
    last = first + sizes.episodes
    total, steps = add_returns(0.0, table, key, first, last, discount, sizes.horizon, lanes)
    walker.steps += 0 if sizes.shared else steps
    return (1 - discount) * total / sizes.episodes


Begin = Callable[[Runs, Actor], Callable[[Stop], None]]
"""From some runs and their actor, to the function that moves them on."""


class PolicySearch:
    """A softmax policy on a model, with a linear critic: tabular unless there are `features`."""

    def __init__(
        self,
        mdp: MDP,
        policy: Any,
        features: Any,
        risk_aversion: Any,
        horizon: Any = None,
        coefficients: Any = None,
    ) -> None:
        if not isinstance(policy, SoftmaxPolicy) or policy.parameters.ndim > 1:
            raise InvalidPolicy(
                f"policy is {show(policy)}; give one SoftmaxPolicy, such as "
                "SoftmaxPolicy.tabular(np.zeros((S, A)))."
            )
        # A softmax policy may take any action, so its episodes end as the uniform one's do.
        self.source = source = Episodes(mdp, None, horizon)
        self.mdp, self.policy = source.mdp, policy
        self.probabilities = policy.action_probabilities(self.mdp)
        self.objective = read_objective(self.mdp, risk_aversion, source.horizon)
        self.features, self.rows = read_state_features(source, features)
        self.coefficients = read_value_coefficients(
            self.mdp, self.features, coefficients, "coefficients"
        )

    def learn(self, begin: Begin, spec: RunSpec, extra: str | None = None) -> LearnedPolicy:
        """`extra` is the name under which to report `Actor.extra`, if at all."""
        readings, count = self._run(begin, spec, learns=True, extras=int(extra is not None))
        parts = {"critic": readings.final[:, -self.rows.width :]}
        if extra is not None:
            parts[extra] = readings.final[:, count : 2 * count]
        return LearnedPolicy(
            self.mdp,
            self.policy,
            self.objective.risk_aversion,
            *readings.columns(slice(count), (count,)),
            parts,
        )

    def estimate(self, begin: Begin, spec: RunSpec) -> Estimate:
        """The step that would be taken, with the policy held where it is. The target is ∇η."""
        readings, count = self._run(begin, spec, learns=False, extras=0)
        target = partial(gradient, self.mdp, self.policy, self.objective.risk_aversion)
        return Estimate(*readings.columns(slice(count), (count,)), target)

    def _run(self, begin: Begin, spec: RunSpec, learns: bool, extras: int) -> tuple[Readings, int]:
        mdp, rows = self.mdp, policy_rows(self.mdp, self.policy)
        table, available = action_table(mdp, self.source.ended), mdp.available.copy()
        initial = System.FLOAT.convert(self.policy.parameters, "parameters")

        def begin_part(walkers: Array, part: slice) -> Learner:
            count = len(walkers)
            parameters, critic = repeated(initial, count), repeated(self.coefficients, count)
            updated = parameters if learns else scratch(count, rows.width)
            actor = Actor(rows, available, parameters, updated, critic, scratch(count, rows.width))
            own = table._replace(choices=scratch(*available.shape))
            runs = Runs(own, walkers, self.objective, self.rows, scratch(count))
            reported = [updated, *[actor.extra] * extras, critic] if learns else [updated]
            return Learner(begin(runs, actor), lambda: np.hstack(reported))

        limit = np.full(rows.width * (1 + extras), sys.float_info.max)
        if learns:
            size = divergence_limit(self.objective, mdp.table.reward, self.rows, self.coefficients)
            limit = np.append(limit, np.full(self.rows.width, size))
        memory = 3 * rows.width + 6 * self.rows.width
        job = Job(begin_part, len(limit), memory, rows.cost * mdp.n_actions, limit)
        return run_job(job, spec), rows.width
