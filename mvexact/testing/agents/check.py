"""`check_agent`: does a whole learner, with its collector and buffer, reach the right answers?"""

import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from random import Random
from typing import Any, Literal

import numpy as np

from mvexact.arithmetic.systems import Floats, Mask
from mvexact.errors import InvalidArgument, import_extra
from mvexact.model.validation import read_choice, read_count, read_flag, read_positive
from mvexact.solvers.control import optimize
from mvexact.testing.agents.faults import HUBER, QLearner, faulty_learners
from mvexact.testing.agents.probes import DISCOUNT, MASKS, PROBES, RANDOM_REWARDS, Probe
from mvexact.testing.calls import UnusableAnswer, call
from mvexact.testing.diagnosis import ALSO
from mvexact.testing.optimality import read_optimum
from mvexact.testing.options import depth, documented_check, require_function
from mvexact.testing.trials import Mismatch, Trial, no_answer, wrong_answer
from mvexact.testing.truth import truth_of, without_kernels

_RETRIES = 2
_PROBES_FOR_A_CAUSE = 4
"""On fewer, an unknown bug fits some known fault too easily."""
_CLEAR_GAP = 0.1
"""A policy is judged where the best action is ahead by more than this."""
_RANDOM_SLACK, _STANDARD_ERRORS = 2.5, 4
"""The mean over the random rewards' states may miss by this many tolerances, and is called wrong
only past this many standard errors more."""


@dataclass(frozen=True)
class AgentReport:
    """What `check_agent` showed, when it did not show a bug.

    Attributes
    ----------
    errors : dict
        For each probe, the largest error of a value, or the largest chance of a wrong action.
    notes : tuple of str
        Where the agent misses the truth for a reason that is no bug, such as a Huber loss.
    verdict : {"passed", "inconclusive"}
        Inconclusive if the answers under random rewards were too noisy to judge.
    """

    errors: dict[str, float]
    notes: tuple[str, ...]
    verdict: Literal["passed", "inconclusive"]

    def __repr__(self) -> str:
        return f"<{' '.join([f'{self.verdict} on {len(self.errors)} probes.', *self.notes])}>"


@documented_check
def check_agent(
    train: Callable[..., object],
    quantity: str = "action_value",
    *,
    observations: str = "discrete",
    unavailable_actions: bool = False,
    probes: Iterable[str] | None = None,
    tolerance: float = 0.2,
    seed: int = 0,
) -> AgentReport:
    """Check that a learner finds the optimum of a few tiny models. This needs Gymnasium.

    Parameters
    ----------
    train : callable
        `train(make_env, discount, seed)` trains a new agent on environments from `make_env()`, and
        gives what it learned. It is called once for each probe, and twice more where that is wrong.
        A few thousand steps are enough, if every action is explored.
    quantity : {"action_value", "value", "policy"}
        Q* as (S, A); V* as (S,); or a policy, as (S,) actions or (S, A) probabilities.
    observations : {"discrete", "one_hot"}
        Whether an observation is the state's number, or a float32 vector in a `Box`.
    unavailable_actions : bool
        Whether the agent heeds `info["action_mask"]` or `env.action_masks()`. It adds a probe.
    probes : list of str, optional
        Which to run, of "rewards", "termination", "discount", "maximum", "time_limit",
        "random_rewards" (not for a policy) and "masks". By default, all that apply.
    tolerance : float
        The allowed error of a value. Each fault moves some value by 0.5 or more.
    seed : int
        It fixes the seeds that `train` is given, and those of environments that it does not seed.

    Returns
    -------
    AgentReport
        Each of its `notes` is also given as a warning.

    $raises
    """
    __tracebackhide__ = True
    require_function(train, "train")
    import_extra("gymnasium", "gym")
    quantity = read_choice(quantity, "quantity", ["action_value", "value", "policy"])
    is_one_hot = read_choice(observations, "observations", ["discrete", "one_hot"]) == "one_hot"
    tolerance, random = read_positive(tolerance, "tolerance"), Random(read_count(seed, "seed", 0))
    chosen = _chosen(probes, quantity, read_flag(unavailable_actions, "unavailable_actions"))
    runs = [_Runs(probe, quantity, tolerance) for probe in chosen]
    for run in runs:
        for _ in range(depth()):
            run.add(train, is_one_hot, random.randrange(2**30))
        if not run.passed:
            for _ in range(_RETRIES):
                run.add(train, is_one_hot, random.randrange(2**30))
    excuses = {run: run.excuse() for run in runs if not run.passed}
    notes = tuple(filter(None, excuses.values()))
    if failed := [run for run in excuses if not excuses[run]]:
        raise _mismatch(failed, runs, notes)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    errors = {run.probe.name: run.error for run in runs}
    is_noisy = not all(run.is_huber() for run in excuses)
    return AgentReport(errors, notes, "inconclusive" if is_noisy else "passed")


