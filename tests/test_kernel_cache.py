"""A cached kernel is never stale, and a damaged one is compiled again."""

import shutil
import subprocess
import sys
from pathlib import Path

import mvexact

HELPER = "from mvexact.compiled import inlined\n@inlined\ndef helper():\n    return {}\n"
KERNEL = """
from mvexact.compiled import kernel
from mvexact.helper import helper
@kernel
def answer():
    return helper()
print(answer(), "cached" if answer.stats.cache_hits else "compiled")
"""


def test_the_cache_follows_every_file_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    package = tmp_path / "mvexact"
    package.mkdir()
    for name in "compiled.py", "kernel_cache.py":
        shutil.copy(Path(mvexact.__file__).parent / name, package)
    (package / "__init__.py").touch()
    (package / "answer.py").write_text(KERNEL)

    def run(helper_returns):
        (package / "helper.py").write_text(HELPER.format(helper_returns))
        command = [sys.executable, "-B", "-c", "import mvexact.answer"]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, check=True
        ).stdout

    assert [run(1), run(1), run(2)] == ["1 compiled\n", "1 cached\n", "2 compiled\n"]
    for pattern in "*.nbi", "*.nbc":
        (file,) = package.rglob(pattern)
        file.write_bytes(file.read_bytes()[:40])
        assert run(2) == "2 compiled\n"
    assert run(2) == "2 cached\n"
