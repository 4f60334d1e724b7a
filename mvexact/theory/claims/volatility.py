"""The mean-volatility objective, its derivatives and its optimum (Eldowa 2021, chapter 3)."""

from mvexact.theory.claims.record import DERIVED, Claim, Method, Tightness, Verdict

_EXACT = (Method.EXACT,)

ROWS = (
    Claim(
        "path-and-occupancy-forms",
        "J, ν² and η are the same along paths, under the occupancy and from their values",
        "Eldowa 2021, (3.1), (3.3), (3.4)",
        Verdict.HOLDS,
        (Method.PROVED, Method.EXACT),
        lemmas=(
            "mean(R) == (1 - gamma)*start(V)",
            "mean((R - J)**2) == (1 - gamma)*start(W)",
            "eta == mean(R - lam*(R - J)**2) == (1 - gamma)*start(Vlam)",
        ),
    ),
    Claim(
        "volatility-bellman-equations",
        "W, X, V^λ and Q^λ obey Bellman equations",
        "Eldowa 2021, §3.1",
        Verdict.HOLDS,
        (Method.PROVED, Method.EXACT),
        note="Time runs on after termination, where W is J²/(1 − γ) and not 0.",
        lemmas=(
            "W == E((R - J)**2 + gamma*next(W))",
            "X == P((R - J)**2 + gamma*next(E(X)))",
            "Vlam == E(R - lam*(R - J)**2 + gamma*next(Vlam))",
            "Qlam == P(R - lam*(R - J)**2 + gamma*next(E(Qlam)))",
        ),
    ),
    Claim(
        "factorisation",
        "V^λ = (1 + 2λJ) V − λM − λJ²/(1 − γ)",
        "Eldowa 2021, (3.7)",
        Verdict.HOLDS,
        (Method.PROVED, Method.EXACT),
        note="M is the value of R²: square each reward before averaging.",
        lemmas=("Vlam == (1 + 2*lam*J)*V - lam*M - lam*J**2/(1 - gamma)",),
    ),
    Claim(
        "volatility-bounds-return-variance",
        "σ² ≤ ν²/(1 − γ)²",
        "Eldowa 2021, §3.1",
        Verdict.HOLDS,
        _EXACT,
        Tightness.ATTAINED,
        note="There is no converse: σ² can be 0 while ν² is not.",
    ),
    Claim(
        "performance-difference",
        "η(π') − η(π) = Σ dπ' A^λ + λ(J' − J)²",
        DERIVED,
        Verdict.HOLDS,
        (Method.PROVED, Method.EXACT),
        lemmas=("eta[b] - eta == mean[b](Alam) + lam*(J[b] - J)**2",),
    ),
    Claim(
        "gradient-of-mean-volatility",
        "∇η = Σ dπ Q^λ ψ = Σ dπ A^λ ψ",
        "Eldowa 2021, (3.5)",
        Verdict.HOLDS,
        (Method.PROVED, Method.SYMBOLIC, Method.EXACT),
        note="Cutting R^λ off at termination can reverse its sign.",
        lemmas=("grad(eta) == mean(psi*Qlam) == mean(psi*Alam)",),
    ),
    Claim(
        "tabular-softmax",
        "∂η/∂θ = dπ A^λ; if d > 0, F has rank S(A − 1) and F⁺∇η is A^λ less its plain "
        "mean over actions",
        DERIVED,
        Verdict.HOLDS,
        _EXACT,
    ),
    Claim(
        "hessian-of-mean-volatility",
        "∇²η is the risk-neutral Hessian for the reward R^λ, plus 2λ ∇J ∇Jᵀ",
        DERIVED,
        Verdict.HOLDS,
        (Method.PROVED, Method.EXACT),
        lemmas=(
            "free y; grad(grad(eta)) == grad(grad(mean(R - lam*(R - y)**2))) "
            "+ 2*lam*grad(J)**2 + 2*lam*(J - y)*grad(grad(J))",
        ),
    ),
    Claim(
        "monte-carlo-gradient",
        "the update of Algorithm 3.2 samples ∇η",
        "Eldowa 2021, Algorithm 3.2",
        Verdict.CORRECTED,
        _EXACT,
        note="It samples ∇η/(1 − γ), up to truncation, which only rescales the step size.",
    ),
    Claim(
        "squaring-biases-the-gradient",
        "squaring one Ĵ is a source of bias in the gradient",
        "Eldowa 2021, §3.2",
        Verdict.FALSE,
        _EXACT,
        note="It shifts all rewards alike, by −λζ2/L in the mean, so the mean gradient does "
        "not depend on L. A second Ĵ is not needed.",
    ),
    Claim(
        "shared-paths-bias-the-gradient",
        "using Ĵ's own paths adds (2λ/L) E[Δ ĝ[R − Ḡ]] − (λ/L²) E[Δ² ĝ[1]] to the mean gradient",
        DERIVED,
        Verdict.HOLDS,
        _EXACT,
    ),
    Claim(
        "direct-and-factored-fits",
        "the direct and factored TD values differ by λJ² (1/(1 − γ) − 𝓛1), where 𝓛1 is "
        "TD's value for a reward of 1",
        DERIVED,
        Verdict.HOLDS,
        _EXACT,
    ),
    Claim(
        "fenchel-form",
        "η = max_y E[R − λR² + 2λyR] − λy², reached at y = J",
        "Eldowa 2021, §3.3",
        Verdict.HOLDS,
        (Method.PROVED, Method.SYMBOLIC, Method.EXACT),
        lemmas=(
            "free y; eta >= mean(R - lam*R**2 + 2*lam*y*R) - lam*y**2",
            "eta == mean(R - lam*R**2 + 2*lam*J*R) - lam*J**2",
        ),
    ),
    Claim(
        "mvpi-improves",
        "each round of MVPI gains at least λ(J' − J)², so it stops",
        DERIVED,
        Verdict.HOLDS,
        (Method.PARTLY_PROVED, Method.EXACT),
        Tightness.ATTAINED,
        note="It can stop short of the optimum, even with one state.",
        lemmas=(
            "let r = R - lam*(R - J)**2; eta[b] - eta == mean[b](r) - mean(r) + lam*(J[b] - J)**2",
        ),
    ),
    Claim(
        "deterministic-optimum",
        "a deterministic policy on the lower hull of (J, E[R²]) maximises η",
        DERIVED,
        Verdict.HOLDS,
        _EXACT,
        note="It depends on the start, and need not lie on the hull's Pareto part.",
    ),
    Claim(
        "frontier-is-an-envelope",
        "max η is convex and piecewise linear in λ; J and ν² of the optimum never rise with λ",
        DERIVED,
        Verdict.HOLDS,
        _EXACT,
    ),
)
