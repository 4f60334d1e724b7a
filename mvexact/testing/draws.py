"""Draws that depend on the seed alone.

Now and then Hypothesis replaces a draw by a literal that fits it, from the source of any local
module that has been imported. No setting turns that off, so we draw only where no literal fits:
never bytes or floats, and otherwise integers below 100, which it does not collect, or what is here.
"""

from hypothesis import strategies as st

_SMALL = 100
_FAR_INTEGER = 3**31
_FAR_CHARACTER = 0x10A000  # deep in the last plane, which is for private use

SEEDS = st.tuples(*[st.integers(0, 63)] * 4).map(bytes)


def in_range(values: range) -> st.SearchStrategy[int]:
    """One of the values, which shrinks towards the first."""
    if len(values) <= _SMALL:
        return st.sampled_from(values)
    far = st.integers(_FAR_INTEGER, _FAR_INTEGER + len(values) - 1)
    return far.map(lambda drawn: values[drawn - _FAR_INTEGER])


def digits(base: int, fewest: int, most: int) -> st.SearchStrategy[tuple[int, ...]]:
    """Integers below `base`. As a text they are one draw, yet each shrinks on its own."""
    alphabet = st.characters(min_codepoint=_FAR_CHARACTER, max_codepoint=_FAR_CHARACTER + base - 1)
    texts = st.text(alphabet, min_size=fewest, max_size=most)
    return texts.map(lambda text: tuple(ord(each) - _FAR_CHARACTER for each in text))
