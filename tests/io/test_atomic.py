import pytest

from mvexact.errors import InvalidFile
from mvexact.io.atomic import open_atomically, write_text


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write_text(path := tmp_path / "file", "old")
    with pytest.raises(KeyboardInterrupt), open_atomically(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [(entry.name, entry.read_text()) for entry in tmp_path.iterdir()] == [("file", "old")]


def test_links_and_permissions_are_kept(tmp_path):
    (target := tmp_path / "target").touch(0o600)
    (link := tmp_path / "link").symlink_to(target)
    write_text(link, "new")
    assert link.is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_read_only_file_is_left_alone(tmp_path):
    write_text(path := tmp_path / "file", "old")
    path.chmod(0o444)
    with pytest.raises(InvalidFile, match="read-only"):
        write_text(path, "new")
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["absent/file", "."])
def test_a_path_that_cannot_be_written_is_named(tmp_path, name):
    with pytest.raises(InvalidFile, match="cannot write"):
        write_text(tmp_path / name, "text")
