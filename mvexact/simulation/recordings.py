"""Trajectories that users bring: checked against the model and the policy, and replayed."""

import math
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import (
    Array,
    Floats,
    Mask,
    System,
    as_array,
    describe,
    first_index,
    show,
)
from mvexact.compiled import loop
from mvexact.errors import InvalidArgument
from mvexact.model.mdp import MDP
from mvexact.simulation.episodes import Episodes
from mvexact.simulation.tables import ENTRY, NO_START, AliasTable
from mvexact.simulation.trajectories import COLUMNS, Trajectories
from mvexact.simulation.walking import ENDLESS

FALSE_ALARM_RATE = 1e-12
"""How often data that do follow the policy are refused, at most."""
_TILTS = np.outer([-1, 1], 2.0 ** np.arange(-10, 5)).reshape(-1, 1)
"""Changes in the log-odds of a kind of action."""
_FLAGS = "terminated", "truncated"
_OUTCOMES_SHOWN = 4
_REWARD_TOLERANCE = 2.0**-22  # relative; a log may hold its rewards in float32


class _Checked(Trajectories):
    """What `read_trajectories` gives. An estimator may hand it to others, for the same source."""


def read_trajectories(source: Episodes, given: Any) -> Trajectories:
    """A checked copy of shape (runs, steps), in which each run's last step ends an episode."""
    if isinstance(given, _Checked):
        return given
    if not isinstance(given, Trajectories):
        raise InvalidArgument(
            f"trajectories is {show(given)}; give Trajectories(states, actions, rewards, "
            "next_states, terminated, truncated), or what sample returns."
        )
    mdp, shape = source.mdp, as_array(given.states, "states").shape
    if len(shape) not in (1, 2) or 0 in shape:
        raise InvalidArgument(f"states has shape {shape}; it must be (steps,) or (runs, steps).")
    counts = {"states": mdp.n_states, "actions": mdp.n_actions, "next_states": mdp.n_states}
    columns = {name: _read_column(getattr(given, name), name, shape) for name in COLUMNS}
    for name in _FLAGS:
        columns[name] = _read_positions(columns[name], name, 2).astype(bool, order="C")
    if (unnamed := columns["terminated"] & (columns["next_states"] == -1)).any():
        columns["next_states"] = np.where(unnamed, columns["states"], columns["next_states"])
    for name, count in counts.items():
        columns[name] = _read_positions(columns[name], name, count).astype(np.int64, order="C")
    data = Trajectories(**columns, labels=(mdp.states, mdp.actions))
    _require_unbroken(data)
    pairs = data.states * mdp.n_actions + data.actions
    _require_possible_actions(source, data, pairs)
    _require_possible_outcomes(source, data, pairs)
    _require_likely_actions(source, *np.atleast_2d(pairs, data.rewards))
    data.truncated[..., -1] = True
    data.truncated[data.terminated] = False
    return _Checked(*np.atleast_2d(*columns.values()), labels=data.labels)


def _read_column(given: Any, name: str, shape: tuple[int, ...]) -> Array:
    column = as_array(given, name)
    if name == "rewards" or column.dtype.kind not in "biu":
        column = System.FLOAT.convert(column, name)
    if column.shape != shape:
        raise InvalidArgument(f"{name} has shape {column.shape}, but states has {shape}.")
    return column


def _read_positions(column: Array, name: str, count: int) -> Array:
    wrong = (column < 0) | (column >= count)
    if column.dtype.kind == "f":
        wrong |= column != np.floor(column)
    if wrong.any():
        index = first_index(wrong)
        allowed = f"a whole number from 0 to {count - 1}: a position, not a label"
        raise InvalidArgument(
            f"{describe(name, index)} is {column[index]:g}; it must be "
            f"{'True or False' if name in _FLAGS else allowed}."
        )
    return column


