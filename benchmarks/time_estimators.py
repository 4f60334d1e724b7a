"""The sampler beside QuantEcon's, and each learner beside a plain NumPy loop, slowest first.

Learners make one run, on one thread, on the chain walk with its four features. The plain loop takes
fewer steps, and its time is scaled up to as many.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

import mvexact as mv
from benchmarks import plain_learners as plain
from benchmarks.harness import Comparison, best_time
from mvexact import estimators

HORIZON = 100
PLAIN_EPISODES = 100
EPISODES = 10_000
RISK_AVERSION = 0.05


def mean_reward(states: int) -> Comparison:
    from quantecon.markov import MarkovChain

    random = np.random.default_rng(states)
    chain = random.dirichlet(np.ones(states), states)
    mdp, peer = mv.MDP(chain[:, None], random.normal(size=states), 0.9), MarkovChain(chain)
    theirs, _ = best_time(lambda: peer.simulate_indices(71, num_reps=70_000, random_state=0))
    ours, _ = best_time(
        lambda: estimators.monte_carlo_mean_reward(mdp, episodes=70, horizon=70, runs=1000)
    )
    work = f"Monte-Carlo J, 4.9 million steps on {states} dense states"
    return Comparison(work, "QuantEcon simulate_indices", theirs, ours, 8)


def learners() -> dict:
    """For each, the plain loop and ours, as functions of a number of episodes' worth of steps."""
    mdp, features = mv.examples.chain_walk(), mv.examples.chain_walk_features()
    world, states, discount = plain.World(mdp), mdp.n_states, mdp.discount
    uniform, pairs = np.full((states, 2), 0.5), mv.features.per_action(mdp, features)
    softmax = mv.SoftmaxPolicy.per_action(features, np.zeros((2, 4)))
    rate = {"step_size": 0.01}

    def prediction(loop, arguments, estimator, *given, **options):
        return (
            lambda n: loop(world.episodes(uniform, n, HORIZON), *arguments),
            lambda n: estimator(mdp, None, *given, episodes=n, horizon=HORIZON, **options),
        )

    def again(state):
        return world.step(state, world.choose(uniform[state]))

    def plain_method(is_factored, n):
        J = plain.mean_reward(world.episodes(uniform, n // 10, HORIZON), discount)
        path = world.episodes(uniform, 1, n * HORIZON)
        if not is_factored:
            return plain.td(path, features, discount, 0.1, 0, 10, RISK_AVERSION, J)
        V, M = (features @ plain.lstd(path, features, discount, True, lambda r: (r, r * r))).T
        return V - RISK_AVERSION * (M - 2 * J * V + J * J / (1 - discount))

    def method(combine, estimator, n, **options):
        sizes = {"mean_reward_episodes": n // 10, "mean_reward_horizon": HORIZON}
        return combine(
            estimator, mdp, None, features, RISK_AVERSION, steps=n * HORIZON, **sizes, **options
        )

    def tabular_control(learner, off_policy):
        return (
            lambda n: plain.tabular_control(world, n * HORIZON, 0.01, 0.1, off_policy),
            lambda n: learner(mdp, steps=n * HORIZON, **rate),
        )

    def episodic(loop, arguments, learner, *given, **options):
        return (
            lambda n: loop(world, softmax, features, n, HORIZON, *arguments),
            lambda n: learner(mdp, softmax, *given, episodes=n, horizon=HORIZON, **rate, **options),
        )

    def gradient(shared):
        sizes = {"episodes": 10, "shared": True} if shared else {"mean_reward_episodes": 10}
        return (
            lambda n: plain.policy_gradient(
                world, softmax, RISK_AVERSION, n // 10, 0.01, HORIZON, 10, shared
            ),
            lambda n: estimators.mean_volatility_policy_gradient(
                mdp, softmax, RISK_AVERSION, iterations=n // 10, horizon=HORIZON, **rate, **sizes
            ),
        )

    def chapter_six(learner, place, n):
        sizes = {"batch_size": 30, "critic_batch_size": 10, "critic_updates": 50}
        sizes |= {"mean_reward_episodes": 70, "mean_reward_horizon": 70, "iterations": n // 50}
        return learner(
            place, softmax, features, RISK_AVERSION, step_size=0.05, critic_step_size=0.1, **sizes
        )

    linear, table, rates = (features, discount, 0.01), (states, discount), (0.01, 0.01, 0.01)
    td, descent, critic = estimators.td, estimators.residual_gradient, {"critic_step_size": 0.01}
    natural = partial(estimators.natural_actor_critic, compatible_step_size=0.01, **critic)
    return {
        "tabular TD(0)": prediction(plain.tabular_td, (*table, 0.01), td, **rate),
        "linear TD(0)": prediction(plain.td, linear, td, features, **rate),
        "tabular TD(0.8)": prediction(
            plain.td, (np.eye(states), discount, 0.01, 0.8), td, trace_decay=0.8, **rate
        ),
        "linear TD(0.8)": prediction(
            plain.td, (*linear, 0.8), td, features, trace_decay=0.8, **rate
        ),
        "mini-batch TD": prediction(
            plain.td, (*linear, 0, 10), td, features, batch_size=10, **rate
        ),
        "LSTD": prediction(plain.lstd, (features, discount), estimators.lstd, features),
        "residual gradient, one successor": prediction(
            plain.residual_gradient, linear, descent, features, successors=1, **rate
        ),
        "residual gradient, two successors": prediction(
            plain.residual_gradient, (*linear, again), descent, features, **rate
        ),
        "first-visit Monte Carlo": prediction(
            plain.monte_carlo, (*table, True), estimators.monte_carlo
        ),
        "every-visit Monte Carlo": prediction(
            plain.monte_carlo, (*table, False), estimators.monte_carlo, visits="every"
        ),
        "gradient Monte Carlo": prediction(
            plain.gradient_monte_carlo, linear, estimators.gradient_monte_carlo, features, **rate
        ),
        "MVTD (direct)": (
            partial(plain_method, False),
            partial(method, estimators.direct, td, step_size=0.1, batch_size=10),
        ),
        "factored pathwise LSTD": (
            partial(plain_method, True),
            partial(method, estimators.factored, estimators.lstd, pathwise=True),
        ),
        "SARSA": tabular_control(estimators.sarsa, False),
        "Q-learning": tabular_control(estimators.q_learning, True),
        "projected linear SARSA": (
            lambda n: plain.linear_sarsa(world, pairs, n * HORIZON, lambda t: 1 / (t + 1), 10, 50),
            lambda n: estimators.linear_sarsa(
                mdp,
                pairs,
                steps=n * HORIZON,
                step_size=estimators.Decay(1),
                temperature=10,
                radius=50,
            ),
        ),
        "REINFORCE": episodic(plain.reinforce, (0.01,), estimators.reinforce),
        "REINFORCE with a baseline": episodic(
            plain.reinforce, (0.01, 0.01), estimators.reinforce, features, baseline_step_size=0.01
        ),
        "actor-critic": episodic(
            plain.actor_critic, (rates,), estimators.actor_critic, features, **critic
        ),
        "natural actor-critic": episodic(plain.actor_critic, (rates, "natural"), natural, features),
        "mean-volatility policy gradient": gradient(False),
        "mean-volatility policy gradient, shared data": gradient(True),
        "MVAC": (
            partial(chapter_six, plain.mvac, world),
            partial(chapter_six, estimators.mvac, mdp),
        ),
    }


def comparisons() -> Iterator[Comparison]:
    yield from map(mean_reward, (15, 200))
    rows = []
    for name, (theirs, ours) in learners().items():
        scaled = best_time(partial(theirs, PLAIN_EPISODES), 0.3)[0] * EPISODES / PLAIN_EPISODES
        seconds, found = best_time(partial(ours, EPISODES), 0.3)
        work = f"{name}, {found.samples[0] / 1e6:.2g} million samples"
        rows.append(Comparison(work, "plain NumPy loop", scaled, seconds, 30))
    yield from sorted(rows, key=lambda row: row.ratio)
