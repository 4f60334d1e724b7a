"""Shorter precision ladders, as decorators or contexts, so small models can test each level."""

from unittest import mock

from mvexact.core import precision
from mvexact.linalg.interface import Precision


def only(*levels):
    rungs = tuple(rung for rung in precision.LADDER if rung[0] in levels)
    return mock.patch.object(precision, "LADDER", rungs)


def without_exact_step():
    return only(Precision.STANDARD, Precision.EXTENDED, Precision.ENTRYWISE)
