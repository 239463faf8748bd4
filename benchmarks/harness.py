"""What the benchmarks share: running the real command, timing it and reading its results.

Every benchmark takes the names of its sections as arguments (default: all of them) and --seeds N.
With --scaled, the short budgets grow by as much as this machine is slower than the reference.
Data sets are downloaded, or read from the folder that SEQLAB_DATA names.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from seqlab.data.datasets import locate

HERE = Path(__file__).parent
PICTURES = HERE.parent / "docs" / "pictures"
SCRATCH = Path(tempfile.mkdtemp(prefix="seqlab-benchmark-"))
REFERENCE_STEP = 43  # milliseconds for one step of the plain recipe, on two cores of a Zen 5
_numbers, _scale = count(), 1.0
# A child's peak memory starts at its parent's, so it is started from a small process.
MEASURE = """
import os, sys, time
before = time.monotonic()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
print(time.monotonic() - before, usage.ru_maxrss, file=open(sys.argv[1], "w"), flush=True)
sys.exit(bool(status))
"""


@dataclass(frozen=True)
class Timed:
    out: str
    seconds: float
    megabytes: float


def timed(*command: object, env: dict[str, str] | None = None) -> Timed:
    """Run Python with these arguments, and measure its wall time and peak memory."""
    line, costs = [sys.executable, *map(str, command)], SCRATCH / "costs"
    launcher = [sys.executable, "-S", "-c", MEASURE, costs, *line]
    done = subprocess.run(launcher, stdout=subprocess.PIPE, env=os.environ | (env or {}))
    if done.returncode:
        raise SystemExit(f"failed: {' '.join(line)}")
    seconds, peak = map(float, costs.read_text().split())
    return Timed(
        done.stdout.decode(), seconds, peak / (1 << (20 if sys.platform == "darwin" else 10))
    )


def seqlab(*arguments: object, env: dict[str, str] | None = None) -> Timed:
    return timed("-m", "seqlab", *arguments, env=env)


def trained(*arguments: object, env: dict[str, str] | None = None) -> dict[str, Any]:
    """Train, and return the held-out scores with the run's path and costs."""
    run = SCRATCH / f"run-{next(_numbers)}"
    command = seqlab("train", *arguments, "--out", run, "--quiet", env=env)
    results = json.loads((run / "results.json").read_text())
    return results["held_out"] | {
        "run": run,
        "command_s": command.seconds,
        "training_s": results["history"]["training_seconds"],
        "steps": results["history"]["step"],
        "peak_mb": command.megabytes,
    }


def scored(run: dict[str, Any], *arguments: object) -> dict[str, Any]:
    """`run` with its scores replaced by those that `seqlab eval` gives."""
    return run | json.loads(seqlab("eval", run["run"], *arguments, "--json").out)


def report(label: str, runs: Iterable[dict[str, Any]], *keys: str) -> dict[str, float]:
    """Print and return the median of each score and cost."""
    runs = [run | {f"baseline_{k}": v for k, v in run.get("baseline", {}).items()} for run in runs]
    wanted = [*keys, f"baseline_{keys[0]}", "command_s", "training_s", "steps", "peak_mb"]
    medians = {k: statistics.median(run[k] for run in runs) for k in wanted if k in runs[0]}
    figures = ", ".join(f"{key} {value:.5g}" for key, value in medians.items())
    print(f"{label} ({len(runs)} runs): {figures}", flush=True)
    return medians


def budget(seconds: float) -> float:
    return round(_scale * seconds, 1)


def saved(name: str, text: str) -> Path:
    (SCRATCH / name).write_text(text, "utf-8")
    return SCRATCH / name


def shakespeare() -> tuple[Path, Path]:
    """The first 90% and the last 10%."""
    text = locate(["shakespeare"])[0].read_text()
    cut = int(0.9 * len(text))
    return saved("train.txt", text[:cut]), saved("val.txt", text[cut:])


def main(*sections: Callable[[range], None]) -> None:
    global _scale
    by_name = {section.__name__: section for section in sections}
    parser = argparse.ArgumentParser()
    parser.add_argument("sections", nargs="*", help=", ".join(by_name))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--scaled", action="store_true")
    arguments, step = parser.parse_args(), float(timed(HERE / "plain.py").out)
    _scale = step / REFERENCE_STEP if arguments.scaled else 1.0
    print(f"One step of the plain recipe: {step} ms", flush=True)
    for name in arguments.sections or by_name:
        by_name[name](range(arguments.seeds))
    print(f"The runs are in {SCRATCH}")
