from unittest import mock

from mvexact.core import precision as certification

without_rescue = mock.patch.object(certification, "EXACT_RESCUE_STATES", 0)
"""A decorator or context in which small float models get no more help than large ones."""
