"""Arguments in another order are answered with the right one."""

import re
from itertools import permutations

import pytest

import mvexact as mv
from mvexact.errors import InvalidArgument


@pytest.mark.parametrize(
    ("function", "names"),
    [
        (mv.save_policy, ("mdp", "policy", "path")),
        (mv.load_policy, ("path", "mdp")),
        (mv.save, ("mdp", "path")),
        (mv.load, ("path", "discount")),
        (mv.plots.save, ("figure", "path")),
    ],
)
def test_the_order_is_shown(function, names, tmp_path):
    given = {"mdp": mv.examples.forest(), "policy": [0, 0, 0], "path": tmp_path / "file.csv"}
    given |= {"discount": 0.9, "figure": object()}
    call = re.escape(f"{function.__name__}({', '.join(names)})")
    for order in list(permutations(names))[1:]:
        with pytest.raises(InvalidArgument, match=call):
            function(*(given[name] for name in order))
    assert not list(tmp_path.iterdir())
