"""`prove`: a proof for every finite MDP, a counterexample, or an honest "undecided"."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from mvexact.arithmetic.systems import show
from mvexact.errors import InvalidArgument
from mvexact.io.reading import blamed_on, read_text
from mvexact.model.validation import read_count
from mvexact.symbolic.derivations import Step, read_steps, require_few
from mvexact.symbolic.scope import Scope
from mvexact.symbolic.terms import Claim
from mvexact.symbolic.verdicts import Verdict, decide, of_derivation


def prove(
    claim: str | Claim | Sequence[str | Claim] | PathLike[str], *, free: str = "", seed: int = 0
) -> Verdict:
    """Decide an identity, an inequality or a derivation, for every finite MDP and policy.

    Parameters
    ----------
    claim : str, Claim, list of them, or Path
        In the quantities V, Q, A, M, W, X, Vlam, Qlam, Alam, var, J, nu2, eta and sigma2; gamma,
        lam, Rmax, R, pi and psi; and next(), P(), E(), sum_a(), value(), mean(), start(), grad()
        and abs(). V[b] is V under a policy b, and V[@m] is V in a model m. A chain such as
        a == b == c, several lines, a list, or the Path of a text file is a derivation.
    free : str
        Further names for the text, such as "y, f(s), q(s,a)": any number, any function of states,
        and any function of pairs.
    seed : int
        It fixes the models that are searched for a counterexample.

    Returns
    -------
    Verdict
        "proved", "refuted" or "undecided". It is true only if every step is proved.

    Examples
    --------
    >>> prove("V[b] - V == value[b](A)").verdict
    'proved'
    >>> prove("grad(J) == mean(psi*(Q - f))", free="f(s)").verdict
    'proved'
    >>> prove("eta[b] - eta == mean[b](Alam)").difference
    'lam*(J[b] - J)**2'
    """
    seed = read_count(seed, "seed", least=0)
    steps = _steps(claim, free)
    verdicts = [decide(step.claim, step.scope, seed) for step in steps]
    return verdicts[0] if len(steps) == 1 else of_derivation(steps, verdicts)


def _steps(given: object, free: str) -> list[Step]:
    if isinstance(given, str):
        return read_steps(given, free)
    if isinstance(given, Claim):
        return [Step(given, Scope.of([given.left, given.right]))]
    if isinstance(given, PathLike):
        with blamed_on(Path(given)):
            return read_steps(read_text(Path(given), "a derivation as UTF-8 text"), free)
    if not isinstance(given, list | tuple) or not given:
        raise InvalidArgument(
            f'claim is {show(given)}; give text such as "eta <= J", or compare terms made of the '
            "names in mvexact.symbolic."
        )
    if all(isinstance(each, str) for each in given):
        return read_steps("\n".join(given), free)
    require_few(len(given))
    return [step for each in given for step in _steps(each, free)]
