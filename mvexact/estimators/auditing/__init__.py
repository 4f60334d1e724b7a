"""`audit`: the estimators and the identities, checked on one model."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from mvexact.compiled import one_blas_thread
from mvexact.errors import MvexactError
from mvexact.estimators.auditing import averages, identities, learners, steps
from mvexact.estimators.auditing.laws import FALSE_ALARM_RATE
from mvexact.estimators.auditing.rows import Audit, Row, Skipped, attempt
from mvexact.estimators.auditing.setting import Setting
from mvexact.estimators.parameters import documented
from mvexact.model.mdp import MDP

__all__ = ["Audit", "Row", "audit"]


@documented
def audit(
    mdp: MDP,
    policy: Any = None,
    risk_aversion: Any = 0,
    *,
    features: Any = None,
    behaviour: Any = None,
    seed: int = 0,
) -> Audit:
    """Compare each prediction estimator and the gradient estimate with its exact law, enumerate
    TD's update, and check the identities between the closed forms, with `==` on an exact model.

    A check that does not apply, or could not have seen a plain error, is skipped and says why.

    Parameters
    ----------
    $mdp
    $policy
    $risk_aversion
    features : array_like, optional
        (S, K), for the linear learners. By default they get groups of like states.
    behaviour : array_like, SoftmaxPolicy or EpsilonGreedyPolicy, optional
        Also check the estimators that learn about `policy` from this one's episodes.
    $seed

    Returns
    -------
    Audit
        A row for each check, and whether all `passed`.
    """
    setting = Setting(mdp, policy, risk_aversion, features, seed)
    settings = {"": setting}
    if behaviour is not None:
        settings["off-policy "] = Setting(mdp, policy, risk_aversion, features, seed, behaviour)
    rows, notes = [], []
    with one_blas_thread():
        for prefix, each in settings.items():
            found = averages.check_averages(each) + learners.check_learners(each)
            rows += [replace(row, name=prefix + row.name) for row in found]
            with suppress(Skipped, MvexactError):
                notes.append(f"The {prefix}learners follow {each.episodes.description}.")
    notes.append(
        "A learner's numbers are not the model's V^λ: it has its own starts, features and J, and "
        "its runs go from 0 and stop before they settle. Nor is a return that is cut short J."
    )
    notes.append(f"Correct estimators fail with probability {FALSE_ALARM_RATE:g} at most.")
    rows.append(attempt("TD(0) with Decay, replayed", partial(steps.check_decay, setting)))
    rows += identities.check_identities(setting.result)
    return Audit(tuple(rows), FALSE_ALARM_RATE, tuple(notes))