def _require_unbroken(data: Trajectories) -> None:
    goes_on = ~(data.terminated | data.truncated)[..., :-1]
    jumps = goes_on & (data.next_states[..., :-1] != data.states[..., 1:])
    if jumps.any():
        index = first_index(jumps)
        raise InvalidArgument(
            f"{describe('next_states', index)} is {data.next_states[index]}, but the following "
            f"step is from state {data.states[..., 1:][index]}. Mark the last step of each "
            "episode, or each of a set of unrelated steps, as terminated or truncated."
        )


def _name_step(source: Episodes, data: Trajectories, index: tuple[int, ...]) -> str:
    pair = data.states[index] * source.mdp.n_actions + data.actions[index]
    return f"{describe('trajectories', index)} is a step from {source.mdp.name_pair(pair)}"


def _require_possible_actions(source: Episodes, data: Trajectories, pairs: Array) -> None:
    impossible = (source.policy == 0).take(pairs)
    if impossible.any():
        raise InvalidArgument(
            f"{_name_step(source, data, first_index(impossible))}, which the policy never takes "
            f"({impossible.sum():,} of the {impossible.size:,} steps are like that). Pass "
            "the policy that logged the data: as behaviour=, if it is not the one to evaluate."
        )


def _require_possible_outcomes(source: Episodes, data: Trajectories, pairs: Array) -> None:
    """Look each step up among the model's outcomes. An end's successor does not matter."""
    mdp, table = source.mdp, source.mdp.table

    def successors(next_states: Array, terminated: Mask) -> Array:
        return np.where(terminated | source.ended.take(next_states), mdp.n_states, next_states)

    # NumPy orders complex numbers by their real parts, and then by their imaginary ones.
    keys = table.pairs * (mdp.n_states + 1) + successors(table.next_state, table.terminated)
    outcomes = np.sort(keys + 1j * table.reward, kind="stable")
    steps = pairs * (mdp.n_states + 1) + successors(data.next_states, data.terminated)
    impossible = np.empty(steps.shape, bool)
    _find_unlisted(
        outcomes, table.offsets, *(x.ravel() for x in (pairs, steps, data.rewards, impossible))
    )
    if impossible.any():
        index = first_index(impossible)
        logged = data.next_states[index], data.rewards[index], data.terminated[index]
        listed = range(table.offsets[pairs[index]], table.offsets[pairs[index] + 1])
        names = [
            _name_outcome(mdp, table.next_state[each], table.reward[each], table.terminated[each])
            for each in listed[:_OUTCOMES_SHOWN]
        ]
        if len(listed) > _OUTCOMES_SHOWN:
            names.append("...")
        raise InvalidArgument(
            f"{_name_step(source, data, index)} that {_name_outcome(mdp, *logged)}, but the model "
            f"has no such outcome: there it {', or '.join(names)}. Pass the model that produced "
            "the data, with each possible reward and each termination as an outcome. A time limit "
            "is a truncation."
        )


def _name_outcome(mdp: MDP, next_state: int, reward: float, terminated: bool) -> str:
    successor = f"goes on to state {show(mdp.states[next_state])}"
    return f"pays {show(reward)} and {'terminates' if terminated else successor}"


@loop
def _find_unlisted(
    outcomes: Any, offsets: Any, pairs: Any, keys: Any, rewards: Any, unlisted: Any
) -> None:
    """Bisect among the outcomes of each step's own pair, with no branch to mispredict."""
    for step in range(len(pairs)):
        key, slack = keys[step], _REWARD_TOLERANCE * abs(rewards[step])
        least, first = rewards[step] - slack, offsets[pairs[step]]
        count = offsets[pairs[step] + 1] - first
        while count > 1:
            half = count // 2
            listed = outcomes[first + half - 1]
            first += half * ((listed.real < key) | ((listed.real == key) & (listed.imag < least)))
            count -= half
        listed = outcomes[first]
        unlisted[step] = listed.real != key or not least <= listed.imag <= rewards[step] + slack


