"""The actor (Eldowa 2021, chapter 5 and appendix B). docs/theory.md has the constants."""

from mvexact.theory.claims.record import DERIVED, Claim, Method, Tightness, Verdict

ROWS = (
    Claim(
        "td-error-gives-the-gradient",
        "∇η = E_d[ψ(Q^λ − V^λ)], and E_d[δψ] = ∇η + γ E_d[ψ·P(Φω − V^λ)]",
        "Eldowa 2021, (5.1)",
        Verdict.HOLDS,
        (
            Method.PROVED,
            Method.EXACT,
        ),
        lemmas=(
            "grad(eta) == mean(psi*(Qlam - Vlam))",
            "free f(s); mean(psi*(R - lam*(R - J)**2 + gamma*next(f) - f)) == grad(eta) "
            "+ gamma*mean(psi*P(next(f - Vlam)))",
        ),
    ),
    Claim(
        "restart-in-td-error",
        "δ may use the state after the restart, and E_d[δψ] is still ∇η",
        "Xu, Wang and Liang 2020, as Eldowa 2021 describes it",
        Verdict.FALSE,
        (Method.EXACT,),
        note="With an exact critic the mean is γ∇η + (1 − γ) E_d[ψR^λ]. On two states it is −1/32 "
        "where ∇η is 1/32.",
    ),
    Claim(
        "actor-batch-recursion",
        "the mean and covariance of the actor's batch follow a linear recursion",
        DERIVED,
        Verdict.HOLDS,
        (Method.EXACT,),
    ),
    Claim(
        "softmax-constants",
        "a softmax has ‖ψ‖ ≤ D, ψ is D²/4-Lipschitz, and π is D/4-Lipschitz in total variation",
        DERIVED,
        Verdict.HOLDS,
        (Method.INTERVALS,),
        Tightness.ATTAINED,
    ),
    Claim(
        "occupancy-is-lipschitz",
        "TV(dπ, d'π') ≤ C_d ‖θ − θ'‖, with C_d = Cπ (1 + ⌈log_ρ(1/κ)⌉ + 1/(1 − ρ))",
        "Eldowa 2021, Lemma B.1",
        Verdict.FALSE,
        (Method.INTERVALS,),
        Tightness.ATTAINED,
        note="With κ = 0.53 and ρ = 0.8 that is 4Cπ, and two states reach 4.98Cπ. C_d = Cπ/(1 − γ) "
        "holds, with no mixing assumption.",
    ),
    Claim(
        "mean-reward-is-lipschitz",
        "|J − J'| ≤ 2Rmax (C_d + Cπ) ‖θ − θ'‖",
        "Eldowa 2021, Lemma B.2",
        Verdict.CORRECTED,
        (Method.INTERVALS,),
        Tightness.ATTAINED,
        note="Needs the corrected C_d. Sharper, and attained: C_d times the range of the rewards.",
    ),
    Claim(
        "action-value-is-lipschitz",
        "|Q^λ − Q^λ'| ≤ (2C_d Rλmax + 4λL_J Rmax)/(1 − γ) ‖θ − θ'‖",
        "Eldowa 2021, Lemma B.3",
        Verdict.CORRECTED,
        (Method.INTERVALS,),
        Tightness.LOOSE,
        note="Needs the corrected C_d. Q^λ itself is compared exactly.",
    ),
    Claim(
        "gradient-is-lipschitz",
        "‖∇η − ∇η'‖ ≤ ((2CψC_d + Lψ) Rλmax/(1 − γ) + CψL_Q) ‖θ − θ'‖",
        "Eldowa 2021, Lemma B.4",
        Verdict.CORRECTED,
        (Method.INTERVALS,),
        Tightness.LOOSE,
        note="Needs the corrected C_d. The exact quantity is hessian-of-mean-volatility.",
    ),
    Claim(
        "one-step-of-ascent",
        "(α/2 − 2L_ηα²)‖∇η‖² ≤ η(θ + αv) − η(θ) + (α/2 + 2L_ηα²)‖v − ∇η‖²",
        "Eldowa 2021, Proposition 5.3",
        Verdict.HOLDS,
        (Method.FLOATS,),
        Tightness.ATTAINED,
        note="Sharper: α v·∇η ≤ η(θ + αv) − η(θ) + L_ηα²‖v‖²/2.",
    ),
    Claim(
        "actor-bias",
        "‖g − ∇η‖² ≤ 4Cψ²ξ(θ)",
        "Eldowa 2021, proof of Proposition 5.4",
        Verdict.HOLDS,
        (Method.EXACT,),
        Tightness.LOOSE,
        note="Sharper: γ/4 for 4. The exact quantity is td-error-gives-the-gradient.",
    ),
    Claim(
        "actor-noise",
        "E‖v̂ − g‖² ≤ 8Cψ² (Rλmax + 2CφC_ω)²/((1 − γ)B)",
        "Eldowa 2021, (5.12)",
        Verdict.HOLDS,
        (Method.FLOATS,),
        Tightness.LOOSE,
        note="The exact quantity is actor-batch-recursion.",
    ),
    Claim(
        "gradient-estimate-error",
        "E‖v̂ − ∇η‖² ≤ Cψ² (24(Rλmax + 2CφC_ω)²/((1 − γ)B) + 48λ²Rmax²E(Ĵ − J)² + 12λ²E(Ĵ² − "
        "J²)² + 24Cφ²E‖ω − ω*‖² + 12ξ)",
        "Eldowa 2021, Proposition 5.4",
        Verdict.CORRECTED,
        (Method.EXACT,),
        Tightness.LOOSE,
        note="The third term is printed without its square, and ω depends on Ĵ, so "
        "both go under one "
        "expectation. The exact quantity is actor-batch-recursion.",
    ),
    Claim(
        "actor-critic-convergence",
        "with α = 1/(8L_η), the mean of E‖∇η(θ_t)‖² over t < T is at most 64L_ηRλmax/T plus "
        "three times Proposition 5.4",
        "Eldowa 2021, Theorem 5.2",
        Verdict.CORRECTED,
        (Method.SYMBOLIC, Method.FLOATS),
        Tightness.LOOSE,
        note="Needs the corrected C_d, and the proof covers t = 0..T − 1, not 1..T. Two iterations "
        "are listed in full, and the first is also checked with exact terms.",
    ),
    Claim(
        "actor-critic-sample-size",
        "sizes of order 1/ε give E‖∇η‖² ≤ ε + 36Cψ²ξ_appr",
        "Eldowa 2021, Corollary 5.2.1",
        Verdict.CORRECTED,
        (Method.SYMBOLIC, Method.FLOATS),
        Tightness.LOOSE,
        note="Counts are rounded up to at least 1, and λ = 0 needs no Ĵ. The "
        "critic's exact error at "
        "the planned sizes is tested too.",
    ),
)