def _chosen(names: Iterable[str] | None, quantity: str, has_masks: bool) -> list[Probe]:
    # A noisy learner's choice between a lottery and a sure payment shows nothing.
    unfit = {MASKS: not has_masks, RANDOM_REWARDS: quantity == "policy"}
    fitting = {probe.name: probe for probe in PROBES if not unfit.get(probe.name)}
    listed = [names] if isinstance(names, str) else list(fitting if names is None else names)
    if not listed:
        raise InvalidArgument("probes is empty; name at least one, or leave it out.")
    chosen = [fitting[read_choice(name, "a probe", list(fitting))] for name in listed]
    return [probe.with_offers() if quantity == "policy" else probe for probe in chosen]


class _Environments:
    """`make_env`. It can be pickled, and gives each environment its own seed."""

    def __init__(self, probe: Probe, is_one_hot: bool, seed: int) -> None:
        self._probe, self._is_one_hot, self._seed = probe, is_one_hot, seed

    def __call__(self) -> Any:
        from mvexact.testing.agents.environment import ProbeEnvironment

        self._seed += 1
        return ProbeEnvironment(self._probe, self._is_one_hot, self._seed)


class _Runs:
    """What the agent learned on one probe. It is judged by the median over its seeds."""

    def __init__(self, probe: Probe, quantity: str, tolerance: float) -> None:
        self.probe, self.quantity, self._tolerance = probe, quantity, tolerance
        self.arguments: dict[str, Any] = {"probe": probe.name, "mdp": probe.mdp}
        self.arguments |= {"time_limit": probe.time_limit} if probe.time_limit else {}
        self._truth = truth_of(optimize(without_kernels(probe.mdp)), "action_value")
        self._answers: list[Floats] = []

    def add(self, train: Callable[..., object], is_one_hot: bool, seed: int) -> None:
        __tracebackhide__ = True
        mdp, make_env = self.probe.mdp, _Environments(self.probe, is_one_hot, seed)
        self.arguments["seed"] = seed
        try:
            given = {"make_env": make_env, "discount": DISCOUNT, "seed": seed}
            answer = read_optimum(call(train, given, mdp.states, mdp.actions), mdp, self.quantity)
        except UnusableAnswer as fault:
            raise no_answer(self.arguments, fault) from fault.__cause__
        self._answers.append(np.eye(mdp.n_actions)[answer] if answer.dtype == int else answer)

    @property
    def passed(self) -> bool:
        return self.trial().passed

    @property
    def error(self) -> float:
        trial = self.trial()
        return float((abs(trial.found - trial.expected) * np.isfinite(trial.allowed)).max())

    def trial(self, learner: QLearner | None = None) -> Trial:
        """Against the truth, or against what a faulty learner would give."""
        action_values = self._truth if learner is None else learner.action_values(self.probe)
        found, allowed = np.median(self._answers, axis=0), self._tolerance
        expected = (learner or QLearner()).state_values(self.probe, action_values)
        name = f"on the probe {self.probe.name!r}, {self.quantity}"
        if self.quantity == "policy":
            ranked = np.where(self.probe.mdp.available, action_values, -np.inf)
            best: Mask = ranked >= ranked.max(axis=1, keepdims=True) - _CLEAR_GAP
            is_clear = best.sum(axis=1, keepdims=True) == 1
            return Trial(
                name, self.arguments, best.astype(float), found, np.where(is_clear, 0.45, np.inf)
            )
        expected = action_values if self.quantity == "action_value" else expected
        if self.probe.name == RANDOM_REWARDS:  # its states are alike, and each is noisy
            found, allowed = np.array(self._answers)[:, 1:].mean(), _RANDOM_SLACK * allowed
            name, expected = f"{name}'s mean over states 1 to 4", expected[1:].mean()
        return Trial(name, self.arguments, np.asarray(expected), np.asarray(found), allowed)

    def fits(self, learner: QLearner) -> bool:
        trial = self.trial(learner)
        if self.quantity == "policy":  # few choices are judged, so every seed has to agree
            return all(replace(trial, found=each).passed for each in self._answers)
        learned = learner.learned_states(self.probe)
        if self.probe.name == RANDOM_REWARDS and not learned[1:].any():
            return True
        if not learned.all():
            trial = replace(trial, expected=trial.expected[learned], found=trial.found[learned])
        # A fault can add noise of its own, as a bootstrap from a random start does.
        return trial.matches(trial.expected, rounding=0.03)

    def is_huber(self) -> bool:
        """Answers that scatter widely can have that mean by chance."""
        spread = np.array(self._answers)[:, 1:].std(ddof=1)
        return self.fits(HUBER) and bool(spread <= _RANDOM_SLACK * self._tolerance)

    def excuse(self) -> str:
        """Why a miss under random rewards is no bug, if it is none."""
        if self.probe.name != RANDOM_REWARDS:
            return ""
        trial, entries = self.trial(), np.array(self._answers)[:, 1:]
        missed = f"Under random rewards the agent learns {trial.found:.2f} for {trial.expected:g}"
        if self.is_huber():
            return (
                f"{missed}, {1 - trial.found / trial.expected:.0%} too low. A Huber loss gives "
                f"{self.trial(HUBER).expected:.2f}: it fits a number near the median of the "
                "targets, and only a squared loss fits their mean."
            )
        noise = _STANDARD_ERRORS * entries.std(ddof=1) / math.sqrt(entries.size)
        if replace(trial, allowed=trial.allowed + noise).passed:
            return f"{missed}, but too noisily to judge. Lower the step size, or train for longer."
        return ""


