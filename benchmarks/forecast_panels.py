"""The forecaster beside ETS, Theta and Chronos-2, on six public panels and on single series.

The test rows are kept from seqlab altogether. The peers are installed in `.venv-peers`, or are
taken from the environment that SEQLAB_PEERS names, since statsforecast holds pandas below 3.
"""

import io
import json
import os
import statistics
import subprocess
import venv
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import HERE, SCRATCH, main, report, saved, seqlab, trained
from panels import PANELS, Panel, single_series

from seqlab import console, load

PEERS = ("SeasonalNaive", "AutoETS", "AutoTheta", "Chronos-2")


def peer(*arguments: str) -> dict[str, Any]:
    folder = Path(os.environ.get("SEQLAB_PEERS", HERE.parent / ".venv-peers"))
    python = folder / "bin" / "python"
    if not python.exists():
        venv.create(folder, with_pip=True)
        packages = "torch==2.13.0", "statsforecast", "chronos-forecasting"
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
    return json.loads(subprocess.check_output([python, HERE / "forecast_peers.py", *arguments]))


def ours(
    panel: Panel, data: Path, seconds: int, seed: int, names: list[str] | None = None
) -> dict[str, Any]:
    flags = "--horizon", panel.horizon, "--season", panel.season, "--time", seconds, "--seed", seed
    run = trained(
        data, "--task", "forecast", *flags, *(["--known", *panel.known] if panel.known else [])
    )
    model = load(run["run"], task="forecast")

    def forecast(past: pd.DataFrame, future: pd.DataFrame) -> pd.DataFrame:
        with console.quietly():
            made = model.forecast(pd.concat([past, future]) if panel.known else None)
        return (
            made if future["series"].nunique() > 1 else made.assign(series=future["series"].iloc[0])
        )

    return run | panel.score(forecast, names)


def on_all(label: str, runs: dict[str, list[dict[str, Any]]]) -> None:
    scores = [
        report(f"{name}, {label}", each, "mase", "coverage")["mase"] for name, each in runs.items()
    ]
    print(f"geometric mean, {label}: {statistics.geometric_mean(scores):.4f}", flush=True)


def timed_panels(seconds: int, seeds: range) -> None:
    runs = {p.name: [ours(p, p.path("train"), seconds, seed) for seed in seeds] for p in PANELS}
    on_all(f"--time {seconds}", runs)


def quick(seeds: range) -> None:
    timed_panels(10, seeds)


def usual(seeds: range) -> None:
    timed_panels(30, seeds)


def peers(seeds: range) -> None:
    for method in PEERS:
        on_all(method, {panel.name: [peer(method, panel.name)] for panel in PANELS})


def single(seeds: range) -> None:
    """Each series as a file of its own."""
    panel, runs = PANELS[0], []
    train = panel.read("train")
    for name in single_series():
        data = saved("single.csv", train[train["series"] == name].to_csv(index=False))
        runs.append(ours(panel, data, 5, 0, [name]))
    means = pd.DataFrame(runs)[["mase", "coverage", "command_s"]].mean().to_dict()
    report("60 single series, --time 5", [means], "mase", "coverage")
    for method in PEERS[1:]:
        report(f"the same, {method}", [peer(method, panel.name, "single")], "mase", "coverage")


def many(seeds: range) -> None:
    """Made-up daily sales: three years of 30,000 products, then four weeks to forecast."""
    rng, count, days, horizon = np.random.default_rng(0), 30_000, np.arange(1095 + 28), 28
    weekly = rng.normal(0, 0.2, (count, 7))[:, days % 7]
    yearly = rng.uniform(0, 0.4, (count, 1)) * np.sin(
        2 * np.pi * (days / 365.25 + rng.random((count, 1)))
    )
    drift = rng.normal(0, 0.01, (count, len(days))).cumsum(1)
    sales = rng.poisson(np.exp(rng.normal(2, 1, (count, 1)) + weekly + yearly + drift))
    past, truth = sales[:, :-horizon], sales[:, -horizon:]
    names, dates = (
        [f"P{i:05}" for i in range(count)],
        pd.date_range("2022-01-01", periods=1095).astype(str),
    )
    rows = pd.MultiIndex.from_product([names, dates], names=["product", "date"])
    pd.Series(past.ravel(), rows, name="units").to_csv(SCRATCH / "many.csv")

    run = trained(SCRATCH / "many.csv", "--task", "forecast", "--horizon", horizon, "--time", "2m")
    made = pd.read_csv(io.StringIO(seqlab("forecast", run["run"]).out))
    middle, lower, upper = (made[key].to_numpy().reshape(truth.shape) for key in made.columns[2:])
    unit = np.abs(past[:, 7:] - past[:, :-7]).mean(1, keepdims=True)
    scores = {
        "mase": np.mean(np.abs(middle - truth) / unit),
        "seasonal_naive": np.mean(np.abs(np.tile(past[:, -7:], 4) - truth) / unit),
        "coverage": np.mean((lower <= truth) & (truth <= upper)),
    }
    report("30,000 daily series, --time 2m", [run | scores], *scores)


if __name__ == "__main__":
    main(quick, usual, peers, single, many)
