"""Storm parses a file, explores its states and analyses their graph. It computes no value here."""

import pickle
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array, Mask
from mvexact.errors import InvalidArgument, InvalidFile, InvalidModel, LimitExceeded, MvexactError
from mvexact.io.prism_queries import Query, accumulated, conditions, load_storm, read_query

_ENTRY = attrgetter("column", "value")
# In floats 1 - x/10 - 0.3 is not 0 at x = 7, and a step that does not exist changes the graph.
_MAY_BE_ROUNDING = 1e-12
_OUT_OF_RANGE = "out_of_bounds"


class Request(NamedTuple):
    path: Path
    query: str
    constants: str
    exact: bool
    max_states: int


@dataclass(frozen=True)
class StateSpace:
    """A model as Storm holds it: states have choices, and choices have outcomes."""

    query: Query
    labels: list[Any]
    starts: Array
    goal: Mask
    hopeless: Mask
    """The states whose probability is 0 under every policy, or whose expectation is infinite."""
    owner: Array
    """Each choice's state, ascending."""
    reward: Array
    """What each choice pays."""
    named_choices: dict[str, Mask]
    choice: Array
    """Each outcome's choice, ascending."""
    successor: Array
    probability: Array
    free_component: Array
    """States share a number if they share an end component that pays 0, and a minimum is asked."""
    stays_free: Mask
    """The choices that make up those components."""


def serve(mailbox: str) -> None:
    """Replace the `Request` in this file with its `StateSpace`, or with the error."""
    request = pickle.loads(Path(mailbox).read_bytes())
    reply: StateSpace | MvexactError
    try:
        reply = explore(request)
    except MvexactError as error:
        reply = error
    Path(mailbox).write_bytes(pickle.dumps(reply))


def explore(request: Request) -> StateSpace:
    storm = load_storm()
    storm.developer.set_log_level(storm.developer.LogLevel.OFF)
    is_explicit = request.path.suffix == ".drn"
    try:
        read = _read_explicit if is_explicit else _read_symbolic
        space = _state_space(*read(request), request.exact)
    except (RuntimeError, storm.exceptions.StormError) as error:
        said = _plain(error).replace(str(request.path), "the file")
        raise InvalidFile(f"Storm refuses the model or the query: {said}") from None
    if not (request.exact or is_explicit) and (space.probability < _MAY_BE_ROUNDING).any():
        with suppress(MvexactError):  # roots and logarithms have no fractions
            return explore(request._replace(exact=True))
    return space


def _plain(error: Exception) -> str:
    """Storm's message without the name of its C++ class. It may quote the file."""
    said = re.sub(r"^(\w+Exception: )+", "", str(error)).strip().replace("\t", " ")[:1000]
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in said)


def _read_explicit(request: Request) -> tuple[Any, Any, Query, list[Any]]:
    storm = load_storm()
    if request.constants:
        raise InvalidArgument(f"a DRN file has no constants; leave out {request.constants}.")
    options = storm.io.DirectEncodingParserOptions()
    options.build_choice_labeling = True
    model = storm.build_model_from_drn[_number_type(request.exact)](request.path, options=options)
    has_choices = _has_choices(model)
    _require_size(model.nr_states > request.max_states, request)
    parsed = _parse_query(request.query, None, [])
    query = read_query(request.query, parsed, has_choices)
    return model, parsed.get_raw_formula(), query, list(range(model.nr_states))


def _read_symbolic(request: Request) -> tuple[Any, Any, Query, list[Any]]:
    storm = load_storm()
    if request.path.suffix == ".jani":
        program, named = storm.parse_jani_model(request.path)
    else:
        program, named = storm.parse_prism_program(request.path, prism_compatibility=True), []
    has_choices = _has_choices(program)
    parsed = _parse_query(request.query, program, named)
    program, parsed = _with_constants(program, parsed, request.constants)
    query = read_query(request.query, parsed, has_choices)
    model = _build(program, parsed, request)
    return model, parsed.get_raw_formula(), query, _valuations(model)


