"""Whether twice the time gives a better validation score, and what sharing the cores costs."""

import itertools
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from harness import SCRATCH, main, report, saved, scored, timed, trained

from seqlab.data.datasets import python_reference

BUDGETS = (5, 10, 20, 40)


def doubling(name: str, key: str, seeds: range, *flags: object) -> None:
    for seconds in BUDGETS:
        runs = (trained(name, "--time", seconds, "--seed", seed, *flags) for seed in seeds)
        whole = (scored(run, name if name == "etth1" else f"{name}:val") for run in runs)
        report(f"{name}, {seconds} s", whole, key)


def small_text(seeds: range) -> None:
    """Where the time goes into more members."""
    path = saved("small.txt", python_reference()[50_000:90_000])
    for seconds in (*BUDGETS, 80):
        runs = (trained(path, "--no-lines", "--time", seconds, "--seed", seed) for seed in seeds)
        report(
            f"40 KB, {seconds} s", (scored(run, "--window", 10**5) for run in runs), "nats_per_char"
        )


def classify(seeds: range) -> None:
    doubling("sst2", "accuracy", seeds)


def translate(seeds: range) -> None:
    doubling("multi30k", "chrf", seeds)


def forecast(seeds: range) -> None:
    doubling("etth1", "mse_scaled", seeds, "--horizon", 48)


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(count):
            process = subprocess.Popen([sys.executable, "-c", "while True: pass"])
            stack.enter_context(process)
            stack.callback(process.kill)
        yield


def crowded(seeds: range) -> None:
    jobs = {"shakespeare": "nats_per_char", "sst2": "accuracy", "multi30k": "chrf", "etth1": "mase"}
    for name, key in jobs.items():
        with busy_processes(4):
            runs = [trained(name, "--time", 30, "--seed", seed) for seed in seeds]
        report(f"{name}, 30 s, beside four busy processes", runs, key)


def library(seeds: range) -> None:
    """What `seqlab.tune_process` gains."""
    script = (
        "import sys, seqlab; sys.argv[1] == 'tuned' and seqlab.tune_process();"
        "model = seqlab.train(sys.argv[2], steps=200, quiet=True, out=sys.argv[3]);"
        "print(model.history['stepping_seconds'])"
    )
    for name in ("shakespeare", "sst2", "multi30k", "etth1"):
        runs = {"plain": [], "tuned": []}
        for seed, kind in itertools.product(seeds, runs):
            runs[kind].append(timed("-c", script, kind, name, SCRATCH / f"{name}-{kind}-{seed}"))
        for kind, found in runs.items():
            seconds = statistics.median(float(run.out) for run in found)
            megabytes = statistics.median(run.megabytes for run in found)
            print(f"{name}, {kind}: 200 steps in {seconds:.2f} s, {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    main(small_text, classify, translate, forecast, crowded, library)
