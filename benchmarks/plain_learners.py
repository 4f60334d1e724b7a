"""Each learner as the plain NumPy loop that a researcher would write.

They share no code with mvexact's, so they are both what it is timed against and, given the same
random numbers, a reference for it. Features are dense (S, K) arrays, and None is a table.
"""

import numpy as np


class World:
    """Samples a model with NumPy's generator."""

    def __init__(self, mdp, seed=0):
        self.mdp, self.discount = mdp, mdp.discount
        self.uniform = np.random.default_rng(seed).random
        self._outcomes = list(mdp.outcomes)
        self._chances = [
            [np.cumsum([o[0] for o in pair]) for pair in row] for row in self._outcomes
        ]

    def pick(self, cumulative):
        return min(cumulative.searchsorted(self.uniform(), "right"), len(cumulative) - 1)

    def choose(self, probabilities):
        return self.pick(probabilities.cumsum())

    def begin(self):
        return self.choose(self.mdp.initial)

    def step(self, state, action):
        """The next state, the reward, and whether the episode has terminated."""
        return self._outcomes[state][action][self.pick(self._chances[state][action])][1:]

    def aside(self):
        """Where the episodes of Ĵ come from."""
        return self

    def episode(self, policy, horizon):
        """Yields (state, action, reward, next state, terminated); `policy` maps a state to π."""
        state = self.begin()
        for _ in range(horizon):
            action = self.choose(policy(state))
            following, reward, ended = self.step(state, action)
            yield state, action, reward, following, ended
            if ended:
                return
            state = following

    def episodes(self, policy, count, horizon):
        return (self.episode(policy.__getitem__, horizon) for _ in range(count))


def transformed(reward, risk_aversion, centre):
    return reward - risk_aversion * (reward - centre) ** 2


def mean_reward(episodes, discount):
    returns = [sum(discount**t * step[2] for t, step in enumerate(each)) for each in episodes]
    return (1 - discount) * np.mean(returns)


def tabular_td(episodes, states, discount, step_size):
    values = np.zeros(states)
    for episode in episodes:
        for state, _, reward, following, ended in episode:
            later = 0 if ended else values[following]
            values[state] += step_size * (reward + discount * later - values[state])
    return values


def td(episodes, features, discount, step_size, decay=0, batch_size=1, risk_aversion=0, centre=0):
    weights, change, count = np.zeros(features.shape[1]), 0, 0
    tail = transformed(0, risk_aversion, centre) / (1 - discount)
    for episode in episodes:
        trace = 0
        for state, _, reward, following, ended in episode:
            later = tail if ended else features[following] @ weights
            error = transformed(reward, risk_aversion, centre) + discount * later
            error -= features[state] @ weights
            trace = discount * decay * trace + features[state] if decay else features[state]
            if batch_size == 1:
                weights += step_size * error * trace
                continue
            change, count = change + error * trace, count + 1
            if count == batch_size:
                weights, change, count = weights + step_size / batch_size * change, 0, 0
    return weights


def residual_gradient(episodes, features, discount, step_size, again=None):
    """`again(state)` draws a second (next state, reward, terminated)."""
    weights = np.zeros(features.shape[1])
    for episode in episodes:
        for state, _, reward, following, ended in episode:
            later = 0 if ended else features[following] @ weights
            error = reward + discount * later - features[state] @ weights
            if again:
                following, _, ended = again(state)
            weights += (
                step_size * error * (features[state] - discount * (not ended) * features[following])
            )
    return weights


def lstd(episodes, features, discount, pathwise=False, pay=lambda reward: reward):
    """`pay` maps a reward to what is learnt from; a row gives a column of solutions for each."""
    matrix, vector = np.zeros(features.shape[1:] * 2), 0
    for episode in episodes:
        for state, _, reward, following, ended in episode:
            here, later = features[state], discount * (not ended) * features[following]
            matrix += np.outer(here, here - later)
            vector = vector + np.multiply.outer(here, pay(reward))
    if pathwise:
        matrix += np.outer(here, later)
    return np.linalg.pinv(matrix) @ vector


