"""The parameters that the risk measures share."""

from mvexact.docstrings import documenter

documented = documenter(
    level="""
        level : number
            α in (0, 1]: the share of the mass, counted from the worst, such as 0.05.""",
    power="""
        order : number
            q ≥ 1, the power of the shortfall below the mean.""",
    sensitivity="""
        sensitivity : number
            β. Below 0 is risk-averse, and 0 gives the mean.""",
    width="""
        width : float
            The widest interval to accept. A narrower one takes more work.""",
    horizon="""
        horizon : int, optional
            The number of steps that the return G sums; by default all of them.""",
    interval="""
        Interval
            `lower` and `upper`, which hold the true value and are at most `width` apart.""",
)
