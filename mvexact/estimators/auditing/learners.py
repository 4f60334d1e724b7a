"""The checks of the estimators that solve for values.

Runs start from 0, and are compared with their exact law after so many episodes, however far that is
from the fixed point. Apart from that, the limit of their exact mean must be the estimator's target.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Floats
from mvexact.estimators.auditing import updates
from mvexact.estimators.auditing.laws import law_of, tested
from mvexact.estimators.auditing.rewards import Payments, payments
from mvexact.estimators.auditing.rows import (
    Row,
    Skipped,
    attempt,
    compared,
    require_finite,
    skip_without_mean_reward,
)
from mvexact.estimators.auditing.setting import Experiment, Setting
from mvexact.estimators.auditing.updates import Change, Walks
from mvexact.estimators.gradient_td import tdc
from mvexact.estimators.least_squares import lstd, lstd_sums
from mvexact.estimators.methods import direct, factored
from mvexact.estimators.results import Prediction
from mvexact.estimators.returns import gradient_monte_carlo, monte_carlo
from mvexact.estimators.task import PredictionTask, Sampling
from mvexact.estimators.temporal_difference import emphatic_td, residual_gradient, td
from mvexact.lazy import lazy

_STEPS_OF_A_RUN, _STEPS_OF_A_ROW = 2**11, 2**23
_BATCH_SIZE, _TRACE_DECAY, _TDC_SPEEDUP = 4, 0.5, 2.0
_MOST_BOOTSTRAPS, _LARGEST_STEP = 4, 0.25
_SOLVED_RUNS = 4
_HARMLESS = 1e-40
"""A share of the step size at which no ratio can blow up a run that is made for its target."""
_RESIDUAL, _DEPENDENT, _SOLVABLE = 1e-9, 1e-12, 1e-6


def check_learners(setting: Setting) -> list[Row]:
    """With a behaviour, those that take one."""
    traced: dict[str, Any] = {"trace_decay": _TRACE_DECAY}
    stepped = partial(_Learner, setting)
    learners = {
        "TD(0)": stepped(td, updates.td),
        "TD(1/2)": stepped(td, partial(updates.td, **traced), traced, lookahead=1.5),
        "mini-batch TD": stepped(td, updates.td, {"batch_size": _BATCH_SIZE}),
        "emphatic TD(1/2)": stepped(
            emphatic_td, partial(updates.td, is_emphatic=True, **traced), traced, lookahead=2
        ),
        "TDC": stepped(tdc, partial(updates.tdc, speedup=_TDC_SPEEDUP)),
        "LSTD": _LeastSquares(setting, lstd, updates.td),
        "pathwise LSTD": _LeastSquares(setting, lstd, updates.td, {"pathwise": True}),
        "direct method, with TD": _Method(setting, direct, updates.td, wrapped=(td,)),
        "factored method, with TD": _Method(setting, factored, updates.td, wrapped=(td,)),
    }
    if setting.behaviour is None:
        first_visits = partial(updates.monte_carlo, first_only=True)
        learners |= {
            "residual gradient": _ResidualGradient(setting, residual_gradient, updates.td),
            "residual gradient, one successor": stepped(
                residual_gradient, updates.naive_residual_gradient, {"successors": 1}
            ),
            "first-visit Monte Carlo": _Table(setting, monte_carlo, first_visits, lookahead=2),
            "every-visit Monte Carlo": _Table(
                setting, monte_carlo, updates.monte_carlo, {"visits": "every"}, lookahead=2
            ),
            "gradient Monte Carlo": stepped(gradient_monte_carlo, updates.monte_carlo, lookahead=2),
        }
    return [
        *(attempt(name, each.check_runs) for name, each in learners.items()),
        *(attempt(f"{name}, in the limit", each.check_limit) for name, each in learners.items()),
    ]


@dataclass
class _Learner:
    """An estimator with some options, and what one episode should do to it."""

    setting: Setting
    estimator: Callable[..., Prediction]
    update: Callable[[Walks, float], Floats]
    options: dict[str, Any] = field(default_factory=dict)
    wrapped: tuple[Any, ...] = ()
    """The estimator inside a method."""
    lookahead: float = 1
    """Roughly the steps of reward in one update."""

    @property
    def batch_size(self) -> int:
        return int(self.options.get("batch_size", 1))

    @lazy
    def experiment(self) -> Experiment:
        if self.batch_size > 1:  # longer episodes would straddle the batches
            return self.setting.single_steps
        if "trace_decay" in self.options and self.setting.episodes.horizon == 1:
            raise Skipped("steps have too many outcomes to list two in a row, as traces need")
        return self.setting.episodes

    @property
    def features(self) -> Floats:
        return self.experiment.features

    @lazy
    def payments(self) -> Payments:
        return payments(self.experiment)

    @lazy
    def scale(self) -> float:
        """The features are divided by this, and the coefficients multiplied."""
        return float(np.abs(self.features).max())

    @lazy
    def walks(self) -> Walks:
        return Walks.of(self.experiment, self.features / self.scale, self.payments.terms)

    @lazy
    def episodes(self) -> int:
        return _BATCH_SIZE * math.ceil(_STEPS_OF_A_RUN / self.experiment.length / _BATCH_SIZE)

    @lazy
    def rate(self) -> float:
        """Any step size has an exact law. With this one values bootstrap, but do not settle, so
        that all of a run's steps count and an error in the step size shows too."""
        experiment, features = self.experiment, self.features / self.scale
        fastest = np.linalg.norm(features * np.sqrt(experiment.weights)[:, None], 2) ** 2
        bootstraps = 1 / max(1 - self.setting.discount, 1 / _MOST_BOOTSTRAPS) / self.lookahead
        largest = _LARGEST_STEP / np.square(features).sum(axis=1).max()
        return float(min(bootstraps / (fastest * _STEPS_OF_A_RUN), largest))

    def change(self, rate: float) -> Change:
        return Change.over(self.experiment.chances, self.update(self.walks, rate))

    def mean_change(self) -> Floats:
        """As the step size goes to 0."""
        return np.tensordot(self.experiment.chances, self.update(self.walks, 0), 1)

    def arguments(self, rate: float) -> dict[str, Any]:
        rate = rate * self.batch_size / self.scale / self.scale
        require_finite(rate, 1 / np.float64(rate))
        extra = {"correction_step_size": _TDC_SPEEDUP * rate} if self.estimator is tdc else {}
        return {"features": self.features, "step_size": rate} | extra

    def run(self, runs: int, seed: int, share: float = 1) -> Prediction:
        """With this share of the step size."""
        experiment, arguments = self.experiment, self.arguments(share * self.rate) | self.options
        if experiment.behaviour is not None:
            arguments["behaviour"] = experiment.behaviour
        return self.estimator(
            *self.wrapped,
            experiment.mdp,
            experiment.policy,
            risk_aversion=self.setting.risk_aversion,
            episodes=self.episodes,
            horizon=experiment.horizon,
            runs=runs,
            seed=seed,
            **arguments,
        )

    def values(self, size: int) -> Floats:
        """(S, size): the states' values as functions of x, in the payments' unit."""
        features, offset = self.features / self.scale, self.payments.offset
        values = np.zeros((len(features), size))
        values[:, : features.shape[1]], values[:, -len(offset) :] = features, offset
        return values

    def check_runs(self, name: str) -> Row:
        """The statistics are the values' size along their exact mean, 1, and each feature."""
        rate, batch_size, unit = self.rate, self.batch_size, self.payments.unit
        mean, squares = updates.moments_after(
            self.change(rate),
            rate * batch_size,
            self.episodes // batch_size,
            self.payments.constants,
            batch_size,
        )
        values, weights = self.values(len(mean)), self.experiment.weights
        directions = values @ mean, np.ones(len(weights)), self.features.T / self.scale
        tests = _unit_vectors(np.vstack(directions), weights)
        law = law_of(tests @ values, mean, squares, unit, rate * _STEPS_OF_A_RUN)

        def draw(runs: int) -> Floats:
            found = self.run(runs, self.setting.next_seed())
            return found.estimates @ (tests if found.features is None else tests @ found.features).T

        detail = f"of {self.episodes:,} episodes from 0"
        return tested(
            name,
            law,
            draw,
            _STEPS_OF_A_ROW / _STEPS_OF_A_RUN,
            detail,
            "size of the unsettled values",
        )

    def check_limit(self, name: str) -> Row:
        """The target must zero the mean step, and attract the mean from 0."""
        change, unit = self.mean_change(), self.payments.unit
        require_finite(change)
        width, values = len(change), self.values(change.shape[1])
        matrix, vector, offset = change[:, :width], change[:, width], values[:, width]
        if not vector.any():
            raise Skipped("no power: the mean stays at 0, which most faults would leave as it is")
        target = self.run(1, 0, _HARMLESS).target_values / unit
        exact = np.linalg.lstsq(values[:, :width], target - offset, rcond=None)[0]
        directions, sizes, _ = np.linalg.svd(matrix)
        basis = directions[:, sizes > _DEPENDENT * sizes[0]]
        moving = basis.T @ matrix @ basis
        limit = values[:, :width] @ basis @ np.linalg.lstsq(moving, -vector @ basis, rcond=None)[0]
        seen = self.experiment.weights > 0
        size = np.abs(target[seen]).max() + np.abs(offset).max()
        detail = "the limit of its exact mean for small steps, against its closed form"
        row = compared(
            name,
            (limit + offset)[seen] * unit,
            target[seen] * unit,
            _RESIDUAL * (size + 1) * unit,
            detail,
            "largest fitted value",
        )
        terms = self.experiment.length * (1 + np.abs(exact).sum() + np.abs(offset).max())
        if row.verdict == "failed" and np.abs(matrix @ exact + vector).max() > _RESIDUAL * terms:
            return row
        if row.verdict == "failed":
            raise Skipped("its equations are too ill-conditioned to solve in plain floats")
        if self.estimator is not lstd and (np.linalg.eigvals(moving).real >= 0).any():
            raise Skipped("its mean step is 0 at the target, but unstable there")
        return row


