"""The recipes that need JAX or PyTorch. tests/test_docs.py runs the others."""

import pytest

from tests.test_docs import BLOCK, ROOT

BLOCKS = BLOCK.findall((ROOT / "docs" / "recipes.md").read_text(encoding="utf-8"))


@pytest.mark.campaign
@pytest.mark.parametrize("library", ["rlax", "torchrl", "tianshou", "stable_baselines3"])
def test_a_heavy_recipe_finds_what_it_says(library):
    pytest.importorskip(library)
    sources = [source for language, source in BLOCKS if language == "py" and library in source]
    assert sources
    for source in sources:
        exec(compile(source, "recipes.md", "exec"), {})
