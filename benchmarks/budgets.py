"""Whether twice the time gives a better validation score, and what sharing the cores costs."""

import itertools
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from harness import SCRATCH, budget, main, report, saved, scored, timed, trained
from wide import names_in, table

from seqlab.data.datasets import locate, python_reference

BUDGETS = (10, 20, 40, 80)


def doubling(label: str, key: str, seeds: range, given: Sequence, scoring: Sequence = ()) -> None:
    """Trained on what is `given`, and scored on all the held-out data."""
    for seconds in map(budget, BUDGETS):
        runs = (trained(*given, "--time", seconds, "--seed", seed) for seed in seeds)
        report(f"{label}, {seconds} s", (scored(run, *scoring) for run in runs), key)


def generate(seeds: range) -> None:
    """The race in `generate.py` doubles the budget on a large text."""
    small, whole = saved("small.txt", python_reference()[50_000:90_000]), ("--window", 10**5)
    doubling("40 KB of Python's reference", "nats_per_char", seeds, [small, "--no-lines"], whole)


def classify(seeds: range) -> None:
    lines = locate(["sst2"])[0].read_text("utf-8").splitlines()
    small = table("small.csv", ("label", "text"), [line.split(" ", 1) for line in lines[:2000]])
    doubling("2,000 of SST-2", "accuracy", seeds, [small, "--task", "classify"], ["sst2:val"])
    doubling("surnames", "accuracy", seeds, ["surnames"])


def translate(seeds: range) -> None:
    english = names_in("en")
    pairs = [(english[key], name) for key, name in names_in("uk").items() if key in english]
    small = table("small.csv", ("source", "target"), pairs)
    doubling("CLDR's names in Ukrainian", "chrf", seeds, [small, "--task", "translate"])
    doubling("Multi30k", "chrf", seeds, ["multi30k"], ["multi30k:val"])


def forecast(seeds: range) -> None:
    doubling("airline", "mase", seeds, ["airline"])
    doubling("ETTh1", "mase", seeds, ["etth1", "--horizon", 48], ["etth1"])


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
    main(generate, classify, translate, forecast, crowded, library)
