"""What the built-in studies share: where they write, and the thesis's settings on any model."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mvexact import estimators, plots
from mvexact.arithmetic.systems import Floats
from mvexact.core.evaluation import Evaluation
from mvexact.errors import NotUnique
from mvexact.model import features
from mvexact.model.mdp import MDP
from mvexact.model.softmax import SoftmaxPolicy
from mvexact.solvers.approximation import visit_weights
from mvexact.studies.runner import run
from mvexact.studies.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Eldowa (2021), section 6.1, for 15 states and rewards of up to 10.
RISK_AVERSIONS = 0, 0.05, 0.07
ITERATIONS = 150
ACTOR_STEP_SIZE = 0.05
CRITIC_STEP_SIZE, CRITIC_BATCH_SIZE = 0.1, 10


@dataclass(frozen=True)
class Study:
    """One request for a built-in study, and the files that it has written."""

    mdp: MDP
    folder: Path
    seed: int
    runs: int | None
    executor: Executor | None
    written: list[Path] = field(default_factory=list)

    def table(
        self,
        name: str,
        function: Callable[..., Any],
        grid: Mapping[str, Any],
        runs: int,
        **fixed: Any,
    ) -> Table:
        """Run a grid, `runs` times unless the request says otherwise."""
        return run(
            function,
            grid,
            fixed=fixed,
            runs=self.runs or runs,
            seed=self.seed,
            path=self.file(f"{name}.csv"),
            executor=self.executor,
        )

    def save(self, figure: "Figure", name: str) -> None:
        plots.save(figure, self.file(f"{name}.png"))

    def file(self, name: str) -> Path:
        self.written.append(self.folder / name)
        return self.written[-1]


def rescaled(mdp: MDP, setting: float) -> float:
    """A λ or an actor's step size that does on this model what it does on rewards of up to 10."""
    return float(f"{setting * 10 / (np.abs(mdp.table.reward).max() or 10):.3g}")


def gaussians(mdp: MDP, centres: int) -> Floats:
    """The thesis's features, stretched over the states in order; a table if that is no larger."""
    if mdp.n_states <= centres + 1:
        return features.tabular(mdp)
    width, positions = 6 * (mdp.n_states - 1) / 14, np.arange(mdp.n_states)
    return features.gaussian(mdp, centres, width, positions=positions, constant=True)


def visit_quantity(mdp: MDP) -> str:
    """The distribution that shows where a policy stays. If episodes end, the long run is empty."""
    return "discounted_distribution" if mdp.table.terminated.any() else "long_run_distribution"


def has_one_long_run(result: Evaluation) -> bool:
    """Whether one long path shows the same visits whatever its luck, as TD and LSTD need."""
    try:
        visit_weights(result)
    except NotUnique:
        return False
    return True


def train(
    mdp: MDP, risk_aversion: float, iterations: int = ITERATIONS, **sampling: Any
) -> estimators.LearnedPolicy:
    """MVAC with the thesis's settings, from the uniform policy."""
    basis = gaussians(mdp, 3)
    return estimators.mvac(
        mdp,
        SoftmaxPolicy.per_action(basis, np.zeros((mdp.n_actions, basis.shape[1]))),
        basis,
        risk_aversion,
        iterations=iterations,
        step_size=rescaled(mdp, ACTOR_STEP_SIZE),
        batch_size=30,
        critic_step_size=CRITIC_STEP_SIZE,
        critic_batch_size=CRITIC_BATCH_SIZE,
        critic_updates=50,
        mean_reward_episodes=70,
        mean_reward_horizon=70,
        **sampling,
    )
