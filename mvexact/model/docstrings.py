"""The parameters that the ways of making a model share."""

from mvexact.docstrings import documenter

_DISCOUNT = """
    discount : number
        γ, from 0 to 1. A fraction, or text such as "0.999", keeps all its digits in a float model
        too. A SymPy symbol makes the model symbolic."""
_START = """
    initial : array_like, dict or function, optional
        (S,): the initial distribution μ0. A dict, Series or function goes by the states' labels,
        and a state that it leaves out has no chance.
    start : label, optional
        The one state to begin in, in place of `initial`."""
_COLUMNS = """
    columns : dict, optional
        The table's header for any of "state", "action", "next_state", "probability", "reward",
        "terminated" and "outcome", and under "ignore" one header or a list of them. A column of
        what looks like true and false is refused unless it is read or ignored by name, and in a
        log so is any column of numbers but counters such as episode and step."""
_AS_WRITTEN = """
    as_written : bool
        Whether a CSV file's ids are to be taken as they stand, even if they look like slips, as
        NA does, or Aa beside AA."""

documented = documenter(
    columns=_COLUMNS,
    as_written=_AS_WRITTEN,
    grid="""
    grid : (int, int), optional
        Rows and columns, if the states are a grid's cells, row by row. Only figures use it.""",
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
        A CSV file with a transition table or a chain's square matrix, or a .json file of ours or
        of a Gymnasium `P`. It may be a pipe, or "-" for the standard input.{_DISCOUNT}{_START}
    outcome : label, optional
        Which to read of the models that an idoutcome column stacks.
    exact : bool, optional
        True for fractions, False for floats. By default a table is exact if it has a fraction.\
{_COLUMNS}{_AS_WRITTEN}""",
    positions="""
    positions : array_like, optional
        (S,) or (S, D): each state's position x. By default that is its label, if it is a number
        or a tuple of numbers, and otherwise its index.""",
)
