"""The loops behind `BallArray`, on flat (3, n) arrays of balls."""

import numpy as np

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
from mvexact.arithmetic.ordering import NEAR_UNDERFLOW, Grade
from mvexact.arithmetic.systems import Array, Floats
from mvexact.compiled import inlined, kernel, loop

ADD, SUBTRACT, MULTIPLY, DIVIDE, SQUARED_DIFFERENCE = range(5)
_TOO_WIDE, _NORMWISE, _ENTRYWISE = map(int, Grade)
_WINDOW = 512


@inlined
def _fill_window(balls: Floats, repeat: int, start: int, count: int, spare: Floats) -> None:
    """Copy out a run of an operand whose entries are repeated, and then tiled."""
    length = balls.shape[1]
    source, repeated = start // repeat % length, start % repeat
    for i in range(count):
        store(spare, i, load(balls, np.uint64(source)))
        repeated += 1
        if repeated == repeat:
            source, repeated = source + 1 if source + 1 < length else 0, 0


@kernel
def elementwise(
    operation: int, left: Floats, left_repeat: int, right: Floats, right_repeat: int, result: Floats
) -> None:
    size = result.shape[1]
    a = left if left.shape[1] == size else np.empty((3, min(size, _WINDOW)))
    b = right if right.shape[1] == size else np.empty((3, min(size, _WINDOW)))
    for start in range(0, size, _WINDOW):
        count = min(_WINDOW, size - start)
        to = at = bt = np.uint64(start)
        if left.shape[1] != size:
            _fill_window(left, left_repeat, start, count, a)
            at = np.uint64(0)
        if right.shape[1] != size:
            _fill_window(right, right_repeat, start, count, b)
            bt = np.uint64(0)
        # One loop for each operation, so that each is vectorised.
        if operation == MULTIPLY:
            for k in range(count):
                i = np.uint64(k)
                store(result, to + i, multiply(load(a, at + i), load(b, bt + i)))
        elif operation == DIVIDE:
            for k in range(count):
                i = np.uint64(k)
                store(result, to + i, divide(load(a, at + i), load(b, bt + i)))
        else:
            sign = 1.0 if operation == ADD else -1.0
            for k in range(count):
                i = np.uint64(k)
                high, low, radius = load(b, bt + i)
                total = add(load(a, at + i), (sign * high, sign * low, radius))
                store(
                    result,
                    to + i,
                    multiply(total, total) if operation == SQUARED_DIFFERENCE else total,
                )


@loop
def inner_products(left: Floats, right: Floats, length: int, result: Floats) -> None:
    """One for each row of `length` entries; the shorter operand's rows are used in turn."""
    left_start = right_start = 0
    for row in range(result.shape[1]):
        total = multiply(load(left, left_start), load(right, right_start))
        for k in range(1, length):
            i, j = np.uint64(left_start + k), np.uint64(right_start + k)
            if not is_zero(load(right, j)):  # a start is mostly zeros
                total = add(total, multiply(load(left, i), load(right, j)))
        store(result, row, total)
        left_start = left_start + length if left_start + length < left.shape[1] else 0
        right_start = right_start + length if right_start + length < right.shape[1] else 0


@loop
def normalise(weights: Floats, length: int, result: Floats) -> None:
    """Divide each row of `length` floats by its sum."""
    for start in range(0, len(weights), length):
        total = (0.0, 0.0, 0.0)
        for i in range(start, start + length):
            if weights[i]:
                total = add(total, (weights[i], 0.0, 0.0))
        scale = divide((1.0, 0.0, 0.0), total)
        for i in range(start, start + length):
            weight = weights[i], 0.0, 0.0
            store(result, i, multiply(weight, scale) if weights[i] else (0.0, 0.0, 0.0))


@loop
def one_minus(ball: Ball) -> Ball:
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


@loop
def round_and_grade(
    balls: Floats, start: int, tolerance: float, floor: float, rounded: Floats
) -> tuple[float, int]:
    """Round the entries from `start` on into `rounded`, and give their error bound and `Grade`.

    Their scale is the largest of them, or `floor` if that is more. NaN makes the bound infinite.
    """
    bound, scale, excess = 0.0, floor, 0.0
    for k in range(len(rounded)):
        high, low, radius = load(balls, start + k)
        rounded[k] = high + 0.0
        error = (abs(low) + radius) * UP + 0 * high
        bound = max(bound, error) if error == error else np.inf
        scale = max(scale, abs(high) - error)
        excess = max(excess, error - tolerance * abs(high))
    if not (bound <= tolerance * scale and bound < np.inf):
        return bound, _TOO_WIDE
    return bound, _ENTRYWISE if excess <= NEAR_UNDERFLOW * min(scale, 1.0) else _NORMWISE


@loop
def round_and_grade_rows(balls: Floats, tolerance: float, rounded: Floats, reports: Floats) -> None:
    for row in range(len(rounded)):
        start = row * rounded.shape[1]
        reports[0, row], reports[1, row] = round_and_grade(
            balls, start, tolerance, 0.0, rounded[row]
        )