def _require_likely_actions(source: Episodes, pairs: Array, rewards: Floats) -> None:
    """Refuse data that some other policy explains overwhelmingly better.

    Each test is a likelihood ratio with mean at most 1 under the policy, so by Ville's inequality
    it ever reaches 1/α with chance at most α, however the runs were stopped. Runs may be copies.
    So where they are pooled, counts are divided by the most that are alike, and Hölder's
    inequality keeps that mean.
    """
    policy = source.policy / source.policy.sum(axis=1, keepdims=True)
    threshold, runs = math.log(3 / FALSE_ALARM_RATE), len(pairs)
    copies = _most_copies(pairs, rewards) if runs > 1 else 1
    pooled = np.bincount(pairs.ravel(), minlength=policy.size)
    taken = np.flatnonzero(pooled)
    tests = [
        _evidence_by_state(source, policy, taken, pooled[taken], copies=copies),
        _evidence_by_action(source, policy, pooled.reshape(policy.shape), copies),
    ]
    if runs > 1:
        # No alternative gives a run's actions a chance above 1, which clears most short runs.
        surprises = -np.log(np.where(policy > 0, policy, 1)).take(pairs).sum(axis=1)
        suspects = pairs[surprises - math.log(runs) > threshold]
        if len(suspects):
            numbered = np.arange(len(suspects))[:, None] * policy.size + suspects
            apart = np.unique(numbered, return_counts=True)
            tests.insert(0, _evidence_by_state(source, policy, *apart, runs=runs))
    for evidence, finding in tests:
        if evidence > threshold:
            raise InvalidArgument(
                f"the trajectories do not follow the policy: {finding}. Give each step once, and "
                "pass the policy that logged the data: as behaviour=, if it is not the one to "
                "evaluate."
            )


def _most_copies(pairs: Array, rewards: Floats) -> int:
    runs = np.hstack([pairs, rewards])
    return max(Counter(runs.view(f"V{runs[0].nbytes}").ravel().tolist()).values())


