"""The parameters that the functions of linear approximation share."""

from mvexact.docstrings import documenter

documented = documenter(
    features="""
        features : array_like
            (S, K) to approximate values, or (S, A, K) to approximate action values.""",
    state_weights="""
        state_weights : array_like, optional
            The diagonal of D, which is divided by its sum: (S,), or (S, A) with (S, A, K)
            features. By default `visit_weights(result)`.""",
    method="""
        method : {"direct", "factored"}
            "direct" learns from R − λ(R − J)². "factored" combines the fits of V and M, and adds
            the offset −λJ²/(1 − γ).""",
    quantity="""
        quantity : str
            What is approximated: "transformed_value", "value", "second_moment_value" or
            "volatility_value".""",
    mean_reward="""
        mean_reward : number, optional
            A fixed estimate to use in place of J.""",
    least_norm="""
        least_norm : bool
            Features that are dependent, exactly or up to rounding, raise `NotUnique`. With this,
            the solution whose coefficients are shortest is taken.""",
)
