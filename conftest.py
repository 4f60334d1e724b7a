"""Settings and fixtures shared by tests/, verify/ and the doctests."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=30,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile(
    "campaign", settings.get_profile("quick"), max_examples=1000, derandomize=False
)


def pytest_addoption(parser):
    parser.addoption(
        "--campaign", action="store_true", help="many more random examples, and the long tests"
    )


def pytest_configure(config):
    settings.load_profile("campaign" if config.getoption("--campaign") else "quick")
    if config.getoption("numprocesses", None) and find_spec("quantecon"):
        # Workers that fill its cache of compiled code at once can leave one that aborts Python.
        import_module("quantecon")


def pytest_runtest_setup(item):
    if item.get_closest_marker("campaign") and not item.config.getoption("--campaign"):
        pytest.skip("needs --campaign")


@pytest.fixture
def set_threads(monkeypatch):
    """Sets NUMBA_NUM_THREADS for us alone: Numba refuses a change once its own threads have run."""

    def set_count(count):
        environment = SimpleNamespace(environ={"NUMBA_NUM_THREADS": str(count)})
        monkeypatch.setattr("mvexact.compiled.os", environment)

    return set_count


@pytest.fixture(scope="session")
def public_data():
    """The folder of public benchmark files, which are not ours to ship."""
    folder = Path(__file__).parent.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public benchmark files are absent")
    return folder
