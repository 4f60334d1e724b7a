import pytest


@pytest.fixture(scope="session")
def write(tmp_path_factory):
    """Put text or bytes in a scratch file, and return its path."""
    folder = tmp_path_factory.mktemp("files")

    def write(content="", name="model.csv"):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return folder / name

    return write
