"""Monte-Carlo experiments so small, or so simple, that the law of Ĵ can be listed."""

from fractions import Fraction
from math import comb

from hypothesis import strategies as st

from verify.cases import Case, cases, coin, shares

MANY = 10**12
small_cases = cases(max_states=3, max_actions=2)
coins = st.builds(coin, shares, shares.filter(lambda discount: discount < 1)).map(Case)
chances = st.sampled_from([Fraction(1, n) for n in (20, 1, 2, 5, 1000, 10**9)])


def estimate_law(case, episodes, horizon):
    """The law of Ĵ. With at most two returns it is binomial, which allows many episodes."""
    one = case.referee.estimate_law(1, horizon)
    if len(one) == 1:
        return one
    if len(one) > 2:
        return case.referee.estimate_law(episodes, horizon)
    (a, p), (b, q) = one.items()
    return {
        (k * a + (episodes - k) * b) / episodes: comb(episodes, k) * p**k * q ** (episodes - k)
        for k in range(episodes + 1)
    }


designs = st.tuples(small_cases, st.integers(1, 3), st.integers(1, 2)) | st.tuples(
    coins, st.integers(1, 100), st.integers(1, 6)
)
"""(case, episodes, horizon)."""
