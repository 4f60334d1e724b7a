"""The critic (Eldowa 2021, chapter 5 and appendix A). u is γ^T."""

from mvexact.theory.claims.record import DERIVED, Claim, Method, Tightness, Verdict

ROWS = (
    Claim(
        "estimate-mean-square-error",
        "E(Ĵ − J)² ≤ Rmax² (u² + 1/L)",
        "Eldowa 2021, Proposition 5.1",
        Verdict.HOLDS,
        (Method.EXACT,),
        Tightness.ATTAINED,
        note="Sharper: (1 − u)²/L for 1/L.",
    ),
    Claim(
        "squared-estimate-mean-square-error-by-moments",
        "E(Ĵ² − J²)² ≤ 4Rmax⁴u² + 4Rmax²ζ2/L + (3ζ2² + 4Rmax|ζ3|)/L² + (ζ4 − 3ζ2²)/L³",
        "Eldowa 2021, Proposition 5.2",
        Verdict.HOLDS,
        (Method.EXACT,),
        Tightness.ATTAINED,
    ),
    Claim(
        "squared-estimate-mean-square-error",
        "E(Ĵ² − J²)² ≤ Rmax⁴ (4u² + 4/L + 7/L² + 5/L³)",
        "Eldowa 2021, Proposition 5.2",
        Verdict.HOLDS,
        (Method.EXACT,),
        Tightness.ATTAINED,
        note="Sharper: 4Rmax⁴ (u² + (1 − u)²/L).",
    ),
    Claim(
        "mixing-constants",
        "max_s TV(δ_s Pᵗ, μ) ≤ κρᵗ for the computed pairs, and ≤ γᵗ for the restart chain",
        "Eldowa 2021, Assumption 5.4",
        Verdict.CORRECTED,
        (Method.EXACT,),
        Tightness.ATTAINED,
        note="The source names one stationary law for several kernels, but each has its own.",
    ),
    Claim(
        "critic-curvature",
        "xᵀAx ≤ −(λ_A/2)‖x‖², with λ_A > 0",
        "Eldowa 2021, section 5.2",
        Verdict.CORRECTED,
        (Method.FLOATS,),
        Tightness.ATTAINED,
        note="Needs Φᵀdiag(μ)Φ ≻ 0: tabular features with a transient state make A singular.",
    ),
    Claim(
        "critic-constants",
        "every step has ‖A_t‖ ≤ C_A and ‖b_t‖ ≤ C_b, and ‖ω*‖ ≤ C_ω, for any |Ĵ| ≤ Rmax",
        "Eldowa 2021, Assumption 5.5",
        Verdict.HOLDS,
        (Method.EXACT,),
        Tightness.ATTAINED,
    ),
    Claim(
        "inverse-norm",
        "‖A⁻¹‖ = 1/σ̄",
        "Eldowa 2021, Lemma A.1",
        Verdict.HOLDS,
        (Method.FLOATS,),
        Tightness.ATTAINED,
    ),
    Claim(
        "square-of-a-sum",
        "|a·b| ≤ (‖a‖² + ‖b‖²)/2, and ‖Σ a_i‖² ≤ n Σ ‖a_i‖²",
        "Eldowa 2021, Lemma A.2",
        Verdict.HOLDS,
        (Method.EXACT,),
        Tightness.ATTAINED,
    ),
    Claim(
        "critic-error-recursion",
        "the mean and covariance of mini-batch TD, with a random Ĵ, follow a linear recursion",
        "after Hu and Syed 2019",
        Verdict.HOLDS,
        (Method.EXACT,),
    ),
    Claim(
        "lstd-covariance",
        "n·Cov(ω̂) of LSTD tends to A⁻¹E[xxᵀ]A⁻ᵀ, with x = φδ + h(s') − h(s)",
        DERIVED,
        Verdict.HOLDS,
        (Method.EXACT,),
        note="Checked against the sum of all autocovariances; the central limit "
        "theorem is assumed.",
    ),
    Claim(
        "critic-error",
        "E‖ω − ω*‖² ≤ 4q‖ω_0 − ω*‖² + (2/λ_A + 2β) 384 (C_A²C_ω² + C_b²) K/(λ_A M) + 2(1 + 2q) "
        "Cφ²ξ_J/σ̄²",
        "Eldowa 2021, Theorem 5.1",
        Verdict.HOLDS,
        (Method.FLOATS,),
        Tightness.LOOSE,
        note="The source takes Cφ = 1. Without that factor, features 1000 times as large give "
        "1.95e-10 against a true 2.43e-9. The exact quantity is critic-error-recursion.",
    ),
    Claim(
        "critic-error-sharper",
        "the same, with the sharper ξ_J; if Ĵ plays no part, with q for 4q and 192 for 384",
        DERIVED,
        Verdict.HOLDS,
        (Method.FLOATS,),
        Tightness.ATTAINED,
        note="Attained only before the first update.",
    ),
    Claim(
        "critic-sample-size",
        "sizes of order 1/ε, and log(1/ε) updates, give E‖ω − ω*‖² ≤ ε",
        "Eldowa 2021, Corollary 5.1.1",
        Verdict.CORRECTED,
        (Method.SYMBOLIC, Method.FLOATS),
        Tightness.LOOSE,
        note="Counts are rounded up to at least 1, M ≥ M_min is imposed, the logarithm in the "
        "updates is at least log 2, and λ = 0 needs no Ĵ. The exact error at the planned sizes "
        "is tested too.",
    ),
)
