"""The examples in the README and docs/ run, and print what they show.

A page's blocks run in order, in one namespace and an empty folder. `pycon` blocks are doctests,
`python` blocks are executed, and in `console` blocks each `$ mvexact` command must print every line
shown under it (`...` stands for anything). Other blocks, such as `sh` and `text`, are not run.
"""

import doctest
import re
import shlex
from pathlib import Path

import pytest

from tests import api_page

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def run_doctest(source, namespace, name):
    test = doctest.DocTestParser().get_doctest(source, namespace, name, name, 0)
    report = []
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    failed = runner.run(test, out=report.append, clear_globs=False).failed
    assert not failed, "".join(report)
    namespace.update(test.globs)


def run_commands(source):
    from typer.testing import CliRunner

    from mvexact.cli.app import app

    for entry in source.split("$ mvexact ")[1:]:
        command, *shown = entry.splitlines()
        result = CliRunner().invoke(app, shlex.split(command, comments=True))
        status = re.search(r"# exits with (\d)", command)
        assert result.exit_code == (int(status[1]) if status else 0), result.output
        printed = " ".join(result.output.split())
        for line in shown:
            pieces = (re.escape(" ".join(piece.split())) for piece in line.split("..."))
            assert re.search(".*".join(pieces), printed), (command, line, result.output)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_resolve(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    for peer in re.findall(r"^(?:import|from) (quantecon|mdptoolbox)", text, re.MULTILINE):
        pytest.importorskip(peer)
    namespace = {"__name__": "__main__"}
    for language, source in BLOCK.findall(text):
        if language == "pycon":
            run_doctest(source, namespace, page.name)
        elif language == "python":
            exec(compile(source, page.name, "exec"), namespace)
        elif language == "console":
            run_commands(source)
    for target in re.findall(r"\]\(([\w./-]+\.\w+)(?:#[\w-]+)?\)", BLOCK.sub("", text)):
        assert (page.parent / target).exists(), target


def test_the_api_page_is_current():
    assert api_page.PAGE.read_text(encoding="utf-8") == api_page.page(), "python -m tests.api_page"
