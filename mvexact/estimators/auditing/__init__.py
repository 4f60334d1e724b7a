"""`audit`: the estimators and the identities, checked on one model."""

from functools import partial
from typing import Any

from mvexact.estimators.auditing import averages, identities, learners
from mvexact.estimators.auditing.rows import FALSE_ALARM_RATE, Audit, Row, attempt
from mvexact.estimators.auditing.setting import Setting
from mvexact.estimators.parameters import documented
from mvexact.model.mdp import MDP

__all__ = ["Audit", "Row", "audit"]


@documented
def audit(
    mdp: MDP, policy: Any = None, risk_aversion: Any = 0, *, features: Any = None, seed: int = 0
) -> Audit:
    """Run each prediction estimator and the gradient estimate against its exact target, enumerate
    TD's update, and check the identities between the closed forms, with `==` on an exact model.

    A check that does not apply, or could not have seen a plain error, is skipped and says why.

    Parameters
    ----------
    $mdp
    $policy
    $risk_aversion
    features : array_like, optional
        (S, K), for the linear learners. By default they get a table, or groups of like states.
    $seed

    Returns
    -------
    Audit
        A row for each check, and whether all `passed`.
    """
    setting = Setting(mdp, policy, risk_aversion, features, seed)
    rows = (
        attempt("Monte-Carlo J", partial(averages.check_mean_reward, setting)),
        attempt("TD(0) update, enumerated", partial(averages.check_td_update, setting)),
        *learners.check_learners(setting),
        attempt("Monte-Carlo gradient", partial(averages.check_gradient, setting)),
        *identities.check_identities(setting.result),
    )
    return Audit(rows, FALSE_ALARM_RATE, setting.notes)
