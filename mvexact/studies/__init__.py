"""Repeated runs: a grid of settings and seeds in, a tidy table out."""

from mvexact.studies.built_in import STUDIES, run_built_in
from mvexact.studies.runner import run
from mvexact.studies.table import Table

__all__ = ["STUDIES", "Table", "run", "run_built_in"]
