"""How far the rounding of the inputs can move a mass of the step reward towards a level.

The mass less the level is the mean J of the signal [R ≤ y] − level. Its slack is Σ |x ∂J/∂x| times
x's rounding, over the probabilities, the start, the discount and the level.
"""

from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import middle
from mvexact.arithmetic.systems import Scalar, System
from mvexact.core.average import AverageFormulas
from mvexact.core.evaluation import Evaluation
from mvexact.core.formulas import Formulas
from mvexact.core.horizon import chain_at, stretches
from mvexact.lazy import lazy
from mvexact.solvers.risk.arguments import Level
from mvexact.solvers.risk.rounding import relative_rounding, start_rounding, step_rounding
from mvexact.solvers.risk.timeline import Timeline


class StepSlack:
    def __init__(self, result: Evaluation) -> None:
        self._result, formulas = result, result.certify.formulas
        self._of_steps = step_rounding(formulas.chain, result.narrow_policy)
        self._of_start = start_rounding(formulas.process)
        narrow = result.mdp.narrow_inputs.discount
        self._of_discount = float(relative_rounding(result.mdp.discount, result.system, narrow))

    @lazy
    def _largest(self) -> float:
        result, formulas = self._result, self._result.certify.formulas
        times = [each.start for each in stretches(formulas, result.horizon or 1)[1:]]
        later = (step_rounding(chain_at(formulas, t), result.narrow_policy).max() for t in times)
        return float(max(self._of_steps.max(), self._of_start.max(), self._of_discount, *later))

    def bound(self, formulas: Formulas, level: Level) -> Working:
        """A bound that needs no solve, and spares nearly every mass the exact one."""
        result, lift = self._result, formulas.numbers.lift
        if result.system is not System.FLOAT:
            return lift(0)
        largest = max(self._largest, level.rounding)
        if formulas.criterion.kind == "discounted":
            return 8 * lift(largest) / formulas.process.one_minus_discount
        # In the long run, by the matrix-tree theorem, each state's row counts at most twice.
        return 8 * lift(largest) * (result.horizon or formulas.process.size)

    def at(self, formulas: Formulas, reward: Scalar, level: Level) -> Working:
        """For the mass at this reward and below."""
        lift = formulas.numbers.lift
        if self._result.horizon:
            inputs = lift(self._over_horizon(reward, float(level.value)))
        elif isinstance(formulas, AverageFormulas):
            inputs = self._on_average(formulas, reward)
        else:
            inputs = self._discounted(formulas, reward, lift(level.value))
        return inputs + _moved(formulas, lift(level.value), level.rounding)

    def _discounted(self, formulas: Formulas, reward: Scalar, level: Working) -> Working:
        process, numbers, steps = formulas.process, formulas.numbers, formulas.chain.steps
        signal = numbers.lift(steps.stored_reward <= reward) - level
        means = numbers.scatter(steps.probability * signal, steps.state, process.size)
        values = formulas.resolvent.solve(means)
        start, later = values @ process.initial, values[steps.next_state]
        flows = formulas.state_weights[steps.state] * steps.probability
        advantages = signal + process.discount * later - values[steps.state]
        return (
            flows @ _moved(formulas, advantages, self._of_steps)
            + process.discounted_start @ _moved(formulas, values - start, self._of_start)
            + process.discount * _moved(formulas, flows @ later - start, self._of_discount)
        )

    def _on_average(self, formulas: AverageFormulas, reward: Scalar) -> Working:
        """A step matters by its bias inside a class, and by its gain on the way to one."""
        process, numbers, chain = formulas.process, formulas.numbers, formulas.chain
        steps, closed = chain.steps, chain.structure.closed
        means = process.expect(lambda step: numbers.lift(numbers.export(step.reward) <= reward))
        gains = formulas.value_of(means)
        bias, signal = formulas.bias_of(means, gains), numbers.lift(steps.stored_reward <= reward)
        advantages = signal + bias[steps.next_state] - (gains + bias)[steps.state]
        on_the_way = chain.visits(process.initial, closed) * numbers.lift(~closed)
        rises = gains[steps.next_state] - gains[steps.state]
        inside = formulas.state_weights[steps.state] * _moved(formulas, advantages, self._of_steps)
        before = on_the_way[steps.state] * _moved(formulas, rises, self._of_steps)
        start = _moved(formulas, gains - gains @ process.initial, self._of_start)
        return (inside + before) @ steps.probability + process.initial @ start

    @lazy
    def _timeline(self) -> Timeline:
        return Timeline(self._result, None)

    def _over_horizon(self, reward: Scalar, level: float) -> float:
        """Backwards in time, in plain floats, whose error is a tiny share of the slack."""
        timeline, discount = self._timeline, float(self._result.mdp.discount)
        (values, by_steps, by_discount), weight = np.zeros((3, timeline.size)), 0.0
        for time in reversed(range(self._result.horizon or 0)):
            moves = timeline.moves(time)
            later = discount * np.stack([values, by_steps, by_discount])[:, moves.next_state]
            sums = (timeline.rewards[moves.kind] <= reward) - level + later[0]
            values = moves.mean(sums)
            by_steps = moves.mean(moves.rounding * abs(sums - values[moves.state]) + later[1])
            by_discount, weight = moves.mean(later[0] + later[2]), 1 + discount * weight
        first, initial = timeline.first_states, timeline.initial
        by_start = timeline.start_rounding * abs(values[first] - initial @ values[first])
        of_discount = self._of_discount * (discount < 1) * abs(initial @ by_discount[first])
        return float((initial @ (by_steps[first] + by_start) + of_discount) / weight)


def _moved(formulas: Formulas, slope: Working, share: Any) -> Working:
    """|slope| times the share."""
    return slope * formulas.numbers.lift(np.where(middle(slope) < 0, -share, share))
