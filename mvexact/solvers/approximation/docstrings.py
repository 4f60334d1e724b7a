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
    off_policy="""
        behaviour : array_like, SoftmaxPolicy or EpsilonGreedyPolicy, optional
            The policy b that acts, if it is not the evaluated one. Its visits are then the default
            weights, and it must take each action that the evaluated policy π takes there.
        algorithm : {"td", "emphatic", "retrace", "v_trace"}
            "td" multiplies by the ratios ρ = π/b, and TDC has its fixed point too. "emphatic" and
            "v_trace" need (S, K) features, and "retrace" (S, A, K).
        weight_clip, trace_clip : number, optional
            V-trace's cap ρ̄ on the ratio of the TD error, and its and Retrace's cap c̄ on the ratios
            in the trace. Both are 1 by default, and may be `math.inf`.""",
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
