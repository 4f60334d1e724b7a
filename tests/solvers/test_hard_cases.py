import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import mvexact as mv


def floats(nested):
    return np.vectorize(lambda text: float(Fraction(text)))(nested)


@pytest.mark.parametrize("rescue", [True, False], ids=["default", "floats alone"])
def test_every_entry_of_every_hard_case(rescue, request):
    if not rescue:
        request.getfixturevalue("floats_alone")
    cases = json.loads((Path(__file__).parent / "hard_cases.json").read_text())
    assert len(cases) == 17
    for case in cases:
        given = [floats(case[key]) for key in ("transitions", "rewards", "discount", "initial")]
        result = mv.evaluate(mv.MDP(*given), floats(case["policy"]), floats(case["risk_aversion"]))
        for name, expected in case["expected"].items():
            truth = floats(expected)
            # Without exact arithmetic, a true zero can only be small beside its vector.
            zero_scale = 0 if rescue else np.abs(truth).max() or 1
            scale = np.where(truth == 0, zero_scale, np.abs(truth))
            error = np.abs(getattr(result, name) - truth)
            assert np.all(error <= 1e-12 * scale), (case["name"], name)
