"""`python -m tests.api_page` writes docs/api.md from the signatures and docstrings."""

import inspect
from pathlib import Path
from types import ModuleType

import mvexact as mv

PAGE = Path(__file__).parent.parent / "docs" / "api.md"
INTRODUCTION = """\
# API

Every public function and class, after `import mvexact as mv`. `help(name)` has the rest of each
docstring. This page is written by `python -m tests.api_page`.
"""
MANUALS = {
    "mv": "oracle.md",
    "mv.examples": "formats.md#examples",
    "mv.features": "approximation.md",
    "mv.risk": "risk.md",
    "mv.testing": "testing.md",
    "mv.symbolic": "derivations.md",
    "mv.estimators": "estimators.md",
    "mv.theory": "theory.md",
    "mv.plots": "studies.md",
    "mv.studies": "studies.md",
}


def arguments(function) -> str:
    try:
        signature = inspect.signature(function)
    except ValueError:
        return ""
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(inspect.Signature(bare))


def row(name, member) -> str:
    is_built_by_users = not inspect.isclass(member) or name in BUILT_BY_USERS
    summary = " ".join(inspect.getdoc(member).split("\n\n")[0].split()).replace("|", r"\|")
    return f"| `{name}{arguments(member) if is_built_by_users else ''}` | {summary} |"


BUILT_BY_USERS = {"MDP", "SoftmaxPolicy", "EpsilonGreedyPolicy", "Decay", "Trajectories"}


def section(title: str, module: ModuleType) -> str:
    members = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    rows = [
        row(name, member)
        for name, member in members.items()
        if inspect.isfunction(member) or inspect.isclass(member)
    ]
    head = f"## `{title}`\n\n[Manual]({MANUALS[title]})\n\n| name | what it is |\n|---|---|\n"
    return head + "\n".join(rows) + "\n"


def modules() -> dict[str, ModuleType]:
    return {title: getattr(mv, title[3:]) if title != "mv" else mv for title in MANUALS}


def page() -> str:
    return "\n".join([INTRODUCTION, *(section(*item) for item in modules().items())])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
