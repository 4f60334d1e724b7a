"""Each script in recipes/ finds what docs/recipes.md says. JAX and PyTorch need --campaign."""

import runpy
from pathlib import Path

import pytest

RECIPES = Path(__file__).parent.parent.parent / "recipes"
HEAVY = ["rlax", "torchrl", "tianshou", "stable_baselines3"]


@pytest.mark.parametrize(
    "library",
    [
        "quantecon",
        "mdptoolbox",
        *(pytest.param(name, marks=pytest.mark.campaign) for name in HEAVY),
    ],
)
def test_a_recipe_finds_what_it_says(library):
    pytest.importorskip(library)
    scripts = sorted(RECIPES.glob(f"check_{library}*.py"))
    assert scripts
    for script in scripts:
        runpy.run_path(str(script))