def _build(program: Any, parsed: Any, request: Request) -> Any:
    """Left alone, Storm explores for ever, and wraps a variable that leaves its range.

    Only its float builder can be stopped at a limit. Only its exact one can name the faulty update,
    as the same checks in floats refuse ten times 0.1 for not being 1.
    """
    storm = load_storm()
    description = storm.io.SymbolicModelDescription(program)
    options = storm.BuilderOptions([parsed], description)
    options.set_build_state_valuations()
    options.set_build_choice_labels()
    options.set_add_out_of_bounds_state()
    limits = storm.developer.ExplicitModelBuilderOptions[float]()
    limits.exploration_state_limit = request.max_states + 1
    builder = storm.developer.make_explicit_model_builder[float](description, options, None, limits)
    model = builder.build()
    _require_size(model.nr_states > request.max_states, request)
    labeling = model.labeling
    is_suspect = labeling.contains_label(_OUT_OF_RANGE) and (
        _OUT_OF_RANGE in str(parsed) or not labeling.get_states(_OUT_OF_RANGE).empty()
    )
    if not (request.exact or is_suspect):
        return model
    options.set_add_out_of_bounds_state(False)
    options.set_exploration_checks()
    try:
        checked = storm.build_model[storm.Rational](program, options=options)
    except RuntimeError as error:
        way_out = "" if is_suspect else " Roots, logarithms and rounded decimals need floats."
        raise InvalidFile(
            f"Storm refuses the model in fractions: {_plain(error)}{way_out}"
        ) from None
    return checked if request.exact else model


def _number_type(exact: bool) -> Any:
    return load_storm().Rational if exact else float


def _has_choices(model: Any) -> bool:
    try:
        kind: str = model.model_type.name
    except ValueError:  # stormpy has no names for these two
        kind = "PTA or SMG"
    if kind not in ("DTMC", "MDP"):
        raise InvalidModel(f"the model's type is {kind}; only a DTMC or an MDP can be read.")
    return kind == "MDP"


def _require_size(is_too_large: bool, request: Request) -> None:
    if is_too_large:
        raise LimitExceeded(
            f"the model has over {request.max_states:,} states, and may be infinite. Choose "
            "smaller constants, or raise max_states=."
        )


def _parse_query(text: str, program: Any, named: list[Any]) -> Any:
    """A property in PRISM's language, or the name of one in the file."""
    storm, by_name = load_storm(), {each.get_name(): each for each in named}
    if text in by_name:
        return by_name[text]
    try:
        found = storm.parse_properties(text, program)
    except RuntimeError as error:
        names = f", or name one of the file's: {', '.join(by_name)}" if by_name else ""
        raise InvalidArgument(
            f"Storm cannot parse the query {text}. Check its variables, and that its labels are "
            f"in double quotes{names}. {_plain(error)}"
        ) from None
    if len(found) != 1:
        raise InvalidArgument(f"the query {text} has {len(found)} properties; give one.")
    return found[0]


def _with_constants(program: Any, parsed: Any, constants: str) -> tuple[Any, Any]:
    undefined = [constant.name for constant in program.constants if not constant.defined]
    try:
        program, (parsed,) = load_storm().instantiate_constants(program, constants, parsed)
    except RuntimeError as error:
        raise InvalidArgument(
            f"Storm refuses the constants {constants}: {_plain(error)} The file leaves open: "
            f"{', '.join(undefined) or 'none'}."
        ) from None
    missing = [constant.name for constant in program.constants if not constant.defined]
    missing += sorted({each.name for each in parsed.get_undefined_constants()} - set(missing))
    if missing:
        example = ",".join(f"{name}=..." for name in missing)
        raise InvalidArgument(
            f"no value is given for {', '.join(missing)}. Add {example} to the constants."
        )
    return program, parsed


def _valuations(model: Any) -> list[str]:
    """Labels such as "done=false,x=3". Real variables are JANI's rewards, no part of a state."""
    valuations, columns = model.state_valuations, []
    for variable in sorted(valuations.get_all_variables(), key=attrgetter("name")):
        if not variable.has_rational_type() and variable.name != "_OutOfBoundsBit":
            values = valuations.get_values_states(variable)
            spelled = {value: f"{variable.name}={str(value).lower()}" for value in set(values)}
            if len(spelled) > 1 or not variable.name.startswith("_loc_"):  # JANI's locations
                columns.append(map(spelled.__getitem__, values))
    return list(map(",".join, zip(*columns, strict=True))) or ["start"]