def returns_of(rewards, discount, later=0):
    returns = np.empty(len(rewards))
    for time in reversed(range(len(rewards))):
        returns[time] = later = rewards[time] + discount * later
    return returns


def monte_carlo(episodes, states, discount, first_only):
    values, counts = np.zeros(states), np.zeros(states)
    for episode in episodes:
        visited, _, rewards, following, ended = zip(*episode, strict=True)
        returns, seen = (
            returns_of(rewards, discount, (not ended[-1]) * values[following[-1]]),
            set(),
        )
        for state, gain in zip(visited, returns, strict=True):
            if not (first_only and state in seen):
                seen.add(state)
                counts[state] += 1
                values[state] += (gain - values[state]) / counts[state]
    return values


def gradient_monte_carlo(episodes, features, discount, step_size):
    weights = np.zeros(features.shape[1])
    for episode in episodes:
        visited, _, rewards, following, ended = zip(*episode, strict=True)
        later = 0 if ended[-1] else features[following[-1]] @ weights
        for state, gain in zip(visited, returns_of(rewards, discount, later), strict=True):
            weights += step_size * (gain - features[state] @ weights) * features[state]
    return weights


def softmax(logits, available):
    logits = np.where(available, logits, -np.inf)
    weights = np.exp(logits - logits.max())
    return weights / weights.sum()


def tabular_control(world, steps, step_size, exploration, off_policy):
    available = world.mdp.available
    values = np.where(available, 0.0, -np.inf)

    def act(state):
        best, evenly = values[state] == values[state].max(), available[state]
        return world.choose(
            (1 - exploration) * best / best.sum() + exploration * evenly / evenly.sum()
        )

    ended = True
    for _ in range(steps):
        if ended:
            state = world.begin()
        if ended or off_policy:
            action = act(state)
        following, reward, ended = world.step(state, action)
        chosen, later = None, 0
        if not ended:
            chosen = values[following].argmax() if off_policy else act(following)
            later = values[following, chosen]
        values[state, action] += step_size * (
            reward + world.discount * later - values[state, action]
        )
        state, action = following, chosen
    return np.where(available, values, 0)


def linear_sarsa(world, features, steps, step_size, temperature, radius):
    """`step_size` maps the step's index to α."""
    weights, ended = np.zeros(features.shape[2]), True

    def act(state):
        logits = features[state] @ weights / temperature
        return world.choose(softmax(logits, world.mdp.available[state]))

    for time in range(steps):
        if ended:
            state = world.begin()
            action = act(state)
        following, reward, ended = world.step(state, action)
        chosen = None if ended else act(following)
        later = 0 if ended else features[following, chosen] @ weights
        here = features[state, action]
        weights += step_size(time) * (reward + world.discount * later - here @ weights) * here
        weights *= radius / max(np.linalg.norm(weights), radius)
        state, action = following, chosen
    return weights


class Policy:
    """A softmax policy, whose parameters are changed in place."""

    def __init__(self, world, policy):
        self.features, self.parameters = policy.features, policy.parameters.copy()
        self._available = world.mdp.available

    def __call__(self, state):
        return softmax(self.features[state] @ self.parameters, self._available[state])

    def table(self):
        return np.array([self(state) for state in range(len(self.features))])

    def score(self, state, action):
        return self.features[state, action] - self(state) @ self.features[state]


def reinforce(world, policy, features, episodes, horizon, step_size, baseline_step_size=0):
    policy, baseline = Policy(world, policy), np.zeros(features.shape[1])
    for _ in range(episodes):
        states, actions, rewards, _, _ = zip(*world.episode(policy, horizon), strict=True)
        returns, step = returns_of(rewards, world.discount), 0
        gains = returns - features[list(states)] @ baseline
        for time, (state, action) in enumerate(zip(states, actions, strict=True)):
            step = step + world.discount**time * gains[time] * policy.score(state, action)
            if baseline_step_size:
                error = returns[time] - features[state] @ baseline
                baseline += baseline_step_size * error * features[state]
        policy.parameters += step_size * step
    return policy.parameters