class _Table(_Learner):
    @lazy
    def experiment(self) -> Experiment:
        return self.setting.tabular_episodes

    @property
    def features(self) -> Floats:
        return self.experiment.table

    def arguments(self, rate: float) -> dict[str, Any]:
        return {"step_size": rate}

    def check_limit(self, name: str) -> Row:
        if not self.experiment.weights.all():
            raise Skipped("its episodes cover only part of the table, so no value can settle")
        return super().check_limit(name)


class _ResidualGradient(_Learner):
    @lazy
    def experiment(self) -> Experiment:
        return self.setting.single_steps

    def change(self, rate: float) -> Change:
        return updates.residual_gradient(self.experiment, self.walks)

    def mean_change(self) -> Floats:
        return self.change(0).mean


class _Method(_Learner):
    """Ĵ has episodes of its own, whose error is part of the law."""

    @lazy
    def payments(self) -> Payments:
        skip_without_mean_reward(self.setting.mdp)
        return payments(self.experiment, self.episodes // 16, self.estimator is factored)

    def arguments(self, rate: float) -> dict[str, Any]:
        horizon, episodes = self.experiment.horizon, self.episodes // 16
        sizes = {"mean_reward_episodes": episodes, "mean_reward_horizon": horizon}
        return super().arguments(rate) | sizes


class _LeastSquares(_Learner):
    """Its solution has no closed law, but the sums that it solves do."""

    def arguments(self, rate: float) -> dict[str, Any]:
        return {"features": self.features}

    def _sums(self, runs: int, seed: int) -> Floats:
        """(runs, K, K + 1): the estimates of D for one episode."""
        experiment, scale = self.experiment, self.scale
        sampling = Sampling(
            None, self.episodes, None, experiment.horizon, runs, seed, False, experiment.behaviour
        )
        problem = experiment.mdp, experiment.policy, self.features, self.setting.risk_aversion
        sums = lstd_sums(PredictionTask(*problem, None, sampling), "pathwise" in self.options)
        units = np.append(np.full(sums.shape[1], -scale), self.payments.unit)
        return np.asarray(sums / units / scale / self.episodes)

    def check_runs(self, name: str) -> Row:
        """The statistics are the sizes of b̂ and Â along their means, and each of their entries."""
        walks, chances, count = self.walks, self.experiment.chances, self.episodes
        usual = last = self.change(0)
        if "pathwise" in self.options:
            cut = walks._replace(ahead=walks.ahead * ~walks.is_last)
            last = Change.over(chances, self.update(cut, 0))
        mean = ((count - 1) * usual.mean + last.mean) / count
        covariance = ((count - 1) * usual.covariance + last.covariance) / count**2
        is_vector = np.arange(mean.shape[1]) == len(mean)
        along = np.array([mean * is_vector, mean * ~is_vector]).reshape(2, -1)
        tests = _unit_vectors(np.vstack([along, np.eye(mean.size)]), np.ones(mean.size))
        unit, mean = self.payments.unit, mean.ravel()
        law = law_of(tests, mean, covariance + np.outer(mean, mean), unit, self.experiment.length)
        row = tested(
            name,
            law,
            lambda runs: (
                self._sums(runs, self.setting.next_seed()).reshape(runs, -1) @ tests.T * unit
            ),
            _STEPS_OF_A_ROW / _STEPS_OF_A_RUN,
            f"of {count:,} episodes, by the sums that they solve",
            "size of b̂, per episode",
        )
        return self._unsolved(name) or row

    def _unsolved(self, name: str) -> Row | None:
        """A failed row, if a run's estimate does not solve its own sums where it could."""
        seed, unit = self.setting.next_seed(), self.payments.unit
        estimates = self.run(_SOLVED_RUNS, seed).estimates * self.scale / unit
        for sums, estimate in zip(self._sums(_SOLVED_RUNS, seed), estimates, strict=True):
            matrix, vector = -sums[:, :-1], sums[:, -1]
            solution = np.linalg.lstsq(matrix, vector, rcond=_SOLVABLE)[0]
            sizes = np.abs(matrix) @ np.abs([solution, estimate]).T
            own, allowed = _RESIDUAL * (1 + sizes.max(axis=0))
            detail = "Âω̂ is not b̂, for the sums of the same run"
            row = compared(name, matrix @ estimate * unit, vector * unit, allowed * unit, detail)
            if row.verdict == "failed" and np.abs(matrix @ solution - vector).max() <= own:
                return row
        return None


def _unit_vectors(rows: Floats, weights: Floats) -> Floats:
    """What measures a function's size along each row, in the weighted norm."""
    norms = np.sqrt(np.square(rows) @ weights)
    return np.asarray(rows * weights / np.where(norms > 0, norms, 1)[:, None])
