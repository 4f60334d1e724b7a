"""The parameters that the risk measures share."""

from mvexact.docstrings import documenter

documented = documenter(
    level="""
        level : number or list of numbers
            α in (0, 1]: the share of the mass, counted from the worst, such as 0.05. The levels of
            a list share their work, and give an array of numbers or a list of intervals.""",
    power="""
        order : number
            q ≥ 1, the power of the shortfall below the mean.""",
    sensitivity="""
        sensitivity : number
            β. Below 0 is risk-averse, and 0 gives the mean.""",
    width="""
        width : float, optional
            The widest interval to accept; a narrower one takes more work. Without it the return's
            values are listed, which needs a horizon or an acyclic model.""",
    horizon="""
        horizon : int, optional
            The number of steps that the return G sums. By default it is the result's own horizon,
            or else all of them.""",
    interval="""
        Interval or number
            With `width`, a `lower` and an `upper` that hold the true value and are at most so far
            apart. Without it, the value itself.""",
)
