"""The parameters that the ways of making a model share."""

from mvexact.docstrings import documenter

_DISCOUNT = """
    discount : number
        γ, from 0 to 1. A fraction, or text such as "0.999", keeps all its digits in a float model
        too. A SymPy symbol makes the model symbolic."""
_START = """
    initial : array_like, optional
        (S,): the initial distribution μ0. A pandas Series is matched by its labels.
    start : label, optional
        The one state to begin in, in place of `initial`."""

documented = documenter(
    discount=_DISCOUNT,
    start=_START,
    labels="""
    states, actions : sequence, optional
        Distinct labels in array order; 0, 1, ... by default.""",
    exact="""
    exact : bool, optional
        True for fractions, False for floats. By default a float among the transitions or rewards
        makes a float model, and otherwise a fraction anywhere makes an exact one.""",
    example=f"""{_DISCOUNT}
    exact : bool
        Whether the model holds fractions in place of floats.""",
    model_file=f"""
    path : str or path
        A name that ends in .json is our JSON, and any other a transition table.{_DISCOUNT}{_START}
    outcome : label, optional
        Which to read of the models that an idoutcome column stacks.
    exact : bool, optional
        True for fractions, False for floats. By default a table is exact if it has a fraction.
    columns : dict, optional
        The file's header for any of "state", "action", "next_state", "probability", "reward",
        "terminated" and "outcome", and under "ignore" one header or a list of them. A column of
        what looks like true and false is refused unless it is read or ignored by name.""",
    positions="""
    positions : array_like, optional
        (S,) or (S, D): each state's position x. By default that is its label, if it is a number
        or a tuple of numbers, and otherwise its index.""",
)
