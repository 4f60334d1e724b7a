import pytest

from mvexact.arithmetic.floating import floats
from mvexact.core import precision as certification
from mvexact.linalg.floating import sparse, sparse_chains


@pytest.fixture(scope="class")
def floats_alone():
    """No exact rescue, as for a model that is too large for one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(certification, "EXACT_RESCUE_STATES", 0)
        yield patch


@pytest.fixture(scope="class")
def sparse_routes(floats_alone):
    """Small models take the routes of large sparse ones, where exact answers can check them."""
    floats_alone.setattr(floats, "ALWAYS_DENSE_STATES", 0)
    floats_alone.setattr(floats, "DENSE_FILL", float("inf"))
    floats_alone.setattr(sparse, "SMALL_COMPONENT", 2)
    floats_alone.setattr(sparse, "ALWAYS_DIRECT", 3)
    floats_alone.setattr(sparse_chains, "LAST_RESORT_DENSE_STATES", 0)
