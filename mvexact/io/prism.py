"""PRISM, JANI and DRN files, read through Storm."""

import os
import pickle
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mvexact.arithmetic.systems import show
from mvexact.errors import InvalidArgument, InvalidFile, MvexactError
from mvexact.io.atomic import PathLike, read_path
from mvexact.io.prism_queries import Query
from mvexact.io.prism_storm import Request, StateSpace
from mvexact.io.prism_translation import translate
from mvexact.io.reading import blamed_on, other_format, read_bytes
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_count, read_flag

SUFFIXES = ".prism", ".pm", ".nm", ".sm", ".jani", ".drn"
MAX_STATES = 10_000_000

_SERVE = "import sys; from mvexact.io.prism_storm import serve; serve(sys.argv[1])"


def from_prism(
    path: PathLike,
    query: str,
    constants: str | Mapping[str, Any] | None = None,
    *,
    exact: bool = False,
    max_states: int = MAX_STATES,
) -> MDP:
    """The model whose optimal value answers a query about a PRISM, JANI or DRN file.

    It needs stormpy (the `prism` extra), which only builds the states and analyses their graph.

    Parameters
    ----------
    path : str or path
        A DTMC or an MDP: a .jani file, a .drn file, or any other in PRISM's language.
    query : str
        An unbounded `P=? [F goal]`, `P=? [safe U goal]`, `R{"name"}=? [F goal]` or `T=? [F goal]`,
        with `min` or `max` on an MDP; or the name of such a property in a JANI file. It may be in
        a `filter` for the `min`, `max` or `avg` of the "init" states.
    constants : str or dict, optional
        Values for those that the file leaves open, as "K=2,p=0.5" or {"K": 2, "p": 0.5}.
    exact : bool
        Whether the model holds fractions in place of floats.
    max_states : int
        Finding more raises `LimitExceeded`, as the model may be infinite.

    Returns
    -------
    MDP
        At discount 1. A state's optimal value is the query's answer there, negated for a minimum.
        Without a filter, several starts are equally likely, and each has its own answer. States
        are labelled as "done=false,x=3", or by number in a DRN file. Those whose answer is
        infinite are left out; if a start is one, and no `min` filter passes it over, `Undefined`
        is raised.
    """
    return read_prism(path, query, constants, exact, max_states)[0]


def read_prism(
    path: PathLike,
    query: str,
    constants: str | Mapping[str, Any] | None,
    exact: bool,
    max_states: int,
) -> tuple[MDP, Query]:
    """`from_prism`, and what the query turned out to ask."""
    file, exact = read_path(path), read_flag(exact, "exact")
    if not isinstance(query, str) or not query.strip():
        raise InvalidArgument(f"query is {show(query)}; give text such as 'Pmax=? [F \"goal\"]'.")
    asked = query.strip(), _spell_constants(constants), exact, read_count(max_states, "max_states")
    with TemporaryDirectory() as folder, blamed_on(file):
        space = _explore_apart(Request(_clean_copy(file, Path(folder)), *asked))
        return translate(space, exact), space.query


def _spell_constants(constants: str | Mapping[str, Any] | None) -> str:
    if constants is None or isinstance(constants, str):
        return (constants or "").strip()
    if not isinstance(constants, Mapping):
        raise InvalidArgument(f"constants is {show(constants)}; give text such as 'K=2,p=0.5'.")
    return ",".join(f"{name}={str(value).lower()}" for name, value in constants.items())


def _clean_copy(file: Path, folder: Path) -> Path:
    """Storm trips over a byte order mark, and cannot read a pipe."""
    content = read_bytes(file)
    if b"\0" in content:
        raise other_format(file, "PRISM, JANI and DRN files as UTF-8 text")
    if not content.strip():
        raise InvalidFile("the file is empty. Export it again.")
    copy = folder / f"model{file.suffix.lower()}"
    copy.write_bytes(content.decode("utf-8-sig", errors="replace").encode())
    return copy


def _explore_apart(request: Request) -> StateSpace:
    """In a process of its own, since Storm prints, ignores Ctrl-C, and crashes on some files."""
    mailbox = request.path.with_name("mailbox")
    mailbox.write_bytes(pickle.dumps(request))
    run = subprocess.run(
        [sys.executable, "-P", "-c", _SERVE, mailbox],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if run.returncode:
        last_words = "".join(f": {line[:300]!r}" for line in run.stderr.strip().splitlines()[-1:])
        raise InvalidFile(
            f"Storm crashed with status {run.returncode}{last_words}. Look for a division by 0 in "
            "the file, or choose smaller constants if memory ran out."
        )
    reply: StateSpace | MvexactError = pickle.loads(mailbox.read_bytes())
    if isinstance(reply, MvexactError):
        raise reply
    return reply
