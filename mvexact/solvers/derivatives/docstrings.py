"""The parameters that the derivatives share."""

from mvexact.docstrings import documenter

documented = documenter(
    scored_policy="""
        policy : SoftmaxPolicy or array_like
            A softmax, or with `scores` any (S, A) probabilities.""",
    quantity="""
        quantity : {"objective", "mean_reward", "expected_return", "volatility"}
            What is differentiated. At discount 1 only the expected return exists.""",
    scores="""
        scores : array_like, optional
            (S, A, K): ∇ log π(a|s). Their mean in each state is taken off, so the Jacobian of a
            network's logits serves as well.""",
    damping="""
        damping : number
            ε ≥ 0, which is added to the diagonal of the Fisher matrix.""",
)
