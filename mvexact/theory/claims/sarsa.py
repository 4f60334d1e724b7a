"""Projected linear SARSA (Zou, Xu and Liang 2019). docs/theory.md derives the constants."""

from mvexact.theory.claims.record import DERIVED, Claim, Method, Tightness, Verdict

ROWS = (
    Claim(
        "sarsa-mean-dynamics",
        "the mean update is ḡ(θ) = A_θθ + b_θ, and a limit θ* has ḡ(θ*) = 0",
        "Zou, Xu and Liang 2019",
        Verdict.HOLDS,
        (Method.FLOATS,),
    ),
    Claim(
        "sarsa-projection",
        "it is the iterate that is projected on the ball",
        "Zou, Xu and Liang 2019, poster",
        Verdict.CORRECTED,
        (Method.FLOATS,),
        note="The poster also writes the projection on the update, which moves the "
        "limit from 1/5 to "
        "1/18 on two states.",
    ),
    Claim(
        "sarsa-policy-is-lipschitz",
        "|π_θ − π_θ'| ≤ C‖θ − θ'‖ with C = (1 − ε)D/(4·temperature), and the change of policy "
        "moves ḡ by at most CΛ‖θ − θ'‖",
        DERIVED,
        Verdict.HOLDS,
        (Method.FLOATS,),
        Tightness.ATTAINED,
        note="ε-greedy has no finite C.",
    ),
    Claim(
        "sarsa-contracts",
        "(θ − θ*)·ḡ(θ) ≤ −w_s‖θ − θ*‖² on the ball, and ‖θ*‖ ≤ Rmax/w_l",
        "Zou, Xu and Liang 2019",
        Verdict.HOLDS,
        (Method.FLOATS,),
        Tightness.ATTAINED,
    ),
    Claim(
        "sarsa-smoothness-is-restrictive",
        "w_s > 0 forces C·R < (1 + γ)/(6|A|K), for K features",
        DERIVED,
        Verdict.HOLDS,
        (Method.FLOATS,),
    ),
    Claim(
        "sarsa-without-smoothness",
        "if w_s ≤ 0 there may be three fixed points, or still only one",
        DERIVED,
        Verdict.HOLDS,
        (Method.FLOATS,),
    ),
    Claim(
        "sarsa-decaying-step",
        "with α_t = 1/(2w(t + 1)), E‖θ_T − θ*‖² ≤ G² (4C|A|Gτ² + (12 + 2ΛC)τ + 1)(ln T + "
        "1)/(4w²T) + 2G² (τw + w + 1/ρ)/(w²T)",
        "Zou, Xu and Liang 2019, Theorem 1",
        Verdict.CORRECTED,
        (Method.FLOATS,),
        Tightness.LOOSE,
        note="The constants are derived here, with a sound Λ and τ ≥ 1, and were not compared with "
        "the paper's text. τ grows with T, so the rate is ln³T/T. The exact quantity is "
        "sarsa-contracts.",
    ),
    Claim(
        "sarsa-constant-step",
        "with α < 1/(2w_s), E‖θ_T − θ*‖² ≤ exp(−2αw_sT)‖θ_0 − θ*‖² + αG² ((12 + 2ΛC)τ + "
        "4GC|A|τ² + 8/ρ + 1)/(2w_s)",
        "Zou, Xu and Liang 2019, Theorem 2",
        Verdict.CORRECTED,
        (Method.FLOATS,),
        Tightness.ATTAINED,
        note="The constants are derived here as for Theorem 1, and the derivation needs a start-up "
        "term if w_s > 1/2. Only the first term is attained; the exact quantity behind the rest "
        "is sarsa-contracts.",
    ),
)
