"""Functions of arrays as users would write them, in plain loops; `bug` plants one mistake."""

import math

import numpy as np


def backward(rewards, values, next_values, terminated, truncated, discount, decay, bug=None):
    """GAE of (T,) or (T, B) arrays, with one discount or one for each step."""
    discounts, done = discount + 0 * values, terminated | truncated
    if bug == "clipped":
        rewards = rewards.clip(-10, 10)
    if bug == "float16":
        rewards = rewards.astype(np.float16).astype(float)
    if bug == "next discount":
        discounts = np.concatenate([discounts[1:], discounts[-1:]])
    if bug == "own value":
        next_values = np.where(truncated, values, next_values)
    if bug == "one end cuts all":
        done = done.any(axis=1, keepdims=True)
    if bug == "fixed decay":
        decay = 0.95
    advantages = np.zeros_like(rewards) if bug == "zeros_like" else np.zeros(rewards.shape)
    running = next_values[-1] if bug == "carry" else 0
    for t in reversed(range(len(rewards))):
        if bug == "chunks" and t % 32 == 31:
            running = 0
        later = discounts[t] * next_values[t] * ~terminated[t]
        error = rewards[t] + later - values[t]
        if bug == "discounted reward":
            error = error + (discounts[t] - 1) * rewards[t]
        if bug == "mask on the whole error":
            error = error * ~terminated[t]
        rate = discounts[t] * decay ** (2 if bug == "squared decay" else 1)
        advantages[t] = running = error + rate * running * ~done[t]
    if bug == "normalised":
        return (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    return advantages


def reading_ahead(rewards, values, next_values, terminated, truncated, discount, decay):
    """Its flags are read as if they marked an episode's first step."""
    running, advantages = 0, np.zeros(len(rewards))
    for t in reversed(range(len(rewards))):
        is_last = t == len(rewards) - 1
        goes_on = not (terminated | truncated)[t if is_last else t + 1]
        later = next_values[t] if is_last else values[t + 1]
        running = rewards[t] + discount * goes_on * (later + decay * running) - values[t]
        advantages[t] = running
    return advantages


def cumulative(rewards, values, next_values, terminated, truncated, discount, decay):
    """A float32 cumulative sum in each episode, divided by (γℓ)ᵗ."""
    errors = np.float32(rewards + discount * next_values * ~terminated - values)
    if discount * decay == 0:
        return errors
    sums = []
    for episode in np.split(errors, np.flatnonzero(terminated | truncated) + 1):
        weights = np.float32(discount * decay) ** np.arange(len(episode), dtype=np.float32)
        with np.errstate(all="ignore"):
            sums.append((episode * weights)[::-1].cumsum()[::-1] / weights)
    return np.concatenate(sums)


def flattened(*arguments):
    """A (B, T) batch as one long rollout."""
    return backward(*(a.ravel() for a in arguments[:5]), *arguments[5:]).reshape(arguments[0].shape)


def transposing(fn):
    return lambda *arguments, **bug: fn(*map(np.transpose, arguments), **bug).T


def in_float32(fn):
    def single(argument):
        return np.float32(argument) if np.asarray(argument).dtype == float else argument

    return lambda *arguments, **bug: np.float32(fn(*map(single, arguments), **bug))


def n_step(rewards, values, next_values, terminated, truncated, discount, steps, bug=None):
    returns, done = [], (terminated | truncated).tolist()
    for start in range(len(rewards)):
        total, weight = 0, 1
        for t in range(start, min(start + (min(steps, 5) if bug == "cap" else steps), len(done))):
            total, weight = total + weight * rewards[t], weight * discount
            if done[t]:
                break
        weight = {"once": discount, "always n": discount**steps}.get(bug, weight)
        returns.append(total + weight * next_values[t] * ~terminated[t])
    return returns


def ring_buffer(rewards, values, next_values, terminated, truncated, discount, steps, bug=None):
    """n-step returns from a buffer that the rollout just fills, or that has empty slots too."""
    size, returns = len(rewards) + (100 if bug == "empty slots" else 0), []
    slots = list(zip(rewards, next_values, terminated, truncated, strict=True))
    slots += [(0, 0, False, False)] * (size - len(slots))
    for start in range(len(rewards)):
        total = 0
        for ahead in range(steps):
            reward, later, ends, cut = slots[(start + ahead) % size]
            total += discount**ahead * reward
            if ends or cut:
                break
        returns.append(total + discount ** (ahead + 1) * later * (not ends))
    return returns


def v_trace(
    rewards,
    values,
    next_values,
    ratios,
    terminated,
    truncated,
    discount,
    decay,
    bug=None,
    clips=(1, 1),
):
    """The targets' own recursion, as in Espeholt et al. (2018), remark 1."""
    weights, traces = ((np.maximum if bug == "max" else np.minimum)(c, ratios) for c in clips)
    if bug == "squared":
        weights = weights**2
    if bug == "shifted":
        traces = np.concatenate([traces[1:], traces[-1:]])
    if bug == "product":
        traces = traces * weights
    targets, discounts = np.zeros_like(values), discount + 0 * values
    for t in reversed(range(len(rewards))):
        change = discounts[t] * next_values[t] * ~terminated[t] - values[t]
        targets[t] = (
            values[t] + weights[t] * rewards[t] + change * (1 if bug == "reward" else weights[t])
        )
        if t + 1 < len(rewards):
            goes_on = ~(terminated[t] | truncated[t])
            later = targets[t + 1] - (0 if bug == "no baseline" else values[t + 1])
            targets[t] += goes_on * discounts[t] * decay * traces[t] * later
    return targets


def per_decision(*arguments, bug=None):
    return v_trace(*arguments, clips=(1, 1) if bug else (math.inf, math.inf))


def retrace(rewards, values, next_values, ratios, terminated, truncated, discount, decay, bug=None):
    targets = rewards + discount * next_values * ~terminated
    for t in reversed(range(len(rewards) - 1)):
        clip = math.inf if bug == "unclipped" else 1
        trace = decay * min(clip, ratios[t if bug == "own ratio" else t + 1])
        if not (terminated[t] or truncated[t]):
            base = next_values[t] if bug == "subtracts the mean" else values[t + 1]
            targets[t] += discount * trace * (targets[t + 1] - base)
            if bug == "sarsa":
                targets[t] += discount * (values[t + 1] - next_values[t])
    return targets


def q_target(
    rewards, terminated, discount, online, target, policy, mask=None, bug=None, kind="max", heat=1
):
    if bug == "swapped":
        online, target = target, online
    results = []
    for b, reward in enumerate(rewards):
        actions = [a for a in range(online.shape[1]) if mask is None or bug == "mask" or mask[b, a]]
        q, best = target[b], min if bug == "min" else max
        if kind == "max":
            later = best(q[a] for a in actions)
        elif kind == "double":
            later = q[best(actions, key=online[b].__getitem__)]
        elif kind == "log_sum_exp":
            top = max(q[a] for a in actions)
            later = top + heat * math.log(sum(math.exp((q[a] - top) / heat) for a in actions))
        else:
            bonus = (kind == "soft") * heat * (-1 if bug == "entropy" else 1)
            later = sum(p * (q[a] - bonus * math.log(p)) for a, p in enumerate(policy[b]) if p)
        if bug == "half and half":
            later = (later + max(online[b])) / 2
        if bug == "averaged":
            later /= len(q)
        if bug == "floor":
            later = max(later, 0)
        results.append(reward + discount * later * (bug == "termination" or not terminated[b]))
    return results


def scattered(support, probabilities, rewards, terminated, discount, bug=None):
    """The projection by indices, with the spacing taken from the first two atoms."""
    last, rows = len(support) - 1, np.arange(len(rewards))[:, None]
    moved = rewards[:, None].astype(support.dtype) + discount * support * ~terminated[:, None]
    at = (moved.clip(support[0], support[-1]) - support[0]) / (support[1] - support[0])
    lower, upper = np.floor(at).astype(int), np.ceil(at).astype(int)
    upper = upper if bug == "unclamped" else upper.clip(max=last)
    result = np.zeros_like(probabilities)
    sides = {"lower": (lower, upper + (lower == upper) - at), "upper": (upper, at - lower)}
    for side, (atoms, share) in sides.items():
        if bug in (side, "both"):
            result[rows, atoms] += probabilities * share
        else:
            np.add.at(result, (rows, atoms), probabilities * share)
    return result


def projection(support, probabilities, rewards, terminated, discount, bug=None):
    """Algorithm 1 of Bellemare, Dabney and Munos (2017), with its hole on the grid mended."""
    result, last = np.zeros_like(probabilities), len(support) - 1
    spacing = (support[-1] - support[0]) / last
    for b, reward in enumerate(rewards):
        for atom, mass in zip(support, probabilities[b], strict=True):
            moved = reward + discount * atom * (bug == "termination" or not terminated[b])
            position = min(max((moved - support[0]) / spacing, 0), last)
            lower, upper = math.floor(position), math.ceil(position)
            if bug == "ends" and not support[0] <= moved <= support[-1]:
                continue
            if lower == upper:
                result[b, lower] += mass * (bug != "grid")
                continue
            share = {"swapped": upper - position, "halves": 0.5}.get(bug, position - lower)
            result[b, lower] += mass * (1 - share)
            result[b, upper] += mass * share
    return result