def _cause(runs: list[_Runs]) -> str | None:
    """The fewest faults that give the agent's answers on every probe, with or without Huber."""
    for size in (1,) if runs[0].quantity == "policy" else (1, 2):
        named = [
            ALSO.join(causes)
            for causes, learner in faulty_learners(size)
            if all(run.fits(learner) or _fits_robustly(run, learner) for run in runs)
        ]
        if named:
            return ". Or, ".join(dict.fromkeys(named))
    return None


def _fits_robustly(run: _Runs, learner: QLearner) -> bool:
    return run.probe.name == RANDOM_REWARDS and run.fits(replace(learner, huber_width=1))


def _mismatch(failed: list[_Runs], runs: list[_Runs], notes: tuple[str, ...]) -> Mismatch:
    cause = _cause(runs) if len(runs) >= _PROBES_FOR_A_CAUSE else None
    names = [repr(run.probe.name) for run in failed]
    passed = ", ".join(repr(run.probe.name) for run in runs if run.passed)
    lines = [f"It fails on {', '.join(names)}, and passes on {passed or 'none'}."]
    if cause is None:
        lines.append("Too little training or exploration would also give wrong answers.")
    if all(run.probe.name != "rewards" for run in failed):  # or else the fault may mimic Huber
        lines += notes
    mismatch = wrong_answer(failed[0].trial(), cause, "\n".join(lines))
    mismatch.conditions = (f"only on the probe {' or '.join(names)}",) if passed else ()
    return mismatch
