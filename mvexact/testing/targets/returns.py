"""`check_advantages` and `check_off_policy_returns`: sums over steps, across episodes' ends."""

from collections.abc import Callable, Iterable
from math import inf

from hypothesis import strategies as st

from mvexact.arithmetic.systems import System, show
from mvexact.errors import InvalidArgument
from mvexact.model.validation import (
    read_choice,
    read_count,
    read_flag,
    read_positive,
    read_unit_interval,
)
from mvexact.testing.options import DEFAULT_TOLERANCE, documented_check
from mvexact.testing.rollout import Rollout, without_ends
from mvexact.testing.search import run_check
from mvexact.testing.targets.failures import check_cases
from mvexact.testing.targets.rollout_cases import LONGEST, STEP_COUNTS, RolloutKind
from mvexact.testing.targets.rollout_subjects import RolloutSubject
from mvexact.testing.targets.rollout_truth import OFF_POLICY, ON_POLICY, Target
from mvexact.testing.trials import Arguments

_LAYOUTS = ("time", "time_batch", "batch_time")
_MOST_STEPS = 1_000_000


@documented_check
def check_advantages(
    fn: Callable[..., object],
    quantity: str = "advantage",
    *,
    layout: str = "time",
    discount_per_step: bool = False,
    discount: float | None = None,
    trace_decay: float | None = None,
    steps: int | None = None,
    max_steps: int | None = None,
    termination: bool = True,
    truncation: bool = True,
    rollouts: Rollout | Iterable[Rollout] | st.SearchStrategy[Rollout] | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    examples: int = 100,
    seed: int = 0,
) -> None:
    """Check that a function computes GAE, λ-returns or n-step returns across the ends of episodes.

    Parameters
    ----------
    fn : callable
        `fn(rewards, values, next_values, terminated, truncated, discount, trace_decay)` gives an
        array like the rewards; see `Rollout`. For n-step returns its last argument is n.
    quantity : {"advantage", "lambda_return", "n_step_return"}
        What it gives.
    $rollout_kind
    steps : int, optional
        The only n to try, for an n-step return that has it built in. It is still passed to `fn`.
    rollouts : Rollout, list of Rollout or strategy, optional
        The cases to try, in place of the default ones. An end that the code does not handle is
        taken out of drawn rollouts, and refused in a listed one.
    $tolerance
    $arrays

    $raises
    """
    __tracebackhide__ = True
    target = Target(read_choice(quantity, "quantity", ON_POLICY))
    fixed = {"discount": discount, "trace_decay": trace_decay}
    options = layout, discount_per_step, fixed, max_steps, termination, truncation, tolerance
    subject = _subject(fn, target, *options, steps)
    if rollouts is None:
        cases = subject.cases(examples, seed, spares_slow_code=max_steps is None)
        return check_cases(subject, cases)
    rates = subject.kind.fixed.keys() - {"steps"}
    if layout != "time" or discount_per_step or rates or max_steps is not None:
        raise InvalidArgument(
            "layout=, discount_per_step=, discount=, trace_decay= and max_steps= shape the default "
            "rollouts, but rollouts= replaces those. Leave out one or the other."
        )
    sources = _sources(rollouts, subject.kind.termination, subject.kind.truncation)
    if quantity == "n_step_return":
        counts = st.sampled_from(list(subject.kind.fixed.values()) or STEP_COUNTS)
        drawn = [st.builds(_with_steps, each, counts) for each in sources]
    else:
        drawn = [source.map(Rollout._asdict) for source in sources]
    run_check(drawn, subject.compare, subject.bugs(), examples, seed, subject.difference)
    return subject.warn_of_overwritten_inputs(stacklevel=2)


