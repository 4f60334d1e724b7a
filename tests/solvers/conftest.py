import pytest

from mvexact.linalg.floating import stages, transitions
from mvexact.linalg.floating.components import inverse, methods
from tests.solvers.ladders import without_exact_step


@pytest.fixture(scope="class")
def floats_alone():
    """No exact step, as for a model that is too large for one."""
    with without_exact_step(), pytest.MonkeyPatch.context() as patch:
        yield patch


@pytest.fixture(scope="class")
def sparse_routes(floats_alone):
    """Small models take the routes of large sparse ones, where exact answers can check them."""
    floats_alone.setattr(transitions, "ALWAYS_DENSE_STATES", 0)
    floats_alone.setattr(transitions, "DENSE_FILL", float("inf"))
    floats_alone.setattr(inverse, "_SMALL_COMPONENT", 2)
    floats_alone.setattr(stages, "_SMALL_COMPONENT", 1)
    for module in inverse, methods:
        floats_alone.setattr(module, "ALWAYS_DIRECT", 3)