def _state_space(
    model: Any, formula: Any, query: Query, labels: list[Any], exact: bool
) -> StateSpace:
    matrix, size = model.transition_matrix, model.nr_states
    choices = np.arange(matrix.nr_rows)
    has_choices = model.is_nondeterministic_model
    counts = np.diff(model.nondeterministic_choice_indices) if has_choices else 1
    owner = np.arange(size).repeat(counts)
    kinds = [("successor", np.int64), ("probability", object if exact else float)]
    entries = np.fromiter(map(_ENTRY, matrix), kinds)
    reward = _rewards(model, formula, query, owner, exact)
    goal, hopeless = _decided_states(model, formula, query)
    may_idle = query.kind == "reward" and query.sign < 0
    is_free = (reward == 0) & ~(goal | hopeless)[owner] & may_idle
    names = model.choice_labeling.get_labels() if model.has_choice_labeling() else ()
    return StateSpace(
        query,
        labels,
        np.array(model.initial_states, dtype=np.int64),
        goal,
        hopeless,
        owner,
        reward,
        {name: _mask(model.choice_labeling.get_choices(name)) for name in sorted(names)},
        choices.repeat(list(map(len, map(matrix.get_row, range(len(choices)))))),
        entries["successor"].copy(),
        _numbers(entries["probability"], exact),
        *_end_components(model, is_free, exact),
    )


def _rewards(model: Any, formula: Any, query: Query, owner: Array, exact: bool) -> Array:
    reward = np.full(len(owner), int(query.kind == "time"), object if exact else float)
    if query.kind != "reward":
        return reward
    structures = model.reward_models
    only = next(iter(structures)) if len(structures) == 1 else ""
    name = formula.reward_name if formula.has_reward_model_name() else only
    if name not in structures:
        raise InvalidArgument(
            f"the query {query.text} names none of the file's reward structures, which are "
            f'{sorted(structures)}. Name one, as in R{{"name"}}.'
        )
    structure, counted = structures[name], accumulated(formula.subformula)
    if structure.has_state_rewards and "exit" in counted:
        reward += _numbers(structure.state_rewards, exact)[owner]
    if structure.has_state_action_rewards and "steps" in counted:
        reward += _numbers(structure.state_action_rewards, exact)
    return reward


def _decided_states(model: Any, formula: Any, query: Query) -> tuple[Mask, Mask]:
    """The goals, and the hopeless states."""
    storm = load_storm()
    goal, *safe = (
        storm.model_checking(model, condition).get_truth_values_vector()
        for condition in conditions(formula.subformula)
    )
    allowed = safe[0] if safe else storm.datastructures.BitVector(model.nr_states, True)
    if not model.is_nondeterministic_model:
        analyse = storm.developer.perform_prob01
    elif query.kind == "probability" or query.sign < 0:
        analyse = storm.developer.perform_prob01_max
    else:
        analyse = storm.developer.perform_prob01_min
    never, surely = map(_mask, analyse(model, allowed, goal))
    return _mask(goal), never if query.kind == "probability" else ~surely


def _end_components(model: Any, usable: Mask, exact: bool) -> tuple[Array, Mask]:
    """Each state's maximal end component among these choices, and the choices inside one."""
    storm, size = load_storm(), model.nr_states
    if not usable.any():
        return np.arange(size), usable
    bits = storm.datastructures.BitVector
    collapsed = storm.developer.EndComponentEliminator[_number_type(exact)].transform(
        model.transition_matrix,
        bits(size, True),
        bits(len(usable), np.flatnonzero(usable).tolist()),
        bits(size, False),
    )
    is_inside = usable.copy()
    is_inside[collapsed.new_to_old_row_mapping] = False
    return np.array(collapsed.old_to_new_state_mapping), is_inside


def _mask(bits: Any) -> Mask:
    mask = np.zeros(bits.size(), dtype=bool)
    mask[list(bits)] = True
    return mask


def _numbers(values: Iterable[Any], exact: bool) -> Array:
    if exact:
        return np.fromiter(map(cache(Fraction), map(str, values)), object)
    return np.array(values, dtype=float)