@documented_check
def check_off_policy_returns(
    fn: Callable[..., object],
    quantity: str = "v_trace",
    *,
    weight_clip: float | None = None,
    trace_clip: float | None = None,
    layout: str = "time",
    discount_per_step: bool = False,
    discount: float | None = None,
    trace_decay: float | None = None,
    max_steps: int | None = None,
    termination: bool = True,
    truncation: bool = True,
    tolerance: float = DEFAULT_TOLERANCE,
    examples: int = 100,
    seed: int = 0,
) -> None:
    """Check that a function computes V-trace, Retrace or per-decision targets.

    With δ the TD error, target − value is w·δ plus γℓc times the same at the next step of the
    episode. V-trace has w = min(ρ̄, ρ) and c = min(c̄, ρ), and per-decision has w = c = ρ. Retrace
    has w = 1, and takes c = min(c̄, ρ) from the next step.

    Parameters
    ----------
    fn : callable
        `fn(rewards, values, next_values, ratios, terminated, truncated, discount, trace_decay)`
        gives the targets. `ratios[t]` is π/b of step t's action. For Retrace, `values[t]` is
        Q(s, a) of that action, and `next_values[t]` the mean of Q under π in the state reached.
    quantity : {"v_trace", "retrace", "per_decision"}
        What it gives.
    weight_clip, trace_clip : float, optional
        ρ̄ and c̄ of the truth, by default 1; `fn` is not passed them. Retrace has only c̄, and
        per-decision neither.
    $rollout_kind
    $tolerance
    $arrays

    $raises
    """
    __tracebackhide__ = True
    quantity = read_choice(quantity, "quantity", OFF_POLICY)

    def clip(level: float | None, name: str, is_used: bool) -> float:
        if level is None:
            return 1 if is_used else inf
        if not is_used:
            raise InvalidArgument(
                f"{name} is {show(level)}, but {quantity} has none. Leave it out."
            )
        return inf if level == inf else read_positive(level, name)

    target = Target(
        quantity,
        clip(weight_clip, "weight_clip", quantity == "v_trace"),
        clip(trace_clip, "trace_clip", quantity != "per_decision"),
    )
    fixed = {"discount": discount, "trace_decay": trace_decay}
    options = layout, discount_per_step, fixed, max_steps, termination, truncation, tolerance
    subject = _subject(fn, target, *options)
    check_cases(subject, subject.cases(examples, seed, spares_slow_code=max_steps is None))


def _subject(
    fn: Callable[..., object],
    target: Target,
    layout: str,
    discount_per_step: bool,
    fixed: dict[str, float | None],
    max_steps: int | None,
    termination: bool,
    truncation: bool,
    tolerance: float,
    steps: int | None = None,
) -> RolloutSubject:
    rates = {
        name: float(read_unit_interval(rate, name, System.FLOAT))
        for name, rate in fixed.items()
        if rate is not None
    }
    if "discount" in rates and discount_per_step:
        raise InvalidArgument("discount= fixes what discount_per_step= varies. Leave one out.")
    if "trace_decay" in rates and target.quantity == "n_step_return":
        raise InvalidArgument("an n-step return has no trace_decay. To fix n, pass steps=.")
    if steps is not None:
        if target.quantity != "n_step_return":
            raise InvalidArgument(
                f'steps is {show(steps)}, but only "n_step_return" has an n. To limit the '
                "length of the rollouts, pass max_steps=."
            )
        rates["steps"] = read_count(steps, "steps", most=_MOST_STEPS)
    kind = RolloutKind(
        read_choice(layout, "layout", _LAYOUTS) != "time",
        read_flag(discount_per_step, "discount_per_step"),
        read_flag(termination, "termination"),
        read_flag(truncation, "truncation"),
        LONGEST if max_steps is None else read_count(max_steps, "max_steps", most=_MOST_STEPS),
        target.quantity,
        rates,
    )
    return RolloutSubject(fn, target, kind, layout == "batch_time", tolerance)


def _sources(
    given: object, termination: bool, truncation: bool
) -> list[st.SearchStrategy[Rollout]]:
    """One strategy, or one for each listed rollout, with only the ends that the code handles."""
    if isinstance(given, st.SearchStrategy):
        return [given.map(lambda each: without_ends(_read(each), not termination, not truncation))]
    several = given if isinstance(given, Iterable) and not isinstance(given, Rollout) else [given]
    listed = [_read(each) for each in several]
    if not listed:
        raise InvalidArgument("rollouts is empty; give at least one, or leave it out.")
    for index, rollout in enumerate(listed):
        for option, is_handled, flags in (
            ("termination", termination, rollout.terminated),
            ("truncation", truncation, rollout.truncated),
        ):
            if flags.any() and not is_handled:
                raise InvalidArgument(
                    f"{option} is False, but rollouts[{index}] has a {option} at step "
                    f"{flags.argmax()}. Leave out the option or that rollout."
                )
    return [st.just(rollout) for rollout in listed]


def _with_steps(rollout: Rollout, steps: int) -> Arguments:
    """The arguments of an n-step return: n takes the place of the trace decay."""
    return dict(zip(Rollout._fields[:-1], rollout, strict=False), steps=steps)


def _read(rollout: object) -> Rollout:
    if not isinstance(rollout, Rollout):
        raise InvalidArgument(f"rollouts holds {show(rollout)}; give a strategy or Rollouts.")
    return rollout.checked()
