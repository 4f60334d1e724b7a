"""The errors of Ĵ and of the factored estimate of V^λ (Eldowa 2021, chapter 4). u is γ^T."""

from mvexact.theory.claims.record import DERIVED, Claim, Method, Tightness, Verdict

_EXACT = (Method.EXACT,)
_INTERVALS = (Method.INTERVALS,)
_SAMPLED = (Method.INTERVALS, Method.STATISTICAL)

ROWS = (
    Claim(
        "factored-error-identity",
        "V^λ − V̂^λ = (1 + 2λĴ)(V − V̂) − λ(M − M̂) + 2λ(J − Ĵ)(V − J/(1 − γ)) + λ(J − Ĵ)²/(1 − γ)",
        DERIVED,
        Verdict.HOLDS,
        (Method.PROVED, Method.EXACT),
        lemmas=(
            "free j, v(s), m(s); Vlam - ((1 + 2*lam*j)*v - lam*m - lam*j**2/(1 - gamma)) == (1 "
            "+ 2*lam*j)*(V - v) - lam*(M - m) + 2*lam*(J - j)*(V - J/(1 - gamma)) + lam*(J "
            "- j)**2/(1 - gamma)",
        ),
    ),
    Claim(
        "factored-error-decomposition",
        "‖V^λ − V̂^λ‖ ≤ ‖V − V̂‖ + 2λ‖JV − ĴV̂‖ + λ‖M − M̂‖ + λ|J² − Ĵ²|/(1 − γ)",
        "Eldowa 2021, (4.3)",
        Verdict.HOLDS,
        _INTERVALS,
        Tightness.ATTAINED,
    ),
    Claim(
        "cross-term",
        "if |Ĵ| ≤ Rmax, then ‖JV − ĴV̂‖ ≤ Rmax (|J − Ĵ|/(1 − γ) + ‖V − V̂‖)",
        "Eldowa 2021, Lemma 4.1",
        Verdict.HOLDS,
        _INTERVALS,
        Tightness.ATTAINED,
        note="The printed hypothesis on ‖V̂‖ is not needed.",
    ),
    Claim(
        "moments-of-the-estimate",
        "Ĵ has the truncated mean Ḡ, and central moments ζ2/L, ζ3/L² and 3ζ2²/L² + (ζ4 − 3ζ2²)/L³",
        DERIVED,
        Verdict.HOLDS,
        _EXACT,
    ),
    Claim(
        "episode-moments",
        "ζ2 ≤ Rmax², |ζ3| ≤ (4√3/9) Rmax³, ζ4 ≤ (4/3) Rmax⁴",
        "Eldowa 2021, Lemma 4.2",
        Verdict.HOLDS,
        _INTERVALS,
        Tightness.ATTAINED,
    ),
    Claim(
        "episode-moments-sharper",
        "the same, with (1 − u) Rmax for Rmax",
        DERIVED,
        Verdict.HOLDS,
        _INTERVALS,
        Tightness.ATTAINED,
    ),
    Claim(
        "truncation-bias",
        "|J − EĴ| ≤ u Rmax",
        "Eldowa 2021, Lemma 4.3",
        Verdict.HOLDS,
        _EXACT,
        Tightness.ATTAINED,
    ),
    Claim(
        "estimate-error",
        "|J − Ĵ| ≤ Rmax (u + √(2 ln(2/δ)/L)), with probability 1 − δ",
        "Eldowa 2021, Proposition 4.1",
        Verdict.HOLDS,
        _INTERVALS,
        Tightness.ATTAINED,
    ),
    Claim(
        "estimate-error-sharper",
        "the same, with 1 − u before the root; call this ε(δ)",
        DERIVED,
        Verdict.HOLDS,
        _INTERVALS,
        Tightness.ATTAINED,
    ),
    Claim(
        "squared-estimate-bias",
        "|J² − EĴ²| ≤ Rmax² (2u + 1/L)",
        "Eldowa 2021, Lemma 4.4",
        Verdict.HOLDS,
        _EXACT,
        Tightness.ATTAINED,
    ),
    Claim(
        "squared-estimate-bias-sharper",
        "−2u(1 − u) − (1 − u)²/L ≤ (J² − EĴ²)/Rmax² ≤ u(2 − u)",
        DERIVED,
        Verdict.HOLDS,
        _EXACT,
        Tightness.ATTAINED,
    ),
    Claim(
        "variance-of-squared-estimate",
        "Var(Ĵ²) = 4Ḡ²ζ2/L + (2ζ2² + 4Ḡζ3)/L² + (ζ4 − 3ζ2²)/L³",
        "Eldowa 2021, Lemma 4.5",
        Verdict.HOLDS,
        (Method.SYMBOLIC, Method.EXACT),
    ),
    Claim(
        "squared-estimate-spread",
        "Var(Ĵ²) ≤ 15 Rmax⁴/L",
        "Eldowa 2021, proof of Proposition 4.2",
        Verdict.HOLDS,
        _EXACT,
        Tightness.LOOSE,
        note="Var(Ĵ²) itself is tested, as Lemma 4.5.",
    ),
    Claim(
        "squared-estimate-spread-sharper",
        "Var(Ĵ²) ≤ 4 Rmax⁴/L",
        DERIVED,
        Verdict.HOLDS,
        _EXACT,
        Tightness.LOOSE,
        note="Var(Ĵ²) itself is tested, as Lemma 4.5. The constant 1 is a conjecture.",
    ),
    Claim(
        "squared-estimate-error",
        "|J² − Ĵ²| ≤ 2Rmax² (u + √(15/(δL))), with probability 1 − δ",
        "Eldowa 2021, Proposition 4.2",
        Verdict.HOLDS,
        _INTERVALS,
        Tightness.ATTAINED,
        note="Only the truncation term is attained. The root is loose, and says nothing unless"
        " L > 60/δ; Var(Ĵ²) behind it is tested exactly.",
    ),
    Claim(
        "squared-estimate-error-sharper",
        "|J² − Ĵ²| ≤ 2Rmax ε(δ), with probability 1 − δ",
        DERIVED,
        Verdict.HOLDS,
        _INTERVALS,
        Tightness.ATTAINED,
        note="Only the truncation term is attained.",
    ),
    Claim(
        "factored-error",
        "‖V^λ − V̂^λ‖ ≤ (1 + 2λRmax) ξ_v(δ/4) + λξ_m(δ/4) + 4λRmax² (u + √(60/(δL)))/(1 −"
        " γ), with probability 1 − δ",
        "Eldowa 2021, Theorem 4.1",
        Verdict.HOLDS,
        _INTERVALS,
        Tightness.ATTAINED,
        note="It needs neither independence nor clipping. The terms in ξ and u are attained; the "
        "root is loose, and the identity behind it is tested exactly.",
    ),
    Claim(
        "factored-error-sharper",
        "‖V^λ − V̂^λ‖ ≤ (1 + 2λRmax) ξ_v(δ/3) + λξ_m(δ/3) + 4λRmax ε(δ/3)/(1 − γ), with "
        "probability 1 − δ",
        DERIVED,
        Verdict.HOLDS,
        _INTERVALS,
        Tightness.ATTAINED,
        note="The terms in ξ and u are attained.",
    ),
    Claim(
        "pathwise-lstd-error",
        "the error of factored pathwise LSTD is at most an approximation term, an "
        "estimation term and Ĵ's term",
        "Eldowa 2021, Theorem 4.2",
        Verdict.FALSE,
        _SAMPLED,
        Tightness.ATTAINED,
        note="It holds with + for the second ≤, in the path's norm and not μ's, if the state "
        "fixes the reward. Only the approximation term is attained; the estimation term "
        "is loose, and the next row tests what is behind it.",
    ),
    Claim(
        "pathwise-lstd-on-any-path",
        "‖V − V̂‖ ≤ ‖V − Π̂V‖/√(1 − γ²) + ‖Π̂(T̂V − V)‖/(1 − γ), on every path",
        DERIVED,
        Verdict.HOLDS,
        _INTERVALS,
        Tightness.ATTAINED,
    ),
    Claim(
        "pathwise-lstd-error-sharper",
        "a smaller bound than Theorem 4.2's where that holds, and one for any policy and rewards",
        DERIVED,
        Verdict.HOLDS,
        _SAMPLED,
        Tightness.ATTAINED,
    ),
    Claim(
        "pathwise-lstd-sample-size",
        "LT + N = O(ε⁻² ln(1/ε)) samples give an error of ε",
        "Eldowa 2021, §4.5",
        Verdict.CORRECTED,
        (Method.FLOATS,),
        note="The error is the approximation term plus ε, in the path's norm, while v_N stays "
        "away from 0.",
    ),
)
