"""`python -m benchmarks.commands`: the wall time of whole commands, start-up included."""

import os
import subprocess
import sys
import tempfile
import time

CHECK = "check chain-walk --risk-aversion 0.05"
FIRST_RUNS = ["evaluate chain-walk", CHECK, "study"]
LATER_RUNS = [
    "--help",
    "evaluate chain-walk",
    "evaluate chain-walk --exact",
    "evaluate gym:FrozenLake-v1 --discount gamma",
    CHECK,
    "optimize chain-walk --risk-aversion 0.05",
    "frontier chain-walk",
    "prove W==M-2*J*V+J**2/(1-gamma)",
    "claims",
    "vectors",
    "study",
]


def seconds(words, **environment):
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, *words],
            cwd=folder,
            env=os.environ | environment,
            check=True,
            capture_output=True,
        )
        return time.perf_counter() - start


if __name__ == "__main__":
    print("| command | first ever run | later runs |\n|---|--:|--:|")
    print(
        f"| `import mvexact` | | {min(seconds(['-c', 'import mvexact']) for _ in range(3)):.2f} s |"
    )
    for command in LATER_RUNS:
        words, first = ["-m", "mvexact", *command.split()], ""
        if command in FIRST_RUNS:
            with tempfile.TemporaryDirectory() as empty:
                first = f"{seconds(words, NUMBA_CACHE_DIR=empty):.1f} s"
        later = min(seconds(words) for _ in range(3))
        print(f"| `mvexact {command}` | {first} | {later:.2f} s |", flush=True)
