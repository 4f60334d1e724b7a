"""The recipes that need JAX or PyTorch. tests/test_docs.py runs the others."""

import pytest

from tests.test_docs import BLOCK, ROOT


@pytest.mark.campaign
@pytest.mark.parametrize("library", ["rlax", "stable_baselines3"])
def test_a_heavy_recipe_finds_what_it_says(library):
    pytest.importorskip(library)
    blocks = BLOCK.findall((ROOT / "docs" / "recipes.md").read_text(encoding="utf-8"))
    (source,) = [source for language, source in blocks if language == "py" and library in source]
    exec(compile(source, "recipes.md", "exec"), {})