def policy_gradient(world, policy, risk_aversion, iterations, step_size, horizon, episodes, shared):
    """Algorithm 3.2: `episodes` give Ĵ, and the gradient too if `shared`; else one more does."""
    policy, discount, other = Policy(world, policy), world.discount, world.aside()
    for _ in range(iterations):
        table = policy.table()
        paths = [list(each) for each in world.episodes(table, episodes if shared else 1, horizon)]
        centre = mean_reward(
            paths if shared else other.episodes(table, episodes, horizon), discount
        )
        step = 0
        for path in paths:
            rewards = np.append([each[2] for each in path], np.zeros(horizon - len(path)))
            returns = returns_of(transformed(rewards, risk_aversion, centre), discount)
            for time, (state, action, *_) in enumerate(path):
                score = policy.features[state, action] - table[state] @ policy.features[state]
                step = step + discount**time * returns[time] * score
        policy.parameters += step_size * step / len(paths)
    return policy.parameters


def actor_critic(world, policy, features, episodes, horizon, step_sizes, kind="one-step"):
    """`step_sizes` are those of the actor, the critic and the compatible fit."""
    policy, critic = Policy(world, policy), np.zeros(features.shape[1])
    fit, (actor_rate, critic_rate, fit_rate) = np.zeros(len(policy.parameters)), step_sizes
    for _ in range(episodes):
        for time, (state, action, reward, following, ended) in enumerate(
            world.episode(policy, horizon)
        ):
            later = 0 if ended else features[following] @ critic
            advantage = error = reward + world.discount * later - features[state] @ critic
            critic += critic_rate * error * features[state]
            score, weight = policy.score(state, action), world.discount**time
            if kind != "one-step":
                advantage = score @ fit
                fit += fit_rate * weight * (error - advantage) * score
            if kind != "natural":
                policy.parameters += actor_rate * weight * advantage * score
        if kind == "natural":
            policy.parameters += actor_rate * fit
    return policy.parameters


def mvac(
    world,
    policy,
    features,
    risk_aversion,
    *,
    iterations,
    step_size,
    batch_size,
    critic_step_size,
    critic_batch_size,
    critic_updates,
    mean_reward_episodes,
    mean_reward_horizon,
    carry_critic=True,
    restart_in_td_error=False,
):
    policy, discount, other = Policy(world, policy), world.discount, world.aside()
    critic, state = np.zeros(features.shape[1]), None

    def move(state):
        state = world.begin() if state is None else state
        action = world.choose(table[state])
        following, reward, ended = world.step(state, action)
        return state, action, reward, None if ended else following

    def error(state, reward, following):
        tail = -risk_aversion * centre**2 / (1 - discount)
        later = tail if following is None else features[following] @ critic
        return (
            transformed(reward, risk_aversion, centre) + discount * later - features[state] @ critic
        )

    for _ in range(iterations):
        table = policy.table()
        centre = mean_reward(
            other.episodes(table, mean_reward_episodes, mean_reward_horizon), discount
        )
        critic = critic * carry_critic
        for _ in range(critic_updates):
            change = 0
            for _ in range(critic_batch_size):
                here, _, reward, state = move(state)
                change = change + error(here, reward, state) * features[here]
            critic = critic + critic_step_size / critic_batch_size * change
        step, is_absorbed = 0, False
        for _ in range(batch_size):
            if is_absorbed:
                is_absorbed = world.uniform() < discount
                continue
            here, action, reward, following = move(state)
            restarts = world.uniform() >= discount
            state, is_absorbed = None if restarts else following, following is None and not restarts
            if restarts and restart_in_td_error:
                state = following = world.begin()
            score = policy.features[here, action] - table[here] @ policy.features[here]
            step = step + error(here, reward, following) * score
        policy.parameters += step_size / batch_size * step
    return policy.parameters
