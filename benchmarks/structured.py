"""`python -m benchmarks.structured`: four shapes of model, at two sizes and three discounts.

Each pays a cost at every step until it ends, so it has an optimum at discount 1 too.
"""

import sys

import numpy as np

import mvexact as mv
from benchmarks.time_control import afresh
from mvexact.model.table import OutcomeTable


def _model(successors, chances, costs, ends, discount):
    """From arrays that broadcast to (states, actions, outcomes)."""
    successors, chances, costs, ends = np.broadcast_arrays(successors, chances, costs, ends)
    states, actions, _ = np.indices(successors.shape).reshape(3, -1)
    columns = chances, successors, -costs.astype(float), ends
    table = OutcomeTable.from_rows(successors.shape[:2], states, actions, *map(np.ravel, columns))
    return mv.MDP.from_outcomes(table, discount)


def queue(size, discount):
    """Three speeds of service, until the queue is empty."""
    length, rates = np.arange(size)[:, None, None], np.array([0.2, 0.45, 0.58])[:, None]
    chances, after = np.hstack([0.4 + 0 * rates, rates, 0.6 - rates]), np.add(length, [1, -1, 0])
    costs = length + np.array([0, 3, 12])[:, None]
    return _model(after.clip(0, size - 1), chances, costs, after < 0, discount)


def inventory(size, discount):
    """Orders of 0 to 8 against a demand of 0 to 9, until the stock runs out, which is dear."""
    stock, orders = np.arange(size)[:, None, None], np.arange(0, 9, 2)[:, None]
    after = stock + orders - np.arange(10)
    costs = stock / 100 + orders + 3 * (orders > 0) + 500 * (after < 0)
    return _model(after.clip(0, size - 1), 0.1, costs, after < 0, discount)


def ring(size, discount):
    """One or two steps on, or rarely a jump to anywhere, until state 0."""
    draw, state = np.random.default_rng(0), np.arange(size)[:, None]
    jumps = draw.integers(size, size=(size, 2))
    after = np.stack([np.add(state, [1, 2]), np.add(state, [-1, -1]), jumps], axis=-1) % size
    return _model(after, [0.9, 0.099, 0.001], 1 + draw.random((size, 2, 1)), after == 0, discount)


def grid(size, discount):
    """Six moves in a cube, which slip to any side one time in five, until a corner."""
    side = round(size ** (1 / 3))
    cells, moves = np.indices((side,) * 3).reshape(3, -1).T, np.vstack([np.eye(3), -np.eye(3)])
    after = ((cells[:, None] + moves).clip(0, side - 1) @ [side * side, side, 1]).astype(int)
    chances = 0.8 * np.eye(6) + 0.2 / 6
    return _model(after[:, None], chances, np.ones(1), after[:, None] == 0, discount)


def main(names):
    print("| model | discount | optimize, 5,000 | 50,000 | policy_iteration, 5,000 | 50,000 |")
    print("|---|--:|--:|--:|--:|--:|")
    for build in [each for each in (queue, inventory, ring, grid) if each.__name__ in names]:
        for discount in 0.99, 0.9999, 1:
            models = [build(size, discount) for size in (5_000, 50_000)]
            seconds = [
                afresh(mdp, lambda mdp, solve=solve: solve(mdp).value)[0]
                for solve in (mv.optimize, mv.policy_iteration)
                for mdp in models
            ]
            cells = " | ".join(f"{1000 * each:,.0f} ms" for each in seconds)
            print(f"| {build.__name__} | {discount} | {cells} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["queue", "inventory", "ring", "grid"])
