"""Set up .venv and work in it, on any system:  python dev.py demo | test | lint | gpu"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).parent.absolute()
VENV = ROOT / os.environ.get("VENV", ".venv")
PYTHON = VENV / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
TORCH = "torch==2.13.0"
LINT = ["-m ruff check .", "-m ruff format --check .", "-m mypy"]
COMMANDS = {
    "install": [],
    "demo": ["-m seqlab train --time 20s"],
    "lint": LINT,
    "test": [*LINT, "-m pytest -q -n 2 --dist worksteal"],
    "gpu": ["-m pytest -q tests/test_devices.py", "benchmarks/gpu.py"],
}


def run(*arguments: str) -> None:
    if status := subprocess.call([PYTHON, *arguments], cwd=ROOT):
        sys.exit(status)


def torch_index() -> list[str]:
    """PyPI's PyTorch brings gigabytes of CUDA on Linux, and has none on Windows."""
    has_gpu = bool(shutil.which("nvidia-smi"))
    build = {("linux", False): "cpu", ("win32", True): "cu130"}.get((sys.platform, has_gpu))
    has_mirror = "PIP_INDEX_URL" in os.environ or "PIP_FIND_LINKS" in os.environ
    if build is None or has_mirror:
        return []
    return ["--extra-index-url", f"https://download.pytorch.org/whl/{build}"]


def install() -> None:
    stamp, project = VENV / "installed", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == project:
        return
    if not PYTHON.exists():
        venv.create(VENV, with_pip=True, symlinks=sys.platform != "win32")
    print(f"Installing PyTorch and seqlab in {VENV}", flush=True)
    pip = "-m", "pip", "install", "--quiet", "--no-compile"
    run(*pip, "--no-deps", TORCH, *torch_index())
    run(*pip, TORCH, "--editable", ".[dev]")
    stamp.write_bytes(project)


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in COMMANDS:
        sys.exit(__doc__)
    install()
    if sys.argv[1] == "test":
        os.environ["OMP_NUM_THREADS"] = "1"  # each of pytest's workers has a core
        # Or each process that a test starts would compile PyTorch's source again.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for command in COMMANDS[sys.argv[1]]:
        run(*command.split())
