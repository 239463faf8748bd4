"""The forecaster on ETTh1's standard split, on two single forecasts, and on share prices."""

import io

import numpy as np
import pandas as pd
from harness import SCRATCH, main, report, saved, scored, seqlab, trained

from seqlab.data.datasets import locate


def etth1(horizon: int, seconds: int, seeds: range, *flags: object) -> float:
    flags = ("--horizon", horizon, "--time", seconds, *flags)
    runs = [
        scored(trained("etth1", "--split", "8640,2880,2880", "--seed", s, *flags), "etth1")
        for s in seeds
    ]
    label = " ".join(map(str, ("ETTh1", *flags, [run["predictor"] for run in runs])))
    return report(label, runs, "mse_scaled", "mae_scaled", "coverage", "windows")["mse_scaled"]


def quick(seeds: range) -> None:
    etth1(96, 20, seeds)


def horizons(seeds: range) -> None:
    print(f"mean: {np.mean([etth1(horizon, 20, seeds) for horizon in (96, 192, 336, 720)]):.4f}")


def alone(seeds: range) -> None:
    for model in ("mlp", "lstm"):
        etth1(96, 20, seeds, "--model", model)


def single(seeds: range) -> None:
    """Train without the last rows, and forecast them once."""
    for name, horizon, seconds in (("airline", 24, 15), ("weather", 365, 20)):
        table = pd.read_csv(locate([name])[0])
        data, truth = saved("past.csv", table[:-horizon].to_csv(index=False)), table[-horizon:]
        runs = []
        for seed in seeds:
            run = trained(
                data, "--task", "forecast", "--horizon", horizon, "--time", seconds, "--seed", seed
            )
            ahead = pd.read_csv(io.StringIO(seqlab("forecast", run["run"]).out))
            error = np.abs(ahead["forecast"].to_numpy() - truth.iloc[:, 1].to_numpy()).mean()
            runs.append(run | {"final_mae": error})
        report(f"{name} {[run['predictor'] for run in runs]}", runs, "final_mae", "coverage")


def prices(seeds: range) -> None:
    """Oracle's closing price from 1995 to 2014."""
    run = trained("stocks", "--target", "Close", "--time", 15)
    last = run["predictors"]["last value"]["mae"]
    print(f"Oracle: {run['predictor']}, MAE {run['mae']:.4f} against the last value's {last:.4f}")
    print(f"claims skill: {run['has_skill']}")


def million(seeds: range) -> None:
    time, rng = np.arange(1_000_000), np.random.default_rng(0)
    load = 50 + 9 * np.sin(time * 2 * np.pi / 1440) + rng.normal(size=len(time))
    dates = pd.date_range("2020-01-01", periods=len(time), freq="min")
    pd.DataFrame({"time": dates, "load": load.round(2)}).to_csv(
        SCRATCH / "million.csv", index=False
    )
    report(
        "a million rows, 30 s",
        [trained(SCRATCH / "million.csv", "--task", "forecast", "--time", 30)],
        "mae",
    )


if __name__ == "__main__":
    main(quick, horizons, alone, single, prices, million)
