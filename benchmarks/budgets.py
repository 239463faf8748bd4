"""Whether twice the time gives a better validation score, and what sharing the cores costs."""

import json
import subprocess
import sys

from harness import main, report, scored, shakespeare, trained

BUDGETS = (5, 10, 20, 40)


def doubling(name: str, key: str, seeds: range, *flags: object) -> None:
    for seconds in BUDGETS:
        runs = (trained(name, "--time", seconds, "--seed", seed, *flags) for seed in seeds)
        whole = (scored(run, name if name == "etth1" else f"{name}:val") for run in runs)
        report(f"{name}, {seconds} s", whole, key)


def classify(seeds: range) -> None:
    doubling("sst2", "accuracy", seeds)


def translate(seeds: range) -> None:
    doubling("multi30k", "chrf", seeds)


def forecast(seeds: range) -> None:
    doubling("etth1", "mse_scaled", seeds, "--horizon", 48)


def crowded(seeds: range) -> None:
    def stepping() -> float:
        run = trained(shakespeare()[0], "--steps", 200, "--width", 96, "--layers", 4)["run"]
        return json.loads((run / "results.json").read_text())["history"]["stepping_seconds"]

    alone = stepping()
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            print(f"with one core taken, training is {stepping() / alone:.1f} times slower")
        finally:
            other.kill()


if __name__ == "__main__":
    main(classify, translate, forecast, crowded)
