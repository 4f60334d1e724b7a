"""The examples in the README and docs/ run, and print what they show.

A page's blocks run in order, in one namespace and an empty folder. `pycon` blocks are doctests,
`python` blocks are executed with any `test_` functions that they define, and in `console` blocks
each `$ mvexact` command must print every line shown under it (`...` stands for anything). Other
blocks, such as `sh` and `text`, are not run.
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
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    namespace = {"__name__": "__main__"}
    for language, source in BLOCK.findall(text):
        if language == "pycon":
            run_doctest(source, namespace, page.name)
        elif language == "python":
            exec(compile(source, page.name, "exec"), namespace)
            for test in re.findall(r"^def (test_\w+)", source, re.MULTILINE):
                namespace[test]()
        elif language == "console":
            run_commands(source)


def anchors(page):
    """The anchors that GitHub gives to a page's headings."""
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_resolve(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    links = re.findall(r"\]\(([\w./-]*[./#][\w./#-]*)\)", prose)
    assert [link for link in links if not resolves(link, page)] == []


def test_the_pages_that_the_source_cites_exist():
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("mvexact/**/*.py"))
    links = re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", source)
    assert links
    assert [link for link in links if not resolves(link, ROOT / "README.md")] == []


def test_the_api_page_is_current():
    assert api_page.PAGE.read_text(encoding="utf-8") == api_page.page(), "python -m tests.api_page"