def _evidence_by_state(
    source: Episodes, policy: Floats, pairs: Array, counts: Array, runs: int = 1, copies: int = 1
) -> tuple[float, str]:
    """The log ratio of the worst run, whose `pairs` are numbered on from the run before.

    The alternative keeps each state's π with chance 1/2, and else draws it from Dirichlet(π).
    """
    from scipy.special import gammaln

    places, groups = np.unique(pairs // policy.shape[1], return_inverse=True)
    shares, visits = policy.ravel()[pairs % policy.size], np.bincount(groups, counts)
    weights = counts / copies
    terms = gammaln(shares + weights) - gammaln(shares + 1) - (weights - 1) * np.log(shares)
    ratios = np.bincount(groups, terms) - gammaln(visits / copies + 1)
    evidence = np.logaddexp(ratios, 0) - math.log(2)
    group = evidence.argmax()
    worst = np.where(groups == group, counts / shares, 0).argmax()
    return np.bincount(places // len(policy), evidence).max() - math.log(runs), (
        f"{source.mdp.name_pair(pairs[worst] % policy.size)} is taken on {counts[worst]:,.0f} of "
        f"{visits[group]:,.0f} visits, where its probability is {shares[worst]:.3g}"
    )


def _evidence_by_action(
    source: Episodes, policy: Floats, counts: Array, copies: int
) -> tuple[float, str]:
    """The log ratio if, in all states at once, the odds of one action or the likeliest are tilted.

    Using the mean probability for every step only lowers it, as the logarithm is concave.
    """
    visits, likeliest = counts.sum(axis=1), (np.arange(len(policy)), policy.argmax(axis=1))
    taken, steps = np.append(counts.sum(axis=0), counts[likeliest].sum()), visits.sum()
    shares = np.append(visits @ policy, visits @ policy[likeliest]) / steps
    ratios = (_TILTS * taken - steps * np.log1p(shares * np.expm1(_TILTS))) / copies
    worst = ratios.max(axis=0).argmax()
    is_likeliest = worst == policy.shape[1]
    kind = "the likeliest action" if is_likeliest else f"action {show(source.mdp.actions[worst])}"
    return ratios.max() - math.log(ratios.size), (
        f"{kind} is taken on {taken[worst]:,.0f} of {steps:,.0f} steps, where its mean "
        f"probability is {shares[worst]:.3g}"
    )


def episodes_in(data: Trajectories) -> tuple[Array, Array, Mask, Mask]:
    """Each checked episode's flat end, its length, if it is truncated, and if it ends a run."""
    ends = np.flatnonzero(data.terminated | data.truncated)
    is_last = (ends + 1) % data.states.shape[1] == 0
    return ends, np.diff(ends, prepend=-1), data.truncated.ravel()[ends], is_last


def read_whole_episodes(source: Episodes, given: Any) -> tuple[Trajectories, Array, int | None]:
    """Each run's episodes from the start, all cut at one horizon, without an unfinished last one.

    Gives the steps of one run after another, how many each run has, and the horizon. That is the
    source's, or else the data's one time limit.
    """
    data = read_trajectories(source, given)
    _require_possible_starts(source, data)
    ends, lengths, cut, is_last = episodes_in(data)
    is_alone = lengths == data.states.shape[1]
    is_limit = cut & (is_alone | ~is_last)
    horizon = source.truncation or (int(lengths.max()) if is_limit.any() else None)
    if (early := np.flatnonzero(is_limit & (lengths < (horizon or 0)))).size:
        episode = early[lengths[early].argmin()]
        index = tuple(map(int, np.unravel_index(ends[episode], np.shape(given.states))))
        longer = "horizon is" if source.truncation else "another has length"
        apart = " If logs were joined there, average the estimates of each on its own instead."
        raise InvalidArgument(
            f"{describe('trajectories', index)} truncates an episode of length {lengths[episode]:,}"
            f", but {longer} {horizon:,}. To cut the episodes of every log there, pass "
            f"horizon={lengths[episode]}.{apart * (not is_last[episode])}"
        )
    # A run's finished episodes are exchangeable, so their mean is unbiased. Keeping an unfinished
    # one because it has passed the horizon would favour long ones.
    is_longest = lengths == lengths.max()
    is_timed = horizon == lengths.max() or (is_limit & is_longest).any()
    is_unfinished = cut & ~is_limit & ~(is_longest & is_timed)
    times = np.arange(data.states.size) - (ends + 1 - lengths).repeat(lengths)
    used = (times < (horizon or ENDLESS)) & ~is_unfinished.repeat(lengths)
    shape = data.states.shape
    data = replace(data, truncated=data.truncated | (times + 1 == horizon).reshape(shape))
    used = used.reshape(shape)
    return data if used.all() else data[used], used.sum(axis=1), horizon


def _require_possible_starts(source: Episodes, data: Trajectories) -> None:
    """For what is an average over the initial distribution."""
    begins = np.roll(data.terminated | data.truncated, 1, axis=-1)
    impossible = begins & (source.mdp.initial == 0).take(data.states)
    if impossible.any():
        state = source.mdp.states[data.states[first_index(impossible)]]
        raise InvalidArgument(
            f"an episode of the trajectories begins in state {show(state)}, where the model never "
            "starts, so its return says nothing of the start's. Give whole episodes, or the "
            "model's true start= or initial=."
        )


def replay_table(source: Episodes, data: Trajectories) -> AliasTable:
    """Checked trajectories as a table; run r begins at row r·steps."""
    entries = np.zeros(data.states.size, ENTRY)
    ended = data.terminated | source.ended.take(data.next_states)
    columns = data.states, data.actions, data.rewards, data.next_states, ended, data.truncated
    _fill_entries(entries, tuple(column.ravel() for column in columns))
    return AliasTable(np.arange(len(entries) + 1), entries, NO_START, ratios=source.ratios)


@loop
def _fill_entries(entries: Any, columns: Any) -> None:
    """In one pass, where NumPy would go through all the entries for each field."""
    states, actions, rewards, next_states, ended, truncated = columns
    for step in range(len(entries)):
        entry = entries[step]
        entry.state, entry.action, entry.next_state = states[step], actions[step], next_states[step]
        entry.reward, entry.threshold, entry.onward = rewards[step], 1.0, step + 1
        entry.ended, entry.last = ended[step], ended[step] or truncated[step]
