"""A bar shows only where someone is watching, and only one at a time."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from mvexact.progress import progress


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")


def work(title, delay=0):
    with progress(4, title, delay=delay) as report:
        report(3)


def test_only_the_outer_bar_shows_and_its_title_stays_text(terminal, capsys):
    with progress(4, "[/outer]", delay=0) as report:
        report(1)
        work("inner")
    work("later")
    out, err = capsys.readouterr()
    assert all(text in err for text in ("[/outer]", "25%", "later", "75%"))
    assert "inner" not in err
    assert not out


def test_quick_work_and_workers_show_nothing(terminal, capsys):
    work("quick", delay=60)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(work, "worker").result()
    assert capsys.readouterr() == ("", "")


def test_a_file_gets_no_bar(capsys, monkeypatch):
    for name in "TTY_COMPATIBLE", "FORCE_COLOR":
        monkeypatch.delenv(name, raising=False)
    work("logged")
    assert capsys.readouterr() == ("", "")
