"""The loops behind `Wide`, on flat (3, n) arrays of balls."""

import numpy as np

from mvexact.arithmetic.compiled import kernel
from mvexact.arithmetic.floating.balls import (
    UP,
    Ball,
    add,
    divide,
    is_zero,
    load,
    multiply,
    negate,
    store,
)
from mvexact.arithmetic.systems import Array, Floats

ADD, SUBTRACT, MULTIPLY, DIVIDE = range(4)


@kernel
def _broadcast(balls: Floats, repeat: int, size: int) -> Floats:
    """Repeat each entry, then tile the result up to `size`."""
    length = balls.shape[1]
    if length == size:
        return balls
    result = np.empty((3, size))
    for part in range(3):
        source, target = balls[part], result[part]
        for tile in range(size // max(length * repeat, 1)):
            start = np.uint64(tile * length * repeat)
            if repeat == 1:
                for i in range(length):
                    target[start + np.uint64(i)] = source[i]
            else:
                for i in range(length):
                    for j in range(repeat):
                        target[start + np.uint64(i * repeat + j)] = source[i]
    return result


@kernel
def elementwise(
    operation: int, left: Floats, left_repeat: int, right: Floats, right_repeat: int, result: Floats
) -> None:
    size = result.shape[1]
    a, b = _broadcast(left, left_repeat, size), _broadcast(right, right_repeat, size)
    if operation == ADD:
        for i in range(size):
            store(result, i, add(load(a, i), load(b, i)))
    elif operation == SUBTRACT:
        for i in range(size):
            store(result, i, add(load(a, i), negate(load(b, i))))
    elif operation == MULTIPLY:
        for i in range(size):
            store(result, i, multiply(load(a, i), load(b, i)))
    else:
        for i in range(size):
            store(result, i, divide(load(a, i), load(b, i)))


@kernel
def inner_products(left: Floats, right: Floats, length: int, result: Floats) -> None:
    """One for each row of `length` entries; the shorter operand's rows are used in turn."""
    left_start = right_start = 0
    for row in range(result.shape[1]):
        total = multiply(load(left, left_start), load(right, right_start))
        for k in range(1, length):
            i, j = np.uint64(left_start + k), np.uint64(right_start + k)
            total = add(total, multiply(load(left, i), load(right, j)))
        store(result, row, total)
        left_start = left_start + length if left_start + length < left.shape[1] else 0
        right_start = right_start + length if right_start + length < right.shape[1] else 0


@kernel
def normalise(weights: Floats, length: int, result: Floats) -> None:
    """Divide each row of `length` floats by its sum."""
    for start in range(0, len(weights), length):
        total = (0.0, 0.0, 0.0)
        for i in range(start, start + length):
            total = add(total, (weights[i], 0.0, 0.0))
        for i in range(start, start + length):
            store(result, i, divide((weights[i], 0.0, 0.0), total))


@kernel
def complement(ball: Ball) -> Ball:
    return add((1.0, 0.0, 0.0), negate(ball))


@kernel
def sum_middle(balls: Floats, outer: int, count: int, inner: int) -> Floats:
    """Sum an (outer, count, inner) array over its middle axis."""
    result = np.empty((3, outer * inner))
    for i in range(outer):
        for k in range(inner):
            first = i * count * inner + k
            total = load(balls, first) if count else (0.0, 0.0, 0.0)
            for j in range(1, count):
                total = add(total, load(balls, first + j * inner))
            store(result, i * inner + k, total)
    return result


@kernel
def matrix_product(left: Floats, right: Floats, rows: int, count: int, columns: int) -> Floats:
    """Zeros on the left cost nothing, which keeps tabular features cheap."""
    result = np.zeros((3, rows * columns))
    for i in range(rows):
        for j in range(count):
            factor = load(left, i * count + j)
            if not is_zero(factor):
                target, source = np.uint64(i * columns), np.uint64(j * columns)
                for column in range(columns):
                    k = np.uint64(column)
                    term = multiply(factor, load(right, source + k))
                    store(result, target + k, add(load(result, target + k), term))
    return result


@kernel
def scatter(balls: Floats, groups: Array, count: int) -> Floats:
    result = np.zeros((3, count))
    for i in range(len(groups)):
        store(result, groups[i], add(load(result, groups[i]), load(balls, i)))
    return result


@kernel
def round_and_judge(
    balls: Floats,
    tolerance: float,
    natural_size: float,
    entrywise: bool,
    rounded: Floats,
    bounds: Floats,
) -> int:
    """Round to floats, and for each member give its error bound, negated if it is not enough.

    Returns the number of members that fall short. NaN anywhere makes a bound infinite.
    """
    members = len(bounds)
    length, short = balls.shape[1] // members, 0
    negligible = natural_size * 2.0**-960  # entries this far down are near underflow
    for member in range(members):
        bound, scale, each_is_good = 0.0, 1e-12 * natural_size, True
        for i in range(member * length, (member + 1) * length):
            rounded[i] = balls[0, i] + 0.0
            error = (abs(balls[1, i]) + balls[2, i]) * UP + 0 * balls[0, i]
            bound = max(bound, error) if error == error else np.inf
            scale = max(scale, abs(balls[0, i]) - error)
            each_is_good &= error <= tolerance * abs(balls[0, i]) + negligible
        enough = bound <= tolerance * scale and bound < np.inf and (each_is_good or not entrywise)
        bounds[member] = bound if enough else -bound
        short += not enough
    return short
