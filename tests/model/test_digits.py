"""A model keeps the digits that it was given."""

import json
import pickle
import random
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import mvexact as mv
from mvexact.errors import InvalidModel, InvalidPolicy


@pytest.mark.parametrize("discount", [Fraction(999999, 10**6), Decimal("0.999999"), "0.999999"])
def test_a_float_model_keeps_the_digits_of_its_discount(discount, tmp_path):
    mdp = mv.MDP([[[1.0]]], [1], discount)
    assert (type(mdp.discount), mdp.discount) == (float, 0.999999)
    assert mdp != mdp.replace(discount=0.999999)
    mv.save(mdp, path := tmp_path / "model.json")
    for copy in [
        mdp,
        mdp.replace(start=0),
        mdp.replace(discount=0.5).replace(discount=discount),
        mdp.exact(literal=True).floating(),
        pickle.loads(pickle.dumps(mdp)),
        eval(mdp.code(), {"MDP": mv.MDP}),
        mv.load(path),
        mv.load(path, start=0),
    ]:
        assert copy == mdp
        assert mv.evaluate(copy).value.tolist() == [10**6]


@pytest.mark.parametrize("discount", ["3/4", Decimal("0.5"), 1 - Fraction(1, 2**30)])
def test_a_discount_that_a_float_holds_stays_a_number(discount, tmp_path):
    mdp = mv.MDP([[[1.0]]], [1], discount)
    assert (type(mdp.unrounded_discount), mdp.unrounded_discount) == (float, Fraction(discount))
    assert mdp.replace(start=0).exact().discount == Fraction(discount)
    mv.save(mdp, path := tmp_path / "model.json")
    assert json.loads(path.read_text())["discount"] == mdp.discount
    assert mv.load(path) == mdp


@pytest.mark.parametrize("seed", range(10))
def test_float_results_are_for_the_unrounded_discount(seed):
    gap = Fraction(1, random.Random(seed).randrange(10**6, 10**10))
    result = mv.evaluate(mv.MDP([[[0, 1.0]], [[1, 0]]], [1, 0], 1 - gap))
    assert result.value[0] == pytest.approx(float(1 / (1 - (1 - gap) ** 2)), rel=1e-14)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_a_row_of_fractions_must_sum_to_one(exact, seed):
    draw = random.Random(seed)
    weights = [draw.randrange(1, 1000) for _ in range(draw.randrange(1, 300))]
    row = [Fraction(weight, sum(weights)) for weight in weights]
    short = [p * (1 - Fraction(1, 20000 * 10**seed)) for p in row]

    def model(chances):
        return mv.MDP.from_outcomes([[[(p, 0, 1) for p in chances]]], 0.5, exact=exact)

    assert len(model(row).outcomes[0][0]) == len(model(map(float, short)).outcomes[0][0])
    with pytest.raises(InvalidModel, match="fractions may not"):
        model([*map(str, short), 0.0])


@pytest.mark.parametrize("exact", [False, True])
def test_every_distribution_tells_fractions_from_decimals(exact):
    mdp = mv.MDP([[["0.99995"]]], [1], "1/2", ["0.99995"], exact=exact)
    assert mv.evaluate(mdp, [["0.99995"]]).expected_return == 2
    with pytest.raises(InvalidModel, match=r"state 0, action 0 sums to.*fractions may not"):
        mv.MDP([[["19999/20000"]]], [1], "1/2", exact=exact)
    with pytest.raises(InvalidModel, match="initial sums to"):
        mdp.replace(initial=["19999/20000"])
    with pytest.raises(InvalidPolicy, match=r"policy\[0\] sums to"):
        mv.evaluate(mdp, [["19999/20000"]])


def meant(rewards):
    return mv.MDP(np.ones((1, len(rewards), 1)), [rewards], 0.5).exact().table.reward.tolist()


def test_exact_recovers_decimals_of_any_size_and_simple_fractions():
    draw = random.Random(0)
    texts = [f"{draw.randrange(10**12)}e{draw.randrange(-12, 15)}" for _ in range(1000)]
    simple = [Fraction(draw.randrange(10**6), draw.randrange(1, 1000)) for _ in range(1000)]
    numbers = [*map(Fraction, ["821327051.963", *texts]), *simple, 2**60, 10**15 + Fraction(1, 8)]
    assert meant(list(map(float, numbers))) == numbers


def test_exact_reads_float32_in_its_own_precision():
    draw = random.Random(0)
    numbers = [Fraction(draw.randrange(10**4), 10 ** draw.randrange(6)) for _ in range(500)]
    assert meant(np.array([*numbers, Fraction(1, 3)], np.float32)) == [*numbers, Fraction(1, 3)]
    assert meant([2.0**-13, 1 + 2.0**-12]) == [Fraction(1, 2**13), 1 + Fraction(1, 2**12)]

    row = np.float32([0.1, 0.9])
    mdp = mv.MDP(np.array([[row], [row]]), row, row[1], row)
    expected = mv.MDP([[["1/10", "9/10"]]] * 2, ["1/10", "9/10"], "9/10", ["1/10", "9/10"])
    assert mdp.exact() == pickle.loads(pickle.dumps(mdp.replace())).exact() == expected
    assert mdp.exact(literal=True).discount == Fraction(float(row[1]))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([2**53 + 1, 0.5], [2**53 + 1, Fraction(1, 2)]),
        ([2**63 + 1, -1], [2**63 + 1, -1]),
        ([np.int64(2**53 + 1), 0.5], [2**53 + 1, Fraction(1, 2)]),
        ([np.float32(0.1), 0.0], [Fraction(1, 10), 0]),
        ([np.float32(0.1), 0.123456789], [Fraction(1, 10), Fraction(123456789, 10**9)]),
    ],
)
def test_a_number_in_a_list_is_not_changed_by_its_neighbours(given, expected):
    assert mv.MDP([[[1], [1]]], [given], 0.9, exact=True).table.reward.tolist() == expected
    if isinstance(given[0], np.float32):
        assert meant(given) == expected
