"""One family of errors. Each message names the place, the value found and a way out."""

from importlib import import_module
from types import ModuleType


class MvexactError(ValueError):
    """The base of every error that mvexact raises on purpose."""


class InvalidArgument(MvexactError):
    """An argument has the wrong type, shape or value."""


class InvalidModel(InvalidArgument):
    """The transitions, rewards, discount or start do not describe an MDP."""


class InvalidPolicy(InvalidArgument):
    """The policy does not fit the model."""


class InvalidFile(InvalidArgument):
    """A file cannot be read or written as asked."""


class Undefined(MvexactError):
    """The quantity does not exist for this model, policy or number system."""


class NotUnique(MvexactError):
    """More than one answer fits, so the caller has to choose."""


class Inaccurate(MvexactError):
    """Floats cannot deliver the promised digits."""


class LimitExceeded(MvexactError):
    """The input is past a stated limit."""


class Diverged(MvexactError):
    """A learner's numbers grew without bound."""


class HypothesisFails(MvexactError):
    """A bound was asked for where one of its hypotheses does not hold."""


class MissingExtra(MvexactError, ImportError):
    """An optional dependency is not installed."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        raise MissingExtra(
            f"this needs {package} (the '{extra}' extra). Install it with: pip install {package}"
        ) from error
